"""The Jacobian J = ∂x/∂θ and the curvature Q = JᵀWJ, as matrices or as products alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from delaylib.checks import Array

DENSE = 64  # up to this many parameters, a formed Q is quicker than products
SINGULAR = 1e-12  # an eigenvalue this far below the largest, after scaling, counts as zero


class SingularError(ValueError):
    """The record does not determine every parameter."""

    def __str__(self) -> str:
        return (
            "Q is singular: the input does not excite every parameter. Look for a constant or "
            "repeated input, too few frequencies or too few outputs; or use fewer parameters"
        )


def lagged(u: Array, rows: Array, order: int) -> Array:
    """The regressors [u(s), …, u(s − order + 1)] of each s in `rows`, input by input."""
    windows = sliding_window_view(u, order, axis=0)[:, :, ::-1]
    return np.reshape(windows[rows - order + 1], (len(rows), -1))


class Convolution:
    """`lagged(u, rows, order)` as an operator: products cost O(L log order), by overlap–save."""

    def __init__(self, u: Array, rows: Array, order: int) -> None:
        self.u, self.rows, self.order = u, rows, order
        self.shape = (len(rows), order * u.shape[1])
        self.width = scipy.fft.next_fast_len(min(8 * order, len(u) + order), real=True)
        hop = self.width - order + 1
        block, place = np.divmod(rows - order + 1, hop)
        needed, block = np.unique(block, return_inverse=True)
        self.places = block * self.width + place + order - 1
        padded = np.pad(u.T, ((0, 0), (0, self.width)))
        blocks = sliding_window_view(padded, self.width, axis=1)[:, needed * hop]
        self.spectra = scipy.fft.rfft(blocks)  # (inputs, blocks, frequencies)

    def dot(self, theta: Array) -> Array:
        """J θ, a convolution."""
        taps = scipy.fft.rfft(theta.reshape(-1, self.order), self.width)
        spectrum = np.einsum("ibf,if->bf", self.spectra, taps)
        return np.asarray(scipy.fft.irfft(spectrum, self.width).ravel()[self.places])

    def adjoint(self, values: Array) -> Array:
        """Jᵀ v, a correlation."""
        blocks = np.zeros(self.spectra.shape[1] * self.width)
        blocks[self.places] = values
        spectrum = scipy.fft.rfft(blocks.reshape(-1, self.width))
        summed = np.einsum("ibf,bf->if", self.spectra, np.conjugate(spectrum, out=spectrum))
        return np.ravel(scipy.fft.irfft(summed.conj(), self.width)[:, : self.order])

    @cached_property
    def scales(self) -> Array:
        """The size of each column."""
        return np.repeat(np.abs(self.u).max(axis=0), self.order)

    def column(self, k: int) -> Array:
        """J e_k, which needs no transform."""
        return np.asarray(self.u[:, k // self.order].take(self.rows - k % self.order))

    def dense(self) -> Array:
        return lagged(self.u, self.rows, self.order)

    def gram(self, weights: Array) -> Array:
        """Jᵀ diag(weights) J, a thousand rows at a time."""
        total = np.zeros((self.shape[1], self.shape[1]))
        for start in range(0, len(self.rows), 1024):
            part = slice(start, start + 1024)
            block = lagged(self.u, self.rows[part], self.order) * np.sqrt(weights[part, None])
            total += block.T @ block
        return total


class Bordered:
    """[1, J]: a convolution after a column of ones, which carries the offset."""

    def __init__(self, inner: Convolution) -> None:
        self.inner, self.shape = inner, (inner.shape[0], inner.shape[1] + 1)
        self.scales = np.append(1, inner.scales)

    def dot(self, theta: Array) -> Array:
        return np.asarray(theta[0] + self.inner.dot(theta[1:]))

    def adjoint(self, values: Array) -> Array:
        return np.append(values.sum(), self.inner.adjoint(values))

    def column(self, k: int) -> Array:
        return self.inner.column(k - 1) if k else np.ones(self.shape[0])


Jacobian = Array | Convolution | Bordered


def adjoint(jacobian: Jacobian, values: Array) -> Array:
    """Jᵀ v."""
    return values @ jacobian if isinstance(jacobian, np.ndarray) else jacobian.adjoint(values)


def dense(jacobian: Jacobian) -> Array:
    """J as a matrix."""
    return jacobian.dense() if isinstance(jacobian, Convolution) else np.asarray(jacobian)


class Ties(NamedTuple):
    """How autocorrelated noise couples each output's rows to those of the output before."""

    rows: Array  # (delays, outputs): the grid's index
    pairs: Array  # (outputs, last delay, delay)
    strength: Array  # (outputs,)

    def pull(self, table: Array) -> Array:
        """On each entry of a (delays, outputs) table, from the outputs before and after."""
        before = np.einsum("ikj,ki->ji", self.pairs, np.roll(table, 1, axis=1) * self.strength)
        after = np.einsum("ikj,ij->ki", self.pairs, (table * self.strength).T.copy())
        return np.asarray(before + np.roll(after, -1, axis=1))


