"""The monitor's command, page and plot."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fdro_cvx as fd

LEARN = [
    "learn",
    "log.csv",
    "--context",
    "sex,age",
    "--action",
    "sent",
    "--reward",
    "voted",
    "--out",
    "fit.nc",
]
LEARN += ["--policy-class", "table", "--folds", "2"]


def deployed(trial, week, **changes):
    return trial.assign(week=week, sent=np.where(trial.age > 30, "call", "mail"), **changes)


def test_the_command_fails_only_while_the_latest_period_has_an_alarm(fdro, mailing, weeks, no_figures):
    fd.save(mailing().assign(held_out_value=0.35), "fit.nc")
    frame = weeks([0.4, 0.2, 0.4]).assign(week=lambda rows: "week " + (7 + rows.week).astype(str))
    frame[:12].to_csv("live.csv", index=False)
    printed = fdro("monitor", "fit.nc", "live.csv", "--by", "week", "--report", "page.html", status=1)
    assert printed.out.startswith("ALARM in the latest period, week = week 9.")
    assert "Took 'n' as the count" in printed.err
    assert "not earning its guarantee" in Path("page.html").read_text("utf-8")
    frame.rename(columns={"voted": "turnout"}).to_csv("live.csv", index=False)
    assert "voted" in fdro("monitor", "fit.nc", "live.csv", "--by", "week", status=2).err
    command = ["monitor", "fit.nc", "live.csv", "--by", "week", "--reward", "turnout"]
    content = json.loads(fdro(*command, "--json", "--out", "result.nc").out)
    assert (content["alarm"], content["guarantee"]) == (False, 0.35)
    assert [period["value_alarm"] for period in content["periods"]] == [False, True, False]
    assert content["periods"][2]["context_alarm_by_column"] == {"area": False}
    assert fd.load("result.nc").period.values.tolist() == ["week 8", "week 9", "week 10"]
    fdro(*command, "--guarantee", 0.5, status=1)
    assert "overwritten" in fdro(*command, "--out", "fit.nc", status=2).err


def test_a_share_that_the_command_line_bounded_is_watched(fdro, trial):
    fdro(*LEARN, "--context-radius", 1, "--reward-radius", 0, "--share", "sex=f=0.45:0.55")
    deployed(trial, 1, voted=1).query("sex == 'f' or age == 20").to_csv("live.csv")
    printed = fdro("monitor", "fit.nc", "live.csv", "--by", "week", status=1)
    assert "has left its set, in 'sex'" in printed.out
    assert "held-out" in printed.out
    assert "warning" not in printed.err


def test_a_backtest_gives_its_bound_and_the_shift_that_it_measured(fdro, trial):
    trial.assign(site=(trial.index % 3 + trial.age // 30) % 5).to_csv("log.csv")
    fdro(*LEARN, "--by", "site")
    deployed(trial, 1, voted=1).query("age > 20 or sex == 'f'").to_csv("live.csv")
    content = json.loads(fdro("monitor", "fit.nc", "live.csv", "--by", "week", "--json").out)
    assert content["guarantee"] == fd.load("fit.nc").value_bound
    assert 0.1 < content["periods"][0]["context_divergence"] < content["divergence_limit"]


def test_a_released_file_is_watched_with_the_live_costs(fdro):
    fit = fd.load(path := Path(__file__).parents[1] / "output/saved/format_1_table.nc")
    columns = {name: coord.values[0] for name, coord in fit.coords.items() if "column" in coord.attrs}
    action = fit.policy[0].idxmax("action").item()
    pd.DataFrame(columns | {"week": [1], "did": action, "got": 1}).to_csv("live.csv")
    roles = ["--action", "did", "--reward", "got", "--action-cost", f"{action}=0.25"]
    printed = fdro("monitor", path, "live.csv", "--by", "week", *roles, "--json")
    assert json.loads(printed.out)["periods"][0]["observed_value"] == pytest.approx(0.75)
    assert "does not record its log's costs" in printed.err


def test_labels_stay_text_in_the_page_and_the_plots(mailing, weeks, watch, tmp_path):
    frame = weeks([0.4, 0.2], [(0.5, 0.3, 0.2), (0.1, 0.2, 0.7)])
    result = watch(mailing(), frame.assign(week=r"<b>$\x$ " + frame.week.astype(str)))
    fd.write_report(result, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
    assert page.count("<img") == 2
    for population, name, line in [(False, "observed_value", 0.35), (True, "context_divergence", 0.02)]:
        quiet, alarm, limit = fd.plots.periods(result, population=population, ax=Figure().subplots()).lines
        assert [*quiet.get_ydata(), *alarm.get_ydata()] == result[name].values.tolist()
        assert limit.get_ydata()[0] == line
    with pytest.raises(ValueError, match="takes no population"):
        fd.write_report(result, tmp_path / "page.html", population=5)
