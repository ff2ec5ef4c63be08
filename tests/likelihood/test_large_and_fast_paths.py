"""The paths that small random trees do not take: each instruction set, many blocks, and one state."""

import cladeflow as cf
import numpy as np
import pytest
from cladeflow import _core
from cladeflow.models.compiler import compile_process
from cladeflow.models.expressions import parameter
from kernel import ONES, gradient_faults, likelihood_of, value_faults
from plain.scenarios import scenario


@pytest.mark.parametrize("instructions", _core.instruction_sets())
@pytest.mark.parametrize("states", [2, 3, 7, 12])
@pytest.mark.parametrize("features", [[], ["cladogenesis", "linear", "pulses", "fossils"]], ids=len)
def test_each_instruction_set(instructions, states, features):
    case = scenario(features, states=states, tips=12, extreme=False)
    (solution,) = case.solve()
    chosen = likelihood_of(case, "equal", "herr_als", instructions=instructions)
    value, gradient = chosen.value_and_gradient(ONES, 1)
    assert value == pytest.approx(solution.loglik("equal", "herr_als"), abs=1e-7)
    np.testing.assert_allclose(chosen.marginals(ONES, 1), solution.marginals("equal", "herr_als"), atol=1e-7)
    fastest = likelihood_of(case, "equal", "herr_als").value_and_gradient(ONES, 1)
    np.testing.assert_allclose(gradient, fastest[1], atol=1e-8)


@pytest.mark.parametrize(
    "feature", ["reveal", "steps", "linear", "trend", "pulses", "polytomies", "one_child"]
)
@pytest.mark.parametrize("seed", range(2))
def test_one_state(feature, seed):
    case = scenario([feature], seed, states=1, tips=40)
    assert value_faults(case) == []
    assert gradient_faults(case, "equal", "madfitz") == []


def ladder(tips):
    parents = np.concatenate([[tips], np.arange(tips, 2 * tips - 1), np.arange(tips + 1, 2 * tips - 1), [-1]])
    return cf.Tree.from_arrays(parents, ages=np.append(np.zeros(tips), np.linspace(0.1, 20, tips - 1)))


@pytest.mark.parametrize("hidden", [1, 2, 5, 9])
@pytest.mark.parametrize("shape", ["simulated", "ladder"])
def test_large_trees_match_the_closed_form(shape, hidden):
    """Hidden classes with equal rates change nothing, so this is plain birth and death."""
    birth, death, sampling, tips = 1.0, 0.6, 0.3, 60_000 // hidden
    single = cf.Process(["a"], birth=[birth], death=[death], sampling=[sampling])
    tree = ladder(tips) if shape == "ladder" else cf.simulate(single, tips=tips, seed=hidden).tree

    def closed_form(birth, death):
        ages = np.append(tree.ages[tips:], tree.root_age)
        decay, net = np.exp((death - birth) * ages), birth - death
        lineages = sampling * decay * (net / (sampling * birth + (net - sampling * birth) * decay)) ** 2
        return np.log(lineages).sum() + (tips - 1) * np.log(birth)

    def process(birth=1.0, death=0.5):
        same, mixing = np.ones(hidden), 0.1 + np.arange(hidden**2).reshape(hidden, hidden) / hidden**3
        names = list("abcdefghi"[:hidden])
        return cf.Process(
            names,
            observed=["any"] * hidden,
            birth=[birth] * hidden,
            death=[death] * hidden,
            transitions=mixing,
            sampling=sampling * same,
        )

    likelihood = cf.Likelihood(cf.Custom(process), tree, root=cf.Root("equal", "none"))
    value, gradient = likelihood.value_and_grad({"birth": birth, "death": death})
    assert value == pytest.approx(closed_form(birth, death), abs=1e-6, rel=1e-10)
    step = 1e-30j
    slopes = np.imag([closed_form(birth + step, death), closed_form(birth, death + step)]) / step.imag
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-3)


@pytest.mark.parametrize("rate", [1e6, 1e300])
@pytest.mark.parametrize("kind", ["birth", "death", "transitions"])
def test_rates_past_the_limit_are_refused(kind, rate):
    rates = {"birth": np.ones(2), "death": np.ones(2), "transitions": np.ones((2, 2))}
    rates[kind] = rate * rates[kind]
    with pytest.raises(cf.InputError, match="past the limit of 200000"):
        cf.loglik(cf.Process(["a", "b"], observed=["any"] * 2, **rates), ladder(5))


