"""Imports run one way, in the order of the table in the contributors' page."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
PACKAGE = PROJECT / "python" / "cladeflow"


def documented_rows():
    """The number of each part's row."""
    page = (PROJECT / "docs" / "contributing.md").read_text(encoding="utf-8")
    table = page[page.index("| Python, in") :].split("\n\n")[0]
    cells = [line.split("|")[1] for line in table.splitlines()[2:]]
    return {part: row for row, cell in enumerate(cells) for part in re.findall(r"`(\w+)`", cell)}


def part_of(path):
    return Path(path.relative_to(PACKAGE).parts[0]).stem


def parts_imported(path):
    """Imports inside functions and for type checkers count too."""
    package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("cladeflow.")}


ROWS = documented_rows()
FILES = [path for path in PACKAGE.rglob("*.py") if not part_of(path).startswith("__")]


def test_the_table_lists_every_part():
    assert set(ROWS) == {part_of(path) for path in FILES}


@pytest.mark.parametrize("part", ROWS)
def test_a_part_imports_only_from_rows_above(part):
    allowed = {"_core", part} | {other for other, row in ROWS.items() if row < ROWS[part]}
    imported = {path.name: parts_imported(path) for path in FILES if part_of(path) == part}
    assert not {name: parts - allowed for name, parts in imported.items() if parts - allowed}


def private_names(path):
    """Those that a file defines, and those that it imports or reads from objects other than its own."""
    defined, used = set(), set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            defined.add(node.id if isinstance(node, ast.Name) else node.attr)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls", "super()"):
            used.add(node.attr)
        elif isinstance(node, ast.ImportFrom):
            used.update(alias.name for alias in node.names)
    return [{name for name in names if re.match("_[^_]", name)} for names in (defined, used)]


def test_no_part_uses_a_private_name_of_another():
    defined, used = ({part: set() for part in ROWS} for _ in range(2))
    for path in FILES:
        for found, names in zip((defined, used), private_names(path), strict=True):
            found[part_of(path)] |= names
    ours = set().union(*defined.values()) - {"_core"}
    assert not {part: foreign for part in ROWS if (foreign := used[part] & ours - defined[part])}
