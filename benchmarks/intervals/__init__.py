"""Simulations of the confidence intervals and of cross-validation."""
