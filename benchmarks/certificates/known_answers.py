"""Random problems whose answers are known without the package, written in awkward units.

Most are built backwards: choose multipliers, form the distribution that meets the optimality conditions,
and set each limit to what that distribution uses. Its mean is then the worst case.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import mpmath as mp
import numpy as np
import xarray as xr
from scipy.optimize import brentq
from scipy.special import softmax
from scipy.stats import binom

import fdro_cvx as fd


class Draw:
    """Values with a range of one, a nominal, and the random choices that the families share."""

    def __init__(self, random: np.random.Generator, sizes: tuple[int, ...]) -> None:
        self.random, self.size = random, int(random.choice(sizes))
        self.values = self.feature()
        masses = [
            np.ones(self.size),
            random.dirichlet(np.ones(self.size)),
            binom.pmf(np.arange(self.size), self.size - 1, random.uniform(0.05, 0.5)),
            10 ** random.uniform(-12, 0, self.size),
        ]
        self.nominal = (mass := masses[random.integers(4)]) / mass.sum()
        self.slope = 10 ** random.uniform(-1, 1.5)

    def feature(self) -> np.ndarray:
        """Numbers on [0, 1] that are evenly spread, in order, or heavy-tailed."""
        shapes = [
            self.random.random(self.size),
            np.arange(self.size) ** 2.0,
            self.random.lognormal(0, 2, self.size),
        ]
        feature = shapes[self.random.integers(3)]
        return (feature - feature.min()) / np.ptp(feature)

    def unit(self, digits: float = 12) -> float:
        """A factor from 1e-12 to 1e12."""
        return 10 ** self.random.uniform(-digits, digits)

    def tilt(self, exponent: np.ndarray) -> np.ndarray:
        """The distribution in proportion to p0 exp(exponent)."""
        return softmax(np.log(self.nominal) + exponent)

    def written(self, build: Callable[[Any], list[Any]]) -> fd.Constraints:
        """Constraints on p, or on a copy of it in other units, such as head counts."""
        unit, is_copied = self.unit(), self.random.random() < 0.5

        def constraints(p: Any, _: Any) -> list[Any]:
            counts = cp.Variable(self.size)
            return [counts == unit * p, *build(counts / unit)] if is_copied else build(p)

        return fd.Constraints(constraints)


def _divergence(p: np.ndarray, q: np.ndarray) -> float:
    """KL(p ‖ q), from terms that keep their digits when p is close to q."""
    ratio = np.where(np.abs(p - q) < q / 2, np.log1p(np.maximum((p - q) / q, -0.5)), np.log(p / q))
    return max(np.sum(p * ratio - (p - q)), 0.0)


# Each family gives a set, and the worst distribution in it. It may replace the values.


def kl(draw: Draw) -> tuple[Any, np.ndarray]:
    p = draw.tilt(-draw.slope * draw.values)
    return fd.KLBall(_divergence(p, draw.nominal)), p


def chi_square(draw: Draw) -> tuple[Any, np.ndarray]:
    p = draw.nominal * np.maximum(draw.nominal @ draw.values + 1 / draw.slope - draw.values, 0)
    p /= p.sum()
    return fd.ChiSquareBall(np.sum((p - draw.nominal) ** 2 / draw.nominal)), p


def total_variation(draw: Draw) -> tuple[Any, np.ndarray]:
    taken = draw.nominal * (draw.values > draw.random.random())
    p = draw.nominal - taken + taken.sum() * (np.arange(draw.size) == draw.values.argmin())
    return fd.TotalVariationBall(taken.sum()), p


def _transport(draw: Draw, cost: np.ndarray) -> tuple[float, np.ndarray]:
    targets = np.argmin(draw.values + cost / draw.slope, axis=1)
    return draw.nominal @ cost[np.arange(draw.size), targets], np.bincount(targets, draw.nominal, draw.size)


def wasserstein(draw: Draw) -> tuple[Any, np.ndarray]:
    place, unit = draw.feature(), draw.unit()
    cost = np.abs(place[:, None] - place) ** draw.random.choice([1, 2])
    cost[(draw.random.random(cost.shape) < 0.1) & (cost > 0)] = draw.random.choice([1e12, np.inf])
    radius, p = _transport(draw, cost)
    ball = fd.WassersteinBall(unit * radius, cost=unit * cost)
    return (ball & fd.Moment(lambda _: place, upper=2) if draw.random.random() < 0.5 else ball), p


def wasserstein_on_values(draw: Draw) -> tuple[Any, np.ndarray]:
    share = draw.random.random()
    p = (1 - share) * draw.nominal + share * (np.arange(draw.size) == draw.values.argmin())
    return lambda unit: fd.WassersteinBall(unit * share * draw.nominal @ draw.values), p


def _clipped(draw: Draw, ratio: Callable[[float], np.ndarray], lower: float, upper: float) -> np.ndarray:
    level = brentq(lambda at: draw.nominal @ np.clip(ratio(at), lower, upper) - 1, -50, 50, xtol=1e-15)
    return draw.nominal * np.clip(ratio(level), lower, upper)


def ratio(draw: Draw) -> tuple[Any, np.ndarray]:
    lower, upper, order = draw.random.choice([0, 0.5]), 1 + draw.slope, np.argsort(draw.values)
    filled = np.minimum(np.cumsum((upper - lower) * draw.nominal[order]), 1 - lower)
    return fd.RatioBound(lower=lower, upper=upper), lower * draw.nominal + np.diff(filled, prepend=0)[
        order.argsort()
    ]


def kl_and_ratio(draw: Draw) -> tuple[Any, np.ndarray]:
    p = _clipped(draw, lambda level: np.exp(level - draw.slope * draw.values), 0.5, 3)
    return fd.KLBall(_divergence(p, draw.nominal)) & fd.RatioBound(lower=0.5, upper=3), p


def kl_and_groups(draw: Draw) -> tuple[Any, np.ndarray]:
    group = np.arange(draw.size) % 3
    means = np.bincount(group, draw.nominal * draw.values) / np.bincount(group, draw.nominal)
    p = draw.tilt(-draw.slope * means[group])
    return fd.KLBall(_divergence(p, draw.nominal)) & fd.GroupShift("group"), p


def _limit(draw: Draw, feature: np.ndarray, p: np.ndarray, price: float) -> tuple[np.ndarray, str, float]:
    """A feature in other units, and the limit on its mean that binds at p with a price of this sign."""
    feature = draw.unit() * (feature + draw.random.choice([0, 1000]))
    side = "equals" if draw.random.random() < 0.3 else "upper" if price > 0 else "lower"
    return feature, side, feature.min() + p @ (feature - feature.min())


def _moment(feature: np.ndarray, side: str, bound: float) -> fd.Moment:
    return fd.Moment(lambda _: feature, **{side: bound})


def kl_and_moments(draw: Draw) -> tuple[Any, np.ndarray]:
    """If the features could fix the mean of the values, the set might be one point, and empty after rounding."""
    while (
        np.linalg.matrix_rank(
            [np.ones(draw.size), draw.values, *(features := [draw.feature(), draw.feature()])]
        )
        < 4
    ):
        draw.values = draw.feature()
    prices = 2 * draw.random.normal(size=2)
    p = draw.tilt(-draw.slope * draw.values - prices @ features)
    first, second = (_moment(*_limit(draw, *each)) for each in zip(features, [p, p], prices, strict=True))
    return fd.KLBall(_divergence(p, draw.nominal)) & first & second, p


def _tail_bound(draw: Draw) -> tuple[list[tuple[np.ndarray, str, float]], np.ndarray]:
    """Markov's or Cantelli's bound on P(x ≥ 3), on a grid that reaches up to 1e5."""
    x = np.r_[0, 0.5, 3, 1, 2, np.geomspace(4, 10 ** draw.random.uniform(1, 5), 50)][: draw.size]
    draw.values, unit, p = 1.0 * (x < 3), draw.unit(3), np.zeros(draw.size)
    if draw.random.random() < 0.5:
        power, p[2] = draw.random.integers(1, 5), draw.random.uniform(0.01, 0.9)
        p[0] = 1 - p[2]
        return [((unit * x) ** power, "upper", p[2] * (3 * unit) ** power)], p
    p[[1, 2]] = 0.8, 0.2
    return [(unit * x, "equals", unit), ((unit * x) ** 2, "upper", 2 * unit**2)], p


def moments(draw: Draw) -> tuple[Any, np.ndarray]:
    limits, p = _tail_bound(draw)
    allowed = fd.KLBall(1000) if draw.random.random() < 0.5 else fd.Moment("group", lower=-np.inf)
    for limit in limits:
        allowed &= _moment(*limit)
    return allowed, p


def written_moments(draw: Draw) -> tuple[Any, np.ndarray]:
    (limits, p), row = _tail_bound(draw), draw.unit()

    def build(q: Any) -> list[Any]:
        sides = [(row * feature @ q, side, row * bound) for feature, side, bound in limits]
        return [mean == bound if side == "equals" else mean <= bound for mean, side, bound in sides]

    return draw.written(build), p


def written_kl(draw: Draw) -> tuple[Any, np.ndarray]:
    p, row, cone, nominal = draw.tilt(-draw.slope * draw.values), draw.unit(), draw.unit(), draw.nominal
    divergence = [
        lambda q: cp.sum(cp.rel_entr(q, nominal)),
        lambda q: cp.sum(cp.rel_entr(cone * q, cone * nominal)) / cone,
        lambda q: cp.sum(cp.kl_div(q, nominal)),
        lambda q: -cp.sum(cp.entr(q)) - np.log(nominal) @ q,
    ][draw.random.integers(4)]
    return draw.written(lambda q: [row * divergence(q) <= row * _divergence(p, nominal)]), p


def written_reverse_kl(draw: Draw) -> tuple[Any, np.ndarray]:
    p, row, cone, nominal = (
        draw.tilt(-np.log1p(draw.slope * draw.values)),
        draw.unit(),
        draw.unit(),
        draw.nominal,
    )
    divergence = [
        lambda q: cp.sum(cp.rel_entr(nominal, q)),
        lambda q: cp.sum(cp.rel_entr(cone * nominal, cone * q)) / cone,
        lambda q: nominal @ (np.log(cone * nominal) - cp.log(cone * q)),
    ][draw.random.integers(3)]
    return draw.written(lambda q: [row * divergence(q) <= row * _divergence(nominal, p)]), p


def written_sinkhorn(draw: Draw) -> tuple[Any, np.ndarray]:
    place, blur, row, unit = draw.feature(), draw.random.uniform(0.05, 1), draw.unit(), draw.unit()
    cost, product = np.abs(place[:, None] - place), np.outer(draw.nominal, np.full(draw.size, 1 / draw.size))
    best = draw.nominal[:, None] * softmax(-(draw.slope * draw.values + cost) / blur, axis=1)
    radius = np.sum(best * cost) + blur * _divergence(best, product)

    def build(q: Any) -> list[Any]:
        plan = cp.Variable(cost.shape, nonneg=True)
        spent = cp.sum(cp.multiply(cost, plan)) + blur * cp.sum(cp.rel_entr(plan, unit * product))
        margins = [cp.sum(plan, axis=1) == unit * draw.nominal, cp.sum(plan, axis=0) == unit * q]
        return [*margins, row * spent <= row * unit * radius]

    return draw.written(build), best.sum(axis=0)


def written_mean_covariance(draw: Draw) -> tuple[Any, np.ndarray]:
    """Delage and Ye's set: the mean in an ellipsoid, and the second moment below a matrix."""
    random, row = draw.random, draw.unit()
    x, p = random.normal(size=(draw.size, 2)), random.dirichlet(np.ones(draw.size))
    p[3:] *= random.random(draw.size - 3) < 0.5
    p /= p.sum()
    mean, direction = p @ x, random.normal(size=2)
    across = np.array([direction[1], -direction[0]])
    values = (p == 0) * random.random(draw.size) - (x @ direction) ** 2 - x @ mean
    draw.values = (values - values.min()) / np.ptp(values)
    units = np.array([draw.unit(6), draw.unit(6)])
    x, limit = x * units, ((x.T * p) @ x + np.outer(across, across)) * np.outer(units, units)

    def build(q: Any) -> list[Any]:
        second = x.T @ cp.diag(q) @ x
        return [cp.quad_form(x.T @ q, np.diag(units**-2)) <= mean @ mean, row * (limit - second) >> 0]

    return draw.written(build), p


