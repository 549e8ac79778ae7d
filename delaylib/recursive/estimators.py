"""Recursive estimates of an ARMAX system's parameters. Equation numbers are Chen and Guo's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, whole
from delaylib.recursive.signals import beside, checkpoints, refuse_overflow, rows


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
    y = rows("y", y)
    u = beside("u", u, q, "y", y)
    return y, u, (p, q, r), (p + r) * y.shape[1] + q * u.shape[1]


def _run(
    y: Array,
    u: Array,
    orders: tuple[int, int, int],
    d: int,
    theta0: ArrayLike | None,
    keep_residuals: bool,
    root: Array | None,
) -> Run:
    from delaylib.recursive import kernels

    length, outputs = y.shape
    shape = d, outputs
    theta = np.zeros(shape) if theta0 is None else rows("theta0", theta0)
    if theta.shape != shape:
        raise ValueError(f"theta0 has shape {theta.shape}; these orders and signals need {shape}")
    steps = checkpoints(length)
    residuals = np.empty((length if keep_residuals else 1, outputs))
    thetas, r = kernels.estimates(y, u, orders, theta, steps, residuals, root)
    refuse_overflow("y, u and theta0", steps, thetas, r)
    return Run(steps, thetas, residuals if keep_residuals else None)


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
    return _run(*_problem(y, u, orders), theta0, keep_residuals, None)


def least_squares(
    y: ArrayLike,
    u: ArrayLike | None,
    orders: Sequence[int],
    theta0: ArrayLike | None = None,
    *,
    keep_residuals: bool = False,
) -> Run:
    """`stochastic_gradient` with the matrix I + Σ φφᵀ in place of the number r_n = 1 + Σ |φ|².

    Each estimate minimises ‖θ − theta0‖² + Σ |y_{i+1} − θᵀφ_i|², over the regressors of eq. 4.
    The first term weighs as much as one sample of size 1, so scale very small signals up.
    """
    y, u, orders, d = _problem(y, u, orders)
    return _run(y, u, orders, d, theta0, keep_residuals, np.eye(d))


def regressors(
    y: ArrayLike, u: ArrayLike | None, w: ArrayLike | None, orders: Sequence[int]
) -> Array:
    """The (n, d) array whose row k is φ_{k+1}: eq. 9, or eq. 4 if `w` holds a run's residuals.

    `w` has the shape of `y`, and may be None if r = 0.
    """
    from delaylib.recursive import kernels

    y, u, orders, d = _problem(y, u, orders)
    w = beside("w", w, orders[2], "y", y)
    if w.size and w.shape != y.shape:
        raise ValueError(f"w has shape {w.shape}; it must have that of y, {y.shape}")
    return np.asarray(kernels.regressors(y, u, w, orders, d))
