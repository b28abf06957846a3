"""The dual of a KL ball with bounds on the means of features f.

    min { p·v : KL(p ‖ p0) ≤ δ,  lower ≤ Σ p f ≤ upper }

The minimiser is p ∝ p0 exp(−β x + θ·f), with x the values scaled to [0, 1]. θⱼ is positive where a
lower bound binds, negative where an upper one does, and otherwise 0. For each β, Newton's method
finds the θ that meets the bounds; around that, Newton's method finds the β that uses up the radius.
At β = 0, the divergence is the smallest radius at which the bounds can be met.

``batch``   ``solve_kl_moments``, which finds the cells where a bound binds, and scales them
``search``  the outer search, for β
``bounds``  the inner search, for θ
``tilt``    the distribution that both searches move, and its statistics
"""

from .batch import solve_kl_moments

__all__ = ["solve_kl_moments"]
