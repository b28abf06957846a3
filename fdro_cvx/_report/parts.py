"""The results that a report is made of, checked and taken at one pair of radii."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from .._core.descriptions import GIVEN_POLICY, read_descriptions, set_text
from .._core.origin import other_log, other_outcome
from .._inference.diagnosis import Finding, findings
from .._saved.format_1 import migrated
from ..plots._canvas import digits_for, number_text
from .summary import SWEEPS, at_largest_radii

# For each argument, the call that makes it and the variables by which its result is known.
_SOURCES = {
    "result": ("learn_policy or evaluate_policy", {"policy", "value", "nominal_context_probability"}),
    "certificate": ("certify_policy", {"certified", "reward_gap"}),
    "comparison": ("compare_policies", {"advantage", "policy_name"}),
    "held_out": ("cross_validate", {"advantage", "in_sample_value"}),
    "diagnosis": ("diagnose", {"informative_rows"}),
    "break_even": ("break_even_radius", {"context_advantage"}),
}
# The parts that also say something of the policy if they come from other rows, such as a test set.
_FROM_ANY_LOG = ("comparison", "break_even")


def _check(name: str, given: Any) -> None:
    """Refuse an argument of ``write_report`` that is not a whole result of the call that ``name`` asks for."""
    source = _SOURCES[name][0]
    if not isinstance(given, xr.Dataset):
        raise TypeError(f"{name} must be a result of {source}, not a {type(given).__name__}.")
    kinds = [kind for kind, (_, variables) in _SOURCES.items() if variables <= set(given.variables)]
    if name not in kinds:
        remedy = (
            f"It is one of {_SOURCES[kinds[0]][0]}, which write_report takes as {kinds[0]}=."
            if kinds
            else "For other results, use fdro_cvx.plots."
        )
        raise ValueError(f"{name} must be a result of {source}. {remedy}")
    if name == "comparison" and given.attrs["baseline"] not in given.indexes.get("policy_name", ()):
        raise ValueError("comparison must keep its dimension policy_name, with the baseline in it.")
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
    shared = [dim for dim in SWEEPS if dim in result.coords and dim in part.dims]
    return at_largest_radii(
        part.sel({dim: result[dim].item() for dim in shared if result[dim].item() in part.indexes[dim]})
    )


@dataclass(frozen=True, eq=False)
class Parts:
    """The results that a report describes, and how its numbers are written.

    ``whole`` holds each result by its argument's name, with any sweep. The other fields hold the same
    results at the largest radii of ``result``.
    """

    whole: dict[str, xr.Dataset]
    result: xr.Dataset
    certificate: xr.Dataset | None = None
    comparison: xr.Dataset | None = None
    held_out: xr.Dataset | None = None
    diagnosis: xr.Dataset | None = None
    break_even: xr.Dataset | None = None

    @classmethod
    def checked(cls, result: Any, **optional: Any) -> Self:
        """The parts, if each is the kind of result that its name asks for, and belongs with the result."""
        whole = {"result": result} | {name: part for name, part in optional.items() if part is not None}
        for name, part in whole.items():
            _check(name, part)
            _check_origin(name, part, result)
        if "q_value" not in result and (extra := {"certificate", "held_out"} & set(whole)):
            raise ValueError(
                f"{min(extra)} describes a guarantee, which a baseline's result does not have. Leave it out, or "
                "report on fdro_cvx.evaluate_policy(log, result, context_set=..., reward_set=...)."
            )
        policy = result.attrs.get("policy_class", result.attrs.get("policy_name"))
        if "held_out" in whole and (other := whole["held_out"].attrs["policy_class"]) != policy:
            raise ValueError(
                f"held_out is for {other}, but the result is for {policy}. Cross-validate the same class."
            )
        whole = {name: migrated(part) for name, part in whole.items()}
        result = at_largest_radii(result)
        return cls(whole, **{name: _at_radii_of(result, part) for name, part in whole.items()})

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
        return "policy_class" in self.result.attrs

    @property
    def learned_somewhere(self) -> bool:
        """Whether the policy is a fit, which may or may not have seen these rows."""
        policies = read_descriptions(self.result.attrs, "policy_name")
        return self.learned_here or any(policy.kind != GIVEN_POLICY for policy in policies)

    @property
    def scale(self) -> float:
        """The size of the values, against which rounding is measured."""
        return float(np.abs(self.result["q_value" if self.has_guarantee else "nominal_value"]).max())

    def number(self, value: Any) -> str:
        """A value as text, with enough digits to tell the worst case from the value with no shift."""
        ends = self.result["value"].item(), self.result["nominal_value"].item()
        digits = min(digits_for(ends), 5) if abs(ends[0] - ends[1]) > 1e-9 * self.scale else 3
        return number_text(0.0 if abs(float(value)) < 1e-12 * self.scale else float(value), digits)

    def difference(self, value: Any) -> str:
        """An advantage or a loss as text, to two significant digits."""
        return number_text(0.0 if abs(float(value)) < 1e-12 * self.scale else float(value), 2)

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

    def other_shift(self, part: xr.Dataset) -> str:
        """A sentence that names the part's sets where they are not the result's, or nothing if they agree."""
        layers = [layer for layer in ("context", "reward") if f"{layer}_set" in part.attrs]
        sets = [
            f"{layer} set {set_text(part, layer)}"
            for layer in layers
            if set_text(part, layer) != set_text(self.result, layer)
        ]
        which = "another" if self.has_guarantee else "this"
        return f" This was computed under {which} shift: {' and '.join(sets)}." if sets else ""
