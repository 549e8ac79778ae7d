"""The terms of a response: one block for each input, or a given model taken whole."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.models import FIR, Linear, Model, Response
from delaylib.multirate.output_error import OutputError, settle, slowest
from delaylib.multirate.per_input import PerInput
from delaylib.plant import tuning
from delaylib.plant.regression.data import Data, Window
from delaylib.plant.regression.kernel import Kernel, KernelConvolution, kernel_basis


@lru_cache(maxsize=4)
def denominator(reflections: tuple[float, ...]) -> Array:
    """F from the inverse tanh of its reflection coefficients, for any values of which it is stable.

    For slow poles, they are close to the logarithms of the time constant and of the damping.
    """
    f = [1.0]
    for k, value in enumerate(reflections, 1):
        reflection, f = (-1) ** k * math.tanh(value), [*f, 0.0]
        f = [own + reflection * mirrored for own, mirrored in zip(f, f[::-1], strict=True)]
    return np.array(f)


def reflections_of(*poles: complex) -> tuple[float, ...]:
    """The inverse of `denominator`, for one or two poles."""
    if len(poles) == 1:
        return (math.atanh(poles[0].real),)
    product = (poles[0] * poles[1]).real
    return math.atanh(sum(poles).real / (1 + product)), math.atanh(product)


@dataclass(frozen=True)
class Block:
    """One input's response z^(−dead_time) B/F. Once F is fixed, it is linear in its coefficients.

    A coefficient is in units of the output, since its column has a spread of about 1. An EM run
    moves [coefficients, unknown states, change of reflections], each with a prior about 0.
    """

    column: int
    dead_time: int
    taps: int = 1
    reflections: tuple[float, ...] = ()  # one for each pole
    kernel: Kernel | None = None
    given: bool = False  # the user's own: its orders stay, and only a kernel regularises it

    @classmethod
    def of(cls, column: int, model: Linear) -> Self:
        """The user's own, with a first guess at its poles or its kernel."""
        kernel = Kernel(model.numerator / tuning.GIVEN_DECAYS) if model.smooth else None
        reflections = (0.0,) * model.denominator
        return cls(column, model.dead_time, model.numerator, reflections, kernel, given=True)

    @property
    def poles(self) -> int:
        return len(self.reflections)

    @property
    def model(self) -> Linear:
        if self.poles:
            return OutputError(self.taps, self.poles, self.dead_time)
        return FIR(self.taps, self.dead_time, smooth=self.kernel is not None)

    @property
    def coefficients(self) -> int:
        if self.kernel and not self.given:
            return len(kernel_basis(self.taps, *self.kernel[:2], True).T)
        return self.taps

    @property
    def slowest(self) -> float:
        """The time constant of its slowest pole, or of its kernel."""
        return self.kernel.decay if self.kernel else slowest(denominator(self.reflections))

    @property
    def duration(self) -> float:
        """About how long it takes to respond, after its dead time."""
        return self.slowest + (not self.kernel) * self.taps / 2

    def windows(self, data: Data) -> list[Window]:
        """The lags that an output needs. The far taps of a smooth block are too small to count."""
        taps = min(self.taps, math.ceil(2 * self.kernel.decay)) if self.kernel else self.taps
        return [(self.column, 0 if self.given else self.dead_time, self.dead_time + taps - 1)]

    def delayed(self, samples: int) -> Self:
        return replace(self, dead_time=max(self.dead_time + samples, 0))

    def moved(self, change: Iterable[float]) -> Self:
        """With this change in its reflections."""
        pairs, edge = zip(self.reflections, map(float, change), strict=True), tuning.MAX_REFLECTION
        return replace(self, reflections=tuple(min(max(a + b, -edge), edge) for a, b in pairs))

    def fitted(self, parameters: Array) -> Self:
        """With the poles that an EM run found."""
        return self.moved(parameters[len(parameters) - self.poles :])

    def basis(self, data: Data) -> tuple[Array, Array, float]:
        """The input through 1/F; the map from coefficients to taps; and the mean taken off."""
        f = denominator(self.reflections)
        z = data.filtered(self.column, f) if self.poles else data.inputs[self.column].copy()
        z -= (mean := z.sum() / len(z))
        if self.kernel:
            decay, width, size = self.kernel
            basis = size * kernel_basis(self.taps, decay, width, not self.given)
        else:
            basis = np.eye(self.taps) / math.sqrt(self.taps)
        basis = basis / math.sqrt(z @ z / len(z))
        if self.poles and self.taps > 1:  # behind slow poles, only differences tell taps apart
            change = z[1:] - z[:-1]
            steps = np.eye(self.taps, self.taps - 1) - np.eye(self.taps, self.taps - 1, -1)
            basis[:, 1:] = steps / math.sqrt(change @ change / len(z) * self.taps)
        return z, basis, mean + data.level[self.column] / f.sum()

    def regressors(self, data: Data, rows: Array) -> Array:
        """(coefficients, rows): the response to the known input is their weighted sum."""
        z, basis, _ = self.basis(data)
        lags = np.arange(self.dead_time, self.dead_time + self.taps)[:, None]
        return np.asarray(basis.T.dot(z.take(rows - lags, mode="clip")))

    def columns(self, data: Data, rows: Array, max_delay: int = 0) -> Array:
        """The regressors, and below them the transients that the unknown states leave."""
        regressors = self.regressors(data, rows)
        poles = reflections_of(math.exp(-1 / self.slowest)) if self.kernel else self.reflections
        if not (poles and (spans := data.unknown_states(self.column, self.dead_time))):
            return regressors
        time_constant = math.exp(2 * max(map(abs, poles)))  # or more
        pulse = np.zeros(int(min(tuning.TRANSIENT * time_constant, data.length + max_delay)) + 2)
        pulse[1] = 1
        modes = [settle(denominator(poles), pulse)]
        for _ in poles[1:]:
            modes.append(np.convolve(modes[-1], [1.0, -1.0])[:-1])
        ages = [(rows + (1 + max_delay - span.start)) * (rows < span.stop) for span in spans]
        transients = [(mode / np.abs(mode).max()).take(ages, mode="clip") for mode in modes]
        return np.concatenate([regressors, *transients])

    def prior(self, data: Data, count: int) -> Array:
        """The prior spreads of the weights of its `count` columns."""
        spreads = np.full(count, data.state_scale)
        spreads[: self.coefficients] = tuning.FLAT_PRIOR if self.given and not self.kernel else 1
        return np.asarray(data.spread * spreads)

    def slopes(self, data: Data, rows: Array, max_delay: int, weights: Array, x: Array) -> Array:
        """(poles, rows): how x, the columns' weighted sum, changes with the reflections."""
        steps = -np.diag(np.copysign(tuning.DIFFERENCE_STEP, self.reflections))  # off the edge
        moved = [
            (weights @ self.moved(h).columns(data, rows, max_delay) - x) / h.sum() for h in steps
        ]
        return np.reshape(moved, (-1, len(rows)))

    def bind(self, data: Data, rows: Array, max_delay: int) -> tuple[Response, Array]:
        """The response for an EM run, and the prior spread of each of its parameters."""
        if self.kernel and self.given and self.taps > tuning.MAX_DENSE_TAPS:
            z, basis, _ = self.basis(data)
            operator = KernelConvolution(z[:, None], rows - self.dead_time, basis)
            return Response.of(operator), self.prior(data, self.taps)

        @lru_cache(maxsize=1)  # one iteration asks three times
        def columns_at(*change: float) -> Array:
            return self.moved(change).columns(data, rows, max_delay)

        count = len(columns_at(*[0.0] * self.poles))

        def predict(parameters: Array) -> Array:
            return np.asarray(parameters[:count] @ columns_at(*parameters[count:].tolist()))

        def jacobian(parameters: Array) -> Array:
            columns, weights = columns_at(*parameters[count:].tolist()), parameters[:count]
            block = self.fitted(parameters)
            slopes = block.slopes(data, rows, max_delay, weights, weights @ columns)
            return np.concatenate([columns, slopes]).T

        spreads = np.append(self.prior(data, count), [tuning.REFLECTION_PRIOR] * self.poles)
        return Response(predict, jacobian, not self.poles, len(spreads)), spreads

    def theta(self, data: Data, parameters: Array) -> Array:
        """The model's θ; and last, the constant that centring the columns has added to x."""
        block = self.fitted(parameters)
        _, basis, mean = block.basis(data)
        b = basis @ parameters[: self.coefficients]
        return np.concatenate([b, denominator(block.reflections)[1:], [-mean * b.sum()]])


