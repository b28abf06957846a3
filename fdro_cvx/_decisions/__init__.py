"""Comparison, cross-validation, calibration and diagnostics."""
