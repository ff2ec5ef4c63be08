"""Random trees and processes that combine named features, with rates over many orders of magnitude."""

import zlib
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from .likelihood import Data, Solution

FEATURES = (
    *("mk", "hidden", "reveal", "miscoding", "cladogenesis", "steps", "linear", "trend", "pulses"),
    *("clades", "fossils", "ancestors", "oldest_age", "polytomies", "one_child", "zero_lengths"),
)
_MEANINGLESS = [
    {"cladogenesis", "polytomies"},
    *({"mk", other} for other in ("cladogenesis", "fossils", "ancestors")),
]
WEIGHTS = ("likelihood", "equal", "equilibrium", "max", "conditioned", "given")
CONDITIONS = ("none", "madfitz", "herr_als", "stem")


def has_meaning(features):
    return not any(clash <= set(features) for clash in _MEANINGLESS)


PAIRS = [pair for pair in combinations(FEATURES, 2) if has_meaning(pair)]


@dataclass
class Scenario:
    processes: list[dict]
    """One for each clade class."""
    data: Data
    records: np.ndarray
    """Tips by labels: which labels each tip's record allows."""
    oldest_age: float | None
    given_weights: np.ndarray

    @property
    def is_mk(self):
        return not {"birth", "cladogenesis"} & self.processes[0].keys()

    def roots(self):
        """Every pair of weights and condition that applies."""
        conditions = ("none",) if self.is_mk else ("none", "stem") if self.oldest_age else CONDITIONS
        # Without a way between all states, the long-run shares depend on where the clade started.
        weights = [name for name in WEIGHTS if name != "equilibrium" or all(map(_mixes, self.processes))]
        return [(name, condition) for name in weights for condition in conditions]

    def solve(self):
        """The plain solution of the tree, or of each clade that the oldest age cuts off."""
        parts = [self.data] if self.oldest_age is None else self.data.stems(self.oldest_age)
        return [Solution(self.processes, part) for part in parts]

    def weights(self, name):
        return self.given_weights if name == "given" else name


def _mixes(process):
    rates = process["transitions"]
    layers = np.array(rates["values"] if isinstance(rates, dict) else [rates])
    linked = (layers > 1e-3 * layers.max()).all(0) + np.eye(len(process["states"]))
    return bool(np.linalg.matrix_power(linked, len(linked)).all())


