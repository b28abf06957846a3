"""What every kind of policy shares: the family that is searched, the rule that is found, and its place in a fit.

A new kind subclasses `PolicyClass` and `Rule`. `rule_of` then reads its rule back from any fit.
"""

import importlib
import json
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from .._core.arrays import Array, Floats, Integers
from .._core.checks import column_names
from .._core.descriptions import RULE_ATTR, Described
from .._data.contexts import Contexts
from .._saved.format_1 import migrated
from .constraints.base import constraint_attrs
from .constraints.conflicts import in_words, irreducible
from .constraints.eligibility import Eligibility
from .constraints.feasible import Feasible, NotFoundError
from .objective import Objective
from .writer import Writer, Written

# How a message names the place where a column's type was settled.
LEARNED_ON = "the log that the policy was learned on"

_registered: dict[str, type["Rule"]] = {}


class Rule:
    """A learned policy, which applies to any contexts that have its ``columns`` and is stored in a fit.

    A subclass registers itself under the name that its fits record: ``class TreeRule(Rule, name="tree")``.
    That must also be the name of its module or folder in ``_policies``, which is where a program
    that has only loaded a fit looks for it. It defines ``probabilities``, ``parameters``, ``from_fit``
    and ``long_names``, and may define ``coords``, ``in_words``, ``undecided`` and ``write``.

    Its ``probabilities`` take only the actions that its ``eligibility`` allows, which `obeying` sets.
    """

    name: ClassVar[str]
    # What each of the parameters means.
    long_names: ClassVar[Mapping[str, str]] = {}
    columns: list[str]
    eligibility = Eligibility()

    def __init_subclass__(cls, *, name: str) -> None:
        if name in _registered and _registered[name].__module__ != cls.__module__:
            raise TypeError(
                f"The rule name {name!r} is taken by {_registered[name].__module__}. Choose another."
            )
        cls.name = name
        cls.long_names = {"rules": "the policy in words", **Eligibility.long_names, **cls.long_names}
        _registered[name] = cls

    def obeying(self, eligibility: Eligibility) -> Self:
        """Set who may get each action, add the columns that say so to the rule's own, and return the rule."""
        self.eligibility = eligibility
        self.columns = list(dict.fromkeys([*self.columns, *eligibility.names]))
        return self

    def probabilities(self, contexts: Contexts) -> Floats:
        """The probability of each action in each of the contexts, as a (context, action) table."""
        raise NotImplementedError

    def parameters(self) -> dict[str, tuple[tuple[str, ...], Any]]:
        """What a fit holds of the rule, as ``name: (dims, data)``, in the same shapes at every radius."""
        raise NotImplementedError

    @classmethod
    def from_fit(cls, fit: xr.Dataset) -> Self:
        """The rule whose parameters a fit holds, at one pair of radii."""
        raise NotImplementedError

    def coords(self) -> dict[str, Any]:
        """The coordinates of the parameters' dimensions, other than ``action``."""
        return {}

    def in_words(self) -> str | None:
        """The text that the terminal and the report show. With None, they say who gets which action."""
        return None

    def leaves(self, contexts: Contexts) -> list[Integers]:
        """The numbers of the contexts in each of the groups that the rule treats alike, if it is made of such."""
        return []

    def questions(self) -> set[str]:
        """The questions by which the rule sorts people into its leaves."""
        return set()

    def variables(self) -> dict[str, tuple[tuple[str, ...], Any]]:
        """The variables that the rule adds to a fit: its text as ``rules``, its parameters and its eligibility."""
        text = self.in_words()
        return (
            ({} if text is None else {"rules": ((), text)}) | self.parameters() | self.eligibility.variables()
        )

    def attrs(self) -> dict[str, str]:
        """The attributes by which a fit names its rule and the columns that the rule reads."""
        return {"policy_columns": json.dumps(self.columns), RULE_ATTR: self.name}

    def undecided(self, contexts: Contexts) -> Array:
        """Which of the contexts `probabilities` would refuse, for a label or a gap that the rule has no answer for."""
        return np.zeros(contexts.size, dtype=bool)

    def write(self, writer: Writer[Written]) -> Written:
        """The rule in another language, put together from the writer's steps."""
        raise ValueError(
            f"A {self.name} rule cannot be exported. Apply it with action_probabilities, or learn a Softmax, "
            "a Table or a Tree."
        )

    def needed_contexts(self, contexts: Contexts) -> Integers:
        """The numbers of those of a fit's contexts without which the rule cannot be read from it."""
        return np.zeros(0, dtype=np.int64)

    def trimmed(self, fit: xr.Dataset) -> xr.Dataset:
        """The fit without the contexts that are not needed to read the rule from it, to send to a worker."""
        return fit.isel(context=slice(1))

    def refuse_edited(self, fit: xr.Dataset) -> None:
        """Refuse a fit whose ``policy`` is not what the rule gives, since the edit would be lost in silence."""
        contexts = Contexts.from_coords(fit)
        if not set(self.columns) <= set(contexts.columns):
            return
        table = fit.variables["policy"].transpose("context", "action")
        if not np.allclose(self.probabilities(contexts), table, atol=1e-6):
            raise ValueError(
                "This fit's 'policy' is not what its parameters give, so one of them was edited. To evaluate an "
                "edited table, pass fit.policy. To change the rule, wrap action_probabilities in a function."
            )


