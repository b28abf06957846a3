"""The proof of a policy's value or advantage, from above and from below, through both layers.

From above, the policy's mean under a feasible population and feasible rewards is attained, so the worst
case is no better. From below, the context layer's bound is taken on the reward layer's bounds.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._core import limits
from .._core.arrays import Floats
from .._core.progress import tracked
from .._core.solution import PriceKey, Solution
from .._factored import advantage_weights, policy_change
from .._rewards.layout import Layout
from .._rewards.model import Keep, ProofMethod, RewardProof, Rewards, scatter
from .._sets.support import Supports
from .._worst_case.verdict import relative_gap
from .bracket import Bracket, ProvedContexts, Term
from .layers import Layers, Policy, Shift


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


def _bracket(layout: Layout, terms: list[Term], shift: Shift, prove: ProofMethod) -> Bracket:
    """Prove the worst mean over a layout's contexts of the sum of the ``terms``."""
    summed = ProvedContexts.of(terms)
    problems = [step.on(layout.population.with_rows(summed.dual)) for step in shift.context_steps]
    contexts = [prove(problem) for problem in tracked(problems, "Context radii")]
    sides = [certificate.sides for certificate in contexts]
    population = np.array([step.probability for step in sides]).reshape(len(sides), -1, layout.shape[0])
    distance = (population * summed.distance).sum(axis=-1) + [step.distance for step in sides]
    return Bracket(
        primal=(population * summed.primal).sum(axis=-1),
        dual=np.array([step.bound for step in sides]),
        gap=relative_gap(distance, summed.span),
        violation=np.maximum([step.violation for step in sides], summed.violation),
        proved=np.array([certificate.proved for certificate in contexts]) & summed.proved,
        contexts=contexts,
        context_radii=[each.ball_radius[0] for each in problems if each.ball_radius is not None] or None,
    )


@dataclass(frozen=True, eq=False)
class PolicyProof:
    """The ``value`` of a policy, and its reward layer. ``pair_gap`` is (reward step, context, action)."""

    value: Bracket
    pairs: RewardProof
    pair_gap: Floats
    witnesses: PairWitnesses


def _value_terms(
    policy: Policy, shift: Shift, prove: ProofMethod, rewards: Rewards, keep: Keep | None = None
) -> list[Term]:
    return [(policy(rewards.layout.contexts), rewards.proof(shift.reward_set, prove, keep))]


def _advantage_terms(
    policy: Policy, baseline: Policy, shift: Shift, prove: ProofMethod, rewards: Rewards
) -> list[Term]:
    change = policy_change(policy(rewards.layout.contexts), baseline(rewards.layout.contexts))
    negated = rewards.proof(shift.effect_set, prove, direction=-1)
    worst = rewards.proof(shift.effect_set, prove)
    return [(advantage_weights(change, 1), worst), (advantage_weights(change, -1), negated)]


def prove_policy(layers: Layers, policy: Policy, prove: ProofMethod) -> PolicyProof:
    """Prove a policy's worst-case value at every step of the sweeps. The pairs are those of the listed contexts."""
    rewards = layers.rewards
    shift = layers.shift
    witnesses = PairWitnesses(rewards.layout, len(rewards.steps(shift.reward_set)))
    terms_of = partial(_value_terms, policy, shift, prove)
    terms = terms_of(rewards, witnesses.keep)
    value = layers.whole_bracket(_bracket(rewards.layout, terms, shift, prove), terms_of)
    ((_, pairs),) = terms
    return PolicyProof(value, pairs, relative_gap(pairs.distance, pairs.high - pairs.low), witnesses)


def prove_advantage(
    layers: Layers, policy: Policy, baseline: Policy, prove: ProofMethod
) -> tuple[Bracket, Floats]:
    """Prove the worst-case advantage at every step of the context set and the effect set.

    Also returns the mean rewards that attain it, as (effect step, context, action): low where the policy
    adds an action, high where it gives one up, and NaN where it changes nothing.
    """
    terms_of = partial(_advantage_terms, policy, baseline, layers.shift, prove)
    terms = terms_of(layers.rewards)
    (more, worst), (less, negated) = terms
    means = np.select([more > 0, less > 0], [worst.primal, -negated.primal], np.nan)
    return layers.whole_bracket(_bracket(layers.layout, terms, layers.shift, prove), terms_of), means
