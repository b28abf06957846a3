"""Errors, checks, limits and containers that every layer shares."""