def written_squares(draw: Draw) -> tuple[Any, np.ndarray]:
    step, cone, nominal = draw.slope * draw.values / 30, draw.unit(), draw.nominal
    p = _clipped(draw, lambda level: (nominal - step + level) / nominal, 0, np.inf)
    radius, is_squared = cone * np.linalg.norm(p - nominal), draw.random.random() < 0.5

    def build(q: Any) -> list[Any]:
        change = cone * (q - nominal)
        return [cp.sum_squares(change) <= radius**2 if is_squared else cp.norm(change) <= radius]

    return draw.written(build), p


def _powered(draw: Draw) -> tuple[float, Callable[[float], np.ndarray]]:
    """A power, and the ratios (1 + (k − 1) s)^(1 / (k − 1)) that meet its optimality conditions at a level."""
    power = float(draw.random.choice([-2, 0, 0.5, 0.999, 1.001, 3, draw.random.uniform(-4, 6)]))
    base = np.maximum(1 - (power - 1) * draw.slope * draw.values, 0)
    return power, lambda level: np.exp(level) * base ** (1 / (power - 1))


def _cressie_read_ball(p: np.ndarray, q: np.ndarray, power: float) -> fd.CressieReadBall:
    """The ball that has p on its edge. A p that is close to q needs many digits."""
    with mp.workdps(100):
        p_exact, q_exact = ([mp.mpf(each) / mp.fsum(mass) for each in mass] for mass in (p, q))
        k = mp.mpf(power or "1e-30")
        total = mp.fsum(a**k * b ** (1 - k) for a, b in zip(p_exact, q_exact, strict=True))
        return fd.CressieReadBall(max(float((total - 1) / (k * (k - 1))), 0), power=power)


