"""Evaluate and learn policies by a baseline."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from .._api.log import BanditLog, log_data
from .._core.arrays import Floats
from .._core.checks import whole_number
from .._core.errors import recorded_warnings
from .._core.results import joined_coords, result
from .._policies.budget import check_constraints, mean_costs
from .._policies.given import is_logging, policy_attrs, policy_table
from .._policies.rule import PolicyClass, check_policy_class, fit_attrs
from .._policies.softmax import Softmax
from ._method import BaselineObjective, Method, Sample, check_method, logging_policy

_DEFAULT_CLASS = Softmax()


def _variables(estimate: BaselineObjective, policy: Floats) -> dict[str, Any]:
    """A policy with its values by a baseline, as the variables of a result."""
    layout = estimate.layout
    size = estimate.sample.effective_size(policy)
    return {
        **{name: ((), number) for name, number in estimate.variables(policy).items()},
        "effective_sample_size": ((), size),
        "nominal_context_probability": (("context",), layout.context_probability),
        "policy": (("context", "action"), np.array(policy)),
        "higher_is_better": ((), layout.sign > 0),
    }


def _attrs(method: Method, sample: Sample) -> dict[str, Any]:
    """The attributes that name the method, the source of its propensities, and the log."""
    name = " ".join(repr(method).split())
    return {"method": name, "propensities": sample.propensities, **sample.layout.attrs}


def evaluate_policy(log: BanditLog, policy: Any, *, method: Method) -> xr.Dataset:
    """A policy's value by a baseline.

    The log's propensities are used if it has them, and otherwise estimated. A ``CoverageWarning``
    gives the effective sample size when the importance weights cannot carry the estimate.

    Parameters
    ----------
    log
        The logged decisions.
    policy
        As for :func:`fdro_cvx.evaluate_policy`. With ``"logging"``, every weight is one.
    method
        :class:`ImportanceSampling`, :class:`POEM`, :class:`JointDRO` or :class:`DoublyRobustJointDRO`.

    Returns
    -------
    xarray.Dataset
        ``value``, the method's objective; ``nominal_value``, the same with no radius or penalty;
        ``effective_sample_size``; ``policy``; and for a joint ball, its ``multiplier``.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"sent": ["mail", "mail", "none"], "voted": [0, 1, 0], "n": [70, 30, 100]})
    >>> log = fd.BanditLog(frame, context=[], action="sent", reward="voted", count="n")
    >>> result = fd.baselines.evaluate_policy(log, "mail", method=fd.baselines.JointDRO(0.02))
    >>> round(result.nominal_value.item(), 4), round(result.value.item(), 4)
    (0.3, 0.2114)
    """
    data = log_data(log)
    method = check_method(method)
    with recorded_warnings() as warnings:
        table = policy_table(policy, data.contexts, data.actions, lambda: logging_policy(data))
        # The logging policy is known only as an estimate, and only against that are its weights one.
        sample = Sample(data, estimate_propensity=is_logging(policy, data.actions))
        variables = _variables(method._objective(sample), table)
    attrs = _attrs(method, sample) | policy_attrs(policy)
    return result(variables, sample.layout.coords(), warnings=warnings, **attrs)


def learn_policy(
    log: BanditLog,
    policy_class: PolicyClass = _DEFAULT_CLASS,
    *,
    method: Method,
    constraints: Iterable[Any] = (),
    seed: int = 0,
) -> xr.Dataset:
    """The policy of a class that a baseline values most.

    The fit can be applied, saved and evaluated like one of :func:`fdro_cvx.learn_policy`. Its ``value``
    is measured on the rows that it was learned from, and so is optimistic.

    Parameters
    ----------
    log, method
        As for :func:`evaluate_policy`.
    policy_class, constraints, seed
        As for :func:`fdro_cvx.learn_policy`.

    Returns
    -------
    xarray.Dataset
        What :func:`evaluate_policy` returns, with the policy's parameters and the ``mean_cost`` of each
        budget. A ``Table`` has an ``optimality_gap`` only where the objective is concave: for plain
        importance sampling, and for POEM with no clipping. A joint ball may end at a local optimum.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> log = fd.datasets.Simulation().log(5000)
    >>> fit = fd.baselines.learn_policy(log, fd.Table(["group"]), method=fd.baselines.ImportanceSampling())
    >>> fit.policy.groupby("group").mean().argmax("action").values.tolist()
    [1, 2, 1, 2]
    """
    data = log_data(log)
    method = check_method(method)
    policy_class = check_policy_class(policy_class)
    constraints = check_constraints(constraints)
    seed = whole_number(seed, "seed")
    with recorded_warnings() as warnings:
        sample = Sample(data)
        estimate = method._objective(sample)
        layout = estimate.layout
        rule = policy_class._learn(estimate, constraints, np.random.default_rng(seed))
        policy = rule.probabilities(layout.contexts)
        variables = _variables(estimate, policy) | rule.variables()
        coords = joined_coords(layout.coords(), rule.coords())
    budgets, spent = mean_costs(constraints, layout.actions, layout.context_probability @ policy)
    if budgets:
        variables["mean_cost"] = (("budget",), spent)
        coords["budget"] = budgets
    attrs = _attrs(method, sample) | fit_attrs(policy_class, rule, constraints, seed)
    return result(variables, coords, warnings=warnings, long_names=rule.long_names, **attrs)
