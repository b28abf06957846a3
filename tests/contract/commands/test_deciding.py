"""From a log to a decision in one command: the gain, the backtest and the recommendation."""

import html
import json

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd

pytestmark = pytest.mark.usefixtures("no_figures")

LOG = ["log.csv", "--context", "sex,age", "--action", "sent", "--reward", "voted"]
BOTH = [*LOG, "--context-radius", "0.1", "--reward-radius", "0.01"]
GAIN = ["--baseline", "none", "--effect-radius", "0.0001"]
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01), "effect_set": fd.KLBall(0.0001)}
TREE = ["--policy-class", "tree", "--max-depth", "1"]


@pytest.fixture
def log(fdro, trial):
    """The trial with six sites, which is also the file that the commands read."""
    frame = trial.assign(site=np.random.default_rng(0).integers(0, 6, len(trial)))
    frame.to_csv("log.csv", index=False)
    return fd.BanditLog(frame, context=["sex", "age"], action="sent", reward="voted")


def test_evaluate_and_verify_agree_with_the_library_on_the_gain(fdro, log):
    gain = fd.compare_policies(log, {"new": "call"}, baseline="none", **SHIFT).advantage[0].item()
    found, proof = (
        json.loads(fdro(command, *BOTH, *GAIN, "--policy", "call", "--json").out)
        for command in ("evaluate", "verify")
    )
    assert (found["advantage"], proof["advantage_dual_value"]) == pytest.approx((gain, gain), abs=1e-6)
    assert "Worst-case gain over always none" in fdro("verify", *BOTH, *GAIN, "--policy", "call").out


def test_learning_for_the_gain_saves_its_held_out_figures(fdro, log, tmp_path):
    words = [*BOTH, *GAIN, *TREE, "--objective", "advantage", "--out", "fit.nc", "--report", "out.html"]
    found = json.loads(fdro("learn", *words, "--folds", 2, "--json").out)
    expected = fd.cross_validate(
        log, fd.Tree(max_depth=1), baseline="none", objective="advantage", folds=2, **SHIFT
    )
    fit = fd.load("fit.nc")
    for name in ("value", "advantage", "advantage_lower"):
        assert (
            fit[f"held_out_{name}"].item()
            == found[f"held_out_{name}"]
            == pytest.approx(expected[name].item())
        )
    assert fit.objective == "advantage"
    page = html.unescape((tmp_path / "out.html").read_text("utf-8"))
    assert found["recommendation"] == "adopt"
    assert all(words in page for words in (found["recommendation_reason"], "best single action", "at random"))


@pytest.mark.parametrize("radii", [{}, {"context_set": fd.KLBall(0.1)}])
def test_learning_by_site_is_guaranteed_by_the_backtest_of_that_procedure(fdro, log, radii):
    words = [*LOG, "--context", "site", "--by", "site", "--baseline", "none", "--out", "fit.nc", "--folds", 0]
    printed = fdro("learn", *words, *TREE, *["--context-radius", 0.1] * len(radii)).out
    expected = fd.backtest(log, fd.Tree(max_depth=1), by="site", baseline="none", **radii)
    fit = fd.load("fit.nc")
    for name in ("value_bound", "advantage_bound"):
        assert fit[name].item() == pytest.approx(expected[name].item())
    assert json.loads(fit.policy_columns) == ["sex", "age"]
    assert (fit.context_set, fit.reward_set) == (expected.context_set, "KLBall(0.0)")
    assert "Recommendation: adopt" in printed


def test_a_saved_guarantee_displaces_no_context_column(fdro, trial):
    trial.rename(columns={"age": "held_out_value"}).to_csv("log.csv", index=False)
    fdro("learn", "log.csv", "--context", "held_out_value", *BOTH[3:], *TREE, "--folds", 2, "--out", "fit.nc")
    assert fd.load("fit.nc").held_out_value.ndim == 0
    assert len(fdro("predict", "fit.nc", "log.csv").out.splitlines()) == len(trial) + 1


