"""Results that do not belong together: a report's parts from other logs, and a certificate for another value."""

import warnings

import numpy as np
import pytest

import fdro_cvx as fd

pytestmark = pytest.mark.usefixtures("no_figures")

SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.001)}
PARTS = {
    "certificate": lambda log: fd.certify_policy(log, "call", **SHIFT),
    "comparison": lambda log: fd.compare_policies(
        log, {"new": "call"}, baseline="none", confidence=None, **SHIFT
    ),
    "held_out": lambda log: fd.cross_validate(log, fd.Tree(max_depth=1), folds=2, **SHIFT),
    "diagnosis": lambda log: fd.diagnose(log, "call"),
    "break_even": lambda log: fd.break_even_radius(log, "call", baseline="none", reward_set=fd.KLBall(0)),
}


def log_of(frame, **options):
    return fd.BanditLog(frame, **{"context": ["age"], "action": "sent", "reward": "voted"} | options)


@pytest.fixture
def fit(trial):
    return fd.learn_policy(log_of(trial), fd.Tree(max_depth=1), **SHIFT)


@pytest.mark.parametrize("name", PARTS)
def test_a_part_must_share_the_outcome_and_most_the_log(trial, fit, tmp_path, name):
    def page(log):
        fd.write_report(fit, tmp_path / "page.html", **{name: PARTS[name](log)})
        return (tmp_path / "page.html").read_text("utf-8")

    assert "another log" not in page(log_of(trial[::-1]))
    outcomes = [
        log_of(trial.assign(won=trial.voted), reward="won"),
        log_of(trial.assign(voted=100 * trial.voted)),
    ]
    if name != "diagnosis":
        outcomes += [log_of(trial, higher_is_better=False), log_of(trial, action_cost={"call": 0.1})]
    for log in outcomes:
        with pytest.raises(ValueError, match=f"^{name} is for another outcome"):
            page(log)
    for log in (log_of(trial[:2000]), log_of(trial.assign(voted=np.roll(trial.voted, 1)))):
        if name in ("comparison", "break_even"):
            assert "This was computed on another log" in page(log)
        else:
            with pytest.raises(ValueError, match=f"^{name} comes from another log"):
                page(log)


def test_a_certificate_warns_of_a_stored_value_only_under_the_same_sets(trial):
    log = log_of(trial, higher_is_better=False)
    sweep = SHIFT | {"context_set": fd.KLBall([0.3, 0.1])}
    fit = fd.learn_policy(log, fd.Tree(), **sweep).sel(context_radius=0.1)
    edited = fit.assign(value=fit.value - 1e-4)
    for sets in (SHIFT, sweep):
        assert "warnings" not in fd.certify_policy(log, fit, **sets).attrs
        with pytest.warns(fd.AccuracyWarning, match=f"holds the value {edited.value.item():.6g}"):
            assert "does not cover" in fd.certify_policy(log, edited, **sets).warnings
    assert "warnings" not in fd.certify_policy(log, edited, **SHIFT | {"reward_set": fd.KLBall(0)}).attrs


def test_a_report_does_not_certify_an_edited_value(trial, fit, tmp_path):
    edited = fit.assign(value=fit.value + 0.01)
    with warnings.catch_warnings(action="ignore"):
        certificate = fd.certify_policy(log_of(trial), edited, **SHIFT)
    fd.write_report(edited, tmp_path / "page.html", certificate=certificate)
    assert "Not for this result." in (tmp_path / "page.html").read_text("utf-8")
