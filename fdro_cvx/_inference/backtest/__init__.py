"""Bounds on a policy's value and advantage at a new site or in the next period.

Start with ``run``. It splits the log into ``sites``, and ``estimates`` finds what each one showed, with the
``noise`` of that. Then ``new_site`` or ``next_period`` makes a ``prediction``, whose lower quantile is the bound.
``radii`` restates the bounds as KL radii, and ``words`` as sentences.
"""
