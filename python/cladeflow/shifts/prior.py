"""The law from which a new regime draws its rates."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..models import checks


@dataclass(frozen=True)
class RatePrior:
    """Independent laws for the rates of a regime.

    Attributes:
        birth: The mean of the exponential law of speciation at the start of the regime.
        death: The mean of the exponential law of extinction. With 0 there is no extinction.
        trend: The standard deviation of the centred normal law of the trend z. At a time x into the regime,
            speciation is its first value times exp(z x) if z < 0, and 2 - exp(-z x) if z > 0.
            With 0, regimes are constant.
        varying: The chance that a regime draws a trend from that law, and is not constant.
    """

    birth: float
    death: float
    trend: float = 0.0
    varying: float = 1.0

    def __post_init__(self) -> None:
        for name in ("birth", "death", "trend"):
            what, value = f"The prior's scale for {name}", getattr(self, name)
            number = checks.positive(value, what) if name == "birth" else checks.number(value, what, 0)
            object.__setattr__(self, name, number)

    @classmethod
    def wide(cls, species: float, age: float, *, varying: bool) -> RatePrior:
        """The defaults of `BAMMtools::setBAMMpriors`: means five times the rate of pure birth."""
        mean = 5 * math.log(max(species, 3) / 2) / age
        return cls(mean, mean, math.log(10) / (2 * age) if varying else 0.0)

    def quadrature(self, refinement: int = 1) -> np.ndarray:
        """Rows of birth, death, trend and weight that integrate survival over this law.

        Survival bends sharply where the two rates are equal, and changes with their size over many scales.
        So the rates are taken in polar form, with points crowded at that angle and spread evenly in log size.
        """
        fineness = refinement * (2 if self.trend else 3)
        steps = np.linspace(-2.2, 3.2, 5 * fineness + 1)
        sizes = np.exp(steps - np.exp(-steps))
        size_weights = sizes ** (2 if self.death else 1) * np.exp(-sizes) * (1 + np.exp(-steps))
        shares, share_weights = np.ones(1), np.ones(1)
        if self.death:
            points, weights = _gauss_legendre(4 * fineness)
            level = self.death / (self.birth + self.death)
            shares = level + np.outer([-level, 1 - level], points**2).ravel()
            share_weights = np.outer([level, 1 - level], points * weights).ravel()
        trends, trend_weights = np.zeros(1), np.ones(1)
        if self.trend:
            points, weights = _gauss_half_normal(3 * refinement)
            trends, trend_weights = self.trend * np.concatenate([-points, points]), np.tile(weights, 2)
            if self.varying < 1:
                trends = np.append(trends, 0)
                trend_weights = np.append(self.varying / 2 * trend_weights, 1 - self.varying)
        size, share, trend = (axis.ravel() for axis in np.meshgrid(sizes, shares, trends, indexing="ij"))
        weight = np.einsum("i,j,k->ijk", size_weights, share_weights, trend_weights).ravel()
        rates = [self.birth * size * share, self.death * size * (1 - share), trend]
        return np.column_stack([*rates, weight / weight.sum()])


def _gauss_legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """On the unit interval."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


def _gauss_half_normal(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The Gauss rule of the half-normal law: a trend's effect has a kink at 0, so each sign has its own."""
    points, weights = _gauss_legendre(60)
    points = 10 * points
    roots = np.sqrt(weights * np.exp(-(points**2) / 2))
    basis = np.linalg.qr(roots[:, None] * np.vander(points, count, increasing=True))[0]
    nodes, vectors = np.linalg.eigh(basis.T @ (points[:, None] * basis))
    return nodes, vectors[0] ** 2
