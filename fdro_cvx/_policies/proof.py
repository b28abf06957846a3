"""The proof of a policy's value, from above and from below, through both layers.

From above, the policy's mean under a feasible population and feasible rewards is attained, so the worst
case is no better. From below, the context layer's bound is taken on the reward layer's bounds.
"""

from dataclasses import dataclass

import numpy as np

from .._core import limits
from .._core.arrays import Array, Floats
from .._core.progress import tracked
from .._core.solution import PriceKey, Solution
from .._factored import context_values
from .._rewards.layout import Layout
from .._rewards.model import ProofMethod, RewardProof, Rewards, scatter
from .._sets.support import Supports
from .._worst_case.certificate import Certificate
from .._worst_case.problem import count_steps
from .._worst_case.verdict import relative_gap
from .layers import Shift


class PairWitnesses:
    """The checked distributions and the prices from which each pair's two sides can be recomputed.

    ``prices`` holds a (reward step, pair) table for each priced constraint. The distributions are
    dropped if their tables would pass the limit on what a result keeps.
    """

    def __init__(self, layout: Layout, steps: int) -> None:
        self.prices: dict[PriceKey, Floats] = {}
        self._shape = layout.shape
        self._steps = steps
        self._blocks: list[tuple[int, Supports, Floats | None]] = []
        self._outcomes = 0

    def keep(self, step: int, supports: Supports, sides: Solution) -> None:
        """Record the proof of one block of pairs at one reward step."""
        pairs = self._shape[0] * self._shape[1]
        for key, price in sides.prices.items():
            self.prices.setdefault(key, np.zeros((self._steps, pairs)))[step, supports.cell_numbers] = price
        self._outcomes = max(self._outcomes, supports.length or int(supports.batch.sizes.max()))
        self._blocks.append((step, supports, sides.probability))
        if (self._steps + 2) * pairs * self._outcomes > limits.KEPT_ENTRIES:
            self._blocks.clear()

    def distributions(self) -> tuple[Floats, Floats, Floats] | None:
        """The rewards, their nominal probabilities and their worst ones at each step, or None if too large.

        The last axes of each are (context, action, outcome).
        """
        if not self._blocks:
            return None
        shape = (*self._shape, self._outcomes)
        reward = np.full(shape, np.nan)
        nominal = np.zeros(shape)
        worst = np.zeros((self._steps, *shape))
        for step, supports, probability in self._blocks:
            scatter(worst[step], supports, probability)
            if not step:
                scatter(reward, supports, supports.values())
                scatter(nominal, supports, supports.batch.nominal)
        return reward, nominal, worst


@dataclass(frozen=True, eq=False)
class PolicyProof:
    """A policy's true value lies between ``dual`` and ``primal``. Arrays are (context step, reward step).

    ``gap`` is their distance, with any breach charged, over the range of the rewards. ``violation``
    is the largest breach of a constraint, and ``proved`` says where the bound rests on no tolerance.
    Both cover the population and the pairs that the policy takes.
    """

    primal: Floats
    dual: Floats
    gap: Floats
    violation: Floats
    proved: Array
    # The reward layer, with each pair's own gap as (reward step, context, action).
    pairs: RewardProof
    pair_gap: Floats
    witnesses: PairWitnesses
    # The context layer at each context step, and its radii there if the set has exactly one ball.
    contexts: list[Certificate]
    context_radii: list[float] | None


def prove_policy(rewards: Rewards, policy: Floats, shift: Shift, prove: ProofMethod) -> PolicyProof:
    """Prove the worst-case value of a (context, action) table at every step of the sweeps."""
    layout = rewards.layout
    limits.refuse_large_sweep(count_steps(shift.context_set, shift.reward_set), layout.shape[0], "contexts")
    witnesses = PairWitnesses(layout, len(rewards.steps(shift.reward_set)))
    pairs = rewards.proof(shift.reward_set, prove, witnesses.keep)

    lower_bounds = layout.population.with_rows(context_values(policy, pairs.dual))
    problems = [step.on(lower_bounds) for step in shift.context_steps]
    contexts = [prove(problem) for problem in tracked(problems, "Context radii")]
    sides = [certificate.sides for certificate in contexts]
    population = np.array([step.probability for step in sides]).reshape(len(sides), -1, layout.shape[0])

    def worst_mean(by_pair: Floats) -> Floats:
        """The mean of a table over the policy's decisions in the checked population."""
        return (population * context_values(policy, by_pair)).sum(axis=-1)

    distance = worst_mean(pairs.distance) + [step.distance for step in sides]
    taken = np.broadcast_to(policy > 0, pairs.primal.shape)
    pair_violation = np.max(pairs.violation, axis=(1, 2), where=taken, initial=0)
    pairs_proved = np.all(pairs.proved > 0, axis=(1, 2), where=taken)
    return PolicyProof(
        primal=worst_mean(pairs.primal),
        dual=np.array([step.bound for step in sides]),
        gap=relative_gap(distance, np.asarray(pairs.high.max() - pairs.low.min())),
        violation=np.maximum(np.array([step.violation for step in sides]), pair_violation),
        proved=np.array([certificate.proved for certificate in contexts]) & pairs_proved,
        pairs=pairs,
        pair_gap=relative_gap(pairs.distance, pairs.high - pairs.low),
        witnesses=witnesses,
        contexts=contexts,
        context_radii=[each.ball_radius[0] for each in problems if each.ball_radius is not None] or None,
    )
