"""What a log can support: its figures in ``figures`` and ``model_fit``, and what is amiss in ``findings``."""
