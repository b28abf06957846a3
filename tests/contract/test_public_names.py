"""The public interface is a promise, so any change to it must be made here too."""

import dataclasses
import inspect
from enum import Enum
from operator import attrgetter

import pytest
import typer.main
from sklearn.base import BaseEstimator

import fdro_cvx as fd

SHIFT = "*, context_set, reward_set, reward_model='auto'"
LOG = (
    "*, context, action, reward, propensity=None, count=None, weight=None, cluster=None, action_cost=None, "
    "higher_is_better=True, categorical=(), drop_missing=False"
)
SIGNATURES = {
    "KLBall": "radius",
    "ChiSquareBall": "radius",
    "CressieReadBall": "radius, *, power",
    "Ball": "radius",
    "TotalVariationBall": "radius",
    "WassersteinBall": "radius, *, cost=None",
    "RatioBound": "*, lower=0.0, upper=inf",
    "GroupShift": "columns",
    "Moment": "feature, *, lower=None, upper=None, equals=None, name=None",
    "Constraints": "build",
    "worst_case": "values, uncertainty_set, *, nominal=None, dim=None, higher_is_better=True, method='auto', "
    "solver=None, distribution=True",
    "certify": "values, uncertainty_set, *, nominal=None, dim=None, higher_is_better=True, solver=None, "
    "tolerance=1e-06",
    "primal_problem": "values, uncertainty_set, *, nominal=None, higher_is_better=True",
    "dual_problem": "values, uncertainty_set, *, nominal=None, higher_is_better=True",
    "policy_problem": f"data, policy, {SHIFT}",
    "check_solution": "values, uncertainty_set, *, nominal=None, higher_is_better=True, probability=None, "
    "multiplier=None, value=None, tolerance=1e-06",
    "worst_mean": "values, uncertainty_set, *, nominal=None, higher_is_better=True",
    "optimize_worst_case": "values, uncertainty_set, *, constraints=(), nominal=None, higher_is_better=True, "
    "solver=None, tolerance=1e-06",
    "BanditLog": f"frame, {LOG}",
    "read_log": f"path, {LOG}, sep=None, decimal=None, encoding='utf-8', skiprows=0, sheet=None",
    "fit_rewards": "log, reward_model='auto'",
    "worst_rewards": "data, *, reward_set, reward_model='auto'",
    "Taylor": "order=5, regressor=None",
    "evaluate_policy": f"data, policy, {SHIFT}, confidence=None",
    "learn_policy": f"data, policy_class={fd.Softmax()}, {SHIFT}, constraints=(), seed=0, objective='value', "
    "baseline=None, effect_set=None",
    "certify_policy": f"data, policy, {SHIFT}, tolerance=1e-06, method='auto', solver=None, "
    "baseline=None, effect_set=None",
    "action_probabilities": "fit, frame, *, fallback=None",
    "Softmax": "columns=None, *, penalty=0.0001, restarts=8",
    "Table": "columns=None",
    "Tree": "columns=None, *, max_depth=2, min_leaf_share=0.01",
    "Budget": "cost, limit, *, under=None",
    "OutcomeBound": "log, *, lower=None, upper=None",
    "Allowed": "columns",
    "compare_policies": "log, policies, *, baseline, context_set, reward_set, confidence=0.95, reward_model='auto', "
    "effect_set=None",
    "cross_validate": "log, policy_class, *, context_set, reward_set, folds=5, by=None, baseline='logging', "
    "confidence=0.95, reward_model='auto', constraints=(), seed=0, objective='value', effect_set=None",
    "calibrate_radii": "log, target=None, *, by=None, policy=None, confidence=0.95",
    "break_even_radius": "data, policy, *, baseline, reward_set, reward_model='auto'",
    "diagnose": "log, policy=None, *, reward_set=None, reward_model='auto'",
    "backtest": "log, policy, *, by, baseline='logging', confidence=0.9, forward=False, objective='value', "
    "context_set=None, reward_set=None, effect_set=None, reward_model='auto', constraints=(), seed=0",
    "monitor": "fit, log, *, by, guarantee=None, confidence=0.95",
    "plots.periods": "result, *, population=False, ax=None",
    "plots.sites": "result, *, advantage=False, ax=None",
    "save": "result, path, *, rule_only=False",
    "load": "path",
    "write_report": "result, path, *, certificate=None, comparison=None, held_out=None, diagnosis=None, "
    "break_even=None, command=None, backtest=None, population=None",
    "baselines.evaluate_policy": "log, policy, *, method",
    "baselines.learn_policy": f"log, policy_class={fd.Softmax()}, *, method, constraints=(), seed=0",
    "baselines.ImportanceSampling": "*, self_normalized=False",
    "baselines.POEM": "penalty, *, clip=inf",
    "baselines.JointDRO": "radius",
    "baselines.DoublyRobustJointDRO": "radius, *, reward_model='auto', folds=5",
    "datasets.Simulation": "rewards='bernoulli', *, spread=0.2",
    "datasets.RewardShiftSimulation": "",
    "datasets.ClassificationBandit": "frame, *, context, label, logging_policy=None",
    "datasets.load_scene": "path, *, seed=0",
    "datasets.load_voting": "path, *, seed=0",
    "interop.from_open_bandit": "feedback, *, categorical=()",
    "interop.to_sql": "fit, *, action=None, draw=None, dialect=None, fallback=None",
    "interop.RobustPolicy": "policy_class=None, *, context_radius, reward_radius, score_context_radius=0.0, "
    "score_reward_radius=0.0, reward_model='auto', constraints=(), action_cost=None, higher_is_better=True, "
    "categorical=(), fallback=None, seed=0",
    "interop.to_action_dist": "fit, feedback",
    "interop.read_vowpal_wabbit": "path, *, context=None, action_cost=None, drop_missing=False, encoding='utf-8', "
    "keep_allowed=False",
    "plots.comparison": "result, *, advantage=False, ax=None",
    "plots.distribution_shift": "result, by=None, *, ax=None",
    "plots.dual_curve": "result, values=None, *, ax=None",
    "plots.policy": "result, by=None, *, ax=None",
    "plots.q_values": "result, by=None, *, ax=None",
    "plots.value_by_budget": "result, *, nominal=False, ax=None",
    "plots.value_by_radius": "result, *, ax=None",
}
LOGGED = "self, X, y, *, action=None, propensity=None, cluster=None, sample_weight=None"
METHODS = {
    "interop.RobustPolicy": {
        "fit": LOGGED,
        "score": LOGGED,
        "predict": "self, X, *, seed=None",
        "predict_proba": "self, X",
    },
    "datasets.Simulation": {
        "sample": "self, rows, *, mix=None, seed=0",
        "log": "self, rows, *, mix=None, seed=0",
        "mean_reward": "self, frame",
        "q_value": "self, frame, *, reward_radius",
        "true_value": "self, policy, *, mix=None",
    },
    "datasets.RewardShiftSimulation": {
        "sample": "self, rows, *, shift=0.0, seed=0",
        "log": "self, rows, *, shift=0.0, seed=0",
        "true_value": "self, policy, *, shift=0.0",
    },
    "datasets.ClassificationBandit": {
        "sample": "self, *, seed=0",
        "log": "self, *, seed=0",
        "true_value": "self, policy",
    },
}
OTHERS = {"EmptySetError", "AccuracyWarning", "CoverageWarning", "__version__"}
SUBPACKAGES = {"baselines", "datasets", "interop", "plots"}

