"""Learn without each fold in turn, and score each row by the policy that has not seen it."""

from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Array, Floats
from .._core.checks import whole_number
from .._core.errors import recorded_warnings
from .._core.progress import progress
from .._data.log import LogData
from .._factored import context_values
from .._policies.budget import check_constraints
from .._policies.given import policy_name
from .._policies.layers import Layers
from .._policies.outcome import Shift, policy_result
from .._policies.rule import Rule, check_policy_class
from .._rewards.choice import rewards_of
from .._rewards.model import Rewards
from .._rewards.trust import warn_of_saturation
from .._worst_case.problem import NO_SHIFT, SetAtRadius
from .folds import carried_over, folds_by_column, random_folds, warn_of_absent_actions, warn_of_unseen_levels
from .intervals.choice import Intervals
from .intervals.estimator import Contrast, Estimator
from .intervals.given import given_contrast
from .intervals.inference import inference_for


class Procedure:
    """The arguments of ``learn_policy``. Lists over the sweeps run through (context step, reward step)."""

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

    def learn_without(self, part: LogData, name: str) -> tuple[list[Rule], Floats]:
        """Learn from the rows outside a fold. An error gives the fold's ``name``."""
        try:
            return self.learn(rewards_of(part, self.reward_model))
        except ValueError as error:
            raise ValueError(f"No policy could be learned without {name}. {error}") from error


def _in_sample_values(fit: xr.Dataset, rewards: Rewards) -> Floats:
    """The values that :meth:`Procedure.learn` would give, read from a fit."""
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
        rewards = rewards_of(log, procedure.reward_model)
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
            fits.append((part.contexts, *procedure.learn_without(part, name)))
            models.append(inference.nuisance_model(part))
        estimator = inference.held_out_estimator(split.rows, models)
        steps = []
        for number, step in enumerate(product(intervals.context_steps, intervals.reward_steps)):
            carried = [carried_over(rules[number], seen, contexts, old.tables[0]) for seen, rules, _ in fits]
            tables, unseen = map(np.array, zip(*carried, strict=True))
            warn_of_unseen_levels(split, unseen)
            figures = _held_out(intervals, estimator, Contrast(tables), old, step)
            figures["in_sample_value"], figures["in_sample_nominal_value"] = in_sample[number]
            steps.append(figures | {"fold_in_sample_value": [values[number, 0] for *_, values in fits]})
    variables = _variables(rewards, shift, intervals.shape, steps, confidence is not None)
    variables["fold_size"] = (("fold",), split.sizes())
    attrs: dict[str, Any] = {
        **procedure.policy_class._attrs("policy_class"),
        "baseline": policy_name(baseline),
        "folds": len(split.names),
        "seed": seed,
    }
    attrs |= {
        name: value for name, value in {"by": by, "confidence": confidence}.items() if value is not None
    }
    return policy_result(rewards, shift, variables, shift.coords | {"fold": split.labels}, warnings, **attrs)


def _variables(
    rewards: Rewards, shift: Shift, shape: tuple[int, int], steps: list[dict[str, Any]], intervals: bool
) -> dict[str, Any]:
    """The steps' figures as variables, in the user's sign."""
    variables = {"higher_is_better": ((), rewards.layout.sign > 0)}
    for name, first in steps[0].items():
        if intervals or not name.endswith(("estimate", "lower", "upper")):
            data: Array = np.reshape([step[name] for step in steps], (*shape, *np.shape(first)))
            data = data if "advantage" in name else rewards.layout.signed(data)
            variables[name] = shift.variable(("fold",) * np.ndim(first), data)
    return variables
