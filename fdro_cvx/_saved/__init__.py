"""Saved results: writing and reading netCDF files, and migrating those of earlier formats."""
