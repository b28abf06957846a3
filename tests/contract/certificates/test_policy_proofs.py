"""A policy's certificate: how it was made, and that what it keeps gives its values again."""

import subprocess
import sys

import numpy as np
import pytest

import fdro_cvx as fd
from models import recheck_certificate

SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}
MIXED = {"call": 0.5, "mail": 0.25, "none": 0.25}
WITH_DUALS = [
    fd.KLBall([0, 0.05, 9]),
    fd.ChiSquareBall(0.3),
    fd.TotalVariationBall(0.1),
    fd.WassersteinBall(0.2),
    fd.WassersteinBall(0.2, cost=lambda s: (s.value[:, None] - s.value) ** 2),
    fd.RatioBound(lower=0.5, upper=2),
    fd.KLBall(0.1) & fd.Moment(lambda s: s.value > 3, lower=0.1),
]


@pytest.fixture
def scores(trial):
    return trial.assign(score=3 * trial.voted + np.arange(len(trial)) % 3, town=np.arange(len(trial)) // 750)


def log_of(frame, context=("sex", "age", "town"), **options):
    return fd.BanditLog(frame, context=context, action="sent", reward="score", **options)


@pytest.mark.filterwarnings("ignore:The reward set is saturated")
@pytest.mark.parametrize("reward_set", WITH_DUALS, ids=repr)
def test_the_duals_own_proof_equals_the_cone_programs(scores, reward_set):
    log, shift = log_of(scores[scores.town < 2]), {"context_set": fd.KLBall(0.1), "reward_set": reward_set}
    quick, slow = (fd.certify_policy(log, MIXED, method=method, **shift) for method in ("auto", "primal"))
    value = fd.evaluate_policy(log, MIXED, **shift).value
    for proof in (quick, slow):
        assert (proof.certified & proof.proved & (proof.violation <= 1e-9)).all()
        np.testing.assert_allclose([proof.primal_value, proof.dual_value], [value, value], atol=5e-6, rtol=0)
        attained = (proof.context_probability * proof.policy * proof.reward_probability * proof.reward).sum(
            ["context", "action", "outcome"]
        )
        np.testing.assert_allclose(attained, proof.primal_value, atol=1e-12, rtol=0)
    assert (quick.pairs, quick.dual_pairs, quick.cone_pairs, quick.cone_contexts) == (36, 36, 16, 1)
    assert (slow.dual_pairs, slow.cone_pairs) == (0, 36)


def test_a_set_with_no_fast_dual_is_solved_as_cone_programs(scores):
    capped = fd.Constraints(lambda p, s: {"cap": p[0] <= 0.5})
    proof = fd.certify_policy(log_of(scores, ["sex"]), "call", context_set=fd.KLBall(0), reward_set=capped)
    assert (proof.dual_pairs, proof.cone_pairs, proof.dual_value) == (0, 6, pytest.approx(0.5, abs=1e-6))
    np.testing.assert_allclose(proof.reward_shadow_price.sel(reward_constraint="cap"), -1, atol=1e-6)


def test_many_contexts_are_proved_without_a_cone_program_of_their_size():
    log = fd.BanditLog(
        fd.datasets.Simulation().sample(5000), context=["group", "x1"], action="action", reward="reward"
    )
    proof = fd.certify_policy(log, 2, **SHIFT)
    assert proof.certified
    assert (proof.cone_contexts, proof.cone_pairs) == (0, 16)
    assert proof.dual_value == pytest.approx(fd.evaluate_policy(log, 2, **SHIFT).value.item(), abs=1e-10)


@pytest.mark.parametrize(("method", "higher_is_better"), [("auto", False), ("primal", True)])
def test_a_saved_certificate_is_rechecked_in_interval_arithmetic(scores, tmp_path, method, higher_is_better):
    log = log_of(
        scores[(scores.sent != "none") | (scores.age > 20)], ["sex", "age"], higher_is_better=higher_is_better
    )
    with pytest.warns(fd.CoverageWarning, match="never logged"):
        value = fd.evaluate_policy(log, MIXED, **SHIFT).value.item()
    proof = fd.certify_policy(log, MIXED, method=method, **SHIFT)
    fd.save(proof, tmp_path / "proof.nc")
    low, high = recheck_certificate.solve(tmp_path / "proof.nc")
    assert low - 1e-13 <= value <= high + 1e-13
    assert [low, high] == pytest.approx(
        sorted([proof.primal_value.item(), proof.dual_value.item()]), abs=1e-9
    )
    # Evidence that was tampered with proves less, and never something false.
    forged = proof.assign(
        reward_multiplier=2 * proof.reward_multiplier, context_probability=proof.context_probability**9
    )
    fd.save(forged, tmp_path / "forged.nc")
    low, high = recheck_certificate.solve(tmp_path / "forged.nc")
    assert low + 1e-3 < value < high - 1e-4


def test_the_recheck_needs_no_package(scores, tmp_path):
    fd.save(fd.certify_policy(log_of(scores, []), "call", **SHIFT), tmp_path / "proof.nc")
    block = "import runpy, sys; sys.modules['fdro_cvx'] = None; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    command = [sys.executable, "-c", block, recheck_certificate.__file__, tmp_path / "proof.nc"]
    assert "lies between" in subprocess.check_output(command, text=True)


@pytest.mark.usefixtures("no_figures")
def test_the_report_says_how_it_was_certified(scores, tmp_path):
    log = log_of(scores)
    result = fd.evaluate_policy(log, "call", **SHIFT)
    for method, words in {"auto": "16 of the 72 pairs", "primal": "Every pair, and the population"}.items():
        fd.write_report(
            result, tmp_path / "page.html", certificate=fd.certify_policy(log, "call", method=method, **SHIFT)
        )
        assert words in (tmp_path / "page.html").read_text("utf-8")


def test_a_column_named_like_a_new_variable_is_renamed_only_in_the_certificate(scores):
    log = log_of(scores.rename(columns={"sex": "violation"}), ["violation"])
    assert fd.evaluate_policy(log, "call", **SHIFT).violation.values.tolist() == ["f", "m"]
    assert fd.certify_policy(log, "call", **SHIFT).violation_.values.tolist() == ["f", "m"]


def test_bad_arguments(scores):
    with pytest.raises(ValueError, match="Did you mean 'primal'"):
        fd.certify_policy(log_of(scores), "call", method="primals", **SHIFT)
    with pytest.raises(ValueError, match="Did you mean 'CLARABEL'"):
        fd.certify_policy(log_of(scores), "call", solver="clarabell", **SHIFT)
