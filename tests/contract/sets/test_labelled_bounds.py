"""Ratio bounds that differ between cells, atoms, pairs or contexts."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.optimize import linprog

import fdro_cvx as fd

NONE = fd.KLBall(0)
VALUES = xr.DataArray(
    np.random.default_rng(0).normal(size=(3, 4)).round(),
    {"site": list("abc"), "person": list("wxyz"), "town": ("person", list("ppqq"))},
    ["site", "person"],
)


def by(dim, **entries):
    return xr.DataArray(list(entries.values()), {dim: list(entries)})


@pytest.fixture
def log(trial):
    return fd.BanditLog(trial, context=["sex", "age"], action="sent", reward="voted")


@pytest.mark.parametrize(
    ("lower", "upper"),
    [
        (by("site", c=0.1, a=0.5, b=1), 2),
        (0.2, by("person", z=1, y=np.inf, x=0.5, w=2)),
        (by("town", q=1.2, p=0), by("site", b=1.5, a=2, c=3) * by("person", z=1, y=2, x=1, w=2)),
    ],
)
def test_bounds_by_label_match_a_linear_program(lower, upper):
    limit = fd.RatioBound(lower=lower, upper=upper)
    lower, upper = (
        (xr.zeros_like(VALUES) + (each.sel(town=VALUES.town) if "town" in each.dims else each)).values / 4
        for each in map(xr.DataArray, (lower, upper))
    )
    known = [
        linprog(values, A_eq=np.ones((1, 4)), b_eq=1, bounds=np.column_stack(ends)).fun
        for values, *ends in zip(VALUES.values, lower, upper, strict=True)
    ]
    assert fd.worst_case(VALUES, limit, method="dual").value.values == pytest.approx(known, abs=1e-12)
    proof = fd.certify(VALUES, limit & fd.KLBall(9))
    assert proof.certified.all()
    assert proof.dual_value.values == pytest.approx(known, abs=1e-6)
    pytest.importorskip("dask")
    assert fd.worst_case(VALUES.chunk(site=2), limit).value.values == pytest.approx(known, abs=1e-12)


def test_bounds_follow_their_atoms_past_padding_and_groups():
    values = pd.Series([np.nan, 0, 1], list("abc"))
    limit = fd.RatioBound(upper=pd.Series([9, 1.5, 9], list("cba")))
    assert fd.worst_case(values, limit, nominal=[0, 1, 1]).value == pytest.approx(0.25)
    values = VALUES.copy(data=np.tile([0, 0, 1, 1], (3, 1)))
    for upper, known in (
        (by("site", c=2, b=1.5, a=1), [0.5, 0.25, 0]),
        (by("person", w=1.5, x=9, y=9, z=9), 0.25),
    ):
        found = fd.worst_case(values, fd.RatioBound(upper=upper) & fd.GroupShift("town"))
        assert found.value.values == pytest.approx(known, abs=1e-6)


@pytest.mark.parametrize("reward_model", ["empirical", "fitted"])
def test_a_bound_by_action_gives_each_action_its_own_value_and_interval(reward_model, log):
    upper = by("action", none=3, mail=1.2, call=1.1)
    options = {"context_set": fd.KLBall(0.1), "reward_model": reward_model, "confidence": 0.9}
    found, known = (
        fd.evaluate_policy(log, "mail", reward_set=fd.RatioBound(lower=0.5, upper=bound), **options)
        for bound in (upper, 1.2)
    )
    names = ["value", "lower", "upper"]
    xr.testing.assert_allclose(found[names], known[names], atol=1e-12)


@pytest.mark.usefixtures("no_figures")
def test_bounds_by_context_are_learned_under_certified_saved_and_reported(log, tmp_path):
    shift = {"context_set": fd.RatioBound(upper=by("sex", m=1.5, f=1.1)), "reward_set": NONE}
    written = fd.Constraints(lambda p, s: p <= np.where(s["sex"] == "m", 1.5, 1.1) * s.nominal)
    known = fd.learn_policy(log, fd.Table(["age"]), context_set=written, reward_set=NONE).value.item()
    for kind in (fd.Tree(max_depth=1), fd.Table(["age"])):
        fit = fd.learn_policy(log, kind, **shift)
        assert fit.value == pytest.approx(known, abs=1e-6)
    assert fd.certify_policy(log, fit, **shift).certified
    fd.save(fit, tmp_path / "fit.nc")
    fd.write_report(fd.load(tmp_path / "fit.nc"), tmp_path / "page.html")
    assert "1.1 to 1.5 by sex" in (tmp_path / "page.html").read_text("utf-8")


def test_equal_bounds_by_context_give_the_interval_of_one_bound(log):
    found, known = (
        fd.evaluate_policy(
            log, "mail", context_set=fd.RatioBound(upper=upper), reward_set=NONE, confidence=0.9
        )
        for upper in (by("sex", m=1.5, f=1.5), 1.5)
    )
    assert [found.lower, found.upper] == pytest.approx([known.lower.item(), known.upper.item()], abs=1e-12)


def test_the_marginal_sensitivity_model_reaches_the_truth_of_the_worst_confounder():
    """The healthy are treated at odds 2 times those of their group, and only they recover.

    In each group a share h is healthy. With the propensity e, they are treated with chance 2 e / (1 + e).
    """
    rows = []
    for group, healthy, propensity in (("a", 0.2, 0.5), ("b", 0.1, 0.25)):
        cured = healthy * 2 * propensity / (1 + propensity)
        rows += [(group, "treat", 1, cured), (group, "treat", 0, propensity - cured)]
        rows += [(group, "wait", 0, 1 - propensity)]
    frame = pd.DataFrame(rows, columns=["group", "action", "cured", "n"])
    frame["n"] = (frame.n * 30_000).round().astype(int)
    log = fd.BanditLog(frame, context=["group"], action="action", reward="cured", count="n")
    e = fd.fit_rewards(log).logging_policy
    hidden = fd.RatioBound(lower=e + (1 - e) / 2, upper=e + (1 - e) * 2)
    found = fd.evaluate_policy(log, "treat", context_set=NONE, reward_set=hidden)
    assert found.nominal_value > 0.21
    assert found.value == pytest.approx((0.2 + 0.1) / 2, abs=1e-12)
    assert fd.certify_policy(log, "treat", context_set=NONE, reward_set=hidden).certified


@pytest.mark.parametrize(
    ("limit", "error", "words"),
    [
        (lambda: fd.RatioBound(upper=[2, 3]), TypeError, "number or a DataArray"),
        (lambda: fd.RatioBound(upper=by("site", a=2, b=np.nan)), ValueError, "Each upper bound"),
        (
            lambda: fd.RatioBound(upper=by("site", a=2, b=2)),
            ValueError,
            "upper bound along 'site'.*Missing: 'c'",
        ),
        (lambda: fd.RatioBound(lower=by("city", a=0)), ValueError, "lower bound varies along 'city'"),
        (lambda: fd.RatioBound(upper=by("site", a=2, b=0.5, c=2)), fd.EmptySetError, "site='b'.*0 and 0.5"),
        (lambda: fd.RatioBound(lower=by("town", p=0, q=1.5), upper=1.2), fd.EmptySetError, "lies above"),
        (
            lambda: fd.RatioBound(lower=by("town", p=0, q=1.9)) & fd.KLBall(0.01),
            fd.EmptySetError,
            "at least 0.49",
        ),
    ],
)
def test_bad_bounds_are_refused(limit, error, words):
    with pytest.raises(error, match=words):
        fd.worst_case(VALUES, limit())


def test_a_context_set_has_no_bound_by_action(log):
    limit = fd.RatioBound(upper=by("action", none=3, mail=2, call=2))
    with pytest.raises(ValueError, match="context set cannot vary along 'action'"):
        fd.evaluate_policy(log, "mail", context_set=limit, reward_set=NONE)
