import datetime
from itertools import cycle

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._data.reading.read import read_table

COLUMNS = {
    "nullable integers": pd.array([1, 5, None], dtype="Int64"),
    "nullable floats": pd.array([0.1, 0.5, None], dtype="Float32"),
    "booleans": [True, False, False],
    "nullable booleans": pd.array([True, False, None], dtype="boolean"),
    "nullable text": pd.array(["Zürich", "NA", None], dtype="string"),
    "postcodes": ["02134", "10001", None],
    "dates": [datetime.date(2024, 1, 5), datetime.date(2024, 3, 1), None],
    "moments": pd.to_datetime(["2024-01-05 10:00:00.000000001", "2024-03-01 00:00:00.5", None]),
    "zoned moments": pd.to_datetime(["2024-01-05", "2024-07-01", None]).tz_localize("America/New_York"),
    "bands": pd.cut([1, 7, 99], [0, 5, 10]),
    "coded labels": pd.Categorical([3, 10, None]),
}
CLASSES = {"softmax": fd.Softmax(restarts=1), "table": fd.Table()}


# Each class meets all kinds of column in one log, and every other kind alone.
@pytest.mark.parametrize(
    ("kind", "policy_class"), [*zip(COLUMNS, cycle(CLASSES)), *(("all", name) for name in CLASSES)]
)
def test_a_saved_fit_predicts_the_same(kind, policy_class, tmp_path):
    people = pd.DataFrame(COLUMNS if kind == "all" else {"x": COLUMNS[kind]})
    frame = people.iloc[[0, 0, 1, 1, 2, 2]].assign(a=["p", "q"] * 3, r=[1, 0, 0, 1, 0, 1], n=100)
    log = fd.BanditLog(frame, context=list(people), action="a", reward="r", count="n")
    fit = fd.learn_policy(log, CLASSES[policy_class], context_set=fd.KLBall(0.01), reward_set=fd.KLBall(0))
    expected = fd.action_probabilities(fit, people)
    assert expected.idxmax("action").values.tolist() == ["p", "q", "q"]

    fd.save(fit, tmp_path / "fit.nc")
    loaded = fd.load(tmp_path / "fit.nc")
    people.assign(name=list("abc")).to_csv(tmp_path / "people.csv", index=False)
    for rows in (
        people,
        read_table(tmp_path / "people.csv"),
        read_table(tmp_path / "people.csv", as_text=True),
    ):
        np.testing.assert_allclose(fd.action_probabilities(loaded, rows), expected, atol=1e-7)
