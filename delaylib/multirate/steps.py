"""The three M-steps. Each turns the gradient g (eq. 10) and the curvature Q into a move."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from delaylib.checks import Array, positive, whole
from delaylib.multirate.operators import SINGULAR, Curvature, SingularError, probe


class Step(Protocol):
    """The protocol of an M-step: any object with the method `move` can be given to `iterate`.

    Examples
    --------
    This is steepest descent with an exact line search.

    >>> import delaylib as dl
    >>> class Steepest:
    ...     def move(self, gradient, curvature):
    ...         return gradient @ gradient / (gradient @ (curvature @ gradient)) * gradient
    >>> record = dl.simulate(dl.FIR(2), [0.4, 0.9], length=1000).record
    >>> dl.iterate(record, dl.FIR(2), Steepest(), 0, 0.1, iterations=5).thetas[-1].round(1).tolist()
    [0.4, 0.9]
    """

    def move(self, gradient: Array, curvature: Curvature) -> Array:
        """Choose the move of one iteration.

        Parameters
        ----------
        gradient : ndarray, shape (parameters,)
            g of eq. 10, which is σ² times the gradient of the log-likelihood. Move along it.
        curvature : Curvature
            The matrix Q. A move d lowers the E-step's cost by gᵀd − ½ dᵀQd.

        Returns
        -------
        ndarray, shape (parameters,)
            The move d. The next estimate is θ + d.
        """


@dataclass(frozen=True)
class EM:
    """The exact M-step of expectation–maximisation, which solves Q d = g (eq. 8 of Chen et al.).

    On a nonlinear model this is one Gauss–Newton move.

    Examples
    --------
    With no delays, one move reaches the least-squares estimate.

    >>> import delaylib as dl
    >>> record = dl.simulate(dl.FIR(2), [0.4, 0.9], length=1000).record
    >>> dl.iterate(record, dl.FIR(2), dl.EM(), 0, 0.1, iterations=1).thetas[-1].round(1).tolist()
    [0.4, 0.9]
    """

    def move(self, gradient: Array, curvature: Curvature) -> Array:
        """Solve for the move.

        Parameters
        ----------
        gradient : ndarray, shape (parameters,)
            The gradient g.
        curvature : Curvature
            The matrix Q.

        Returns
        -------
        ndarray, shape (parameters,)
            The move Q⁻¹ g.

        Raises
        ------
        ValueError
            If Q is singular.
        """
        return curvature.solve(gradient)


@dataclass(frozen=True)
class EGD:
    """Expectation gradient descent, which moves by d = λ g (eq. 11 of Chen et al.).

    Parameters
    ----------
    size : float, default 1.0
        The step λ is `size`/λ_max, where λ_max is the largest eigenvalue of Q. By eq. 13, the
        loop is sure to converge for `size` below 2.

    Raises
    ------
    ValueError
        If `size` is not a positive, finite number.

    Examples
    --------
    >>> import delaylib as dl
    >>> record = dl.simulate(dl.FIR(2), [0.4, 0.9], length=1000).record
    >>> dl.iterate(record, dl.FIR(2), dl.EGD(size=0.5), 0, 0.1).thetas[-1].round(1).tolist()
    [0.4, 0.9]
    """

    size: float = 1.0

    def __post_init__(self) -> None:
        positive("size", self.size)

    def move(self, gradient: Array, curvature: Curvature) -> Array:
        """Move along the gradient.

        Parameters
        ----------
        gradient : ndarray, shape (parameters,)
            The gradient g.
        curvature : Curvature
            The matrix Q, whose largest eigenvalue sets λ.

        Returns
        -------
        ndarray, shape (parameters,)
            The move λ g.

        Raises
        ------
        ValueError
            If Q is zero.
        """
        largest = curvature.largest_eigenvalue()
        if largest <= 0:
            raise SingularError
        return self.size / largest * gradient


@dataclass(frozen=True)
class EMD:
    """The multi-direction step of Chen et al. (eq. 14–27), which never inverts Q.

    It takes the move d that minimises ‖g − Q d‖ in the Krylov space, the span of g, Qg, Q²g, ….

    Parameters
    ----------
    directions : int, default 4
        The number of vectors that span the space, at least 1. Each costs one product with Q. With
        one for each parameter, the move is that of `EM`.

    Raises
    ------
    ValueError
        If `directions` is not a whole number from 1 up.

    Examples
    --------
    >>> import delaylib as dl
    >>> record = dl.EXAMPLE1.simulate(seed=0).record
    >>> trace = dl.iterate(record, dl.FIR(6), dl.EMD(directions=2), 3, 0.1, iterations=5)
    >>> trace.products, trace.solves
    (10, 0)
    """

    directions: int = 4

    def __post_init__(self) -> None:
        whole("directions", self.directions, 1)

    def move(self, gradient: Array, curvature: Curvature) -> Array:
        """Find the best move in the Krylov space, by Arnoldi's method.

        Parameters
        ----------
        gradient : ndarray, shape (parameters,)
            The gradient g.
        curvature : Curvature
            The matrix Q, which is used only in products.

        Returns
        -------
        ndarray, shape (parameters,)
            The move d.
        """
        if not gradient.any():
            return gradient
        basis, hessenberg = arnoldi(curvature.__matmul__, gradient, self.directions)
        target = np.zeros(len(hessenberg))
        target[0] = basis[0] @ gradient  # β e₁ of eq. 22
        return np.asarray(np.linalg.lstsq(hessenberg, target)[0] @ basis)


def arnoldi(product: Callable[[Array], Array], start: Array, size: int) -> tuple[Array, Array]:
    """An orthonormal basis (l, m) of span{v, Qv, …}, and the matrix P (l + 1, l) of eq. 18.

    l falls short of `size` when the space is exhausted, and a move within it is then exact.
    """
    size = min(size, len(start))
    basis, hessenberg = np.empty((size, len(start))), np.zeros((size + 1, size))
    vector, length = start, math.sqrt(start @ start)
    for k in range(size):
        basis[k] = vector / length
        vector, earlier = product(basis[k]), basis[: k + 1]
        for _ in range(2):  # one pass of Gram–Schmidt loses orthogonality when Q is ill-conditioned
            overlaps = earlier.dot(vector)
            vector = vector - overlaps.dot(earlier)
            hessenberg[: k + 1, k] += overlaps
        hessenberg[k + 1, k] = length = math.sqrt(vector.dot(vector))
        if length <= 1e-14 * hessenberg[k, k]:
            break
    return basis[: k + 1], hessenberg[: k + 2, : k + 1]


def refuse_singular(curvature: Curvature) -> None:
    """A step that never inverts Q would return one of many answers without a word."""
    if isinstance(curvature.jacobian, np.ndarray):
        curvature.solve(np.zeros(curvature.size))
        return
    # A few Ritz values find a null direction without forming Q.
    if not (scale := curvature.jacobian.scales).all():
        raise SingularError
    _, hessenberg = arnoldi(lambda v: curvature @ (v / scale) / scale, probe(len(scale)), 16)
    values = np.linalg.eigvalsh(hessenberg[:-1])
    if values[0] <= SINGULAR * values[-1]:
        raise SingularError
