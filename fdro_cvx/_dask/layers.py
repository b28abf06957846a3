"""The context layer of a log whose contexts stay in their partitions.

The model is fitted on a sample, and finds Q in every partition. A result lists the sample's contexts,
and each of its figures that has no ``context`` is that of the whole log.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import cycle
from operator import itemgetter
from typing import Any, cast

import numpy as np

from .._core.arrays import Batch, Floats, Integers
from .._core.pieces import Pieces
from .._core.progress import progress
from .._core.solution import Solution
from .._data.log import LogData
from .._data.store import MemoryStore
from .._policies.bracket import Bracket, Term
from .._policies.constraints.feasible import Feasible
from .._policies.everywhere import as_function, logging_model
from .._policies.layers import (
    ContextValues,
    Layers,
    Means,
    Outcome,
    Policy,
    Shift,
    SolvedContexts,
    policy_values,
)
from .._policies.rule import PolicyClass, Rule
from .._rewards.fitted import ModelledRewards
from .._rewards.model import RewardLayer, Rewards
from .._rewards.registry import rewards_of
from .ascent import gradient_ascent
from .kl_passes import Passes
from .partitions import Partitions
from .proof import bracket_by_passes
from .rows import PartitionedRows


def _solved(model: ModelledRewards, shift: Shift, with_effect: bool, piece: MemoryStore) -> SolvedContexts:
    """A partition's reward layer. The workers keep it, so it has no multipliers, and the nominal Q only once."""
    mass = piece.rows.mass
    solved = SolvedContexts.of(model.on(piece.contexts, mass), shift, with_effect)

    def lean(layer: RewardLayer) -> RewardLayer:
        return RewardLayer(layer.q, solved.worst.nominal_q, None)

    effect = solved.effect and (lean(solved.effect[0]), lean(solved.effect[1]))
    return SolvedContexts(piece.contexts, mass, lean(solved.worst), effect)


def _inner_steps(piece: ContextValues) -> int:
    return piece.values.shape[1]


def _one_cell(piece: ContextValues, version: int) -> tuple[Integers, Batch]:
    """A partition's contexts as atoms of the population, which is one cell, at one step of both sweeps."""
    values = piece.values.reshape(-1, len(piece.mass))
    return np.zeros(1, dtype=int), Batch.dense(values[version % len(values)], piece.mass)


def kl_worst_mean_by_passes(atoms: Pieces[ContextValues], radius: float) -> Solution:
    """`kl_worst_mean` of atoms that lie in partitions."""
    tilt = Passes(cast(Partitions, atoms), _one_cell, (1, 1)).solve(np.array(radius))
    return Solution(tilt.value[0], tilt.nominal_value[0], multiplier=tilt.multiplier[0])


class PartitionedLayers(Layers):
    """Layers whose listed contexts are a log's sample, and whose population is all its partitioned ``contexts``."""

    rewards: ModelledRewards

    def __init__(
        self,
        rows: PartitionedRows,
        contexts: Partitions,
        log: LogData,
        reward_model: Any,
        shift: Shift,
        with_effect: bool,
    ) -> None:
        if not shift.context_set._is_tilt:
            need = f"The context set {shift.context_set!r} needs a table of all contexts"
            raise rows.refusal(need, "Use a KLBall, or round the context columns")
        rewards = rewards_of(log.listed, reward_model)
        if not rewards.pools_contexts:
            raise rows.refusal(
                "The empirical reward model needs a table of all contexts", "Use reward_model='fitted'"
            )
        super().__init__(rewards, shift, with_effect)
        self._contexts = contexts
        self._is_all_sampled = log.store.sample.size == log.store.size
        self.attrs = log.store.sample_attrs(self.attrs)
        self.attrs["notes"] += (
            " The variables along 'context' describe that sample, and the others the whole log."
        )

    @cached_property
    def _model(self) -> ModelledRewards:
        """The model without its sample, which is all that travels to the workers."""
        return self.rewards.on(self.layout.contexts.take(np.arange(1)), np.ones(1))

    @cached_property
    def population(self) -> Pieces[SolvedContexts]:
        return self._contexts.map(partial(_solved, self._model, self.shift, self.with_effect), keep=True)

    def whole_bracket(self, listed: Bracket, terms_of: Callable[[Rewards], list[Term]]) -> Bracket:
        with progress("Proving all partitions"):
            return bracket_by_passes(listed, self._model, terms_of, self._contexts)

    def as_function(self, given: Any, table: Floats) -> Policy:
        return as_function(given, self.layout.actions, partial(logging_model, self.rewards))

    def worst_means(self, values: Pieces[ContextValues]) -> list[Solution]:
        for step in self.shift.context_steps:
            if not step.uncertainty_set._is_tilt:
                raise ValueError(
                    f"{step.uncertainty_set!r} needs a table of all contexts, and this log has too many for one. "
                    "Use a KLBall, or round the context columns."
                )
        shape = len(self.shift.context_steps), values.reduce(_inner_steps, itemgetter(0))
        radius = np.repeat([step.radius for step in self.shift.context_steps], shape[1])
        with progress("Worst-case population"):
            tilt = Passes(cast(Partitions, values), _one_cell, (len(radius), 1)).solve(radius[:, None])
        tables = (table.reshape(shape) for table in (tilt.value, tilt.nominal_value, tilt.multiplier))
        return [Solution(value, mean, multiplier=alpha) for value, mean, alpha in zip(*tables, strict=True)]

    def outcome(self, policies: list[Policy], learned: bool = False) -> Outcome:
        sampled = super().outcome(policies, learned)
        with progress("Worst-case population"):
            values = self.population.map(partial(policy_values, policies, self.shift), keep=True)
            return replace(sampled, means=Means.of(values, self.worst_means(values)))

    def learn(
        self,
        policy_class: PolicyClass,
        feasible: Feasible,
        seed: int,
        baseline: Floats | None = None,
    ) -> list[Rule]:
        """The rules that are best on the sample. A smooth, unconstrained one then climbs on all rows' value."""
        rules = super().learn(policy_class, feasible, seed, baseline)
        if self._is_all_sampled:
            return rules
        families = [family for rule in rules if (family := policy_class._parametrization(rule))]
        if feasible or baseline is not None or not families:
            self.attrs["notes"] += " The policy was learned from that sample too."
            return rules
        return [
            gradient_ascent(self.population, step, family, objective)
            for family, objective, (step, _) in zip(
                families, self.objectives(), cycle(self.shift.inner_steps)
            )
        ]
