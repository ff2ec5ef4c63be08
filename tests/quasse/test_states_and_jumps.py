"""QuaSSE beside a discrete trait, and with jumps at speciation."""

import json

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from cladeflow.search.fences import fences_of
from commands import run
from plain import continuous

GRID_ERROR = 3e-3
TWO_TRAITS = {"x": ["0", "1"], "y": ["0", "1"]}
BOTH = {
    "birth[a]": 0.8,
    "birth[b]": 1.3,
    "birth_slope": 0.2,
    "death[a]": 0.1,
    "death[b]": 0.3,
    "diffusion": 0.2,
    "transition[a->b]": 0.3,
    "transition[b->a]": 0.5,
}


def table(tree, values, states):
    return pd.DataFrame({"size": values, "habit": states}, tree.tip_names)


@pytest.fixture(scope="module")
def both():
    return cf.QuaSSE("linear", states=["a", "b"], sampling={"a": 0.9, "b": 0.6}, error=0.25)


@pytest.fixture(scope="module")
def grown(both):
    return cf.simulate(both.process(BOTH), tips=30, seed=1)


@pytest.mark.parametrize(
    ("name", "states", "options"),
    [
        ("HiSSE", ["a", "b"], {"hidden": 2, "dual": True, "reveal": {"a": 0.9, "b": 0.6}}),
        ("MuSSE", TWO_TRAITS, {"effects": "main", "transitions": "independent"}),
        ("GeoSSE", ["A", "B"], {}),
    ],
)
def test_level_curves_give_the_discrete_model_times_brownian_motion(small, name, states, options):
    def extended(model):
        return model.miscoding().pulse("shock", 1, transition="equal", survival=True, depends="observed")

    tree, random, values = small.tree, np.random.default_rng(1), small.tip_data.values.copy()
    alone = extended(getattr(cf, name)(states, sampling=0.8, **options))
    discrete = name.replace("HiSSE", "MuSSE")
    model = extended(
        cf.QuaSSE(
            "constant", states=states, discrete=discrete, sampling=0.8, error=0.25, step=0.15, **options
        )
    )
    shown = [None, "|".join(alone.labels[:2]), *random.choice(alone.labels, 23).tolist()]
    values[[0, 5]] = np.nan
    x = {
        each: random.uniform(*(0.7, 0.9) if each[:5] in ("birth", "survi") else (0.1, 0.15))
        for each in alone.names
    }
    given = alone.process(x), tree, dict(zip(tree.tip_names, shown, strict=True))
    joint = model.process(x | {"diffusion": 0.3}), tree, table(tree, values, shown)
    loglik, means, _ = continuous.brownian(tree, values, 0.25, 0.3 * tree.lengths[:-1])
    assert cf.loglik(*joint) == pytest.approx(cf.loglik(*given) + loglik, abs=GRID_ERROR)
    history, expected = cf.history(*joint), cf.history(*given)
    np.testing.assert_allclose(history.ancestral_values()["mean"], means, atol=0.01)
    pd.testing.assert_frame_equal(history.ancestral_states(), expected.ancestral_states(), atol=1e-4)


@pytest.mark.parametrize(("diffusion", "jump"), [(0.2, 0.004), (0, 0.4)])
def test_jumps_give_the_plain_solution(small, truth, diffusion, jump):
    def birth(x):
        return 0.5 + 1 / (1 + np.exp(2 * (0.2 - x)))

    given = small.tip_data.values, 0.25, birth, lambda _: 0.2, diffusion, 0, 0.8, (-6, 7), 128
    expected = continuous.quasse(small.tree, *given, jump=jump)
    model, x = (
        cf.QuaSSE(sampling=0.8, error=0.25, jumps=True),
        {"diffusion": diffusion, "jump_variance": jump},
    )
    assert cf.loglik(model.process(truth | x), small.tree, small.traits) == pytest.approx(expected, abs=0.01)


def test_curves_by_state_with_both_changing_at_speciation_give_the_plain_solution(grown):
    options = {"discrete": "ClaSSE", "events": [("a", "a", "b")], "jumps": True, "drift": True}
    model = cf.QuaSSE("linear", states=["a", "b"], sampling={"a": 0.9, "b": 0.6}, error=0.25, **options)
    x = BOTH | {"birth_slope": 0.1, "daughters": 0.3, "jump_variance": 0.1, "drift": 0.1}
    data = grown.tip_data
    expected = continuous.quasse(
        *(grown.tree, data.values, 0.25),
        *(lambda x: np.array([[0.8], [1.3]]) + 0.1 * x, lambda _: np.array([[0.1], [0.3]])),
        *(0.2, 0.1, [0.9, 0.6], (-6, 7), 112),
        jump=0.1,
        weights=np.eye(2)[data.states.kinds],
        transitions=np.array([[-0.3, 0.3], [0.5, -0.5]]),
        daughters=np.array([[[0.7, 0.3], [0, 0]], [[0, 0], [0, 1]]]),
    )
    assert cf.loglik(model.process(x), grown.tree, grown.traits) == pytest.approx(expected, abs=GRID_ERROR)


