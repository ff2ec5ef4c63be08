"""A history over a set of trees is by clade."""

import json

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from commands import run

TEXTS = [
    "(((a:1,b:1):1,c:2):1,(d:2,e:2):1);",
    "((e:1,d:1):3,(c:3,(b:2,a:2):1):1);",
    "((d:1,(a:0.5,e:0.5):0.5):1,(b:1,c:1):1);",
]
TREES = [cf.Tree.from_newick(text) for text in TEXTS]
TRAITS = {"a": "x", "b": "y", "c": None, "d": "y", "e": "x"}
MODEL = cf.BiSSE(["x", "y"], sampling=1).fix({"birth[y]": 1, "death": 0.1, "transition[*]": 0.2})


@pytest.fixture(scope="module")
def fits():
    return cf.fit_trees(MODEL, TREES, TRAITS, seed=1, threads=1)


def mean_at(tables, tips, numbers):
    return np.mean([tables[number].loc[TREES[number].mrca(list(tips))] for number in numbers], axis=0)


def test_each_clade_is_averaged_over_the_trees_that_have_it(fits):
    summary = cf.Tree.from_newick("((c:2,(d:1,e:1):1):1,(a:1,b:1):2);")
    history = fits.history(summary)
    for table in ("ancestral_states", "branch_states", "branch_event_counts"):
        pooled = getattr(history, table)()
        own = [getattr(fit.history(), table)() for fit in fits.fits.values()]
        for tips, numbers in {"ab": [0, 1], "de": [0, 1], "c": [0, 1, 2], "abcde": [0, 1, 2]}.items():
            node = summary.mrca(list(tips))
            np.testing.assert_allclose(pooled.loc[node], mean_at(own, tips, numbers))
            assert history.support[node] == pytest.approx(len(numbers) / 3)
        assert pooled.loc[summary.mrca(["c", "d"])].isna().all()
    assert "averaged over a set of trees" in repr(history) and "The data are small" in repr(history)


def test_counts_and_rates_are_means_over_all_trees(fits):
    each = list(fits.fits.values())
    counts = sum(fit.event_counts()["expected"] for fit in each) / 3
    np.testing.assert_allclose(fits.event_counts()["expected"], counts)
    births = sum(fit.tip_rates["birth"] for fit in each) / 3
    np.testing.assert_allclose(fits.tip_rates["birth"], births[fits.tip_rates.index])
    curve = fits.rates_through_time(points=3)
    assert curve.index.tolist() == [0, 1, 2] and curve.loc[0, "birth"] == pytest.approx(births.mean())
    with pytest.raises(cf.InputError, match="A map lies on one tree"):
        fits.stochastic_maps()
    with pytest.raises(cf.InputError, match="shares no tip"):
        fits.history(cf.Tree.from_newick("(p:1,q:1);"))


def test_posteriors_share_out_their_draws():
    pooled = cf.sample(MODEL, TREES, TRAITS, chains=1, ess=20, warmup=50, seed=1, threads=1)
    own = [each.history(draws=4).ancestral_states() for each in pooled.posteriors.values()]
    found = pooled.history(draws=12).ancestral_states().loc[TREES[0].mrca(["a", "b"])]
    np.testing.assert_allclose(found, mean_at(own, "ab", [0, 1]))


def test_the_commands_take_a_summary_tree(fits, tmp_path):
    fits.save(saved := tmp_path / "fits")
    TREES[2].write(summary := tmp_path / "summary.nwk")
    record = json.loads(run(["history", saved, "--tree", summary, "--out", tmp_path, "--json"]).stdout)
    table = pd.read_csv(tmp_path / "nodes.csv")
    assert table["support"].tolist() == pytest.approx(record["support"])
    assert sorted(record["support"]) == pytest.approx([1 / 3] * 3 + [1] * 6)
    run(["plot", saved, "--tree", summary, "-o", tmp_path / "tree.svg"])
    assert "<svg" in (tmp_path / "tree.svg").read_text()
