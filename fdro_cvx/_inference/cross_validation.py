"""Cross-validation: learn without each fold in turn, and score each row by the policy that has not seen it.

Start with `held_out_result`, which splits the log into `Folds` and runs a learning `Procedure` on each.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core import limits
from .._core.arrays import Array, Floats, Integers, totals
from .._core.checks import column_name, listed, percent, shown, whole_number
from .._core.errors import AccuracyWarning, CoverageWarning, recorded_warnings, warn
from .._core.progress import progress
from .._data.codes import numbered
from .._data.contexts import Contexts
from .._data.log import LogData
from .._data.rows import Rows, in_folds
from .._factored import context_values
from .._policies.budget import check_constraints
from .._policies.given import policy_name
from .._policies.layers import Layers, Shift
from .._policies.results import BOTH_SWEEPS, ResultBuilder
from .._policies.rule import Rule, check_policy_class
from .._rewards.model import Rewards
from .._rewards.registry import chosen_model, rewards_of, unchecked_rewards
from .._rewards.warnings import warn_of_no_overlap, warn_of_saturation
from .._worst_case.problem import NO_SHIFT, SetAtRadius
from .intervals.confidence import Intervals, given_contrast, inference_for
from .intervals.estimator import Contrast, Estimator


@dataclass(frozen=True, eq=False)
class Folds:
    """A log's merged ``rows`` in folds, with each fold's label for a result and its name for a message."""

    log: LogData
    rows: Rows
    labels: Array
    names: list[str]

    @property
    def fold(self) -> Integers:
        """The fold of each row."""
        assert self.rows.fold is not None
        return self.rows.fold

    def without(self, fold: int) -> LogData:
        """The log of all the other folds."""
        return self.log.subset(self.rows.without_fold(fold))

    def sizes(self) -> Floats:
        """The number of rows in each fold."""
        return totals(self.fold, self.rows.count)


def _refuse_many(log: LogData, folds: int, remedy: str) -> None:
    limits.refuse_above(limits.FOLDS, folds, "folds", remedy)
    limits.refuse_above(limits.CELLS, folds * log.cells.mass.size, "pairs over all folds", remedy)


def random_folds(log: LogData, folds: int, seed: int) -> Folds:
    """Split the log into random folds, in which clusters stay whole and small pairs are divided evenly."""
    _refuse_many(log, folds, "Use fewer folds.")
    if (units := log.rows.units) < folds:
        raise ValueError(f"{folds} folds need at least as many {log.unit_name}, but the log has {units}.")
    rows = in_folds(log.rows, folds, np.random.default_rng(seed), stratified=True)
    return Folds(log, rows, np.arange(folds), [f"fold {fold}" for fold in range(folds)])


def folds_by_column(log: LogData, by: Any) -> Folds:
    """One fold for each level of a column."""
    by = column_name(by, "by")
    fold, levels = pd.factorize(log.column(by), sort=True, use_na_sentinel=False)
    if len(levels) < 2:
        raise ValueError(f"Column {by!r} has a single level, so leaving it out leaves no rows to learn from.")
    _refuse_many(log, len(levels), f"Each level of {by!r} is one. Group them, or use folds= with cluster=.")
    cluster = log.rows.cluster
    if cluster is not None and len(numbered(cluster, fold)[1]) > log.rows.units:
        warn(
            f"Some clusters span several levels of {by!r}, so held-out rows are not independent of the rows "
            "that their policy was learned from, and the held-out value may be optimistic.",
            AccuracyWarning,
        )
    labels = np.asarray(levels)
    return Folds(
        log, replace(log.rows, fold=fold).merged(), labels, [f"{by}={shown(label)}" for label in labels]
    )


def warn_of_absent_actions(folds: Folds) -> None:
    """Name the folds that lack an action, and those that hold all of one."""
    held = np.zeros((len(folds.names), len(folds.log.actions)), dtype=bool)
    held[folds.fold, folds.rows.action] = True
    problems = {
        "{} holds every row of {}, so its policy was learned without them": held & (held.sum(axis=0) == 1),
        "{} has no row of {}, so the other folds' rows stand in for them there": ~held,
    }
    for text, found in problems.items():
        if len(odd := np.flatnonzero(found.any(axis=1))):
            first = text.format(folds.names[odd[0]], f"the action {listed(folds.log.actions[found[odd[0]]])}")
            more = f" The like holds for {len(odd) - 1} more of the folds." if len(odd) > 1 else ""
            warn(f"In cross-validation, {first}.{more}", CoverageWarning)


def _extended_table(rule: Rule, seen: Contexts, contexts: Contexts, baseline: Floats) -> tuple[Floats, Array]:
    """The rule's table on all contexts, and the mask of those that it cannot place, which follow the baseline."""
    unseen = rule.unseen(seen, contexts)
    table = baseline.copy()
    if len(known := np.flatnonzero(~unseen)):
        table[known] = rule.probabilities(contexts.take(known))
    return table, unseen


