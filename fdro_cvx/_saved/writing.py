"""The safe replacement of any file that the package writes."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_DRAFT_PREFIX = ".fdro-"


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Reword an error of the system so that it names the user's file, and not the draft."""
    try:
        yield
    except OSError as error:
        named = type(error)(f"Cannot write {str(path)!r}: {error.strerror or error}.")
        named.errno = error.errno
        raise named from error


def writable(path: str | os.PathLike[str]) -> Path:
    """The full path, if a file can be put there."""
    target = Path(path).expanduser().resolve()
    with _naming(path):
        if not target.parent.is_dir():
            raise FileNotFoundError("its folder does not exist")
        if target.exists() and not target.is_file():
            raise ValueError(f"Cannot write {str(path)!r}: it is not a regular file. Give a file name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError("it is read-only")
        # Only an attempt shows whether a folder takes new files: its permissions do not tell of a read-only disk.
        os.rmdir(tempfile.mkdtemp(dir=target.parent, prefix=_DRAFT_PREFIX))
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file, which replaces ``path`` only if the block that writes it ends without an error."""
    target = writable(path)
    with _naming(path), tempfile.TemporaryDirectory(dir=target.parent, prefix=_DRAFT_PREFIX) as folder:
        draft = Path(folder) / target.name
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
