"""The check of the value that a fit holds against the value that a certificate proves."""

from typing import Any

import numpy as np
import xarray as xr

from .._core.descriptions import set_text
from .._core.origin import other_log, other_outcome
from .._saved.format_1 import migrated
from .results import BOTH_SWEEPS

# A value may lie this far outside the proof's two ends, as a share of their size.
_ROUNDING = 1e-5


def _steps(result: xr.Dataset, layer: str) -> list[str]:
    """The text of the ``context`` or ``reward`` set at each step of its sweep, or at its only step."""
    dim = f"{layer}_radius"
    if dim not in result.dims:
        return [set_text(result, layer)]
    sweep = result[[dim]]
    return [set_text(sweep.isel({dim: step}), layer) for step in range(result.sizes[dim])]


def _by_step(variable: xr.DataArray, result: xr.Dataset) -> xr.DataArray:
    """A variable over the steps of both sweeps, which are labelled by their sets."""
    labels = {dim: _steps(result, dim.removesuffix("_radius")) for dim in BOTH_SWEEPS}
    sizes = {dim: len(steps) for dim, steps in labels.items()}
    return xr.DataArray(variable.variable.set_dims(sizes), labels)


def stored_value_mismatch(policy: Any, proof: xr.Dataset) -> str:
    """A message if the policy is a fit whose ``value`` is not what is proved under the same sets, or nothing."""
    if not isinstance(policy, xr.Dataset) or "value" not in policy or "context_set" not in policy.attrs:
        return ""
    fit = migrated(policy)
    ends = [_by_step(proof[name], proof) for name in ("primal_value", "dual_value")]
    stored, primal, dual = (each.values for each in xr.align(_by_step(fit["value"], fit), *ends))
    size = float(np.abs(fit["q_value"]).max()) if "q_value" in fit else np.abs(primal)
    outside = np.maximum(np.minimum(primal, dual) - stored, stored - np.maximum(primal, dual))
    if not (differs := (outside > _ROUNDING * size) | np.isnan(stored)).any():
        return ""
    if difference := other_outcome(proof, fit) or other_log(proof, fit):
        cause = f"The fit came from another log: {difference}."
    else:
        cause = "The fit was edited, or came from other rows, context columns or another reward model."
    return (
        f"The fit holds the value {stored[differs][0]:.6g}, but under the same sets its policy has "
        f"{primal[differs][0]:.6g} here. {cause} The certificate does not cover the value that the fit holds."
    )
