"""The list of experiments, and the running of one."""

import io
import lzma
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from PIL import Image

import fdro_cvx as fd
from fdro_cvx._core.progress import tracked

from . import accuracy, figures, real, simulated, tables
from .methods import Effort, Row

SCENE, VOTING = "scene.csv", "ggl2008_voting.csv"
SOURCES = {
    SCENE: "Boutell, Luo, Shen and Brown (2004), from https://github.com/tsoumakas/mulan. Convert it "
    "from ARFF to CSV, with the columns Att1 to Att294 and the six labels.",
    VOTING: "Gerber, Green and Larimer (2008), as published, from https://github.com/grf-labs/maq.",
}


@dataclass(frozen=True)
class Experiment:
    """``run(effort, seed)`` gives one run's numbers. With a data ``file``, it also takes that file's path."""

    run: Callable[..., Iterator[Row]]
    runs: int
    draw: Callable[[pd.DataFrame], figures.Figures]
    tabulate: Callable[[pd.DataFrame], str] = tables.rewards
    file: str | None = None


EXPERIMENTS = {
    "bernoulli": Experiment(simulated.bernoulli, 10, figures.bernoulli, tables.bernoulli),
    "scene": Experiment(real.scene, 30, figures.scene, file=SCENE),
    "voting": Experiment(real.voting, 30, figures.voting, file=VOTING),
    "gaussian": Experiment(simulated.gaussian, 10, figures.gaussian),
    "reward-shift": Experiment(simulated.reward_shift, 10, figures.reward_shift),
    "convergence": Experiment(accuracy.convergence, 100, figures.convergence, tables.convergence),
    "taylor": Experiment(accuracy.taylor, 10, figures.taylor, tables.taylor),
    "mailing": Experiment(real.mailing, 30, figures.mailing, tables.mailing, VOTING),
}


def find(file: str, folder: Path | None) -> Path | None:
    """The data file, plain or compressed, if the folder has it."""
    paths = [folder / file, folder / f"{file}.xz"] if folder else []
    return next((path for path in paths if path.is_file()), None)


@contextmanager
def _unpacked(path: Path | None) -> Iterator[tuple[Path, ...]]:
    """The further arguments of a run. A compressed file is unpacked once, and not in every run."""
    if path is None or path.suffix != ".xz":
        yield (path,) if path else ()
        return
    with tempfile.TemporaryDirectory() as folder:
        with lzma.open(path) as packed, (plain := Path(folder) / path.stem).open("wb") as target:
            shutil.copyfileobj(packed, target)
        yield (plain,)


def measure(name: str, effort: Effort, path: Path | None) -> tuple[pd.DataFrame, list[str]]:
    """The numbers of all runs, and the package's warnings, which sweeps to large radii are bound to raise."""
    experiment, rows = EXPERIMENTS[name], []
    with _unpacked(path) as arguments, warnings.catch_warnings(record=True) as caught:
        for category in (fd.AccuracyWarning, fd.CoverageWarning):
            warnings.simplefilter("always", category)
        for seed in tracked(range(2 if effort.quick else experiment.runs), name):
            rows += [{"run": seed} | row for row in experiment.run(effort, seed, *arguments)]
    return pd.DataFrame(rows), [str(warning.message) for warning in caught]


def present(name: str, out: Path) -> None:
    """Write an experiment's tables and figures from its saved numbers."""
    experiment, numbers = EXPERIMENTS[name], pd.read_csv(out / f"{name}.csv")
    heading = f"# {name}: means of {numbers['run'].nunique()} runs, with 95% intervals\n\n"
    (out / f"{name}.md").write_text(heading + experiment.tabulate(numbers), encoding="utf-8")
    for title, figure in experiment.draw(numbers).items():
        figure.savefig(drawn := io.BytesIO(), dpi=80)
        # A palette makes the file a third of the size.
        Image.open(drawn).convert("RGB").quantize(256).save(out / f"{title}.png", optimize=True)
