"""Each piece of a user's answer, set against the certified worst case.

Neither the worst distribution nor the multiplier need be unique, so they are never compared with the package's
own. Each is judged by the bound that it proves: a feasible distribution from above, and a multiplier from below.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core.arrays import Array, Floats
from ..._core.solution import Proof
from ..._primal.proof import resolution
from ..certificate import certify_from_dual
from ..problem import Problem
from ..verdict import TOLERANCE, relative_gap
from .distribution import Membership, membership
from .given import Answer
from .multiplier import dual_function

# The package's own figures are sought to this share of the tolerance.
_OWN_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Verdict:
    """For each cell, whether a piece is shown to be right, and whether to be wrong. It may be neither."""

    is_right: Array
    is_wrong: Array


@dataclass(frozen=True, eq=False)
class Review:
    """The verdicts on every cell at one radius, in the package's sign. Ask only about pieces that were given."""

    problem: Problem
    answer: Answer
    tolerance: float

    @cached_property
    def truth(self) -> Proof:
        """The worst case, which lies between its ``bound`` and its ``ceiling``."""
        aim = _OWN_SHARE * min(self.tolerance, TOLERANCE)
        return certify_from_dual(self.problem, None, aim, second_opinions=0).sides

    @cached_property
    def allowance(self) -> Floats:
        """How far two means may differ and count as equal. One rare, huge value does not widen it."""
        problem = self.problem
        low, span = problem.extent
        scale = np.where(span > 0, resolution(problem.batch, problem.free, self.truth, span), np.abs(low))
        return self.tolerance * scale + 8 * np.spacing(np.abs(np.nan_to_num(self.truth.value)))

    @cached_property
    def certified(self) -> Array:
        """Whether the worst case itself is known to within the allowance."""
        return self.truth.distance <= self.allowance

    def _against_truth(self, least: Floats, most: Floats) -> Verdict:
        """The verdict on a number that lies between these two. One that is NaN is wrong."""
        truth = self.truth
        is_near = np.maximum(truth.value - least, most - truth.value) <= self.allowance
        is_wrong = (least > truth.ceiling + self.allowance) | ~(most >= truth.bound - self.allowance)
        # Between two narrow ranges, the benefit of the doubt goes to the user.
        is_known = most - least <= self.allowance
        return Verdict(self.certified & (is_near | is_known) & ~is_wrong, is_wrong)

    @cached_property
    def membership(self) -> Membership:
        """How far the given distribution lies outside the set."""
        assert self.answer.probability is not None
        return membership(self.problem, self.answer.probability)

    @cached_property
    def mean(self) -> Floats:
        """The mean under the given distribution, once that sums to one."""
        batch = self.problem.batch
        probability = self.membership.probability
        # Measured from a likely value, neither a common offset nor a rare, huge value costs any digits.
        origin = batch.max(
            np.where(probability == batch.repeat(batch.max(probability)), batch.values, -np.inf)
        )
        return origin + batch.sum(probability * (batch.values - batch.repeat(origin)))

    @cached_property
    def feasibility(self) -> Verdict:
        """Whether the given distribution is in the set. None that beats the worst case is, however near it lies."""
        found = self.membership
        masses = np.array([found.off_simplex, found.off_support, *found.outside])
        is_outside = (masses > self.tolerance + 1e-14).any(axis=0)
        is_outside |= self.mean < self.truth.bound - self.allowance
        return Verdict(~is_outside & ~np.isnan(found.residual), is_outside)

    @cached_property
    def divergence(self) -> Floats | None:
        """The given distribution's distance from the nominal, if the set has exactly one ball."""
        if self.problem.ball_radius is None:
            return None
        found = self.membership
        parts = zip(self.problem.uncertainty_set._parts, found.distances, strict=True)
        ball, distance = next((part, distance) for part, distance in parts if distance is not None)
        beyond = np.inf if ball._keeps_support else np.nan
        distance = np.where(found.off_support > self.tolerance, beyond, distance)
        return np.where(found.off_simplex > self.tolerance + 1e-14, np.nan, distance)

    @cached_property
    def dual_range(self) -> tuple[Floats, Floats]:
        """The least and the most that the dual function can be at the given multiplier."""
        assert self.answer.multiplier is not None
        # A solver leaves the multiplier of a slack ball a little to either side of 0.
        with np.errstate(invalid="ignore", over="ignore"):
            reach = -self.answer.multiplier * np.maximum(self.problem.ball_radius, 1.0)  # type: ignore[arg-type]
        is_noise = (reach > 0) & (reach <= _OWN_SHARE * self.allowance)
        multiplier = np.where(is_noise, 0.0, self.answer.multiplier)
        return dual_function(self.problem, multiplier, self.truth, _OWN_SHARE * self.allowance)

    @cached_property
    @np.errstate(invalid="ignore")
    def verdicts(self) -> dict[str, Verdict]:
        """The verdict on each piece that was given, by the name of its argument."""
        answer = self.answer
        verdicts = {}
        if answer.probability is not None:
            inside = self.feasibility
            worst = self._against_truth(self.mean, self.mean)
            verdicts["probability"] = Verdict(
                inside.is_right & worst.is_right, inside.is_wrong | worst.is_wrong
            )
        if answer.multiplier is not None:
            verdicts["multiplier"] = self._against_truth(*self.dual_range)
        if answer.value is not None:
            verdict = self._against_truth(answer.value, answer.value)
            verdicts["value"] = Verdict(verdict.is_right, verdict.is_wrong | np.isinf(answer.value))
        return verdicts

    @property
    def overall(self) -> Verdict:
        """An answer is right if every piece is, and wrong if any is."""
        verdicts = self.verdicts.values()
        return Verdict(
            np.all([each.is_right for each in verdicts], axis=0),
            np.any([each.is_wrong for each in verdicts], axis=0),
        )

    @np.errstate(invalid="ignore", over="ignore")
    def residuals(self) -> dict[str, Floats]:
        """The residuals of the optimality conditions at the given distribution.

        The last two split the duality gap, as shares of the range of the values:

            p·v − g(α)  =  [p·v + α distance(p) − min over q of the same]  +  α (radius − distance(p))

        If no multiplier was given, α is the package's own.
        """
        span = self.problem.extent[1]
        found = self.membership
        is_given = self.answer.multiplier is not None
        gap = self.mean - (self.dual_range[0] if is_given else self.truth.value)
        gap = np.where(np.maximum(found.off_simplex, found.off_support) > self.tolerance + 1e-14, np.nan, gap)
        residuals = {"feasibility_residual": found.residual}
        if (radius := self.problem.ball_radius) is not None:
            multiplier = self.answer.multiplier if is_given else self.truth.multiplier
            assert multiplier is not None
            assert self.divergence is not None
            slackness = multiplier * (radius - self.divergence)
            slackness = np.where(
                (multiplier == 0) | ((radius == 0) & self.feasibility.is_right), 0.0, slackness
            )
            residuals["slackness_residual"] = relative_gap(np.abs(slackness), span)
            gap = gap - slackness
        return residuals | {"stationarity_residual": relative_gap(np.abs(gap), span)}
