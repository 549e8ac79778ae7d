"""A table's time column to numbers."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from delaylib.checks import Array, InputError
from delaylib.plant.files.dates import (
    any_format,
    as_text,
    formatted,
    iso,
    joined,
    packing,
    refuse_packed,
    sample_of,
    unpacked,
)
from delaylib.plant.files.table import Table

DATED = r"\d:\d|\d[-/.]\w+[-/.]\d|\w\w\w,? \d{4}|\d days?$"
MONTH = r"(?:[MQ]?\d\d?|(?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-zA-Z]*)"
MONTHLY = rf"^(?:\d{{4}}(?:[-/ ]|(?=[MQ])){MONTH}|{MONTH}[-/ ]\d{{4}})$"
HEADED = r"(?i)(?:GMT|UTC) ?([+-]) ?([01]?\d)(?:[:.]?(00|30|45))?(?![.:]?\d)"  # Time, GMT-05:00
HOUR = pd.Timedelta(hours=1)


@dataclass(frozen=True)
class Clock:
    table: Table
    stamps: pd.Series  # as written
    times: pd.Series  # seconds for date-times; NaN where a row has none
    kind: str
    zone: Any = None  # in which the file's times are written, if they have one
    ambiguous: Any = ()  # the rows whose local time comes twice, or never

    def moments(self, times: Array) -> Any:
        """The way back: from `times` to numbers or date-times like the file's."""
        if self.kind in ("rows", "numbers"):
            return times if self.kind == "numbers" else None
        dates = pd.DatetimeIndex(np.rint(times * 1e6).astype("M8[us]"))
        return dates.tz_localize("UTC").tz_convert(self.zone) if self.zone else dates

    def nominal(self, step: float, times: Array) -> float:
        """The `step` of a grid's `times` by the wall clock, on which a day of 23 hours is a day."""
        if not self.zone or step < 2 * HOUR.seconds:  # shorter steps lose or gain whole rows
            return step
        usual = self.moments(times).tz_localize(None).diff().median()
        exact = usual % HOUR == 0 * HOUR and abs(usual.total_seconds() - step) <= HOUR.seconds
        return float(usual.total_seconds()) if exact else step

    def quote(self, row: int) -> str:
        return self.table.quote(self.stamps, row)


def _offset(stamp: str) -> Any:
    found = re.search(r"[+-]\d\d:?\d\d$", stamp.strip())
    return datetime.strptime(found[0], "%z").tzinfo if found else UTC


def _universal(table: Table, text: pd.Series, dates: pd.Series, timezone: str) -> pd.Series:
    """Local times in UTC, or NaT where a change of the clocks makes them ambiguous."""
    dates = dates[:: 1 if dates.iloc[0] <= dates.iloc[-1] else -1]
    moments = dates.dt.tz_localize(timezone, ambiguous="NaT", nonexistent="NaT")
    unknown = moments.isna()
    steps = dates.diff()
    logged = steps[steps > 0 * HOUR].median() <= HOUR
    for _, night in dates[unknown].groupby([(~unknown).cumsum()[unknown], dates[unknown].dt.date]):
        # The hour that autumn repeats is told apart where the rows go back, once.
        back = night.diff() < 0 * HOUR
        if logged and not back.any():
            back = night.duplicated()
        summer = (back.cumsum() == 0).to_numpy()
        placed = night.dt.tz_localize(timezone, ambiguous=summer, nonexistent="NaT")
        if placed.isna().any() and (logged or night.nunique() > 1):
            raise ValueError(
                f"{table.quote(text, night.index[0])}, a time that the clocks skip in "
                f"{timezone}; check the zone, or write the times with their UTC offsets"
            )
        if back.sum() == 1:
            moments[night.index] = placed
    return moments.dt.tz_convert(None)


def read_clock(
    table: Table,
    names: list[str],
    dayfirst: bool | None,
    timezone: str | None,
    time_format: str | None = None,
) -> Clock:
    """The time of each row, from those of the columns `names` that the table has."""
    if not names:
        rows = table.cells.index.to_series(name="the row")
        return Clock(table, rows, rows.astype(float), "rows")
    names = [name for name in names if name in table.cells] or names
    table.require(names)
    stamps = table.cells[names[0]]
    if len(names) > 1 and time_format:
        day, *rest = (as_text(table.cells[name]).str.removesuffix(" 00:00:00") for name in names)
        stamps = day.str.cat(rest, sep=" ").reindex(stamps.index)
    elif len(names) > 1:
        stamps = joined(table, names).reindex(stamps.index)
    sample = sample_of(stamps)
    form = None if time_format else packing(sample)
    dated = form or sample.str.contains(f"{DATED}|{MONTHLY}").any()
    if not (dated or ((time_format or len(names) > 1) and len(sample))):
        numbers = table.numbers(names[0], [])
        refuse_packed(table, numbers)
        return Clock(table, stamps, numbers, "numbers")

    text = unpacked(as_text(stamps), form)
    if text.empty or time_format or (parsed := iso(text)) is None:
        # Units, repeated headers, totals and footers are not times.
        filled = table.cells.drop(columns=names).notna().any(axis=1)[text.index]
        text = text[filled & text.str.contains(r"\d" if time_format else r"\d[-/.: ]\w|\d{4}")]
        if text.empty:
            raise ValueError(f"{table.name} has no row with a time and a value; check {names}")
        parsed = formatted(table, text, time_format) if time_format else None
        parsed = parsed or iso(text) or any_format(table, text, dayfirst)
    dates, zoned = parsed
    try:
        pd.Timestamp(0, tz=timezone or None)
    except LookupError, ValueError, OSError, TypeError:
        remedy = "name a zone, such as Europe/Paris"
        raise InputError(f"is {timezone!r}", remedy, argument="timezone") from None
    zone = timezone or (zoned and _offset(text.iloc[0])) or None
    if not zoned and (found := re.search(HEADED, " ".join(names).replace("−", "-"))):
        offset = _offset(f"{found[1]}{found[2]:0>2}{found[3] or '00'}")
        dates, zoned, zone = dates - offset.utcoffset(None), True, zone or offset
    if timezone and not zoned:
        dates = _universal(table, text, dates, timezone)
    seconds = (dates - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(seconds=1)
    kind = f"date-times with{'' if zoned or timezone else 'out'} a zone"
    ambiguous = dates.index[dates.isna()]
    return Clock(table, stamps, seconds.reindex(stamps.index), kind, zone, ambiguous)
