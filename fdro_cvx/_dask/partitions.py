"""Partitions as Dask tasks, which can be kept, mapped, reduced and regrouped, and which pass on errors and warnings."""

import pickle
import shutil
import sys
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from .._core.errors import AccuracyWarning, recorded_warnings, warn
from .._core.pieces import joined
from .cluster import require

T = TypeVar("T")

_MERGED_AT_ONCE = 4


@dataclass(frozen=True)
class _Refusal:
    """Bad input, carried as a value so that the first partition's is raised, whichever finishes first."""

    error: Exception


@dataclass(frozen=True)
class _Warned:
    """A task's value, with the package's warnings from it and from the tasks before it, for the user's process."""

    value: Any
    messages: tuple[str, ...]

    def __sizeof__(self) -> int:
        return sys.getsizeof(self.value)


def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a task, and pass on its own and its arguments' refusals and warnings."""
    for argument in arguments:
        if isinstance(argument, _Refusal):
            return argument
    earlier = [message for each in arguments if isinstance(each, _Warned) for message in each.messages]
    try:
        with recorded_warnings() as messages:
            value = function(*(each.value if isinstance(each, _Warned) else each for each in arguments))
    except (ValueError, TypeError) as error:
        return _Refusal(error)
    return _Warned(value, tuple(dict.fromkeys(earlier + messages))) if earlier or messages else value


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A call for later, whose arguments are plain numbers or other tasks."""
    name = getattr(function, "func", function).__name__.strip("_")
    return require().delayed(partial(_guarded, function), name=name, traverse=False)(*arguments)


def _client() -> Any:
    """The active client, if there is one."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        # Tables go in the graph and are not scattered, so that they outlive any worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _call(function: Callable[..., T], piece: Any, *numbers: int) -> T | None:
    return None if piece is None else function(piece, *numbers)


def _merged(merge: Callable[[list[T]], T], *results: T | None) -> T | None:
    held = [result for result in results if result is not None]
    return merge(held) if held else None


def _alone(value: T) -> list[T]:
    return [value]


def _constant(value: T) -> T:
    return value


def _stored(path: Path, value: Any) -> None:
    with path.open("wb") as stream:
        pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)


def _loaded(path: Path) -> Any:
    with path.open("rb") as stream:
        return pickle.load(stream)


def _nothing(*results: Any) -> None:
    return None


class Partitions:
    """The ``Pieces`` that Dask holds: one task for each partition, or a function that makes those.

    With ``keep``, their results are computed once: they stay on the workers of the active client,
    and without a client in a private temporary folder, so that one process never holds them all.
    A function that returns None for a partition, as for an empty one, takes it out of all that follows.
    """

    def __init__(self, tasks: list[Any] | Callable[[], list[Any]], keep: bool = False) -> None:
        self._tasks = tasks
        self._keep = keep
        self._kept: tuple[str | None, list[Any]] | None = None
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        # What was kept belongs to this process and its client, so a copy computes it again.
        return Partitions, (self._tasks, self._keep)

    def _computed(self, last: Any) -> Any:
        """The result of a task. Each warning from the workers is given here once, however many passes meet it."""
        with _quietly():
            found = last.compute()
        if isinstance(found, _Refusal):
            raise found.error from None
        if not isinstance(found, _Warned):
            return found
        for message in found.messages:
            if message not in self._warned:
                self._warned.add(message)
                warn(f"In a partition: {message}", AccuracyWarning)
        return found.value

    def _on_disk(self, tasks: list[Any]) -> list[Any]:
        folder = tempfile.mkdtemp(prefix="fdro-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        paths = [Path(folder, str(number)) for number in range(len(tasks))]
        self._computed(
            task(_nothing, *(task(partial(_stored, p), each) for p, each in zip(paths, tasks, strict=True)))
        )
        return [task(partial(_loaded, path)) for path in paths]

    def _ready(self) -> list[Any]:
        client = _client()
        if self._kept and self._kept[0] == (client and client.id):
            return self._kept[1]
        tasks = self._tasks() if callable(self._tasks) else self._tasks
        if self._keep:
            with _quietly():
                tasks = client.persist(tasks) if client else self._on_disk(tasks)
            self._kept = client and client.id, tasks
        return tasks

    def _mapped(self, function: Callable[..., Any], numbers: Sequence[Sequence[int]] = ()) -> list[Any]:
        # As a task of its own, the function and the tables that it holds travel once to each worker.
        shared = task(partial(_constant, function))
        return [task(_call, shared, *arguments) for arguments in zip(self._ready(), *numbers, strict=True)]

    def map(self, function: Callable[..., Any], *numbers: Sequence[int], keep: bool = False) -> "Partitions":
        """A function of each partition, and of its entry in each list of ``numbers``, to be computed when needed."""
        return Partitions(partial(self._mapped, function, numbers), keep)

    def shuffled(self, blank: Any, key: str, edges: list[int]) -> "Partitions":
        """Frames with the columns of ``blank``, regrouped so that each has the keys from one edge up to the next."""
        return Partitions(partial(self._shuffled, blank, key, edges))

    def _shuffled(self, blank: Any, key: str, edges: list[int]) -> list[Any]:
        frame = require("dask.dataframe").from_delayed(self._ready(), meta=blank, verify_meta=False)
        return frame.set_index(key, divisions=edges).to_delayed()

    def reduce(self, function: Callable[[Any], Any], merge: Callable[[list[Any]], Any]) -> Any:
        """One pass: a function of each partition, merged in order and a few at a time. None if none has a result."""
        level = self._mapped(function)
        while True:
            starts = range(0, len(level), _MERGED_AT_ONCE)
            level = [task(partial(_merged, merge), *level[at : at + _MERGED_AT_ONCE]) for at in starts]
            if len(level) == 1:
                return self._computed(level[0])

    def collect(self) -> list[Any]:
        """Every partition, brought to this process. They must be small."""
        return self.reduce(_alone, joined) or []


class _Results(list[Any]):
    """The results for the runs of one partition, whose size tells Dask when to spill them to disk."""

    def __sizeof__(self) -> int:
        return sum(map(sys.getsizeof, self))


def _chained(functions: tuple[Callable[[Any], Any], ...], run: Any) -> Any:
    for function in functions:
        run = function(run)
    return run


def _of_each(function: Callable[[Any], Any], runs: list[Any]) -> _Results:
    return _Results(map(function, runs))


def _over_runs(function: Callable[[Any], T], merge: Callable[[list[T]], T], runs: list[Any]) -> T:
    return merge(list(map(function, runs)))


@dataclass(frozen=True, eq=False)
class Runs:
    """The ``Pieces`` of ``partitions`` that each hold a list of them, for work that needs much memory for each row.

    One run goes through all the ``pending`` functions before the next begins.
    """

    partitions: Partitions
    pending: tuple[Callable[[Any], Any], ...] = ()

    def map(self, function: Callable[[Any], Any], *, keep: bool = False) -> "Runs":
        """A function of each run, to be computed when needed."""
        functions = (*self.pending, function)
        if not keep:
            return Runs(self.partitions, functions)
        return Runs(self.partitions.map(partial(_of_each, partial(_chained, functions)), keep=True))

    def reduce(self, function: Callable[[Any], T], merge: Callable[[list[T]], T]) -> T:
        """One pass: a function of each run, merged in order."""
        chain = partial(_chained, (*self.pending, function))
        return self.partitions.reduce(partial(_over_runs, chain, merge), merge)
