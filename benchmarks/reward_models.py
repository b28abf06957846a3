"""Accuracy and cost of the reward models on the paper's simulation, and the gain of the robust policy.

python benchmarks/reward_models.py [--runs 10] [--rows 20000]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import fdro_cvx as fd
from fdro_cvx._core.progress import tracked
from fdro_cvx.datasets import Simulation

MODELS = {
    "fitted": "fitted",
    "taylor": "taylor",
    "boosting": HistGradientBoostingRegressor(max_depth=3),
    "linear": LinearRegression(),
}
RADII = [0.001, 0.1]
MIXES = [(0.1, 0.4, 0.1, 0.4), (0.25, 0.25, 0.25, 0.25), (0.4, 0.1, 0.4, 0.1), (0.05, 0.05, 0.85, 0.05)]


def q_errors(simulation, rows, seed, model):
    """The root mean square error of Q at each radius, and the CPU seconds of fitting and solving."""
    log, start = simulation.log(rows, seed=seed), time.process_time()
    with warnings.catch_warnings():
        # Taylor's fallback is part of what is measured.
        warnings.simplefilter("ignore", fd.AccuracyWarning)
        found = fd.evaluate_policy(
            log, 0, context_set=fd.KLBall(0), reward_set=fd.KLBall(RADII), reward_model=model
        ).q_value
    record, frame = {"seconds": time.process_time() - start}, found.context.to_dataframe()
    for radius in RADII:
        truth = simulation.q_value(frame, reward_radius=radius).values
        record[f"radius {radius}"] = np.sqrt(np.mean((found.sel(reward_radius=radius).values - truth) ** 2))
    return record


def gains(rows, seed, model):
    """The true reward of the policy learned at context radius 1, less that of the one learned at 0."""
    simulation = Simulation()
    log = simulation.log(rows, seed=seed)
    plain, robust = (
        fd.learn_policy(log, context_set=fd.KLBall(radius), reward_set=fd.KLBall(0.001), reward_model=model)
        for radius in (0, 1)
    )
    return {
        str(mix): simulation.true_value(robust, mix=mix) - simulation.true_value(plain, mix=mix)
        for mix in MIXES
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--rows", type=int, default=20_000)
    options = parser.parse_args()
    seeds = range(options.runs)
    errors = pd.DataFrame(
        {"rewards": rewards, "model": name, **q_errors(Simulation(rewards), options.rows, seed, model)}
        for seed in tracked(seeds, "Errors of Q")
        for rewards in ("bernoulli", "gaussian")
        for name, model in MODELS.items()
    )
    print(f"Root mean square error of Q, {options.rows:,} rows, {options.runs} runs")
    print(errors.groupby(["rewards", "model"], sort=False).agg(["mean", "max"]).round(3).to_string())
    for model in ("fitted", "taylor"):
        table = pd.DataFrame(gains(options.rows, seed, model) for seed in tracked(seeds, "Gains"))
        print(f"\nGain of context radius 1 over radius 0 with the {model} model, by test mix")
        print(table.agg(["mean", "sem", "min"]).T.round(3).to_string())


if __name__ == "__main__":
    main()
