"""Logs and tables from files."""
