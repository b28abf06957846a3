"""Both layers of one problem: the worst rewards in every context (Eq. 5), then the worst population (Eq. 7).

Arrays over the sweeps of radii start with the axes (context step, reward step). An axis along which
nothing varies has length one. Everything here is a plain array in the package's sign, in which higher is
better. ``results`` turns these into a Dataset.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from operator import itemgetter
from typing import Any, Self

import numpy as np
import xarray as xr

from .._core import limits
from .._core.arrays import Floats
from .._core.pieces import OnePiece, Pieces, added
from .._core.progress import tracked
from .._core.solution import Solution
from .._data.contexts import Contexts
from .._data.log import LogData
from .._factored import context_advantages, context_values, robust_value
from .._rewards.model import RewardLayer, Rewards
from .._rewards.registry import rewards_of
from .._rewards.warnings import warn_of_saturation, warn_of_thin_pairs
from .._sets.base import UncertaintySet, check_set
from .._worst_case.problem import count_steps
from .objective import RobustObjective, context_steps
from .rule import PolicyClass, Rule

# A policy as a function from the contexts of a piece of the population to its (context, action) table.
Policy = Callable[[Contexts], Floats]


class Shift:
    """The two checked sets of one problem. ``context_steps`` is the context set at each step of its sweep."""

    def __init__(self, context_set: UncertaintySet, reward_set: UncertaintySet) -> None:
        self.context_set = check_set(context_set, "context_set")
        self.reward_set = check_set(reward_set, "reward_set")
        self.context_steps = context_steps(context_set)


@dataclass(frozen=True, eq=False)
class SolvedContexts:
    """A piece of the population, with the mass and the reward layer of each of its contexts.

    ``best`` is the rewards' best case, which only an advantage needs.
    """

    contexts: Contexts
    mass: Floats
    worst: RewardLayer
    best: RewardLayer | None

    def __sizeof__(self) -> int:
        layers = [self.worst] if self.best is None else [self.worst, self.best]
        arrays = [
            self.mass,
            self.worst.nominal_q,
            *self.contexts.columns.values(),
            *(each.q for each in layers),
        ]
        return sum(array.nbytes for array in arrays)


@dataclass(frozen=True, eq=False)
class ContextValues:
    """What the context layer takes from a piece of the population.

    ``values`` is (context step, reward step, context), after the shift of rewards. ``sums`` are other
    figures of the contexts, each multiplied by its ``mass`` and summed.
    """

    mass: Floats
    values: Floats
    sums: list[Floats]

    def __sizeof__(self) -> int:
        return self.mass.nbytes + self.values.nbytes


@dataclass(frozen=True, eq=False)
class Means:
    """A policy's means over the whole population, from no shift to the worst case.

    ``nominal`` has no shift, and ``rewards_shifted`` has only that of the rewards. ``worst`` has both, at
    each context step. ``action_share`` is the share of the nominal population that gets each action.
    """

    nominal: Floats
    rewards_shifted: Floats
    worst: list[Solution]
    action_share: Floats

    @classmethod
    def of(cls, values: Pieces[ContextValues], worst: list[Solution]) -> Self:
        """The means of the `policy_values` of every piece of the population, given their worst cases."""
        rewards_shifted, nominal, action_share = _nominal_means(values)
        return cls(nominal, rewards_shifted, worst, action_share)

    @property
    def value(self) -> Floats:
        """The guarantee of Eq. 7 at every step of the sweeps."""
        return np.array([step.value for step in self.worst])


@dataclass(frozen=True, eq=False)
class Outcome:
    """What becomes of a given policy, or of the one that was ``learned`` at each step of the sweeps.

    The ``means`` are those of the whole population. The rest describes the contexts that a result lists:
    the policy's ``tables``, their values after the shift of rewards, the worst case over them at each
    context step, and the share of the decisions that rest on few rows.
    """

    means: Means
    learned: bool
    tables: Floats
    reward_layer: RewardLayer
    context_values: Floats
    listed_worst: list[Solution]
    thin_share: float


def _expected(table: Floats, q: Floats) -> Floats:
    """The policy's `context_values` at each reward step, once it is known that every pair that it takes is solved."""
    values = context_values(table, q)
    if np.isnan(values).any():
        raise ValueError("The reward set has no certified point for a pair that the policy uses. Loosen it.")
    return values


def policy_values(policies: list[Policy], piece: SolvedContexts) -> ContextValues:
    """Each context's value under a policy. The sums are its value with no shift of rewards, and the actions' shares.

    One policy serves every step of the sweeps. Several are one for each, with the reward step moving fastest.
    """
    q = piece.worst.q
    steps = len(piece.worst.q)
    values = []
    nominal = []
    shares = []
    for number, policy in enumerate(policies):
        table = policy(piece.contexts)
        values.append(_expected(table, q if len(policies) == 1 else q[number % steps, None]))
        nominal.append(piece.mass @ context_values(table, piece.worst.nominal_q))
        shares.append(piece.mass @ table)
    shape = (1, 1) if len(policies) == 1 else (-1, steps)
    sums = [np.reshape(nominal, shape), np.reshape(shares, (*shape, q.shape[-1]))]
    return ContextValues(piece.mass, np.reshape(values, (-1, steps, len(piece.mass))), sums)


def _constant(table: Floats) -> Policy:
    """The policy that has this table on the listed contexts, and is applied to no others."""
    return lambda contexts: table


def _advantages(policy: Policy, baseline: Policy, piece: SolvedContexts) -> ContextValues:
    """The least gain on the baseline in each context. The one sum is the gain with no shift of rewards."""
    assert piece.best is not None
    new = policy(piece.contexts)
    old = baseline(piece.contexts)
    nominal = context_advantages(new, old, piece.worst.nominal_q, piece.best.nominal_q)
    values = context_advantages(new, old, piece.worst.q, piece.best.q)
    return ContextValues(piece.mass, values[None], [piece.mass @ nominal])


