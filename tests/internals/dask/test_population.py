"""Continuous contexts stay in their partitions."""

import warnings

import numpy as np
import pytest
import xarray as xr

import fdro_cvx as fd
from fdro_cvx._core import limits
from fdro_cvx._data.build import Reader
from fdro_cvx._rewards.fitted import FittedRewards
from fdro_cvx._rewards.model import RewardModel
from fdro_cvx._rewards.registry import fitted_rewards

# In these sales, no farm ever got a gift.
pytestmark = [
    pytest.mark.usefixtures("small_limits"),
    pytest.mark.filterwarnings("ignore:.*'gift' where area is 'farm'"),
]

COLUMNS = {"context": ["area", "age"], "action": "offer", "reward": "spend"}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.02)}
FIGURES = ["value", "nominal_value", "reward_loss", "context_loss", "context_multiplier"]


def sample_of(parts):
    return parts._data.with_store(parts._data.store.sample)


class ModelOf(RewardModel):
    """The model that a partitioned log fitted on its sample, for a log in memory."""

    def __init__(self, parts):
        self.conditional = fitted_rewards(sample_of(parts)).conditional

    def _fit(self, log):
        return FittedRewards.of_conditional(log, self.conditional)


def by_age(people):
    return np.where(people.age > 45, "gift", "coupon")


def assert_same_figures(found, expected):
    for name in FIGURES:
        assert found[name].dims == expected[name].dims
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-9, atol=1e-12)


def test_with_every_row_in_the_sample_the_fit_is_that_in_memory(sales, cut):
    frame = sales(1500)
    logs = fd.BanditLog(cut(frame, 0, 700), **COLUMNS), fd.BanditLog(frame, **COLUMNS)
    shift = SHIFT | {"context_set": fd.KLBall([0, 0.1])}
    assert_same_figures(*(fd.learn_policy(log, fd.Softmax(restarts=1), **shift) for log in logs))


