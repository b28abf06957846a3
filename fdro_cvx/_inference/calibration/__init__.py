"""Radii from an observed shift.

Read ``radii`` first. It measures the ``context_shift`` and the ``reward_shift`` between two ``samples``, a source
and a target, with the estimator in ``divergence`` and the floor in ``mean_shift``.
"""
