"""The policy class ``Softmax`` (Eq. 13) and its rule. ``search`` finds the weights."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from ..._core import limits
from ..._core.arrays import Floats
from ..._core.checks import number, whole_number
from ..._data.contexts import Contexts
from ..._data.encoding import Encoder, Feature
from ..budget import Budget, scaled_budgets
from ..objective import Objective
from ..rule import Parametrization, PolicyClass, Rule
from .search import Search, softmax

_FEATURE_FIELDS = {"column": object, "level": object, "center": float, "scale": float}


@dataclass(frozen=True)
class Softmax(PolicyClass):
    """π(a | x) ∝ exp(intercept[a] + features(x) · coefficient[a]), found by gradient ascent.

    A label column gives one feature for each level, and a numeric column is standardised. The
    problem is not concave, so the result is the best of several starts and may be a local optimum.

    Parameters
    ----------
    columns
        The context columns that the policy may look at. By default, all.
    penalty
        The objective loses ``penalty / 2`` times the squared coefficients, in units of the range
        of Q. A smaller penalty gives a sharper policy.
    restarts
        The number of starts. The first is the uniform policy.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> fd.Softmax(["age", "sex"], restarts=4)
    Softmax(columns=('age', 'sex'), penalty=0.0001, restarts=4)
    """

    _: KW_ONLY
    penalty: float = 1e-4
    restarts: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "penalty", number(self.penalty, "penalty", least=0))
        object.__setattr__(self, "restarts", whole_number(self.restarts, "restarts", least=1))

    def _learn(self, objective: Objective, constraints: tuple[Any, ...], random: np.random.Generator) -> Rule:
        if not all(isinstance(item, Budget) for item in constraints):
            raise ValueError("A Softmax takes only a Budget as a constraint. For functions, use Table(...).")
        layout = objective.layout
        contexts = self._visible(objective)
        budgets = scaled_budgets(constraints, layout.actions)
        level, example = contexts.levels()
        encoder = Encoder.fit(contexts, layout.context_probability)
        limits.refuse_above(
            limits.FEATURE_ENTRIES,
            len(example) * len(encoder.features),
            "entries in the softmax's matrix of contexts and features",
            "Leave out or group the columns that have many labels, with Softmax(columns=[...]).",
        )
        search = Search(objective, encoder.transform(contexts.take(example)), level, budgets)
        weights = search.best(self.penalty, self.restarts, random)
        return SoftmaxRule.from_weights(encoder, weights)

    def _parametrization(self, rule: "SoftmaxRule") -> Parametrization:
        return _SoftmaxWeights(rule, self.penalty)


class SoftmaxRule(Rule, name="softmax"):
    """A learned softmax: the features' encoder, the ``coefficient`` (feature, action) and each action's intercept."""

    long_names: ClassVar = {
        "softmax_coefficient": "weight of the standardised feature in the action's score",
        "softmax_intercept": "constant in the action's score",
    }

    def __init__(self, encoder: Encoder, coefficient: Floats, intercept: Floats) -> None:
        self.encoder = encoder
        self.coefficient = coefficient
        self.intercept = intercept
        self.columns = encoder.columns

    @classmethod
    def from_weights(cls, encoder: Encoder, weights: Floats) -> Self:
        """The rule of the weights (action, 1 + feature), in which the intercept comes first."""
        return cls(encoder, weights[:, 1:].T, weights[:, 0])

    def probabilities(self, contexts: Contexts) -> Floats:
        table = np.empty((contexts.size, len(self.intercept)))
        # The features are made for a block of contexts at a time, to bound the memory.
        step = 10**7 // (len(self.coefficient) + 1)
        for rows in (slice(first, first + step) for first in range(0, contexts.size, step)):
            scores = self.encoder.transform(contexts.take(rows)) @ np.ascontiguousarray(self.coefficient)
            table[rows] = softmax((scores + self.intercept).T).T
        return table

    def parameters(self) -> dict[str, tuple[tuple[str, ...], Any]]:
        return {
            "softmax_coefficient": (("softmax_feature", "action"), self.coefficient),
            "softmax_intercept": (("action",), self.intercept),
        }

    def coords(self) -> dict[str, Any]:
        return {
            f"feature_{name}": (
                "softmax_feature",
                np.array([getattr(f, name) for f in self.encoder.features], kind),
            )
            for name, kind in _FEATURE_FIELDS.items()
        }

    @classmethod
    def from_fit(cls, fit: xr.Dataset) -> Self:
        fields = zip(*(fit[f"feature_{name}"].values.tolist() for name in _FEATURE_FIELDS), strict=True)
        coefficient = fit["softmax_coefficient"].transpose("softmax_feature", "action").values
        return cls(
            Encoder(tuple(Feature(*field) for field in fields)), coefficient, fit["softmax_intercept"].values
        )


class _SoftmaxWeights(Parametrization):
    """The softmax rules on one rule's features. Weights are (action, 1 + feature), with the intercept first."""

    def __init__(self, rule: SoftmaxRule, penalty: float) -> None:
        self.encoder = rule.encoder
        self.start = np.vstack([rule.intercept, rule.coefficient]).T
        self.penalties = np.where(np.arange(self.start.shape[1]) > 0, penalty, 0.0)

    def values(
        self, weights: Floats, contexts: Contexts, q: Floats
    ) -> tuple[Floats, Callable[[Floats], Floats]]:
        features = np.vstack([np.ones(contexts.size), self.encoder.transform(contexts).T])
        policy = softmax(weights @ features)
        values = (policy * q.T).sum(axis=0)
        return values, lambda coefficients: (coefficients * policy * (q.T - values)) @ features.T

    def rule(self, weights: Floats) -> Rule:
        return SoftmaxRule.from_weights(self.encoder, weights)
