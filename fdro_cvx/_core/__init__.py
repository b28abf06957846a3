"""What every layer shares.

Read ``arrays`` first: its ``Batch`` is what every solver takes, and ``solution`` is what they return.
``pieces`` is the one way to compute with data that may be partitioned. ``results`` builds every Dataset,
and ``descriptions`` records the sets in it. The rest is errors, checks, limits, progress and compilation.
"""
