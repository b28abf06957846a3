"""A generalised additive model with pairwise interactions, whose terms are chosen by forward selection."""

from dataclasses import dataclass

import numpy as np

from ...._core.arrays import Floats
from . import ridge
from .basis import Component
from .links import Link
from .terms import Term, design, interaction_scores, main_effect_scores, significant, width, within_width
from .training import Training

_SELECTION_ROUNDS = 3
_NEWTON_STEPS = 8


@dataclass(frozen=True, eq=False)
class SmoothModel:
    """mean = link⁻¹(design × the action's coefficients), with ``coefficients`` as (action, function)."""

    terms: list[Term]
    coefficients: Floats
    link: Link

    def table(self, positions: Floats) -> Floats:
        """The mean (context, action) of contexts at ``positions`` (column, context)."""
        return self.link.mean(design(self.terms, positions).T @ self.coefficients.T)


def fit_smooth(components: list[Component], rows: Training, link: Link) -> tuple[SmoothModel, Floats]:
    """The model and its fitted values. It starts as a linear one, and gains what the residuals call for."""
    fit = _ReweightedRidge(rows, link)
    # The solver's work grows as actions × functions³.
    most_functions = int(min(160, np.cbrt(2e7 / rows.actions)))
    scores = main_effect_scores(components, rows, fit.residual())
    ranked = sorted(components, key=lambda component: -scores[component,])
    fit.add(within_width([(each,) for each in ranked if each.first_order], 2 * most_functions // 3))
    for _ in range(_SELECTION_ROUNDS):
        residual = fit.residual()
        unused = [component for component in components if (component,) not in fit.terms]
        scores = main_effect_scores(unused, rows, residual) | interaction_scores(ranked, rows, residual)
        wanted = significant({term: score for term, score in scores.items() if term not in fit.terms})
        added = within_width(wanted, most_functions - sum(map(width, fit.terms)))
        if not added:
            break
        fit.add(added)
    return SmoothModel(fit.terms, fit.coefficients, link), link.mean(fit.predictor)


class _ReweightedRidge:
    """Iteratively reweighted ridge regression on a growing list of terms.

    ``groups`` says which prior variance each term has, and ``predictor`` is each row's linear predictor.
    """

    def __init__(self, rows: Training, link: Link) -> None:
        self.rows = rows
        self.link = link
        self.terms: list[Term] = [()]
        self.groups = [0]
        self.prior = ridge.Prior.of_intercept(rows.actions)
        self.predictor = np.full(len(rows), link.predictor(np.array(rows.mean(rows.target))))

    def residual(self) -> Floats:
        """Each row's target less its fitted mean."""
        return self.rows.target - self.link.mean(self.predictor)

    def add(self, terms: list[Term]) -> None:
        """Add these terms to the model, and fit it again."""
        for term in terms:
            # One slope is too little to learn a variance from, so all plain slopes share one.
            slopes = [group for group, old in zip(self.groups, self.terms, strict=True) if _is_slope(old)]
            self.groups.append(slopes[0] if slopes and _is_slope(term) else max(self.groups) + 1)
            self.terms.append(term)
        self.prior = self.prior.extended(max(self.groups) + 1)
        for _ in range(_NEWTON_STEPS):
            if self._newton_step() < 0.1:
                break

    def _newton_step(self) -> float:
        """Take one step, and return how far it moved the predictor, or 0 if no further step is needed."""
        group = np.repeat(self.groups, [width(term) for term in self.terms])
        self.coefficients, self.prior = ridge.solve(
            self._normal_equations(), group, self.prior, self.link.known_dispersion
        )
        predictor = np.empty(len(self.rows))
        for action, spans in self.rows.by_action():
            for span in spans:
                predictor[span] = self.coefficients[action] @ design(self.terms, self.rows.positions[:, span])
        if self.link.linear:
            self.predictor = predictor
            return 0.0
        # From a rare event's mean, a full step overshoots by far.
        step = predictor - self.predictor
        self.predictor += np.clip(step, -3, 3)
        weight = self.rows.weight * self.link.variance(self.link.mean(self.predictor))
        return float(np.sqrt(np.average(step**2, weights=weight)))

    def _normal_equations(self) -> ridge.NormalEquations:
        """The weighted least-squares problem for the working response at the present predictor."""
        rows = self.rows
        size = sum(map(width, self.terms))
        slope = self.link.variance(self.link.mean(self.predictor))
        root_weight = np.sqrt(rows.weight * slope)
        working = (self.predictor + self.residual() / slope) * root_weight
        gram = np.zeros((rows.actions, size, size))
        moment = np.zeros((rows.actions, size))
        for action, spans in rows.by_action():
            for span in spans:
                matrix = design(self.terms, rows.positions[:, span])
                matrix *= root_weight[span]
                gram[action] += matrix @ matrix.T
                moment[action] += matrix @ working[span]
        square = np.bincount(rows.action, working**2, rows.actions)
        return ridge.NormalEquations(
            gram, moment, square, np.bincount(rows.action, rows.weight, rows.actions)
        )


def _is_slope(term: Term) -> bool:
    """Whether the term is a single coefficient of a plain linear model."""
    return len(term) == 1 and term[0].width == 1 and term[0].first_order
