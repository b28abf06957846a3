"""A policy's certificate notices a wrong dual solver."""

import pytest

import fdro_cvx as fd
from fdro_cvx._dual import kl

COLUMNS = {"context": ["sex", "age"], "action": "sent", "reward": "voted"}


@pytest.fixture
def log(trial):
    return fd.BanditLog(trial, **COLUMNS)


def test_a_wrong_reward_layer_fails_the_policys_certificate(monkeypatch, log):
    honest = kl.solve_kl
    monkeypatch.setattr(kl, "solve_kl", lambda batch, radius, *more: honest(batch, radius / 2, *more))
    with pytest.warns(fd.AccuracyWarning, match="could not be certified"):
        assert not fd.certify_policy(
            log, "call", context_set=fd.KLBall(0), reward_set=fd.KLBall(0.01)
        ).certified
