"""Evaluate and learn policies by a baseline."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from .._api.log import BanditLog, log_data
from .._core.arrays import Floats
from .._core.checks import whole_number
from .._core.errors import recorded_warnings
from .._factored import robust_value
from .._policies.constraints.base import Amounts, Setting, check_constraints
from .._policies.constraints.feasible import Feasible
from .._policies.constraints.figures import LimitFigures
from .._policies.constraints.sweep import over_limits
from .._policies.given import is_logging, policy_attrs, policy_table
from .._policies.objective import context_steps
from .._policies.results import ResultBuilder
from .._policies.rule import PolicyClass, check_policy_class, fit_attrs
from .._policies.softmax import Softmax
from .._rewards.layout import Layout
from .._rewards.overlap import overlap_of
from .._rewards.registry import chosen_model
from .._rewards.warnings import warn_of_no_overlap
from .._sets.base import UncertaintySet
from ._method import BaselineObjective, Method, Sample, check_method, logging_policy

_DEFAULT_CLASS = Softmax()


def _builder(method: Method, estimate: BaselineObjective, policy: Floats) -> ResultBuilder:
    """The start of a result: a policy with its values by a baseline, and where the propensities came from."""
    builder = ResultBuilder(estimate.layout, " ".join(repr(method).split()), estimate.reward_model)
    size = estimate.sample.effective_size(policy)
    log = estimate.sample.log
    warn_of_no_overlap(overlap_of(log.rows, log.contexts, log.actions), estimate.layout, policy)
    for name, number in estimate.variables(policy).items():
        builder.add(name, number)
    builder.add("effective_sample_size", size)
    builder.add("nominal_context_probability", estimate.layout.context_probability, ("context",))
    builder.add("policy", np.array(policy), ("context", "action"))
    builder.add_direction()
    builder.attrs["propensities"] = estimate.sample.propensities
    return builder


def _largest_mean(layout: Layout, policy: Floats, amounts: Amounts, under: UncertaintySet | None) -> Floats:
    """The policy's mean of some amounts: the largest over a set of populations, or the nominal."""
    costs = (policy * amounts(layout.contexts)).sum(axis=1)
    if under is None:
        return np.atleast_1d(layout.context_probability @ costs)
    return 0.0 - robust_value(-costs, layout.population, context_steps(under)[0]).value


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
        builder = _builder(method, method._objective(sample), table)
    return builder.dataset(warnings, policy_attrs(policy))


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

    def fit_within(limits: tuple[Any, ...]) -> xr.Dataset:
        with recorded_warnings() as warnings:
            estimate = method._objective(Sample(data))
            layout = estimate.layout
            feasible = Feasible.of(limits, Setting(layout, data, chosen_model(data, "auto") == "fitted"))
            rule = policy_class._best(estimate, feasible, seed)
            policy = rule.probabilities(layout.contexts)
            builder = _builder(method, estimate, policy)
            builder.add_rules([rule])
            builder.add_limits(LimitFigures.of(feasible, partial(_largest_mean, layout, policy), None))
        return builder.dataset(warnings, fit_attrs(policy_class, rule, limits, seed), rule.long_names)

    return over_limits(constraints, fit_within)
