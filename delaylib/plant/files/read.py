"""Files or DataFrames to a `Record`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import reduce
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from delaylib.checks import InputError
from delaylib.multirate.codes import without_codes
from delaylib.multirate.record import Record, name_key
from delaylib.plant.files.align import lay_inputs, place_outputs, stopped
from delaylib.plant.files.clock import Clock, read_clock
from delaylib.plant.files.table import Table, frame_table, is_timed, read_table
from delaylib.plant.files.tags import Column, Tag, columns_of

TIME_UNITS = {"rows": "samples", "numbers": "time units"}  # date-times are in seconds
type Source = str | PathLike[str] | pd.DataFrame


def _seconds(sample_time: Any, kind: str) -> float:
    """In seconds for date-times, and else in the unit of the time column."""
    dated = kind not in TIME_UNITS
    with suppress(TypeError, ValueError):
        bare = isinstance(sample_time, Real) or re.fullmatch(r"[\d.e+-]+", str(sample_time))
        step = float(sample_time) if bare else pd.Timedelta(sample_time).total_seconds()
        if 0 < step < np.inf and kind != "rows" and (bare or dated):
            return step
    remedy = "give a span such as 5min" if dated else "give a positive number, and a time column"
    raise InputError(f"is {sample_time!r}", remedy, argument="sample_time")


def _holders(found: list[dict[str, Column]], name: str, inputs: list[str]) -> list[Column]:
    """The columns of a tag. Tables with the same tags are periods of one export.

    A lab file may also list the inputs at its own times. So an input comes from the table with
    the most inputs and rows, and any other tag from that with the fewest.
    """
    having = [one for one in found if name in one]
    having.sort(key=lambda one: (len(one.keys() & inputs), len(one[name].table.cells)))
    best = having[-1 if name in inputs else 0] if having else {}
    return [one[name] for one in having[::-1] if one.keys() == best.keys()]


def read_record(
    path: Source,
    second_path: Source | None = None,
    *more_paths: Source,
    inputs: str | Sequence[str],
    output: str | None = None,
    time: str | Sequence[str] | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    timezone: str | None = None,
    held: bool | None = None,
    encoding: str = "utf-8-sig",
    output_optional: bool = False,
    keep_codes: bool = False,
    running: str | None = None,
    time_format: str | None = None,
    missing: Sequence[float] = (),
    sample_time: float | str | timedelta | None = None,
    on_change: str | Sequence[str] | None = None,
    value_column: str | None = None,
) -> Record:
    """Read fast inputs and a slow output from any number of tables, which are joined on time.

    Each tag (a named signal) is a series with its own times. The inputs are laid on an evenly
    spaced grid: a quicker one is averaged, and a slower one is held. Each output goes to the
    nearest sample. Nothing is interpolated. Where a file can be read in two ways, the error names
    the argument that settles it.

    Parameters
    ----------
    path : str, path or DataFrame
        A CSV, TSV or xlsx file, or a DataFrame. It has a column for each tag, with one time column
        or one beside each tag; or it has rows of tag, time and value.
    second_path, *more_paths : str, path or DataFrame, optional
        Further tables, in any order, with other tags or with other periods of the same tags.
    inputs : str or sequence of str
        The names of the inputs. Letter case and surrounding spaces do not matter.
    output : str, optional
        The name of the output column. Without it, the record has no outputs.
    time : str or sequence of str, optional
        The column of numbers or date-times. Give several for a date and a time of day, largest
        unit first, or where two tables name it differently. The default is a DataFrame's
        ``DatetimeIndex``; with none, rows are taken as evenly spaced and oldest first.
    dayfirst : bool, optional
        Whether 01/02/2024 is 1 February. It is needed only if no date in the file settles that.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only if the file leaves a number such as 1,234 ambiguous.
    timezone : str, optional
        The zone of date-times that have no UTC offset, such as ``"Europe/Paris"``.
    held : bool, optional
        Whether the output column repeats each result until the next. If True, only the changes
        are kept; if False, every value is. By default a column that mostly repeats is refused.
    encoding : str, default "utf-8-sig"
        The encoding of a text file.
    output_optional : bool, default False
        Accept an output column with no usable value, or a single table that lacks the column.
        An input column may then be empty too.
    keep_codes : bool, default False
        Take codes for a missing value, such as −9999 far from the other values, as measurements.
    running : str, optional
        A column that is below 1, "off" or false while the plant is shut down. Each value holds
        until the next. The inputs of a shutdown become gaps, and its outputs are left out.
    sample_time : float, str or timedelta, optional
        The step of the grid: a span such as ``"5min"``, or a number in seconds or in the unit of
        a numeric time column. By default it is the quickest input's usual step.
    on_change : str or sequence of str, optional
        The inputs that have a row only when they change. By default their values tell.
    value_column : str, optional
        In rows of tag, time and value, the column of the values, if several could be it.
    time_format : str, optional
        How the times are written, in the codes of `datetime.strptime`: ``"%d/%m/%Y %H.%M.%S"``.
    missing : sequence of float, optional
        Further codes for a missing value. They are left out wherever they stand.

    Returns
    -------
    Record
        Its ``u`` has shape (L,) for one input and (L, inputs) for several, with NaN where a value
        is missing. ``y`` and ``times``, the outputs' positions in ``u``, have shape (N,). Values
        keep the file's units. ``sample_time`` is in seconds for date-times, in the column's own
        unit for numbers, and 1 with no time column or a single row. ``notes`` counts what was left
        out or moved. An output written ``<2.5`` or ``>100`` is its limit, marked in ``censored``.

    Raises
    ------
    ValueError
        If a file cannot be read, lacks a column, is ambiguous or too large, or its inputs are not
        evenly spaced. The message gives the remedy and, where there is one, the row.

    Examples
    --------
    >>> import pandas as pd
    >>> import delaylib as dl
    >>> minutes = pd.date_range("2024-05-14 08:00", periods=5, freq="min")
    >>> fast = pd.DataFrame({"time": minutes, "steam": [12.0, 12.5, None, 13.0, 12.8]})
    >>> lab = pd.DataFrame({"time": minutes[[1, 4]], "purity": [92.1, 92.6]})
    >>> record = dl.read_record(fast, lab, inputs="steam", output="purity", time="time")
    >>> record.times.tolist(), record.y.tolist(), record.sample_time
    ([1, 4], [92.1, 92.6], 60.0)
    >>> record.notes
    ('1 of 5 samples lack an input (steam in 1).',)
    """
    inputs = [inputs] if isinstance(inputs, str) else list(inputs)
    stamps = [time] if isinstance(time, str) else list(time or ())
    paths: list[Any] = [each for each in (path, second_path, *more_paths) if each is not None]
    indexes = [each.index for each in paths if is_timed(each)]
    stamps = stamps or [str(index.name or "time") for index in indexes[:1]]
    names = [*inputs, *([] if output is None else [output]), *stamps]
    if not inputs or len(set(map(name_key, names))) < len(names):
        raise ValueError(f"the columns are {names}; name at least one input, and no column twice")
    if running is not None:  # it may be an input too
        running = next((name for name in names if name_key(name) == name_key(running)), running)
        names = list(dict.fromkeys([*names, running]))
    if decimal not in (None, ".", ","):
        raise InputError(f"is {decimal!r}", "it must be '.' or ','", argument="decimal")
    if len(paths) > 1 and not stamps:
        raise InputError("is left out", "name the column that joins the files", argument="time")

    if on_change is not None:
        keys = set(map(name_key, [on_change] if isinstance(on_change, str) else on_change)) - {""}
        if unknown := keys - set(map(name_key, inputs)):
            raise InputError(f"has {min(unknown)!r}", "name only inputs", argument="on_change")
        on_change = [name for name in inputs if name_key(name) in keys]

    tables = [
        read_table(each, names, decimal, encoding)
        if isinstance(each, str | PathLike)
        else frame_table(f"frame {k}" if paths[1:] else "the frame", each, stamps, decimal)
        for k, each in enumerate(paths, 1)
    ]
    wanted = [name for name in names if name not in stamps]
    found = [columns_of(table, wanted, stamps, value_column) for table in tables]
    columns = {name: _holders(found, name, inputs) for name in wanted}
    notes: list[str] = []
    # A soft sensor must go on while a meter is down, and rows of tags then lack it altogether.
    long = any(one.table is not one.timed for each in columns.values() for one in each)
    for name in (name for name in wanted if not columns[name]):
        table = min(zip(tables, found, strict=True), key=lambda pair: len(pair[1]))[0]
        if long and not output_optional:
            raise ValueError(f"no column and no row has the tag {name!r}; check its spelling")
        optional = long or (name == output and len(paths) == 1)
        if not (output_optional and optional and any(columns[one] for one in inputs)):
            table.require([name])
        notes.append(f"{table.name} has no column {name!r}, so there are no values of it.")
    for table in (table for table, one in zip(tables, found, strict=True) if not one):
        notes.append(f"{table.name} has none of the tags, and is left out.")
    for name in () if output_optional else stamps:
        if not any(name_key(name) in map(name_key, one.sheet.head[0]) for one in tables):
            tables[0].require([name])

    clocks: dict[Table, Clock] = {}

    def read(name: str, column: Column) -> Tag:
        table, cells = column.table, column.table.cells[name]
        sides = table.limits(name) if name == output else np.zeros(len(cells), np.int8)
        if name == output:
            needed = not output_optional and cells.notna().any()
        else:
            needed = not output_optional or (cells.notna().any() and not long)
        if name == running:
            values = table.states(name, notes)
        else:
            values = table.numbers(name, notes, needed)
        if keep_codes:
            values[values.isin(missing)] = np.nan
        else:
            values[:] = without_codes(name, values.to_numpy(), notes, missing)
        if needed and values.isna().all():
            raise ValueError(f"{table.name} has only codes for a missing value under {name!r}")
        if column.timed not in clocks:
            clock = read_clock(column.timed, column.time, dayfirst, timezone, time_format)
            for other in (other for other in clocks.values() if other.kind != clock.kind):
                raise InputError(
                    f"{other.table.name} has {other.kind} and {table.name} has {clock.kind}",
                    "write both alike, or give timezone= for the date-times that have no zone",
                    "write both alike, or give --timezone for the date-times that have no zone",
                )
            clocks[column.timed] = clock
        return column.tag(name, clocks[column.timed], values, sides, notes)

    def series(name: str) -> Tag:
        # A lab's table may be empty, as no result has come yet.
        filled = [one for one in columns[name] if one.table.cells[name].notna().any()]
        parts = [read(name, one) for one in filled or columns[name][: name in inputs]]
        empty = Tag(name, [*clocks.values()], np.empty(0, int), *np.empty((3, 0)))
        return reduce(Tag.joined, parts or [empty])

    tags = {name: series(name) for name in sorted(inputs, key=lambda name: not columns[name])}
    clock = next(iter(clocks.values()))
    asked = None if sample_time is None else _seconds(sample_time, clock.kind)
    u, step, instants, on_change = grid = lay_inputs(
        [tags[k] for k in inputs], asked, on_change, notes
    )
    tags |= {name: series(name) for name in wanted if name not in tags}
    off = np.zeros(len(u), bool) if running is None else stopped(grid, tags[running], notes)
    u[off] = np.nan
    moments, (y, times, censored) = clock.moments(instants), np.empty((3, 0))
    if output is not None:
        kept, times = place_outputs(grid, off, tags[output], held, notes)
        y, censored = kept.values, kept.sides
        if count := np.count_nonzero(censored):
            notes.append(f"{count} result(s) of {output} are beyond a limit, and count as such.")
        if len(tags[output].times) and not (len(y) or output_optional):
            span = "" if moments is None else f", from {moments[0]} to {moments[-1]}"
            span += f", while {running} is 1 or more" if off.any() else ""
            raise ValueError(
                f"no value of {output} lies in the inputs' span{span}; check that both cover one "
                "period, on one clock"
            )
    if not stamps:
        notes.append("With no time column, rows are taken as evenly spaced and oldest first.")
    units: dict[str, str] = {}
    for name in filter(None, (*inputs, output)):
        stated = {one.table.units.get(name.strip(), "") for one in columns[name]} - {""}
        if len(stated) > 1:
            raise ValueError(f"the files have {name} in {', '.join(sorted(stated))}; use one unit")
        units |= {name.strip(): unit for unit in stated}
    unit = TIME_UNITS.get(clock.kind, "s") if len(u) > 1 or asked else "samples"
    reading = {
        "sample_time": {"s": f"{step:.9f}s", "time units": step}.get(unit),
        "dayfirst": dayfirst,
        "decimal": decimal,
        "timezone": timezone and str(timezone),
        "held": held,
        "encoding": None if encoding == "utf-8-sig" else encoding,
        "keep_codes": keep_codes or None,
        "running": running,
        "time_format": time_format,
        "missing": [float(code) for code in missing] or None,
        "on_change": [name.strip() for name in on_change] or None,
        "value_column": value_column,
    }
    return Record(
        u[:, 0] if len(inputs) == 1 else u,
        y,
        times,
        gaps=True,
        censored=censored,
        keep_codes=True,  # any that remain were judged above
        sample_time=step,
        time_unit=unit,
        input_names=tuple(name.strip() for name in inputs),
        output_name=(output or "y").strip(),
        notes=tuple(notes),
        stamps=moments,
        time_names=tuple(stamps),
        units=units,
        reading={option: value for option, value in reading.items() if value is not None},
    )
