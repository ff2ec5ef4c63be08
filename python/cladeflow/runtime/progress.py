"""A progress bar for someone who is watching, and no cost otherwise."""

from __future__ import annotations

import sys
import time
from typing import Any

from .threads import thread_share

DELAY = 0.5
"""Seconds before a bar appears. Shorter work never pays for importing tqdm."""


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Shown on a terminal or in a notebook, for labelled work that is not itself part of a task."""

    def __init__(self, label: str | None, total: int | None, done: int = 0) -> None:
        self._label = label if label and thread_share.get() is None and _watched() else None
        self._total, self._done = total, done
        self._started = time.monotonic()
        self._bar: Any = None

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif self._label and time.monotonic() - self._started > DELAY:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=self._label, total=self._total, initial=self._done, leave=False, miniters=0)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
