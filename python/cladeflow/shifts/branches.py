"""The tree on whose branches shifts are placed."""

from ..data import Tree
from ..errors import InputError


def splitting_tree(tree: Tree) -> Tree:
    """The tree with its rounding repaired and no one-child nodes, so that each branch has its own clade."""
    if tree.n_tips < 2:
        raise InputError("Rate shifts need a tree of two tips or more.")
    tree = tree.dated(if_fossils="drop them: no model of rate shifts has a rate at which fossils are found")
    if (tree.daughter_counts() == 1).any():
        tree = tree.keep_tips(tree.tip_names)
    if tree.root_age == 0:
        raise InputError("This tree spans no time. Give one whose branch lengths are durations.")
    return tree
