import os
import signal
import time

import numpy as np
import pytest
from cladeflow.runtime import Failure, run_tasks, thread_count
from loopback import loopback_cluster


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster(workers=2) as started:
        yield started


def test_shared_data_reach_each_worker_once(cluster):
    def task(shared, item):
        time.sleep(0.02)
        shared["seen"].append(item)
        return os.getpid(), len(shared["seen"]), thread_count()

    shared = {"seen": [], "tree": np.zeros(2_000_000)}
    results = run_tasks(task, range(40), shared=shared, executor=cluster.client.get_executor())
    counts = {
        worker.pid: sorted(n for pid, n, _ in results if pid == worker.pid) for worker in cluster.workers
    }
    assert all(seen and seen == list(range(1, len(seen) + 1)) for seen in counts.values())
    assert {threads for *_, threads in results} == {1}
    logs = cluster.client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
    passed_on = sum(transfer["total"] for log in logs.values() for transfer in log)
    assert passed_on == pytest.approx(shared["tree"].nbytes, rel=0.1)


def test_items_arrive_as_they_are_and_a_failure_is_reported(cluster):
    items = [(len, "abc"), [], (len, "abc")]
    outcomes = run_tasks(lambda _, item: item[1], items, executor=cluster.client)
    assert outcomes == ["abc", Failure(1, "IndexError", "list index out of range"), "abc"]


def test_a_killed_worker_loses_no_result(cluster):
    def task(victim, item):
        time.sleep(0.02)
        victim["done"] += 1
        if os.getpid() == victim["pid"] and victim["done"] == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return item**2

    victim = cluster.workers[0]
    results = run_tasks(task, range(30), shared={"pid": victim.pid, "done": 0}, executor=cluster.client)
    assert victim.wait(10) == -signal.SIGKILL
    assert results == [item**2 for item in range(30)]
