import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import rel_entr

import fdro_cvx as fd
from benchmarks.decisions import World

ROLES = {"context": ["area", "sex"], "action": "sent", "reward": "voted"}


def kl(p, q):
    return rel_entr([p, 1 - p], [q, 1 - q]).sum()


def exact(city=0.2, mail=0.5, rows=1_000_000):
    """Counts in exact proportion. Only the share of the city and the success of mail can differ."""
    frame = pd.MultiIndex.from_product(
        [["city", "town"], ["f", "m"], ["call", "mail"], [0, 1]], names=["area", "sex", "sent", "voted"]
    ).to_frame(index=False)
    rate = np.where(frame.sent == "mail", mail, 0.3)
    share = np.where(frame.area == "city", city, 1 - city) * np.where(frame.voted, rate, 1 - rate) / 4
    return frame.assign(n=np.rint(rows * share))


def counted(frame, **options):
    return fd.BanditLog(frame, **ROLES | options, count="n")


def rows_of(frame):
    return frame.loc[frame.index.repeat(frame.n)].drop(columns="n").reset_index(drop=True)


def test_large_counts_give_the_true_divergences_and_their_parts(tmp_path):
    source, target = counted(exact()), counted(exact(0.4, 0.3))
    found = fd.calibrate_radii(source, target, policy="mail")
    np.testing.assert_allclose(
        [found.context_radius, found.reward_radius], [kl(0.4, 0.2), kl(0.3, 0.5)], atol=1e-4
    )
    np.testing.assert_allclose(
        found.context_radius_by_column.sel(context_column=["area", "sex"]), [kl(0.4, 0.2), 0], atol=1e-4
    )
    np.testing.assert_allclose(
        found.reward_radius_by_action.sel(action=["call", "mail"]), [0, kl(0.3, 0.5)], atol=1e-4
    )
    words = dict(line.split(": ") for line in found.attrs["in_words"].splitlines())
    assert words["Estimated context radius"].startswith(
        "at 0.105, a group of 20% could grow to almost 40%, and mean "
    )
    assert words["Upper context radius"].count("a group of 20% could grow to about 40%,") == 1
    assert words["Estimated reward radius"].startswith(f"at {kl(0.3, 0.5):.3g}, mean ")
    assert words["Estimated reward radius"].endswith("could fall from 0.50 to 0.30.")
    assert words["Upper reward radius"].startswith(f"at {found.reward_radius_upper:.3g}, ")
    assert fd.calibrate_radii(source, target, policy="call").reward_radius_upper < 1e-4
    assert fd.calibrate_radii(source, target, policy="logging").reward_radius == pytest.approx(
        kl(0.3, 0.5) / 2, abs=1e-4
    )
    assert fd.calibrate_radii(source, target).reward_radius_upper > kl(0.3, 0.5)
    fd.save(found, tmp_path / "radii.nc")
    xr.testing.assert_identical(fd.load(tmp_path / "radii.nc"), found)


def test_counts_are_rows_and_copies_in_a_cluster_are_one_row():
    frames = exact(rows=2000), exact(0.4, 0.3, rows=1000)
    expected = fd.calibrate_radii(*map(counted, frames))
    plain = [fd.BanditLog(rows_of(frame), **ROLES) for frame in frames]
    weighted = [
        fd.BanditLog(rows_of(f).assign(w=w), **ROLES, weight="w")
        for f, w in zip(frames, (1e-3, 50), strict=True)
    ]
    copied = [
        fd.BanditLog(pd.concat([rows_of(f).reset_index()] * 3), **ROLES, cluster="index") for f in frames
    ]
    xr.testing.assert_allclose(fd.calibrate_radii(*plain), expected)
    xr.testing.assert_allclose(fd.calibrate_radii(*weighted), expected)
    xr.testing.assert_allclose(fd.calibrate_radii(*copied), expected, rtol=1e-3, atol=1e-9)


