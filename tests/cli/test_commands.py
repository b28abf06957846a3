import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._cli import demo
from fdro_cvx._cli.app import main
from fdro_cvx._dual import kl

COLUMNS = {"context": ["sex", "age"], "action": "sent", "reward": "voted"}
LOG = ["log.csv", "--context", "sex,age", "--action", "sent", "--reward", "voted"]
BOTH = [*LOG, "--context-radius", "0.1", "--reward-radius", "0.001"]
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.001)}


@pytest.fixture
def fdro(monkeypatch, capsys, tmp_path, trial):
    """Run a command in a folder that holds the trial, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FDRO_TRACEBACK", raising=False)
    trial.to_csv("log.csv", index=False)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["fdro", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


def test_help_and_import_load_no_heavy_library():
    code = "import sys, fdro_cvx._cli.app; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "pandas", "xarray", "cvxpy", "numba", "scipy", "sklearn"} & set(loaded)


def test_learn_then_verify_then_evaluate(fdro, trial):
    fit = fd.learn_policy(fd.BanditLog(trial, **COLUMNS), **SHIFT)
    text = fdro("learn", *BOTH, "--out", "fit.nc").out
    expected = (f"{fit.value.item():.4f}", "optimistic", "On held-out rows", "The worst case adds", "mail")
    assert all(words in text for words in expected)
    proof = json.loads(fdro("verify", *BOTH, "--policy", "fit.nc", "--json").out)
    assert proof["certified"] is True
    assert proof["primal_value"] == pytest.approx(fit.value.item(), abs=1e-6)
    found = json.loads(fdro("evaluate", *BOTH, "--policy", "fit.nc", "--confidence", 0.9, "--json").out)
    assert found["lower"] < found["value"] == pytest.approx(fit.value.item())


def test_a_failed_certificate_exits_1(fdro, monkeypatch):
    honest = kl.solve_kl
    monkeypatch.setattr(kl, "solve_kl", lambda batch, radius, *more: honest(batch, radius / 2, *more))
    printed = fdro("verify", *BOTH, "--policy", "call", status=1)
    assert "NOT certified" in printed.out
    assert "could not be certified" in printed.err


def test_an_infinite_multiplier_is_null(fdro, trial):
    arguments = [*LOG, "--context-radius", 0, "--reward-radius", 0, "--policy", "logging", "--json"]
    found = json.loads(fdro("evaluate", *arguments).out)
    assert (found["value"], found["context_multiplier"]) == (pytest.approx(trial.voted.mean()), None)


def test_beliefs_and_budgets_equal_the_library_call(fdro, trial):
    beliefs = ["--mean", "Age=33:", "--share", "sex=f=0.45:0.55", "--ratio", ":2"]
    family = [
        "--policy-class",
        "table",
        "--policy-columns",
        "age",
        "--budget",
        0.2,
        "--budget-cost",
        "call=1",
    ]
    found = json.loads(fdro("learn", *BOTH, *beliefs, *family, "--folds", 0, "--json").out)
    known = fd.Moment("age", lower=33) & fd.Moment(lambda s: s["sex"] == "f", lower=0.45, upper=0.55)
    shift = SHIFT | {"context_set": fd.KLBall(0.1) & fd.RatioBound(upper=2) & known}
    log = fd.BanditLog(trial, **COLUMNS)
    fit = fd.learn_policy(log, fd.Table("age"), constraints=[fd.Budget({"call": 1}, 0.2)], **shift)
    assert (found["value"], found["mean_cost"]) == pytest.approx((fit.value.item(), 0.2), abs=1e-6)
    assert found["context_shadow_price"]["share of sex=f"] == pytest.approx(
        fit.context_shadow_price[1].item(), abs=1e-4
    )
    found = json.loads(fdro("evaluate", *BOTH, "--group-shift", "sex", "--policy", "call", "--json").out)
    shift = SHIFT | {"context_set": fd.KLBall(0.1) & fd.GroupShift("sex")}
    assert found["value"] == pytest.approx(fd.evaluate_policy(log, "call", **shift).value.item())


def test_a_tree_prints_its_rules_and_a_report_is_written(fdro, tmp_path):
    text = fdro("learn", *BOTH, "--policy-class", "tree", "--max-depth", 1, "--report", "out.html").out
    assert all(word in text.split("\nPolicy\n")[1].split("\n\n")[0] for word in ("age", "mail", "call"))
    assert "--policy-class tree" in (tmp_path / "out.html").read_text(encoding="utf-8")


def test_calibrate_from_a_log_from_contexts_and_by_a_column(fdro, trial):
    target = pd.concat([trial, trial[trial.sex == "f"]])
    target.to_csv("target.csv", index=False)
    target[["age", "sex"]].to_csv("people.csv", index=False)
    truth = 2 / 3 * np.log(4 / 3) + 1 / 3 * np.log(2 / 3)
    for name in ("target.csv", "people.csv"):
        found = json.loads(fdro("calibrate", *LOG, "--target", name, "--json").out)
        assert found["context_radius"] == pytest.approx(truth, abs=0.005)
        assert next(iter(found["context_radius_by_column"])) == "sex"
        assert ("reward_radius" in found) is (name == "target.csv")
    assert "Reward radius by action" in fdro("calibrate", *LOG, "--by", "sex").out


def test_predictions_keep_the_rows_stay_text_and_can_be_logged(fdro, trial):
    odd = trial.replace({"call": "=SUM(A1)", "mail": "[bold]\x1b[2J"}).assign(
        note="@home", code="007", change=-1.5
    )
    odd.to_csv("log.csv", index=False)
    text = fdro("learn", *BOTH, "--folds", 0, "--out", "fit.nc").out
    assert "[bold]\\x1b[2J" in text
    assert "\x1b" not in text
    fdro("predict", "fit.nc", "log.csv", "--seed", 1, "--out", "next.csv")
    written = pd.read_csv("next.csv", dtype=str)
    assert written.equals(
        pd.read_csv(io.StringIO(fdro("predict", "fit.nc", "log.csv", "--seed", 1).out), dtype=str)
    )
    assert written[["note", "code", "change"]].drop_duplicates().values.tolist() == [
        ["'@home", "007", "-1.5"]
    ]
    assert written.age.tolist() == trial.age.astype(str).tolist()
    assert not written.action.str.startswith("=").any()
    expected = fd.action_probabilities(fd.load("fit.nc"), odd)
    np.testing.assert_allclose(written["probability_=SUM(A1)"].astype(float), expected.sel(action="=SUM(A1)"))
    again = fd.read_log("next.csv", **COLUMNS | {"action": "action"}, propensity="propensity")
    chosen = again._actions[again._rows.action]
    assert "=SUM(A1)" in chosen
    np.testing.assert_allclose(
        again._rows.propensity, [expected.sel(row=k, action=a) for k, a in enumerate(chosen)]
    )


def test_drawn_actions_follow_the_probabilities(fdro):
    budget = ["--budget", 0.3, "--budget-cost", "call=1", "--budget-cost", "mail=1"]
    fdro("learn", *BOTH, "--policy-columns", "", *budget, "--folds", 0, "--out", "fit.nc")
    drawn = pd.read_csv(io.StringIO(fdro("predict", "fit.nc", "log.csv", "--seed", 0).out))
    assert (drawn.action == "none").mean() == pytest.approx(0.7, abs=4 * np.sqrt(0.21 / 3000))


def test_the_demo_certifies_and_the_robust_policy_wins_under_the_shift(fdro, monkeypatch):
    monkeypatch.setattr(demo, "_ROWS", 2000)
    found = json.loads(fdro("demo", "--json").out)
    assert found["certified"] is True
    assert found["true_value"]["robust"]["shifted"] > found["true_value"]["non-robust"]["shifted"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["evaluate", *BOTH, "--policy", "cal"], "Did you mean 'call'"),
        (["evaluate", *BOTH, "--policy", "absent.nc"], "no file 'absent.nc'"),
        (["evaluate", *BOTH, "--policy", "log.csv"], "not a netCDF"),
        (["learn", "absent.csv", *BOTH[1:]], "absent.csv"),
        (["learn", *BOTH, "--reward", "vote"], "Did you mean 'voted'"),
        (["learn", *BOTH, "--context-radius", "-1"], "--context-radius must be at least 0"),
        (["learn", *BOTH, "--reward-radius", "nan"], "--reward-radius must be a finite number"),
        (["learn", *BOTH, "--mean", "age=70:"], "No radius is large enough"),
        (["learn", *BOTH, "--mean", "age"], "Write --mean age=40:45"),
        (["learn", *BOTH, "--mean", "sex=1"], "Use --share"),
        (["learn", *BOTH, "--share", "sex=x=0.5"], "no level 'x'"),
        (["learn", *BOTH, "--share", "sex=f=45:55"], "divide by 100"),
        (["learn", *BOTH, "--budget", "1"], "--budget-cost letter=1"),
        (["learn", *BOTH, "--baseline", "nothing"], "never logged"),
        (["learn", *BOTH, "--out", "log.csv"], "would be overwritten"),
        (["learn", *BOTH, "--out", "absent/fit.nc"], "folder does not exist"),
        (["calibrate", *LOG], "either --target"),
    ],
)
def test_bad_input_exits_2_with_one_message(fdro, arguments, words):
    printed = fdro(*arguments, status=2)
    assert printed.out == ""
    assert printed.err.startswith("error: ")
    assert printed.err.count("\n") == 1
    assert words in printed.err


def test_a_classification_set_becomes_a_log(fdro, trial):
    trial.assign(band=np.where(trial.age > 30, "old", "young")).to_csv("classes.csv", index=False)
    arguments = [
        "classes.csv",
        "--context",
        "age",
        "--classes",
        "band",
        "--context-radius",
        1,
        "--reward-radius",
        0,
    ]
    assert json.loads(fdro("learn", *arguments, "--policy-class", "table", "--json").out)["value"] == 1
    assert "--classes alone" in fdro("learn", *arguments, "--action", "sent", status=2).err


@pytest.mark.parametrize(
    ("name", "options", "is_thin"),
    [
        ("scene", "--context Att1,Att50 --classes Beach,Sunset,FallFoliage,Field,Mountain,Urban", False),
        (
            "star_kindergarten",
            "--context gksurban --action gkclasstype --reward gktmathss --drop-missing",
            False,
        ),
        ("open_bandit_men_random", "--context user_feature_0 --action item_id --reward click", True),
    ],
)
def test_public_data_goes_to_a_report(fdro, public_data, tmp_path, name, options, is_thin):
    fdro(
        "learn",
        public_data(f"{name}.csv.xz"),
        *options.split(),
        *BOTH[-4:],
        "--folds",
        2,
        "--report",
        "out.html",
    )
    assert ("data is too thin" in (tmp_path / "out.html").read_text(encoding="utf-8")) is is_thin
