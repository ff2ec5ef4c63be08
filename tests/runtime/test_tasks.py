import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import cladeflow as cf
import pytest
from cladeflow._cancel import raise_if_cancelled
from cladeflow.runtime import (
    Failure,
    derive_seed,
    progress,
    random_stream,
    resolve_seed,
    run_tasks,
    split_failures,
    tasks,
    thread_count,
)

PATIENCE = 120


def processes(workers):
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))


@pytest.fixture(params=["one thread", "threads", "thread pool", "process pool"])
def place(request):
    if "pool" in request.param:
        with (ThreadPoolExecutor if "thread" in request.param else processes)(2) as executor:
            yield {"executor": executor}
    else:
        yield {"threads": 1 if request.param == "one thread" else 3}


def test_results_keep_their_order_and_a_failure_costs_only_its_own(place):
    def task(shared, item):
        time.sleep(0.002 * (5 - item))
        return [shared][item == 2] + item

    outcomes = run_tasks(task, range(5), shared=10, **place)
    assert outcomes == [10, 11, Failure(2, "IndexError", "list index out of range"), 13, 14]
    assert split_failures(outcomes) == ([10, 11, 13, 14], (outcomes[2],))
    assert run_tasks(task, [], **place) == []


def test_when_every_task_fails_the_cause_is_raised():
    def refuse(shared, item):
        raise cf.InputError("no such state")

    with pytest.raises(cf.InputError, match="no such state"):
        split_failures(run_tasks(refuse, range(3)))
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        split_failures(run_tasks(lambda shared, item: 1 / 0, range(3)))


@pytest.mark.parametrize(
    ("threads", "count", "share"), [(4, 1, 4), (4, 2, 2), (4, 3, 1), (4, 9, 1), (1, 2, 1)]
)
def test_tasks_divide_the_threads(threads, count, share):
    shares = run_tasks(lambda *_: (thread_count(), thread_count(8)), range(count), threads=threads)
    assert shares == [(share, share)] * count
    assert thread_count(8) == 8


def test_tasks_run_at_the_same_time():
    barrier = threading.Barrier(3, timeout=PATIENCE)
    assert sorted(run_tasks(lambda *_: barrier.wait(), range(3), threads=3)) == [0, 1, 2]


def test_a_task_on_an_executor_takes_one_thread_unless_told():
    with ThreadPoolExecutor(1) as executor:
        assert run_tasks(lambda *_: thread_count(), [0], executor=executor) == [1]
        assert run_tasks(lambda *_: thread_count(), [0], executor=executor, threads=3) == [3]


def test_nested_tasks_stay_within_their_share():
    def outer(shared, item):
        return run_tasks(lambda *_: threading.get_ident(), range(4), threads=8)

    assert all(len(set(threads)) == 1 for threads in run_tasks(outer, range(4), threads=2))


def test_a_worker_process_keeps_what_it_has_prepared():
    def count(seen, item):
        seen.append(item)
        return len(seen)

    with processes(1) as executor:
        for _ in range(2):
            assert run_tasks(count, range(3), shared=[], executor=executor) == [1, 2, 3]


def test_a_dead_worker_process_keeps_the_results_so_far():
    with processes(1) as executor:
        outcomes = run_tasks(lambda _, item: os._exit(1) if item == 2 else item, range(4), executor=executor)
    assert outcomes[:2] == [0, 1]
    assert outcomes[2].kind == "BrokenProcessPool"


@pytest.mark.parametrize("nested", [False, True])
def test_ctrl_c_ends_running_tasks_and_starts_no_more(nested, monkeypatch):
    started, ended, drain = [], [], tasks.drain
    both_at_work = threading.Barrier(3, timeout=PATIENCE)

    def press_and_drain(queue):
        """From another thread, the signal could land in a finaliser, where Python drops it."""
        monkeypatch.setattr(tasks, "drain", drain)
        both_at_work.wait()
        signal.raise_signal(signal.SIGINT)
        return drain(queue)

    monkeypatch.setattr(tasks, "drain", press_and_drain)
    monkeypatch.setattr(tasks, "GRACE", PATIENCE)

    def endless(shared, item):
        started.append(item)
        try:
            both_at_work.wait()
            while True:
                time.sleep(0.001)
                raise_if_cancelled()
        finally:
            ended.append(item)

    def outer(shared, item):
        return run_tasks(endless, range(item * 100, item * 100 + 50))

    with pytest.raises(KeyboardInterrupt):
        run_tasks(outer if nested else endless, range(2 if nested else 50), threads=2)
    assert len(started) == 2
    assert sorted(started) == sorted(ended)
    assert run_tasks(lambda _, item: item, range(3), threads=2) == [0, 1, 2]


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal_and_only_for_the_outer_run(terminal, capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", -1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
    run_tasks(lambda *_: run_tasks(max, [1], shared=0, label="starts"), range(3), label="replicates")
    shown = capsys.readouterr().err
    assert ("replicates" in shown) == terminal
    assert "starts" not in shown


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": 1.5}, {"executor": 4}])
def test_bad_options_are_refused(options):
    with pytest.raises(cf.InputError, match=next(iter(options))):
        run_tasks(max, [1], **options)


@pytest.mark.parametrize("seed", [-1, 2**64, 1.5, "1"])
def test_bad_seeds_are_refused(seed):
    with pytest.raises(cf.InputError, match="seed must be"):
        resolve_seed(seed)


def test_streams_repeat_and_never_overlap_between_neighbouring_seeds():
    keys = [(seed, *stream) for seed in range(5) for stream in [(), (0,), (1,), (2,), (0, 0), (0, 1), (1, 0)]]
    assert len({derive_seed(*key) for key in keys}) == len(keys)
    assert len({random_stream(*key).random() for key in keys + keys}) == len(keys)
    assert resolve_seed(None) != resolve_seed(None)
