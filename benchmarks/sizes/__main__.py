"""Try each stated limit just below and just above it, and each call at ten times its usual size.

Every trial is a process of its own, under a cap on memory and on CPU time.
"""

import argparse
import json
import resource
import signal
import subprocess
import sys
import time
import warnings
from typing import NamedTuple

MEMORY = 4 << 30


class Outcome(NamedTuple):
    """How a trial ended, the CPU seconds of the call, and the process's peak memory with its inputs."""

    end: str
    seconds: float = 0.0
    megabytes: float = 0.0

    def __str__(self) -> str:
        return f"{self.end}, {self.seconds:.1f} s, {self.megabytes:,.0f} MB" if self.megabytes else self.end


def attempt(name: str, size: int, seconds: int) -> Outcome:
    """Run one trial in this process, which it caps."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    from .trials import TRIALS

    warnings.simplefilter("ignore")
    call = TRIALS[name].prepare(size)
    start = time.process_time()
    try:
        call()
        end = "finished"
    except MemoryError:
        end = "**out of memory**"
    except ValueError as error:
        end = "refused" if "limit" in str(error) else f"**{str(error)[:100]}**"
    return Outcome(
        end, time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    )


def apart(name: str, size: int, seconds: int) -> Outcome:
    """Run one trial in a new process."""
    command = [sys.executable, "-m", "benchmarks.sizes", name, f"--size={size}", f"--seconds={seconds}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == -signal.SIGXCPU:
        return Outcome(f"**unfinished at {seconds} s**")
    if done.returncode:
        return Outcome(f"**failed: {(done.stderr.strip().splitlines() or [done.returncode])[-1]}**")
    return Outcome(*json.loads(done.stdout.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sizes", description=__doc__)
    parser.add_argument("names", nargs="*", help="the trials to run; by default all")
    parser.add_argument("--seconds", type=int, default=300, help="the cap on each process's CPU time")
    parser.add_argument("--size", type=int, help="run the one named trial at this size, in this process")
    given = parser.parse_args()
    if given.size is not None:
        print(json.dumps(attempt(given.names[0], given.size, given.seconds)))
        return
    from .trials import TRIALS

    print("| Trial | Size | Outcome | Larger size | Outcome |\n" + "| --- " * 5 + "|")
    for name in given.names or TRIALS:
        cells = (f"{size:,} | {apart(name, size, given.seconds)}" for size in TRIALS[name].sizes)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
