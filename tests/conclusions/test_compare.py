import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import cladeflow as cf
import numpy as np
import pytest
from scipy.stats import chi2

BISSE = cf.BiSSE(["a", "b"], sampling=1)
PAIR = [BISSE.null(1), BISSE]


@pytest.fixture(scope="module")
def standard(uneven):
    models = cf.standard_set(BISSE.bound({"birth": (0, 15), "death": (0, 15), "transition": (0, 5)}))
    return cf.compare(uneven.tree, uneven.traits, models=models, starts=2, seed=1)


@pytest.fixture(scope="module")
def pair(dependent):
    return cf.compare(dependent.tree, dependent.traits, models=PAIR, starts=2, seed=1)


def test_the_standard_set_blames_hidden_classes_for_a_fast_clade(standard):
    table = standard.table
    assert table["n_params"].to_dict() == {
        "No dependence": 4,
        "BiSSE": 6,
        "CID-2": 7,
        "CID-4": 11,
        "HiSSE": 11,
    }
    assert set(table.index[table["trait_dependent"]]) == {"BiSSE", "HiSSE"}
    assert standard.best_name == "CID-2" and standard.dependence_weight < 0.5
    assert "CID-2 is best by AICc" in repr(standard) and "data are small" in repr(standard)


def test_no_model_fits_worse_than_one_within_it(standard):
    holds = {
        "No dependence": {"BiSSE", "CID-2", "CID-4", "HiSSE"},
        "BiSSE": {"HiSSE"},
        "CID-2": {"CID-4", "HiSSE"},
    }
    assert set(standard.nestings) == {(simple, rich) for simple, richer in holds.items() for rich in richer}
    assert all(standard[rich].loglik > standard[simple].loglik - 1e-6 for simple, rich in standard.nestings)


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic"])
def test_criteria_and_weights_follow_their_definitions(standard, criterion):
    table = cf.compare(standard.fits, criterion=criterion).table
    k, n = table["n_params"], 120
    penalty = {"aic": 2 * k, "aicc": 2 * k * n / (n - k - 1), "bic": k * math.log(n)}[criterion]
    scores = penalty - 2 * table["loglik"]
    support = np.exp(-(scores - scores.min()) / 2) * (table["same_as"] == "")
    assert np.allclose(table[criterion], scores) and np.allclose(table["weight"], support / support.sum())


def test_a_ratio_test_is_given_only_where_it_holds(standard, pair):
    ((_, row),) = pair.tests.iterrows()
    assert row["p_value"] == pytest.approx(
        chi2.sf(2 * (pair["BiSSE"].loglik - pair["No dependence"].loglik), 2)
    )
    tests = standard.tests.set_index(["simpler", "richer"])
    assert tests["p_value"].dropna().index.tolist() == [("CID-2", "HiSSE")]
    assert "rates vary" in tests.loc[("No dependence", "BiSSE"), "caution"]
    without_nulls = cf.compare([standard[name] for name in ("No dependence", "BiSSE", "HiSSE")])
    assert without_nulls.tests["p_value"].isna().all()


def test_a_null_on_a_boundary_has_no_p_value(dependent):
    yule = cf.BirthDeath(sampling=1).fix({"death": 0})
    tests = cf.compare(dependent.tree, models=[yule, cf.BirthDeath(sampling=1)], starts=1, seed=1).tests
    assert tests["caution"].tolist() == ["the null lies on a boundary"] and tests["p_value"].isna().all()


def test_a_collapsed_fit_is_not_counted_twice():
    # Splits thin out towards the present, so extinction is estimated at 0.
    tree = cf.simulate(
        cf.Process(["x"], birth=cf.Linear([0, 4], [0.2, 2])), age=4, size=(50, 200), seed=1
    ).tree
    free = cf.BirthDeath(sampling=1)
    models = {
        "Yule": free.fix({"death": 0}),
        "free": free,
        "turnover": cf.BirthDeath(sampling=1, rates="turnover"),
    }
    comparison = cf.compare(tree, models=models, seed=1)
    assert comparison.collapsed == {"free": "Yule", "turnover": "Yule"}
    assert comparison.weights == {"Yule": 1, "free": 0, "turnover": 0}


def test_states_and_rates_are_averaged_by_weight(standard):
    fits = [(weight, standard[name]) for name, weight in standard.weights.items()]
    states = sum(weight * fit.ancestral_states(hidden=False) for weight, fit in fits)
    assert np.allclose(standard.ancestral_states(), states)
    assert np.allclose(standard.tip_rates["net"], sum(weight * fit.tip_rates["net"] for weight, fit in fits))


def test_fits_and_models_mix(pair, dependent):
    mixed = cf.compare(
        dependent.tree, dependent.traits, models=[pair["No dependence"], BISSE], starts=2, seed=2
    )
    assert mixed["No dependence"] is pair["No dependence"]
    assert mixed["BiSSE"].loglik == pytest.approx(pair["BiSSE"].loglik, abs=1e-4)
    assert "Add its null" in repr(mixed)


def test_fits_of_other_data_or_roots_are_refused(pair, dependent, uneven):
    tree, traits = dependent.tree, dependent.tip_states
    others = {
        "different trees": (BISSE, uneven.tree, uneven.traits, None),
        "different traits": (BISSE, tree, traits.iloc[1:], None),
        "ignores the trait": (cf.BirthDeath(sampling=1), tree, None, None),
        "root differently": (BISSE, tree, traits, "castor"),
        "Mk takes the tree": (cf.Mk(["a", "b"]), tree, traits, None),
        "reveal": (cf.BiSSE(["a", "b"], sampling=1, reveal=0.9), tree, traits, None),
    }
    for message, (*data, root) in others.items():
        with pytest.raises(cf.InputError, match=message):
            cf.compare([pair.best, cf.fit(*data, root=root, starts=1, seed=1)])
    with pytest.raises(cf.InputError, match="different trees"):
        cf.compare(uneven.tree, uneven.traits, models=pair.fits)


