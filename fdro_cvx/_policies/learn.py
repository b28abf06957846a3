"""The policy with the best worst-case value."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from .._base.checks import whole_number
from .._base.errors import recorded_warnings
from .._base.progress import tracked
from .._base.results import joined_coords
from .._dask.layers import scope_of
from .._logs.log import BanditLog
from .._sets.base import UncertaintySet, function_name
from .budget import Budget, check_constraints, mean_costs
from .objective import RobustObjective
from .outcome import Shift, policy_outcome, policy_result
from .rule import PolicyClass, Rule, check_policy_class
from .softmax import Softmax

_DEFAULT_CLASS = Softmax()


def fit_attrs(
    policy_class: PolicyClass, rule: Rule, constraints: tuple[Any, ...], seed: int
) -> dict[str, Any]:
    """The attributes that say how a policy was learned, and which columns it reads."""
    attrs: dict[str, Any] = {**policy_class._attrs("policy_class"), **rule.attrs(), "seed": seed}
    if constraints:
        names = (repr(item) if isinstance(item, Budget) else function_name(item) for item in constraints)
        attrs["constraints"] = ", ".join(names)
    return attrs


def learn_policy(
    data: BanditLog | xr.Dataset,
    policy_class: PolicyClass = _DEFAULT_CLASS,
    *,
    context_set: UncertaintySet,
    reward_set: UncertaintySet,
    reward_model: Any = "auto",
    constraints: Iterable[Any] = (),
    seed: int = 0,
) -> xr.Dataset:
    """The policy of a class whose worst-case value is best (Eq. 3).

    Its ``value`` is measured on the rows that it was learned from, and so is optimistic.

    Parameters
    ----------
    data, context_set, reward_set, reward_model
        As for :func:`evaluate_policy`. A list of radii learns one policy for each.
    policy_class
        :class:`Softmax`, :class:`Table` or :class:`Tree`.
    constraints
        Any number of :class:`Budget` and, for a ``Table``, of functions ``(policy, support)``.
    seed
        For the random starts.

    Returns
    -------
    xarray.Dataset
        What :func:`evaluate_policy` returns, with the policy's parameters, the ``mean_cost`` of each
        budget and, for a ``Table``, its ``optimality_gap``.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"area": list("aaabbb"), "plan": ["safe", "x", "y"] * 2, "n": [20] * 3 + [80] * 3})
    >>> frame["reward"] = [0.35, 0.5, 0.2, 0.35, 0.2, 0.5]
    >>> log = fd.BanditLog(frame, context=["area"], action="plan", reward="reward", count="n")
    >>> fit = fd.learn_policy(log, fd.Table([]), context_set=fd.KLBall([0, 0.1]), reward_set=fd.KLBall(0))
    >>> fit.value.values.round(4)
    array([0.44  , 0.3814])
    """
    policy_class, constraints = check_policy_class(policy_class), check_constraints(constraints)
    shift, seed = Shift(context_set, reward_set), whole_number(seed, "seed")
    with recorded_warnings() as warnings:
        scope = scope_of(data, shift, reward_model)
        rewards = scope.rewards
        layout, layer = rewards.layout, rewards.worst(reward_set)
        rules = [
            policy_class._learn(
                RobustObjective(layout, q, context_set, radii), constraints, np.random.default_rng(seed)
            )
            for radii, q in tracked(list(product(shift.context_steps, layer.q)), "Learning at each radius")
        ]
        rules = scope.refined(policy_class, constraints, rules, layer.q)

        def stacked(arrays: list[Any]) -> Any:
            return np.reshape(arrays, (len(shift.context_steps), len(layer.q), *np.shape(arrays[0])))

        policies = stacked([rule.probabilities(layout.contexts) for rule in rules])
        variables, coords, measured = policy_outcome(rewards, layer, shift, policies)
        budgets, spent = mean_costs(constraints, layout, policies)
        if budgets:
            variables["mean_cost"] = shift.variable(("budget",), spent)
            coords["budget"] = budgets
        variables |= scope.of_learned(rules, constraints)
    parameters = [rule.variables() for rule in rules]
    for name, (dims, _) in parameters[0].items():
        variables[name] = shift.variable(dims, stacked([own[name][1] for own in parameters]))
    attrs = fit_attrs(policy_class, rules[0], constraints, seed) | measured
    coords = joined_coords(coords, rules[0].coords())
    return policy_result(rewards, shift, variables, coords, warnings, long_names=rules[0].long_names, **attrs)
