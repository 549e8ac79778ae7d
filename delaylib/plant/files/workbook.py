"""The cells of an xlsx workbook, in memory that grows only with the cells that are wanted."""

# mypy: disable-error-code="import-untyped"
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import load_workbook
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.styles.numbers import STRIP_RE, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from delaylib.plant.files.header import HEAD, Rows, Sheet, find_header

EAST_ASIAN_DATES = {*range(27, 37), *range(50, 59)}  # built-in formats that openpyxl does not know


@contextmanager
def _opened(path: Path, stored: bool) -> Iterator[Any]:
    """With the `stored` values of formulas, or else the formulas themselves."""
    # The warnings are of parts that would be lost on saving.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            book = load_workbook(file, read_only=True, data_only=stored, keep_links=False)
            book._date_formats = set()  # it would take the h of `0.00 kg/h` for an hour
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # or each row is padded out to the farthest cell
            yield book
        except Exception as error:  # damage surfaces from zip, zlib, XML and openpyxl alike
            raise ValueError(
                f"it is damaged, or no xlsx workbook ({error}); save it again as xlsx or CSV"
            ) from None


@lru_cache
def _shows_date(form: str) -> bool:
    """A date's format has no place for a digit, except in a fraction of a second."""
    bare = STRIP_RE.sub("", form.split(";")[0])
    bare = re.sub(r"(?i)\\.|s\]?\\?[.,]0+", "", bare)
    return bool(is_date_format(form)) and not re.search(r"(?i)[0#?]|general", bare)


def _columns(sheet: Any, top: int, places: list[int]) -> Iterator[tuple[int, Any]]:
    """The cells that exist in those columns under the header, each with its column."""
    for row in sheet.iter_rows(min_row=top + 2, max_col=max(places, default=0) + 1):
        for place in places:
            if row[place] is not EMPTY_CELL:
                yield place, row[place]


def _head(sheet: Any) -> Rows:
    rows = sheet.iter_rows(max_row=HEAD, values_only=True)
    return [["" if value is None else str(value) for value in row] for row in rows]


def read_workbook(path: Path, names: list[str]) -> Sheet:
    """The sheet that has the columns `names`, with the columns that have a heading in its body."""
    with _opened(path, stored=True) as book:
        heads = {sheet.title: _head(sheet) for sheet in book.worksheets}
    (title, top), *others = find_header(heads, names)
    for other, _ in others:
        if other != title:
            raise ValueError(f"sheets {title!r} and {other!r} match alike; save one on its own")
    places = [place for place, heading in enumerate(heads[title][top]) if heading]
    cells: dict[int, dict[int, Any]] = {place: {} for place in places}
    formats, blank = {}, set()
    with _opened(path, stored=True) as book:
        for place, cell in _columns(book[title], top, places):
            if (value := cell.value) is None:
                if cell.data_type == "n":  # a formula that gave "" has another type
                    blank.add((place, cell.row))
                continue
            form = "Date" if cell.style_array.numFmtId in EAST_ASIAN_DATES else cell.number_format
            if cell.data_type == "n" and _shows_date(form):
                formats[place] = form
                with suppress(OverflowError, ValueError):  # no date is so large
                    value = from_excel(value, book.epoch, is_timedelta_format(form))
            cells[place][cell.row] = value
    if blank:  # only a second reading tells an empty cell from a formula never calculated
        with _opened(path, stored=False) as book:
            for place, cell in _columns(book[title], top, places):
                if cell.data_type == "f" and (place, cell.row) in blank:
                    cells[place][cell.row] = "a formula with no stored value"
    body = pd.DataFrame({place: pd.Series(cells[place], dtype=object) for place in places})
    return Sheet(heads[title][top:], body.sort_index().infer_objects(), formats=formats)
