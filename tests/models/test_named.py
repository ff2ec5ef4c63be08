"""Each named model against the reference cases, its simpler cases and differences."""

import pickle

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.data import TipData
from plain.cases import CASES, FOLDER

ABC = ["a", "b", "c"]
TWO_TRAITS = {"habit": ["0", "1"], "climate": ["0", "1"]}
SAMPLED = {"sampling": 0.8}
MODELS = {
    "BirthDeath": (cf.BirthDeath(**SAMPLED), 2),
    "Mk": (cf.Mk(ABC), 6),
    "equal": (cf.Mk(ABC, transitions="equal"), 1),
    "symmetric": (cf.Mk(ABC, transitions="symmetric"), 3),
    "ordered": (cf.Mk(ABC, transitions="ordered"), 4),
    "matrix": (cf.Mk(ABC, transitions=[[0, 1, 0], [2, 0, 1], [3, 0, 0]]), 3),
    "listed": (cf.Mk(ABC, transitions=["a->b", "b -> c", "c->a"]), 3),
    "hidden Mk": (cf.Mk(["a", "b"], hidden=2), 5),
    "BiSSE": (cf.BiSSE(**SAMPLED), 6),
    "MuSSE": (cf.MuSSE(ABC, rates="turnover", **SAMPLED), 12),
    "no effects": (cf.MuSSE(TWO_TRAITS, effects="none", transitions="independent", **SAMPLED), 6),
    "main effects": (cf.MuSSE(TWO_TRAITS, effects="main", transitions="independent", **SAMPLED), 10),
    "interactions": (cf.MuSSE(TWO_TRAITS, **SAMPLED), 16),
    "HiSSE": (cf.HiSSE(**SAMPLED), 11),
    "free HiSSE": (cf.HiSSE(depends={"transition": "both", "hidden_transition": "both"}, **SAMPLED), 16),
    "CID-2": (cf.CID(**SAMPLED), 7),
    "CID-4": (cf.CID(hidden=4, **SAMPLED), 11),
    "MiSSE": (cf.MiSSE(4, **SAMPLED), 6),
    "MuHiSSE": (cf.MuHiSSE(**SAMPLED), 25),
    "SecSSE": (cf.SecSSE(ABC, hidden=2, dual=True, **SAMPLED), 20),
    "BiSSEness": (cf.BiSSEness(**SAMPLED), 10),
    "ClaSSE": (cf.ClaSSE(ABC, **SAMPLED), 27),
    "ClaSSE null": (cf.ClaSSE(["a", "b"], **SAMPLED).null(), 11),
    "GeoSSE": (cf.GeoSSE(**SAMPLED), 7),
    "three regions": (cf.GeoSSE(ABC, **SAMPLED), 18),
    "small ranges": (cf.GeoSSE(ABC, max_range=2, **SAMPLED), 15),
    "GeoHiSSE": (cf.GeoHiSSE(rates="turnover", **SAMPLED), 13),
}
each_model = pytest.mark.parametrize("model", [model for model, _ in MODELS.values()], ids=MODELS)


def prepared(model, tree):
    codes = np.random.default_rng(1).integers(len(model.labels), size=tree.n_tips)
    return cf.Likelihood(model, tree, TipData.from_codes(codes, model.labels))


def point(model):
    x = np.random.default_rng(2).uniform(0.1, 0.15, len(model.names))
    return x * [3 if each.kind in ("birth", "turnover") else 1 for each in model.parameters]


@pytest.mark.parametrize("name", MODELS)
def test_number_of_parameters(name):
    model, count = MODELS[name]
    assert len(model.names) == count
    assert f"with {count} free parameter" in repr(model)


@each_model
def test_responds_to_each_parameter_as_the_gradient_says(model, tree):
    lik, x = prepared(model, tree), point(model)
    value, gradient = lik.value_and_grad(x)
    differences = np.array([(lik(x + step) - lik(x - step)) / 2e-5 for step in 1e-5 * np.eye(len(x))])
    assert np.abs(differences).min() > 1e-4
    assert gradient == pytest.approx(differences, rel=1e-5, abs=1e-4)
    assert value == pytest.approx(cf.loglik(model.process(x), tree, lik.data), abs=1e-8)


@each_model
def test_reduces_to_each_simpler_model(model, tree):
    lik = prepared(model, tree)
    for simpler in model.simpler():
        x = point(simpler)
        # With one class, any rate of change between classes gives the same value.
        start = {"hidden_transition": 0.3} if len(simpler.family.hidden) < len(model.family.hidden) else {}
        start = model.free_values(start) | model.start_from(simpler, x)
        assert lik(start) == pytest.approx(lik.on(model=simpler)(x), abs=1e-6), simpler.title


