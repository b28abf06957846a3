import io
import threading

import pytest

from fdro_cvx._core import progress


class Pipe(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def write(self, text):
        self.written.set()
        return super().write(text)


class Terminal(Pipe):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("screen", "delay", "shown"), [(Terminal, 0, True), (Terminal, 3600, False), (Pipe, 0, False)]
)
def test_a_bar_shows_only_for_slow_work_on_a_terminal(monkeypatch, screen, delay, shown):
    stream = screen()
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress("Outer [bold]", 2), progress.progress("Inner"):
        # The long wait only keeps a fault from hanging the suite, and the short one gives a fault time to show.
        stream.written.wait(240 if shown else 0.25)
    assert ("Outer [bold]" in stream.getvalue()) is shown
    assert "Inner" not in stream.getvalue()
