"""The pairs' reward distributions are built and solved a block of pairs at a time, so that memory stays small."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._core.arrays import Floats, Integers
from .._core.solution import Solution
from .._sets.support import Supports
from .._worst_case.problem import NO_SHIFT, SetAtRadius

# A block holds about this many atoms.
BLOCK_ATOMS = 2_000_000

# ``keep(step of the sweep, supports, solution)`` is handed each block's worst case, with its distributions.
Keep = Callable[[int, Supports, Solution], None]


@dataclass(frozen=True, eq=False)
class Block:
    """The rewards of some pairs, in the package's sign. ``unlogged`` ones are a stand-in that cannot shift."""

    supports: Supports
    unlogged: bool = False

    @property
    def pairs(self) -> Integers:
        """The number of each cell's pair."""
        return self.supports.cell_numbers

    def turned(self, direction: int, values: Floats | None = None) -> "Block":
        """These rewards or other ``values``, negated if ``direction`` is −1. Callbacks keep the user's sign."""
        supports = self.supports
        batch = supports.batch.with_values(direction * (supports.batch.values if values is None else values))
        return replace(self, supports=replace(supports, batch=batch, sign=direction * supports.sign))

    def under(self, reward_set: SetAtRadius) -> SetAtRadius:
        """The set within which these pairs may shift."""
        return NO_SHIFT if self.unlogged else reward_set


def scatter(table: Floats, supports: Supports, per_atom: Floats | None) -> None:
    """Write the atoms of some pairs into a (context, action, outcome) table."""
    assert per_atom is not None
    rows = table.reshape(-1, table.shape[-1])
    if len(per_atom) == len(supports.batch) * rows.shape[1]:
        rows[supports.cell_numbers] = per_atom.reshape(-1, rows.shape[1])
    else:
        rows[supports.batch.spread(supports.cell_numbers), supports.atom_places] = per_atom
