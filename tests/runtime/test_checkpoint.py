import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.runtime import fingerprint, run_tasks, start_run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


def test_only_unfinished_and_failed_tasks_run_again(path):
    def analysis(problems):
        def task(stage, item):
            calls.append((stage, item))
            if (stage, item) in problems:
                raise problems[stage, item]
            return np.array([seed, stage, item])

        calls = []
        checkpoint, seed = start_run(path, None, tree="a")
        results = [run_tasks(task, range(3), shared=at, threads=1, checkpoint=checkpoint) for at in range(2)]
        return results, calls, seed

    with pytest.raises(KeyboardInterrupt):
        analysis({(0, 1): MemoryError, (1, 2): KeyboardInterrupt})
    results, calls, seed = analysis({})
    assert calls == [(0, 1), (1, 2)]
    assert np.array_equal(results, [[[seed, stage, item] for item in range(3)] for stage in range(2)])


def test_a_checkpoint_of_another_run_is_refused_with_what_differs(path):
    start_run(path, 1, tree=np.arange(3), starts=5)
    with pytest.raises(cf.InputError, match=r"differs in: tree\."):
        start_run(path, 1, tree=np.arange(4), starts=5)
    with pytest.raises(cf.InputError, match=r"differs in: starts, seed\."):
        start_run(path, 2, tree=np.arange(3), starts=6)
    assert start_run(path, None, tree=np.arange(3), starts=5)[1] == 1


def test_a_bare_path_is_tied_to_the_tasks(path):
    assert run_tasks(pow, [-1, 0], shared=4.0, checkpoint=path) == [0.25, 1.0]
    with pytest.raises(cf.InputError, match="differs in: data"):
        run_tasks(pow, [-1, 0], shared=2.0, checkpoint=path)


@pytest.mark.parametrize("content", ["(a,b);", ";", "database"])
def test_another_file_is_left_alone(content, path):
    if content == "database":
        with closing(sqlite3.connect(path)) as database:
            database.execute("CREATE TABLE specimens (name)")
    else:
        path.write_text(content)
    before = path.read_bytes()
    with pytest.raises(cf.InputError, match="Cannot use"):
        start_run(path, 1)
    assert path.read_bytes() == before


def script(text):
    exec(text, names := {"__name__": "__main__"})
    return names["rate"]


SCRIPT = """
import numpy as np
SLOPE = 0.1
def shape(age): return np.exp(age) if age < 9 else shape(9 - 1e-9)
def rate(age, base=2): return base * shape(SLOPE * age) + 3
"""


@pytest.mark.parametrize("edit", [("0.1", "0.2"), ("exp", "sin"), ("=2", "=4"), ("+ 3", "- 3"), ("3", "5")])
def test_a_users_function_counts_by_its_code_and_constants(edit):
    assert fingerprint(script(SCRIPT)) == fingerprint(script("\n\n" + SCRIPT))
    assert fingerprint(script(SCRIPT)) != fingerprint(script(SCRIPT.replace(*edit)))


def test_fingerprints_follow_contents_and_not_identity():
    array = np.arange(3.0)
    assert fingerprint([array, array]) == fingerprint([array, array.copy()])
    assert fingerprint(np.eye(2)[::-1].T) == fingerprint(np.array([[0.0, 1], [1, 0]]))
    closures = map(lambda slope: lambda age: slope * age, (1, 2))
    different = [
        1,
        "1",
        [1],
        (1,),
        {1: 2},
        {2: 1},
        array,
        array[None],
        partial(pow, 2),
        partial(pow, 3),
        *closures,
    ]
    assert len(set(map(fingerprint, different))) == len(different)


DESCRIBE = """
from cladeflow.runtime import fingerprint
from combining import FAMILIES, Combination
for family in FAMILIES:
    model = Combination(family, ("time", "clades")).model
    for each in (model, model.fix(dict.fromkeys(model.names[:-1], 0.3))):
        print(fingerprint(each), each.names)
"""


def test_another_process_knows_a_model_for_the_same(tmp_path):
    """Python orders sets of strings anew in each process, which must not get a checkpoint refused."""

    def described(hash_seed):
        settings = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.check_output([sys.executable, "-c", DESCRIBE], cwd=tmp_path, env=settings)

    assert described("1") == described("2")
