"""What the slope and the curvature at an optimum say about its uncertainty."""

from __future__ import annotations

import math

import numpy as np

from ..search.space import Array, Summit

_NOISE = 1e-6
"""Curvature below this share of the diagonal's is rounding in the differences."""
_FLAT = 1e-8
_UNIDENTIFIED = 10
"""A standard error of this many times a parameter's size says nothing about it."""


class Quadratic:
    """The log-likelihood near its optimum, to second order, with the bounds kept.

    Parameters within their bounds have a covariance. Each one on a bound has a path instead, along which it
    leaves the bound while the others follow.
    """

    def __init__(self, summit: Summit, jacobian: Array, side: Array, sizes: Array) -> None:
        """`side` is -1 for a parameter on its lower bound, 1 on its upper, and 0 within."""
        free, held = np.flatnonzero(side == 0), np.flatnonzero(side)
        curvature = summit.curvature
        inverse = _inverse(curvature[np.ix_(free, free)])
        self.covariance: Array = jacobian[:, free] @ inverse @ jacobian[:, free].T
        paths = np.eye(len(side))[:, held]
        paths[free] = -inverse @ curvature[np.ix_(free, held)]
        paths *= -side[held]
        self._paths = jacobian @ paths
        self._slopes = np.maximum(summit.slope[held] * -side[held], 0)
        self._bends = np.maximum(np.einsum("ij,ik,kj->j", paths, curvature, paths), _FLAT)
        self.errors: Array = np.sqrt(np.diag(self.covariance))
        self.errors[held] = np.abs(self._paths[held, np.arange(len(held))]) * self._lengths(1.0)
        self.unidentified = self.errors > _UNIDENTIFIED * np.maximum(np.abs(summit.x), sizes)

    def _lengths(self, z: float) -> Array:
        """How far each path runs before the log-likelihood has fallen by `z**2 / 2`."""
        return np.asarray(z * z / (self._slopes + np.sqrt(self._slopes**2 + self._bends * z * z)))

    def reach(self, gradient: Array, z: float) -> tuple[float, float]:
        """How far down and up a quantity with this gradient can move, within `z` standard errors."""
        variance = max(float(gradient @ self.covariance @ gradient), 0.0)
        if not self._slopes.size:
            return z * math.sqrt(variance), z * math.sqrt(variance)
        along = np.linspace(0, 1, 65)[:, None] * self._lengths(z)
        left = np.maximum(z * z - along * (2 * self._slopes + self._bends * along), 0)
        moved, spread = along * (gradient @ self._paths), np.sqrt(left * variance)
        return float((spread - moved).max()), float((spread + moved).max())

    def interval(self, value: float, gradient: Array, z: float, *, skewed: bool) -> tuple[float, float]:
        """A `skewed` quantity is taken on a log scale, which turns linear within a standard error of 0."""
        if (self.unidentified & (gradient != 0)).any():
            return -math.inf, math.inf
        down, up = self.reach(gradient, z)
        if not (skewed and value > 0 and up > 0):
            return value - down, value + up
        scale = max(down, up) / z
        middle, stretch = math.asinh(value / scale), math.hypot(value, scale)
        return scale * math.sinh(middle - down / stretch), scale * math.sinh(middle + up / stretch)


def _inverse(curvature: Array) -> Array:
    """The inverse, in which a direction that is flat, or seems to curve the wrong way, is vast."""
    scale = np.sqrt(np.maximum(np.diag(curvature), 1e-4))
    values, vectors = np.linalg.eigh(curvature / np.outer(scale, scale))
    vectors /= scale[:, None]
    return np.asarray((vectors / np.where(values > _NOISE, values, _FLAT**1.25)) @ vectors.T)
