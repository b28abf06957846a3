"""Which part of a report measures the gain over the status quo, and how far it can be trusted."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from .._core.descriptions import THIN_SHARE_ATTR, has_warning, named_policy
from .._core.errors import CoverageWarning, InSampleWarning
from .parts import Parts
from .wording import policy_in_words, quoted


@dataclass(frozen=True, eq=False)
class Evidence:
    """A ``part`` that holds the policy's gain over one baseline, which has the ``name`` that the user gave it.

    ``doubt`` says why the part may flatter the policy, or may be of another one. ``is_thin`` if it came
    with a warning of too few rows, or of no similar ones.
    """

    part: xr.Dataset
    name: str
    is_thin: bool
    doubt: str

    @property
    def baseline(self) -> str:
        """What the baseline is, whatever its name: "logging" or "always mail", say."""
        return named_policy(self.part, self.name).text

    @property
    def has_sites(self) -> bool:
        """Whether the part is a backtest."""
        return "advantage_bound" in self.part


def name_in_words(name: str) -> str:
    """The name of a baseline, for a sentence."""
    words = policy_in_words(name)
    return quoted(name) if words == name else words


def met_thin_data(part: xr.Dataset) -> bool:
    """Whether a result came with a warning of too few rows, or of no similar ones."""
    return has_warning(part, CoverageWarning) or part.attrs.get(THIN_SHARE_ATTR, 0) > 0


def _other_procedure(parts: Parts, part: xr.Dataset, layers: tuple[str, ...]) -> str:
    """A sentence if the part's policies were not learned as the result's was, or nothing."""
    fit = parts.result
    if part is fit or not parts.learned_here:
        return ""

    def differ(name: str, default: str = "") -> bool:
        return bool(fit.attrs.get(name, default) != part.attrs.get(name, default))

    for_gain = fit.attrs.get("objective") == "advantage"
    aim = named_policy(part, part.attrs["baseline"]).text
    differences = {
        "under other constraints": differ("constraints"),
        "with another reward model": differ("reward_model") and "by" not in part.attrs,
        "for another objective": differ("objective", "value") or (for_gain and fit.attrs["baseline"] != aim),
        "for another shift": bool(parts.other_shift(part, layers + ("effect",) * for_gain)),
        "without the sites' column": "advantage_bound" in part and part.attrs["by"] in parts.policy_columns,
    }
    found = [how for how, differs in differences.items() if differs]
    return f"The gain was measured on policies that were learned {found[0]}." if found else ""


def matching_policies(parts: Parts) -> list[str]:
    """The compared policies that have the result's values, and so are the same policy on the same rows."""
    comparison = parts.comparison
    if comparison is None or not parts.has_policy:
        return []
    same = np.ones(comparison.sizes["policy_name"], dtype=bool)
    for name in ["nominal_value"] if parts.other_shift(comparison) else ["nominal_value", "value"]:
        same &= np.abs(comparison[name].values - parts.result[name].item()) <= 1e-7 * parts.scale
    return comparison["policy_name"].values[same].tolist()


def _compared(parts: Parts) -> Evidence | None:
    """The comparison's figures for the result's own policy, if that is among those compared."""
    if parts.comparison is None or not (matching := matching_policies(parts)):
        return None
    baseline = parts.comparison.attrs["baseline"]
    name = next((name for name in matching if name != baseline), baseline)
    policy, status_quo = (named_policy(parts.comparison, each) for each in (name, baseline))
    doubt = ""
    if parts.learned_here:
        doubt = "The gain is optimistic, since the policy was learned from the same rows."
    elif parts.learned_somewhere and not policy.from_other_log:
        doubt = "If the policy was learned from these same rows, the gain is optimistic."
    return Evidence(
        parts.comparison.sel(policy_name=name), baseline, policy.is_thin or status_quo.is_thin, doubt
    )


def evidence_from_rows(parts: Parts) -> Evidence | None:
    """The gain under the stated shift: on held-out rows, or else in the comparison."""
    if (part := parts.held_out) is None:
        return _compared(parts)
    name = str(part["baseline"].item() if "baseline" in part.coords else part.attrs["baseline"])
    # Beside a backtest, which has its own check, held-out rows may meet the population's measured shift.
    layers = ("context", "reward") if parts.backtest is None else ("reward",)
    return Evidence(part, name, met_thin_data(part), _other_procedure(parts, part, layers))


def best_evidence(parts: Parts) -> Evidence | None:
    """The gain on which a recommendation rests: at a new site, or else under the stated shift."""
    if (part := parts.backtest) is None:
        return evidence_from_rows(parts)
    doubt = _other_procedure(parts, part, ("context", "reward"))
    if has_warning(part, InSampleWarning):
        doubt = "The policy or the baseline may have been learned from these same sites."
    return Evidence(part, part.attrs["baseline"], met_thin_data(part), doubt)
