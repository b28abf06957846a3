"""Whole commands, from the start of the process to its end."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import fdro_cvx as fd

from .logs import large_frame
from .measure import Row, megabytes, under

FDRO = str(Path(sys.executable).with_name("fdro"))
RADII = ["--context-radius", "0.1", "--reward-radius", "0.001"]
# A child's peak memory includes its parent's at the fork, so a small process stands between them.
_WATCH = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run(*arguments: object, **environment: str) -> tuple[float, int]:
    """The wall time and peak resident memory of one command."""
    command, start = [sys.executable, "-S", "-c", _WATCH, FDRO, *map(str, arguments)], time.perf_counter()
    peak = int(subprocess.check_output(command, env=os.environ | environment))
    return time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024)


def rows(voting: Path | None) -> Iterator[Row]:
    yield under("`fdro --help`", min(run("--help") for _ in range(3))[0], 0.5)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large_frame(2_000, False).to_csv(folder / "small.csv", index=False)
        small = [folder / "small.csv", "--context", "band", "--action", "offer", "--reward", "spend", *RADII]
        yield under(
            "`fdro evaluate`, 2,000 rows", min(run("evaluate", *small, "--policy", 0) for _ in range(3))[0], 4
        )
        yield under(
            "`fdro demo`, compiling the kernel", run("demo", NUMBA_CACHE_DIR=str(folder / "demo"))[0], 60
        )
        if voting:
            columns = ["--context", "sex,yob,p2002,p2004", "--action", "treatment", "--reward", "voted"]
            learn, cache = (
                ["learn", voting, *columns, *RADII, "--out", folder / "fit.nc"],
                str(folder / "learn"),
            )
            for state in ("compiling the kernel", "kernel cached"):
                seconds, peak = run(*learn, NUMBA_CACHE_DIR=cache)
                yield under(f"`fdro learn` on the voting data, with the held-out value, {state}", seconds, 12)
            yield under("its peak memory", peak, 1e9, megabytes)
        fd.datasets.Simulation().sample(1_000_000).to_parquet(folder / "million.parquet")
        columns = ["--context", "group,x1,x2,x3,x4", "--action", "action", "--reward", "reward"]
        seconds, peak = run("learn", folder / "million.parquet", *columns, *RADII, "--folds", 0)
        yield under("`fdro learn --folds 0`, a million continuous contexts", seconds, 120)
        yield under("its peak memory", peak, 4e9, megabytes)
