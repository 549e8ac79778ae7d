"""The system that Chen and Guo identify. Equation numbers are theirs."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from delaylib.checks import Array, finite
from delaylib.recursive.signals import beside, rows
lazy from delaylib.recursive import kernels


def _matrices(name: str, values: ArrayLike) -> Array:
    array = finite(name, values).copy()
    if array.ndim not in (0, 1, 3) or 0 in array.shape[1:]:
        raise ValueError(
            f"{name} has shape {array.shape}; it must be a list of numbers or of matrices, "
            f"one per lag. Write a single matrix as [{name}1]"
        )
    return array if array.ndim == 3 else array.reshape(-1, 1, 1)


class ARMAX:
    """A linear system whose noise is a moving average (eq. 1 of Chen and Guo).

    With the input u, the white noise w and lags k from 1, the output y obeys
    `y[n] + Σ A_k y[n − k] = Σ B_k u[n − k] + w[n] + Σ C_k w[n − k]`. Each argument lists one matrix
    for each lag, and may be empty. A number stands for a 1 × 1 matrix.

    Parameters
    ----------
    A : array_like, shape (p,) or (p, outputs, outputs), optional
        The coefficients of the past outputs.
    B : array_like, shape (q,) or (q, outputs, inputs), optional
        The coefficients of the past inputs.
    C : array_like, shape (r,) or (r, outputs, outputs), optional
        The coefficients of the past noise.

    Attributes
    ----------
    orders : tuple of int
        The numbers of lags, (p, q, r).
    outputs, inputs : int
        The numbers of channels.

    Raises
    ------
    ValueError
        If a value is not finite, or the matrices' shapes disagree.

    Examples
    --------
    >>> import delaylib as dl
    >>> system = dl.ARMAX(A=[-0.5], B=[1.0], C=[0.3])
    >>> system.theta.tolist(), system.is_spr()
    ([[0.5], [1.0], [0.3]], True)
    >>> system.simulate(u=[1, 0, 0, 0], w=[0, 0, 0, 0]).ravel().tolist()
    [0.0, 1.0, 0.5, 0.25]
    """

    def __init__(self, A: ArrayLike = (), B: ArrayLike = (), C: ArrayLike = ()) -> None:
        self.A, self.B, self.C = _matrices("A", A), _matrices("B", B), _matrices("C", C)
        self.orders = len(self.A), len(self.B), len(self.C)
        self.outputs: int = next((m.shape[1] for m in (self.A, self.B, self.C) if len(m)), 1)
        self.inputs: int = self.B.shape[2] if len(self.B) else 0
        for name, given in zip("ABC", (self.A, self.B, self.C), strict=True):
            shape = self.outputs, self.inputs if name == "B" else self.outputs
            if len(given) and given.shape[1:] != shape:
                raise ValueError(
                    f"{name} holds matrices of shape {given.shape[1:]}; "
                    f"with {self.outputs} output(s) they must be {shape}"
                )

    @property
    def theta(self) -> Array:
        """The parameters θ = [−A₁ … −A_p, B₁ … B_q, C₁ … C_r]ᵀ of eq. 2.

        The shape is (d, outputs), with d = (p + r)·outputs + q·inputs.
        """
        blocks = [matrix.T for matrix in (*-self.A, *self.B, *self.C)]
        return np.vstack([np.empty((0, self.outputs)), *blocks])

    def simulate(self, u: ArrayLike | None, w: ArrayLike) -> Array:
        """Run the system from rest.

        Parameters
        ----------
        u : array_like, shape (n,) or (n, inputs), or None
            The input. It may be None if q = 0.
        w : array_like, shape (n,) or (n, outputs)
            The white noise, in output units.

        Returns
        -------
        ndarray, shape (n, outputs)
            The output y.

        Raises
        ------
        ValueError
            If a shape does not fit, a value is not finite, or the output overflows.
        """
        w = rows("w", w)
        u = beside("u", u, len(self.B), "w", w)
        for name, signal, width in ("w", w, self.outputs), ("u", u, self.inputs):
            if width and signal.shape[1] != width:
                raise ValueError(f"{name} has {signal.shape[1]} column(s); give it {width}")
        y = np.empty(w.shape)
        if (done := kernels.simulate(self.theta, self.orders, u, w, y)) < len(y):
            raise ValueError(
                f"the output overflowed at row {done}; make A stable, or scale u and w down"
            )
        return y

    def is_spr(self) -> bool:
        """Test whether C(z) − I/2 is strictly positive real, as Chen and Guo's theorems assume.

        That is so if H = C + Cᴴ − I is positive definite on the unit circle. Positivity carries
        over to the disc, so this also rules out zeros of det C(z) there.

        Returns
        -------
        bool
            Whether the condition holds. A margin below 1e-12 counts as none.
        """
        if not len(self.C) or np.abs(self.C).max() >= 1:  # H > 0 needs every ‖C_k‖ < 1
            return not len(self.C)
        r, m = len(self.C), self.outputs
        terms = np.array([*self.C[::-1].transpose(0, 2, 1), np.eye(m), *self.C])  # of zʳ H(z)
        # An eigenvalue of H changes sign only at a zero of det H. The companion pencil gives them
        # all, so a test at and between their angles misses no dip, however narrow.
        a, b = np.eye(2 * r * m, k=m), np.eye(2 * r * m)
        a[-m:], b[-m:, -m:] = -np.hstack(list(terms[:-1])), terms[-1]
        top, bottom = scipy.linalg.eigvals(a, b, homogeneous_eigvals=True)
        angles = np.unique([0, np.pi, *np.abs(np.angle(top * bottom.conj()))])
        angles = np.append(angles, (angles[1:] + angles[:-1]) / 2)
        h = np.tensordot(np.exp(1j * np.outer(angles, np.arange(-r, r + 1))), terms, 1)
        return bool(np.linalg.eigvalsh(h).min() > 1e-12)

    def __repr__(self) -> str:
        return f"ARMAX(A={self.A.tolist()}, B={self.B.tolist()}, C={self.C.tolist()})"
