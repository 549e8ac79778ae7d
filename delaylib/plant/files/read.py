"""One or two files or DataFrames to a `Record`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from delaylib.checks import InputError
from delaylib.multirate.codes import without_codes
from delaylib.multirate.record import Record, name_key
from delaylib.plant.files.align import lay_inputs, place_outputs, stopped
from delaylib.plant.files.clock import read_clock
from delaylib.plant.files.table import Table, frame_table, is_timed, read_table

TIME_UNITS = {"rows": "samples", "numbers": "time units"}  # date-times are in seconds


def read_record(
    path: str | PathLike[str] | pd.DataFrame,
    second_path: str | PathLike[str] | pd.DataFrame | None = None,
    *,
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
) -> Record:
    """Read fast inputs and a slow output from one table, or from two that are joined on time.

    The inputs are laid on an evenly spaced grid, and each output goes to the nearest sample.
    Nothing is interpolated. Where a file can be read in two ways, the error names the argument
    that settles it.

    Parameters
    ----------
    path : str, path or DataFrame
        A CSV, TSV or xlsx file, or a DataFrame. A single table has a row for each sample, and an
        output column that is empty between the results.
    second_path : str, path or DataFrame, optional
        A second table, where the inputs and the output are apart. The two may come in either order.
    inputs : str or sequence of str
        The names of the input columns. Letter case and surrounding spaces do not matter.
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
    ('1 of 5 samples lack an input; nothing is filled in.',)
    """
    inputs = [inputs] if isinstance(inputs, str) else list(inputs)
    stamps = [time] if isinstance(time, str) else list(time or ())
    paths: list[Any] = [path] if second_path is None else [path, second_path]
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
    if second_path is not None and not stamps:
        raise InputError("is left out", "name the column that joins the two files", argument="time")

    labels = ["the frame"] if len(paths) == 1 else ["the first frame", "the second frame"]
    tables = [
        read_table(each, names, decimal, encoding)
        if isinstance(each, str | PathLike)
        else frame_table(label, each, names, stamps, decimal)
        for label, each in zip(labels, paths, strict=True)
    ]
    # A lab file may also list the inputs at its own times: the longer file is the fast one.
    tables.sort(key=lambda one: (-len(one.cells.columns.intersection(inputs)), -len(one.cells)))
    tables[0].require(inputs)
    if output is not None and (len(tables) > 1 or not output_optional):
        tables[-1].require([output])
    if output_optional and not tables[-1].cells.notna().any(axis=None):
        del tables[1:]  # no result has come yet
    fast, slow = tables[0], tables[-1]
    for name in stamps:
        if name not in slow.cells and not output_optional:  # it may be the lab file's
            fast.require([name])

    notes: list[str] = []

    def numbers(table: Table, name: str, needed: bool = True) -> pd.Series:
        column = table.numbers(name, notes, needed)
        if not keep_codes:
            column[:] = without_codes(name, column.to_numpy(), notes, missing)
        if needed and column.isna().all():
            raise ValueError(f"{table.name} has only codes for a missing value under {name!r}")
        return column

    # A soft sensor must go on while a meter is down.
    values = [numbers(fast, k, not output_optional or fast.cells[k].notna().any()) for k in inputs]
    clocks = [read_clock(table, stamps, dayfirst, timezone, time_format) for table in tables]
    if clocks[0].kind != clocks[-1].kind:
        raise InputError(
            f"{fast.name} has {clocks[0].kind} and {slow.name} has {clocks[-1].kind}",
            "write both alike, or give timezone= for the date-times that have no zone",
            "write both alike, or give --timezone for the date-times that have no zone",
        )
    u, step, instants = grid = lay_inputs(clocks[0], values, notes)
    off = np.zeros(len(u), bool)
    if running is not None:
        k = 0 if running in fast.cells else -1
        tables[k].require([running])
        off = stopped(grid, clocks[k], tables[k].states(running, notes), notes)
        u[off] = np.nan
    moments, (y, times, censored) = clocks[0].moments(instants), np.empty((3, 0))
    if output is not None and output in slow.cells:
        sides = slow.limits(output)
        measured = numbers(slow, output, slow.cells[output].notna().any() and not output_optional)
        places, times = place_outputs(grid, off, clocks[-1], measured, sides, held, notes)
        y, censored = measured.to_numpy()[places], sides[places]
        if count := np.count_nonzero(censored):
            notes.append(f"{count} result(s) of {output} are beyond a limit, and count as such.")
        if measured.notna().any() and not (len(y) or output_optional):
            span = "" if moments is None else f", from {moments[0]} to {moments[-1]}"
            span += f", while {running} is 1 or more" if off.any() else ""
            raise ValueError(
                f"no value of {output} lies in the inputs' span{span}; check that both cover one "
                "period, on one clock"
            )
    elif output is not None and len(paths) == 1:
        notes.append(f"{fast.name} has no column {output!r}, so there are no outputs.")
    if not stamps:
        notes.append("With no time column, rows are taken as evenly spaced and oldest first.")
    units = {name: unit for name, unit in (slow.units | fast.units).items() if name not in stamps}
    if running and running not in inputs:
        units.pop(running.strip(), None)
    return Record(
        u[:, 0] if len(inputs) == 1 else u,
        y,
        times,
        gaps=True,
        censored=censored,
        keep_codes=True,  # any that remain were judged above
        sample_time=clocks[0].nominal(step, instants),
        time_unit=TIME_UNITS.get(clocks[0].kind, "s") if len(u) > 1 else "samples",
        input_names=tuple(name.strip() for name in inputs),
        output_name=(output or "y").strip(),
        notes=tuple(notes),
        stamps=moments,
        time_names=tuple(stamps),
        units=units,
    )
