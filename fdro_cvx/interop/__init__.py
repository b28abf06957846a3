"""Logs from Open Bandit Pipeline and Vowpal Wabbit, and policies for the former, for SQL and for scikit-learn."""

import lazy_loader as _lazy_loader

# Each library has one file or folder, which stands alone and loads on first use.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
