"""The public calls. Each checks its arguments, calls the layers below, and builds a labelled result.

Read ``evaluate`` first, as the other calls on a policy follow its pattern. ``worst_case`` holds the calls
on one distribution, and ``log`` holds ``BanditLog``.
"""
