"""A fast input beside a slow output."""

import numbers
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, finite, masked, positive, real, whole
from delaylib.multirate.codes import without_codes

POSITIONS = (
    "; times are whole positions in u, counted from 0. For clock times, give read_record a "
    "DataFrame of the inputs and one of the outputs"
)
GAPS = ", unless you pass gaps=True, with which NaN marks an unknown input"


def as_input(u: ArrayLike, remedy: str = "") -> Array:
    """`u` as finite floats, of shape (L,) or (L, inputs)."""
    u = finite("u", u, remedy)
    if u.ndim not in (1, 2) or u.size == 0:
        raise ValueError(f"u has shape {u.shape}; it must be (L,) or (L, inputs), and not empty")
    return u


def name_key(name: str) -> str:
    """Letter case and spacing do not tell two columns apart."""
    return " ".join(name.split()).casefold()


def _outputs(
    y: ArrayLike, times: ArrayLike, censored: ArrayLike, length: int, notes: list[str]
) -> tuple[Array, Array, Array]:
    """Copies of `y`, its positions among `length` samples and `censored`, without the masked."""
    values, places, sides = (
        array[:, 0] if array.shape[1:] == (1,) else array
        for array in (real("y", y), real("times", times, POSITIONS), real("censored", censored))
    )
    if values.ndim != 1:
        raise ValueError(f"y has shape {values.shape}; it must be (N,), for one output")
    if places.shape != values.shape:
        raise ValueError(f"times has shape {places.shape} and y {values.shape}; give one time each")
    kept = ~(masked(y, values) | masked(times, places))
    sides = sides if sides.any() else np.zeros(len(values))
    if sides.shape != values.shape or not np.isin(sides[kept], (-1, 0, 1)).all():
        raise ValueError(f"censored must hold -1, 0 or 1 for each of the {len(values)} outputs")
    finite("y", np.where(kept, values, 0))
    finite("times", np.where(kept, places, 0))
    latest = np.maximum.accumulate(np.where(kept, places, 0))
    outside = f"that is outside u, which has rows 0…{length - 1}"
    for wrong, remedy in (
        (places != np.round(places), POSITIONS[2:]),
        ((places < 0) | (places >= length), outside + "; a row is a sample, a column an input"),
        (places < latest, "sort the outputs so that times never decrease"),
    ):
        for first in np.flatnonzero(wrong & kept)[:1]:
            raise ValueError(f"times[{first}] is {places[first]:.15g}; {remedy}")
    if not kept.all():
        notes.append(f"{(~kept).sum()} masked output(s) are left out.")
    return values[kept], places[kept].astype(np.intp), sides[kept].astype(np.intp)


