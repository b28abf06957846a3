"""Gradient ascent on a policy's weights, with the gradient summed over partitions.

The multiplier α climbs with the weights, on the dual −α log Σ p0 exp(−v/α) − α δ of Eq. 7. So a value
and its gradient take one pass, where solving for α first would take several.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._core.arrays import Floats, slices
from .._core.pieces import Pieces, added
from .._core.progress import progress
from .._factored import context_values
from .._policies.layers import SolvedContexts
from .._policies.objective import RobustObjective
from .._policies.rule import Parametrization, Rule

MOST_PASSES = 60
# The least and the greatest α, over the range of Q.
_MULTIPLIERS = (1e-6, 1e6)
_FEATURE_ENTRIES = 2_000_000


@dataclass(frozen=True, eq=False)
class _Sums:
    """Sums over contexts with the values v, of which ``low`` is the least.

    With e = mass exp((low − v) / α), ``weight`` is Σ e, ``value`` is Σ e v, and ``slope`` is Σ e ∂v/∂weights.
    """

    mass: float
    low: float
    weight: float
    value: float
    slope: Floats


def _merged(alpha: float, parts: list[_Sums]) -> _Sums:
    low = min(part.low for part in parts)
    factors = [np.exp((low - part.low) / alpha) for part in parts]
    scaled = [
        [part.weight * by, part.value * by, part.slope * by] for part, by in zip(parts, factors, strict=True)
    ]
    return _Sums(sum(part.mass for part in parts), low, *added(scaled))


def _sums(family: Parametrization, weights: Floats, alpha: float, step: int, part: SolvedContexts) -> _Sums:
    blocks = []
    size = _FEATURE_ENTRIES // family.entries + 1
    for rows in slices(len(part.mass), size):
        mass = part.mass[rows]
        values, gradient = family.values(weights, part.contexts.take(rows), part.worst.q[step, rows])
        tilt = mass * np.exp((values.min() - values) / alpha)
        blocks.append(_Sums(mass.sum(), values.min(), tilt.sum(), tilt @ values, gradient(tilt)))
    return _merged(alpha, blocks)


def gradient_ascent(
    parts: Pieces[SolvedContexts], step: int, family: Parametrization, sampled: RobustObjective
) -> Rule:
    """The family's best rule for all ``parts`` at one ``step`` of the reward set. It starts at the sample's best."""
    from scipy.optimize import minimize

    scale = sampled.scale
    start = family.start
    penalties = family.penalties
    on_sample = sampled.worst(
        context_values(family.rule(start).probabilities(sampled.layout.contexts), sampled.q)
    )
    assert on_sample.multiplier is not None
    # Past this radius all mass may go to any one row, so a larger one changes nothing.
    radius = min(sampled.context_set.radius.item(), 100.0)

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat[1:].reshape(start.shape)
        alpha = scale * np.exp(flat[0]) if radius else np.inf
        one = partial(_sums, family, weights, alpha, step)
        sums = parts.reduce(one, partial(_merged, alpha))
        advance()
        mean = sums.value / sums.weight
        slope = sums.slope / sums.weight
        value = sums.low - alpha * (np.log(sums.weight / sums.mass) + radius) if radius else mean
        # The dual's slope in log α is α (KL − δ), which is its distance from the tilted mean.
        gradient = np.append(value - mean, slope) / scale
        height = (value - on_sample.value[0]) / scale - np.sum(penalties * weights**2) / 2
        return -height, np.append(0.0, penalties * weights) - gradient

    first = np.append(np.log(np.clip(on_sample.multiplier[0] / scale, *_MULTIPLIERS)), start)
    bounds = [tuple(np.log(_MULTIPLIERS)), *[(None, None)] * start.size]
    options = {"maxfun": MOST_PASSES, "ftol": 1e-11, "gtol": 1e-8, "maxcor": 20}
    with progress("Learning from all partitions", MOST_PASSES) as advance:
        found = minimize(loss, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return family.rule(found.x[1:].reshape(start.shape))
