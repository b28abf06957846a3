"""A generalised additive model with pairwise interactions, which chooses its own terms and penalties."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ...._base.arrays import Floats
from ..sample import Sample
from . import ridge
from .basis import Basis
from .terms import Term, design, fitting, pair_scores, significant, single_scores, width

_SEARCHES = 3
_NEWTON_STEPS = 8


@dataclass(frozen=True)
class Link:
    """A canonical link, its inverse, and the variance (also the inverse's slope) at a mean."""

    score: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]


IDENTITY = Link(np.asarray, np.asarray, np.ones_like)
LOGIT = Link(logit, lambda score: expit(np.clip(score, -25, 25)), lambda mean: mean * (1 - mean))
LOG = Link(np.log, lambda score: np.exp(np.clip(score, -25, 25)), np.asarray)


@dataclass(frozen=True, eq=False)
class Smooth:
    """mean = link⁻¹(design × coefficients of the action)."""

    terms: list[Term]
    coefficients: Floats
    link: Link

    def table(self, positions: Floats) -> Floats:
        """The mean (context, action)."""
        return self.link.mean(design(self.terms, positions) @ self.coefficients.T)


def fit_smooth(
    basis: Basis, sample: Sample, positions: Floats, target: Floats, actions: int, link: Link
) -> tuple[Smooth, Floats]:
    """Start from the lines and labels, and add what the residuals call for. Also gives the fitted values."""
    fit = _Fit(sample, positions, target, actions, link)
    # The solver's work grows as actions × functions³.
    room = int(min(160, np.cbrt(2e7 / actions)))
    scores = single_scores(basis.parts, sample, positions, fit.residual())
    ranked = sorted(scores, key=lambda term: -scores[term])
    fit.add(fitting([term for term in ranked if term[0].kind in ("line", "levels")], 2 * room // 3))
    for _ in range(_SEARCHES):
        residual, unused = fit.residual(), [part for part in basis.parts if (part,) not in fit.terms]
        singles = single_scores(unused, sample, positions, residual)
        pairs = pair_scores([term[0] for term in ranked], sample, positions, residual)
        wanted = significant(singles | {term: pairs[term] for term in pairs if term not in fit.terms})
        if not (new := fitting(wanted, room - sum(map(width, fit.terms)))):
            break
        fit.add(new)
    return Smooth(fit.terms, fit.coefficients, link), link.mean(fit.score)


class _Fit:
    """Iteratively reweighted ridge regression on a growing list of terms."""

    def __init__(self, sample: Sample, positions: Floats, target: Floats, actions: int, link: Link) -> None:
        self.sample, self.positions, self.target, self.link = sample, positions, target, link
        self.terms: list[Term] = [()]
        self.groups = [0]
        self.prior = ridge.Prior(np.ones((2, 1)), np.ones(actions))
        self.score = np.full(len(sample), link.score(np.array(sample.mean(target))))

    def residual(self) -> Floats:
        return self.target - self.link.mean(self.score)

    def add(self, terms: list[Term]) -> None:
        """Refit with these terms too."""
        for term in terms:
            # One slope is too little to learn a variance from, so all plain slopes share one.
            peers = [group for group, old in zip(self.groups, self.terms, strict=True) if _is_slope(old)]
            self.groups.append(peers[0] if peers and _is_slope(term) else max(self.groups) + 1)
            self.terms.append(term)
        variance = np.full((2, max(self.groups) + 1), ridge.FIRST_VARIANCE)
        known = self.prior.variance.shape[1]
        variance[:, :known] = np.maximum(self.prior.variance, 1e-4)
        self.prior = ridge.Prior(variance, self.prior.noise)
        for _ in range(_NEWTON_STEPS):
            if self._step() < 0.1:
                break

    def _step(self) -> float:
        """One Newton step, and how far it moved the scores (0 where one step is exact)."""
        group = np.repeat(self.groups, [width(term) for term in self.terms])
        self.coefficients, self.prior = ridge.solve(self._normal(), group, self.prior, self.link is LOGIT)
        score = np.empty(len(self.sample))
        for action, spans in self.sample.by_action():
            for span in spans:
                score[span] = design(self.terms, self.positions[:, span]) @ self.coefficients[action]
        if self.link is IDENTITY:
            self.score = score
            return 0.0
        # From a rare event's mean, a full step overshoots by far.
        step = score - self.score
        self.score += np.clip(step, -3, 3)
        weight = self.sample.mass * self.link.variance(self.link.mean(self.score))
        return float(np.sqrt(np.average(step**2, weights=weight)))

    def _normal(self) -> ridge.Normal:
        actions, size = len(self.prior.noise), sum(map(width, self.terms))
        slope = self.link.variance(self.link.mean(self.score))
        root = np.sqrt(self.sample.mass * slope)
        working = (self.score + self.residual() / slope) * root
        gram, moment = np.zeros((actions, size, size)), np.zeros((actions, size))
        for action, spans in self.sample.by_action():
            for span in spans:
                matrix = design(self.terms, self.positions[:, span])
                matrix *= root[span, None]
                gram[action] += matrix.T @ matrix
                moment[action] += working[span] @ matrix
        square, rows = (
            np.bincount(self.sample.action, each, actions) for each in (working**2, self.sample.mass)
        )
        return ridge.Normal(gram, moment, square, rows)


def _is_slope(term: Term) -> bool:
    return len(term) == 1 and term[0].width == 1 and term[0].kind in ("line", "levels")
