"""The public calls. Each checks its arguments, calls the layers below, and builds a labelled result."""
