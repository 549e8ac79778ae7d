"""What a plant was fitted to, and how other data are matched with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from delaylib.checks import Array, InputError
from delaylib.multirate.grid import Usual
from delaylib.multirate.record import MadeUp, Record, name_key
lazy from delaylib.plant.files.read import read_record
lazy from delaylib.plant.files.table import is_timed

SAME_CLOCK = 1e-3  # the relative difference between two sample times that are one
SECONDS = dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1)
SECONDS |= dict.fromkeys(("min", "mins", "minute", "minutes"), 60)
SECONDS |= dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600)
SECONDS |= dict.fromkeys(("d", "day", "days"), 86400)
OF_CELLS = ("dayfirst", "decimal", "timezone", "keep_codes", "time_format", "missing")
ROW = "the row's number"  # a column that no frame has


def by_name(record: Record, like: Record | Signals) -> Record:
    """With its inputs in the order of `like`: by name if the user named both, else as they are."""
    names, own = like.input_names, record.input_names
    if not (isinstance(names, MadeUp) or isinstance(own, MadeUp) or names == own):
        u = record.u.reshape(len(record.u), -1)[:, _places(names, own)]
        record = replace(record, u=u[:, 0] if len(names) == 1 else u, input_names=names)
    _refuse_count(record.inputs, len(names))
    units = {name_key(name): unit for name, unit in record.units.items()}
    for name, unit in like.units.items():
        if (other := units.get(name_key(name), unit)).replace(" ", "") != unit.replace(" ", ""):
            raise ValueError(f"the data differ in the unit of {name}: {other} against {unit}")
    return record


def _refuse_count(found: int, wanted: int) -> None:
    if found != wanted:
        raise ValueError(f"the data differ in their inputs: {found} against {wanted}")


def _places(wanted: tuple[str, ...], columns: Any) -> list[int]:
    keys = [name_key(str(column)) for column in columns]
    for name in wanted:
        if keys.count(name_key(name)) != 1:
            listed = ", ".join(map(repr, columns))[:500]
            raise ValueError(f"the data differ in their inputs: {name!r} must be once in {listed}")
    return [keys.index(name_key(name)) for name in wanted]


def same_clock(one: Record | Signals, other: Record | Signals) -> bool:
    """Whether the sample times agree: in seconds if both units are known, and else as numbers."""
    units = [SECONDS.get(name_key(each.time_unit).rstrip(".")) for each in (one, other)]
    scale = units[0] / units[1] if units[0] and units[1] else 1
    return abs(scale * one.sample_time / other.sample_time - 1) <= SAME_CLOCK


def _read(
    frame: Any, inputs: Sequence[str], output: str | None, time: Sequence[str], **options: Any
) -> Record:
    """As the same table is read from a file, with those of the time columns that it has."""
    keys = [name_key(str(label)) for label in (*frame, *frame.index.names)]
    time = [name for name in time if name_key(name) in keys]
    if not (time or is_timed(frame)):
        options["sample_time"] = None
    try:
        return read_record(
            frame, inputs=inputs, output=output, time=time, output_optional=True, **options
        )
    except InputError as error:  # its remedies are arguments of the reader
        raise InputError(error.cause, f"call read_record first, and {error.remedy}") from None


def _memory(u: Array, variance: float) -> float:
    """The AR(1) coefficient, from the known values that lie closest together."""
    known = np.flatnonzero(np.isfinite(u))
    if len(known) < 2:
        return 1 - 1e-9
    apart = np.diff(known)
    lag = np.quantile(apart, 0.25, method="lower")
    moves = np.mean(np.diff(u[known])[apart == lag] ** 2)
    return float(min(max(1 - moves / (2 * variance + 1e-300), 0) ** (1 / lag), 1 - 1e-9))


@dataclass(frozen=True, eq=False)
class Signals:
    input_names: tuple[str, ...]
    output_name: str
    time_names: tuple[str, ...]
    units: dict[str, str]
    sample_time: float
    time_unit: str
    flat: bool  # whether u was (L,), as a nonlinear model's function may need
    levels: Array  # of each input; with the next two, they say how far an unknown one may stray
    spreads: Array
    memories: Array  # the correlation from one sample to the next
    repeats: Array  # the share of the samples that equal the one before, where both are known
    usual: Usual
    reading: dict[str, Any] = field(default_factory=dict)  # options of `read_record`

    @classmethod
    def of(cls, records: tuple[Record, ...], usual: Usual, levels: Array) -> Self:
        first = records[0]
        u = np.concatenate([one.u.reshape(len(one.u), -1) for one in records]) - levels
        changes = np.diff(u, axis=0)
        variances = np.nansum(u**2, 0) / (np.isfinite(u).sum(0) + 1e-9)
        memories = np.array([_memory(*pair) for pair in zip(u.T, variances, strict=True)])
        repeats = (changes == 0).sum(0) / np.isfinite(changes).sum(0).clip(1)
        habits = levels, variances**0.5, memories, repeats
        names = first.input_names, first.output_name, first.time_names, dict(first.units)
        clock = first.sample_time, first.time_unit
        return cls(*names, *clock, first.u.ndim == 1, *habits, usual, dict(first.reading))

    def options(self, inputs: Sequence[str]) -> dict[str, Any]:
        """How to read a new export, in which the inputs have these names."""
        pairs = zip(self.input_names, inputs, strict=True)
        changing = [new for own, new in pairs if own in self.reading.get("on_change", ())]
        return self.reading | {"on_change": changing or None}

    def per(self, name: str) -> str:
        """The unit of an input's gain, after a space; nothing if no unit is known."""
        units = [self.units.get(one) for one in (self.output_name, name)]
        return f" {units[0] or 'units'} per {units[1] or 'unit'}" if any(units) else ""

    def matched(self, data: Any) -> Record:
        """A `Record`, a DataFrame or an array of inputs, as a record in this plant's terms."""
        if isinstance(data, str) or hasattr(data, "__fspath__"):
            raise ValueError(f"{data} is a file; read it with read_record first")
        if hasattr(data, "columns"):
            names = self.input_names, self.output_name, self.time_names
            data = _read(self._labelled(data), *names, **self.options(self.input_names))
        record = by_name(data if isinstance(data, Record) else Record(data), self)
        # One sample a sample is what a record says when its sample time is not known.
        unstated = (record.sample_time, record.time_unit) == (1.0, "samples") or (
            (self.sample_time, self.time_unit) == (1.0, "samples") and record.time_unit != "samples"
        )
        if not unstated and not same_clock(record, self):
            raise ValueError(
                f"the sample time is {record.sample_time:g} {record.time_unit}, but the model's is "
                f"{self.sample_time:g} {self.time_unit}; export at that interval, or fit again"
            )
        return record

    def rows(self, data: Any) -> Array:
        """The inputs of what `matched` takes. A frame must have one row for each sample."""
        if hasattr(data, "columns"):
            numbers, inputs = np.arange(len(data)), (*self.input_names, ROW)
            frame = self._labelled(data).assign(**{ROW: numbers})
            options = {name: self.reading[name] for name in OF_CELLS if name in self.reading}
            try:
                data = _read(frame, inputs, None, self.time_names, **options)
            except InputError as error:  # the times are only checked, so unclear dates may pass
                if "dayfirst" not in error.remedy:
                    raise
                data = _read(frame, inputs, None, (), **options)
            if not np.array_equal(data.u[:, -1], numbers):
                raise ValueError("the frame's times do not rise evenly; use read_record first")
            data = replace(data, u=data.u[:, :-1], input_names=self.input_names)
        return self.matched(data).u

    def _labelled(self, frame: Any) -> Any:
        """With a column for each input. If either side has no names, they go by position."""
        if isinstance(self.input_names, MadeUp) or not any(isinstance(k, str) for k in frame):
            output = name_key(self.output_name)
            places = [k for k, label in enumerate(frame) if name_key(str(label)) != output]
            _refuse_count(len(places), len(self.input_names))
            names = dict(zip(places, self.input_names, strict=True))
            frame = frame.set_axis([names.get(k, own) for k, own in enumerate(frame)], axis=1)
        keys = list(map(name_key, self.input_names))
        texts = frame.select_dtypes(exclude=["number", "datetime", "datetimetz"])
        if not any(
            name_key(str(cell)) in keys for _, one in texts.items() for cell in one.unique()
        ):
            _places(self.input_names, frame.columns)  # unless its rows name their tags
        return frame

    def held(self, u: Array) -> Array:
        """(inputs, samples), each held across its gaps; at its level until it is first known."""
        u = u.reshape(len(u), -1).T.copy()
        for row, level in zip(u, self.levels, strict=True):
            if (missing := np.isnan(row)).any():
                row[0] = level if missing[0] else row[0]
                row[:] = row[last_known(missing)]
        return u


def last_known(missing: Array) -> Array:
    """For each sample, the latest one so far that is not missing; 0 if there is none."""
    return np.maximum.accumulate(np.where(missing, 0, np.arange(len(missing))))
