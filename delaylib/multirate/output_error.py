"""A stable transfer function for each input."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import scipy

from delaylib.checks import Array, whole
from delaylib.multirate.models import Response

LONG = 500  # taps, beyond which a convolution is quicker by FFTs


def settle(f: Array, drive: Array, before: float | None = None) -> Array:
    """drive / F, as if the drive had always stood at `before`, or else at its first value."""
    if len(f) == 1:
        return drive
    from delaylib.multirate.recursion import recurse

    recurse(f, drive, drive[0] if before is None else before, z := np.empty(len(drive)))
    return z


def filtered(b: Array, f: Array, dead_time: int, u: Array) -> Array:
    """z^(−dead_time) B/F u, as if u had always stood at its first value."""
    held = np.concatenate([np.full(dead_time + len(b) - 1, u[0]), u])[: len(u) + len(b) - 1]
    convolve = scipy.signal.oaconvolve if len(b) > LONG else np.convolve
    return settle(f, convolve(held, b, "valid"))


def _stable(f: Array) -> bool:
    """The Schur–Cohn test."""
    while len(f) > 1 and abs(last := f[-1] / f[0]) < 1 - 1e-12:
        f = (f - last * f[::-1])[:-1]
    return len(f) == 1


def slowest(f: Array) -> float:
    """The time constant of the slowest pole, in samples; 0 if there is none."""
    pole = np.abs(np.roots(f) if len(f) > 2 else f[1:]).max(initial=0)
    return float(-1 / np.log(min(pole, 1 - 1e-15))) if pole else 0.0


@dataclass(frozen=True)
class OutputError:
    """x = Σ z^(−dead_time) B/F u, with B = b₀ + b₁z⁻¹ + … and F = 1 + f₁z⁻¹ + ….

    `numerator` counts the b and `denominator` the f. θ is [b…, f…], input by input.
    """

    numerator: int
    denominator: int
    dead_time: int = 1
    smooth: ClassVar[bool] = False

    def __post_init__(self) -> None:
        whole("numerator", self.numerator, 1)
        whole("denominator", self.denominator)
        whole("dead_time", self.dead_time)

    @property
    def reach(self) -> int:
        return self.dead_time + self.numerator - 1

    def delayed(self, samples: int) -> Self:
        return replace(self, dead_time=self.dead_time + samples)

    def blocks(self, inputs: int) -> tuple[Self, ...]:
        return (self,) * inputs

    def start(self, inputs: int) -> Array:
        # With b = 0 the poles would have no effect, and Q would be singular.
        first = np.zeros(self.numerator + self.denominator)
        first[0] = 1e-3
        return np.tile(first, inputs)

    def polynomials(self, theta: Array) -> list[tuple[Array, Array]]:
        rows = theta.reshape(-1, self.numerator + self.denominator)
        return [(row[: self.numerator], np.append(1, row[self.numerator :])) for row in rows]

    def bind(self, u: Array, rows: Array) -> Response:
        columns = np.ascontiguousarray(u.reshape(len(u), -1).T)
        lags = np.arange(self.numerator) + self.dead_time

        def outputs(theta: Array) -> list[Array]:
            return [
                filtered(b, f, self.dead_time, column) if _stable(f) else np.full(len(u), np.nan)
                for column, (b, f) in zip(columns, self.polynomials(theta), strict=True)
            ]

        def jacobian(theta: Array) -> Array:
            slopes = []
            pairs = zip(columns, outputs(theta), self.polynomials(theta), strict=True)
            for column, x, (_, f) in pairs:
                slopes.append(settle(f, column)[rows - lags[:, None]])
                slopes.append(-settle(f, x).take(rows - np.arange(1, len(f))[:, None], mode="clip"))
            return np.concatenate(slopes).T

        size = len(self.start(len(columns)))
        return Response(lambda theta: np.sum(outputs(theta), axis=0)[rows], jacobian, False, size)
