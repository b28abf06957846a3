"""The findings of a diagnosis, and which of them mean that the data is too thin."""

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._inference.diagnosis import findings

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


def test_counts_overlap_and_saturation():
    found = fd.diagnose(counted_log(), "b", reward_set=fd.KLBall([0.001, 1]))
    assert found.sample_size.values.tolist() == [[1000, 1000], [2000, 0]]
    np.testing.assert_allclose(found.saturation_radius, [[-np.log(0.99), np.log(2)], [0, np.nan]])
    assert (found.unlogged_share, found.thin_share, found.policy_effective_rows) == (
        0.5,
        0,
        pytest.approx(1000),
    )
    assert found.saturated_share.values.tolist() == [0, 0.5]
    assert "50% of the policy's decisions rest on fewer than 5 rows" in findings(found)[0].text
    assert [finding.is_too_thin for finding in findings(found)[:2]] == [True, False]
    assert "saturates 50%" in found.attrs["findings"]


def test_constant_rewards_are_named():
    log = fd.BanditLog(noisy_frame([0, 1], 200).assign(reward=1), **ROLES)
    (finding,) = findings(fd.diagnose(log))
    assert finding.text == "Every row has the same reward, so the log cannot tell the actions apart."
    assert finding.is_too_thin


@pytest.mark.parametrize("name", ["random", "bts"])
@pytest.mark.parametrize("context", [[], ["user_feature_0", "user_feature_1"]])
@pytest.mark.parametrize("policy", [None, "logging", 17])
def test_open_bandit_is_too_thin(public_data, name, context, policy):
    path = public_data(f"open_bandit_men_{name}.csv.xz")
    log = fd.read_log(path, context=context, action="item_id", reward="click", propensity="propensity_score")
    gravest = findings(fd.diagnose(log, policy))[0]
    assert gravest.is_too_thin
    assert gravest.text.startswith("The data is too thin")
