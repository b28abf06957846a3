"""Intervals, and sets other than a KL ball, on rows that stay in their partitions."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd

pytestmark = [
    pytest.mark.usefixtures("small_limits", "small_runs"),
    pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning", "ignore:The reward set is saturated"),
]

COLUMNS = {"context": ["area"], "action": "offer", "reward": "spend"}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.05)}
LOSS = {"higher_is_better": False, "action_cost": {"coupon": 0.2}}


def with_homes(frame):
    """Households that span pairs and partitions."""
    return frame.assign(home=np.random.default_rng(2).integers(700, size=len(frame)))


def compared(log, **shift):
    found = fd.compare_policies(log, {"new": "coupon"}, baseline="logging", **SHIFT | shift)
    assert np.isfinite(found[["lower", "advantage_lower"]].to_dataarray()).all()
    return found


@pytest.mark.parametrize(
    ("options", "reward_set"),
    [
        ({}, fd.KLBall([0, 0.05])),
        ({"count": "n", "weight": "w", **LOSS}, fd.KLBall(0.05)),
        ({"cluster": "home", "count": "n"}, fd.KLBall(0.05)),
        ({"cluster": "home", "weight": "w"}, fd.ChiSquareBall(0.1)),
        (LOSS, fd.RatioBound(lower=0.5, upper=2)),
    ],
)
def test_intervals_equal_those_in_memory(logs, same, options, reward_set):
    same(*(compared(log, reward_set=reward_set) for log in logs(with_homes, **options)))


@pytest.mark.parametrize("role", ["weight", "cluster", "propensity"])
def test_few_rewards_with_many_weights_clusters_or_propensities(logs, same, role):
    both = logs(
        lambda frame: with_homes(frame).assign(spend=frame.spend > 1, w=frame.w / 2),
        **{role: "home" if role == "cluster" else "w"},
    )
    same(*map(compared, both))


def test_a_cluster_is_one_however_each_file_writes_it(sales, same, tmp_path):
    frame = with_homes(sales(1500)).astype({"area": str})
    frame.loc[1400, "home"] = np.nan
    first, second = frame[:700].astype({"home": int}), frame[700:]
    options = COLUMNS | {"cluster": "home", "drop_missing": True}
    expected = compared(fd.BanditLog(frame, **options))
    for suffix, write in {"csv": pd.DataFrame.to_csv, "parquet": pd.DataFrame.to_parquet}.items():
        write(first, tmp_path / f"a.{suffix}")
        write(second, tmp_path / f"b.{suffix}")
        found = compared(fd.read_log(tmp_path / f"*.{suffix}", **options))
        xr.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "reward_set",
    [
        fd.TotalVariationBall([0.05, 0.2]),
        fd.WassersteinBall(0.1),
        fd.ChiSquareBall(xr.DataArray([0.1, 0.2, 0.3], coords={"action": ["coupon", "gift", "none"]})),
        fd.KLBall(0.1) & fd.Moment(lambda s: (s.value > 1) * (s["area"] == "city"), upper=0.9),
    ],
)
def test_any_reward_set_gives_what_it_does_in_memory(logs, same, reward_set):
    both, shift = logs(**LOSS), SHIFT | {"reward_set": reward_set}
    same(*(fd.evaluate_policy(log, "gift", **shift) for log in both))
    same(*(fd.break_even_radius(log, "none", baseline="gift", reward_set=reward_set) for log in both))


def test_the_workers_solve_the_primal_programs(logs):
    parts, whole = logs()
    shift = SHIFT | {"reward_set": fd.RatioBound(upper=1.5)}
    proof, value = fd.certify_policy(parts, "none", **shift), fd.evaluate_policy(whole, "none", **shift).value
    assert proof.certified
    assert proof.dual_value - 1e-9 <= value <= proof.primal_value + 1e-9


def test_an_empty_set_names_its_pair(logs):
    parts, _ = logs(lambda frame: frame[::2])
    with pytest.raises(fd.EmptySetError, match="action 'coupon' at area='city'"):
        fd.evaluate_policy(
            parts, "none", **SHIFT | {"reward_set": fd.KLBall(0.01) & fd.Moment("value", lower=3)}
        )


def test_a_warning_on_a_worker_is_given_once_and_kept_in_the_result(sales, cut):
    log = fd.BanditLog(cut(sales(700), 300), **COLUMNS | {"context": ["age"]})
    shift = SHIFT | {"reward_set": fd.KLBall(3), "reward_model": fd.Taylor(order=3)}
    with pytest.warns(fd.AccuracyWarning) as given:
        found = fd.evaluate_policy(log, "none", **shift)
    repeated = [str(each.message) for each in given if str(each.message).startswith("In a partition: Taylor")]
    assert len(repeated) == len(set(repeated)) > 0
    assert all(message in found.warnings for message in repeated)


@pytest.mark.parametrize("context", [["area"], ["age"]])
def test_a_used_log_pickles(sales, cut, same, context):
    log = fd.BanditLog(cut(with_homes(sales(700)), 300), **COLUMNS | {"context": context}, cluster="home")
    shift = SHIFT | {"reward_set": fd.ChiSquareBall(0.05)}
    found = fd.evaluate_policy(log, "none", **shift)
    same(fd.evaluate_policy(pickle.loads(pickle.dumps(log)), "none", **shift), found)
