import json

import cladeflow as cf
import pandas as pd
import pytest
from commands import run


@pytest.fixture(autouse=True)
def files(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small.tree.write("tree.nwk")
    small.traits.write("traits.csv")
    (tmp_path / "trees.nwk").write_text(3 * f"{small.tree.to_newick()}\n")
    (tmp_path / "curve.csv").write_text("age,heat\n0,1\n5,3\n100,2\n")
    (tmp_path / "model.toml").write_text('model = "BiSSE"\nsampling = 0.8\ntie = ["death[*]"]\n')
    (tmp_path / "mine.py").write_text(
        "import cladeflow as cf\ndef model(birth=1.0, death=0.1):\n"
        "    return cf.Process(['x'], birth=birth, death=death, sampling=0.8)\n"
    )


def record(arguments):
    return json.loads(run(f"fit {arguments} --json --seed 1").stdout)


def test_the_command_gives_what_python_gives(small_fit):
    found = record("tree.nwk traits.csv --model bisse --sampling 0.8 --save fit.cladeflow --csv fit.csv")
    assert found["params"] == pytest.approx(small_fit.params, abs=1e-4)
    assert cf.load("fit.cladeflow").loglik == found["loglik"] == pytest.approx(small_fit.loglik)
    table = pd.read_csv("fit.csv", index_col="parameter")
    assert table.to_numpy() == pytest.approx(small_fit.intervals().to_numpy(), abs=1e-3)
    assert found["intervals"]["birth[a]"]["upper"] == pytest.approx(table.upper["birth[a]"])
    assert "exists" in run("fit tree.nwk --sampling 1 --csv fit.csv", 2).stderr
    assert "90% profile" in run("fit tree.nwk traits.csv --sampling 0.8 --level 0.9 --seed 1").stdout


STATES = ["a", "b"]
BISSE = cf.BiSSE(STATES, sampling=0.8)
CURVE = cf.Curve([0, 5, 100], [1, 3, 2])


@pytest.mark.parametrize(
    ("flags", "model", "root"),
    [
        ("--model model.toml", BISSE.tie("death[*]"), None),
        (
            "--model mk --transitions 'a->b,b->a' --root-weights a=0.2,b=0.8",
            cf.Mk(STATES),
            cf.Root([0.2, 0.8]),
        ),
        (
            "--richness a=200,b=300 --root castor",
            cf.BiSSE(STATES, sampling=cf.Richness({"a": 200, "b": 300})),
            "castor",
        ),
        (
            "--model cid-2 --sampling 0.8 --rates turnover",
            cf.CID(STATES, sampling=0.8, rates="turnover"),
            None,
        ),
        ("--sampling 0.8 --null 1 --condition none", BISSE.null(1), cf.Root(condition="none")),
        (
            "--sampling 0.8 --tie 'death[a]=death[b]' --fix 'transition[a->b]=0.1' --bound birth=:0.4",
            BISSE.tie("death[*]").fix({"transition[a->b]": 0.1}).bound({"birth": (None, 0.4)}),
            None,
        ),
        (
            "--sampling 0.8 --epochs birth=2,4 --define death=birth/2 --pulse crash=3",
            BISSE.vary("birth", cf.Epochs([2, 4])).define("death", "birth / 2").pulse("crash", 3),
            None,
        ),
        (
            "--sampling 0.8 --trend birth=exponential --curve curve.csv",
            BISSE.vary("birth", cf.Trend("exponential", CURVE)),
            None,
        ),
    ],
)
def test_flags_build_the_model(flags, model, root, small):
    found = record(f"tree.nwk traits.csv {flags} --starts 1 --intervals wald")
    likelihood = cf.Likelihood(model, small.tree, small.traits, root=root)
    assert tuple(found["intervals"]) == likelihood.names
    assert found["loglik"] == pytest.approx(likelihood(found["params"]), abs=1e-6)


def test_own_models_sets_and_joint_fits():
    plain = record("tree.nwk --sampling 0.8 --derive birth-death")
    assert plain["intervals"]["birth-death"]["estimate"] == plain["rates"]["all"]["net_diversification"]
    assert record("tree.nwk --model mine.py:model")["loglik"] == pytest.approx(plain["loglik"])
    trees = record("trees.nwk --sampling 0.8 --all-trees --burnin 1")["trees"]
    assert [row["loglik"] for row in trees] == pytest.approx([plain["loglik"]] * 2)
    joint = run(
        "joint --each '--sampling 0.8' --clade x tree.nwk --clade y tree.nwk --share death --json --seed 1"
    )
    assert json.loads(joint.stdout)["loglik"] == pytest.approx(2 * plain["loglik"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tree.nwk traits.csv", "sampling has no default"),
        ("tree.nwk traits.csv --sampling 1.5", "sampling"),
        ("tree.nwk traits.csv --sampling most", "'most' where a number belongs"),
        ("tree.nwk traits.csv --sampling 1 --richness 500", "not both"),
        ("tree.nwk traits.csv --sampling 1 --states a,c", "lacks 'b'"),
        ("tree.nwk --model bisse --sampling 1", "needs its states"),
        ("tree.nwk --model hissse --sampling 1", "no model 'hissse'"),
        ("tree.nwk --sampling 1 --fix birth", "NAME=VALUE"),
        ("tree.nwk --sampling 1 --derive speed", "matches no parameter"),
        ("tree.nwk --model mine.py:model --sampling 1", "does not apply"),
        ("trees.nwk --sampling 1", "--tree-index"),
    ],
)
def test_bad_input_exits_with_a_message(arguments, message):
    assert message in run(f"fit {arguments}", 2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("traits.csv --sampling 1 --level 95", "between 0 and 1"),
        ("traits.csv --sampling 1 --derive birth[c]", "matches no parameter"),
        ("traits.csv --sampling 1 --save work", "same file"),
        ("traits.csv --sampling a=1,b=1,a=0.5", "twice"),
        ("traits.csv --sampling 1 --recode a=b", "does not vary"),
        ("traits.csv --model states.toml --states a,c", "'b'"),
        ("--model faulty.py:model", "faulty.py, line 2: ZeroDivisionError"),
    ],
)
def test_a_slip_shows_before_the_search(tmp_path, arguments, message):
    (tmp_path / "states.toml").write_text('model = "BiSSE"\nstates = ["a", "b"]\nsampling = 1\n')
    (tmp_path / "faulty.py").write_text("def model(birth=1.0):\n    return 1 / 0\n")
    assert message in run(f"fit tree.nwk {arguments} --checkpoint work", 2).stderr
    assert not (tmp_path / "work").exists()


