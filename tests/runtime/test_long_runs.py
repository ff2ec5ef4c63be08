"""Real analyses under kill -9, Ctrl-C, fork, other processes and Python threads."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import cladeflow as cf
import pytest
from analyses import ANALYSES, MODEL, PROCESS, YULE, digest, fitted, simulated, unbroken
from cladeflow.runtime import checkpoint
from cladeflow.runtime.job import Job

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs fork and signals"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
PATIENCE = 120


def exit_code_in_a_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(PATIENCE)
    code = child.exitcode
    child.kill()
    return code


@pytest.mark.parametrize("name", ANALYSES)
def test_a_killed_run_resumes_to_the_same_result(name, tmp_path, monkeypatch):
    expected, path, record = unbroken(name), tmp_path / "checkpoint", checkpoint.Stage.record

    def record_and_die(stage, finished):
        record(stage, finished)
        if stage.results():
            os.kill(os.getpid(), signal.SIGKILL)

    def doomed():
        checkpoint._WRITE_INTERVAL, checkpoint.Stage.record = -1, record_and_die
        ANALYSES[name](threads=1, checkpoint=path)

    assert exit_code_in_a_fork(doomed) == -signal.SIGKILL
    run, tasks = Job.run, []
    monkeypatch.setattr(Job, "run", lambda *task: tasks.append(task) or run(*task))
    counts = []
    for _ in ("resumed", "finished"):
        assert digest(ANALYSES[name](threads=2, checkpoint=path)) == digest(expected)
        counts.append(len(tasks))
        tasks.clear()
    assert counts[0] > counts[1]


def test_a_checkpoint_of_other_data_is_refused(tmp_path):
    cf.fit(MODEL, *simulated(), checkpoint=tmp_path / "fit")
    with pytest.raises(cf.InputError, match="differs in: tree, traits"):
        cf.fit(MODEL, *simulated(seed=2), checkpoint=tmp_path / "fit")
    with pytest.raises(cf.InputError, match="another run"):
        fitted().bootstrap(5, checkpoint=tmp_path / "fit")


ENDLESS = {
    "fit": lambda **run: cf.fit(cf.HiSSE(["a", "b"], sampling=1), *simulated(20_000), starts=10_000, **run),
    "bootstrap": lambda **run: fitted().bootstrap(10**6, **run),
    "sample": lambda **run: cf.sample(MODEL, *simulated(), warmup=10**6, **run),
    "sample_trees": lambda **run: cf.sample(YULE, [simulated()[0]] * 4, warmup=10**6, **run),
}


@pytest.fixture
def press_ctrl_c(monkeypatch):
    """Python drops a Ctrl-C that lands in a finaliser or in a hook of its garbage collector, and says so.

    Only such a press is repeated, so one that our own code swallows still fails the test.
    """
    report = sys.unraisablehook

    def press():
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

    def on_dropped(dropped):
        press() if dropped.exc_type is KeyboardInterrupt else report(dropped)

    monkeypatch.setattr(sys, "unraisablehook", on_dropped)
    return press


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_the_work_and_leaves_the_interpreter_usable(name, threads, press_ctrl_c):
    # These are cached, so that the press finds the analysis itself at work.
    unbroken(name)
    simulated(20_000)
    expected, before = fitted().loglik, set(threading.enumerate())
    press_ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        ENDLESS[name](threads=threads)
    for thread in set(threading.enumerate()) - before:
        thread.join(PATIENCE)
        assert not thread.is_alive()
    assert cf.fit(MODEL, *simulated(), seed=1).loglik == expected


def parallel_work():
    """Enough tips for the core's own threads."""
    tree, traits = simulated(50_000)
    sizes = [each.tree.n_tips for each in cf.simulate_many(PROCESS, 50, age=2, seed=1, threads=2)]
    return cf.loglik(PROCESS, tree, traits, threads=2), sizes, digest(ANALYSES["fit"](threads=2))


def test_threads_work_after_a_fork():
    expected = parallel_work()
    assert exit_code_in_a_fork(lambda: os._exit(parallel_work() != expected)) == 0


def test_a_pool_of_fresh_processes_gives_the_same_results():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for name in ("fit", "bootstrap"):
            assert digest(ANALYSES[name](executor=pool)) == digest(unbroken(name))
        assert pool.submit(cf.fit, MODEL, *simulated(), seed=1).result().params == fitted().params


def test_python_threads_share_one_likelihood_and_run_analyses_at_once():
    likelihood = cf.Likelihood(MODEL, *simulated(50_000), threads=2)
    points, names = [fitted().x * (1 + step / 50) for step in range(8)], ["fit", "bootstrap", "sample"] * 2
    with ThreadPoolExecutor(4) as pool:
        analyses = [pool.submit(ANALYSES[name]) for name in names]
        assert list(pool.map(likelihood, points)) == list(map(likelihood, points))
    assert [digest(each.result()) for each in analyses] == [digest(unbroken(name)) for name in names]
