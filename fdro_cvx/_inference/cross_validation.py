"""Cross-validation: learn without each fold in turn, and score each row by the policy that has not seen it.

Start with `held_out_result`, which splits the log into `Folds` and runs a learning `Procedure` on each.
"""

import json
from copy import copy
from itertools import product, zip_longest
from typing import Any, Self

import numpy as np
import xarray as xr

from .._core.arrays import Array, Floats
from .._core.checks import whole_number
from .._core.descriptions import POLICIES_ATTR, NamedPolicy
from .._core.errors import AccuracyWarning, CoverageWarning, recorded_warnings
from .._core.progress import progress
from .._data.contexts import Contexts
from .._data.log import LogData
from .._factored import advantage_weights, context_values
from .._policies.baseline import check_baseline, check_objective, named_baselines
from .._policies.constraints.base import Setting, check_constraints, constraint_attrs
from .._policies.constraints.feasible import Feasible
from .._policies.everywhere import listed_rewards
from .._policies.given import policy_name, table_for
from .._policies.layers import Layers, Shift
from .._policies.results import ALL_SWEEPS, ResultBuilder
from .._policies.rule import Rule, check_policy_class, rule_of
from .._rewards.model import PAIR_DIMS, Rewards
from .._rewards.registry import unchecked_rewards
from .._rewards.warnings import warn_of_no_overlap, warn_of_saturation, warn_of_thin_baseline
from .._sets.kl import KLBall
from .._worst_case.problem import NO_SHIFT, SetAtRadius
from .folds import (
    folds_by_column,
    levels_as_folds,
    modelled_log,
    random_folds,
    refuse_many_folds,
    warn_of_absent_actions,
    warn_of_unseen_levels,
)
from .intervals.confidence import Intervals, gain_intervals, given_contrast, inference_for
from .intervals.estimator import Contrast, Estimate, Estimator
from .leaves import leaf_figures, stability


def extended_table(rule: Rule, contexts: Contexts, baseline: Floats) -> tuple[Floats, Array]:
    """The rule's table on all contexts, and the mask of those that it cannot place, which follow the baseline.

    Even those get no action that they are not allowed.
    """
    unseen = rule.undecided(contexts)
    table = rule.eligibility.obeyed(baseline, contexts).copy()
    if len(known := np.flatnonzero(~unseen)):
        table[known] = rule.probabilities(contexts.take(known))
    return table, unseen


class Procedure:
    """A way to learn a policy, made of the arguments of ``learn_policy``.

    Lists over the sweeps run through (context step, inner step).
    """

    def __init__(
        self,
        policy_class: Any,
        context_set: Any,
        reward_set: Any,
        reward_model: Any,
        constraints: Any,
        seed: int,
        objective: str = "value",
        baseline: Any = None,
        effect_set: Any = None,
    ) -> None:
        self.shift = Shift(context_set, reward_set, effect_set)
        self.objective = check_objective(objective, check_baseline(baseline))
        self.baseline = baseline
        self.seed = whole_number(seed, "seed")
        self.policy_class = check_policy_class(policy_class)
        self.constraints = check_constraints(constraints)
        self.reward_model = reward_model

    def against(self, baseline: Any, rewards: Rewards) -> Self:
        """This procedure for any part of the log that has these ``rewards``, with their model and this baseline."""
        layout = rewards.layout
        procedure = copy(self)
        if isinstance(self.reward_model, str) and self.reward_model == "auto":
            procedure.reward_model = "fitted" if rewards.pools_contexts else "empirical"
        procedure.baseline = baseline
        if not isinstance(baseline, xr.Dataset) and np.ndim(baseline) == 2:
            # The table may list its contexts by position, which a part of the log numbers differently.
            coords = layout.coords()
            procedure.baseline = xr.DataArray(table_for(baseline, rewards), coords, PAIR_DIMS)
        return procedure

    def learn(self, log: LogData, rewards: Rewards, warn: bool = False) -> tuple[list[Rule], Floats]:
        """The rule at each step, and its worst-case and nominal value on the same rows, as (step, 2)."""
        for_advantage = self.objective == "advantage"
        layers = Layers(rewards, self.shift, with_effect=for_advantage)
        layout = rewards.layout
        layer = layers.listed.worst
        if warn:
            warn_of_saturation(rewards, layer, self.shift.reward_set)
        old = table_for(self.baseline, rewards) if for_advantage else None
        feasible = Feasible.of(self.constraints, Setting(layout, log, rewards.pools_contexts))
        rules = layers.learn(self.policy_class, feasible, self.seed, old)
        values = []
        for rule, objective in zip(rules, layers.objectives(), strict=True):
            table = rule.probabilities(layout.contexts)
            nominal = layout.context_probability @ context_values(table, layer.nominal_q)
            values.append([objective(table)[0], nominal])
        return rules, np.array(values)

    def learn_without(self, part: LogData, name: str) -> tuple[list[Rule], Floats]:
        """Learn from the rows outside a fold. An error gives the fold's ``name``."""
        try:
            return self.learn(part, unchecked_rewards(part, self.reward_model))
        except ValueError as error:
            raise ValueError(f"No policy could be learned without {name}. {error}") from error


