import numpy as np
import pytest
from cladeflow.runtime.chains import ConvergenceWarning, Draws, ess_and_rhat, run_chains
from scipy.signal import lfilter


def autoregress(memory, leg):
    if leg.state == "broken":
        raise ValueError("no such state")
    noise = np.random.default_rng(leg.seed).normal(size=leg.draws * leg.spacing)
    path = lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, zi=[memory * leg.state])[0]
    return float(path[-1]), Draws({"x": path[leg.spacing - 1 :: leg.spacing]})


def run(states, memory, **options):
    settings = {"monitored": ["x"], "seed": 1, "ess": 400, "max_steps": 10**6, "burn_in": 0.25} | options
    return run_chains(autoregress, states, shared=memory, **settings)


def test_a_slow_chain_runs_on_and_is_thinned():
    chains = run([-30.0, 0.0, 30.0], 0.995)
    assert chains.converged and chains.steps > 400 * 400
    assert len(chains.draws[0]) < 2000
    assert chains.stacked("x").std() == pytest.approx(1, abs=0.15)


def test_chains_that_disagree_warn_at_the_limit():
    with pytest.warns(ConvergenceWarning, match="NOT CONVERGED"):
        assert not run([-30.0, 30.0], 0.99999, max_steps=3000).converged


def test_a_lost_chain_costs_the_others_nothing():
    chains = run([0.0, "broken", 0.0], 0.1)
    assert len(chains.draws) == 2 and "Chain 1 was lost: ValueError" in chains.verdict()


def test_diagnostics_cope_with_one_chain_constants_and_two_levels():
    random = np.random.default_rng(1)
    assert ess_and_rhat(np.zeros((2, 100))) == (200, 1)
    assert ess_and_rhat(np.arange(101.0)[None])[1] > 1.5
    assert ess_and_rhat(random.permutation(np.arange(2000) % 2).reshape(2, -1))[1] < 1.01
