"""What a log can support.

The figures say how many rows stand behind each pair, where a reward set saturates, and how well the reward
model predicts held-out rows. `findings` reads those figures, and says in a few sentences what is amiss.
"""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from .._core.arrays import Array, Floats
from .._core.checks import percent
from .._core.descriptions import MISMATCH_ATTR, UNTRIED_REGIONS_ATTR
from .._data.frames import counted
from .._data.log import LogData
from .._data.rows import Rows, in_folds
from .._rewards.empirical import action_means
from .._rewards.logging_policy import action_frequencies
from .._rewards.model import Rewards
from .._rewards.warnings import OVERLAP_REMEDY, THIN_ROWS, UNTRIED_SHARE, saturated_pairs
from .._sets.base import UncertaintySet

_FOLDS = 5
_LEAST_ROWS = 20
# Past this many rows, one fold measures the error well enough.
_MANY_ROWS = 2_000

# Below this many rows with other than the usual reward, an action's mean is not known to a fifth of itself.
FEW_EVENTS = 25
# From this share of the decisions on thin or unlogged pairs, nothing can be concluded.
THIN_SHARE = 0.25
_FEW_ROWS = 100


def saturation_radius(rewards: Rewards) -> Floats:
    """−log P(the pair's worst reward): the KL radius from which Q is that reward. NaN without an estimate."""
    radius = np.full(rewards.layout.shape, np.nan)
    if not rewards.has_distribution:
        return radius
    for block in rewards.blocks(whole_support=False):
        if not block.unlogged:
            batch = block.supports.batch
            worst = batch.min(np.where(batch.nominal > 0, batch.values, np.inf))
            chance = batch.mean((batch.values == batch.repeat(worst)).astype(float))
            radius.flat[block.pairs] = np.where(chance < 1 - 1e-12, -np.log(chance), 0.0)
    return radius


def informative_rows(log: LogData) -> Floats:
    """Each action's rows whose reward is not the log's most common one, such as its clicks."""
    rows = log.rows
    batch = log.cells.rewards
    mass = batch.nominal * batch.repeat(log.cells.mass.ravel()[log.cells.logged])
    values, index = np.unique(batch.values, return_inverse=True)
    usual = values[np.bincount(index, mass).argmax()]
    return np.bincount(rows.action, rows.counts * (rows.reward != usual), len(log.actions)).astype(float)


def policy_effective_rows(log: LogData, rewards: Rewards, policy: Floats) -> float:
    """Kish's effective number of rows under the importance weights π / π0."""
    rows = log.rows
    cells = log.cells
    if rows.propensity is not None:
        logged = rows.propensity
    elif not rewards.pools_contexts:
        logged = rewards.logging_policy[rows.context, rows.action]
    else:
        # Fitting the logging policy would take one more model for each action.
        logged = action_frequencies(cells.mass.sum(axis=0, keepdims=True))[0, rows.action]
    return rows.effective_rows(policy[rows.context, rows.action] / logged)


def thin_shares(rewards: Rewards, use: Floats) -> dict[str, Any]:
    """The variables for the shares of decisions on unlogged and on thin pairs. ``use`` is each pair's share.

    Under a model, a pair counts as unlogged if its action was never tried on similar people.
    """
    evidence = np.broadcast_to(np.asarray(rewards.evidence), use.shape)
    if rewards.overlap is not None:
        evidence = np.where(rewards.overlap.untried, 0.0, evidence)
    thin = (evidence > 0) & (evidence < THIN_ROWS - 1e-9)
    return {"unlogged_share": ((), use[evidence == 0].sum()), "thin_share": ((), use[thin].sum())}


def model_attrs(rewards: Rewards, use: Floats) -> dict[str, str]:
    """The attributes that say for whom a model can only guess, and how it disagrees with the log, if it does."""
    attrs = {MISMATCH_ATTR: rewards.mismatch} if rewards.mismatch else {}
    if rewards.overlap is not None and use[rewards.overlap.untried].sum() >= UNTRIED_SHARE:
        attrs[UNTRIED_REGIONS_ATTR] = rewards.overlap.in_words(use)
    return attrs


def saturation(rewards: Rewards, reward_set: UncertaintySet) -> Array:
    """Whether the set lowers a pair's Q all the way to its worst reward, as (step, context, action)."""
    layer = rewards.worst(reward_set)
    return saturated_pairs(layer, reward_set) & (layer.q < layer.nominal_q)


def _errors(train: Rows, test: Rows, rewards: Rewards) -> Floats:
    """The held-out mass, and the squared errors of the model and of each action's mean."""
    plain = action_means(train, len(rewards.layout.actions))
    expected = rewards.held_out_means(train, test)
    squares = (test.mass @ (test.reward - guess) ** 2 for guess in (expected, plain[test.action]))
    return np.array([test.mass.sum(), *squares])


