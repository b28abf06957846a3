"""Does check_solution give the right verdict? Run ``python -m benchmarks.verdicts``.

Each seeded problem is solved here with no code of the package: a divergence ball in 40 digits from its optimality
conditions, a polyhedral set by SciPy's simplex method, and a Euclidean ball in closed form. That gives a right
distribution, multiplier and value. The wrong answers are made from those, by margins that are known in advance.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import cvxpy as cp
import mpmath
import numpy as np
import xarray as xr
from scipy.optimize import linprog

import fdro_cvx as fd

# A wrong answer misses by at least this share of the range, which is twenty times the default tolerance.
MARGIN = 2e-5


@dataclass
class Known:
    """A set that holds the nominal, with its worst distribution and a best multiplier for values on [0, 1].

    ``dual`` is the dual function, for a set with one ball.
    """

    uncertainty_set: object
    probability: np.ndarray
    multiplier: float | None = None
    dual: Callable[[float], float] | None = None


def _root(rising, low, high):
    """Where a rising function crosses 0."""
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return (low + high) / 2


def _cressie_read(power, make, factor, values, nominal, random):
    """Choose a multiplier, find the p that minimises its Lagrangian, and let that p's divergence be the radius."""
    k = mpmath.mpf(power)
    held = np.flatnonzero(nominal)
    v = [mpmath.mpf(entry) for entry in values[held]]
    p0 = [mpmath.mpf(entry) for entry in nominal[held]]

    def ratio(excess):
        if k == 1:
            return mpmath.exp(excess)
        base = 1 + (k - 1) * excess
        return base ** (1 / (k - 1)) if base > 0 else 0 if k > 1 else mpmath.inf

    def phi(t):
        if k in (0, 1):
            return t * mpmath.log(t) - t + 1 if k else t - 1 - mpmath.log(t)
        return (t**k - k * t + k - 1) / (k * (k - 1))

    def minimiser(alpha):
        level = _root(lambda eta: mpmath.fdot(p0, [ratio((eta - x) / alpha) for x in v]) - 1, min(v), max(v))
        ratios = [ratio((level - x) / alpha) for x in v]
        p = np.zeros(len(values))
        p[held] = [float(mass * t) for mass, t in zip(p0, ratios, strict=True)]
        return p, float(mpmath.fdot(p0, map(phi, ratios)))

    def dual(multiplier):
        p, divergence = minimiser(multiplier / factor)
        return values @ p + multiplier / factor * (divergence - radius)

    alpha = 10 ** random.uniform(-0.7, 1)
    probability, radius = minimiser(alpha)
    return Known(make(radius / factor), probability, alpha * factor, dual)


def _transport(make, cost, values, nominal, radius, rows=(), limits=()):
    """The worst plan at a mean cost within the radius. ``rows`` @ p ≤ ``limits`` are further constraints."""
    size = len(values)
    arrivals = np.tile(np.eye(size), size)
    further = np.reshape(rows, (-1, size)) @ arrivals
    solve = partial(linprog, A_eq=np.kron(np.eye(size), np.ones(size)), b_eq=nominal, method="highs-ds")
    found = solve(values @ arrivals, np.vstack([cost.ravel(), further]), [radius, *limits])

    def dual(multiplier):
        return solve(values @ arrivals + multiplier * cost.ravel(), further, limits).fun - multiplier * radius

    return Known(make(radius), arrivals @ found.x, max(-found.ineqlin.marginals[0], 0.0), dual)


def _total_variation(values, nominal, random):
    radius = random.choice([0, random.uniform(0.02, 0.4), 1.5], p=[0.1, 0.8, 0.1])
    return _transport(fd.TotalVariationBall, 1 - np.eye(len(values)), values, nominal, radius)


def _wasserstein(values, nominal, random):
    points = random.normal(size=(len(values), 2))
    cost = np.linalg.norm(points[:, None] - points, axis=-1)
    return _transport(
        partial(fd.WassersteinBall, cost=cost), cost, values, nominal, random.uniform(0.02, 0.6)
    )


def _ball_and_ratio(values, nominal, random):
    def make(radius):
        return fd.TotalVariationBall(radius) & fd.RatioBound(upper=1.5)

    identity = np.eye(len(values))
    return _transport(make, 1 - identity, values, nominal, random.uniform(0.02, 0.2), identity, 1.5 * nominal)


def _linear(uncertainty_set, values, rows, limits):
    """The worst distribution with ``rows`` @ p ≤ ``limits``."""
    found = linprog(values, rows, limits, np.ones((1, len(values))), [1], method="highs-ds")
    return Known(uncertainty_set, found.x)


def _ratio(values, nominal, random):
    lower = random.uniform(0, 0.8)
    upper = random.uniform(1.2, 4)
    rows = np.vstack([np.eye(len(values)), -np.eye(len(values))])
    limits = np.append(upper * nominal, -lower * nominal)
    return _linear(fd.RatioBound(lower=lower, upper=upper), values, rows, limits)