def cressie_read(draw: Draw) -> tuple[Any, np.ndarray]:
    power, ratio = _powered(draw)
    p = draw.nominal * ratio(0) / (draw.nominal @ ratio(0))
    return _cressie_read_ball(p, draw.nominal, power), p


def cressie_read_and_ratio(draw: Draw) -> tuple[Any, np.ndarray]:
    """Above the power 1 the ratios can reach 0, so the slope is kept small enough for a level to exist."""
    draw.slope = min(draw.slope, 0.19)
    power, ratio = _powered(draw)
    p = _clipped(draw, ratio, 0.97, 1.03)
    return _cressie_read_ball(p, draw.nominal, power) & fd.RatioBound(lower=0.97, upper=1.03), p


def labelled_ratio(draw: Draw) -> tuple[Any, np.ndarray]:
    """Atoms below a level are at their upper bound, and the others at their lower one."""
    p = draw.tilt(draw.random.normal(size=draw.size))
    is_low = draw.values < draw.random.random()
    lower = p / draw.nominal * np.where(is_low, draw.random.random(draw.size), 1)
    upper = p / draw.nominal / np.where(is_low, 1, draw.random.random(draw.size))
    return fd.RatioBound(lower=xr.DataArray(lower, dims="atom"), upper=xr.DataArray(upper, dims="atom")), p


