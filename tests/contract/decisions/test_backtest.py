import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import norm, t

import fdro_cvx as fd

STILL = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
BOUNDS = ["value_bound", "advantage_bound", "site_value_bound", "site_advantage_bound"]


def visits(sites=8, rows=300, seed=0, spread=0.3):
    """Normal rewards. Mail adds 0.5 on average, and the level and the effect differ between sites by ``spread``."""
    random = np.random.default_rng(seed)
    site = np.repeat(np.arange(sites), rows)
    frame = pd.DataFrame({"site": site, "age": random.normal(size=len(site))})
    frame["area"] = np.where(random.random(len(site)) < 0.3 + 0.1 * (site % 3), "city", "town")
    frame["sent"] = random.choice(["mail", "none"], len(site))
    level, effect = random.normal(0, spread, (2, sites))[:, site]
    noise = random.normal(size=len(site))
    return frame.assign(
        spend=level + (frame.area == "city") + (0.5 + effect) * (frame.sent == "mail") + noise
    )


def log_of(frame, **options):
    return fd.BanditLog(frame, **{"context": ["area"], "action": "sent", "reward": "spend"} | options)


def run(frame, policy="mail", log=None, **options):
    return fd.backtest(log_of(frame, **log or {}), policy, **{"by": "site", "baseline": "none"} | options)


def rates(chances, rows=100_000):
    """Counted rows whose success rates are exactly ``chances``, a dict from actions to a rate for each site."""
    return pd.DataFrame(
        {
            "site": site,
            "area": "town",
            "sent": sent,
            "spend": spend,
            "n": round(rows * abs(1 - spend - chance)),
        }
        for sent in chances
        for site, chance in enumerate(chances[sent])
        for spend in (0, 1)
    )


def run_rates(mail, rows=100_000, **options):
    return run(rates({"mail": mail, "none": [0.3] * len(mail)}, rows), log={"count": "n"}, **options)


@pytest.fixture(scope="module")
def frame():
    return visits()


@pytest.fixture(scope="module")
def result(frame):
    return run(frame)


def test_a_site_shows_what_its_own_rows_do(frame, result):
    for site, rows in frame.groupby("site"):
        own = fd.compare_policies(log_of(rows), {"new": "mail"}, baseline="none", **STILL).isel(policy_name=0)
        assert result.site_value.sel(site=site) == pytest.approx(own.value.item())
        assert result.site_advantage.sel(site=site) == pytest.approx(own.advantage.item())
    assert result.nominal_advantage == pytest.approx(result.site_advantage.mean().item())
    xr.testing.assert_equal(result.site_value_held, result.site_value >= result.site_value_bound)


def test_with_no_noise_the_bound_is_near_students():
    mail = 0.5 + 0.05 * norm.ppf((np.arange(12) + 0.5) / 12)
    margin = t.ppf(0.9, 11) * mail.std(ddof=1) * np.sqrt(1 + 1 / 12)
    assert 1 <= (0.5 - run_rates(mail).value_bound) / margin <= 1.07


def test_a_few_sites_that_fail_pull_the_bound_down_to_them():
    mail = np.append(np.linspace(0.49, 0.51, 24), np.linspace(0.29, 0.31, 6))
    assert mail.mean() - 1.5 * mail.std() > 0.33
    assert 0.28 < run_rates(mail).value_bound < 0.31


def test_a_sites_bound_does_not_follow_its_own_rewards(frame, result):
    fallen = run(frame.assign(spend=frame.spend - 3 * (frame.site == 2))).sel(site=2)
    assert fallen.site_value_bound == pytest.approx(result.site_value_bound.sel(site=2).item(), abs=1e-3)
    assert not fallen.site_value_held
    assert fallen.site_advantage == pytest.approx(result.site_advantage.sel(site=2).item())


