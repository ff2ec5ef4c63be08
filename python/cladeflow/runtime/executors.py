"""Running tasks on the user's executor: a pool of processes, or a Dask cluster."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from queue import Empty, SimpleQueue
from typing import Any

from ..errors import InputError
from .failure import Failure
from .job import POLL_INTERVAL, Finished, Job, Task, unpack


def on_executor(job: Job, tasks: list[Task], executor: Executor) -> Generator[Finished]:
    submit = _submitter(job, executor)
    ended: SimpleQueue[Future[Any]] = SimpleQueue()
    pending: dict[Future[Any], int] = {}
    try:
        for number, item in tasks:
            try:
                future = submit(number, item)
            except BrokenExecutor as error:
                yield [(number, Failure.of(number, error))]
                continue
            pending[future] = number
            future.add_done_callback(ended.put)
        while pending:
            yield [(pending[future], _outcome(pending.pop(future), future)) for future in drain(ended)]
    finally:
        job.cancel()
        for future in pending:
            future.cancel()


def drain(queue: SimpleQueue[Any]) -> list[Any]:
    """All that the queue holds, after a wait short enough to stay responsive."""
    try:
        first = queue.get(timeout=POLL_INTERVAL)
    except Empty:
        return []
    return [first, *(queue.get() for _ in range(queue.qsize()))]


def _outcome(number: int, future: Future[Any]) -> Any:
    try:
        return future.result()
    except (Exception, CancelledError) as error:  # The worker died, or the executor was shut down.
        return Failure.of(number, error)


def _submitter(job: Job, executor: Any) -> Callable[[int, Any], Future[Any]]:
    if distributed := sys.modules.get("distributed"):
        if isinstance(executor, distributed.Client):
            executor = executor.get_executor()
        if isinstance(executor, distributed.cfexecutor.ClientExecutor):
            return _dask_submitter(job, executor._client, executor._kwargs)
    if not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}. "
            "For a number of cores, use threads=."
        )
    return lambda number, item: executor.submit(job.run, number, item)


def _dask_submitter(job: Job, client: Any, options: dict[str, Any]) -> Callable[[int, Any], Future[Any]]:
    """The job is a task that all others depend on, so Dask sends it to each worker once.

    Scattered data would be lost with the workers that hold them; a task is run again.
    """
    import dask

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        packed = client.submit(bytes, job.packed, pure=False)
    executor = client.get_executor(**{**options, "pure": False})
    return lambda number, item: executor.submit(_run_packed, packed, number, _Opaque(item))


class _Opaque:
    """Dask would look inside lists, tuples and dataclasses for tasks of its own."""

    def __init__(self, item: Any) -> None:
        self.item = item


def _run_packed(packed: bytes, number: int, wrapped: _Opaque) -> Any:
    return unpack(packed).run(number, wrapped.item)
