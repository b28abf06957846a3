"""Evaluation and learning, with one file for each policy class."""
