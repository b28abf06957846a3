"""The primal: cone programs for any set, and the NumPy checks that turn an answer into a proof.

Read ``region`` first, for what a set must provide, and then ``proof``, which checks a distribution and
bounds the value. ``ladder`` solves one ``program`` after another, over a ``decision``, until the two meet.
``emptiness`` proves that a set has no member, and ``table`` is the program of the best table policy,
with a ``shortfall`` where it aims at an advantage.

A user's own constraints pass through ``expressions`` and ``canonical`` into a ``conic_form`` over ``cones``.
It is scaled and bounded by ``propagation``, and ``conic`` makes a region of it. ``distance`` does the same
for a user's own ball. ``cressie_read`` is the one built-in region that is too long for its set's file.
"""
