"""Only files of format 1 need the parser of prose."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from fdro_cvx._saved import format_1

pytestmark = pytest.mark.usefixtures("no_figures")

FOLDER = Path(__file__).parents[2] / "contract" / "output" / "saved"
SCRIPT = runpy.run_path(str(FOLDER / "write_format_1.py"))
EXPECTED = json.loads((FOLDER / "format_1_expected.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def fresh():
    return SCRIPT["results"]()


def test_new_results_give_the_old_pages_without_a_parser(fresh, monkeypatch):
    monkeypatch.setattr(format_1, "_parsed", None)
    monkeypatch.setattr(format_1, "_THIN_WARNING", None)
    found = SCRIPT["observed"](fresh)
    # The tree's page has a held-out value and a certificate's gap, which depend on the folds and the solver.
    for name in set(EXPECTED["pages"]) - {"tree_budget"}:
        assert not SCRIPT["lost_figures"](EXPECTED["pages"][name], found["pages"][name])
    for name, numbers in EXPECTED["numbers"].items():
        np.testing.assert_allclose(found["numbers"][name], numbers, atol=1e-4)
