"""Rounding is repaired, real gaps are refused, and living tips are not confused with fossils."""

import cladeflow as cf
import numpy as np
import pytest


def star(gaps, root_age=100.0):
    """Tips t1, t2, ... that end so far before the present."""
    lengths = [root_age - gap for gap in gaps]
    return cf.Tree.from_arrays([len(gaps)] * len(gaps) + [-1], lengths=[*lengths, 0])


@pytest.mark.parametrize("digits", [".6f", ".6g", ".4f"])
def test_rounding_is_repaired_at_the_tips_alone(digits):
    ages = np.cumsum(np.random.default_rng(1).exponential(0.3, 100))
    text = f"(t0:{ages[0]:{digits}},t1:{ages[0]:{digits}})"
    for tip in range(1, 100):
        text = f"({text}:{ages[tip] - ages[tip - 1]:{digits}},t{tip + 1}:{ages[tip]:{digits}})"
    tree = cf.Tree.from_newick(text)
    dated = tree.dated()
    assert tree.tip_ages.any()
    assert not dated.tip_ages.any()
    assert dated.ages[101:].tolist() == tree.ages[101:].tolist()
    np.testing.assert_allclose(dated.ages[101:], ages, atol=1e-3)


@pytest.mark.parametrize(
    ("gaps", "message"),
    [
        ([0, 0, 0, 5, 20], r"2 tips of 5 fall short.*t5 \(20\), t4 \(5\).*fossils"),
        ([0, 11.1, 23.4, 37.2, 45.9], "looks undated"),
        ([0, 7, 7, 7, 7], "these run past them: t1"),
        ([0, 0, 0, 0, 0.0123456789], r"t5 \(0.01235\)"),
    ],
)
def test_real_gaps_are_refused(gaps, message):
    with pytest.raises(cf.InputError, match=message):
        star(gaps).dated()


def test_clear_fossils_keep_their_ages():
    tree = star([0, 1e-6, 2e-6, 30]).dated(fossils=True)
    assert tree.tip_ages.tolist() == [0, 0, 0, 30]
    assert tree.fossil_names() == ["t4"]


def test_a_young_fossil_stands_out_in_an_exact_tree():
    assert star([0, 0, 0, 0, 0, 0.0512345]).fossil_names() == ["t6"]


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (star([0, 0.004, 0.012, 30]), "2 tips may be living or fossil"),
        (star([0, 0, 0, 0, 0.1, 12.3], root_age=20.5), r"1 tip may be living or fossil.*t5"),
        (star([0, 10, 30]), "Only 't1' reaches the youngest age"),
    ],
)
def test_doubtful_tips_are_refused(tree, message):
    with pytest.raises(cf.InputError, match=message):
        tree.dated(fossils=True)


def test_the_user_says_which_tips_live():
    tree = star([0, 0.004, 0.012, 30])
    assert tree.with_present(living=["t1", "t2"]).fossil_names() == ["t3", "t4"]
    assert not star([0, 0.5, 1]).with_present(living="all").dated().tip_ages.any()
    with pytest.raises(cf.InputError, match="named as living fall short"):
        tree.with_present(living="all")
    with pytest.raises(cf.InputError, match="cannot be fossils: t1"):
        tree.with_present(living=["t2"])


def test_a_clade_that_died_out():
    tree = cf.Tree.from_newick("((a:1,b:2):1,c:1);", youngest_age=66)
    assert tree.dated(fossils=True).ages.tolist() == [67, 66, 68, 68, 69]
    assert tree.fossil_names() == ["a", "b", "c"]


def test_lone_outgroup_is_pointed_out():
    ingroup = ",".join(f"t{tip}:10" for tip in range(12))
    (note,) = cf.Tree.from_newick(f"(({ingroup}):20,lizard:30);").notes()
    assert "lizard is a lone outgroup: without it the root age is 10, not 30" in note
    assert cf.Tree.from_newick(f"(({ingroup}):1,sister:11);").notes() == []


def test_one_child_nodes_above_the_first_split_are_a_root_edge():
    crown = "((a:1,b:1)ab:1,c:2)"
    tree, expected = cf.Tree.from_newick(f"(({crown}:1)x:2):4;"), cf.Tree.from_newick(f"{crown}:7;")
    assert tree.dated() == expected
    fit = cf.fit(cf.BirthDeath(sampling=1), tree, seed=1)
    assert [each.likelihood.tree.root_age for each in fit.replicates(2, seed=1)] == [2, 2]


