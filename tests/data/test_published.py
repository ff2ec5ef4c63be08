"""Published files, untouched, give the counts that were measured with R's ape."""

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.data import match_values

PRIMATES = "primates-revbayes/primates_tree.nex"
POSTERIOR = "primates-diversitree/*.nex.gz"
DOGS = ["Canis_latrans", "Canis_lupus", "Cuon_alpinus", "Urocyon_cinereoargenteus"]


@pytest.fixture
def path(published):
    def only(pattern):
        (found,) = published.glob(pattern)
        return found

    return only


@pytest.mark.parametrize(
    ("name", "n_tips", "root_age"),
    [
        ("plants/*.tre.gz", 31_749, 440.2934),
        ("fishes-2018/*.tre.xz", 11_638, 368.027),
        ("fishes-2013/*.tre.gz", 7_824, 345.0006),
        ("mammals/MamPhy*", 4_100, 318.7682),
        ("whales/whaletree.tre", 87, 35.85785),
        ("whales/whales_*.tre", 87, 35.85785),
        (PRIMATES, 233, 65.09169),
        ("primates-revbayes/primates.tre", 233, 65.09169),
        ("primates-bamm/primates.tre", 233, 65.09169),
        ("chaparral/cea.tre", 51, 49.26506),
        ("chaparral/arc.tre", 40, 37.47957),
        ("shorebirds/*.nex", 350, 81.872),
    ],
)
def test_living_trees(path, name, n_tips, root_age):
    tree = cf.read_tree(path(name))
    assert (tree.n_tips, tree.root_age) == (n_tips, pytest.approx(root_age, rel=1e-6))
    assert not tree.dated().tip_ages.any()
    assert tree.fossil_names() == []


@pytest.mark.parametrize(
    ("name", "living", "n_tips", "n_fossils", "root_age"),
    [
        ("mammals/postburn*", None, 136, 76, 324.4468),
        ("canids-bamm/*.tre", None, 132, 123, 38.75478),
        ("canids/*tree.nex", DOGS, 94, 90, 40.43186),
    ],
)
def test_fossil_trees(path, name, living, n_tips, n_fossils, root_age):
    tree = cf.read_tree(path(name), living=living)
    assert (tree.n_tips, len(tree.fossil_names())) == (n_tips, n_fossils)
    assert tree.root_age == pytest.approx(root_age, rel=1e-6)
    with pytest.raises(cf.InputError, match="not dated to the present"):
        tree.dated()


def test_the_dire_wolf_is_not_guessed_at(path):
    with pytest.raises(cf.InputError, match=r"may be living or fossil.*Canis_dirus"):
        cf.read_tree(path("canids/*tree.nex")).fossil_names()


def test_labels_outgroup_polytomies_and_posterior(path):
    plants = cf.read_tree(path("plants/*.tre.gz"))
    assert (len(plants.labels), plants.clade("Angiospermae").n_tips) == (436, 30_535)
    assert "without it the root age is 179.21" in cf.read_tree(path("mammals/MamPhy*")).notes()[0]
    children = np.bincount(cf.read_tree(path("shorebirds/*.nex")).parents[:-1])
    assert ((children > 2).sum(), children.max()) == (22, 21)
    ages = [tree.dated().root_age for tree in cf.read_trees(path(POSTERIOR))]
    assert (len(ages), round(min(ages), 3), round(max(ages), 3)) == (100, 65.089, 65.108)


@pytest.mark.parametrize(
    ("tree", "table", "column", "counts", "ambiguous", "unknown"),
    [
        ("plants/*.tre.gz", "plants/*.csv.gz", "woodiness", [10_936, 12_010, 555], 0, 8_248),
        (PRIMATES, "*/primates_activity_period.nex", None, [185, 48], 0, 0),
        (PRIMATES, "*/primates_mating_system.nex", None, [67, 64, 9, 6], 0, 87),
        (PRIMATES, "*/primates_morph.nex", 5, [114, 15, 49, 9, 24, 3], 19, 0),
        (POSTERIOR, "*/primates-social.csv", "M", [79, 67], 0, 87),
        (POSTERIOR, "*/primates-social.csv", "S", [173, 32], 0, 28),
        ("chaparral/cea.tre", "chaparral/cea.dat", None, [21, 16, 14], 0, 0),
        ("chaparral/arc.tre", "chaparral/arc.dat", None, [29, 8, 3], 0, 0),
        ("canids/*tree.nex", "canids/*diet.nex", None, [36, 58], 0, 0),
        ("canids-bamm/*.tre", "canids-bamm/sampling.txt", 2, [34, 98], 0, 0),
    ],
)
def test_discrete_traits(path, tree, table, column, counts, ambiguous, unknown):
    data = cf.match_traits(cf.read_tree(path(tree), index=0), cf.read_traits(path(table), column))
    assert (list(data.counts.values()), data.n_ambiguous, data.n_unknown) == (counts, ambiguous, unknown)


@pytest.mark.parametrize(
    ("tree", "table", "column", "n_rows", "matched", "summary", "expected"),
    [
        ("fishes-2018/*.tre.xz", "fishes-2018/*.csv.xz", "dr", 18_413, 11_410, np.nanmedian, 0.1132),
        ("fishes-2013/*.tre.gz", "fishes-2013/*.txt", None, 6_760, 6_760, np.nanmax, 7.00),
        ("primates-bamm/*.tre", "primates-bamm/*.txt", None, 233, 233, np.nanmin, -3.03),
    ],
)
def test_continuous_traits(path, tree, table, column, n_rows, matched, summary, expected):
    tree, traits = cf.read_tree(path(tree)), cf.read_traits(path(table), column)
    match = traits.settle(tree).match
    assert (match.n_rows, match.n_tips - match.tips_without_row) == (n_rows, matched)
    assert summary(match_values(tree, traits)) == pytest.approx(expected, rel=2e-3)


def test_binned_dimorphism(path):
    traits = cf.read_traits(path("shorebirds/*.csv")).cut([-0.15, 0.15], ["yes", "no", "yes"])
    data = cf.match_traits(cf.read_tree(path("shorebirds/*.nex")), traits)
    assert (data.counts, data.n_unknown) == ({"no": 220, "yes": 53}, 77)


def test_temperature(path):
    curve = cf.read_curve(path("paleotemperature/*.gz"))
    assert (curve.ages.size, curve.ages[0], curve.ages[-1]) == (22_818 - 5_756, 0, 526.5)
