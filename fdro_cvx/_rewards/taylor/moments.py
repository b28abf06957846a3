"""Regression of the reward's first moments on the context and the action (section 5.1)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from ..._base.arrays import Floats
from ..._base.progress import progress
from ..._logs.contexts import Contexts
from ..._logs.rows import Rows
from ..conditional.blocks import blocks, one_thread
from ..conditional.estimators import PerAction
from ..conditional.sample import Sample
from .expansion import central_moments
from .kernel_ridge import KernelRidge


@dataclass(frozen=True, eq=False)
class Moments:
    """The moments of ``(reward − center) / scale``, in which high powers neither overflow nor cancel.

    ``regression`` predicts their values about zero, as (context, action, order).
    """

    regression: Callable[[Contexts], Floats]
    center: float
    scale: float

    def predict(self, contexts: Contexts) -> Floats:
        """The mean and then the central moments of order 2 and up, as (order, context, action)."""
        parts = [self.regression(contexts.take(span)) for span in blocks(contexts.size)]
        return central_moments(np.moveaxis(np.concatenate(parts), -1, 0))


def fit_moments(rows: Rows, contexts: Contexts, actions: int, order: int, regressor: Any = None) -> Moments:
    """Fit ``order`` moments by exponential-kernel regression, or by a scikit-learn regressor."""
    sample = Sample.of(rows)
    low = float(sample.reward.min())
    high = float(sample.reward.max())
    center = sample.mean(sample.reward) if high > low else low
    scale = high - low or 1.0
    powers = ((sample.reward - center) / scale)[:, None] ** np.arange(1, order + 1)
    with progress("Fitting the moments"):
        if regressor is None:
            with one_thread():
                return Moments(KernelRidge.fit(sample, contexts, actions, powers).predict, center, scale)
        targets = [powers] if get_tags(regressor).target_tags.multi_output else list(powers.T)
        models = [PerAction.fit(regressor, sample, contexts, actions, target) for target in targets]
    return Moments(partial(_side_by_side, models), center, scale)


def _side_by_side(models: list[PerAction], contexts: Contexts) -> Floats:
    """The predictions (context, action, order) of models that each give one moment or several."""
    return np.dstack([model.predict(contexts) for model in models])