def own_ball(draw: Draw) -> tuple[Any, np.ndarray]:
    step, unit, nominal = draw.slope * draw.values / 30, draw.unit(), draw.nominal
    p = _clipped(draw, lambda level: (nominal - step + level) / nominal, 0, np.inf)

    class Euclid(fd.Ball):
        def distance(self, q: Any, support: Any) -> Any:
            return unit * cp.norm(q - support.nominal)

    return Euclid(unit * np.linalg.norm(p - nominal)), p


FAMILIES = {
    "KLBall": kl,
    "ChiSquareBall": chi_square,
    "TotalVariationBall": total_variation,
    "WassersteinBall on the values": wasserstein_on_values,
    "WassersteinBall with a cost": wasserstein,
    "RatioBound": ratio,
    "KLBall & RatioBound": kl_and_ratio,
    "KLBall & GroupShift": kl_and_groups,
    "KLBall & Moment & Moment": kl_and_moments,
    "Moment, on a wide grid": moments,
    "moments by hand": written_moments,
    "KL by hand": written_kl,
    "reverse KL by hand": written_reverse_kl,
    "Sinkhorn by hand": written_sinkhorn,
    "mean and covariance by hand": written_mean_covariance,
    "squares by hand": written_squares,
    "CressieReadBall": cressie_read,
    "CressieReadBall & RatioBound": cressie_read_and_ratio,
    "RatioBound by atom": labelled_ratio,
    "a subclass of Ball": own_ball,
}
# Some families have a variable for every pair of atoms, and two moments would fix a distribution on three.
_SIZES = dict.fromkeys([wasserstein, wasserstein_on_values, written_sinkhorn], (3, 5, 12)) | {
    kl_and_moments: (5, 12, 50)
}


