"""The regime model straight from its equations, and its posterior without MCMC. No code is the core's."""

import numpy as np
from scipy.integrate import solve_ivp

TIGHT = {"method": "DOP853", "rtol": 1e-9, "atol": 1e-11, "dense_output": True}


def prior_points(birth_mean, death_mean, steps=(0.2, 0.2)):
    """Births, deaths and weights: the trapezoid rule, on a scale where both tails fall off very fast."""
    birth, death = (axis.ravel() for axis in np.meshgrid(*(np.arange(-2.6, 3.1, step) for step in steps)))
    weights = (1 + np.exp(-birth)) * (1 + np.exp(-death))
    birth, death = np.exp(birth - np.exp(-birth)), np.exp(death - np.exp(-death))
    weights *= birth * death * np.exp(-birth - death)
    return birth_mean * birth, death_mean * death, weights / weights.sum()


def solve_classes(points, shift_rate, sampling, age):
    """E and then G, for every constant regime of `points`, as a function of age."""
    birth, death, weights = points

    def slopes(_, state):
        e = state[: len(birth)]
        change = death - (birth + death) * e + birth * e**2 + shift_rate * (weights @ e - e)
        return np.concatenate([change, 2 * birth * e - birth - death])

    return solve_ivp(slopes, (0, age), np.repeat([1.0 - sampling, 0.0], len(birth)), **TIGHT).sol


def loglik(tree, regimes, shift_rate, fractions, points):
    """`regimes` are (node, age, birth, death, trend). Unseen shifts lead to the constant regimes `points`."""
    weights, root = points[2], len(tree.parents) - 1
    classes = {f: solve_classes(points, shift_rate, f, tree.root_age) for f in set(fractions)}

    def birth_at(regime, age):
        _, start, birth, _, trend = regime
        return birth * (np.exp(trend * (start - age)) if trend < 0 else 2 - np.exp(-trend * (start - age)))

    def piece(regime, fraction, young, old):
        def slopes(age, state):
            e, birth, death = state[0], birth_at(regime, age), regime[3]
            unseen = shift_rate * (weights @ classes[fraction](age)[: len(weights)] - e) if shift_rate else 0
            return [death - (birth + death) * e + birth * e**2 + unseen, 2 * birth * e - birth - death]

        path = solve_ivp(slopes, (0, old), [1 - fraction, 0], **TIGHT).sol
        return path(old)[1] - path(young)[1]

    def clade(node, regime):
        children = np.flatnonzero(tree.parents == node)
        if not len(children):
            return np.log(fractions[node])
        total = (len(children) - 1 - (node == root)) * np.log(birth_at(regime, tree.ages[node]))
        for child in children:
            current, old = regime, tree.ages[node]
            for shift in sorted((r for r in regimes if r[0] == child), key=lambda r: -r[1]):
                total += piece(current, fractions[child], shift[1], old)
                current, old = shift, shift[1]
            total += piece(current, fractions[child], tree.ages[child], old) + clade(child, current)
        return total

    survival = 1 - classes[fractions[root]](tree.root_age)[: len(weights)]
    return clade(root, next(r for r in regimes if r[0] == root)) - np.log(weights @ survival**2)


def posterior_of_count(tree, sampling, points, expected_shifts, counts=16, steps=100):
    """The posterior of the number of shifts for constant regimes, which must be well below `counts`.

    Each seen shift multiplies D by a marker y, so D at the root is the generating function of the count.
    It is evaluated at the roots of unity, and integrated over the expected count by Gauss-Laguerre.
    """
    birth, _, weights = points
    markers = np.exp(-2j * np.pi * np.arange(counts // 2 + 1) / counts)[:, None]
    lengths, root = tree.lengths[:-1], len(tree.parents) - 1
    log_scales, functions = [], []
    for point, weight in zip(*np.polynomial.laguerre.laggauss(counts // 2), strict=True):
        shift_rate = point / (1 + 1 / expected_shifts) / lengths.sum()
        path = solve_classes(points, shift_rate, sampling, tree.root_age)
        below, log_scale = {}, np.log(weight)
        for node, parent in enumerate(tree.parents[:-1]):
            d = below.pop(node) if node >= tree.n_tips else np.ones((len(markers), len(birth)), complex)
            pieces = 1 + int(steps * lengths[node] / tree.root_age)
            ages = np.linspace(tree.ages[node], tree.ages[parent], 2 * pieces + 1)
            shifting = np.expm1(markers * shift_rate * lengths[node] / pieces)
            for first, second in np.exp(np.diff(path(ages)[len(birth) :])).T.reshape(pieces, 2, -1):
                d = d * first
                d = (d + shifting * (d @ weights)[:, None]) * second
            scale = np.abs(d).max()
            log_scale += np.log(scale)
            below[parent] = below[parent] * birth * d / scale if parent in below else d / scale
        survival = 1 - path(tree.root_age)[: len(birth)]
        functions.append(below[root] / birth @ weights / (weights @ survival**2))
        log_scales.append(log_scale)
    joint = np.fft.irfft(np.exp(np.array(log_scales) - max(log_scales)) @ np.array(functions), counts)
    return joint / joint.sum()
