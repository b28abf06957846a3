"""What every solver returns for a batch."""

from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from .arrays import Batch, Floats, Integers

# A priced constraint: the place of its set in the intersection, and its name there.
PriceKey = tuple[int, str]

_PRIMAL_SIDE = ("value", "divergence", "violation", "charge")
_DUAL_SIDE = ("bound", "proved_bound", "multiplier")


@dataclass(eq=False)
class Solution:
    """The smallest mean of each cell. A cell that was not solved has the value NaN.

    ``probability`` has one entry for each atom, and ``prices`` have the sign of ∂value/∂bound.
    ``multiplier`` and ``divergence`` belong to a set's only ball.

    A checked solution has four more. The true value is not below ``bound``, to a tolerance, and is
    proved not to be below ``proved_bound``. ``violation`` is the distribution's largest relative
    breach of a constraint. ``charge`` widens the gap: it is the breaches times their multipliers, and
    any contradiction by another method.
    """

    value: Floats
    nominal_value: Floats
    probability: Floats | None = None
    multiplier: Floats | None = None
    divergence: Floats | None = None
    prices: dict[PriceKey, Floats] = field(default_factory=dict)
    bound: Floats | None = None
    proved_bound: Floats | None = None
    violation: Floats | None = None
    charge: Floats | None = None

    @classmethod
    def unsolved(cls, batch: Batch, lowest: Floats, has_ball: bool) -> Self:
        """A checked solution of which nothing is known yet, except that no mean is below the ``lowest`` value."""
        names = ["value", "violation", "charge", *(["multiplier", "divergence"] if has_ball else [])]
        return cls(
            nominal_value=batch.mean(batch.values),
            probability=np.full(len(batch.values), np.nan),
            prices={},
            bound=lowest.copy(),
            proved_bound=lowest.copy(),
            **{name: np.full(len(batch), np.nan) for name in names},
        )

    @property
    def distance(self) -> Floats:
        """How far apart the two sides of a checked solution are, with its breaches charged."""
        assert self.bound is not None
        assert self.charge is not None
        return np.abs(self.value - self.bound) + self.charge

    def _copy(self, other: "Solution", names: tuple[str, ...], to: Integers, source: Integers) -> None:
        for name in names:
            if getattr(self, name) is not None and getattr(other, name) is not None:
                getattr(self, name)[to] = getattr(other, name)[source]

    def _copy_prices(self, other: "Solution", to: Integers, source: Integers) -> None:
        for key, price in other.prices.items():
            self.prices.setdefault(key, np.zeros(len(self.value)))[to] = price[source]

    def take(self, batch: Batch, cells: Integers) -> "Solution":
        """The solution of some cells of ``batch``."""
        arrays = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "prices"}
        return Solution(
            prices={key: price[cells] for key, price in self.prices.items()},
            **{
                name: array[batch.atoms_of(cells) if name == "probability" else cells]
                for name, array in arrays.items()
                if array is not None
            },
        )

    def replace(self, batch: Batch, cells: Integers, part: "Solution") -> None:
        """Overwrite some cells of ``batch`` by ``part``, their solution."""
        every = np.arange(len(cells))
        self._copy(part, (*_PRIMAL_SIDE, *_DUAL_SIDE), cells, every)
        self._copy_prices(part, cells, every)
        if self.probability is not None and part.probability is not None:
            self.probability[batch.atoms_of(cells)] = part.probability

    def take_distribution(self, batch: Batch, other: "Solution", cells: Integers) -> None:
        """For some cells, take the distribution and its value from another solution of the same batch."""
        self._copy(other, _PRIMAL_SIDE, cells, cells)
        self._copy(other, ("probability",), atoms := batch.atoms_of(cells), atoms)

    def take_bound(self, other: "Solution", cells: Integers) -> None:
        """For some cells, take the multipliers and their bound from another solution of the same batch."""
        self._copy(other, _DUAL_SIDE, cells, cells)
        self._copy_prices(other, cells, cells)

    def charge_for(self, least: Floats, most: Floats) -> None:
        """Widen the gap to reach another method's claim that each value lies between these. NaN claims nothing."""
        assert self.bound is not None
        assert self.charge is not None
        above = least - np.maximum(self.value, self.bound)
        below = np.minimum(self.value, self.bound) - most
        self.charge = self.charge + np.fmax(np.fmax(above, below), 0)
