"""Results that say only in prose what they hold: files of format 1, and Datasets that were edited by hand."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import fdro_cvx as fd

pytestmark = pytest.mark.usefixtures("no_figures")

FOLDER = Path(__file__).parent / "saved"
SCRIPT = runpy.run_path(str(FOLDER / "write_format_1.py"))
EXPECTED = json.loads((FOLDER / "format_1_expected.json").read_text("utf-8"))
NAMES = [*SCRIPT["FITS"], *SCRIPT["PARTS"], "evaluated_fit", "thin_pairs", "worst_case"]
PEOPLE = SCRIPT["PEOPLE"]
page_text = SCRIPT["page_text"]


def descriptions(result):
    return {name for name in result.attrs if name.startswith("fdro_cvx_")} - {"fdro_cvx_version"}


def without_descriptions(result):
    attrs = {name: value for name, value in result.attrs.items() if name not in descriptions(result)}
    return result.drop_attrs(deep=False).assign_attrs(attrs)


@pytest.fixture(scope="module")
def saved():
    return {name: fd.load(FOLDER / f"format_1_{name}.nc") for name in NAMES}


@pytest.fixture(scope="module")
def fresh():
    return SCRIPT["results"]()


@pytest.mark.parametrize("name", NAMES)
def test_a_file_of_format_1_loads_whole_and_can_be_saved_again(saved, tmp_path, name):
    stored = xr.load_dataset(FOLDER / f"format_1_{name}.nc", engine="h5netcdf")
    assert stored.attrs.pop("fdro_cvx_format") == 1
    del stored.attrs["fdro_cvx_layout"]
    xr.testing.assert_identical(without_descriptions(saved[name]), stored)
    assert descriptions(saved[name])
    fd.save(saved[name], tmp_path / "again.nc")
    xr.testing.assert_identical(fd.load(tmp_path / "again.nc"), saved[name])


@pytest.mark.parametrize("edit", [xr.Dataset.copy, without_descriptions])
def test_old_results_act_and_report_as_they_did(saved, edit):
    found = SCRIPT["observed"]({name: edit(result) for name, result in saved.items()})
    for name, page in EXPECTED["pages"].items():
        text = " ".join(found["pages"][name])
        assert not SCRIPT["lost_figures"](page, found["pages"][name])
        assert "Recommendation: not enough evidence" in text
        assert not re.search(r"\w\(|\w=", text)
        for words in ("optimistic", "The data is too thin"):
            assert (words in text) is (words in " ".join(page))
    for name, numbers in EXPECTED["numbers"].items():
        np.testing.assert_allclose(found["numbers"][name], numbers, rtol=1e-12)


def test_old_results_plot(saved):
    def axes():
        return Figure().subplots()

    sweep = saved["softmax_sweep"]
    curve = fd.plots.value_by_radius(sweep, ax=axes()).lines[0]
    assert curve.get_ydata().tolist() == sweep.value.values[::-1].tolist()
    dots = fd.plots.comparison(saved["comparison"], ax=axes()).lines[0]
    assert dots.get_xdata().tolist() == saved["comparison"].value.values.tolist()
    for plot in (fd.plots.policy, fd.plots.q_values, fd.plots.distribution_shift):
        rows = plot(saved["tree_budget"], by="rules_", ax=axes()).get_yticklabels()
        assert [row.get_text() for row in rows] == ["north", "south"]
    with pytest.raises(ValueError, match=r"KLBall alone.*& Moment"):
        fd.plots.dual_curve(saved["table_intersection"].sel(context_radius=0.1))


def test_a_result_describes_its_sets_and_class_as_data(fresh):
    attrs = fresh["table_intersection"].attrs
    members = {member["kind"]: member["arguments"] for member in json.loads(attrs["fdro_cvx_context_set"])}
    assert members == {
        "KLBall": {"radius": [0.3, 0.1]},
        "Moment": {"feature": "site", "lower": None, "upper": 45, "equals": None, "name": None},
        "RatioBound": {"lower": 0, "upper": 2},
    }
    assert json.loads(attrs["fdro_cvx_policy_class"])[0]["arguments"] == {"columns": ["site"]}


def test_a_name_that_reads_like_a_set_is_not_taken_for_one():
    bound = fd.Moment("site", upper=45, name="a) & KLBall(9")
    result = fd.evaluate_policy(SCRIPT["make_log"](), "mail", context_set=bound, reward_set=fd.KLBall(0))
    assert "shifts only within a a) & KLBall(9 of at most 45." in " ".join(page_text(result))


def test_an_edited_attribute_outranks_its_description(fresh):
    edited = fresh["evaluated_fit"].assign_attrs(context_set="KLBall(0.1)", policy_name="our rule")
    before = dict(edited.attrs)
    page = " ".join(page_text(edited))
    assert "The mix of people shifts only within a KL radius of 0.1." in page
    assert "optimistic" not in page
    assert edited.attrs == before


def test_a_fit_without_its_parameters_is_a_table(fresh):
    table = fresh["tree_budget"][["policy"]]
    table["policy"] = 1 - table["policy"]
    expected = 1 - fd.action_probabilities(fresh["tree_budget"], PEOPLE).values
    np.testing.assert_array_equal(fd.action_probabilities(table, PEOPLE), expected)


def test_a_fit_written_by_hand_acts_by_its_parameters():
    leaves = {"yes": {"action": "a"}, "no": {"action": "b"}}
    tree = {"column": "age", "at_most": 40, "date": False, "missing": None, **leaves}
    ages = xr.Variable("context", [20, 60], {"column": "age", "kind": "number"})
    fit = xr.Dataset(
        {"policy": (("context", "action"), np.eye(2)), "tree_nodes": json.dumps(tree)},
        {"age": ages, "action": ["a", "b"]},
    )
    found = fd.action_probabilities(fit, pd.DataFrame({"age": [45, 35]}))
    assert found.idxmax("action").values.tolist() == ["b", "a"]
