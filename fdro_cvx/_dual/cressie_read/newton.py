"""Newton's method for the β of each cell, which leaves a cell unsolved if rounding could spoil its answer.

The cells are taken a few thousand atoms at a time, and each step is taken for all of those before the next.
One cell's steps form a long chain, whereas the processor can work on several cells at once.
"""

import math
from typing import Any

import numpy as np

from ..._core.arrays import Batch, Floats, Integers
from ..._core.compiled import compiled, inlined, on_all_cores
from ..._core.solution import Solution
from ..blocks import contiguous_input
from .weights import ANY_ORDER, Sums, Trial, trial, weight_terms, weighted_sums

_ATOMS_AT_ONCE = 8_192
_MOST_STEPS = 60
# A search ends when R is within this share of its target, or the value is enclosed to this share of itself.
_MISS = 1e-10
_ENCLOSED = 1e-12
# Where only the value is wanted, a step this short is not tried but extrapolated, with an error of its square.
_LAST_STEP = 3e-6
_LARGEST_BETA = 1e100

# A cell's last trial below the root, or above it. The worst case mixes the two, each with its share.
_SIDE = np.dtype([(name, float) for name in ("beta", "renyi", "mean", "log_normaliser", "share")])
# A cell's search, with the sums at its present β, and its answer.
_CELL = np.dtype(
    [
        *((name, float) for name in ("low", "span", "target", "beta", "last_miss", *Sums._fields)),
        *((name, float) for name in ("value", "nominal_value", "multiplier", "divergence")),
    ]
)


@inlined(fastmath=ANY_ORDER)
def _standardise(
    values: Floats, mass: Floats, x: Floats, nominal: Floats, low: float, span: float, total: float
) -> tuple[float, float, float]:
    """Fill in x and p0. Return the mean of x, that of the values, and the mass at the smallest value."""
    mean = center = at_low = 0.0
    for i in range(len(values)):
        nominal[i] = mass[i] / total
        x[i] = (values[i] - low) / span if (mass[i] > 0) & (span > 0) else 0.0
        at_low += mass[i] if x[i] == 0 else 0.0
        mean += nominal[i] * x[i]
        center += nominal[i] * values[i]
    return mean, center, at_low


@inlined()
def _start(
    values: Floats, mass: Floats, x: Floats, nominal: Floats, radius: float, power: float, cell: Any
) -> None:
    """Give a cell its first β or, if it needs no search, its answer and the β that is 0 or infinite."""
    low = math.inf
    high = -math.inf
    total = 0.0
    for i in range(len(values)):
        total += mass[i]
        low = values[i] if (mass[i] > 0) & (values[i] < low) else low
        high = values[i] if (mass[i] > 0) & (values[i] > high) else high
    mean, center, at_low = _standardise(values, mass, x, nominal, low, high - low, total)
    variance = correction = 0.0
    for i in range(len(values)):
        variance += nominal[i] * (x[i] - mean) ** 2
        correction += nominal[i] * (values[i] - center)
    product = power * (power - 1)
    cell.low = low
    cell.span = high - low
    cell.nominal_value = min(max(center + correction, low), high)
    cell.target = math.log1p(product * radius) / product if product * radius > -1 else math.inf
    # The logarithm that decides saturation has few digits if the smallest value has nearly all the mass.
    rarity = math.log(total / at_low) if power > 0 else math.inf
    if radius == 0 or high == low:
        cell.beta = cell.divergence = 0.0
        cell.value = cell.nominal_value
        cell.multiplier = math.inf if radius == 0 else 0.0
    elif radius == math.inf or (1e-3 < rarity < math.inf and rarity <= power * cell.target):
        cell.beta = math.inf
        cell.value = low
        cell.multiplier = 0.0
        cell.divergence = min(math.expm1((power - 1) * rarity) / product, radius) if power > 0 else radius
    else:
        # A small ball's log w has this slope at the mean, where in terms of β it is β / (1 − c β x).
        slope = math.sqrt(2 * cell.target / variance)
        bend = (1 - power) * slope * mean
        cell.beta = slope * (1 + bend * (1 + bend / 2) if power < 1 else 1 / (1 - bend))
        cell.value = math.nan
        cell.divergence = radius
        cell.last_miss = math.inf


