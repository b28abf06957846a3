"""Repeated options, output that cannot be written, and what a command does on Windows."""

import io
import json
import os
import sys
from pathlib import Path

import pytest

import fdro_cvx as fd

ROLES = ["--action", "sent", "--reward", "voted"]
RADII = ["--context-radius", "0.1", "--reward-radius", "0.001"]
BOTH = ["log.csv", "--context", "sex,age", *ROLES, *RADII]
LEARN = ["learn", *BOTH, "--policy-class", "table", "--folds", 0]
EVALUATE = ["evaluate", *BOTH, "--policy", "call"]


@pytest.mark.parametrize("flag", ["--context", "--categorical", "--group-shift", "--policy-columns"])
def test_a_repeated_list_adds(fdro, flag):
    words = [word for word in LEARN if flag != "--context" or word not in (flag, "sex,age")]
    together = fdro(*words, flag, "age,sex", "--json")
    assert fdro(*words, flag, "age", f"{flag}=sex", flag, "sex", "--json") == together
    assert fdro(*words, flag, "sex", "--json") != together


def test_an_overridden_option_is_named_and_the_last_counts(fdro):
    printed = fdro(*EVALUATE, "--json", "--policy=mail", "--json", "--reward", "voted")
    assert json.loads(printed.out)["policy_name"] == "always mail"
    assert [line for line in printed.err.splitlines() if line.startswith("warning")] == [
        "warning: --policy takes one value, but was given 'call' and 'mail'. Only the last was used."
    ]


@pytest.mark.parametrize(
    "words", ["evaluate --policy call", "verify --policy call", "calibrate --target log.csv"]
)
def test_a_command_says_once_how_it_read_the_columns(fdro, trial, words):
    trial.rename(columns={"sex": "[b]sex"}).to_csv("log.csv", index=False)
    radii = [] if "calibrate" in words else RADII
    printed = fdro(*words.split(), "log.csv", "--context", "[b]sex,age", *ROLES, *radii)
    (line,) = [line for line in printed.err.splitlines() if line.startswith("note: Read")]
    assert all(part in line for part in ("[b]sex", "labels", "numbers"))


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(
    "words", [[*EVALUATE, "--out"], [*EVALUATE, "--report"], ["predict", "fit.nc", "log.csv", "--out"]]
)
def test_a_write_that_fails_half_way_names_the_file_and_keeps_the_old_one(fdro, words):
    resource = pytest.importorskip("resource")
    if "fit.nc" in words:
        fdro(*LEARN, "--out", "fit.nc")
    fdro(*words, "output")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before[Path("output")]) // 2, limits[1]))
    try:
        printed = fdro(*words, "output", status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert printed.err == "error: Cannot write 'output': File too large.\n"
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("log", "outputs", "message"),
    [
        ("parts", "--out parts/a.csv", "would be overwritten"),
        ("parts/*.csv", "--report parts/a.csv", "would be overwritten"),
        ("parts/a.csv", "--out parts/../parts/a.csv", "would be overwritten"),
        ("parts/a.csv", "--out same --report same", "would be overwritten"),
        ("parts/a.csv", "--report parts", "not a regular file"),
        ("parts/a.csv", f"--out {'x' * 300}", "Cannot write 'xxx"),
    ],
)
def test_a_destination_is_refused_before_the_log_is_read(fdro, log, outputs, message):
    Path("parts").mkdir()
    Path("parts/a.csv").write_text("no log")
    assert message in fdro("learn", log, *BOTH[1:], *outputs.split(), status=2).err


def test_a_folder_that_takes_no_files_is_refused_before_the_log_is_read(fdro, monkeypatch):
    def refuse(*_, **__):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(os, "mkdir", refuse)
    printed = fdro("learn", "absent.csv", *BOTH[1:], "--out", "fit.nc", status=2)
    assert printed.err == "error: Cannot write 'fit.nc': Read-only file system.\n"


def test_redirected_output_is_utf8_whatever_the_code_page(fdro, trial, monkeypatch):
    trial.replace({"call": "电话 é"}).to_csv("log.csv", index=False)
    streams = {
        name: io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for name in ("stdout", "stderr")
    }
    with monkeypatch.context() as patch:
        for name, stream in streams.items():
            patch.setattr(sys, name, stream)
        fdro(*LEARN, "--out", "电话 é.nc")
    assert all("电话 é".encode() in stream.buffer.getvalue() for stream in streams.values())


def test_windows_leaves_a_glob_to_the_reader(fdro, trial, monkeypatch):
    class Windows:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    trial.to_csv("log2.csv", index=False)
    monkeypatch.setattr("typer.core.os", Windows())
    assert json.loads(fdro("evaluate", "log*.csv", *EVALUATE[2:], "--json").out)["rows"] == 2 * len(trial)


@pytest.mark.filterwarnings("always::fdro_cvx.AccuracyWarning")
def test_verify_fails_an_edited_fit_and_warns_of_one_from_another_log(fdro, trial):
    fdro(*LEARN, "--out", "fit.nc")
    fit = fd.load("fit.nc")
    fd.save(fit.assign(value=fit.value + 0.001), "edited.nc")
    printed = fdro("verify", *BOTH, "--policy", "edited.nc", status=1)
    assert printed.out.endswith("NOT certified: the fit holds another value.\n")
    assert not json.loads(fdro("verify", *BOTH, "--policy", "edited.nc", "--json", status=1).out)["certified"]
    trial.head(2000).to_csv("log.csv", index=False)
    assert "it has 3,000 rows, and not 2,000" in fdro("verify", *BOTH, "--policy", "fit.nc").err
