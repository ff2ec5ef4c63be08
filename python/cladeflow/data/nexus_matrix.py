"""The character matrix of a NEXUS file, as a table."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from ..errors import InputError
from .cells import cell_texts
from .table import Table
from .wording import quoted

MAX_NEXUS_BYTES = 50 << 20
_ROW = re.compile(r"^[ \t]*(?:'((?:[^'\n]|'')*)'|(\S+))(.*)", re.MULTILINE)

Matrix = dict[str, dict[str, Any]]
"""The value of each character, for each taxon."""


def read_matrix(text: str) -> Table:
    if len(text) > MAX_NEXUS_BYTES:
        raise InputError(
            f"The limit for a NEXUS matrix is {MAX_NEXUS_BYTES >> 20} MiB. Save the trait as CSV."
        )
    try:
        matrix, n_taxa, names = _parse(text)
    except InputError:
        raise
    except Exception as error:  # commonnexus reports faults by assertions and several built-in errors.
        raise InputError(
            f"The NEXUS matrix cannot be read ({type(error).__name__}: {str(error)[:200]}). Check that NTAX, "
            "NCHAR and SYMBOLS agree with the rows, or save the table as CSV."
        ) from None
    # A later row would replace an earlier one of the same name. Interleaving repeats every name alike.
    counts = Counter(name for name in names if name in matrix)
    usual = min(counts.values(), default=0)
    if repeated := [name for name, count in counts.items() if count > usual]:
        raise InputError(f"The NEXUS matrix has duplicate rows for {quoted(repeated)}. Keep one for each.")
    if not matrix or len(matrix) != (n_taxa or len(matrix)):
        raise InputError(
            f"The NEXUS matrix has {len(matrix):,} whole rows, but NTAX is {n_taxa}. Check NTAX, and that "
            "each row has NCHAR characters."
        )
    characters = list(next(iter(matrix.values())))
    columns = [cell_texts([_cell(row.get(name)) for row in matrix.values()]) for name in characters]
    titles = [f"character {name}" if name.isdecimal() else name for name in characters]
    # The names come last, so that a character's number is its position.
    return Table((*columns, cell_texts(matrix)), (*titles, "tip"))


def _parse(text: str) -> tuple[Matrix, int | None, list[str]]:
    """The matrix, the number of taxa that it declares, and the first word of each of its lines."""
    from commonnexus import Config, Nexus

    block = Nexus(text, config=Config(hyphenminus_is_text=True)).characters
    if not block or not block.MATRIX:
        raise InputError(
            "This NEXUS file has no DATA or CHARACTERS block with a matrix. Give the file of traits."
        )
    lines = _ROW.findall(re.sub(r"\[[^\[\]]*\]", "", str(block.MATRIX)))
    rows = [(plain or in_quotes.replace("''", "'"), rest) for in_quotes, plain, rest in lines]
    # commonnexus reads only discrete characters.
    if block.FORMAT and re.search(r"datatype\s*=\s*continuous", str(block.FORMAT), re.IGNORECASE):
        matrix = _continuous(rows, block.DIMENSIONS.nchar, {block.FORMAT.missing, block.FORMAT.gap})
    else:
        matrix = block.get_matrix()
    return matrix, block.DIMENSIONS.ntax, [name for name, _ in rows]


def _continuous(rows: list[tuple[str, str]], n_characters: int, missing: set[str]) -> Matrix:
    matrix: Matrix = {}
    for name, rest in rows:
        if len(values := rest.split()) != n_characters:
            raise InputError(f"The row of {quoted([name])} must hold {n_characters} values, on one line.")
        matrix[name] = {str(at): None if value in missing else value for at, value in enumerate(values, 1)}
    return matrix


def _cell(value: Any) -> Any:
    from commonnexus.blocks.characters import GAP

    states = set(value) if isinstance(value, tuple | set) else {value}
    return None if states & {None, GAP} else states