class Weights(NamedTuple):
    """W: the diagonal a, less any ties."""

    diagonal: Array
    ties: Ties | None = None

    def times(self, values: Array) -> Array:
        """W v."""
        product = self.diagonal * values
        if self.ties:
            pulls = self.ties.pull(values[self.ties.rows])
            product -= np.bincount(self.ties.rows.ravel(), pulls.ravel(), len(values))
        return np.asarray(product)

    def gram(self, jacobian: Array) -> Array:
        """JᵀWJ."""
        scaled = jacobian.T * np.sqrt(self.diagonal)
        total = scaled @ scaled.T  # NumPy sees the symmetry, and does half the work
        if self.ties:
            rows, pairs, strength = self.ties
            slopes = jacobian[rows.T]
            pulled = pairs[1:] @ slopes[1:] * strength[1:, None, None]
            cross = np.tensordot(slopes[:-1], pulled, ([0, 1], [0, 1]))
            total -= cross + cross.T
        return np.asarray(total)


@dataclass
class Uses:
    """What has been asked of one Q, however it was done."""

    products: int = 0
    solves: int = 0
    read: bool = False  # as a whole matrix


class Curvature:
    """The symmetric matrix Q = JᵀWJ that the loop gives to a `Step`.

    J is the Jacobian ∂x/∂θ, and W holds the E-step's weights. `curvature @ v` is Q v, for a `v` of
    shape (size,) or (size, columns). A step may use that product, `size` and the members below,
    and `Trace.work` counts each use. Only the loop makes a `Curvature`, so its parameters are not
    part of a step's interface.

    Parameters
    ----------
    jacobian : ndarray or operator, shape (rows, size)
        J, at the samples that some output may have seen.
    weights : Weights
        W, at the same samples.
    prior : ndarray, shape (size,), optional
        What a Gaussian prior on θ adds to the diagonal of Q.

    Attributes
    ----------
    size : int
        The number of parameters.

    Examples
    --------
    >>> import delaylib as dl
    >>> class Looking:
    ...     def move(self, gradient, curvature):
    ...         print(curvature.size, curvature.matrix.shape, (curvature @ gradient).shape)
    ...         return curvature.solve(gradient)
    >>> record = dl.EXAMPLE1.simulate(seed=0).record
    >>> trace = dl.iterate(record, dl.FIR(6), Looking(), 3, 0.1, iterations=1)
    6 (6, 6) (6,)
    """

    def __init__(self, jacobian: Jacobian, weights: Weights, prior: Array | None = None) -> None:
        self.jacobian, self.weights, self.prior = jacobian, weights, prior
        self.size = jacobian.shape[1]
        self.uses = Uses()

    @property
    def matrix(self) -> Array:
        """A copy of Q, with shape (size, size). It counts as a solve, unless Q is also solved."""
        self.uses.read = True
        return self._formed.copy()

    @cached_property
    def _formed(self) -> Array:
        if isinstance(self.jacobian, np.ndarray):
            matrix = self.weights.gram(self.jacobian)
        elif isinstance(self.jacobian, Convolution) and not self.weights.ties:
            matrix = self.jacobian.gram(self.weights.diagonal)
        else:
            columns = map(self.jacobian.column, range(self.size))
            matrix = np.array([self.jacobian.adjoint(self.weights.times(one)) for one in columns])
        return matrix if self.prior is None else matrix + np.diag(self.prior)

    def __matmul__(self, vector: Array) -> Array:
        """Q v; for a matrix, one product for each column."""
        if np.ndim(vector) == 2:
            return np.transpose([self @ column for column in np.transpose(vector)])
        self.uses.products += 1
        if self.size <= DENSE and isinstance(self.jacobian, np.ndarray):
            return np.asarray(self._formed.dot(vector))
        product = adjoint(self.jacobian, self.weights.times(self.jacobian.dot(vector)))
        return product if self.prior is None else product + self.prior * vector

    def as_operator(self) -> Any:
        """Wrap Q for SciPy's iterative solvers.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator, shape (size, size)
            An operator whose products are counted.
        """
        shape = (self.size, self.size)
        return scipy.sparse.linalg.LinearOperator(shape, self.__matmul__, dtype=float)

    def solve(self, gradient: Array) -> Array:
        """Solve Q d = g, by Cholesky's method.

        Parameters
        ----------
        gradient : ndarray, shape (size,) or (size, columns)
            The right-hand side g.

        Returns
        -------
        ndarray
            Q⁻¹ g, in the shape of `gradient`.

        Raises
        ------
        ValueError
            If Q is singular, which means that the input does not excite every parameter.
        """
        self.uses.solves += 1
        factor, move, failed = scipy.linalg.lapack.dposv(self._formed, gradient)
        if failed or (factor.diagonal() ** 2 <= SINGULAR * self._formed.diagonal()).any():
            raise SingularError
        return np.asarray(move)

    def largest_eigenvalue(self) -> float:
        """Find λ_max, which counts as the products that Lanczos' method takes.

        Returns
        -------
        float
            The largest eigenvalue of Q.

        Raises
        ------
        ValueError
            If Q is zero and has more than 64 rows, so that Lanczos' method cannot start.
        """
        if self.size <= DENSE:
            self.uses.products += self.size  # what Lanczos' method needs for the exact value
            return float(np.linalg.eigvalsh(self._formed)[-1])
        if not (self @ probe(self.size)).any():
            raise SingularError
        values, _ = scipy.sparse.linalg.eigsh(self.as_operator(), 1, v0=probe(self.size), tol=1e-6)
        return float(values[0])


def probe(size: int) -> Array:
    """A fixed vector with no structure, to start a Krylov space from."""
    return np.random.default_rng(0).standard_normal(size)
