"""The names that results use, and the one function that builds a result."""

from collections.abc import Iterable, Mapping
from typing import Any

import xarray as xr

from .descriptions import WARNING_KINDS_ATTR
from .errors import warning_kinds
from .version import __version__

LONG_NAMES = {
    # One distribution
    "value": "worst-case expected value",
    "nominal_value": "expected value with no shift",
    "probability": "worst-case probability",
    "nominal_probability": "probability with no shift",
    "multiplier": "loss of value for each further unit of radius",
    "divergence": "part of the radius that the worst case uses",
    "shadow_price": "change in value for each unit that the bound rises",
    # Certificates
    "primal_value": "mean under a distribution checked to be feasible",
    "dual_value": "bound recomputed from the multipliers",
    "gap": "distance between primal and dual, over the range of the values",
    "certified": "whether the gap is within the tolerance",
    "primal_probability": "worst-case probability from the primal",
    "dual_probability": "worst-case probability from the dual",
    "context_gap": "distance between the context layer's primal and dual, over the range of its values",
    "reward_gap": "distance between the pair's primal and dual, over the range of its rewards",
    "violation": "largest breach of a constraint by the checked distribution, over the constraint's own terms",
    "proved": "whether the bound rests on no tolerance",
    "context_ball_radius": "radius of the context set's ball",
    "reward_ball_radius": "radius of the pair's ball",
    "reward_shadow_price": "change in the pair's value for each unit that the bound rises",
    # Checks of a user's answer
    "correct": "whether every given piece of the answer is shown to be right",
    "feasible": "whether the given distribution is shown to lie in the set",
    "feasibility_residual": "mass of the given distribution that is out of place",
    "slackness_residual": "multiplier times the unused radius, over the range of the values",
    "stationarity_residual": "excess of the Lagrangian over its minimum, over the range of the values",
    # Reward tables
    "reward": "reward, after the action's cost",
    "nominal_reward_probability": "probability of the reward with no shift",
    "reward_probability": "worst-case probability of the reward",
    "nominal_context_probability": "share of the population with no shift",
    "sample_size": "number of logged rows",
    "effective_sample_size": "number of equally weighted rows that would be as informative",
    "logging_policy": "probability of the action under the policy that wrote the log",
    "higher_is_better": "whether a higher reward is better",
    "q_value": "worst-case expected reward of the action in the context",
    "nominal_q_value": "expected reward of the action in the context, with no shift",
    "reward_multiplier": "loss of the pair's value for each further unit of reward radius",
    # Policies
    "policy": "probability of taking the action in the context",
    "reward_loss": "value lost to the shift of rewards",
    "context_loss": "further value lost to the shift of the population",
    "context_multiplier": "loss of value for each further unit of context radius",
    "context_probability": "share of the worst-case population",
    "context_value": "policy's worst-case expected reward in the context",
    "context_shadow_price": "change in value for each unit that the bound rises",
    "mean_cost": "mean cost for each person, with no shift",
    "estimate": "worst-case value, corrected for sampling bias",
    "lower": "lower end of the confidence interval",
    "upper": "upper end of the confidence interval",
    "context_radius": "KL radius of the shift of the population",
    "context_advantage": "least that the policy gains over the baseline in the context",
    "saturation_radius": "KL radius from which the pair's value is its worst reward",
    "decision_share": "share of all decisions that fall on the pair",
    "informative_rows": "rows whose reward is not the log's most common one",
    "effective_rows": "effective number of rows, given their weights",
    "policy_effective_rows": "effective number of rows under the policy's importance weights",
    "unlogged_share": "share of the decisions that rest on no rows",
    "thin_share": "share of the decisions that rest on a few rows",
    "held_out_rmse": "root mean square error of the reward model on held-out rows",
    "held_out_r2": "share of the squared error of each action's mean that the reward model removes",
    "saturated_pair": "whether the reward set moves all of the pair's mass to its worst reward",
    "saturated_share": "share of the decisions that fall on saturated pairs",
    # Comparisons and held-out values
    "advantage": "least gain over the baseline when both meet the same shift",
    "nominal_advantage": "gain over the baseline with no shift",
    "advantage_estimate": "advantage, corrected for sampling bias",
    "advantage_lower": "lower end of the advantage's confidence interval",
    "advantage_upper": "upper end of the advantage's confidence interval",
    "nominal_advantage_lower": "lower end of the confidence interval of the gain with no shift",
    "nominal_advantage_upper": "upper end of the confidence interval of the gain with no shift",
    "population_advantage": "least gain over the baseline when only the population shifts",
    "population_advantage_lower": "lower end of the interval of the gain when only the population shifts",
    "population_advantage_upper": "upper end of the interval of the gain when only the population shifts",
    "advantage_primal_value": "gain over the baseline under distributions checked to be feasible",
    "advantage_dual_value": "bound on the advantage, recomputed from the multipliers",
    "advantage_gap": "distance between the advantage's primal and dual, over the range of the rewards",
    "advantage_violation": "largest breach of a constraint by the advantage's checked distributions",
    "advantage_proved": "whether the bound on the advantage rests on no tolerance",
    "advantage_context_probability": "share of the population in which the advantage is least",
    "advantage_q_value": "expected reward of the action in the context when the advantage is least",
    "in_sample_value": "worst-case value on the rows that the policy was learned from",
    "in_sample_nominal_value": "value with no shift on the rows that the policy was learned from",
    "fold_size": "number of rows in the fold",
    "fold_value": "worst-case value as the fold's held-out rows show it",
    "fold_nominal_value": "value on the fold's held-out rows, with no shift",
    "fold_advantage": "advantage as the fold's held-out rows show it",
    "fold_nominal_advantage": "gain over the baseline on the fold's held-out rows, with no shift",
    "fold_in_sample_value": "worst-case value of the fold's policy on the rows that it was learned from",
    "fold_agreement": "share of decisions on which the fold's policy agrees with the whole log's",
    "fold_same_splits": "whether the fold's tree asks the same questions as the whole log's",
    "leaf_share": "share of the population in the leaf of the whole log's tree",
    "leaf_advantage": "gain over the baseline in the leaf, with no shift, on the rows that chose the leaf",
    "leaf_advantage_lower": "lower end of the confidence interval of the leaf's gain",
    "leaf_advantage_upper": "upper end of the confidence interval of the leaf's gain",
    "reward_radius": "KL radius of the shift of the rewards",
    "effect_radius": "KL radius within which the actions' rewards move apart",
    "context_radius_upper": "context radius, raised by its sampling error",
    "reward_radius_upper": "reward radius, raised by its sampling error",
    "unseen_share": "share of the target whose contexts the source never had",
    "context_radius_by_column": "KL divergence of the column on its own",
    "reward_radius_by_action": "mean KL divergence of the action's rewards",
    "context_radius_by_level": "context radius from the other levels to this one",
    "reward_radius_by_level": "reward radius from the other levels to this one",
    "context_radius_upper_by_level": "level's context radius, raised by its sampling error",
    "reward_radius_upper_by_level": "level's reward radius, raised by its sampling error",
    "unseen_share_by_level": "share of the level whose contexts the others never had",
}

