"""The results that a report is made of, checked and taken at one pair of radii."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from .._core.checks import whole_number
from .._core.descriptions import GIVEN_POLICY, LOG_ATTR, read_descriptions, refuse_rule_only, set_text
from .._core.errors import AccuracyWarning, warn
from .._core.origin import other_log, other_outcome
from .._inference.diagnosis import Finding, findings
from .._policies.constraints.sweep import LIMIT_SWEEP
from .._policies.results import ALL_SWEEPS
from .._saved.format_1 import migrated
from ..plots._canvas import digits_for, number_text
from .summary import at_largest_radii
from .wording import effect_layer, set_in_words

# A budget's list of limits, which follows its costs in the text of the constraints.
_LIST_OF_LIMITS = re.compile(r"(?<=[]}], )\[[-+.\de, ]+\](?=\)|, under=)")

# For each argument, the call that makes it and the variables by which its result is known.
_SOURCES = {
    "result": ("learn_policy or evaluate_policy", {"policy", "value", "nominal_context_probability"}),
    "certificate": ("certify_policy", {"certified", "reward_gap"}),
    "comparison": ("compare_policies", {"advantage", "policy_name"}),
    "held_out": ("cross_validate", {"advantage", "in_sample_value"}),
    "diagnosis": ("diagnose", {"informative_rows"}),
    "backtest": ("backtest", {"advantage_bound", "site_advantage_held"}),
    "break_even": ("break_even_radius", {"context_advantage"}),
}
# The parts that also say something of the policy if they come from other rows, such as a test set.
_FROM_ANY_LOG = ("comparison", "break_even")
_SHIFTED = {"context": "population", "reward": "rewards", "effect": "effect"}


def _is_backtest(result: Any) -> bool:
    return isinstance(result, xr.Dataset) and _SOURCES["backtest"][1] <= set(result.variables)


def _check(name: str, given: Any) -> None:
    """Refuse an argument of ``write_report`` that is not a whole result of the call that ``name`` asks for."""
    source = _SOURCES[name][0]
    if not isinstance(given, xr.Dataset):
        raise TypeError(f"{name} must be a result of {source}, not a {type(given).__name__}.")
    refuse_rule_only(given, "A report")
    kinds = [kind for kind, (_, variables) in _SOURCES.items() if variables <= set(given.variables)]
    if name not in kinds:
        remedy = (
            f"It is one of {_SOURCES[kinds[0]][0]}, which write_report takes as {kinds[0]}=."
            if kinds
            else "For other results, use fdro_cvx.plots."
        )
        raise ValueError(f"{name} must be a result of {source}. {remedy}")
    if LIMIT_SWEEP in given.dims:
        choice = f"{name}.sel({LIMIT_SWEEP}={given[LIMIT_SWEEP].values[0]:g})"
        raise ValueError(
            f"A report is for one limit of a budget, but {name} has a list. Choose, as in {choice}."
        )
    if LIMIT_SWEEP not in given.coords and _LIST_OF_LIMITS.search(given.attrs.get("constraints", "")):
        raise ValueError(
            f"{name} no longer says which limit it is for. Choose its {LIMIT_SWEEP} without drop=True."
        )
    if name == "comparison" and given.attrs["baseline"] not in given.indexes.get("policy_name", ()):
        raise ValueError("comparison must keep its dimension policy_name, with the baseline in it.")
    if name == "backtest" and "site" not in given.dims:
        raise ValueError("backtest must keep its dimension site.")
    if name == "result" and not (
        {"context", "action"} <= set(given.dims)
        and np.allclose(
            (given["policy"] * given["nominal_context_probability"]).sum(["context", "action"]), 1
        )
    ):
        raise ValueError("result must keep all its contexts and actions. Select only radii from it.")


def _check_origin(name: str, part: xr.Dataset, result: xr.Dataset) -> None:
    """Refuse a part that describes another outcome than the result does, or must describe the same log and does not."""
    remedy = f"Call {_SOURCES[name][0]} on the log that the result came from."
    if difference := other_outcome(result, part):
        raise ValueError(f"{name} is for another outcome than the result: {difference}. {remedy}")
    if name not in _FROM_ANY_LOG and (difference := other_log(result, part)):
        raise ValueError(f"{name} comes from another log than the result: {difference}. {remedy}")


def _at_radii_of(result: xr.Dataset, part: xr.Dataset) -> xr.Dataset:
    """A part at the result's radii, where its sweep has them, and otherwise at its own largest."""
    shared = [dim for dim in ALL_SWEEPS if dim in part.dims and np.ndim(result.coords.get(dim, ())) == 0]
    return at_largest_radii(
        part.sel({dim: result[dim].item() for dim in shared if result[dim].item() in part.indexes[dim]})
    )


