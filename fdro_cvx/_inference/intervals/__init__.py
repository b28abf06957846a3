"""Confidence intervals for worst-case values, from the influence of each row.

Start with ``Intervals`` in ``choice``. Through ``inference`` it picks one of two estimators: ``empirical`` for each
pair's own rewards, and ``fitted`` for a model that pools contexts. Both subclass ``estimator``, and use ``sums``.
"""
