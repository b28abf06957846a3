"""The dual function of a divergence ball, which touches the primal value at its best multiplier."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from .._core.arrays import Batch, Floats
from .._core.descriptions import read_descriptions
from .._primal.region import BallRegion
from .._saved.format_1 import migrated
from .._sets.cressie_read import CressieReadBall
from .._sets.support import Supports
from .._worst_case.alignment import as_floats
from ._canvas import (
    COLOURS,
    PLAIN,
    WORST,
    drawing,
    higher_is_better,
    legend,
    refuse_other_dims,
    require,
    value_label,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _ball(result: xr.Dataset, name: str, sweep: str) -> CressieReadBall:
    """The ball that the attribute ``name`` describes, at the chosen step of any ``sweep``. KL is the power 1."""
    members = read_descriptions(migrated(result).attrs, name)
    if sweep in result.coords:
        members = [member.at_radius(result[sweep]) for member in members]
    kinds = [member.kind for member in members]
    if kinds == ["Ball"]:
        raise ValueError(
            f"dual_curve cannot draw {members[0].text}, since a result does not hold the distance that you wrote. "
            "Sweep its radius and use value_by_radius, whose slope is the multiplier."
        )
    is_known = kinds in (["KLBall"], ["CressieReadBall"])
    if not (is_known and isinstance(radius := members[0].arguments.get("radius"), float)):
        raise ValueError(
            "dual_curve draws the dual of a CressieReadBall or a KLBall alone, with one radius, but the set is "
            f"{result.attrs.get(name, 'not recorded')}."
        )
    if np.isinf(radius):
        raise ValueError(
            "At an infinite radius every multiplier above 0 gives an infinite bound. Use a finite one."
        )
    return CressieReadBall(radius, power=members[0].arguments.get("power", 1))


def _given_values(result: xr.Dataset, values: Any) -> Floats:
    """The values that the user gave, once it is checked that a result of ``worst_case`` came from them."""
    if values is None:
        raise ValueError("A result of worst_case does not hold its values. Write dual_curve(result, values).")
    values = as_floats(values, "values")
    nominal = result["nominal_probability"].values
    if values.shape == nominal.shape:
        values = np.where(np.isnan(values) & (nominal == 0), 0.0, values)
        means = nominal @ values, result["probability"].values @ values
        known = result["nominal_value"].item(), result["value"].item()
        if np.allclose(means, known, rtol=1e-9, atol=1e-5 * np.ptp(values)):
            return values
    raise ValueError(
        "These are not the values that the result came from. Give the same ones, in the same order."
    )


def _solved_problem(result: Any, values: Any) -> tuple[Floats, Floats, Floats, CressieReadBall, float]:
    """The values, the nominal and worst-case probabilities, the ball and the multiplier of a result."""
    is_policy = isinstance(result, xr.Dataset) and "context_value" in result
    prefix = "context_" if is_policy else ""
    require(
        result, [f"{prefix}probability", "value"], "worst_case (with its distribution) or a policy's result"
    )
    refuse_other_dims(result["value"], [])
    ball = _ball(result, "context_set" if is_policy else "uncertainty_set", f"{prefix}radius")
    if is_policy and values is not None:
        raise ValueError("A policy's result holds its own values, as context_value. Leave out values.")
    values = result["context_value"].values if is_policy else _given_values(result, values)
    nominal = result[f"nominal_{prefix}probability"].values
    worst = result[f"{prefix}probability"].values
    held = nominal > 0
    return values[held], nominal[held], worst[held], ball, result[f"{prefix}multiplier"].item()


def _dual(values: Floats, nominal: Floats, ball: CressieReadBall, multipliers: Floats) -> Floats:
    """The dual function at each multiplier α. For a KL ball it is −α log Σ p0 exp(−v/α) − α δ (Eq. 5)."""
    region = ball._region(Supports(Batch.dense(values, nominal)), np.array([ball.radius]))
    assert isinstance(region, BallRegion)
    least = np.concatenate([region.lagrangian(values, multiplier) for multiplier in multipliers[:, None]])
    return least - multipliers * ball.radius


def dual_curve(result: xr.Dataset, values: Any = None, *, ax: Axes | None = None) -> Axes:
    """The dual bound of a ball at each multiplier, with the primal value that it rises to meet.

    The primal value is the mean under the result's worst-case distribution. Every multiplier gives
    a bound on it, and the best one touches it.

    Parameters
    ----------
    result
        A result of ``worst_case`` for one distribution, or a policy's result, whose context layer
        is drawn. The set must be a ``KLBall`` or a ``CressieReadBall`` alone.
    values
        For a result of ``worst_case``, the values that it was given, in the same order.
    ax
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> values = [0, 1, 2, 3, 4]
    >>> ax = fd.plots.dual_curve(fd.worst_case(values, fd.KLBall(0.1)), values)
    >>> round(float(ax.lines[0].get_ydata().max()), 4)
    1.3745
    """
    values, nominal, worst, ball, best = _solved_problem(result, values)
    sign = 1.0 if higher_is_better(result) else -1.0
    value_range = float(np.ptp(values)) or 1.0
    # At radius 0 and in a saturated ball, the bound meets the primal only at an end of the axis.
    if inside := 0 < best < np.inf:
        multipliers = best * np.logspace(-1, 1, 101)
    else:
        multipliers = value_range * (np.logspace(-1, 2, 101) if best else np.logspace(-3, 0, 101))
    bounds = sign * _dual(sign * values, nominal, ball, multipliers)
    with drawing(ax) as ax:
        handles = [
            ax.plot(multipliers, bounds, color=WORST)[0],
            ax.axhline(worst @ values, color=COLOURS[1], ls="--"),
        ]
        if inside:
            handles += ax.plot([best], [bounds[50]], "o", color=WORST)
        ax.set_xscale("log")
        ax.set_xlabel("Multiplier α")
        ax.set_ylabel(value_label(result, "Bound on the"), **PLAIN)
        legend(ax, handles, ["dual", "primal", "best α"][: len(handles)])
    return ax