def warn_of_unseen_levels(folds: Folds, unseen: Array) -> None:
    """Say how many held-out rows met a policy with no rule for them. ``unseen`` is (fold, context)."""
    if (rows := unseen[folds.fold, folds.rows.context]).any():
        share = percent(np.average(rows, weights=folds.rows.mass))
        example = folds.log.contexts.describe(int(folds.rows.context[np.argmax(rows)]))
        warn(
            f"In cross-validation, {share} of the held-out rows have a level that their "
            f"fold's policy never saw, such as {example}, and they follow the baseline. Let the policy look at "
            "fewer or coarser columns.",
            CoverageWarning,
        )


class Procedure:
    """A way to learn a policy, made of the arguments of ``learn_policy``.

    Lists over the sweeps run through (context step, reward step).
    """

    def __init__(
        self,
        policy_class: Any,
        context_set: Any,
        reward_set: Any,
        reward_model: Any,
        constraints: Any,
        seed: int,
    ) -> None:
        self.shift = Shift(context_set, reward_set)
        self.seed = whole_number(seed, "seed")
        self.policy_class = check_policy_class(policy_class)
        self.constraints = check_constraints(constraints)
        self.reward_model = reward_model

    def learn(self, rewards: Rewards, warn: bool = False) -> tuple[list[Rule], Floats]:
        """The rule at each step, and its worst-case and nominal value on the same rows, as (step, 2)."""
        layers = Layers(rewards, self.shift)
        layout = rewards.layout
        layer = layers.listed.worst
        if warn:
            warn_of_saturation(rewards, layer, self.shift.reward_set)
        rules = layers.learn(self.policy_class, self.constraints, self.seed)
        values = []
        for rule, objective in zip(rules, layers.objectives, strict=True):
            table = rule.probabilities(layout.contexts)
            nominal = layout.context_probability @ context_values(table, layer.nominal_q)
            values.append([objective(table)[0], nominal])
        return rules, np.array(values)

    def learn_without(self, part: LogData, name: str, reward_model: Any) -> tuple[list[Rule], Floats]:
        """Learn from the rows outside a fold, by the whole log's model. An error gives the fold's ``name``."""
        try:
            return self.learn(unchecked_rewards(part, reward_model))
        except ValueError as error:
            raise ValueError(f"No policy could be learned without {name}. {error}") from error


def _in_sample_values(fit: xr.Dataset, rewards: Rewards) -> Floats:
    """A fit's worst-case and nominal value at each step, as (step, 2) in the package's sign."""
    return rewards.layout.signed(
        np.column_stack([np.ravel(fit[name]) for name in ("value", "nominal_value")])
    )


