"""Reading a table from delimited text, a workbook or a NEXUS matrix."""

from __future__ import annotations

import io
import re
import warnings
from typing import Any

import numpy as np

from .. import _core
from ..errors import InputError
from ..runtime import PathLike
from ..runtime.export import without_text_mark
from .cells import cell_texts
from .files import is_workbook, naming, read_bytes
from .nexus_matrix import read_matrix
from .numbers import as_number
from .table import Table
from .wording import quoted

MAX_WORKBOOK_CELLS = 5_000_000
_SAMPLE = 1 << 16
_QUOTED = r'"[^"\n]*"'


def read_table(path: PathLike, sheet: str | None = None) -> Table:
    content = read_bytes(path)
    with naming(path):
        if is_workbook(content):
            return _from_workbook(content, sheet)
        if bytes(content[:4]) == b"\xd0\xcf\x11\xe0":
            raise InputError("This is an old or encrypted Excel file. Save it as .xlsx or CSV.")
        text = _core.decode(content)
        if re.match(r"\s*#NEXUS", text, re.IGNORECASE):
            return read_matrix(text)
        return _from_text(text)


def _from_text(text: str) -> Table:
    delimiter = _delimiter(text)
    if delimiter == " ":
        text = re.sub(rf"({_QUOTED})|[ \t]+", lambda match: match[1] or " ", text)
        text = text.replace("\n ", "\n").removeprefix(" ")
    elif ' "' in text:
        text = re.sub(rf'(^|{delimiter}) +"', r'\1"', text, flags=re.MULTILINE)
    if delimiter == "\t" and "\t\t" in text and _is_aligned_by_tabs(text):
        text = re.sub("\t+", "\t", text)
    columns, lines = _core.split_table(text, ord(delimiter))
    if "\"'" in text:
        columns = [_core.Texts(map(without_text_mark, column)) for column in columns]
    return Table(tuple(columns), None, lines)


def _sample(text: str) -> list[str]:
    lines = re.sub(_QUOTED, "x", text[:_SAMPLE]).split("\n")
    return [line.strip(" ") for line in lines if line.strip(" \t,;") and not line.startswith("#")]


def _delimiter(text: str) -> str:
    """The mark that splits the most lines. Names hold spaces and numbers commas, so those come last."""
    lines = _sample(text)
    split = {mark: sum(mark in line for line in lines) for mark in "\t;,"}
    spaced = sum(len(line.split()) > 1 for line in lines)
    best = max(split, key=split.__getitem__)
    only_in_numbers = best == "," and not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in lines[1:])
    if only_in_numbers and (spaced > split[best] or _are_spaced_numbers(lines[1:])):
        return " "
    mixed = best == "\t" and any("\t" not in line and " " in line for line in lines[len(lines) // 2 :][:-3])
    if spaced > split[best] and (2 * split[best] < len(lines) - 6 or not split[best] or mixed):
        return " "
    return best


def _are_spaced_numbers(lines: list[str]) -> bool:
    return bool(lines) and all(" " in line and None not in map(as_number, line.split()) for line in lines)


def _is_aligned_by_tabs(text: str) -> bool:
    """Whether runs of tabs only line the columns up, as opposed to marking empty cells."""
    lines = [line.rstrip("\t") for line in _sample(text) if "\t" in line.strip("\t")]
    runs = {len(re.findall("\t+", line)) for line in lines}
    return len(runs) == 1 and len({line.count("\t") for line in lines}) > 1 and lines[0][0] != "\t"


def _from_workbook(content: memoryview, sheet: str | None) -> Table:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They concern styles and extensions, never values.
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            wanted = [page for page in book.worksheets if sheet in {None, page.title}]
            pages = {page.title: rows for page in wanted if (rows := _rows_of(page))}
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file.
        raise InputError(f"This workbook cannot be read ({error}). Save it again as .xlsx or CSV.") from None
    # Notes beside the table are usually a single column.
    pages = {title: rows for title, rows in pages.items() if max(map(_filled, rows.values())) > 1} or pages
    if len(pages) != 1:
        raise InputError(
            f"Expected one sheet with a table, and found {len(pages)}. Choose with sheet= among "
            f"{quoted(book.sheetnames, 20)}, or save the table by itself."
        )
    (rows,) = pages.values()
    width = max(map(len, rows.values()))
    columns = [
        cell_texts([row[at] if at < len(row) else None for row in rows.values()]) for at in range(width)
    ]
    return Table(tuple(column for column in columns if any(column)), None, np.fromiter(rows, np.uint32))


def _filled(row: tuple[Any, ...]) -> int:
    return sum(cell is not None for cell in row)


def _rows_of(page: Any) -> dict[int, tuple[Any, ...]]:
    page.reset_dimensions()  # Programs often misstate them, which would cut the table short.
    rows: dict[int, tuple[Any, ...]] = {}
    width = 1
    for line, row in enumerate(page.iter_rows(values_only=True), start=1):
        width = max(width, len(row))
        if line > MAX_WORKBOOK_CELLS or width * len(rows) > MAX_WORKBOOK_CELLS:
            raise InputError(f"The sheet is past the limit of {MAX_WORKBOOK_CELLS:,} cells. Save it as CSV.")
        if _filled(row):
            rows[line] = row
    return rows
