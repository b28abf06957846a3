import io
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd

COLUMNS = {"context": ["sex", "age"], "action": "sent", "reward": "voted"}
LOG = ["log.csv", "--context", "sex,age", "--action", "sent", "--reward", "voted"]
BOTH = [*LOG, "--context-radius", "0.1", "--reward-radius", "0.001"]
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.001)}


def test_help_and_import_load_no_heavy_library(cli):
    code = f"import sys, {cli.__name__}; print(*sys.modules)"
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
    assert {key for key in found | proof if key.startswith("fdro_cvx")} == {"fdro_cvx_version"}


@pytest.mark.usefixtures("no_figures")
def test_thin_pairs_are_named_once_though_each_part_of_a_report_meets_them(fdro, trial):
    few = trial.head(40)
    few.to_csv("log.csv", index=False)
    with pytest.warns(fd.CoverageWarning) as caught:
        result = fd.evaluate_policy(fd.BanditLog(few, **COLUMNS), "call", **SHIFT)
    assert "CoverageWarning" in {each.category.__name__ for each in caught}
    own = [f"warning: {line}" for line in result.warnings.splitlines()]
    printed = fdro("evaluate", *BOTH, "--policy", "call", "--report", "out.html").err
    assert [line for line in printed.splitlines() if "in the worst case) fall on" in line] == own


def test_a_baseline_is_checked_on_contexts_that_stay_in_their_partitions(fdro, trial, small_limits):
    trial = trial.head(1200).assign(age=lambda rows: rows.age + np.linspace(0, 1, len(rows)))
    trial.to_parquet("parts", partition_cols=["sex"])
    arguments = ["evaluate", "parts", *BOTH[1:], "--policy", "call", "--json", "--baseline"]
    expected = fd.evaluate_policy(fd.read_log("parts", **COLUMNS), "call", **SHIFT)
    assert "sampled_rows" in expected.attrs
    printed = fdro(*arguments, "none")
    assert json.loads(printed.out)["value"] == pytest.approx(expected.value.item())
    assert "note: The reward model, and any interval, rests on a sample" in printed.err
    assert "Did you mean 'none'" in fdro(*arguments, "non", status=2).err


@pytest.mark.parametrize(
    "words", ["evaluate --policy call", "learn --folds 0", "learn --folds 2 --policy-class table"]
)
def test_a_named_baseline_is_always_compared_with(fdro, words):
    assert "The gain over “always none”" in fdro(*words.split(), *BOTH, "--baseline", "none").out


def test_a_negative_cost_is_explained_on_its_own_line(fdro):
    arguments = [*BOTH, "--mean", "age=40:", "--policy", "call"]
    (line,) = [line for line in fdro("evaluate", *arguments).out.splitlines() if "breaks your bounds" in line]
    assert line.startswith("  cost of the population shift  -0.")


@pytest.mark.usefixtures("no_figures")
def test_a_report_uses_one_level_of_confidence(fdro, tmp_path):
    fdro("evaluate", *BOTH, "--policy", "call", "--confidence", 0.8, "--report", "out.html")
    assert set(re.findall(r"(\d+)% interval", (tmp_path / "out.html").read_text("utf-8"))) == {"80"}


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


@pytest.mark.usefixtures("no_figures")
def test_a_tree_prints_its_rules_and_a_report_is_written(fdro, tmp_path):
    text = fdro(
        "learn", *BOTH, "--policy-class", "tree", "--max-depth", 1, "--folds", 2, "--report", "out.html"
    ).out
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
    target.to_parquet("later", partition_cols=["sex"])
    found = json.loads(fdro("calibrate", *LOG, "--target", "later", "--json").out)
    assert found["context_radius"] == pytest.approx(truth, abs=0.005)
    text = fdro("calibrate", *LOG, "--by", "sex", "--confidence", 0.999).out
    assert all(words in text for words in ("Reward radius by action", "safe choice (99.9%)"))


