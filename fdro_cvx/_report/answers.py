"""The questions that a report opens with, and their answers."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from .._core.descriptions import THIN_SHARE_ATTR
from .._inference.diagnosis import FEW_EVENTS, THIN_SHARE
from ..plots._canvas import higher_is_better
from .parts import Parts
from .summary import how_certified


class Answer(NamedTuple):
    """A short ``verdict`` and its reason. ``tone`` is good, doubtful, bad, unchecked or plain."""

    tone: str
    verdict: str
    reason: str


def _few_successes(result: xr.Dataset) -> list[str]:
    """A sentence if the rewards look like rare events, of which the log has too few for each action.

    A result holds neither the rewards nor the rows' counts, so this goes by the mean rewards alone.
    """
    q = result["nominal_q_value"]
    rows = result.attrs.get("rows", 0)
    rate = float((q.mean("action") * result["nominal_context_probability"]).sum())
    if rows < 1000 or q.min() < 0 or q.max() > 1 or not 0 < rate < 0.1 or (q == 0).mean() < 0.1:
        return []
    if (events := rate * rows / q.sizes["action"]) >= FEW_EVENTS:
        return []
    return [
        f"If each row is one decision and the reward counts rare events, such as clicks, then {rows:,} rows hold "
        f"only about {events:.2g} events for each action, which cannot tell the actions apart."
    ]


def thin_data(parts: Parts) -> list[str]:
    """The reasons, if any, why the log cannot support the report: the diagnosis's, or else what the result shows."""
    if parts.diagnosis is not None:
        return [finding.text for finding in parts.findings if finding.is_too_thin]
    if not parts.has_guarantee:
        return []
    share = min(parts.result.attrs[THIN_SHARE_ATTR], 1.0)
    uncovered = [f"About {share:.0%} of the policy's decisions rest on a handful of rows, or on none."]
    return _few_successes(parts.result) + (uncovered if share >= THIN_SHARE else [])


def confidence_name(part: xr.Dataset) -> str:
    """The name of a part's interval, such as "95% interval"."""
    return f"{100 * part.attrs['confidence']:g}% interval" if "confidence" in part.attrs else "interval"


def _in_brackets(parts: Parts, part: xr.Dataset, prefix: str = "") -> str:
    """A part's interval in brackets, to follow its figure, or nothing if it has no valid one."""
    ends = parts.interval(part, prefix)
    return f" ({confidence_name(part)}{' for the gain' if prefix else ''}: {ends})" if ends else ""


def _reward_name(result: xr.Dataset) -> str:
    return f"“{result.attrs['reward_column']}”" if "reward_column" in result.attrs else "reward"


def _estimate_only(parts: Parts) -> Answer:
    """The answer to "What is guaranteed?" for a baseline's result, which guarantees nothing."""
    result = parts.result
    nominal, value = (parts.number(result[name]) for name in ("nominal_value", "value"))
    reason = (
        f"{result.attrs['method']} estimates an average {_reward_name(result)} of {nominal} with no shift"
    )
    reason += "." if value == nominal else f", and {value} by its own cautious measure."
    if parts.learned_here:
        reason += " That is optimistic, since it was measured on the rows that the policy was learned from."
    return Answer(
        "unchecked",
        "Not checked.",
        f"{reason} Separate shifts of the population and the rewards were not tried.",
    )


def _guarantee(parts: Parts, thin: bool) -> Answer:
    """The answer to "What is guaranteed?", from held-out rows if they were valued under the same shift."""
    if not parts.has_guarantee:
        return _estimate_only(parts)
    result = parts.result
    held_out = parts.held_out
    number = parts.number
    shown = result if held_out is None or parts.other_shift(held_out) else held_out
    bound = "at least" if higher_is_better(result) else "at most"
    verdict = (
        f"An average {_reward_name(result)} of {bound} {number(shown['value'])}{_in_brackets(parts, shown)}."
    )
    reason = (
        "That is the estimated worst case if the population and the rewards shift within the limits below. "
        f"With no shift it is {number(shown['nominal_value'])}."
    )
    if shown is held_out:
        reason += " Both were measured on rows that the policy was not learned from."
        if parts.learned_here:
            reason += f" Its own rows give a worst case of {number(result['value'])}, which is optimistic."
    elif parts.learned_here:
        reason += " Both figures are optimistic, since they were measured on the rows that the policy was learned from."
    elif parts.learned_somewhere:
        reason += " If the policy was learned from these same rows, both figures are optimistic."
    if not parts.interval(shown):
        reason += " There is no interval, so sampling error was not checked."
    if thin:
        return Answer(
            "bad", "Nothing that can be relied on.", f"The calculation gives a{verdict[1:]} {reason}"
        )
    trusted = parts.interval(shown) and (shown is held_out or not parts.learned_somewhere)
    return Answer("plain" if trusted else "doubtful", verdict, reason)


def baseline_name(part: xr.Dataset) -> str:
    """A part's baseline in words."""
    name = str(part.attrs["baseline"])
    return "the policy that wrote the log" if name == "logging" else f"“{name}”"


