"""Regression of the reward's first moments on the context and the action (section 5.1)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from ..._base.arrays import Floats
from ..._base.progress import progress
from ..._logs.contexts import Contexts
from ..._logs.rows import Rows
from ..conditional.distribution import one_thread
from ..conditional.estimators import PerAction
from ..conditional.sample import Sample, blocks
from .expansion import centre
from .kernel_ridge import KernelRidge


@dataclass(frozen=True, eq=False)
class Moments:
    """Moments of ``(reward − center) / scale``, in which high powers neither overflow nor cancel."""

    regression: Callable[[Contexts], Floats]
    center: float
    scale: float

    def predict(self, contexts: Contexts) -> Floats:
        """The mean, then the central moments of order 2 and up: (order, context, action)."""
        parts = [self.regression(contexts.take(span)) for span in blocks(contexts.size)]
        return centre(np.moveaxis(np.concatenate(parts), -1, 0))


def fit_moments(rows: Rows, contexts: Contexts, actions: int, order: int, regressor: Any = None) -> Moments:
    """Fit ``order`` moments by exponential-kernel regression, or by a scikit-learn regressor."""
    sample = Sample.of(rows)
    low, high = float(sample.reward.min()), float(sample.reward.max())
    center, scale = (sample.mean(sample.reward), high - low) if high > low else (low, 1.0)
    targets = ((sample.reward - center) / scale)[:, None] ** np.arange(1, order + 1)
    with progress("Fitting the moments"):
        if regressor is None:
            with one_thread():
                return Moments(KernelRidge.fit(sample, contexts, actions, targets).predict, center, scale)
        groups = [targets] if get_tags(regressor).target_tags.multi_output else list(targets.T)
        models = [PerAction.fit(regressor, sample, contexts, actions, group) for group in groups]

    def regression(contexts: Contexts) -> Floats:
        return np.dstack([np.stack(model.each("predict", contexts), axis=1) for model in models])

    return Moments(regression, center, scale)
