"""Fast duals on plain arrays."""