def _sums(piece: ContextValues) -> list[Any]:
    return [piece.mass.sum(), piece.values @ piece.mass, *piece.sums]


def _nominal_means(values: Pieces[ContextValues]) -> list[Floats]:
    """The means over the nominal population: first of the contexts' values, and then of each of their sums."""
    mass, *sums = values.reduce(_sums, added)
    return [total / mass for total in sums]


class Layers:
    """Values, compares and learns policies under a ``shift``. To compare them it must be made ``with_best``.

    Here the `population` is one piece, of the contexts that the rewards list. A store that lists only
    a sample of its contexts answers `of_log` with a subclass, whose population is the whole log.
    ``attrs`` are for the result.
    """

    def __init__(self, rewards: Rewards, shift: Shift, with_best: bool = False) -> None:
        self.rewards = rewards
        self.layout = rewards.layout
        self.shift = shift
        self.with_best = with_best
        self.attrs = dict(rewards.layout.attrs)
        self._steps = count_steps(shift.context_set, shift.reward_set)
        limits.refuse_large_sweep(self._steps, self.layout.shape[0], "contexts")

    @staticmethod
    def of_log(log: LogData, reward_model: Any, shift: Shift, with_best: bool) -> "Layers":
        """The layers of a log under a reward model."""
        return Layers(rewards_of(log, reward_model), shift, with_best)

    @cached_property
    def listed(self) -> SolvedContexts:
        """The contexts that a result lists, with their reward layer."""
        best = self.rewards.best(self.shift.reward_set) if self.with_best else None
        worst = self.rewards.worst(self.shift.reward_set)
        return SolvedContexts(self.layout.contexts, self.layout.context_probability, worst, best)

    @cached_property
    def population(self) -> Pieces[SolvedContexts]:
        """All contexts, with their reward layer."""
        return OnePiece(self.listed)

    def as_function(self, given: Any, table: Floats) -> Policy:
        """A policy for every piece of the population, from what the user gave and its table on the listed contexts."""
        return _constant(table)

    def _solve_listed(self, piece: ContextValues, distribution: bool = True) -> list[Solution]:
        values = np.broadcast_to(piece.values, (len(self.shift.context_steps), *piece.values.shape[1:]))
        return [
            robust_value(values[step], self.layout.population, context_set, distribution)
            for step, context_set in enumerate(tracked(self.shift.context_steps, "Context radii"))
        ]

    def worst_means(self, values: Pieces[ContextValues]) -> list[Solution]:
        """The worst case over the population at each context step, with one cell for each reward step."""
        # The listed contexts are the only piece, so nothing is merged.
        return values.reduce(partial(self._solve_listed, distribution=False), itemgetter(0))

    def outcome(self, policies: list[Policy], learned: bool = False) -> Outcome:
        """The outcome of one policy or, if they were ``learned``, of one for each step of the sweeps."""
        layout = self.layout
        layer = self.listed.worst
        tables = np.array([policy(layout.contexts) for policy in policies])
        values = policy_values([_constant(table) for table in tables], self.listed)
        worst = self._solve_listed(values)
        means = Means.of(OnePiece(values), worst)
        tables = tables.reshape(len(values.values), -1, *layout.shape)
        # The thin pairs are weighed at the step with the lowest value.
        context_step, reward_step = np.unravel_index(np.argmin(means.value), means.value.shape)
        population = np.asarray(worst[context_step].probability).reshape(-1, layout.shape[0])[reward_step]
        table = tables[context_step, reward_step] if learned else tables[0, 0]
        thin_share = warn_of_thin_pairs(self.rewards, table, population)
        warn_of_saturation(self.rewards, layer, self.shift.reward_set, tables)
        return Outcome(means, learned, tables, layer, values.values, worst, thin_share)

    def advantage(self, policy: Policy, baseline: Policy) -> tuple[Floats, Floats]:
        """The least that a policy gains on a baseline when both meet the same shift, and its gain with none."""
        gains = self.population.map(partial(_advantages, policy, baseline), keep=True)
        _, nominal = _nominal_means(gains)
        return np.array([step.value for step in self.worst_means(gains)]), nominal

    @cached_property
    def objectives(self) -> list[RobustObjective]:
        """What learning maximises on the listed contexts at each step, with the reward step moving fastest."""
        steps = product(self.shift.context_steps, self.listed.worst.q)
        return [RobustObjective(self.layout, q, context_set) for context_set, q in steps]

    def learn(self, policy_class: PolicyClass, constraints: tuple[Any, ...], seed: int) -> list[Rule]:
        """The best rule of a class for each of the `objectives`."""
        contexts, actions = self.layout.shape
        limits.refuse_large_sweep(self._steps, contexts * actions, "pairs", learning=True)
        return [
            policy_class._learn(objective, constraints, np.random.default_rng(seed))
            for objective in tracked(self.objectives, "Learning at each radius")
        ]

    def learned_outcome(self, rules: list[Rule], constraints: tuple[Any, ...]) -> Outcome:
        """The outcome of the rules that `learn` gave. Layers that learn from a sample check the constraints here."""
        return self.outcome([rule.probabilities for rule in rules], learned=True)


def layers_of(data: LogData | xr.Dataset, reward_model: Any, shift: Shift, with_best: bool = False) -> Layers:
    """The layers of a reward table or a log."""
    if isinstance(data, xr.Dataset):
        return Layers(rewards_of(data, reward_model), shift, with_best)
    return data.store.adapted(Layers.of_log)(data, reward_model, shift, with_best)
