"""Radii from an observed shift.

``samples`` pairs a source with a target, and ``radii`` measures their ``context_shift`` and ``reward_shift``
with the estimator in ``divergence``.
"""
