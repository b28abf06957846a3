"""A fit that is saved with rule_only acts as the whole fit does, and its file holds none of the log's contexts."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd

pytestmark = pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning")

SHIFT = {"context_set": fd.KLBall(0.05), "reward_set": fd.KLBall(0), "reward_model": "empirical"}
CLASSES = [
    fd.Tree(["income", "joined"]),
    fd.Softmax(["income", "joined", "area"], restarts=1),
    fd.Table("area"),
]


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "who": [f"customer-{number}" for number in range(40)],
            "income": random.uniform(1e4, 9e4, 40),
            "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 10**7, 40), "s"),
            "area": random.choice(["north", "south"], 40),
        }
    ).merge(pd.Series(["mail", "none"], name="sent"), how="cross")
    return frame.assign(
        bought=((frame.income > 5e4) ^ (frame.joined > "2024-03-01")) == (frame.sent == "mail")
    )


def make_log(people):
    context = ["who", "income", "joined", "area"]
    return fd.BanditLog(people, context=context, action="sent", reward="bought", action_cost={"mail": 0.125})


@pytest.fixture(scope="module", params=CLASSES, ids=lambda kind: type(kind).__name__)
def saved(request, people, tmp_path_factory):
    """A whole fit, the folder with both kinds of file, and the fit as it is read from the smaller."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fd.CoverageWarning)
        budget = fd.Budget({"mail": 1}, 1)
        fit = fd.learn_policy(make_log(people), request.param, constraints=[budget], **SHIFT)
    folder = tmp_path_factory.mktemp("fits")
    fd.save(fit, folder / "whole.nc")
    fd.save(fit, folder / "rule.nc", rule_only=True)
    return fit, folder, fd.load(folder / "rule.nc")


def test_the_bytes_hold_no_context(saved, people):
    fit, folder, rule = saved
    secrets = [b"customer-", *(income.tobytes() for income in people.income.values)]
    whole, small = ((folder / name).read_bytes() for name in ("whole.nc", "rule.nc"))
    assert "customer-" in fit.attrs["warnings"]
    assert all(secret in whole for secret in secrets)
    secrets += [str(income)[:9].encode() for income in people.income]
    assert not any(secret in small for secret in secrets)
    assert "CoverageWarning" in rule.attrs["warnings"]
    assert rule.sizes["context"] == (2 if "optimality_gap" in fit else 0)
    assert len(small) < 40_000


def test_it_acts_and_keeps_its_figures(saved, people, tmp_path):
    fit, _, rule = saved
    as_text = people.assign(joined=people.joined.astype(str))
    xr.testing.assert_identical(fd.action_probabilities(rule, as_text), fd.action_probabilities(fit, people))
    assert fd.interop.to_sql(rule, draw="u") == fd.interop.to_sql(fit, draw="u")
    other = make_log(people[:40])
    assert fd.evaluate_policy(other, rule, **SHIFT).value == fd.evaluate_policy(other, fit, **SHIFT).value
    for name in ("value", "nominal_value", "mean_cost", "higher_is_better"):
        assert rule[name].equals(fit[name])
    for name in ("context_set", "reward_set", "constraints", "fdro_cvx_log"):
        assert rule.attrs[name] == fit.attrs[name]
    fd.save(rule, tmp_path / "again.nc", rule_only=True)
    assert fd.load(tmp_path / "again.nc").identical(rule)


def test_it_says_what_it_cannot_do(saved, tmp_path):
    with pytest.raises(ValueError, match="saved with rule_only"):
        fd.write_report(saved[2], tmp_path / "page.html")
    with pytest.raises(ValueError, match="saved with rule_only"):
        fd.plots.distribution_shift(saved[2])


def test_it_knows_the_log_that_it_was_learned_from(trial, tmp_path):
    log = fd.BanditLog(trial, context=["age"], action="sent", reward="voted")
    fd.save(fd.learn_policy(log, fd.Tree(max_depth=1), **SHIFT), tmp_path / "rule.nc", rule_only=True)
    rule = fd.load(tmp_path / "rule.nc")
    with pytest.warns(fd.AccuracyWarning, match="learned from this log"):
        fd.evaluate_policy(log, rule, confidence=0.9, **SHIFT)
    other = fd.BanditLog(trial[:2000], context=["age"], action="sent", reward="voted")
    assert "warnings" not in fd.evaluate_policy(other, rule, confidence=0.9, **SHIFT).attrs


def test_a_table_of_continuous_keys_is_warned_of_and_other_results_are_refused(people, tmp_path):
    table = fd.evaluate_policy(make_log(people), "mail", **SHIFT)
    with pytest.warns(UserWarning, match="'income', 'joined', so even with rule_only the file holds 40"):
        fd.save(table, tmp_path / "table.nc", rule_only=True)
    with pytest.raises(TypeError, match="result of learn_policy is needed"):
        fd.save(fd.worst_case([0, 1], fd.KLBall(0)), tmp_path / "other.nc", rule_only=True)


def test_the_commands(fdro):
    learn = [
        "learn",
        "log.csv",
        "--context",
        "age,sex",
        "--action",
        "sent",
        "--reward",
        "voted",
        "--folds",
        2,
    ]
    learn += ["--context-radius", 0, "--reward-radius", 0, "--policy-class", "tree", "--max-depth", 1]
    assert "needs --out" in fdro(*learn, "--rule-only", status=2).err
    fdro(*learn, "--rule-only", "--out", "rule.nc")
    rule = fd.load("rule.nc")
    assert rule.sizes["context"] == 0
    assert rule.held_out_lower < rule.held_out_value < rule.held_out_upper

    old = Path(__file__).parent / "saved" / "format_1_tree.nc"
    fdro("export", old, "--rule-only", "--out", "old.nc")
    assert fd.load("old.nc").sizes["context"] == 0
    assert fdro("export", "old.nc").out == fdro("export", old).out
    assert "--dialect is for SQL" in fdro("export", old, "--rule-only", "--dialect", "sqlite", status=2).err