def test_the_order_of_states_is_no_difference_in_the_data(pair, dependent):
    swapped = cf.fit(cf.BiSSE(["b", "a"], sampling=1), dependent.tree, dependent.traits, seed=1)
    assert cf.compare([pair.best, swapped]).collapsed == {"BiSSE (2)": "BiSSE (1)"}


def test_the_standard_set_keeps_a_models_features():
    models = cf.standard_set(cf.GeoSSE(sampling=0.5).pulse("kpg", 1))
    assert list(models) == ["No dependence", "GeoSSE", "CID-2", "CID-4", "GeoHiSSE"]
    assert all("survival.kpg" in each.names and each.sampling == (0.5,) * 3 for each in models.values())
    assert list(cf.standard_set(cf.BirthDeath(sampling=1))) == ["BirthDeath", "MiSSE-2", "MiSSE-3", "MiSSE-4"]


def test_a_set_of_trees_gives_one_table(pair, dependent):
    tree = dependent.tree
    older = cf.Tree.from_arrays(tree.parents, ages=2 * tree.ages, names=tree.tip_names)
    gapped = cf.Tree.from_newick("((t1:1,t2:2):1,t3:3);")
    with ThreadPoolExecutor(2) as pool:
        result = cf.compare(
            [tree, gapped, older], dependent.traits, models=PAIR, starts=2, seed=1, executor=pool
        )
    assert [failure.number for failure in result.failures] == [1] and "Tree 1 has no" in repr(result)
    assert np.allclose(result.table.loc[2, "delta"], pair.table["delta"], atol=1e-3)
    assert result.summary.loc["BiSSE", "best"] == 1
    mean, sd = pair.tip_rates["birth"], pair.tip_rates["birth_sd"]
    assert np.allclose(result.tip_rates["birth"], 0.75 * mean, rtol=1e-3)
    assert np.allclose(result.tip_rates["birth_sd"], np.sqrt(0.625 * sd**2 + mean**2 / 16), rtol=1e-3)


def test_it_resumes_saves_and_pickles(pair, dependent, tmp_path):
    def run(**options):
        return cf.compare(
            dependent.tree, dependent.traits, models=PAIR, checkpoint=tmp_path / "run", **options
        )

    run(starts=2, seed=1).save(tmp_path / "saved")
    for copy in (run(starts=2), cf.load(tmp_path / "saved"), pickle.loads(pickle.dumps(pair))):
        assert repr(copy) == repr(pair) and copy.table.equals(pair.table)
    with pytest.raises(cf.InputError, match="differs in: starts"):
        run(starts=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "sampling has no default"),
        ({"sampling": 1, "criterion": "dic"}, "criterion"),
        ({"models": BISSE}, "standard_set"),
        ({"models": [BISSE]}, "two models or more"),
        ({"models": [BISSE, "hisse"]}, "not a str"),
        ({"models": PAIR, "sampling": 0.5}, "hold their own sampling"),
    ],
)
def test_bad_options_are_named(dependent, options, message):
    with pytest.raises(cf.InputError, match=message):
        cf.compare(dependent.tree, dependent.traits, **options)


@pytest.mark.parametrize("analysis", [cf.compare, cf.dependence_test, cf.report])
@pytest.mark.parametrize("step", [1, 0.37])
def test_measurements_are_not_taken_for_states(uneven, analysis, step):
    masses = {name: step * (number % 50) for number, name in enumerate(uneven.tree.tip_names)}
    with pytest.raises(cf.InputError, match="50 different numbers, so it seems continuous"):
        analysis(uneven.tree, masses, sampling=1)


def test_fits_may_come_from_a_dict_or_a_generator(uneven):
    model = cf.BiSSE(["a", "b"], sampling=1)
    fits = {each.title: cf.fit(each, uneven.tree, uneven.traits, seed=1) for each in (model, model.null(1))}
    assert cf.compare(fits.values()).weights == cf.compare(iter(fits.values())).weights
    assert cf.compare(fits.values()).rates_through_time(points=3).loc[0, "birth"] == pytest.approx(
        cf.compare(fits).tip_rates["birth"].mean()
    )


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        (cf.Mk(["a", "b"]), {"equal rates": 1, "free rates": 2, "hidden classes": 5}),
        (cf.Mk(list("abc")), {"equal rates": 1, "symmetric rates": 3, "free rates": 6, "hidden classes": 13}),
        (
            cf.Mk(list("abc"), transitions="ordered"),
            {"equal rates": 1, "symmetric rates": 2, "free rates": 4, "hidden classes": 9},
        ),
        (
            cf.Mk({"habit": ["herb", "tree"], "climate": ["cold", "warm"]}),
            {
                "equal rates": 1,
                "independent traits": 4,
                "symmetric rates": 4,
                "free rates": 8,
                "hidden classes": 17,
            },
        ),
    ],
)
def test_the_standard_set_of_mk_keeps_its_allowed_changes(model, sizes):
    rivals = cf.standard_set(model)
    assert {name[4:-1]: len(each.names) for name, each in rivals.items()} == sizes
