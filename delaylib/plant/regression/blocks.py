"""The terms of a response: one block for each input, or a given model taken whole."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.models import FIR, Linear, Model, Response
from delaylib.multirate.output_error import OutputError, settle, slowest
from delaylib.multirate.per_input import PerInput
from delaylib.plant.regression.data import Data, Window
from delaylib.plant.regression.shaped import Shaped

EDGE = 9.0  # of a shape; beyond it, a pole cannot be told from 1 in double precision
NUDGE = 1e-5  # of a shape, for its derivative
LEEWAY = 3.0  # the prior spread of a shape in the loop: a factor of e⁶ in a time constant
FLAT = 1e4  # the prior spread, in those of the output, that leaves a coefficient unregularised
DRIFT_LIKE = 0.1  # of the record: a slower response can pass for a drift, and so needs more proof
LONG = 200  # taps; a longer smooth block that the user gives is never formed as a matrix
DECAYS = 5  # a smooth block that we choose ends after this many of its decay times


class Kernel(NamedTuple):
    """The prior of a smooth block: Pillonetto, Chen and Ljung's DC kernel."""

    decay: float  # taps shrink by e in this many samples
    width: float  # and their correlation does in this many
    size: float = 1.0


@lru_cache(maxsize=32)
def smooth_basis(taps: int, decay: float, width: float, thinned: bool) -> Array:
    """Columns whose N(0, 1) combinations are draws from the kernel.

    If `thinned`, taps are interpolated between knots, which lie closest where the taps are large.
    """
    knots = lags = np.arange(taps)
    if thinned:
        shares = np.linspace(0, -math.expm1((1 - taps) / (2 * decay)), 24 if width > 2 else 64)
        knots = np.unique(np.round(-2 * decay * np.log1p(-shares)))
    # The Cholesky factor of a Markov process's covariance is known.
    fresh = np.sqrt(-np.expm1(-2 * np.diff(knots, prepend=-np.inf) / width))
    basis = np.tril(np.exp(-np.abs(knots[:, None] - knots) / width)) * fresh
    if thinned:
        basis = np.transpose([np.interp(lags, knots, column) for column in basis.T])
    basis *= np.exp(-lags / decay)[:, None]
    return np.asarray(basis / np.linalg.norm(basis))


@lru_cache(maxsize=4)
def denominator(shape: tuple[float, ...]) -> Array:
    """F from its reflection coefficients tanh(shape), so that every shape is stable.

    For slow poles, a shape is close to the logarithms of the time constant and the damping.
    """
    f = [1.0]
    for k, value in enumerate(shape, 1):
        reflection, f = (-1) ** k * math.tanh(value), [*f, 0.0]
        f = [own + reflection * mirrored for own, mirrored in zip(f, f[::-1], strict=True)]
    return np.array(f)


def shape_of(*poles: complex) -> tuple[float, ...]:
    """The shape with these one or two poles."""
    if len(poles) == 1:
        return (math.atanh(poles[0].real),)
    product = (poles[0] * poles[1]).real
    return math.atanh(sum(poles).real / (1 + product)), math.atanh(product)