def test_a_tree_with_no_time_or_no_split_is_refused():
    process, lone = cf.Process(["x"], birth=0.5), cf.Tree.from_newick("(a:3);")
    with pytest.raises(cf.InputError, match="undated"):
        cf.loglik(process, cf.Tree.from_newick("((a:0,b:0):0,c:0);"))
    with pytest.raises(cf.InputError, match="one tip"):
        cf.loglik(process, lone)
    assert cf.loglik(process, lone, root=cf.Root(condition="stem")) == pytest.approx(-1.5)


def test_a_part_that_holds_only_fossils_keeps_their_ages():
    tree = cf.Tree.from_newick("((a:4,b:4):6,((c:2,d:2):1,e:1):4);")
    for part in (tree.clade(["c", "e"]), tree.keep_tips([*"cde"]), tree.drop_tips([*"ab"])):
        assert dict(zip(part.tip_names, part.tip_ages, strict=True)) == {"c": 3, "d": 3, "e": 5}
        assert len(part.fossil_names()) == 3
    with pytest.raises(cf.InputError, match="No tip reaches the present"):
        tree.keep_tips([*"cd"]).dated()
    assert cf.Tree.from_newick("((a:1,b:1):1,long:3);").drop_tips(["long"]).dated().root_age == 1


@pytest.mark.parametrize("living", [None, ["a", "b"]])
def test_a_named_one_child_node_may_be_a_sampled_ancestor(living):
    process = cf.Process(["x"], birth=1, death=0.2, fossil_rate=0.3)
    tree = cf.Tree.from_newick("((a:1)f:1,b:2);", living=living)
    with pytest.raises(cf.InputError, match="ancestors_as_tips"):
        cf.loglik(process, tree)
    expected = cf.loglik(process, cf.Tree.from_newick("((a:1,f:0):1,b:2);"))
    assert cf.loglik(process, tree.ancestors_as_tips()) == pytest.approx(expected)
    assert tree.ancestors_as_tips().fossil_names() == ["f"]


def test_a_root_that_is_a_sampled_ancestor_is_no_split():
    # With no death the lineage surely survives, and has one split in its 3 units of time.
    process, tree = cf.Process(["x"], birth=2, fossil_rate=0.3), cf.Tree.from_newick("((a:1,b:1):1,f:0);")
    assert cf.loglik(process, tree) == pytest.approx(np.log(0.3 * 2) - 3 * 2.3)


@pytest.mark.parametrize("suffix", ["nwk", "nex"])
@pytest.mark.parametrize(
    "ages",
    [
        [66, 66, 66.5, 68, 70],
        [0, 0, 1e-6, 8, 10],
        [1e-7, 1e-7, 3, 8, 10],
        [0, 0, 0.002, 8, 10],
        [0, 0, 1, 80, 100],
        [0, 5, 7, 8, 10],
    ],
    ids=["old", "young", "both", "doubtful", "as if rounded", "one survivor"],
)
def test_fossils_are_still_fossils_when_a_written_tree_is_read(ages, suffix, tmp_path):
    tree = cf.Tree.from_arrays([3, 3, 4, 4, -1], ages=ages, names="abc")
    tree.write(path := tmp_path / f"tree.{suffix}")
    for copy in cf.read_tree(path), cf.Tree.from_newick(tree.to_newick()):
        assert copy.ages == pytest.approx(ages, abs=1e-12)
        assert copy.fossil_names() == [name for name, age in zip("abc", ages, strict=False) if age]


def test_a_comment_typed_by_hand_is_heeded_or_refused():
    for typed in " = 50", "=5E1", "=.5e2 ":
        assert cf.Tree.from_newick(f"(a:1,b:1)[&youngest_age{typed}];").tip_ages.tolist() == [50, 50]
    for typed in "-3", "66 Ma", "":
        with pytest.raises(cf.InputError, match="must give an age"):
            cf.Tree.from_newick(f"(a:1,b:1)[&youngest_age={typed}];")


def test_the_readers_word_on_the_present_overrides_the_files():
    text = "((a:1,b:1):1,c:1)[&youngest_age=66];"
    assert cf.Tree.from_newick(text, youngest_age=5).tip_ages.tolist() == [5, 5, 6]
    assert cf.Tree.from_newick(text, living=["a", "b"]).tip_ages.tolist() == [0, 0, 1]
    assert cf.Tree.from_newick(text, living=["a", "b"]).to_newick().endswith(");")
