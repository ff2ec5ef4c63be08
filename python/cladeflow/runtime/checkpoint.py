"""Finished tasks, kept in an SQLite file so that the same call can resume after any kind of stop."""

from __future__ import annotations

import io
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import count
from typing import Any

from .._core import __version__
from ..errors import InputError
from .failure import Failure
from .files import PathLike, as_path
from .fingerprint import fingerprint
from .saving import read_archive, write_archive
from .seeds import resolve_seed

_APPLICATION_ID = int.from_bytes(b"clfw")
_WRITE_INTERVAL = 0.1
"""Seconds between writes, so that quick tasks do not each wait for the disk."""


def start_run(
    checkpoint: PathLike | None, seed: int | None, /, **about: Any
) -> tuple[Checkpoint | None, int]:
    """The checkpoint to hand to each `run_tasks` of an analysis, and the seed to use.

    `about` names all the data and settings that decide the result, and so not the threads. A run that was
    given no seed resumes with the one that it drew.
    """
    if checkpoint is None:
        return None, resolve_seed(seed)
    opened = Checkpoint(checkpoint, about=about, seed=seed)
    return opened, opened.seed


class Checkpoint:
    """Each call of `run_tasks` is the next stage, so an analysis must make its calls in a fixed order."""

    def __init__(self, path: PathLike, *, about: Mapping[str, Any], seed: int | None = None) -> None:
        self.path = as_path(path).absolute()
        self.stages = count()
        expected = {name: fingerprint(value) for name, value in about.items()}
        expected |= {"version of cladeflow": __version__, "seed": str(resolve_seed(seed))}
        with self.transaction() as database:
            stored = self._read_or_create(database, expected)
        if seed is None:
            expected["seed"] = stored["seed"]
        if differing := [name for name in expected | stored if expected.get(name) != stored.get(name)]:
            raise InputError(
                f"The checkpoint {path} is from another run, which differs in: {', '.join(differing)}. "
                "Repeat that call to resume it, or give another path to start afresh."
            )
        self.seed = int(stored["seed"])

    def _read_or_create(self, database: sqlite3.Connection, about: dict[str, str]) -> dict[str, str]:
        database.execute("BEGIN IMMEDIATE")
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            if self.path.stat().st_size:
                raise sqlite3.DatabaseError("it holds something else")
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute("CREATE TABLE about (name TEXT, digest TEXT)")
            database.execute("CREATE TABLE finished (stage INTEGER, results BLOB)")
            database.execute("CREATE INDEX stages ON finished (stage)")
            database.executemany("INSERT INTO about VALUES (?, ?)", about.items())
        return dict(database.execute("SELECT name, digest FROM about"))

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                yield database
        except sqlite3.DatabaseError as error:
            raise InputError(f"Cannot use {self.path} as a checkpoint: {error}. Give another path.") from None


class Stage:
    """The results of one call of `run_tasks`. Without a checkpoint, it keeps nothing."""

    def __init__(self, checkpoint: Checkpoint | None) -> None:
        self._checkpoint = checkpoint
        self._number = next(checkpoint.stages) if checkpoint else 0
        self._unwritten: dict[int, Any] = {}
        self._written_at = time.monotonic()

    def results(self) -> dict[int, Any]:
        """Those of an earlier run, by task."""
        results: dict[int, Any] = {}
        if self._checkpoint:
            with self._checkpoint.transaction() as database:
                rows = database.execute("SELECT results FROM finished WHERE stage = ?", (self._number,))
                for (blob,) in rows:
                    results |= read_archive(io.BytesIO(blob), f"The checkpoint {self._checkpoint.path}", {})
        return results

    def record(self, finished: list[tuple[int, Any]]) -> None:
        if self._checkpoint:
            self._unwritten.update(task for task in finished if not isinstance(task[1], Failure))
            if time.monotonic() - self._written_at > _WRITE_INTERVAL:
                self._write()

    def close(self) -> None:
        self._write()

    def _write(self) -> None:
        if self._checkpoint and self._unwritten:
            unwritten, self._unwritten = self._unwritten, {}
            write_archive(unwritten, blob := io.BytesIO())
            with self._checkpoint.transaction() as database:
                database.execute("INSERT INTO finished VALUES (?, ?)", (self._number, blob.getbuffer()))
            self._written_at = time.monotonic()