def test_jumps_of_no_variance_change_nothing_and_have_a_slope(model, truth, small):
    jumping = cf.QuaSSE(sampling=0.8, error=0.25, jumps=True, step=0.15)
    likelihood, x = cf.Likelihood(jumping, small.tree, small.traits), truth | {"jump_variance": 0}
    value, gradient = likelihood.value_and_grad(x)
    assert value == pytest.approx(cf.loglik(model.process(truth), small.tree, small.traits), abs=GRID_ERROR)
    assert gradient[-1] == pytest.approx((likelihood(x | {"jump_variance": 1e-5}) - value) / 1e-5, rel=0.01)
    assert model.names in [each.names for each in jumping.simpler()]


def test_a_likelihood_leaves_room_for_jumps_well_above_the_estimate():
    model = cf.QuaSSE("constant", sampling=0.8, error=0.3, jumps=True, step=0.15)
    sim = cf.simulate(model.process([1, 0.2, 0.05, 0.2]), tips=40, seed=1)
    x, given = [1, 0.2, 0.05, 0.6], (sim.tip_data.values, 0.3, lambda _: 1, lambda _: 0.2, 0.05, 0, 0.8)
    expected = continuous.quasse(sim.tree, *given, (-8, 8), 128, jump=0.6)
    assert cf.Likelihood(model, sim.tree, sim.traits)(x) == pytest.approx(expected, abs=0.01)


def test_a_fit_with_jumps_keeps_to_few_starts(small):
    model = cf.QuaSSE("constant", sampling=0.8, error=0.25, jumps=True, step=0.5)
    fit = cf.fit(model, small.tree, small.traits, seed=1, threads=1)
    assert fit.at_bound
    assert fit.starts == 8


@pytest.mark.parametrize("step", [0.3, None])
def test_a_grid_at_the_limit_is_checked_against_a_coarser_one(both, grown, monkeypatch, step):
    model = both.with_family(step=step).fix(dict(list(BOTH.items())[1:]))
    exact = cf.Likelihood(model.with_family(step=0.05), grown.tree, grown.traits)
    grid = cf.Likelihood(model.with_family(step=0.3), grown.tree, grown.traits).model.gridding.fine
    monkeypatch.setattr("cladeflow.models.grids.MAX_STATES", 2 * grid.size)
    fit = cf.fit(model, grown.tree, grown.traits, starts=1, seed=1)
    assert fit.model.gridding.fine.size == grid.size
    assert 0 < abs(fit.loglik - exact(fit.x)) < fit.model.family.grid_error < 1


def test_the_gradient_has_mean_zero_over_simulated_trees():
    options = {"discrete": "BiSSEness", "jumps": True, "reveal": [0.9, 0.7], "error": 0.6, "step": 0.45}
    model = cf.QuaSSE("linear", states=["a", "b"], sampling=[0.9, 0.6], **options).miscoding()
    truth = BOTH | {
        "jump_variance": 0.2,
        "change": 0.3,
        "asymmetry": 0.6,
        "miscoding": 0.1,
        "diffusion": 0.05,
    }
    root, gradients = cf.Root({"0.3/b": 1}, "herr_als"), []
    for each in cf.simulate_many(model.process(truth), 16, age=3.5, root_state="0.3/b", seed=1, threads=1):
        likelihood = cf.Likelihood(model, each.tree, each.tip_data, root=root, threads=1)
        gradients.append(likelihood.value_and_grad(truth)[1])
    scores = np.mean(gradients, axis=0) / np.std(gradients, axis=0, ddof=1) * len(gradients) ** 0.5
    assert np.abs(scores).max() < 4


def test_one_daughter_jumps_at_each_simulated_split():
    model = cf.QuaSSE("constant", sampling=1, jumps=True)
    sim = cf.simulate(model.process([1, 0, 0, 0.5]), tips=2000, seed=1)
    parents = sim.tree.parents[:-1]
    changes = (sim.node_values[:-1] - sim.node_values[parents])[np.argsort(parents)].reshape(-1, 2)
    assert np.abs(changes).min(axis=1).max() < 0.15
    assert np.var(changes.sum(axis=1)) == pytest.approx(0.5, rel=0.1)


