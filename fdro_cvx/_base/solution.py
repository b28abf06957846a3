"""What every solver returns for a batch."""

from dataclasses import dataclass, field

import numpy as np

from .arrays import Batch, Floats, Integers

# A priced constraint: the place of its set in the intersection, and its name there.
PriceKey = tuple[int, str]


@dataclass(eq=False)
class Solution:
    """The smallest mean of each cell.

    ``probability`` has one entry for each atom, and ``prices`` have the sign of ∂value/∂bound.
    ``multiplier`` and ``divergence`` belong to a set's only ball. The primal adds ``bound``, below
    which the true value cannot lie. A cell that was not solved has the value NaN.
    """

    value: Floats
    nominal_value: Floats
    probability: Floats | None = None
    multiplier: Floats | None = None
    divergence: Floats | None = None
    prices: dict[PriceKey, Floats] = field(default_factory=dict)
    bound: Floats | None = None

    def replace(
        self, batch: Batch, cells: Integers, part: "Solution", chosen: Integers | None = None
    ) -> None:
        """Overwrite some cells of ``batch`` by ``part``, their solution, or only by its ``chosen`` cells."""
        chosen = np.arange(len(cells)) if chosen is None else chosen
        for name in ("value", "multiplier", "divergence", "bound"):
            if getattr(self, name) is not None and getattr(part, name) is not None:
                getattr(self, name)[cells[chosen]] = getattr(part, name)[chosen]
        for key, price in part.prices.items():
            self.prices.setdefault(key, np.zeros(len(batch)))[cells[chosen]] = price[chosen]
        if self.probability is not None and part.probability is not None:
            kept = np.repeat(np.isin(np.arange(len(cells)), chosen), batch.sizes[cells])
            self.probability[batch.atoms_of(cells)[kept]] = part.probability[kept]
