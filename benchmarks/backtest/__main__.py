"""The bounds of backtest on real trials and in simulations, and robust against plain learning at real sites.

python -m benchmarks.backtest [real] [robust] [fixed] [skewed] [learned] [forward] [--data FOLDER] [--scale 1]
"""

import argparse
import os
import time
import warnings
from functools import partial
from pathlib import Path

from .real import real_sites, robust_against_plain
from .simulated import SETTINGS, coverage


def main():
    on_trials = {"real": real_sites, "robust": robust_against_plain}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.backtest", description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*on_trials, *SETTINGS])
    parser.add_argument("--data", default=os.environ.get("FDRO_DATA"), help="the folder of the public trials")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of runs")
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args()
    parts = {name: partial(coverage, each, options.scale, options.seed) for name, each in SETTINGS.items()}
    for name, part in on_trials.items():
        parts[name] = (
            partial(part, Path(options.data)) if options.data else partial(print, "No --data was given.")
        )
    if unknown := set(options.parts) - set(parts):
        parser.error(f"There is no part {unknown.pop()!r}. The parts are {', '.join(parts)}.")
    # Small sites and thin pairs are part of what is measured.
    warnings.simplefilter("ignore")
    for name in options.parts:
        start = time.process_time()
        parts[name]()
        print(f"{name}: {time.process_time() - start:.0f} s of CPU\n", flush=True)


if __name__ == "__main__":
    main()
