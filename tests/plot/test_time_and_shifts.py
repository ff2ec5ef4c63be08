import cladeflow as cf
import numpy as np
import pytest


@pytest.fixture(scope="module")
def regimes():
    process = cf.Process(["slow", "fast"], birth=[0.3, 3], transitions=[[0, 0.01], [0, 0]])
    tree = cf.simulate(process, tips=120, root_state="slow", seed=3).tree
    return cf.sample_regimes(tree, sampling=1, ess=100, seed=1)


def test_lineages_rise_at_each_split():
    ax = cf.plot.lineages(cf.Tree.from_newick("((a:1,b:1):2,c:3);"))
    assert ax.lines[0].get_xydata().tolist()[:4] == [[3, 1], [3, 2], [1, 3], [0, 3]]
    assert ax.xaxis_inverted() and ax.get_yscale() == "log"


def test_several_trees_give_their_median_and_keep_older_axes():
    trees = [cf.Tree.from_newick(f"((a:{age},b:{age}):{9 - age},c:9);") for age in (1, 2, 8)]
    ax = cf.plot.lineages(trees)
    ages, counts = ax.lines[0].get_xydata().T
    assert ages[counts == 3].max() == pytest.approx(2, abs=0.01) and len(ax.collections) == 1
    cf.plot.lineages(cf.Tree.from_newick("(a:1,b:1);"), ax=ax)
    assert ax.get_xlim()[0] > 9


def test_each_supported_shift_is_marked_on_its_branch(regimes):
    shifts, tree = regimes.supported_shifts(), regimes.tree
    ages = cf.plot.tree(regimes).collections[-1].get_offsets()[:, 0]
    assert len(ages) == len(shifts) > 0
    assert np.all((tree.ages[shifts.index] < ages) & (ages < tree.ages[tree.parents[shifts.index]]))


def test_rates_through_time_have_their_bands(regimes):
    table = regimes.rates_through_time()
    ax = cf.plot.rates_through_time(regimes, "birth")
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert np.array_equal(ax.lines[0].get_ydata(), table["birth"])
    assert (band.min(), band.max()) == (table["birth_lower"].min(), table["birth_upper"].max())


def test_each_clade_has_its_curve(regimes):
    node = regimes.tree.n_nodes - 2
    ax = cf.plot.rates_through_time(regimes, "net", clades={"all": None, "_$x$": node})
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["all", "_$x$"]
    assert ax.lines[1].get_xdata().max() == regimes.tree.ages[node]


def test_the_prior_stands_beside_the_posterior(regimes):
    *bars, prior = cf.plot.shift_counts(regimes).patches
    assert np.allclose(prior.get_data().values, 0.5 ** np.arange(1, len(bars) + 1))
    heights = [bar.get_height() for bar in bars]
    assert heights == regimes.shift_counts["posterior"].tolist()[: len(bars)] and sum(heights) > 0.999
