"""Logs of (context, action, reward).

The public ``BanditLog`` in ``log`` holds the ``data`` that other packages read, whose ``rows`` lie in a
``store`` and add up to ``cells``. ``build`` makes that data from a frame, and ``reading`` from a file.
"""
