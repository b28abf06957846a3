"""A new set is one file. This one is defined here, and goes through every call with no change to the package."""

import cvxpy as cp
import numpy as np
import pytest
import xarray as xr

import fdro_cvx as fd
from fdro_cvx._core.solution import Solution
from fdro_cvx._primal.region import BallRegion
from fdro_cvx._sets.ball import BuiltInBall
from fdro_cvx._sets.influence import BallInfluence


class _ContaminationRegion(BallRegion):
    _keeps_support = True

    def write(self, p):
        return [p >= (1 - self.radius[0]) * self.batch.nominal]

    def measure(self, decision):
        share = cp.Variable(len(self.batch))
        kept = cp.multiply(self.batch.nominal, 1 - share[self.batch.cell])
        return share, np.ones(len(self.batch)), [decision.p >= kept]

    def distance(self, probability):
        nominal = self.batch.nominal
        return self.batch.max(np.where(nominal > 0, 1 - probability / np.maximum(nominal, 1e-300), 0.0))

    def lagrangian(self, values, multiplier):
        return np.minimum(self.batch.mean(values), self.lowest(values) + multiplier)


class _ContaminationInfluence(BallInfluence):
    def binding_integrand(self, values, at):
        return (1 - at.radius) * (values - at.pivot)


class ContaminationBall(BuiltInBall):
    """A share ``radius`` of the mass may be replaced by any other that the nominal allows."""

    _meaning = "that share of the whole may be anyone"
    _influence = _ContaminationInfluence()
    _keeps_support = _can_pool = True

    def _region(self, supports, radius):
        return _ContaminationRegion(supports.batch, radius, largest=1.0)


class FastContaminationBall(ContaminationBall):
    def _dual(self, supports, radius, distribution):
        batch = supports.batch
        share = np.minimum(radius, 1) + np.zeros(len(batch))
        mean = batch.mean(batch.values)
        lowest = batch.min(np.where(batch.nominal > 0, batch.values, np.inf))
        worst = batch.normalised(batch.nominal * (batch.values == batch.repeat(lowest)))
        probability = batch.nominal + batch.repeat(share) * (worst - batch.nominal)
        return Solution(
            mean + share * (lowest - mean), mean, probability, (mean - lowest) * (share < 1), share
        )


BOTH = pytest.mark.parametrize("ball", [ContaminationBall, FastContaminationBall])
# The same sets, written with a built-in one.
SAME = {"context_set": fd.RatioBound(lower=0.8), "reward_set": fd.RatioBound(lower=0.9)}


@pytest.fixture
def log(trial):
    return fd.BanditLog(trial, context=["sex", "age"], action="sent", reward="voted")


@BOTH
def test_sweeps_intersections_and_certificates(ball):
    result = fd.worst_case([1, 2, 6], ball([0, 0.25, 1]))
    assert result.value.values == pytest.approx([3, 2.5, 1], abs=1e-6)
    assert result.multiplier.sel(radius=0.25) == pytest.approx(2, abs=1e-5)
    proof = fd.certify([1, 2, 6], ball(0.25) & fd.Moment(lambda s: s.value == 1, upper=0.4))
    assert (proof.certified, proof.dual_value) == (True, pytest.approx(2.6, abs=1e-6))
    assert fd.primal_problem([1, 2, 6], ball(0.25)).solve(cp.CLARABEL) == pytest.approx(2.5, abs=1e-6)


@BOTH
def test_learning_an_interval_saving_and_the_report(ball, log, tmp_path):
    shift = {"context_set": ball(0.2), "reward_set": ball(0.1)}
    fit = fd.learn_policy(log, fd.Table(["sex"]), **shift)
    assert fit.value == pytest.approx(fd.learn_policy(log, fd.Table(["sex"]), **SAME).value.item(), abs=1e-6)

    own, built_in = (fd.evaluate_policy(log, "mail", confidence=0.95, **sets) for sets in (shift, SAME))
    assert own.upper - own.lower > 0.03
    assert [own.lower, own.upper] == pytest.approx([built_in.lower.item(), built_in.upper.item()], abs=1e-5)

    fd.save(fit, tmp_path / "fit.nc")
    loaded = fd.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded, fit)
    proof = fd.certify_policy(log, loaded, **shift)
    assert proof.certified
    fd.write_report(loaded, tmp_path / "page.html", certificate=proof)
    assert "radius of 0.2 (that share of the whole may be anyone)" in (tmp_path / "page.html").read_text(
        "utf-8"
    )
