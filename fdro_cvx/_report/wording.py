"""Sets, policies, budgets and messages in words, for a reader who knows no Python."""

import math
import re

import xarray as xr

from .._core.descriptions import Description, set_members
from .._inference.radius_words import worsening_in_words
from ..plots._canvas import higher_is_better

_KINDS = {
    "Softmax": "a softmax policy",
    "Table": "a table of groups",
    "Tree": "a decision tree",
    "Moment": "a bound on an average",
    "RatioBound": "a bound on each share's growth",
    "GroupShift": "a shift between groups",
    "Constraints": "the analyst's own conditions",
    "Budget": "a budget",
    "OutcomeBound": "a bound on a second outcome",
}
_BALLS = {"KLBall": "KL", "ChiSquareBall": "chi-square", "TotalVariationBall": "total variation"}
_CODE_WORDS = {
    "cross_validate": "Cross-validation",
    "compare_policies": "a comparison of policies",
    "context_radius": "the context radius",
    "reward_radius": "the reward radius",
    "effect_radius": "the effect radius",
    "confidence=None": "ask for no interval",
    "reward_model='fitted'": "the fitted reward model",
    "reward_model='empirical'": "the empirical reward model",
}
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# One pass finds all of these, so that nothing inside a quoted label is taken for code.
_CODE = re.compile(
    rf"""(?<!\w)(?:
        \w+=(?:\[[^]]*\]|\S+)\ \((?P<flag>--[^)]*)\)
        | (?P<word>{"|".join(_CODE_WORDS)})
        | (?P<kind>\w+Ball|{"|".join(_KINDS)})\((?P<arguments>(?:[^()]|\([^()]*\))*)\)
        | (?P<quoted>{_QUOTED})
    )(?!\w) | (?P<equals>(?<=\w)=(?=['"\d-])) | (?P<both>(?<=\))\ &\ )""",
    re.VERBOSE,
)


def quoted(text: object) -> str:
    """A user's label between quotation marks."""
    return f"“{text}”"


def _ball(kind: str, radius: object) -> str:
    size = f" of {radius:.3g}" if isinstance(radius, float) else ""
    return f"a {_BALLS.get(kind, kind.removesuffix('Ball'))} radius{size}".replace("of inf", "of ∞")


def _spelled_out(found: re.Match[str]) -> str:
    """The words for one piece of Python in a message."""
    if kind := found["kind"]:
        radius = re.match(r"[\d.]+(e[+-]\d+)?|inf", found["arguments"])
        return _KINDS.get(kind) or _ball(kind, radius and float(radius[0]))
    if text := found["quoted"]:
        return quoted(re.sub(r"\\(['\"\\])", r"\1", text[1:-1]))
    if word := found["word"]:
        return _CODE_WORDS[word]
    return found["flag"] or (" is " if found["equals"] else " and ")


def plain(message: str) -> str:
    """A warning or a note, with words in place of the Python that it holds for the analyst.

    >>> plain("Saturated at KLBall(0.5), such as sex='f', age=31. Use reward_model='fitted'.")
    'Saturated at a KL radius of 0.5, such as sex is “f”, age is 31. Use the fitted reward model.'
    """
    return _CODE.sub(_spelled_out, message)


def policy_in_words(text: str) -> str:
    """A policy, a policy class or a method in words, from the text by which a result's attributes name it."""
    if call := re.fullmatch(r"([A-Z]\w*)\((\w+=.*)\)", text):
        settings = re.findall(r"(\w+)=([\d.]+)", call[2])
        numbers = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in settings)
        return _KINDS.get(call[1]) or call[1] + (f" ({numbers})" if numbers else "")
    special = {
        "logging": "the policy that wrote the log",
        "table": "a table of probabilities",
        "function <lambda>": "a rule that the analyst wrote",
    }
    return special.get(text, text)


def _between(lower: float | str | None, upper: float | str | None) -> str:
    """Two bounds as a phrase. One that differs by label is given as text."""
    ends = {"at least": lower, "at most": upper}
    return " and ".join(
        f"{side} ({end})" if isinstance(end, str) else f"{side} {end:g}"
        for side, end in ends.items()
        if end not in (None, math.inf)
    )


def _member_in_words(member: Description) -> str:
    """One member of a set, as a phrase. A file of format 1 knows no argument but a ball's radius."""
    given = member.arguments
    if member.kind == "KLBall":
        return _ball(member.kind, given.get("radius"))
    if "radius" in given:
        return f"{_ball(member.kind, given['radius'])} ({member.meaning})"
    if member.kind == "Moment" and given:
        subject = given["name"] or (f"mean of {given['feature']}" if given["feature"] else "chosen average")
        exact = given["equals"]
        return f"a {subject} of {_between(given['lower'], given['upper']) if exact is None else f'{exact:g}'}"
    if member.kind == "RatioBound" and given:
        return f"shares of {_between(given['lower'], given['upper'])} times today's"
    if member.kind == "GroupShift" and given:
        return f"a shift between the groups of {', '.join(given['columns'])} only"
    return f"{_KINDS.get(member.kind, 'a set of the analyst')} ({member.meaning})"


def set_in_words(result: xr.Dataset, layer: str) -> str:
    """A result's ``context``, ``reward`` or ``effect`` set, as a phrase."""
    return ", and ".join(map(_member_in_words, set_members(result, layer)))


def allows_shift(result: xr.Dataset, *layers: str) -> bool:
    """Whether any of these sets of a result is other than a KL ball of radius 0."""
    return any(member.kl_radius != 0 for layer in layers for member in set_members(result, layer))


def effect_layer(part: xr.Dataset) -> str:
    """The layer whose set says how far the effect may shift."""
    return "effect" if "effect_set" in part.attrs else "reward"


def reward_name(result: xr.Dataset) -> str:
    """The name of the outcome."""
    return quoted(result.attrs["reward_column"]) if "reward_column" in result.attrs else "reward"


def shift_in_words(result: xr.Dataset, layer: str) -> str:
    """What the ``reward`` set does to this log's mean, or the ``context`` set together with it, as a clause."""
    nominal = result["nominal_value"].item()
    if layer == "reward":
        worst = nominal - (1 if higher_is_better(result) else -1) * result["reward_loss"].item()
        return worsening_in_words(reward_name(result), nominal, worst)
    both = " under both shifts" if allows_shift(result, "reward") else ""
    return worsening_in_words(reward_name(result), nominal, result["value"].item()) + both
