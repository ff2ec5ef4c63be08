"""The one parallel loop: starts, replicates, trees, models and chains are all lists of tasks."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from contextlib import closing, suppress
from contextvars import copy_context
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from .._cancel import cancellation, raise_if_cancelled
from .checkpoint import Checkpoint, Stage
from .executors import drain, on_executor
from .failure import Failure
from .files import PathLike
from .job import Finished, Job, Task
from .progress import Progress
from .threads import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

GRACE = 0.5
"""Seconds that cancelled threads get to end. One stuck in a user's function is left to end by itself."""


def run_tasks(
    function: Callable[[Any, Item], Result],
    items: Iterable[Item],
    *,
    shared: Any = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: Checkpoint | PathLike | None = None,
    label: str | None = None,
) -> list[Result | Failure]:
    """`function(shared, item)` for each item, in order, with a `Failure` for each that raised.

    Inside a task, `thread_count()` gives its share of the threads, so nesting is safe. A task that loops
    in Python calls `raise_if_cancelled()` as it goes, since Ctrl-C reaches only the main thread.

    Args:
        shared: What all tasks need, such as the tree. It is sent to each worker once.
        threads: The threads to divide among the tasks; by default all cores. On an executor, the threads
            of each task; by default one.
        executor: Any `concurrent.futures.Executor`, or a Dask client.
        checkpoint: Keeps results as they come, which must be plain values or our dataclasses. Failed tasks
            are tried again on resuming. Give the `Checkpoint` from `start_run`; a bare path also serves,
            for a single call, and is tied to `shared` and `items`.
        label: Names the progress bar. Without one, none is shown.
    """
    items = list(items)
    if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint, about={"task": function, "data": shared, "items": items})
    stage = Stage(checkpoint)
    outcomes = stage.results()
    tasks = [task for task in enumerate(items) if task[0] not in outcomes]
    running = _start(function, shared, tasks, threads, executor)
    with closing(stage), closing(running), Progress(label, len(items), len(items) - len(tasks)) as progress:
        for finished in running:
            outcomes.update(finished)
            stage.record(finished)
            progress.advance(len(finished))
            raise_if_cancelled()
    return [outcomes[number] for number in range(len(items))]


def _start(
    function: Callable[[Any, Any], Any],
    shared: Any,
    tasks: list[Task],
    threads: int | None,
    executor: Executor | None,
) -> Generator[Finished]:
    total = thread_count(threads)
    if executor is not None and tasks:
        return on_executor(Job(function, shared, 1 if threads is None else total), tasks, executor)
    workers = min(total, len(tasks))
    if workers > 1:
        return _on_threads(Job(function, shared, total // workers), tasks, workers)
    job = Job(function, shared, total, cancellation.get())
    return ([(number, job.run(number, item))] for number, item in tasks)


def _on_threads(job: Job, tasks: list[Task], workers: int) -> Generator[Finished]:
    """Fresh threads for each run: a lasting pool would not survive a fork, and nesting could starve it."""
    waiting = deque(tasks)
    ended: SimpleQueue[tuple[int, Any] | BaseException] = SimpleQueue()

    def work() -> None:
        try:
            with suppress(IndexError):
                while True:
                    number, item = waiting.popleft()
                    ended.put((number, job.run(number, item)))
        except BaseException as error:
            ended.put(error)

    pool = [Thread(target=copy_context().run, args=(work,), daemon=True) for _ in range(workers)]
    remaining = len(tasks)
    try:
        for thread in pool:
            thread.start()
        while remaining:
            finished = drain(ended)
            remaining -= len(finished)
            yield [task for task in finished if isinstance(task, tuple)]
            for interruption in finished:
                if isinstance(interruption, BaseException):
                    raise interruption
    finally:
        waiting.clear()
        job.cancel()
        deadline = time.monotonic() + GRACE
        for thread in filter(Thread.is_alive, pool):
            thread.join(deadline - time.monotonic())
