"""How a command runs as a process: its streams, its warnings, and the exit status of a failure."""

import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

from .options import overridden_options
from .terminal import tell

FAILED_CHECK = 1
_BAD_INPUT_OR_FAULT = 2


def _write_utf8() -> None:
    """Send UTF-8 to files and pipes, where Windows would use its code page. A terminal keeps its own encoding."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def _in_words(error: BaseException) -> str:
    """The message for an error that ended a command."""
    if isinstance(error, MemoryError):
        return "Ran out of memory. Use fewer rows or context columns, or pass the log as a folder of parts."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error}. Set FDRO_TRACEBACK=1 to see where it came from."


def _fail(error: BaseException) -> NoReturn:
    """End with one message, and with a status that no failed check has."""
    message = _in_words(error)
    try:
        print(end="", flush=True)
    except OSError as unwritten:
        message = f"Cannot write to standard output: {unwritten.strerror}."
        # Python would try again as it exits, and then print a second error and change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    try:
        if os.environ.get("FDRO_TRACEBACK"):
            traceback.print_exception(error)
        elif not isinstance(error, BrokenPipeError):  # The reader has had enough, as `head` does.
            tell("error", message)
    finally:
        sys.exit(_BAD_INPUT_OR_FAULT)


class Commands(TyperGroup):
    """The group of all commands, which adds what each of them needs."""

    _overridden: list[str]

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, words = super().resolve_command(ctx, args)
        self._overridden = overridden_options(command.params if command else [], words)
        return name, command, words

    def invoke(self, ctx: Any) -> None:
        """Run a command, and then warn of overridden options. Bad input thus still gets a single message."""
        self._overridden = []
        status = 0
        try:
            super().invoke(ctx)
        except typer.Exit as stop:
            status = stop.exit_code
        except (EOFError, BrokenPipeError) as error:  # Typer would turn these into the status 1.
            _fail(error)
        for sentence in self._overridden:
            tell("warning", sentence)
        raise typer.Exit(status)


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """Print each distinct warning once, as a plain line."""
    shown: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            tell("warning", message)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield


def run(app: typer.Typer) -> None:
    """Run the command that the process's arguments name. Any error gives one message and the exit status 2."""
    _write_utf8()
    try:
        with _each_warning_once():
            try:
                # A glob is one log. On Windows, Typer would expand it into many arguments even if it is quoted.
                app(prog_name="fdro", windows_expand_args=False)
            finally:
                print(end="", flush=True)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in a solver that is written in Rust is no Exception.
        _fail(error)