def test_a_saved_model_gets_its_function_back(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import math\nimport cladeflow as cf\n"
        "def yule(log_birth=0.0):\n    return cf.Process(['x'], birth=math.exp(log_birth))\n"
    )
    run("fit tree.nwk --model slow.py:yule --starts 1 --save slow")
    assert "--function" in run("bootstrap slow -n 2", 2).stderr
    assert "2 replicates, 0 failed" in run("bootstrap slow -n 2 --seed 1 --function slow.py:yule").stdout
    run("history slow --function slow.py:yule")


def test_a_window_and_ancestor_nodes(small, tmp_path):
    found = record("tree.nwk --sampling 1 --trend birth=linear --curve curve.csv --window 10 --starts 1")
    model = cf.BirthDeath(sampling=1).vary("birth", cf.Trend("linear", CURVE, window=10))
    assert found["loglik"] == pytest.approx(cf.Likelihood(model, small.tree)(found["params"]))
    (tmp_path / "nodes.nwk").write_text("(((a:1,b:1):1)f:1,c:3);")
    assert "--ancestor-nodes" in run("fit nodes.nwk --sampling 1 --fossils", 2).stderr
    assert record("nodes.nwk --sampling 1 --fossils --ancestor-nodes")["fossils"] == ["f"]
    assert "1 fossil" in run("check nodes.nwk --fossils --ancestor-nodes").stdout
