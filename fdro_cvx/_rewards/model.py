"""The nominal rewards of every pair, whatever they come from, and their worst case (Eq. 5)."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial

import numpy as np

from .._core.arrays import Batch, Floats
from .._core.pieces import OnePiece, Pieces, added
from .._core.progress import progress
from .._core.solution import Solution
from .._data.log import LogData
from .._data.rows import Rows
from .._factored import robust_q
from .._sets.base import UncertaintySet
from .._sets.influence import Anchors, Influence, InfluenceFunction
from .._sets.support import Supports
from .._worst_case.problem import SetAtRadius, sweep_steps
from .blocks import Block, Keep
from .layout import Layout, by_pair
from .proof import ProofMethod, RewardProof, prove_pairs


class RewardSource(StrEnum):
    """What a pair's rewards were estimated from. A reward table stores it in an attribute."""

    # The pair's own rows. A pair that has none gets the worst reward as a stand-in.
    PAIR = "pair"
    # A model of all the rows that have the pair's action.
    MODEL = "model"
    # Nothing that the package knows of: the user wrote them.
    GIVEN = "given"


@dataclass(frozen=True, eq=False)
class RewardLayer:
    """Q in the package's sign. ``q`` and ``multiplier`` are (step of the sweep, context, action)."""

    q: Floats
    nominal_q: Floats
    multiplier: Floats | None


@dataclass(frozen=True, eq=False)
class Linearization:
    """Each pair's worst case ``q`` and nominal ``mean``, as (context, action), and the influence of a reward on Q."""

    q: Floats
    mean: Floats
    influence: InfluenceFunction


def _influence_form(reward_set: SetAtRadius) -> Influence:
    return reward_set.uncertainty_set._influence or Influence()


def q_with_influence(rewards: Supports, reward_set: SetAtRadius) -> tuple[Solution, InfluenceFunction]:
    """The worst case of some pairs, and how one more reward would move each."""
    form = _influence_form(reward_set)
    solution = robust_q(rewards, reward_set, form.needs_distribution)
    return solution, InfluenceFunction.at(form, rewards.batch, solution, reward_set.on(rewards).ball_radius)


class Rewards:
    """The nominal reward distribution of every pair. A subclass yields them in `blocks`.

    ``name`` is only shown in results. ``sample_size`` is the rows of each pair, where they are known.
    """

    name: str
    source: RewardSource
    layout: Layout
    sample_size: Floats | None
    # False for a model that finds Q without distributions, and so refuses `blocks`.
    has_distribution = True

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        """Every pair once. Without ``whole_support``, atoms may repeat and those with no mass be absent."""
        raise NotImplementedError

    def pieces(self) -> "Pieces[Rewards]":
        """These rewards in pieces that have the whole layout, but yield the blocks of different pairs.

        A function of a piece returns tables that are zero for all other pairs, so that they add up.
        """
        return OnePiece(self)

    @property
    def pools_contexts(self) -> bool:
        """Whether a pair's estimate rests on the rows of other contexts too."""
        return self.source is RewardSource.MODEL

    @property
    def has_stand_ins(self) -> bool:
        """Whether a pair that was never logged counts as the log's worst reward."""
        return self.source is RewardSource.PAIR

    def blocks_for(self, reward_set: UncertaintySet) -> Iterator[Block]:
        """Every pair once, with all the rewards to which the set can move mass."""
        return self.blocks(whole_support=not reward_set._can_pool)

    @cached_property
    def evidence(self) -> Floats | None:
        """How many rows each pair's estimate rests on, broadcasting to (context, action), if known."""
        if self.sample_size is not None and self.pools_contexts:
            return self.sample_size.sum(axis=0, keepdims=True)
        return self.sample_size

    @cached_property
    def logging_policy(self) -> Floats:
        """The policy that wrote the log, as a (context, action) table."""
        raise ValueError("This reward table does not say which policy wrote it. Pass the BanditLog instead.")

    def steps(self, reward_set: UncertaintySet) -> list[SetAtRadius]:
        """The set at each step of its sweep, with labelled radii matched to the pairs."""
        contexts, actions = self.layout.contexts, self.layout.actions
        return sweep_steps(
            reward_set, lambda radius: by_pair(radius, contexts, actions, "The radius").ravel()
        )

    def held_out_means(self, train: Rows, test: Rows) -> Floats:
        """The mean reward, as logged, that this kind of model predicts for each test row once fitted to ``train``."""
        raise NotImplementedError

    def _layer(self, pieces: "Pieces[Rewards]", reward_set: UncertaintySet, keep: Keep | None) -> RewardLayer:
        steps = self.steps(reward_set)
        q, nominal_q, multiplier = pieces.reduce(partial(_worst_tables, steps, keep), added)
        has_one_ball = sum(radius is not None for radius in steps[0].radii) == 1
        return RewardLayer(q, nominal_q, multiplier if has_one_ball else None)

    def worst(self, reward_set: UncertaintySet, keep: Keep | None = None) -> RewardLayer:
        """Q(x, a) = the smallest mean reward of each pair over the set."""
        return self._layer(self.pieces(), reward_set, keep)

    def best(self, reward_set: UncertaintySet) -> RewardLayer:
        """Q⁺(x, a) = the largest mean reward of each pair over the set.

        A pair that was never logged counts as the best reward, in ``nominal_q`` too.
        """
        layer = self._layer(self.pieces().map(_Mirrored), reward_set, None)
        return RewardLayer(0.0 - layer.q, 0.0 - layer.nominal_q, layer.multiplier)

    def linearized(self, reward_set: SetAtRadius, direction: int) -> Linearization:
        """The logged pairs' worst case, or with ``direction`` −1 that of the negated rewards."""
        q, mean, *anchors = self.pieces().reduce(partial(_influence_tables, reward_set, direction), added)
        influence = InfluenceFunction(_influence_form(reward_set), Anchors(*anchors))
        return Linearization(q.reshape(self.layout.shape), mean.reshape(self.layout.shape), influence)

    def best_stand_in(self, batch: Batch) -> Floats:
        """The best reward that each cell of an unlogged block might have had."""
        return batch.max(batch.values)

    def proof(self, reward_set: UncertaintySet, method: ProofMethod, keep: Keep | None = None) -> RewardProof:
        """Prove every pair's Q from above and from below."""
        prove = partial(_proof_tables, self.steps(reward_set), method, keep)
        return RewardProof(*self.pieces().reduce(prove, added))


