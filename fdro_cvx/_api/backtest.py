"""Bounds on a policy's value and gain at a new site or in the next period."""

from collections.abc import Iterable
from typing import Any

import xarray as xr

from .._core.checks import flag, number
from .._inference.backtest.run import backtest_result
from .._inference.backtest.sites import Sites
from .._inference.cross_validation import Procedure
from .._inference.intervals.confidence import check_confidence
from .._policies.baseline import check_baseline, check_objective, named_baselines
from .._policies.constraints.base import check_constraints
from .._policies.constraints.outcome import carrying_outcomes
from .._policies.constraints.sweep import swept_limit
from .._policies.rule import PolicyClass
from .._sets.base import UncertaintySet, check_set
from .._sets.kl import KLBall
from .._worst_case.problem import swept_radii
from .log import BanditLog, log_data


def _refuse_sweeps(sets: dict[str, UncertaintySet | None]) -> None:
    for name, given in sets.items():
        if given is not None and swept_radii(check_set(given, name)):
            raise ValueError(
                f"backtest learns with one radius, but {name} has a list. Call it once for each."
            )


def _refuse_unused(is_given: dict[str, bool]) -> None:
    """Refuse the arguments for learning that were given with a fixed policy, on which they would have no effect."""
    if given := [name for name in is_given if is_given[name]]:
        raise ValueError(
            f"{given[0]} is only for learning a policy class, such as Tree(), and this policy is fixed. "
            "Leave it out: backtest measures the shift from the sites."
        )


def backtest(
    log: BanditLog,
    policy: Any,
    *,
    by: str,
    baseline: Any = "logging",
    confidence: float = 0.9,
    forward: bool = False,
    objective: str = "value",
    context_set: UncertaintySet | None = None,
    reward_set: UncertaintySet | None = None,
    effect_set: UncertaintySet | None = None,
    reward_model: Any = "auto",
    constraints: Iterable[Any] = (),
    seed: int = 0,
) -> xr.Dataset:
    """Bound a policy's value and its gain at a new site, from how much they differed between past sites.

    It needs no radius. Each past site is also tested against the bounds that the others give. The bounds
    assume that the new site is drawn like the past ones, and each holds at ``confidence`` on its own.

    Parameters
    ----------
    log
        A log with at least three sites, and better ten or more. Each site may have its own logging.
    policy
        A policy in any form that :func:`evaluate_policy` takes, or a policy class, which is then learned
        without each site. A fit that was learned from this log is refused: pass its class.
    by
        The column of sites or periods. If it is a context column, a policy class does not see it.
    baseline
        The policy to beat. ``"logging"`` is what each site itself did.
    confidence
        The one-sided level of the bounds.
    forward
        Whether the levels are evenly spaced periods, each to be predicted from the earlier ones only. They
        must be numbers, dates, ordered categories, or labels such as ``"2024-03"`` or ``"week 2"``.
    objective, context_set, reward_set, effect_set, constraints, seed
        How a policy class is learned, as for :func:`learn_policy`. By default the sets allow no shift.
    reward_model
        As for :func:`evaluate_policy`.

    Returns
    -------
    xarray.Dataset
        ``value_bound`` and ``advantage_bound``, than which a new site's true figures are no worse, and
        ``nominal_value`` and ``nominal_advantage``, the means over the past sites. For a class, all are held out.
        ``context_radius`` is the population's measured shift. Beside it, ``reward_radius`` and ``effect_radius``
        are the least at which :func:`compare_policies` is as cautious as the bounds, or infinite if none is. They
        restate this policy's bounds, and guarantee no other's. Over ``site``, which lists the sites that were
        tested: ``site_value``, ``site_value_error``, ``site_value_bound`` and ``site_value_held``, and the same
        for the advantage. The attribute ``in_words`` says it all in sentences, and ``notes`` what was left out.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> voters = {"mail": [380, 450, 410, 500, 360, 430], "none": [300, 380, 320, 420, 290, 340]}
    >>> frame = pd.DataFrame(
    ...     {"town": town, "sent": sent, "voted": voted, "n": count if voted else 1000 - count}
    ...     for sent in voters
    ...     for town, count in enumerate(voters[sent])
    ...     for voted in (0, 1)
    ... )
    >>> log = fd.BanditLog(frame, context=[], action="sent", reward="voted", count="n")
    >>> result = fd.backtest(log, "mail", by="town", baseline="none")
    >>> round(result.nominal_advantage.item(), 2), round(result.advantage_bound.item(), 2)
    (0.08, 0.06)
    """
    data = log_data(log)
    confidence = number(confidence, "confidence")
    check_confidence(confidence)
    sets = {"context_set": context_set, "reward_set": reward_set, "effect_set": effect_set}
    _refuse_sweeps(sets)
    check_objective(objective, check_baseline(baseline))
    if baseline is None or named_baselines(baseline, data.actions):
        raise TypeError("backtest takes one baseline: an action, a fit, a function or 'logging'.")
    if isinstance(policy, PolicyClass) or (isinstance(policy, type) and issubclass(policy, PolicyClass)):
        shift = [KLBall(0) if given is None else given for given in (context_set, reward_set)]
        constraints = check_constraints(constraints)
        if swept := swept_limit(constraints):
            raise ValueError(
                f"backtest learns with one limit, but {swept!r} has a list. Call it once for each."
            )
        data, constraints = carrying_outcomes(data, constraints)
        policy = Procedure(
            policy, shift[0], shift[1], reward_model, constraints, seed, objective, baseline, effect_set
        )
    else:
        given = {name: each is not None for name, each in sets.items()}
        _refuse_unused(
            given | {"constraints": bool(check_constraints(constraints)), "objective": objective != "value"}
        )
    return backtest_result(
        Sites(data, by, flag(forward, "forward")), policy, baseline, reward_model, confidence
    )
