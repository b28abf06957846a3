"""Coverage and width of the intervals, and false discoveries of cross-validation, by simulation.

python -m benchmarks.intervals [discrete] [continuous] [noise] [--scale 1] [--seed 2026]
"""

import argparse
import time
import warnings

import numpy as np

from .continuous import continuous
from .discrete import discrete
from .noise import noise


def main():
    parts = {"discrete": discrete, "continuous": continuous, "noise": noise}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.intervals", description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of repetitions")
    parser.add_argument("--seed", type=int, default=2026)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.parts:
        start = time.process_time()
        parts[name](np.random.default_rng(arguments.seed), arguments.scale)
        print(f"{name}: {time.process_time() - start:.0f} s of CPU\n")


if __name__ == "__main__":
    main()
