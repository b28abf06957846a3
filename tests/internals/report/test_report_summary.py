import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from fdro_cvx._report.summary import action_shares, policy_lines, population_changes


def outcome(policy, nominal=None, worst=None, **columns):
    policy = np.asarray(policy, dtype=float)
    nominal = np.full(len(policy), 1 / len(policy)) if nominal is None else nominal
    variables = {
        "policy": (("context", "action"), policy),
        "nominal_context_probability": ("context", nominal),
        "context_probability": ("context", nominal if worst is None else worst),
        "context_loss": ((), float(worst is not None)),
        "q_value": (("context", "action"), policy),
    }
    coords = {name: ("context", values) for name, values in columns.items()}
    return xr.Dataset(variables, coords | {"action": ["mail", "call"]})


def test_changes_go_both_ways_with_the_largest_first():
    result = outcome([[1, 0]] * 4, worst=[0.55, 0.1, 0.15, 0.2], age=[np.nan, 20, 30, 40], sex=list("ffmm"))
    changes = population_changes(result)
    assert changes[0] == ("age", "(missing)", 0.25, 0.55)
    assert {change[:2] for change in changes[1:]} == {("sex", "f"), ("sex", "m"), ("age", "20")}
    assert [change.level for change in population_changes(result, most=1)] == ["(missing)"]
    assert population_changes(outcome([[1, 0]] * 2, sex=list("fm"))) == []
    assert population_changes(result.assign(context_loss=1e-12)) == []


def test_rows_leave_out_columns_that_make_no_difference():
    result = outcome([[1, 0], [1, 0], [0.25, 0.75], [0.25, 0.75]], age=[1, 2, 1, 2], sex=list("ffmm"))
    assert policy_lines(result) == ["If sex is f: mail.", "If sex is m: call (75%) or mail (25%), at random."]
    assert action_shares(result) == pytest.approx({"mail": 0.625, "call": 0.375})


def test_contexts_without_columns():
    assert policy_lines(outcome(np.eye(2))) == ["If context is 0: mail.", "If context is 1: call."]
    assert policy_lines(outcome([[0, 1]])) == ["Everybody gets call."]


def test_a_large_policy_says_who_gets_what():
    age = np.arange(20, 60)
    result = outcome(np.column_stack([age >= 30, age < 30]), noise=age % 3, age=age)
    assert policy_lines(result)[1] == (
        "call goes to 25% of people: to 100% of those whose age is 20 to 29, and to 0% of those whose age is 30 to 39."
    )


def test_summaries_load_no_matplotlib():
    code = "import sys, fdro_cvx._report.summary; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
