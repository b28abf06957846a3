"""The tool that guards refactorings must see each kind of change, and overlook only rounding."""

import warnings

import numpy as np
import pytest
import xarray as xr

from benchmarks import record

RESULT = xr.Dataset({"value": ("x", [1.0, np.nan, np.inf])}, {"x": list("abc")}, {"words": "It is 0.25."})


def warned():
    warnings.warn("Thin data.", stacklevel=1)
    return RESULT


@pytest.mark.parametrize(
    ("case", "unchanged", "words"),
    [
        (lambda: RESULT.copy(data={"value": [1 + 1e-11, np.nan, np.inf]}), True, "0 of 1 cases"),
        (lambda: RESULT.assign_attrs(words="It is 0.25000000000001."), True, "0 of 1 cases"),
        (lambda: RESULT.assign(extra=1), True, "ADDED result.extra in 1"),
        (lambda: RESULT.copy(data={"value": [1 + 1e-8, np.nan, np.inf]}), False, "1 became 1.00000001"),
        (lambda: RESULT.copy(data={"value": [1, 0, 1e300]}), False, "2 of 3 differ"),
        (lambda: RESULT.assign_attrs(words="It is 0.26."), False, "+It is 0.26."),
        (lambda: RESULT.assign_coords(x=list("acb")), False, "result.x:"),
        (lambda: RESULT.drop_vars("value"), False, "result.value was removed"),
        (lambda: 1 / 0, False, "+ZeroDivisionError"),
        (warned, False, "+UserWarning: Thin data."),
    ],
)
def test_a_comparison_tells_changes_from_additions_and_rounding(case, unchanged, words, tmp_path, capsys):
    for name, each in {"before": lambda: RESULT, "after": case}.items():
        (tmp_path / name).mkdir()
        np.savez(tmp_path / name / "case.npz", **record.run(each))
    assert record.compare(tmp_path / "before", tmp_path / "after", "") == unchanged
    assert words in capsys.readouterr().out
