"""The slow, obvious likelihood that the fast one is tested against. It imports nothing from cladeflow."""

from .likelihood import Data, Solution

__all__ = ["Data", "Solution"]
