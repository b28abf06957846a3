"""Print every ratio as one Markdown table. Run it on an idle machine."""

import argparse
import warnings
from pathlib import Path

import fdro_cvx as fd

from . import (
    calibration,
    certificates,
    commands,
    compiling,
    cressie_read,
    duals,
    files,
    growth,
    logs,
    modelling,
    programs,
    shapes,
)

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument(
    "--data", type=Path, help="the folder with ggl2008_voting.csv.xz and star_kindergarten.csv.xz"
)
parser.add_argument(
    "parts", nargs="*", help="any of this folder's modules, such as duals or files; by default all"
)
given = parser.parse_args()
voting = given.data and given.data / "ggl2008_voting.csv.xz"
parts = {
    "duals": duals.rows(),
    "cressie_read": cressie_read.rows(),
    "compiling": compiling.rows(),
    "programs": programs.rows(),
    "modelling": modelling.rows(),
    "logs": logs.rows(voting),
    "files": files.rows(),
    "calibration": calibration.rows(),
    "growth": growth.rows(),
    "commands": commands.rows(voting),
    "shapes": shapes.rows(),
    "certificates": certificates.rows(given.data),
}
warnings.simplefilter("ignore", fd.CoverageWarning)
print("| Work | Against | Ours | Theirs | Ratio | Target | Met |\n" + "| --- " * 7 + "|")
for part in given.parts or parts:
    for *cells, met in parts[part]:
        print("|", " | ".join(cells), "|", "" if met is None else "yes" if met else "**no**", "|", flush=True)
if not voting:
    print("\nThe rows on public data need --data; docs/paper.md says where to get it.")