@each_model
def test_saves_and_pickles(model, tree, tmp_path):
    lik, x = prepared(model, tree), point(model)
    lik.save(tmp_path / "saved")
    for copy in (cf.load(tmp_path / "saved"), pickle.loads(pickle.dumps(lik))):
        assert type(copy.model) is type(model)
        assert copy.model == model
        assert copy(x) == lik(x)


def test_what_is_nested_in_the_standard_models():
    assert [each.title for each in cf.HiSSE(**SAMPLED).simpler()] == ["HiSSE-1", "CID-2"]
    assert [each.title for each in cf.CID(hidden=4, **SAMPLED).simpler()] == ["CID-2"]
    assert cf.BiSSE(**SAMPLED).null().names == cf.CID(**SAMPLED).names
    assert cf.HiSSE(**SAMPLED).null().names == cf.CID(hidden=4, **SAMPLED).names


def test_a_trait_with_no_effect_is_birth_death_times_mk(tree, traits):
    root, rates, changes = cf.Root("equal"), {"birth": 0.3, "death": 0.1}, {"transition": 0.05}
    joint = cf.Likelihood(cf.BiSSE(**SAMPLED), tree, traits, root=root)(rates | changes)
    of_tree = cf.Likelihood(cf.BirthDeath(**SAMPLED), tree, root=root)(rates)
    assert joint == pytest.approx(of_tree + cf.Likelihood(cf.Mk([0, 1]), tree, traits, root=root)(changes))


def test_main_effects_add_up():
    model = MODELS["main effects"][0]
    given = {"birth[00]": 0.2, "birth[01]": 0.3, "birth[10]": 0.5, "death": 0.1, "transition": 0.1}
    assert model.values(given)["birth[11]"] == pytest.approx(0.6)


def test_three_regions_disperse_from_each_and_split_every_way():
    model = MODELS["three regions"][0]
    values = dict(zip(model.names, point(model), strict=True))
    process = model.process(values)
    assert process.transitions["a+b", "a+b+c"] == values["dispersal[a->c]"] + values["dispersal[b->c]"]
    assert process.transitions["a+b+c", "a+c"] == values["death[b]"]
    daughters = {row[1:3] for row in process.cladogenesis if row[0] == "a+b+c"}
    assert daughters == {("a", "b+c"), ("b", "a+c"), ("c", "a+b")} | {(each, "a+b+c") for each in ABC}


def by_name(model, process):
    """The parameters of a model without change at speciation, read off a reference process."""
    values = {}
    for row, (label, hidden) in enumerate(model.family.cells):
        for rate in process.keys() & {"birth", "death"}:
            values[str(model.family.name(rate, label, hidden))] = process[rate][row]
        for rate, (end, new) in zip(process["transitions"][row], model.family.cells, strict=True):
            kind = (
                "transition" if hidden == new else "hidden_transition" if label == end else "dual_transition"
            )
            state = label if label == end else f"{label}->{end}"
            if rate:
                name = model.family.name(kind, state, hidden if hidden == new else f"{hidden}->{new}")
                values[str(name)] = rate
    return values


def check_case(name, model, values, recode=None):
    case = CASES[name]
    traits = cf.read_traits(FOLDER / case["tips"]).recode(recode or {}) if model.has_trait else None
    lik = cf.Likelihood(model, cf.read_tree(FOLDER / case["tree"]), traits, root=cf.Root(**case["root"]))
    assert lik(values) == pytest.approx(case["loglik"], abs=1e-6)


FREE = {"depends": {"transition": "both", "hidden_transition": "both"}}
PLAIN_CASES = {
    "bd_sampled": cf.BirthDeath(sampling=0.4),
    "mk3": cf.Mk(ABC),
    "bisse_basic": cf.BiSSE(sampling=[0.9, 0.7]),
    "bisse_reveal": cf.BiSSE(sampling=[0.9, 0.7], reveal={0: 0.85, 1: 0.5}),
    "musse3": cf.MuSSE(ABC, sampling=[1, 0.8, 0.6]),
    "hisse": cf.HiSSE(sampling=[0.8, 0.6], **FREE),
    "cid2": cf.CID(sampling=[0.8, 0.6]),
    "cid4": cf.CID(hidden=4, sampling=[0.8, 0.6]),
    "muhisse": cf.MuHiSSE(sampling=[0.9, 0.8, 0.7, 0.6], depends={"transition": "both"}),
    "secsse": cf.SecSSE(
        ABC, sampling=[1, 0.8, 0.6], dual=True, hidden_transitions="free", depends={"death": "observed"}
    ),
}


@pytest.mark.parametrize("name", PLAIN_CASES)
def test_reference_cases(name):
    check_case(name, PLAIN_CASES[name], by_name(PLAIN_CASES[name], CASES[name]["process"]))


