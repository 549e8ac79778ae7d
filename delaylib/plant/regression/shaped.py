"""A long smooth block's Jacobian, which is too large to form."""

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.operators import Convolution


class Shaped(Convolution):
    """A convolution whose taps are `basis` times the parameters."""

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
