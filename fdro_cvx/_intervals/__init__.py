"""Confidence intervals for worst-case values, from the influence of each row.

Start with ``choice``, which picks one of two estimators: ``empirical`` for each pair's own rewards, and
``fitted`` for a model that pools contexts. Both subclass ``estimator``, and add up rows through ``sums``.
"""
