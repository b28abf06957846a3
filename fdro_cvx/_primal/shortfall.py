"""The concave part of a policy's advantage: a charge for taking an action less often than the baseline."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Shortfall:
    """Each context loses Σₐ price × max(baseline − π, 0). Both tables are (context, action).

    The price is Q⁺ − Q, since an action that is given up counts at its best, and one that is added at its worst.
    """

    baseline: Floats
    price: Floats

    def slopes(self, policy: Floats) -> Floats:
        """What a context saves for each further unit of an action's probability."""
        return np.where(policy < self.baseline, self.price, 0.0)