def _in_sample_values(fit: xr.Dataset, rewards: Rewards) -> Floats:
    """A fit's worst-case and nominal value at each step, as (step, 2) in the package's sign."""
    return rewards.layout.signed(
        np.column_stack([np.ravel(fit[name]) for name in ("value", "nominal_value")])
    )


def _pooled_and_by_fold(name: str, estimate: Estimate) -> dict[str, Any]:
    return {name: estimate.value, f"fold_{name}": estimate.by_fold}


def _held_out_value(
    intervals: Intervals, estimator: Estimator, policy: Contrast, contexts: SetAtRadius, rewards: SetAtRadius
) -> dict[str, Any]:
    """The held-out figures of the value at one step of the sweeps, in the package's sign."""
    shifted = intervals.at(estimator, policy, contexts, rewards, "the held-out value")
    nominal = estimator.estimate(policy, NO_SHIFT, NO_SHIFT, None)
    lower, upper = sorted([shifted.lower, shifted.upper], reverse=estimator.layout.sign < 0)
    figures = _pooled_and_by_fold("value", shifted) | _pooled_and_by_fold("nominal_value", nominal)
    return figures | {"estimate": shifted.corrected, "lower": lower, "upper": upper}


def _held_out_gain(gains: dict[str, list[Estimate]]) -> dict[str, Any]:
    """The held-out figures of the gain over one baseline, from `Intervals.gains` at one step of the sweeps."""
    return {
        **_pooled_and_by_fold("advantage", gains["advantage"][0]),
        **_pooled_and_by_fold("nominal_advantage", gains["nominal_advantage"][0]),
        "population_advantage": gains["population_advantage"][0].value,
        **{name: steps[0] for name, steps in gain_intervals(gains).items()},
    }