@dataclass(frozen=True)
class Block:
    """One input's response. It is linear in its coefficients, once its shape is fixed.

    A coefficient is in units of the output, since its column has a spread of about 1. The loop's
    parameters are [coefficients, unknown states, change of shape], each with a prior about 0.
    """

    column: int
    dead_time: int
    taps: int = 1
    shape: tuple[float, ...] = ()  # one number for each pole
    kernel: Kernel | None = None
    given: bool = False  # the user's own: its orders stay, and only a kernel regularises it

    @classmethod
    def of(cls, column: int, model: Linear) -> Self:
        """The user's own, with a first guess at its shape or kernel."""
        kernel = Kernel(model.numerator / 3, 0.1) if model.smooth else None
        return cls(
            column, model.dead_time, model.numerator, (0.0,) * model.denominator, kernel, True
        )

    @property
    def model(self) -> Linear:
        if self.shape:
            return OutputError(self.taps, len(self.shape), self.dead_time)
        return FIR(self.taps, self.dead_time, smooth=self.kernel is not None)

    @property
    def kind(self) -> tuple[int, int]:
        """Blocks of one kind differ only in numbers that are searched for."""
        return len(self.shape), self.taps if self.shape else -bool(self.kernel)

    @property
    def slowest(self) -> float:
        """The time constant of its slowest pole, or of its kernel."""
        return self.kernel.decay if self.kernel else slowest(denominator(self.shape))

    def windows(self, data: Data) -> list[Window]:
        """The far taps of a smooth block are too small to lose outputs for."""
        taps = min(self.taps, math.ceil(2 * self.kernel.decay)) if self.kernel else self.taps
        return [(self.column, 0 if self.given else self.dead_time, self.dead_time + taps - 1)]

    def delayed(self, samples: int) -> Self:
        return replace(self, dead_time=max(self.dead_time + samples, 0))

    def moved(self, change: Iterable[float]) -> Self:
        pairs = zip(self.shape, map(float, change), strict=True)
        return replace(self, shape=tuple(min(max(a + b, -EDGE), EDGE) for a, b in pairs))

    def settled(self, parameters: Array) -> Self:
        """With the shape that the loop found."""
        return self.moved(parameters[len(parameters) - len(self.shape) :])

    def basis(self, data: Data) -> tuple[Array, Array, float]:
        """The input through 1/F; the map from coefficients to taps; and the mean taken off."""
        f = denominator(self.shape)
        z = data.filtered(self.column, f) if self.shape else data.inputs[self.column].copy()
        z -= (mean := z.sum() / len(z))
        if self.kernel:
            decay, width, size = self.kernel
            basis = size * smooth_basis(self.taps, decay, width, not self.given)
        else:
            basis = np.eye(self.taps) / math.sqrt(self.taps)
        basis = basis / math.sqrt(z @ z / len(z))
        if self.shape and self.taps > 1:  # behind slow poles, only differences tell taps apart
            change = z[1:] - z[:-1]
            steps = np.eye(self.taps, self.taps - 1) - np.eye(self.taps, self.taps - 1, -1)
            basis[:, 1:] = steps / math.sqrt(change @ change / len(z) * self.taps)
        return z, basis, mean + data.level[self.column] / f.sum()

    def columns(self, data: Data, rows: Array, max_delay: int = 0) -> Array:
        """(coefficients and states, rows): x is their weighted sum."""
        z, basis, _ = self.basis(data)
        lags = np.arange(self.dead_time, self.dead_time + self.taps)[:, None]
        columns = basis.T.dot(z.take(rows - lags, mode="clip"))
        if not (self.states and (restarts := data.restarts(self.column, self.dead_time)).size):
            return np.asarray(columns)
        # What the unknown past leaves behind decays with the block's own poles.
        poles = (math.atanh(math.exp(-1 / self.kernel.decay)),) if self.kernel else self.shape
        length = int(min(20 * math.exp(2 * max(map(abs, poles))), data.length + max_delay)) + 2
        pulse = np.zeros(length)
        pulse[1] = 1
        rings = [settle(denominator(poles), pulse)]
        for _ in poles[1:]:
            rings.append(np.convolve(rings[-1], [1.0, -1.0])[:-1])
        since = (rows + (1 + max_delay - restarts[0][:, None])) * (rows < restarts[1][:, None])
        states = [(ring / np.abs(ring).max()).take(since, mode="clip") for ring in rings]
        return np.concatenate([columns, *states])

    @property
    def states(self) -> int:
        """How many numbers an unknown past leaves behind."""
        return len(self.shape) or (self.kernel is not None)

    @property
    def coefficients(self) -> int:
        if self.kernel and not self.given:
            return len(smooth_basis(self.taps, *self.kernel[:2], True).T)
        return self.taps

    def spreads(self, data: Data, count: int) -> Array:
        """The prior spreads of its `count` columns."""
        spreads = np.full(count, data.spread * data.past)
        spreads[: self.coefficients] = data.spread * (FLAT if self.given and not self.kernel else 1)
        return spreads

    def slopes(self, data: Data, rows: Array, max_delay: int, weights: Array, x: Array) -> Array:
        """(poles, rows): how x, the columns' weighted sum, changes with the shape."""
        nudges = -np.diag(np.copysign(NUDGE, self.shape))  # away from the edge
        moved = [
            (weights @ self.moved(h).columns(data, rows, max_delay) - x) / h.sum() for h in nudges
        ]
        return np.reshape(moved, (-1, len(rows)))

    def bind(self, data: Data, max_delay: int) -> tuple[Response, Array]:
        """The response on the loop's grid, and the prior spread of each parameter."""
        rows = data.grid(max_delay).rows
        if self.kernel and self.given and self.taps > LONG:
            z, basis, _ = self.basis(data)
            long = Shaped(z[:, None], rows - self.dead_time, basis)
            return Response.of(long), self.spreads(data, self.taps)

        @lru_cache(maxsize=1)  # the loop asks three times in a row
        def shaped(*change: float) -> tuple[Block, Array]:
            block = self.moved(change)
            return block, block.columns(data, rows, max_delay)

        count = len(shaped(*[0.0] * len(self.shape))[1])

        def predict(parameters: Array) -> Array:
            return np.asarray(parameters[:count] @ shaped(*parameters[count:].tolist())[1])

        def jacobian(parameters: Array) -> Array:
            (block, columns), weights = shaped(*parameters[count:].tolist()), parameters[:count]
            slopes = block.slopes(data, rows, max_delay, weights, weights @ columns)
            return np.concatenate([columns, slopes]).T

        spreads = np.append(self.spreads(data, count), [LEEWAY] * len(self.shape))
        return Response(predict, jacobian, not self.shape, len(spreads)), spreads

    def theta(self, data: Data, parameters: Array) -> Array:
        """The model's θ; and last, the constant that centring the columns has added to x."""
        block = self.settled(parameters)
        _, basis, mean = block.basis(data)
        b = basis @ parameters[: self.coefficients]
        return np.concatenate([b, denominator(block.shape)[1:], [-mean * b.sum()]])

    def charge(self, data: Data, signal: float) -> float:
        """What searching for it costs in −2 log evidence, at this total signal-to-noise ratio."""
        shapes = len(self.shape) * math.log1p(max(signal, 0))
        shapes += 2 * math.log1p((self.slowest / (DRIFT_LIKE * data.length)) ** 2)
        if self.given:
            return shapes
        # Other blocks expect to explain the whole output. Among many inputs a kernel, which
        # learns its size, must not win by that alone.
        kernel = 2 * len(Kernel._fields) + math.log(len(data.level))
        lengths = kernel if self.kernel else 2 * math.log(self.taps)
        return shapes + float(onset_charge(self.dead_time)) + lengths


