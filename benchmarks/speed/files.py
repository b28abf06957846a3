"""Files to logs: CSV of several shapes against pandas, and Vowpal Wabbit's text as it grows."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

import fdro_cvx as fd
from fdro_cvx import interop

from .measure import Row, agree, at_most, megabytes, peak_bytes, timed

LABELS = ["sex", "region", "member"]
MIXED = [*LABELS, "age", "income", "score", "joined"]
# The file's name, its columns beside the action, its context columns and its reward.
SHAPES = {
    "three columns of labels, binary rewards": ("log.csv", [*LABELS, "bought"], LABELS, "bought"),
    "the same, gzipped": ("log.csv.gz", [*LABELS, "bought"], LABELS, "bought"),
    "small whole numbers, revenue": ("log.csv", ["age", "revenue"], ["age"], "revenue"),
    "seven unused columns": ("log.csv", [*MIXED, "id", "at", "revenue", "bought"], LABELS, "bought"),
    "seven mixed columns, every row its own context": ("log.csv", [*MIXED, "revenue"], MIXED, "revenue"),
}


def customers(rows: int) -> pd.DataFrame:
    """Labels, measurements, dates, an ID and a time stamp, with an offer and what came of it."""
    random = np.random.default_rng(0)
    bought = random.random(rows) < 0.2
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "at": np.datetime64("2024-01-01T00:00:00") + np.sort(random.integers(0, 30_000_000, rows)),
            "sex": random.choice(["female", "male"], rows),
            "region": random.choice(["north", "south", "east", "west", "centre"], rows),
            "member": random.choice(["yes", "no"], rows),
            "age": random.integers(18, 90, rows),
            "income": random.lognormal(10, 1, rows).round(2),
            "score": random.normal(size=rows),
            "joined": (np.datetime64("2020-01-01") + random.integers(0, 1500, rows)).astype(str),
            "offer": random.choice(["none", "mail", "coupon"], rows),
            "bought": bought.astype(int),
            "revenue": (bought * random.lognormal(3, 1, rows)).round(2),
        }
    )


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write what ``to_csv`` would, in a tenth of the time."""
    with pa.output_stream(path) as stream:
        table = pa.Table.from_pandas(frame, preserve_index=False)
        arrow_csv.write_csv(table, stream, arrow_csv.WriteOptions(quoting_style="none"))


def csv_files(folder: Path, rows: int = 2_000_000) -> Iterator[Row]:
    """The reader uses as many threads as Arrow would, and pandas uses one."""
    frame = customers(rows)
    for shape, (name, columns, context, reward) in SHAPES.items():
        write_csv(frame[[*columns, "offer"]], path := folder / name)
        ours, log = timed(partial(fd.read_log, path, context=context, action="offer", reward=reward), 3)
        theirs, read = timed(partial(pd.read_csv, path), 3)
        agree(len(log), len(read), 0)
        work = f"`read_log`, a CSV of {rows:,} rows: {shape} (cores: {pa.cpu_count()})"
        yield at_most(work, "`pandas.read_csv`", ours, theirs, 1.5)


def write_vowpal_wabbit(path: Path, lines: int, features: int) -> None:
    """Write lines that each have one in 150 of the features, as texts have a few of all words."""
    random = np.random.default_rng(0)
    words = random.permutation(np.arange(lines * (features // 150)) % features).reshape(lines, -1)
    with path.open("w") as file:
        for own in words:
            label = f"{random.integers(1, 3)}:{random.integers(0, 2)}:0.5"
            file.write(f"{label} |text {' '.join(f'word{word}' for word in own)}\n")


def vowpal_wabbit_files(folder: Path) -> Iterator[Row]:
    """A log holds every feature of every line, so a file that is both longer and wider costs more than its size."""

    def measured(lines: int, features: int) -> tuple[int, float, int]:
        write_vowpal_wabbit(path := folder / "log.vw", lines, features)
        read = partial(interop.read_vowpal_wabbit, path)
        return path.stat().st_size, timed(read, 2)[0], peak_bytes(read)

    size, seconds, peak = measured(860, 9519)
    work = f"`read_vowpal_wabbit`, {size / 1e3:.0f} kB with 9,519 features"
    for against, shape in {
        "a fifth of the features": (860, 1904),
        "a fifth of the lines": (172, 9519),
    }.items():
        smaller, their_seconds, their_peak = measured(*shape)
        allowed = round(1.2 * size / smaller, 1)
        yield at_most(work, f"{against} ({smaller / 1e3:.0f} kB)", seconds, their_seconds, allowed)
        yield at_most("its peak memory", against, peak, their_peak, allowed, megabytes)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from csv_files(Path(folder))
        yield from vowpal_wabbit_files(Path(folder))
