"""Inputs unlike those that the other benchmarks use. Each is a tree, traits, a model and its parameters."""

from typing import Any, NamedTuple

import cladeflow as cf
import numpy as np

STATES = ["a", "b"]
RATES = {"birth[a]": 0.2, "birth[b]": 0.3, "death": 0.1, "transition": 0.03}


class Case(NamedTuple):
    tree: cf.Tree
    traits: Any
    model: cf.Model
    params: dict[str, float]


def _simulated(model, params, tips):
    simulation = cf.simulate(model.process(params), tips=tips, seed=1)
    return Case(simulation.tree, simulation.traits, model, params)


def _with_a_neutral_trait(tree):
    traits = cf.simulate(cf.Process(STATES, transitions=0.03), tree, seed=1).traits
    return Case(tree, traits, cf.BiSSE(STATES, sampling=0.5), RATES)


def ordinary(tips):
    return _simulated(cf.BiSSE(STATES, sampling=0.5), RATES, tips)


def ladder(tips):
    """Every split has a tip for a daughter."""
    splits = np.arange(tips, 2 * tips - 1)
    ages = np.sort(np.random.default_rng(1).uniform(0, 30, tips - 1))
    parents = np.concatenate([[tips], splits, splits[1:], [-1]])
    return _with_a_neutral_trait(cf.Tree.from_arrays(parents, ages=np.append(np.zeros(tips), ages)))


def stars(tips):
    """A root with ten unresolved genera, the largest of which has about a third of the tips."""
    shares = np.cumsum(1 / np.arange(1, 11))
    genera = np.searchsorted(shares / shares[-1], (np.arange(tips) + 0.5) / tips)
    parents = np.concatenate([tips + genera, np.full(10, tips + 10), [-1]])
    ages = np.concatenate([np.zeros(tips), np.linspace(20, 2, 10), [30]])
    return _with_a_neutral_trait(cf.Tree.from_arrays(parents, ages=ages))


def old(tips):
    """Lineages turn over about a hundred times between the root and the tips."""
    params = {"birth[a]": 1.0, "birth[b]": 1.2, "death[a]": 0.95, "death[b]": 1.15, "transition": 0.05}
    return _simulated(cf.BiSSE(STATES, sampling=0.5), params, tips)


def unknown(tips):
    """Nine tips in ten have no state."""
    return _simulated(cf.BiSSE(STATES, sampling=0.5, reveal=0.1), RATES, tips)


def hidden(tips):
    """Six hidden classes, so twelve states."""
    births = {f"birth[*/{name}]": 0.1 + 0.05 * rank for rank, name in enumerate("ABCDEF")}
    params = births | {"death": 0.1, "transition": 0.03, "hidden_transition": 0.01}
    return _simulated(cf.CID(STATES, hidden=6, sampling=0.5).tie("death[*/*]"), params, tips)


SHAPES = {shape.__name__: shape for shape in (ladder, stars, old, unknown, hidden)}