def onset_charge(dead_time: int | Array) -> Array:
    """Each doubling of the dead time is equally likely, and there are about eight."""
    return np.asarray(2 * np.log(8 * (1.0 + dead_time)))


@dataclass(frozen=True)
class Whole:
    """A given FIR or nonlinear model. The loop's parameters are its own θ, with no prior."""

    model: Model
    start: Array = field(compare=False)
    given = True
    shape = ()
    kernel = None

    @property
    def dead_time(self) -> int:
        return self.model.dead_time

    @property
    def coefficients(self) -> int:
        return len(self.start)

    def windows(self, data: Data) -> list[Window]:
        return [(column, 0, self.model.reach) for column in range(len(data.level))]

    def delayed(self, samples: int) -> Self:
        return replace(self, model=self.model.delayed(samples))

    def settled(self, parameters: Array) -> Self:
        return replace(self, start=parameters)

    def bind(self, data: Data, max_delay: int) -> tuple[Response, Array]:
        u = data.inputs.T if self.model.blocks(1) else data.joined.u
        return self.model.bind(u, data.grid(max_delay).rows), np.full(len(self.start), np.inf)

    def theta(self, data: Data, parameters: Array) -> Array:
        gains = parameters.reshape(len(data.level), -1).sum(1) if self.model.blocks(1) else None
        return np.append(parameters, 0 if gains is None else -data.level @ gains)

    def charge(self, data: Data, signal: float) -> float:
        return 0.0


Terms = tuple[Block | Whole, ...]


def model_of(terms: Terms, inputs: int) -> Model:
    """A plain model where all inputs agree, and otherwise a `PerInput`."""
    models = {term.column: term.model for term in terms if isinstance(term, Block)}
    if not models or (len(models) == inputs and len(set(models.values())) == 1):
        return terms[0].model
    return PerInput(*map(models.get, range(inputs)))
