import io
import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import fdro_cvx as fd
from fdro_cvx import plots

plt.switch_backend("agg")

SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0)}
ODD = ["$x^$", "_hidden", "a very long label " * 10 + "one"]


@pytest.fixture(autouse=True)
def close_figures():
    # Another file's test may have left a figure open, and some tests here count them.
    plt.close("all")
    yield
    plt.close("all")


def table(q, weight=1.0, actions=None, **columns):
    """A reward table in which each pair has one sure reward."""
    q = np.asarray(q, dtype=float)
    variables = {
        "reward": (("context", "action", "outcome"), q[..., None]),
        "nominal_reward_probability": ("outcome", [1.0]),
        "nominal_context_probability": ("context", np.broadcast_to(weight, len(q))),
    }
    coords = {name: ("context", values) for name, values in columns.items()}
    return xr.Dataset(variables, coords | {"action": actions or list(range(q.shape[1]))})


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def keys(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def widths(ax):
    return np.array([[bar.get_width() for bar in bars] for bars in ax.containers])


def assert_legible(ax):
    """Everything lies in the figure, rows do not overlap, and the labels leave room for the data."""
    figure = ax.figure
    figure.savefig(io.BytesIO())
    used, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(used.x0, used.y0, width - used.x1, height - used.y1) > -0.02
    for labels in (ax.get_yticklabels(), ax.get_xticklabels()):
        boxes = [label.get_window_extent().padded(-1.5) for label in labels]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert ax.get_position().width > 0.45


@pytest.fixture(scope="module")
def small():
    data = table([[1, 0], [0, 2], [3, 0]], [2, 3, 5], ["x", "y"], area=list("aab"), age=[20, 30, 30])
    return fd.evaluate_policy(data, lambda frame: ["x", "y", "x"], **SHIFT)


def test_distribution_sums_the_contexts_of_each_level(small):
    ax, worst = plots.distribution_shift(small, "age"), small.context_probability.values
    assert rows(ax) == ["20", "30"]
    np.testing.assert_allclose(widths(ax), [[0.2, 0.8], [worst[0], 1 - worst[0]]])
    assert rows(plots.distribution_shift(small)) == ["a · 20", "a · 30", "b · 30"]


def test_q_and_policy_are_weighted_means(small):
    np.testing.assert_allclose(plots.q_values(small, "area").images[0].get_array(), [[0.4, 1.2], [3, 0]])
    ax = plots.policy(small, "area")
    np.testing.assert_allclose(widths(ax), [[0.4, 1], [0.6, 0]])
    assert keys(ax) == ["x", "y"]


def test_distribution_of_a_series_and_of_one_pair():
    result = fd.worst_case(pd.Series({"b": 0.0, "a": 1.0}), fd.TotalVariationBall(0.2))
    ax = plots.distribution_shift(result)
    assert rows(ax) == ["b", "a"]
    np.testing.assert_allclose(widths(ax), [[0.5, 0.5], [0.7, 0.3]])
    frame = pd.DataFrame({"sent": list("aabbb"), "spent": [0, 5, 1, 2, 3]})
    log = fd.BanditLog(frame, context=[], action="sent", reward="spent")
    pair = fd.worst_rewards(log, reward_set=fd.RatioBound(upper=1.5)).sel(context=0, action="a")
    ax = plots.distribution_shift(pair)
    shown = dict(zip(rows(ax), widths(ax)[1], strict=True))
    assert (shown["0"], shown["5"]) == pytest.approx((0.75, 0.25))


@pytest.mark.parametrize(
    ("plot", "by"), [(plots.distribution_shift, "name"), (plots.q_values, None), (plots.policy, "name")]
)
def test_many_contexts_and_actions_stay_legible(plot, by):
    random = np.random.default_rng(0)
    age, names = random.uniform(18, 90, 3000), [f"{ODD[2]} {index}" for index in range(3000)]
    q = -np.abs(age[:, None] - np.linspace(18, 90, 40))
    q += age[:, None] / 10
    data = table(q, noise=random.normal(size=3000), age=age, name=names)
    ax = plot(fd.evaluate_policy(data, lambda frame: q.argmax(axis=1), **SHIFT), by)
    assert ax.get_ylabel() == (by or "age")
    assert len(set(rows(ax))) == (16 if by else 10)
    if plot is not plots.q_values:
        np.testing.assert_allclose(widths(ax).sum(axis=int(plot is plots.distribution_shift)), 1)
    assert_legible(ax)


def test_many_unlabelled_atoms_are_grouped():
    ax = plots.distribution_shift(fd.worst_case(np.arange(3000.0), fd.KLBall(0.1)))
    nominal, worst = widths(ax)
    assert len(nominal) == 10
    assert (np.diff(worst / nominal) > 0).all()


@pytest.mark.parametrize("plot", [plots.distribution_shift, plots.q_values, plots.policy])
def test_labels_stay_text(plot):
    data = table(np.eye(3) + np.arange(3), actions=ODD, **{"$a_$": ODD}).assign_attrs(reward_column="$_$")
    ax = plot(fd.evaluate_policy(data, lambda frame: ODD, **SHIFT))
    assert_legible(ax)
    assert rows(ax)[:2] == ODD[:2]
    assert rows(ax)[2].endswith("one")
    if plot is plots.policy:
        assert keys(ax)[:2] == ODD[:2]


def test_value_by_radius_sorts_the_radii():
    ax = plots.value_by_radius(fd.worst_case([0, 1], fd.TotalVariationBall([0.3, 0, 0.1])))
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0, 0.5], [0.1, 0.4], [0.3, 0.2]])
    np.testing.assert_allclose(ax.lines[1].get_ydata(), 0.5)


