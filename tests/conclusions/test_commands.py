import json
from pathlib import Path

import cladeflow as cf
import commands
import pandas as pd
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def run(*arguments, status=0):
    result = commands.run(arguments, status)
    return json.loads(result.stdout) if "--json" in arguments else result.output


def test_compare_feeds_adequacy(files, tmp_path):
    saved, table, rates = (tmp_path / name for name in ("saved", "models.csv", "rates.csv"))
    options = ["--sampling", 1, "--starts", 1, "--seed", 1, "--json"]
    record = run("compare", *files, *options, "--save", saved, "--csv", table, "--tip-rates", rates)
    assert len(record["models"]) == 5 and record["best"] == "BiSSE" and record["dependence_weight"] > 0.5
    assert pd.read_csv(table)["weight"].tolist() == pytest.approx([row["weight"] for row in record["models"]])
    assert len(pd.read_csv(rates)) == 250
    checked = run("adequacy", saved, "-n", 39, "--seed", 1, "--json")
    assert checked["model"] == "BiSSE" and checked["lineages"]["observed"][0] == 250


def test_compare_takes_rivals_and_sets_of_trees(files, tmp_path):
    options = ["--sampling", 1, "--starts", 1, "--seed", 1]
    run("fit", *files, *options, "--null", 1, "--save", tmp_path / "null")
    record = run("compare", *files, *options, "--versus", tmp_path / "null", "--json")
    assert [row["model"] for row in record["models"]] == ["BiSSE", "No dependence"]
    (tmp_path / "two.nwk").write_text(Path(files[0]).read_text() * 2)
    record = run(
        "compare", tmp_path / "two.nwk", files[1], *options, "--all-trees", "--versus", "cid", "--json"
    )
    assert [row["tree"] for row in record["trees"]] == [0, 0, 1, 1]


def test_the_test_gives_the_librarys_result(files, dependent):
    record = run("test", *files, "--sampling", 1, "-n", 5, "--seed", 1, "--json")
    direct = cf.dependence_test(cf.read_tree(files[0]), dependent.traits, sampling=1, replicates=5, seed=1)
    assert record["neutral"] == direct.neutral.tolist() and record["p_value"] == 1 / 6
    assert "needs a table" in run("test", files[0], "--sampling", 1, status=2)
    assert "not of a Tree" in run("adequacy", FIXTURES / "tree.cladeflow", status=2)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("comparison", "is best by AICc"),
        ("tree_comparisons", "2 models by AICc on 2 trees"),
        ("dependence_test", "of 19 neutral traits"),
        ("adequacy", "from 19 replicates"),
    ],
)
def test_saved_results_still_load(name, text):
    assert text in repr(cf.load(FIXTURES / f"{name}.cladeflow"))
