"""The two radii of one observed shift, with their sampling errors."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ..._core.arrays import Array, Floats
from ..._core.checks import column_name, listed, percent
from ..._core.errors import CoverageWarning, warn
from ..._data.contexts import Contexts
from ..._data.frames import candidates, counted
from ..._data.log import Levels, LogData
from ..._data.rows import Rows
from ..._policies.given import policy_table
from ..._rewards.logging_policy import estimate_logging_policy
from .context_shift import column_shifts, context_shift
from .reward_shift import RewardShift, reward_shift
from .samples import Samples, paired

_LEAST_ROWS = 30
_LEAST_CLUSTERS = 10
_MOST_UNCOVERED = 0.05
_PARTS = {"context_radius_by_column": "context_column", "reward_radius_by_action": "action"}


def _part(rows: Rows, contexts: Contexts) -> tuple[Rows, Contexts]:
    """The rows with their contexts renumbered, and the table of just the contexts that they use."""
    used, context = np.unique(rows.context, return_inverse=True)
    return replace(rows, context=context), contexts.take(used)


def levels_of_column(log: LogData, by: Any) -> Levels:
    """The log in the levels of a column of sites or periods."""
    by = column_name(by, "by")
    if candidates([log.roles.single["action"], log.roles.single["reward"]], by):
        raise ValueError(f"by must name a site or a period, but {by!r} is the log's action or reward.")
    levels = log.by(by)
    if len(levels.labels) < 2:
        raise ValueError(
            f"Column {by!r} has only the level {listed(levels.labels)}, so there is nothing to compare."
        )
    return levels


def other_columns(log: LogData, by: str) -> list[str]:
    """The log's context columns, without the column of sites if that is one of them."""
    named = candidates(log.roles.context, by)
    return [name for place, name in enumerate(log.roles.context) if place not in named]


def level_against_rest(log: LogData, level: Array, name: str, quiet: bool = False) -> Samples:
    """The rows in the mask ``level`` as the target of all the rest."""
    source = _part(log.rows.take(~level), log.contexts)
    return paired(*source, *_part(log.rows.take(level), log.contexts), name, quiet)


def _standard_errors(samples: Samples, confidence: float) -> float:
    """How many standard errors an upper radius adds: Student's quantile, or NaN if there are too few rows."""
    fewest = np.inf
    for rows, name in ((samples.target, samples.name), (samples.source, f"the source for {samples.name}")):
        units = rows.effective_units(rows.mass)
        unit, least = ("row", _LEAST_ROWS) if rows.cluster is None else ("cluster", _LEAST_CLUSTERS)
        if units < least - 1e-9:
            warn(
                f"Too few rows: {name} is worth {counted(units, unit)}, and an upper radius needs {least}. The "
                "estimates are mostly noise, and the upper radii are infinite. Use more data or larger sites.",
                CoverageWarning,
            )
            return np.nan
        fewest = min(fewest, units)
    return float(stdtrit(fewest - 1, confidence))


def _policy_on(samples: Samples, policy: Any, actions: Array) -> Floats:
    contexts = samples.contexts
    source = samples.source
    if policy is None:
        return np.full((contexts.size, len(actions)), 1 / len(actions))
    logging = partial(estimate_logging_policy, source, contexts, len(actions))
    return policy_table(policy, contexts, actions, logging)


def _rewards_are_covered(samples: Samples, log: LogData, shift: RewardShift, has_policy: bool) -> bool:
    """Warn of what no comparison of rewards can see, and say whether an upper radius still means something."""
    uncovered = shift.uncovered
    sign = log.sign
    source = samples.source
    target = samples.target
    worse = np.average(sign * target.reward < (sign * source.reward).min(), weights=target.mass)
    if beyond := worse > 0.01 + 5 / source.counts.sum():
        warn(
            f"{percent(worse)} of the rewards of {samples.name} are worse than any in the source. No KL ball "
            "reaches them, so the upper reward radius is infinite. Check their units, or use a WassersteinBall.",
            CoverageWarning,
        )
    elif beyond := shift.out_of_reach[0] if has_policy else any(shift.out_of_reach):
        whose = "the policy" if has_policy else f"the actions {listed(log.actions[shift.out_of_reach[1:]])}"
        warn(
            f"The mean reward of {whose} in {samples.name} is worse than the worst rewards of the source in the "
            "same contexts. No KL ball reaches it, so the upper reward radius is infinite. Check the units, "
            "use more data, or use a WassersteinBall.",
            CoverageWarning,
        )
    absent = (
        np.bincount(target.action, minlength=len(uncovered))
        * np.bincount(source.action, minlength=len(uncovered))
        == 0
    )
    if (
        lacking := uncovered.sum() > _MOST_UNCOVERED
        or (absent & (uncovered > (0.01 if has_policy else 0))).any()
    ):
        warn(
            f"{percent(uncovered.sum())} of the decisions cannot be compared, since {samples.name} or its source has "
            f"no rows or too few for the actions {listed(log.actions[uncovered >= uncovered.max() / 10])}. The "
            "reward radius describes the rest, and its upper end is infinite. Use more data, or pass a policy "
            "that avoids them.",
            CoverageWarning,
        )
    return not (beyond or lacking)


def estimated_radii(
    people: Samples, rewarded: Samples | None, log: LogData, policy: Any, confidence: float
) -> dict[str, Any]:
    """The radii of one target against its source. Estimates are clipped at zero only after they have been averaged.

    The contexts are compared in ``people``, and any rewards in ``rewarded``, which may be the same rows.
    """
    z = _standard_errors(people, confidence)
    columns = column_shifts(people)
    is_sound = not np.isnan(z)
    estimates, method = context_shift(people, columns)
    found = {
        "context_radius": max(0.0, *(estimate.value for estimate in estimates)),
        "context_radius_upper": max(estimate.upper(z) for estimate in estimates) if is_sound else np.inf,
        "unseen_share": people.unseen_share,
        "context_radius_by_column": np.maximum([estimate.value for estimate in columns], 0.0),
        "context_method": method,
    }
    if rewarded is None:
        return found
    if is_sound and rewarded is not people:
        z = _standard_errors(rewarded, confidence)
        is_sound = not np.isnan(z)
    shift = reward_shift(rewarded, _policy_on(rewarded, policy, log.actions), log.sign)
    is_sound &= _rewards_are_covered(rewarded, log, shift, policy is not None)
    bounded = [shift.whole, *(shift.by_action if policy is None else [])]
    return found | {
        "reward_radius": np.maximum(shift.whole.value, 0.0),
        "reward_radius_upper": np.nanmax([each.upper(z) for each in bounded]) if is_sound else np.inf,
        "reward_radius_by_action": np.maximum([estimate.value for estimate in shift.by_action], 0.0),
        "reward_method": shift.method,
    }


def radius_variables(found: list[dict[str, Any]], by_level: bool) -> dict[str, Any]:
    """The variables of a calibration, from the radii of each target. An overall radius is the largest of them."""
    variables: dict[str, Any] = {}
    for name in (name for name in found[0] if not name.endswith("method")):
        values = np.array([each[name] for each in found], dtype=float)
        if name in _PARTS:
            variables[name] = (
                (("by_level", _PARTS[name]), values) if by_level else ((_PARTS[name],), values[0])
            )
            continue
        variables[name] = ((), np.fmax.reduce(values))
        if by_level:
            variables[f"{name}_by_level"] = (("by_level",), values)
    return variables