def _moment(values, nominal, random):
    feature = random.normal(size=len(values)) - 2 * values
    upper = feature @ nominal + 0.1
    return _linear(fd.Moment(lambda _: feature, upper=upper), values, [feature], [upper])


def _constraints(values, nominal, random):
    """Linear constraints, of which one is written through an extra variable."""
    rows = random.normal(size=(2, len(values))) - values
    limits = rows @ nominal + 0.05

    def build(p, support):
        spare = cp.Variable(nonneg=True)
        return [rows[0] @ p <= limits[0], rows[1] @ p + spare == limits[1]]

    return _linear(fd.Constraints(build), values, rows, limits)


def _groups(values, nominal, random):
    """Alone, a shift of the groups puts all the mass on the worst of them."""
    group = np.arange(len(values)) % 2
    mixes = [nominal * (group == level) / (nominal @ (group == level)) for level in (0, 1)]
    return Known(fd.GroupShift("group"), min(mixes, key=lambda mix: values @ mix))


def _kl_and_moment(values, nominal, random):
    """A tilt by the values and a feature is the worst case at its own divergence and its own mean of the feature."""
    feature = random.normal(size=len(values))
    alpha = 10 ** random.uniform(-0.5, 0.5)
    held = nominal > 0

    def tilt(multiplier, price):
        weights = nominal * np.exp(-(values + price * feature) / multiplier)
        return weights / weights.sum()

    def divergence(p):
        return p[held] @ np.log(p[held] / nominal[held])

    def dual(multiplier):
        p = tilt(multiplier, _root(lambda price: mean - feature @ tilt(multiplier, price), -10, 10))
        return values @ p + multiplier * (divergence(p) - radius)

    mean = feature @ nominal
    probability = tilt(alpha, _root(lambda price: mean - feature @ tilt(alpha, price), -10, 10))
    radius = divergence(probability)
    return Known(fd.KLBall(radius) & fd.Moment(lambda _: feature, equals=mean), probability, alpha, dual)


class SquaredEuclid(fd.Ball):
    def distance(self, p, support):
        return cp.sum_squares(p - support.nominal)


def _own_ball(values, nominal, random):
    """The Lagrangian's minimiser is the projection of p0 − v / 2α on the simplex."""

    def minimiser(multiplier):
        point = nominal - values / (2 * multiplier)
        return np.maximum(point + _root(lambda shift: np.maximum(point + shift, 0).sum() - 1, -1, 100), 0)

    def dual(multiplier):
        p = minimiser(multiplier)
        return values @ p + multiplier * (np.sum((p - nominal) ** 2) - radius)

    alpha = 10 ** random.uniform(0, 1)
    radius = np.sum((minimiser(alpha) - nominal) ** 2)
    return Known(SquaredEuclid(radius), minimiser(alpha), alpha, dual)


def _saturated(values, nominal, random):
    """Past saturation, any distribution on the lowest values that the ball holds is a worst one."""
    lowest = values[nominal > 0].min()
    probability = nominal * (values == lowest) * random.uniform(1, 2, len(values))
    radius = 1 - np.log(nominal[nominal > 0].min())

    def dual(multiplier):
        return -multiplier * (np.log(nominal @ np.exp(-values / multiplier)) + radius)

    return Known(fd.KLBall(radius), probability / probability.sum(), 0.0, dual)


def _no_shift(values, nominal, random):
    def dual(multiplier):
        return -multiplier * np.log(nominal @ np.exp(-values / multiplier))

    return Known(fd.KLBall(0), nominal, np.inf, dual)


FAMILIES = {
    "KL": partial(_cressie_read, 1, fd.KLBall, 1),
    "KL, radius 0": _no_shift,
    "KL, saturated": _saturated,
    "chi-square": partial(_cressie_read, 2, fd.ChiSquareBall, 0.5),
    **{
        f"Cressie-Read {power}": partial(_cressie_read, power, partial(fd.CressieReadBall, power=power), 1)
        for power in (-1, 0, 0.5, 3)
    },
    "total variation": _total_variation,
    "Wasserstein": _wasserstein,
    "RatioBound": _ratio,
    "Moment": _moment,
    "GroupShift": _groups,
    "Constraints": _constraints,
    "user's ball": _own_ball,
    "KL & Moment": _kl_and_moment,
    "total variation & RatioBound": _ball_and_ratio,
}


@dataclass
class Case:
    """A problem in awkward units. The user's values are ``sign`` × ``unit`` × (those on [0, 1] + ``offset``)."""

    values: np.ndarray
    nominal: np.ndarray
    known: Known
    sign: float
    unit: float
    offset: float

    def in_units(self, mean):
        return self.sign * self.unit * (mean + self.offset)

    def arguments(self) -> dict:
        group = ("outcome", np.arange(len(self.values)) % 2)
        return {
            "values": xr.DataArray(self.in_units(self.values), dims="outcome", coords={"group": group}),
            "uncertainty_set": self.known.uncertainty_set,
            "nominal": self.nominal,
            "higher_is_better": self.sign > 0,
        }


