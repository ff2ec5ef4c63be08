"""The draws against posteriors that are known, and against the simulator."""

import cladeflow as cf
import numpy as np
import pytest
from calibration import p_value, ranks
from cladeflow.data import TipData
from scipy import stats


def agrees(draws, cdf):
    return stats.kstest(np.asarray(draws)[::4], cdf).pvalue > 0.001


def test_pure_birth_has_the_conjugate_posterior(simulation):
    tree, model = simulation.tree, cf.BirthDeath(sampling=1).fix({"death": 0})
    posterior = cf.sample(model, tree, priors={"birth": "gamma(3, 0.5)"}, seed=1)
    exact = stats.gamma(3 + tree.n_tips - 2, scale=1 / (6 + tree.lengths[:-1].sum()))
    assert posterior.converged and agrees(posterior.draws["birth"], exact.cdf)
    np.testing.assert_allclose(posterior.intervals().loc["birth"], exact.ppf([0.5, 0.025, 0.975]), rtol=0.03)


def test_a_bent_ridge_matches_its_integral_on_a_grid(simulation):
    priors = {"birth": cf.Prior.uniform(0, 8), "death": cf.Prior.exponential(2)}
    posterior = cf.sample(cf.BirthDeath(sampling=0.5), simulation.tree, priors=priors, seed=1)
    edges = np.linspace(0, 8, 61)
    grid = (edges[1:] + edges[:-1]) / 2
    logs = np.array([[posterior.likelihood([birth, death]) - death / 2 for death in grid] for birth in grid])
    mass = np.exp(logs - logs.max())
    for axis, name in enumerate(["death", "birth"]):
        below = np.append(0, mass.sum(axis).cumsum() / mass.sum())
        assert agrees(posterior.draws[name], lambda x, below=below: np.interp(x, edges, below))


def test_without_data_each_family_of_priors_is_drawn():
    tree = cf.Tree.from_newick("(a:1,b:1);")
    model = cf.Mk(["x", "y", "z"]).bound({"transition[z->x]": (0.5, 2)})
    expected = {
        "lognormal(0.3, 0.7)": stats.lognorm(0.7, scale=0.3),
        "exponential(mean=0.4)": stats.expon(scale=0.4),
        "gamma(mean=1, shape=0.7)": stats.gamma(0.7, scale=1 / 0.7),
        "beta(2, 0.8)": stats.beta(2, 0.8),
        "normal(1, 0.6)": stats.truncnorm(-0.5 / 0.6, 1 / 0.6, 1, 0.6),
        "uniform(-1, 3)": stats.uniform(0, 3),
    }
    unknown = TipData.from_codes(np.full(2, -1), model.labels)
    posterior = cf.sample(model, tree, unknown, priors=dict(zip(model.names, expected, strict=True)), seed=1)
    for name, distribution in zip(model.names, expected.values(), strict=True):
        prior, levels = posterior.priors[name], [0.01, 0.4, 0.9]
        assert agrees(posterior.draws[name], distribution.cdf), name
        np.testing.assert_allclose(prior.quantile(levels), distribution.ppf(levels))
        np.testing.assert_allclose(
            prior.density(prior.quantile(0.3)), distribution.pdf(distribution.ppf(0.3))
        )
    assert "mostly the prior" in posterior.notes[0]


def test_the_time_unit_changes_only_the_scale(simulation):
    tree, model = simulation.tree, cf.BirthDeath(sampling=1)
    stretched = cf.Tree.from_arrays(tree.parents, ages=tree.ages * 1e6)
    first, second = (cf.sample(model, each, chains=2, seed=1).summary() for each in (tree, stretched))
    np.testing.assert_allclose(second["prior_upper"] * 1e6, first["prior_upper"])
    np.testing.assert_allclose(second["upper"] * 1e6, first["upper"], rtol=0.1)


@pytest.mark.parametrize(("priors", "ordered"), [({}, True), ({"turnover[A]": "uniform(1, 3)"}, False)])
@pytest.mark.filterwarnings("ignore::cladeflow.ConvergenceWarning")
def test_hidden_classes_are_put_in_order_unless_priors_tell_them_apart(simulation, priors, ordered):
    model = cf.MiSSE(hidden=2, sampling=1)
    posterior = cf.sample(model, simulation.tree, priors=priors, chains=1, max_steps=1, warmup=100, seed=1)
    assert (posterior.values("turnover[B] - turnover[A]") > 0).all() == ordered
    assert ordered or posterior.draws["turnover[A]"].between(1, 3).all()
    recomputed = [posterior.likelihood(draw) for draw in posterior.draws.to_numpy()]
    np.testing.assert_allclose(recomputed, posterior.statistics["loglik"], atol=1e-6, rtol=0)


def test_calibration():
    model = cf.BiSSE(["a", "b"], sampling=0.8).tie("death[*]").tie("transition[*]")
    found = ranks(model, 40, age=2.5, sizes=(4, 40), chains=1, max_steps=1, warmup=50)
    assert min(map(p_value, found.values())) > 0.01 / len(found)
