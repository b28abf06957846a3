"""Both layers of a policy's value as one program."""

from typing import Any

import xarray as xr

from .._policies.given import table_for
from .._policies.layers import Shift
from .._policies.program import policy_program, refuse_large_program
from .._rewards.registry import rewards_of
from .._sets.base import UncertaintySet
from .._worst_case.problem import swept_radii
from .log import BanditLog, log_or_table


def policy_problem(
    data: BanditLog | xr.Dataset,
    policy: Any,
    *,
    context_set: UncertaintySet,
    reward_set: UncertaintySet,
    reward_model: Any = "auto",
) -> Any:
    """A policy's worst-case value as one unsolved ``cvxpy.Problem``, to which you can add constraints across pairs.

    Its optimal value is the ``value`` of :func:`evaluate_policy`. It is written plainly, in the user's
    units, and nothing checks the solver's answer. ``m`` may have at most 200,000 entries.

    Parameters
    ----------
    data, policy, context_set, reward_set, reward_model
        As for :func:`evaluate_policy`, with no list of radii.

    Returns
    -------
    cvxpy.Problem
        ``var_dict["p"]`` is the share of each context, and ``var_dict["m"]`` the mass p(x) P(r | x, a) of each
        context, action and reward. Both follow the table that :func:`worst_rewards` gives for the same data
        and reward set: ``p`` runs along ``context``, and ``m`` along ``table.reward.values.ravel()``.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"area": list("aabb"), "sent": "mail", "voted": [0, 1, 0, 1], "n": [80, 20, 40, 60]})
    >>> log = fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n")
    >>> problem = fd.policy_problem(log, "mail", context_set=fd.KLBall(0.1), reward_set=fd.KLBall(0))
    >>> round(float(problem.solve("CLARABEL")), 3), problem.var_dict["m"].value.round(2)
    (0.312, array([0.58, 0.14, 0.11, 0.17]))
    """
    shift = Shift(context_set, reward_set)
    if swept_radii(context_set) or swept_radii(reward_set):
        raise ValueError("policy_problem takes one radius for each ball. Call it once for each radius.")
    rewards = rewards_of(log_or_table(data), reward_model)
    contexts, actions = rewards.layout.shape
    refuse_large_program(contexts * actions)
    table = table_for(policy, rewards)
    (reward_step,) = rewards.steps(reward_set)
    return policy_program(
        rewards.layout, rewards.table_blocks(reward_set), table, shift.context_steps[0], reward_step
    )
