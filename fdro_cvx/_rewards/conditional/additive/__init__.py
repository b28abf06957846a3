"""The built-in regression."""
