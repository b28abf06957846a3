"""Both layers of one problem: the worst rewards in every context (Eq. 5), then the worst population (Eq. 7).

Arrays over the sweeps of radii start with the axes (context step, reward step). An axis along which
nothing varies has length one. Values are in the package's sign until they become variables.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Floats
from .._core.descriptions import THIN_SHARE_ATTR
from .._core.pieces import OnePiece, Pieces, added
from .._core.progress import tracked
from .._core.solution import Solution
from .._data.contexts import Contexts
from .._data.log import LogData
from .._factored import context_advantages, context_values, robust_value
from .._rewards.model import RewardLayer, Rewards, layer_variables
from .._rewards.registry import rewards_of
from .._rewards.warnings import warn_of_saturation, warn_of_thin_pairs
from .budget import mean_costs
from .objective import RobustObjective
from .outcome import Shift, Variables, population_variables
from .rule import PolicyClass, Rule

# A policy as a function from the contexts of a piece of the population to its (context, action) table.
Policy = Callable[[Contexts], Floats]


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
class Outcome:
    """A policy's part of a result, and the share of the nominal population that gets each action."""

    variables: Variables
    coords: dict[str, Any]
    attrs: dict[str, Any]
    action_share: Floats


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


def nominal_means(values: Pieces[ContextValues]) -> list[Floats]:
    """The means over the nominal population: first of the contexts' values, and then of each of their sums."""
    mass, *sums = values.reduce(_sums, added)
    return [total / mass for total in sums]


def _loss(before: Floats, after: Floats, scale: float) -> Floats:
    """The fall of a value. Only a set that excludes the nominal can make it negative by more than rounding."""
    loss = before - after
    return np.where(loss > -1e-7 * scale, np.maximum(loss, 0.0), loss)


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

    def figures(self, means: list[Floats], solutions: list[Solution], learned: bool) -> Variables:
        """A policy's variables that have no ``context``, from its `nominal_means` and its worst cases."""
        shift = self.shift
        signed = self.layout.signed
        between, nominal, _ = means
        value = np.array([step.value for step in solutions])
        scale = float(np.nanmax(np.abs(self.listed.worst.q)))
        variables = {
            "value": shift.variable((), signed(value)),
            "nominal_value": shift.variable((), signed(nominal), (learned, learned)),
            "reward_loss": shift.variable((), _loss(nominal, between, scale), (learned, True)),
            "context_loss": shift.variable((), _loss(between, value, scale)),
        }
        if solutions[0].multiplier is not None:
            variables["context_multiplier"] = shift.variable((), [step.multiplier for step in solutions])
        return variables

    def outcome(self, policies: list[Policy], learned: bool = False) -> Outcome:
        """The outcome of one policy or, if they were ``learned``, of one for each step of the sweeps."""
        layout = self.layout
        shift = self.shift
        layer = self.listed.worst
        tables = np.array([policy(layout.contexts) for policy in policies])
        values = policy_values([_constant(table) for table in tables], self.listed)
        solutions = self._solve_listed(values)
        means = nominal_means(OnePiece(values))
        tables = tables.reshape(len(values.values), -1, *layout.shape)
        shifted = np.array([step.probability for step in solutions]).reshape(
            len(solutions), -1, layout.shape[0]
        )
        of_population, coords = population_variables(layout, shift, solutions)
        variables = self.figures(means, solutions, learned) | {
            **of_population,
            "context_value": shift.variable(("context",), layout.signed(values.values), (learned, True)),
            "policy": shift.variable(("context", "action"), tables, (learned, learned)),
            **layer_variables(self.rewards, layer, shift.sweeps["reward_radius"]),
        }
        coords = layout.coords() | shift.coords | coords
        worst = np.unravel_index(np.argmin([step.value for step in solutions]), shifted.shape[:2])
        thin_share = warn_of_thin_pairs(self.rewards, tables[worst if learned else (0, 0)], shifted[worst])
        warn_of_saturation(self.rewards, layer, shift.reward_set, tables)
        return Outcome(variables, coords, {THIN_SHARE_ATTR: thin_share}, means[-1])

    def advantage(self, policy: Policy, baseline: Policy) -> Variables:
        """The least that a policy gains on a baseline when both meet the same shift, and its gain with none."""
        gains = self.population.map(partial(_advantages, policy, baseline), keep=True)
        _, nominal = nominal_means(gains)
        return {
            "advantage": self.shift.variable((), [step.value for step in self.worst_means(gains)]),
            "nominal_advantage": ((), nominal),
        }

    @cached_property
    def objectives(self) -> list[RobustObjective]:
        """What learning maximises on the listed contexts at each step, with the reward step moving fastest."""
        steps = product(self.shift.context_steps, self.listed.worst.q)
        return [RobustObjective(self.layout, q, context_set) for context_set, q in steps]

    def learn(self, policy_class: PolicyClass, constraints: tuple[Any, ...], seed: int) -> list[Rule]:
        """The best rule of a class for each of the `objectives`."""
        return [
            policy_class._learn(objective, constraints, np.random.default_rng(seed))
            for objective in tracked(self.objectives, "Learning at each radius")
        ]

    def learned_outcome(self, rules: list[Rule], constraints: tuple[Any, ...]) -> Outcome:
        """The outcome of the rules that `learn` gave, with what they spend on each budget."""
        outcome = self.outcome([rule.probabilities for rule in rules], learned=True)
        budgets, spent = mean_costs(constraints, self.layout.actions, outcome.action_share)
        if not budgets:
            return outcome
        variables = outcome.variables | {"mean_cost": self.shift.variable(("budget",), spent)}
        return replace(outcome, variables=variables, coords=outcome.coords | {"budget": budgets})


def layers_of(data: LogData | xr.Dataset, reward_model: Any, shift: Shift, with_best: bool = False) -> Layers:
    """The layers of a reward table or a log."""
    if isinstance(data, xr.Dataset):
        return Layers(rewards_of(data, reward_model), shift, with_best)
    return data.store.adapted(Layers.of_log)(data, reward_model, shift, with_best)
