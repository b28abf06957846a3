"""The Kullback-Leibler ball."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Batch, Floats
from .._core.solution import Solution
from .._primal.region import BallRegion, NewVariable, Region, smallest_mass
from .ball import BuiltInBall
from .influence import Anchors, BallInfluence
from .support import Supports

if TYPE_CHECKING:
    from .._primal.decision import Decision


class _KLInfluence(BallInfluence):
    # At the pivot, exp((pivot − v) / α) is p* / p0, whose nominal mean is 1.
    is_centred = True

    def binding_integrand(self, values: Floats, at: Anchors) -> Floats:
        """α (1 − exp((pivot − v) / α)). Far below all atoms it would grow too fast, so there it goes on straight."""
        exponent = at.pivot - values
        exponent /= at.multiplier
        capped = np.minimum(exponent, np.minimum((at.pivot - at.lowest) / at.multiplier + 1, 50))
        curve = np.expm1(capped)
        if (exponent > capped).any():
            curve += (curve + 1) * (exponent - capped)
        curve *= -at.multiplier
        return curve

    def informative_share(self, radius: Floats) -> Floats:
        """This is exact for normal values."""
        return np.exp(-2 * radius)


@dataclass(frozen=True, eq=False, repr=False)
class KLBall(BuiltInBall):
    """The distributions p with KL(p ‖ p0) = Σ p log(p / p0) ≤ radius.

    Parameters
    ----------
    radius
        In nats. A list adds a dimension to the result. A ``DataArray`` over dimensions of the
        data, such as ``action``, gives each cell its own radius.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> fd.worst_case([0, 1, 2, 3, 4], fd.KLBall([0, 0.1, 2])).value.values.round(4)
    array([2.    , 1.3745, 0.    ])
    """

    radius: Any

    _influence = _KLInfluence()
    _as_cressie_read = (1.0, 1.0)
    _keeps_support = _can_pool = _is_tilt = True

    def _region(self, supports: Supports, radius: Floats) -> Region:
        return _KLRegion(supports.batch, radius)

    def _dual(self, supports: Supports, radius: Floats, distribution: bool) -> Solution:
        from .._dual.kl import solve_kl

        return solve_kl(supports.batch, radius, distribution)


class _KLRegion(BallRegion):
    _keeps_support = True
    rank = 0

    def __init__(self, batch: Batch, radius: Floats) -> None:
        super().__init__(batch, radius, largest=1 - np.log(smallest_mass(batch)))

    def write(self, p: Any) -> list[Any]:
        import cvxpy as cp

        held = self.batch.nominal > 0
        return [cp.sum(cp.rel_entr(p if held.all() else p[held], self.batch.nominal[held])) <= self.radius[0]]

    def write_lagrangian(self, values: Any, multiplier: Any, variable: NewVariable) -> tuple[Any, list[Any]]:
        """η + α − Σ p0 z, with z ≥ α exp((η − v) / α). At the best η, this is −α log Σ p0 exp(−v / α)."""
        import cvxpy as cp

        nominal = self.on_support(self.batch.nominal)
        level = variable("level")
        tilt = variable("tilt", len(nominal))
        cones = cp.rel_entr(multiplier, tilt) <= self.on_support(values) - level
        return level + multiplier - nominal @ tilt, [cones]

    def write_terms(self, p: Any, nominal: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        return cp.rel_entr(p, nominal), []

    def measure(self, decision: Decision) -> tuple[Any, Floats, list[Any]]:
        import cvxpy as cp

        # A reference far from one is kept out of the cone, as a linear term.
        log_reference = np.log(decision.nominal) - np.log(decision.scale)
        inner = np.clip(log_reference, -7, 7) * (not decision.formulation.entropy_form)
        terms = cp.rel_entr(decision.x, np.exp(inner)) - cp.multiply(log_reference - inner, decision.x)
        return decision.weighted(terms), decision.unit, []

    def distance(self, probability: Floats) -> Floats:
        # The terms p log(p / p0) − p + p0 are never negative, so a tiny divergence does not cancel.
        nominal = self.batch.nominal
        change = probability - self.batch.nominal
        with np.errstate(all="ignore"):
            log_ratio = np.log1p(np.maximum(change / np.maximum(nominal, 5e-324), 1e-16 - 1))
            if (overflows := np.isinf(log_ratio)).any():
                log_ratio[overflows] = np.log(probability[overflows]) - np.log(nominal[overflows])
        return self.batch.sum(probability * log_ratio - change)

    def lagrangian(self, values: Floats, multiplier: Floats) -> Floats:
        """−α log Σ p0 exp(−v/α), as in Eq. 5."""
        batch = self.batch
        low = self.lowest(values)
        exponent = np.minimum(batch.repeat(low) - values, 0) / batch.repeat(multiplier)
        excess = batch.mean(np.expm1(exponent))
        logarithm = np.log1p(np.maximum(excess, -0.5))
        if len(steep := np.flatnonzero(excess < -0.5)):
            # Here the sum is small, perhaps below the smallest float, so it is taken from its largest term.
            part = batch.take(steep)
            atoms = batch.atoms_of(steep)
            with np.errstate(divide="ignore"):
                logs = exponent[atoms] + np.log(batch.nominal[atoms])
            top = part.max(logs)
            logarithm[steep] = top + np.log(part.sum(np.exp(logs - part.repeat(top))))
        return low - multiplier * logarithm
