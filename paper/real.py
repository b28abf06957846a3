"""Figures 1b, 1c and 1f, and the two experiments beyond the paper."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import fdro_cvx as fd
from fdro_cvx import baselines
from fdro_cvx.datasets import load_scene, load_voting

from .methods import (
    FITTED,
    IS,
    RADII,
    SMALL_RADIUS,
    TAYLOR,
    Effort,
    Fits,
    Row,
    all_fits,
    factored_fits,
    rows_of,
)

# The KL divergence of the test's shares of the two groups from the training set's.
SCENE_SHIFT = 0.654
SCENE_RADII = (0.001, 0.01, 0.1, 0.3, SCENE_SHIFT, 1.0, 2.0)
REWARD_RADII = (0.0001, 0.001, 0.01, 0.1, 0.3)
BY_REWARD_RADIUS = ", by reward radius"
GROUP_SHIFT, EVEN_IS, EVEN_FITTED = (
    "KLBall & GroupShift",
    "reweighted, importance sampling",
    "reweighted, fitted",
)

VOTING_RADIUS = 0.3
MAILING_RADII = (0.0, 0.1, 0.3, 1.0)
MAILING = "Factored DRO"
_PRIMARIES = ["p2000", "p2002", "p2004"]
_BUDGET = fd.Budget({"Neighbors": 1}, 0.25)


def _group_fits(frame: pd.DataFrame, log: fd.BanditLog, softmax: fd.Softmax, radii: list[float]) -> Fits:
    """A ball on the two groups' shares alone, and plain reweighting of the groups to a half each."""
    groups = fd.KLBall(radii) & fd.GroupShift("group")
    yield from factored_fits(GROUP_SHIFT, log, softmax, radii, context_set=groups)
    frame = frame.assign(even=1 / frame.groupby("group")["group"].transform("size"))
    roles = {role: role for role in ("action", "reward", "propensity")}
    even = fd.BanditLog(frame, context=log.context, weight="even", **roles)
    yield EVEN_IS, 0.0, baselines.learn_policy(even, softmax, method=baselines.ImportanceSampling())
    yield (
        EVEN_FITTED,
        0.0,
        fd.learn_policy(even, softmax, context_set=fd.KLBall(0), reward_set=fd.KLBall(SMALL_RADIUS)),
    )


def scene(effort: Effort, seed: int, path: Path) -> Iterator[Row]:
    """Figures 1b and 1f, and the shift of groups. Only the reward model sees the group."""
    train, test = load_scene(path, seed=seed)
    log, softmax = train.log(seed=seed), effort.softmax(["x1", "x2", "x3"])
    radii, reward_radii = effort.radii(SCENE_RADII, SCENE_SHIFT), effort.radii(REWARD_RADII, SMALL_RADIUS)
    fits = [*all_fits(log, softmax, radii), *_group_fits(train.sample(seed=seed), log, softmax, radii)]
    for name, model in ((TAYLOR, "taylor"), (FITTED, "fitted")):
        options = {"context_set": fd.KLBall(SCENE_SHIFT), "reward_model": model}
        fits += factored_fits(name + BY_REWARD_RADIUS, log, softmax, reward_radii, "reward", **options)
    for method, radius, fit in fits:
        yield from rows_of(method, radius, {"train": train.true_value(fit), "test": test.true_value(fit)})


def _importance_terms(log: fd.BanditLog, fit: xr.Dataset) -> np.ndarray:
    """Each row's term in the importance-sampling estimate."""
    rows, policy = log._data.rows, fd.action_probabilities(fit, log._data.contexts.frame()).values
    return policy[rows.context, rows.action] * (rows.reward - log._data.cost[rows.action]) / rows.propensity


def voting(effort: Effort, seed: int, path: Path) -> Iterator[Row]:
    """Figure 1c. All runs share the test households, so "test error" is their noise in a gain over IS."""
    train, test = load_voting(path, seed=seed)
    fits = list(all_fits(train, effort.softmax(), effort.radii(RADII, VOTING_RADIUS)))
    reference = next(_importance_terms(test, fit) for method, _, fit in fits if method == IS)
    for method, radius, fit in fits:
        terms = _importance_terms(test, fit)
        error = (terms - reference).std(ddof=1) / np.sqrt(len(terms))
        values = {"train": _importance_terms(train, fit).mean(), "test": terms.mean(), "test error": error}
        yield from rows_of(method, radius, values)


@cache
def _voters(path: Path) -> pd.DataFrame:
    """The voters who got the Neighbors letter or none, with their households numbered from 0."""
    voters = pd.read_csv(path, usecols=[*_PRIMARIES, "treatment", "voted", "hh_id"], skipinitialspace=True)
    voters = voters[voters["treatment"].isin(["Control", "Neighbors"])]
    answers = {name: voters[name].str.lower().eq("yes").astype(int) for name in [*_PRIMARIES, "voted"]}
    return voters.assign(**answers, hh_id=pd.factorize(voters["hh_id"])[0]).astype({"treatment": "category"})


def _counted(voters: pd.DataFrame) -> fd.BanditLog:
    counts = voters.groupby([*_PRIMARIES, "treatment", "voted"], observed=True)["n"].sum().reset_index()
    return fd.BanditLog(counts, context=_PRIMARIES, action="treatment", reward="voted", count="n")


def _turnout(log: fd.BanditLog, fit: xr.Dataset) -> pd.Series:
    """Turnout and the share mailed, by the number of the three primaries that a voter took part in."""
    found = fd.evaluate_policy(log, fit, context_set=fd.KLBall(0), reward_set=fd.KLBall(0))
    share, record = found.nominal_context_probability, sum(found[name] for name in _PRIMARIES)
    groups = {"everybody": record >= 0} | {f"{count} of 3": record == count for count in range(4)}
    measures = {"turnout": found.context_value, "mailed": found.policy.sel(action="Neighbors")}
    return pd.Series(
        {
            f"{measure}, {group}": values.weighted(share * members).mean().item()
            for measure, values in measures.items()
            for group, members in groups.items()
        }
    )


def mailing(effort: Effort, seed: int, path: Path) -> Iterator[Row]:
    """Voting with a quarter mailed at most. A run is a bootstrap sample of households, cross-fitted."""
    voters, random = _voters(path), np.random.default_rng(seed)
    household, folds = voters["hh_id"].to_numpy(), 2 if effort.quick else 5
    households, radii = household.max() + 1, effort.radii(MAILING_RADII, VOTING_RADIUS)
    copies = np.bincount(random.integers(households, size=households), minlength=households)
    voters = voters.assign(n=copies[household], fold=random.integers(folds, size=households)[household])
    turnout = dict.fromkeys(radii, 0.0)
    for fold in range(folds):
        train, test = _counted(voters[voters["fold"] != fold]), _counted(voters[voters["fold"] == fold])
        for _, radius, fit in factored_fits(MAILING, train, fd.Table(), radii, constraints=_BUDGET):
            turnout[radius] += _turnout(test, fit) / folds
    for radius, values in turnout.items():
        yield from rows_of(MAILING, radius, values.to_dict())
