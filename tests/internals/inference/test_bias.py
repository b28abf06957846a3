import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._inference.intervals import pair_errors

SHIFT = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0.2)}


def evaluated(frame, **roles):
    log = fd.BanditLog(frame.assign(arm="x"), context=[], action="arm", reward="spend", **roles)
    return fd.evaluate_policy(log, "x", **SHIFT, confidence=0.9)


def households(homes, size):
    random, home = np.random.default_rng(0), np.repeat(np.arange(homes), size)
    return pd.DataFrame({"home": home, "spend": random.gamma(3, size=homes)[home] + random.random(len(home))})


@pytest.mark.parametrize("size", [1, 3])
def test_the_formula_for_a_large_pair_is_the_limit_of_leaving_out_each_unit(monkeypatch, size):
    monkeypatch.setattr(pair_errors, "LARGE_PAIR", 100)
    frame, homes = households(600, size), 600
    found = evaluated(frame, **{"cluster": "home"} if size > 1 else {})
    kept = frame.home.to_numpy() != np.arange(homes)[:, None]
    without = fd.worst_case(frame.spend.to_numpy(), SHIFT["reward_set"], nominal=kept).value
    exact = (homes - 1) * (without.mean() - found.value)
    assert (found.value - found.estimate).item() == pytest.approx(exact.item(), rel=0.02)


def test_an_interval_depends_neither_on_the_clusters_names_nor_on_propensities():
    frame = households(60, 3).round(0)
    renamed = frame.assign(home=frame.home * 7 % 60, chance=np.linspace(0.1, 1, len(frame)))
    found, expected = (
        evaluated(renamed, cluster="home", propensity="chance"),
        evaluated(frame, cluster="home"),
    )
    assert found.lower.item() == pytest.approx(expected.lower.item(), rel=1e-12)
