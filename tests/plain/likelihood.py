"""The pass to the root and the pass back, in logarithms, so that no component can underflow."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from .edges import Survival, edge_steps, log
from .equations import Equations

log_sum = np.logaddexp.reduce


@dataclass
class Data:
    """Tips come first, and a node's number is below its parent's."""

    parents: np.ndarray
    ages: np.ndarray
    matches: np.ndarray
    """Tips by states: the chance that a sample in that state shows what the tip shows; 1 if unknown."""
    unknown: np.ndarray
    classes: np.ndarray | None = None
    """By node: the number of the process on the edge above it, and at the node itself."""
    ancestors_recorded: bool = True
    root_edge: float = 0.0

    def stems(self, age):
        """The clades whose lineages cross this age, each with its edge up to there."""
        nodes, tips = np.arange(len(self.parents)), len(self.matches)
        for top in nodes[:-1][(self.ages[:-1] < age) & (age <= self.ages[self.parents[:-1]])]:
            inside = nodes == top
            for node in reversed(range(top)):
                inside[node] = inside[self.parents[node]]
            parents = np.append((np.cumsum(inside) - 1)[self.parents[inside][:-1]], -1)
            yield replace(
                self,
                parents=parents,
                ages=self.ages[inside],
                matches=self.matches[inside[:tips]],
                unknown=self.unknown[inside[:tips]],
                classes=None if self.classes is None else self.classes[inside],
                root_edge=age - self.ages[top],
            )


class Solution:
    """D at every node. Except under Mk, a tip above age 0 is a fossil: on a zero-length edge, an ancestor."""

    def __init__(self, processes, data):
        processes = [processes] if isinstance(processes, dict) else processes
        self.data, self.root = data, len(data.parents) - 1
        self.classes = np.zeros(self.root + 1, int) if data.classes is None else np.asarray(data.classes)
        self.equations = [Equations(process, data.ancestors_recorded) for process in processes]
        self.origin = data.ages[-1] + data.root_edge
        self.survival = [Survival(equations, self.origin) for equations in self.equations]
        self.children = [[] for _ in data.parents]
        for node, parent in enumerate(data.parents[:-1]):
            self.children[parent].append(node)
        old_ends = np.append(data.ages[data.parents[:-1]], self.origin)
        self.steps = {}
        for number, (equations, survival) in enumerate(zip(self.equations, self.survival, strict=True)):
            nodes = np.flatnonzero(self.classes == number)
            steps = edge_steps(equations, survival, data.ages[nodes], old_ends[nodes])
            self.steps.update(zip(nodes.tolist(), steps, strict=True))
        self.below, self.above = [], []  # log D at each node, and at the old end of the edge above it
        for node, children in enumerate(self.children):
            vector = (
                self.join(node, [self.above[child] for child in children]) if children else self.tip(node)
            )
            self.below.append(vector)
            self.above.append(
                reduce(lambda vector, step: log_sum(step + vector, 1), self.steps[node], vector)
            )

    def is_ancestor(self, node):
        ages, equations = self.data.ages, self.equations[self.classes[node]]
        is_sample = not (self.children[node] or equations.is_mk or node == self.root)
        return is_sample and 0 < ages[node] == ages[self.data.parents[node]]

    def tip(self, node):
        equations, age = self.equations[self.classes[node]], self.data.ages[node]
        shown = self.data.matches[node]
        if equations.reveal is not None:
            reveal = np.array(equations.reveal)
            shown = shown * (1 - reveal if self.data.unknown[node] else reveal)
        if equations.is_mk or age == 0:
            return log(shown * equations.sampling)
        fossil_rate, removal = equations.rates(age)[3][0], equations.removal
        if self.is_ancestor(node):
            return log(shown * fossil_rate * (1 - removal))
        extinct = -np.expm1(self.survival[self.classes[node]](age)[0])
        return log(shown * fossil_rate * (removal + (1 - removal) * extinct))

    def split(self, number, age, first, second):
        """log of the sum over j and k of λ_ijk first_j second_k."""
        equations = self.equations[number]
        if equations.is_mk:
            return first + second
        left, right = equations.left, equations.right
        terms = log(equations.rates(age)[0][0] / 2)
        terms = terms + np.logaddexp(first[left] + second[right], first[right] + second[left])
        return log_sum(terms[:, None] + log(equations.of_parent), 0)

    def join(self, node, vectors):
        pairs = list(zip(map(self.is_ancestor, self.children[node]), vectors, strict=True))
        daughters = [vector for ancestor, vector in pairs if not ancestor]
        joined = reduce(lambda *two: self.split(self.classes[node], self.data.ages[node], *two), daughters)
        return joined + sum(vector for ancestor, vector in pairs if ancestor)

    def at_root(self, weights, condition, at_stem=False):
        """The log of what each state's D is multiplied by, and whether D is taken at the top of the stem."""
        number, stem = self.classes[-1], condition == "stem" or at_stem
        equations, age = self.equations[number], self.origin if stem else self.data.ages[-1]
        vector = (self.above if stem else self.below)[-1]
        survival = self.survival[number](age)[0]
        with np.errstate(invalid="ignore"):
            divisors = {
                "none": np.zeros(equations.k),
                "stem": survival,
                "madfitz": log(equations.rates(age)[0][0] @ equations.of_parent) + 2 * survival,
                "herr_als": self.split(number, age, survival, survival),
            }[condition]
            if not isinstance(weights, str):
                weights = log(np.array(weights) / np.sum(weights))
            elif weights == "equal":
                weights = log(np.full(equations.k, 1 / equations.k))
            elif weights == "equilibrium":
                weights = log(self.equilibrium(equations, age))
            elif weights == "likelihood":
                weights = vector - log_sum(vector)
            else:
                ratios = np.where(divisors > -np.inf, vector - divisors, -np.inf)
                best = log(np.arange(equations.k) == ratios.argmax())
                weights = {"max": best, "conditioned": ratios - log_sum(ratios)}[weights]
            if condition == "madfitz":
                divisors = np.full(equations.k, log_sum(weights + divisors))
            return np.where(divisors > -np.inf, weights - divisors, -np.inf), stem

    @staticmethod
    def equilibrium(equations, age):
        """The shares of the states in a clade that has grown for long at the rates of this age."""
        splits, death, generator, fossil = equations.rates(age)
        growth = equations.matrix(
            (splits, death + fossil * equations.removal, generator, 0 * fossil), np.zeros((1, equations.k))
        )
        # Powers of a matrix without negative entries keep the digits of small shares, which eig loses.
        power = growth[0] + (2 * np.abs(growth).max() or 1) * np.eye(equations.k)
        for _ in range(70):
            power = power @ power / power.max() ** 2
        return power.sum(0) / power.sum()

    def loglik(self, weights="likelihood", condition="madfitz", at_stem=False):
        if np.all((self.above if condition == "stem" or at_stem else self.below)[-1] == -np.inf):
            return -np.inf
        factors, stem = self.at_root(weights, condition, at_stem)
        return float(log_sum(factors + (self.above if stem else self.below)[-1]))

    def marginals(self, weights="likelihood", condition="madfitz"):
        """Nodes by states: the state just before each split, with the root's factors held fixed."""

        def back_along(node, vector):
            return reduce(
                lambda vector, step: log_sum(step.T + vector, 1), reversed(self.steps[node]), vector
            )

        factors, stem = self.at_root(weights, condition)
        outside = {self.root: back_along(self.root, factors) if stem else factors}
        for node in range(self.root, -1, -1):
            for child in self.children[node]:
                # A join is linear in each child, so its weights are its values at the unit vectors.
                joins = [
                    self.join(
                        node, [unit if other == child else self.above[other] for other in self.children[node]]
                    )
                    for unit in log(np.eye(len(factors)))
                ]
                outside[child] = back_along(child, log_sum(outside[node] + joins, 1))
        joint = np.array([outside[node] + self.below[node] for node in range(self.root + 1)])
        return np.exp(joint - log_sum(joint, 1, keepdims=True))