def make_case(family: str, seed: int, plain_units: bool = False) -> Case:
    """A problem of 5 to 11 atoms. Half have tied values, and half an atom with no nominal mass."""
    random = np.random.default_rng([seed, *family.encode()])
    size = random.integers(5, 12)
    values = np.append([0, 1], random.uniform(size=size - 2))
    values = (3 * values).round() / 3 if random.random() < 0.5 else values
    nominal = random.dirichlet(np.full(size, 2.0))
    nominal[-1] *= random.random() < 0.5
    nominal /= nominal.sum()
    with mpmath.workdps(40):
        known = FAMILIES[family](values, nominal, random)
    unit = 1.0 if plain_units else random.choice([1e-9, 1, 1e12])
    offset = 0.0 if plain_units else random.choice([0, -0.5, 1e5])
    return Case(values, nominal, known, random.choice([-1.0, 1.0]), unit, offset)


def answers(case: Case, seed: int) -> Iterator[tuple[str, dict, dict]]:
    """Each kind of answer, its arguments, and what the verdict's variables must be."""
    known = case.known
    worst = known.probability
    value = case.values @ worst
    miss = MARGIN * 10 ** np.random.default_rng(seed).uniform(0, 3)
    right = {"probability": worst, "value": case.in_units(value)}
    expected = {"correct": True, "feasible": True, "value": value, "primal_value": value}
    if known.dual:
        right["multiplier"] = case.unit * known.multiplier
        expected["dual_value"] = value
    yield "right", right, expected
    yield "wrong value", {"value": case.in_units(value + miss * (-1) ** seed)}, {"correct": False}
    infeasible = {"correct": False, "feasible": False}
    yield "infeasible", {"probability": worst * (1 + miss)}, infeasible
    if (room := case.values @ case.nominal - value) > miss:
        # The set is convex and holds the nominal, and nothing in it lies beyond its worst case.
        step = (case.nominal - worst) * miss / room
        feasible = {"correct": False, "feasible": True, "primal_value": value + miss}
        yield "suboptimal", {"probability": worst + step}, feasible
    if value > miss:
        lowest = np.eye(len(worst))[0]
        beyond = worst + (lowest - worst) * miss / value
        yield "infeasible", {"probability": beyond}, infeasible
        # Mixed with a high value, it has the right mean. Only a smooth ball's worst case is known to be unique.
        if known.dual and 0 < known.multiplier < np.inf and "Cressie" in repr(known.uncertainty_set):
            ends = np.eye(len(worst))[0] * (1 - value) + np.eye(len(worst))[1] * value
            yield "infeasible", {"probability": 0.9 * worst + 0.1 * ends}, infeasible
    if known.dual:
        yield "negative multiplier", {"multiplier": -case.unit}, {"correct": False}
        for other in (
            (0.4 * known.multiplier, 3 * known.multiplier) if 0 < known.multiplier < np.inf else [0.7]
        ):
            with mpmath.workdps(40):
                bound = known.dual(other)
            # Where the dual function is flat, another multiplier is as good.
            if not 1e-9 < value - bound < MARGIN:
                is_tight = value - bound <= 1e-9
                kind = "right" if is_tight else "loose multiplier"
                yield kind, {"multiplier": case.unit * other}, {"correct": is_tight, "dual_value": bound}


def mistakes(case: Case, given: dict, expected: dict) -> list[str]:
    """The variables of the verdict that are not as expected. Numbers must agree to 1e-6 of the range."""
    verdict = fd.check_solution(**case.arguments(), **given)
    found = []
    for name, wanted in expected.items():
        if verdict[name].dtype == bool:
            agrees = verdict[name].item() == wanted
        else:
            agrees = abs(verdict[name].item() - case.in_units(wanted)) <= 1e-6 * case.unit
        found += [] if agrees else [f"{name} is {verdict[name].item()}: {verdict.attrs['in_words']}"]
    return found + ["undecided"] * ("warnings" in verdict.attrs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=20, help="for each family of sets")
    problems = parser.parse_args().problems
    start = time.process_time()
    tried = Counter()
    failed = Counter()
    for family in FAMILIES:
        for seed in range(problems):
            case = make_case(family, seed)
            for kind, given, expected in answers(case, seed):
                tried[kind] += 1
                if found := mistakes(case, given, expected):
                    failed[kind] += 1
                    print(f"{family}, seed {seed}, {kind}: {found}")
    for kind, count in tried.items():
        print(f"{kind:20} {count - failed[kind]:5,} of {count:,} verdicts are right")
    print(
        f"{len(FAMILIES) * problems} problems, {tried.total():,} answers, {time.process_time() - start:.0f} CPU s"
    )
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
