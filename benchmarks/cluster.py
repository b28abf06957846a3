"""Evaluate and backtest a policy on a Parquet log that is larger than its workers' memory.

    python benchmarks/cluster.py [--rows 100000000] [--workers 2] [--memory 2GB] [--only evaluate|backtest]

The log is written to a temporary folder, at about 1 GB for 100 million rows, and removed afterwards.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import fdro_cvx as fd
from fdro_cvx._dask.cluster import local_cluster

FILE_ROWS, BYTES_FOR_A_ROW = 1_000_000, 12
REGIONS, OFFERS = 50, ["coupon", "gift", "mail", "none"]
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.05)}
MEAN = 1 + np.random.default_rng(0).random((REGIONS, len(OFFERS)))
# The factor by which spending differs at each site, in the log that is backtested.
SITE_SCALES = np.exp(0.05 * np.random.default_rng(1).normal(size=20))
SHARES = (1 + REGIONS * (np.arange(REGIONS) == 0)) / (2 * REGIONS)


def write(number, rows, folder, with_sites):
    """One file. Half of the rows fall in one pair, and each pair's spending is exponential."""
    random = np.random.default_rng(number)
    crowd = random.random(rows) < 0.5
    region = np.where(crowd, 0, random.integers(REGIONS, size=rows))
    offer = np.where(crowd, 3, random.integers(len(OFFERS), size=rows))
    spend = random.exponential(MEAN[region, offer])
    site = random.integers(len(SITE_SCALES), size=rows, dtype=np.int8)
    spend *= SITE_SCALES[site] if with_sites else 1
    columns = {
        "region": pd.Categorical.from_codes(region, [f"r{place:02}" for place in range(REGIONS)]),
        "offer": pd.Categorical.from_codes(offer, OFFERS),
        "spend": spend,
        "bought": spend > 1,
    }
    columns |= {"site": site} if with_sites else {}
    pd.DataFrame(columns).to_parquet(Path(folder, f"{number:05}.parquet"))


def true_value(reward):
    """The value under the distribution that wrote the log."""
    from scipy.optimize import brentq

    mean, radius = MEAN[:, 3], SHIFT["reward_set"].radius
    if reward == "spend":
        # A tilted exponential is exponential, with its mean times c where c − 1 − log c is the radius.
        q = mean * brentq(lambda c: c - 1 - np.log(c) - radius, 1e-9, 1)
    else:
        chances = np.column_stack([-np.expm1(-1 / mean), np.exp(-1 / mean)])
        q = fd.worst_case([0, 1], SHIFT["reward_set"], nominal=chances).value.values
    return fd.worst_case(q, SHIFT["context_set"], nominal=SHARES).value.item()


def regrouped_value(radius):
    """The mean over the other regions of an exponential's worst mean in a chi-square ball.

    The ratio is proportional to max(t − r, 0), with the t at which its variance is the radius.
    """
    from scipy.optimize import brentq

    def moments(t):
        first = t + np.expm1(-t)
        return first, t**2 - 2 * first

    t = brentq(lambda t: moments(t)[1] / moments(t)[0] ** 2 - 1 - radius, 0.1, 1e3)
    return MEAN[1:, 3].mean() * (t - moments(t)[1] / moments(t)[0])


def usage():
    """A process's CPU seconds, and its peak memory in GB as Linux counts it."""
    own = resource.getrusage(resource.RUSAGE_SELF)
    return own.ru_utime + own.ru_stime, own.ru_maxrss / 1e6


class Meter:
    """Prints the time and memory of each step, in this process, the workers of a client, and any command."""

    def __init__(self, client):
        self.client = client
        self.workers = set(client.run(usage))
        self.commands = np.zeros(2)
        print("reward  step       wall s  CPU s  worker GB  client GB")

    def _usage(self):
        seconds, peaks = np.transpose([usage(), self.commands, *self.client.run(usage).values()])
        return seconds.sum(), peaks[2:].max(), peaks[:2].max()

    def __call__(self, reward, step, call, /, *arguments, **keywords):
        before, start = self._usage()[0], time.perf_counter()
        found = call(*arguments, **keywords)
        wall = time.perf_counter() - start
        if set(self.client.run(usage)) != self.workers:
            raise SystemExit("A worker was restarted, so it did not stay within its memory.")
        seconds, worker, client = self._usage()
        print(
            f"{reward:7} {step:9} {wall:7.1f} {seconds - before:6.1f} {worker:10.2f} {client:10.2f}",
            flush=True,
        )
        return found

    def fdro(self, *arguments):
        """Run a command on the client's cluster."""
        program = [sys.executable, "-c", "from fdro_cvx._cli.app import main; main()"]
        arguments = [*arguments, "--scheduler", self.client.scheduler.address]
        with subprocess.Popen([*program, *arguments], stdout=subprocess.DEVNULL) as command:
            _, status, used = os.wait4(command.pid, 0)
        if status:
            raise SystemExit(f"fdro {' '.join(arguments)} failed.")
        self.commands = (
            self.commands[0] + used.ru_utime + used.ru_stime,
            max(self.commands[1], used.ru_maxrss / 1e6),
        )


