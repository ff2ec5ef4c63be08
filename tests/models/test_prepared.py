"""What `Likelihood` and `loglik` add to the core: roots, counts of species, fossils and refusals."""

from pathlib import Path

import cladeflow as cf
import numpy as np
import pytest
from plain import fossils
from plain.cases import FOLDER

X = [0.2, 0.4, 0.05, 0.12, 0.04, 0.07]
SERIAL = Path(__file__).with_name("serial")

# From the likelihood inside castor 1.8.5's `fit_musse`, at tight settings: on bisse200, and on the serial
# samples with `sampling_rates` of 0.03 and 0.08. castor's own error is about 1e-5.
CASTOR = [
    ("castor", -620.975144, -112.663829),
    ("secsse", -621.103282, -112.747337),
    (cf.Root("equal", "none"), -623.606685, -115.276522),
    (cf.Root("equal", "stem"), -623.296600, -115.032519),
    (cf.Root("equal", "stem", oldest_age=9), -537.867960, -98.109385),
    (cf.Root("max", "herr_als", oldest_age=9), -525.474315, -96.498293),
    (cf.Root("equal", "none", oldest_age=9), -547.667591, -99.078216),
]


def read(stem):
    return cf.read_tree(stem.with_suffix(".nwk")), cf.read_traits(stem.with_suffix(".csv"))


@pytest.mark.parametrize(("root", "living", "serial"), CASTOR, ids=repr)
def test_against_castor(bisse, root, living, serial):
    assert cf.Likelihood(bisse, *read(FOLDER / "bisse200"), root=root)(X) == pytest.approx(living, abs=2e-5)
    lik = cf.Likelihood(bisse.fossils(removal=1), *read(SERIAL), root=root)
    assert lik([*X, 0.03, 0.08]) == pytest.approx(serial, abs=2e-5)


@pytest.mark.parametrize("removal", [0, 0.4])
@pytest.mark.parametrize(
    ("newick", "ancestors", "recorded"),
    [(fossils.TREE, None, False), (fossils.TREE, True, True), (fossils.TREE_WITH_ANCESTORS, None, True)],
    ids=["none shown", "none found", "some shown"],
)
def test_fossilised_birth_death(newick, ancestors, recorded, removal):
    model = cf.BirthDeath(sampling=0.6).fossils(removal=removal, ancestors=ancestors)
    lik = cf.Likelihood(model, cf.Tree.from_newick(newick), root=cf.Root(condition="none"))
    data = fossils.data_with_fossils(newick, ancestors_recorded=recorded)
    assert lik([0.7, 0.3, 0.2]) == pytest.approx(
        fossils.fossilised_birth_death(data, 0.7, 0.3, 0.2, removal, 0.6)
    )
    assert lik.fossil_names == [name for name in lik.tree.tip_names if name[0] in "fs"]


def test_the_stem_starts_at_the_top_of_the_root_edge():
    tree, yule = cf.Tree.from_newick("(a:1,b:1):2;"), cf.Process(["x"], birth=0.5)
    assert cf.loglik(yule, tree, root=cf.Root(condition="stem")) == pytest.approx(np.log(0.5) - 0.5 * 4)
    assert cf.loglik(yule, tree, root=cf.Root(condition="stem", stem_age=5)) == pytest.approx(np.log(0.5) - 3)


def test_equilibrium_weights(bisse, tree, traits):
    growth = np.diag([0.15, 0.28]) + np.array([[-0.04, 0.04], [0.07, -0.07]])
    shares = np.linalg.matrix_power(np.eye(2) + growth, 400)[0]
    found, expected = (
        cf.Likelihood(bisse, tree, traits, root=cf.Root(each))(X) for each in ("equilibrium", shares)
    )
    assert found == pytest.approx(expected, abs=1e-8)


