"""The prior of smooth taps: the diagonal–correlated (DC) kernel of Chen, Ohlsson and Ljung."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.operators import Convolution
from delaylib.plant import tuning


class Kernel(NamedTuple):
    """cov(b_j, b_k) ∝ size² exp(−(j + k)/decay − |j − k|/width), with both times in samples."""

    decay: float
    width: float = tuning.KERNEL_WIDTHS[0]
    size: float = 1.0


@lru_cache(maxsize=32)
def kernel_basis(taps: int, decay: float, width: float, interpolated: bool) -> Array:
    """Columns whose N(0, 1) combinations are draws from the kernel.

    If `interpolated`, there is a column for each of some knots, closest where the taps are large.
    """
    knots = lags = np.arange(taps)
    if interpolated:
        count = tuning.KERNEL_KNOTS[width > 2]
        shares = np.linspace(0, -math.expm1((1 - taps) / (2 * decay)), count)
        knots = np.unique(np.round(-2 * decay * np.log1p(-shares)))
    # The Cholesky factor of a Markov process's covariance is known.
    innovations = np.sqrt(-np.expm1(-2 * np.diff(knots, prepend=-np.inf) / width))
    basis = np.tril(np.exp(-np.abs(knots[:, None] - knots) / width)) * innovations
    if interpolated:
        basis = np.transpose([np.interp(lags, knots, column) for column in basis.T])
    basis *= np.exp(-lags / decay)[:, None]
    return np.asarray(basis / np.linalg.norm(basis))


class KernelConvolution(Convolution):
    """The Jacobian of a long smooth block, whose taps are `basis` times the parameters."""

    def __init__(self, u: Array, rows: Array, basis: Array) -> None:
        super().__init__(u, rows, len(basis))
        self.basis = basis

    def dot(self, theta: Array) -> Array:
        return super().dot(self.basis @ theta)

    def adjoint(self, values: Array) -> Array:
        return np.asarray(super().adjoint(values) @ self.basis)

    def column(self, k: int) -> Array:
        return super().dot(self.basis[:, k])

    def dense(self) -> Array:
        return np.asarray(super().dense() @ self.basis)