def _check_policy(name: str, part: xr.Dataset, result: xr.Dataset) -> None:
    """Refuse a part that tests another policy, or another class, than the result's."""
    ours, theirs = (each.attrs.get("policy_class", each.attrs.get("policy_name")) for each in (result, part))
    if ours != theirs:
        remedy = (
            "Cross-validate the same class" if name == "held_out" else "Backtest the same policy or class"
        )
        raise ValueError(f"{name} is for {theirs}, but the result is for {ours}. {remedy}.")


def _constraints(part: xr.Dataset) -> str:
    """The constraints under which a part learned, with the limit that was chosen in place of a list."""
    text = part.attrs.get("constraints", "no constraints")
    return _LIST_OF_LIMITS.sub(lambda _: repr(float(part[LIMIT_SWEEP])), text)


def _other_constraints(name: str, part: xr.Dataset, result: xr.Dataset) -> list[str]:
    """A sentence, if a part tests a class that was learned under other constraints than the result, in any order."""
    ours, theirs = _constraints(result), _constraints(part)
    # A result of format 1, which does not describe its log, may not name its constraints either.
    are_known = all({"policy_class", LOG_ATTR} <= set(each.attrs) for each in (result, part))
    if not are_known or sorted(ours.split(", ")) == sorted(theirs.split(", ")):
        return []
    return [
        f"{name} was learned under {theirs}, but the result under {ours}, so its figures are those of another "
        f"policy. Give {_SOURCES[name][0]} the same constraints."
    ]


