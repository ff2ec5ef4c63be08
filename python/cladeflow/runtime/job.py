"""What the tasks of one run have in common, and how it travels to other processes."""

from __future__ import annotations

import os
import pickle
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from threading import Event
from typing import Any

from .._cancel import cancellation
from .failure import Failure
from .threads import thread_share

Task = tuple[int, Any]
"""A task's number and item."""
Finished = list[tuple[int, Any]]
"""Numbers and outcomes of the tasks that have just ended."""

POLL_INTERVAL = 0.05
BATCH_SECONDS = 0.5


@dataclass(eq=False)
class Job:
    function: Callable[[Any, Any], Any]
    shared: Any
    threads: int
    """For each task."""
    cancelled: Event | None = field(default_factory=Event)

    def run(self, number: int, item: Any) -> Any:
        """One task's result, or its `Failure`."""
        share, event = thread_share.set(self.threads), cancellation.set(self.cancelled)
        try:
            return self.function(self.shared, item)
        except (KeyboardInterrupt, SystemExit, CancelledError):
            raise
        except BaseException as error:  # A Rust panic is not an Exception.
            return Failure.of(number, error)
        finally:
            cancellation.reset(event)
            thread_share.reset(share)

    def run_batch(self, tasks: list[Task]) -> Finished:
        """The first task, and as many more as there is time for. A slow one is reported when it ends."""
        finished, deadline = [], time.monotonic() + BATCH_SECONDS
        for number, item in tasks:
            finished.append((number, self.run(number, item)))
            if time.monotonic() > deadline:
                break
        return finished

    def cancel(self) -> None:
        if self.cancelled is not None:
            self.cancelled.set()

    @cached_property
    def packed(self) -> bytes:
        import cloudpickle

        # The random prefix keeps a worker from taking an equal job of an earlier run for this one.
        return bytes(cloudpickle.dumps((os.urandom(8), self.function, self.shared, self.threads)))

    def __reduce__(self) -> tuple[Any, ...]:
        return unpack, (self.packed,)


@lru_cache(maxsize=1)
def unpack(packed: bytes) -> Job:
    """A worker rebuilds the job once, and keeps what its tasks have prepared."""
    _, function, shared, threads = pickle.loads(packed)
    return Job(function, shared, threads)
