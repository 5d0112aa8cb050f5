"""Curate low-light light-field datasets and benchmark restoration methods on them.

Each command of `l3fbench` is a function here. They are imported on first use, so that `--help` stays quick.
"""

import lazy_loader

__version__ = "0.3.0"

# The names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
