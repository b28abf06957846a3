"""Radii from an observed shift.

``calibrate`` is the public call. It pairs a source with a target in ``samples``, and measures their
``context_shift`` and ``reward_shift`` with the estimator in ``divergence``.
"""
