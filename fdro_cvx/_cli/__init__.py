"""The ``fdro`` command.

Read ``app`` first: it declares the commands, with the ``options`` that they share. ``arguments`` turns
those into logs, sets and policies, and ``commands``, ``calibrate``, ``predict`` and ``demo`` do the work.
``views`` words a result, and ``terminal`` prints it. ``process`` sets up the streams, and turns an error into
a message and an exit status.
"""
