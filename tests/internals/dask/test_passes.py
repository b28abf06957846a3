"""Continuous rewards stay in their partitions."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._core import limits
from fdro_cvx._core.arrays import Batch
from fdro_cvx._dask.kl_passes import Passes
from fdro_cvx._dual.kl import solve_kl
from fdro_cvx._dual.kl.passes import solve_kl_by_passes

pytestmark = [
    pytest.mark.usefixtures("small_limits"),
    pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning", "ignore:The reward set is saturated"),
]

COLUMNS = {"context": ["area"], "action": "offer", "reward": "spend"}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.05)}


def test_passes_match_the_kernel_on_hard_problems(hard_problem):
    random = np.random.default_rng(3)
    values, masses, radius = zip(*(hard_problem(random) for _ in range(1500)), strict=True)
    batch = Batch.of_sizes(np.concatenate(values), np.concatenate(masses), [len(each) for each in values])
    found = solve_kl_by_passes(lambda kernel, tables, _: np.array(kernel(batch, *tables)), np.array(radius))
    expected = solve_kl(batch, np.array(radius))
    assert (np.abs(found.value - expected.value) <= 1e-11 * found.span).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"count": "n", "weight": "w", "higher_is_better": False, "action_cost": {"gift": 0.3}}],
)
def test_evaluation_equals_that_in_memory(logs, same, options):
    shift = {"context_set": fd.RatioBound(upper=2), "reward_set": fd.KLBall([0, 1e-12, 0.05, 1, np.inf])}
    same(*(fd.evaluate_policy(log, "logging", **shift) for log in logs(**options)))


def test_learning_and_comparing_equal_those_in_memory(logs, same):
    both = logs(lambda frame: frame.assign(spend=frame.spend.mask(frame.index % 97 == 0)), drop_missing=True)
    same(*(fd.learn_policy(log, fd.Tree(), **SHIFT) for log in both))
    same(
        *(fd.compare_policies(log, {"a": "none"}, baseline="gift", confidence=None, **SHIFT) for log in both)
    )
    same(
        *(fd.evaluate_policy(log, "none", **SHIFT) for log in (pickle.loads(pickle.dumps(both[0])), both[1]))
    )


def test_the_certificate_brackets_the_value_in_memory(logs):
    parts, whole = logs(action_cost={"gift": 0.3})
    shift = SHIFT | {"reward_set": fd.KLBall([0, 0.05, 50])}
    proof, value = fd.certify_policy(parts, "gift", **shift), fd.evaluate_policy(whole, "gift", **shift).value
    assert proof.certified.all()
    assert proof.reward_gap.max() < 1e-10
    assert (proof.dual_value - 1e-9 <= value).all()
    assert (value <= proof.primal_value + 1e-9).all()


@pytest.mark.parametrize("wrong", ["value", "multiplier"])
def test_the_certificate_catches_a_wrong_solver(logs, monkeypatch, wrong):
    def solve(self, radius, right=Passes.solve):
        tilt = right(self, radius)
        getattr(tilt, wrong)[:] *= 1.1
        return tilt

    monkeypatch.setattr(Passes, "solve", solve)
    with pytest.warns(fd.AccuracyWarning, match="could not be certified"):
        assert not fd.certify_policy(logs()[0], "none", **SHIFT).certified


def test_counted_zeros_do_not_pass_for_bias(sales, cut):
    frame = sales(30_000).assign(n=1)
    zeros = frame[frame.spend == 0].groupby(["area", "offer", "spend"], observed=True, as_index=False).n.sum()
    log = fd.BanditLog(cut(pd.concat([frame[frame.spend > 0], zeros]), 9000), **COLUMNS, count="n")
    found = fd.evaluate_policy(log, "none", **SHIFT, confidence=0.95)
    assert abs(found.estimate - found.value) < 0.02 * (found.upper - found.lower)


def test_a_model_sees_a_bounded_sample_and_says_so(logs, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_ROWS", 1000)
    parts, whole = logs(lambda frame: frame.assign(age=frame.age.round()), context=["age"])
    found, expected = (fd.evaluate_policy(log, "none", **SHIFT) for log in (parts, whole))
    assert 1000 < found.sampled_rows < 1500
    assert f"a sample of {found.sampled_rows:,} of the 3,000 rows" in found.notes
    assert found.value.item() == pytest.approx(expected.value.item(), rel=0.1)
    np.testing.assert_allclose(found.nominal_context_probability, expected.nominal_context_probability)


@pytest.mark.parametrize(
    "call", [fd.fit_rewards, lambda log: fd.worst_rewards(log, reward_set=fd.KLBall(0.1))]
)
@pytest.mark.parametrize("context", [["area"], ["area", "age"]])
def test_what_needs_the_rows_is_refused(sales, cut, call, context):
    log = fd.BanditLog(cut(sales(600), 300), **COLUMNS | {"context": context})
    assert "in 2 partitions" in repr(log)
    with pytest.raises(
        ValueError, match=f"stays in its partitions, because column '{['spend', 'age'][len(context) - 1]}'"
    ):
        call(log)


def test_a_file_that_changes_is_refused(sales, tmp_path):
    sales(600).to_parquet(tmp_path / "a.parquet")
    copy = pickle.dumps(fd.read_log(tmp_path, **COLUMNS))
    sales(700).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="has changed or moved"):
        fd.evaluate_policy(pickle.loads(copy), "none", **SHIFT)
