"""What a result records of the sets and the policy that it was computed for, as data.

The attributes ``context_set``, ``policy_class`` and their like hold text for people. Beside each,
an attribute with the prefix ``fdro_cvx_`` holds the same as JSON, for the report and the plots.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsFloat

if TYPE_CHECKING:
    import xarray as xr

# The name under which the rule of a policy's result is registered.
RULE_ATTR = "fdro_cvx_rule"
# The share of the policy's decisions that the warnings about thin and unlogged pairs add up to.
THIN_SHARE_ATTR = "fdro_cvx_thin_share"
# The best of a result's worst-case values that is no better than the worst reward. It is absent if none is.
VACUOUS_ATTR = "fdro_cvx_vacuous_value"
# What a reward table's rewards were estimated from: each pair's own rows, a model, or nothing known.
REWARD_SOURCE_ATTR = "fdro_cvx_reward_source"
# Whether each pair of a reward table lists every reward of the log that the table came from.
ALL_REWARDS_ATTR = "fdro_cvx_lists_all_rewards"
# A summary of the log that a result came from.
LOG_ATTR = "fdro_cvx_log"
# In a fit: its log's columns of counts, weights and clusters, and how exactly it knows the population.
SAMPLING_ATTR = "fdro_cvx_sampling"
# In a diagnosis: the people on whom an action was never tried, and how the reward model disagrees with the log.
UNTRIED_REGIONS_ATTR = "fdro_cvx_untried_regions"
MISMATCH_ATTR = "fdro_cvx_model_mismatch"
# The classes that a result's warnings belong to, with spaces between their names.
WARNING_KINDS_ATTR = "fdro_cvx_warning_kinds"
# In a comparison or a cross-validation: what the policy under each of the user's names is, as JSON.
POLICIES_ATTR = "fdro_cvx_policies"
# Present in a fit that was saved without the contexts of its log.
RULE_ONLY_ATTR = "fdro_cvx_rule_only"
# The name of the rule that looks contexts up in the variable ``policy``, which every policy's result holds.
TABLE_RULE = "table"
# The kind of a policy that the user wrote down, and that no policy class learned.
GIVEN_POLICY = "given"
# The attributes whose text has a description beside it, and the names of those descriptions.
DESCRIPTION_ATTRS = {
    name: f"fdro_cvx_{name}"
    for name in ("uncertainty_set", "context_set", "reward_set", "effect_set", "policy_class", "policy_name")
}
# The attributes that are written for the package itself, and are left out of what a command prints.
INTERNAL_ATTRS = frozenset(
    {
        RULE_ATTR,
        RULE_ONLY_ATTR,
        LOG_ATTR,
        SAMPLING_ATTR,
        ALL_REWARDS_ATTR,
        REWARD_SOURCE_ATTR,
        THIN_SHARE_ATTR,
        VACUOUS_ATTR,
        *DESCRIPTION_ATTRS.values(),
    }
    | {UNTRIED_REGIONS_ATTR, MISMATCH_ATTR, WARNING_KINDS_ATTR, POLICIES_ATTR}
)


class Description(NamedTuple):
    """A set or a policy class: the name of its class, the text that shows it, and its arguments by name.

    An argument that is not a number, a text or a list of those, such as a function, is None. A set's
    ``meaning`` says in words what it allows.
    """

    kind: str
    text: str
    arguments: dict[str, Any]
    meaning: str = ""

    @property
    def kl_radius(self) -> float | None:
        """The radius, if this is a KL ball with a single one. Only such a radius can be put into words."""
        radius = self.arguments.get("radius")
        return radius if self.kind == "KLBall" and isinstance(radius, float) else None

    def at_radius(self, radius: SupportsFloat) -> "Description":
        """The set at one step of a sweep. A set that has no list of radii is returned as it is."""
        if not isinstance(radii := self.arguments.get("radius"), list):
            return self
        text = self.text.replace(repr(radii), repr(float(radius)), 1)
        return self._replace(text=text, arguments=self.arguments | {"radius": float(radius)})


class NamedPolicy(NamedTuple):
    """What is known of a policy that the user gave under a name of their own.

    ``text`` says what it is, such as "logging". ``is_thin`` if it met a warning of too few rows, and
    ``from_other_log`` if it is a fit whose log is known to differ from this one.
    """

    text: str
    is_thin: bool = False
    from_other_log: bool = False


def named_policy(result: "xr.Dataset", name: str) -> NamedPolicy:
    """The policy that a result lists under a name. If the result does not say, the name is all that is known."""
    return NamedPolicy(*json.loads(result.attrs.get(POLICIES_ATTR, "{}")).get(name, [name]))


def has_warning(result: "xr.Dataset", category: type[Warning]) -> bool:
    """Whether a result was computed with a warning of this class."""
    return category.__qualname__ in result.attrs.get(WARNING_KINDS_ATTR, "").split()


def refuse_rule_only(result: "xr.Dataset", what: str) -> None:
    """Refuse a fit that was saved without its log's contexts, for ``what`` needs them."""
    if RULE_ONLY_ATTR in result.attrs:
        raise ValueError(
            f"{what} needs the contexts of the log, but this fit was saved with rule_only. Use the whole fit, "
            "or the result of evaluate_policy(log, fit, ...)."
        )


def _plain(argument: Any) -> Any:
    if isinstance(argument, tuple | list):
        return [_plain(entry) for entry in argument]
    return argument if isinstance(argument, str | int | float) else None


class Described:
    """The base of sets and policy classes. A subclass is described by its ``repr`` and its dataclass fields."""

    def _descriptions(self) -> list[Description]:
        """One description, or one for each member of an intersection."""
        names: list[str] = [field.name for field in fields(self)] if is_dataclass(self) else []
        arguments = {name: _plain(getattr(self, name)) for name in names}
        return [Description(type(self).__name__, repr(self), arguments)]

    def _attrs(self, name: str) -> dict[str, str]:
        """The attributes by which a result records this object under a name such as ``context_set``."""
        return description_attrs(name, self._descriptions())


def joined_text(descriptions: Iterable[Description]) -> str:
    """The text that shows a set, with ``&`` between the members of an intersection."""
    return " & ".join(description.text for description in descriptions)


def description_attrs(name: str, descriptions: list[Description]) -> dict[str, str]:
    """The attribute ``name``, which holds the text, and the attribute that holds the descriptions."""
    stored = json.dumps([description._asdict() for description in descriptions])
    return {name: joined_text(descriptions), DESCRIPTION_ATTRS[name]: stored}


def read_descriptions(attrs: Mapping[Any, Any], name: str) -> list[Description]:
    """The descriptions of the attribute ``name``, or none if it is absent or was edited after they were made.

    A result that comes from a user must first go through ``migrated``, which describes such edits anew.
    """
    descriptions = [Description(**entry) for entry in json.loads(attrs.get(DESCRIPTION_ATTRS[name], "[]"))]
    return descriptions if name in attrs and joined_text(descriptions) == str(attrs[name]) else []


def set_members(result: "xr.Dataset", layer: str) -> list[Description]:
    """The members of a result's ``context`` or ``reward`` set. At one step of a sweep, a ball has that radius."""
    members = read_descriptions(result.attrs, f"{layer}_set")
    if (radius := result.coords.get(f"{layer}_radius")) is None:
        return members
    return [member.at_radius(radius) for member in members]


def set_text(result: "xr.Dataset", layer: str) -> str:
    """A result's ``context`` or ``reward`` set as it would be written in Python, at one step of any sweep."""
    return joined_text(set_members(result, layer))
