"""The migration of results that say only in prose which sets, policy and rule they hold.

Files of format 1 are such results. So is a Dataset that a program built or edited by hand, and for
that reason every call that reads a result's descriptions migrates it first. This is the only module
that parses a ``repr`` or a warning. The names in it are those of format 1, and never grow.
"""

import re
from typing import Any

import xarray as xr

from .._core.descriptions import (
    DESCRIPTION_ATTRS,
    GIVEN_POLICY,
    RULE_ATTR,
    TABLE_RULE,
    THIN_SHARE_ATTR,
    Description,
    description_attrs,
    read_descriptions,
)
from .._sets.ball import Ball
from .._sets.base import UncertaintySet
from .._sets.constraints import Constraints
from .._sets.group_shift import GroupShift
from .._sets.moment import Moment
from .._sets.ratio import RatioBound
from .._sets.total_variation import TotalVariationBall
from .._sets.wasserstein import WassersteinBall

_SETS = {
    kind.__name__: kind
    for kind in (Constraints, GroupShift, Moment, RatioBound, TotalVariationBall, WassersteinBall)
}
_POLICY_CLASSES = ("Softmax", "Table", "Tree")
# Each rule with the variable that gives it away. Any policy's result holds a table, so that comes last.
_RULE_VARIABLES = {"softmax": "softmax_intercept", "tree": "tree_nodes", TABLE_RULE: "policy"}
_THIN_WARNING = re.compile(r"^([\d.]+)% of the policy's decisions .* fall on pairs", re.MULTILINE)


def _radius(arguments: str) -> float | list[float] | None:
    """The number or the list that a ball's arguments start with, or None for a labelled radius."""
    try:
        if arguments.startswith("["):
            return [float(entry) for entry in arguments[1:].partition("]")[0].split(",")]
        return float(arguments.removesuffix(")").partition(",")[0])
    except ValueError:
        return None


def _parsed(name: str, text: str) -> list[Description]:
    """The descriptions of one attribute. Of all arguments, only a ball's radius is recovered."""
    if name in ("policy_class", "policy_name"):
        kind, bracket, _ = text.partition("(")
        is_class = name == "policy_class" or (bracket and kind in _POLICY_CLASSES)
        return [Description(kind if is_class else GIVEN_POLICY, text, {})]
    descriptions = []
    for member in re.split(r"(?<=\)) & ", text):
        kind, _, arguments = member.partition("(")
        recovered = {"radius": _radius(arguments)} if kind.endswith("Ball") else {}
        meaning = _SETS.get(kind, Ball if recovered else UncertaintySet)._meaning
        descriptions.append(Description(kind, member, recovered, meaning))
    return descriptions


def migrated(result: xr.Dataset) -> xr.Dataset:
    """The result with every description that it lacks, or that no longer fits it. The argument is unchanged."""
    attrs = result.attrs
    added: dict[str, Any] = {}
    for name, key in DESCRIPTION_ATTRS.items():
        # Only a result that holds its policy says where that came from.
        is_described = name in attrs and (name != "policy_name" or "policy" in result)
        if is_described and not read_descriptions(attrs, name):
            added[key] = description_attrs(name, _parsed(name, str(attrs[name])))[key]
    # A program may drop a fit's parameters so as to use it as a table, so here the variables decide.
    if "policy" in result and attrs.get(RULE_ATTR, TABLE_RULE) in _RULE_VARIABLES:
        added[RULE_ATTR] = next(rule for rule, variable in _RULE_VARIABLES.items() if variable in result)
    if "policy" in result and "q_value" in result and THIN_SHARE_ATTR not in attrs:
        percentages = _THIN_WARNING.findall(str(attrs.get("warnings", "")))
        added[THIN_SHARE_ATTR] = sum(map(float, percentages)) / 100
    return result.assign_attrs(added)
