"""Every check of a policy on every kind of partitioned log, against the same rows in memory."""

import numpy as np
import pytest
import xarray as xr

import fdro_cvx as fd

pytestmark = [
    pytest.mark.usefixtures("small_limits"),
    pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning", "ignore::fdro_cvx.AccuracyWarning"),
]

SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.02)}
LOSS = {"higher_is_better": False, "action_cost": {"coupon": 0.2}}
KINDS = {
    "counted": ({"context": ["area"], "reward": "bought"}, "distinct rows"),
    "paired": ({"context": ["area"], "reward": "spend"}, "3 distinct"),
    "sampled": ({"context": ["area", "age"], "reward": "bought"}, "2 partitions"),
}


@pytest.fixture
def both(sales, cut):
    """A log of one kind in two partitions, one of which lacks a site, and the same in memory."""

    def make(kind, rows=900, **options):
        random = np.random.default_rng(4)
        frame = sales(rows)
        frame = frame.assign(
            offer=np.where(frame.index % 3, random.choice(["gift", "coupon"], rows), frame.offer),
            bought=frame.spend > 1,
            site=np.append(random.integers(4, size=rows // 3), random.integers(5, size=rows - rows // 3)),
            adult=frame.age > 30,
            third=random.integers(3, size=rows),
            half=frame.index % 2,
            quit=lambda frame: (frame.offer != "none") & (frame.n > 0),
            home=random.integers(300, size=rows),
            chance=random.uniform(0.3, 0.36, rows),
        )
        columns, words = KINDS[kind]
        logs = [
            fd.BanditLog(each, action="offer", **columns | options) for each in (cut(frame, rows // 3), frame)
        ]
        assert words in repr(logs[0]) or "context" in options
        return logs

    return make


def by_area(people):
    return np.where(people.area == "city", "coupon", "none")


def close(found, expected):
    xr.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(
    ("kind", "options", "policy", "how"),
    [
        ("counted", {}, fd.Table(), {"objective": "advantage", "baseline": "none"}),
        ("paired", {"count": "n", "weight": "w", **LOSS}, fd.Tree(max_depth=1), {"forward": True}),
        ("paired", {"cluster": "home", "propensity": "chance", "context": ["area", "site"]}, by_area, {}),
    ],
)
def test_a_backtest_equals_that_in_memory(both, kind, options, policy, how):
    found, expected = (fd.backtest(log, policy, by="site", **how) for log in both(kind, **options))
    close(found, expected)
    assert found.attrs == expected.attrs


def test_a_backtest_on_continuous_contexts_equals_that_in_memory_if_its_models_see_every_row(
    both, monkeypatch
):
    monkeypatch.setattr("fdro_cvx._dask.store._SECTION_PAIRS", 300)
    monkeypatch.setattr("fdro_cvx._inference.backtest.run.measured_context_radius", lambda *_: (0.0, []))
    logs = both("sampled", 330, cluster="home", propensity="chance")
    found, expected = (fd.backtest(log, fd.Table(["area"]), by="third", baseline="none") for log in logs)
    close(found, expected)
    assert "sums over all rows, but the models" in found.in_words


@pytest.mark.parametrize(
    ("kind", "options"), [("counted", {}), ("paired", {"reward": "bought", "weight": "w"})]
)
def test_radii_from_counts_equal_those_in_memory(both, kind, options):
    found, expected = (fd.calibrate_radii(log, by="site") for log in both(kind, 2400, **options))
    assert expected.reward_method == "counts"
    close(found, expected)
    assert found.attrs == expected.attrs


def test_continuous_rewards_are_calibrated_on_the_sample_and_their_contexts_on_all_rows(both, monkeypatch):
    monkeypatch.setattr("fdro_cvx._core.limits.SAMPLED_ROWS", 500)
    parts, whole = both("paired", 1500)
    for how in ({"by": "site"}, {"target": both("paired", 1000)[0]}):
        found, expected = (fd.calibrate_radii(log, **how) for log in (parts, whole))
        close(found.context_radius_upper, expected.context_radius_upper)
        assert f"The reward radii rest on a sample of {found.sampled_rows} of the 1,500" in found.notes


@pytest.mark.parametrize(
    ("kind", "options"), [("paired", {"weight": "w", **LOSS}), ("sampled", {"count": "n"})]
)
def test_a_diagnosis_counts_every_row(both, monkeypatch, kind, options):
    monkeypatch.setattr("fdro_cvx._core.limits.SAMPLED_ROWS", 400)
    found, expected = (fd.diagnose(log, by_area) for log in both(kind, **options))
    names = ["informative_rows", "effective_rows", "policy_effective_rows"]
    names += ["saturation_radius", "thin_share"] * (kind == "paired")
    close(found[names], expected[names])
    assert found.held_out_rmse == pytest.approx(expected.held_out_rmse.item(), rel=0.25)
    assert ("sampled_rows" in found.attrs) == (kind == "sampled")


@pytest.mark.parametrize(
    ("kind", "options"), [("counted", {}), ("paired", {"cluster": "home", "count": "n", **LOSS})]
)
def test_leaving_out_each_site_equals_that_in_memory(both, kind, options):
    how = SHIFT | {"by": "site", "objective": "advantage", "baseline": "none", "effect_set": fd.KLBall(0.001)}
    found, expected = (fd.cross_validate(log, fd.Table(), **how) for log in both(kind, **options))
    close(found, expected)
    assert found.attrs == expected.attrs


@pytest.mark.parametrize("kind", ["paired", "sampled"])
def test_random_folds_agree_within_their_error(both, monkeypatch, kind):
    monkeypatch.setattr("fdro_cvx._core.limits.SAMPLED_ROWS", 600)
    found, expected = (fd.cross_validate(log, fd.Table(["area"]), folds=2, **SHIFT) for log in both(kind))
    assert found.lower < expected.estimate < found.upper
    assert found.rows == 900
    assert found.fold_size.sum() == found.attrs.get("sampled_rows", 900)
    assert ("held-out figures, rest on a sample" in found.attrs.get("notes", "")) == (kind == "sampled")


@pytest.mark.parametrize("kind", ["paired", "sampled"])
def test_the_baselines_sum_every_row(both, monkeypatch, kind):
    monkeypatch.setattr("fdro_cvx._core.limits.SAMPLED_ROWS", 300)
    logs = both(kind, propensity="chance", weight="w", **LOSS)
    methods = fd.baselines
    for method in (
        methods.ImportanceSampling(self_normalized=True),
        methods.POEM(2, clip=3),
        methods.JointDRO(0.1),
    ):
        found, expected = (methods.evaluate_policy(log, by_area, method=method) for log in logs)
        close(found.drop_dims("context"), expected.drop_dims("context"))
    fit = methods.learn_policy(logs[0], fd.Table(["area"]), method=method)
    close(fit.value, methods.evaluate_policy(logs[1], fit, method=method).value)
    assert fit.notes.startswith("The learning")
    found = methods.evaluate_policy(logs[0], by_area, method=methods.DoublyRobustJointDRO(0.1, folds=2))
    assert found.value == pytest.approx(expected.value.item(), rel=0.25)
    assert found.notes.startswith("The value")


@pytest.mark.parametrize("kind", ["counted", "paired"])
def test_the_limits_hold_in_every_fold_as_in_memory(both, kind):
    context = [*KINDS[kind][0]["context"], "adult"]
    found, expected = (
        fd.cross_validate(
            log,
            fd.Table(["area", "adult"]),
            by="half",
            confidence=None,
            constraints=[
                fd.Budget({"gift": 1}, 0.4, under=fd.KLBall(0.05)),
                fd.OutcomeBound(second, upper=0.2),
                fd.Allowed({"gift": "adult"}),
            ],
            **SHIFT,
        )
        for log, second in zip(
            *(both(kind, 400, context=context, **each) for each in ({}, {"reward": "quit"})), strict=True
        )
    )
    xr.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


def test_a_monitor_sees_in_a_counted_log_what_it_sees_in_memory(both):
    logs = both("counted", 500)
    fit = fd.learn_policy(logs[1], fd.Tree(max_depth=1), **SHIFT)
    close(*(fd.monitor(fit, log, by="site", guarantee=0.3) for log in logs))
