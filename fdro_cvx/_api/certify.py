"""The primal against the dual, on both layers of a policy's value."""

from typing import Any

import numpy as np
import xarray as xr

from .._core import limits
from .._core.arrays import Floats
from .._core.checks import number, suggestion
from .._core.errors import recorded_warnings
from .._core.progress import tracked
from .._core.solution import PriceKey, Solution
from .._factored import context_values
from .._policies.given import policy_attrs, policy_table
from .._policies.outcome import Shift, Variables, policy_result, population_variables
from .._rewards.layout import Layout
from .._rewards.model import ProofMethod, scatter
from .._rewards.registry import rewards_of
from .._rewards.table import DIMS
from .._sets.base import UncertaintySet
from .._sets.support import Supports
from .._worst_case.problem import price_names
from .._worst_case.verdict import TOLERANCE, relative_gap, warn_of_gaps
from .log import BanditLog, log_or_table

_METHODS = ("auto", "primal")
# Each layer takes a share of the tolerance, since their gaps add up.
_SHARE = 0.5
_BY_REWARD_STEP = (False, True)


class _Evidence:
    """Collects the pairs' checked distributions and prices, unless their tables would pass the limit."""

    def __init__(self, layout: Layout, steps: int) -> None:
        self.layout, self.steps = layout, steps
        self.blocks: list[tuple[int, Supports, Floats | None]] = []
        self.prices: dict[PriceKey, Floats] = {}
        self.outcomes = 0

    def __call__(self, step: int, supports: Supports, sides: Solution) -> None:
        pairs = self.layout.shape[0] * self.layout.shape[1]
        for key, price in sides.prices.items():
            self.prices.setdefault(key, np.zeros((self.steps, pairs)))[step, supports.cell_numbers] = price
        self.outcomes = max(self.outcomes, supports.length or int(supports.batch.sizes.max()))
        self.blocks.append((step, supports, sides.probability))
        if (self.steps + 2) * pairs * self.outcomes > limits.KEPT_ENTRIES:
            self.blocks.clear()

    def variables(self, shift: Shift) -> tuple[Variables, dict[str, Any]]:
        """The variables, and the coordinate of the prices."""
        variables, coords = {}, {}
        if self.prices:
            prices = np.stack(list(self.prices.values()), axis=-1).reshape(self.steps, *self.layout.shape, -1)
            dims = (*DIMS[:2], "reward_constraint")
            variables["reward_shadow_price"] = shift.variable(
                dims, self.layout.signed(prices)[None], _BY_REWARD_STEP
            )
            coords["reward_constraint"] = price_names(list(self.prices))
        if not self.blocks:
            return variables, coords
        shape = (*self.layout.shape, self.outcomes)
        reward, nominal, worst = np.full(shape, np.nan), np.zeros(shape), np.zeros((self.steps, *shape))
        for step, supports, probability in self.blocks:
            scatter(worst[step], supports, probability)
            if not step:
                scatter(reward, supports, supports.values())
                scatter(nominal, supports, supports.batch.nominal)
        variables["reward"], variables["nominal_reward_probability"] = (DIMS, reward), (DIMS, nominal)
        variables["reward_probability"] = shift.variable(DIMS, worst[None], _BY_REWARD_STEP)
        return variables, coords


