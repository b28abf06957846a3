"""Sums over the pieces of cells that lie in partitions, and the proof of a KL worst case from such sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Batch, Floats, Integers
from .partitions import Partitions

if TYPE_CHECKING:
    from .._dual.kl.passes import Tilt

# A partition's pieces in one version of the problem, with the number of each piece's cell.
View = Callable[[Any, int], tuple[Integers, Batch]]


@dataclass(frozen=True, eq=False)
class _Pass:
    """A kernel's sums over one partition, as (sum, version, cell), or None if it has nothing to add."""

    view: View
    kernel: Callable[..., Any]
    tables: Sequence[Floats]
    shape: tuple[int, int]
    blank: float

    def __call__(self, part: Any) -> Floats | None:
        found = None
        for version in range(self.shape[0]):
            # A table's first entry is NaN where nothing is asked, which spares finished versions.
            if self.tables and np.isnan(self.tables[0][version]).all():
                continue
            cells, batch = self.view(part, version)
            if len(batch):
                with np.errstate(all="ignore"):
                    sums = self.kernel(batch, *(table[version, cells] for table in self.tables))
                found = np.full((len(sums), *self.shape), self.blank) if found is None else found
                found[:, version, cells] = sums
        return found


def _merged(merge: np.ufunc, parts: list[Floats]) -> Floats:
    with np.errstate(all="ignore"):
        return merge.reduce(parts)


@dataclass(frozen=True, eq=False)
class Passes:
    """Solves cells whose atoms lie in several ``parts``, by passes that each read every part once.

    There may be several versions of the cells, such as one for each radius. ``view`` gives a part's
    atoms in one version, and tables have the ``shape`` (version, cell).
    """

    parts: Partitions
    view: View
    shape: tuple[int, int]

    def __call__(self, kernel: Callable[..., Any], tables: Sequence[Floats], merge: np.ufunc = np.add) -> Any:
        """One pass, which gives (entry of the kernel's list, version, cell)."""
        one = _Pass(self.view, kernel, tables, self.shape, 0.0 if merge is np.add else -np.inf)
        return self.parts.reduce(one, partial(_merged, merge))

    def solve(self, radius: Floats) -> "Tilt":
        """The smallest mean of each cell within its KL ball."""
        from .._dual.kl.passes import solve_kl_by_passes

        return solve_kl_by_passes(self, np.broadcast_to(radius, self.shape))

    def prove(self, radius: Floats, tilt: "Tilt") -> tuple[Floats, Floats]:
        """The mean under a feasible distribution, and a bound from below."""
        return self.checked(radius, tilt)[:2]

    def checked(self, radius: Floats, tilt: "Tilt") -> tuple[Floats, Floats, Floats]:
        """The two sides of `prove`, and the tilt's share of the distribution, by formulas that the solver does not use.

        The distribution is the tilt at the multiplier α, mixed with enough of the nominal to lie in
        the ball, as the divergence is convex. Any α gives the bound −α log Σ p0 exp(−v/α) − α δ.
        """
        alpha = tilt.multiplier
        total, plain, excess, weight, tilted, exponent = self(_proof_sums, [tilt.low, alpha])
        with np.errstate(all="ignore"):
            log_sum = np.where(excess > -total / 2, np.log1p(excess / total), np.log(weight / total))
            divergence = -exponent / weight - log_sum
            share = np.where(divergence > radius, radius / divergence, 1.0)
            primal = share * tilted / weight + (1 - share) * plain / total
            bound = np.select([radius == 0, alpha == 0], [plain / total, 0.0], -alpha * (log_sum + radius))
        return tilt.low + primal, tilt.low + bound, share


def tilt_exponent(above: Floats, alpha: Floats) -> Floats:
    """The x of the weight exp(−x) that a tilt gives to values so far ``above`` the least."""
    return np.where(above > 0, np.minimum(above / alpha, 800.0), 0.0)


def _proof_sums(piece: Batch, low: Floats, alpha: Floats) -> list[Floats]:
    above = piece.values - piece.repeat(low)
    exponent = tilt_exponent(above, piece.repeat(alpha))
    weight = piece.mass * np.exp(-exponent)
    terms = (
        piece.mass,
        piece.mass * above,
        piece.mass * np.expm1(-exponent),
        weight,
        weight * above,
        weight * exponent,
    )
    return [piece.sum(term) for term in terms]
