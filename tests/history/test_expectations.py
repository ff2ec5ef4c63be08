"""Expected times and counts against the plain solver, and maps against both, feature by feature."""

from dataclasses import replace

import numpy as np
import pytest
from cladeflow import _core
from kernel import ONES, likelihood_of
from plain import Data
from plain.equations import Equations
from plain.scenarios import FEATURES, scenario

MIXTURES = [
    ("cladogenesis", "hidden", "pulses", "linear"),
    ("cladogenesis", "ancestors", "clades", "zero_lengths"),
    ("polytomies", "fossils", "trend", "oldest_age"),
    ("mk", "pulses", "steps", "one_child"),
]
MAPS = 2000


def history_of(case):
    likelihood = likelihood_of(case, "given", "none")
    return likelihood, _core.History(likelihood, case.data.parents.astype(np.int32), case.data.ages)


def possible(features, **options):
    cases = (scenario(features, seed, **options) for seed in range(20))
    return next(case for case in cases if np.isfinite(history_of(case)[0].value(ONES, 1)))


def structured(pattern, states=12):
    """More states than a dense matrix is used for."""
    case = possible(("hidden", "pulses"), states=states, tips=6, extreme=False)
    row, column = np.indices((states, states))
    rates = {
        "rank one": (row != column) * np.linspace(0.02, 0.2, states),
        "bands": (column == row + 1) * (1.5 + row / 7) + (column == row - 2) * 0.9,
        "dense": (row != column) * (0.03 + row * column / 400),
    }
    # Scenarios keep only equal numbers equal, and that is the structure which the core looks for.
    return replace(case, processes=[case.processes[0] | {"transitions": rates[pattern]}])


def lengths_of(case):
    origin = case.oldest_age or case.data.ages[-1]
    return (np.minimum(case.data.ages[case.data.parents], origin) - case.data.ages).clip(0)


def check_against_plain(case, monkeypatch):
    """Tilting the entries of A tilts each history by its times and its counts, so a slope is their mean."""
    states = len(case.given_weights)
    history = history_of(case)[1]
    found = history.expected(ONES, 1)
    moves = np.zeros((states, states))
    for (kind, state, to, _), count in zip(history.events(), history.counts(ONES, 1), strict=True):
        moves[state, to] += count * (kind in ("transition", "unseen speciation") and state != to)
    per_time, per_move = np.random.default_rng(1).uniform(0, 1, (2, states, states))
    per_time, per_move = np.diag(per_time[0]), per_move * (1 - np.eye(states))
    matrix = Equations.matrix

    def tilted(step):
        def tilt(*arguments):
            return matrix(*arguments) * np.exp(step * per_move) + step * per_time

        monkeypatch.setattr(Equations, "matrix", tilt)
        return sum(part.loglik(case.given_weights, "none", bool(case.oldest_age)) for part in case.solve())

    expected = (tilted(2e-5) - tilted(-2e-5)) / 4e-5
    times = lengths_of(case) @ found["shares"]
    assert times @ np.diag(per_time) + (moves * per_move).sum() == pytest.approx(expected, rel=2e-6)


def check_maps(case):
    likelihood, history = history_of(case)
    maps, found = history.maps(ONES, 1, 0, MAPS, 1), history.expected(ONES, 1, by_branch=True)
    events, (nodes, states) = history.events(), found["shares"].shape
    counted = found["shares"].any(axis=1)
    assert history.counts(ONES, 1) == pytest.approx(found["counts"].sum(axis=0), rel=1e-5, abs=1e-7)

    def close(means, expected, variance):
        return np.all(abs(means - expected) <= 5 * np.sqrt(variance / MAPS) + 4 / MAPS)

    marginals = likelihood.marginals(ONES, 1)[counted].clip(0, 1)
    frequencies = (maps["states"][:, counted, None] == np.arange(states)).mean(axis=0)
    assert close(frequencies, marginals, marginals * (1 - marginals))
    assert np.all(marginals[np.arange(len(marginals)), maps["states"][:, counted]] > 0)

    number = np.repeat(np.arange(MAPS), maps["sizes"])
    before = np.array([event[1] for event in events])[maps["event"]]
    at_split = np.array([event[0] == "speciation" for event in events])
    for event, (kind, state, to, other) in enumerate(events):
        changes = (to != state) + (kind == "speciation" and other != state)
        counts = np.bincount(number[maps["event"] == event], minlength=MAPS)
        expected = changes * found["counts"][:, event].sum()
        assert close(counts.mean(), expected, max(counts.var(), min(expected, 0.1))), events[event]

    along, by_branch = ~at_split[maps["event"]], np.zeros((MAPS, nodes))
    np.add.at(by_branch, (number[along], maps["node"][along]), 1)
    expected, chance = found["branches"][:, 10:12].T
    assert close(by_branch.mean(axis=0), expected, np.maximum(by_branch.var(axis=0), chance * (1 - chance)))
    assert close((by_branch > 0).mean(axis=0), chance, chance * (1 - chance))
    assert (chance + found["branches"][:, 12])[counted] == pytest.approx(1, abs=1e-6)

    lengths = lengths_of(case)
    above = (case.data.ages + lengths)[maps["node"]] - maps["age"]
    assert np.all((above >= -1e-15) & (maps["age"] >= case.data.ages[maps["node"]]))
    times = np.einsum("mns,n->ms", maps["states"][:, :, None] == np.arange(states), lengths)
    np.add.at(times, (number, before), above)
    np.subtract.at(times, (number, maps["to"]), above)
    assert close(times.mean(axis=0), lengths @ found["shares"], times.var(axis=0))


@pytest.mark.parametrize("features", [(), *MIXTURES], ids="+".join)
def test_times_and_counts_match_the_plain_solver(features, monkeypatch):
    check_against_plain(possible(features, tips=6, extreme=False), monkeypatch)


@pytest.mark.parametrize("pattern", ["rank one", "bands", "dense"])
def test_many_states(pattern, monkeypatch):
    check_maps(structured(pattern))
    check_against_plain(structured(pattern), monkeypatch)


@pytest.mark.parametrize("features", MIXTURES, ids="+".join)
def test_maps_match_marginals_times_and_counts(features):
    check_maps(possible(features, tips=7, extreme=False))


@pytest.mark.parametrize("features", [*((name,) for name in FEATURES), *MIXTURES], ids="+".join)
def test_maps_under_extreme_rates(features):
    check_maps(possible(features))


def test_maps_where_polytomies_make_the_unlikely_states_underflow():
    case, size = possible((), states=3, tips=4, extreme=False), 200
    case.processes[0]["transitions"] = 0.02 * (1 - np.eye(3))
    genus, shown = np.repeat([0, 1], size), np.eye(3)[np.repeat([0, 2, 1], [size - 2, 2, size])]
    parents = np.array([*(2 * size + genus), 2 * size + 2, 2 * size + 2, -1])
    ages = np.array([*np.zeros(2 * size), 0.3, 0.4, 1])
    data = Data(parents, ages, shown, np.zeros(2 * size, bool), np.zeros(len(ages), int), True)
    check_maps(replace(case, data=data, records=shown))


def test_threads_change_no_digit():
    history = history_of(possible(MIXTURES[0], tips=300, extreme=False))[1]
    for work in (
        lambda n: history.maps(ONES, 1, 0, 4, n),
        lambda n: history.expected(ONES, n, by_branch=True),
        lambda n: history.counts(ONES, n),
    ):
        np.testing.assert_equal(work(1), work(3))
