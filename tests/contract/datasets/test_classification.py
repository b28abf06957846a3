import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx.datasets import ClassificationBandit, load_scene, load_voting


@pytest.fixture
def animals():
    frame = pd.DataFrame({"legs": [2, 4, 4, 4] * 2000, "animal": ["hen", "cow", "cow", "pig"] * 2000})
    return frame.set_axis(frame.index[::-1])


def test_a_drawn_action_earns_one_when_it_is_the_label(animals):
    chances = {"hen": 0.3, "pig": 0.5, "cow": 0.2}
    frame = ClassificationBandit(animals, context="legs", label="animal", logging_policy=chances).sample()
    assert (frame.reward == (frame.action == animals.animal)).all()
    assert frame.groupby("action").propensity.first().to_dict() == {"cow": 0.2, "hen": 0.3, "pig": 0.5}
    np.testing.assert_allclose(frame.groupby("action").size() / len(frame), [0.2, 0.3, 0.5], atol=0.02)


def test_the_true_value_is_the_accuracy(animals):
    bandit = ClassificationBandit(animals, context=["legs"], label="animal")
    fit = fd.learn_policy(bandit.log(), fd.Table(), context_set=fd.KLBall(0), reward_set=fd.KLBall(0))
    assert bandit.true_value(fit) == pytest.approx(0.75, abs=1e-6)
    assert bandit.true_value("logging") == pytest.approx(1 / 3)


def test_a_row_may_have_several_labels():
    frame = pd.DataFrame({"x": [1, 2], "sea": [1, 1], "hill": [True, False]})
    bandit = ClassificationBandit(frame, context=["x"], label=["sea", "hill"])
    assert bandit.true_value(lambda rows: np.where(rows.x == 1, "hill", "sea")) == 1
    assert (bandit.true_value("sea"), bandit.true_value("hill")) == (1, 0.5)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, {"label": "animl"}, "Did you mean 'animal'"),
        ({}, {"label": ["animal"]}, "must hold 0 or 1"),
        ({}, {"context": ["animal"]}, "is a label"),
        ({}, {"logging_policy": {"hen": 1}}, "must name each of the classes 'cow', 'hen', 'pig'"),
        ({}, {"logging_policy": {"hen": 1, "cow": 1, "pig": 1}}, "that sum to 1"),
        ({"animal": None}, {}, "has no class in row"),
        ({"reward": 1}, {"context": ["reward"]}, "Rename"),
    ],
)
def test_bad_input_is_explained(animals, change, arguments, message):
    with pytest.raises(ValueError, match=message):
        ClassificationBandit(
            animals.assign(**change), **{"context": ["legs"], "label": "animal", **arguments}
        )


@pytest.mark.parametrize("load", [load_scene, load_voting])
def test_the_wrong_file_is_refused(load, animals, tmp_path):
    animals.to_csv(tmp_path / "animals.csv")
    with pytest.raises(ValueError, match="has no column"):
        load(tmp_path / "animals.csv")


def test_scene_has_the_sizes_and_mixes_of_table_1(public_data):
    train, test = (part.sample() for part in load_scene(public_data("scene.csv.xz")))
    assert (len(train), len(test)) == (1597, 810)
    assert (round(train.group.mean(), 2), round(test.group.mean(), 2)) == (0.3, 0.85)
    assert not set(train.index) & set(test.index)
    assert list(train) == ["group", "x1", "x2", "x3", "action", "reward", "propensity"]


def test_voting_has_the_sizes_and_propensities_of_table_1(public_data, contents):
    train, test = load_voting(public_data("ggl2008_voting.csv.xz"))
    assert (len(train), len(test)) == (43_994, 12_006)
    assert dict(zip(contents(train).actions, contents(train).costs, strict=True))["Control"] == 0
    assert contents(train).costs.sum() == pytest.approx(4 * 0.09)
    shares = np.bincount(contents(train).action_codes) / len(train)
    np.testing.assert_allclose(shares[contents(train).action_codes], contents(train).propensities, atol=0.005)
