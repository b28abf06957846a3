"""The two values between which a policy's worst case is proved to lie, in each context and over all of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.arrays import Array, Floats
from .._factored import context_values
from .._rewards.model import RewardProof
from .._worst_case.certificate import Certificate


@dataclass(frozen=True, eq=False)
class Bracket:
    """A true worst case lies between ``dual`` and ``primal``. Arrays are (context step, reward step).

    ``gap`` is their distance, with any breach charged, over the range of the rewards. ``violation``
    is the largest breach of a constraint, and ``proved`` says where the bound rests on no tolerance.
    Both cover the population and the pairs that count.
    """

    primal: Floats
    dual: Floats
    gap: Floats
    violation: Floats
    proved: Array
    # The context layer at each context step, and its radii there if the set has exactly one ball.
    contexts: list[Certificate]
    context_radii: list[float] | None


# The (context, action) weights of one side of the reward layer, and the proof of its pairs.
Term = tuple[Floats, RewardProof]


@dataclass(frozen=True, eq=False)
class ProvedContexts:
    """Σ weight × Q in each context, from both sides, with the ``distance`` between those, as (reward step, context).

    By reward step, ``violation`` and ``proved`` cover the pairs that count. ``ends`` is the least and the
    greatest reward of each term.
    """

    primal: Floats
    dual: Floats
    distance: Floats
    violation: Floats
    proved: Array
    ends: Floats

    @classmethod
    def of(cls, terms: list[Term]) -> Self:
        """The sum of some terms."""
        primal, dual, distance = (
            np.sum([context_values(weights, getattr(pairs, name)) for weights, pairs in terms], axis=0)
            for name in ("primal", "dual", "distance")
        )
        violation = np.zeros(len(primal))
        proved = np.ones(len(primal), dtype=bool)
        for weights, pairs in terms:
            counts = np.broadcast_to(weights > 0, pairs.primal.shape)
            violation = np.maximum(violation, np.max(pairs.violation, axis=(1, 2), where=counts, initial=0))
            proved &= np.all(pairs.proved > 0, axis=(1, 2), where=counts)
        ends = np.array([[pairs.low.min(), pairs.high.max()] for _, pairs in terms])
        return cls(primal, dual, distance, violation, proved, ends)

    @property
    def span(self) -> Floats:
        """The range of the rewards, against which a gap is measured."""
        return np.asarray((self.ends[:, 1] - self.ends[:, 0]).max())
