"""The user's own Python code, named as FILE.py:NAME. It runs only where a flag names it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from ..errors import InputError


@contextmanager
def taken_from(reference: str) -> Iterator[Any]:
    """What the file defines under that name. A fault in its code, here or in the block, names the line."""
    import runpy
    import traceback

    path, _, name = reference.rpartition(":")
    if not Path(path).is_file():
        raise InputError(f"There is no file {path or name}. Give FILE.py:NAME.")
    try:
        found = runpy.run_path(path).get(name)
        if found is not None:
            yield found
            return
    except Exception as error:
        lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == path]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from None
    raise InputError(f"{path} defines no {name}. Name a model, or a function that returns a process.")


def _functions(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    found = {}
    for reference in given:
        with taken_from(reference) as function:
            found[reference.rpartition(":")[2]] = function
    return found


functions = click.option(
    "--function",
    "functions",
    multiple=True,
    metavar="FILE.py:NAME",
    callback=_functions,
    help="A function of yours, which a model, trend or response then names. Repeatable.",
)
"""Passes `functions`, for `load` and for model files."""
