import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fdro_cvx as fd


def frame(**changes):
    columns = {"area": ["b", "a", "b", "a"], "arm": ["x", "y", "y", "x"], "r": [1.0, 2.0, 3.0, 4.0]}
    return pd.DataFrame(columns | changes, index=[10, 11, 12, 13])


def log_of(data, **roles):
    return fd.BanditLog(data, **{"context": ["area"], "action": "arm", "reward": "r"} | roles)


def long_frame(column, name="x"):
    return pd.DataFrame({name: column, "arm": np.arange(len(column)) % 2, "r": 1.0})


@pytest.mark.parametrize(
    ("data", "roles", "message"),
    [
        (frame(), {"reward": "rr"}, "no column 'rr'. Did you mean 'r'"),
        (frame(), {"categorical": ["aera"]}, "no column 'aera'. Did you mean 'area'"),
        (frame().iloc[:0], {}, "log is empty"),
        (frame(r=[1, None, None, 2]), {}, "2 rows with no reward in column 'r'; the first is row 11.*drop_m"),
        (frame(r=[None] * 4), {"drop_missing": True}, "log is empty.*Dropped 4 rows"),
        (frame(arm=["x", "y", " ", None]), {}, "2 rows with no action.*row 12"),
        (frame(r=[1, 2, -np.inf, 2]), {"drop_missing": True}, "finite rewards; row 12 holds -inf"),
        (frame(r=["yes", "no", "maybe", "no"]), {}, "yes or no.*row 12 holds 'maybe'"),
        (frame(r=["3", "4", "n", "1"]), {}, "must hold numbers; row 12 holds 'n'"),
        (frame(r=pd.date_range("2024", periods=4)), {}, "holds dates"),
        (frame(p=[1, 50, 1, 1]), {"propensity": "p"}, r"\(0, 1\]; row 11 holds 50.*divide by 100"),
        (frame(p=[1, 1, 0, 1]), {"propensity": "p"}, r"\(0, 1\]; row 12 holds 0"),
        (frame(p=[1, 1, None, 1]), {"propensity": "p"}, "1 row with no propensity"),
        (frame(n=[1, -1, 1, 1]), {"count": "n"}, "0 or more; row 11"),
        (frame(n=[1, 1.5, 1, 1]), {"count": "n"}, "whole numbers; row 11.*use weight"),
        (frame(n=[1, np.inf, 1, 1]), {"weight": "n"}, "finite weights"),
        (frame(n=0), {"weight": "n"}, "log is empty.*4 rows whose weight is zero"),
        (frame(h=[1, 1, None, 2]), {"cluster": "h"}, "1 row with no cluster"),
        (frame(), {"action_cost": {"z": 1}}, "action_cost names 'z'.*'x', 'y'"),
        (frame(), {"action_cost": {"x": np.nan}}, r"action_cost\['x'\] must be a finite"),
        (frame(), {"action_cost": {"x": 1, " x": 2}}, "'x' twice"),
        (frame(), {"context": ["ARM"]}, "both the action and a context"),
        (frame(), {"context": ["r"]}, "both the reward and a context"),
        (frame(), {"context": ["area", "Area"]}, "twice"),
        (frame(), {"weight": "r"}, "both the reward and the weight"),
        (frame(**{"area ": 1}), {}, "2 columns answer to the name 'area'"),
        (frame(area=[1, np.inf, 2, 3]), {}, "finite numbers; row 11"),
        (frame(area=["a", "A", "b", "b"]), {}, "'A' and 'a', which differ only in letter case.*categorical"),
        (frame(arm=["x", "X", "y", "y"]), {}, "'X' and 'x'.*--categorical arm"),
        (frame(area=[datetime.date(9999, 12, 31)] * 4), {}, "outside the years"),
    ],
)
def test_bad_input_is_named(data, roles, message):
    with pytest.raises(ValueError, match=message):
        log_of(data, **roles)


@pytest.mark.parametrize(
    ("data", "roles", "message"),
    [
        ("log.csv", {}, "use read_log"),
        (frame(), {"action": ["arm"]}, "action must be the name of one column"),
        (frame(), {"action_cost": [1, 2]}, "dict from actions to costs"),
        (frame(), {"higher_is_better": "False"}, "True or False"),
        (frame(area=[[1], [2], [3], [4]]), {}, "'area' holds lists"),
    ],
)
def test_wrong_types_are_named(data, roles, message):
    with pytest.raises(TypeError, match=message):
        log_of(data, **roles)


@pytest.mark.parametrize(
    "reward",
    [
        ["Yes", " no", "TRUE", "0"],
        [True, False, True, False],
        [True, "no", 1, 0.0],
        pd.array([True, False, True, False], dtype="boolean"),
        pd.array([1, 0, 1, 0], dtype="Int8"),
        pd.Categorical(["yes", "no", "yes", "no"], categories=["yes", "no", "unused"]),
        pd.Categorical([1, 0, 1, 0]),
        [decimal.Decimal(number) for number in "1010"],
    ],
)
def test_rewards_of_every_type_become_numbers(reward, contents):
    assert contents(log_of(frame(r=reward))).rewards.tolist() == [1, 0, 1, 0]


def test_an_index_saved_in_an_arrow_table_is_a_column(contents):
    assert contents(log_of(pa.Table.from_pandas(frame().set_index("area")))).column("area").tolist() == list(
        "baba"
    )


@pytest.mark.parametrize(
    ("name", "column"),
    [("user_id", np.arange(200)), ("hhId", np.arange(200) * 2 // 3), ("who", [f"u{n}" for n in range(200)])],
)
def test_an_id_is_refused_as_context_or_action(name, column, contents):
    data = long_frame(column, name)
    with pytest.raises(ValueError, match=f"'{name}' has .* in 200 rows, so it looks like an ID"):
        log_of(data, context=[name])
    with pytest.raises(ValueError, match=r"looks like an ID. The action"):
        log_of(data, context=[], action=name)
    assert "looks like an ID" in contents(log_of(data, context=[name], categorical=[name])).notes[0]
    assert contents(log_of(data.assign(n=30), context=[name], count="n")).notes == ()
