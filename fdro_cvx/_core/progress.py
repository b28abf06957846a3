"""A progress bar that appears only for slow work, and only on a terminal or in a notebook."""

import html
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

DELAY_SECONDS = 2.0
_REFRESH_SECONDS = 0.2
_one_bar = threading.Lock()


@dataclass
class _Work:
    description: str
    total: int | None
    done: int = 0
    over: threading.Event = field(default_factory=threading.Event)

    def advance(self, steps: int = 1) -> None:
        self.done += steps


def _draw_in_terminal(work: _Work) -> None:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(work.description), total=work.total, completed=work.done)
        while not work.over.wait(_REFRESH_SECONDS):
            bar.update(task, completed=work.done)


def _draw_in_notebook(work: _Work) -> None:
    display = sys.modules["IPython.display"]
    handle = display.display(display.HTML(""), display_id=True)
    while not work.over.wait(_REFRESH_SECONDS):
        amount = f' value="{work.done}" max="{work.total}"' if work.total else ""
        handle.update(display.HTML(f"{html.escape(work.description)} <progress{amount}></progress>"))
    handle.update(display.HTML(""))


def _screen() -> Callable[[_Work], None] | None:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _draw_in_notebook
    return _draw_in_terminal if sys.stderr and sys.stderr.isatty() else None


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Give a function ``advance(steps=1)``. Of nested bars, only the outermost is drawn."""
    work = _Work(description, total)
    draw = _screen()
    if draw is None or not _one_bar.acquire(blocking=False):
        yield work.advance
        return
    # A thread does the waiting, so that the bar also appears during one long call into a solver.
    painter = threading.Thread(target=lambda: work.over.wait(DELAY_SECONDS) or draw(work), daemon=True)
    painter.start()
    try:
        yield work.advance
    finally:
        work.over.set()
        painter.join()
        _one_bar.release()


def tracked(items: Collection[T], description: str) -> Iterator[T]:
    """Iterate under a progress bar. A single item leaves the bar to the work inside it."""
    if len(items) < 2:
        yield from items
        return
    with progress(description, len(items)) as advance:
        for item in items:
            yield item
            advance()
