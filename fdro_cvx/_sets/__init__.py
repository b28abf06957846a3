"""What may shift: one file for each uncertainty set."""
