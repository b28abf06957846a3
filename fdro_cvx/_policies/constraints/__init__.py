"""What a learned policy must obey.

A `Limit` (``base``) says who may get each action, or bounds the policy's mean of a (context, action) table.
Its kinds are ``allowed``, ``budget`` and, with the help of ``outcome``, the public ``OutcomeBound``.
``feasible`` lays all limits on one problem, as a mask and some `Bound` rows, and a policy class sees nothing else.
``written`` puts those in CVXPY.

``conflicts`` names the limits that cannot all be met, ``figures`` measures a learned policy against them, and
``sweep`` runs through a list of limits. ``eligibility`` is the mask as a rule keeps it for new people.
"""
