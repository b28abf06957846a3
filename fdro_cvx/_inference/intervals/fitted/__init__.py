"""Intervals under a fitted reward model: the ``one_step`` estimator, on the nuisance models of ``cross_fit``."""
