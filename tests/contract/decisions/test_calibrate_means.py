"""Shifts that bins of equal mass would hide."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import lognorm

import fdro_cvx as fd

ROWS = 20_000
SKEWED = lognorm.ppf((np.arange(ROWS) + 0.5) / ROWS, 1.5)
BASKETS = np.where(np.arange(ROWS) % 50, 0, SKEWED)
JACKPOTS = np.where(np.arange(ROWS) % 200, np.arange(ROWS) / ROWS, 5000)


def log_of(rewards, **options):
    """One site for each array of rewards, in one context and under one action."""
    frame = pd.concat(pd.DataFrame({"x": 0, "a": 0, "y": y, "site": site}) for site, y in enumerate(rewards))
    return fd.BanditLog(frame, context=["x"], action="a", reward="y", **options)


def guarantee(log, radius):
    sets = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(float(radius))}
    return fd.evaluate_policy(log, 0, reward_model="empirical", **sets).value.item()


@pytest.mark.filterwarnings("ignore:The reward set is saturated")
@pytest.mark.parametrize(
    ("before", "after", "higher"),
    [
        (BASKETS, BASKETS / 10, True),
        (BASKETS, BASKETS * 4, False),
        (SKEWED, np.minimum(SKEWED, 15), True),
        (JACKPOTS, np.minimum(JACKPOTS, 2), True),
        (np.ceil(SKEWED), np.minimum(np.ceil(SKEWED), 20), True),
        (-np.minimum(JACKPOTS, 2) - 50 * (np.arange(ROWS) == 0), -np.minimum(JACKPOTS, 50), True),
    ],
)
def test_the_upper_radius_covers_a_fall_of_the_mean(before, after, higher):
    source, target = (log_of([y], higher_is_better=higher) for y in (before, after))
    found = fd.calibrate_radii(source, target)
    assert found.reward_radius > 0
    assert (guarantee(source, found.reward_radius_upper) <= after.mean()) == higher
    by_site = fd.calibrate_radii(log_of([before, after], higher_is_better=higher), by="site")
    assert by_site.reward_radius_upper_by_level[1] == pytest.approx(found.reward_radius_upper.item())
    assert fd.calibrate_radii(source, source).reward_radius_upper < 0.002


def test_with_endless_rows_the_radius_moves_the_mean_just_as_far():
    # The two largest rewards share a bin, and only their shares change.
    def counted(top):
        frame = pd.DataFrame({"x": 0, "a": 0, "y": [*range(50), 60, 9000], "n": [1e12] * 50 + top})
        log = fd.BanditLog(frame, context=["x"], action="a", reward="y", count="n")
        return log, np.average(frame.y, weights=frame.n)

    (source, _), (target, mean) = counted([1e10, 3e10]), counted([3e10, 1e10])
    assert guarantee(source, fd.calibrate_radii(source, target).reward_radius) == pytest.approx(
        mean, rel=1e-4
    )


def test_one_huge_reward_in_the_target_is_no_large_shift():
    found = fd.calibrate_radii(log_of([SKEWED]), log_of([np.r_[1e9, SKEWED[1:]]]))
    assert found.reward_radius_upper < 0.002


def test_an_action_that_falls_below_all_its_own_rewards_has_no_radius():
    frame = pd.DataFrame({"x": 0, "a": np.arange(400) % 2, "y": np.linspace(0, 1, 400)})
    source, target = (
        fd.BanditLog(frame.assign(y=frame.y + gain * frame.a), context=["x"], action="a", reward="y")
        for gain in (5, 2)
    )
    with pytest.warns(fd.CoverageWarning, match="mean reward of the actions 1 in the target"):
        assert fd.calibrate_radii(source, target).reward_radius_upper == np.inf
    assert fd.calibrate_radii(source, target, policy=0).reward_radius_upper < 0.05
    assert np.isfinite(fd.calibrate_radii(target, source).reward_radius_upper)


@pytest.mark.parametrize(("before", "after"), [(BASKETS, BASKETS / 10), (SKEWED, np.minimum(SKEWED, 20))])
def test_a_shift_in_the_tail_of_a_context_column_is_covered(before, after):
    log = fd.BanditLog(pd.DataFrame({"x": before, "a": 0, "y": 0}), context=["x"], action="a", reward="y")
    found = fd.calibrate_radii(log, pd.DataFrame({"x": after}))
    assert found.context_radius_by_column > 0.005
    assert fd.worst_case(before, fd.KLBall(found.context_radius_upper.item())).value <= after.mean()
