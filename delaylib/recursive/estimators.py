"""Recursive estimates of an ARMAX system's parameters. Equation numbers are Chen and Guo's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, whole
from delaylib.recursive.signals import checkpoints, refuse_overflow, rows


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The estimates along one pass over a record."""

    steps: Array  # (checkpoints,): rows seen so far; the last is all of them
    thetas: Array  # (checkpoints, d, outputs)
    residuals: Array | None  # (n, outputs), a priori; only with keep_residuals=True

    @property
    def theta(self) -> Array:
        """The estimate after the last sample, (d, outputs), laid out as in eq. 2."""
        return np.asarray(self.thetas[-1])

    def __repr__(self) -> str:
        return f"Run(samples={self.steps[-1]}, theta=\n{np.array2string(self.theta, precision=4)})"


def _problem(
    y: ArrayLike, u: ArrayLike | None, orders: Sequence[int]
) -> tuple[Array, Array, tuple[int, int, int], int]:
    """The checked signals and orders, and the length d of the regressor."""
    if np.shape(orders) != (3,):
        raise ValueError(f"orders is {orders!r}; it must be three whole numbers, (p, q, r)")
    p, q, r = (whole(f"orders[{k}]", order) for k, order in enumerate(orders))
    if p + q + r == 0:
        raise ValueError(f"orders is {orders!r}; at least one order must be above 0")
    if u is None and q:
        raise ValueError(f"u is None, but orders has q = {q}; give the input, or set q to 0")
    y = rows("y", y)
    u = np.empty((len(y), 0)) if u is None else rows("u", u)
    if len(u) != len(y):
        raise ValueError(f"u has {len(u)} rows and y has {len(y)}; give both one row per sample")
    return y, u, (p, q, r), (p + r) * y.shape[1] + q * u.shape[1]


def _first_estimate(theta0: ArrayLike | None, shape: tuple[int, int]) -> Array:
    theta = np.zeros(shape) if theta0 is None else rows("theta0", theta0)
    if theta.shape != shape:
        raise ValueError(f"theta0 has shape {theta.shape}; these orders and signals need {shape}")
    return theta


def stochastic_gradient(
    y: ArrayLike,
    u: ArrayLike | None,
    orders: Sequence[int],
    theta0: ArrayLike | None = None,
    *,
    keep_residuals: bool = False,
) -> Run:
    """Estimate θᵀ = [−A₁ … −A_p, B₁ … B_q, C₁ … C_r] by eq. 3–5, for `orders` = (p, q, r).

    `y` is (n,) or (n, outputs), and `u` is (n,) or (n, inputs), or None if q = 0. Row 0 is time 1
    and everything earlier is zero, so the first update comes with row 1. `theta0` is
    (d, outputs), with d = (p + r)·outputs + q·inputs, and defaults to zeros.
    """
    from delaylib.recursive import kernels

    y, u, orders, d = _problem(y, u, orders)
    length, outputs = y.shape
    theta = _first_estimate(theta0, (d, outputs))
    steps = checkpoints(length)
    residuals = np.empty((length if keep_residuals else 1, outputs))
    thetas, r = kernels.gradient(y, u, orders, theta, steps, residuals)
    refuse_overflow("y, u and theta0", steps, thetas, r)
    return Run(steps, thetas, residuals if keep_residuals else None)
