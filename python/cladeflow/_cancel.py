"""Stopping work on threads other than the main one, which never see Ctrl-C."""

from concurrent.futures import CancelledError
from contextvars import ContextVar
from threading import Event

cancellation: ContextVar[Event | None] = ContextVar("cancellation", default=None)
"""Set by a task runner for the length of a task. The core looks at it as it computes."""


def raise_if_cancelled() -> None:
    event = cancellation.get()
    if event is not None and event.is_set():
        raise CancelledError
