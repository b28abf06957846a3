"""The check of a user's own answer to a worst-case problem.

``given`` matches the answer to the problem's labels. ``distribution`` tests a distribution, and ``multiplier``
finds the dual function at a multiplier. ``review`` sets both against the certified worst case. ``words`` says
what it found, with any of the usual ``slips`` that explains it.
"""