def test_root_weights_by_observed_state_are_shared_among_classes(tree, traits):
    model, x = cf.CID(sampling=1), [*X, 0.1]
    forms = [[3, 1, 3, 1], [0.75, 0.25], {1: 1, 0: 3}, {"0/A": 3, "1/A": 1, "0/B": 3, "1/B": 1}]
    values = [cf.Likelihood(model, tree, traits, root=cf.Root(weights))(x) for weights in forms]
    assert values == pytest.approx([values[0]] * 4)
    assert values[0] != pytest.approx(cf.Likelihood(model, tree, traits, root=cf.Root("equal"))(x))


SIX = cf.Tree.from_newick("(((a:1,b:1):1,c:2):1,(d:2,(e:1,f:1):1):1);")
STATES = dict(zip("abcdef", ["H", "H", "H", "W", None, None], strict=True))


@pytest.mark.parametrize(
    ("options", "fractions"),
    [
        ({"sampling": cf.Richness(12)}, [0.5, 0.5]),
        ({"sampling": cf.Richness({"H": 9, "W": 15})}, [0.5, 0.1]),
        ({"sampling": cf.Richness({"H": 3, "W": 6})}, [1, 0.5]),
        ({"sampling": cf.Richness({"H": 6, "W": 12}), "reveal": [0.9, 0.3]}, [0.5, 0.25]),
    ],
)
def test_counts_of_species(options, fractions):
    lik = cf.Likelihood(cf.BiSSE(["H", "W"], **options), SIX, STATES)
    assert lik.model.process(X).sampling == pytest.approx(fractions)


def test_counts_include_the_clades_within_and_leave_out_fossils():
    clades = {"outer": ["a", "c"], "inner": ["a", "b"]}
    model = cf.BirthDeath(sampling=cf.Richness(30)).split(
        clades, sampling={"outer": cf.Richness(15), "inner": 0.2}
    )
    process = cf.Likelihood(model, SIX).model.process([1, 0])
    assert [each.sampling[0] for each in process.classes] == pytest.approx([3 / 15, 1 / 5, 0.2])
    lik = cf.Likelihood(cf.BirthDeath(sampling=cf.Richness(8)).fossils(), cf.Tree.from_newick(fossils.TREE))
    assert lik.model.sampling == pytest.approx((0.5,))


def test_other_data_keep_the_fractions_and_the_formula(tree, traits):
    lik = cf.Likelihood(cf.BiSSE(sampling=cf.Richness(80)), tree, traits, root="castor")
    states = {"a": 0, "b": 1}
    other = lik.on(SIX, states)
    assert other.model.formula is lik.model.formula
    assert other(X) == pytest.approx(cf.Likelihood(cf.BiSSE(sampling=0.5), SIX, states, root="castor")(X))


def test_every_form_of_values(bisse, tree, traits):
    lik = cf.Likelihood(bisse, tree, traits)
    named = dict(reversed(list(zip(lik.names, X, strict=True))))
    forms = [np.array(X), tuple(X), named, np.repeat(X, 2)[::2], np.array(X, object)]
    assert {lik(x) for x in forms} == {cf.Likelihood(bisse.process(X), tree, traits)([])}


def test_impossible_data(bisse, tree, traits):
    assert cf.Likelihood(bisse, tree, traits)([0.2, 0.4, 0.1, 0.1, 0, 0]) == -np.inf


def test_polytomies_are_refused_only_with_change_at_speciation():
    tree, states = cf.Tree.from_newick("((a:1,b:1,c:1):1,d:2);"), {"a": 0, "b": 1}
    model = cf.BiSSEness(sampling=1)
    with pytest.raises(cf.InputError, match="resolve_polytomies"):
        cf.Likelihood(model, tree, states)
    unchanged = cf.Likelihood(model.fix({"change": 0, "asymmetry": 0}), tree, states)
    assert unchanged(X) == pytest.approx(cf.Likelihood(cf.BiSSE(sampling=1), tree, states)(X))


