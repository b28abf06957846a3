"""Solve and certify problems with known answers in awkward units, and print each family's shares."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from .known_answers import FAMILIES, Outcome, known_problem, outcome

# The tests use the first seeds, and the scaling was developed on those below this one.
FIRST_SEED = 1_000


def solved(family: str, seed: int) -> Outcome:
    return outcome(known_problem(family, seed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.certificates", description=__doc__)
    parser.add_argument("--problems", type=int, default=625 * len(FAMILIES))
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().problems // len(FAMILIES))

    def show(name: str, found: list[Outcome]) -> None:
        certified, proved = np.mean([(each.certified, each.proved) for each in found], axis=0)
        wrong = sum(each.wrong for each in found)
        print(f"| {name} | {len(found):,} | {certified:.2%} | {proved:.2%} | {wrong} |", flush=True)

    print("| Family | Problems | Certified | And proved | Wrong in silence |\n" + "| --- " * 5 + "|")
    everything: list[Outcome] = []
    with ProcessPoolExecutor() as pool:
        for family in FAMILIES:
            own = list(pool.map(solved, [family] * len(seeds), seeds, chunksize=10))
            show(family, own)
            everything += own
    show("all", everything)
    sys.exit(any(each.wrong for each in everything))
