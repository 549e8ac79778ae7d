"""A file or a DataFrame to its named columns, indexed by the row numbers that the user sees."""

import csv
import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from delaylib.checks import Array, InputError
from delaylib.multirate.record import name_key
from delaylib.plant.files.header import STATES, Sheet, places_of, unit_of
from delaylib.plant.files.numerals import PLAIN, readings, split_unit
from delaylib.plant.files.text import read_text

MAX_TEXT_BYTES, MAX_WORKBOOK_BYTES = 10**9, 10**8
LIMIT = r"^\s*(?:([<≤＜])|[>≥＞])=?\s*(?=[-+−]?[.,]?\d)"  # the group is for an upper limit


class Table:
    """Those of the columns `names` that a sheet has. `decimal` is the mark that the user gave."""

    def __init__(self, source: str, sheet: Sheet, names: list[str], decimal: str | None) -> None:
        self.name, self.sheet, self.decimal = source, sheet, decimal
        self.places = places_of(source, sheet.head[0], names)
        self.cells = pd.DataFrame({n: sheet.body[k] for n, k in self.places.items()}, copy=False)
        units = {name.strip(): unit_of(sheet.head, k) for name, k in self.places.items()}
        self.units = {name: unit for name, unit in units.items() if unit.strip("-–")}

    def require(self, names: list[str]) -> None:
        for name in names:
            if name not in self.cells:
                listed = (
                    ", ".join(repr(cell) for cell in self.sheet.head[0] if cell)[:500] or "none"
                )
                raise ValueError(f"{self.name} has no column {name!r}; its columns are {listed}")

    def quote(self, column: Any, row: Any) -> str:
        return f"{self.name}, row {row}: {column.name} is {str(column[row])[:60]!r}"

    def limits(self, name: str) -> Array:
        """Take the signs off cells such as <2.5 and >100. Gives −1 and +1 for those, else 0."""
        column = self.cells[name]
        texts = (
            [k for k in column.unique() if isinstance(k, str)] if column.dtype.kind == "O" else []
        )
        found = {text: sign for text in texts if (sign := re.match(LIMIT, text))}
        if not found:
            return np.zeros(len(column), int)
        bare = column.map({text: text[sign.end() :] for text, sign in found.items()})
        self.cells[name] = column.where(bare.isna(), bare)
        sides = column.map({text: -1 if sign[1] else 1 for text, sign in found.items()})
        return np.asarray(sides.fillna(0), int)

    def states(self, name: str, notes: list[str]) -> pd.Series:
        """A column as floats, with 1 for on or true, and 0 for off or false."""
        column = self.cells[name].astype(object)
        words = column.map({k: STATES.get(str(k).strip().lower()) for k in column.unique()})
        self.cells[name] = column.where(words.isna(), words)
        return self.numbers(name, notes)

    def numbers(self, name: str, notes: list[str], needed: bool = True) -> pd.Series:
        """A column as floats, with NaN for a cell that is empty or holds no number."""
        column, place = self.cells[name], self.places[name]
        usual = self.decimal or self.sheet.decimal
        if column.dtype.kind in "mMc":  # pandas would give a date's count of ticks
            column = column.astype(object).map(str, na_action="ignore")
        values = pd.to_numeric(column, errors="coerce").astype(float)
        rest = column[~np.isfinite(values) & column.notna()].astype(str)
        odd = rest.unique()
        if column.dtype.kind == "O" and (usual == "," or re.search(r"\d", "".join(odd))):
            text = column[[isinstance(cell, str) for cell in column.to_numpy()]]
            codes, spellings = pd.factorize(text)
            spellings = [spelling.translate(PLAIN) for spelling in spellings]
            where = f"{self.name}: {name}"
            spellings, unit = split_unit(spellings, np.bincount(codes), values.count(), where)
            if unit:
                self.units[name.strip()] = unit
            point, comma, marks = readings(spellings)
            # Only the user may take a lone mark for thousands: a wrong guess is 1000 times off.
            for k in () if self.decimal else np.flatnonzero(abs(point - comma) > 0):
                if {*marks, usual} != {usual} or usual not in spellings[k]:
                    raise InputError(
                        f"{self.quote(column, text.index[codes == k][0])}, which may be "
                        f"{point[k]:g} or {comma[k]:g}",
                        "give decimal='.' or decimal=','",
                        "give --decimal '.' or --decimal ','",
                    )
            if usual == ",":
                point, comma = comma, point
            values[text.index] = np.where(np.isnan(point), comma, point)[codes]
        values[rest.index[np.isinf(values[rest.index])]] = np.nan
        # Among measurements, "off" tells of the meter and is no zero.
        if any(k.strip().lower() in STATES for k in odd) and values.dropna().isin((0, 1)).all():
            return self.states(name, notes)
        bad = rest[values[rest.index].isna() & ~rest.isin([k for k in odd if not k.strip()])]
        count = len(bad)
        if (word := self.sheet.fillers.get(place)) and (filled := column.isna()).any():
            count += filled.sum()
            bad = bad if len(bad) else pd.Series(word, [filled.idxmax()], name=name)
        first = f" ({self.quote(bad, bad.index[0])})" if count else ""
        if needed and values.isna().all():
            form = self.sheet.formats.get(place)
            remedy = f"change its format from {form!r} to a number" if form else "check the column"
            raise ValueError(f"{self.name} has no number under {name!r}{first}; {remedy}")
        if first:
            notes.append(f"{count} cell(s) of {name} hold no number and are left out{first}.")
        return values