# A flag is followed by its default, by ... if it may be repeated, or by ! if it is required.
FILE_FLAGS = "--sep --decimal --encoding=utf-8 --skiprows=0 --sheet"
LOG_FLAGS = (
    "log! --context! --action --reward --classes... --propensity --count --weight --cluster --action-cost... "
    f"--lower-is-better --categorical... --drop-missing --scheduler --workers --json {FILE_FLAGS}"
)
BELIEF_FLAGS = "--effect-radius --mean... --share... --ratio --group-shift... --reward-model=auto"
SHIFT_FLAGS = f"--context-radius! --reward-radius! {BELIEF_FLAGS}"
OUTPUT_FLAGS = "--out --report --baseline=logging --population"
LEARNING_FLAGS = (
    f"--context-radius --reward-radius {BELIEF_FLAGS} --policy-class=softmax --policy-columns... --max-depth "
    "--budget --budget-cost... --budget-under-shift --outcome-bound... --allowed... "
    "--objective=value --seed=0 --forward"
)
COMMANDS = {
    "demo": "--seed=0 --json",
    "evaluate": f"{LOG_FLAGS} {SHIFT_FLAGS} {OUTPUT_FLAGS} --policy! --confidence",
    "learn": f"{LOG_FLAGS} {LEARNING_FLAGS} {OUTPUT_FLAGS} --folds=5 --by --rule-only",
    "backtest": f"{LOG_FLAGS} {LEARNING_FLAGS} {OUTPUT_FLAGS} --by! --policy --confidence=0.9",
    "verify": f"{LOG_FLAGS} {SHIFT_FLAGS} --policy! --baseline --tolerance=1e-06",
    "predict": f"fit! rows! --seed --fallback --out {FILE_FLAGS}",
    "export": "fit! --dialect --action --draw --fallback --rule-only --out",
    "monitor": "fit! log! --by! --guarantee --confidence=0.95 --action --reward --count --weight --cluster "
    f"--action-cost... --drop-missing --scheduler --workers --out --report --json {FILE_FLAGS}",
    "calibrate": f"{LOG_FLAGS} --target --by --policy --confidence=0.95",
}
CHOICES = {
    "reward_model": {"auto", "empirical", "fitted", "taylor"},
    "policy_class": {"softmax", "table", "tree"},
    "objective": {"value", "advantage"},
}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def arguments(function):
    bare = [item.replace(annotation=item.empty) for item in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(bare))[1:-1]


