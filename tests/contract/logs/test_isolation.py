"""Nothing that a user can reach changes what a log answers later."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd

SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}


def overwrite(*arrays):
    for array in arrays:
        if array.ndim and array.flags.writeable:
            array[...] = 7 if array.dtype.kind in "if" else array.flat[-1]


@pytest.mark.parametrize("model", ["empirical", "fitted"])
def test_a_used_log_survives_edits_and_copies(trial, model):
    columns = {
        name: np.array(column, dtype=None if name == "sent" else float)
        for name, column in trial.drop(columns="sex").items()
    }
    log = fd.BanditLog(pd.DataFrame(columns, copy=False), context=["age"], action="sent", reward="voted")

    def answers(log):
        return [
            fd.evaluate_policy(log, "logging", reward_model=model, **SHIFT),
            fd.certify_policy(log, "call", reward_model=model, **SHIFT),
            fd.fit_rewards(log, model),
        ]

    def careless(support):
        overwrite(support["age"], support.nominal)
        return np.arange(len(support))

    expected = copy.deepcopy(answers(log))
    overwrite(*columns.values())
    for result in answers(log):
        overwrite(*(variable.values for variable in result.variables.values()))
    sets = SHIFT | {"context_set": fd.KLBall(0.1) & fd.Moment(careless, upper=5)}
    fd.evaluate_policy(log, "call", reward_model=model, **sets)
    for each in (log, pickle.loads(pickle.dumps(log)), copy.deepcopy(log)):
        assert all(found.identical(result) for found, result in zip(answers(each), expected, strict=True))