def _against_baseline(parts: Parts, part: xr.Dataset, subject: str, caveat: str) -> Answer:
    """The verdict on the advantage that a part holds. With a ``caveat``, which ends the reason, it is never yes."""

    def gain(name: str) -> str:
        amount = part[name].item()
        return f"{parts.difference(abs(amount))} {'worse' if amount < 0 else 'better'}"

    reason = (
        f"{subject} does {gain('advantage')} than {baseline_name(part)} under the shift that is least kind to it"
        f"{_in_brackets(parts, part, 'advantage_')}, and {gain('nominal_advantage')} with no shift."
        f"{parts.other_shift(part)}{parts.other_rows(part)}"
    )
    if not parts.interval(part, "advantage_"):
        return Answer("doubtful", "Not proven.", f"{reason} With no interval, this may be chance.{caveat}")
    if part["advantage_upper"] < 0:
        verdict = "No." if part["nominal_advantage"] <= 0 else "Not in the worst case."
        return Answer("bad", verdict, reason)
    if part["advantage_lower"] <= 0:
        return Answer("doubtful", "Not proven.", f"{reason} The interval includes zero.{caveat}")
    return Answer("doubtful", "Not proven.", reason + caveat) if caveat else Answer("good", "Yes.", reason)


def _matching_policies(parts: Parts, comparison: xr.Dataset) -> list[str]:
    """The compared policies that have the result's values, and so are the same policy on the same rows."""
    same = np.ones(comparison.sizes["policy_name"], dtype=bool)
    for name in ["nominal_value"] if parts.other_shift(comparison) else ["nominal_value", "value"]:
        same &= np.abs(comparison[name].values - parts.result[name].item()) <= 1e-7 * parts.scale
    return comparison["policy_name"].values[same].tolist()


def _status_quo(parts: Parts, thin: bool) -> Answer:
    """The answer to "Does it beat the status quo?", from held-out rows or else from the comparison."""
    caveat = " The data is too thin to rely on this." if thin else ""
    if parts.held_out is not None:
        return _against_baseline(parts, parts.held_out, "On rows it was not learned from, the policy", caveat)
    if (comparison := parts.comparison) is None:
        return Answer("unchecked", "Not checked.", "The policy was not compared with a baseline.")
    matching = _matching_policies(parts, comparison)
    baseline = comparison.attrs["baseline"]
    if matching == [baseline]:
        return Answer(
            "plain", "It is the status quo.", "This policy is the baseline of the comparison below."
        )
    names = [name for name in matching or comparison["policy_name"].values.tolist() if name != baseline]
    if not matching and len(names) != 1:
        return Answer(
            "unchecked", "Not checked.", "None of the policies compared below has this one's values."
        )
    if matching and parts.learned_here:
        caveat += " This is optimistic, since the policy was learned from the same rows."
    elif (matching or not parts.has_guarantee) and parts.learned_somewhere:
        caveat += " If the policy was learned from these same rows, this is optimistic."
    subject = "The policy" if matching else f"In a separate comparison, “{names[0]}”"
    return _against_baseline(parts, comparison.sel(policy_name=names[0]), subject, caveat)


def _enough_data(parts: Parts, thin: bool) -> Answer:
    """The answer to "Is there enough data?", from the diagnosis."""
    if thin:
        return Answer("bad", "No.", "See the notice above.")
    if parts.diagnosis is None:
        return Answer("unchecked", "Not checked.", "The log was not diagnosed.")
    if parts.findings:
        return Answer("doubtful", "With reservations.", " ".join(finding.text for finding in parts.findings))
    rows = parts.diagnosis["sample_size"].sum().item()
    return Answer("good", "Yes.", f"The checks of the log's {rows:,.0f} rows found nothing amiss.")


def _certificate(parts: Parts) -> Answer:
    """The answer to "Is the calculation certified?", from the certificate."""
    if (proof := parts.certificate) is None:
        return Answer("unchecked", "Not checked.", "The worst case was not confirmed by a second method.")
    whole = parts.whole["certificate"]
    value = parts.result["value"].item()
    gap = whole["gap"].max(skipna=False).item()
    tolerance = proof.attrs["tolerance"]
    allowed = f"{np.format_float_positional(100 * tolerance, 12, trim='-')}% of the range of the rewards"
    if not whole["certified"].all():
        differ = (
            f"differ by more than {allowed} (gap {gap:.1g})"
            if np.isfinite(gap)
            else "could not both be completed"
        )
        return Answer(
            "bad", "No.", f"The two sides of the proof {differ}. Do not rely on the worst-case figures."
        )
    ends = proof["primal_value"].item(), proof["dual_value"].item()
    if not min(ends) - 1e-5 * parts.scale <= value <= max(ends) + 1e-5 * parts.scale:
        reason = f"The certificate proves a value of {ends[0]:.6g}, but this result has {value:.6g}."
        return Answer("bad", "Not for this result.", reason + parts.other_shift(proof))
    reason = f"A feasible shift and a bound agree within {allowed} (gap {gap:.1g})"
    if parts.number(ends[0]) != parts.number(ends[1]) and abs(ends[0] - ends[1]) > 1e-4 * abs(value):
        reason += f", so the worst case lies between {min(ends):.6g} and {max(ends):.6g}"
    reason += f". {how_certified(whole)} This checks only the arithmetic."
    return Answer("good", "Yes.", reason)


def answers(parts: Parts, thin: bool) -> dict[str, Answer]:
    """Each question with its answer. ``thin`` says that the log supports no conclusion."""
    return {
        "What is guaranteed?": _guarantee(parts, thin),
        "Does it beat the status quo?": _status_quo(parts, thin),
        "Is there enough data?": _enough_data(parts, thin),
        "Is the calculation certified?": _certificate(parts),
    }
