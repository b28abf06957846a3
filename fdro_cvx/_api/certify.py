"""The primal against the dual, on both layers of a policy's value."""

from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Array, Floats
from .._core.checks import number, suggestion
from .._core.errors import AccuracyWarning, recorded_warnings, warn
from .._factored import advantage_weights
from .._policies.baseline import check_baseline
from .._policies.bracket import Bracket
from .._policies.given import policy_attrs, policy_name, table_for
from .._policies.layers import Shift, layers_of
from .._policies.proof import PolicyProof, prove_advantage, prove_policy
from .._policies.results import BOTH_SWEEPS, CONTEXT_SWEEP, REWARD_SWEEP, ResultBuilder, advantage_sweeps
from .._policies.stored_value import stored_value_mismatch
from .._rewards.model import PAIR_DIMS, ProofMethod
from .._rewards.warnings import warn_of_no_overlap, warn_of_thin_baseline
from .._sets.base import UncertaintySet
from .._worst_case.problem import price_names
from .._worst_case.verdict import TOLERANCE, warn_of_gaps
from .log import BanditLog, log_or_table

_METHODS = ("auto", "primal")
# Each layer takes this share of the tolerance, since their gaps add up.
_LAYER_SHARE = 0.5


def _add_verdict(builder: ResultBuilder, proof: PolicyProof, certified: Array) -> None:
    """Add the two values, and how far apart they are in each layer and in both."""
    builder.add_signed("primal_value", proof.value.primal, over=BOTH_SWEEPS)
    builder.add_signed("dual_value", proof.value.dual, over=BOTH_SWEEPS)
    builder.add("gap", proof.value.gap, over=BOTH_SWEEPS)
    builder.add("certified", certified, over=BOTH_SWEEPS)
    builder.add("violation", proof.value.violation, over=BOTH_SWEEPS)
    builder.add("proved", proof.value.proved, over=BOTH_SWEEPS)
    builder.add("context_gap", [step.gap for step in proof.value.contexts], over=BOTH_SWEEPS)
    builder.add("reward_gap", proof.pair_gap, PAIR_DIMS, over=REWARD_SWEEP)
    builder.add_direction()


def _add_witnesses(builder: ResultBuilder, proof: PolicyProof) -> None:
    """Add the distributions, multipliers and radii from which a reader can recompute both values."""
    sides = [step.sides for step in proof.value.contexts]
    builder.add_population(sides)
    builder.add_context_multiplier(sides)
    if prices := proof.witnesses.prices:
        table = np.stack(list(prices.values()), axis=-1).reshape(-1, *builder.layout.shape, len(prices))
        builder.add_signed("reward_shadow_price", table, (*PAIR_DIMS, "reward_constraint"), over=REWARD_SWEEP)
        builder.coords["reward_constraint"] = price_names(list(prices))
    if distributions := proof.witnesses.distributions():
        reward, nominal, worst = distributions
        dims = (*PAIR_DIMS, "outcome")
        builder.add("reward", reward, dims)
        builder.add("nominal_reward_probability", nominal, dims)
        builder.add("reward_probability", worst, dims, over=REWARD_SWEEP)
    else:
        note = "The certificate keeps the pairs' multipliers, but their distributions are too large to keep."
        builder.attrs["notes"] = "\n".join(filter(None, [builder.attrs.get("notes"), note]))
    if proof.value.context_radii is not None:
        builder.add("context_ball_radius", proof.value.context_radii, over=CONTEXT_SWEEP)
    if not np.isnan(proof.pairs.radius).any():
        builder.add("reward_ball_radius", proof.pairs.radius, PAIR_DIMS, over=REWARD_SWEEP)
        builder.add("reward_multiplier", proof.pairs.multiplier, PAIR_DIMS, over=REWARD_SWEEP)


