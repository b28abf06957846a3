"""No fault of the machine or of the package ends with the status of a failed certificate."""

import os
import sys

import pytest

from fdro_cvx._cli import demo


class Panic(BaseException):
    pass


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "Ran out of memory"),
        (EOFError("cut short"), "EOFError: cut short"),
        (KeyError("a"), "Unexpected KeyError"),
        (Panic("in Rust"), "Unexpected Panic"),
    ],
)
def test_any_error_exits_2_with_one_message(fdro, monkeypatch, error, words):
    def fail(*_):
        raise error

    monkeypatch.setattr(demo, "run_demo", fail)
    (line,) = fdro("demo", status=2).err.splitlines()
    assert words in line
    monkeypatch.setenv("FDRO_TRACEBACK", "1")
    assert "Traceback" in fdro("demo", status=2).err


@pytest.mark.skipif(sys.platform == "win32", reason="A closed pipe gives another error there.")
@pytest.mark.parametrize("length", [1, 100_000])
def test_a_closed_pipe_exits_2_quietly(fdro, monkeypatch, length):
    reading, writing = os.pipe()
    os.close(reading)
    monkeypatch.setattr(demo, "run_demo", lambda *_: print("x" * length) or True)
    with open(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert fdro("demo", status=2).err == ""
