"""The scalar dual of a KL ball (Eq. 5 to 7).

    min { p·v : KL(p ‖ p0) ≤ δ }  =  max over α > 0 of  −α log Σ p0 exp(−v/α) − α δ

The minimiser is the exponential tilt p ∝ p0 exp(−v/α) whose divergence is δ. The code scales the values
to x in [0, 1] and searches for β, the range of the values over α, so that the tilt is p0 exp(−β x).
If δ is at least −log p0(smallest value), the ball is saturated: all mass moves there, and α is 0.

Read the first three files for the method, and the others for the cases that they name.

``sums``        the sums over a cell's atoms that the search needs
``search``      from those sums, the first β, each next one, and when to stop
``in_memory``   ``solve_kl``, which runs that search on each cell of a batch
``lanes``       a faster search for many small cells, one in each lane of the vector unit
``passes``      the same search for cells that lie in pieces on several machines
``logarithms``  a slower search for the rare cells whose sums would overflow or cancel
"""

from .in_memory import solve_kl

__all__ = ["solve_kl"]
