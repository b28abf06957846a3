"""The nominal rewards of every (context, action) pair, and their worst case (Eq. 5).

Read ``model`` first, which solves any kind of rewards, and then ``empirical``, the simplest kind. The others are
a user's ``table``, a ``fitted`` model from ``conditional``, and the paper's ``taylor`` expansion. ``registry``
picks one by the argument ``reward_model``.
"""
