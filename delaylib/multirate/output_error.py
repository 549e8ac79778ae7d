"""A stable transfer function for each input."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import scipy

from delaylib.checks import Array, whole
from delaylib.multirate.models import Response
lazy from delaylib.multirate.recursion import recurse

LONG = 500  # taps, beyond which a convolution is quicker by FFTs


def settle(f: Array, drive: Array, before: float | None = None) -> Array:
    """drive / F, as if the drive had always stood at `before`, or else at its first value."""
    if len(f) == 1:
        return drive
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
    """A stable transfer function B/F for each input, with the noise added to the output alone.

    The response is `x = z^(−dead_time) B/F u`, summed over the inputs, where B = b₀ + b₁z⁻¹ + …,
    F = 1 + f₁z⁻¹ + …, and z⁻¹ is a delay of one sample. θ is `[b…, f…]`, input by input. The b are
    in output units per input unit, and the f have no unit.

    Parameters
    ----------
    numerator : int
        The number of coefficients b, at least 1.
    denominator : int
        The number of coefficients f, which is the number of poles, at least 0.
    dead_time : int, default 1
        The lag of b₀, in samples, at least 0.

    Raises
    ------
    ValueError
        If an argument is not a whole number in its range.

    Examples
    --------
    With a pole at 0.5, the response to a pulse halves at each sample.

    >>> import delaylib as dl
    >>> sim = dl.simulate(dl.OutputError(1, 1), [1.0, -0.5], u=[1, 0, 0, 0])
    >>> sim.x.round(6).tolist()
    [0.0, 1.0, 0.5, 0.25]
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
        """The longest lag at which an input enters x directly, in samples."""
        return self.dead_time + self.numerator - 1

    def delayed(self, samples: int) -> Self:
        """Give the same response later.

        Parameters
        ----------
        samples : int
            What to add to the dead time.

        Returns
        -------
        model
            A model of the same kind, which takes the same θ.
        """
        return replace(self, dead_time=self.dead_time + samples)

    def blocks(self, inputs: int) -> tuple[Self, ...]:
        """List the linear model of each input.

        Parameters
        ----------
        inputs : int
            The number of inputs.

        Returns
        -------
        tuple
            This model, once for each input.
        """
        return (self,) * inputs

    def start(self, inputs: int) -> Array:
        # With b = 0 the poles would have no effect, and Q would be singular.
        """Give the default θ₀.

        Parameters
        ----------
        inputs : int
            The number of inputs.

        Returns
        -------
        ndarray, shape ((numerator + denominator) · inputs,)
            Zeros, but for a small b₀ for each input.
        """
        first = np.zeros(self.numerator + self.denominator)
        first[0] = 1e-3
        return np.tile(first, inputs)

    def polynomials(self, theta: Array) -> list[tuple[Array, Array]]:
        """Split θ into a transfer function B/F for each input, without its dead time.

        Parameters
        ----------
        theta : ndarray, shape (parameters,)
            The coefficients, input by input.

        Returns
        -------
        list of (ndarray, ndarray)
            Each input's B and F, in rising powers of z⁻¹. F begins with 1.
        """
        rows = theta.reshape(-1, self.numerator + self.denominator)
        return [(row[: self.numerator], np.append(1, row[self.numerator :])) for row in rows]

    def bind(self, u: Array, rows: Array) -> Response:
        """Tie the model to one input signal, for the loop.

        Parameters
        ----------
        u : ndarray, shape (L,) or (L, inputs)
            The inputs.
        rows : ndarray of int, shape (rows,)
            The samples at which x is wanted, none of them below `reach`.

        Returns
        -------
        Response
            x and its Jacobian at those samples, as functions of θ.
        """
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
