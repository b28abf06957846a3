"""What a review found, in sentences."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..labelled import Labelled
from .review import Review
from .slips import Slips

# Of many wrong answers, this many are explained.
_EXPLAINED = 3
# A distribution that misses by less mass than this may only have been rounded.
_ROUNDED = 1e-3


class _Cell:
    """The sentences on a review of one cell. ``label(place)`` names a place along the distribution."""

    def __init__(self, review: Review, label: Callable[[int], str]) -> None:
        self.review = review
        self.problem = review.problem
        self.sign = review.problem.supports.sign
        self.slips = Slips(review.problem, review.truth)
        self._label = label

    def _atom(self, atom: int) -> str:
        return self._label(int(self.problem.supports.atom_places[atom]))

    def _shown(self, mean: float) -> str:
        """A mean in the user's sign, with the digits that the tolerance can tell apart."""
        with np.errstate(all="ignore"):
            digits = np.nan_to_num(np.log10(abs(mean) / self.review.allowance[0]))
        return f"{self.sign * mean + 0.0:.{int(np.clip(digits + 2, 6, 16))}g}"

    def _miss(self, mean: float) -> str:
        """How a mean differs from the worst case, such as "too high by 0.1"."""
        truth = self.review.truth
        error = self.sign * (mean - np.clip(mean, truth.bound[0], np.fmin(truth.ceiling[0], np.inf)))
        hedge = "" if self.review.certified[0] else "at least "
        return f"too {'high' if error > 0 else 'low'} by {hedge}{abs(error):.3g}"

    def truth(self) -> str:
        """The worst case, or what is known of it."""
        truth = self.review.truth
        if self.review.certified[0]:
            return f"The worst case is {self._shown(truth.value[0])}."
        known = f"it lies between {self._shown(truth.bound[0])} and {self._shown(truth.ceiling[0])}"
        if not np.isfinite(truth.ceiling[0]):
            known = f"it is only known to be no worse than {self._shown(truth.bound[0])}"
        return f"The worst case itself could not be certified: {known}."

    def _faults(self, given: np.ndarray) -> Iterator[str]:
        """Why the probabilities are not a member of the set."""
        found = self.review.membership
        tolerance = self.review.tolerance
        if not np.isfinite(given).all():
            atom = int(np.argmin(np.isfinite(given)))
            yield f"The probabilities are not a distribution: the one at {self._atom(atom)} is {given[atom]}."
        elif found.off_simplex[0] > tolerance:
            cause = f"they sum to {given.sum():.9g}"
            if np.maximum(-given, 0).sum() > tolerance:
                cause = f"the one at {self._atom(int(given.argmin()))} is {given.min():.3g}"
            yield f"The probabilities are not a distribution: {cause}."
        elif found.off_support[0] > tolerance:
            atom = int(np.argmax(np.where(self.problem.free, 0, given)))
            yield (
                f"The distribution puts {found.off_support[0]:.3g} of its mass where the nominal has none, as at "
                f"{self._atom(atom)}, which this set forbids."
            )
        elif len(places := np.flatnonzero(found.outside[:, 0] > tolerance)):
            regions = self.problem.regions(of_dual=True)
            for place in places:
                breach = regions[place].objection(found.probability, self._atom)
                yield f"The distribution lies outside {self.problem.uncertainty_set._parts[place]!r}: {breach}."
        else:
            yield "The distribution lies just outside the set, on values so large that it matters."

    def probability(self) -> Iterator[str]:
        """The sentences on the distribution."""
        review = self.review
        assert review.answer.probability is not None
        verdict = review.verdicts["probability"]
        found = review.membership
        mean = review.mean[0]
        has_mean = max(found.off_simplex[0], found.off_support[0]) <= review.tolerance
        if review.feasibility.is_wrong[0]:
            yield from self._faults(review.answer.probability)
            if has_mean:
                yield f"So its mean, {self._shown(mean)}, proves nothing."
            if review.tolerance < found.residual[0] < _ROUNDED:
                yield f"Only {found.residual[0]:.2g} of the mass is out of place: if you rounded, raise tolerance."
        elif not review.feasibility.is_right[0]:
            yield f"The distribution has the mean {self._shown(mean)}, but its feasibility could not be decided."
        elif verdict.is_right[0]:
            yield "The distribution is feasible, and attains the worst case."
        elif verdict.is_wrong[0]:
            miss = self._miss(mean)
            yield f"The distribution is feasible but not the worst: its mean, {self._shown(mean)}, is {miss}."
        else:
            yield f"The distribution is feasible, and its mean of {self._shown(mean)} may be the worst."
        if (
            has_mean
            and abs(mean - review.truth.value[0]) > review.allowance[0]
            and (slip := self.slips.of_value(mean))
        ):
            yield f"That mean is {slip}."

    def multiplier(self) -> Iterator[str]:
        """The sentences on the multiplier."""
        review = self.review
        assert review.answer.multiplier is not None
        assert review.truth.multiplier is not None
        given = float(review.answer.multiplier[0])
        verdict = review.verdicts["multiplier"]
        least, most = (side[0] for side in review.dual_range)
        subject = f"The multiplier {given:.6g}"
        if verdict.is_right[0]:
            yield f"{subject} gives a tight bound."
        elif not verdict.is_wrong[0]:
            yield f"{subject} gives a bound of {self._shown(least)} or better, which may be tight."
        elif np.isnan(least):
            yield f"{subject} is {'negative' if given < 0 else 'not a number'}, so it proves no bound."
        else:
            yield f"{subject} gives a valid but loose bound: {self._shown(least)} is {self._miss(least)}."
            if most > least + review.allowance[0]:
                yield f"Its dual function was not found exactly, and may reach {self._shown(most)}."
        if verdict.is_wrong[0] and review.certified[0]:
            best = np.inf if np.all(self.problem.ball_radius == 0) else review.truth.multiplier[0]
            yield f"A best multiplier, the loss of value for each further unit of radius, is {best:.6g}."
            if slip := self.slips.of_multiplier(given):
                yield f"Yours is {slip}."

    def value(self) -> Iterator[str]:
        """The sentences on the value."""
        assert self.review.answer.value is not None
        given = float(self.review.answer.value[0])
        verdict = self.review.verdicts["value"]
        subject = f"The value {self._shown(given)}"
        if not verdict.is_wrong[0]:
            yield f"{subject} {'is' if verdict.is_right[0] else 'may be'} right."
        elif not np.isfinite(given):
            yield f"{subject} is not a finite number."
        else:
            yield f"{subject} is {self._miss(given)}."
            if slip := self.slips.of_value(given):
                yield f"It is {slip}."

    def lines(self) -> list[str]:
        """One line for the verdict and the worst case, and one for each piece of the answer."""
        overall = self.review.overall
        verdict = (
            "Correct." if overall.is_right[0] else "Not correct." if overall.is_wrong[0] else "Undecided."
        )
        pieces = {"probability": self.probability, "multiplier": self.multiplier, "value": self.value}
        return [f"{verdict} {self.truth()}", *(" ".join(pieces[name]()) for name in self.review.verdicts)]


