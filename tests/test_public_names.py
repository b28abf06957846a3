"""The public interface is a promise, so any change to it must be made here too."""

import inspect

import pytest

import fdro_cvx as fd

SHIFT = "*, context_set, reward_set, reward_model='auto'"
LOG = (
    "*, context, action, reward, propensity=None, count=None, weight=None, cluster=None, action_cost=None, "
    "higher_is_better=True, categorical=(), drop_missing=False"
)
SIGNATURES = {
    "KLBall": "radius",
    "ChiSquareBall": "radius",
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
    "BanditLog": f"frame, {LOG}",
    "read_log": f"path, {LOG}, sep=None, decimal=None, encoding='utf-8', skiprows=0, sheet=None",
    "fit_rewards": "log, reward_model='auto'",
    "worst_rewards": "data, *, reward_set, reward_model='auto'",
    "Taylor": "order=5, regressor=None",
    "evaluate_policy": f"data, policy, {SHIFT}, confidence=None",
    "learn_policy": f"data, policy_class={fd.Softmax()}, {SHIFT}, constraints=(), seed=0",
    "certify_policy": f"data, policy, {SHIFT}, tolerance=1e-06",
    "action_probabilities": "fit, frame",
    "Softmax": "columns=None, *, penalty=0.0001, restarts=8",
    "Table": "columns=None",
    "Tree": "columns=None, *, max_depth=2, min_leaf_share=0.01",
    "Budget": "cost, limit",
    "compare_policies": "log, policies, *, baseline, context_set, reward_set, confidence=0.95, reward_model='auto'",
    "cross_validate": "log, policy_class, *, context_set, reward_set, folds=5, by=None, baseline='logging', "
    "confidence=0.95, reward_model='auto', constraints=(), seed=0",
    "calibrate_radii": "log, target=None, *, by=None, policy=None, confidence=0.95",
    "break_even_radius": "data, policy, *, baseline, reward_set, reward_model='auto'",
    "diagnose": "log, policy=None, *, reward_set=None, reward_model='auto'",
    "save": "result, path",
    "load": "path",
    "write_report": "result, path, *, certificate=None, comparison=None, held_out=None, diagnosis=None, "
    "break_even=None, command=None",
}
OTHERS = {"EmptySetError", "AccuracyWarning", "CoverageWarning", "__version__"}
SUBPACKAGES = {"baselines", "datasets", "interop", "plots"}


def test_nothing_else_is_exported():
    assert set(fd.__all__) == set(SIGNATURES) | OTHERS | SUBPACKAGES
    for name in SUBPACKAGES:
        module = getattr(fd, name)
        assert {found for found in vars(module) if not found.startswith("_")} == set(module.__all__)


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures_and_examples(name):
    public = getattr(fd, name)
    bare = [item.replace(annotation=item.empty) for item in inspect.signature(public).parameters.values()]
    assert str(inspect.Signature(bare)) == f"({SIGNATURES[name]})"
    assert ">>>" in public.__doc__
