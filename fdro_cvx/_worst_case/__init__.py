"""The one operation: the worst mean over a set, for a batch of distributions.

``engine`` solves a ``problem`` by one of the ``duals`` or by the primal. ``certificate`` proves the answer, and
``verdict`` judges the gap. ``labelled``, ``arguments`` and ``alignment`` bring a user's arrays into that form.
"""
