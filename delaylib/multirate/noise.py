"""The noise distribution: from residuals to log-densities, and to the weights of the M-step."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.multirate.delays import LogDensities, Posterior
from delaylib.multirate.grid import Grid, refuse_table
from delaylib.multirate.operators import Ties, Weights

MOST_OUTLIERS = 0.4  # as a share of the outputs, so that the inliers stay the majority
QUIETEST = 1e-8  # of the outputs' width; noise-free data would take σ to 0
EXACT = 0.01  # residuals this far below the least step in y show that nothing was rounded
CORRELATIONS = (1e-6, 0.9999)  # the AR(1) coefficient's range; at 1 an innovation has no variance


def outlier_log_density(grid: Grid) -> Array:
    """An outlier says nothing of the system: it is a Cauchy draw as wide as the outputs."""
    _, middle, width = grid.usual
    return np.asarray(
        -2 * np.log(np.hypot(1, (grid.y - middle) / width)) - math.log(math.pi * width)
    )


@dataclass(frozen=True)
class Noise:
    """Gaussian noise, with or without outliers and autocorrelation.

    `outliers` is the probability that an output is an outlier. `correlation` is the AR(1)
    coefficient between outputs a typical gap apart, and its powers hold across other gaps; after
    an outlier the noise starts afresh. None leaves a feature out.
    """

    std: float
    outliers: float | None = None
    correlation: float | None = None

    @property
    def name(self) -> str:
        features = {"autocorrelated": self.correlation, "outliers": self.outliers}
        return "+".join(name for name in features if features[name] is not None) or "gaussian"

    def negligible(self, grid: Grid) -> bool:
        """Whether rounding is all that is left."""
        return self.std < 10 * QUIETEST * grid.usual.width

    def log_densities(self, grid: Grid, residuals: Array) -> LogDensities:
        """Eq. 5, with the normaliser √(2π) σ, and its like for outliers and for pairs."""
        level = math.log1p(-(self.outliers or 0)) - math.log(math.sqrt(math.tau) * self.std)
        outlier = pairs = None
        if self.outliers is not None:
            outlier = math.log(self.outliers) + outlier_log_density(grid)
        if self.correlation is not None:
            refuse_table(len(grid.y), len(residuals), pairs=True)
            r = (self.correlation**grid.spacing)[:, None, None]
            z = np.ascontiguousarray(residuals.T) / self.std
            pairs = np.square(z[:, None, :] - r * np.roll(z, 1, axis=0)[:, :, None])
            pairs *= -0.5 / (1 - r**2)
            pairs += level - np.log1p(-(r**2)) / 2
        return LogDensities(residuals**2 * (-0.5 / self.std**2) + level, grid.first, outlier, pairs)

    def quadratic(
        self, grid: Grid, residuals: Array, posterior: Posterior
    ) -> tuple[Weights, Array]:
        """The cost of eq. 7 as a quadratic in x: its weights W, and its downhill slope b − W x."""
        inliers = posterior.inliers
        if posterior.pairs is None or self.correlation is None:
            return Weights(grid.scatter(inliers)), grid.scatter(inliers * residuals)
        # A pair costs (e − r e′)²/(1 − r²), where a lone output costs e².
        r = self.correlation**grid.spacing
        ties = Ties(grid.index, posterior.pairs, r / (1 - r**2))
        own = inliers + ties._replace(strength=r * ties.strength).pull(np.ones_like(residuals))
        slope = grid.scatter(own * residuals - ties.pull(residuals))
        return Weights(grid.scatter(own), ties), slope

    def update(self, grid: Grid, residuals: Array, posterior: Posterior) -> Self:
        """The most likely distribution, given the posterior."""
        count = float(posterior.inliers.sum())
        squares = float(np.vdot(posterior.inliers, residuals**2))
        correlation = self.correlation
        if posterior.pairs is not None:
            correlation, squares = _fit_ar1(grid, residuals, posterior.pairs, count, squares)
        return self.bounded(grid, math.sqrt(squares / count), count, correlation)

    def bounded(self, grid: Grid, std: float, count: float, correlation: float | None) -> Self:
        """With these estimates and `count` inliers, as far as the limits on each allow."""
        outliers, floor = self.outliers, QUIETEST * grid.usual.width
        if outliers is not None:
            outliers = min(max(1 - float(count) / len(grid.y), 1e-12), MOST_OUTLIERS)
        if outliers is not None or std > EXACT * grid.resolution:
            # Or jitter and outliers would be found in the steps of a coarse sensor.
            floor = max(floor, grid.resolution / math.sqrt(12 * (1 - (correlation or 0) ** 2)))
        return type(self)(max(std, floor), outliers, correlation)

    @property
    def vector(self) -> Array:
        return np.array([math.log(self.std), math.sqrt(self.outliers or 0), self.correlation or 0])

    def at(self, vector: Array) -> Self:
        return type(self)(
            math.exp(min(max(vector[0], math.log(self.std) - 2), math.log(self.std) + 2)),
            self.outliers and min(max(vector[1] ** 2, 1e-12), MOST_OUTLIERS),
            self.correlation and float(np.clip(vector[2], *CORRELATIONS)),
        )


def _fit_ar1(
    grid: Grid, residuals: Array, pairs: Array, count: float, squares: float
) -> tuple[float, float]:
    """The most likely AR(1) coefficient, and the sum of squared innovations that it leaves."""
    now, last = residuals.T, np.roll(residuals.T, 1, axis=0)
    into, out_of = np.einsum("ikj->ij", pairs), np.einsum("ikj->ik", pairs)
    terms = (into, into * now**2 + out_of * last**2, np.einsum("ikj,ik->ij", pairs, last) * now)
    gaps, kind = np.unique(np.minimum(grid.spacing, 1e9), return_inverse=True)
    n, both, cross = (np.bincount(kind, np.einsum("ij->i", term)) for term in terms)

    def innovations(r: Array) -> float:
        return max(float(squares + np.sum(r * (r * both - 2 * cross) / (1 - r**2))), 1e-300)

    def slope(correlation: float) -> float:
        r = correlation**gaps
        misfit = (r * both - (1 + r**2) * cross) / (1 - r**2) * (count / innovations(r))
        return float(np.sum(gaps * r * (n * r - misfit) / (1 - r**2)))

    # Gaps below the typical one make the slope at 0 useless as a bracket, so walk down from 1.
    best = upper = CORRELATIONS[1]
    for best in (upper, 0.5, 0.05, CORRELATIONS[0]):
        if slope(best) > 0:
            best = scipy.optimize.brentq(slope, best, upper) if best < upper else best
            break
        upper = best
    return best, innovations(best**gaps)
