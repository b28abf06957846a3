"""Radii from data: how far a second log, or each site of one log, lies from the first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from ..._base import limits
from ..._base.arrays import Array, Floats
from ..._base.checks import listed, number, shown
from ..._base.errors import CoverageWarning, recorded_warnings, warn
from ..._base.progress import progress
from ..._base.results import result
from ..._logs.columns import factorize
from ..._logs.contexts import Contexts
from ..._logs.data import LogData
from ..._logs.frames import candidates, counted
from ..._logs.log import BanditLog, log_data
from ..._logs.rows import Rows
from ..._policies.given import policy_name, policy_table
from ..._rewards.logging_policy import estimate_logging_policy
from ..._rewards.trust import percent
from ..words import radius_in_words, reward_radius_in_words
from .context_shift import column_shifts, context_shift
from .reward_shift import reward_shift
from .samples import Samples, paired, target_of

_LEAST_ROWS = 30
_LEAST_CLUSTERS = 10
_MOST_UNCOVERED = 0.05
_PARTS = {"context_radius_by_column": "context_column", "reward_radius_by_action": "action"}


def _part(rows: Rows, contexts: Contexts) -> tuple[Rows, Contexts]:
    """Some rows with only their own contexts."""
    used, context = np.unique(rows.context, return_inverse=True)
    return replace(rows, context=context), contexts.take(used)


def _levels(log: LogData, by: Any) -> tuple[Array, Contexts, Iterator[Samples]]:
    """The levels of a column, the other context columns, and each level as the target of all the rest."""
    if not isinstance(by, str):
        raise TypeError(f"by must be the name of one column, not {shown(by)}.")
    if candidates([log.roles.single["action"], log.roles.single["reward"]], by):
        raise ValueError(f"by must name a site or a period, but {by!r} is the log's action or reward.")
    code, levels = factorize(log.column(by), True)
    if len(levels) < 2:
        raise ValueError(
            f"Column {by!r} has only the level {listed(levels)}, so there is nothing to compare."
        )
    remedy = "Group them into fewer sites or periods."
    limits.refuse_above(limits.CALIBRATION_LEVELS, len(levels), f"levels of {by!r} to be compared", remedy)
    named = candidates(log.roles.context, by)
    contexts = log.contexts.select(
        [name for place, name in enumerate(log.roles.context) if place not in named], "by"
    )
    merged, example = contexts.levels()
    rows = replace(log.rows, context=merged[log.rows.context])
    contexts = contexts.take(example)
    samples = (
        paired(
            *_part(rows.take(code != place), contexts),
            *_part(rows.take(code == place), contexts),
            f"{by}={shown(level)}",
        )
        for place, level in enumerate(levels)
    )
    return levels, contexts, samples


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


def _rewards_are_covered(samples: Samples, log: LogData, uncovered: Floats, has_policy: bool) -> bool:
    """Warn of what no comparison of rewards can see, and say whether an upper radius still means something."""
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


def _radii(
    samples: Samples, log: LogData, policy: Any, confidence: float, has_rewards: bool
) -> dict[str, Any]:
    """The radii of one target against its source. Estimates are clipped at zero only after they have been averaged."""
    z = _standard_errors(samples, confidence)
    columns = column_shifts(samples)
    is_sound = not np.isnan(z)
    estimates, method = context_shift(samples, columns)
    found = {
        "context_radius": max(0.0, *(estimate.value for estimate in estimates)),
        "context_radius_upper": max(estimate.upper(z) for estimate in estimates) if is_sound else np.inf,
        "unseen_share": samples.unseen_share,
        "context_radius_by_column": np.maximum([estimate.value for estimate in columns], 0.0),
        "context_method": method,
    }
    if not has_rewards:
        return found
    shift = reward_shift(samples, _policy_on(samples, policy, log.actions))
    is_sound &= _rewards_are_covered(samples, log, shift.uncovered, policy is not None)
    bounded = [shift.whole, *(shift.by_action if policy is None else [])]
    return found | {
        "reward_radius": np.maximum(shift.whole.value, 0.0),
        "reward_radius_upper": np.nanmax([each.upper(z) for each in bounded]) if is_sound else np.inf,
        "reward_radius_by_action": np.maximum([estimate.value for estimate in shift.by_action], 0.0),
        "reward_method": shift.method,
    }


def _variables(found: list[dict[str, Any]], by_level: bool) -> dict[str, Any]:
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


def _in_words(variables: dict[str, Any]) -> str:
    lines = {
        "context_radius": ("Estimated context radius", radius_in_words),
        "context_radius_upper": ("Upper context radius", radius_in_words),
        "reward_radius": ("Estimated reward radius", reward_radius_in_words),
        "reward_radius_upper": ("Upper reward radius", reward_radius_in_words),
    }
    return "\n".join(
        f"{title}: {words(float(variables[name][1]))}."
        for name, (title, words) in lines.items()
        if name in variables
    )


def calibrate_radii(
    log: BanditLog, target: Any = None, *, by: str | None = None, policy: Any = None, confidence: float = 0.95
) -> xr.Dataset:
    """The KL radii that would have covered a shift which has been observed.

    Parameters
    ----------
    log
        The source: the log that a policy is evaluated or learned on.
    target
        A second log with the same context columns. Or a frame of contexts, which gives only the
        context radius; the log's count, weight and cluster columns are used if the frame has them.
    by
        In place of a target, a column of sites or periods. Each level is compared with all the rest,
        and the radii are the largest found. If it is a context column, it is left out of the contexts.
    policy
        As for :func:`evaluate_policy`. The reward radius is the mean divergence over its decisions.
        By default it is the mean over the actions, and its upper end covers each action.
    confidence
        The one-sided level of the upper radii.

    Returns
    -------
    xarray.Dataset
        The estimates ``context_radius`` and ``reward_radius``, and the safe choices
        ``context_radius_upper`` and ``reward_radius_upper``, which are infinite where the data bounds
        nothing. ``unseen_share`` of the target has contexts that no radius covers.
        ``context_radius_by_column`` and ``reward_radius_by_action`` give the shift of each on its own.
        With ``by``, those two run along ``by_level``, as do the others under names that end in it.
        The attribute ``in_words`` says what each radius means, one to a line.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"area": ["city", "town"], "sent": "mail", "voted": [0, 1], "n": [2000, 8000]})
    >>> log = fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n")
    >>> radii = fd.calibrate_radii(log, pd.DataFrame({"area": ["city", "town"], "n": [4000, 6000]}))
    >>> round(radii.context_radius.item(), 3), round(radii.context_radius_upper.item(), 3)
    (0.105, 0.116)
    """
    data = log_data(log)
    attrs = {"confidence": number(confidence, "confidence")}
    if not 0.5 <= confidence < 1:
        raise ValueError(
            f"confidence must be at least 0.5 and below 1, such as 0.95, not {shown(confidence)}."
        )
    if (target is None) == (by is None):
        raise ValueError(
            "Give either a target (a second log, or a frame of contexts) or by= (a column of sites or periods)."
        )
    has_rewards = by is not None or isinstance(target, BanditLog)
    coords: dict[str, Any] = {"action": data.actions.copy()} if has_rewards else {}
    with recorded_warnings() as warnings:
        if by is None:
            contexts = data.contexts
            total = 1
            comparisons = iter([paired(data.rows, contexts, *target_of(data, target), "the target")])
        else:
            coords["by_level"], contexts, comparisons = _levels(data, by)
            total = len(coords["by_level"])
        found = []
        with progress("Calibrating the radii", total) as advance:
            for samples in comparisons:
                found.append(_radii(samples, data, policy, confidence, has_rewards))
                advance()
    coords["context_column"] = np.array(list(contexts.columns), dtype=object)
    variables = _variables(found, by is not None)
    words = {
        name: ", ".join(sorted({each[name] for each in found}))
        for name in found[0]
        if name.endswith("method")
    }
    words |= {"method": "calibration", "in_words": _in_words(variables)} | ({} if by is None else {"by": by})
    words |= {"policy_name": policy_name(policy)} if has_rewards and policy is not None else {}
    return result(variables, coords, warnings=warnings, **words, **attrs)