class MadeUp(tuple[str, ...]):
    """Names that the user did not give, and which therefore match nothing."""


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """Inputs sampled on a fast, even grid, beside outputs that were logged at some of its samples.

    A record has L samples of the inputs and N outputs. It keeps read-only copies of `u`, `y`,
    `times` and `censored`, and each parameter is also an attribute. `Record(u)` has no outputs.

    Parameters
    ----------
    u : array_like, shape (L,) or (L, inputs)
        The inputs, with a row for each sample. A masked value is a gap.
    y : array_like, shape (N,) or (N, 1), optional
        The outputs. A masked one is left out.
    times : array_like of int, shape (N,) or (N, 1), optional
        The row of `u` at which each output was logged, counted from 0 and never decreasing.
    at_rest : bool, default False
        Whether the inputs were zero before the record, so that every output can be used.
        Otherwise, outputs whose history is unknown are left out.
    gaps : bool, default False
        Whether NaN in `u` marks an unknown input. Otherwise NaN is refused.
    censored : array_like of int, shape (N,), optional
        −1 where `y` is only an upper limit on the result, as in "<2.5"; +1 where it is a lower
        limit, as in ">100"; and 0 where it is the result itself, as it is by default.
    keep_codes : bool, default False
        Whether to take a logger's code for a missing value as a measurement. By default, an input
        such as −9999 that lies far from the other values becomes a gap.
    sample_time : float, default 1.0
        The time between rows of `u`, in `time_unit`.
    time_unit : str, default "samples"
        The unit of `sample_time`. Results show "s" as minutes, hours or days where that suits.
    input_names : sequence of str, optional
        A name for each input; by default "u1", "u2" and so on.
    output_name : str, default "y"
        The name of the output.
    notes : sequence of str, optional
        Sentences on what was left out, for a fit's summary. Masked values and codes add to them.
    stamps : sequence, shape (L,), optional
        The time of each row of `u`, as ascending numbers or date-times.
    time_names : tuple of str, optional
        The columns that the stamps came from.
    units : mapping of str to str, optional
        The unit of each input and of the output, by name. Nothing is converted.
    reading : mapping, optional
        The options with which `read_record` reads a later export alike. A model remembers them.

    Raises
    ------
    ValueError
        If the shapes disagree, a value is not finite, `sample_time` is not positive, `times`
        are not whole, in order and within `u`, or `censored` holds anything but −1, 0 and 1.

    See Also
    --------
    read_record : Make a record from files or DataFrames, with clock times.

    Examples
    --------
    >>> import delaylib as dl
    >>> dl.Record([0, 1, 1, 0, 1, 0], y=[0.9, 0.2], times=[2, 5])
    Record(6 samples of 1 input(s), 2 outputs, at_rest=False)
    """

    u: Array
    y: Array = field(default_factory=lambda: np.empty(0))
    times: Array = field(default_factory=lambda: np.empty(0))
    at_rest: bool = False
    _: KW_ONLY
    gaps: bool = False
    censored: Array = field(default_factory=lambda: np.empty(0))
    keep_codes: bool = False
    sample_time: float = 1.0
    time_unit: str = "samples"
    input_names: tuple[str, ...] = ()
    output_name: str = "y"
    notes: tuple[str, ...] = ()
    stamps: Any = None
    time_names: tuple[str, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        u, notes = real("u", self.u).copy(), list(self.notes)
        hidden = masked(self.u, u)
        unknown = np.isnan(u) if self.gaps else hidden
        as_input(np.where(unknown, 0, u) if unknown.any() else u, GAPS)
        if hidden.any():
            notes.append(f"{hidden.sum()} masked input value(s) are left out.")
        y, times, censored = _outputs(self.y, self.times, self.censored, len(u), notes)
        positive("sample_time", self.sample_time)
        if self.stamps is not None and len(self.stamps) != len(u):
            raise ValueError(f"there are {len(self.stamps)} stamps; give one for each row of u")
        if isinstance(self.stamps, list | tuple | range):
            object.__setattr__(self, "stamps", np.array(self.stamps))
        elif hasattr(self.stamps, "iloc"):  # a Series would be indexed by its labels
            object.__setattr__(self, "stamps", self.stamps.array)
        columns = u[None] if u.ndim == 1 else u.T
        names = self.input_names if isinstance(self.input_names, tuple) else tuple(self.input_names)
        names = names or MadeUp(f"u{k + 1}" for k in range(len(columns)))
        if len(names) != len(columns):
            raise ValueError(f"input_names is {names}; give one for each of {len(columns)} inputs")
        if not self.keep_codes:
            for name, column in zip(names, columns, strict=True):
                column[:] = without_codes(name, column, notes)
        for name, array in (("u", u), ("y", y), ("times", times), ("censored", censored)):
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        object.__setattr__(self, "input_names", names)
        object.__setattr__(self, "gaps", self.gaps or bool(np.isnan(u).any()))
        object.__setattr__(self, "notes", tuple(notes))

    @property
    def inputs(self) -> int:
        """The number of inputs."""
        return self.u.size // len(self.u)

    def between(self, start: Any = None, stop: Any = None) -> Self:
        """Cut the record by time, from `start` up to, but not including, `stop`.

        Parameters
        ----------
        start, stop : number, str or date-time, optional
            The ends, which are compared with the stamps. Whole numbers count samples if there are
            no stamps, or if they are date-times. By default, the record's own ends.

        Returns
        -------
        Record
            That part, with `times` counted from its first sample. It has no notes, and forgets
            the earlier inputs.

        Raises
        ------
        ValueError
            If no sample lies in the span, or an end cannot be compared with the stamps.

        Examples
        --------
        >>> import delaylib as dl
        >>> dl.Record([0, 1, 1, 0, 1, 0], y=[0.9, 0.2], times=[2, 5]).between(3).times.tolist()
        [2]
        """
        first, end = self._row(start, 0), self._row(stop, len(self.u))
        if first >= end:
            raise ValueError(f"no sample lies from {start} up to {stop}; widen the span")
        kept = (self.times >= first) & (self.times < end)
        return replace(
            self,
            u=self.u[first:end],
            y=self.y[kept],
            times=self.times[kept] - first,
            censored=self.censored[kept],
            at_rest=self.at_rest and not first,
            stamps=None if self.stamps is None else self.stamps[first:end],
            keep_codes=True,  # the whole record was the better judge
            notes=(),  # they count what was left out of the whole
        )

    def _row(self, moment: Any, default: int) -> int:
        if moment is None:
            return default
        dated = self.stamps is not None and not isinstance(self.stamps[0], numbers.Real)
        try:
            if self.stamps is None or (dated and isinstance(moment, numbers.Integral)):
                return min(whole("the sample", moment), len(self.u))
            if dated and isinstance(self.stamps, np.ndarray):
                moment = np.datetime64(moment)
            return int(np.sum(self.stamps < moment))
        except TypeError as error:
            raise ValueError(f"{moment!r} cannot be compared with the stamps: {error}") from None

    def __repr__(self) -> str:
        return (
            f"Record({len(self.u)} samples of {self.inputs} input(s), "
            f"{len(self.y)} outputs, at_rest={self.at_rest})"
        )


def time_scale(record: Any) -> tuple[float, str]:
    """The length of a sample in the unit that suits it, and that unit."""
    for seconds, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if record.time_unit == "s" and record.sample_time >= seconds:
            return record.sample_time / seconds, unit
    return record.sample_time, record.time_unit