@inlined()
def _cut(cell: Any, below: Any, above: Any, c: float) -> float:
    """The next β for a power above 2, where R jumps up almost at once wherever an atom's mass runs out.

    In η = 1 / (c β), the dual is concave, and those jumps are its corners. The two sides' tangents meet near one,
    and there a mixture of the sides lies in the ball. If its mean is close to the dual, the cell is solved.
    """
    rise = math.expm1(c * (cell.target - below.renyi))
    fall = -math.expm1(c * (cell.target - above.renyi))
    eta = (below.mean * (1 + rise) - above.mean * (1 - fall)) / (rise + fall)
    share = fall * (1 + rise) / (rise + fall)
    mean = share * below.mean + (1 - share) * above.mean
    gap_below = rise * abs(1 / (c * below.beta) - eta)
    gap_above = fall * abs(eta - 1 / (c * above.beta))
    if min(gap_below, gap_above) <= _ENCLOSED * mean:
        nearer = below if gap_below < gap_above else above
        below.share = share
        above.share = 1 - share
        cell.value = cell.low + cell.span * mean
        exponent = nearer.log_normaliser - c * (cell.target - nearer.renyi)
        cell.multiplier = cell.span * math.exp(c * exponent) / nearer.beta
    return 1 / (c * eta)


@inlined()
def _extrapolate(cell: Any, found: Trial, power: float) -> bool:
    """Solve a cell from a β near its root, unless an atom's mass may run out on the way. Return whether it did."""
    c = power - 1
    miss = found.renyi - cell.target
    if not (
        abs(miss) <= _LAST_STEP * cell.target
        and found.rounding <= _MISS * cell.target
        and c * cell.beta < 0.9
    ):
        return False
    # This is how much the logarithm of the multiplier rises from here to the root.
    rise = miss / found.slope * (1 / (1 - c * cell.beta * found.mean) + c * c * found.slope)
    if not abs(rise) <= _LAST_STEP:
        return False
    multiplier = cell.span * math.exp(c * found.log_normaliser) / cell.beta
    excess = miss * (1 + power * c * cell.divergence)
    cell.value = cell.low + (cell.span * found.mean + multiplier * excess)
    cell.multiplier = multiplier * (1 + rise)
    return True


@inlined()
def _step(cell: Any, below: Any, above: Any, found: Trial, power: float) -> bool:
    """Take in what the cell's β gave, and move β within its bracket. Return whether the search goes on."""
    c = power - 1
    side = below if found.renyi < cell.target else above
    side.beta = cell.beta
    side.renyi = found.renyi
    side.mean = found.mean
    side.log_normaliser = found.log_normaliser
    miss = abs(found.renyi - cell.target)
    if miss + found.rounding <= _MISS * cell.target:
        side.share = 1.0
        cell.value = cell.low + cell.span * found.mean
        cell.multiplier = cell.span * math.exp(c * found.log_normaliser) / cell.beta
        return False
    # Newton's step for √R, which is straight in β for a small ball, and for a low power then bends toward log β.
    step = 2 * (math.sqrt(found.renyi * cell.target) - found.renyi) / found.slope
    bend = min(max(1 - found.slope / (2 * found.renyi), 0.0), 0.9) if c < 0 else 0.0
    beta = cell.beta * (1 + step * (1 + bend * step / 2))
    is_bracketed = below.beta > 0 and above.beta < math.inf
    if is_bracketed and (miss > cell.last_miss / 2 or not below.beta < beta < above.beta):
        is_steep = power > 2 and found.rounding <= _MISS * cell.target and not math.isnan(above.renyi)
        beta = _cut(cell, below, above, c) if is_steep else math.sqrt(below.beta * above.beta)
    elif not below.beta < beta < above.beta:
        beta = 4 * below.beta if below.beta > 0 else above.beta / 4
    cell.beta = beta
    cell.last_miss = miss
    return math.isnan(cell.value) and below.beta < beta < min(above.beta, _LARGEST_BETA)


