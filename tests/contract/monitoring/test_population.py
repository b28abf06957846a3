"""The people whom a live policy meets, and what is done for them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd

P = np.array([0.5, 0.3, 0.2])
NEAR, FAR = np.array([0.45, 0.3, 0.25]), np.array([0.25, 0.3, 0.45])


def people(random, rows, week=1, older=0.0, together=0.0):
    age, income = random.multivariate_normal([older, 0], [[1, together], [together, 1]], rows).T
    columns = {"age": 40 + 10 * age, "income": np.exp(income), "area": random.choice(["city", "farm"], rows)}
    return pd.DataFrame(columns).assign(week=week, sent="mail", voted=random.random(rows) < 0.4)


def fit_to(frame, context, context_set, policy_class=None, **columns):
    log = fd.BanditLog(frame, context=context, action="sent", reward="voted", **columns)
    sets = {"context_set": context_set, "reward_set": fd.KLBall(0)}
    return fd.learn_policy(log, policy_class or fd.Table([]), **sets)


@pytest.mark.parametrize(
    ("ball", "measure"),
    [
        (fd.KLBall, lambda q: q @ np.log(q / P)),
        (fd.ChiSquareBall, lambda q: ((q - P) ** 2 / P).sum()),
        (fd.TotalVariationBall, lambda q: np.abs(q - P).sum() / 2),
        (lambda radius: fd.CressieReadBall(radius, power=0), lambda q: P @ np.log(P / q)),
        (lambda radius: fd.CressieReadBall(radius, power=3), lambda q: (P @ (q / P) ** 3 - 1) / 6),
    ],
)
def test_a_ball_is_left_beyond_its_radius_and_not_at_it(mailing, weeks, watch, ball, measure):
    frame = weeks([0.4] * 4, [P, NEAR, FAR, FAR], rows=[10**6, 10**6, 20_000, 20])
    result = watch(mailing(ball(measure(NEAR))), frame)
    np.testing.assert_allclose(
        result.context_divergence[:3], [0, measure(NEAR), measure(FAR)], rtol=0.02, atol=1e-9
    )
    assert result.context_alarm.values.tolist() == [False, False, True, False]
    assert result.context_alarm_by_column.sel(context_column="area", period=3)


@pytest.mark.parametrize("bounds", [{"upper": 1.25}, {"lower": 0.9}])
def test_a_bound_on_the_ratio_is_watched(mailing, weeks, watch, bounds):
    result = watch(mailing(fd.RatioBound(**bounds)), weeks([0.4] * 2, [NEAR, FAR], rows=20_000))
    assert result.context_alarm.values.tolist() == [False, True]
    assert "has left its set, in 'area'" in result.in_words


def test_a_set_that_cannot_be_rebuilt_is_named_and_the_rest_is_watched(mailing, weeks, watch):
    frame = weeks([0.4], [FAR])
    own = fd.Moment(lambda s: s["area"] == "farm", upper=0.25, name="farmers")
    with pytest.warns(fd.AccuracyWarning, match="enough to test Moment.*farmers"):
        assert watch(mailing(fd.KLBall(0.01) & own), frame).alarm
    with pytest.warns(fd.AccuracyWarning, match="enough to test WassersteinBall"):
        result = watch(mailing(fd.WassersteinBall(0.01, cost=1 - np.eye(3))), frame)
    assert not result.alarm
    assert result.context_divergence > 0.1
    assert "cannot be tested" in result.in_words


def test_continuous_columns_are_named_and_a_change_between_them_is_seen(watch):
    random = np.random.default_rng(0)
    context = ["age", "income", "area"]
    fit = fit_to(people(random, 4000), context, fd.KLBall(0.01))
    frame = pd.concat(
        [people(random, 4000), people(random, 4000, 2, 0.7), people(random, 4000, 3, together=0.9)]
    )
    result = watch(fit, frame, context=context, count=None)
    assert result.context_alarm.values.tolist() == [False, True, True]
    assert result.context_alarm_by_column.values.tolist() == [[False] * 3, [True, False, False], [False] * 3]
    np.testing.assert_allclose(result.context_divergence_by_column[1], [0.7**2 / 2, 0, 0], atol=0.04)
    assert "several columns together" in result.in_words


def test_means_and_mixes_within_groups_are_watched(watch):
    random = np.random.default_rng(1)

    def draw(*given):
        return people(random, 3000, *given).assign(age=lambda rows: rows.age.clip(20, 50) // 10 * 10)

    context = ["age", "area"]
    trial = draw()
    frame = pd.concat([draw(1), draw(2).query("area == 'city'"), draw(3, 0.6)])
    for context_set in (fd.Moment("age", lower=30, upper=36), fd.GroupShift("area")):
        result = watch(fit_to(trial, context, context_set), frame, context=context, count=None)
        assert result.context_alarm_by_column.values.tolist() == [
            [False, False],
            [False, False],
            [True, False],
        ]


@pytest.mark.parametrize("design", ["few rows", "clusters", "rare labels"])
@pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning")
def test_the_noise_of_the_fit_raises_no_alarm_however_large_the_period(watch, design):
    random = np.random.default_rng(2)
    labels = 2000 if design == "rare labels" else 8
    town = random.integers(labels, size=3000 if design == "rare labels" else 100)
    trial = pd.DataFrame({"town": town.astype(str), "home": range(len(town)), "sent": "mail", "voted": 1})
    columns = {"cluster": "home"} if design == "clusters" else {}
    fit = fit_to(
        trial.loc[trial.index.repeat(100 if columns else 1)],
        ["town"],
        fd.KLBall(0),
        categorical=["town"],
        **columns,
    )
    frame = pd.DataFrame(
        {"town": np.arange(labels).astype(str), "week": 1, "sent": "mail", "voted": 1, "n": 10**6}
    )
    assert not watch(fit, frame, context=["town"], categorical=["town"]).alarm


def test_unseen_people_are_counted_and_left_out_of_the_check_of_actions(mailing, weeks, watch):
    frame = weeks([0.4, 0.4])
    frame.loc[(frame.week == 2) & (frame.area == "farm"), ["area", "sent"]] = "moon", "none"
    result = watch(mailing(), frame)
    np.testing.assert_allclose(result.unseen_share, [0, 0.2])
    assert not result.off_policy_share.any()
    assert result.context_alarm.values.tolist() == [False, True]


def test_actions_that_are_not_the_policys_are_reported(mailing, weeks, watch):
    frame = weeks([0.4] * 3)
    frame.loc[(frame.week == 2) & (frame.area == "farm"), "sent"] = "none"
    frame.loc[(frame.week == 3) & (frame.area == "coast"), "sent"] = "call"
    with pytest.warns(fd.AccuracyWarning, match="not the policy's in 2 periods.*30%.*does not know 'call'"):
        result = watch(mailing(), frame)
    np.testing.assert_allclose(result.off_policy_share, [0, 0.2, 0.3])
    assert not result.alarm


def test_a_randomised_policy_is_told_from_its_likeliest_action(mailing, weeks, watch):
    fit = mailing()
    fit["policy"] = fit.policy.copy(data=[[0.7, 0.3], [0.3, 0.7], [0.9, 0.1]])
    frame = weeks([0.4] * 30)
    chance = frame.area.map({"city": 0.7, "coast": 0.3, "farm": 0.9})
    mailed = np.random.default_rng(0).binomial(frame.n, chance.where(frame.week < 30, chance.round()))
    frame = pd.concat([frame.assign(n=mailed), frame.assign(n=frame.n - mailed, sent="none")])
    with pytest.warns(fd.AccuracyWarning, match="not the policy's in 1 period"):
        result = watch(fit, frame)
    assert not result.off_policy_share[:-1].any()
    assert 0.2 < result.off_policy_share[-1] <= 0.8 * 0.3 + 0.2 * 0.1


def test_columns_are_read_as_in_the_fit_and_absent_ones_are_named(watch):
    trial = pd.DataFrame({"zip": ["01", "02"] * 50, "Week": [7, 8, 9, 9] * 25, "sent": "mail", "voted": 1})
    fit = fit_to(trial, ["zip", "Week"], fd.KLBall(0), fd.Table(["zip"]))
    frame = pd.DataFrame({"ZIP": [1, 2, 3], "week": 1, "sent": "mail", "voted": 1, "n": [495, 495, 10]})
    result = watch(fit, frame, context=["ZIP", "week"])
    assert (result.unseen_share.item(), result.context_column.item(), result.alarm) == (0.01, "zip", False)
    with pytest.warns(fd.AccuracyWarning, match="'zip'") as caught:
        result = watch(fit, frame, context=[])
    assert len(caught) == 2
    assert result.unseen_share.isnull()
    assert result.context_divergence.isnull()


def test_a_file_without_contexts_is_watched_for_its_value_alone(mailing, weeks, watch, tmp_path):
    fit = mailing(action_cost={"mail": 0.05})
    fd.save(fit, tmp_path / "rule.nc", rule_only=True)
    frame = weeks([0.3, 0.5], [P, FAR])
    with pytest.warns(fd.AccuracyWarning, match="value alone"):
        result = watch(fd.load(tmp_path / "rule.nc"), frame)
    names = ["observed_value", "lower", "value_alarm", "unseen_share", "off_policy_share"]
    xr.testing.assert_allclose(result[names], watch(fit, frame)[names])
    assert not result.alarm
    assert "value alone" in result.in_words


@pytest.mark.parametrize("context", [["area"], ["area", "age"]])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_partitions_give_what_memory_gives(sales, logs, small_limits, same, context):
    def live(frame):
        return frame.assign(week=frame.index % 3 + (frame.area == "farm"), home=frame.index % 700)

    trial = fd.BanditLog(sales(900).round(-1), context=context, action="offer", reward="spend")
    sets = {"context_set": fd.KLBall(0.01), "reward_set": fd.KLBall(0)}
    fit = fd.learn_policy(trial, fd.Table(["area"]), **sets, reward_model="empirical")
    parts, memory = logs(live, context=context, count="n", weight="w", cluster="home")
    found, expected = (fd.monitor(fit, log, by="week", guarantee=2) for log in (parts, memory))
    same(found.assign_attrs(notes=""), expected.assign_attrs(notes=""))
    assert expected.value_alarm.any()
    assert expected.context_alarm.any()
