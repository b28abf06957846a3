"""Decisions about people on whom the action was never tried are measured and named, and a trial raises no alarm."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import fdro_cvx as fd

STILL = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
ROWS = 2000
NO_OVERLAP = "rest on no similar rows"


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(3)
    frame = pd.DataFrame(random.random((ROWS, 4)), columns=list("uvwx"))
    return frame.assign(
        income=np.where(random.random(ROWS) < 0.1, np.nan, random.lognormal(10, 2, ROWS)),
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(100, size=ROWS), "D"),
        town=random.choice(list("abcdefghijklmnop"), ROWS),
    )


def log_without(people, excluded, actions=("gift", "none"), **columns):
    """A trial, except that the ``excluded`` people never get the first action."""
    random = np.random.default_rng(0)
    offer = np.array(actions)[random.integers(np.broadcast_to(excluded, ROWS), len(actions))]
    frame = people.assign(offer=offer, bought=random.random(ROWS) < 0.3, **columns)
    return fd.BanditLog(
        frame, context=list(people), action="offer", reward="bought", **{n: n for n in columns}
    )


def by_baseline(log, policy="gift"):
    """The quickest call that checks the overlap, as the propensities are logged or the contexts few."""
    return fd.baselines.evaluate_policy(log, policy, method=fd.baselines.ImportanceSampling())


def warned_share(call):
    """The share of decisions in the one warning of no overlap, and its text."""
    with pytest.warns(fd.CoverageWarning) as caught:
        call()
    (text,) = [str(each.message) for each in caught if NO_OVERLAP in str(each.message)]
    return float(text.split("%")[0]) / 100, text


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("x <= 0.7", r"'gift' where x ≤ 0\.(70?|69)\d* "),
        ("0.4 < v <= 0.45", r"where 0\.[34]\d* < v ≤ 0\.45"),
        ("(u > 0.5) == (w > 0.5)", "u . 0.[45].* and w|w . 0.[45].* and u"),
        ("u > 0.75 and town in ['a', 'b', 'c', 'd']", "town is one of"),
        ("town == 'k'", "where town is 'k' "),
        ("u + v - w > 0.8", r"u [+−] .*v [+−] .*w"),
        ("income != income", "where income is missing "),
        ("income > 200_000", r"where income > \d+ "),
        ("joined <= '2020-02-01'", "where joined ≤ 2020-02-01 "),
    ],
)
def test_the_people_are_counted_and_named(people, rule, words):
    excluded = people.eval(rule)
    # The propensities claim a trial.
    share, text = warned_share(lambda: by_baseline(log_without(people, excluded, propensity=0.5)))
    assert share == pytest.approx(excluded.mean(), rel=0.15)
    assert re.search(words, text)


def test_one_of_many_actions(people):
    log = log_without(people, people.x > 0.6, range(12), propensity=1 / 12)
    assert warned_share(lambda: by_baseline(log, 0))[0] == pytest.approx(0.4, abs=0.04)


def test_a_few_overrides_of_a_rule_hide_nothing(people):
    excluded = (people.x > 0.5) & (people.index >= 12)
    log = log_without(people, excluded, propensity=0.5)
    share, text = warned_share(lambda: by_baseline(log))
    assert share == pytest.approx(0.5, abs=0.03)
    assert re.search(r"\(in [1-4] of", text)


def test_the_share_is_of_the_weighted_people(people):
    weight = np.where(people.x > 0.5, 9.0, 1.0)
    log = log_without(
        people, people.x > 0.5, weight=weight, count=3, cluster=people.index % 40, propensity=0.5
    )
    assert warned_share(lambda: by_baseline(log))[0] == pytest.approx(0.9, abs=0.02)


def test_a_propensity_of_one_excludes_the_other_actions(people):
    hidden = people.index % 5 == 0
    log = log_without(people, hidden, propensity=np.where(hidden, 1, 0.5))
    share, text = warned_share(lambda: by_baseline(log))
    assert share == 0.2
    assert "propensity of 1" in text


@pytest.fixture(scope="module")
def targeted(people):
    return log_without(people[["x"]], people.x <= 0.6)


@pytest.mark.parametrize(
    "call",
    [
        lambda log: fd.evaluate_policy(log, "gift", **STILL),
        lambda log: fd.evaluate_policy(log, "gift", reward_model=Ridge(), **STILL),
        lambda log: fd.evaluate_policy(log, "gift", reward_model=fd.Taylor(2, Ridge()), **STILL),
        lambda log: fd.evaluate_policy(fd.fit_rewards(log), "gift", **STILL),
        lambda log: fd.evaluate_policy(
            fd.fit_rewards(log).drop_vars("fdro_cvx_untried_region"), "gift", **STILL
        ),
        lambda log: fd.break_even_radius(log, "none", baseline="gift", reward_set=fd.KLBall(0)),
        lambda log: fd.diagnose(log, "gift"),
    ],
)
def test_every_model_and_call_warns(targeted, call):
    assert warned_share(lambda: call(targeted))[0] == pytest.approx(0.6, abs=0.03)


def test_a_policy_that_keeps_to_what_was_tried_is_left_alone(targeted):
    for policy in (lambda people: np.where(people.x > 0.65, "gift", "none"), "logging"):
        assert "warnings" not in fd.evaluate_policy(targeted, policy, **STILL).attrs


def test_the_diagnosis_and_the_report_know(targeted, tmp_path, no_figures):
    found = fd.diagnose(targeted)
    assert found.unlogged_share == pytest.approx(0.3, abs=0.02)
    assert "'gift' where x ≤ 0.6" in found.attrs["findings"]
    with pytest.warns(fd.CoverageWarning, match=NO_OVERLAP):
        result = fd.evaluate_policy(targeted, "gift", **STILL)
    fd.write_report(result, tmp_path / "page.html")
    assert re.search(r"About [56]\d% of the policy", (tmp_path / "page.html").read_text(encoding="utf-8"))


def test_a_long_log_is_searched_on_a_sample_and_counted_whole():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.random(60_000), "y": random.random(60_000), "p": 0.01})
    frame["a"] = np.where((frame.x > 0.25) & (random.random(60_000) < 0.01), "gift", "none")
    log = fd.BanditLog(frame, context=["x"], action="a", reward="y", propensity="p")
    assert warned_share(lambda: by_baseline(log))[0] == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("design", ["rare arm", "strata", "clusters", "counts"])
@pytest.mark.filterwarnings("ignore:The effective sample size")
def test_a_randomised_log_raises_no_alarm(people, design):
    for seed in range(5):
        random = np.random.default_rng(seed)
        frame = people.assign(y=random.random(ROWS), p=0.5, n=random.integers(1, 200, ROWS))
        frame["site"] = (frame.u * 30).astype(int)
        chance = {"rare arm": 0.02, "strata": np.where(frame.x > 0.5, 0.5, 0.03)}.get(design, 0.5)
        draws = random.random(30)[frame.site] if design == "clusters" else random.random(ROWS)
        roles = {"clusters": {"cluster": "site"}, "counts": {"count": "n"}}.get(design, {})
        frame["a"] = np.where(draws < chance, "gift", "none")
        log = fd.BanditLog(frame, context=list(people), action="a", reward="y", propensity="p", **roles)
        assert NO_OVERLAP not in by_baseline(log).attrs.get("warnings", "")
        if design == "clusters" and not seed:
            assert "warnings" not in fd.evaluate_policy(fd.fit_rewards(log, Ridge()), "gift", **STILL).attrs


def test_a_certificate_and_a_held_out_value_warn_too(targeted):
    assert warned_share(lambda: fd.certify_policy(targeted, "gift", **STILL))[0] == pytest.approx(
        0.6, abs=0.03
    )
    with pytest.warns(fd.CoverageWarning) as caught:
        fd.cross_validate(targeted, fd.Tree(), baseline="gift", folds=2, confidence=None, **STILL)
    assert any("'gift' where x ≤ 0.6" in str(each.message) for each in caught)
