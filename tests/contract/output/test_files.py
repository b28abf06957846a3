import subprocess
import sys
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd

SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}


def assert_survives(result, folder):
    fd.save(result, folder / "result.nc")
    loaded = fd.load(folder / "result.nc")
    xr.testing.assert_identical(loaded, result)
    return loaded


@pytest.mark.parametrize(
    "policy_class", [fd.Softmax(restarts=1), fd.Softmax([], restarts=1), fd.Table(), fd.Table("value")]
)
def test_a_fit_survives_with_any_kind_of_column(trial, tmp_path, policy_class):
    frame = trial.assign(**{"km/h ü": pd.cut(trial.age, [0, 30, 99]), "value": trial.sex.astype("category")})
    frame["sent"] = frame.sent.map({"call": "", "mail": "é/<b>", "none": "NaN"}).replace("", "None")
    log = fd.BanditLog(frame, context=["km/h ü", "value"], action="sent", reward="voted")
    fit = fd.learn_policy(log, policy_class, constraints=fd.Budget({"None": 1}, 0.2), **SHIFT)
    loaded = assert_survives(fit, tmp_path)
    xr.testing.assert_identical(fd.action_probabilities(loaded, frame), fd.action_probabilities(fit, frame))


def test_other_results_survive(trial, tmp_path):
    log = fd.BanditLog(trial, context=["sex"], action="sent", reward="voted", higher_is_better=False)
    nested = trial.groupby(["sex", "age"]).voted.mean()
    assert_survives(fd.worst_case(nested, fd.KLBall([0, 0.1]) & fd.Moment("age", upper=50)), tmp_path)
    assert assert_survives(fd.certify_policy(log, "call", **SHIFT), tmp_path).certified.dtype == bool
    table = assert_survives(fd.fit_rewards(log), tmp_path)
    assert fd.evaluate_policy(table, "call", **SHIFT).value == pytest.approx(
        fd.evaluate_policy(log, "call", **SHIFT).value
    )


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    result, path = fd.worst_case([0, 1], fd.KLBall(0.1)), tmp_path / "result.nc"
    fd.save(result, path)
    before = path.read_bytes()

    def fill_the_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(h5netcdf.Variable, "__setitem__", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fd.save(result, path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("value", [True, None, {"a": 1}])
def test_an_attribute_that_cannot_be_stored_is_named(tmp_path, value):
    with pytest.raises(TypeError, match="attribute 'mine'"):
        fd.save(xr.Dataset(attrs={"mine": value}), tmp_path / "result.nc")


def test_saving_does_not_load_the_cluster_library(tmp_path):
    code = (
        "import sys, xarray, fdro_cvx; fdro_cvx.save(xarray.Dataset({'a': 1}), 'a.nc'); print(*sys.modules)"
    )
    assert (
        "distributed"
        not in subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    )
    assert fd.load(tmp_path / "a.nc")["a"] == 1


def test_truncated_foreign_and_newer_files_are_refused(tmp_path):
    result, path = fd.worst_case([0, 1], fd.KLBall(0.1)), tmp_path / "result.nc"
    fd.save(result, path)
    whole = path.read_bytes()
    with h5netcdf.File(path, "a") as file:
        file.attrs["fdro_cvx_format"] = 99
    with pytest.raises(ValueError, match="format version 99, newer"):
        fd.load(path)
    for content, words in [
        (whole[: len(whole) // 2], "truncated"),
        (b"a,b\n1,2\n", "not a netCDF"),
        (b"", "no saved"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=words):
            fd.load(path)
    result.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not written by"):
        fd.load(path)


@pytest.mark.parametrize("kind", ["softmax", "table", "tree"])
def test_a_file_of_format_1_still_predicts(kind):
    fit = fd.load(Path(__file__).parent / "saved" / f"format_1_{kind}.nc")
    people = pd.DataFrame({"sex": ["f", "m"], "age": [20, 60]})
    found = fd.action_probabilities(fit, people)
    assert found.idxmax("action").values.tolist() == ["mail", "call"]
    np.testing.assert_allclose(found, fit.policy[[0, 5]], atol=1e-12)
