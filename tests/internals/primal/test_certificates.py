import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import rel_entr

import fdro_cvx as fd
from fdro_cvx._dual import kl, moments
from fdro_cvx._primal import canonical, conic_form, decision, ladder, program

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
    if isinstance(limit, fd.Constraints) and 0 in claimed:
        # Every formulation is given the same point, whose slow repair fails in the same way each time.
        monkeypatch.setattr(ladder, "LADDER", ladder.LADDER[:1])
    monkeypatch.setattr(decision.Decision, "solved", lambda _: np.array(claimed, dtype=float))
    with pytest.warns(fd.AccuracyWarning, match="could not be certified"):
        assert not fd.certify(FIVE, limit).certified
    with pytest.warns(fd.AccuracyWarning, match="could not be certified"):
        assert "could not be certified" in fd.worst_case(FIVE, limit, method="primal").warnings


def test_wrong_multipliers_of_custom_constraints_never_raise_the_bound(monkeypatch):
    honest, random = conic_form.ConicForm.multipliers, np.random.default_rng(2)
    monkeypatch.setattr(
        conic_form.ConicForm,
        "multipliers",
        lambda form, scaled, found: honest(form, scaled, found + random.normal(0, 0.05, len(found))),
    )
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


def test_a_solvers_claim_that_a_set_is_empty_is_not_believed(monkeypatch):
    monkeypatch.setattr(program, "run", lambda *_: cp.INFEASIBLE)
    with pytest.warns(fd.AccuracyWarning, match="no feasible distribution"):
        assert np.isnan(fd.worst_case(FIVE, fd.Constraints(lambda p, _: [p <= 0.4])).value)


@pytest.mark.parametrize(("value", "divergence"), [(1.0, 0.1), (np.nan, 5.0), (np.nan, np.inf)])
def test_a_wrong_search_over_moments_gives_way_to_the_primal(monkeypatch, value, divergence):
    honest = moments.solve_kl_moments

    def wrong(*arguments):
        solution, prices = honest(*arguments)
        solution.value[:], solution.divergence[:] = value, divergence
        return solution, prices

    monkeypatch.setattr(moments, "solve_kl_moments", wrong)
    known = fd.KLBall(0.1) & fd.Moment(lambda s: s.value % 3 == 0, equals=0.4)
    assert fd.worst_case(FIVE, known).value == pytest.approx(1.412542, abs=1e-6)


def test_cones_that_say_less_than_the_constraint_are_caught_by_evaluating_it(monkeypatch):
    def without_the_second_term(constraint, _):
        return cp.square(constraint.variables()[0][1]) <= 0.25

    monkeypatch.setattr(canonical, "faithful", without_the_second_term)
    with pytest.warns(fd.AccuracyWarning, match="no feasible distribution"):
        assert not fd.certify(FIVE, fd.Constraints(lambda p, _: [cp.sum_squares(p[:2]) <= 0.25])).certified


@pytest.mark.parametrize(("field", "error"), [("value", 1e-4), ("multiplier", 0.5)])
def test_a_policys_certificate_refuses_a_dual_that_is_wrong_in_one_pair(
    monkeypatch, bernoulli_table, field, error
):
    honest, table = (
        kl.solve_kl,
        bernoulli_table(np.linspace(0.2, 0.8, 40).reshape(2, 20).T[:, :1], np.ones(20)),
    )

    def wrong(batch, *arguments):
        solution = honest(batch, *arguments)
        getattr(solution, field)[2:3] += error
        return solution

    monkeypatch.setattr(kl, "solve_kl", wrong)
    with pytest.warns(fd.AccuracyWarning, match="could not be certified"):
        proof = fd.certify_policy(table, "a", context_set=fd.KLBall(0), reward_set=fd.KLBall(0.1))
    assert not proof.certified
    assert np.flatnonzero(proof.reward_gap > 1e-6).tolist() == [2]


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