def test_uneven_weights_add_no_bias():
    random, found = np.random.default_rng(0), []
    for _ in range(30):
        frames = (
            pd.DataFrame(
                {
                    "x": random.integers(0, 15, 1500),
                    "a": 0,
                    "r": random.random(1500) < 0.4,
                    "w": random.exponential(size=1500),
                }
            )
            for _ in range(2)
        )
        radii = fd.calibrate_radii(
            *(fd.BanditLog(f, context=["x"], action="a", reward="r", weight="w") for f in frames)
        )
        found.append([radii.context_radius, radii.reward_radius])
    # The plug-in estimates would average 0.019 and 0.02.
    assert np.mean(found, axis=0).max() < 0.006


@pytest.mark.parametrize("rewards", ["binary", "normal"])
def test_estimates_are_centred_and_upper_radii_hold(rewards):
    world, random = World(0.1, 0.1, rewards=rewards), np.random.default_rng(1)
    runs = xr.concat(
        [fd.calibrate_radii(world.log(random, 0), world.log(random, 1), policy=0) for _ in range(30)], "run"
    )
    for name in ("context_radius", "reward_radius"):
        assert runs[name].mean() == pytest.approx(0.1, rel=0.1)
        assert (runs[f"{name}_upper"] >= 0.1).mean() >= 0.8
        assert (runs[f"{name}_upper"] - runs[name]).mean() < 3 * runs[name].std()


@pytest.mark.parametrize(
    "world",
    [
        World(0.2, 0, "continuous"),
        World(0, 0.2, "continuous", "normal"),
        World(0.2, 0.2, "continuous", falls_on="mixed"),
    ],
    ids=repr,
)
def test_continuous_contexts(world):
    random = np.random.default_rng(1)
    found = fd.calibrate_radii(world.log(random, 0), world.log(random, 1))
    assert found.context_radius == pytest.approx(world.context_radius, rel=0.15, abs=0.01)
    assert found.reward_radius == pytest.approx(world.reward_radius, rel=0.15, abs=0.01)


def test_sparse_labels_without_a_shift():
    random = np.random.default_rng(0)
    frames = [
        pd.DataFrame(
            random.integers(0, [15, 15, 3, 2], (rows, 4)), columns=[*ROLES["context"], "sent", "voted"]
        )
        for rows in (6000, 400)
    ]
    found = fd.calibrate_radii(*(fd.BanditLog(frame, **ROLES) for frame in frames))
    assert max(found.context_radius, found.reward_radius) < 0.03
    assert found.attrs["context_method"] == found.attrs["reward_method"] == "model"


def test_a_frame_gives_only_the_context_radius():
    census = pd.DataFrame(
        {"AREA": ["city", "city", "town", "town"], "sex": list("fmfm"), "n": [2e5, 2e5, 3e5, 3e5]}
    )
    found = fd.calibrate_radii(counted(exact()), census)
    assert found.context_radius == pytest.approx(kl(0.4, 0.2), abs=1e-4)
    assert "reward_radius" not in found
    with pytest.raises(ValueError, match="'n' must hold numbers from 0 up; row 0"):
        fd.calibrate_radii(counted(exact()), census.assign(n=-1))


def test_dates_and_gaps_in_a_frame_of_text():
    random = np.random.default_rng(0)
    days = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 400, 8000), unit="D"))
    frame = pd.DataFrame({"day": days.where(days.index % 5 >= 1), "a": 0, "r": np.arange(8000) % 2})
    target = pd.DataFrame({"day": days.dt.strftime("%Y-%m-%d").where(days.index % 5 >= 2)})
    found = fd.calibrate_radii(fd.BanditLog(frame, context=["day"], action="a", reward="r"), target)
    assert found.context_radius == pytest.approx(kl(0.4, 0.2), rel=0.15)


@pytest.mark.parametrize("context", [["area", "sex"], ["area", "sex", "year"]])
def test_each_level_is_compared_with_the_rest(context):
    frame = pd.concat([exact().assign(year=2020), exact(0.4, 0.3).assign(year=2021)])
    found = fd.calibrate_radii(counted(frame, context=context), by="year", policy="mail")
    by_year = found.context_radius_by_level.sel(by_level=[2020, 2021])
    np.testing.assert_allclose(by_year, [kl(0.2, 0.4), kl(0.4, 0.2)], atol=1e-4)
    assert found.context_radius == by_year.max()
    assert found.reward_radius == pytest.approx(kl(0.5, 0.3), abs=1e-4)
    assert found.unseen_share == 0


