"""CVXPY programs on plain arrays, and the bounds that check them."""
