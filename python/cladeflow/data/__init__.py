"""Trees, traits and measured curves, and the files that hold them."""

from .curve import Curve, read_curve
from .matching import TipData, match_traits, match_values, observed_states, trait_states
from .traits import Traits, read_traits
from .tree import Tree
from .tree_files import TreeSet, read_tree, read_trees

__all__ = [
    "Curve",
    "TipData",
    "Traits",
    "Tree",
    "TreeSet",
    "match_traits",
    "match_values",
    "observed_states",
    "read_curve",
    "read_traits",
    "read_tree",
    "read_trees",
    "trait_states",
]
