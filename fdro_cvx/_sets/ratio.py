"""Bounds on how much any atom may grow or shrink."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Batch, Floats, Integers
from .._core.checks import number
from .._core.descriptions import Description
from .._core.errors import EmptySetError
from .._core.solution import Solution
from .._primal.region import ROUNDING, Neighbourhood, NewVariable, Region, relative
from .base import UncertaintySet, checked_labelled, labelled_text
from .influence import Anchors, Influence
from .support import Supports, Tabulate

if TYPE_CHECKING:
    from .._primal.decision import Decision

_NEEDS = "p and p0 both sum to one, so it needs lower <= 1 <= upper"


def _checked_bound(bound: Any, name: str) -> float | xr.DataArray:
    if isinstance(bound, pd.Series):
        bound = xr.DataArray(bound)
    if isinstance(bound, xr.DataArray):
        return checked_labelled(bound, f"{name} bound") if bound.ndim else _checked_bound(bound.item(), name)
    if isinstance(bound, Iterable) and not isinstance(bound, str):
        raise TypeError(
            f"{name} must be a number or a DataArray, not a {type(bound).__name__}. For one bound for each "
            "action, write xr.DataArray([2, 3], coords={'action': ['a', 'b']})."
        )
    return number(bound, name, least=0, infinite=True)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RatioBound(UncertaintySet):
    """The distributions p with lower ≤ p / p0 ≤ upper on every atom.

    Parameters
    ----------
    lower, upper
        ``upper=2`` says that no group more than doubles. Alone, ``upper=1/a`` gives the mean of the
        worst share ``a`` of outcomes, which is CVaR. A ``DataArray`` is matched by label. In a reward
        set it gives each pair its own bound, and in a context set each context. For :func:`worst_case`
        it may run along any dimension or coordinate of the values.

    Examples
    --------
    >>> import fdro_cvx as fd, xarray as xr
    >>> fd.worst_case([0, 1, 2, 3], fd.RatioBound(upper=2)).value.item()
    0.5
    >>> fd.worst_case([0, 1, 2, 3], fd.RatioBound(upper=xr.DataArray([1, 2, 4, 4], dims="outcome"))).value.item()
    1.0
    """

    lower: Any = 0.0
    upper: Any = math.inf

    _meaning = "each share may grow or shrink only by a bounded factor"
    _keeps_support = True
    # Once labelled bounds are matched to the data: each bound as (cell, atom), with length 1 where it is constant.
    _tables: ClassVar[tuple[Floats, Floats] | None] = None

    def __post_init__(self) -> None:
        for name in ("lower", "upper"):
            object.__setattr__(self, name, _checked_bound(getattr(self, name), name))
        if not np.min(self.lower) <= 1 <= np.max(self.upper):
            raise EmptySetError(f"{self!r} is empty: {_NEEDS}.")

    def __repr__(self) -> str:
        lower, upper = (
            labelled_text(bound) if isinstance(bound, xr.DataArray) else repr(bound)
            for bound in (self.lower, self.upper)
        )
        return f"RatioBound(lower={lower}, upper={upper})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RatioBound) or repr(self) != repr(other):
            return False
        return all(bound.equals(getattr(other, name)) for name, bound in self._labelled().items())

    def __hash__(self) -> int:
        return hash(repr(self))

    def _labelled(self) -> dict[str, xr.DataArray]:
        bounds = {"lower": self.lower, "upper": self.upper}
        return {name: bound for name, bound in bounds.items() if isinstance(bound, xr.DataArray)}

    def _descriptions(self) -> list[Description]:
        (description,) = super()._descriptions()
        ranges = {name: labelled_text(bound).strip("<>") for name, bound in self._labelled().items()}
        return [description._replace(arguments=description.arguments | ranges)]

    def _matched(self, tabulate: Tabulate) -> UncertaintySet:
        if self._tables or not self._labelled():
            return self
        tables = (
            tabulate(bound, f"{name} bound") if isinstance(bound, xr.DataArray) else np.full((1, 1), bound)
            for name, bound in (("lower", self.lower), ("upper", self.upper))
        )
        return self._with(_tables=tuple(tables))

    @property
    def _bounds(self) -> tuple[Floats, Floats]:
        """The two bounds as (cell, atom) tables. Labelled ones must have been matched."""
        return self._tables or (np.full((1, 1), self.lower), np.full((1, 1), self.upper))

    @property
    def _can_pool(self) -> bool:  # type: ignore[override]
        return all(table.shape[1] == 1 for table in self._tables) if self._tables else not self._labelled()

    @property
    def _may_be_empty(self) -> bool:  # type: ignore[override]
        return bool(np.max(self.lower) > 1 or np.min(self.upper) < 1)

    @property
    def _influence(self) -> Influence:  # type: ignore[override]
        return _RatioInfluence(self)

    def _on_atoms(self, supports: Supports) -> tuple[Floats, Floats]:
        """Each bound as one entry, or as one for each atom. Bounds that no distribution meets are refused."""
        batch = supports.batch
        lower, upper = (supports.on_atoms(table) for table in self._bounds)
        if self._tables and self._may_be_empty:
            most = batch.mean(np.minimum(upper, 1e300))
            is_crossed = batch.max((lower > upper) & (batch.nominal > 0))
            least = batch.mean(np.minimum(lower, 1e300))
            for cell in np.flatnonzero(is_crossed | (least > 1 + ROUNDING) | (most < 1 - ROUNDING))[:1]:
                cause = "a lower bound lies above its upper one"
                if not is_crossed[cell]:
                    cause = f"{_NEEDS} on average, but they average {least[cell]:.6g} and {most[cell]:.6g}"
                raise EmptySetError(f"No distribution{supports.where(cell)} lies in {self!r}: {cause}.")
        return lower, upper

    def _region(self, supports: Supports, radius: None) -> Region:
        return _RatioRegion(supports.batch, *self._on_atoms(supports))

    def _dual(self, supports: Supports, radius: None, distribution: bool) -> Solution:
        from .._dual.ordered import solve_ratio

        return solve_ratio(supports.batch, *self._on_atoms(supports))


@dataclass(frozen=True, eq=False)
class _RatioInfluence(Influence):
    """Values below the pivot have the upper ratio, and those above it the lower.

    Bounds that differ between ``cells`` are kept in the anchors. Those that differ between atoms belong to a
    context set, whose influence is only ever taken at its own atoms, in order.
    """

    ratio_bound: RatioBound
    cells: Integers | None = None

    needs_distribution = True

    def of_cells(self, cells: Integers) -> Influence:
        return replace(self, cells=cells)

    def _ratios(self, by_cell: Iterable[Floats], shape: tuple[int, ...]) -> list[Floats]:
        """The two bounds for values of this shape: those of the values' cells, unless they differ between atoms."""
        pairs = zip(self.ratio_bound._bounds, by_cell, strict=True)
        return [np.resize(table, shape) if table.shape[1] > 1 else own for table, own in pairs]

    def anchors(self, solution: Solution, radius: None, lowest: Floats, batch: Batch | None) -> Anchors:
        assert batch is not None
        assert solution.probability is not None
        lower, upper = (
            table[self.cells, 0] if len(table) > 1 else np.full(len(batch), table.max())
            for table in self.ratio_bound._bounds
        )
        least, _ = self._ratios(map(batch.repeat, (lower, upper)), batch.values.shape)
        is_raised = solution.probability > (least + 1e-9) * batch.nominal
        pivot = np.maximum(batch.max(np.where(is_raised, batch.values, -np.inf)), lowest)
        return Anchors(lower, upper, pivot, lowest, np.zeros(len(batch)), (pivot == lowest) & (lower == 0))

    def integrand(self, values: Floats, at: Anchors) -> Floats:
        lower, upper = self._ratios((at.multiplier, at.radius), values.shape)
        excess = values - at.pivot
        return np.where(excess < 0, np.where(np.isfinite(upper), upper, 0.0), lower) * excess

    def informative_share(self, radius: None) -> Floats:
        lower, upper = (table[:, 0] for table in self.ratio_bound._bounds)
        return 1 / (1 + np.where(lower < 1, upper - 1, 0.0) * (1 - lower))


