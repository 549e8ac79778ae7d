"""Models of the noise-free output x on the fast grid."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, finite, whole
from delaylib.multirate.operators import DENSE, Convolution, Jacobian, lagged

DIFFERENCE_STEP = 6e-6  # of a parameter's size: ∛ε balances truncation against rounding


class Response(NamedTuple):
    """A model tied to one input: x(θ) and J(θ) on the rows that matter."""

    predict: Callable[[Array], Array]
    jacobian: Callable[[Array], Jacobian]
    linear: bool
    size: int  # of θ

    @classmethod
    def of(cls, jacobian: Jacobian) -> Response:
        """x = J θ."""
        return cls(jacobian.dot, lambda _: jacobian, True, jacobian.shape[1])


class Model(Protocol):
    """What the loop needs of a model."""

    @property
    def dead_time(self) -> int: ...

    @property
    def reach(self) -> int:
        """How many samples x(s) looks back."""

    def start(self, inputs: int) -> Array:
        """The default θ₀."""

    def bind(self, u: Array, rows: Array) -> Response:
        """The response to `u` at the positions `rows`, none of them below `reach`."""

    def delayed(self, samples: int) -> Self:
        """The same response, that many samples later."""

    def blocks(self, inputs: int) -> tuple[Linear | None, ...]:
        """The linear model of each input; nothing if the model is not linear."""


class Linear(Model, Protocol):
    """A transfer function B/F for each input, all of one form."""

    @property
    def numerator(self) -> int: ...

    @property
    def denominator(self) -> int: ...

    @property
    def smooth(self) -> bool: ...

    def polynomials(self, theta: Array) -> list[tuple[Array, Array]]:
        """B and F of each input."""


def as_theta(name: str, theta: ArrayLike, model: Model, inputs: int) -> Array:
    """`theta`, checked against the model."""
    theta, shape = finite(name, theta), model.start(inputs).shape
    if theta.shape != shape:
        raise ValueError(
            f"{name} has shape {theta.shape}; {model} with {inputs} input(s) needs {shape}"
        )
    return theta


@dataclass(frozen=True, repr=False)
class FIR:
    """A finite impulse response: a weighted sum of past inputs.

    The response is `x[s] = Σ_k theta[k] · u[s − dead_time − k]`. The weights θ are called taps,
    and are in output units per input unit. With several inputs, θ runs input by input.

    Parameters
    ----------
    order : int
        The number of taps for each input, at least 1.
    dead_time : int, default 1
        The lag of the first tap, in samples, at least 0.
    smooth : bool, default False
        Whether `fit` learns a prior under which the taps decay and resemble their neighbours.
        `iterate` and `simulate` ignore it.

    Raises
    ------
    ValueError
        If `order` or `dead_time` is not a whole number in its range, or `smooth` is not a bool.

    Examples
    --------
    >>> import delaylib as dl
    >>> dl.simulate(dl.FIR(2), [0.5, 0.25], u=[1, 0, 0, 0]).x.tolist()
    [0.0, 0.5, 0.25, 0.0]
    """

    order: int
    dead_time: int = 1
    smooth: bool = False
    denominator: ClassVar[int] = 0

    def __post_init__(self) -> None:
        whole("order", self.order, 1)
        whole("dead_time", self.dead_time)
        if not isinstance(self.smooth, bool):
            raise ValueError(f"smooth is {self.smooth!r}; it must be True or False")

    def __repr__(self) -> str:
        return f"FIR(order={self.order}, dead_time={self.dead_time}{', smooth=True' * self.smooth})"

    @property
    def numerator(self) -> int:
        """The number of coefficients of B in the transfer function B/F, which is `order`."""
        return self.order

    @property
    def reach(self) -> int:
        """The longest lag at which an input enters x directly, in samples."""
        return self.dead_time + self.order - 1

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
        """Give the default θ₀.

        Parameters
        ----------
        inputs : int
            The number of inputs.

        Returns
        -------
        ndarray, shape (order · inputs,)
            Zeros.
        """
        return np.zeros(self.order * inputs)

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
        return [(taps, np.ones(1)) for taps in theta.reshape(-1, self.order)]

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
        columns = u.reshape(len(u), -1)
        size = self.order * columns.shape[1]
        # A matrix is quicker than FFTs while it is narrow, or small enough to stay in the cache.
        short = size <= 16 or (size <= DENSE and size * len(rows) <= 1_000_000)
        jacobian = (lagged if short else Convolution)(columns, rows - self.dead_time, self.order)
        return Response.of(jacobian)


@dataclass(frozen=True, eq=False)
class Nonlinear:
    """A response that is any function of θ and of the recent inputs.

    Parameters
    ----------
    function : callable
        `function(theta, u)` returns x, of shape (L,), for a `u` of any length L.
    theta0 : array_like, shape (parameters,)
        The θ to start from.
    memory : int
        The longest lag, in samples, at which `function` reads the input.
    jacobian : callable, optional
        `jacobian(theta, u)` returns ∂x/∂θ, of shape (L, parameters). Without it, central
        differences are used.
    dead_time : int, default 0
        A further delay of x, in samples.

    Raises
    ------
    ValueError
        If `function` cannot be called, `theta0` is not a list of finite numbers, or `memory` or
        `dead_time` is not a whole number from 0 up. A result of the wrong shape is refused when
        the model is used.

    Examples
    --------
    >>> import delaylib as dl
    >>> model = dl.Nonlinear(lambda theta, u: theta[0] * u**2, theta0=[1.0], memory=0)
    >>> dl.simulate(model, [0.5], u=[1, 2, 3]).x.tolist()
    [0.5, 2.0, 4.5]
    """

    function: Callable[[Array, Array], Array] = field(repr=False)
    theta0: ArrayLike
    memory: int
    jacobian: Callable[[Array, Array], Array] | None = field(default=None, repr=False)
    dead_time: int = 0

    def __post_init__(self) -> None:
        whole("memory", self.memory)
        whole("dead_time", self.dead_time)
        theta0 = finite("theta0", self.theta0)
        if theta0.ndim != 1 or theta0.size == 0:
            raise ValueError(f"theta0 has shape {theta0.shape}; it must list the parameters")
        if not callable(self.function):
            raise ValueError(f"function is {self.function!r}; pass a function of (theta, u)")
        object.__setattr__(self, "theta0", tuple(theta0.tolist()))

    @property
    def reach(self) -> int:
        """The longest lag at which an input enters x directly, in samples."""
        return self.memory + self.dead_time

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
        return replace(self, dead_time=self.dead_time + samples) if samples else self

    def blocks(self, inputs: int) -> tuple[()]:
        """List the linear model of each input, of which there is none here.

        Parameters
        ----------
        inputs : int
            The number of inputs.

        Returns
        -------
        tuple
            Always empty.
        """
        return ()

    def start(self, inputs: int) -> Array:
        """Give the default θ₀.

        Parameters
        ----------
        inputs : int
            The number of inputs, which makes no difference here.

        Returns
        -------
        ndarray, shape (parameters,)
            A copy of `theta0`.
        """
        return np.array(self.theta0)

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

        def call(name: str, theta: Array, *columns: int) -> Array:
            # A trial move may overflow; the loop then halves it.
            with np.errstate(all="ignore"):
                values = np.asarray(getattr(self, name)(theta.copy(), u.copy()), dtype=float)
            if values.shape != (len(u), *columns):
                raise ValueError(
                    f"{name} returned shape {values.shape} for {len(u)} input samples; "
                    f"it must return {(len(u), *columns)}"
                )
            return np.asarray(values[rows - self.dead_time])

        def predict(theta: Array) -> Array:
            return call("function", theta)

        def jacobian(theta: Array) -> Array:
            if self.jacobian is not None:
                return finite("the jacobian", call("jacobian", theta, len(theta)))
            size = np.maximum(np.abs(theta), np.abs(self.start(1)))
            size = np.where(size > 1e-9 * size.max(), size, size.max() or 1)  # for those near 0
            nudges = np.diag(DIFFERENCE_STEP * size)
            slopes = [(predict(theta + h) - predict(theta - h)) / (2 * h.sum()) for h in nudges]
            return finite("the function's slope", np.transpose(slopes))

        return Response(predict, jacobian, False, np.size(self.theta0))


def respond(model: Model, theta: Array, u: Array, before: Array | float, earlier: int = 0) -> Array:
    """x if the input had always stood at `before`, beginning `earlier` samples ahead of u."""
    padded = np.concatenate([np.full((model.reach + 1 + earlier, *u.shape[1:]), before), u])
    x = model.bind(padded, np.arange(model.reach + 1, len(padded))).predict(theta)
    if not np.isfinite(x).all():
        raise ValueError(f"{model} is unstable or has no finite output at theta = {theta}")
    return x
