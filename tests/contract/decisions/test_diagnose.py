import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import fdro_cvx as fd

ROLES = {"context": ["x"], "action": "action", "reward": "reward"}


def counted_log(**options):
    rows = [
        ("p", "a", 0, 990),
        ("p", "a", 1, 10),
        ("p", "b", 0, 500),
        ("p", "b", 1, 500),
        ("q", "a", 1, 2000),
    ]
    return fd.BanditLog(
        pd.DataFrame(rows, columns=["x", "action", "reward", "n"]), **ROLES, count="n", **options
    )


def noisy_frame(x, rows=4000):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.choice(x, rows), "action": random.choice(["a", "b"], rows)})
    return frame.assign(reward=frame.x + random.normal(0, 0.5, rows))


def test_a_loss_saturates_at_its_largest_value():
    found = fd.diagnose(counted_log(higher_is_better=False))
    assert found.saturation_radius[0, 0] == pytest.approx(-np.log(0.01))


def test_effective_rows_follow_weights_and_propensities():
    frame = pd.DataFrame(
        {"x": 0, "action": list("aab"), "reward": [0, 1, 0], "w": [1, 3, 4], "p": [0.1, 0.3, 0.5]}
    )
    found = fd.diagnose(fd.BanditLog(frame, **ROLES, weight="w", propensity="p"), "a")
    assert found.effective_rows == pytest.approx(64 / 26)
    assert found.effective_sample_size[0, 0] == pytest.approx(1.6)
    assert found.policy_effective_rows == pytest.approx(2)
    assert np.isnan(found.held_out_r2)


@pytest.mark.parametrize("levels", [2, 500])
def test_a_sound_log_has_its_true_fit_and_no_findings(levels):
    x = np.linspace(0, 1, levels)
    found = fd.diagnose(fd.BanditLog(noisy_frame(x), **ROLES), "a", reward_set=fd.KLBall(0.01))
    assert found.held_out_rmse == pytest.approx(0.5, abs=0.04)
    assert found.held_out_r2 == pytest.approx(x.var() / (x.var() + 0.25), abs=0.08)
    assert not found.attrs.get("findings")


def test_a_model_that_memorises_is_found_out():
    log = fd.BanditLog(noisy_frame(np.linspace(0, 0.1, 5000), 1000), **ROLES)
    with pytest.warns(fd.AccuracyWarning, match="held-out rows"):
        assert "mostly noise" in fd.diagnose(log, reward_model=DecisionTreeRegressor()).attrs["findings"]


def test_taylor_has_neither_saturation_nor_a_fit():
    found = fd.diagnose(counted_log(), reward_model="taylor")
    assert found.saturation_radius.isnull().all()
    assert np.isnan(found.held_out_rmse)