def held_out_result(
    log: LogData,
    procedure: Procedure,
    folds: int,
    by: str | None,
    baseline: Any,
    confidence: float | None,
    fit: xr.Dataset | None = None,
    context_radius: float | None = None,
) -> xr.Dataset:
    """Cross-validate. With the procedure's ``fit`` to the whole log, which has no sweep, that is not learned again.

    With a ``context_radius``, the held-out rows meet that KL ball, and not the set that the policies were learned for.
    """
    shift = procedure.shift
    if context_radius is not None:
        effect_set = shift.effect_set if shift.has_effect_set else None
        shift = Shift(KLBall(context_radius), shift.reward_set, effect_set)
    seed = procedure.seed
    with recorded_warnings() as warnings, progress("Cross-validating"):
        if by is None:
            refuse_many_folds(log, folds)
            rewards = listed_rewards(log, procedure.reward_model)
            inference = inference_for(rewards, log)
            split = random_folds(inference.scored, folds, seed)
        else:
            levels = levels_as_folds(log, by)
            log = modelled_log(log, levels)
            rewards = listed_rewards(log, procedure.reward_model)
            inference = inference_for(rewards, levels.log)
            split = folds_by_column(inference.scored, by, levels.labels)
        contexts = rewards.layout.contexts
        named = named_baselines(baseline, log.actions)
        baselines = named or {policy_name(baseline): baseline}
        olds = {name: given_contrast(each, rewards) for name, each in baselines.items()}
        first, status_quo = next(iter(olds.items()))
        procedure = procedure.against(baselines[first], rewards)
        intervals = Intervals(log, rewards, shift, confidence)
        if fit is None:
            whole, in_sample = procedure.learn(log.listed, rewards, warn=True)
        else:
            whole, in_sample = [rule_of(fit)], _in_sample_values(fit, rewards)
        warn_of_absent_actions(split)
        fits = []
        models = []
        for fold, name in enumerate(split.names):
            part = split.without(fold)
            fits.append(procedure.learn_without(part, name))
            models.append(inference.nuisance_model(part))
        estimator = inference.held_out_estimator(split.log.store, models)
        steps = []
        for number, (context_set, inner) in enumerate(product(shift.context_steps, shift.inner_steps)):
            carried = [extended_table(rules[number], contexts, status_quo.tables[0]) for rules, _ in fits]
            tables, unseen = map(np.array, zip(*carried, strict=True))
            warn_of_unseen_levels(split, unseen)
            new = Contrast(tables)
            warn_of_no_overlap(rewards.overlap, rewards.layout, tables.mean(axis=0))
            if not status_quo.logging:
                warn_of_thin_baseline(rewards, advantage_weights((new - status_quo).tables, -1).mean(axis=0))
            gains = []
            for name, old in olds.items():
                what = "the held-out advantage" + ("" if name == first else f" over {name!r}")
                # Thin evidence on a further baseline casts no doubt on the policy, or on its gain over the first.
                category = CoverageWarning if name == first else AccuracyWarning
                step = [context_set], [intervals.effect_steps[inner[1]]]
                gains.append(_held_out_gain(intervals.gains(new - old, what, *step, estimator, category)))
            # The value comes second, since a gain solves both sides of the reward layer from one prediction.
            figures = _held_out_value(
                intervals, estimator, new, context_set, intervals.reward_steps[inner[0]]
            )
            figures |= {name: [gain[name] for gain in gains] for name in gains[0]} if named else gains[0]
            figures["in_sample_value"], figures["in_sample_nominal_value"] = in_sample[number]
            figures["fold_in_sample_value"] = [values[number, 0] for _, values in fits]
            figures |= stability(whole[number], [rules[number] for rules, _ in fits], tables, rewards.layout)
            steps.append(figures | leaf_figures(whole[number], status_quo, estimator, intervals))
    builder = ResultBuilder.of_shift(rewards, shift)
    builder.attrs = inference.sample_attrs(builder.attrs, "The folds, and so all held-out figures, rest")
    if named:
        builder.coords["baseline"] = list(named)
    _add_figures(builder, steps, confidence is not None)
    builder.add("fold_size", split.sizes(), ("fold",))
    builder.coords["fold"] = split.labels
    attrs: dict[str, Any] = {
        **procedure.policy_class._attrs("policy_class"),
        **constraint_attrs(procedure.constraints),
        "objective": procedure.objective,
        "baseline": first,
        POLICIES_ATTR: json.dumps({name: NamedPolicy(policy_name(each)) for name, each in baselines.items()}),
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
    for name in steps[0]:
        if not intervals and name.endswith(("estimate", "lower", "upper")):
            continue
        figures = [step[name] for step in steps]
        dims = ("fold",) if name.startswith("fold_") else ()
        if name.startswith("leaf_"):
            # The trees of a sweep differ in their number of leaves.
            padded = list(zip_longest(*figures, fillvalue=np.nan))
            builder.add(name, np.transpose(padded), ("leaf",), over=ALL_SWEEPS)
        elif "advantage" in name:
            builder.add(name, figures, dims, over=(*ALL_SWEEPS, "baseline"))
        elif name.endswith(("agreement", "splits")):
            builder.add(name, figures, dims, over=ALL_SWEEPS)
        else:
            builder.add_signed(name, figures, dims, over=ALL_SWEEPS)