def test_the_figures_cover_every_row_and_not_only_the_sample(sales, cut, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_ROWS", 600)
    frame = sales(3000).astype({"area": str})
    frame.loc[[17, 2900], "area"], frame.loc[1500, "age"] = ["isle", "moor"], np.nan
    options = COLUMNS | {"weight": "w", "higher_is_better": False, "action_cost": {"gift": 0.2}}
    shift = {"context_set": fd.KLBall([0, 0.1, 50]), "reward_set": fd.ChiSquareBall([0.01, 0.05])}
    logs = [fd.BanditLog(cut(frame, *ends), **options) for ends in ([0, 1, 2000], [1000])]
    found, other = (fd.evaluate_policy(log, by_age, **shift) for log in logs)
    assert found.sizes["context"] == found.sampled_rows < 1000
    assert f"a sample of {found.sampled_rows} of the 3,000 rows" in found.notes
    assert {"isle", "moor"} < set(found.area.values)
    assert_same_figures(found, other)
    whole = fd.BanditLog(frame, **options)
    assert_same_figures(found, fd.evaluate_policy(whole, by_age, **shift, reward_model=ModelOf(logs[0])))


def test_an_advantage_covers_every_row_too(sales, cut, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_ROWS", 400)
    frame, options = sales(1500), COLUMNS | {"higher_is_better": False}
    how = SHIFT | {"reward_set": fd.KLBall([0, 0.02]), "baseline": "none", "confidence": None}
    parts = fd.BanditLog(cut(frame, 0, 700), **options)
    found = fd.compare_policies(parts, {"new": by_age}, **how)
    expected = fd.compare_policies(
        fd.BanditLog(frame, **options), {"new": by_age}, **how, reward_model=ModelOf(parts)
    )
    xr.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("radius", [0, 0.3])
def test_the_gradient_by_partition_reaches_the_optimum_of_all_rows(sales, cut, monkeypatch, tmp_path, radius):
    monkeypatch.setattr(limits, "SAMPLED_ROWS", 300)
    frame, shift, softmax = (
        sales(3000),
        SHIFT | {"context_set": fd.KLBall(radius)},
        fd.Softmax(penalty=1e-3, restarts=1),
    )
    log = fd.BanditLog(cut(frame, 0, 1000), **COLUMNS)
    fit = fd.learn_policy(log, softmax, **shift)
    model = ModelOf(log)
    best = fd.learn_policy(fd.BanditLog(frame, **COLUMNS), softmax, **shift, reward_model=model)
    sample = fd.BanditLog(Reader(lambda roles, drop_missing: sample_of(log)), **COLUMNS)
    start = fd.learn_policy(sample, softmax, **shift)

    def distance(other):
        return float(abs(fd.action_probabilities(other, frame) - fd.action_probabilities(best, frame)).max())

    assert distance(fit) < distance(start) / 5
    fd.save(fit, tmp_path / "fit.nc")
    assert_same_figures(fd.evaluate_policy(log, fd.load(tmp_path / "fit.nc"), **shift), fit)


def test_text_files_read_as_the_frame_does(sales, cut, tmp_path):
    frame = sales(900).astype({"area": str})
    for first in (0, 450):
        frame[first : first + 450].to_csv(tmp_path / f"{first}.csv", sep=";", decimal=",")
    logs = fd.read_log(tmp_path, **COLUMNS), fd.BanditLog(frame, **COLUMNS)
    assert_same_figures(*(fd.evaluate_policy(log, by_age, **SHIFT) for log in logs))


@pytest.mark.filterwarnings("ignore:.*Taylor.s expansion")
@pytest.mark.parametrize("model", ["fitted", fd.Taylor(order=4)])
def test_the_logging_policy_and_its_interval_are_those_in_memory_if_all_rows_are_sampled(sales, cut, model):
    frame, shift = sales(700), SHIFT | {"reward_set": fd.KLBall(0.001), "reward_model": model}
    logs = fd.BanditLog(cut(frame, 0, 300), **COLUMNS), fd.BanditLog(frame, **COLUMNS)
    found, expected = (fd.evaluate_policy(log, "logging", **shift, confidence=0.9) for log in logs)
    assert_same_figures(found, expected)
    np.testing.assert_allclose(
        [found.lower, found.upper], [expected.lower.item(), expected.upper.item()], rtol=1e-9
    )


@pytest.mark.parametrize("digits", [0, 8])
def test_an_interval_is_as_wide_as_its_sample_makes_it(sales, cut, monkeypatch, digits):
    monkeypatch.setattr(limits, "SAMPLED_ROWS", 600)
    frame, options = (
        sales(2400).round({"age": digits}).assign(n=1000),
        COLUMNS | {"context": ["age"], "count": "n"},
    )
    found = fd.evaluate_policy(fd.BanditLog(cut(frame, 900), **options), "none", **SHIFT, confidence=0.95)
    whole = fd.BanditLog(frame, **options | {"count": None})
    expected = fd.evaluate_policy(whole, "none", **SHIFT, confidence=0.95)
    assert "any interval, rests on a sample" in found.notes
    assert found.lower < expected.estimate < found.upper
    # A quarter of the rows gives about twice the width, however many copies each stands for.
    assert 1.3 < (found.upper - found.lower) / (expected.upper - expected.lower) < 3


@pytest.mark.parametrize("policy_class", [fd.Tree(max_depth=1), fd.Table(["area"]), fd.Softmax(restarts=1)])
def test_a_budget_is_met_on_the_sample_and_measured_on_all_rows(sales, cut, monkeypatch, policy_class):
    monkeypatch.setattr(limits, "SAMPLED_ROWS", 400)
    frame, budget = sales(2000), fd.Budget({"gift": 1, "coupon": 1}, 0.3)
    log = fd.BanditLog(cut(frame, 900), **COLUMNS)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", fd.AccuracyWarning)
        fit = fd.learn_policy(log, policy_class, **SHIFT, constraints=[budget])
    spent = 1 - fd.action_probabilities(fit, frame).sel(action="none").mean().item()
    assert fit.mean_cost.item() == pytest.approx(spent, rel=1e-9)
    assert any("over all rows the mean cost" in str(each.message) for each in said) == (spent > 0.3 + 1e-7)
    assert "learned from that sample too" in fit.notes
    assert_same_figures(
        fit, fd.evaluate_policy(fd.BanditLog(frame, **COLUMNS), fit, **SHIFT, reward_model=ModelOf(log))
    )


def test_what_cannot_be_done_by_partition_is_refused(sales, cut):
    log = fd.BanditLog(cut(sales(900), 450), **COLUMNS)
    for message, call in {
        "context set": lambda: fd.evaluate_policy(
            log, "gift", **SHIFT | {"context_set": fd.RatioBound(upper=2)}
        ),
        "reward model": lambda: fd.evaluate_policy(log, "gift", **SHIFT, reward_model="empirical"),
        "This call": lambda: fd.fit_rewards(log),
    }.items():
        with pytest.raises(ValueError, match=f"{message}.* stays in its partitions"):
            call()


def test_certificates_and_break_even_radii_cover_every_row(sales, cut, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_ROWS", 200)
    frame = sales(400)
    parts = fd.BanditLog(cut(frame, 0, 250), **COLUMNS, weight="w")
    whole = fd.BanditLog(frame, **COLUMNS, weight="w")
    gain = {"baseline": "none", "reward_set": fd.KLBall([0, 0.02])}
    for call, how in [
        (fd.certify_policy, gain | {"context_set": fd.KLBall([0, 0.1, 50]), "effect_set": fd.KLBall(0.01)}),
        (fd.break_even_radius, gain),
    ]:
        found = call(parts, by_age, **how)
        expected = call(whole, by_age, **how, reward_model=ModelOf(parts))
        assert found.sizes["context"] == found.sampled_rows < 400 == found.rows
        xr.testing.assert_allclose(
            found.drop_dims("context"), expected.drop_dims("context"), rtol=1e-9, atol=1e-9
        )
