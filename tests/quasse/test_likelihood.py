"""QuaSSE's likelihood, against closed forms, a plain solver and a published value."""

import cladeflow as cf
import numpy as np
import pytest
from plain import continuous

RATES = {"birth": 0.9, "death": 0.3}
GRID_ERROR = 2e-3


def by_name(tree, values):
    return dict(zip(tree.tip_names, values.tolist(), strict=True))


def constant(**options):
    return cf.QuaSSE("constant", sampling=0.8, **options)


def test_the_published_value(published):
    tree = cf.read_tree(published / "primates-bamm/primates.tre")
    traits = cf.read_traits(published / "primates-bamm/primates_logmass.txt")
    model = cf.QuaSSE(sampling=1, error=0.2)
    x = [0.1, 0.25, 0.5, 2, 0.08, 0.03]
    assert cf.Likelihood(model, tree, traits)(x) == pytest.approx(-837.584, abs=0.0015)
    assert cf.loglik(model.process(x), tree, traits) == pytest.approx(-837.584, abs=0.0015)


@pytest.mark.parametrize("case", ["exact tips", "errors by tip", "unknown tips", "outlier", "other units"])
def test_constant_rates_give_birth_death_times_brownian_motion(small, case):
    tree, values, errors, diffusion = small.tree, small.tip_data.values.copy(), np.full(25, 0.1), 0.3
    allowed = GRID_ERROR
    match case:
        case "exact tips":
            errors[:] = 0
        case "errors by tip":
            errors = np.linspace(0, 0.6, 25)
        case "unknown tips":
            values[::3] = np.nan
        case "outlier":
            # Over 20 standard deviations, which is as far out as real data were seen to go.
            values[4], allowed = values[4] + 8, 0.03
        case "other units":
            values, errors, diffusion = 1e6 + 1e3 * values, 1e3 * errors, 1e6 * diffusion
    process = constant(error=by_name(tree, errors)).process(RATES | {"diffusion": diffusion})
    loglik, means, variances = continuous.brownian(tree, values, errors, diffusion * tree.lengths[:-1])
    loglik += cf.loglik(cf.BirthDeath(sampling=0.8).process(RATES), tree)
    assert cf.loglik(process, tree, by_name(tree, values)) == pytest.approx(loglik, abs=allowed)
    found, scale = cf.history(process, tree, by_name(tree, values)).ancestral_values(), diffusion**0.5
    np.testing.assert_allclose(found["mean"], means, rtol=0, atol=5 * allowed * scale)
    np.testing.assert_allclose(found["sd"] ** 2, variances, rtol=0, atol=5 * allowed * scale**2)


def test_time_pulses_clades_and_fossils_together():
    def extended(model):
        return model.vary("birth", cf.Trend("exponential")).pulse("crisis", 0.7).fossils()

    shared = {
        "birth.intercept": 0.9,
        "birth.slope": 0.1,
        "death": 0.3,
        "survival.crisis": 0.6,
        "fossil_rate": 0.3,
    }
    plain = extended(cf.BirthDeath(sampling=0.8)).process(shared)
    tree = cf.simulate(plain, age=4, size=(25, 40), seed=1).tree
    on_path = continuous.paths(tree)
    top = next(node for node in range(tree.n_tips, tree.n_nodes) if on_path[: tree.n_tips, node].sum() > 6)
    clade = cf.Clade(np.array(tree.tip_names)[on_path[: tree.n_tips, top] > 0].tolist())
    model = (
        extended(constant(error=0.1, drift=True))
        .vary("diffusion", cf.Epochs([1.5]))
        .split({"c": clade}, "drift")
    )
    own = {"diffusion.epoch1": 0.5, "diffusion.epoch2": 0.2, "drift": 0.3, "drift@c": -0.2}
    recent = np.diff(np.minimum([tree.ages[:-1], tree.ages[tree.parents[:-1]]], 1.5), axis=0)[0]
    variances = 0.2 * tree.lengths[:-1] + 0.3 * recent
    shifts = np.where(on_path[:-1, top], -0.2, 0.3) * tree.lengths[:-1]
    random = np.random.default_rng(1)
    values = (on_path @ random.normal(shifts, variances**0.5))[: tree.n_tips] + random.normal(
        0, 0.1, tree.n_tips
    )
    expected = cf.loglik(plain, tree) + continuous.brownian(tree, values, 0.1, variances, shifts)[0]
    assert tree.tip_ages.any()
    assert cf.loglik(model.process(shared | own), tree, by_name(tree, values)) == pytest.approx(
        expected, abs=GRID_ERROR
    )


def test_a_null_is_hidden_classes_times_brownian_motion(model, small):
    tree, rates = small.tree, {"birth[A]": 0.5, "birth[B]": 1.5, "death": 0.2, "hidden_transition": 0.3}
    classes = cf.MiSSE(hidden=2, rates="birth_death", sampling=0.8).process(rates)
    motion = continuous.brownian(tree, small.tip_data.values, 0.25, 0.3 * tree.lengths[:-1])[0]
    found = cf.loglik(model.null().process(rates | {"diffusion": 0.3}), tree, small.traits)
    assert found == pytest.approx(cf.loglik(classes, tree) + motion, abs=GRID_ERROR)
    assert model.null(1).names == ("birth", "death", "diffusion")


