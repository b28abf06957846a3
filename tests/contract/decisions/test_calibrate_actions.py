"""Calibration with many actions and continuous contexts, where some rows stand for all."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr

import fdro_cvx as fd

ACTIONS = 20


def log_of(seed, fall):
    """Only odd actions lose by the shift, and only where x is above 0.5, as it is for a quarter of the rows."""
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, 12_000)
    action = random.integers(0, ACTIONS, len(x))
    chance = np.where(action % 2, 0.8 - fall * (x > 0.5), 0.2)
    frame = pd.DataFrame({"x": x, "action": action, "reward": random.random(len(x)) < chance})
    costs = dict.fromkeys(range(ACTIONS), 0.1)
    return fd.BanditLog(frame, context=["x"], action="action", reward="reward", action_cost=costs)


def test_many_actions_get_their_own_radii_and_the_logged_mean_in_words():
    found = fd.calibrate_radii(log_of(0, 0.0), log_of(1, 0.6))
    truth = (rel_entr(0.2, 0.8) + rel_entr(0.8, 0.2)) / 4
    by_action = found.reward_radius_by_action.values
    assert by_action[1::2].mean() == pytest.approx(truth, rel=0.25)
    assert by_action[::2].mean() < truth / 10
    line = next(line for line in found.attrs["in_words"].splitlines() if line.startswith("Estimated reward"))
    nominal, worst = map(float, re.search(r"from ([\d.]+) to ([\d.]*\d)", line).groups())
    ball = fd.KLBall(found.reward_radius.item())
    each = [fd.worst_case([0, 1], ball, nominal=[1 - chance, chance]).value for chance in (0.2, 0.8)]
    assert nominal == pytest.approx(0.4, abs=0.015)
    assert worst == pytest.approx(np.mean(each) - 0.1, abs=0.015)
