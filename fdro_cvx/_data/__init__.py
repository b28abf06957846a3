"""Logs of (context, action, reward).

Read ``log`` first: its ``LogData`` is what the public ``BanditLog`` holds. The ``rows`` of a log lie in a
``store``, which adds them up by pair, and refer to a table of ``contexts``.

``build`` makes a log from a frame, and ``reading`` from a file. On the way, ``roles`` and ``column_checks``
refuse bad input, and ``columns`` gives labels and numbers one standard form.
"""
