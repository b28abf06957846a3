"""What a learned policy must obey.

A `Limit` (``base``) says who may get each action, or bounds the policy's mean of a (context, action) table. ``budget``
and ``allowed`` are two kinds. ``feasible`` lays all limits on one problem, as a mask and some `Bound` rows, and a policy
class sees nothing else. ``conflicts`` names those that cannot all be met, and ``sweep`` runs through a list of limits.
"""
