"""How many threads the code that is running may use."""

from contextvars import ContextVar
from functools import cache
from numbers import Integral

from .. import _core
from ..errors import InputError

thread_share: ContextVar[int | None] = ContextVar("thread_share", default=None)
"""Inside a task, its share of the threads."""

_cores = cache(_core.available_threads)


def thread_count(threads: int | None = None) -> int:
    """The threads to compute on: `threads`, by default every core, and inside a task at most its share.

    Ask at each computation and do not keep the answer, since one object may serve inside and outside tasks.
    """
    share = thread_share.get()
    if threads is None:
        return share or _cores()
    if not (type(threads) is int or isinstance(threads, Integral)) or threads < 1:
        raise InputError(f"threads must be a whole number of 1 or more, or None for all, not {threads!r}.")
    return min(int(threads), share or max(_cores(), 64))
