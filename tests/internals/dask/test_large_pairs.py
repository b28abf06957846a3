"""A pair with more rows than one worker may gather."""

import numpy as np
import pytest

import fdro_cvx as fd
from fdro_cvx._core import limits

pytestmark = [
    pytest.mark.usefixtures("small_limits", "small_runs"),
    pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning", "ignore:The reward set is saturated"),
]
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.05)}


def compared(log, **shift):
    found = fd.compare_policies(log, {"new": "coupon"}, baseline="logging", **SHIFT | shift)
    assert np.isfinite(found[["lower", "advantage_lower"]].to_dataarray()).all()
    return found


def test_only_a_kl_ball_takes_a_pair_too_large_for_a_worker(logs, monkeypatch):
    monkeypatch.setattr(limits, "GATHERED_ROWS", 1000)
    shift = SHIFT | {"reward_set": fd.ChiSquareBall(0.1)}
    with pytest.raises(ValueError, match="rows of one pair on one worker, and the limit is 1,000"):
        fd.evaluate_policy(logs()[0], "none", **shift)
    compared(logs()[0])
    few = logs(lambda frame: frame.assign(spend=frame.spend > 1), weight="w")[0]
    with pytest.warns(fd.AccuracyWarning, match="needs each pair's rows on one worker"):
        assert np.isnan(fd.evaluate_policy(few, "none", **shift, confidence=0.9).lower)
