"""Sums that are gathered by code equal those of the written-out indicators."""

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._core import limits
from fdro_cvx._data.contexts import Contexts
from fdro_cvx._data.encoding import Encoder
from fdro_cvx._policies.tree.answers import Answers
from fdro_cvx._policies.tree.splits import BinnedColumn


def test_features_act_as_the_matrix_of_indicators_and_numbers():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"town": random.choice(list("abcde"), 40), "x": random.choice([-1, 1, np.nan], 40)})
    frame["sex"] = random.choice(["f", "m"], 40)
    contexts = Contexts.like(frame, frame.columns, ["x"])
    encoder = Encoder.fit(contexts, np.ones(40))
    x = ((frame.x - frame.x.mean()) / frame.x.std(ddof=0)).fillna(0)
    written = [
        x if feature.scale else frame[feature.column].astype(object).fillna("(missing)") == feature.level
        for feature in encoder.features
    ]
    matrix = np.column_stack([np.ones(40), *written])
    features = encoder.encode(contexts).with_intercept()
    weights, table = random.normal(size=(3, 10)), random.normal(size=(3, 40))
    np.testing.assert_allclose(features.dense(), matrix)
    np.testing.assert_allclose(features.sparse().toarray(), matrix)
    np.testing.assert_allclose(features.scores(weights), weights @ matrix.T)
    np.testing.assert_allclose(features.sums(table), table @ matrix)
    np.testing.assert_allclose(features.squared_norms(), (matrix**2).sum(axis=1))


@pytest.mark.parametrize("sizes", [[2], [2, 3, 2, 12, 5], [2000, 3, 1500]])
def test_sums_over_two_splits_need_few_bins_however_many_the_labels(sizes):
    random = np.random.default_rng(0)
    columns = [BinnedColumn("", random.integers(size, size=500, dtype=np.int32), size) for size in sizes]
    masks = {column: random.random((min(column.size, 30), column.size)) < 0.5 for column in columns}
    rows, table = np.arange(0, 500, 2), random.normal(size=(500, 3))
    yes = np.vstack([np.ones(250), *(each[:, column.code[rows]] for column, each in masks.items())])
    answers = Answers(masks, rows)
    np.testing.assert_allclose(answers.both_yes(table), (table[rows].T[:, None] * yes) @ yes.T, atol=1e-10)
    assert len(answers.member) < 10 * len(yes)


@pytest.mark.parametrize(("limit", "needed"), [("SOFTMAX_WEIGHTS", 12), ("FEATURE_ENTRIES", 10)])
def test_a_softmax_past_a_limit_is_refused(monkeypatch, limit, needed):
    frame = pd.DataFrame({"town": list("abcde") * 2, "x": 1.0, "a": [0] * 5 + [1] * 5, "r": 1.0, "n": 30})
    log = fd.BanditLog(frame, context=["town", "x"], action="a", reward="r", count="n")
    monkeypatch.setattr(limits, limit, needed - 1)
    with pytest.raises(ValueError, match=rf"needs {needed} .* Softmax\(columns="):
        fd.learn_policy(log, fd.Softmax(), context_set=fd.KLBall(0), reward_set=fd.KLBall(0))
