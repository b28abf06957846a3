"""Intervals under the empirical reward model.

``plug_in`` is the estimator. It takes each pair's variance from ``pairs`` and its bias from ``bias``,
which both score rows by the tables in ``scores``.
"""
