"""Simulated rewards, and their true worst cases by scalar duals that share no code with the package."""

import numpy as np
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

QUANTILES = (np.arange(20_000) + 0.5) / 20_000
AMOUNTS = np.array([1.0, 2, 3, 5, 10])
NOISES = {"normal": stats.norm(), "uniform": stats.uniform(-(3**0.5), 2 * 3**0.5), "skewed": stats.expon(-1)}


def true_worst(values, nominal, kind, size):
    """The smallest mean over a KL ball, a chi-square ball or a bound on the ratio."""
    values, nominal = np.asarray(values, float), np.broadcast_to(nominal, len(values))
    if kind == "ratio":
        order = np.argsort(values)
        return np.diff(np.minimum(np.cumsum(size * nominal[order]), 1), prepend=0) @ values[order]
    if size == 0 or np.ptp(values) < 1e-12:
        return nominal @ values

    def dual(x):
        if kind == "kl":
            return -np.exp(x) * (logsumexp(-values / np.exp(x), b=nominal) + size)
        level = values.min() + np.exp(x)
        return level - np.sqrt((1 + size) * nominal @ np.maximum(level - values, 0) ** 2)

    return -minimize_scalar(lambda x: -dual(x), bounds=(-25, 8), options={"xatol": 1e-9}).fun


def bernoulli_worst(means, kind, size):
    """The same for clicks, interpolated where there are many."""
    grid = np.unique(means) if np.size(means) < 400 else np.linspace(np.min(means), np.max(means), 200)
    return np.interp(means, grid, [true_worst([0, 1], [1 - p, p], kind, size) for p in grid])


def true_q(means, noise, spread, kind, size):
    """The worst and the best case of each pair."""
    if noise == "click":
        return bernoulli_worst(means, kind, size), 1 - bernoulli_worst(1 - means, kind, size)
    if noise == "purchase":
        atoms = np.append(0, AMOUNTS)
        q = [
            true_worst(atoms, [1 - p, *[p / len(AMOUNTS)] * len(AMOUNTS)], kind, size) for p in means.ravel()
        ]
        return np.reshape(q, means.shape), np.nan * means
    atoms = spread * NOISES[noise].ppf(QUANTILES)
    worst, best = (true_worst(sign * atoms, 1 / len(atoms), kind, size) for sign in (1, -1))
    return means + worst, means - best


def draw_rewards(means, noise, spread, random):
    if noise == "click":
        return (random.random(len(means)) < means).astype(float)
    if noise == "purchase":
        return (random.random(len(means)) < means) * random.choice(AMOUNTS, len(means))
    return means + spread * NOISES[noise].ppf(random.random(len(means)))
