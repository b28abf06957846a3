"""Logs, their readers, and the reduction of rows to cells."""