# A context column with one of these names gets a trailing underscore in every result. Programs rely on
# which names do, so the list never changes. Any other name is reserved only in the results that hold it.
_ALWAYS_RESERVED = frozenset(
    """
    action advantage advantage_estimate advantage_lower advantage_upper budget certified constraint
    context context_advantage context_gap context_loss context_multiplier context_probability
    context_radius context_radius_by_column context_radius_by_level context_radius_upper
    context_radius_upper_by_level context_shadow_price context_value decision_share divergence
    dual_probability dual_value effective_rows effective_sample_size estimate feature_center
    feature_column feature_level feature_scale fold_advantage fold_in_sample_value
    fold_nominal_advantage fold_nominal_value fold_size fold_value gap held_out_r2 held_out_rmse
    higher_is_better in_sample_nominal_value in_sample_value informative_rows logging_policy lower
    mean_cost multiplier nominal_advantage nominal_context_probability nominal_probability
    nominal_q_value nominal_reward_probability nominal_value optimality_gap outcome policy
    policy_effective_rows policy_name primal_probability primal_value probability q_value reward
    reward_gap reward_loss reward_multiplier reward_probability reward_radius reward_radius_by_action
    reward_radius_by_level reward_radius_upper reward_radius_upper_by_level rules sample_size
    saturated_pair saturated_share saturation_radius shadow_price softmax_coefficient softmax_feature
    softmax_intercept thin_share tree_nodes unlogged_share unseen_share unseen_share_by_level upper
    value
    """.split()  # noqa: SIM905
)


def coordinate_names(columns: Iterable[str]) -> dict[str, str]:
    """Each context column's name in a result: its own, with underscores added if that is always reserved."""
    names = {column: column for column in columns}
    for column in names:
        if column in _ALWAYS_RESERVED:
            while names[column] == column or list(names.values()).count(names[column]) > 1:
                names[column] += "_"
    return names


def _reserving(coords: Mapping[Any, Any], names: Iterable[Any]) -> Mapping[Any, Any]:
    """The coordinates, with underscores added to each context column that has one of the ``names``."""
    names = set(names)
    renamed: dict[Any, str] = {}
    for name in sorted(names & set(coords), key=str):
        if isinstance(coords[name], xr.Variable) and "column" in coords[name].attrs:
            alias = f"{name}_"
            while alias in coords or alias in names or alias in renamed.values():
                alias += "_"
            renamed[name] = alias
    return {renamed.get(name, name): coord for name, coord in coords.items()} if renamed else coords


def joined_coords(coords: Mapping[Any, Any], more: Mapping[str, Any]) -> dict[Any, Any]:
    """Both sets of coordinates. A context column that is named like one of ``more`` gets an underscore."""
    return {**_reserving(coords, more), **more}


def result(
    variables: Mapping[str, tuple[Any, Any]],
    coords: Mapping[Any, Any] | None = None,
    *,
    warnings: Iterable[str] = (),
    long_names: Any = None,
    **attrs: str | float,
) -> xr.Dataset:
    """A Dataset of ``name: (dims, data)``, with long names, the version and any warnings.

    ``long_names`` describes the variables that ``LONG_NAMES`` lacks, such as a rule's parameters. A
    context column that is named like a variable or a dimension of this result gets an underscore.
    """
    warnings = list(warnings)
    if text := "\n".join(warnings):
        attrs["warnings"] = text
    if kinds := warning_kinds(warnings):
        attrs[WARNING_KINDS_ATTR] = " ".join(kinds)
    attrs["fdro_cvx_version"] = __version__
    meanings = LONG_NAMES | dict(long_names) if long_names else LONG_NAMES
    described = {
        name: (dims, data, {"long_name": meanings[name]}) for name, (dims, data) in variables.items()
    }
    if coords:
        coords = _reserving(coords, {*variables, *(dim for dims, _ in variables.values() for dim in dims)})
    return xr.Dataset(described, coords, attrs)
