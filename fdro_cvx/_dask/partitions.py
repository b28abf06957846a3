"""What is asked of Dask: to keep partitions, to map and merge over them, and to regroup their rows."""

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

from .cluster import require

T = TypeVar("T")

_MERGED_AT_ONCE = 4


@dataclass(frozen=True)
class _Refusal:
    """Bad input, carried as a value so that the first partition's is raised, whichever finishes first."""

    error: Exception


def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    for argument in arguments:
        if isinstance(argument, _Refusal):
            return argument
    try:
        return function(*arguments)
    except (ValueError, TypeError) as error:
        return _Refusal(error)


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


def computed(last: Any) -> Any:
    """The result of a task."""
    with _quietly():
        found = last.compute()
    if isinstance(found, _Refusal):
        raise found.error from None
    return found


def _call(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)


def _merged(merge: Callable[[list[T]], T], *results: T) -> T:
    return merge(list(results))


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
    """One task for each partition, or a function that makes them.

    With ``keep``, their results are computed once: they stay on the workers of the active client,
    and without a client in a private temporary folder, so that one process never holds them all.
    """

    def __init__(self, tasks: list[Any] | Callable[[], list[Any]], keep: bool = False) -> None:
        self._tasks, self._keep = tasks, keep
        self._kept: tuple[str | None, list[Any]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}

    def _on_disk(self, tasks: list[Any]) -> list[Any]:
        folder = tempfile.mkdtemp(prefix="fdro-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        paths = [Path(folder, str(number)) for number in range(len(tasks))]
        computed(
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

    def _mapped(self, function: Callable[..., Any], each: Sequence[Sequence[int]] = ()) -> list[Any]:
        # As a task of its own, the function and the tables that it holds travel once to each worker.
        shared = task(partial(_constant, function))
        return [task(_call, shared, *arguments) for arguments in zip(self._ready(), *each, strict=True)]

    def map(self, function: Callable[[Any], Any], keep: bool = False) -> "Partitions":
        """``function(partition)``, for later."""
        return Partitions(partial(self._mapped, function), keep)

    def shuffled(self, blank: Any, key: str, edges: list[int]) -> "Partitions":
        """Frames with the columns of ``blank``, regrouped so that each has the keys from one edge up to the next."""
        return Partitions(partial(self._shuffled, blank, key, edges))

    def _shuffled(self, blank: Any, key: str, edges: list[int]) -> list[Any]:
        frame = require("dask.dataframe").from_delayed(self._ready(), meta=blank, verify_meta=False)
        return frame.set_index(key, divisions=edges).to_delayed()

    def reduce(self, function: Callable[..., T], merge: Callable[[list[T]], T], *each: Sequence[int]) -> T:
        """One pass: each ``function(partition, *its numbers)``, merged in order and a few at a time."""
        level = self._mapped(function, each)
        while True:
            starts = range(0, len(level), _MERGED_AT_ONCE)
            level = [task(partial(_merged, merge), *level[at : at + _MERGED_AT_ONCE]) for at in starts]
            if len(level) == 1:
                return computed(level[0])
