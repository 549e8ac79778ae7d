"""Single cells and headings: codes, units, states, time formats and zones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from openpyxl import Workbook

import delaylib as dl

HOURS = pd.date_range("2024-03-10 18:00", periods=60, freq="h")
U = np.random.default_rng(0).normal(5, 6, 60).round(2)


@pytest.fixture
def read(tmp_path):
    def read(*tables, inputs="u", **options):
        paths = [tmp_path / f"{k}.csv" for k in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            pd.DataFrame(table).to_csv(path, index=False)
        return dl.read_record(*paths, inputs=inputs, **options)

    return read


@pytest.mark.parametrize(
    ("value", "missing", "lost"),
    [(-200, (), True), (-250, (), False), (-250, [-250], True), (4.125, [7777, 4.125], True)],
)
def test_a_code_is_conventional_or_named_and_never_merely_far(read, value, missing, lost):
    coded = np.arange(60) % 20 == 7
    column = np.where(coded, value, U)
    record = read({"u": column, "y": column}, output="y", missing=missing)
    assert_array_equal(record.u, np.where(coded & lost, np.nan, column))
    assert_array_equal(record.y, column[~(coded & lost)])
    assert sum(note.startswith("3 value(s)") for note in record.notes) == 2 * lost


def test_minus_200_among_its_like_is_a_reading(read):
    column = np.r_[-200, U - 195]
    assert_array_equal(read({"u": column}).u, column)


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["950", "1.05 K", "1.1 K"], "'K', none"),
        (["950", "900", "1.05k"], "'k', none"),
        (["950,5", "1,05 M", "1,1 M"], "'M', none"),
        (["950 W", "1.05 kW", "900 W"], "'W', 'kW'"),
    ],
)
def test_mixed_units_are_refused_by_name(read, cells, named):
    with pytest.raises(ValueError, match=rf"u has mixed units \({named}\)"):
        read({"u": cells})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["300 K", "301 K", "302 K"], [300, 301, 302]),
        (["3", "4 M", "5", "6"], [3, np.nan, 5, 6]),
        (["on", "OFF", " On"], [1, 0, 1]),
        (["true", "Bad", "False", "1"], [1, np.nan, 0, 1]),
        (["3.5", "off", "4", "1"], [3.5, np.nan, 4, 1]),
    ],
)
def test_one_unit_flags_and_states(read, cells, expected):
    record = read({"u": cells * 3})
    assert_array_equal(record.u, expected * 3)
    assert set(record.units.values()) <= {"K"}


@pytest.mark.parametrize(
    ("heading", "unit"),
    [
        *((name, None) for name in ("Temp, °C (LGR S/N: 111)", "PT08.S1(CO)", "CO(GT)", "x[2]")),
        *((f"S3({gas})", None) for gas in ("NOx", "O3", "NMHC")),
        *((f"x({unit})", unit) for unit in ("t/h", "K", "MW", "MPa", "Nm3/h", "°C", "RPM")),
        ("flow (SCFM)", "SCFM"),
        ("flow[SCFM]", "SCFM"),
    ],
)
def test_only_a_unit_is_taken_from_a_heading(read, heading, unit):
    assert read({heading: U}, inputs=heading).units.get(heading) == unit


@pytest.mark.parametrize("timezone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize(("offset", "hours"), [("GMT-04:00", 1), ("UTC+1", 6), ("utc+0530", 10.5)])
def test_offsets_in_headings_join_two_files(read, offset, hours, timezone):
    time = ["Date Time, GMT-05:00", f"Time ({offset})"]
    lab = {time[1]: HOURS[5::9] + pd.Timedelta(hours=hours), "y": U[5::9]}
    record = read({time[0]: HOURS, "u": U}, lab, output="y", time=time, timezone=timezone)
    assert_array_equal(record.times, range(5, 60, 9))
    assert record.stamps[0] == pd.Timestamp("2024-03-10 23:00Z")


@pytest.mark.parametrize("start", ["2024-03-01", "2024-10-01"])
@pytest.mark.parametrize("hours", [8, 24, 168])
def test_a_change_of_the_clocks_leaves_the_sample_time(read, start, hours):
    times = pd.date_range(start, periods=100, freq=f"{hours}h")[: 100 if hours < 24 else 60]
    record = read({"t": times, "u": np.resize(U, len(times))}, time="t", timezone="Europe/Paris")
    assert record.sample_time == 3600 * hours
    assert_array_equal(record.stamps.tz_localize(None), times)


@pytest.mark.parametrize("zone", ["Europe/Pariss", "Europe", "../x", "+25:00"])
@pytest.mark.parametrize("written", [None, "UTC"])
def test_a_mistyped_zone_is_named(read, zone, written):
    with pytest.raises(ValueError, match=r"^timezone is .*name a zone"):
        read({"t": HOURS.tz_localize(written), "u": U}, time="t", timezone=zone)


@pytest.mark.parametrize(
    "forms", [["%d/%m/%Y %H.%M.%S"], ["%d/%m/%Y", "%H.%M.%S"], ["%Y-%m-%d %H.%M"], ["%y%m%d%H"]]
)
def test_a_format_reads_what_is_refused_without_it(read, forms):
    fast = {f"t{k}": HOURS.strftime(form) for k, form in enumerate(forms)}
    options = {"time": list(fast), "output": "y"}
    tables = fast | {"u": U}, {"t0": HOURS[::9], "y": U[::9]}
    with pytest.raises(ValueError, match="time_format=") as refusal:
        read(*tables, **options)
    assert "--time-format" in refusal.value.for_command()
    record = read(*tables, time_format=" ".join(forms), **options)
    assert_array_equal(record.stamps, HOURS)
    assert_array_equal(record.times, range(0, 60, 9))


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (None, "when is '31-00:00'.*time_format="),
        ("%d-%H:%M", "when is '01-00:00', with no year"),
        ("%d/%H", "when is '31-00:00', which is not '%d/%H'"),
        ("%Q", "time_format is '%Q'"),
    ],
)
def test_times_that_cannot_be_placed_are_named(read, form, message):
    table = {"when": ["31-00:00", "31-12:00", "01-00:00"], "u": U[:3]}
    with pytest.raises(ValueError, match=message):
        read(table, time="when", time_format=form)


@pytest.mark.parametrize("number", [*range(27, 37), *range(50, 59)])
def test_east_asian_date_formats_are_dates(tmp_path, number):
    book = Workbook()
    book.active.append(["t", "u"])
    for k in range(3):
        book.active.append([45292 + k, U[k]])
        cell = book.active.cell(k + 2, 1)
        cell.number_format = "0"
        cell._style.numFmtId = number  # openpyxl has no name for these
    book.save(tmp_path / "a.xlsx")
    record = dl.read_record(tmp_path / "a.xlsx", inputs="u", time="t")
    assert_array_equal(record.stamps, pd.date_range("2024-01-01", periods=3))
