import io
import time

import pytest

from fdro_cvx._core import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("screen", "delay", "shown"), [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)]
)
def test_a_bar_shows_only_for_slow_work_on_a_terminal(monkeypatch, screen, delay, shown):
    stream = screen()
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress("Outer [bold]", 2), progress.progress("Inner"):
        for _ in range(200 if shown else 5):
            time.sleep(0.05 * (not stream.getvalue()))
    assert ("Outer [bold]" in stream.getvalue()) is shown
    assert "Inner" not in stream.getvalue()
