"""The first calls with nothing cached, against the same calls in the first release."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .measure import Row, agree, at_most

RELEASE = "decc6d38"
_ROOT = Path(__file__).parents[2]
_CALLS = ("the first `worst_case` with a `KLBall`", "then the first with a `Moment` that binds")
_PROGRAM = """
import json, time
from fdro_cvx import KLBall, Moment, worst_case

found = []
for ball in (KLBall(0.1), KLBall(0.1) & Moment(lambda support: [0, 1, 0, 1], lower=0.6)):
    start = time.process_time()
    value = worst_case([0, 1, 2, 3], ball).value.item()
    found.append([time.process_time() - start, value])
print(json.dumps(found))
"""


def first_calls(folder: Path) -> np.ndarray:
    """The CPU time and the value of each call, in a new process that imports the package from this folder."""
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(folder)}
        printed = subprocess.check_output([sys.executable, "-c", _PROGRAM], cwd=folder, env=settings)
    return np.array(json.loads(printed))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder) / "release.zip"
        subprocess.run(["git", "archive", "--output", archive, RELEASE, "fdro_cvx"], cwd=_ROOT, check=True)
        shutil.unpack_archive(archive, folder)
        # The two take turns, so that load slows both alike.
        ours, theirs = np.min([[first_calls(_ROOT), first_calls(Path(folder))] for _ in range(3)], axis=0)
    agree(ours[:, 1], theirs[:, 1], 1e-10)
    for call, own, other in zip(_CALLS, ours[:, 0], theirs[:, 0], strict=True):
        yield at_most(f"{call}, CPU time with nothing cached", "the first release", own, other, 0.5)
