"""The built-in regression of a number on the context and the action, which tunes itself.

Start with ``regressor``, the scikit-learn estimator. It works on plain arrays, in these steps:

``basis``        turns each column into a few functions: indicators, a line and cosines.
``terms``        multiplies those functions into terms, and finds by score tests which terms matter.
``smooth``       fits the chosen terms as a generalised additive model, under one of the ``links``.
``ridge``        solves each step of that fit, and sets the penalties by the marginal likelihood.
``corrections``  fits random effects and boosted trees to what the smooth model leaves.

``training`` holds the rows that all of these read.
"""
