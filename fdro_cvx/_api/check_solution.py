"""The check of a user's own answer."""

from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Array
from .._core.checks import number
from .._core.errors import AccuracyWarning, recorded_warnings, warn
from .._core.progress import tracked
from .._core.results import result
from .._sets.base import UncertaintySet
from .._worst_case.checking.given import matched_answers
from .._worst_case.checking.review import Review
from .._worst_case.checking.words import in_words
from .._worst_case.labelled import Labelled
from .._worst_case.verdict import TOLERANCE

_NAMES = ("correct", "feasible", "feasibility_residual", "slackness_residual", "stationarity_residual")
# In other results these names describe the package's own answer.
_LONG_NAMES = {
    "certified": "whether the worst case itself is proved to within the tolerance",
    "divergence": "distance of the given distribution from the nominal",
    "primal_value": "mean under the given distribution, if that is feasible",
    "dual_value": "dual function at the given multiplier",
}


def _refuse_multiplier(uncertainty_set: UncertaintySet) -> None:
    """Raise unless the set has exactly one ball, whose radius a multiplier can be the price of."""
    if (balls := sum(part._radius is not None for part in uncertainty_set._parts)) != 1:
        raise ValueError(
            f"A multiplier is the price of the radius of a set's only ball, but {uncertainty_set!r} has "
            f"{balls or 'no'} balls. Give probability or value instead, or read the dual from dual_problem."
        )


def _findings(review: Review) -> dict[str, Array]:
    """The result's variables at one radius."""
    sign = review.problem.supports.sign
    found = {"correct": review.overall.is_right, "value": sign * review.truth.value + 0.0}
    found["certified"] = review.certified
    if review.answer.multiplier is not None:
        found["dual_value"] = sign * review.dual_range[0] + 0.0
    if review.answer.probability is not None:
        found["feasible"] = review.feasibility.is_right
        found["primal_value"] = np.where(found["feasible"], sign * review.mean + 0.0, np.nan)
        if review.divergence is not None:
            found["divergence"] = review.divergence
        found |= review.residuals()
    return found


def _warn_of_doubts(reviews: list[Review]) -> None:
    """Say how many worst cases are not certified, and how many answers are shown neither right nor wrong."""
    doubts = {
        "worst cases could not be certified": [~review.certified for review in reviews],
        "answers could not be shown right or wrong, so `correct` is false for them": [
            ~review.overall.is_right & ~review.overall.is_wrong for review in reviews
        ],
    }
    for doubt, cells in doubts.items():
        if count := np.count_nonzero(cells):
            warn(f"{count:,} of {np.size(cells):,} {doubt}. A larger tolerance may help.", AccuracyWarning)


def check_solution(
    values: Any,
    uncertainty_set: UncertaintySet,
    *,
    nominal: Any = None,
    higher_is_better: bool = True,
    probability: Any = None,
    multiplier: Any = None,
    value: Any = None,
    tolerance: float = TOLERANCE,
) -> xr.Dataset:
    """Check your own answer to a worst-case problem, and say in words what is right and what is wrong.

    Give any of ``probability``, ``multiplier`` and ``value``, each laid out as :func:`worst_case` returns it.
    A distribution or a multiplier is judged by the bound that it proves, so any of several best ones is right.

    Parameters
    ----------
    values, uncertainty_set, nominal, higher_is_better
        As for :func:`worst_case`. The distribution runs along the last dimension.
    probability
        Your worst distribution, as numbers or as a solved CVXPY variable.
    multiplier
        Your multiplier α ≥ 0 of distance(p) ≤ radius, for a set that has exactly one ball.
    value
        Your worst-case value.
    tolerance
        How much mass may be out of place, and how far a mean may be off as a share of the range of the values.

    Returns
    -------
    xarray.Dataset
        ``correct``, the true ``value``, whether that is ``certified``, and ``attrs["in_words"]``. A multiplier
        adds the ``dual_value`` that it proves. A distribution adds ``feasible``, the ``primal_value`` that it
        proves, ``feasibility_residual`` and ``stationarity_residual`` and, if the set has exactly one ball,
        ``divergence`` and ``slackness_residual``. A piece that proves nothing has the value NaN.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> verdict = fd.check_solution([0, 1], fd.ChiSquareBall(0.04), probability=[0.55, 0.45], multiplier=1.25)
    >>> print(verdict.attrs["in_words"])
    Not correct. The worst case is 0.4.
    The distribution is feasible but not the worst: its mean, 0.45, is too high by 0.05.
    The multiplier 1.25 gives a tight bound.
    """
    tolerance = number(tolerance, "tolerance", least=0)
    if probability is None and multiplier is None and value is None:
        raise ValueError("There is nothing to check. Give probability, multiplier or value, or several.")
    labelled = Labelled(values, uncertainty_set, nominal, None, higher_is_better, _NAMES)
    if multiplier is not None:
        _refuse_multiplier(uncertainty_set)
    answers = matched_answers(labelled, probability, multiplier, value)
    with recorded_warnings() as warnings:
        pairs = zip(labelled.problems(), answers, strict=True)
        reviews = [Review(problem, answer, tolerance) for problem, answer in pairs]
        steps = [_findings(review) for review in tracked(reviews, "Radii")]
        _warn_of_doubts(reviews)
    return result(
        {name: labelled.by_cell([step[name] for step in steps]) for name in steps[0]},
        labelled.coords(atoms=False),
        warnings=warnings,
        long_names=_LONG_NAMES,
        in_words=in_words(labelled, reviews),
        **uncertainty_set._attrs("uncertainty_set"),
        method="check of a given answer",
        tolerance=tolerance,
        higher_is_better=int(higher_is_better),
    )
