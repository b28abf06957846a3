"""How a fit's log was sampled, which a fit records so that it can be watched without that log."""

import json
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from ..._core.arrays import Floats
from ..._core.descriptions import SAMPLING_ATTR
from ..._core.pieces import added
from ..._data.log import LogData
from ..._data.store import MemoryStore
from .live import Live


def effective_draws(w: Floats, ww: Floats, www: Floats) -> Floats:
    """How many independent draws give shares as exactly as units of masses w do, from the sums of w, w² and w³.

    This is less than Kish's size, since the heavy units may all be people of one kind.
    """
    return w * ww / www


def _powers(mean_mass: float, piece: MemoryStore) -> list[Floats]:
    live = Live(piece.rows, np.zeros(len(piece.rows), dtype=np.int64), 1)
    mass = live.by_unit() / mean_mass
    return [live.sum_units(mass**power) for power in (1, 2, 3)]


class Sampling(NamedTuple):
    """The ``columns`` of any count, weight and cluster, by role, and the `effective_draws` of the fit's contexts."""

    columns: dict[str, str]
    draws: float | None

    @classmethod
    def of_log(cls, log: LogData) -> Self:
        """The sampling of a log. Only weights or clusters need a pass over its rows."""
        columns = {
            role: name for role, name in log.roles.single.items() if role in ("count", "weight", "cluster")
        }
        listed = log.listed
        draws = rows = listed.store.total_count
        if listed is not log or columns.keys() - {"count"}:
            powers = partial(_powers, listed.cells.mass.sum() / rows)
            draws = effective_draws(*listed.store.pieces(whole_clusters=True).reduce(powers, added)).item()
        return cls(columns, round(draws))

    @classmethod
    def of_fit(cls, fit: xr.Dataset) -> Self:
        """What a fit records. Nothing is known of a given policy's log, or of one behind a reward table."""
        return cls(*json.loads(fit.attrs.get(SAMPLING_ATTR, "[{}, null]")))

    def attrs(self) -> dict[str, str]:
        """The attribute by which a fit records the sampling."""
        return {SAMPLING_ATTR: json.dumps(self)}
