import html
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd

SHIFT = {"context_set": fd.KLBall(0.05), "reward_set": fd.KLBall(0)}
GUARANTEE, STATUS_QUO, DATA, CERTIFIED = range(4)


def make_log(size=20, **options):
    """Mail wins in both areas: 60% against 30% in the north, and 40% against 30% in the south."""
    rates = {("north", "mail"): 60, ("north", "none"): 30, ("south", "mail"): 40, ("south", "none"): 30}
    rows = [
        (*pair, won, round(size * (rate if won else 100 - rate)))
        for pair, rate in rates.items()
        for won in (0, 1)
    ]
    frame = pd.DataFrame(rows, columns=["area", "sent", "voted", "n"])
    return fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n", **options)


class Page:
    def __init__(self, source):
        self.source = source
        self.answers = [self.plain(answer) for answer in re.findall("<dd>(.*?)</dd>", source, re.DOTALL)]

    @staticmethod
    def plain(source):
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", source)).split())

    def __getitem__(self, section):
        found = re.search(f'<section id="{section}">(.*?)</section>', self.source, re.DOTALL)
        return self.plain(found[1]) if found else ""


@pytest.fixture
def report(tmp_path):
    def write(result, **parts):
        fd.write_report(result, tmp_path / "report.html", **parts)
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return write


@pytest.fixture(scope="module")
def log():
    return make_log()


@pytest.fixture(scope="module")
def fit(log):
    return fd.learn_policy(log, fd.Tree(), **SHIFT)


@pytest.fixture(scope="module")
def mail(log):
    return fd.evaluate_policy(log, "mail", **SHIFT)


