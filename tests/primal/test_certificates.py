import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import rel_entr

import fdro_cvx as fd
from fdro_cvx._dual import kl
from fdro_cvx._primal import conic, decision, program

FIVE = [0, 1, 2, 3, 4]


def test_reference_cases(cases):
    for case in cases("kl_ball"):
        proof = fd.certify(case["values"], fd.KLBall(case["radius"]), nominal=case["nominal"])
        span = np.ptp(case["values"])
        assert proof.certified, case["name"]
        assert abs(proof.dual_value - case["value"]) <= 1e-10 * span, case["name"]
        assert abs(proof.primal_value - case["value"]) <= 1e-6 * span, case["name"]


def test_hard_problems_certify_or_say_that_they_do_not(hard_problem):
    random, failures = np.random.default_rng(0), 0
    for _ in range(400):
        values, nominal, radius = hard_problem(random)
        with warnings.catch_warnings(record=True, action="always") as caught:
            proof = fd.certify(values, fd.KLBall(radius), nominal=nominal)
        assert [item.category for item in caught] == [fd.AccuracyWarning] * (not proof.certified)
        assert rel_entr(proof.primal_probability.values, nominal).sum() <= radius * (1 + 1e-9) + 1e-14
        failures += not proof.certified
    assert failures <= 2


def test_uneven_cells_in_stacks_equal_the_dual():
    random = np.random.default_rng(1)
    nominal = random.random((400, 8)) * (np.arange(8) < random.integers(1, 9, (400, 1)))
    values = np.where(nominal > 0, random.normal(size=(400, 8)), np.nan)
    primal, dual = (
        fd.worst_case(values, fd.KLBall(0.2), nominal=nominal, method=m) for m in ("primal", "dual")
    )
    assert (primal.method, dual.method) == ("primal", "dual")
    np.testing.assert_allclose(primal.value, dual.value, atol=1e-6)
    np.testing.assert_allclose(primal.probability, dual.probability, atol=1e-3)
    np.testing.assert_allclose(primal.multiplier, dual.multiplier, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize(("field", "error"), [("value", 1e-4), ("value", -1e-4), ("multiplier", 0.5)])
def test_a_wrong_dual_is_refused(monkeypatch, field, error):
    honest = kl.solve_kl

    def wrong(*arguments):
        solution = honest(*arguments)
        getattr(solution, field)[:] += error
        return solution

    monkeypatch.setattr(kl, "solve_kl", wrong)
    with pytest.warns(fd.AccuracyWarning, match="could not be certified"):
        assert not fd.certify(FIVE, fd.KLBall(0.1)).certified


@pytest.mark.parametrize("claimed", [[0.2] * 5, [1, 0, 0, 0, 0]], ids=["not optimal", "not feasible"])
@pytest.mark.parametrize("limit", [fd.KLBall(0.1), fd.Constraints(lambda p, _: [p <= 0.4])], ids=repr)
def test_a_wrong_primal_is_refused(monkeypatch, claimed, limit):
    monkeypatch.setattr(decision.Decision, "solved", lambda _: np.array(claimed, dtype=float))
    with pytest.warns(fd.AccuracyWarning, match="could not be certified"):
        assert not fd.certify(FIVE, limit).certified
    with pytest.warns(fd.AccuracyWarning, match="could not be certified"):
        assert "could not be certified" in fd.worst_case(FIVE, limit, method="primal").warnings


def test_wrong_multipliers_of_custom_constraints_never_raise_the_bound(monkeypatch):
    honest, random = conic.ConicRegion.read, np.random.default_rng(2)

    def wrong(region):
        honest(region)
        region._z = region._z + random.normal(0, 0.05, len(region._z))

    monkeypatch.setattr(conic.ConicRegion, "read", wrong)
    for _ in range(5):
        with pytest.warns(fd.AccuracyWarning):
            proof = fd.certify(FIVE, fd.Constraints(lambda p, s: [cp.norm1(p - s.nominal) <= 0.2]))
        assert proof.dual_value < 1.6 - 1e-4


def test_a_solver_that_fails_gives_no_number(monkeypatch):
    monkeypatch.setattr(program, "run", lambda *_: cp.SOLVER_ERROR)
    with pytest.warns(fd.AccuracyWarning, match="no feasible distribution"):
        proof = fd.certify(FIVE, fd.KLBall(0.1))
    assert np.isnan(proof.primal_value)
    assert not proof.certified


def test_other_solvers():
    assert fd.certify(FIVE, fd.KLBall(0.1), solver="SCS").certified
    with pytest.raises(ValueError, match="'OSQP' cannot solve"):
        fd.certify(FIVE, fd.KLBall(0.1), solver="OSQP")
    with pytest.raises(ValueError, match="Did you mean 'CLARABEL'"):
        fd.certify(FIVE, fd.KLBall(0.1), solver="clarabell")


def test_the_plain_problem_is_an_unsolved_exponential_cone_program_in_the_users_units():
    problem = fd.primal_problem([100, 110, 120, 130, 140], fd.KLBall(0.1), higher_is_better=False)
    assert problem.status is None
    assert [variable.name() for variable in problem.variables()] == ["p"]
    assert problem.get_problem_data(cp.SCS)[0]["dims"].exp == 5
    assert problem.solve(cp.CLARABEL) == pytest.approx(140 - 13.744589, abs=1e-5)
    with pytest.raises(ValueError, match="one distribution and one radius"):
        fd.primal_problem(FIVE, fd.KLBall([0.1, 0.2]))


def test_a_primal_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="the limit is 200,000"):
        fd.certify(np.arange(200_001), fd.KLBall(0.1))