def read_table(
    file: str | PathLike[str], names: list[str], decimal: str | None, encoding: str
) -> Table:
    """The sheet whose header has most of `names`, with rows numbered as in a spreadsheet."""
    path = Path(file).expanduser()
    workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    limit = MAX_WORKBOOK_BYTES if workbook else MAX_TEXT_BYTES
    try:
        if (size := path.stat().st_size) > limit:
            raise ValueError(f"it has {size:,} bytes and the limit is {limit:,}; split it")
        if workbook:
            from delaylib.plant.files.workbook import read_workbook  # openpyxl is slow to import

            sheet = read_workbook(path, names)
        else:
            with path.open(encoding=encoding, errors="replace") as text:
                sheet = read_text(text, names, decimal)
    except InputError as error:
        raise InputError(f"cannot read {path}: {error.cause}", *error.args[1:]) from None
    except (OSError, ValueError, LookupError, csv.Error) as error:
        reason = " ".join((getattr(error, "strerror", None) or str(error)).split())
        raise ValueError(f"cannot read {path}: {reason}") from None
    return Table(path.name, sheet, [], decimal)


def is_timed(source: Any) -> bool:
    """Whether it is a DataFrame or a Series with its times in the index."""
    kinds = pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex
    return isinstance(getattr(source, "index", None), kinds)


def frame_table(source: str, frame: Any, stamps: list[str], decimal: str | None) -> Table:
    """The same of a DataFrame, with rows counted from 0. Its index may stand for a column."""
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise ValueError(
            f"the data are of type {type(frame).__name__}; give a path or a DataFrame, or for "
            "arrays use Record(u, y, times)"
        )
    columns = [(str(label), column) for label, column in pd.DataFrame(frame).items()]
    keys = {name_key(label) for label, _ in columns}
    for k, label in enumerate(frame.index.names):
        if label is not None and name_key(str(label)) not in keys:
            columns.append((str(label), frame.index.get_level_values(k)))
    keys = {name_key(label) for label, _ in columns}
    if is_timed(frame) and keys.isdisjoint(map(name_key, stamps)):
        columns.append((stamps[0], frame.index))
    body = pd.DataFrame({k: _plain(column) for k, (_, column) in enumerate(columns)}, copy=False)
    return Table(source, Sheet([[label for label, _ in columns]], body, bare=True), [], decimal)


def _plain(column: Any) -> pd.Series:
    """In a type that a file could have given."""
    plain = pd.Series(column).reset_index(drop=True)
    if isinstance(plain.dtype, pd.CategoricalDtype):
        return plain.astype(object).infer_objects()
    return plain.dt.to_timestamp() if isinstance(plain.dtype, pd.PeriodDtype) else plain