@pytest.mark.parametrize("options", [{}, {"weight": "weight"}, {"cluster": "home"}])
def test_the_errors_are_the_spread_of_equal_sites(options):
    frame = visits(150, 120 if "cluster" not in options else 40, spread=0)
    frame = frame.assign(weight=np.random.default_rng(1).lognormal(0, 0.7, len(frame)), home=frame.index)
    frame = frame.loc[frame.index.repeat(3 if "cluster" in options else 1)]
    found = run(frame, log=options | {"context": []}, baseline="logging")
    assert np.std((found.site_advantage - 0.25) / found.site_advantage_error) == pytest.approx(1, abs=0.17)


def test_sites_with_few_rare_losses_weigh_no_more_than_the_others():
    losses = np.array([2, 4, 6, 8, 10] * 10) / 1000
    frame = rates({"mail": losses, "none": losses}, 1000)
    as_loss, as_reward = (run(frame, log={"count": "n", "higher_is_better": up}) for up in (False, True))
    assert (as_loss.value_bound + as_reward.value_bound) / 2 == pytest.approx(0.006, abs=5e-5)
    assert as_loss.site_value_error[4] > 1.1 * as_loss.site_value_error[0]


def test_people_who_appear_at_every_site_count_once():
    one = visits(1, 200)
    copies = pd.concat([one.assign(site=site, person=one.index) for site in range(20)])
    found = run(copies, log={"cluster": "person"})
    assert found.nominal_value - found.value_bound > 1.2 * found.site_value_error.mean()


def test_the_radii_are_the_least_that_restate_the_bounds(frame, result):
    log = log_of(frame)
    assert result.context_radius == pytest.approx(fd.calibrate_radii(log, by="site").context_radius.item())
    steps = np.array([0.99, 1])
    both = fd.compare_policies(
        log,
        {"new": "mail"},
        baseline="none",
        context_set=fd.KLBall(result.context_radius.item()),
        reward_set=fd.KLBall(list(result.reward_radius.item() * steps)),
        effect_set=fd.KLBall(list(result.effect_radius.item() * steps)),
        confidence=None,
    ).sel(policy_name="new")
    assert (both.value <= result.value_bound.item()).values.tolist() == [False, True]
    assert (both.advantage <= result.advantage_bound.item()).values.tolist() == [False, True]


def test_a_loss_mirrors_a_reward_and_counts_mirror_rows(frame, result):
    loss = run(frame.assign(spend=-frame.spend), log={"higher_is_better": False})
    assert loss.value_bound == pytest.approx(-result.value_bound.item())
    same = ["advantage_bound", "site_value_held", "site_value_error", "effect_radius"]
    xr.testing.assert_allclose(loss[same], result[same])
    assert "at most" in loss.attrs["in_words"]
    doubled = run(pd.concat([frame, frame]))
    xr.testing.assert_allclose(run(frame.assign(n=2), log={"count": "n"}), doubled)


def test_logging_that_differs_between_sites_fakes_no_gain():
    level = np.linspace(0.2, 0.6, 6)
    frame = rates({"mail": level, "none": level}, 1000)
    frame["n"] *= np.where(frame.sent == "mail", 1 + frame.site, 6 - frame.site)
    pooled = fd.compare_policies(log_of(frame, count="n"), {"new": "mail"}, baseline="none", **STILL)
    assert pooled.advantage[0] > 0.1
    for baseline in ("none", "logging"):
        found = run(frame, log={"count": "n"}, baseline=baseline)
        np.testing.assert_allclose([found.nominal_advantage, *found.site_advantage], 0, atol=1e-12)
        assert found.advantage_bound < 0


@pytest.mark.parametrize("logged", [None, "chance"])
def test_a_site_with_continuous_contexts_is_weighted_by_its_own_logging(logged):
    random = np.random.default_rng(0)
    site = np.repeat(np.arange(5), [1000, 150, 150, 150, 150])
    age = random.uniform(-1, 1, len(site))
    slope = np.where(site == 0, 1, 0)
    chance = 0.5 + 0.4 * slope * age
    mailed = random.random(len(site)) < chance
    frame = pd.DataFrame({"site": site, "age": age, "sent": np.where(mailed, "mail", "none")})
    frame = frame.assign(
        spend=slope * age + random.normal(0, 0.1, len(site)), chance=np.where(mailed, chance, 1 - chance)
    )
    assert np.ptp(frame[site == 0].groupby("sent").spend.mean()) > 0.45
    found = run(frame, log={"context": ["age"], "propensity": logged})
    assert abs(found.site_advantage[0]) < 0.15


