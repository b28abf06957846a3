"""What every solver returns for a batch, and the same with both sides of its proof."""

from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from .arrays import Batch, Floats, Integers

# A priced constraint: the place of its set in the intersection, and its name there.
PriceKey = tuple[int, str]


@dataclass(eq=False)
class Solution:
    """The smallest mean of each cell. A cell that was not solved has the value NaN.

    ``probability`` has one entry for each atom, and ``prices`` have the sign of ∂value/∂bound.
    ``multiplier`` and ``divergence`` belong to a set's only ball. A fast dual gives no ``bound``.
    """

    value: Floats
    nominal_value: Floats
    probability: Floats | None = None
    multiplier: Floats | None = None
    divergence: Floats | None = None
    prices: dict[PriceKey, Floats] = field(default_factory=dict)
    bound: Floats | None = None

    def _by_cell(self) -> list[str]:
        """The names of the arrays that have one entry for each cell."""
        names = [item.name for item in fields(self) if item.name not in ("probability", "prices")]
        return [name for name in names if getattr(self, name) is not None]

    def _copy(self, other: "Solution", names: list[str], to: Integers, source: Integers | slice) -> None:
        for name in names:
            if getattr(self, name) is not None and getattr(other, name, None) is not None:
                getattr(self, name)[to] = getattr(other, name)[source]

    def _copy_prices(self, other: "Solution", to: Integers, source: Integers | slice) -> None:
        for key, price in other.prices.items():
            self.prices.setdefault(key, np.zeros(len(self.value)))[to] = price[source]

    def take(self, batch: Batch, cells: Integers) -> Self:
        """The solution of some cells of ``batch``."""
        return type(self)(
            probability=None if self.probability is None else self.probability[batch.atoms_of(cells)],
            prices={key: price[cells] for key, price in self.prices.items()},
            **{name: getattr(self, name)[cells] for name in self._by_cell()},
        )

    def replace(self, batch: Batch, cells: Integers, part: "Solution") -> None:
        """Overwrite some cells of ``batch`` by ``part``, their solution."""
        self._copy(part, self._by_cell(), cells, slice(None))
        self._copy(part, ["probability"], batch.atoms_of(cells), slice(None))
        self._copy_prices(part, cells, slice(None))


@dataclass(eq=False, kw_only=True)
class Proof(Solution):
    """A solution whose ``value`` is the mean under a checked distribution, with a ``bound`` from its multipliers.

    The true value is not below ``bound``, to a tolerance, and is proved not to be below ``proved_bound``.
    ``violation`` is the distribution's largest relative breach of a constraint. ``charge`` widens the gap:
    it is what the breaches may have gained, and any contradiction by another method.
    """

    probability: Floats
    bound: Floats
    proved_bound: Floats
    violation: Floats
    charge: Floats

    @classmethod
    def unsolved(cls, batch: Batch, lowest: Floats, has_ball: bool) -> Self:
        """A proof of which nothing is known yet, except that no mean is below the ``lowest`` value."""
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
    def ceiling(self) -> Floats:
        """The most that the true value can be."""
        return self.value + self.charge

    @property
    def distance(self) -> Floats:
        """How far apart the two sides are, with the charge."""
        return np.abs(self.value - self.bound) + self.charge

    def take_distribution(self, batch: Batch, other: "Proof", cells: Integers) -> None:
        """For some cells, take the distribution and its value from another proof for the same batch."""
        atoms = batch.atoms_of(cells)
        self._copy(other, ["value", "divergence", "violation", "charge"], cells, cells)
        self.probability[atoms] = other.probability[atoms]

    def take_bound(self, other: "Proof", cells: Integers) -> None:
        """For some cells, take the multipliers and their bound from another proof for the same batch."""
        self._copy(other, ["bound", "proved_bound", "multiplier"], cells, cells)
        self._copy_prices(other, cells, cells)

    def charge_for(self, least: Floats, most: Floats) -> None:
        """Widen the gap to reach another method's claim that each value lies between these. NaN claims nothing."""
        above = least - np.maximum(self.value, self.bound)
        below = np.minimum(self.value, self.bound) - most
        self.charge = self.charge + np.fmax(np.fmax(above, below), 0)