def test_predictions_keep_the_rows_stay_text_and_can_be_logged(fdro, trial, contents):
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
    chosen = contents(again).actions[contents(again).action_codes]
    assert "=SUM(A1)" in chosen
    table = expected.to_pandas()
    np.testing.assert_allclose(contents(again).propensities, [table.at[k, a] for k, a in enumerate(chosen)])


def test_predict_counts_blank_rows_when_it_names_a_row(fdro, tmp_path):
    fdro("learn", *BOTH, "--policy-class", "tree", "--max-depth", 1, "--folds", 0, "--out", "fit.nc")
    (tmp_path / "rows.csv").write_text("sex,age\n\nf,30\n\nf,old\n")
    assert "row 5 holds 'old'" in " ".join(fdro("predict", "fit.nc", "rows.csv", status=2).err.split())


def test_drawn_actions_follow_the_probabilities(fdro):
    budget = ["--budget", 0.3, "--budget-cost", "call=1", "--budget-cost", "mail=1"]
    fdro(
        "learn",
        *BOTH,
        "--policy-class",
        "table",
        "--policy-columns",
        "",
        *budget,
        "--folds",
        0,
        "--out",
        "fit.nc",
    )
    drawn = pd.read_csv(io.StringIO(fdro("predict", "fit.nc", "log.csv", "--seed", 0).out))
    assert (drawn.action == "none").mean() == pytest.approx(0.7, abs=4 * np.sqrt(0.21 / 3000))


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
    marked = ["--categorical", "age,band", "--policy-class", "table", "--json"]
    assert json.loads(fdro("learn", *arguments, *marked).out)["value"] == 1
    assert "--classes alone" in fdro("learn", *arguments, "--action", "sent", status=2).err


@pytest.mark.usefixtures("no_figures")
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


RESULT = "method fdro_cvx_version warnings notes"
SOLVED = f"{RESULT} context_set reward_set reward_model action_column reward_column rows higher_is_better"
POLICY = (
    f"{SOLVED} value nominal_value reward_loss context_loss context_multiplier action_shares "
    "population_changes findings recommendation recommendation_reason"
)
HELD_OUT = (
    "value nominal_value estimate lower upper advantage nominal_advantage nominal_advantage_lower "
    "nominal_advantage_upper population_advantage population_advantage_lower population_advantage_upper"
)
JSON_KEYS = {
    "evaluate --policy call --confidence 0.9 --share sex=f=0.5": (
        f"{POLICY} policy_name confidence estimate lower upper context_shadow_price"
    ),
    "learn --policy-class tree --folds 2": (
        f"{POLICY} policy_class policy_columns seed rules tree_nodes "
        + " ".join(f"held_out_{name}" for name in HELD_OUT.split())
        + " held_out_advantage_estimate held_out_advantage_lower held_out_advantage_upper"
    ),
    "learn --policy-class table --folds 0 --budget 0.5 --budget-cost call=1": (
        f"{POLICY} policy_class policy_columns seed optimality_gap constraints mean_cost worst_cost"
    ),
    "verify --policy call": (
        f"{SOLVED} policy_name tolerance primal_value dual_value gap certified context_gap largest_reward_gap "
        "violation proved solver pairs dual_pairs cone_pairs cone_contexts context_multiplier context_ball_radius"
    ),
    "calibrate --by sex": (
        f"{RESULT} by confidence in_words context_method reward_method unseen_share context_radius reward_radius "
        "context_radius_upper reward_radius_upper context_radius_by_column reward_radius_by_action "
        "context_radius_by_level reward_radius_by_level"
    ),
}


@pytest.mark.parametrize("words", JSON_KEYS)
def test_json_keys_are_kept(fdro, words):
    command, *options = words.split()
    found = json.loads(fdro(command, *(LOG if command == "calibrate" else BOTH), *options, "--json").out)
    assert set(found) == set(JSON_KEYS[words].split())
    for name in {"warnings", "notes", "findings", "in_words", "policy_columns"} & set(found):
        assert isinstance(found[name], list)
