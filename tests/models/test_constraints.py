"""The naming grammar, and what the methods of a model do with it."""

from itertools import permutations

import cladeflow as cf
import pytest

CLADE = {"rosids": cf.Clade(["a", "b"])}
HISSE = cf.HiSSE(["H", "W"], sampling=0.5)
BISSE = cf.BiSSE(["H", "W"], sampling=0.5)


def free(model, rate):
    return [name.removeprefix(rate) for name in model.names if name.startswith(rate)]


@pytest.mark.parametrize(
    ("patterns", "left"),
    [
        (["birth[*]"], ["[H/A]"]),
        (["birth[*/]"], ["[H/A]", "[H/B]"]),
        (["birth[H]", "birth[W]"], ["[H/A]", "[H/B]"]),
        (["birth[/*]"], ["[H/A]", "[W/A]"]),
        (["birth[A]", "birth[B]"], ["[H/A]", "[W/A]"]),
        (["birth[W/*]"], ["[H/A]", "[W/A]", "[H/B]"]),
        (["birth[*/B]"], ["[H/A]", "[W/A]", "[H/B]"]),
        (["birth[W/B]", "birth[H/A]"], ["[H/A]", "[W/A]", "[H/B]"]),
    ],
)
def test_ties(patterns, left):
    assert free(HISSE.tie(*patterns), "birth") == left


def test_the_order_of_calls_changes_nothing():
    calls = [
        lambda model: model.tie("death[*]"),
        lambda model: model.define("birth[W]", "2 * birth[H]"),
        lambda model: model.split(CLADE, "birth", "death"),
        lambda model: model.vary("birth@rosids", cf.Epochs([23])),
        lambda model: model.bound({"birth[*]": (0, 10)}),
    ]
    results = set()
    for order in permutations(calls):
        model = BISSE
        for call in order:
            model = call(model)
        results.add((model.parameters, tuple(model.values(range(1, 8)).items())))
    ((parameters, values),) = results
    assert [each.upper for each in parameters[:3]] == [10] * 3
    assert dict(values) == {
        **{"birth[H]": 1, "birth[H]@rosids.epoch1": 2, "birth[H]@rosids.epoch2": 3},
        **{"birth[W]": 2, "birth[W]@rosids.epoch1": 4, "birth[W]@rosids.epoch2": 6},
        **{"death[H]": 4, "death[W]": 4, "death[H]@rosids": 5, "death[W]@rosids": 5},
        **{"transition[H->W]": 6, "transition[W->H]": 7},
    }


def test_what_is_tied_is_split_and_varied_together():
    model = BISSE.tie("death[*]").split(CLADE, "death[H]").vary("death[W]@rosids", cf.Epochs([5]))
    assert free(model, "death") == ["[H]", "[H]@rosids.epoch1", "[H]@rosids.epoch2"]
    assert all(len(each.members) == 2 for each in model.parameters if each.kind == "death")


def test_ties_across_clades_and_coefficients():
    model = BISSE.split(CLADE, "birth").vary("birth", cf.Trend("exponential"))
    assert len(free(model, "birth")) == 8
    assert len(free(model.tie("birth@*"), "birth")) == 4
    assert len(free(model.tie("birth[*].slope"), "birth")) == 6
    assert len(free(model.tie("birth[*]@*.slope"), "birth")) == 5
    assert len(free(model.fix({"birth@background.slope": 0}), "birth")) == 6
    pulses = BISSE.pulse("a", age=1).pulse("b", age=2)
    assert free(pulses.tie("survival.*"), "survival") == [".a"]


def test_a_rate_is_fixed_defined_and_bounded_as_a_whole():
    model = BISSE.vary("*", cf.Trend("exponential")).fix({"death": 0.1, "transition": 0})
    model = model.define("birth[W]", "2 * birth[H]").bound({"birth": (0.1, 3)})
    assert [(each.lower, each.upper) for each in model.parameters] == [
        (0.1, 3),
        (-float("inf"), float("inf")),
    ]
    process = model.process([0.5, 0.1]).at(10)
    assert process.birth == pytest.approx([1.359141, 2.718282])
    assert process.death.tolist() == [0.1, 0.1]


def test_a_definition_follows_what_it_names_into_a_clade():
    model = BISSE.define("death", "share * birth", new={"share": 0.5}).split(CLADE, "birth[H]")
    process = model.process({"birth": 1, "birth[H]@rosids": 3, "transition": 0, "share": 0.1})
    assert process.clades[CLADE["rosids"]].death == pytest.approx([0.3, 0.1])


@pytest.mark.parametrize("text", ["2 * birth", "2 * birth@background"])
def test_a_clade_defined_from_the_background(text):
    model = BISSE.split(CLADE, "birth").define("birth@rosids", text)
    assert model.process([1, 3, 0, 0, 0, 0]).clades[CLADE["rosids"]].birth.tolist() == [2, 6]