def bowl(x, floor=0.1, curvature=0.1):
    return floor + curvature * np.tanh(x) ** 2


@pytest.mark.parametrize(
    ("forms", "x", "birth", "death"),
    [
        (
            ("sigmoid", "humped"),
            [0.5, 1.5, 0.2, 2, 0.1, 0.5, -0.5, 0.7, 0.3, 0.1],
            lambda x: 0.5 + 1 / (1 + np.exp(2 * (0.2 - x))),
            lambda x: 0.1 + 0.4 * np.exp(-((x + 0.5) ** 2) / (2 * 0.7**2)),
        ),
        (
            ("linear", bowl),
            [1, 0.1, 0.1, 0.4, 0.2, -0.15],
            lambda x: 1 + 0.1 * x,
            lambda x: bowl(x, 0.1, 0.4),
        ),
    ],
)
def test_it_converges_to_the_plain_solution(small, forms, x, birth, death):
    values = small.tip_data.values
    expected = continuous.quasse(small.tree, values, 0.25, birth, death, *x[-2:], 0.8, (-8, 9), 192)
    errors = [
        abs(cf.loglik(model.process(x), small.tree, small.traits) - expected)
        for model in (
            cf.QuaSSE(*forms, sampling=0.8, error=0.25, drift=True, step=step)
            for step in (None, 0.3, 0.15, 0.04)
        )
    ]
    assert errors[0] < GRID_ERROR
    assert errors[1] > 4 * errors[2] > 16 * errors[3]


@pytest.mark.parametrize(
    "root",
    [
        None,
        "secsse",
        cf.Root("equal", "stem", stem_age=9),
        cf.Root({0.1: 1}, "herr_als"),
        cf.Root(oldest_age=1.9),
    ],
)
def test_each_root_holds_as_the_grid_is_refined(model, truth, small, root):
    likelihood = cf.Likelihood(model, small.tree, small.traits, root=root)
    finer = likelihood.on(model=likelihood.model.refined(model.vector(truth)))
    assert finer.model.gridding.fine.size > 1.5 * likelihood.model.gridding.fine.size
    assert likelihood(truth) == pytest.approx(finer(truth), abs=0.01)


def test_the_gradient(small):
    cherry = np.flatnonzero(small.tree.parents == small.tree.n_tips)
    clade = cf.Clade([small.tree.tip_names[tip] for tip in cherry])
    model = (
        cf.QuaSSE("humped", "linear", sampling=0.8, error=0.1, drift=True, step=0.2)
        .vary("diffusion", cf.Trend("exponential"))
        .vary("birth[peak]", cf.Epochs([1]))
        .split({"c": clade}, "drift")
        .pulse("crisis", 0.5)
    )
    likelihood = cf.Likelihood(model, small.tree, small.traits)
    given = {"birth[tails]": 0.5, "birth[peak]": 1.2, "birth_midpoint": 0.3, "birth_width": 1, "death": 0.4}
    given |= {"death_slope": 0.02, "diffusion": 0.3, "diffusion.slope": -0.2, "drift": 0, "drift@c": 0.2}
    x = model.vector(given | {"survival.crisis": 0.7})
    differences = [(likelihood(x + step) - likelihood(x - step)) / 2e-4 for step in 1e-4 * np.eye(len(x))]
    assert np.abs(differences).min() > 1e-3
    np.testing.assert_allclose(likelihood.value_and_grad(x)[1], differences, rtol=1e-3, atol=1e-3)


def test_the_gradient_has_mean_zero_over_simulated_trees(truth):
    model, truth = cf.QuaSSE(sampling=0.8, error=0.25, drift=True, step=0.15), truth | {"drift": -0.2}
    root, gradients = cf.Root({0.3: 1}, "herr_als"), []
    for each in cf.simulate_many(model.process(truth), 120, age=3, root_state=0.3, seed=1):
        likelihood = cf.Likelihood(model, each.tree, each.tip_data, root=root, threads=1)
        gradients.append(likelihood.value_and_grad(truth)[1])
    scores = np.mean(gradients, axis=0) / np.std(gradients, axis=0) * len(gradients) ** 0.5
    assert np.abs(scores).max() < 3.3


def test_grids_that_cannot_follow_the_rates_give_a_search_nothing_to_climb(small):
    """A trait that hardly moves has one value on the whole tree, so no slope can do better than none."""
    values = np.random.default_rng(1).normal(0, 0.3, small.tree.n_tips)
    traits = dict(zip(small.tree.tip_names, values, strict=True))
    model = cf.QuaSSE("linear", sampling=0.8, error=0.3, step=0.4).fix({"death": 0.2, "diffusion": 1e-5})
    likelihood = cf.Likelihood(model, small.tree, traits, threads=1)
    level = max(likelihood([birth, 0]) for birth in np.linspace(0.3, 3, 28))
    steep = [np.array([birth, slope], float) for birth in (1, 3, 10) for slope in (-30, -10, -3, 3, 10, 30)]
    assert max(map(likelihood, steep)) < level + 1.5
    for x in steep[2:4]:
        differences = [(likelihood(x + step) - likelihood(x - step)) / 2e-4 for step in 1e-4 * np.eye(2)]
        assert likelihood.value_and_grad(x)[1] == pytest.approx(differences, rel=1e-3, abs=1e-3)
