"""Figures. Each function draws on the axes it is given, or on new ones, and returns them."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("Plots need matplotlib. Install it with: pip install 'cladeflow[plot]'") from error

from .conclusions import adequacy, comparison, dependence_test
from .parameters import estimates, posterior, profile
from .shifts import shift_counts
from .time import lineages, rates_through_time
from .trees import tree

__all__ = [
    "adequacy",
    "comparison",
    "dependence_test",
    "estimates",
    "lineages",
    "posterior",
    "profile",
    "rates_through_time",
    "shift_counts",
    "tree",
]
