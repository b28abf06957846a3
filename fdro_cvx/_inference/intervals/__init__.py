"""Confidence intervals for worst-case values, from the influence of each row.

Read ``confidence`` first. It picks one of two subclasses of the ``estimator``: ``plug_in``, with its
``pair_errors``, for each pair's own rewards, or ``one_step`` for a model that pools contexts. Both add up rows
through ``row_sums``, and take the effect of sampling the population from ``context_influence``.
"""
