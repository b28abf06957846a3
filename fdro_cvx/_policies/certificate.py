"""The primal against the dual, on both layers of a policy's value."""

from typing import Any

import numpy as np
import xarray as xr

from .._base.checks import number
from .._base.errors import recorded_warnings
from .._base.progress import tracked
from .._logs.log import BanditLog, log_or_table
from .._rewards.choice import rewards_of
from .._sets.base import UncertaintySet
from .._worst_case.engine import TOLERANCE, check, relative_gap, warn_of_gaps
from .given import policy_name, policy_table
from .objective import context_problem
from .outcome import Shift, policy_result

# Each layer takes a share of the tolerance, since their gaps add up.
_SHARE = 0.5


def certify_policy(
    data: BanditLog | xr.Dataset,
    policy: Any,
    *,
    context_set: UncertaintySet,
    reward_set: UncertaintySet,
    reward_model: Any = "auto",
    tolerance: float = TOLERANCE,
) -> xr.Dataset:
    """Prove a policy's worst-case value by solving both layers as primals and as duals.

    ``primal_value`` is the policy's mean under one population and one reward distribution for each
    pair, all checked to be feasible. ``dual_value`` is the context layer's bound on the reward
    layer's bounds. The true value lies between them. This proves the optimisation, and says
    nothing of sampling error or of the reward model.

    Parameters
    ----------
    data, policy, context_set, reward_set, reward_model
        As for :func:`evaluate_policy`.
    tolerance
        The largest gap, as a share of the range of the rewards, that counts as certified.

    Returns
    -------
    xarray.Dataset
        ``primal_value``, ``dual_value``, ``gap`` and ``certified`` for the whole problem, and each
        layer's own ``context_gap`` and ``reward_gap`` (context, action).

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"area": list("aabb"), "sent": "mail", "voted": [0, 1, 0, 1], "n": [80, 20, 40, 60]})
    >>> log = fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n")
    >>> fd.certify_policy(log, "mail", context_set=fd.KLBall(0.1), reward_set=fd.KLBall(0.01)).certified.item()
    True
    """
    shift, tolerance = Shift(context_set, reward_set), number(tolerance, "tolerance", least=0)
    with recorded_warnings() as warnings:
        rewards = rewards_of(log_or_table(data), reward_model)
        layout = rewards.layout
        table = policy_table(policy, layout.contexts, layout.actions, lambda: rewards.logging_policy)
        found, ends = rewards.proof(reward_set, _SHARE * tolerance)
        above, below = np.where(table > 0, table * found[:2], 0.0).sum(axis=-1)
        proofs = [
            check(context_problem(layout, context_set, radii, below), None, _SHARE * tolerance)
            for radii in tracked(shift.context_steps, "Context radii")
        ]
        primal = np.array(
            [(proof.primal_probability.reshape(above.shape) * above).sum(axis=1) for proof in proofs]
        )
        dual = np.array([proof.dual_value for proof in proofs])
        gap = relative_gap(primal, dual, np.asarray(np.ptp(ends)))
        warn_of_gaps(gap, tolerance, "policy values")
        warn_of_gaps(found[2], tolerance, "reward distributions")
    variables = {
        "primal_value": shift.variable((), layout.signed(primal)),
        "dual_value": shift.variable((), layout.signed(dual)),
        "gap": shift.variable((), gap),
        "certified": shift.variable((), gap <= tolerance),
        "context_gap": shift.variable((), [proof.gap for proof in proofs]),
        "reward_gap": shift.variable(("context", "action"), found[2:], (False, True)),
        "higher_is_better": ((), layout.sign > 0),
    }
    attrs = {"method": "primal and dual", "tolerance": tolerance, "policy_name": policy_name(policy)}
    return policy_result(rewards, shift, variables, layout.coords() | shift.coords, warnings, **attrs)
