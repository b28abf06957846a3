"""Policies with the best worst-case reward under population and reward shift (Factored DRO)."""

import lazy_loader as _lazy_loader

# The public names are listed once, in __init__.pyi, where type checkers see them too.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
