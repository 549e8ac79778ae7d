"""The ways in which plants, stations and spreadsheets write a date-time."""

import re

import numpy as np
import pandas as pd

from delaylib.checks import InputError
from delaylib.plant.files.table import Table

ZONE = re.compile(r"(Z|[+-]\d\d(:?\d\d)?)$")
DAY_AND_MONTH = r"^\D*(\d\d?)([./-]) ?(\d\d?)[./-] ?\d\d"
DAY_AND_HOUR = r"^(.*?)[\sT,_]*(?:(?:(?<!\d)|(?<=^\d{8}))(\d{1,6}:\d\d.*))?$"
LENIENT = {"format": "mixed", "errors": "coerce", "utc": True}
YEAR, MONTH, DAY = r"(1[89]\d\d|2[01]\d\d)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
HOUR, SIXTY = r"([01]\d|2[0-4])", r"([0-5]\d)"
DATE = rf"{YEAR}-?{MONTH}-?{DAY}[T _-]?"
MONTH_NAME = r"([A-Za-z]{3})[- ](\d\d)"  # Jan-24, as spreadsheets show a month
PACKED = {
    MONTH_NAME: r"01-\1-\2",
    rf"{DATE}{HOUR}{SIXTY}([0-5]\d(?:\.\d+)?)(Z|[+-]\d\d:?\d\d|)": r"\1-\2-\3 \4:\5:\6\7",
    rf"{DATE}{HOUR}{SIXTY}(Z|[+-]\d\d:?\d\d|)": r"\1-\2-\3 \4:\5:00\6",
    rf"{DATE}{HOUR}(Z?)": r"\1-\2-\3 \4:00:00\5",
    rf"{YEAR}{MONTH}{DAY}": r"\1-\2-\3",
    rf"{YEAR}{MONTH}": r"\1-\2-01",
    rf"{YEAR}-?(00[1-9]|0[1-9]\d|[12]\d\d|3[0-5]\d|36[0-6])": r"\1-\2",
    rf"([0-3]?\d){DAY}{YEAR}": r"\1/\2/\3",
}
AMBIGUOUS = dict.fromkeys(("%y%m%d", "%d%m%y", "%m%d%y", "%H%M%S", "%Y%m%d"), 1)
AMBIGUOUS |= {"%y%m%d%H": 1, "%y%m%d%H%M": 1, "%y%m%d%H%M%S": 1, "%Y%m": 100}
PERIODS = {rf"^{YEAR} ?M(\d\d?)$": r"\1-\2"} | {
    rf"(?i)^(?:Q{q}[ -]?{YEAR}|{YEAR}[ -]?Q{q})$": rf"\1\2-{3 * q - 2:02}" for q in range(1, 5)
}
ELAPSED = r"\d{1,5} days?"  # as a workbook's [h]:mm is printed
SERIAL_ZERO = pd.Timestamp("1899-12-30", tz="UTC")  # from which spreadsheets count days


def as_text(column: pd.Series) -> pd.Series:
    """The cells that are not empty. Whole numbers lose the point that an empty cell gave them."""
    cells = column.dropna()
    if cells.dtype.kind == "f" and (cells % 1 == 0).all():
        cells = cells.astype("int64")
    return cells.astype(str)