def registered_rule(name: str) -> type[Rule]:
    """The class of the rule that a fit names. An unknown name is refused."""
    if name not in _registered:
        # A rule registers itself when its module is imported. A fit can name only a module of this folder.
        if name in {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}:
            importlib.import_module(f".{name}", __package__)
        if name not in _registered:
            raise ValueError(
                f"This fit holds a rule of the kind {name!r}, which this version of fdro_cvx does not know. "
                "Upgrade the package. To use the fit only on the contexts that it lists, pass fit.policy."
            )
    return _registered[name]


class Parametrization:
    """Rules that depend smoothly on a matrix of weights, so that a gradient can be summed over parts of a log.

    ``start`` holds the weights of a learned rule. The objective loses ``penalties / 2`` times the
    squared weights, in units of its scale.
    """

    start: Floats
    penalties: Floats
    # About how many numbers `values` holds for each context.
    entries = 100

    def values(
        self, weights: Floats, contexts: Contexts, q: Floats
    ) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Each context's value v(x) = Σ π(a|x) Q(x, a), and a function from c to the gradient of Σ c(x) v(x)."""
        raise NotImplementedError

    def rule(self, weights: Floats) -> Rule:
        """The rule that has these weights."""
        raise NotImplementedError


@dataclass(frozen=True)
class PolicyClass(Described):
    """A family of policies that may look at ``columns``. A new one defines ``_learn`` and a ``Rule``."""

    columns: Iterable[str] | None = None

    def __post_init__(self) -> None:
        if self.columns is not None:
            object.__setattr__(self, "columns", column_names(self.columns, "columns"))

    def _visible(self, objective: Objective) -> Contexts:
        """The objective's contexts, with only the columns that the policy may look at."""
        return objective.layout.contexts.select(self.columns, type(self).__name__)

    def _told_apart(self, objective: Objective, feasible: Feasible) -> Contexts:
        """The objective's contexts, with the columns that the policy may look at and those that say what is allowed."""
        names = [*self._visible(objective).columns, *feasible.eligibility.names]
        return objective.layout.contexts.select(names, type(self).__name__)

    def _learn(self, objective: Objective, feasible: Feasible, random: np.random.Generator) -> Rule:
        """The feasible rule of the family that has the highest objective. `NotFoundError` says that none was found."""
        raise NotImplementedError

    def _best(self, objective: Objective, feasible: Feasible, seed: int) -> Rule:
        """The rule that `_learn` finds. If there is none, the error names the constraints that are to blame."""

        def learn(some: Feasible) -> Rule:
            return self._learn(objective, some, np.random.default_rng(seed)).obeying(some.eligibility)

        def fails(some: Feasible) -> bool:
            try:
                learn(some)
            except NotFoundError:
                return True
            return False

        try:
            return learn(feasible)
        except NotFoundError as error:
            names = in_words(irreducible(feasible, fails).items)
            raise ValueError(
                f"No {type(self).__name__.lower()} was found that meets {names}. {error}"
            ) from None

    def _parametrization(self, rule: Any) -> Parametrization | None:
        """The smooth family around a rule that this class learned, or None if it has no gradient.

        With one, a rule that was learned from a sample of a partitioned log is then improved on all rows.
        """
        return None


