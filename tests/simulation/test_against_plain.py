"""Both samplers against the plain simulator, feature by feature."""

import random

import cladeflow as cf
import numpy as np
import pytest
from plain.simulator import Simulator
from plain.summaries import summary, z_scores

BISSE = {"states": ["0", "1"], "birth": [1, 2], "death": [0.5, 1], "transitions": [[0, 1], [2, 0]]}
RANGES = {
    "states": ["A", "B", "A+B"],
    "cladogenesis": [
        ("A", "A", "A", 1.2),
        ("B", "B", "B", 0.7),
        ("A", "B", "B", 0.4),
        ("A+B", "A+B", "A", 1.0),
        ("A+B", "A", "B", 1.5),
    ],
    "death": [0.9, 0.3, 0],
    "transitions": [[0, 0, 0.8], [0, 0, 0.3], [0.3, 0.9, 0]],
    "sampling": [0.3, 0.9, 0.6],
}
TIME = {
    "birth": {"shape": "linear", "ages": [0, 1, 2], "values": [[0, 2.5], [2, 0.5], [1, 1]]},
    "death": {"shape": "step", "ages": [0, 0.7], "values": [[0.9, 0], [0.1, 0.6]]},
}
FOSSILS = {"fossil_rate": [0.8, 0.2], "removal": [0.2, 0.9]}
PULSE = {"age": 0.6, "survival": [0.3, 0.9], "transition": [[0.5, 0.5], [0.8, 0.2]]}
PROCESSES = {
    "sampling": BISSE | {"sampling": [0.2, 0.9]},
    "a state never sampled": BISSE | {"sampling": [0, 0.9]},
    "change at speciation": RANGES,
    "change at speciation with fossils": RANGES | {"fossil_rate": [0.5, 0, 0.3], "removal": [0, 0, 0.5]},
    "time": BISSE | TIME,
    "pulse": BISSE | {"pulses": [PULSE], "sampling": [0.9, 0.3]},
    "pulse at the root": BISSE | {"pulses": [PULSE | {"age": 2.0}]},
    "pulse that a state cannot survive": BISSE | {"pulses": [{"age": 0.8, "survival": [0, 1]}]},
    "fossils": BISSE | FOSSILS | {"sampling": [0.5, 0.7]},
    "fossils alone": BISSE | FOSSILS | {"sampling": [0, 0]},
    "fossils, time and a pulse": BISSE | FOSSILS | TIME | {"pulses": [PULSE]},
    "imperfect records": BISSE | {"reveal": [0.2, 0.8], "miscoding": [0.3, 0.05]},
}


def built(process):
    def rate(value):
        if not isinstance(value, dict):
            return value
        return {"step": cf.Steps, "linear": cf.Linear}[value["shape"]](value["ages"], value["values"])

    pulses = [cf.Pulse(**pulse) for pulse in process.get("pulses", [])]
    return cf.Process(**{name: rate(value) for name, value in process.items()} | {"pulses": pulses})


def summaries(trees, process):
    states = len(process["states"])
    return [summary(*tree, n_states=states, n_labels=states, at=[0.3, 0.7, 1.4]) for tree in trees]


def ours(process, count, **options):
    simulations = cf.simulate_many(built(process), count, root_state=process["states"][0], **options)
    trees = ((sim.tree.parents, sim.tree.ages, sim.state_numbers, sim.tip_data.kinds) for sim in simulations)
    return summaries(trees, process)


def far_apart(these, those):
    return {name: score for name, score in z_scores(these, those).items() if abs(score) > 4}


@pytest.mark.parametrize("name", PROCESSES)
def test_trees_of_a_given_age(name):
    process = PROCESSES[name]
    simulator = Simulator(process, random.Random(1))
    count = 400 if simulator.fixed else 100
    plain = summaries((simulator.of_age(2.0, 0) for _ in range(count)), process)
    direct = ours(process, 1000, age=2.0, seed=1, method="reconstructed")
    forward = ours(process, 1000, age=2.0, seed=2, method="gillespie")
    assert not far_apart(direct, plain)
    assert not far_apart(forward, plain)
    assert not far_apart(direct, forward)


SPLITTING_RANGES = RANGES | {"death": [0.5, 0.3, 0]}


@pytest.mark.parametrize("process", [BISSE, SPLITTING_RANGES | {"sampling": [1, 1, 1]}, BISSE | FOSSILS])
def test_trees_of_a_given_size(process):
    simulator = Simulator(process, random.Random(1))
    plain = summaries((simulator.of_size(15, 0) for _ in range(400)), process)
    # Small trees take a shorter way in the core, unless their history is kept.
    for history in (False, True):
        assert not far_apart(ours(process, 1000, tips=15, history=history, seed=1), plain)


def test_both_ways_to_a_given_size_sample_and_count_alike():
    process = built(SPLITTING_RANGES)

    def counts(history):
        simulations = cf.simulate_many(process, 1000, tips=12, history=history, seed=1)
        return [dict(enumerate(np.ravel(each._sample.tallies()))) for each in simulations]

    assert not far_apart(counts(False), counts(True))
    assert not far_apart(
        *(ours(SPLITTING_RANGES, 1500, tips=12, history=kept, seed=2) for kept in (False, True))
    )


def test_the_comparison_sees_a_small_fault():
    wrong = PROCESSES["sampling"] | {"transitions": [[0, 1.3], [2, 0]]}
    assert far_apart(ours(PROCESSES["sampling"], 1500, age=2.0, seed=1), ours(wrong, 1500, age=2.0, seed=2))