def sample_of(column: pd.Series) -> pd.Series:
    """The first cells and some from all over, as text."""
    places = np.flatnonzero(column.notna()) if column[:50].hasnans else range(len(column))
    return as_text(column.iloc[[*places[:50], *places[50 :: len(places) // 50 + 1]]]).str.strip()


def packing(sample: pd.Series) -> str | None:
    """The pattern of dates such as 20230130. A plain count soon leaves the calendar."""
    sample = sample[sample.str.match(rf"\d|{MONTH_NAME}$")]
    months = sample.drop_duplicates().str.extract(f"^{MONTH_NAME}$")[0].dropna()
    if (months == months.shift()).mean() > 0.25:  # Jan-24 is a day if Jan-25 follows
        return None
    # A count in hundreds or thousands would pass for one month or day in every year.
    years = sample.str.extract(rf"^{YEAR}\d{{2,3}}$")[0].nunique()
    if years > max(3, 0.9 * sample.nunique()):
        return None
    return next((form for form in PACKED if sample.str.fullmatch(form).mean() >= 0.75), None)


def refuse_packed(table: Table, numbers: pd.Series) -> None:
    """Numbers whose gaps close when they are read as 23-01-30 or 14:05 are no plain count."""
    head = numbers[:2000].dropna()
    for form, scale in AMBIGUOUS.items():
        whole = np.unique(np.floor(head.to_numpy() * scale + 1e-6))
        width = len(SERIAL_ZERO.strftime(form))
        if len(whole) < 3 or not np.ptp(steps := np.diff(whole)):
            continue
        text = [f"{number:0{width}.0f}" for number in whole]
        if set(map(len, text)) != {width} or ((whole % 100 > 59).any() and form.endswith("S")):
            continue
        dates = pd.to_datetime(text, format=form, errors="coerce").sort_values()
        if dates.hasnans:
            continue
        plain, dated = (np.mean(d / d.min()) for d in (steps, np.diff(dates.to_numpy())))
        if dated < min(plain / 1.2, 1.5):
            where = table.quote(table.cells[numbers.name], head.index[0])
            raise _unreadable(where, "which seems to be a date or a time of day in digits")


def unpacked(text: pd.Series, form: str | None) -> pd.Series:
    return text.str.replace(f"^{form}$", PACKED[form], regex=True) if form else text


def _time_of_day(table: Table, text: pd.Series) -> pd.Series:
    """A column of hours (14), of packed times (1405) or of parts of a day (0.587), as 14:05:00."""
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").dropna()
    if len(numbers) <= len(text) / 2:
        return text.str.replace(r"^0 days |^1899-12-3\d ", "", regex=True).replace(
            r"^(1 days?|1900-01-01),?( 0?0:00:00)?$", "24:00:00", regex=True
        )
    if numbers.max() <= 1 and (numbers % 1).any():
        seconds, wrong = (numbers * 86400).round(), numbers < 0
    elif numbers.quantile(0.9) < 100:  # 13.30 may be half past or 18 minutes past
        seconds, wrong = numbers * 3600, ~numbers.between(0, 24) | (numbers % 0.25 > 0)
    else:
        packed = numbers * (100 if numbers.max() <= 2400 else 1)
        minutes, rest = packed // 100 % 100, packed % 100
        seconds = packed // 10000 * 3600 + minutes * 60 + rest
        wrong = ~seconds.between(0, 86400) | (minutes > 59) | (rest > 59) | (numbers % 1 > 0)
    if wrong.any():
        raise ValueError(f"{table.quote(text, wrong.idxmax())}; write the time of day like 14:05")
    clock = {s: f"{s // 3600:02.0f}:{s // 60 % 60:02.0f}:{s % 60:02.0f}" for s in seconds.unique()}
    return seconds.map(clock).reindex(text.index).fillna(text)


def joined(table: Table, names: list[str]) -> pd.Series:
    """One text from a date and a time of day, either of which may take several columns."""
    day, *rest = (as_text(table.cells[name]).str.strip() for name in names)
    day = day[day.str.contains(r"\d")]  # a row of totals has no date, but may sum the hours
    rest = [part[part.index.isin(day.index)] for part in rest]
    if day.str.fullmatch(YEAR).mean() > 0.5:
        ordinal = pd.to_numeric(rest[0], errors="coerce").max() > 53
        day = day + "-" + rest.pop(0).str.zfill(3 if ordinal else 2)
        if rest and not ordinal:
            day = day + "-" + rest.pop(0).str.zfill(2)
    else:
        day = unpacked(day, packing(sample_of(day))).str.removesuffix(" 00:00:00")
    if len(rest) > 1 and rest[1].str.fullmatch(r"\d\d?").mean() > 0.5:
        day = day + " " + rest[0].str.zfill(2)
        for part in rest[1:]:
            day = day + ":" + part.str.zfill(2)
    elif rest:
        for part in (_time_of_day(table, rest[0]), *rest[1:]):
            day = day + " " + part
    return day.rename(names[0])


def iso(stamps: pd.Series) -> tuple[pd.Series, bool] | None:
    """The quick way, for ISO 8601 stamps that all have a zone or all have none."""
    text = np.asarray(stamps, dtype=object)
    if not re.match(r"\d{4}-\d\d-\d\d[T ][\d:.]+($|Z|[+-])", text[0]):
        return None
    try:
        if not (zone := ZONE.search(text[0])):
            dates = pd.to_datetime(text, format="ISO8601", cache=False)
            return None if dates.tz else (pd.Series(dates, stamps.index), False)
        # pandas is slow with offsets, so cut them off and read one for each run of rows.
        fields = [("date", f"S{zone.start()}"), ("zone", f"S{len(zone[0]) + 1}")]
        parts = text.astype(f"S{len(text[0]) + 1}").view(fields)
        starts = np.flatnonzero(np.r_[True, parts["zone"][1:] != parts["zone"][:-1]])
        if not all(ZONE.fullmatch(name.decode()) for name in set(parts["zone"][starts])):
            return None
        local = parts["date"].astype("M8[us]")
        universal = pd.to_datetime(text[starts], format="ISO8601", utc=True).tz_localize(None)
        shifts = local[starts] - universal.to_numpy()
    except ValueError:
        return None
    return pd.Series(local - shifts.repeat(np.diff(starts, append=len(text))), stamps.index), True


def _midnights(
    table: Table, stamps: pd.Series, days: pd.Series, dayfirst: bool | None
) -> pd.Series:
    fields = days.str.extract(DAY_AND_MONTH).dropna()
    first, second = fields[0].astype(int), fields[2].astype(int)
    if (first > 12).any() and (second > 12).any():
        raise ValueError(
            f"{table.quote(stamps, second.idxmax())}, month first, but row {first.idxmax()} has "
            "the day first; write all dates as YYYY-MM-DD"
        )
    if (first > 12).any() or (second > 12).any():
        dayfirst = (first > 12).any()
    elif dayfirst is None and (unclear := (first != second) & (fields[1] != ".")).any():
        raise InputError(
            f"{table.quote(stamps, unclear.idxmax())}, which may have the day or the month first",
            "give dayfirst=True or dayfirst=False",
            "give --dayfirst or --no-dayfirst",
        )
    midnights = pd.to_datetime(
        days.replace("", "1970-01-01").replace(PERIODS, regex=True), **LENIENT
    )
    if dayfirst or dayfirst is None:
        midnights[fields.index] = pd.to_datetime(days[fields.index], dayfirst=True, **LENIENT)
    if (found := days.str.fullmatch(r"\d{4}-\d{3}")).any():
        midnights[found] = pd.to_datetime(days[found], **LENIENT | {"format": "%Y-%j"})
    for form, zero in ((r"\d{5}(\.\d+)?", SERIAL_ZERO), (ELAPSED, pd.Timestamp(0, tz="UTC"))):
        if (found := days.str.fullmatch(form)).any():
            midnights[found] = zero + _days(days[found].str.strip("days"))
    return midnights


def _days(counts: pd.Series) -> pd.Series:
    return pd.to_timedelta((counts.astype(float) * 86400).round(), unit="s")


def _ordered(dates: pd.Series) -> bool:
    return bool(dates.is_monotonic_increasing or dates.is_monotonic_decreasing)


def _unreadable(where: str, cause: str) -> InputError:
    remedy = "write all times like 2024-03-31 14:05:00, or give their format, such as "
    form = "'%d/%m/%Y %H.%M.%S'"
    return InputError(
        f"{where}, {cause}", f"{remedy}time_format={form}", f"{remedy}--time-format {form}"
    )


def formatted(table: Table, stamps: pd.Series, form: str) -> tuple[pd.Series, bool] | None:
    """By the user's format. ISO 8601 stamps need none, so it may be meant for another file."""
    # Python reads no day of the month without a year.
    year, code = ("", "") if re.search("%[YyGcx]", form) else ("1900 ", "%Y ")
    text = year + stamps.str.strip()
    try:
        dates = pd.to_datetime(text, format=code + form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"is {form!r}", str(error), argument="time_format") from None
    if dates.isna().all() and stamps.str.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?").all():
        return None
    if dates.hasnans:
        raise _unreadable(table.quote(stamps, dates.isna().idxmax()), f"which is not {form!r}")
    if year and not _ordered(dates):
        where = table.quote(stamps, dates.diff().idxmin())
        raise ValueError(f"{where}, with no year to put the rows in order; write whole dates")
    return dates.dt.tz_localize(None), "%z" in form.lower()


def any_format(table: Table, stamps: pd.Series, dayfirst: bool | None) -> tuple[pd.Series, bool]:
    """Any other spelling. Each distinct day and each distinct time of day is read once."""
    parts = stamps.str.strip().str.extract(DAY_AND_HOUR).fillna("")
    days, hours = parts[0].drop_duplicates(), parts[1].drop_duplicates()
    midnights = _midnights(table, stamps, days, dayfirst)
    midnights = midnights.where(midnights.dt.year >= 1000).dt.tz_localize(None)  # 31- has no year
    # dateutil takes GMT+1 for an hour behind Greenwich, and knows no hour past 23.
    plain = hours.str.replace(r"(UTC|GMT)(?=[+-])", "", regex=True).str.replace(",", ".")
    plain = plain.str.replace(r"^(\d\d?:\d\d\.\d+)$", r"0:\1", regex=True)  # minutes and seconds
    hour = plain.str.extract(r"^(\d*)")[0].replace("", "0").astype(float)
    plain = plain.str.replace(r"^\d+", lambda found: str(int(found[0]) % 24), regex=True)
    since = pd.to_datetime("1970-01-01 " + plain, **LENIENT) - pd.Timestamp(0, tz="UTC")
    same_day = midnights.set_axis(days)[parts[0]].array + since.set_axis(hours)[parts[1]].array
    same_day, hour = pd.Series(same_day, stamps.index), parts[1].map(hour.set_axis(hours))
    dates, undated = same_day + _days(hour // 24), parts[0] == ""
    if not undated.any() and not _ordered(dates) and _ordered(same_day):
        dates = same_day  # some programs begin the day at 24:00
    elapsed = parts[0].isin(days[days.str.fullmatch(ELAPSED)])
    counted = elapsed.any() or (hour > 24).any()
    zoned = hours.str.contains(r"Z$|UTC|GMT|[+-]\d")
    for wrong, cause in (
        (dates.isna() | (~undated & (hour > 24)), "which is no date-time"),
        (zoned != zoned.iloc[0], "but only some rows have a time zone"),
        (
            undated & (not ((undated | elapsed).all() and (counted or _ordered(dates)))),
            "with no date to put the rows in order",
        ),
    ):
        if wrong.any():
            raise _unreadable(table.quote(stamps, wrong.idxmax()), cause)
    return dates, bool(zoned.iloc[0])