def test_unseen_contexts_are_a_share_and_not_a_radius():
    target = pd.concat([exact(), exact(rows=250_000).assign(area="farm")])
    with pytest.warns(fd.CoverageWarning, match="20% of the target .* area='farm'"):
        found = fd.calibrate_radii(counted(exact()), counted(target))
    assert found.unseen_share == pytest.approx(0.2)
    assert found.context_radius < 1e-4
    assert "never had" in found.attrs["warnings"]
    with pytest.raises(ValueError, match="none of the contexts"):
        fd.calibrate_radii(counted(exact()), counted(exact().assign(area="farm")))


def test_numbers_beyond_the_logged_range_are_unseen():
    frame = pd.DataFrame({"x": np.linspace(0, 1, 1000), "a": 0, "r": np.arange(1000) % 2})
    with pytest.warns(fd.CoverageWarning, match="never had"):
        found = fd.calibrate_radii(
            fd.BanditLog(frame, context=["x"], action="a", reward="r"), frame[["x"]] + 0.25
        )
    assert found.unseen_share == pytest.approx(0.25)
    assert found.context_radius == pytest.approx(-np.log(0.75), rel=0.15)


def test_a_site_that_lacks_an_action():
    log = counted(
        pd.concat([exact().assign(site="north"), exact().query("sent == 'mail'").assign(site="south")])
    )
    with pytest.warns(fd.CoverageWarning, match="site='.*th' or its source has no rows .* 'call'"):
        assert fd.calibrate_radii(log, by="site").reward_radius_upper == np.inf
    assert fd.calibrate_radii(log, by="site", policy="mail").reward_radius_upper < 1e-4


def test_a_continuous_target_that_lacks_an_action():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.random(900), "a": random.integers(0, 3, 900), "r": random.random(900)})
    logs = (
        fd.BanditLog(f, context=["x"], action="a", reward="r")
        for f in (frame[:600], frame[600:].query("a < 2"))
    )
    with pytest.warns(fd.CoverageWarning, match="for the actions 2"):
        found = fd.calibrate_radii(*logs)
    assert found.reward_radius_by_action.isnull().values.tolist() == [False, False, True]


@pytest.mark.parametrize("rows", [1, 2, 20])
def test_too_few_rows_give_no_upper_radius(rows):
    target = fd.BanditLog(rows_of(exact(rows=400)).sample(rows, random_state=0), **ROLES)
    with pytest.warns(fd.CoverageWarning) as caught:
        found = fd.calibrate_radii(counted(exact()), target)
    assert "Too few rows" in str(caught[0].message)
    assert found.context_radius_upper == found.reward_radius_upper == np.inf


def test_rewards_worse_than_any_logged_have_no_radius():
    with pytest.warns(fd.CoverageWarning, match="worse than any in the source"):
        found = fd.calibrate_radii(counted(exact()), counted(exact().eval("voted = voted - 1")))
    assert found.reward_radius_upper == np.inf


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either a target"),
        ({"target": exact(), "by": "sex"}, "either a target"),
        ({"target": counted(exact(), context=["area"])}, "different context columns"),
        ({"target": counted(exact().replace("call", "text"))}, "has the actions 'text'"),
        ({"target": counted(exact(), higher_is_better=False)}, "higher_is_better"),
        ({"target": exact().drop(columns="sex")}, "no column 'sex'"),
        ({"target": exact()[:0]}, "target is empty"),
        ({"target": "log.csv"}, "BanditLog or a frame"),
        ({"by": "aera"}, "Did you mean 'area'"),
        ({"by": "sent"}, "action or reward"),
        ({"by": "year"}, "only the level 2020"),
        ({"by": "sex", "confidence": 95}, "confidence"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fd.calibrate_radii(counted(exact().assign(year=2020)), **arguments)
