"""Context columns with outliers, long tails or dates."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.linear_model import LinearRegression

import fdro_cvx as fd

STILL = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
ROW = np.arange(1200)
RANK = np.random.default_rng(0).permutation(ROW + 0.5) / len(ROW)
DAYS = np.datetime64("2022-01-01") + (700 * RANK).astype("timedelta64[D]")
# Each column, and the rank above which calling is best. Only the first 60 rows are ever spoiled.
COLUMNS = {
    "outliers at both ends": (np.r_[-1e12, 3e4, 1e300, RANK[3:]], 0.4),
    "a common sentinel": (np.where(ROW < 60, 999_999, 18 + 50 * RANK), 0.6),
    "skew": (np.exp(3 * norm.ppf(RANK)), 0.3),
    "skew to the left": (-np.exp(3 * norm.ppf(RANK)), 0.5),
    "mostly zeros": (np.where(RANK < 0.95, 0, np.exp(200 * (RANK - 0.95))), 0.97),
    "a far date": (np.where(ROW < 20, np.datetime64("1900-01-01"), DAYS), 0.5),
}


def log_of(column, reward):
    """Every row under both actions. Calling earns the reward, and mail earns its opposite."""
    frames = [
        pd.DataFrame({"x": column, "sent": sent, "won": won})
        for sent, won in (("call", reward), ("mail", 1 - reward))
    ]
    return fd.BanditLog(pd.concat(frames), context=["x"], action="sent", reward="won")


def calls(fit, column):
    return fd.action_probabilities(fit, pd.DataFrame({"x": column})).sel(action="call").values


@pytest.mark.parametrize("name", COLUMNS)
def test_a_softmax_finds_the_boundary_and_its_fit_shows_how(name, tmp_path):
    column, boundary = COLUMNS[name]
    fd.save(fd.learn_policy(log_of(column, 1.0 * (boundary < RANK)), **STILL), tmp_path / "fit.nc")
    fit = fd.load(tmp_path / "fit.nc")
    found = calls(fit, column)
    for side, best in ((boundary > RANK, 0), (boundary < RANK, 1)):
        assert (found.round() == best)[side & (ROW >= 60)].mean() > 0.85
    feature = fit.isel(softmax_feature=0)
    x = np.clip(column.astype(float), feature.feature_lower.item(), feature.feature_upper.item())
    if np.isfinite(width := feature.feature_width.item()):
        x = feature.feature_origin.item() + width * np.arcsinh((x - feature.feature_origin.item()) / width)
    z = (x - feature.feature_center.item()) / feature.feature_scale.item()
    np.testing.assert_allclose([z.mean(), z.std()], [0, 1], atol=1e-9)
    scores = np.outer(z, feature.softmax_coefficient) + fit.softmax_intercept.values
    np.testing.assert_allclose(softmax(scores, axis=1)[:, 0], found, atol=1e-9)


@pytest.mark.parametrize(
    "column", [RANK, norm.ppf(RANK), -np.log(RANK), 1 * (RANK < 0.01), np.floor(-np.log(RANK))]
)
def test_an_ordinary_column_is_only_standardised(column):
    fit = fd.learn_policy(
        log_of(column, 1.0 * (RANK > 0.5)), fd.Softmax(restarts=1), reward_model="fitted", **STILL
    )
    assert fit.feature_lower < column.min() < column.max() < fit.feature_upper
    assert fit.feature_width == np.inf
    np.testing.assert_allclose(
        [fit.feature_center, fit.feature_scale], [[column.mean()], [column.std()]], atol=1e-12
    )


def test_an_outlier_in_a_new_row_does_not_overrule_the_other_columns():
    frame = pd.DataFrame({"x": RANK, "noise": ROW % 50, "sent": np.where(ROW % 3, "call", "mail")})
    frame["won"] = (frame.sent == "call") == (frame.x > 0.5)
    fit = fd.learn_policy(fd.BanditLog(frame, context=["x", "noise"], action="sent", reward="won"), **STILL)
    new = pd.DataFrame({"x": [0.1, 0.1, 0.9, 0.9], "noise": [-1e9, 1e9] * 2})
    np.testing.assert_allclose(fd.action_probabilities(fit, new).sel(action="call"), [0, 0, 1, 1], atol=0.01)


@pytest.mark.parametrize("model", ["fitted", "taylor", LinearRegression()], ids=str)
def test_reward_models_withstand_outliers(model):
    log = log_of(COLUMNS["outliers at both ends"][0], RANK)
    q = fd.evaluate_policy(log, "call", reward_model=model, **STILL).q_value.sel(action="call")
    assert np.abs(q - q.x).where(np.abs(q.x) < 1).max() < 0.05


@pytest.fixture(scope="module", params=[fd.Softmax(restarts=1), fd.Tree(), fd.Table()], ids=repr)
def fits(request, tmp_path_factory):
    """A fit on two dates and a gap, and one on two numbers, both saved and loaded."""
    path = tmp_path_factory.mktemp("fits") / "fit.nc"
    loaded = []
    for column in (pd.to_datetime(["2024-01-02", "2024-03-04", None]), [45293, 45355, np.nan]):
        log = log_of(np.repeat(column, 20), np.repeat([1, 0, 1], 20))
        fd.save(fd.learn_policy(log, request.param, reward_model="empirical", **STILL), path)
        loaded.append(fd.load(path))
    return loaded


@pytest.mark.parametrize(
    "column",
    [
        ["2024-01-02", " 2024-03-04T00:00:00"],
        ["2024-01-02T02:00+02:00", "2024-03-04T00:00Z"],
        pd.to_datetime(["2024-01-01 19:00", "2024-03-03 19:00"]).tz_localize("America/New_York"),
        pd.Categorical(pd.to_datetime(["2024-01-02", "2024-03-04"])),
    ],
)
def test_dates_may_be_written_in_any_clear_way(fits, column):
    np.testing.assert_allclose(calls(fits[0], column), [1, 0], atol=0.02)
    log = log_of(pd.Series(column).repeat(10), np.repeat([1, 0], 10))
    assert fd.evaluate_policy(log, fits[0], reward_model="empirical", **STILL).value > 0.98


def test_a_column_of_gaps_is_neither_dates_nor_numbers(fits):
    for fit in fits:
        for gap in (np.nan, None, pd.NaT, ""):
            assert calls(fit, [gap]) > 0.98


@pytest.mark.parametrize(
    ("fit", "column", "held"),
    [
        (0, [45293, 45355], "dates"),
        (0, [1.7041536e9, np.nan], "dates"),
        (0, ["2024-01-02", "soon"], "dates"),
        (0, ["2024-01-02", "2024-02-30"], "dates"),
        (1, pd.to_datetime(["2024-01-02", "2024-03-04"]), "numbers"),
    ],
)
def test_dates_and_numbers_are_not_taken_for_each_other(fits, fit, column, held):
    message = f"'x' held {held} in the log that the policy was learned on"
    with pytest.raises(ValueError, match=message):
        calls(fits[fit], column)
    with pytest.raises(ValueError, match=message):
        fd.evaluate_policy(log_of(np.repeat(column, 10), 1), fits[fit], reward_model="empirical", **STILL)


@pytest.mark.parametrize("code", [999_999, -9999])
def test_a_code_in_a_third_of_the_rows_leaves_the_others_distinct(code):
    age = np.where(ROW < 400, code, 18 + 50 * RANK)
    found = calls(fd.learn_policy(log_of(age, 1.0 * (RANK > 0.5)), **STILL), [25.0, 60.0])
    assert found[0] < 0.1 < 0.9 < found[1]
