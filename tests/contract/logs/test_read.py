import bz2
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fdro_cvx as fd

CLEAN = """\
region,age,zip,since,member,arm,spend,note
NA,31,02134,2024-01-05,true,Mail,1.5,x
Zürich,,10001,2024-02-15,false,None,0.25,
EU,45,02134,2024-03-01,true,NA,-1200,y
"""
ROLES = {"context": ["region", "age", "zip", "since", "member"], "action": "arm", "reward": "spend"}
TYPED = pd.DataFrame(
    {
        "region": ["NA", "Zürich", "EU"],
        "age": [31, np.nan, 45],
        "zip": ["02134", "10001", "02134"],
        "since": pd.to_datetime(["2024-01-05", "2024-02-15", "2024-03-01"]),
        "member": [True, False, True],
        "arm": ["Mail", "None", "NA"],
        "spend": [1.5, 0.25, -1200],
        "note": ["x", "(missing)", "y"],
    }
)


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def assert_clean(contents):
    def check(log):
        for name in TYPED:
            np.testing.assert_array_equal(contents(log).column(name).to_numpy(), TYPED[name].to_numpy())
        assert contents(log).numeric == {"age", "since"}

    return check


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def written(method, **options):
    buffer = io.BytesIO()
    getattr(TYPED, method)(buffer, **options)
    return buffer.getvalue()