def evaluate(measured, folder, rows):
    """Evaluate and certify a fixed policy, and check its value against the truth."""
    for reward in ("bought", "spend"):
        log = measured(reward, "read", fd.read_log, folder, context=["region"], action="offer", reward=reward)
        value = measured(reward, "evaluate", fd.evaluate_policy, log, "none", **SHIFT).value.item()
        proof = measured(reward, "certify", fd.certify_policy, log, "none", **SHIFT)
        ends = measured(reward, "interval", fd.evaluate_policy, log, "none", **SHIFT, confidence=0.95)
        truth = true_value(reward)
        print(f"  value {value:.6f} ({ends.lower:.6f} to {ends.upper:.6f}), true value {truth:.6f}")
        print(f"  gap {proof.gap:.1e}", flush=True)
        if not proof.certified or abs(value - truth) > 10 / np.sqrt(rows):
            raise SystemExit("The value is wrong.")
    # Without the crowded pair, the rows can be regrouped for a set that passes do not solve.
    rest = dd.read_parquet(folder, filters=[("region", "!=", "r00")])
    log = measured(
        "spend", "read rest", fd.BanditLog, rest, context=["region"], action="offer", reward="spend"
    )
    shift = {"context_set": fd.KLBall(0), "reward_set": fd.ChiSquareBall(0.04)}
    value = measured("spend", "regroup", fd.evaluate_policy, log, "none", **shift).value.item()
    print(f"  value {value:.6f}, true value {(truth := regrouped_value(0.04)):.6f}")
    if abs(value - truth) > 10 / np.sqrt(rows):
        raise SystemExit("The value is wrong.")


def backtest(measured, folder, rows):
    """Run ``fdro backtest``, which learns a table without each site, and check each site's value against the truth."""
    for reward in ("bought", "spend"):
        out = str(Path(folder, "_bounds.nc"))
        roles = ["--context", "region", "--action", "offer", "--reward", reward, "--by", "site"]
        measured(
            reward,
            "backtest",
            measured.fdro,
            "backtest",
            folder,
            *roles,
            "--policy-class",
            "table",
            "--out",
            out,
        )
        found = fd.load(out)
        mean = SITE_SCALES[:, None] * MEAN.max(axis=1)
        truth = (mean if reward == "spend" else np.exp(-1 / mean)) @ SHARES
        errors = ((found.site_value - truth) / found.site_value_error).values
        kept = (truth >= found.value_bound.item()).sum()
        print(f"  value bound {found.value_bound:.5f}, which {kept} of the {len(truth)} sites keep")
        print(
            f"  the sites lie {errors.min():.1f} to {errors.max():.1f} standard errors from the best policy's values"
        )
        if "sampled_rows" in found.attrs or found.rows != rows or np.abs(errors).max() > 5:
            raise SystemExit("The backtest is wrong.")


def main():
    steps = {"evaluate": evaluate, "backtest": backtest}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="2GB", help="the limit of each worker")
    parser.add_argument("--only", choices=steps, help="run one part alone")
    options = parser.parse_args()
    if shutil.disk_usage(tempfile.gettempdir()).free < 4 * BYTES_FOR_A_ROW * options.rows:
        raise SystemExit("The temporary folder has too little room. Set TMPDIR, or lower --rows.")
    sizes = np.diff([*range(0, options.rows, FILE_ROWS), options.rows]).tolist()
    for name in [options.only] if options.only else steps:
        with (
            tempfile.TemporaryDirectory() as folder,
            local_cluster(options.workers, memory_limit=options.memory) as cluster,
            Client(cluster) as client,
        ):
            writer = partial(write, folder=folder, with_sites=name == "backtest")
            client.gather(client.map(writer, range(len(sizes)), sizes))
            size = sum(path.stat().st_size for path in Path(folder).iterdir())
            print(f"{options.rows:,} rows in {size / 1e9:.2f} GB")
            steps[name](Meter(client), folder, options.rows)


if __name__ == "__main__":
    main()