def _add_advantage(builder: ResultBuilder, advantage: Bracket, means: Floats, shift: Shift) -> None:
    """Add the advantage's two values, and the population and the mean rewards that attain the first."""
    sweeps = advantage_sweeps(shift)
    builder.add("advantage_primal_value", advantage.primal, over=sweeps)
    builder.add("advantage_dual_value", advantage.dual, over=sweeps)
    builder.add("advantage_gap", advantage.gap, over=sweeps)
    builder.add("advantage_violation", advantage.violation, over=sweeps)
    builder.add("advantage_proved", advantage.proved, over=sweeps)
    population = np.reshape(
        [step.sides.probability for step in advantage.contexts], (-1, builder.layout.shape[0])
    )
    builder.add("advantage_context_probability", population, ("context",), over=sweeps)
    builder.add_signed("advantage_q_value", means, PAIR_DIMS, over=sweeps[1:])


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
    baseline: Any = None,
    effect_set: UncertaintySet | None = None,
) -> xr.Dataset:
    """Prove a policy's worst-case value from above and from below.

    ``primal_value`` is the policy's mean under one population and one reward distribution for each
    pair, all checked to be feasible. ``dual_value`` is the context layer's bound on the reward
    layer's bounds. The true value lies between them. This proves the optimisation, and says
    nothing of sampling error or of the reward model. If the policy is a fit that holds another ``value``
    for the same sets, a warning says so.

    Parameters
    ----------
    data, policy, context_set, reward_set, reward_model
        As for :func:`evaluate_policy`.
    tolerance
        The largest gap, as a share of the range of the rewards, that counts as certified.
    method
        With ``"auto"``, a layer whose set has a fast dual is proved from that dual's distributions and
        multipliers by separate NumPy code. A sample of the pairs, and the contexts, are solved as cone
        programs too, as far as they are small. With ``"primal"``, everything is, which takes far longer.
    solver
        Any installed CVXPY solver for the cone programs. Clarabel by default.
    baseline, effect_set
        As for :func:`compare_policies`. With a baseline, the advantage over it is proved too.

    Returns
    -------
    xarray.Dataset
        ``primal_value``, ``dual_value``, ``gap``, ``certified``, ``violation`` and ``proved``, as from
        :func:`certify`, and each layer's own ``context_gap`` and ``reward_gap`` (context, action).
        The ``policy``, and both layers' distributions, multipliers and radii, are kept, so that the two
        values can be recomputed. Of the ``pairs`` in ``attrs``, ``dual_pairs`` were proved from the fast
        dual, and ``cone_pairs`` were solved as cone programs. ``cone_contexts`` is 1 if the contexts were.
        With a baseline, ``certified`` covers the advantage too, which lies between ``advantage_dual_value``
        and ``advantage_primal_value``. ``advantage_context_probability`` and ``advantage_q_value`` are the
        population and the mean rewards that attain the latter.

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
    shift = Shift(context_set, reward_set, effect_set)
    check_baseline(baseline, effect_set)
    tolerance = number(tolerance, "tolerance", least=0)
    prove = ProofMethod(method == "primal", solver, _LAYER_SHARE * tolerance)
    with recorded_warnings() as warnings:
        layers = layers_of(log_or_table(data), reward_model, shift)
        rewards = layers.rewards
        table = table_for(policy, rewards)
        function = layers.as_function(policy, table)
        warn_of_no_overlap(rewards.overlap, rewards.layout, table)
        proof = prove_policy(layers, function, prove)
        warn_of_gaps(proof.value.gap, tolerance, "policy values")
        warn_of_gaps(proof.pair_gap, tolerance, "reward distributions")
        builder = ResultBuilder.of_shift(rewards, shift, "primal and dual")
        builder.attrs |= layers.attrs
        certified = proof.value.gap <= tolerance
        if baseline is not None:
            old = table_for(baseline, rewards)
            warn_of_thin_baseline(rewards, advantage_weights(table - old, -1))
            advantage, means = prove_advantage(layers, function, layers.as_function(baseline, old), prove)
            warn_of_gaps(advantage.gap, tolerance, "advantages")
            certified &= (advantage.gap <= tolerance).all(axis=1, keepdims=True)
            _add_advantage(builder, advantage, means, shift)
            builder.attrs["baseline"] = policy_name(baseline)
    _add_verdict(builder, proof, certified)
    builder.add("policy", table.copy(), PAIR_DIMS)
    _add_witnesses(builder, proof)
    attrs = {
        "tolerance": tolerance,
        **policy_attrs(policy),
        "solver": solver or "CLARABEL",
        "pairs": table.size,
        "cone_pairs": int(proof.pairs.by_cones.all(axis=0).sum()),
        "dual_pairs": int(proof.pairs.by_dual.any(axis=0).sum()),
        "cone_contexts": int(all(step.by_cones.all() for step in proof.value.contexts)),
    }
    certificate = builder.dataset(warnings, attrs)
    if mismatch := stored_value_mismatch(policy, certificate):
        warn(mismatch, AccuracyWarning)
        certificate.attrs["warnings"] = "\n".join([*warnings, mismatch])
    return certificate