def test_value_by_radius_of_a_batch_up_to_an_infinite_radius():
    values = pd.DataFrame([[0, 2], [1, 5], [2, 2]], index=ODD)
    ax = plots.value_by_radius(fd.worst_case(values, fd.KLBall([0, math.inf])))
    assert [line.get_ydata().tolist() for line in ax.lines] == [[1, 0], [3, 1], [2, 2]]
    assert keys(ax)[:2] == ODD[:2]
    assert_legible(ax)


def test_value_over_both_radii():
    data = table([[1], [2]]).drop_dims("outcome")
    data["reward"] = (("context", "action", "outcome"), [[[0.0, 2.0]], [[1.0, 3.0]]])
    data["nominal_reward_probability"] = ("outcome", [0.5, 0.5])
    sets = {
        "context_set": fd.TotalVariationBall([0.2, 0]),
        "reward_set": fd.TotalVariationBall([0, 0.1, 0.25]),
    }
    ax = plots.value_by_radius(fd.evaluate_policy(data, 0, **sets))
    np.testing.assert_allclose(ax.images[0].get_array(), [[1.5, 1.3, 1.0], [1.3, 1.1, 0.8]])
    assert rows(ax) == ["0", "0.2"]
    assert_legible(ax)


@pytest.mark.parametrize("sign", [1, -1])
def test_dual_curve_touches_the_primal_from_the_safe_side(sign):
    values = sign * np.arange(5.0)
    result = fd.worst_case(values, fd.KLBall([0, 0.1]), higher_is_better=sign > 0).sel(radius=0.1)
    dual, primal, best = (
        sign * np.array(line.get_ydata()) for line in plots.dual_curve(result, values).lines
    )
    np.testing.assert_allclose([dual.max(), primal[0], best[0]], 1.3744589, atol=1e-7)


@pytest.mark.parametrize(("radius", "value"), [(0, 2.3), (5, 1.0)])
def test_dual_curve_of_a_policy_at_the_extreme_radii(radius, value):
    data = table([[1], [2], [3]], [2, 3, 5])
    ax = plots.dual_curve(fd.evaluate_policy(data, 0, context_set=fd.KLBall(radius), reward_set=fd.KLBall(0)))
    assert ax.lines[1].get_ydata()[0] == pytest.approx(value)
    assert value - 0.01 < ax.lines[0].get_ydata().max() <= value


