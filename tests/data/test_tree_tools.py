"""Tree tools, checked against DendroPy and against counts made by hand."""

import io
import itertools
import pickle
import random
from types import SimpleNamespace

import cladeflow as cf
import dendropy
import numpy as np
import pytest
import tskit
from Bio import Phylo
from dendropy.simulate import treesim

PLAIN = "((a:1,b:1)inner:2,c:3);"


@pytest.fixture(scope="module", params=[1, 2])
def peer(request):
    return treesim.birth_death_tree(1, 0.3, num_extant_tips=30, rng=random.Random(request.param))


@pytest.fixture
def tree(peer):
    return cf.Tree.from_newick(peer.as_string("newick"))


def assert_same_distances(tree, peer):
    matrix, taxon = peer.phylogenetic_distance_matrix(), peer.taxon_namespace.get_taxon
    pairs = list(itertools.combinations(tree.tip_names, 2))
    expected = [matrix.distance(taxon(one), taxon(other)) for one, other in pairs]
    np.testing.assert_allclose(tree.distances(pairs), expected, atol=1e-12)


def test_distances(tree, peer):
    assert_same_distances(tree, peer)


def test_keeping_and_dropping_tips(tree, peer):
    names = tree.tip_names[::3]
    kept = tree.keep_tips(names)
    assert (kept.tip_names, kept.n_nodes) == (names, 2 * len(names) - 1)
    assert kept == tree.drop_tips(set(tree.tip_names) - set(names))
    assert_same_distances(kept, peer)


def test_clade(tree, peer):
    names = tree.tip_names[3:6]
    clade = tree.clade(names)
    assert set(clade.tip_names) == {leaf.taxon.label for leaf in peer.mrca(taxon_labels=names).leaf_iter()}
    assert clade.root_age == pytest.approx(tree.ages[tree.mrca(names)])
    assert_same_distances(clade, peer)


def test_lineages():
    tree = cf.Tree.from_newick("((a:1,b:1,c:1):2,(d:2,fossil:0.5):1);")
    assert tree.lineages([0, 0.5, 1.25, 1.75, 2.5, 4]).tolist() == [4, 4, 2, 3, 2, 1]
    assert tree.lineages_through_time().to_numpy().tolist() == [[3, 2], [2, 3], [1.5, 2], [1, 4], [0, 4]]


def test_resolving_polytomies_keeps_distances():
    tree = cf.Tree.from_newick("((a:1,b:1,c:1,d:1,e:1)five:2,f:3,g:3);")
    resolved, pairs = tree.resolve_polytomies(seed=1), list(itertools.combinations("abcdefg", 2))
    assert (np.bincount(resolved.parents[:-1])[7:] == 2).all()
    assert resolved.distances(pairs).tolist() == tree.distances(pairs).tolist()
    assert resolved.node("five") == resolved.mrca(list("abcde"))
    assert resolved == tree.resolve_polytomies(seed=1) != tree.resolve_polytomies(seed=2)


def test_arrays_pickles_and_saved_files(tree, tmp_path):
    for original in (tree, tree.dated()):
        original.save(tmp_path / "tree")
        assert cf.load(tmp_path / "tree") == original
        assert pickle.loads(pickle.dumps(original)) == original
        assert cf.Tree.from_arrays(**original.to_arrays()) == original
    with pytest.raises(ValueError, match="read-only"):
        tree.ages[0] = 1


def test_arrays_in_any_order():
    tree = cf.Tree.from_arrays([-1, 0, 1, 1, 0], ages=[3, 1, 0, 0, 0], names=list("abc"), labels={1: "inner"})
    assert tree == cf.Tree.from_newick(PLAIN)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: cf.Tree.from_arrays([2, 2, 3, 2, -1], lengths=[1] * 5), "its own ancestor"),
        (lambda tree: cf.Tree.from_arrays([-1, -1], lengths=[1, 1]), "exactly one root"),
        (lambda tree: cf.Tree.from_arrays([2, 9, -1], lengths=[1, 1, 0]), "has parent 9"),
        (lambda tree: cf.Tree.from_arrays([2, 2, -1], ages=[0, 2, 1]), "negative"),
        (lambda tree: cf.Tree.from_arrays([2, 2, -1], ages=[0, 0, 1], names=["a"]), "2 tips but 1 names"),
        (lambda tree: cf.Tree.from_object("tree.tre"), "Use cf.read_tree"),
        (lambda tree: tree.mrca(["a", "z"]), "lacks 1 name: 'z'"),
        (lambda tree: tree.keep_tips(["a"]), "Fewer than two"),
        (lambda tree: tree.clade("a"), "single tip"),
        (lambda tree: tree.distances([(0, 5)]), "no node 5"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(cf.InputError, match=message):
        call(cf.Tree.from_newick(PLAIN))


def ete_node(name, dist, *children):
    return SimpleNamespace(name=name, dist=dist, children=children, traverse=None)


@pytest.mark.parametrize(
    "foreign",
    [
        dendropy.Tree.get(data=PLAIN, schema="newick"),
        Phylo.read(io.StringIO(PLAIN), "newick"),
        ete_node("", None, ete_node("inner", 2, ete_node("a", 1), ete_node("b", 1)), ete_node("c", 3)),
    ],
)
def test_trees_of_other_libraries(foreign):
    assert cf.Tree.from_object(foreign) == cf.Tree.from_newick(PLAIN)
    assert cf.match_traits(foreign, {"a": 0, "b": 0, "c": 1}).counts == {"0": 2, "1": 1}


def test_tskit_tree():
    foreign = tskit.Tree.generate_random_binary(8, random_seed=1)
    pairs = list(itertools.combinations(range(8), 2))
    for source in (foreign, foreign.tree_sequence):
        distances = cf.Tree.from_object(source).distances([(f"n{a}", f"n{b}") for a, b in pairs])
        assert distances.tolist() == [2 * foreign.tmrca(a, b) for a, b in pairs]


def test_million_tip_ladder():
    count = 1_000_000
    text = "(" * (count - 1) + "t0:1" + ":1".join(f",t{tip}:{tip})" for tip in range(1, count)) + ";"
    tree = cf.Tree.from_newick(text)
    assert (tree.n_tips, tree.dated().root_age) == (count, count - 1)
    assert cf.Tree.from_newick(tree.to_newick()) == tree
    assert tree.distances([("t0", "t999999"), ("t5", "t7")]).tolist() == [2 * 999_999, 14]
    assert tree.clade(["t0", "t499999"]).n_tips == 500_000
    assert tree.drop_tips(["t999999"]).root_age == count - 2
    assert tree.resolve_polytomies(seed=1) == tree
    assert cf.match_traits(tree, {"t1": "x", "T7": "y"}, ["x", "y"]).n_unknown == count - 2


def test_a_few_names_are_found_alike_before_and_after_the_index_is_built():
    names = ["Aa_b", "aa_B", "C d", *(f"x{number}" for number in range(200))]
    tree = cf.Tree.from_newick("(" + ",".join(f"'{name}':1" for name in names) + ");")
    for _ in range(7):
        found = tree.find(["x7", "aa b", "aa B", "c_D", "", "y", "x7", "X 199"])
        assert found.tolist() == [10, -2, 1, 2, -1, -1, 10, 202]