def zipped(content, *names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


ORDINARY = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN.replace("region", '"region"'),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "a comma in a name": each_line(lambda line: line.replace(",", ";") + ";price, net"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": each_line(lambda line: ", ".join(f'"{field}"' for field in line.split(","))),
    "header case": CLEAN.replace("region,age", "REGION,Age"),
    "blank rows": "\n" + CLEAN.replace("x\n", "x\n\n  \n,,,,,,,\n") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n").replace("note,", "note"),
    "no last line end": CLEAN.rstrip(),
    "unnamed columns": each_line(lambda line: line + ",,"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "words for gaps": CLEAN.replace("h,,", "h,N/A,"),
    "spreadsheet truth values": CLEAN.replace("true,M", "TRUE,M"),
    "exponents": CLEAN.replace("-1200", "-1.2E+03").replace("1.5", "+1.5"),
    "a title": 'Offers; by "region\n\n' + CLEAN,
    "metadata that names a column": "# Sorted by,age\n# Rows,3\n" + CLEAN,
    "group names above the header": "Person,,,,,Offer,,\n" + CLEAN,
    "a code fence": f"```csv\n{CLEAN}```",
    "Excel's sep line": "\ufeffsep=~\r\n" + CLEAN.replace(",", "~"),
    "a title and semicolons": "Offers, by region\n" + CLEAN.replace(",", ";").replace(".", ","),
    "thousands commas": CLEAN.replace("-1200", '"-1,200"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("-1200", "-1.200"),
    "thousands spaces": CLEAN.replace("-1200", "-1\u202f200.0"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
    "a negative in brackets": CLEAN.replace("-1200", "(1200)"),
    "a typographic minus": CLEAN.replace("-1200", "\u22121200"),
    "day first": re.sub(r"2024-(..)-(..)", r"\2/\1/2024", CLEAN),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_file_equals_a_clean_one(form, write, assert_clean):
    assert_clean(fd.read_log(write(ORDINARY[form]), **ROLES))


@pytest.mark.parametrize(
    ("extension", "pack"),
    [
        ("", bytes),
        (".GZ", gzip.compress),
        (".bz2", bz2.compress),
        (".xz", lzma.compress),
        (".zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
        (".zip", lambda content: zipped(content, "log")),
    ],
)
@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("csv", CLEAN.encode),
        ("parquet", lambda: written("to_parquet")),
        ("xlsx", lambda: written("to_excel", index=False, engine="openpyxl")),
        ("jsonl", lambda: written("to_json", orient="records", lines=True, date_format="iso")),
    ],
)
def test_every_format_reads_compressed_or_not(
    kind, content, extension, pack, write, read_table, assert_clean
):
    path = write(pack(content()), f"log.{kind}{extension}")
    assert_clean(fd.read_log(path, **ROLES))
    assert read_table(path, as_text=True)["zip"].tolist() == ["02134", "10001", "02134"]
    assert read_table(path, columns=[]).shape == (3, 0)


def test_the_name_inside_an_archive_gives_the_format(write, assert_clean):
    assert_clean(fd.read_log(write(zipped(written("to_parquet"), "a.parquet"), "log.zip"), **ROLES))
    assert_clean(fd.read_log(write(written("to_parquet", compression="gzip"), "a.parquet.gz"), **ROLES))


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("title\n" * 300 + CLEAN, "no column 'region'", {"skiprows": 300}),
        (CLEAN.encode("cp1252"), "not utf-8 text.*--encoding cp1252", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (CLEAN.replace(",", "~"), "--sep", {"sep": "~"}),
        (
            CLEAN.replace("31", '"31,000"').replace("1.5", "15e-1").replace("0.25", "25e-2"),
            "row 2 holds '31,000'.*--decimal.*--categorical age",
            {"decimal": ","},
        ),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(content, message, options, write, assert_clean):
    with pytest.raises(ValueError, match=message):
        fd.read_log(write(content), **ROLES)
    assert_clean(fd.read_log(write(content), **ROLES, **options))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "log.csv", "is empty"),
        (CLEAN.splitlines()[0], "log.csv", "log is empty"),
        (CLEAN.replace("0.25", "12%"), "log.csv", "row 3 holds '12%'.*percentages"),
        (CLEAN.replace("x\n", "x\n\n").replace("0.25", "n/a"), "log.csv", "1 row with no reward.*row 4"),
        (CLEAN.replace("-1200", "-1,200"), "log.csv", "Row 4 .* more fields"),
        (CLEAN.replace("0.25", "1,200"), "log.csv", "Row 3 .* more fields"),
        (CLEAN.replace("-1200", "-1,200,000"), "log.csv", "Row 4 .* more fields"),
        (CLEAN.replace("1.5", "1,500,000"), "log.csv", "Row 2 .* more fields"),
        (CLEAN.replace("Mail", '"Mail'), "log.csv", "unclosed quotation mark"),
        (CLEAN.replace("h,,", "h,old,"), "log.csv", "seems to hold numbers, but row 3 holds 'old'"),
        (CLEAN.replace("0.25", '"0,25"'), "log.csv", "row 3 holds '0,25'.*--decimal"),
        (CLEAN.replace("0.25", "12.-"), "log.csv", "must hold numbers; row 3"),
        ("Offers\n" + CLEAN.replace("spend", "spent"), "log.csv", "no column 'spend'. Did you mean 'spent'"),
        (CLEAN.replace("2024-02-15", "soon"), "log.csv", "seems to hold dates, but row 3 holds 'soon'"),
        (
            re.sub(r"2024-(..)-(..)", r"\2/\1/2024", CLEAN.replace("-15", "-12")),
            "log.csv",
            "'05/01/2024'.*year-month-day",
        ),
        (CLEAN.replace("None", "mail"), "log.csv", "'Mail' and 'mail'.*--categorical arm"),
        (CLEAN + "Total,,,,,,-1198.25,\n", "log.csv", "no action.*row 5.*totals"),
        (CLEAN + ",,,,,Total,-1198.25,\n", "log.csv", "last row seems to sum up"),
        (CLEAN.replace(",x", ',"x'), "log.csv", "Row 2 .* unclosed quotation mark"),
        (gzip.compress(CLEAN.encode())[:-20], "log.csv.gz", "damaged, cut short"),
        (CLEAN, "log.csv.xz", "not what its extension says"),
        (CLEAN, "log.parquet", "not what its extension says"),
        (CLEAN, "log.xlsx", "not what its extension says"),
        (zipped(CLEAN, "a.csv"), "log.xlsx", "not what its extension says"),
        (zipped(CLEAN, "a.csv", "b.csv"), "log.zip", "holds 2 files"),
        (CLEAN, "log.xls", "Save 'log.xls' as .xlsx"),
        ('{"arm": 1}\n[1]\n', "log.jsonl", "Row 2 .* not one JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_bad_file_gets_a_message(content, name, message, write):
    with pytest.raises(ValueError, match=message):
        fd.read_log(write(content, name), **ROLES)


@pytest.mark.parametrize(
    "options", [{"sep": ";;"}, {"decimal": "'"}, {"encoding": "ansi-ish"}, {"skiprows": -1}, {"sheet": "A"}]
)
def test_a_bad_option_is_named(options, write):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} "):
        fd.read_log(write(CLEAN), **ROLES, **options)


def test_one_column_settles_the_decimal_mark_of_another(write, contents):
    roles = {"context": [], "action": "a", "reward": "r"}
    for number in ("1,200", "1.200"):
        path = write(f"a;r;p\nx;{number};0{number[1]}5\ny;950;1\n")
        with pytest.raises(ValueError, match="decimals or thousands"):
            fd.read_log(path, **roles)
        assert contents(fd.read_log(path, **roles, propensity="p")).rewards.tolist() == [1.2, 950]


@pytest.mark.parametrize(
    ("labels", "actions"),
    [
        ("2 10 2.0", [2, 10]),
        ("1.1 1.10", ["1.1", "1.10"]),
        ("0.5 1", [0.5, 1]),
        ("1 NA", ["1", "NA"]),
        ("01 1", ["01", "1"]),
        ("12345678901234567890 12345678901234567891", ["12345678901234567890", "12345678901234567891"]),
    ],
)
def test_actions_keep_what_tells_them_apart(labels, actions, write, contents):
    path = write("a,r\n" + "".join(f"{label},yes\n" for label in labels.split()))
    assert contents(fd.read_log(path, context=[], action="a", reward="r")).actions.tolist() == actions


def test_numbers_are_read_exactly(write, contents):
    rewards = np.random.default_rng(0).normal(size=500)
    path = write("a,r\n" + "".join(f"x,{reward}\n" for reward in rewards))
    np.testing.assert_array_equal(
        contents(fd.read_log(path, context=[], action="a", reward="r")).rewards, rewards
    )


@pytest.mark.parametrize(("extension", "pack"), [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_an_archive_may_be_joined_from_parts_and_padded(extension, pack, write, assert_clean):
    content = b"".join(pack(part.encode()) for part in (CLEAN[:50], "", CLEAN[50:])) + bytes(64)
    assert_clean(fd.read_log(write(content, f"log.csv.{extension}"), **ROLES))


def test_a_parquet_file_without_row_groups_is_empty_and_not_damaged(tmp_path):
    pq.ParquetWriter(tmp_path / "log.parquet", pa.Schema.from_pandas(TYPED)).close()
    with pytest.raises(ValueError, match="log is empty"):
        fd.read_log(tmp_path / "log.parquet", **ROLES)


def test_a_workbook_is_read_from_the_sheet_and_row_that_name_the_columns(tmp_path, assert_clean):
    path = tmp_path / "log.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["offers"]}).to_excel(book, sheet_name="Notes", index=False)
        TYPED.to_excel(book, sheet_name="Log", index=False, startrow=3)
        book.sheets["Log"]["A2"] = "Offers"
    with pytest.raises(ValueError, match=r"sheets 'Notes', 'Log'.*--sheet"):
        fd.read_log(path, **ROLES | {"reward": "cost"})
    with pytest.raises(ValueError, match="Did you mean 'Log'"):
        fd.read_log(path, **ROLES, sheet="logs")
    assert_clean(log := fd.read_log(path, **ROLES))
    assert "'Log' was read" in repr(log)
    assert "The header is row 4" in repr(log)
    assert_clean(fd.read_log(path, **ROLES, sheet=1, skiprows=3))


def test_star_reads_with_its_gaps(public_data, contents):
    path = public_data("star_kindergarten.csv.xz")
    roles = {"context": ["race", "birthyear"], "action": "gkclasstype", "reward": "gktreadss"}
    scored = pd.read_csv(path).dropna(subset="gktreadss")
    with pytest.raises(ValueError, match=f"{6325 - len(scored)} rows with no reward.*row 2"):
        fd.read_log(path, **roles)
    log = fd.read_log(path, **roles, categorical=["race"], drop_missing=True)
    assert contents(log).actions.tolist() == [1, 2, 3]
    np.testing.assert_array_equal(contents(log).rewards, scored.gktreadss)
    np.testing.assert_array_equal(contents(log).column("birthyear"), scored.birthyear)
    with pytest.raises(ValueError, match=r"'stdntid'.*looks like an ID"):
        fd.read_log(path, **roles | {"context": ["stdntid"]}, drop_missing=True)


@pytest.mark.parametrize(("name", "clicks"), [("random", 46), ("bts", 69)])
def test_open_bandit_reads_as_published(name, clicks, public_data, contents):
    path, context = public_data(f"open_bandit_men_{name}.csv.xz"), ["timestamp", "user_feature_0"]
    log = fd.read_log(path, context=context, action="item_id", reward="click", propensity="propensity_score")
    assert (len(log), len(contents(log).actions), contents(log).rewards.sum()) == (10_000, 34, clicks)
    assert contents(log).numeric == {"timestamp"}


def test_scene_reads_as_published(public_data, contents):
    path = public_data("scene.csv.xz")
    log = fd.read_log(path, context=[f"Att{n}" for n in range(1, 295)], action="Sunset", reward="Field")
    assert (len(log), len(contents(log).numeric)) == (2407, 294)
