import itertools
import json
import os
import signal
import time
from contextlib import suppress

import numpy as np
import pytest
from analyses import ANALYSES, digest, fitted, unbroken
from cladeflow.runtime import Failure, run_tasks, thread_count
from commands import invoke
from loopback import PATIENCE, loopback_cluster


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster(workers=2) as started:
        yield started


def test_shared_data_reach_each_worker_once(cluster, tmp_path):
    def task(shared, item):
        # Dask hands tasks to the second worker only while the first is busy.
        (tmp_path / str(os.getpid())).touch()
        deadline = time.monotonic() + PATIENCE / 40
        while len(os.listdir(tmp_path)) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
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


def test_a_slow_or_lost_task_does_not_cost_the_others_of_its_batch(cluster):
    class Unsendable:
        def __reduce__(self):
            return int, ("cannot be rebuilt",)

    def task(_, item):
        time.sleep(0.6 * (item == 1))
        return Unsendable() if item == 10 else item

    outcomes = run_tasks(task, range(40), executor=cluster.client)
    assert isinstance(outcomes.pop(10), Failure)
    assert outcomes == [item for item in range(40) if item != 10]


@pytest.mark.parametrize("name", ANALYSES)
def test_analyses_give_the_numbers_of_a_local_run(name, cluster):
    def executed():
        return sum(cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = executed()
    assert digest(ANALYSES[name](executor=cluster.client)) == digest(unbroken(name))
    assert executed() > before + 1


def test_the_command_line_reaches_the_scheduler(cluster, tmp_path):
    fitted().save(tmp_path / "fit")
    line = ["bootstrap", str(tmp_path / "fit"), "-n6", "--seed=1", "--json", "--scheduler", cluster.address]
    record = json.loads(invoke(line).stdout)
    assert record["intervals"] == unbroken("bootstrap").to_dict()["intervals"]


def test_a_killed_worker_loses_no_result(cluster, tmp_path):
    def doom_the_first_to_reach_its_fourth_task():
        from cladeflow.runtime.job import Job

        run, calls = Job.run, itertools.count(1)

        def run_or_die(*task):
            if next(calls) == 4:
                with suppress(FileExistsError):
                    (tmp_path / "victim").symlink_to(str(os.getpid()))
                    os.kill(os.getpid(), signal.SIGKILL)
            return run(*task)

        Job.run = run_or_die

    cluster.client.run(doom_the_first_to_reach_its_fourth_task)
    result = fitted().bootstrap(30, seed=1, executor=cluster.client)
    (victim,) = [worker for worker in cluster.workers if str(worker.pid) == os.readlink(tmp_path / "victim")]
    assert victim.wait(PATIENCE) == -signal.SIGKILL
    assert result.replicates.equals(fitted().bootstrap(30, seed=1).replicates)
