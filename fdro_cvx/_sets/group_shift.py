"""Shifts of the shares of groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._core.arrays import Batch, Floats, Grouping, totals
from .._core.checks import column_names
from .._primal.region import NewVariable, Region, relative
from .base import UncertaintySet
from .support import Supports

if TYPE_CHECKING:
    from .._primal.decision import Decision


@dataclass(frozen=True, repr=False)
class GroupShift(UncertaintySet):
    """Only the shares of these columns' levels move. Within a level, the mix stays as it is.

    Alone it gives the worst group. With a ball, the radius applies to the groups' shares.

    Parameters
    ----------
    columns
        One column name or several. Each combination of their values is a group.

    Examples
    --------
    >>> import fdro_cvx as fd, xarray as xr
    >>> values = xr.DataArray([0, 4, 1, 2], dims="person", coords={"town": ("person", list("aabb"))})
    >>> fd.worst_case(values, fd.GroupShift("town")).value.item()
    1.5
    """

    columns: str | Iterable[str]

    _meaning = "only the shares of the named groups move, and the mix within each stays"
    _keeps_support = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", column_names(self.columns, "columns"))

    def __repr__(self) -> str:
        return f"GroupShift({list(self.columns)})"

    def _grouping(self, supports: Supports) -> Grouping:
        key = np.zeros(len(supports.batch.values), dtype=np.int64)
        for name in self.columns:
            codes, levels = pd.factorize(supports.column(name), use_na_sentinel=False)
            key = pd.factorize(key * len(levels) + codes)[0]
        return Grouping(supports.batch, key)

    def _region(self, supports: Supports, radius: None) -> Region:
        return _GroupRegion(supports.batch, self._grouping(supports))


class _GroupRegion(Region):
    _keeps_support = True

    def __init__(self, batch: Batch, grouping: Grouping) -> None:
        super().__init__(batch)
        self.grouping = grouping
        self.slope: Floats | None = None

    def write(self, p: Any) -> list[Any]:
        import cvxpy as cp

        shares = cp.Variable(len(self.grouping.pooled.values), name="group_share")
        return [p == cp.multiply(self.grouping.share, shares[self.grouping.group])]

    def write_relaxed(self, values: Any, variable: NewVariable) -> tuple[Any, Any, list[Any]]:
        """Any offsets whose nominal mean is 0 in every group may be added to the values."""
        from scipy import sparse

        means = sparse.csr_array((self.grouping.share, (self.grouping.group, np.arange(values.size))))
        offsets = variable("offsets", values.size)
        return values + offsets, None, [means @ offsets == 0]

    def write_perspective(self, mass: Any, share: Any) -> list[Any]:
        return self.write(mass)

    def mass_outside(self, probability: Floats) -> Floats:
        return self.batch.sum(np.abs(probability - self.repair(probability))) / 2

    def objection(self, probability: Floats, atom_name: Callable[[int], str]) -> str:
        mixed = self.repair(probability)
        atom = int(np.argmax(np.abs(probability - mixed)))
        return (
            f"the mix within a group has changed, so that {atom_name(atom)} has {probability[atom]:.6g} where "
            f"its group's share gives it {mixed[atom]:.6g}"
        )

    def pose(self, decision: Decision) -> list[Any]:
        import cvxpy as cp

        groups, group = np.unique(self.grouping.group[decision.free], return_inverse=True)
        factor = self.grouping.share[decision.free] / decision.scale
        factor /= (np.bincount(group, factor) / np.bincount(group))[group]
        self._decision = decision
        self._constraint = cp.multiply(factor, cp.Variable(len(groups))[group]) == decision.x
        return [self._constraint]

    def read(self) -> None:
        self.slope = self._decision.on_all_atoms(np.ravel(self._constraint.dual_value) / self._decision.scale)

    def repair(self, probability: Floats) -> Floats:
        return self.grouping.expand(totals(self.grouping.group, probability))

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        excess = np.abs(probability - (mixed := self.repair(probability)))
        return self.batch.max(relative(excess, probability + mixed)), self.batch.sum(excess)

    def relax(self, values: Floats) -> tuple[Floats, Floats]:
        """Any slope whose mean is 0 in every group has mean 0 on the set. By default, flatten the groups."""
        slope = values if self.slope is None else self.slope
        return values - slope + self.grouping.mean(slope)[self.grouping.group], np.zeros(len(self.batch))
