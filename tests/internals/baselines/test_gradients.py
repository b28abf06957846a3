"""The gradients of the baselines' objectives."""

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx.baselines import POEM, DoublyRobustJointDRO, ImportanceSampling, JointDRO
from fdro_cvx.baselines._method import Sample

METHODS = [
    ImportanceSampling(),
    ImportanceSampling(self_normalized=True),
    POEM(2),
    POEM(2, clip=1.7),
    JointDRO(0.05),
    DoublyRobustJointDRO(0.05),
]


def rows(size=900, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.integers(0, 3, size), "a": random.choice(3, size, p=[0.5, 0.3, 0.2])})
    return frame.assign(r=random.binomial(3, 0.3 + 0.1 * frame.x + 0.1 * frame.a) + 1.0).assign(
        p=np.array([0.5, 0.3, 0.2])[frame.a]
    )


def log_of(frame, **options):
    return fd.BanditLog(
        frame, **{"context": ["x"], "action": "a", "reward": "r", "propensity": "p"} | options
    )


@pytest.mark.parametrize("method", [*METHODS, JointDRO(0), JointDRO(5), DoublyRobustJointDRO(0)], ids=repr)
@pytest.mark.parametrize("noise", [0, 0.3])
def test_gradients_match_differences(method, noise):
    frame, random = rows(), np.random.default_rng(1)
    estimate = method._objective(
        Sample(log_of(frame.assign(r=frame.r + noise * random.random(len(frame))))._data)
    )
    policy, other = random.dirichlet([3, 3, 3], (2, 3))
    step = 1e-5 * (other - policy)
    difference = (estimate(policy + step)[0] - estimate(policy - step)[0]) / 2
    assert np.sum(estimate(policy)[1] * step) == pytest.approx(difference, rel=1e-4, abs=1e-14)
