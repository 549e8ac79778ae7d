"""How `fit` turns the loop: exactly if the problem is small, and by Krylov's method if large."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.multirate.delays import DelayDistribution, Posterior
from delaylib.multirate.loop import Loop, State
from delaylib.multirate.noise import Noise
from delaylib.multirate.operators import SINGULAR, Bordered, Curvature, SingularError, Weights
from delaylib.plant.regression.shaped import Shaped


def inverse_root(matrix: Array, least: float) -> Array | None:
    """R with RᵀQR = I, quickly; None if an eigenvalue of Q may be below `least`."""
    factor, failed = scipy.linalg.lapack.dpotrf(matrix)
    root = None if failed else scipy.linalg.lapack.dtrtri(factor)[0]
    return root if root is not None and least * np.vdot(root, root) < 1 else None


def whitener(matrix: Array) -> Array:
    """Columns R with RᵀQR = I, which span the directions that Q determines."""
    diagonal = matrix.diagonal()
    scale = np.where(diagonal > 1e-200, diagonal, np.inf)[:, None] ** -0.5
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

    def __init__(self, jacobian: Bordered) -> None:
        u, self.order = jacobian.inner.u, jacobian.inner.order
        self.width = scipy.fft.next_fast_len(2 * self.order, real=True)
        # Welch's estimate, from pieces short enough that there are plenty to average.
        piece = max(2, min(self.width, 1024, len(u) // 16))
        starts = np.linspace(0, len(u) - piece, min(2 * len(u) // piece, 256)).astype(int)
        window = np.hanning(piece + 2)[1:-1]
        pieces = u[starts[:, None] + np.arange(piece)] * window[:, None]
        spectra = np.fft.rfft(pieces, axis=1)
        power = np.einsum("pfi,pfk->fik", spectra.conj(), spectra) / (len(starts) * window @ window)
        # Directions in which the input is all but silent must not be blown up.
        power += np.diag(1e-9 * u.var(axis=0) + 1e-12 * power.real.max(axis=0).diagonal())
        nearest = np.linspace(0, len(power) - 1, self.width // 2 + 1).round().astype(int)
        self.inverse = np.linalg.inv(power)[nearest]

    def precondition(self, vector: Array) -> Array:
        taps = scipy.fft.rfft(vector[1:].reshape(-1, self.order), self.width)
        taps = scipy.fft.irfft(np.einsum("fik,kf->if", self.inverse, taps), self.width)
        return np.append(vector[0], taps[:, : self.order])

    def move(self, gradient: Array, curvature: Curvature) -> Array:
        linalg: Any = scipy.sparse.linalg
        inverse = linalg.LinearOperator((len(gradient),) * 2, self.precondition, dtype=float)
        # The weights will change again, so a rough solution is all that one turn needs.
        move, _ = linalg.cg(curvature.as_operator(), gradient, rtol=0.05, maxiter=25, M=inverse)
        return np.asarray(move)


class Shaping(Krylov):
    """The same under a prior. The preconditioner is the Q that a stationary input would give."""

    def __init__(self, jacobian: Shaped) -> None:
        u, basis = jacobian.u[:, 0], jacobian.basis
        # `scipy.signal.correlate` would do, but is slow to import.
        power = np.abs(scipy.fft.rfft(u, 2 * scipy.fft.next_fast_len(len(u)))) ** 2
        moments = scipy.fft.irfft(power)[: len(basis)] / len(u)
        self.gram, self.prior = basis.T @ scipy.linalg.toeplitz(moments) @ basis, np.inf

    def precondition(self, vector: Array) -> Array:
        return np.append(
            vector[0], scipy.linalg.cho_solve(self.factor, vector[1:], check_finite=False)
        )

    def move(self, gradient: Array, curvature: Curvature) -> Array:
        assert curvature.prior is not None
        prior = curvature.prior[1] / curvature.weights.diagonal.sum()
        if not 0.3 < prior / self.prior < 3:  # it follows σ, and need not do so closely
            self.prior, ridge = prior, prior + SINGULAR * self.gram.max()
            self.factor = scipy.linalg.cho_factor(self.gram + ridge * np.eye(len(self.gram)))
        return super().move(gradient, curvature)


class Variational(Loop):
    """Each delay is also charged for the uncertainty of x there: e² becomes e² + φᵀPφ.

    Otherwise many free taps and the delays would fit each other. It needs white noise.
    """

    def expect(
        self,
        theta: Array,
        delays: DelayDistribution,
        noise: Noise,
        learn_from: Posterior | None = None,
    ) -> State:
        assert self.precision is not None
        if noise.correlation is not None:
            return super().expect(theta, delays, noise, learn_from)
        posterior = learn_from or super().expect(theta, delays, noise).posterior
        x, residuals = self.misfit(theta)
        slopes = np.asarray(self.response.jacobian(theta))
        information = Weights(self.grid.scatter(posterior.inliers)).gram(slopes) / noise.std**2
        information += np.diag(self.precision + SINGULAR * information.diagonal() + 1e-300)
        factor = scipy.linalg.lapack.dpotrf(information)[0]
        root = scipy.linalg.lapack.dtrtri(factor)[0]  # P = root rootᵀ
        spread = scipy.linalg.blas.dtrmm(1.0, root, slopes, side=1)  # slopes @ root
        doubt = np.einsum("rk,rk->r", spread, spread).take(self.grid.index)
        charged = np.sqrt(residuals**2 + doubt)
        if learn_from is not None:
            delays, noise = delays.update(posterior), noise.update(self.grid, charged, posterior)
        posterior = delays.infer(noise.log_densities(self.grid, charged))
        # Less the divergence of N(θ, P) from the prior, up to a constant.
        spent = self.precision @ (root**2).sum(axis=1) / 2 + np.log(factor.diagonal()).sum()
        return State(theta, delays, noise, x, residuals, posterior, self.log_prior(theta) - spent)
