"""False discoveries of cross-validation."""

import numpy as np
import pandas as pd

import fdro_cvx as fd


def noise(random, scale):
    """No action is better than another, and at reward radius 0 the true advantage is exactly 0."""
    print("| Pure noise | Runs | Held out: significant | Nominal value, held out | In sample |")
    shift = {"context_set": fd.KLBall(0.05), "reward_set": fd.KLBall(0)}
    for name, levels, runs in [("8 contexts", 8, 300), ("a continuous context", None, 100)]:
        found = []
        for _ in range(round(runs * scale)):
            x = random.integers(levels, size=1200) if levels else random.normal(size=1200)
            frame = pd.DataFrame({"x": x, "a": random.integers(3, size=1200), "r": random.random(1200) < 0.5})
            log = fd.BanditLog(
                frame, context=["x"], action="a", reward="r", categorical=["x"] if levels else []
            )
            held = fd.cross_validate(log, fd.Softmax(restarts=1), **shift)
            found.append([held.advantage_lower > 0, held.nominal_value, held.in_sample_nominal_value])
        share, value, in_sample = np.mean(found, axis=0)
        print(f"| {name} | {len(found)} | {share:.3f} | {value:.3f} | {in_sample:.3f} |", flush=True)
