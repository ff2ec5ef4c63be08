"""The slow, obvious simulator: a list of lineages, one event at a time, pruned at the end.

A process is a dict as in `equations`, with rates that are numbers, steps or lines. It may have `miscoding`.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from .equations import Equations


@dataclass
class Node:
    """A lineage, and then the node in which it ends."""

    state: int
    age: float = 0.0
    daughters: list = field(default_factory=list)
    is_sample: bool = False


class Simulator:
    def __init__(self, process, random):
        self.equations = equations = Equations(process)
        self.random = random
        observed = process.get("observed", process["states"])
        self.labels = list(dict.fromkeys(observed))
        self.label_of = [self.labels.index(label) for label in observed]
        self.miscoding = process.get("miscoding", [0] * equations.k)
        self.fixed = self.events(0) if equations.constant else None
        totals = [
            [sum(rate for rate, *_ in events) for events in self.events(age)] for age in (0, *equations.knots)
        ]
        self.bound = 1.0 if equations.constant else 2.0
        self.bound *= np.max(totals)

    def events(self, age):
        """For each state: rows of a rate, whether a fossil is left, and the states that carry on."""
        equations = self.equations
        splits, death, generator, fossil = (rates[0] for rates in equations.rates(age))
        rows = [[(death[i], False, [])] for i in range(equations.k)]
        for rate, parent, left, right in zip(
            splits, equations.parent, equations.left, equations.right, strict=True
        ):
            rows[parent].append((rate, False, [left, right]))
        for i, removal in enumerate(equations.removal):
            rows[i] += [(generator[i, j], False, [j]) for j in range(equations.k) if j != i]
            rows[i] += [(fossil[i] * removal, True, []), (fossil[i] * (1 - removal), True, [i])]
        return rows

    def of_age(self, age, root_state):
        """A tree whose root has this age and state, and whose two sides both leave a sample."""
        while True:
            root, living = self.start(root_state, age)
            now = age
            for stop in sorted({0, *(at for at in self.equations.pulses if at <= age)}, reverse=True):
                while living and (now := now - self.wait(living)) > stop:
                    self.try_event(living, now)
                now = stop
                living = self.pulse(living, now) if now else living
            for lineage in living:
                lineage.is_sample = self.random.random() < self.equations.sampling[lineage.state]
            if pruned(root) is root:
                return self.arrays(root)

    def of_size(self, tips, root_state):
        """A tree with this many tips, all lineages being sampled, just before its next event."""
        living = []
        while not living:
            (root, living), now = self.start(root_state, 0), 0
            while 0 < len(living) < tips:
                now -= self.wait(living)
                self.try_event(living, now)
        now -= self.random.expovariate(sum(row[0] for lineage in living for row in self.fixed[lineage.state]))
        for lineage in living:
            lineage.age, lineage.is_sample = now, True
        parents, ages, states, records = self.arrays(pruned(root))
        return parents, ages - now, states, records

    def start(self, state, age):
        splits = [row for row in self.events(age)[state] if len(row[2]) == 2]
        (_, _, states), *_ = self.random.choices(splits, [row[0] for row in splits])
        root = Node(state, age, [Node(state) for state in states])
        return root, list(root.daughters)

    def wait(self, living):
        return -math.log(1 - self.random.random()) / (self.bound * len(living))

    def try_event(self, living, age):
        index, height = self.random.randrange(len(living)), self.random.random() * self.bound
        lineage = living[index]
        rows = (self.fixed or self.events(age))[lineage.state]
        assert sum(row[0] for row in rows) <= self.bound * (1 + 1e-12)
        for rate, leaves_fossil, states in rows:
            if (height := height - rate) < 0:
                heirs = [Node(state) for state in states]
                fossils = [Node(lineage.state, age, is_sample=True)] if leaves_fossil else []
                lineage.age, lineage.daughters = age, heirs + fossils
                living[index : index + 1] = heirs
                return

    def pulse(self, living, age):
        survivors = []
        for lineage in living:
            chances = self.equations.pulses[age][lineage.state]
            (state,) = self.random.choices(
                [*range(len(chances)), None], [*chances, max(1 - chances.sum(), 0)]
            )
            if state is not None:
                lineage.state = state
                survivors.append(lineage)
        return survivors

    def record(self, state):
        """The number of the label that a sample shows, or the number of labels if it is unknown."""
        reveal, label = self.equations.reveal, self.label_of[state]
        if reveal is not None and self.random.random() >= reveal[state]:
            return len(self.labels)
        if self.random.random() < self.miscoding[state]:
            return self.random.choice([other for other in range(len(self.labels)) if other != label])
        return label

    def arrays(self, root):
        """Parents, ages and states by node, tips first and the root last; and what each tip shows."""
        nodes = [root]
        for node in nodes:
            nodes.extend(node.daughters)
        nodes.reverse()
        nodes.sort(key=lambda node: bool(node.daughters))
        numbers = {id(daughter): number for number, node in enumerate(nodes) for daughter in node.daughters}
        return (
            np.array([numbers.get(id(node), -1) for node in nodes]),
            np.array([node.age for node in nodes]),
            np.array([node.state for node in nodes]),
            np.array([self.record(node.state) for node in nodes if not node.daughters]),
        )


def pruned(node):
    """What remains of a subtree without the lineages that leave no sample: a node, or None."""
    node.daughters = [kept for kept in map(pruned, node.daughters) if kept]
    if len(node.daughters) == 1:
        return node.daughters[0]
    return node if node.daughters or node.is_sample else None