def test_definitions_of_coefficients_and_of_age():
    model = cf.BirthDeath(sampling=1).vary("birth", cf.Epochs([5])).define("birth.epoch2", "birth.epoch1 / 2")
    model = model.define("death", "max(0, 1e-1 * birth.epoch1 ^ 2 - -1) * exp(-age)")
    assert model.names == ("birth.epoch1",)
    assert model.process([2]).at(6).birth == [1]
    assert model.process([2]).at(1).death == pytest.approx([1.4 / 2.718281828])


def test_a_rate_held_at_steps():
    model = cf.BirthDeath(sampling=1).vary("death", cf.Steps([0, 2], [0.1, 0.3]))
    assert model.process([1]).birth_and_death([1, 3])[1].tolist() == [[0.1], [0.3]]


def test_odd_state_names():
    model = cf.HiSSE(["wet/cold [1]", "dry.hot@2"], sampling=1).define(
        "birth[dry.hot@2/A]", "death[dry.hot@2/B]"
    )
    assert len(model.fix({"birth[wet/cold [1]]": 1, "death[wet/cold [1]/A]": 0}).names) == 7


def test_the_null_keeps_all_but_what_names_a_state():
    model = cf.HiSSE(["H", "W"], rates="turnover", sampling=0.08).tie("extinction_fraction[*]")
    model = model.fix({"transition[W->H]": 0}).define("turnover[W/A]", "2 * turnover[H/A]")
    model = model.split(CLADE, "turnover[H]").pulse("kpg", age=66, depends="observed").fossils()
    assert model.null(hidden=2).names == (
        *("turnover[A]", "turnover[A]@rosids", "turnover[B]", "turnover[B]@rosids", "extinction_fraction[A]"),
        *("transition[H->W]", "hidden_transition", "fossil_rate[H]", "fossil_rate[W]"),
        *("survival[A].kpg", "survival[B].kpg"),
    )


def test_starts_convert_between_forms():
    start = cf.HiSSE(rates="turnover", sampling=1).start_from(cf.BirthDeath(sampling=1), [0.4, 0.1])
    assert (start["turnover[1/B]"], start["extinction_fraction[0/A]"]) == (0.5, 0.25)
    assert "transition[0->1]" not in start


def test_values_by_name_and_by_pattern():
    model = BISSE.tie("death[*]").fix({"transition[W->H]": 0})
    x = model.vector({"birth": 1, "birth[W]": 2, "death[W]": 3, "transition": 4})
    assert x.tolist() == [1, 2, 3, 4]
    assert model.vector(model.values(x)).tolist() == [1, 2, 3, 4]


