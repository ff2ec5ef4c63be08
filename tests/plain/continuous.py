"""A continuous trait, by dense normal densities and by a Fourier solution of its equations on each edge."""

import numpy as np
from scipy.integrate import solve_ivp


def paths(tree):
    """Nodes by edges: 1 where the edge above a node lies on the way from the root to another."""
    on_path = np.eye(tree.n_nodes)
    for node in range(tree.n_nodes - 2, -1, -1):
        on_path[node] += on_path[tree.parents[node]]
    return on_path[:, :-1]


def brownian(tree, values, errors, variances, shifts=0.0):
    """The log-likelihood under likelihood weights at the root, then each node's mean and variance.

    `variances` and `shifts` are by edge. Those weights square the root's likelihood.
    """
    on_path, known = paths(tree), np.flatnonzero(~np.isnan(values))
    covariance, means = on_path * variances @ on_path.T, (on_path * shifts).sum(axis=1)
    precision = np.linalg.inv(
        covariance[np.ix_(known, known)] + np.diag(np.resize(errors, len(values))[known] ** 2)
    )
    root_variance = 1 / precision.sum()
    root = root_variance * (precision @ (values[known] - means[known])).sum()
    misses = values[known] - means[known] - root
    peak = (np.linalg.slogdet(precision / (2 * np.pi))[1] - misses @ precision @ misses) / 2
    gains = covariance[:, known] @ precision
    spreads = np.diag(covariance) - (gains * covariance[:, known]).sum(axis=1)
    spreads += (1 - gains.sum(axis=1)) ** 2 * root_variance / 2
    return peak - np.log(2) / 2, means + root + gains @ misses, spreads


def quasse(tree, values, error, birth, death, diffusion, drift, sampling, reach, points=128, **options):
    """The log-likelihood under the default root. Rates are functions of the trait, which is periodic here.

    Options:
        jump: The variance of one daughter's jump.
        weights: Tips by discrete states. The rates then have a row for each state.
        transitions: Between those states, with each row summing to 0.
        daughters: By the states of the parent and of each daughter, the chance of that kind of split.
    """
    weights = options.get("weights", np.ones((tree.n_tips, 1)))
    x, shape = np.linspace(*reach, points, endpoint=False), (weights.shape[1], points)
    waves = 2j * np.pi * np.fft.rfftfreq(points, x[1] - x[0])
    births, deaths, sampling = birth(x), death(x), np.reshape(sampling, (-1, 1))
    same, transitions = np.eye(shape[0]), options.get("transitions", np.zeros((1, 1)))
    daughters = options.get("daughters", same[:, :, None] * same[:, None])
    daughters, landing = daughters + daughters.swapaxes(1, 2), np.exp(options.get("jump", 0) / 2 * waves**2)

    def split(one, other):
        jumped = np.fft.irfft(landing * np.fft.rfft([one, other]))
        return births * np.einsum("ijk,njx,nkx->ix", daughters, jumped, [other, one]) / 4

    def slope(_, state):
        extinct, density = both = state.reshape(2, *shape)
        motion = np.fft.irfft((drift * waves + diffusion / 2 * waves**2) * np.fft.rfft(both))
        events = [deaths + split(extinct, extinct), 2 * split(extinct, density)]
        return (motion + transitions @ both + events - (births + deaths) * both).ravel()

    tips = np.exp(-0.5 * ((x - values[:, None]) / error) ** 2) / (error * np.sqrt(2 * np.pi))
    below = [
        [sampling * np.outer(row, np.nan_to_num(tip, nan=1))] for row, tip in zip(weights, tips, strict=True)
    ]
    below += [[] for _ in range(tree.n_tips - 1)]
    extinction, total = np.ones((tree.n_nodes, *shape)) - sampling, 0.0
    for node, parent in enumerate(tree.parents[:-1]):
        density = below[node][0] if node < tree.n_tips else split(*below[node])
        start = np.ravel([extinction[node], density / density.max()])
        solved = solve_ivp(slope, (0, tree.lengths[node]), start, "DOP853", rtol=1e-8, atol=1e-10)
        extinction[parent], above = solved.y[:, -1].reshape(2, *shape)
        below[parent].append(above)
        total += np.log(density.max())
    root = split(*below[-1])
    return total + np.log((root**2).sum() / (root * births * (1 - extinction[-1]) ** 2).sum())
