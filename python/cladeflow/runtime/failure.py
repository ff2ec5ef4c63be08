"""A task that failed, kept as a value so that it costs the others nothing."""

from __future__ import annotations

import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from ..errors import InputError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Failure:
    """Why the task of this number has no result."""

    number: int
    kind: str
    message: str
    bad_input: bool = field(default=False, repr=False)
    traceback: str = field(default="", repr=False, compare=False)

    @classmethod
    def of(cls, number: int, error: BaseException) -> Failure:
        # Without the paths of the files, which a saved result should not give away.
        frames = traceback.extract_tb(error.__traceback__)
        where = "\n".join(f"  {frame.name}, line {frame.lineno}: {frame.line}" for frame in frames)
        return cls(number, type(error).__name__, str(error), isinstance(error, InputError), where)

    def __str__(self) -> str:
        return self.message if self.bad_input else f"{self.kind}: {self.message}"

    def error(self) -> Exception:
        """The exception to raise where nothing can be done without this task."""
        return InputError(self.message) if self.bad_input else RuntimeError(f"{self}\n{self.traceback}")


def split_by_number(outcomes: Iterable[Result | Failure]) -> tuple[dict[int, Result], tuple[Failure, ...]]:
    """The results by their task's place, and the failures. If every task failed, raises the first's error."""
    results: dict[int, Result] = {}
    failures: list[Failure] = []
    for number, outcome in enumerate(outcomes):
        if isinstance(outcome, Failure):
            failures.append(outcome)
        else:
            results[number] = outcome
    if failures and not results:
        raise failures[0].error()
    return results, tuple(failures)


def split_failures(outcomes: Iterable[Result | Failure]) -> tuple[list[Result], tuple[Failure, ...]]:
    """As `split_by_number`, with the results in a list."""
    results, failures = split_by_number(outcomes)
    return list(results.values()), failures


def all_results(outcomes: Iterable[Result | Failure]) -> list[Result]:
    """For work that needs every task: raises the first failure's error."""
    results, failures = split_failures(outcomes)
    if failures:
        raise failures[0].error()
    return results