def in_words(labelled: Labelled, reviews: Sequence[Review]) -> str:
    """The findings on a lone answer or, of many, a count and the findings on the first that are not right."""

    def label(place: int) -> str:
        return labelled.label(labelled.dim, place)

    is_right = np.array([review.overall.is_right for review in reviews])
    if is_right.size == 1:
        return "\n".join(_Cell(reviews[0], label).lines())
    if is_right.all():
        return f"Correct. All {is_right.size:,} answers are right."
    wrong = sum(int(review.overall.is_wrong.sum()) for review in reviews)
    undecided = int((~is_right).sum()) - wrong
    lines = [
        f"{'Not correct' if wrong else 'Undecided'}. Of {is_right.size:,} answers, {wrong:,} "
        f"{'is' if wrong == 1 else 'are'} wrong{f', and {undecided:,} could not be decided' if undecided else ''}."
    ]
    for step, cell in np.argwhere(~is_right)[:_EXPLAINED]:
        review = reviews[step]
        cells = np.array([cell])
        own = Review(
            review.problem.take(cells), review.answer.take(review.problem.batch, cells), review.tolerance
        )
        radius = f" at the radius {labelled.sweep[step]:g}" if labelled.sweep else ""
        lines.append(f"The answer{review.problem.supports.where(cell)}{radius}:")
        lines += [f"  {line}" for line in _Cell(own, label).lines()]
    return "\n".join(lines)
