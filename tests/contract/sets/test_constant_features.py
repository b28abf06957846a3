"""A Moment whose feature is the same everywhere, which is how a misspelt level shows."""

import pytest

import fdro_cvx as fd

STILL = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}


@pytest.fixture
def log(trial):
    return fd.BanditLog(trial, context=["sex"], action="sent", reward="voted")


@pytest.mark.parametrize("ball", [fd.KLBall(0.1), fd.TotalVariationBall(0.1)])
@pytest.mark.parametrize("layer", STILL)
def test_a_misspelt_level_warns_or_is_named_as_the_cause(log, layer, ball):
    def evaluate(**bound):
        belief = fd.Moment(lambda s: s["sex"] == "F", **bound)
        return fd.evaluate_policy(log, "call", **STILL | {layer: ball & belief})

    with pytest.warns(fd.AccuracyWarning, match="is 0 everywhere"):
        assert "change nothing" in evaluate(upper=0.6).warnings
    with pytest.raises(fd.EmptySetError, match=r"is 0 everywhere.*spelling"):
        evaluate(lower=0.4)


def test_a_threshold_that_no_value_reaches_warns():
    with pytest.warns(fd.AccuracyWarning, match="is 1 everywhere"):
        fd.worst_case([1, 2, 3], fd.KLBall(0.1) & fd.Moment(lambda s: s.value < 10, lower=0.5))


def test_it_is_natural_on_certain_rewards_and_within_a_pair(trial, log):
    certain = fd.BanditLog(trial.assign(voted=1), context=["sex"], action="sent", reward="voted")
    for data, feature in [(certain, "value"), (log, lambda s: s.value * (s["sex"] == "f"))]:
        sets = STILL | {"reward_set": fd.KLBall(0.01) & fd.Moment(feature, upper=1)}
        assert "everywhere" not in fd.evaluate_policy(data, "call", **sets).attrs.get("warnings", "")


@pytest.mark.parametrize("belief", [["--share", "sex=f=0.5:"], ["--mean", "one=:2"]])
def test_a_command_warns_too(fdro, trial, belief):
    trial.assign(sex="f", one=1).to_csv("log.csv", index=False)
    line = "evaluate log.csv --context sex,age,one --action sent --reward voted --policy call"
    assert (
        "is 1 everywhere" in fdro(*line.split(), "--context-radius", 0.1, "--reward-radius", 0, *belief).err
    )
