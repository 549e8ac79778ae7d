"""One or two files or DataFrames to a `Record`."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from delaylib.multirate.codes import without_codes
from delaylib.multirate.record import Record, name_key

if TYPE_CHECKING:
    import pandas as pd


def read_record(
    path: "str | PathLike[str] | pd.DataFrame",
    second_path: "str | PathLike[str] | pd.DataFrame | None" = None,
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
) -> Record:
    """Read one table with a mostly empty output column, or two files joined on `time`.

    Files are CSV, TSV or xlsx. `time` names a column of numbers or date-times, or several
    (a date and a time of day; a name for each file). Missing inputs become NaN, and the record's
    `notes` count what was left out. An ambiguous file raises ValueError, which asks for one of:
    `dayfirst` for 01/02/2024; `decimal` ("." or ",") for 1,234; `timezone` ("Europe/Paris") for
    local times; `held`, whether the output column repeats each result until the next. Without
    `output`, or with `output_optional` and no such values, the record has no outputs.

    A DataFrame may stand for either file, and its DatetimeIndex for the time column. A code such
    as −9999, far from its column's other values, is missing unless `keep_codes`.
    """
    # These load pandas, which `import delaylib` must not.
    from delaylib.plant.files.align import lay_inputs, place_outputs
    from delaylib.plant.files.clock import read_clock
    from delaylib.plant.files.table import Table, frame_table, is_timed, read_table

    inputs = [inputs] if isinstance(inputs, str) else list(inputs)
    stamps = [time] if isinstance(time, str) else list(time or ())
    paths: list[Any] = [path] if second_path is None else [path, second_path]
    indexes = [each.index for each in paths if is_timed(each)]
    stamps = stamps or [str(index.name or "time") for index in indexes[:1]]
    names = [*inputs, *([] if output is None else [output]), *stamps]
    if not inputs or len(set(map(name_key, names))) < len(names):
        raise ValueError(f"the columns are {names}; name at least one input, and no column twice")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal is {decimal!r}; it must be '.' or ','")
    if second_path is not None and not stamps:
        raise ValueError("time is None; two files are joined on time, so name their time column")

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

    def numbers(table: Table, name: str, needed: bool = True) -> "pd.Series":
        column = table.numbers(name, notes, needed)
        if not keep_codes:
            column[:] = without_codes(name, column.to_numpy(), notes)
        if needed and column.isna().all():
            raise ValueError(f"{table.name} has only codes for a missing value under {name!r}")
        return column

    values = [numbers(fast, name) for name in inputs]
    clocks = [read_clock(table, stamps, dayfirst, timezone) for table in tables]
    if clocks[0].kind != clocks[-1].kind:
        raise ValueError(
            f"{fast.name} has {clocks[0].kind} and {slow.name} has {clocks[-1].kind}; write both "
            "alike, or give timezone= for the date-times that have no zone"
        )
    u, step, knots = laid = lay_inputs(clocks[0], values, notes)
    moments, y, times = clocks[0].moments(knots), np.empty(0), np.empty(0)
    if output is not None and output in slow.cells:
        measured = numbers(slow, output, slow.cells[output].notna().any() and not output_optional)
        y, times = place_outputs(laid, clocks[-1], measured, held, notes)
        if measured.notna().any() and not (len(y) or output_optional):
            span = "" if moments is None else f", from {moments[0]} to {moments[-1]}"
            raise ValueError(
                f"no value of {output} lies in the inputs' span{span}; check that both cover one "
                "period, on one clock"
            )
    elif output is not None and len(paths) == 1:
        notes.append(f"{fast.name} has no column {output!r}, so there are no outputs.")
    if not stamps:
        notes.append("With no time column, rows are taken as evenly spaced and oldest first.")
    units = {name: unit for name, unit in (slow.units | fast.units).items() if name not in stamps}
    return Record(
        u[:, 0] if len(inputs) == 1 else u,
        y,
        times,
        gaps=True,
        keep_codes=True,  # any that remain were judged above
        sample_time=step,
        time_unit={"rows": "samples", "numbers": "time units"}.get(clocks[0].kind, "s"),
        input_names=tuple(name.strip() for name in inputs),
        output_name=(output or "y").strip(),
        notes=tuple(notes),
        stamps=moments,
        time_names=tuple(stamps),
        units=units,
    )
