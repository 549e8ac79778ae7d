"""Recursive estimates of an ARMAX system's parameters. Equation numbers are Chen and Guo's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, whole
from delaylib.recursive.signals import beside, checkpoints, refuse_overflow, rows
lazy from delaylib.recursive import kernels


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The result of `stochastic_gradient` or `least_squares`: the estimates along one pass.

    Attributes
    ----------
    steps : ndarray of int, shape (checkpoints,)
        The number of rows seen at each checkpoint. They are log-spaced, and the last is n.
    thetas : ndarray, shape (checkpoints, d, outputs)
        The estimate at each checkpoint.
    residuals : ndarray, shape (n, outputs), or None
        Each output less its one-step prediction, if `keep_residuals` was set.

    Examples
    --------
    >>> import delaylib as dl
    >>> run = dl.stochastic_gradient(y=[0, 2, 2, 2], u=[1, 1, 1, 1], orders=(0, 1, 0))
    >>> run.steps.tolist(), run.thetas.ravel().round(2).tolist()
    ([1, 2, 3, 4], [0.0, 1.0, 1.33, 1.5])
    """

    steps: Array
    thetas: Array
    residuals: Array | None

    @property
    def theta(self) -> Array:
        """The last estimate, with shape (d, outputs), laid out as `ARMAX.theta`."""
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
    """Estimate an `ARMAX` system by the stochastic gradient algorithm (eq. 3–5 of Chen and Guo).

    At each sample, θ moves by the regressor φ times the residual, divided by `r_n = 1 + Σ ‖φ‖²`.
    Row 0 is time 1 and everything earlier is zero, so the first update comes with row 1.

    Parameters
    ----------
    y : array_like, shape (n,) or (n, outputs)
        The output.
    u : array_like, shape (n,) or (n, inputs), or None
        The input. It may be None if q = 0.
    orders : sequence of int
        The numbers (p, q, r) of lags of the output, the input and the noise.
    theta0 : array_like, shape (d, outputs), optional
        The start, with d = (p + r)·outputs + q·inputs; zeros by default.
    keep_residuals : bool, default False
        Whether to keep the residual of every sample.

    Returns
    -------
    Run
        The last estimate `theta`; `steps` and `thetas` at log-spaced checkpoints; and the
        `residuals`, if they were kept.

    Raises
    ------
    ValueError
        If a shape does not fit, a value is not finite, an order is negative or all are 0, or the
        recursion overflows.

    Examples
    --------
    >>> import numpy as np
    >>> import delaylib as dl
    >>> u, w = np.random.default_rng(0).normal(size=(2, 10_000))
    >>> y = dl.ARMAX(B=[2.0]).simulate(u, 0.1 * w)
    >>> dl.stochastic_gradient(y, u, orders=(0, 1, 0)).theta.round(1).tolist()
    [[2.0]]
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
    """Estimate an `ARMAX` system by recursive least squares.

    This is `stochastic_gradient` with the matrix I + Σ φφᵀ in place of the number r_n. Each
    estimate minimises `‖θ − theta0‖² + Σ ‖y[i + 1] − θᵀφ[i]‖²`, over the regressors of eq. 4. So it
    starts from P₀ = I, which weighs as much as one sample of size 1: scale very small signals up.

    Parameters
    ----------
    y : array_like, shape (n,) or (n, outputs)
        The output.
    u : array_like, shape (n,) or (n, inputs), or None
        The input. It may be None if q = 0.
    orders : sequence of int
        The numbers (p, q, r) of lags of the output, the input and the noise.
    theta0 : array_like, shape (d, outputs), optional
        The start, with d = (p + r)·outputs + q·inputs; zeros by default.
    keep_residuals : bool, default False
        Whether to keep the residual of every sample.

    Returns
    -------
    Run
        The estimates, as from `stochastic_gradient`.

    Raises
    ------
    ValueError
        If a shape does not fit, a value is not finite, an order is negative or all are 0, or the
        recursion overflows.

    Examples
    --------
    >>> import numpy as np
    >>> import delaylib as dl
    >>> u, w = np.random.default_rng(0).normal(size=(2, 10_000))
    >>> y = dl.ARMAX(A=[-0.5], B=[1.0], C=[0.3]).simulate(u, w)
    >>> dl.least_squares(y, u, orders=(1, 1, 1)).theta.round(1).tolist()
    [[0.5], [1.0], [0.3]]
    """
    y, u, orders, d = _problem(y, u, orders)
    return _run(y, u, orders, d, theta0, keep_residuals, np.eye(d))


def regressors(
    y: ArrayLike, u: ArrayLike | None, w: ArrayLike | None, orders: Sequence[int]
) -> Array:
    """Stack the latest outputs, inputs and noise into the regressors φ (eq. 9 of Chen and Guo).

    Parameters
    ----------
    y : array_like, shape (n,) or (n, outputs)
        The output.
    u : array_like, shape (n,) or (n, inputs), or None
        The input. It may be None if q = 0.
    w : array_like, in the shape of `y`, or None
        The white noise. A run's residuals in its place give the regressors of eq. 4. It may be
        None if r = 0.
    orders : sequence of int
        The numbers (p, q, r) of lags of `y`, `u` and `w`.

    Returns
    -------
    ndarray, shape (n, d)
        Row k is φ at time k + 1, and d = (p + r)·outputs + q·inputs.

    Raises
    ------
    ValueError
        If a shape does not fit, a value is not finite, or an order is negative or all are 0.

    Examples
    --------
    >>> import delaylib as dl
    >>> dl.regressors(y=[1, 2], u=[10, 20], w=None, orders=(2, 1, 0)).tolist()
    [[1.0, 0.0, 10.0], [2.0, 1.0, 20.0]]
    """
    y, u, orders, d = _problem(y, u, orders)
    w = beside("w", w, orders[2], "y", y)
    if w.size and w.shape != y.shape:
        raise ValueError(f"w has shape {w.shape}; it must have that of y, {y.shape}")
    return np.asarray(kernels.regressors(y, u, w, orders, d))
