"""From names and cells to the weights of each tip."""

import pickle

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from cladeflow.data import match_values, observed_states

TREE = cf.Tree.from_newick("((a:1,b:1):1,(c:1,d:1):1);")
RANGES = ["A", "B", "A+B"]


def star(names):
    return cf.Tree.from_arrays([len(names)] * len(names) + [-1], ages=[0] * len(names) + [1], names=names)


def by_tip(*values):
    return dict(zip("abcd", values, strict=False))


def frame(**columns):
    return pd.DataFrame(columns, index=list("abcd"))


@pytest.mark.parametrize(
    ("traits", "labels", "expected"),
    [
        (by_tip("x", "y|z", None, {"x", "z"}), "xyz", [[1, 0, 0], [0, 1, 1], [1, 1, 1], [1, 0, 1]]),
        (by_tip("A", "B + A", "B|A+B", "A|B"), RANGES, [[1, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 0]]),
        (frame(B=[0, 1, 1, None], A=[1, 1, 0, 1]), RANGES, [[1, 0, 0], [0, 0, 1], [0, 1, 0], [1, 0, 1]]),
        (by_tip("01", "1", "10", 1.0), ["1", "01", "10"], [[0, 1, 0], [1, 0, 0], [0, 0, 1], [1, 0, 0]]),
        (by_tip([0.2, 0.8], (1, 0), None), "xy", [[0.2, 0.8], [1, 0], [1, 1], [1, 1]]),
        (by_tip({"y": 0.8, "x": 0.2}, {"y": 1}, "x"), "xy", [[0.2, 0.8], [0, 1], [1, 0], [1, 1]]),
        (by_tip({0: 1}), "01", [[1, 0], [1, 1], [1, 1], [1, 1]]),
        (frame(y=[0.8, 0, None, 1], x=[0.2, 3, None, 1]), "xy", [[0.2, 0.8], [3, 0], [1, 1], [1, 1]]),
        (
            cf.Traits.from_object(frame(m=[0, 1, None, None], s=[1, 1, 0, None]), ["m", "s"]),
            ["00", "01", "10", "11"],
            [[0, 1, 0, 0], [0, 0, 0, 1], [1, 0, 1, 0], [1, 1, 1, 1]],
        ),
    ],
)
def test_weights(traits, labels, expected):
    data = cf.match_traits(TREE, traits, labels)
    assert data.weights[data.kinds].tolist() == expected


def test_unknown_differs_from_ambiguous():
    data = cf.match_traits(TREE, {"a": "x|y", "b": "?", "c": "x", "e": "y"}, "xy")
    assert data.unknown[data.kinds].tolist() == [False, True, False, True]
    assert str(data).startswith("x: 1, y: 0, ambiguous: 1, unknown: 2. 3 of 4 tips have a row")
    assert (data.match.tips_without_row, data.match.rows_without_tip) == (1, 1)


@pytest.mark.parametrize(
    ("traits", "labels", "message"),
    [
        (by_tip("woody", "wody"), ["woody", "herb"], "lacks 'wody'.*is it 'woody'"),
        (by_tip("01"), ["1", "10"], "lacks '01'"),
        (by_tip([-1, 2]), "xy", "negative"),
        (by_tip([0, 0]), "xy", "allow none"),
        (by_tip([1, 0], [1]), "xy", "differ in length"),
        (None, "xy", "needs traits"),
        ("traits.csv", "xy", "Use cf.read_traits"),
    ],
)
def test_faults_are_named(traits, labels, message):
    with pytest.raises(cf.InputError, match=message):
        cf.match_traits(TREE, traits, labels)


def test_loose_names_match_only_when_unambiguous():
    tree = star(["Rosa_alba", "rosa_alba", "Cafe\u0301", "t1_2", "Vitis_vinifera"])
    assert tree.find(["Rosa alba", "rosa_alba", "CAFÉ", "t12"]).tolist() == [0, 1, 2, -1]
    with pytest.raises(cf.InputError, match="differ only in case or spacing"):
        cf.match_traits(tree, {"ROSA ALBA": 0}, "01")
    match = cf.match_traits(tree, {"Rosa alba": 0, "Vitis viniferra": 1}, "01").match
    assert match.near_matches == (("Vitis viniferra", "Vitis_vinifera"),)


def states_of(counts):
    cells = [cell for cell, count in counts.items() for _ in range(count)]
    names = [f"t{tip}" for tip in range(len(cells))]
    return observed_states(star(names), dict(zip(names, cells, strict=True)))


def test_states_are_found_in_the_data():
    assert states_of({"woody": 9, "Woody": 1, "herb": 5, "?": 3}) == ("herb", "woody")
    assert states_of({"10": 4, "2": 4, "2.0": 1}) == ("2", "10")
    assert states_of({"sexual": 30, "asexual": 3}) == ("asexual", "sexual")
    traits = cf.Traits.from_object(frame(m=["wet", "dry"] * 2, s=["tall", "tall", "low", None]), ["m", "s"])
    assert observed_states(TREE, traits) == ("dry_low", "dry_tall", "wet_low", "wet_tall")


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"woody": 9, "wooody": 2, "herb": 9}, "'wooody'.*looks like 'woody'"),
        ({"0": 40, "1": 40, "11": 1}, "'11' is held by only 1 of 81"),
        ({"A": 5, "a": 5}, "differ only in case"),
    ],
)
def test_a_slip_does_not_become_a_state(counts, message):
    with pytest.raises(cf.InputError, match=message):
        states_of(counts)


def cells(traits):
    return traits.to_series(TREE).fillna("?").tolist()


