"""What is amiss in a diagnosis, in a few sentences."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from ..._data.frames import counted
from ..._rewards.trust import THIN_ROWS, percent

# Below this many rows with other than the usual reward, an action's mean is not known to a fifth of itself.
FEW_EVENTS = 25
# From this share of the decisions on thin or unlogged pairs, nothing can be concluded.
THIN_SHARE = 0.25
_FEW_ROWS = 100


class Finding(NamedTuple):
    """One sentence. ``is_too_thin`` if it means that the log supports no conclusion at all."""

    text: str
    is_too_thin: bool = False


def _too_thin(diagnosis: xr.Dataset) -> Finding | None:
    events = diagnosis["informative_rows"].values
    use = diagnosis["decision_share"].sum("context").values
    if not events.any():
        return Finding(
            "Every row has the same reward, so the log cannot tell the actions apart.", is_too_thin=True
        )
    if use @ (events < FEW_EVENTS) < 0.5:
        return None
    typical = np.median(events[use >= use.max() / 10])
    return Finding(
        f"The data is too thin to tell the actions apart: a typical action has {counted(typical, 'row')} "
        f"with other than the most common reward ({events.sum():,.0f} in the whole log). Collect more data, "
        "or merge actions.",
        is_too_thin=True,
    )


def _overlap(diagnosis: xr.Dataset) -> Finding | None:
    unlogged = diagnosis["unlogged_share"].item()
    thin = diagnosis["thin_share"].item()
    if unlogged + thin < 0.01:
        return None
    whose = "the policy's" if "policy_effective_rows" in diagnosis else "all possible"
    is_too_thin = unlogged + thin >= THIN_SHARE
    verdict = "The data is too thin for these contexts: " if is_too_thin else ""
    none = f" ({percent(unlogged)} on none)" if unlogged else ""
    return Finding(
        f"{verdict}{percent(unlogged + thin)} of {whose} decisions rest on fewer than {THIN_ROWS} rows"
        f"{none}. Use fewer or coarser context columns.",
        is_too_thin,
    )


def _effective(diagnosis: xr.Dataset) -> Finding | None:
    total = float(diagnosis["sample_size"].sum())
    weighted = diagnosis.get("policy_effective_rows")
    rows = (diagnosis["effective_rows"] if weighted is None else weighted).item()
    if rows >= _FEW_ROWS and rows >= total / 20:
        return None
    subject = "The log is" if weighted is None else "For this policy, the log is"
    if round(rows) == round(total):
        return Finding(f"The log has only {counted(total, 'row')}.", is_too_thin=True)
    return Finding(f"{subject} worth about {counted(rows, 'row')} of its {total:,.0f}.")


def _saturated(diagnosis: xr.Dataset) -> Finding | None:
    radius = diagnosis["saturation_radius"].values
    use = diagnosis["decision_share"].values
    if not (weight := use[radius > 0]).any():
        return None
    typical = np.quantile(radius[radius > 0], 0.5, weights=weight, method="inverted_cdf")
    tail = f"half of the pairs whose rewards vary fall to their worst reward at a KL radius of {typical:.2g}."
    if "saturated_share" not in diagnosis:
        return Finding(f"Keep the reward radius small: {tail}") if typical < 0.05 else None
    shares = diagnosis["saturated_share"]
    if (share := float(shares.max())) < 0.1 * weight.sum():
        return None
    where = "At its largest radius the" if shares.ndim else "The"
    return Finding(f"{where} reward set saturates {percent(share)} of the decisions: {tail}")


def _overfitted(diagnosis: xr.Dataset) -> Finding | None:
    if not (r2 := diagnosis["held_out_r2"].item()) < -0.02:
        return None
    remedy = "Use fewer context columns" + (
        ", or reward_model='fitted'." if diagnosis.attrs["reward_model"] == "empirical" else "."
    )
    return Finding(
        f"On held-out rows the reward model predicts worse than each action's plain mean (R² = {r2:.2f}), so "
        f"its differences between contexts are mostly noise. {remedy}"
    )


def findings(diagnosis: xr.Dataset) -> list[Finding]:
    """What is amiss in a result of :func:`diagnose`, gravest first. A sound log has no findings."""
    checks = (_too_thin, _overlap, _effective, _saturated, _overfitted)
    return [finding for check in checks if (finding := check(diagnosis))]
