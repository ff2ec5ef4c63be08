"""Writing a tree as Newick or NEXUS."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..errors import InputError
from ..runtime import PathLike, as_path, atomic_write
from .cells import cell_texts
from .dating import comment_on_present

if TYPE_CHECKING:
    import pandas as pd

    from .tree import Tree

Annotations: TypeAlias = "Mapping[str, Any] | pd.DataFrame"

_NEXUS_SUFFIXES = {".nex", ".nexus", ".nxs"}
# Digits compress little better at the slow default levels.
_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb", preset=0),  # noqa: SIM115
}


def to_text(tree: Tree, annotations: Annotations | None) -> str:
    text = io.BytesIO()
    tree.core.write(text.write, comment_on_present(tree), _columns(tree, annotations))
    return text.getvalue().decode()


def write(tree: Tree, path: PathLike, format: str | None, annotations: Annotations | None) -> None:
    name = Path(as_path(path).name.lower())
    compressor = _COMPRESSORS.get(name.suffix)
    if format is None:
        suffix = (Path(name.stem) if compressor else name).suffix
        format = "nexus" if suffix in _NEXUS_SUFFIXES or annotations is not None else "newick"
    if format.lower() not in {"newick", "nexus"}:
        raise InputError(f'The format is "newick" or "nexus", not {format!r}.')
    if format.lower() == "newick" and annotations is not None:
        raise InputError('Annotations need format="nexus".')
    columns = (_columns(tree, annotations) or []) if format.lower() == "nexus" else None
    with atomic_write(path) as file, (compressor or nullcontext)(file) as stream:
        tree.core.write(stream.write, comment_on_present(tree), columns)
        stream.write(b"\n")


def _columns(
    tree: Tree, annotations: Annotations | None
) -> list[tuple[str, NDArray[np.float64] | _core.Texts]] | None:
    if annotations is None:
        return None
    columns: dict[str, NDArray[np.float64] | _core.Texts] = {}
    for name, column in annotations.items():
        key = re.sub(r"[^\w.%]+", "_", str(name)).strip("_")
        if not key or key in columns:
            raise InputError(f"The annotation {name!r} needs a name of its own, in letters and digits.")
        column = _by_node(column, tree.n_nodes)
        values = np.asarray(column)
        if values.ndim not in {1, 2} or len(values) != tree.n_nodes or not values.size:
            raise InputError(
                f"The annotation {name!r} needs one value for each of the {tree.n_nodes:,} nodes."
            )
        numeric = values.dtype.kind in "iuf" or all(
            value is None or isinstance(value, int | float) for value in values.flat
        )
        if not numeric and values.ndim == 2:
            raise InputError(
                f"The annotation {name!r} has several values for a node, so they must be numbers."
            )
        columns[key] = values.astype(np.float64).reshape(tree.n_nodes, -1) if numeric else cell_texts(column)
    return list(columns.items())


def _by_node(column: Any, n_nodes: int) -> Any:
    """A pandas column is indexed by node number, in any order, and may leave nodes out."""
    by_number = hasattr(column, "reindex") and column.index.dtype.kind in "iu"
    return column.reindex(range(n_nodes)) if by_number else column
