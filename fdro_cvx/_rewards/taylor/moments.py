"""Regression of the reward's first moments on the context and the action (section 5.1)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from ..._core.arrays import Floats
from ..._core.progress import progress
from ..._data.contexts import Contexts
from ..._data.rows import Rows
from ..conditional.blocks import blocks, one_thread
from ..conditional.estimators import PerAction
from ..conditional.sample import Sample
from .expansion import central_moments
from .kernel_ridge import KernelRidge


@dataclass(frozen=True, eq=False)
class Moments:
    """The moments of ``(reward − center) / scale``, in which high powers neither overflow nor cancel.

    ``regression`` predicts their values about zero, as (context, action, order). ``extremes`` holds the least
    and the greatest logged reward.
    """

    regression: Callable[[Contexts], Floats]
    center: float
    scale: float
    extremes: Floats

    def predict(self, contexts: Contexts, sign: float) -> Floats:
        """The mean and then the central moments, as (order, pair), of the standardised reward times ``sign``.

        The mean is kept within the logged rewards.
        """
        raw = np.concatenate([self.regression(contexts.take(span)) for span in blocks(contexts.size)])
        moments = central_moments(np.moveaxis(raw, -1, 0)).reshape(raw.shape[-1], -1)
        moments *= sign ** np.arange(1, len(moments) + 1)[:, None]
        moments[0] = np.clip(moments[0], *self.bounds(sign))
        return moments

    def bounds(self, sign: float) -> Floats:
        """The least and the greatest logged value of the standardised reward times ``sign``."""
        return np.sort(sign * (self.extremes - self.center) / self.scale)


def fit_moments(rows: Rows, contexts: Contexts, actions: int, order: int, regressor: Any = None) -> Moments:
    """Fit ``order`` moments by exponential-kernel regression, or by a scikit-learn regressor."""
    sample = Sample.of(rows)
    low = float(sample.reward.min())
    high = float(sample.reward.max())
    center = sample.mean(sample.reward) if high > low else low
    scale = high - low or 1.0
    powers = ((sample.reward - center) / scale)[:, None] ** np.arange(1, order + 1)
    regression: Callable[[Contexts], Floats]
    with progress("Fitting the moments"):
        if regressor is None:
            with one_thread():
                regression = KernelRidge.fit(sample, contexts, actions, powers).predict
        else:
            targets = [powers] if get_tags(regressor).target_tags.multi_output else list(powers.T)
            models = [PerAction.fit(regressor, sample, contexts, actions, target) for target in targets]
            regression = partial(_side_by_side, models)
    return Moments(regression, center, scale, np.array([low, high]))


def _side_by_side(models: list[PerAction], contexts: Contexts) -> Floats:
    """The predictions (context, action, order) of models that each give one moment or several."""
    return np.dstack([model.predict(contexts) for model in models])