@dataclass(frozen=True)
class Known:
    """The arguments of ``worst_case``, and its true value."""

    values: xr.DataArray
    uncertainty_set: Any
    options: dict[str, Any]
    truth: float


def known_problem(family: str, seed: int) -> Known:
    """One problem of a family, with its values in other units and perhaps as losses."""
    random = np.random.default_rng([seed, list(FAMILIES).index(family)])
    draw = Draw(random, _SIZES.get(FAMILIES[family], (3, 5, 12, 50)))
    allowed, worst = FAMILIES[family](draw)
    unit, offset, sign = draw.unit(), random.choice([0, -0.5, 1000]), random.choice([1, -1])
    values = sign * unit * (draw.values + offset)
    labelled = xr.DataArray(values, {"group": ("atom", np.arange(draw.size) % 3)}, "atom")
    options = {"nominal": draw.nominal * draw.unit(), "higher_is_better": bool(sign > 0)}
    truth = sign * unit * (worst @ draw.values + offset)
    return Known(labelled, allowed(unit) if callable(allowed) else allowed, options, truth)


@dataclass(frozen=True)
class Outcome:
    """``wrong`` means a value, a certified end or a proved bound that is wrong with no warning."""

    certified: bool
    proved: bool
    wrong: bool


def outcome(known: Known) -> Outcome:
    """What ``worst_case`` and ``certify`` make of a problem."""
    arguments, span = (known.values, known.uncertainty_set), np.ptp(known.values.values)
    try:
        with warnings.catch_warnings(record=True, action="ignore", category=fd.AccuracyWarning):
            result, proof = (
                fd.worst_case(*arguments, **known.options),
                fd.certify(*arguments, **known.options),
            )
    except fd.EmptySetError:
        return Outcome(False, False, True)
    sign = 1 if known.options["higher_is_better"] else -1
    value, primal, dual = (
        sign * (each.item() - known.truth) / span
        for each in (result.value, proof.primal_value, proof.dual_value)
    )
    certified, proved = proof.certified.item(), proof.proved.item()
    wrong = (
        ("warnings" not in result.attrs and not abs(value) <= 2e-6)
        or (certified and not max(abs(primal), abs(dual)) <= 2e-6)
        or (proved and dual > 1e-8)
    )
    return Outcome(certified, certified and proved, wrong)