@dataclass(frozen=True)
class Whole:
    """A given FIR or nonlinear model. An EM run moves its own θ, with no prior."""

    model: Model
    start: Array = field(compare=False)
    given = True
    poles = 0
    kernel = None

    @property
    def coefficients(self) -> int:
        return len(self.start)

    def windows(self, data: Data) -> list[Window]:
        return [(column, 0, self.model.reach) for column in range(len(data.level))]

    def delayed(self, samples: int) -> Self:
        return replace(self, model=self.model.delayed(samples))

    def fitted(self, parameters: Array) -> Self:
        return replace(self, start=parameters)

    def bind(self, data: Data, rows: Array, max_delay: int) -> tuple[Response, Array]:
        u = data.inputs.T if self.model.blocks(1) else data.joined.u
        return self.model.bind(u, rows), np.full(len(self.start), np.inf)

    def theta(self, data: Data, parameters: Array) -> Array:
        gains = parameters.reshape(len(data.level), -1).sum(1) if self.model.blocks(1) else None
        return np.append(parameters, 0 if gains is None else -data.level @ gains)


Terms = tuple[Block | Whole, ...]


def model_of(terms: Terms, inputs: int) -> Model:
    """A plain model where all inputs agree, and otherwise a `PerInput`."""
    models = {term.column: term.model for term in terms if isinstance(term, Block)}
    if not models or (len(models) == inputs and len(set(models.values())) == 1):
        return terms[0].model
    return PerInput(*map(models.get, range(inputs)))
