"""The commands that value a policy: evaluate, learn and verify. Each returns False on a failed certificate."""

import shlex
import sys
import warnings
from collections.abc import Callable
from typing import Any

import xarray as xr

from .._api.break_even import break_even_radius
from .._api.certify import certify_policy
from .._api.compare import compare_policies
from .._api.diagnose import diagnose
from .._api.evaluate import evaluate_policy
from .._api.learn import learn_policy
from .._api.log import BanditLog, log_data
from .._core.checks import whole_number
from .._core.errors import ThinPairsWarning
from .._core.origin import is_same_log
from .._data.contexts import Contexts
from .._inference.cross_validation import Procedure, held_out_result
from .._policies.stored_value import stored_value_mismatch
from .._saved.netcdf import save
from . import arguments, views
from .options import ClassOptions, LogOptions, OutputOptions, ShiftOptions
from .terminal import say, say_json, summary_of, tell

_CONFIDENCE = 0.95


class _OptionalChecks:
    """Runs the checks that come with a result, such as its diagnosis.

    One that this log or model cannot support gives None and a warning, which is kept in ``missed``,
    so that the user still gets the result.
    """

    def __init__(self) -> None:
        self.missed: list[str] = []
        self._last_error = ""

    def __call__(self, what: str, call: Callable[[], xr.Dataset]) -> xr.Dataset | None:
        try:
            with warnings.catch_warnings():
                # The result itself has already said which thin pairs the policy uses.
                warnings.simplefilter("ignore", ThinPairsWarning)
                return call()
        except ValueError as error:
            reason = ", for the same reason." if str(error) == self._last_error else f". {error}"
            self._last_error = str(error)
            self.missed.append(f"There is no {what}{reason}")
            tell("warning", self.missed[-1])
            return None


def _finish(
    result: xr.Dataset,
    log: BanditLog,
    policy: Any,
    baseline: Any,
    shift: dict[str, Any],
    output: OutputOptions,
    if_possible: _OptionalChecks,
    **parts: Any,
) -> bool:
    """Print the result and the log's diagnosis, and write any report. Return False if its certificate fails."""
    for note in result.attrs.get("notes", "").splitlines():
        if note not in log_data(log).notes:
            tell("note", note)
    rewards = {name: shift[name] for name in ("reward_set", "reward_model")}
    parts["diagnosis"] = if_possible("diagnosis", lambda: diagnose(log, policy, **rewards))
    findings = [] if parts["diagnosis"] is None else parts["diagnosis"].attrs["findings"].splitlines()
    for sentence in findings:
        tell("warning", sentence)
    if output.json:
        say_json(views.policy_json(result, parts.get("held_out")) | {"findings": findings})
    else:
        say(views.policy_text(result, parts.get("held_out")))
    if output.report is None:
        return True
    from .._report.page import write_report

    proof = if_possible("certificate", lambda: certify_policy(log, policy, **shift))
    break_even = if_possible(
        "break-even radius", lambda: break_even_radius(log, policy, baseline=baseline, **rewards)
    )
    if parts.get("held_out") is None:
        settings = shift | {"baseline": baseline, "confidence": result.attrs.get("confidence", _CONFIDENCE)}
        parts["comparison"] = if_possible(
            "comparison", lambda: compare_policies(log, {"this policy": policy}, **settings)
        )
    command = shlex.join(["fdro", *sys.argv[1:]])
    result = result.assign_attrs(warnings="\n".join([result.attrs.get("warnings", ""), *if_possible.missed]))
    write_report(result, output.report, certificate=proof, break_even=break_even, command=command, **parts)
    tell("note", f"Wrote the report to {output.report}.")
    return proof is None or (bool(proof["certified"]) and not _is_refuted(policy, proof))


def _save(result: xr.Dataset, output: OutputOptions) -> None:
    if output.out is not None:
        save(result, output.out)
        tell("note", f"Saved the result to {output.out}.")


def _warn_of_unused_baseline(output: OutputOptions, remedy: str) -> None:
    if output.baseline != "logging" and output.report is None:
        tell("warning", f"Nothing is compared with --baseline. Add {remedy}.")


def run_evaluate(
    source: LogOptions, options: ShiftOptions, name: str, output: OutputOptions, confidence: float | None
) -> bool:
    """Print a given policy's worst-case value, and save or report it as asked."""
    arguments.check_outputs([output.out, output.report], [source.log, name, output.baseline])
    with arguments.opened(source) as log:
        shift = arguments.shift_arguments(options, log)
        policy = arguments.policy_argument(name, log)
        baseline = arguments.baseline_argument(output.baseline, log)
        _warn_of_unused_baseline(output, "--report")
        confidence = _CONFIDENCE if confidence is None and output.report else confidence
        result = evaluate_policy(log, policy, confidence=confidence, **shift)
        _save(result, output)
        return _finish(result, log, policy, baseline, shift, output, _OptionalChecks())


def run_learn(
    source: LogOptions, options: ShiftOptions, learning: ClassOptions, output: OutputOptions, folds: int
) -> bool:
    """Learn a policy, print its values on its own and on held-out rows, and save or report it as asked."""
    arguments.check_outputs([output.out, output.report], [source.log, output.baseline])
    if folds:
        whole_number(folds, "--folds, unless it is 0,", least=2)
    with arguments.opened(source) as log:
        shift = arguments.shift_arguments(options, log)
        baseline = arguments.baseline_argument(output.baseline, log)
        if not folds:
            _warn_of_unused_baseline(output, "--report, or folds")
        policy_class = arguments.policy_class(learning, log)
        settings: dict[str, Any] = shift | {"constraints": arguments.budgets(learning), "seed": learning.seed}
        fit = learn_policy(log, policy_class, **settings)
        _save(fit, output)
        if_possible = _OptionalChecks()
        held_out = None
        if folds:
            procedure = Procedure(policy_class, **settings)
            held_out = if_possible(
                "held-out value",
                lambda: held_out_result(log_data(log), procedure, folds, None, baseline, _CONFIDENCE, fit),
            )
        return _finish(fit, log, fit, baseline, shift, output, if_possible, held_out=held_out)


def _is_refuted(policy: Any, proof: xr.Dataset) -> bool:
    """Whether the policy is a fit to this very problem, and holds another value than the one that is proved."""
    return (
        bool(stored_value_mismatch(policy, proof))
        and is_same_log(policy, proof)
        and policy.attrs.get("reward_model") == proof.attrs["reward_model"]
        and set(Contexts.from_coords(policy).columns) == set(Contexts.from_coords(proof).columns)
    )


def run_verify(source: LogOptions, options: ShiftOptions, name: str, tolerance: float, as_json: bool) -> bool:
    """Print the certificate of a policy's value. It fails too if it refutes the value that a saved fit holds."""
    with arguments.opened(source) as log:
        shift = arguments.shift_arguments(options, log)
        policy = arguments.policy_argument(name, log)
        proof = certify_policy(log, policy, tolerance=tolerance, **shift)
    is_refuted = _is_refuted(policy, proof)
    certified = bool(proof["certified"]) and not is_refuted
    if as_json:
        largest_gap = proof["reward_gap"].max(skipna=False).item()
        say_json(summary_of(proof) | {"certified": certified, "largest_reward_gap": largest_gap})
    else:
        *lines, verdict = views.certificate_text(proof)
        say([*lines, "NOT certified: the fit holds another value." if is_refuted else verdict])
    return certified
