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


def quasse(tree, values, error, birth, death, diffusion, drift, sampling, reach, points=128):
    """The log-likelihood under the default root. Rates are functions of the trait, which is periodic here."""
    x = np.linspace(*reach, points, endpoint=False)
    waves = 2j * np.pi * np.fft.rfftfreq(points, x[1] - x[0])
    births, deaths = birth(x), death(x)

    def slope(_, state):
        extinct, density = both = state.reshape(2, points)
        motion = np.fft.irfft((drift * waves + diffusion / 2 * waves**2) * np.fft.rfft(both))
        events = [deaths + births * extinct**2, 2 * births * extinct * density]
        return (motion + events - (births + deaths) * both).ravel()

    densities, extinction, total = np.ones((tree.n_nodes, points)), np.zeros((tree.n_nodes, points)), 0.0
    densities[: tree.n_tips] = sampling * np.exp(-0.5 * ((x - values[:, None]) / error) ** 2)
    densities[: tree.n_tips] /= error * np.sqrt(2 * np.pi)
    densities[tree.n_tips :] = births
    extinction[: tree.n_tips] = 1 - sampling
    for node, parent in enumerate(tree.parents[:-1]):
        scale = densities[node].max()
        start = np.concatenate([extinction[node], densities[node] / scale])
        solved = solve_ivp(slope, (0, tree.lengths[node]), start, "DOP853", rtol=1e-8, atol=1e-10)
        extinction[parent], density = solved.y[:, -1].reshape(2, points)
        densities[parent] *= density
        total += np.log(scale)
    root = densities[-1]
    return total + np.log(root @ root / (root @ (births * (1 - extinction[-1]) ** 2)))
