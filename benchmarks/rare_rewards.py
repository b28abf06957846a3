"""How often the upper radii of calibrate_radii cover a shift of rare or skewed rewards, and its false alarms.

python benchmarks/rare_rewards.py [--runs 40] [--rows 10000] [--seed 1000] [--continuous]

A guarantee holds if it is no better than the target's true mean, or if the upper radius is infinite. A false
alarm is an estimated reward radius of 0.01 or more between two samples of the source.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import fdro_cvx as fd


def baskets(random, rows, rate, sigma=0.7):
    return (random.random(rows) < rate) * random.lognormal(4, sigma, rows)


# Each setting has the source's rewards, what the shift does to them, and whether higher is better.
SETTINGS = {
    "3% buy, baskets fall 80%": (lambda r, n: baskets(r, n, 0.03), lambda y: 0.2 * y, True),
    "1% buy, baskets fall 30%": (lambda r, n: baskets(r, n, 0.01), lambda y: 0.7 * y, True),
    "0.2% buy, baskets fall 90%": (lambda r, n: baskets(r, n, 0.002), lambda y: 0.1 * y, True),
    "2% claim, losses triple": (lambda r, n: baskets(r, n, 0.02, 1), lambda y: 3 * y, False),
    "log-normal, top 2% capped": (lambda r, n: r.lognormal(0, 2, n), lambda y: np.minimum(y, 60), True),
    "jackpots of 0.5% vanish": (
        lambda r, n: r.random(n) + 1000 * (r.random(n) < 0.005),
        lambda y: np.minimum(y, 1),
        True,
    ),
    "counts, those over 40 halve": (
        lambda r, n: r.zipf(2, n).clip(max=2000),
        lambda y: np.where(y > 40, y // 2, y),
        True,
    ),
    "5% buy, each pays 20 less": (lambda r, n: baskets(r, n, 0.05), lambda y: np.maximum(y - 20, 0), True),
}


def log_of(random, reward, higher_is_better, continuous):
    rows = len(reward)
    context = random.random(rows) if continuous else random.integers(0, 4, rows)
    frame = pd.DataFrame({"x": context, "sent": random.integers(0, 2, rows), "y": reward})
    return fd.BanditLog(frame, context=["x"], action="sent", reward="y", higher_is_better=higher_is_better)


def run(setting, truth, options, seed):
    draw, shift, higher = SETTINGS[setting]
    random = np.random.default_rng(seed)
    rewards = [draw(random, options.rows), draw(random, options.rows), shift(draw(random, options.rows))]
    source, same, target = (log_of(random, reward, higher, options.continuous) for reward in rewards)
    quiet = fd.calibrate_radii(source, same, policy=0)
    radii = fd.calibrate_radii(source, target, policy=0)
    holds = infinite = np.isinf(radii.reward_radius_upper.item())
    if not infinite:
        sets = {f"{of}_set": fd.KLBall(radii[f"{of}_radius_upper"].item()) for of in ("context", "reward")}
        value = fd.evaluate_policy(source, 0, **sets).value.item()
        holds = value <= truth if higher else value >= truth
    return {
        "holds": holds,
        "infinite": infinite,
        "false alarm": quiet.reward_radius.item() >= 0.01,
        "estimate with no shift": quiet.reward_radius.item(),
        "upper with no shift": quiet.reward_radius_upper.item(),
        "context with no shift": quiet.context_radius.item(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--continuous", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for setting, (draw, shift, _) in SETTINGS.items():
        truth = shift(draw(np.random.default_rng(0), 4_000_000)).mean()
        runs = pd.DataFrame(run(setting, truth, options, options.seed + each) for each in range(options.runs))
        print(f"{setting:28}", *(f"{name} {mean:.3g};" for name, mean in runs.mean().items()), flush=True)