class _RatioRegion(Neighbourhood):
    _keeps_support = True

    def __init__(self, batch: Batch, lower: Floats, upper: Floats) -> None:
        super().__init__(batch)
        self.least = np.minimum(lower, 1e300) * batch.nominal
        self.most = np.minimum(np.minimum(upper, 1e300) * batch.nominal, 1.0)

    def write(self, p: Any) -> list[Any]:
        return [p >= self.least, p <= self.most]

    def write_floor(self, values: Any, variable: NewVariable) -> tuple[Any, list[Any]]:
        """η + Σ least (v − η) − Σ (most − least) max(η − v, 0). With no lower bound, this is CVaR's usual form."""
        import cvxpy as cp

        level = variable("level")
        tail = (self.most - self.least) @ cp.pos(level - values)
        return (level + self.least @ (values - level) if self.least.any() else level) - tail, []

    def write_perspective(self, mass: Any, share: Any) -> list[Any]:
        import cvxpy as cp

        scale = share[self.batch.cell]
        return [mass >= cp.multiply(self.least, scale), mass <= cp.multiply(self.most, scale)]

    def mass_outside(self, probability: Floats) -> Floats:
        above = self.batch.sum(np.maximum(probability - self.most, 0))
        return np.maximum(above, self.batch.sum(np.maximum(self.least - probability, 0)))

    def objection(self, probability: Floats, atom_name: Callable[[int], str]) -> str:
        allowed = np.clip(probability, self.least, self.most)
        atom = int(np.argmax(np.abs(probability - allowed)))
        ratio, bound = np.array([probability[atom], allowed[atom]]) / self.batch.nominal[atom]
        side = "above the upper" if ratio > bound else "below the lower"
        return (
            f"at {atom_name(atom)}, p / p0 is {ratio:.6g}, which is {side} bound by {abs(ratio - bound):.3g}"
        )

    def ceiling(self) -> Floats:
        return self.most

    def pose(self, decision: Decision) -> list[Any]:
        least, most = (limit[decision.free] / decision.scale for limit in (self.least, self.most))
        x = decision.x
        if ((self.least > self.batch.nominal) | (self.most < self.batch.nominal)).any():
            x = x + decision.leeway(len(least))
        # A limit far above the variable's scale is divided down, so that it does not swamp the other rows.
        return [x >= least, x / np.maximum(most, 1) <= np.minimum(most, 1)]

    def repair(self, probability: Floats) -> Floats:
        """Clip to the limits, and let the atoms that have room make up the total."""
        batch = self.batch
        clipped = np.clip(probability, self.least, self.most)
        lacking = 1 - batch.sum(clipped)
        room = np.where(
            batch.repeat(lacking > 0), np.minimum(self.most - clipped, clipped), clipped - self.least
        )
        share = np.sign(lacking) * relative(np.abs(lacking), batch.sum(room))
        return batch.normalised(clipped + batch.repeat(share) * room)

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        excess = np.abs(probability - (clipped := np.clip(probability, self.least, self.most)))
        return self.batch.max(relative(excess, probability + clipped)), self.batch.sum(excess)

    def floor(self, values: Floats) -> Floats:
        """η + Σ min(least (v − η), most (v − η)). Any η gives a bound, and the best is where the mass runs out."""
        batch = self.batch
        order = self.batch.ascending(values)
        filled = batch.running_sum((self.most - self.least)[order]) + batch.repeat(batch.sum(self.least))
        level = np.minimum(batch.min(np.where(filled >= 1, values[order], np.inf)), batch.max(values))
        excess = values - batch.repeat(level)
        return level + batch.sum(np.where(excess < 0, self.most, self.least) * excess)
