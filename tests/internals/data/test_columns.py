import datetime
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fdro_cvx._data.codes import combine
from fdro_cvx._data.columns import factorize, match
from fdro_cvx._data.contexts import Contexts
from fdro_cvx._data.encoding import Encoder
from fdro_cvx._data.reading.read import read_table

DAY, NEXT = np.datetime64("2024-01-05", "ns"), np.datetime64("2024-01-06", "ns")


@pytest.mark.parametrize(
    ("values", "categorical", "codes", "levels"),
    [
        ([" b", "a", "b ", None, ""], True, [1, 0, 1, 2, 2], ["a", "b", "(missing)"]),
        (["e\u0301", "\u00e9\0"], True, [0, 0], ["\u00e9"]),
        ([10, 9, None], True, [1, 0, 2], ["9", "10", "(missing)"]),
        (pd.array([10, 9, None], dtype="Int64"), False, [1, 0, 2], [9.0, 10.0, np.nan]),
        (pd.array([10, 9], dtype="UInt8"), False, [1, 0], [9, 10]),
        (np.array([127, -128, 0], dtype=np.int8), False, [2, 0, 1], [-128, 0, 127]),
        ([2**62 + 1, 2**62], False, [1, 0], [2**62, 2**62 + 1]),
        ([2**62, -(2**62)], False, [1, 0], [-(2**62), 2**62]),
        ([True, None, False], True, [1, 2, 0], ["False", "True", "(missing)"]),
        (pd.array([True, False], dtype="boolean"), True, [1, 0], [False, True]),
        ([1, "1", 1.0, "a"], True, [0, 0, 0, 1], ["1", "a"]),
        (pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"]), True, [1, 0], ["lo", "hi"]),
        (pd.cut([15, 5, 99], [0, 5, 20]), True, [1, 0, 2], ["(0, 5]", "(5, 20]", "(missing)"]),
        ([datetime.date(2024, 1, 6), datetime.date(2024, 1, 5)], False, [1, 0], [DAY, NEXT]),
        (pd.to_datetime(["2024-01-05 01:00+01:00"]), False, [0], [DAY]),
        (pd.arrays.ArrowExtensionArray(pa.array([datetime.date(2024, 1, 5)])), False, [0], [DAY]),
        (
            pd.array(["b", None, "a"], dtype=pd.ArrowDtype(pa.string())),
            True,
            [1, 2, 0],
            ["a", "b", "(missing)"],
        ),
        (pd.to_timedelta(["36h"]), False, [0], [1.5]),
        (pd.period_range("2024-01", periods=1, freq="M"), True, [0], ["2024-01"]),
        ([None, None], True, [0, 0], ["(missing)"]),
    ],
)
def test_every_column_takes_its_standard_form(values, categorical, codes, levels):
    found_codes, found_levels = factorize(pd.Series(values), categorical)
    assert found_codes.tolist() == codes
    np.testing.assert_array_equal(found_levels, levels)


def test_combinations_are_numbered_in_order_however_many_columns():
    table = np.random.default_rng(0).integers(0, 100, (300, 40))[np.arange(900) % 300]
    key, example = combine(list(table.T), len(table))
    rows, expected = np.unique(table, axis=0, return_inverse=True)
    np.testing.assert_array_equal(key, expected.ravel())
    np.testing.assert_array_equal(table[example], rows)


@pytest.mark.parametrize(
    ("levels", "values", "places"),
    [
        ([False, True], ["TRUE", "false", "yes"], [1, 0, -1]),
        (["02134", "10001"], [2134, 10001.0, 7], [0, 1, -1]),
        (["01", "001"], [1, "001"], [-1, 1]),
        ([1, 2], ["2", 1.0, 1.5], [1, 0, -1]),
        (["1", "(missing)"], ["NA", None], [1, 1]),
        (["EU", "(missing)"], ["NA", None], [-1, 1]),
        (["EU", "NA"], [None, "eu"], [-1, -1]),
        ([DAY, NEXT], ["2024-01-06", datetime.date(2024, 1, 5), "2024-01-05T01:00+01:00"], [1, 0, 0]),
        (np.float32([0.1, np.nan]), np.array([np.nan, 0.1, 0.2]), [1, 0, -1]),
    ],
)
def test_values_match_by_meaning_unless_that_is_ambiguous(levels, values, places):
    assert match(np.asarray(levels), values).tolist() == places


TRAINING = pd.DataFrame(
    {
        "zip": ["02134", "10001", "02134"],
        "flag": pd.array([True, None, False], dtype="boolean"),
        "day": pd.to_datetime(["2024-01-05", None, "2024-03-01"]),
        "age": pd.array([30, 41, None], dtype="Int64"),
        "code": [1, 2, None],
        "band": pd.cut([1, 7, 7], [0, 5, 10]),
    }
)
WRITTEN = (
    "ZIP , Flag,day,age,code,band\n"
    '02134,FALSE,2024-03-01,NA,NA,"(5, 10]"\n02134,true,2024-01-05,30,1,"(0, 5]"\n10001,,,41,2,"(5, 10]"\n'
)


@pytest.mark.parametrize(
    "reader",
    [
        pd.read_csv,
        lambda path: pd.read_csv(path, dtype=str, keep_default_na=False),
        lambda path: pd.read_csv(path, dtype_backend="pyarrow"),
        lambda path: pa.Table.from_pandas(pd.read_csv(io.StringIO(WRITTEN))),
        read_table,
        lambda path: read_table(path, as_text=True),
        lambda path: read_table(path, columns=list(TRAINING), categorical=["zip", "flag", "code", "band"]),
    ],
)
def test_new_rows_find_their_training_contexts_whatever_read_them(reader, tmp_path):
    (tmp_path / "new.csv").write_text(WRITTEN)
    trained, context = Contexts.distinct(TRAINING, ["code"])
    new = Contexts.like(reader(tmp_path / "new.csv"), trained.columns, trained.numeric)
    expected = context[[2, 0, 1]]
    np.testing.assert_array_equal(trained.locate(new), expected)
    encoder = Encoder.fit(trained, np.ones(3))
    np.testing.assert_array_equal(encoder.encode(new).dense(), encoder.encode(trained).dense()[expected])


def test_no_new_rows_give_no_contexts():
    trained, _ = Contexts.distinct(TRAINING)
    new = Contexts.like(TRAINING.iloc[:0], trained.columns, trained.numeric)
    assert trained.locate(new).shape == (0,)
    assert len(Encoder.fit(trained, np.ones(3)).encode(new)) == 0


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"agee": [1]}, "no column 'age'. Did you mean 'agee'"),
        ({"age": ["1", "old"]}, "must hold numbers; row 1 holds 'old'"),
        ({"age": [1, np.inf]}, "finite numbers; row 1"),
    ],
)
def test_bad_new_rows_are_named(columns, message):
    with pytest.raises(ValueError, match=message):
        Contexts.like(pd.DataFrame(columns), ["age"], ["age"])
