"""The settings that the experiments share, and the learning of every method's policies."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

import fdro_cvx as fd
from fdro_cvx import baselines

Row = dict[str, Any]
Fits = Iterator[tuple[str, float, xr.Dataset]]

IS, SELF_NORMALISED, POEM, JOINT = "importance sampling", "self-normalised", "POEM", "joint DRO"
TAYLOR, FITTED = "Factored DRO, Taylor", "Factored DRO, fitted"

# The paper's radius for the layer that is not being swept.
SMALL_RADIUS = 0.001
RADII = (0.001, 0.01, 0.1, 0.3, 0.5, 1.0, 2.0)


@dataclass(frozen=True)
class Effort:
    """How much work a run does. The quick one only shows that everything runs."""

    quick: bool

    @property
    def rows(self) -> int:
        """The size of a simulated log, and of its test set."""
        return 1_500 if self.quick else 20_000

    def radii(self, radii: Iterable[float], needed: float) -> list[float]:
        """The radii of a sweep. A quick run keeps the first, and the one that the tables need."""
        radii = list(radii)
        return [radii[0], needed] if self.quick else radii

    def softmax(self, columns: list[str] | None = None) -> fd.Softmax:
        """Eq. 13, which every method learns."""
        return fd.Softmax(columns, restarts=1 if self.quick else 4)


def baseline_fits(log: fd.BanditLog, policy_class: fd.Softmax, radii: list[float]) -> Fits:
    """The baselines' policies, as (method, radius, fit). POEM's λ is √(2 n radius)."""
    methods = [
        (IS, 0.0, baselines.ImportanceSampling()),
        (SELF_NORMALISED, 0.0, baselines.ImportanceSampling(self_normalized=True)),
        *((POEM, radius, baselines.POEM(np.sqrt(2 * len(log) * radius))) for radius in radii),
        *((JOINT, radius, baselines.JointDRO(radius)) for radius in radii),
    ]
    for name, radius, method in methods:
        yield name, radius, baselines.learn_policy(log, policy_class, method=method)


def factored_fits(
    name: str, data: Any, policy_class: fd.Softmax, radii: list[float], swept: str = "context", **options: Any
) -> Fits:
    """Factored DRO's policies, with the radius of the ``swept`` layer running through ``radii``."""
    sets = {"context_set": fd.KLBall(SMALL_RADIUS), "reward_set": fd.KLBall(SMALL_RADIUS)}
    sweep = fd.learn_policy(data, policy_class, **sets | {f"{swept}_set": fd.KLBall(radii)} | options)
    for radius in radii:
        yield name, radius, sweep.sel({f"{swept}_radius": radius})


def all_fits(log: fd.BanditLog, policy_class: fd.Softmax, radii: list[float], swept: str = "context") -> Fits:
    """The baselines, the paper's algorithm, and the same with this package's default reward model."""
    yield from baseline_fits(log, policy_class, radii)
    yield from factored_fits(TAYLOR, log, policy_class, radii, swept, reward_model="taylor")
    yield from factored_fits(FITTED, log, policy_class, radii, swept, reward_model="fitted")


def rows_of(method: str, radius: float, values: dict[str, float]) -> Iterator[Row]:
    """One row of numbers for each thing that was measured of a policy."""
    for measure, value in values.items():
        yield {"method": method, "radius": radius, "measure": measure, "value": float(value)}