@compiled()
def _solve_cells(
    values: Floats,
    mass: Floats,
    offsets: Integers,
    radii: Floats,
    power: float,
    distribution: bool,
    x: Floats,
    nominal: Floats,
    cells: Any,
    sides: Any,
    searching: Integers,
) -> None:
    """Fill in the ``cells``, whose atoms start at ``offsets``. The value of one that is not solved is NaN."""
    count = 0
    for number in range(len(cells)):
        atoms = slice(offsets[number], offsets[number + 1])
        own_mass = mass[atoms] if len(mass) == len(values) else mass
        _start(values[atoms], own_mass, x[atoms], nominal[atoms], radii[number], power, cells[number])
        sides[number, 1].beta = math.inf
        searching[count] = number
        count += math.isnan(cells[number].value)
    for _ in range(_MOST_STEPS):
        for place in range(count):
            number = searching[place]
            cell = cells[number]
            start = np.uint64(offsets[number])
            stop = np.uint64(offsets[number + 1])
            cell.normaliser, cell.excess, cell.powered, cell.first, cell.second = weighted_sums(
                x, nominal, start, stop, cell.beta, power
            )
        still = 0
        for place in range(count):
            number = searching[place]
            cell = cells[number]
            found = trial(
                Sums(cell.normaliser, cell.excess, cell.powered, cell.first, cell.second), cell.beta, power
            )
            if distribution or not _extrapolate(cell, found, power):
                searching[still] = number
                still += _step(cell, sides[number, 0], sides[number, 1], found, power)
        count = still


@compiled(fastmath={"contract"})
def _add_weights(
    x: Floats, nominal: Floats, offsets: Integers, power: float, side: Any, probability: Floats
) -> None:
    """Add to each cell's probabilities its share of the distribution on one side of the root."""
    for number in range(len(side)):
        if side[number].share > 0:
            beta = side[number].beta
            factor = side[number].share * math.exp(-side[number].log_normaliser)
            for i in range(np.uint64(offsets[number]), np.uint64(offsets[number + 1])):
                probability[i] += nominal[i] * weight_terms(beta * x[i], power)[0] * factor


def _solve_part(batch: Batch, radius: Floats, power: float, probability: Floats | None) -> Any:
    """The records of a few cells. Their ``probability`` is filled in, if it is given."""
    x = np.empty(len(batch.values))
    nominal = np.empty(len(batch.values))
    cells = np.zeros(len(batch), _CELL)
    sides = np.zeros((len(batch), 2), _SIDE)
    arrays = [contiguous_input(array) for array in (batch.values, batch.mass, batch.offsets, radius)]
    _solve_cells(
        *arrays,
        power,
        probability is not None,
        x,
        nominal,
        cells,
        sides,
        np.empty(len(batch), dtype=np.int64),
    )
    if probability is not None:
        for side in sides.T:
            _add_weights(x, nominal, arrays[2], power, side.copy(), probability)
        if (needs_no_search := np.asarray(~sides["share"].any(axis=1))).any():
            is_kept = (x == 0) | batch.repeat(cells["beta"] == 0)
            probability += batch.repeat(needs_no_search) * batch.normalised(batch.atom_mass * is_kept)
    return cells


def solve_by_newton(batch: Batch, radius: Floats, power: float, distribution: bool) -> Solution:
    """The worst case of every ordinary cell, and the value NaN for the others."""
    found: dict[str, Any] = {
        name: np.empty(len(batch)) for name in ("value", "nominal_value", "multiplier", "divergence")
    }
    probability = np.zeros(len(batch.values)) if distribution else None
    mass = batch.mass.astype(float, copy=False)
    offsets = batch.offsets

    def solve(first: int, last: int) -> None:
        while first < last:
            stop = min(int(np.searchsorted(offsets, offsets[first] + _ATOMS_AT_ONCE)), last)
            atoms = slice(offsets[first], offsets[stop])
            own_offsets = offsets[first : stop + 1] - offsets[first]
            # A shared row is cut to the longest cell, so that it is never mistaken for one mass for each atom.
            own_mass = (
                mass[atoms] if len(mass) == len(batch.values) else mass[: batch.sizes[first:stop].max()]
            )
            part = Batch(batch.values[atoms], own_mass, own_offsets)
            cells = _solve_part(
                part, radius[first:stop], power, None if probability is None else probability[atoms]
            )
            for name, column in found.items():
                column[first:stop] = cells[name]
            first = stop

    on_all_cores(solve, offsets)
    # The search has converged or left NaN, so this removes only rounding.
    np.minimum(found["value"], found["nominal_value"], out=found["value"])
    return Solution(**found, probability=probability)
