"""What a log can support: its figures in ``diagnose`` and ``model_fit``, and what is amiss in ``findings``."""
