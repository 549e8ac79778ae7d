"""Models of the noise-free output x on the fast grid."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, finite, whole
from delaylib.multirate.operators import DENSE, Convolution, Jacobian, lagged


class Response(NamedTuple):
    """A model tied to one input: x(θ) and J(θ) on the rows that matter."""

    predict: Callable[[Array], Array]
    jacobian: Callable[[Array], Jacobian]
    linear: bool


class Model(Protocol):
    """What the loop needs of a model."""

    @property
    def reach(self) -> int:
        """How many samples x(s) looks back."""

    def start(self, inputs: int) -> Array:
        """The default θ₀."""

    def bind(self, u: Array, rows: Array) -> Response:
        """The response to `u` at the positions `rows`, none of them below `reach`."""


def as_theta(name: str, theta: ArrayLike, model: Model, inputs: int) -> Array:
    """`theta`, checked against the model."""
    theta, shape = finite(name, theta), model.start(inputs).shape
    if theta.shape != shape:
        raise ValueError(
            f"{name} has shape {theta.shape}; {model} with {inputs} input(s) needs {shape}"
        )
    return theta


@dataclass(frozen=True)
class FIR:
    """x[s] = Σ_k theta[k] · u[s − dead_time − k]. With several inputs, θ runs input by input."""

    order: int
    dead_time: int = 1

    def __post_init__(self) -> None:
        whole("order", self.order, 1)
        whole("dead_time", self.dead_time)

    @property
    def reach(self) -> int:
        return self.dead_time + self.order - 1

    def start(self, inputs: int) -> Array:
        return np.zeros(self.order * inputs)

    def bind(self, u: Array, rows: Array) -> Response:
        columns = u.reshape(len(u), -1)
        short = self.order * columns.shape[1] <= DENSE
        jacobian = (lagged if short else Convolution)(columns, rows - self.dead_time, self.order)
        return Response(jacobian.dot, lambda theta: jacobian, linear=True)


@dataclass(frozen=True, eq=False)
class Nonlinear:
    """x = function(theta, u), of shape (L,), which looks back at most `memory` samples.

    `jacobian(theta, u)` gives (L, parameters); without it, central differences are used.
    """

    function: Callable[[Array, Array], Array] = field(repr=False)
    theta0: ArrayLike
    memory: int
    jacobian: Callable[[Array, Array], Array] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        whole("memory", self.memory)
        theta0 = finite("theta0", self.theta0)
        if theta0.ndim != 1 or theta0.size == 0:
            raise ValueError(f"theta0 has shape {theta0.shape}; it must list the parameters")
        if not callable(self.function):
            raise ValueError(f"function is {self.function!r}; pass a function of (theta, u)")
        object.__setattr__(self, "theta0", tuple(theta0.tolist()))

    @property
    def reach(self) -> int:
        return self.memory

    def start(self, inputs: int) -> Array:
        return np.array(self.theta0)

    def bind(self, u: Array, rows: Array) -> Response:
        def call(name: str, theta: Array, *columns: int) -> Array:
            # A trial move may overflow; the loop then halves it.
            with np.errstate(all="ignore"):
                values = np.asarray(getattr(self, name)(theta.copy(), u.copy()), dtype=float)
            if values.shape != (len(u), *columns):
                raise ValueError(
                    f"{name} returned shape {values.shape} for {len(u)} input samples; "
                    f"it must return {(len(u), *columns)}"
                )
            return np.asarray(values[rows])

        def predict(theta: Array) -> Array:
            return call("function", theta)

        def jacobian(theta: Array) -> Array:
            if self.jacobian is not None:
                return finite("the jacobian", call("jacobian", theta, len(theta)))
            size = np.maximum(np.abs(theta), np.abs(self.start(1)))
            nudges = np.diag(6e-6 * np.where(size > 1e-9 * size.max(), size, size.max() or 1))
            slopes = [(predict(theta + h) - predict(theta - h)) / (2 * h.sum()) for h in nudges]
            return finite("the function's slope", np.transpose(slopes))

        return Response(predict, jacobian, linear=False)


def respond(model: Model, theta: Array, u: Array, earlier: int = 0) -> Array:
    """x from rest, beginning `earlier` samples before u does."""
    padded = np.concatenate([np.zeros((model.reach + earlier, *u.shape[1:])), u])
    rows = np.arange(model.reach, len(padded))
    return finite("the model's output x", model.bind(padded, rows).predict(theta))
