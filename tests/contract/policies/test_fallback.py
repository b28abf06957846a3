"""Rows that a policy cannot decide are named, or get a fallback action."""

import io
from pathlib import Path

import pandas as pd
import pytest

import fdro_cvx as fd

SHIFT = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
PEOPLE = pd.DataFrame(
    {"area": ["a", "z", "b", "a"], "age": [20, 20, 60, None]}, index=["ann", "bo", "cy", "di"]
)


def learn(kind, mail_works):
    rows = [(area, age, sent, 9) for area in "ab" for age in (20, 60) for sent in ("call", "mail")]
    frame = pd.DataFrame(rows, columns=["area", "age", "sent", "n"])
    frame["voted"] = frame.eval(mail_works) == (frame.sent == "mail")
    log = fd.BanditLog(frame, context=["area", "age"], action="sent", reward="voted", count="n")
    return fd.learn_policy(log, kind, **SHIFT)


@pytest.mark.parametrize("kind", [fd.Table(), fd.Tree(), fd.Softmax(restarts=1)])
def test_the_rows_are_named_or_get_the_fallback(kind):
    fit = learn(kind, "area == 'a' and age < 40")
    with pytest.raises(ValueError, match=r"cannot decide 2 rows \('bo', 'di'\).*fallback"):
        fd.action_probabilities(fit, PEOPLE)
    found = fd.action_probabilities(fit, PEOPLE, fallback="mail")
    assert found.is_fallback.values.tolist() == [False, True, False, True]
    assert found.sel(row=["bo", "di"]).values.tolist() == [[0, 1], [0, 1]]
    assert (found.sel(row=["ann", "cy"]).values == fd.action_probabilities(fit, PEOPLE[::2]).values).all()
    with pytest.raises(ValueError, match="fallback names the action 'male'"):
        fd.action_probabilities(fit, PEOPLE[:1], fallback="male")


def test_a_tree_decides_a_row_whose_new_value_it_does_not_ask_about():
    fit = learn(fd.Tree(), "area == 'a' and age < 40")
    people = pd.DataFrame({"area": ["b", "z"], "age": [None, 60]})
    # Whichever question comes first settles one of the two rows.
    assert fd.action_probabilities(fit, people, fallback="mail").is_fallback.sum() == 1


def test_the_command_names_the_rows_of_the_file(fdro):
    fd.save(learn(fd.Tree(), "area == 'a'"), "fit.nc")
    Path("rows.csv").write_text("id,area\n1,a\n\n2,z\n3,b\n4,y\n")
    assert "cannot decide 2 rows (4, 6)" in fdro("predict", "fit.nc", "rows.csv", status=2).err
    printed = fdro("predict", "fit.nc", "rows.csv", "--fallback", "call", "--seed", 0)
    assert "'call' went to 2 rows (4, 6)" in printed.err
    written = pd.read_csv(io.StringIO(printed.out))
    assert written.action.tolist() == ["mail", "call", "call", "call"]
    assert written.is_fallback.tolist() == [False, True, False, True]
