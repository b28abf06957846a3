"""The bytes or the text of a file, uncompressed, and the errors for a file that cannot be read."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from ..frames import option

# A smaller file is held in memory, so that its other columns outlive it.
_MOST_BYTES_HELD = 1 << 25


def stamp(path: Path) -> tuple[int, int] | None:
    """Give a file's size and time of change, which show whether it was edited. An absent file has none."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    """Open the one file in a zip archive."""
    archive = zipfile.ZipFile(stream)
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1:
        raise zipfile.BadZipFile(f"it holds {len(names)} files, and must hold one")
    return archive.open(names[0])


# Arrow's gzip and bzip2 refuse some valid files, such as those padded with zeros, and it has no xz or zip.
_DECOMPRESS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: pa.input_stream(stream, compression="zstd"),
    ".zip": _only_member,
}
_DAMAGE = (EOFError, OSError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


class File:
    """A file that can be read more than once. ``suffix`` is its extension under any compression."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(
                f"path must name a file, not a {type(path).__name__}. For a frame, use BanditLog."
            )
        self._path = Path(path).expanduser().absolute()
        self.name = self._path.name
        if self._path.is_dir():
            raise ValueError(f"{os.fspath(path)!r} is a folder. Name one file in it.")
        self._stamp = stamp(self._path)
        large = self._path.is_file() and self._path.stat().st_size > _MOST_BYTES_HELD
        self._held = None if large else self._path.read_bytes()
        name = Path(self.name.lower())
        self._compression = name.suffix if name.suffix in _DECOMPRESS else ""
        self.suffix = Path(name.stem).suffix if self._compression else name.suffix
        if self._compression == ".zip" and not self.suffix:
            with self.open() as member:
                self.suffix = Path(member.name).suffix.lower()

    def _raw(self) -> IO[bytes]:
        if self._held is not None:
            return io.BytesIO(self._held)
        if stamp(self._path) != self._stamp:
            raise ValueError(f"{self.name!r} has changed or moved since it was read. Read it again.")
        return self._path.open("rb")

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """Open the uncompressed bytes. With ``seekable``, a compressed file is unpacked into memory."""
        with self._raw() as raw:
            # Parquet compresses inside the file, and is then often named .parquet.gz all the same.
            packed = self._compression and raw.read(4) != b"PAR1"
            raw.seek(0)
            try:
                stream = _DECOMPRESS[self._compression](raw) if packed else raw
                yield io.BytesIO(stream.read()) if packed and seekable else stream
            except _DAMAGE as error:
                raise self.damage_error(error) from None

    @contextmanager
    def text(self, encoding: str) -> Iterator[IO[str]]:
        """Open the text, with every kind of line end as a newline."""
        with self.open() as stream:
            try:
                yield io.TextIOWrapper(stream, encoding)
            except UnicodeError:
                raise self.encoding_error(encoding) from None

    def damage_error(self, cause: Exception) -> ValueError:
        """Make the error for bytes that are not of the format that the extension names."""
        return ValueError(
            f"{self.name!r} is damaged, cut short or not what its extension says "
            f"({str(cause).strip().rstrip('.')}). Export or copy it again."
        )

    def encoding_error(self, encoding: str) -> ValueError:
        """Make the error for bytes that are not text in this encoding."""
        return ValueError(
            f"{self.name!r} is not {encoding} text. Name its encoding: {option('encoding', 'cp1252')} for "
            f"Excel's Western CSV, or {option('encoding', 'utf-16')} for its Unicode text. A workbook or a "
            "Parquet or compressed file needs its usual extension."
        )
