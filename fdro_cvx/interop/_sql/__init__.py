"""A policy as one SQL expression.

Read ``export`` first: it holds the public call. A rule puts itself together from the steps of ``writer``, of
which ``softmax`` is the longest. ``columns`` reads a row as the fit's log was read, ``dialects`` holds what
differs between databases, and ``syntax`` has short names for SQLGlot's expressions.
"""
