"""`cladeflow simulate` and `cladeflow demo`."""

import json
from pathlib import Path

import cladeflow as cf
import pandas as pd
import pytest
from commands import invoke

MODEL = 'model = "HiSSE"\nstates = ["00", "01"]\nsampling = 0.5\nreveal = 0.8\n'
PARAMETERS = (
    '[parameters]\nbirth = 1\n"birth[01/B]" = 3\ndeath = 0.2\ntransition = 0.4\nhidden_transition = 0.3\n'
)
FILE = MODEL + PARAMETERS + "[simulate]\ntips = 30\nseed = 4\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(text, *arguments):
    Path("model.toml").write_text(text)
    return invoke(["simulate", "model.toml", *arguments])


def test_the_files_hold_what_python_gives():
    assert "30 tips" in simulate(FILE).stdout
    rates = {"birth": 1, "birth[01/B]": 3, "death": 0.2, "transition": 0.4, "hidden_transition": 0.3}
    process = cf.read_model("model.toml").process(rates)
    expected, tree = cf.simulate(process, tips=30, seed=4), cf.read_tree("tree.nwk")
    assert tree.to_newick() == expected.tree.to_newick()
    assert expected.tip_data.n_unknown
    loglik = cf.loglik(process, tree, cf.read_traits("traits.csv"))
    assert loglik == pytest.approx(cf.loglik(process, expected.tree, expected.traits))


def test_options_override_the_file_and_nothing_is_replaced():
    arguments = ["--age", "2", "-n", "10", "--out", "a/b", "--json"]
    records = json.loads(simulate(FILE, *arguments).stdout)["replicates"]
    assert records[0]["files"]["tree"] == str(Path("a/b/tree_01.nwk"))
    assert [cf.read_tree(each["files"]["tree"]).root_age for each in records] == pytest.approx([2] * 10)
    assert len({each["n_tips"] for each in records}) > 1
    assert "--overwrite" in simulate(FILE, *arguments).stderr
    assert simulate(FILE, *arguments, "--overwrite").exit_code == 0


def test_the_truth():
    assert simulate(FILE + "history = true\ncomplete = true\n").exit_code == 0
    text, history = Path("truth.nex").read_text(), pd.read_csv("history.csv")
    assert text.count("sampled=1") == 30 < cf.read_tree("truth.nex").n_tips
    assert "01/B" in text
    events = pd.read_csv("events.csv")
    assert events["in_tree"][events["event"] == "transition"].sum() == len(history) > 0


def test_a_trait_on_a_given_tree():
    Path("tree.nwk").write_text("((a:1,b:1):1,c:2);")
    text = 'model = "Mk"\nstates = ["x", "y"]\n[parameters]\ntransition = 0\n[simulate]\nroot_state = "y"\n'
    assert simulate(text + 'tree = "tree.nwk"\n').exit_code == 0
    assert dict(cf.read_traits("traits.csv").to_series(cf.read_tree("tree.nwk"))) == dict.fromkeys("abc", "y")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL, "Add a table [parameters]"),
        (MODEL + "[parameters]\nbirth = 1\n", "No value was given for death"),
        (MODEL + PARAMETERS, "Say when to stop"),
        (FILE + "tip = 3\n", "has the key 'tip'"),
        (FILE + 'complete = "no"\n', "true or false"),
        (FILE + "replicates = 0\n", "replicates is 0"),
        (FILE + 'like = "absent.nwk"\n', "absent.nwk"),
        (FILE.replace("0.2", "-1"), "death"),
        ("birth[a] = 1", "The line is: birth[a] = 1. Names with brackets need quotes"),
        ("model = BiSSE\n", "Text needs quotes"),
        ("sampling = 0,5\n", "Write numbers as 0.5"),
        ('tree = "C:\\Users"\n', "Write a path with /"),
        (FILE + "null = true\n", "Move it above the first [section]"),
    ],
)
def test_faults_in_the_file(text, message):
    result = simulate(text)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert [path.name for path in Path().iterdir()] == ["model.toml"]


def test_the_demo_recovers_its_rates():
    record = json.loads(invoke(["demo", "--tips", "10000", "--json"]).stdout)
    assert record["n_tips"] == 10_000
    for name, truth in record["truth"].items():
        row = record["intervals"][name]
        assert abs(row["estimate"] - truth) < row["upper"] - row["lower"] < truth
    assert "true  estimate" in invoke(["demo", "--tips", "300"]).stdout


def test_the_clades_of_a_grown_tree_are_written():
    Path("like.nwk").write_text("((a:1,b:1):2,c:3);")
    model = 'model = "bd"\nsampling = 1\n[clades.ab]\ntips = ["a", "b"]\nsplit = "birth"\n'
    text = model + '[parameters]\nbirth = 0.5\n"birth@ab" = 2\ndeath = 0\n[simulate]\nlike = "like.nwk"\n'
    assert simulate(text, "--seed", "1").exit_code == 0
    tree, tips = cf.read_tree("tree.nwk"), json.loads(Path("clades.json").read_text())["ab"]
    process = cf.read_model("model.toml").process({"birth": 0.5, "birth@ab": 2, "death": 0})
    expected = cf.simulate(process, like=cf.read_tree("like.nwk"), seed=1)
    (clade,) = expected.process.clades
    assert set(tree.clade(tips).tip_names) == set(expected.tree.clade(clade.tips).tip_names)
