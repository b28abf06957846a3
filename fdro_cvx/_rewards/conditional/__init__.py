"""Estimates of the distribution of the reward given the context and the action.

Read ``distribution`` first, which builds one from a mean, a scale and a shape. The mean and the scale come from
the built-in regression in ``additive``, or the mean from a user's estimator through ``estimators``. ``shapes``
supplies the shape, on the few outcomes that ``atoms`` chooses. All are fitted to the merged rows of ``sample``.
"""

from typing import Any, Protocol

from ..._core.arrays import Floats
from ..._data.contexts import Contexts
from ..._data.rows import Rows
from .sample import Sample


class Conditional(Protocol):
    """An estimated distribution of the reward, as logged, for any context and every action."""

    @property
    def atoms(self) -> int:
        """The number of outcomes of each pair. Some may have no probability."""

    def predict(self, contexts: Contexts) -> tuple[Floats, Floats]:
        """Outcomes, and probabilities (context, action, atom) to whose shape the outcomes broadcast."""


def fit_conditional(rows: Rows, contexts: Contexts, actions: int, estimator: Any = None) -> Conditional:
    """Fit the built-in model, or a scikit-learn ``estimator``, to rows of these ``contexts``."""
    # scikit-learn is slow to import, and the empirical model never needs it.
    from .distribution import fit_distribution

    return fit_distribution(Sample.of(rows), contexts, actions, estimator)
