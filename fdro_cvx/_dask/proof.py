"""The certificate of a log whose contexts stay in their partitions.

Each partition proves its own contexts' reward layer as memory does. The context layer is then proved by passes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._core.arrays import Batch, Floats, Integers, slices
from .._core.pieces import added
from .._data.store import MemoryStore
from .._policies.bracket import Bracket, ProvedContexts, Term
from .._rewards.fitted import ModelledRewards
from .._rewards.model import Rewards
from .._worst_case.verdict import relative_gap
from .kl_passes import Passes, tilt_exponent
from .partitions import Partitions

if TYPE_CHECKING:
    from .._dual.kl.passes import Tilt

# So many pairs are proved at once, since a proof has a dozen tables.
_PAIRS = 500_000


def _verdict(parts: list[ProvedContexts]) -> ProvedContexts:
    """What holds for all of some contexts, without the figures of any one."""
    ends = np.array([part.ends for part in parts])
    nothing = np.empty(0)
    return ProvedContexts(
        nothing,
        nothing,
        nothing,
        np.max([part.violation for part in parts], axis=0),
        np.all([part.proved for part in parts], axis=0),
        np.column_stack([ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)]),
    )


@dataclass(frozen=True, eq=False)
class _Proved:
    """A partition's ``contexts``, each with its ``mass``."""

    mass: Floats
    contexts: ProvedContexts

    def __sizeof__(self) -> int:
        return self.mass.nbytes + 3 * self.contexts.dual.nbytes


def _proved(model: ModelledRewards, terms_of: Callable[[Rewards], list[Term]], piece: MemoryStore) -> _Proved:
    mass = piece.rows.mass
    parts = [
        ProvedContexts.of(terms_of(model.on(piece.contexts.take(rows), mass[rows])))
        for rows in slices(len(mass), _PAIRS // piece.actions + 1)
    ]
    names = ("primal", "dual", "distance")
    figures = {name: np.hstack([getattr(part, name) for part in parts]) for name in names}
    return _Proved(mass, replace(_verdict(parts), **figures))


def _own_verdict(piece: _Proved) -> ProvedContexts:
    return _verdict([piece.contexts])


def _lower_bounds(piece: _Proved, version: int) -> tuple[Integers, Batch]:
    dual = piece.contexts.dual
    return np.zeros(1, dtype=int), Batch.dense(dual[version % len(dual)], piece.mass)


def _population_sums(tilt: "Tilt", piece: _Proved) -> list[Floats]:
    """Σ 1, Σ primal and Σ distance, under the nominal masses and under the tilted ones, as (version, 2, 3)."""
    contexts = piece.contexts
    sums = []
    for version, (low, alpha) in enumerate(zip(tilt.low, tilt.multiplier, strict=True)):
        step = version % len(contexts.dual)
        with np.errstate(all="ignore"):
            tilted = piece.mass * np.exp(-tilt_exponent(contexts.dual[step] - low, alpha))
        figures = np.array([np.ones(len(tilted)), contexts.primal[step], contexts.distance[step]])
        sums.append([figures @ piece.mass, figures @ tilted])
    return [np.array(sums)]


def bracket_by_passes(
    listed: Bracket, model: ModelledRewards, terms_of: Callable[[Rewards], list[Term]], pieces: Partitions
) -> Bracket:
    """The bracket of all ``pieces`` under the KL balls of the ``listed`` one, whose distributions it keeps."""
    assert listed.context_radii is not None
    shape = listed.dual.shape
    proved = pieces.map(partial(_proved, model, terms_of), keep=True)
    verdict = proved.reduce(_own_verdict, _verdict)
    radius = np.repeat(listed.context_radii, shape[1])[:, None]
    passes = Passes(proved, _lower_bounds, radius.shape)
    tilt = passes.solve(radius)
    attained, bound, share = passes.checked(radius, tilt)
    (sums,) = proved.reduce(partial(_population_sums, tilt), added)
    nominal, tilted = np.moveaxis(sums[..., 1:] / sums[..., :1], 1, 0)
    primal, distance = (share * tilted + (1 - share) * nominal).T.reshape(2, *shape)
    # The certificate must also cover the value that users get.
    between = np.ptp([attained, bound, tilt.value], axis=0).reshape(shape)
    contexts = [
        replace(step, sides=replace(step.sides, multiplier=alpha), gap=gap, by_cones=np.zeros(shape[1], bool))
        for step, alpha, gap in zip(
            listed.contexts,
            tilt.multiplier.reshape(shape),
            relative_gap(between, tilt.span.reshape(shape)),
            strict=True,
        )
    ]
    return replace(
        listed,
        primal=primal,
        dual=bound.reshape(shape),
        gap=relative_gap(distance + between, verdict.span),
        violation=np.broadcast_to(verdict.violation, shape).copy(),
        proved=np.broadcast_to(verdict.proved, shape).copy(),
        contexts=contexts,
    )
