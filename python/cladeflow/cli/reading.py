"""Options of the readers of trees and tables, which their messages point to."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import InputError
from .options import together

if TYPE_CHECKING:
    from ..data import Tree


def _names(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> str | list[str] | None:
    names = [name.strip() for text in given for name in text.split(",") if name.strip()]
    return "all" if names == ["all"] else names or None


present = together(
    click.option(
        "--living",
        multiple=True,
        metavar="NAMES",
        callback=_names,
        help="The living tips, with commas, or all.",
    ),
    click.option("--youngest-age", type=float, help="How long before the present the youngest tip lived."),
)
"""Passes `living` and `youngest_age`, for `read_tree`."""

layout = together(
    click.option("--tip-column", help="The table's column of names. Default: the one that matches the tree."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is unclear."),
    click.option("--sheet", help="The sheet of a workbook that has several tables."),
)
"""Passes `tip_column`, `decimal` and `sheet`, for `read_traits`."""

tree_index = click.option(
    "--tree-index", type=int, help="Which tree to take from a file of several, counting from 0."
)
ancestor_nodes = click.option(
    "--ancestor-nodes", is_flag=True, help="Take named one-child nodes as sampled ancestors."
)


def one_tree(path: Path, trees: Sequence["Tree"], index: int | None) -> "Tree":
    """The file's only tree, or the one that `--tree-index` names."""
    if (index is None and len(trees) > 1) or not 0 <= (index or 0) < len(trees):
        raise InputError(
            f"{path} holds {len(trees):,} tree(s). Choose one with --tree-index, counting from 0, or all "
            "with --all-trees where the command has it."
        )
    return trees[index or 0]
