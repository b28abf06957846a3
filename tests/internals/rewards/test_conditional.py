"""The built-in conditional model, against generators whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fdro_cvx as fd
from fdro_cvx._data.contexts import Contexts
from fdro_cvx._rewards.conditional import fit_conditional
from fdro_cvx.datasets import Simulation


def fitted(frame, rows=None, **roles):
    context = [name for name in frame if name not in ("a", "r", *roles.values())]
    log = fd.BanditLog(frame, context=context, action="a", reward="r", **roles)
    taken = log._data.rows if rows is None else log._data.rows.take(rows)
    return fit_conditional(taken, log._data.contexts, len(log._data.actions)), log


def by_row(frame, rows=None, **roles):
    """Outcomes and probabilities (row, action, atom), checked to be a distribution in the logged range."""
    model, log = fitted(frame, rows, **roles)
    outcomes, probability = model.predict(log._data.contexts)
    assert probability.shape == (log._data.contexts.size, len(log._data.actions), model.atoms)
    assert model.atoms <= 32
    assert probability.min() >= 0
    np.testing.assert_allclose(probability.sum(axis=-1), 1, atol=1e-12)
    assert frame.r.min() <= outcomes.min() <= outcomes.max() <= frame.r.max()
    return np.broadcast_to(outcomes, probability.shape)[log._data.rows.context], probability[
        log._data.rows.context
    ]


def moments(frame, rows=None, **roles):
    outcomes, probability = by_row(frame, rows, **roles)
    mean = (outcomes * probability).sum(axis=-1)
    second, third = (((outcomes - mean[..., None]) ** power * probability).sum(axis=-1) for power in (2, 3))
    return mean, np.sqrt(second), third


def uniform(rows, seed=0, actions=2):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.random((rows, 3)), columns=["x", "y", "z"])
    return frame.assign(a=np.arange(rows) % actions), random


def rms(error):
    return np.sqrt(np.mean(np.square(error)))


REWARDS = {
    "binary": lambda mean, random: 3.0 + 2 * (random.random(len(mean)) < mean),
    "stars": lambda mean, random: 1.0 + random.binomial(4, mean),
    "continuous": lambda mean, random: random.normal(mean, 0.2),
    "revenue": lambda mean, random: (random.random(len(mean)) < mean) * random.lognormal(size=len(mean)),
}


@pytest.mark.parametrize("rewards", ["bernoulli", "gaussian"])
def test_q_on_the_simulation_is_within_the_promised_error(rewards):
    simulation = Simulation(rewards)
    log = simulation.log(20_000)
    contexts = log._data.contexts.take(slice(None, None, 10))
    outcomes, probability = fit_conditional(log._data.rows, log._data.contexts, 4).predict(contexts)
    values = np.broadcast_to(outcomes, probability.shape)
    for radius in (0.001, 0.1):
        q = fd.worst_case(values, fd.KLBall(radius), nominal=probability).value.values
        assert rms(q - simulation.q_value(contexts.frame(), reward_radius=radius).values) < 0.04


def test_it_finds_a_curve_and_an_interaction_that_differ_by_action():
    frame, random = uniform(6000)
    truth = np.column_stack([np.sin(7 * frame.x), 8 * (frame.y - 0.5) * (frame.z - 0.5)])
    mean = moments(frame.assign(r=random.normal(truth[frame.index, frame.a], 0.5)))[0]
    assert rms(mean - truth) < 0.1 * truth.std()


def test_it_finds_a_three_way_step_that_no_pair_of_columns_explains():
    frame, random = uniform(8000)
    truth = 0.1 + 0.8 * ((frame.x > 0.4) & (frame.y > 0.4) & (frame.z > 0.4)).to_numpy()
    mean = moments(frame.assign(r=1.0 * (random.random(len(frame)) < truth)))[0]
    assert rms(mean - truth[:, None]) < 0.2 * truth.std()


def test_it_reads_no_pattern_into_noise():
    frame, random = uniform(5000)
    assert moments(frame.assign(r=random.normal(size=len(frame))))[0].std() < 0.05


def test_spread_and_skew_follow_the_context():
    frame, random = uniform(10_000)
    spread, side = (0.2 + frame.x).to_numpy(), np.sign(frame.y - 0.5).to_numpy()
    mean, found, third = moments(frame.assign(r=spread * side * (random.exponential(size=len(frame)) - 1)))
    assert rms(mean) < 0.05
    assert rms(found / spread[:, None] - 1) < 0.1
    assert np.median(side[:, None] * third / found**3) == pytest.approx(2, abs=0.4)


def test_little_noise_is_not_drowned_by_the_atoms():
    frame, random = uniform(2000)
    spread = moments(frame.assign(r=random.normal(100 * frame.x, 0.1)))[1]
    assert np.median(spread) == pytest.approx(0.1, rel=0.1)


def test_revenue_keeps_its_atom_at_zero():
    frame, random = uniform(8000)
    chance = expit(3 * frame.x - 2).to_numpy()
    outcomes, probability = by_row(frame.assign(r=REWARDS["revenue"](chance, random)))
    assert rms((probability * (outcomes == 0)).sum(axis=-1) - (1 - chance[:, None])) < 0.06


def test_few_rewards_keep_their_values_and_chances():
    frame, random = uniform(8000)
    chance = (0.2 + 0.6 * frame.x).to_numpy()
    outcomes, probability = by_row(frame.assign(r=REWARDS["stars"](chance, random)))
    assert outcomes[0, 0].tolist() == [1, 2, 3, 4, 5]
    assert rms(probability[:, :, 0] - (1 - chance[:, None]) ** 4) < 0.02


@pytest.mark.parametrize("kind", REWARDS)
def test_counts_are_repeated_rows_in_any_order(kind):
    frame, random = uniform(600)
    frame = frame.assign(r=REWARDS[kind]((frame.x > 0.5) * 0.6 + 0.2, random), n=random.integers(1, 14, 600))
    repeated = frame.loc[frame.index.repeat(frame.n)].drop(columns="n").sample(frac=1, random_state=0)
    (one, log), (other, _) = fitted(frame, count="n"), fitted(repeated)
    for counted, listed in zip(
        one.predict(log._data.contexts), other.predict(log._data.contexts), strict=True
    ):
        np.testing.assert_array_equal(counted, listed)


def test_weights_move_the_mean_and_their_unit_does_not():
    frame, random = uniform(4000)
    frame = frame.assign(r=1.0 * (random.random(4000) < 0.5))
    mean = moments(frame.assign(w=1 + 2 * frame.r), weight="w")[0]
    assert mean.mean() == pytest.approx(0.75, abs=0.02)
    np.testing.assert_allclose(
        moments(frame.assign(w=1e4 * (1 + 2 * frame.r)), weight="w")[0], mean, atol=1e-9
    )


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_it_follows_the_units_of_rewards_and_columns(scale):
    frame, random = uniform(1000)
    frame = frame.assign(r=random.normal(frame.x, 0.2))
    scaled = frame.assign(r=scale * (frame.r + 5), x=frame.x / scale)
    np.testing.assert_allclose(moments(scaled)[0] / scale - 5, moments(frame)[0], atol=1e-6)


def test_a_gap_is_informative():
    frame, random = uniform(3000)
    truth = np.where(frame.z < 0.3, 2.0, frame.x)
    mean = moments(
        frame.assign(x=frame.x.mask(frame.z < 0.3), r=random.normal(truth, 0.3)).drop(columns="z")
    )[0]
    assert rms(mean - truth[:, None]) < 0.05


def test_many_labels_are_shrunk_and_a_new_one_is_pooled():
    frame, random = uniform(6000)
    level, effect = random.integers(300, size=6000), random.normal(size=300)
    frame = frame.assign(shop=[f"s{each}" for each in level], r=random.normal(effect[level], 1))
    # Twenty rows to a level leave an error of 1/√21.
    assert rms(moments(frame)[0] - effect[level, None]) < 0.26
    model, log = fitted(frame)
    new = Contexts.like(frame[:5].assign(shop="new", x=np.nan), log.context, log._data.contexts.numeric)
    outcomes, probability = model.predict(new)
    np.testing.assert_allclose((outcomes * probability).sum(axis=-1), frame.r.mean(), atol=0.15)


def test_without_context_each_action_gets_its_own_distribution():
    frame, random = uniform(6000)
    frame = frame[["a"]].assign(r=random.normal(frame.a, 1 + 2 * frame.a))
    mean, spread, _ = moments(frame)
    np.testing.assert_allclose(mean[0], frame.groupby("a").r.mean(), atol=0.02)
    np.testing.assert_allclose(spread[0], frame.groupby("a").r.std(), rtol=0.03)


def test_rare_clicks_keep_their_rate():
    frame, _ = uniform(10_000, actions=20)
    mean = moments(frame.assign(r=1.0 * (frame.index % 1999 == 7)))[0]
    assert mean.mean() == pytest.approx(5 / 10_000, rel=0.2)
    assert 0 < mean.min() < mean.max() < 0.005


@pytest.mark.parametrize("kind", ["binary", "continuous"])
def test_an_action_without_rows_gets_what_the_others_share(kind):
    frame, random = uniform(3000, actions=3)
    frame = frame.assign(r=REWARDS[kind](0.1 + 0.8 * frame.x, random))
    mean = moments(frame, (frame.a < 2).to_numpy())[0]
    truth = (0.1 + 0.8 * frame.x).to_numpy()[:, None]
    error = mean - (3 + 2 * truth if kind == "binary" else truth)
    assert rms(error[:, 2]) <= rms(error[:, :2])


@pytest.mark.parametrize(
    "reward", [lambda f: 7.0, lambda f: f.x, lambda f: 1.0 * f.a, lambda f: f.a % 3 * 2.0]
)
def test_rewards_without_noise_are_reproduced(reward):
    frame, _ = uniform(900, actions=3)
    frame = frame.assign(r=reward(frame))
    assert rms(moments(frame)[0][frame.index, frame.a] - frame.r) < 0.01


@pytest.mark.parametrize("rows", [1, 2, 3, 7, 40, 250])
@pytest.mark.parametrize("kind", REWARDS)
def test_tiny_and_awkward_logs_give_distributions(rows, kind):
    frame, random = uniform(rows, seed=rows)
    frame = frame.assign(
        y=frame.y.mask(frame.y < 0.5),
        z=4.0,
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(99, size=rows), "D"),
        kind=random.choice(["p", "q", "r"], rows),
        w=random.lognormal(0, 3, rows),
        r=REWARDS[kind](frame.x, random),
    )
    assert np.isfinite(moments(frame)).all()
    assert np.isfinite(moments(frame, weight="w")).all()


def test_on_held_out_voters_it_beats_the_means_of_cells_and_of_actions(public_data):
    columns = ["sex", "yob", "p2002", "p2004"]
    log = fd.read_log(
        public_data("ggl2008_voting.csv.xz"), context=columns, action="treatment", reward="voted"
    )
    held = np.random.default_rng(0).random(len(log)) < 0.5
    train, test = log._data.rows.take(~held), log._data.rows.take(held)
    chance = fit_conditional(train, log._data.contexts, 5).predict(log._data.contexts)[1][
        test.context, test.action, 1
    ]
    cells = pd.Series(train.reward).groupby(train.pair(5)).mean().reindex(test.pair(5)).fillna(0.3).to_numpy()
    actions = pd.Series(train.reward).groupby(train.action).mean().to_numpy()[test.action]
    assert rms(chance - test.reward) < min(rms(cells - test.reward), rms(actions - test.reward))