def compared(log, policy, baseline="none", **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A policy here was learned from this log")
        return fd.compare_policies(log, {"new": policy}, baseline=baseline, **SHIFT | options)


def test_a_bare_fit_is_optimistic_and_unchecked(report, fit):
    page = report(fit)
    # The south's share q solves KL(q ‖ 1/2) = 0.05 at 0.6568, and 0.6 − 0.2 q = 0.4686.
    assert page.answers[GUARANTEE].startswith("An average “voted” of at least 0.4686.")
    assert "Both figures are optimistic" in page.answers[GUARANTEE]
    assert all(answer.startswith("Not checked.") for answer in page.answers[1:])
    assert "area is south 50.0% 65.7% more" in page["population"]
    assert page["comparison"].count("not checked") == 2
    assert not page["thin"]


def test_all_parts(report, log, fit):
    page = report(
        fit,
        certificate=fd.certify_policy(log, fit, **SHIFT),
        comparison=compared(log, fit),
        held_out=fd.cross_validate(log, fd.Tree(), baseline="none", **SHIFT),
        diagnosis=fd.diagnose(log, fit),
        break_even=fd.break_even_radius(log, fit, baseline="none", reward_set=fd.KLBall(0)),
        command="fdro learn 'a&b.csv' \udcff",
    )
    assert "rows that the policy was not learned from" in page.answers[GUARANTEE]
    assert all(answer.startswith("Yes.") for answer in page.answers[1:])
    assert "No shift of the population makes the policy lose" in page["comparison"]
    assert "fdro learn 'a&b.csv' ?" in page["origin"]
    assert "not checked" not in page.source.lower()


@pytest.mark.usefixtures("no_figures")
def test_a_win_on_the_rows_learned_from_is_not_proven(report, log, fit):
    comparison = compared(log, fit)
    for result in (fit, fd.evaluate_policy(log, fit, **SHIFT)):
        page = report(result, comparison=comparison)
        assert re.match("Not proven.*optimistic", page.answers[STATUS_QUO])
        assert "optimistic" in page.answers[GUARANTEE]


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(
    ("size", "higher_is_better", "options", "start"),
    [
        (20, True, {}, "Yes. The policy does 0.17 better than “always none”"),
        (20, False, {}, "No. The policy does 0.23 worse"),
        (20, False, {"policy": "none", "baseline": "mail"}, "Yes. The policy does 0.17 better"),
        (20, True, {"confidence": None}, "Not proven."),
        (0.2, True, {}, "Not proven."),
        (20, True, {"baseline": "mail"}, "It is the status quo."),
    ],
)
def test_verdict_on_the_status_quo(report, size, higher_is_better, options, start):
    log, options = make_log(size, higher_is_better=higher_is_better), {"policy": "mail"} | options
    page = report(fd.evaluate_policy(log, options["policy"], **SHIFT), comparison=compared(log, **options))
    assert page.answers[STATUS_QUO].startswith(start)
    assert ("at least" if higher_is_better else "at most") in page.answers[GUARANTEE]
    assert "optimistic" not in page.source


@pytest.mark.usefixtures("no_figures")
def test_intervals_are_shown_or_missed(report, log, mail):
    result = fd.evaluate_policy(log, "mail", confidence=0.9, **SHIFT)
    assert (
        f"(90% interval: {result.lower.item():.4f} to {result.upper.item():.4f})" in report(result).answers[0]
    )
    for without in (mail, result.assign(lower=np.nan, upper=np.nan)):
        assert "sampling error was not checked" in report(without).answers[GUARANTEE]


@pytest.mark.usefixtures("no_figures")
def test_a_failed_or_foreign_certificate_is_no_proof(report, log, mail):
    failed = fd.certify_policy(log, "mail", **SHIFT).assign(certified=False, gap=0.01)
    assert report(mail, certificate=failed).answers[CERTIFIED].startswith("No. ")
    foreign = fd.certify_policy(log, "none", **SHIFT)
    assert report(mail, certificate=foreign).answers[CERTIFIED].startswith("Not for this result.")


@pytest.mark.usefixtures("no_figures")
def test_a_part_under_another_shift_says_so(report, log, mail):
    page = report(mail, comparison=compared(log, "mail", context_set=fd.KLBall(0)))
    assert "under another shift: a KL radius of 0 for the population" in page.answers[STATUS_QUO]


@pytest.mark.parametrize("reward_radius", [0, [0, 1e-12]])
def test_a_sweep_is_described_at_its_largest_radii(report, log, reward_radius):
    sets = {"context_set": fd.KLBall([0.05, 0]), "reward_set": fd.KLBall(reward_radius)}
    result, certificate = fd.evaluate_policy(log, "mail", **sets), fd.certify_policy(log, "mail", **sets)
    page = report(result, certificate=certificate)
    assert "at least 0.4686" in page.answers[GUARANTEE]
    assert "KL radius of 0.05. On this log, mean “voted” could fall from 0.500 to 0.469" in page["guarantee"]
    assert "The worst case at each radius." in page["guarantee"]
    page = report(result.sel(context_radius=0), certificate=certificate)
    assert "at least 0.500" in page.answers[GUARANTEE]
    assert page.answers[CERTIFIED].startswith("Yes.")


def test_a_table_by_hand_with_other_sets(report):
    table = xr.Dataset(
        {
            "reward": (("context", "action", "outcome"), [[[1000.0]], [[3000.0]]]),
            "nominal_reward_probability": ("outcome", [1.0]),
            "nominal_context_probability": ("context", [0.5, 0.5]),
        }
    )
    sets = {
        "context_set": fd.TotalVariationBall(0.2) & fd.RatioBound(upper=1.2),
        "reward_set": fd.KLBall(0.02),
    }
    page = report(fd.evaluate_policy(table, 0, **sets))
    assert "shares of at least 0 and at most 1.2 times today's" in page["guarantee"]
    assert "An average reward of at least 1,800." in page.answers[GUARANTEE]
    assert "context is 0 50.0% 60.0% more" in page["population"]


@pytest.mark.usefixtures("no_figures")
def test_a_radius_is_explained_by_what_it_does_to_this_log(report):
    frame = pd.DataFrame({"sent": "mail", "gain": [-9.7, 10.3], "n": 50})
    log = fd.BanditLog(frame, context=[], action="sent", reward="gain", count="n")
    page = report(fd.evaluate_policy(log, "mail", context_set=fd.KLBall(0), reward_set=fd.KLBall(0.02)))
    # KL(0.4003 ‖ 1/2) = 0.02, and 20 × 0.4003 − 9.7 = −1.69.
    assert "mean “gain” could fall from 0.30 to -1.69" in page["guarantee"]


@pytest.mark.usefixtures("no_figures")
def test_a_narrow_interval_keeps_two_different_ends(report):
    log = make_log(size=10**6)
    page = report(fd.evaluate_policy(log, "mail", **SHIFT), comparison=compared(log, "mail"))
    lower, upper = map(float, re.search(r"\(([\d.]+) to ([\d.]+)\)", page["comparison"]).groups())
    assert lower < upper < lower + 0.001


@pytest.mark.usefixtures("no_figures")
def test_warnings_and_notes_come_once_each(report, log, mail):
    result = mail.assign_attrs(warnings="First.\nSecond.", notes="A note.")
    page = report(result, comparison=compared(log, "mail").assign_attrs(warnings="Second.\nThird."))
    expected = "Warnings First. Second. For a policy in the comparison: Third. Notes on the data A note."
    assert page["warnings"] == expected


@pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning")
def test_thin_pairs_are_said_at_the_top(report):
    log = make_log(0.03)
    result = fd.evaluate_policy(log, "mail", **SHIFT)
    for diagnosis in (None, fd.diagnose(log, "mail")):
        page = report(result, diagnosis=diagnosis)
        assert "100% of the policy's decisions" in page["thin"]
        assert page.answers[GUARANTEE].startswith("Nothing that can be relied on.")


@pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning")
@pytest.mark.parametrize(("name", "context"), [("random", []), ("bts", ["user_feature_0"])])
def test_open_bandit_is_too_thin(report, public_data, name, context):
    path = public_data(f"open_bandit_men_{name}.csv.xz")
    log = fd.read_log(path, context=context, action="item_id", reward="click")
    fit = fd.learn_policy(log, fd.Tree(), **SHIFT)
    for diagnosis in (None, fd.diagnose(log, fit)):
        page = report(fit, diagnosis=diagnosis)
        assert page["thin"].startswith("The data is too thin.")
        assert page.source.index('id="thin"') < page.source.index('id="answers"')


def test_a_baselines_fit_has_an_estimate_and_no_guarantee(report, log):
    fit = fd.baselines.learn_policy(log, fd.Tree(), method=fd.baselines.JointDRO(0.02))
    page = report(fit, comparison=compared(log, fit), diagnosis=fd.diagnose(log, fit))
    # KL(0.4003 ‖ 1/2) = 0.02.
    assert page.answers[GUARANTEE].startswith(
        "Not checked. JointDRO (radius 0.02) estimates an average “voted” of 0.500 with no shift, and 0.400 by"
    )
    assert re.match("Not proven.*optimistic", page.answers[STATUS_QUO])
    assert "mail" in page["policy"]
    assert not page["guarantee"] + page["population"]
    with pytest.raises(ValueError, match="certificate describes a guarantee"):
        report(fit, certificate=fd.certify_policy(log, fit, **SHIFT))


def test_the_page_repeats_exactly(report, fit):
    assert report(fit).source == report(fit).source


def test_other_results_are_refused_and_the_file_is_kept(tmp_path, log, mail):
    path = tmp_path / "report.html"
    path.write_text("old")
    refusals = [
        (compared(log, "mail"), {}, "takes as comparison="),
        (fd.worst_case([0, 1], fd.KLBall(0)), {}, "use fdro_cvx.plots"),
        (mail.isel(context=[0]), {}, "keep all its contexts"),
        (mail, {"certificate": mail}, "certificate must be a result of certify_policy"),
        (mail, {"held_out": fd.cross_validate(log, fd.Tree(), **SHIFT)}, "result is for always mail"),
        ("fit.nc", {}, "not a str"),
        (mail, {"command": ["fdro"]}, "shlex.join"),
    ]
    for result, parts, message in refusals:
        with pytest.raises((TypeError, ValueError), match=message):
            fd.write_report(result, path, **parts)
    assert path.read_text() == "old"
