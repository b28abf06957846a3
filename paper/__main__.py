"""Reproduce the paper. Each experiment writes NAME.csv, NAME.md, NAME.warnings.txt and its figures."""

import argparse
import os
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from .experiments import EXPERIMENTS, SOURCES, find, measure, present
from .methods import Effort


def _arguments(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m paper", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(EXPERIMENTS)}")
    parser.add_argument("--quick", action="store_true", help="two small runs of each, to show that it works")
    folder = {"type": Path, "metavar": "FOLDER"}
    files = " and ".join(SOURCES)
    default = os.environ.get("FDRO_DATA") or None
    parser.add_argument(
        "--data", default=default, help=f"holds {files}, or .xz; default: $FDRO_DATA", **folder
    )
    parser.add_argument("--out", help="default: build/paper, or build/paper-quick", **folder)
    parser.add_argument(
        "--redraw", action="store_true", help="only redo the tables and figures, from NAME.csv"
    )
    arguments = parser.parse_args(words)
    if unknown := [name for name in arguments.names if name not in EXPERIMENTS]:
        parser.error(f"There is no experiment {unknown[0]!r}. The choices are: {', '.join(EXPERIMENTS)}.")
    arguments.out = arguments.out or Path("build", "paper-quick" if arguments.quick else "paper")
    return arguments


def _run(name: str, arguments: argparse.Namespace) -> str:
    """Do one experiment, and say how it went."""
    file, saved, start = EXPERIMENTS[name].file, arguments.out / f"{name}.csv", time.process_time()
    if arguments.redraw:
        if not saved.is_file():
            return f"skipped, since there is no {saved}."
        present(name, arguments.out)
        return "redrawn."
    path = find(file, arguments.data) if file else None
    if file and not path:
        return (
            f"skipped. Put {file} in a folder, and name that with --data. It is the data of {SOURCES[file]}"
        )
    arguments.out.mkdir(parents=True, exist_ok=True)
    numbers, warnings = measure(name, Effort(arguments.quick), path)
    numbers.to_csv(saved, index=False)
    saved.with_suffix(".warnings.txt").write_text("".join(f"{line}\n" for line in warnings), encoding="utf-8")
    present(name, arguments.out)
    return f"{time.process_time() - start:.0f} s of CPU, {len(warnings)} warnings, {saved.with_suffix('.md')}"


def main(words: list[str] | None = None) -> None:
    """Run the command."""
    arguments = _arguments(words)
    # The matrices are small, and one thread gives the same rounding on any number of cores.
    with threadpool_limits(1):
        for name in arguments.names or EXPERIMENTS:
            print(f"{name}: {_run(name, arguments)}", flush=True)


if __name__ == "__main__":
    main()