@pytest.mark.parametrize("states", [2, 3, 6])
@pytest.mark.parametrize("features", [["cladogenesis"], ["steps", "pulses", "clades", "one_child"]], ids=len)
def test_trees_that_fill_batches_and_have_a_matrix_for_each_pair_of_cells(states, features):
    case = scenario(features, states=states, tips=300 * states, extreme=False)
    (solution,) = case.solve()
    likelihood = likelihood_of(case, "equal", "none")
    assert likelihood.value(ONES, 1) == pytest.approx(solution.loglik("equal", "none"), abs=1e-6, rel=0)
    np.testing.assert_allclose(likelihood.marginals(ONES, 1), solution.marginals("equal", "none"), atol=1e-7)
    assert gradient_faults(case, "equal", "none") == []


@pytest.mark.parametrize("counts", [(400, 0), (400, 380), (380, 400), (400, 400)])
def test_a_state_that_underflows_counts_only_if_it_comes_back(counts):
    """Without transitions each state has a closed form. Each genus favours one by some 1e400."""
    births, shown, tips = np.array([1.0, 1.5]), np.array([[1, 0.1], [0.1, 1]]), sum(counts) + 1
    genus = np.repeat([0, 1], [counts[0], counts[1] + 1])
    tree = cf.Tree.from_arrays([*(tips + genus), tips + 2, tips + 2, -1], ages=[*np.zeros(tips), 1, 1, 2])
    formula = compile_process(
        cf.Process(["a", "b"], birth=[parameter("a"), parameter("b")], death=0, sampling=1), ["a", "b"]
    )
    likelihood = _core.Likelihood(
        formula,
        tree.parents,
        tree.ages,
        tips,
        genus,
        shown,
        [False] * 2,
        root_weights="equal",
        condition="none",
    )
    by_state = (tips - 1) * np.log(births) - births * (tips + 2) + np.log(shown[genus]).sum(axis=0)
    expected = np.logaddexp(*by_state)
    value, gradient = likelihood.value_and_gradient(births, 1)
    assert value == pytest.approx(expected + np.log(0.5), abs=1e-6, rel=0)
    slopes = np.exp(by_state - expected) * ((tips - 1) / births - (tips + 2))
    np.testing.assert_allclose(gradient, slopes, atol=1e-5)


@pytest.mark.parametrize("states", [2, 9])
def test_edges_along_which_the_whole_vector_underflows(states):
    """With one birth rate and no death, the tree and the trait are independent."""
    birth, rate, root = 2000.0, 0.1, cf.Root("equal", "none")
    tree, traits = cf.Tree.from_newick("(a:1,b:1);"), {"a": "0", "b": "1"}
    process = cf.Process(list(map(str, range(states))), birth=[birth] * states, death=0, transitions=rate)
    decay = np.exp(-states * rate)
    chances = (1 - decay) / states + decay * np.eye(states)
    joint = chances[0] * chances[1] / states
    expected = np.log(birth * joint.sum()) - 2 * birth
    assert cf.loglik(process, tree, traits, root=root) == pytest.approx(expected, abs=1e-6, rel=0)
    found = cf.ancestral_states(process, tree, traits, root=root).to_numpy()
    np.testing.assert_allclose(found, [*np.eye(states)[:2], joint / joint.sum()], atol=1e-7)


def test_negligible_entries_change_nothing_where_jumps_start_from_a_rate_of_0():
    states, tree = list(map(str, range(12))), cf.Tree.from_newick("((a:0.5,b:0.5):1,c:1.5);")
    rate = cf.Linear([0, 0.3, 2], [0.0, 0.0, 3.0])
    splits = [(state, state, states[min(place + 1, 11)], rate) for place, state in enumerate(states)]
    process = cf.Process(states, cladogenesis=splits, death=0.3, transitions=0.01, sampling=0.6)
    data = (process.formula, tree.parents, tree.ages, 3, np.array([4, 5, 6]), np.eye(12), [False] * 12)
    exact, quick = (_core.Likelihood(*data, negligible=share).value([], 1) for share in (0, 1e-30))
    assert quick == pytest.approx(exact, abs=1e-6, rel=0)
