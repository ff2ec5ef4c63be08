"""Integrating the equations along each edge, with every component right relative to its own size."""

from itertools import pairwise

import numpy as np
from scipy.integrate import solve_ivp

TOLERANCE = 1e-13


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(values, 0))


def _cut(start, end, widest):
    return np.linspace(start, end, 2 + int((end - start) * widest))


def _stretches(equations, oldest):
    return pairwise(sorted({0.0, oldest} | {age for age in equations.knots if 0 < age < oldest}))


@np.errstate(over="ignore", invalid="ignore")  # In trial steps, which are then rejected.
def _integrate(slope, width, initial, floor, dense=False):
    solution = solve_ivp(
        slope,
        (0, width),
        initial,
        "DOP853",
        rtol=TOLERANCE,
        atol=floor,
        first_step=width / 64,
        dense_output=dense,
    )
    assert solution.success, solution.message
    return solution


class Survival:
    """log S by age; at a pulse, on its older side. S is rescaled now and then, as it can underflow."""

    def __init__(self, equations, oldest):
        self.starts, self.parts = [], []
        scaled, log_scale = equations.sampling, 0.0
        for first, last in _stretches(equations, oldest):
            for start, end in pairwise(_cut(first, last, equations.fastest(first, last)[0] / 50)):
                if scaled.any():
                    scaled, log_scale = scaled / scaled.max(), log_scale + np.log(scaled.max())
                solution = _integrate(
                    self._slope(equations, start, log_scale), end - start, scaled, 1e-100, True
                )
                self.starts.append(start)
                self.parts.append((solution.sol, log_scale))
                scaled = solution.y[:, -1]
            if last in equations.pulses:
                scaled = equations.pulses[last] @ scaled
        self.starts.append(oldest)
        self.parts.append((lambda times: scaled[:, None].repeat(len(times), 1), log_scale))

    @staticmethod
    def _slope(equations, start, log_scale):
        at_start = equations.rates(start)

        def slope(time, scaled):
            rates = at_start if equations.constant else equations.rates(start + time, start)
            return equations.survival_slope(rates, scaled[None], np.exp(log_scale))[0]

        return slope

    def __call__(self, ages):
        ages = np.atleast_1d(ages)
        numbers = np.searchsorted(self.starts, ages, "right") - 1
        values = np.empty((len(ages), len(self.parts[-1][0]([0.0]))))
        for number in np.unique(numbers):
            curve, log_scale = self.parts[number]
            chosen = numbers == number
            values[chosen] = log(curve(ages[chosen] - self.starts[number]).T) + log_scale
        return values


def edge_steps(equations, survival, young, old):
    """For each edge, the logs of the matrices that carry D from its young end to its old end, in order."""
    pieces = []  # (edge, start, end), short enough that nothing in one can underflow
    for first, last in _stretches(equations, max(old, default=0.0)):
        per_unit = equations.fastest(first, last)[1] / 3
        for edge, (start, end) in enumerate(
            zip(np.maximum(young, first), np.minimum(old, last), strict=True)
        ):
            if start < end:
                pieces += [(edge, *ends) for ends in pairwise(_cut(start, end, per_unit))]
    steps = [[] for _ in young]
    if pieces:
        edges, starts, ends = map(np.array, zip(*pieces, strict=True))
        matrices = log(_propagators(equations, np.exp(survival(starts)), starts, ends - starts))
        for edge, end, matrix in zip(edges, ends, matrices, strict=True):
            steps[edge].append(matrix)
            if end in equations.pulses:
                steps[edge].append(log(equations.pulses[end]))
    return steps


def _propagators(equations, survival, starts, widths):
    """Solves S and D' = A D from the identity on each piece. Pieces are stacked only for speed."""
    k, count = equations.k, len(starts)
    at_start = equations.rates(starts)

    def slope(position, values):
        values = values.reshape(count, k + 1, k)
        rates = at_start if equations.constant else equations.rates(starts + position * widths, starts)
        slopes = np.empty_like(values)
        slopes[:, 0] = equations.survival_slope(rates, values[:, 0])
        slopes[:, 1:] = equations.matrix(rates, values[:, 0]) @ values[:, 1:]
        return (slopes * widths[:, None, None]).ravel()

    # Each entry is held to a tolerance of its own rough final size, however many transitions away it lies.
    middle = equations.matrix(equations.rates(starts + widths / 2, starts), np.full((count, k), 0.5))
    moves = np.abs(middle) * (1 - np.eye(k)) * widths[:, None, None]
    sizes = np.linalg.matrix_power(np.eye(k) + moves / k, k)
    floor = np.concatenate([np.ones((count, 1, k)), sizes], axis=1) * TOLERANCE / 100 + 1e-300
    initial = np.concatenate([survival[:, None], np.tile(np.eye(k), (count, 1, 1))], axis=1)
    return _integrate(slope, 1.0, initial.ravel(), floor.ravel()).y[:, -1].reshape(count, k + 1, k)[:, 1:]