def _proof_tables(
    steps: list[SetAtRadius], method: ProofMethod, keep: Keep | None, piece: Rewards
) -> RewardProof:
    return prove_pairs(piece.blocks_for(steps[0].uncertainty_set), piece.layout.shape, steps, method, keep)


def _worst_tables(steps: list[SetAtRadius], keep: Keep | None, piece: Rewards) -> list[Floats]:
    """Solve a piece's pairs at each step of the sweep: Q, the nominal Q, and the ball's multiplier."""
    shape = piece.layout.shape
    nominal_q = np.zeros(shape[0] * shape[1])
    q = np.zeros((len(steps), len(nominal_q)))
    multiplier = np.zeros(q.shape)
    with progress("Worst-case rewards", q.size) as advance:
        for block in piece.blocks_for(steps[0].uncertainty_set):
            for step, reward_set in enumerate(steps):
                solution = robust_q(block.supports, block.under(reward_set), distribution=keep is not None)
                if keep:
                    keep(step, block.supports, solution)
                q[step, block.pairs] = solution.value
                nominal_q[block.pairs] = solution.nominal_value
                if solution.multiplier is not None and not block.unlogged:
                    multiplier[step, block.pairs] = solution.multiplier
                advance(len(block.pairs))
    return [q.reshape(-1, *shape), nominal_q.reshape(shape), multiplier.reshape(-1, *shape)]


def _influence_tables(reward_set: SetAtRadius, direction: int, piece: Rewards) -> list[Floats]:
    """Solve a piece's logged pairs at one radius. By pair: Q, the nominal mean, and each of the `Anchors`."""
    tables = [np.zeros(np.prod(piece.layout.shape)) for _ in range(2 + len(Anchors._fields))]
    for block in piece.blocks(whole_support=False):
        if not block.unlogged:
            solution, influence = q_with_influence(block.turned(direction).supports, reward_set)
            for table, values in zip(
                tables, [solution.value, solution.nominal_value, *influence.anchors], strict=True
            ):
                table[block.pairs] = values
    return tables


class _Mirrored(Rewards):
    """The rewards with their sign turned, so that the worst case of these is the best case of those."""

    def __init__(self, rewards: Rewards) -> None:
        self.rewards = rewards
        self.layout = rewards.layout

    def blocks_for(self, reward_set: UncertaintySet) -> Iterator[Block]:
        for block in self.rewards.blocks_for(reward_set):
            batch = block.supports.batch
            yield block.turned(
                -1, batch.spread(self.rewards.best_stand_in(batch)) if block.unlogged else None
            )


class RewardModel:
    """A way to estimate the rewards from a log. A new one defines ``_fit``."""

    def _fit(self, log: LogData) -> Rewards:
        raise NotImplementedError
