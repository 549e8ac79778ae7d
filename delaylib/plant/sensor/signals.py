"""What a plant was fitted to, and how other data are matched with it."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.grid import Usual
from delaylib.multirate.record import MadeUp, Record, name_key

SAME_CLOCK = 1e-3  # the relative difference between two sample times that are one


def by_name(record: Record, like: "Record | Signals") -> Record:
    """With its inputs in the order of `like`: by name if the user named both, else as they are."""
    names, own = like.input_names, record.input_names
    if not (isinstance(names, MadeUp) or isinstance(own, MadeUp) or names == own):
        u = record.u.reshape(len(record.u), -1)[:, _places(names, own)]
        record = replace(record, u=u[:, 0] if len(names) == 1 else u, input_names=names)
    if record.inputs != len(names):
        raise ValueError(f"the data differ in their inputs: {record.inputs} against {len(names)}")
    units = {name_key(name): unit for name, unit in record.units.items()}
    for name, unit in like.units.items():
        if (other := units.get(name_key(name), unit)).replace(" ", "") != unit.replace(" ", ""):
            raise ValueError(f"the data differ in the unit of {name}: {other} against {unit}")
    return record


def _places(wanted: tuple[str, ...], columns: Any) -> list[int]:
    keys = [name_key(str(column)) for column in columns]
    for name in wanted:
        if keys.count(name_key(name)) != 1:
            listed = ", ".join(map(repr, columns))[:500]
            raise ValueError(f"the data differ in their inputs: {name!r} must be once in {listed}")
    return [keys.index(name_key(name)) for name in wanted]


def _numbers(frame: Any, places: list[int]) -> Array:
    try:
        return np.asarray(frame.iloc[:, places].to_numpy(float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{list(frame.columns[places])} must hold numbers: {error}") from None


def _clock(index: Any, columns: list[Any]) -> dict[str, Any]:
    """What a frame's dated index, or else its one time column, says of a record's times."""
    import pandas as pd

    clock = columns[0] if len(columns) == 1 and index.dtype.kind != "M" else index
    if clock.dtype.kind == "O":  # other spellings are ambiguous, and are for `read_record`
        zoned = any(re.search(r":\d\d(Z|[+-][\d:]+)$", str(one)) for one in clock.array[:1])
        clock = pd.to_datetime(clock.array, format="ISO8601", errors="coerce", utc=zoned)
    dated = clock.dtype.kind == "M"
    if not (dated or clock is not index) or clock.isna().all():
        return {}
    stamps = clock.array if dated else clock.to_numpy(float, na_value=np.nan)
    steps = stamps[1:] - stamps[:-1]
    if not len(steps := np.asarray(steps.total_seconds() if dated else steps)):
        return {"stamps": stamps}
    if not ((step := float(np.median(steps))) > 0 and np.allclose(steps, step, 0.25, 0)):
        raise ValueError("the frame's times do not rise evenly; sort it, and use asfreq")
    return {"stamps": stamps, "sample_time": step, "time_unit": "s" if dated else "time units"}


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

    @classmethod
    def of(cls, records: tuple[Record, ...], usual: Usual, levels: Array) -> Self:
        first = records[0]
        u = np.concatenate([one.u.reshape(len(one.u), -1) for one in records]) - levels
        changes = np.diff(u, axis=0)
        variances, moves = (
            np.nansum(one**2, 0) / (np.isfinite(one).sum(0) + 1e-9) for one in (u, changes)
        )
        memories = (1 - moves / (2 * variances + 1e-300)).clip(0, 1 - 1e-9)
        repeats = (changes == 0).sum(0) / np.isfinite(changes).sum(0).clip(1)
        habits = levels, variances**0.5, memories, repeats
        names = first.input_names, first.output_name, first.time_names, dict(first.units)
        clock = first.sample_time, first.time_unit
        return cls(*names, *clock, first.u.ndim == 1, *habits, usual)

    def per(self, name: str) -> str:
        """The unit of an input's gain, after a space; nothing if no unit is known."""
        units = [self.units.get(one) for one in (self.output_name, name)]
        return f" {units[0] or 'units'} per {units[1] or 'unit'}" if any(units) else ""

    def matched(self, data: Any) -> Record:
        """A `Record`, a DataFrame or an array of inputs, as a record in this plant's terms."""
        if isinstance(data, str) or hasattr(data, "__fspath__"):
            raise ValueError(f"{data} is a file; read it with read_record first")
        if hasattr(data, "columns"):
            data = self._from_frame(data)
        record = by_name(data if isinstance(data, Record) else Record(data), self)
        # One sample a sample is what a record says when its sample time is not known.
        unstated = (record.sample_time, record.time_unit) == (1.0, "samples") or (
            (self.sample_time, self.time_unit) == (1.0, "samples") and record.time_unit != "samples"
        )
        if not unstated and abs(record.sample_time / self.sample_time - 1) > SAME_CLOCK:
            raise ValueError(
                f"the sample time is {record.sample_time:g} {record.time_unit}, but the model's is "
                f"{self.sample_time:g} {self.time_unit}; export at that interval, or fit again"
            )
        return record

    def _from_frame(self, frame: Any) -> Record:
        """A row is a sample, and the output column may be mostly empty, or absent."""
        keys, output = [name_key(str(column)) for column in frame], name_key(self.output_name)
        timed = [k for k, key in enumerate(keys) if key in map(name_key, self.time_names)]
        places = [k for k, key in enumerate(keys) if key != output]
        if any(isinstance(name, str) for name in frame) and type(self.input_names) is not MadeUp:
            places = _places(self.input_names, frame.columns)
        y = _numbers(frame, [keys.index(output)])[:, 0] if output in keys else np.empty(0)
        times = np.flatnonzero(~np.isnan(y))
        clock = _clock(frame.index, [frame.iloc[:, k] for k in timed])
        return Record(_numbers(frame, places), y[times], times, gaps=True, **clock)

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
