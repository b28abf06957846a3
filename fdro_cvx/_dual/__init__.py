"""Fast duals on plain arrays. Each takes a ``Batch`` of nominal distributions and returns a ``Solution``.

``kl``            a KL ball (Eq. 5 to 7); start here
``moments``       a KL ball with bounds on the means of features
``cressie_read``  the other Cressie-Read balls
``ordered``       chi-square and total-variation balls and ratio bounds, which one sort solves
``transport``     Wasserstein balls

They share ``reductions`` (accurate sums within cells), ``blocks`` (one long pass on all cores),
``elementary`` (an exponential and a logarithm that vectorise) and ``vectors`` (floats side by side).
"""
