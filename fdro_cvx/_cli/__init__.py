"""The ``fdro`` command."""
