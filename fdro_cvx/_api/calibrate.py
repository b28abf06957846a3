"""Radii from a shift that has been observed."""

from typing import Any

import numpy as np
import xarray as xr

from .._core.checks import number, shown
from .._core.errors import recorded_warnings
from .._core.progress import progress
from .._core.results import result
from .._inference.calibration.comparisons import against_target, by_level
from .._inference.calibration.radii import estimated_radii, radius_variables
from .._inference.calibration.words import radii_in_words
from .._policies.given import policy_name
from .log import BanditLog, log_data


def calibrate_radii(
    log: BanditLog, target: Any = None, *, by: str | None = None, policy: Any = None, confidence: float = 0.95
) -> xr.Dataset:
    """The KL radii that would have covered a shift which has been observed.

    They measure the whole shift, in every direction. To bound one policy's value or gain at a new site
    or period, :func:`backtest` is far tighter.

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
        The attribute ``in_words`` says what each radius could do to the log's mean reward, one to a line.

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
            compared = against_target(data, log_data(target) if has_rewards else target)
        else:
            coords["by_level"], compared = by_level(data, by)
        found = []
        with progress("Calibrating the radii", compared.count) as advance:
            for people, rewarded in compared.samples:
                found.append(estimated_radii(people, rewarded, data, policy, confidence))
                advance()
    coords["context_column"] = np.array(compared.columns, dtype=object)
    variables = radius_variables(found, by is not None)
    words = {
        name: ", ".join(sorted({each[name] for each in found}))
        for name in found[0]
        if name.endswith("method")
    }
    words |= {"method": "calibration", "in_words": radii_in_words(variables, data, policy, by is not None)}
    if by is not None:
        words["by"] = by
    if has_rewards and policy is not None:
        words["policy_name"] = policy_name(policy)
    return result(variables, coords, warnings=warnings, **words, **attrs, **compared.attrs)
