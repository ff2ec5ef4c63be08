"""Reading one tree, or many, from a file."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

from .. import _core
from ..errors import InputError
from ..runtime import PathLike
from .files import naming, read_bytes
from .tree import Tree
from .wording import counted


def read_tree(
    path: PathLike,
    *,
    index: int | None = None,
    living: Iterable[str] | None = None,
    youngest_age: float | None = None,
) -> Tree:
    """The tree in a Newick or NEXUS file, plain or compressed.

    Args:
        index: Which tree to take from a file of several, counting from 0.
        living: The names of all living tips, or "all". The other tips are fossils.
        youngest_age: How long before the present the youngest tip lived.
    """
    trees = read_trees(path, living=living, youngest_age=youngest_age)
    if index is None and len(trees) > 1:
        raise InputError(
            f"{path} holds {len(trees):,} trees. Choose one with index=0, or read them all with "
            "cf.read_trees."
        )
    if not -len(trees) <= (index or 0) < len(trees):
        raise InputError(f"{path} holds {counted(len(trees), 'tree')}, numbered from 0, so none is {index}.")
    return trees[index or 0]


def read_trees(
    path: PathLike,
    *,
    burnin: float = 0,
    thin: int = 1,
    living: Iterable[str] | None = None,
    youngest_age: float | None = None,
) -> TreeSet:
    """The trees in a Newick or NEXUS file, each parsed only when it is used.

    Args:
        burnin: How many trees to skip at the start, or, below 1, what share of them.
        thin: Keep every `thin`-th of the rest.
        living: As in `read_tree`, for every tree. So is `youngest_age`.
    """
    if not (0 <= burnin < 1 or (burnin >= 1 and burnin % 1 == 0)):
        raise InputError(f"burnin is {burnin}. Give a number of trees, or a share below 1, such as 0.25.")
    if not (thin >= 1 and thin % 1 == 0):
        raise InputError(f"thin is {thin}. Give a whole number, 1 or more.")
    file = open_trees(path)
    skipped = int(burnin if burnin >= 1 else round(burnin * len(file), 6))
    if skipped >= len(file):
        raise InputError(
            f"A burn-in of {skipped:,} leaves none of the {counted(len(file), 'tree')} in {path}."
        )
    names = living if living is None or isinstance(living, str) else tuple(living)
    return TreeSet(str(path), file, range(skipped, len(file), int(thin)), names, youngest_age)


def open_trees(path: PathLike) -> _core.TreeFile:
    if isinstance(path, str) and path.lstrip().startswith("(") and path.rstrip().endswith(";"):
        raise InputError("This is a tree, not the name of a file. Use cf.Tree.from_newick(text).")
    content = read_bytes(path)
    with naming(path):
        return _core.TreeFile(content)


@dataclass(frozen=True, repr=False, eq=False)
class TreeSet(Sequence[Tree]):
    """The trees of a file. It has a length, and can be indexed, sliced and looped over many times."""

    source: str
    _file: _core.TreeFile
    positions: range
    """Where in the file these trees are, counting from 0."""
    _living: Iterable[str] | None
    _youngest_age: float | None

    def __len__(self) -> int:
        return len(self.positions)

    @overload
    def __getitem__(self, index: int) -> Tree: ...
    @overload
    def __getitem__(self, index: slice) -> TreeSet: ...
    def __getitem__(self, index: int | slice) -> Tree | TreeSet:
        if isinstance(index, slice):
            return replace(self, positions=self.positions[index])
        position = self.positions[operator.index(index)]
        with naming(self.source if len(self._file) == 1 else f"{self.source}, tree number {position + 1}"):
            tree = Tree._from_file(self._file, position)
            return tree.with_present(living=self._living, youngest_age=self._youngest_age)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __repr__(self) -> str:
        return f"<TreeSet of {counted(len(self), 'tree')} from {self.source}>"
