"""Evaluating, proving and learning policies.

Read ``layers`` first: it applies Eq. 5 and Eq. 7 to a policy, on plain arrays. ``proof`` bounds that value
from both sides, and ``results`` turns arrays into a Dataset. ``given`` reads a user's policy as a table.

For learning, ``objective`` is what is maximised, ``constraints`` is what limits it, and ``rule`` holds the
base classes of a kind of policy. The kinds are ``softmax``, ``table`` and ``tree``.
"""
