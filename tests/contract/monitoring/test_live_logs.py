"""Live logs that are not as tidy as the trial was."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd

NO_SHIFT = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}


def test_a_gap_in_who_is_allowed_is_counted_and_does_not_stop_the_check(watch):
    trial = pd.DataFrame({"ok": ["yes", "yes", "no"], "sent": ["mail", "none", "none"], "voted": [1, 0, 0]})
    log = fd.BanditLog(trial.assign(n=500), context=["ok"], action="sent", reward="voted", count="n")
    fit = fd.learn_policy(log, fd.Tree(max_depth=0), constraints=[fd.Allowed({"mail": "ok"})], **NO_SHIFT)
    live = pd.DataFrame({"ok": ["yes", "no", None, "?"], "voted": [1, 0, 0, 0], "n": [60, 30, 6, 4]})
    with pytest.warns(fd.AccuracyWarning, match="at least 30% of the decisions differ"):
        result = watch(fit, live.assign(week=1, sent="mail"), context=["ok"])
    assert result.unseen_share.item() == pytest.approx(0.1)
    assert result.observed_value.item() == pytest.approx(0.6)


def test_only_those_whom_a_tree_cannot_decide_are_unseen_live_and_held_out(watch):
    """The tree asks the young about their area, and mails all of the old."""
    rows = [
        (age, area, sent, int((sent == "mail") == (age > 40 or area == "city")), 100)
        for age in (20, 60)
        for area in ("city", "farm", "coast")
        for sent in ("mail", "none")
    ]
    trial = pd.DataFrame(rows, columns=["age", "area", "sent", "voted", "n"])
    columns = {"context": ["age", "area"], "action": "sent", "reward": "voted", "count": "n"}
    fit = fd.learn_policy(fd.BanditLog(trial, **columns), fd.Tree(), **NO_SHIFT)
    live = pd.DataFrame({"age": [20, 60], "area": ["city", "moon"], "sent": "mail", "voted": 1, "n": [3, 1]})
    undecided = fd.action_probabilities(fit, live, fallback="none").is_fallback
    result = watch(fit, live.assign(week=1), context=["age", "area"])
    assert result.unseen_share.item() == pytest.approx(np.average(undecided, weights=live.n))

    # A new site is no obstacle to a tree that does not ask about sites.
    sites = pd.concat([trial.assign(site=site) for site in "ab"])
    log = fd.BanditLog(sites, **columns | {"context": ["age", "area", "site"]})
    held_out = fd.cross_validate(log, fd.Tree(), by="site", baseline="none", confidence=None, **NO_SHIFT)
    assert held_out.value.item() == pytest.approx(1)


@pytest.mark.parametrize("name", [int, "week {}".format])
def test_weeks_that_start_again_in_the_new_year_are_not_sorted_in_silence(mailing, weeks, watch, name):
    fit, frame = mailing(), weeks([0.4, 0.4, 0.4, 0.1])

    def numbered(*numbers):
        return frame.assign(week=frame.week.map(dict(enumerate(map(name, numbers), start=1))))

    with pytest.raises(ValueError, match=r"from 1 to 2 and from 51 to 52.*with the year"):
        watch(fit, numbered(51, 52, 1, 2))
    with pytest.warns(fd.AccuracyWarning, match="starts again each year"):
        assert watch(fit, numbered(1, 4, 8, 12)).alarm
    assert watch(fit, numbered(50, 51, 52, 53)).alarm


def test_the_words_say_when_costs_are_taken_off_and_show_no_negative_zero(
    mailing, weeks, watch, tmp_path, no_figures
):
    assert (
        "voted after the actions' costs was 0.35"
        in watch(mailing(action_cost={"mail": 0.05}), weeks([0.4])).in_words
    )
    result = watch(mailing(), weeks([0.0]))
    rounded = result.assign(observed_value=result.observed_value * 0 - 1e-17)
    fd.write_report(rounded, tmp_path / "page.html")
    assert "voted was 0.0" in (tmp_path / "page.html").read_text("utf-8")


def test_a_released_file_does_not_pass_over_counts_in_silence(fdro):
    path = Path(__file__).parents[1] / "output/saved/format_1_tree_budget.nc"
    live = pd.DataFrame({"rules": "north", "site": 20, "sent": "mail", "voted": [1, 0], "n": [6, 4]})
    live.assign(week=1).to_csv("live.csv")
    assert "--count" in fdro("monitor", path, "live.csv", "--by", "week").err
    printed = fdro("monitor", path, "live.csv", "--by", "week", "--count", "n", "--json")
    assert "--count" not in printed.err
    assert json.loads(printed.out)["periods"][0]["observed_value"] == pytest.approx(0.6)
