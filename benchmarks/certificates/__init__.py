"""Whether certificates are true in any units."""