def test_a_class_is_scored_where_it_was_not_learned():
    # Mail wins over all sites only because of the first, and so is not chosen without it.
    found = run_rates([0.9, 0.28, 0.28, 0.28, 0.28], policy=fd.Table())
    np.testing.assert_allclose(found.site_advantage, [0, -0.02, -0.02, -0.02, -0.02], atol=1e-6)
    assert found.advantage_bound < 0


def test_sparse_contexts_leak_no_luck_into_a_learned_policy():
    frame = visits(30, 100, spread=0)
    random = np.random.default_rng(1)
    frame = frame.assign(area=random.integers(100, size=len(frame)).astype(str), spend=frame.age)
    found = run(frame, fd.Table(), baseline="logging")
    assert abs(found.nominal_advantage) < 0.06
    assert "20 groups of sites" in found.attrs["notes"]


def test_a_class_obeys_its_budget_and_never_sees_the_site(frame):
    options = {"constraints": [fd.Budget({"mail": 1}, 0.25)], "objective": "advantage"}
    options |= {"context_set": fd.KLBall(0.01), "effect_set": fd.KLBall(0.001)}
    blind = run(frame, fd.Table(), **options)
    assert blind.nominal_advantage == pytest.approx(0.25 * run(frame).nominal_advantage.item(), abs=0.04)
    seeing = run(frame, fd.Table(), log={"context": ["site", "area"]}, **options)
    xr.testing.assert_allclose(seeing[BOUNDS], blind[BOUNDS])
    with pytest.raises(ValueError, match="no rule for a new site"):
        run(frame, fd.Table(["site"]), log={"context": ["site", "area"]})


def test_a_fit_is_refused_only_on_its_own_log(frame):
    fit = fd.learn_policy(log_of(frame), fd.Table(), **STILL)
    for log in ({}, {"context": ["area", "site"]}):
        with pytest.raises(ValueError, match="Pass its class"):
            run(frame, fit, log=log)
    assert run(visits(seed=1), fit).nominal_advantage > 0


def test_sites_that_cannot_be_scored_are_left_out_with_a_note(frame, result):
    tiny = frame.head(3).assign(site=20)
    untried = frame[(frame.site == 0) & (frame.sent == "none")].assign(site=21)
    found = run(pd.concat([frame, tiny, untried]))
    xr.testing.assert_allclose(found[BOUNDS], result[BOUNDS], atol=0.01)
    assert "fewer than 10 effective rows: 20" in found.attrs["notes"]
    assert "baseline takes: 21" in found.attrs["in_words"]


def test_an_action_that_only_the_last_period_tried_is_not_vouched_for(frame):
    novel = frame[frame.site == 7].assign(sent="gift", spend=lambda rows: rows.spend + 1.5)
    with pytest.warns(fd.CoverageWarning, match="take 'gift', which fewer than 3"):
        run(pd.concat([frame, novel]), fd.Table(), forward=True)


def test_too_few_sites_are_named(frame):
    with pytest.raises(ValueError, match="too few sites"):
        run(frame[frame.site < 2])
    with pytest.warns(fd.CoverageWarning, match="too few sites"):
        run(frame[frame.site < 4], confidence=0.8)


def test_a_bound_stays_within_the_rewards_and_says_when_it_is_the_worst():
    with pytest.warns(fd.AccuracyWarning, match="says nothing"):
        found = run_rates([0.02, 0.6, 0.05, 0.4, 0.01])
    assert found.value_bound == 0
    assert "no better than the worst reward" in found.attrs["in_words"]


