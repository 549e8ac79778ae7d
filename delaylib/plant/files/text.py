"""The cells of a delimited text file."""

import csv
import re
import warnings
from itertools import islice
from statistics import mode
from typing import TextIO

import pandas as pd

from delaylib.checks import InputError
from delaylib.plant.files.header import HEAD, Rows, Sheet, find_header, has_state
from delaylib.plant.files.numerals import readings

EMPTY = ["", "NaN", "nan"]
FILLERS = {"#N/A", "N/A", "n/a", "NA", "NULL", "null", "None"}


def _split(lines: list[str], sep: str) -> tuple[Rows, list[int]]:
    """The rows, and the line where each starts. A quote that is left open ends with its line."""
    rows, starts = [], [0]
    while rest := lines[starts[-1] :]:
        reader = csv.reader(rest, delimiter=sep, skipinitialspace=True, strict=True)
        try:
            rows.append(next(reader))
        except csv.Error:
            reader = csv.reader(rest[:1], delimiter=sep, skipinitialspace=True)
            rows.append(next(reader))
        starts.append(starts[-1] + reader.line_num)
    return rows, starts


def read_text(file: TextIO, names: list[str], decimal: str | None) -> Sheet:
    lines = list(islice(file, HEAD))
    if "\0" in "".join(lines):
        remedy = "save it as CSV or xlsx, or give "
        raise InputError(
            "it is not UTF-8 text", remedy + "encoding='utf-16'", remedy + "--encoding utf-16"
        )
    splits = {sep: _split(lines, sep) for sep in ",;\t|"}
    heads = {sep: rows for sep, (rows, _) in splits.items()}
    sep, top = find_header(heads, names)[0]
    header, rows = heads[sep][top], heads[sep][top + 1 :]
    point, comma, marks = readings([cell for row in rows for cell in row])
    if decimal is None:  # files have semicolons because their numbers have commas
        european = marks == [","] or (sep == ";" and not marks and (comma < point).any())
        decimal = "," if european else "."
    # Some exports end each row with a separator; a lone wide row has its cells shifted.
    width = max(len(header), mode([len(row) for row in rows if row] or [0]))
    for k, row in enumerate(rows, top + 2):
        if len(row) > width or any(cell.strip() for cell in row[len(header) :]):
            raise ValueError(f"row {k} has more cells than the header; quote any that hold {sep!r}")
    # Units and blank rows under the header would make pandas read whole columns as text.
    data = (k for k, row in enumerate(rows) if re.search(r"\b\d", " ".join(row)) or has_state(row))
    top += 1 + next(data, 0)
    # A column of text is slow, so a word that fills most of one is read as its only NaN.
    usual = (mode([row[k] for row in rows if len(row) > k] or [""]) for k in range(width))
    fillers = {k: word for k, word in enumerate(usual) if word in FILLERS}
    # pandas miscounts lines that have stray quotes, or that end in a carriage return alone.
    file.seek(0)
    for _ in range(splits[sep][1][top]):
        file.readline()
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        body = pd.read_csv(
            file,
            sep=sep,
            decimal=decimal,
            names=range(width),
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,  # #N/A and its like are to be counted
            na_values={k: [fillers[k]] if k in fillers else EMPTY for k in range(width)},
        )
    return Sheet([header, *rows], body.set_axis(body.index + top + 1), decimal, fillers=fillers)
