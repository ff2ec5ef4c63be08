"""How fast lineages split and die out, and why, from a dated phylogeny and the traits of its tips.

Public names load on first use, so that importing the package costs next to nothing.
`__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
