"""Logs of (context, action, reward).

A ``LogData``, in ``log``, is what the public ``BanditLog`` holds. Its ``rows`` lie in a ``store`` and add up
to ``cells``. ``build`` makes one from a frame, and ``reading`` from a file.
"""