BISSE, BD = cf.BiSSE(["H", "W"], sampling=1), cf.BirthDeath(sampling=1)
REFUSALS = [
    (lambda: cf.Likelihood(cf.BiSSE, SIX, STATES), "Expected a model"),
    (lambda: cf.Likelihood(BISSE, "tree.nwk", STATES), "read_tree"),
    (lambda: cf.Likelihood(BISSE, SIX), "needs traits"),
    (lambda: cf.Likelihood(BISSE, SIX, {"x": "H", "y": "W"}), "tip"),
    (lambda: cf.Likelihood(BISSE, SIX, {"a": "shrub"}), "shrub"),
    (lambda: cf.Likelihood(BD, SIX, STATES), "takes no traits"),
    (lambda: cf.Likelihood(BD, SIX, threads=0), "threads"),
    (lambda: cf.Likelihood(BD, cf.Tree.from_newick(fossils.TREE)), "fossils"),
    (lambda: cf.Likelihood(BD, SIX)(np.array([1, -0.1])), "death.* is -0.1"),
    (lambda: cf.Likelihood(BD, SIX)(np.array([np.nan, 0])), "birth.* is NaN"),
    (lambda: cf.Likelihood(BD, SIX)(np.ones(3)), "2 free parameters"),
    (lambda: cf.Likelihood(BD, SIX)(np.ones((1, 2))), "shape"),
    (lambda: cf.Likelihood(BD, SIX)({"birth": "fast", "death": 0}), "must be numbers"),
    (lambda: cf.Likelihood(BD, SIX)({"birth": 1, "death": 0, "q": 1}), "matches no parameter"),
    (lambda: cf.Likelihood(cf.BirthDeath(sampling=cf.Richness(5)), SIX), "has 6 living tips"),
    (
        lambda: cf.Likelihood(cf.BiSSE(["H", "W"], sampling=cf.Richness({"H": 2, "W": 9})), SIX, STATES),
        "3 in H",
    ),
    (lambda: cf.Likelihood(BD.split({"all": ["a", "f"]}, "birth"), SIX), "whole tree"),
    (lambda: cf.Likelihood(BD.split({"c": ["a", "zebra"]}, "birth"), SIX), "zebra"),
    (
        lambda: cf.Likelihood(BD.vary("birth", cf.Trend("linear", cf.Curve([0, 2], [1, 2]))), SIX),
        "curve ends",
    ),
    (
        lambda: cf.Likelihood(BD.fossils(ancestors=False), cf.Tree.from_newick(fossils.TREE_WITH_ANCESTORS)),
        "s1",
    ),
    (lambda: cf.Likelihood(BD, SIX, root="flat"), "castor"),
    (lambda: cf.Likelihood(BD, SIX, root=cf.Root([1, 2])), "do not fit"),
    (lambda: cf.Likelihood(BD, SIX, root=cf.Root(condition="stem", stem_age=1)), "root is older"),
    (lambda: cf.Root([0, 0]), "above 0"),
    (lambda: cf.Root([-1, 2]), "at least 0"),
    (lambda: cf.Root(condition="crown"), "must be one of"),
    (lambda: cf.Root(stem_age=9), "needs condition"),
    (lambda: cf.loglik(BD, SIX), "takes a cf.Process"),
    (lambda: cf.Process(["a"], birth=-1), "at least 0"),
    (lambda: cf.Process(["a"], birth=1, sampling=1.5), "between 0 and 1"),
    (lambda: cf.Process(["a", "b"], birth=[1]), "1 values for 2 states"),
    (lambda: cf.Process(["a", "b"], death=1), "needs birth"),
    (lambda: cf.Process(["a", "b"], cladogenesis=[("a", "a", "b", 1), ("a", "b", "a", 1)]), "listed twice"),
    (lambda: cf.Process(["a"], birth=1, sampling=cf.Steps([0, 1], [1, 0])), "cannot vary"),
    (lambda: cf.Process(["a", "b"], pulses=[cf.Pulse(1, transition=[[1, 1], [0, 1]])]), "sums to 2"),
]


@pytest.mark.parametrize(("call", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusals(call, message):
    with pytest.raises(cf.InputError, match=message):
        call()


def test_a_file_saved_by_an_earlier_version():
    lik = cf.load(Path(__file__).parents[1] / "fixtures" / "likelihood.cladeflow")
    assert isinstance(lik.model, cf.HiSSE)
    assert lik({"*": 0.2, "transition.slope": 0.1}) == pytest.approx(-15.570055461601054)
