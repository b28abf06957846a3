"""A log's rewards and a given policy for work on all rows, where a result may list only a sample's contexts."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Array, Batch, Floats
from .._core.pieces import Pieces
from .._core.solution import Solution
from .._data.log import LogData
from .._rewards.fitted import ModelledRewards
from .._rewards.model import Rewards
from .._sets.kl import KLBall
from .given import is_logging, policy_table
from .layers import ContextValues, Layers, Policy, Shift, layers_of
from .rule import rule_of


def unshifted_layers(log: LogData, reward_model: Any) -> Layers:
    """A log's layers with no shift, in which nothing is solved until it is asked for."""
    return layers_of(log, reward_model, Shift(KLBall(0), KLBall(0)))


def listed_rewards(log: LogData, reward_model: Any) -> Rewards:
    """The rewards of the contexts that a log lists. If those are a sample's, the model must serve all others too."""
    return unshifted_layers(log, reward_model).rewards


def _solved(radius: float, atoms: ContextValues) -> Solution:
    from .._dual.kl import solve_kl

    return solve_kl(Batch.dense(atoms.values.ravel(), atoms.mass), np.array([radius]), distribution=False)


def kl_worst_mean(atoms: Pieces[ContextValues], radius: float) -> Solution:
    """The worst mean within a KL ball of one distribution. A store whose pieces are several adapts this."""
    return atoms.reduce(partial(_solved, radius), itemgetter(0))


def logging_model(rewards: Rewards) -> Policy:
    """The policy that wrote the log, for contexts that some `listed_rewards` do not list."""
    assert isinstance(rewards, ModelledRewards)
    return rewards.logging_model


def as_function(given: Any, actions: Array, logging: Callable[[], Policy]) -> Policy:
    """A policy in any of its forms, as a function of any contexts that can be sent to a worker."""
    if is_logging(given, actions):
        return logging()
    if isinstance(given, xr.Dataset):
        given = rule_of(given).trimmed(given)
    return partial(policy_table, given, actions=actions, logging=None)


def on_pieces(log: LogData, given: Any, table: Floats, logging: Callable[[], Policy]) -> Policy:
    """A policy for each piece of a log's store, from what the user gave and its table on the listed contexts."""
    return log.store.extended(table, partial(as_function, given, log.actions, logging))
