"""A fast input beside a slow output."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, finite


def as_input(u: ArrayLike) -> Array:
    """`u` as finite floats, of shape (L,) or (L, inputs)."""
    u = finite("u", u)
    if u.ndim not in (1, 2) or u.size == 0:
        raise ValueError(f"u has shape {u.shape}; it must be (L,) or (L, inputs), and not empty")
    return u


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """Inputs `u` (L,) or (L, inputs), and outputs `y` (N,) logged at the positions `times` in `u`.

    With `at_rest`, inputs before the record are zero and every output can be used. Otherwise
    outputs whose history is unknown are left out.
    """

    u: Array
    y: Array
    times: Array
    at_rest: bool = False

    def __post_init__(self) -> None:
        u, y = as_input(self.u), finite("y", self.y)
        times = finite("times", self.times)
        if y.ndim != 1 or y.size == 0:
            raise ValueError(f"y has shape {y.shape}; it must be (N,), with at least one output")
        if times.shape != y.shape:
            raise ValueError(f"times has shape {times.shape} and y {y.shape}; give one time each")
        for wrong, remedy in (
            (times != np.round(times), "times are whole positions in u, counted from 0"),
            ((times < 0) | (times >= len(u)), f"that is outside u, which has rows 0…{len(u) - 1}"),
            (np.diff(times, prepend=-1) < 0, "sort the outputs so that times never decrease"),
        ):
            if wrong.any():
                first = int(wrong.argmax())
                raise ValueError(f"times[{first}] is {times[first]:.15g}; {remedy}")
        for name, array in (("u", u.copy()), ("y", y.copy()), ("times", times.astype(np.intp))):
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    @property
    def inputs(self) -> int:
        return self.u.size // len(self.u)

    def __repr__(self) -> str:
        return (
            f"Record({len(self.u)} samples of {self.inputs} input(s), "
            f"{len(self.y)} outputs, at_rest={self.at_rest})"
        )