def test_a_loss_that_never_occurred_is_not_ruled_out():
    frame = rates({"mail": [0] * 5, "none": [0.02] * 5}, 200)
    with pytest.warns(fd.AccuracyWarning, match="No radius"):
        found = run(frame, log={"count": "n", "higher_is_better": False})
    # With no event in 1,000 rows, the exact binomial limit at 90% is 0.0023.
    assert 0.0023 < found.value_bound < 0.01
    assert found.reward_radius == np.inf


def test_a_policy_gains_exactly_nothing_on_itself(frame):
    for policy, baseline in [("none", "none"), ("logging", "logging"), ("none", "logging")]:
        found = run(frame.assign(sent="none"), policy, baseline=baseline)
        assert found.advantage_bound == found.effect_radius == 0
        assert found.site_advantage_held.all()


def test_the_next_period_follows_a_decline_that_sites_would_miss():
    mail = 0.7 - 0.02 * np.arange(13)
    assert run_rates(mail[:-1], 5000).value_bound > mail[-1]
    found = run_rates(mail[:-1], 5000, forward=True)
    assert mail[-1] - 0.02 < found.value_bound < mail[-1]
    assert found.site_value_held.all()


@pytest.mark.parametrize("policy", ["mail", fd.Table()])
def test_no_period_is_predicted_from_a_later_one(frame, policy):
    changed = frame.assign(spend=frame.spend.where(frame.site < 7, frame.spend * -0.9))
    before, after = (run(each, policy, forward=True).drop_sel(site=7) for each in (frame, changed))
    names = [name for name in before if name.startswith("site_")]
    xr.testing.assert_allclose(before[names], after[names])


def test_periods_are_put_in_the_order_of_time(frame):
    expected = run(frame, forward=True).value_bound
    months = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug"]
    named = pd.Categorical.from_codes(frame.site, months, ordered=True)
    dates = pd.Timestamp("2024-11-01") + pd.to_timedelta(31 * frame.site, "D")
    for labels in ("week " + (frame.site + 5).astype(str), dates, dates.dt.strftime("%Y M%m"), named):
        assert run(frame.assign(site=labels), forward=True).value_bound == expected
    for labels in (named.astype(str), dates.dt.strftime("M%m of %Y")):
        with pytest.raises(ValueError, match="clear order"):
            run(frame.assign(site=labels), forward=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward_set": fd.KLBall(0.1)}, "only for learning"),
        ({"policy": fd.Table(), "reward_set": fd.KLBall([0, 0.1])}, "one radius"),
        ({"by": "sent"}, "action or reward"),
        ({"confidence": 90}, "confidence"),
        ({"baseline": "nobody"}, "The baseline"),
    ],
)
def test_bad_arguments_are_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        run(frame, **options)


def test_a_result_is_saved_whole(result, tmp_path):
    fd.save(result, tmp_path / "sites.nc")
    xr.testing.assert_identical(fd.load(tmp_path / "sites.nc"), result)


def test_the_plot_marks_the_sites_whose_bound_failed():
    from matplotlib.figure import Figure

    found = run_rates([0.5, 0.52, 0.35, 0.48, 0.51, 0.49])
    ax = fd.plots.sites(found, advantage=True, ax=Figure().subplots())
    held, failed, new, _ = ax.lines
    np.testing.assert_allclose(failed.get_xydata(), [[0, 0.05]], atol=1e-9)
    assert ax.get_xticklabels()[0].get_text() == "2"
    assert len(held.get_xdata()) == 5
    assert new.get_ydata()[0] == found.advantage_bound
    with pytest.raises(ValueError, match="backtest"):
        fd.plots.sites(fd.worst_case([0, 1], fd.KLBall(0)))


def test_the_neighbors_letter_keeps_most_of_its_gain(public_data):
    frame = pd.read_csv(
        public_data("ggl2008_voting.csv.xz"), usecols=["treatment", "voted", "cluster", "hh_id"]
    )
    frame["site"] = (frame.cluster - 1) // 500
    log = fd.BanditLog(frame, context=[], action="treatment", reward="voted", cluster="hh_id")
    assert 0.05 <= fd.backtest(log, "Neighbors", by="site", baseline="Control").advantage_bound < 0.07