@dataclass(frozen=True, eq=False)
class Parts:
    """The results that a report describes, and how its numbers are written.

    ``whole`` holds each result by its argument's name, with any sweep. The other fields hold the same
    results at the largest radii of ``result``, which may itself be the ``backtest``. Of several baselines,
    ``held_out`` has the first, and ``rivals`` has all. ``population`` is the number of people to total over.
    """

    whole: dict[str, xr.Dataset]
    result: xr.Dataset
    certificate: xr.Dataset | None = None
    comparison: xr.Dataset | None = None
    held_out: xr.Dataset | None = None
    rivals: xr.Dataset | None = None
    diagnosis: xr.Dataset | None = None
    break_even: xr.Dataset | None = None
    backtest: xr.Dataset | None = None
    population: int | None = None

    @classmethod
    def of(cls, result: xr.Dataset, population: int | None, **optional: xr.Dataset | None) -> Self:
        """The parts, from results that are known to belong together."""
        given = {"result": result} | optional
        whole = {name: migrated(part) for name, part in given.items() if part is not None}
        result = at_largest_radii(result)
        chosen = {name: _at_radii_of(result, part) for name, part in whole.items()}
        if _is_backtest(result):
            chosen["backtest"] = chosen["result"]
        if "held_out" in chosen and "baseline" in chosen["held_out"].dims:
            chosen["rivals"] = chosen["held_out"]
            chosen["held_out"] = chosen["rivals"].isel(baseline=0)
        return cls(whole, population=population, **chosen)

    @classmethod
    def checked(cls, result: Any, population: Any, **optional: Any) -> Self:
        """The parts, if each is the kind of result that its name asks for, and belongs with the result."""
        optional = {name: part for name, part in optional.items() if part is not None}
        _check("backtest" if _is_backtest(result) else "result", result)
        for name, part in optional.items():
            _check(name, part)
            _check_origin(name, part, result)
        if _is_backtest(result) and (extra := set(optional) - {"diagnosis"}):
            raise ValueError(
                f"{min(extra)} belongs with a result of learn_policy or evaluate_policy. Give that first, and the "
                "backtest as backtest=."
            )
        if "q_value" not in result and (extra := {"certificate", "held_out", "backtest"} & set(optional)):
            raise ValueError(
                f"{min(extra)} describes a guarantee, which a baseline's result does not have. Leave it out, or "
                "report on fdro_cvx.evaluate_policy(log, result, context_set=..., reward_set=...)."
            )
        for name in sorted({"held_out", "backtest"} & set(optional)):
            _check_policy(name, optional[name], result)
            for line in _other_constraints(name, optional[name], result):
                warn(line, AccuracyWarning)
                result = result.assign_attrs(warnings=f"{result.attrs.get('warnings', '')}\n{line}".strip())
        if isinstance(population, float) and population.is_integer():
            population = int(population)
        size = None if population is None else whole_number(population, "population", least=1)
        return cls.of(result, size, **optional)

    @property
    def has_policy(self) -> bool:
        """Whether the result holds the policy itself, which a backtest does not."""
        return "policy" in self.result

    @property
    def policy_columns(self) -> list[str]:
        """The columns that a learned policy may look at."""
        return list(json.loads(self.result.attrs.get("policy_columns", "[]")))

    @property
    def has_guarantee(self) -> bool:
        """Whether the result has sets and a worst case. A baseline's has only a policy and an estimate."""
        return "q_value" in self.result

    @property
    def findings(self) -> list[Finding]:
        """What the diagnosis found amiss, at any radius."""
        return [] if self.diagnosis is None else findings(self.whole["diagnosis"])

    @property
    def learned_here(self) -> bool:
        """Whether the value was measured on the rows that the policy was learned from."""
        return self.has_policy and "policy_class" in self.result.attrs

    @property
    def learned_somewhere(self) -> bool:
        """Whether the policy is a fit, which may or may not have seen these rows."""
        policies = read_descriptions(self.result.attrs, "policy_name")
        return self.learned_here or any(policy.kind != GIVEN_POLICY for policy in policies)

    @cached_property
    def scale(self) -> float:
        """The size of the values, against which rounding is measured."""
        return float(np.abs(self.result["q_value" if self.has_guarantee else "nominal_value"]).max())

    @property
    def rounding(self) -> float:
        """The size up to which a gain is only rounding."""
        return 1e-9 * self.scale

    def number(self, value: Any) -> str:
        """A value as text, with enough digits to tell the worst case from the value with no shift."""
        worst = self.result["value"] if self.backtest is None else self.backtest["value_bound"]
        ends = worst.item(), self.result["nominal_value"].item()
        digits = min(digits_for(ends), 5) if abs(ends[0] - ends[1]) > 1e-9 * self.scale else 3
        return number_text(0.0 if abs(float(value)) < 1e-12 * self.scale else float(value), digits)

    def difference(self, value: Any, sign: str = "") -> str:
        """An advantage or a loss as text, to two significant digits. ``sign`` goes before a positive one."""
        amount = 0.0 if abs(float(value)) < 1e-12 * self.scale else float(value)
        return (sign if amount > 0 else "") + number_text(amount, 2)

    def total(self, gain: float) -> str:
        """A gain for each person as a signed total over the population, to two significant digits."""
        assert self.population is not None
        amount = float(f"{gain * self.population:.2g}") if abs(gain) > self.rounding else 0.0
        return ("+" if amount > 0 else "") + number_text(amount, 2)

    def interval(self, part: xr.Dataset, prefix: str = "") -> str:
        """A part's interval in words, or nothing if it has no valid one."""
        if f"{prefix}lower" not in part or np.isnan(part[f"{prefix}lower"].item()):
            return ""
        ends = part[f"{prefix}lower"].item(), part[f"{prefix}upper"].item()
        write = self.difference if prefix else self.number
        if write(ends[0]) == write(ends[1]) and ends[1] - ends[0] > 1e-9 * self.scale:
            return " to ".join(number_text(end, digits_for(ends)) for end in ends)
        return f"{write(ends[0])} to {write(ends[1])}"

    def other_rows(self, part: xr.Dataset) -> str:
        """A sentence that says that the part comes from another log than the result, or nothing if it does not."""
        difference = other_log(self.result, part)
        return f" This was computed on another log: {difference}." if difference else ""

    def other_shift(self, part: xr.Dataset, layers: tuple[str, ...] = ("context", "reward")) -> str:
        """A sentence that names the part's sets where they are not the result's, or nothing if they agree."""

        def own(result: xr.Dataset, layer: str) -> str:
            return effect_layer(result) if layer == "effect" else layer

        sets = [
            f"{set_in_words(part, own(part, layer))} for the {_SHIFTED[layer]}"
            for layer in layers
            if f"{own(part, layer)}_set" in part.attrs
            and set_text(part, own(part, layer)) != set_text(self.result, own(self.result, layer))
        ]
        which = "another" if self.has_guarantee else "this"
        return f" This was computed under {which} shift: {', and '.join(sets)}." if sets else ""