def test_simulated_events_are_counted_by_discrete_state(grown):
    counts = grown.events.set_index(["event", "state"])["in_tree"]
    splits, states = grown.node_states[grown.tree.n_tips :].value_counts(), grown.node_states.to_numpy()
    assert counts["speciation"].to_dict() == splits.to_dict()
    gains = (states[:-1] == "b").sum() - (states[grown.tree.parents[:-1]] == "b").sum()
    assert counts["transition", "a"] - counts["transition", "b"] == gains


def test_the_null_frees_the_rates_of_both_traits(both, grown):
    assert both.null(1).names == ("birth", "death", "diffusion", "transition[a->b]", "transition[b->a]")
    assert "birth[B]" in both.null().names
    by_class = cf.QuaSSE(states=["a", "b"], hidden=2, depends={"birth": "hidden"}, sampling=1).names
    assert {"birth[high/B]", "death[b/A]"} < set(by_class)
    free = cf.QuaSSE(hidden=2, hidden_transitions="free", depends={"death": "neither"}, sampling=1).names
    assert {"death", "hidden_transition[B->A]"} < set(free)
    rates = both.process(BOTH).rates([1])
    assert rates.iloc[0].to_dict() == pytest.approx(
        {"birth[a]": 1, "death[a]": 0.1, "birth[b]": 1.5, "death[b]": 0.3}
    )
    counted = cf.QuaSSE(states=["a", "b"], sampling=cf.Richness({"a": 40, "b": 50}))
    counts = grown.tip_data.states.counts
    placed = cf.Likelihood(counted, grown.tree, grown.traits).model
    assert placed.sampling == pytest.approx((counts["a"] / 40, counts["b"] / 50))


def test_a_search_keeps_sums_of_main_effects_above_zero():
    model = cf.QuaSSE(states=TWO_TRAITS, effects="main", sampling=1)
    rows = [dict(zip(model.names, row[1:], strict=True)) for row in fences_of(model, 1)]
    sums = [{name: weight for name, weight in row.items() if weight} for row in rows]
    assert {"birth[00,low]": -1, "birth[01,low]": 1, "birth[10,low]": 1} in sums


def test_columns_from_a_file_and_on_the_command_line(both, grown, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = grown.tip_data.values.copy()
    values[0] = 1  # Recoding the state 1 must leave it alone.
    frame = table(grown.tree, values, grown.tip_data.states.kinds)
    frame.assign(sd=0.25)[["habit", "sd", "size"]].to_csv("traits.csv")
    grown.tree.write("tree.nwk")
    named = frame.assign(habit=grown.tip_states)
    model = cf.QuaSSE(
        "constant", states=["a", "b"], sampling=both.sampling, error=0.25, step=0.3, transitions="equal"
    )
    fit = cf.fit(model, grown.tree, named, starts=1, seed=1)
    words = "fit tree.nwk traits.csv --model quasse --birth constant --step 0.3 --error sd"
    words += " --sampling a=0.9,b=0.6 --seed 1 --transitions equal"
    words += " --recode a=0 --recode b=1 --starts 1 --intervals wald --json"
    printed = json.loads(run(f"{words} --column size --column habit").stdout)
    assert printed["loglik"] == pytest.approx(fit.loglik, abs=1e-3)
    assert "first column is the continuous" in run(f"{words} --column habit --column size", status=2).stderr
    assert {"trait.mean", "p.a", "p.b"} < set(cf.history(fit).table())


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda *_: cf.QuaSSE(sampling=1, discrete="GeoSSE"), "Give states="),
        (lambda *_: cf.QuaSSE(sampling=1, states=["a", "b"], rates="turnover"), "takes no rates"),
        (lambda *_: cf.QuaSSE(sampling=1, states=range(40), transitions="ordered"), "limit is 32"),
        (lambda *_: cf.QuaSSE(sampling=1, jumps=0.1), "jump_variance"),
        (
            lambda _, sim: cf.fit(
                cf.QuaSSE(sampling=1, states=[*"abcde"], discrete="ClaSSE", jumps=True), sim.tree, sim.traits
            ),
            "kinds of speciation",
        ),
        (lambda model, sim: cf.fit(model, sim.tree, sim.traits.select("value")), "a column for each"),
        (lambda model, sim: cf.fit(model, sim.tree, sim.traits, root=cf.Root({"c": 1})), "one of a, b"),
        (
            lambda *_: cf.simulate(
                cf.QuaSSE("constant", sampling=1, states=[0, 1]).process([1] * 7), age=1, root_state=0
            ),
            "a value or a state",
        ),
        (
            lambda *_: cf.fit(
                cf.QuaSSE(sampling=1, jumps=True),
                cf.Tree.from_newick("(a:1,b:1,c:1);"),
                {"a": 1, "b": 2, "c": 4},
            ),
            "resolve_polytomies",
        ),
    ],
)
def test_refusals_give_the_reason(both, grown, action, message):
    with pytest.raises(cf.InputError, match=message):
        action(both, grown)
