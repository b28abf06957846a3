"""The region of a Cressie-Read ball of power k ≠ 1: its power cones, its divergence and its dual function."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Batch, Floats
from .region import BallRegion, NewVariable, smallest_mass

if TYPE_CHECKING:
    from .decision import Decision

# Divergences and radii are cut off here, so that an infinite radius holds even an infinite divergence.
_LARGEST = 1e300
# The formulas divide by the power. At this one they give their limit at 0, to the last digit.
NEARLY_ZERO = 1e-50
# This close to the powers 0 and 1, a power cone keeps fewer digits than the limit's exponential cone, so the
# solver gets that. The checks and the bound still use the power itself.
_NEAR_LIMIT = 1e-7
# The least scale of a solver's variable.
_UNSEEN = 1e-100


def _power_cone(x: Any, y: Any, z: Any, exponent: float) -> Any:
    """xᵃ y¹⁻ᵃ ≥ |z| for vectors. Unlike ``cp.power``, it does not round the exponent to a fraction."""
    import cvxpy as cp

    # CVXPY 1.7 refuses a vector of one power cone, so a lone one is stated twice.
    sides = [side if side.size > 1 else cp.hstack([side, side]) for side in (x, y, z)]
    return cp.PowCone3D(*sides, exponent)


def _powers(p: Any, nominal: Any, power: float) -> tuple[Any, Any]:
    """A variable, and the cones that hold it to p^k p0^(1 − k): from below if that is concave, else from above."""
    import cvxpy as cp

    powers = cp.Variable(p.size, name="powers")
    if power > 1:
        return powers, _power_cone(powers, nominal, p, 1 / power)
    if power > 0:
        return powers, _power_cone(p, nominal, powers, power)
    return powers, _power_cone(powers, p, nominal, 1 / (1 - power))


class CressieReadRegion(BallRegion):
    """Σ p0 φ(p / p0) ≤ radius. Since p sums to one, the left side is (Σ p^k p0^(1 − k) − 1) / (k (k − 1))."""

    _keeps_support = True
    rank = 1

    def __init__(self, batch: Batch, radius: Floats, power: float) -> None:
        self.power = power if abs(power) > NEARLY_ZERO else NEARLY_ZERO
        self._product = self.power * (self.power - 1)
        with np.errstate(over="ignore"):
            on_rarest = np.expm1((1 - power) * np.log(smallest_mass(batch))) / self._product
        super().__init__(batch, radius, np.minimum(1 + 2 * on_rarest, _LARGEST) if power > 0 else _LARGEST)

    def _log_limit(self) -> Floats:
        """The logarithm of 1 + k (k − 1) δ, which bounds Σ p^k p0^(1 − k) where the power is not between 0 and 1."""
        with np.errstate(divide="ignore"):
            return np.logaddexp(0, np.log(self._product) + np.log(self.radius))

    def ceiling(self) -> Floats:
        if self.power < 1:
            return super().ceiling()
        most = np.exp(np.minimum(self.batch.repeat(self._log_limit()) / self.power, 700))
        return np.minimum(most * self.batch.nominal ** (1 - 1 / self.power), 1.0)

    def write(self, p: Any) -> list[Any]:
        import cvxpy as cp

        held = self.batch.nominal > 0
        nominal = self.batch.nominal[held]
        p = p if held.all() else p[held]
        if self.radius[0] == _LARGEST:
            return []
        if abs(self._product) < _NEAR_LIMIT:
            terms = cp.rel_entr(nominal, p) if self.power < 0.5 else cp.rel_entr(p, nominal)
            return [cp.sum(terms) <= self.radius[0]]
        powers, cones = _powers(p, nominal, self.power)
        return [(cp.sum(powers) - 1) / self._product <= self.radius[0], cones]

    def write_lagrangian(self, values: Any, multiplier: Any, variable: NewVariable) -> tuple[Any, list[Any]]:
        """η − (Σ p0 w^q α^(1 − q) − α) / k, with w = max(α + (k − 1) (η − v), 0) and the conjugate power q."""
        import cvxpy as cp

        k = self.power
        nominal = self.on_support(self.batch.nominal)
        level = variable("level")
        excess = level - self.on_support(values)
        if abs(k) < _NEAR_LIMIT:
            return level - nominal @ cp.rel_entr(multiplier, multiplier - excess), []
        base = variable("base", len(nominal))
        if abs(k - 1) < _NEAR_LIMIT:
            return level + multiplier - nominal @ base, [cp.rel_entr(multiplier, base) <= -excess]
        linear = multiplier + (k - 1) * excess
        powers, cones = _powers(base, multiplier * np.ones(len(nominal)), k / (k - 1))
        return level - (nominal @ powers - multiplier) / k, [
            base >= linear if k > 1 else base == linear,
            cones,
        ]

    def write_terms(self, p: Any, nominal: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        if abs(self._product) < _NEAR_LIMIT:
            return cp.rel_entr(nominal, p) if self.power < 0.5 else cp.rel_entr(p, nominal), []
        powers, cones = _powers(p, nominal, self.power)
        return (powers - nominal) / self._product, [cones]

    def measure(self, decision: Decision) -> tuple[Any, Floats, list[Any]]:
        import cvxpy as cp

        k = self.power
        batch = self.batch
        ones = np.ones(len(decision.scale))
        log_reference = np.log(decision.nominal) - np.log(decision.scale)
        if abs(k - 1) < _NEAR_LIMIT:
            terms = -cp.entr(decision.x) - cp.multiply(log_reference, decision.x)
            return decision.weighted(terms), decision.unit, []
        if abs(k) < _NEAR_LIMIT:
            unit = batch.sizes / (1 + self.radius)
            weights = decision.nominal * batch.repeat(unit)[decision.free]
            return decision.sums(weights, log_reference - cp.log(decision.x)), unit, []
        if 0 < k < 1:
            powers, cones = _powers(decision.x, ones, k)
            total = decision.weighted(cp.multiply(np.exp((1 - k) * log_reference), powers))
            return decision.unit - total, -self._product * decision.unit, [cones]
        # Each term is measured in its even share of the limit, whatever the power makes of the atom's scale.
        log_unit = np.log(batch.sizes) - self._log_limit()
        log_weight = batch.repeat(log_unit)[decision.free] + np.log(decision.nominal) - k * log_reference
        if k > 1:
            # Only an atom whose ceiling is below the least scale has a larger factor, and `repair` holds it down.
            factor = np.minimum(np.exp(log_weight / k), batch.repeat(batch.sizes)[decision.free])
            powers, cones = _powers(cp.multiply(factor, decision.x), ones, k)
        else:
            powers, cones = _powers(decision.x, np.exp(log_weight / (1 - k)), k)
        return decision.sums(ones, powers) - np.exp(log_unit), self._product * np.exp(log_unit), [cones]

    def repair(self, probability: Floats) -> Floats:
        """An atom that can hold less than a solver can see goes back to its nominal mass, and uses no radius."""
        return super().repair(np.where(self.ceiling() < _UNSEEN, self.batch.nominal, probability))

    @np.errstate(all="ignore")
    def distance(self, probability: Floats) -> Floats:
        k = self.power
        nominal = self.batch.nominal
        change = probability - nominal
        is_near = np.abs(change) < nominal / 2
        log_ratio = np.where(is_near, np.log1p(change / nominal), np.log(probability) - np.log(nominal))
        # Each of the two forms of p0 φ(t) keeps its digits near one of the powers 0 and 1.
        base, exponent, divisor = (nominal, k, k - 1) if k < 0.5 else (probability, k - 1, k)
        growth = exponent * log_ratio
        grown = np.where(growth < 700, base * np.expm1(growth), np.exp(np.log(base) + growth))
        terms = (np.where(base > 0, grown, 0.0) / exponent - change) / divisor
        return np.minimum(self.batch.sum(np.where(nominal > 0, terms, 0.0)), _LARGEST)

    @np.errstate(all="ignore")
    def lagrangian(self, values: Floats, multiplier: Floats) -> Floats:
        """η − α Σ p0 (t^k − 1) / k, with the ratios t = max(1 + (k − 1) (η − v) / α, 0)^(1 / (k − 1)).

        Any η at which they are finite gives a bound. The best makes them average one, and is bisected from below.
        """
        batch = self.batch
        c = self.power - 1
        low = self.lowest(values)
        above = np.where(batch.nominal > 0, values - batch.repeat(low), 0.0)
        slope = batch.repeat(c / multiplier)

        def log_ratio(level: Floats) -> Floats:
            return np.log1p(np.maximum(slope * (batch.repeat(level) - above), -1.0)) / c

        under = np.zeros(len(batch))
        over = batch.max(above)
        shortfall = np.ones(len(batch))
        for _ in range(64):
            # The bound is concave in η with the slope `shortfall`, so this is the most that is left to gain.
            if not (shortfall * (over - under) > 1e-14 * under).any():
                break
            # Halving the range of the bits finds a level of any size in 64 steps.
            middle = (under.view(np.int64) + (over.view(np.int64) - under.view(np.int64)) // 2).view(float)
            excess = batch.mean(np.expm1(log_ratio(middle)))
            is_under = excess <= 0
            under = np.where(is_under, middle, under)
            over = np.where(is_under, over, middle)
            shortfall = np.where(is_under, -excess, shortfall)
        return low + under - multiplier * batch.mean(np.expm1(self.power * log_ratio(under))) / self.power