def test_recode():
    traits = cf.Traits.from_object(by_tip("tree", "shrub|tree", "herb|tree", None))
    assert cells(traits.recode({"woody": ["tree", "shrub"]})) == ["woody", "woody", "herb|woody", "?"]
    assert cells(traits.recode({None: "herb"})) == ["tree", "shrub|tree", "?", "?"]
    with pytest.raises(cf.InputError, match="two new states"):
        traits.recode({"x": ["tree"], "y": ["tree"]})


def test_cut():
    traits = cf.Traits.from_object(by_tip(1, 1.5, "0|5", -999), unknown=[-999])
    assert cells(traits.cut([1], ["low", "high"])) == ["low", "high", "low|high", "?"]
    assert cells(traits.cut([0, 1, 5], ["low", "high"])) == ["low", "high", "low|high", "?"]
    with pytest.raises(cf.InputError, match="outside the bins"):
        cells(traits.cut([0, 1, 2], ["low", "high"]))
    with pytest.raises(cf.InputError, match="rising edges"):
        traits.cut([2, 1], "xyz")


def test_continuous_values():
    np.testing.assert_equal(match_values(TREE, {"b": 0.1 + 0.2, "a": -3}), [-3, 0.1 + 0.2, np.nan, np.nan])
    with pytest.raises(cf.InputError, match="unlike 'big'"):
        match_values(TREE, by_tip(1, "big"))


def test_traits_pickle_and_save(saved, tmp_path):
    traits = (
        cf.read_traits(saved("tip,mass\na,1\nb,3\nc,x"), "mass", ["x"]).cut([2], "SL").recode({"big": "L"})
    )
    traits.save(tmp_path / "traits")
    for copy in (cf.load(tmp_path / "traits"), pickle.loads(pickle.dumps(traits))):
        assert cells(copy) == ["S", "big", "?", "?"]


@pytest.mark.parametrize("values", [["01", "10", "0|1", "=x"], ["-0.5", "1e-07", "3.5", "2.25"]])
def test_written_traits_read_back_the_same(tmp_path, values):
    tree = star(["007", "mar1", "'Ohi'a", "+x"])
    cf.Traits.from_object(dict(zip(tree.tip_names, values, strict=True))).write(tmp_path / "t.csv")
    assert cf.read_traits(tmp_path / "t.csv").to_series(tree).tolist() == values


def held_by_three_each(*states):
    traits = {f"t{number}": state for number, state in enumerate(3 * states)}
    return star(list(traits)), traits


@pytest.mark.parametrize(
    ("states", "advice"),
    [
        (["0", "1", "0&1"], r"write 0\|1"),
        (["wet", "dry", "wet or dry"], r"write wet\|dry"),
        (["0", "1", "-"], "no value"),
        (["wet", "dry", "Unknown"], "no value"),
        (["0", "1", "-999"], "no value"),
        (["TRUE", "FALSE", "T"], "short for 'TRUE'"),
        (["wet", "dry", "wet?"], "'wet' with a stray mark"),
    ],
)
def test_a_mark_of_other_programs_becomes_a_state_only_if_named(states, advice):
    with pytest.raises(cf.InputError, match=advice):
        observed_states(*held_by_three_each(*states))
    assert cf.match_traits(*held_by_three_each(*states), states).counts == dict.fromkeys(states, 3)


def test_signs_and_invisible_characters_make_no_further_state():
    assert set(observed_states(*held_by_three_each("+", "-"))) == {"+", "-"}
    assert cf.match_traits(*held_by_three_each("a", "a", "a\u200b", "b"), "ab").counts == {"a": 9, "b": 3}


def test_a_slip_in_recode_or_unknown_is_refused():
    traits = by_tip("tree", "shrub", "herb", "variable")
    with pytest.raises(cf.InputError, match="Did you mean 'shrub'"):
        cells(cf.Traits.from_object(traits).recode({"woody": ["tree", "shurb"]}))
    with pytest.raises(cf.InputError, match="Did you mean 'variable'"):
        cells(cf.Traits.from_object(traits, unknown="varible"))
    assert cells(cf.Traits.from_object(traits).recode({"woody": ["tree", "liana"]}))[0] == "woody"


def test_positions_are_not_taken_for_numbered_tips():
    states = pd.Series(["x", "y", "y"])
    assert cf.match_traits(star(["0", "1", "2"]), states).counts == {"x": 1, "y": 2}
    for traits in (states, states.to_frame()):
        with pytest.raises(cf.InputError, match="positions"):
            cf.match_traits(star(["1", "2", "3"]), traits)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cf.read_tree(TREE),
        lambda: cf.read_traits(frame(x=1)),
        lambda: cf.load(None),
        lambda: TREE.write(None),
        lambda: TREE.save(None),
        lambda: cf.fit(cf.BirthDeath(sampling=1), TREE, checkpoint=True),
        lambda: cf.Tree.from_newick(b"(a:1,b:1);"),
        lambda: TREE.with_present(youngest_age="66"),
        lambda: TREE.keep_tips(2),
        lambda: TREE.lineages("x"),
        lambda: cf.Traits.from_object(by_tip(1, 2)).cut(["low"], "ab"),
        lambda: cf.Traits.from_object(by_tip(1, 2)).cut([1], 2),
        lambda: cf.Traits.from_object(by_tip(1, 2)).recode(["a", "b"]),
        lambda: cf.HiSSE(["a", "b"], sampling=1, dual="false"),
    ],
)
def test_an_argument_of_the_wrong_type_is_an_input_error(call):
    with pytest.raises(cf.InputError):
        call()
