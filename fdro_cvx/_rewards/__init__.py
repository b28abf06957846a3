"""The nominal rewards of every (context, action) pair, and their worst case."""
