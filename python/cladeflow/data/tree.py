"""The tree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ..errors import InputError
from ..runtime import PathLike, Rebuilt, Saveable, resolve_seed
from . import dating, foreign, writing
from .numbers import as_floats
from .wording import counted, listed, quoted

if TYPE_CHECKING:
    import pandas as pd

NO_MATCH, AMBIGUOUS = -1, -2


class Tree(Rebuilt, Saveable):
    """A rooted tree with branch lengths. It never changes: each tool returns a new one.

    Arrays run by node number. Tips come first, in the order of `tip_names`, and every node's number is below
    its parent's, so the root is last. Make one with `read_tree`, `Tree.from_newick` or `Tree.from_arrays`.
    """

    def __init__(self, core: _core.Tree) -> None:
        if not isinstance(core, _core.Tree):
            raise InputError("Make a tree with cf.read_tree(path), cf.Tree.from_newick(text) or from_arrays.")
        self._core = core

    @classmethod
    def from_newick(
        cls, text: str, *, living: Iterable[str] | None = None, youngest_age: float | None = None
    ) -> Tree:
        """The one tree in a Newick or NEXUS text. The options are those of `with_present`."""
        if not isinstance(text, str):
            raise InputError(f"Expected text, not {type(text).__name__}. For a file, use cf.read_tree(path).")
        file = _core.TreeFile(text.encode(errors="surrogatepass"))
        if len(file) > 1:
            raise InputError(f"The text holds {len(file):,} trees. Give one, or use cf.read_trees on a file.")
        return dating.anchor(cls._from_file(file, 0), living, youngest_age)

    @classmethod
    def _from_file(cls, file: _core.TreeFile, index: int) -> Tree:
        core, faults, comment = file.read(index)
        if faults:
            raise InputError("\n".join(faults))
        return dating.as_commented(cls(core), comment)

    @classmethod
    def from_object(cls, tree: Any) -> Tree:
        """A tree from DendroPy, Biopython, ete or tskit. A tree of ours is returned as it is."""
        return tree if isinstance(tree, Tree) else cls.from_arrays(**foreign.arrays_of(tree))

    @classmethod
    def from_arrays(
        cls,
        parents: ArrayLike,
        *,
        ages: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        names: Iterable[str] | None = None,
        labels: Mapping[int, str] | None = None,
        root_edge: float = 0.0,
    ) -> Tree:
        """A tree from each node's parent, -1 for the root, and either its age or the length above it.

        Nodes may come in any order. They are numbered anew if they break the rule, and tips keep their order.

        Args:
            ages: Times before the present. They are taken as exact: with fossils, only age 0 is living.
            names: One for each tip. The default is `t1`, `t2`, ...
            labels: Labels of internal nodes, by number.
            root_edge: The length above the root, with `ages`.
        """
        if (ages is None) == (lengths is None):
            raise InputError("Give either ages= or lengths=, with one value for each node.")
        try:
            numbers = np.asarray(parents).astype(np.int64, casting="same_kind", copy=False)
            times = np.asarray(lengths if ages is None else ages, dtype=np.float64)
        except (TypeError, ValueError):
            raise InputError("parents must be integers, and ages or lengths must be numbers.") from None
        if numbers.ndim != 1 or times.ndim != 1:
            raise InputError("parents, and ages or lengths, must be flat, with one value for each node.")
        texts = None if names is None else as_texts(names)
        pairs = [(int(node), str(label)) for node, label in (labels or {}).items()]
        return cls(_core.Tree(numbers, times, None if ages is None else root_edge, texts, pairs))

    def to_arrays(self) -> dict[str, Any]:
        """The keywords from which `from_arrays` builds this tree again."""
        return {**self._arrays(), "names": self.tip_names}

    def _arrays(self) -> dict[str, Any]:
        times: dict[str, Any] = {"lengths": self.lengths}
        if self.core.has_given_ages:
            times = {"ages": self.ages, "root_edge": self.root_edge}
        return {"parents": self.parents, **times, "labels": self.labels}

    def _to_state(self) -> dict[str, Any]:
        return {**self._arrays(), "labels": self.core.labels(), "names": self._names.to_state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Tree:
        names = _core.Texts.from_state(state["names"])
        return cls.from_arrays(**{**state, "labels": dict(state["labels"]), "names": names})

    def __eq__(self, other: object) -> bool:
        """Whether the numbering, names, labels and lengths are all the same."""
        return (
            isinstance(other, Tree)
            and np.array_equal(self.parents, other.parents)
            and np.array_equal(self.lengths, other.lengths)
            and self._names == other._names
            and self.labels == other.labels
        )

    def __hash__(self) -> int:
        return hash((self.n_tips, self.n_nodes))

    def __repr__(self) -> str:
        gap = self.tip_ages.max()
        uneven = f", tips up to {gap:.4g} before the present" if gap > dating.ROUNDING * self.root_age else ""
        return f"<Tree of {counted(self.n_tips, 'tip')}, root age {self.root_age:.6g}{uneven}>"

    @property
    def core(self) -> _core.Tree:
        """The tree as the Rust core holds it."""
        return self._core

    @property
    def n_tips(self) -> int:
        return self._core.n_tips

    @property
    def n_nodes(self) -> int:
        return len(self.parents)

    @cached_property
    def parents(self) -> NDArray[np.int32]:
        """Each node's parent. The root's is -1."""
        return self.core.parents()

    @cached_property
    def ages(self) -> NDArray[np.float64]:
        """Each node's time before the present, which by default is the youngest tip."""
        return self.core.ages()

    @cached_property
    def lengths(self) -> NDArray[np.float64]:
        """`ages[parents] - ages`. The root's is the root edge, or 0."""
        return self.core.lengths()

    @property
    def tip_ages(self) -> NDArray[np.float64]:
        return self.ages[: self.n_tips]

    @property
    def root_age(self) -> float:
        return float(self.ages[-1])

    @property
    def root_edge(self) -> float:
        return self.core.root_edge

    @cached_property
    def _names(self) -> _core.Texts:
        return self.core.names()

    @cached_property
    def tip_names(self) -> tuple[str, ...]:
        return tuple(self._names)

    def tip_name(self, tip: int | np.integer[Any]) -> str:
        """One name, without making the whole list."""
        return self._names[int(tip)]

    @property
    def labels(self) -> dict[int, str]:
        """The labels of internal nodes, by number. Support values are labels too."""
        return dict(self.core.labels())

    def tip_counts(self) -> NDArray[np.int64]:
        """The number of tips at or below each node."""
        return self.core.tip_counts().astype(np.int64)

    def daughter_counts(self) -> NDArray[np.intp]:
        """The number of daughters of each node: 0 for a tip, and more than 2 for a polytomy."""
        return np.bincount(self.parents[:-1], minlength=self.n_nodes)

    def find(self, names: Iterable[str]) -> NDArray[np.int32]:
        """As `tips`, but gives -1 for a name that matches no tip, and -2 for one that matches several."""
        return self._names.find(as_texts(names))

    def tips(self, names: Iterable[str]) -> NDArray[np.int64]:
        """The numbers of the named tips. Case, spaces and underscores matter only to tell tips apart."""
        queries = as_texts([names] if isinstance(names, str) else names)
        found = self.find(queries)
        if (found == AMBIGUOUS).any():
            unclear = quoted(queries[row] for row in np.flatnonzero(found == AMBIGUOUS))
            raise InputError(f"Several tips match {unclear}. Spell each name exactly as the tree does.")
        if (found == NO_MATCH).any():
            missing = queries.take(np.flatnonzero(found == NO_MATCH))
            near = [tip for _, tip in missing.near_matches(self._names)]
            hint = (
                f"Did you mean {quoted(near)}?"
                if near
                else f"Its tips are {listed(map(self.tip_name, range(self.n_tips)), 3)}."
            )
            raise InputError(f"The tree lacks {counted(len(missing), 'name')}: {quoted(missing)}. {hint}")
        return found.astype(np.int64)

    def node(self, label: str) -> int:
        """The number of the tip or internal node with this name."""
        label = str(label)
        nodes = self._nodes_by_label.get(label)
        if nodes is None:
            known = list(self._nodes_by_label)
            found = _core.Texts(known).find(_core.Texts([label]))[0]
            if found < 0 or self.find([label])[0] >= 0:
                return int(self.tips(label)[0])
            nodes = self._nodes_by_label[known[found]]
        if len(nodes) > 1:
            raise InputError(f"{len(nodes):,} nodes have the label {label!r}. Use tree.mrca([tip, tip]).")
        return nodes[0]

    @cached_property
    def _nodes_by_label(self) -> dict[str, list[int]]:
        nodes: dict[str, list[int]] = {}
        for node, label in self.core.labels():
            nodes.setdefault(label, []).append(node)
        for label, tip in zip(nodes, self.find(nodes), strict=True):
            if tip >= 0 and self.tip_name(tip) == label:
                nodes[label].append(int(tip))
        return nodes

    def mrca(self, names: Iterable[str]) -> int:
        """The number of the most recent common ancestor of the named tips."""
        node = self.core.common_ancestor(self.tips(names))
        if node is None:
            raise InputError("A common ancestor needs the name of at least one tip.")
        return node

    def postorder(self) -> NDArray[np.uint32]:
        """The nodes as Newick lists them: each clade together, and its root last."""
        return self.core.postorder()

    def clade(self, root: int | str | Iterable[str]) -> Tree:
        """The clade of a node, given by its number, its label, or the names of tips that span it."""
        node = (
            self.mrca(root)
            if isinstance(root, Iterable) and not isinstance(root, str)
            else self._number(root)
        )
        if node < self.n_tips:
            raise InputError(f"{self.tip_name(node)!r} is a single tip. A clade needs an internal node.")
        clade = Tree(self.core.clade(node))
        return dating.keeping_present(clade, self, float(self.ages[node]) - clade.root_age)

    def keep_tips(self, names: Iterable[str]) -> Tree:
        """The tree that joins the named tips, rooted at their common ancestor, with no one-child nodes."""
        return self._joining(self._flags(names))

    def drop_tips(self, names: Iterable[str]) -> Tree:
        """As `keep_tips`, for all tips but these."""
        return self._joining(~self._flags(names))

    def _flags(self, names: Iterable[str]) -> NDArray[np.bool_]:
        flags = np.zeros(self.n_tips, dtype=bool)
        flags[self.tips(names)] = True
        return flags

    def _joining(self, kept: NDArray[np.bool_]) -> Tree:
        youngest = float(self.tip_ages.min(where=kept, initial=np.inf))
        return dating.keeping_present(Tree(self.core.keep_tips(kept)), self, youngest)

    def ancestors_as_tips(self) -> Tree:
        """The tree with each named one-child node as a sampled ancestor: a tip on an edge of length 0."""
        return dating.ancestors_as_tips(self)

    def resolve_polytomies(self, seed: int | None = None) -> Tree:
        """The tree with each polytomy split by edges of length 0, joining random pairs of its children."""
        return Tree(self.core.resolve_polytomies(resolve_seed(seed)))

    def lineages(self, ages: ArrayLike) -> NDArray[np.int64]:
        """The number of lineages just before each age: the living tips at age 0, and 1 above the root."""
        tree, ages = dating.repaired_if_possible(self), as_floats(ages, "ages")
        ended = np.searchsorted(np.sort(tree.ages), ages, side="right")
        begun = np.searchsorted(np.sort(tree.ages[tree.parents[:-1]]), ages, side="right")
        return np.asarray(ended - begun, dtype=np.int64)

    def lineages_through_time(self) -> pd.DataFrame:
        """A row for each `age` at which the count changes, oldest first, with the `lineages` from then on."""
        import pandas as pd

        tree = dating.repaired_if_possible(self)
        # Each child but the first adds a lineage, and each fossil ends one.
        added = np.sort(np.repeat(tree.ages[tree.n_tips :], tree.daughter_counts()[tree.n_tips :] - 1))
        ended = np.sort(tree.tip_ages[tree.tip_ages > 0])
        ages = np.sort(np.concatenate([tree.ages[tree.n_tips :], ended, [tree.tip_ages.min()]]))
        ages = ages[np.append(True, ages[1:] != ages[:-1])]
        counts = 1 + len(added) - len(ended) - np.searchsorted(added, ages) + np.searchsorted(ended, ages)
        return pd.DataFrame({"age": ages[::-1], "lineages": counts[::-1]})

    def distances(self, pairs: Iterable[tuple[str, str]] | ArrayLike) -> NDArray[np.float64]:
        """The length of the path between each pair of tip names, or of node numbers."""
        ends = np.asarray(list(pairs) if isinstance(pairs, Iterator) else pairs)
        if ends.size == 0:
            return np.empty(0)
        if ends.ndim != 2 or ends.shape[1] != 2:
            raise InputError("Give a list of pairs, such as [('a', 'b'), ('a', 'c')].")
        nodes = ends.astype(np.int64) if ends.dtype.kind in "iu" else self.tips(ends.ravel().tolist())
        for extreme in (nodes.min(), nodes.max()):
            self._number(extreme)
        return self.core.distances(*nodes.reshape(-1, 2).T)

    def _number(self, node: int | str) -> int:
        if isinstance(node, str):
            return self.node(node)
        if not 0 <= node < self.n_nodes:
            raise InputError(f"There is no node {node}. They are numbered from 0 to {self.n_nodes - 1}.")
        return int(node)

    def to_newick(self) -> str:
        """The tree as Newick, with every digit needed to read back the same lengths."""
        return writing.to_text(self, None)

    def to_nexus(self, annotations: writing.Annotations | None = None) -> str:
        """The tree as NEXUS. The annotations are those of `write`."""
        return writing.to_text(self, {} if annotations is None else annotations)

    def write(
        self, path: PathLike, *, format: str | None = None, annotations: writing.Annotations | None = None
    ) -> None:
        """Writes the tree, whole or not at all. A name that ends in .gz, .bz2 or .xz is compressed.

        Args:
            format: "newick" or "nexus". By default it is NEXUS for .nex, .nexus, .nxs or annotations.
            annotations: For FigTree and ggtree: a frame or dict whose columns hold one value for each node.
                Values are numbers, text, or rows of numbers such as intervals. NaN and None are left out.
        """
        writing.write(self, path, format, annotations)

    def dated(self, fossils: bool = False, *, if_fossils: str = dating.IF_FOSSILS) -> Tree:
        """The tree with rounding repaired, so that living tips are at exactly age 0.

        Only the edges of tips change. Without `fossils` a real gap is refused; with it, a tip that could be
        either living or fossil is. One-child nodes above the first split become the root edge.

        Args:
            if_fossils: What a refusal advises, where the tips that fall short may be fossils.
        """
        repaired = dating.with_fossils(self) if fossils else dating.with_all_living(self, if_fossils)
        return dating.from_first_split(repaired)

    def with_present(self, *, living: Iterable[str] | None = None, youngest_age: float | None = None) -> Tree:
        """The tree with the present fixed, for trees with fossils.

        Args:
            living: The names of all living tips, or "all". They move to age 0, and the rest are fossils.
            youngest_age: How long before the present the youngest tip lived.
        """
        return dating.anchor(self, living, youngest_age)

    def fossil_names(self) -> list[str]:
        """The tips that a model with fossils takes as fossils."""
        return list(self._names.take(np.flatnonzero(self.dated(fossils=True).tip_ages)))

    def notes(self) -> list[str]:
        """What is legal in this tree, but worth a second look before an analysis."""
        return [note] if (note := dating.outgroup_note(self)) else []

    def _with_tip_ages(self, tip_ages: NDArray[np.float64], shift: float = 0.0) -> Tree:
        return Tree(self.core.with_tip_ages(tip_ages, shift))


def as_texts(names: Iterable[object]) -> _core.Texts:
    """Names of any type, packed for the core."""
    if not isinstance(names, Iterable):
        raise InputError(f"Expected a list of names, not {names!r}.")
    return names if isinstance(names, _core.Texts) else _core.Texts(names)
