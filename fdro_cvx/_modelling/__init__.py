"""The worst mean of values that depend on a user's own CVXPY variables.

``scenarios`` checks the arguments, and finds the worst case of any values. ``expression`` makes that a CVXPY
expression. ``bundle`` maximises it at scale: it reads the values as ``terms``, takes steps within the
``feasible`` set in the metric of ``curvature``, and keeps the ``cuts`` that bound the optimum. It works
on a ``relaxed`` copy of the problem, after which ``integers`` restores any whole numbers.
"""
