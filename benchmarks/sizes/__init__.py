"""The stated limits on size, tried under caps on memory and time."""
