"""A stable transfer function for each input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from delaylib.checks import Array, whole
from delaylib.multirate.grid import MAX_TABLE, refuse_size
from delaylib.multirate.models import Response


def _settle(f: Array, signal: Array) -> Array:
    """signal / F, as if the signal had always stood at its first value."""
    return np.asarray(scipy.signal.lfilter([1.0], f, signal - signal[0]) + signal[0] / f.sum())


def _stable(f: Array) -> bool:
    """The Schur–Cohn test."""
    while len(f) > 1 and abs(last := f[-1] / f[0]) < 1 - 1e-9:
        f = (f - last * f[::-1])[:-1]
    return len(f) == 1


@dataclass(frozen=True)
class OutputError:
    """x = Σ z^(−dead_time) B/F u, with B = b₀ + b₁z⁻¹ + … and F = 1 + f₁z⁻¹ + ….

    `numerator` counts the b and `denominator` the f. θ is [b…, f…], input by input.
    """

    numerator: int
    denominator: int
    dead_time: int = 1

    def __post_init__(self) -> None:
        whole("numerator", self.numerator, 1)
        whole("denominator", self.denominator)
        whole("dead_time", self.dead_time)

    @property
    def reach(self) -> int:
        return self.dead_time + self.numerator - 1

    def start(self, inputs: int) -> Array:
        # With b = 0 the poles would have no effect, and Q would be singular.
        first = np.zeros(self.numerator + self.denominator)
        first[0] = 1e-3
        return np.tile(first, inputs)

    def with_poles(self, poles: Sequence[ArrayLike]) -> Array:
        """A θ with these poles for each input, any others at 0, and no numerator yet."""
        theta = np.zeros((len(poles), self.numerator + self.denominator))
        for row, roots in zip(theta, poles, strict=True):
            row[self.numerator :][: np.size(roots)] = np.poly(np.asarray(roots))[1:].real
        return theta.ravel()

    def polynomials(self, theta: Array) -> list[tuple[Array, Array]]:
        """B and F of each input."""
        rows = theta.reshape(-1, self.numerator + self.denominator)
        return [(row[: self.numerator], np.append(1, row[self.numerator :])) for row in rows]

    def bind(self, u: Array, rows: Array, restarts: Sequence[int] | Array = ()) -> Response:
        """The unknown state at each restart follows θ, as pulses that enter F there."""
        columns = np.ascontiguousarray(u.reshape(len(u), -1).T)
        size = len(columns) * (self.numerator + self.denominator)
        pulses = np.add.outer(np.asarray(restarts, dtype=int), np.arange(self.denominator))
        pulses = pulses.clip(max=len(u) - 1)
        total = size + len(columns) * pulses.size
        remedy = "lower the orders, or use a part of the record with fewer gaps"
        refuse_size(
            "samples × parameters and initial states", len(rows) * total, remedy, 2 * MAX_TABLE
        )
        lags = np.arange(self.numerator) + self.dead_time

        def outputs(theta: Array) -> list[Array]:
            states = theta[size:].reshape(len(pulses), len(columns), self.denominator)
            parts = []
            for k, (b, f) in enumerate(self.polynomials(theta[:size])):
                held = np.append(np.full(self.reach, columns[k, 0]), columns[k])
                drive = np.convolve(held, b, "valid")[: len(u)]
                np.add.at(drive, pulses, states[:, k])
                parts.append(_settle(f, drive) if _stable(f) else np.full(len(u), np.nan))
            return parts

        def jacobian(theta: Array) -> Array:
            slopes, rings = [], []
            pairs = zip(columns, outputs(theta), self.polynomials(theta[:size]), strict=True)
            for column, x, (_, f) in pairs:
                slopes.append(_settle(f, column)[rows - lags[:, None]])
                slopes.append(
                    -_settle(f, x).take(rows - np.arange(1, len(f))[:, None], mode="clip")
                )
                if pulses.size:
                    ring = _settle(f, np.eye(1, len(u), 1)[0])
                    rings.append(ring.take(rows + 1 - pulses[..., None], mode="clip"))
            if rings:
                slopes.append(np.stack(rings, axis=1).reshape(-1, len(rows)))
            return np.concatenate(slopes).T

        return Response(lambda theta: np.sum(outputs(theta), axis=0)[rows], jacobian, False, total)
