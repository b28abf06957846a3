"""Commands whose solver, limits or cluster are replaced or watched."""

import html
import json

import pytest
import xarray as xr

import fdro_cvx as fd
from fdro_cvx._cli import commands, demo
from fdro_cvx._dask.cluster import local_cluster
from fdro_cvx._dual import kl

COLUMNS = {"context": ["sex", "age"], "action": "sent", "reward": "voted"}
LOG = ["log.csv", "--context", "sex,age", "--action", "sent", "--reward", "voted"]
BOTH = [*LOG, "--context-radius", "0.1", "--reward-radius", "0.001"]
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.001)}


@pytest.mark.parametrize("direction", [[], ["--lower-is-better"]])
def test_learn_solves_the_whole_log_once(fdro, trial, monkeypatch, direction):
    log = fd.BanditLog(trial, **COLUMNS, higher_is_better=not direction)
    expected, learn, calls, parts = (
        fd.cross_validate(log, fd.Tree(), folds=2, **SHIFT),
        fd.Tree._learn,
        [],
        {},
    )
    monkeypatch.setattr(fd.Tree, "_learn", lambda *given: calls.append(1) or learn(*given))
    monkeypatch.setattr(commands, "_finish", lambda decision, *_: parts.update(decision.parts) or True)
    fdro("learn", *BOTH, *direction, "--policy-class", "tree", "--folds", 2)
    assert len(calls) == 1 + 2
    xr.testing.assert_allclose(parts["held_out"], expected, rtol=1e-9)
    assert parts["held_out"].attrs == expected.attrs


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize("flag", ["--workers", "--scheduler"])
def test_a_folder_is_learned_from_on_a_cluster(fdro, trial, flag):
    trial.to_parquet("parts", partition_cols=["sex"])
    options = [*BOTH[1:], "--policy-class", "tree", "--folds", 2, "--json"]
    if flag == "--workers":
        printed = fdro("learn", "parts", *options, "--out", "fit.nc", flag, 1)
    else:
        with local_cluster(1, processes=False, protocol="tcp://") as cluster:
            printed = fdro("learn", "parts", *options, "--out", "fit.nc", flag, cluster.scheduler_address)
            assert cluster.scheduler.n_tasks > 0
    found, fit = json.loads(printed.out), fd.learn_policy(fd.BanditLog(trial, **COLUMNS), fd.Tree(), **SHIFT)
    assert (found["rows"], found["value"]) == (3000, pytest.approx(fit.value.item(), abs=1e-9))
    assert found["held_out_lower"] < found["value"] < found["held_out_upper"]
    assert fd.load("fit.nc").rules == fit.rules


@pytest.mark.filterwarnings("always::fdro_cvx.AccuracyWarning")
def test_a_report_without_a_held_out_value_compares_and_says_what_is_missing(
    fdro, no_figures, monkeypatch, tmp_path
):
    def refuse(*arguments, **options):
        raise ValueError("This log is too large.")

    monkeypatch.setattr("fdro_cvx._cli.commands.held_out_result", refuse)
    monkeypatch.setattr("fdro_cvx._cli.deciding.diagnose", refuse)
    printed = fdro("learn", *BOTH, "--baseline", "none", "--report", "out.html")
    page = html.unescape((tmp_path / "out.html").read_text("utf-8"))
    for text in (printed.err, page):
        assert text.count("This log is too large.") == 1
        assert "There is no diagnosis, for the same reason." in text
    assert "than “always none” under the shift" in page


def test_a_failed_certificate_exits_1(fdro, monkeypatch):
    honest = kl.solve_kl
    monkeypatch.setattr(kl, "solve_kl", lambda batch, radius, *more: honest(batch, radius / 2, *more))
    printed = fdro("verify", *BOTH, "--policy", "call", status=1)
    assert "NOT certified" in printed.out
    assert "could not be certified" in printed.err


def test_the_demo_certifies_and_the_robust_policy_wins_under_the_shift(fdro, monkeypatch):
    monkeypatch.setattr(demo, "_ROWS", 2000)
    found = json.loads(fdro("demo", "--json").out)
    assert set(found["true_value"]["robust"]) == {"as_logged", "shifted"}
    assert found["certified"] is True
    assert found["true_value"]["robust"]["shifted"] > found["true_value"]["non_robust"]["shifted"]
