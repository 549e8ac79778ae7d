"""Runs as a table, with a row for each."""

import csv
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

OWN_COLUMNS = ("status", "cause", "notebook")


def tabulate(runs: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """From each run's `parameters`, `cause`, `numbers` and `notebook`."""
    runs = list(runs)
    columns: dict[str, Any] = {}

    def add(name: str, suffix: str, cells: Any) -> None:
        while name in columns or name in OWN_COLUMNS:
            name += suffix
        columns[name] = cells

    for name in dict.fromkeys(name for run in runs for name in run["parameters"]):
        add(name, "_parameter", _column([run["parameters"].get(name) for run in runs]))
    columns["status"] = ["failed" if run["cause"] else "ok" for run in runs]
    # What a failed run reported before it failed must not pass for a result.
    numbers: list[dict[str, float]] = [{} if run["cause"] else run["numbers"] for run in runs]
    for name in dict.fromkeys(name for reported in numbers for name in reported):
        add(name, "_reported", [reported.get(name, np.nan) for reported in numbers])
    for name in ("cause", "notebook"):
        columns[name] = [run[name] for run in runs]
    return pd.DataFrame(columns)


def _column(values: list[Any]) -> pd.Series:
    """Left to itself, pandas would turn None and 4 into NaN and 4.0."""
    return pd.Series(values, dtype=None if len(set(map(type, values))) == 1 else object)


def as_csv(table: pd.DataFrame) -> str:
    """The text of results.csv, in which a cell of text stays text."""
    safe = table.copy()
    for name, column in table.items():
        if column.dtype.kind == "O":
            safe[name] = _column([_as_text(cell) for cell in column])
    safe = safe.rename(columns=_as_text)
    return str(safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"))


def _as_text(cell: Any) -> Any:
    """Lists as JSON; and an apostrophe before what a spreadsheet would run as a formula."""
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, list | dict):
        try:
            return json.dumps(cell, default=str)
        except TypeError:  # keys that JSON cannot hold
            return repr(cell)
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
