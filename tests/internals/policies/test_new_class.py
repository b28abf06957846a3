"""A policy class that the package has never heard of works everywhere, with nothing but its own two classes."""

import subprocess
import sys
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._policies.rule import PolicyClass, Rule

SHIFT = {"context_set": fd.KLBall(0.05), "reward_set": fd.KLBall(0.001)}


@dataclass(frozen=True)
class Threshold(PolicyClass):
    """One action up to a value of one numeric column, and another above it."""

    def _learn(self, objective, constraints, random):
        if constraints:
            raise ValueError("A Threshold takes no constraints.")
        contexts = self._visible(objective)
        ((column, values),) = contexts.columns.items()
        actions = np.eye(len(objective.layout.actions))
        cuts = np.unique(values)[:-1] + np.diff(np.unique(values)) / 2
        rules = [
            ThresholdRule(column, cut, np.array(sides)) for cut in cuts for sides in product(actions, actions)
        ]
        return max(rules, key=lambda rule: objective(rule.probabilities(contexts))[0])


class ThresholdRule(Rule, name="threshold"):
    long_names: ClassVar = {"cut": "largest value on the low side", "choice": "probability on each side"}

    def __init__(self, column, cut, choice):
        self.columns, self.cut, self.choice = [column], cut, choice

    def probabilities(self, contexts):
        return self.choice[(contexts.columns[self.columns[0]] > self.cut).astype(int)]

    def parameters(self):
        return {"cut": ((), self.cut), "choice": (("side", "action"), self.choice)}

    def coords(self):
        return {"side": ["low", "high"], "cut_column": self.columns[0]}

    def in_words(self):
        return f"The action changes where {self.columns[0]} passes {self.cut:g}."

    @classmethod
    def from_fit(cls, fit):
        return cls(fit["cut_column"].item(), fit["cut"].item(), fit["choice"].values)


def make_log(frame, context=("sex", "age")):
    return fd.BanditLog(frame, context=list(context), action="sent", reward="voted")


def test_it_is_learned_validated_saved_applied_and_reported(trial, tmp_path):
    log = make_log(trial)
    fit = fd.learn_policy(log, Threshold("age"), **SHIFT)
    best = fd.evaluate_policy(log, lambda frame: np.where(frame.age > 30, "call", "mail"), **SHIFT)
    assert fit.value.item() == pytest.approx(best.value.item(), abs=1e-12)
    assert fit.cut.attrs["long_name"] == "largest value on the low side"

    held_out = fd.cross_validate(log, Threshold("age"), **SHIFT)
    assert held_out.lower < best.value < held_out.upper < held_out.lower + 0.1
    assert held_out.advantage_lower > 0

    fd.save(fit, tmp_path / "fit.nc")
    loaded = fd.load(tmp_path / "fit.nc")
    assert loaded.identical(fit)
    # The log holds neither age, so a lookup table would refuse them.
    found = fd.action_probabilities(loaded, pd.DataFrame({"age": [29, 31]}))
    assert found.idxmax("action").values.tolist() == ["mail", "call"]

    fd.write_report(loaded, page := tmp_path / "report.html", held_out=held_out)
    assert "The action changes where age passes 30." in page.read_text("utf-8")
    fd.write_report(fd.evaluate_policy(log, loaded, **SHIFT), page)
    assert "If the policy was learned from these same rows" in page.read_text("utf-8")


def test_it_serves_a_sweep_and_a_baseline(trial):
    log = make_log(trial)
    sweep = fd.learn_policy(log, Threshold("age"), context_set=fd.KLBall([0, 0.05]), reward_set=fd.KLBall(0))
    assert sweep.cut.values.tolist() == [30, 30]
    fit = fd.baselines.learn_policy(log, Threshold("age"), method=fd.baselines.ImportanceSampling())
    assert fit.choice.idxmax("action").values.tolist() == ["mail", "call"]
    assert fit.choice.attrs["long_name"] == "probability on each side"


@pytest.mark.parametrize("name", ["cut", "side", "cut_column"])
def test_its_names_are_reserved_only_in_its_own_fits(trial, name):
    frame = trial.rename(columns={"age": name, "sex": f"{name}_"})
    log = make_log(frame, [name, f"{name}_"])
    fit = fd.learn_policy(log, Threshold(name), **SHIFT)
    assert set(fit[f"{name}__"].values) == {20, 40, 60}
    assert set(fit[f"{name}_"].values) == {"f", "m"}
    evaluated = fd.evaluate_policy(log, fit, **SHIFT)
    assert set(evaluated[name].values) == {20, 40, 60}
    assert evaluated.value == fit.value == fd.evaluate_policy(log, fit.policy, **SHIFT).value


def test_the_released_names_are_reserved_in_every_result_and_no_others_are(trial):
    released = ["rules", "optimality_gap", "softmax_feature", "fold_size", "budget"]
    others = ["site", "period", "fold", "violation"]
    log = make_log(trial.assign(**dict.fromkeys(released + others, "same")), released + others)
    coords = fd.evaluate_policy(log, "mail", **SHIFT).coords
    assert set(coords) == {"context", "action", *(f"{name}_" for name in released), *others}


def test_an_edited_or_incomplete_fit_is_refused(trial):
    fit = fd.learn_policy(make_log(trial), Threshold("age"), **SHIFT)
    with pytest.raises(ValueError, match="one of them was edited"):
        fd.action_probabilities(fit.assign(cut=50), trial)
    with pytest.raises(ValueError, match="lacks a parameter of its threshold rule"):
        fd.action_probabilities(fit.drop_vars("cut"), trial)


def test_a_name_cannot_be_registered_twice():
    fd.Tree()
    with pytest.raises(TypeError, match="'tree' is taken"):
        type("Other", (Rule,), {}, name="tree")


def test_a_new_program_finds_the_packages_rules_and_refuses_this_one(trial, tmp_path):
    log = make_log(trial)
    for policy_class in (fd.Softmax("age", restarts=1), fd.Table("age"), fd.Tree("age"), Threshold("age")):
        fd.save(fd.learn_policy(log, policy_class, **SHIFT), tmp_path / f"{type(policy_class).__name__}.nc")
    code = (
        "import fdro_cvx as fd, pandas as pd\n"
        "for name in ('Softmax', 'Table', 'Tree', 'Threshold'):\n"
        "    print(fd.action_probabilities(fd.load(f'{name}.nc'), pd.DataFrame({'age': [20]})).idxmax('action').item())"
    )
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert run.stdout.split() == ["mail"] * 3
    assert "ValueError: This fit holds a rule of the kind 'threshold'" in run.stderr