def _held_out(
    intervals: Intervals,
    estimator: Estimator,
    policy: Contrast,
    baseline: Contrast,
    steps: tuple[SetAtRadius, SetAtRadius],
) -> dict[str, Any]:
    """The held-out figures at one step of the sweeps, in the package's sign."""
    figures: dict[str, Any] = {}
    for name, contrast in {"value": policy, "advantage": policy - baseline}.items():
        shifted = intervals.at(estimator, contrast, *steps, f"the held-out {name}")
        nominal = estimator.estimate(contrast, NO_SHIFT, NO_SHIFT, None)
        for prefix, estimate in {"": shifted, "nominal_": nominal}.items():
            figures |= {f"{prefix}{name}": estimate.value, f"fold_{prefix}{name}": estimate.by_fold}
        prefix = "advantage_" if contrast.is_difference else ""
        figures[f"{prefix}estimate"] = shifted.corrected
        ends = sorted([shifted.lower, shifted.upper], reverse=not prefix and estimator.layout.sign < 0)
        figures |= dict(zip([f"{prefix}lower", f"{prefix}upper"], ends, strict=True))
    return figures


def held_out_result(
    log: LogData,
    procedure: Procedure,
    folds: int,
    by: str | None,
    baseline: Any,
    confidence: float | None,
    fit: xr.Dataset | None = None,
) -> xr.Dataset:
    """Cross-validate. With the procedure's ``fit`` to the whole log, that is not learned again."""
    shift = procedure.shift
    seed = procedure.seed
    with recorded_warnings() as warnings, progress("Cross-validating"):
        split = random_folds(log, folds, seed) if by is None else folds_by_column(log, by)
        reward_model = chosen_model(log, procedure.reward_model)
        rewards = rewards_of(log, reward_model)
        contexts = rewards.layout.contexts
        old = given_contrast(baseline, rewards)
        intervals = Intervals(log, rewards, shift, confidence)
        in_sample = procedure.learn(rewards, warn=True)[1] if fit is None else _in_sample_values(fit, rewards)
        warn_of_absent_actions(split)
        inference = inference_for(rewards, log)
        fits = []
        models = []
        for fold, name in enumerate(split.names):
            part = split.without(fold)
            fits.append((part.contexts, *procedure.learn_without(part, name, reward_model)))
            models.append(inference.nuisance_model(part))
        estimator = inference.held_out_estimator(split.rows, models)
        steps = []
        for number, step in enumerate(product(intervals.context_steps, intervals.reward_steps)):
            carried = [
                _extended_table(rules[number], seen, contexts, old.tables[0]) for seen, rules, _ in fits
            ]
            tables, unseen = map(np.array, zip(*carried, strict=True))
            warn_of_unseen_levels(split, unseen)
            new = tables.mean(axis=0)
            warn_of_no_overlap(rewards.overlap, rewards.layout, new)
            given_up = np.maximum(old.tables[0] - new, 0)
            warn_of_no_overlap(rewards.overlap, rewards.layout, given_up, whose="the baseline's decisions")
            figures = _held_out(intervals, estimator, Contrast(tables), old, step)
            figures["in_sample_value"], figures["in_sample_nominal_value"] = in_sample[number]
            steps.append(figures | {"fold_in_sample_value": [values[number, 0] for *_, values in fits]})
    builder = ResultBuilder.of_shift(rewards, shift)
    _add_figures(builder, steps, confidence is not None)
    builder.add("fold_size", split.sizes(), ("fold",))
    builder.coords["fold"] = split.labels
    attrs: dict[str, Any] = {
        **procedure.policy_class._attrs("policy_class"),
        "baseline": policy_name(baseline),
        "folds": len(split.names),
        "seed": seed,
    }
    attrs |= {
        name: value for name, value in {"by": by, "confidence": confidence}.items() if value is not None
    }
    return builder.dataset(warnings, attrs)


def _add_figures(builder: ResultBuilder, steps: list[dict[str, Any]], intervals: bool) -> None:
    """Add the figures of every step. An advantage is good when it is positive, whatever the user's sign."""
    builder.add_direction()
    for name, first in steps[0].items():
        if intervals or not name.endswith(("estimate", "lower", "upper")):
            add = builder.add if "advantage" in name else builder.add_signed
            add(name, [step[name] for step in steps], ("fold",) * np.ndim(first), over=BOTH_SWEEPS)
