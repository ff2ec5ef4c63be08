"""Trees, traits and measured curves, and the files that hold them."""

from .tree import Tree
from .tree_files import TreeSet, read_tree, read_trees

__all__ = ["Tree", "TreeSet", "read_tree", "read_trees"]