def scenario(features, seed=0, states=None, tips=None, extreme=True):
    """The root is 1 to 2 old. Unless `extreme`, rates lie within two orders of magnitude of that."""
    random = np.random.default_rng([seed, zlib.crc32(" ".join(sorted(features)).encode())])
    k = states or int(random.choice([2, 2, 3, 4, 5, 6, 8]))
    parents, ages, n = _tree(random, features, tips or int(random.integers(3, 16)), extreme)
    classes = _classes(random, parents, ages) if "clades" in features else np.zeros(len(parents), int)
    labels = max(min(k, 2), k // 2) if "hidden" in features else k
    builder = _Builder(random, features, k, ages, extreme)
    shared = {"states": [f"s{i}" for i in range(k)], "observed": [f"o{i % labels}" for i in range(k)]}
    if "miscoding" in features and labels > 1:
        shared["miscoding"] = builder.spread(-8, -0.5, k)
    processes = [shared | builder.process() for _ in range(classes.max() + 1)]

    records = np.eye(labels)[random.integers(labels, size=n)]
    unknown = random.random(n) < 0.15
    vague = random.random(n) < 0.15
    records[vague] += random.choice([0, 1, 0.3], (vague.sum(), labels))
    records[unknown] = 1
    shows = np.eye(labels)[np.arange(k) % labels]
    if "miscoding" in shared:
        errors = shared["miscoding"][:, None]
        shows = shows * (1 - errors) + (1 - shows) * errors / (labels - 1)
    recorded = "ancestors" in features or random.random() < 0.5
    data = Data(parents, ages, records @ shows.T, unknown, classes, recorded)
    oldest_age = random.uniform(0.3, 0.95) * ages[-1] if "oldest_age" in features else None
    return Scenario(processes, data, records, oldest_age, random.dirichlet(np.ones(k)))


def with_stem(given, length):
    return replace(given, data=replace(given.data, root_edge=length))


def _tree(random, features, n, extreme):
    """Joins random lineages at rising ages."""
    ages, parents, loose = [0.0] * n, [-1] * n, list(range(n))

    def join(children, age):
        for child in children:
            parents[child] = len(ages)
        ages.append(age)
        parents.append(-1)
        return len(ages) - 1

    def chance(feature, probability):
        return feature in features and random.random() < probability

    ancestors = [loose.pop() for _ in range(max(1, n // 5) if "ancestors" in features else 0)]
    serial = "fossils" in features or "ancestors" in features or "mk" in features
    age, ladder = 0.0, random.random() < 0.25
    while len(loose) > 1:
        size = min(len(loose), int(random.integers(3, 7)) if chance("polytomies", 0.5) else 2)
        children = [loose.pop(-1 if ladder else random.integers(len(loose))) for _ in range(size)]
        tiny = extreme and random.random() < 0.15
        age += 10 ** random.uniform(-9, -3) if tiny and loose else random.exponential()
        for child in children:
            if child < n and serial and age > 1e-3 and random.random() < 0.4:
                ages[child] = age * random.uniform(0.02, 0.98)
        oldest = max(children, key=ages.__getitem__)
        flush = chance("zero_lengths", 0.4) and loose and (oldest >= n or ages[oldest] == 0)
        top = ages[oldest] if flush else age
        for index, child in enumerate(children):
            if ages[child] < top and ancestors and (not loose or random.random() < 0.4):
                sample = ancestors.pop()
                ages[sample] = random.uniform(ages[child], top)
                children[index] = join(random.permutation([child, sample]), ages[sample])
            elif chance("one_child", 0.4):
                children[index] = join([child], random.uniform(ages[child], top))
        loose.append(join(children, top))
    for sample in ancestors:  # Those left over sit, one above another, on the edge of the first tip.
        below = parents[0]
        ages[sample] = random.uniform(ages[0], ages[below])
        parents[join([0, sample], ages[sample])] = below
    order = [*range(n), *sorted(range(n, len(ages)), key=ages.__getitem__)]
    numbers = np.append(np.argsort(order), -1)
    return numbers[np.array(parents)[order]], np.array(ages)[order] * random.uniform(1, 2) / age, n


def _classes(random, parents, ages):
    """Two clades. A sampled ancestor lies on its parent's lineage, so it is no clade by itself."""
    classes, nodes = np.zeros(len(parents), int), np.arange(len(parents) - 1)
    is_ancestor = ~np.isin(nodes, parents) & (ages[:-1] > 0) & (ages[:-1] == ages[parents[:-1]])
    tops = random.choice(nodes[~is_ancestor], 2, replace=False).tolist()
    for node in reversed(range(len(parents) - 1)):
        classes[node] = tops.index(node) + 1 if node in tops else classes[parents[node]]
    return classes


@dataclass
class _Builder:
    random: np.random.Generator
    features: tuple[str, ...]
    k: int
    ages: np.ndarray
    extreme: bool

    def spread(self, lowest, highest, shape=None, zeros=0.0):
        """Powers of ten, all in a random stretch between these exponents."""
        low, high = np.sort(self.random.uniform(lowest if self.extreme else highest - 1.5, highest, 2))
        high = self.random.choice([high, highest - self.random.exponential(0.3)])
        values = 10 ** self.random.uniform(min(low, high), max(low, high), shape)
        return values * (self.random.random(shape) >= zeros * self.extreme)

    def knots(self, count):
        """Ages, now and then past the root or exactly at a node."""
        ages = self.random.uniform(0.02, 1.1, count) * self.ages[-1]
        if self.random.random() < 0.3:
            ages[0] = self.random.choice(self.ages[self.ages > 0])
        return np.sort(ages)

    def in_time(self, values):
        shapes = [name for name in ("steps", "linear", "trend") if name in self.features]
        if not shapes or self.random.random() < 0.2:
            return values
        shape = self.random.choice(shapes)
        if shape == "trend":
            slopes = self.random.uniform(-3, 0.7, np.shape(values))
            return {"shape": "exponential", "ages": [0.0], "values": np.array([values]), "slopes": slopes}
        ages = self.knots(int(self.random.integers(1, 4)))
        if shape == "steps" or len(ages) == 1 or self.random.random() < 0.7:
            ages = np.append(0.0, ages)
        factors = self.spread(-3, 0.2, (len(ages), *np.shape(values)), zeros=0.02)
        return {"shape": {"steps": "step"}.get(shape, "linear"), "ages": ages, "values": factors * values}

    def transitions(self):
        k, (row, column) = self.k, np.indices((self.k, self.k))
        patterns = {
            "dense": row != column,
            "equal": row != column,
            "chain": abs(row - column) == 1,
            "even chain": abs(row - column) == 1,
            "one way": row < column,
            "sparse": (row != column) & (((row + 1) % k == column) | (self.random.random((k, k)) < 0.2)),
        }
        name = self.random.choice(list(patterns))
        shape = None if name in ("equal", "even chain") else (k, k)
        return patterns[name] * self.spread(-10, 1.6, shape) / max(1, patterns[name].sum(1).max() / 2)

    def speciation(self):
        birth = self.spread(-3, 1.3, self.k, zeros=0.02)
        if "cladogenesis" not in self.features:
            return {"birth": self.in_time(birth)}
        events = {(i, i, i): birth[i] for i in range(self.k) if self.random.random() < 0.85}
        for parent, *daughters in self.random.integers(self.k, size=(2 * self.k, 3)).tolist():
            events[parent, *sorted(daughters)] = self.spread(-8, 0.7)
        rows = [(*(f"s{i}" for i in event), self.in_time(rate)) for event, rate in events.items()]
        return {"cladogenesis": rows}

    def pulse(self, age):
        pulse = {"age": float(age)}
        if "mk" not in self.features and self.random.random() < 0.7:
            pulse["survival"] = self.spread(-6, -0.05, self.k, zeros=0.05)
        if len(pulse) == 1 or self.random.random() < 0.4:
            moves = self.spread(-6, -0.05, (self.k, self.k), zeros=0.3) * (1 - np.eye(self.k)) / self.k
            pulse["transition"] = moves + np.diag(1 - moves.sum(1))
        return pulse

    def process(self):
        k, process = self.k, {"transitions": self.in_time(self.transitions())}
        if "mk" not in self.features:
            process |= self.speciation()
            process["death"] = self.in_time(self.spread(-4, 1.3, k, zeros=0.1))
            complete = self.random.random() < 0.3
            process["sampling"] = np.ones(k) if complete else self.spread(-7, -0.05, k, zeros=0.02)
        if "reveal" in self.features:
            process["reveal"] = self.spread(-3, -0.05, k)
        if "pulses" in self.features:
            process["pulses"] = [self.pulse(age) for age in self.knots(int(self.random.integers(1, 4)))]
        if "fossils" in self.features or "ancestors" in self.features:
            process["fossil_rate"] = self.in_time(self.spread(-5, 0.8, k, zeros=0.05))
            whole = [np.zeros(k)] + ([] if "ancestors" in self.features else [np.ones(k)])
            options = [*whole, self.random.uniform(0, 0.9, k)]
            process["removal"] = options[self.random.integers(len(options))]
        return process