@pytest.mark.parametrize("forward", [False, True])
def test_the_backtest_equals_the_library_call(fdro, log, tmp_path, forward):
    words = [*LOG, "--by", "site", "--policy", "call", "--baseline", "none", "--confidence", 0.8]
    words += ["--forward"] * forward
    found = json.loads(fdro("backtest", *words, "--json", "--out", "bounds.nc", "--report", "out.html").out)
    expected = fd.backtest(log, "call", by="site", baseline="none", confidence=0.8, forward=forward)
    assert found["advantage_bound"] == fd.load("bounds.nc").advantage_bound == expected.advantage_bound
    assert [site["advantage"] for site in found["sites"]] == expected.site_advantage.values.tolist()
    assert f"Recommendation: {found['recommendation']}" in (tmp_path / "out.html").read_text("utf-8")


def test_the_table_of_many_sites_is_bounded(fdro, trial):
    trial.assign(site=np.random.default_rng(0).integers(0, 40, len(trial))).to_csv("log.csv", index=False)
    title, *rows = (
        fdro("backtest", *LOG, "--by", "site", "--policy", "call").out.split("\n\n")[1].splitlines()
    )
    assert "the 20 with the least gain of 40" in title
    gains = [float(row.split()[1]) for row in rows[1:]]
    assert (len(gains), gains) == (20, sorted(gains))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["learn", *LOG], "name it with --by"),
        (["learn", *LOG, "--context-radius", 0], "Missing option --reward-radius"),
        (["learn", *BOTH, "--forward"], "--forward needs --by"),
        (["learn", *BOTH, "--effect-radius", -1], "--effect-radius must be at least 0"),
        (["learn", *BOTH, "--population", 0], "--population must be at least 1"),
        (["learn", *LOG, "--by", "age", "--policy-columns", "age"], "no rule for a new one"),
        (["learn", *LOG, "--by", "sex"], "too few sites"),
        (["backtest", *BOTH, "--by", "age", "--policy", "call"], "--context-radius is only for learning"),
        (["verify", *BOTH, "--policy", "call", "--effect-radius", 0], "needs --baseline"),
    ],
)
def test_bad_input_gets_one_message(fdro, arguments, words):
    (message,) = fdro(*arguments, status=2).err.splitlines()
    assert words in message


def test_a_target_with_a_title_row_is_read_as_a_log(fdro, trial, tmp_path):
    (tmp_path / "later.csv").write_text("Export of May,,,\n" + trial.to_csv(index=False))
    assert "reward_radius" in json.loads(fdro("calibrate", *LOG, "--target", "later.csv", "--json").out)


def test_predict_suggests_no_option_that_it_lacks(fdro, trial, tmp_path):
    trial.assign(age=pd.to_datetime(trial.age, unit="D")).to_csv("log.csv", index=False)
    fdro("learn", *BOTH, *TREE, "--folds", 0, "--out", "fit.nc")
    (tmp_path / "rows.csv").write_text("sex,age\nf,01/02/1970\n")
    message = fdro("predict", "fit.nc", "rows.csv", status=2).err
    assert "year-month-day" in message
    assert "categorical" not in message


def test_a_study_with_no_effect_is_not_adopted_and_the_neighbors_letter_is(fdro, public_data):
    labs = pd.read_csv(public_data("pipeline_labs.csv.xz"))
    labs[labs.study == "bigot"].to_csv("bigot.csv", index=False)
    words = "bigot.csv --context gender --action condition --reward rating --by lab --baseline lower"
    assert "Recommendation: not enough" in fdro("backtest", *words.split(), "--policy", "higher").out
    voters = pd.read_csv(
        public_data("ggl2008_voting.csv.xz"), usecols=["sex", "treatment", "voted", "cluster", "hh_id"]
    )
    voters.assign(site=(voters.cluster - 1) // 500).to_parquet("voting.parquet")
    words = "voting.parquet --context sex --action treatment --reward voted --cluster hh_id --by site"
    printed = fdro("backtest", *words.split(), "--policy", "Neighbors", "--baseline", "Control")
    assert "Recommendation: adopt" in printed.out