def flag(option):
    name = "/".join(option.opts + option.secondary_opts)
    if option.required or option.multiple:
        return name + ("!" if option.required else "...")
    return name if option.default is False or option.default in (None, "") else f"{name}={option.default}"


def test_nothing_else_is_exported():
    found = set(fd.__all__)
    assert public(fd) == found - {"__version__"}
    for name in SUBPACKAGES:
        module = getattr(fd, name)
        assert public(module) == set(module.__all__)
        found |= {f"{name}.{own}" for own in module.__all__}
    assert found == set(SIGNATURES) | OTHERS | SUBPACKAGES


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures_and_examples(name):
    assert arguments(attrgetter(name)(fd)) == SIGNATURES[name]
    assert ">>>" in attrgetter(name)(fd).__doc__


@pytest.mark.parametrize("name", [name for name in SIGNATURES if inspect.isclass(attrgetter(name)(fd))])
def test_a_class_shows_only_its_arguments_and_these_methods(name):
    kind = attrgetter(name)(fd)
    given = set(inspect.signature(kind).parameters)
    fields = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else given
    assert {field for field in fields if not field.startswith("_")} == given
    methods = public(kind) - given
    if issubclass(kind, BaseEstimator):
        # scikit-learn adds these to every estimator, and may change them.
        methods -= public(BaseEstimator) | {f"set_{own}_request" for own in methods}
    assert {own: arguments(getattr(kind, own)) for own in methods} == METHODS.get(name, {})


def test_a_log_shows_only_its_columns_and_direction():
    log = fd.datasets.Simulation().log(10)
    assert public(log) == {"context", "action", "reward", "higher_is_better"}
    assert len(log) == 10


def test_commands_and_flags(cli):
    group = typer.main.get_command(cli.app)
    assert list(map(flag, group.params)) == ["--version"]
    assert set(group.commands) == set(COMMANDS)
    for name, command in group.commands.items():
        assert sorted(map(flag, command.params)) == sorted(COMMANDS[name].split())
    options = group.commands["learn"].params
    assert {own.name: set(type(own.default)) for own in options if isinstance(own.default, Enum)} == CHOICES