MK = cf.Mk(["a", "b"])
TREND = cf.Trend("linear")
REFUSALS = [
    (lambda: cf.BiSSE(["H", "W"]), "sampling has no default"),
    (lambda: cf.BiSSE(sampling=1.2), "between 0 and 1.*Richness"),
    (lambda: cf.BiSSE(sampling=-0.1), "between 0 and 1"),
    (lambda: cf.BiSSE(sampling={"0": 0.5, "2": 1}), "needs exactly 0, 1"),
    (lambda: cf.BiSSE(sampling=[[0.5], 1]), "must be a finite number"),
    (lambda: cf.BiSSE(sampling=1, reveal=2), "reveal is 2"),
    (lambda: cf.BiSSE("HW", sampling=1), "must be a list"),
    (lambda: cf.BiSSE(["a", "b", "c"], sampling=1), "Use MuSSE"),
    (lambda: cf.BiSSE(["a", "a"], sampling=1), "more than once"),
    (lambda: cf.BiSSE(["a", "a|b"], sampling=1), "Recode"),
    (lambda: cf.BiSSE(sampling=1, hiden=2), "no option hiden"),
    (lambda: cf.BiSSE(sampling=1, depends={"turnover": "both"}), "A rate in depends"),
    (lambda: cf.BiSSE(sampling=1, transitions="independent"), "several traits"),
    (lambda: cf.BiSSE(sampling=1, transitions=[[0, 0.1], [0.2, 0]]), "whole number"),
    (lambda: cf.MiSSE(sampling={"A": 1, "B": 1}), "no observed trait"),
    (lambda: cf.HiSSE(hidden=0, sampling=1), "hidden"),
    (lambda: cf.Mk(["a", "b"], sampling=1), "no option sampling"),
    (lambda: cf.ClaSSE(["a", "b"], rates="turnover", sampling=1), "no option rates"),
    (lambda: cf.Richness(0.5), "whole number"),
    (lambda: cf.Mk(range(5000), transitions="ordered"), "4096"),
    (lambda: cf.Mk(range(2000)), "limit is 100,000"),
    (lambda: cf.HiSSE(hidden=4000, sampling=1), "limit"),
    (lambda: cf.HiSSE(range(100), hidden=50, transitions="ordered", sampling=1), "limit of 4,096"),
    (lambda: cf.ClaSSE(range(100), sampling=1), "limit is 100,000"),
    (lambda: cf.GeoSSE(range(40), sampling=1), "limit is 100,000"),
    (lambda: cf.MuSSE(dict.fromkeys(range(40), ("0", "1")), sampling=1), "from 2 to 4,096"),
    (lambda: BISSE.fix({"brith[H]": 1}), r"matches no parameter.*birth\[H\]"),
    (lambda: BISSE.fix({"birth[X]": 1}), "matches no parameter"),
    (lambda: BISSE.fix({"birth(H)": 1}), "not a parameter name"),
    (lambda: BISSE.fix({"birth@rosids": 1}).names, "matches no parameter"),
    (lambda: BISSE.fix({"fossil_rate": 1}).names, "matches no parameter"),
    (lambda: BISSE.fix({"birth[H]": -1}), "at least 0"),
    (lambda: BISSE.fix({"death": 0}).fix({"death[H]": 1}), "cannot be both"),
    (lambda: BISSE.fix({"death[H]": 0, "death[W]": 1}).tie("death[*]"), "cannot be both"),
    (lambda: BISSE.fix({"death[H]": 3}).bound({"death": (0, 1)}), "fixed and bounded"),
    (lambda: BISSE.bound({"death": (0, 1)}).bound({"death[H]": (2, None)}), "cannot lie both"),
    (lambda: BISSE.bound({"death": (1, 0)}), "must rise"),
    (lambda: BISSE.define("death", "birth").bound({"death": (0, 1)}), "not free"),
    (lambda: BISSE.tie("death"), "within each"),
    (lambda: BISSE.tie("birth[*]").define("birth[W]", "2 * birth[H]"), "depends on itself"),
    (lambda: BISSE.define("transition[H->W]", "birth"), "could be any of"),
    (lambda: BISSE.define("death", "print(birth)"), "Cannot read"),
    (lambda: BISSE.define("death", "birth +"), "Cannot read"),
    (lambda: BISSE.define("death", "9^9^9^9"), "finite"),
    (lambda: BISSE.define("death", "birth", new={"birth": 1}), "is taken"),
    (lambda: BISSE.vary("birth", TREND).vary("birth[H]", cf.Epochs([1])), "cannot follow both"),
    (lambda: BISSE.vary("birth", TREND).fix({"birth": 1, "birth.slope": 0}), "as a whole"),
    (lambda: BISSE.vary("birth.slope", TREND).names, "matches no parameter"),
    (lambda: BISSE.vary("birth", "linear"), "varies by"),
    (lambda: BISSE.vary("birth", lambda age, a: a), "needs a start for a"),
    (lambda: BISSE.pulse("a", age=1).vary("survival", TREND), "cannot vary with age"),
    (lambda: BISSE.pulse("a", age=1).pulse("b", age=1), "has a pulse"),
    (lambda: BISSE.pulse("a", age=1, survival=1.5), "between 0 and 1"),
    (lambda: BISSE.split(CLADE), "Say what differs"),
    (lambda: BISSE.split(CLADE, "birth").split({"rosids": ["c"]}, "death"), "Two different clades"),
    (lambda: BISSE.split({"my clade": ["a"]}, "birth"), "only letters"),
    (lambda: BISSE.fossils().fossils(), "already"),
    (lambda: cf.Epochs([66, 23]), "must rise"),
    (lambda: cf.Trend("linear", of=cf.Curve([1, 2], [0, 0])), "does not span"),
    (lambda: MK.fossils(), "needs speciation"),
    (lambda: MK.pulse("a", age=1), "needs speciation"),
    (lambda: MK.null(), "no speciation"),
    (lambda: cf.MiSSE(sampling=1).miscoding(), "needs an observed trait"),
    (lambda: cf.MiSSE(sampling=1).null(), "no observed trait"),
    (lambda: BISSE.process({"birth": 1}), r"No value was given for death\[H\]"),
    (lambda: BISSE.process([1, 2]), "6 free parameters"),
    (lambda: BISSE.process({"*": 1, "death[W]": -1}), r"death\[W\] is -1"),
    (lambda: BISSE.vary("birth", cf.Epochs([1])).process([-1] + [1] * 7), r"birth\[H\].epoch1 is -1"),
    (lambda: BISSE.tie("death[*]").process({"*": 1, "death[H]": 2, "death[W]": 3}), "cannot be both"),
    (lambda: BISSE.fix({"death": 0}).process({"*": 1, "death[H]": 2}), "is fixed at 0"),
    (lambda: cf.BirthDeath(sampling=cf.Richness(9)).process([1, 0]), "only on a tree"),
]


@pytest.mark.parametrize(("call", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusals(call, message):
    with pytest.raises(cf.InputError, match=message):
        call()
