"""The M-step of `fit`: by Cholesky's method if Q is small, and by conjugate gradients if large."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.multirate.operators import SINGULAR, Convolution, Curvature, SingularError
from delaylib.plant import tuning
from delaylib.plant.regression.kernel import KernelConvolution


def inverse_root(matrix: Array, least: float) -> Array | None:
    """R with RᵀQR = I, quickly; None if an eigenvalue of Q may be below `least`."""
    factor, failed = scipy.linalg.lapack.dpotrf(matrix)
    root = None if failed else scipy.linalg.lapack.dtrtri(factor)[0]
    return root if root is not None and least * np.vdot(root, root) < 1 else None


def whitener(matrix: Array) -> Array:
    """Columns R with RᵀQR = I, which span the directions that Q determines."""
    diagonal = matrix.diagonal()
    scale = np.where(diagonal > tuning.TINY**0.5, diagonal, np.inf)[:, None] ** -0.5
    matrix = matrix * scale * scale.T
    if (root := inverse_root(matrix, SINGULAR * len(matrix))) is None:
        values, vectors = np.linalg.eigh(matrix)
        kept = values > SINGULAR * values[-1]
        root = vectors[:, kept] / np.sqrt(values[kept])
    return np.asarray(scale * root)


@dataclass(frozen=True)
class Exact:
    """EM. A search passes through singular Q, and there θ moves only where Q determines it.

    Whether the final estimate is determined is checked apart.
    """

    def move(self, gradient: Array, curvature: Curvature) -> Array:
        try:
            return curvature.solve(gradient)
        except SingularError:
            basis = whitener(curvature.matrix)
            return np.asarray(basis @ (gradient @ basis))


class Krylov:
    """Conjugate gradients, preconditioned by the inputs' spectrum so that colour costs little."""

    def __init__(self, jacobian: Convolution) -> None:
        u, self.order, (longest, fewest) = jacobian.u, jacobian.order, tuning.WELCH
        self.width = scipy.fft.next_fast_len(2 * self.order, real=True)
        # Welch's estimate, from segments short enough that there are plenty to average.
        piece = max(2, min(self.width, longest, len(u) // fewest))
        starts = np.linspace(0, len(u) - piece, min(2 * len(u) // piece, fewest**2)).astype(int)
        window = np.hanning(piece + 2)[1:-1]
        spectra = np.fft.rfft(u[starts[:, None] + np.arange(piece)] * window[:, None], axis=1)
        power = np.einsum("pfi,pfk->fik", spectra.conj(), spectra) / (len(starts) * window @ window)
        # Directions in which the input is all but silent must not be blown up.
        floor = tuning.LEAST_INFORMATION * u.var(axis=0)
        power += np.diag(floor + SINGULAR * power.real.max(axis=0).diagonal())
        nearest = np.linspace(0, len(power) - 1, self.width // 2 + 1).round().astype(int)
        self.inverse = np.linalg.inv(power)[nearest]

    def precondition(self, vector: Array) -> Array:
        taps = scipy.fft.rfft(vector[1:].reshape(-1, self.order), self.width)
        taps = scipy.fft.irfft(np.einsum("fik,kf->if", self.inverse, taps), self.width)
        return np.append(vector[0], taps[:, : self.order])

    def move(self, gradient: Array, curvature: Curvature) -> Array:
        linalg: Any = scipy.sparse.linalg
        inverse = linalg.LinearOperator((len(gradient),) * 2, self.precondition, dtype=float)
        limits = {"rtol": tuning.CG_TOLERANCE, "maxiter": tuning.CG_ITERATIONS}
        return np.asarray(linalg.cg(curvature.as_operator(), gradient, M=inverse, **limits)[0])


class KernelKrylov(Krylov):
    """The same under a kernel. The preconditioner is the Q that a stationary input would give."""

    def __init__(self, jacobian: KernelConvolution) -> None:
        u, basis = jacobian.u[:, 0], jacobian.basis
        # `scipy.signal.correlate` would do, but is slow to import.
        power = np.abs(scipy.fft.rfft(u, 2 * scipy.fft.next_fast_len(len(u)))) ** 2
        moments = scipy.fft.irfft(power)[: len(basis)] / len(u)
        self.gram, self.prior = basis.T @ scipy.linalg.toeplitz(moments) @ basis, np.inf

    def precondition(self, vector: Array) -> Array:
        taps = scipy.linalg.cho_solve(self.factor, vector[1:], check_finite=False)
        return np.append(vector[0], taps)

    def move(self, gradient: Array, curvature: Curvature) -> Array:
        assert curvature.prior is not None
        prior = curvature.prior[1] / curvature.weights.diagonal.sum()
        if not 1 / 2 < prior / self.prior < 2:  # it follows σ, and need not do so closely
            self.prior, ridge = prior, prior + SINGULAR * self.gram.max()
            self.factor = scipy.linalg.cho_factor(self.gram + ridge * np.eye(len(self.gram)))
        return super().move(gradient, curvature)
