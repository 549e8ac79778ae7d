"""How well a sequence of regressors excites the stochastic gradient algorithm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, whole
from delaylib.recursive.signals import checkpoints, refuse_overflow, rows


@dataclass(frozen=True, eq=False, repr=False)
class Excitation:
    """The quantities of Chen and Guo's theorems, with one entry per checkpoint n."""

    steps: Array  # n, in rows; the last is all of them
    r: Array  # r_n = 1 + Σ |φ|² (eq. 5)
    condition: Array  # λ_max/λ_min of Σ φφᵀ (eq. 8); infinite where rounding hides λ_min
    transitions: Array  # Φ(n+1, start) (eq. 12), each (d, d); the identity while n < start

    @property
    def transition(self) -> Array:
        """Φ after all rows, (d, d): it maps the initial error to what is left of it."""
        return np.asarray(self.transitions[-1])

    @property
    def transition_norm(self) -> Array:
        """The spectral norm of Φ at each checkpoint."""
        return np.asarray(np.linalg.norm(self.transitions, 2, axis=(1, 2)))

    def __repr__(self) -> str:
        return (
            f"Excitation(rows={self.steps[-1]}, r={self.r[-1]:.4g}, "
            f"condition={self.condition[-1]:.4g}, transition_norm={self.transition_norm[-1]:.4g})"
        )


def _condition(grams: Array, steps: Array) -> Array:
    eigenvalues = np.linalg.eigvalsh(grams)
    least, most = eigenvalues[:, 0], eigenvalues[:, -1]
    # Rounding in a sum of n terms grows like √n; a smaller eigenvalue cannot be told from 0.
    noise = grams.shape[1] * np.sqrt(steps) * np.finfo(float).eps * most
    return np.asarray(np.divide(most, least, out=np.full(len(steps), np.inf), where=least > noise))


def excitation(phi: ArrayLike, start: int = 1) -> Excitation:
    """Follow the regressors `phi`, (n, d), whose row k is φ_{k+1}.

    The product Φ begins with the factor of φ_start; `r` and `condition` always count from φ₁.
    """
    from delaylib.recursive import kernels

    phi = rows("phi", phi)
    start = whole("start", start, least=1)
    if start > len(phi):
        raise ValueError(f"start is {start}; it must be at most {len(phi)}, the rows of phi")
    steps = checkpoints(len(phi))
    transitions, grams, r = kernels.transitions(phi, start, steps)
    refuse_overflow("phi", steps, r)
    return Excitation(steps, r, _condition(grams, steps), transitions)
