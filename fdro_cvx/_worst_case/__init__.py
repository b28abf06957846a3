"""The worst expected value over a set: alignment, choice of method and certificates."""
