"""The policy with the best worst-case value."""

from collections.abc import Iterable
from typing import Any

import xarray as xr

from .._core.checks import whole_number
from .._core.errors import recorded_warnings
from .._policies.budget import check_constraints
from .._policies.layers import Shift, layers_of
from .._policies.results import ResultBuilder
from .._policies.rule import PolicyClass, check_policy_class, fit_attrs
from .._policies.softmax import Softmax
from .._sets.base import UncertaintySet
from .log import BanditLog, log_or_table

_DEFAULT_CLASS = Softmax()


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
    policy_class = check_policy_class(policy_class)
    constraints = check_constraints(constraints)
    shift = Shift(context_set, reward_set)
    seed = whole_number(seed, "seed")
    with recorded_warnings() as warnings:
        layers = layers_of(log_or_table(data), reward_model, shift)
        rules = layers.learn(policy_class, constraints, seed)
        outcome = layers.learned_outcome(rules, constraints)
    builder = ResultBuilder.of_layers(layers)
    builder.add_outcome(outcome)
    builder.add_mean_costs(constraints, outcome.means.action_share)
    builder.add_rules(rules)
    return builder.dataset(
        warnings, fit_attrs(policy_class, rules[0], constraints, seed), rules[0].long_names
    )
