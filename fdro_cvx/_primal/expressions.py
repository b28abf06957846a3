"""A user's constraints as they were written: checked for convexity, evaluated, and guarded against rounding."""

import copy
from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._core.arrays import Floats
from .._core.errors import AccuracyWarning, warn
from .region import relative

CONVEX = "Write convex <= concave or affine == affine, with no integer variables or finite sets."
# CVXPY's names for these classes differ between its versions.
_QUADRATIC_FORM = type(cp.quad_form(cp.Variable(2), np.eye(2)))
_POWERS = (
    type(cp.sqrt(cp.Variable())),
    type(cp.geo_mean(cp.Variable(2))),
    type(cp.quad_over_lin(1, cp.Variable())),
)
# The size of an expression's terms can only be estimated, so this check is looser than that of the conic form.
_WRITTEN_TOLERANCE = 1e-6
_EXPONENT_ERROR = 1e-8


def named_constraints(returned: Any, owner: str, example: str) -> dict[str, Any]:
    """What a callback returned, by name, once each entry is known to be a convex constraint."""
    if isinstance(returned, cp.Constraint | bool | np.bool_ | np.ndarray):
        returned = [returned]
    if not isinstance(returned, Mapping | list | tuple):
        raise TypeError(
            f"{owner} must return a list or a dict of CVXPY constraints, not {type(returned).__name__}. "
            f"Write, for example, {example}."
        )
    pairs = returned.items() if isinstance(returned, Mapping) else enumerate(returned)
    named = {str(key) if isinstance(returned, Mapping) else f"constraint {key}": item for key, item in pairs}
    for name, item in named.items():
        if not isinstance(item, cp.Constraint):
            raise TypeError(
                f"{owner} returned a {type(item).__name__} for {name!r}, not a CVXPY constraint. "
                f"Each comparison must involve the first argument, as in {example}."
            )
        is_discrete = isinstance(item, cp.FiniteSet) or any(
            variable.attributes["boolean"] or variable.attributes["integer"] for variable in item.variables()
        )
        if is_discrete or not item.is_dcp():
            raise ValueError(
                f"{owner} returned {name!r}, which is not convex by CVXPY's rules: {str(item)[:200]}. {CONVEX}"
            )
    return named


def with_values_fixed(node: Any) -> Any:
    """The same constraint or expression with each parameter at its present value, which the next cell may change."""
    if isinstance(node, cp.Parameter):
        if node.value is None:
            raise ValueError(f"The parameter {node.name()} of a constraint has no value. Set one.")
        return cp.Constant(copy.copy(node.value))
    return node.copy([with_values_fixed(argument) for argument in node.args]) if node.parameters() else node


def _warn_of_rounded_exponent(node: Any) -> None:
    if (error := getattr(node, "approx_error", 0)) > _EXPONENT_ERROR:
        warn(
            f"CVXPY rounds the exponents of a power, p-norm or geometric mean to fractions, here by {error:.1g}, so "
            "the set that is solved and certified is not quite the one written. Pass approx=False to that function "
            "if your CVXPY has it, or raise its max_denom, or write the constraint with cp.log.",
            AccuracyWarning,
        )


def faithful(node: Any, definitions: list[Any]) -> Any:
    """The same constraint or expression, in a form that CVXPY turns into cones without loss in any units.

    CVXPY drops the directions of a quadratic form that are 1e10 times smaller than its largest, and it
    adds 1 to the argument of a power, which rounds a tiny constant away. So a form is scaled to a unit
    diagonal, and such an argument becomes a variable, whose equation is added to ``definitions``.
    """
    if not node.args or (isinstance(node, cp.Expression) and (node.is_constant() or node.is_complex())):
        return node
    _warn_of_rounded_exponent(node)
    args = [faithful(argument, definitions) for argument in node.args]
    if isinstance(node, _QUADRATIC_FORM) and args[0].is_real() and args[1].is_real():
        sign = 1 if node.is_convex() else -1
        matrix = args[1].value
        root = np.sqrt(np.abs(matrix.diagonal()))
        inverse = sparse.diags_array(1 / np.where(root > 0, root, 1.0))
        scaled = cp.multiply(root.reshape(args[0].shape), args[0])
        return sign * cp.quad_form(scaled, sign * (inverse @ matrix @ inverse), assume_PSD=True)
    if isinstance(node, _POWERS) and not node.is_quadratic():
        for place, argument in enumerate(args):
            if argument.args and argument.is_affine() and argument.is_real() and not argument.is_constant():
                args[place] = cp.Variable(argument.shape)
                definitions.append(args[place] == argument)
    return node if all(new is old for new, old in zip(args, node.args, strict=True)) else node.copy(args)


def is_checkable(constraint: Any) -> bool:
    """Whether a constraint is a nonlinear inequality in real variables. A linear one is its own conic form."""
    return (
        isinstance(constraint, cp.constraints.Inequality)
        and not constraint.expr.is_affine()
        and all(variable.is_real() for variable in constraint.variables())
    )


def value_at(node: Any, values: Mapping[int, Floats]) -> Any:
    """An expression's value. Setting the values of the user's own variables would modify their input."""
    if isinstance(node, cp.Variable):
        return values[node.id]
    return node.value if node.is_constant() else node.numeric([value_at(each, values) for each in node.args])


@np.errstate(all="ignore")
def excess_at(constraint: Any, p: Any, probability: Floats) -> float:
    """By how much a comparison in p alone fails at these probabilities. It is 0 for any other constraint."""
    is_equality = isinstance(constraint, cp.constraints.Equality)
    is_comparison = is_equality or isinstance(constraint, cp.constraints.Inequality)
    if not is_comparison or any(variable is not p for variable in constraint.variables()):
        return 0.0
    left, right = (value_at(side, {p.id: probability}) for side in constraint.args)
    excess = np.abs(left - right) if is_equality else left - right
    return float(np.max(np.where(excess > 1e-7 * np.minimum(np.abs(left), np.abs(right)), excess, 0.0)))


def written_violation(constraint: Any, values: Mapping[int, Floats]) -> float:
    """An inequality's breach at the variables' values, over its sides and how much they hang on the variables.

    It is 0 within a tolerance, and at the edge of a function's domain, where only the conic form can judge.
    """
    with np.errstate(all="ignore"):
        left, right = (value_at(side, values) for side in constraint.args)
        excess = np.nan_to_num(left - right, posinf=0)
        size = np.nan_to_num(abs(left) + abs(right))
        if not (relative(excess, size) > _WRITTEN_TOLERANCE).any():
            return 0.0
        random = np.random.default_rng(0)
        step = 1e-7
        for _ in range(3):
            nudged = {
                key: value * (1 + step * random.normal(size=value.shape)) for key, value in values.items()
            }
            size = np.fmax(size, abs(value_at(constraint.expr, nudged) - excess) / step)
    return worst if (worst := float(relative(excess, size).max())) > _WRITTEN_TOLERANCE else 0.0
