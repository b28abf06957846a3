"""Saved results.

Read ``netcdf`` first: it writes and reads the files. ``format_1`` migrates results of the first format.
``writing`` replaces a file safely, for all that the package writes.
"""