def test_comparison_shows_values_or_advantages():
    columns = {"value": [3, 2, 1], "lower": [2, 1, 0], "upper": [5, 3, 2], "advantage": [1, 0, -1]}
    columns |= {"advantage_lower": [0.5, 0, -2], "advantage_upper": [2, 0, 0]}
    result = xr.Dataset({name: ("policy_name", data) for name, data in columns.items()}, {"policy_name": ODD})
    for advantage, centre, ends in [(False, 3, [2, 5]), (True, 1, [0.5, 2])]:
        ax = plots.comparison(result, advantage=advantage)
        assert ax.lines[0].get_xdata()[0] == centre
        assert ax.collections[0].get_segments()[0][:, 0].tolist() == ends
        assert_legible(ax)


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_comparison_sets_a_held_out_value_beside_the_optimistic_one(trial, higher_is_better):
    log = fd.BanditLog(
        trial, context=["age"], action="sent", reward="voted", higher_is_better=higher_is_better
    )
    result = fd.cross_validate(log, fd.Softmax(restarts=1), folds=2, **SHIFT)
    ax = plots.comparison(result)
    assert [row.replace("\n", " ") for row in rows(ax)] == ["held-out rows", "rows learned from (optimistic)"]
    assert ax.lines[0].get_xdata().tolist() == [result.value, result.in_sample_value]
    assert ax.lines[1].get_xdata().tolist() == [result.nominal_value, result.in_sample_nominal_value]
    assert ax.collections[0].get_segments()[0][:, 0].tolist() == [result.lower, result.upper]
    assert ("lower is better" in ax.get_xlabel()) is not higher_is_better
    assert plots.comparison(result, advantage=True).lines[0].get_xdata().tolist() == [result.advantage]


@pytest.mark.parametrize(("radius", "label"), [(0, "No shift: mean voted"), (0.01, "Worst-case mean voted")])
def test_q_is_called_a_worst_case_only_if_the_rewards_shift(trial, radius, label):
    log = fd.BanditLog(trial, context=["age"], action="sent", reward="voted")
    ax = plots.q_values(fd.worst_rewards(log, reward_set=fd.KLBall(radius)))
    assert ax.images[0].colorbar.ax.get_ylabel() == label


def test_given_axes_are_used_and_not_resized(small):
    ax = Figure(figsize=(3, 9)).subplots()
    assert plots.policy(small, ax=ax) is ax
    assert ax.figure.get_figheight() == 9
    assert not plt.get_fignums()


ONE, SWEEP = fd.worst_case([0, 1], fd.KLBall(0.1)), fd.worst_case([0, 1], fd.KLBall([0, 0.1]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda fit: plots.policy(fit.policy), TypeError, "not a DataArray"),
        (lambda fit: plots.policy(fit, ax=[1]), TypeError, "one Matplotlib Axes"),
        (lambda fit: plots.policy(fit, "aera"), ValueError, "Did you mean 'area'"),
        (lambda fit: plots.policy(ONE), ValueError, "learn_policy"),
        (lambda fit: plots.comparison(fit), ValueError, "compare_policies"),
        (lambda fit: plots.value_by_radius(fit), ValueError, "one radius"),
        (lambda fit: plots.distribution_shift(SWEEP), ValueError, r"result.sel\(radius=0.0\)"),
        (lambda fit: plots.dual_curve(ONE), ValueError, "does not hold its values"),
        (lambda fit: plots.dual_curve(ONE, [1, 0]), ValueError, "same order"),
        (
            lambda fit: plots.dual_curve(fd.worst_case([0, 1], fd.ChiSquareBall(1))),
            ValueError,
            "KLBall alone",
        ),
    ],
)
def test_bad_input_names_the_remedy_and_leaves_no_figure(small, call, error, message):
    with pytest.raises(error, match=message):
        call(small)
    assert not plt.get_fignums()