def certify_policy(
    data: BanditLog | xr.Dataset,
    policy: Any,
    *,
    context_set: UncertaintySet,
    reward_set: UncertaintySet,
    reward_model: Any = "auto",
    tolerance: float = TOLERANCE,
    method: str = "auto",
    solver: str | None = None,
) -> xr.Dataset:
    """Prove a policy's worst-case value from above and from below.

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
    method
        With ``"auto"``, a layer whose set has a fast dual is proved from that dual's distributions and
        multipliers by separate NumPy code. A spread of pairs, and the contexts, are solved as cone
        programs too, as far as they are small. With ``"primal"``, everything is, which takes far longer.
    solver
        Any installed CVXPY solver for the cone programs. Clarabel by default.

    Returns
    -------
    xarray.Dataset
        ``primal_value``, ``dual_value``, ``gap``, ``certified``, ``violation`` and ``proved``, as from
        :func:`certify`, and each layer's own ``context_gap`` and ``reward_gap`` (context, action).
        The ``policy``, and both layers' distributions, multipliers and radii, are kept, so that the two
        values can be recomputed. Of the ``pairs`` in ``attrs``, ``dual_pairs`` were proved from the fast
        dual, and ``cone_pairs`` were solved as cone programs. ``cone_contexts`` is 1 if the contexts were.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"area": list("aabb"), "sent": "mail", "voted": [0, 1, 0, 1], "n": [80, 20, 40, 60]})
    >>> log = fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n")
    >>> fd.certify_policy(log, "mail", context_set=fd.KLBall(0.1), reward_set=fd.KLBall(0.01)).certified.item()
    True
    """
    if method not in _METHODS:
        raise ValueError(f"There is no method {method!r}. {suggestion(method, _METHODS)}")
    if solver is not None:
        from .._primal.program import check_solver

        solver = check_solver(solver)
    shift, tolerance = Shift(context_set, reward_set), number(tolerance, "tolerance", least=0)
    prove = ProofMethod(method == "primal", solver, _SHARE * tolerance)
    with recorded_warnings() as warnings:
        rewards = rewards_of(log_or_table(data), reward_model)
        layout = rewards.layout
        table = policy_table(policy, layout.contexts, layout.actions, lambda: rewards.logging_policy)
        evidence = _Evidence(layout, len(rewards.steps(reward_set)))
        pairs = rewards.proof(reward_set, prove, evidence)

        below = layout.population.with_rows(context_values(table, pairs.dual))
        problems = [step.on(below) for step in shift.context_steps]
        contexts = [prove(problem) for problem in tracked(problems, "Context radii")]
        sides = [each.sides for each in contexts]
        population = np.array([np.reshape(each.probability, (-1, layout.shape[0])) for each in sides])  # type: ignore[arg-type]
        primal, dual = (
            (population * context_values(table, pairs.primal)).sum(axis=-1),
            np.array([each.bound for each in sides]),
        )
        distance = (population * context_values(table, pairs.distance)).sum(axis=-1) + [
            each.distance for each in sides
        ]
        span = np.asarray(pairs.high.max() - pairs.low.min())
        gap, reward_gap = relative_gap(distance, span), relative_gap(pairs.distance, pairs.high - pairs.low)
        warn_of_gaps(gap, tolerance, "policy values")
        warn_of_gaps(reward_gap, tolerance, "reward distributions")
    used = np.broadcast_to(table > 0, pairs.primal.shape)
    violation = np.maximum(
        np.array([each.violation for each in sides]), np.max(pairs.violation, (1, 2), where=used, initial=0)
    )
    proved = np.array([each.proved for each in contexts]) & np.all(pairs.proved > 0, axis=(1, 2), where=used)
    of_contexts, context_coords = population_variables(layout, shift, sides)
    of_pairs, pair_coords = evidence.variables(shift)
    variables = {
        "primal_value": shift.variable((), layout.signed(primal)),
        "dual_value": shift.variable((), layout.signed(dual)),
        "gap": shift.variable((), gap),
        "certified": shift.variable((), gap <= tolerance),
        "violation": shift.variable((), violation),
        "proved": shift.variable((), proved),
        "context_gap": shift.variable((), [each.gap for each in contexts]),
        "reward_gap": shift.variable(DIMS[:2], reward_gap[None], _BY_REWARD_STEP),
        "higher_is_better": ((), layout.sign > 0),
        "policy": (DIMS[:2], table.copy()),
        **of_contexts,
        **of_pairs,
    }
    if problems[0].ball_radius is not None:
        radii = [problem.ball_radius for problem in problems]
        variables["context_ball_radius"] = shift.variable((), radii, (True, False))
    if not np.isnan(pairs.radius).any():
        variables["reward_ball_radius"] = shift.variable(DIMS[:2], pairs.radius[None], _BY_REWARD_STEP)
        variables["reward_multiplier"] = shift.variable(DIMS[:2], pairs.multiplier[None], _BY_REWARD_STEP)
    attrs = {
        "method": "primal and dual",
        "tolerance": tolerance,
        **policy_attrs(policy),
        "solver": solver or "CLARABEL",
        "pairs": table.size,
        "cone_pairs": int(pairs.by_cones.all(axis=0).sum()),
        "dual_pairs": int(pairs.by_dual.any(axis=0).sum()),
        "cone_contexts": int(all(each.by_cones.all() for each in contexts)),
    }
    if "reward" not in variables:
        note = "The certificate keeps the pairs' multipliers, but their distributions are too large to keep."
        attrs["notes"] = "\n".join(filter(None, [layout.attrs.get("notes"), note]))
    coords = layout.coords() | shift.coords | context_coords | pair_coords
    return policy_result(rewards, shift, variables, coords, warnings, **attrs)
