"""A model of its own for each input."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.models import Linear, Model, Response
from delaylib.multirate.operators import dense
from delaylib.multirate.output_error import filtered, slowest


@dataclass(frozen=True, init=False, repr=False)
class PerInput:
    """The sum of a separate linear model for each input. θ runs input by input.

    Parameters
    ----------
    *models : FIR, OutputError or None
        One for each input, in the order of the record's columns. An input with None has no effect
        and no share of θ. They are kept as the tuple `models`.

    Raises
    ------
    ValueError
        If an entry is anything else, or all are None.

    Examples
    --------
    >>> import delaylib as dl
    >>> model = dl.PerInput(dl.OutputError(1, 1, dead_time=3), None, dl.FIR(4, dead_time=2))
    >>> model.dead_time, len(model.start(inputs=3))
    (2, 6)
    """

    models: tuple[Linear | None, ...]

    def __init__(self, *models: Linear | None) -> None:
        for model in models:
            if isinstance(model, type) or not (model is None or hasattr(model, "numerator")):
                raise ValueError(f"{model!r} is in PerInput; give FIR(…), OutputError(…) or None")
        if not any(models):
            raise ValueError("PerInput has no model; give one for at least one input")
        object.__setattr__(self, "models", models)

    def __repr__(self) -> str:
        return f"PerInput({', '.join(map(repr, self.models))})"

    @property
    def dead_time(self) -> int:
        """The least of the models' dead times, in samples."""
        return min(model.dead_time for model in self.models if model)

    @property
    def reach(self) -> int:
        """The longest lag at which an input enters x directly, in samples."""
        return max(model.reach for model in self.models if model)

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
        return type(self)(*(model and model.delayed(samples) for model in self.models))

    def blocks(self, inputs: int) -> tuple[Linear | None, ...]:
        """List the linear model of each input.

        Parameters
        ----------
        inputs : int
            The number of inputs.

        Returns
        -------
        tuple
            The `models`.

        Raises
        ------
        ValueError
            If there is not one entry for each input.
        """
        if inputs != len(self.models):
            raise ValueError(
                f"PerInput has {len(self.models)} entries for {inputs} input(s); give one for each"
            )
        return self.models

    def start(self, inputs: int) -> Array:
        """Give the default θ₀.

        Parameters
        ----------
        inputs : int
            The number of inputs.

        Returns
        -------
        ndarray, shape (parameters,)
            Each model's own, end to end.

        Raises
        ------
        ValueError
            If there is not one entry for each input.
        """
        return np.concatenate([model.start(1) for model in self.blocks(inputs) if model])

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
        return [(one.b, one.f) for one in transfers(self, theta, len(self.models))]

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
        columns = u.reshape(len(u), -1).T
        pairs = zip(self.blocks(len(columns)), columns, strict=True)
        return side_by_side([model.bind(column, rows) for model, column in pairs if model])


def side_by_side(parts: list[Response]) -> Response:
    """The sum of several responses, each with a share of θ."""
    ends = np.cumsum([part.size for part in parts]).tolist()
    shares = [(part, slice(end - part.size, end)) for part, end in zip(parts, ends, strict=True)]

    def predict(theta: Array) -> Array:
        return np.asarray(sum(part.predict(theta[own]) for part, own in shares))

    def jacobian(theta: Array) -> Array:
        slopes = [dense(part.jacobian(theta[own])).T for part, own in shares]
        # Each parameter's slopes lie together in memory, which suits every product with J.
        return np.concatenate(slopes, out=np.empty((ends[-1], slopes[0].shape[1]))).T

    if not all(part.linear for part in parts):
        return Response(predict, jacobian, False, ends[-1])
    return Response.of(jacobian(np.zeros(ends[-1])))


class Transfer(NamedTuple):
    """One input's z^(−dead_time) B/F, and where its coefficients lie in θ."""

    model: Linear | None
    b: Array
    f: Array
    place: slice

    @property
    def dead_time(self) -> int:
        return self.model.dead_time if self.model else 0

    @property
    def gain(self) -> float:
        """The final change in x after a unit step."""
        return float(self.b.sum() / self.f.sum())

    @property
    def slowest(self) -> float:
        return slowest(self.f)

    def through(self, u: Array) -> Array:
        """The response to the changes since the first sample."""
        return filtered(self.b, self.f, self.dead_time, u - u[0])

    @property
    def time_constant(self) -> float:
        """That of the slowest pole or, for taps alone, the mean lag of their sizes."""
        sizes = np.abs(self.b)
        return self.slowest or float(sizes @ np.arange(len(sizes)) / (sizes.sum() + 1e-300))


def transfers(model: Model, theta: Array, inputs: int) -> list[Transfer]:
    """A linear model, input by input; nothing for any other."""
    found, start = [], 0
    for block in model.blocks(inputs):
        place = slice(start, start := start + (len(block.start(1)) if block else 0))
        b, f = block.polynomials(theta[place])[0] if block else (np.zeros(1), np.ones(1))
        found.append(Transfer(block, b, f, place))
    return found