def test_reference_bisseness():
    check_case(
        "bisseness",
        cf.BiSSEness(sampling=[0.8, 0.9]),
        [0.25, 0.4, 0.06, 0.15, 0.02, 0.03, 0.15, 0.1, 0.7, 0.4],
    )


def test_reference_classe():
    process = CASES["classe3"]["process"]
    events = [row[:3] for row in process["cladogenesis"]]
    model = cf.ClaSSE(ABC, events=events, sampling=process["sampling"])
    splits = {
        f"birth[{parent}]" if parent == left == right else f"cladogenesis[{parent}->{left},{right}]": rate
        for parent, left, right, rate in process["cladogenesis"]
    }
    check_case("classe3", model, by_name(model, process) | splits)


def test_reference_ranges():
    options, both = {"sampling": [0.9, 0.8, 1.0]}, {"A+B": ["AB"]}
    check_case("geosse", cf.GeoSSE(**options), [0.3, 0.2, 0.15, 0.1, 0.06, 0.12, 0.2], both)
    values = [0.2, 0.15, 0.45, 0.3, 0.1, 0.25, 0.05, 0.06, 0.2, 0.1, 0.1, 0.15, 0.15, 0.25, 0.03]
    check_case("geohisse", cf.GeoHiSSE(depends={"dispersal": "both"}, **options), values, both)


def over_time(case, model):
    values = {}
    for rate, curve in CASES[case]["time"].items():
        shape = (cf.Epochs if curve["shape"] == "step" else cf.Knots)(curve["ages"])
        pattern = rate.removesuffix("s")
        model = model.vary(pattern, shape)
        for coefficient, layer in zip(shape.levels, curve["values"], strict=True):
            named = by_name(model, CASES[case]["process"] | {rate: layer})
            values |= {
                f"{key}.{coefficient}": value for key, value in named.items() if key.startswith(pattern)
            }
    return model, values


def test_reference_cases_over_time(bisse):
    for case in ("episodic_bisse", "time_bisse_linear"):
        check_case(case, *over_time(case, bisse))
    check_case(
        "time_bd_piecewise_linear", *over_time("time_bd_piecewise_linear", cf.BirthDeath(sampling=0.7))
    )
    lines = [
        0.2,
        0.3 / 50,
        0.4,
        -0.25 / 50,
        0.05,
        0.15 / 50,
        0.12,
        -0.1 / 50,
        0.04,
        0.06 / 50,
        0.07,
        -0.05 / 50,
    ]
    check_case("time_bisse_linear", bisse.vary("*", cf.Trend("linear")), lines)


def test_reference_pulses(bisse):
    model = bisse.pulse("young", age=4, depends="observed").pulse("old", age=10, depends="observed")
    survival = {
        "survival[0].young": 0.3,
        "survival[1].young": 0.7,
        "survival[0].old": 0.6,
        "survival[1].old": 0.1,
    }
    check_case("pulse_mass_extinction", model, by_name(model, CASES["bisse_basic"]["process"]) | survival)
    model, case = PLAIN_CASES["musse3"].pulse("shock", age=3, transition=True), CASES["pulse_transition"]
    chances = case["pulses"][0]["transition"]
    jumps = {f"jump[{ABC[i]}->{ABC[j]}].shock": chances[i][j] for i in range(3) for j in range(3) if i != j}
    check_case("pulse_transition", model, by_name(model, case["process"]) | jumps)


@pytest.mark.parametrize("name", ["HiSSE", "free HiSSE", "CID-4", "MiSSE", "hidden Mk", "GeoHiSSE"])
def test_hidden_classes_are_put_in_order(name, tree):
    model = MODELS[name][0]
    lik, x = prepared(model, tree), point(model)
    x *= [5 if each.parts.hidden == "A" else 1 for each in model.parameters]
    moved = lik.ordered(x)
    assert not np.array_equal(moved, x)
    assert lik(moved) == pytest.approx(lik(x), abs=1e-8)
    assert np.array_equal(lik.ordered(moved), moved)


def test_classes_that_differ_are_not_swapped(tree, traits):
    model, values = cf.CID(**SAMPLED), {"birth[A]": 0.9, "*": 0.1}
    for lik in (
        cf.Likelihood(model.bound({"birth[B]": (0, 0.5)}), tree, traits),
        cf.Likelihood(model.fix({"death[A]": 0}), tree, traits),
        cf.Likelihood(model.vary("death[A]", cf.Epochs([3])), tree, traits),
        cf.Likelihood(model, tree, traits, root=cf.Root([1, 1, 0, 0])),
    ):
        assert np.array_equal(lik.ordered(values), lik.model.vector(values))
