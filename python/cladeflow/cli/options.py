"""Options that several commands share, and the functions that act on them."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..errors import InputError
from . import wording

if TYPE_CHECKING:
    from concurrent.futures import Executor

Command = TypeVar("Command", bound=Callable[..., Any])

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
NOT_CONVERGED = 1
"""The exit status."""
_LONGEST_INDENTED = 100_000


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that adds these options, in this order."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _connect(context: click.Context, _: click.Parameter, address: str | None) -> "Executor | None":
    if address is None:
        return None
    from ..runtime.cluster import connect

    return context.with_resource(connect(address))


def _checked_level(_context: click.Context, _option: click.Parameter, level: float) -> float:
    from ..fitting.estimate import quantile

    quantile(level)
    return level


def _groups(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in given:
        new, _, olds = text.partition("=")
        if not new or not olds:
            raise InputError(f"--recode has {text!r}, but takes NEW=OLD, as in woody=tree,shrub.")
        groups.setdefault(new.strip(), []).extend(old.strip() for old in olds.split(","))
    return groups


traits = together(
    click.option("--column", multiple=True, help="The table's column of states. Repeat for several traits."),
    click.option("--unknown", multiple=True, metavar="STATE", help="A value that means unknown. Repeatable."),
    click.option(
        "--recode",
        multiple=True,
        metavar="NEW=OLD",
        callback=_groups,
        help="Rename or merge states: woody=tree,shrub, or A+B=0. Repeatable.",
    ),
)
seed = click.option("--seed", type=click.IntRange(0, 2**64 - 1), help="Makes the run repeatable.")
threads = click.option("--threads", type=click.IntRange(1), help="How many cores to use. Default: all.")
checkpoint = click.option(
    "--checkpoint", type=click.Path(path_type=Path), help="Keep finished work here, and resume from it."
)
scheduler = click.option(
    "--scheduler", "executor", metavar="ADDRESS", callback=_connect, help="Run on this Dask scheduler."
)
run = together(seed, threads, checkpoint, scheduler)
"""Passes `seed`, `threads`, `checkpoint` and `executor`, which the analyses take by the same names."""

level = click.option(
    "--level",
    default=0.95,
    callback=_checked_level,
    help="The level of the intervals. Default: 0.95.",
)
derive = click.option(
    "--derive", multiple=True, metavar="FORMULA", help="Also estimate this, as 'birth[a]/birth[b]'."
)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the text.")
save = click.option("--save", type=NEW_FILE, help="Save the result to this file, for cladeflow.load.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace output files that exist.")
output = together(as_json, save, overwrite)
"""Passes `as_json`, `save` and `overwrite`."""


def check_outputs(*paths: Path | None, overwrite: bool) -> None:
    """Refuses files that cannot or may not be written. Call it before the work, so that none is lost."""
    wanted = [path for path in paths if path is not None]
    written = list(filter(None, [*wanted, click.get_current_context().params.get("checkpoint")]))
    if len({path.resolve() for path in written}) < len(written):
        raise InputError("Two outputs name the same file. Give each its own.")
    for path in wanted:
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or replace it with --overwrite.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")


@contextmanager
def writing() -> Iterator[None]:
    """A file that cannot be written fails the command only at its end, once the result is printed."""

    def fail(error: OSError) -> None:
        raise error

    try:
        yield
    except OSError as error:
        click.get_current_context().call_on_close(partial(fail, error))


def show(result: Any, as_json: bool) -> None:
    """Prints a result as its text, or as its `to_dict()`."""
    if as_json:
        print_json(result.to_dict())
    else:
        wording.echo(result)


def print_json(record: Mapping[str, Any]) -> None:
    """Prints one object. JSON has no infinity or NaN, so those become null."""
    text = json.dumps(finite := _finite(record))
    # Nobody reads a long one by eye, and indenting takes Python's slow encoder.
    click.echo(text if len(text) > _LONGEST_INDENTED else json.dumps(finite, indent=2))


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value
