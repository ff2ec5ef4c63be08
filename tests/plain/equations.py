"""A process as its differential equations, for many ages at once.

A process is a dict with the keys of the reference cases, and `pulses`, `fossil_rate` and `removal`. A rate
is numbers, `{"shape", "ages", "values"}`, or a function of one age. The shape `exponential` has the one
age 0, and `slopes` beside its values.
"""

import numpy as np


def evaluate(rate, ages, inside):
    """A rate at each age. Steps are looked up at `inside`, so an interval's ends keep its own value."""
    if callable(rate):
        return np.array([rate(age) for age in ages], float)
    if not isinstance(rate, dict):
        return np.array(rate, float)[None].repeat(len(ages), 0)
    knots, values = np.array(rate["ages"], float), np.array(rate["values"], float)
    if rate["shape"] == "step":
        return values[np.maximum(np.searchsorted(knots, inside, "right") - 1, 0)]
    if rate["shape"] == "exponential":
        return values * np.exp(np.multiply.outer(ages, rate["slopes"]))
    shares = [np.interp(ages, knots, unit) for unit in np.eye(len(knots))]
    return np.tensordot(shares, values, (0, 0))


class Equations:
    def __init__(self, process, ancestors_recorded=True):
        states = list(process["states"])
        self.k = k = len(states)
        self.ancestors_recorded = ancestors_recorded
        self.birth = process.get("birth")
        self.events = process.get("cladogenesis", [])
        self.is_mk = self.birth is None and not self.events
        triples = [[states.index(state) for state in row[:3]] for row in self.events]
        triples = np.array(triples or [[i, i, i] for i in range(k)])
        self.parent, self.left, self.right = triples.T
        self.of_parent = np.eye(k)[self.parent]
        self.death = process.get("death", np.zeros(k))
        self.transitions = process.get("transitions", np.zeros((k, k)))
        self.fossil_rate = process.get("fossil_rate", np.zeros(k))
        self.sampling = np.array(process.get("sampling", np.ones(k)), float)
        self.removal = np.array(process.get("removal", np.zeros(k)), float)
        self.reveal = process.get("reveal")
        self.pulses = {
            pulse["age"]: np.diag(pulse.get("survival", np.ones(k))) @ pulse.get("transition", np.eye(k))
            for pulse in process.get("pulses", [])
        }
        rates = [self.birth, self.death, self.transitions, self.fossil_rate, *(row[3] for row in self.events)]
        self.knots = {age for rate in rates if isinstance(rate, dict) for age in rate["ages"]} | {
            *self.pulses
        }
        self.constant = not any(isinstance(rate, dict) or callable(rate) for rate in rates)

    def rates(self, ages, inside=None):
        """Speciation by event, death, the generator of transitions, and fossil sampling."""
        ages = np.atleast_1d(ages)
        inside = ages if inside is None else np.atleast_1d(inside)
        if self.events:
            splits = np.transpose([evaluate(row[3], ages, inside) for row in self.events])
        else:
            splits = evaluate(np.zeros(self.k) if self.is_mk else self.birth, ages, inside)
        generator = evaluate(self.transitions, ages, inside) * (1 - np.eye(self.k))
        generator -= generator.sum(2)[:, :, None] * np.eye(self.k)
        return splits, evaluate(self.death, ages, inside), generator, evaluate(self.fossil_rate, ages, inside)

    def survival_slope(self, rates, scaled, scale=1.0):
        """S' / scale, where S = 1 - E = scale * scaled."""
        splits, death, generator, fossil = rates
        left, right = scaled[:, self.left], scaled[:, self.right]
        either = left + right - scale * left * right
        slope = (splits * (either - scaled[:, self.parent])) @ self.of_parent - (death + fossil) * scaled
        return slope + (generator @ scaled[:, :, None])[:, :, 0] + (fossil / scale if fossil.any() else 0)

    def matrix(self, rates, survival):
        """A, in D' = A D."""
        splits, death, generator, fossil = rates
        leaving = splits @ self.of_parent + death + fossil * (1 if self.ancestors_recorded else self.removal)
        matrix = generator - leaving[:, :, None] * np.eye(self.k)
        extinct = 1 - survival
        for rate, parent, left, right in zip(splits.T, self.parent, self.left, self.right, strict=True):
            matrix[:, parent, left] += rate * extinct[:, right]
            matrix[:, parent, right] += rate * extinct[:, left]
        return matrix

    def fastest(self, start, end):
        """About the largest rate of leaving a state between two knots: without, and with, transitions."""
        splits, death, generator, fossil = self.rates(np.linspace(start, end, 9), np.full(9, start))
        turnover = splits @ self.of_parent + death + fossil
        return turnover.max(), (turnover - np.diagonal(generator, axis1=1, axis2=2)).max()
