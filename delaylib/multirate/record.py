"""A fast input beside a slow output."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, finite, positive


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
    outputs whose history is unknown are left out. With `gaps`, NaN in `u` marks an unknown input.
    """

    u: Array
    y: Array
    times: Array
    at_rest: bool = False
    _: KW_ONLY
    gaps: bool = False
    sample_time: float = 1.0  # the time between rows of u, in `time_unit`
    time_unit: str = "samples"
    input_names: tuple[str, ...] = ()
    output_name: str = "y"
    notes: tuple[str, ...] = ()  # what the reader of a file left out, for the summary

    def __post_init__(self) -> None:
        u = np.array(self.u, dtype=float) if self.gaps else as_input(self.u).copy()
        if self.gaps:
            as_input(np.where(np.isnan(u), 0, u))
        y, times = finite("y", self.y), finite("times", self.times)
        positive("sample_time", self.sample_time)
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
        for name, array in (("u", u), ("y", y.copy()), ("times", times.astype(np.intp))):
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        names = tuple(self.input_names) or tuple(f"u{k + 1}" for k in range(self.inputs))
        if len(names) != self.inputs:
            raise ValueError(f"input_names is {names}; give one for each of {self.inputs} inputs")
        object.__setattr__(self, "input_names", names)

    @property
    def inputs(self) -> int:
        return self.u.size // len(self.u)

    def __repr__(self) -> str:
        return (
            f"Record({len(self.u)} samples of {self.inputs} input(s), "
            f"{len(self.y)} outputs, at_rest={self.at_rest})"
        )