def check_policy_class(candidate: Any) -> PolicyClass:
    """The argument, if it is a policy class."""
    if not isinstance(candidate, PolicyClass):
        is_class = isinstance(candidate, type) and issubclass(candidate, PolicyClass)
        example = f"{candidate.__name__}(...)" if is_class else "Softmax(...), Table(...) or Tree(...)"
        raise TypeError(f"policy_class must be {example}, with brackets, not {candidate!r}.")
    return candidate


def refuse_sweep(policy: xr.DataArray) -> None:
    """Refuse the policies of a sweep, which has one for each radius, and show how to choose one."""
    sweeps = ("budget_limit", "context_radius", "reward_radius", "effect_radius")
    if dims := [dim for dim in sweeps if dim in policy.dims]:
        choice = ", ".join(f"{dim}={policy[dim].values[0]:g}" for dim in dims)
        each = dims[0].rpartition("_")[2]
        raise ValueError(f"This fit holds one policy for each {each}. Choose one, as in fit.sel({choice}).")


def rule_of(fit: Any) -> Rule:
    """The rule of a result of ``learn_policy``, or the table of any other policy result."""
    if not isinstance(fit, xr.Dataset) or "policy" not in fit or "policy_name" in fit["policy"].dims:
        what = (
            "this Dataset holds no single policy"
            if isinstance(fit, xr.Dataset)
            else f"this is a {type(fit).__name__}"
        )
        raise TypeError(f"A result of learn_policy is needed, but {what}. For a saved fit, use load(path).")
    refuse_sweep(fit["policy"])
    if "action" not in fit.dims or not np.allclose(
        fit["policy"].variable[{"context": slice(1000)}].sum("action"), 1
    ):
        raise ValueError("This fit's probabilities do not sum to one. Use it with all of its actions.")
    kind = registered_rule(migrated(fit).attrs[RULE_ATTR])
    try:
        rule = kind.from_fit(fit).obeying(Eligibility.from_fit(fit))
    except KeyError as error:
        raise ValueError(
            f"This fit lacks a parameter of its {kind.name} rule. Use the whole fit or, to use it only on the "
            "contexts that it lists, pass fit.policy."
        ) from error
    rule.refuse_edited(fit)
    return rule


def numeric_columns(fit: xr.Dataset) -> list[str]:
    """The context columns that a fit takes as numbers, and not as labels."""
    return [
        coord.attrs["column"]
        for coord in fit.coords.variables.values()
        if coord.attrs.get("kind") == "number"
    ]


def date_columns(fit: xr.Dataset) -> list[str]:
    """The context columns that held dates when a fit was learned. Its coordinates keep that type."""
    return [
        coord.attrs["column"]
        for coord in fit.coords.variables.values()
        if "column" in coord.attrs and coord.attrs.get("spelled", coord.dtype.kind) == "M"
    ]


def fit_attrs(
    policy_class: PolicyClass, rule: Rule, constraints: tuple[Any, ...], seed: int
) -> dict[str, Any]:
    """The attributes that say how a policy was learned, and which columns it reads."""
    attrs: dict[str, Any] = {**policy_class._attrs("policy_class"), **rule.attrs(), "seed": seed}
    return attrs | constraint_attrs(constraints)
