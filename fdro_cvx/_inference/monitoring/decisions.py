"""Whether the live actions are the policy's, and who was of a kind that the policy never saw.

A *cell* is an action at one range of the policy's probability for it. Each cell's share of the live decisions is
set against the share that the policy would give it, so that a randomised policy is checked too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from ..._core.arrays import Floats, Integers
from ..._data.contexts import Contexts
from ..._policies.rule import Rule
from .betting import period_shares
from .live import Live

# The first range is for an action that the policy does not take.
_EDGES = np.array([1e-9, 0.05, 0.25, 0.5, 0.75, 0.95])
_RANGES = len(_EDGES) + 1
# The chance that the policy's own draws are ever taken for another's.
_ERROR = 1e-3


@dataclass(frozen=True, eq=False)
class DecisionCheck:
    """The fit's ``rule`` over so many ``actions``. ``place`` is each live action's place among those, or −1."""

    rule: Rule
    actions: int
    place: Integers

    def sums(self, live: Live, contexts: Contexts) -> dict[str, Floats]:
        """Each period's mass of unseen people and, for all others, the mass of each cell as taken and as expected."""
        context = live.rows.context
        contexts = contexts.select(self.rule.columns, "The policy")
        unseen = self.rule.undecided(contexts) | self.rule.eligibility.refused(contexts)
        # One more column, of zeros, stands for the actions that the fit does not know.
        table = np.zeros((contexts.size, self.actions + 1))
        if len(known := np.flatnonzero(~unseen)):
            table[known, :-1] = self.rule.probabilities(contexts.take(known))
        ranges = np.searchsorted(_EDGES, table).astype(np.int8)
        mass = live.rows.mass * ~unseen[context]
        action = (self.place % (self.actions + 1))[live.rows.action]
        expected = [
            live.tally(ranges[context, each], _RANGES, mass * table[context, each])
            for each in range(self.actions + 1)
        ]
        return {
            "unseen": live.sum_rows(live.rows.mass * unseen[context]),
            "taken": live.tally(action * _RANGES + ranges[context, action], table.shape[1] * _RANGES, mass),
            "expected": np.hstack(expected),
        }


def off_policy_share(sums: dict[str, Floats], size: Floats) -> Floats:
    """The least share of each period's decisions that were not the policy's, from the cells with a sure excess.

    An excess is sure if Chernoff's bound on its chance is small, as it always is for an action that the policy
    does not take.
    """
    taken, expected = (np.clip(sums[name] / sums["w"][:, None], 0, 1) for name in ("taken", "expected"))
    surprise = size[:, None] * (rel_entr(taken, expected) + rel_entr(1 - taken, 1 - expected))
    is_sure = surprise > np.log(taken.shape[1] / (_ERROR * period_shares(len(size))))[:, None]
    return np.where(is_sure & (taken > expected + 1e-12), taken - expected, 0.0).sum(axis=1)