def held_out_fit(log: LogData, rewards: Rewards) -> tuple[float, float]:
    """The root mean square error, and the share of the error of each action's mean that the model removes.

    Both are NaN for a tiny log, and for a model that has no distribution. Under the empirical
    model, a pair whose rows are all held out gets its action's mean.
    """
    count = log.rows.counts
    sums = np.zeros(3)
    if count.sum() < _LEAST_ROWS or not rewards.has_distribution:
        return np.nan, np.nan
    rows = in_folds(log.rows, _FOLDS, np.random.default_rng(0))
    for number in range(_FOLDS if count.sum() < _MANY_ROWS else 1):
        train = rows.without_fold(number)
        test = rows.in_fold(number)
        if len(train) and len(test):
            sums += _errors(train, test, rewards)
    if not sums[0]:
        return np.nan, np.nan
    return float(np.sqrt(sums[1] / sums[0])), float(1 - sums[1] / sums[2]) if sums[2] else np.nan


class Finding(NamedTuple):
    """One problem with a log, in words. With ``is_too_thin``, the log supports no conclusion at all."""

    text: str
    is_too_thin: bool = False


def _too_thin(diagnosis: xr.Dataset) -> Finding | None:
    events = diagnosis["informative_rows"].values
    use = diagnosis["decision_share"].sum("context").values
    if not events.any():
        return Finding(
            "Every row has the same reward, so the log cannot tell the actions apart.", is_too_thin=True
        )
    if use @ (events < FEW_EVENTS) < 0.5:
        return None
    typical = np.median(events[use >= use.max() / 10])
    return Finding(
        f"The data is too thin to tell the actions apart: a typical action has {counted(typical, 'row')} "
        f"with other than the most common reward ({events.sum():,.0f} in the whole log). Collect more data, "
        "or merge actions.",
        is_too_thin=True,
    )


def _overlap(diagnosis: xr.Dataset) -> Finding | None:
    unlogged = diagnosis["unlogged_share"].item()
    thin = diagnosis["thin_share"].item()
    if unlogged + thin < 0.01:
        return None
    whose = "the policy's" if "policy_effective_rows" in diagnosis else "all possible"
    is_too_thin = unlogged + thin >= THIN_SHARE
    if regions := diagnosis.attrs.get(UNTRIED_REGIONS_ATTR):
        return Finding(
            f"{percent(unlogged + thin)} of {whose} decisions rest on no similar rows: the log all but never has "
            f"{regions}. {OVERLAP_REMEDY}",
            is_too_thin,
        )
    verdict = "The data is too thin for these contexts: " if is_too_thin else ""
    none = f" ({percent(unlogged)} on none)" if unlogged else ""
    return Finding(
        f"{verdict}{percent(unlogged + thin)} of {whose} decisions rest on fewer than {THIN_ROWS} rows"
        f"{none}. Use fewer or coarser context columns.",
        is_too_thin,
    )


def _effective(diagnosis: xr.Dataset) -> Finding | None:
    total = float(diagnosis["sample_size"].sum())
    weighted = diagnosis.get("policy_effective_rows")
    rows = (diagnosis["effective_rows"] if weighted is None else weighted).item()
    if rows >= _FEW_ROWS and rows >= total / 20:
        return None
    subject = "The log is" if weighted is None else "For this policy, the log is"
    if round(rows) == round(total):
        return Finding(f"The log has only {counted(total, 'row')}.", is_too_thin=True)
    return Finding(f"{subject} worth about {counted(rows, 'row')} of its {total:,.0f}.")


def _saturated(diagnosis: xr.Dataset) -> Finding | None:
    radius = diagnosis["saturation_radius"].values
    use = diagnosis["decision_share"].values
    if not (weight := use[radius > 0]).any():
        return None
    typical = np.quantile(radius[radius > 0], 0.5, weights=weight, method="inverted_cdf")
    tail = f"half of the pairs whose rewards vary fall to their worst reward at a KL radius of {typical:.2g}."
    if "saturated_share" not in diagnosis:
        return Finding(f"Keep the reward radius small: {tail}") if typical < 0.05 else None
    shares = diagnosis["saturated_share"]
    if (share := float(shares.max())) < 0.1 * weight.sum():
        return None
    where = "At its largest radius the" if shares.ndim else "The"
    return Finding(f"{where} reward set saturates {percent(share)} of the decisions: {tail}")


def _overfitted(diagnosis: xr.Dataset) -> Finding | None:
    if not (r2 := diagnosis["held_out_r2"].item()) < -0.02:
        return None
    remedy = "Use fewer context columns" + (
        ", or reward_model='fitted'." if diagnosis.attrs["reward_model"] == "empirical" else "."
    )
    return Finding(
        f"On held-out rows the reward model predicts worse than each action's plain mean (R² = {r2:.2f}), so "
        f"its differences between contexts are mostly noise. {remedy}"
    )


def _mismatched(diagnosis: xr.Dataset) -> Finding | None:
    return Finding(diagnosis.attrs[MISMATCH_ATTR]) if MISMATCH_ATTR in diagnosis.attrs else None


def findings(diagnosis: xr.Dataset) -> list[Finding]:
    """What is amiss in a result of :func:`diagnose`, gravest first. A sound log has no findings."""
    checks = (_too_thin, _overlap, _mismatched, _effective, _saturated, _overfitted)
    return [finding for check in checks if (finding := check(diagnosis))]
