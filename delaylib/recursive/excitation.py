"""How well a sequence of regressors excites the stochastic gradient algorithm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, whole
from delaylib.recursive.signals import checkpoints, refuse_overflow, rows
lazy from delaylib.recursive import kernels

CHUNK = 2**17  # matrix entries that the bound works on at once


@dataclass(frozen=True, eq=False, repr=False)
class Excitation:
    """The result of `excitation`: the quantities of Chen and Guo's theorems at each checkpoint.

    Attributes
    ----------
    steps : ndarray of int, shape (checkpoints,)
        The number n of rows seen at each checkpoint. They are log-spaced, and the last is all.
    r : ndarray, shape (checkpoints,)
        The energy `r_n = 1 + Σ ‖φ‖²` of eq. 5.
    condition : ndarray, shape (checkpoints,)
        The condition number λ_max/λ_min of Σ φφᵀ (eq. 8); infinite where rounding hides λ_min.
    transitions : ndarray, shape (checkpoints, d, d)
        The transition matrix Φ(n + 1, start) of eq. 12, which is the identity while n < start.

    Examples
    --------
    >>> import delaylib as dl
    >>> found = dl.excitation([[1, 0], [0, 1]] * 50)
    >>> float(found.r[-1]), bool(found.transition_norm[-1] < found.bound[-1] < 1)
    (101.0, True)
    """

    steps: Array
    r: Array
    condition: Array
    transitions: Array
    _phi: Array  # the caller's array, kept for `bound`; a copy would double the memory
    _start: int

    @property
    def transition(self) -> Array:
        """Φ after all rows, with shape (d, d). It maps the initial error to what is left of it."""
        return np.asarray(self.transitions[-1])

    @property
    def transition_norm(self) -> Array:
        """The spectral norm of Φ at each checkpoint, with shape (checkpoints,)."""
        return np.asarray(np.linalg.norm(self.transitions, 2, axis=(1, 2)))

    @cached_property
    def bound(self) -> Array:
        """An upper bound on `transition_norm`, with shape (checkpoints,).

        This is the certificate of notebook 07, whose proof was written by a language model. Its
        square is `Π_{k≤n} (1 − 2 D_k l_{k−1}/(1 + l_{k−1}))`, where `D_k = ‖φ_k‖²/r_k` and `l_k` is
        the least eigenvalue of `Σ φφᵀ/r_k`, summed from `start` to k. It costs an eigenvalue per
        row, so it is computed when first read.

        Raises
        ------
        ValueError
            If `phi` has changed since the call of `excitation`.
        """
        # The bound holds for whatever rows give this very Φ, and a second pass is cheap beside it.
        if not np.array_equal(excitation(self._phi, self._start).transitions, self.transitions):
            raise ValueError(
                "phi has changed since excitation(phi); read bound before changing it, "
                "or pass a copy"
            )
        return _bound(self._phi, self._start, self.steps)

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


def _bound(phi: Array, start: int, steps: Array) -> Array:
    d = phi.shape[1]
    size = max(1, CHUNK // d**2)
    # Entry 0 of each running sum is carried over from the previous block.
    grams, r, logs, bound = np.zeros((1, d, d)), np.ones(1), np.zeros(1), np.empty(len(steps))
    for done in range(0, len(phi), size):
        block = phi[done : done + size]
        n = done + 1 + np.arange(len(block))
        energy = np.sum(block**2, axis=1)
        r = np.append(r[-1], energy).cumsum()
        outer = np.einsum("n,ni,nj->nij", n >= start, block, block)
        grams = np.concatenate([grams[-1:], outer]).cumsum(axis=0)
        least = np.linalg.eigvalsh(grams[:-1] / r[:-1, None, None])[:, 0]
        # Too small an eigenvalue only loosens the bound, so take off the worst-case rounding.
        least = np.maximum(least - 4 * (n + d) * np.finfo(float).eps, 0)
        logs = np.append(logs[-1], np.log1p(-2 * (energy / r[1:]) * least / (1 + least))).cumsum()
        inside = (done < steps) & (steps <= n[-1])
        bound[inside] = np.exp(logs[steps[inside] - done] / 2)
    return bound


def excitation(phi: ArrayLike, start: int = 1) -> Excitation:
    """Measure how well a sequence of regressors excites the stochastic gradient algorithm.

    Each step multiplies the estimate's error by `I − φφᵀ/r`. The transition matrix Φ is the product
    of these factors, so the algorithm forgets its start only if Φ tends to 0.

    Parameters
    ----------
    phi : array_like, shape (n, d) or (n,)
        The regressors. Row k is φ at time k + 1.
    start : int, default 1
        The time of Φ's first factor, from 1 to n. `r` and `condition` always count from time 1.

    Returns
    -------
    Excitation
        `r`, `condition`, `transitions`, `transition_norm` and `bound` at each of its `steps`, and
        the last Φ as `transition`.

    Raises
    ------
    ValueError
        If `phi` is empty or not finite, its sum of squares overflows, or `start` is out of range.

    Examples
    --------
    An error along the second axis, which is never excited, stays whole.

    >>> import delaylib as dl
    >>> dl.excitation([[1, 0]] * 9).transition.round(6).tolist()
    [[0.1, 0.0], [0.0, 1.0]]
    """
    phi = rows("phi", phi)
    start = whole("start", start, least=1)
    if start > len(phi):
        raise ValueError(f"start is {start}; it must be at most {len(phi)}, the rows of phi")
    steps = checkpoints(len(phi))
    transitions, grams, r = kernels.transitions(phi, start, steps)
    refuse_overflow("phi", steps, r)
    return Excitation(steps, r, _condition(grams, steps), transitions, phi, start)
