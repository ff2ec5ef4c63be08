"""Running tasks on the user's executor: a pool of processes, or a Dask cluster."""

from __future__ import annotations

import pickle
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from queue import Empty, SimpleQueue
from typing import Any

from ..errors import InputError
from .failure import Failure
from .job import POLL_INTERVAL, Finished, Job, Task, unpack

LARGEST_BATCH = 8

Submit = Callable[[list[Task]], Future[Any]]


def on_executor(job: Job, tasks: list[Task], executor: Executor) -> Generator[Finished]:
    submit, slots = _submitter(job, executor)
    ended: SimpleQueue[Future[Any]] = SimpleQueue()
    waiting = deque(_batches(tasks, slots))
    pending: dict[Future[Any], list[Task]] = {}
    try:
        while waiting or pending:
            while waiting:
                batch = waiting.popleft()
                try:
                    future = submit(batch)
                except BrokenExecutor as error:
                    yield [(number, Failure.of(number, error)) for number, _ in batch]
                    continue
                pending[future] = batch
                future.add_done_callback(ended.put)
            finished: Finished = []
            for future in drain(ended):
                batch = pending.pop(future)
                outcomes = _outcomes(batch, future)
                finished += outcomes
                waiting.extend([task] for task in batch[len(outcomes) :])
            yield finished
    finally:
        job.cancel()
        for future in pending:
            future.cancel()


def _batches(tasks: list[Task], slots: int) -> Iterator[list[Task]]:
    """Dask spends milliseconds on each submission. Batches shrink, so that all workers end together."""
    start = 0
    while start < len(tasks):
        size = min(max((len(tasks) - start) // (2 * slots), 1), LARGEST_BATCH) if slots else 1
        yield tasks[start : start + size]
        start += size


def drain(queue: SimpleQueue[Any]) -> list[Any]:
    """All that the queue holds, after a wait short enough to stay responsive."""
    try:
        first = queue.get(timeout=POLL_INTERVAL)
    except Empty:
        return []
    return [first, *(queue.get() for _ in range(queue.qsize()))]


def _outcomes(batch: list[Task], future: Future[Any]) -> Finished:
    """Those of the first tasks. A batch that is lost has none, so its tasks are tried one by one."""
    try:
        result: Finished | bytes = future.result()
        return pickle.loads(result) if isinstance(result, bytes) else result
    except (Exception, CancelledError) as error:  # The worker died, or the executor was shut down.
        number = batch[0][0]
        return [(number, Failure.of(number, error))] if len(batch) == 1 else []


def _submitter(job: Job, executor: Any) -> tuple[Submit, int]:
    """Also how many tasks can run at once, or 0 if that is unknown."""
    if distributed := sys.modules.get("distributed"):
        if isinstance(executor, distributed.Client):
            executor = executor.get_executor()
        if isinstance(executor, distributed.cfexecutor.ClientExecutor):
            client = executor._client
            return _dask_submitter(job, client, executor._kwargs), sum(client.nthreads().values())
    if not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}. "
            "For a number of cores, use threads=."
        )
    return lambda batch: executor.submit(job.run_batch, batch), 0


def _dask_submitter(job: Job, client: Any, options: dict[str, Any]) -> Submit:
    """The job is a task that all others depend on, so Dask sends it to each worker once.

    Scattered data would be lost with the workers that hold them; a task is run again.
    """
    import dask

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        packed = client.submit(bytes, job.packed, pure=False)
    executor = client.get_executor(**{**options, "pure": False})
    return lambda batch: executor.submit(_run_packed, packed, _Opaque(batch))


class _Opaque:
    """Dask would look inside lists, tuples and dataclasses for tasks of its own."""

    def __init__(self, batch: list[Task]) -> None:
        self.batch = batch


def _run_packed(packed: bytes, wrapped: _Opaque) -> bytes:
    """Results are pickled here, since Dask's executor waits for ever on one that fails to travel."""
    import cloudpickle

    return bytes(cloudpickle.dumps(unpack(packed).run_batch(wrapped.batch)))
