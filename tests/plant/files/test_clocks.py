import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from openpyxl import Workbook
from scipy.signal import lfilter

import delaylib as dl

ROWS = 200
U, Y = np.random.default_rng(0).normal(size=(2, ROWS)).round(4)
VALUES = pd.DataFrame({"u": U, "y": np.where(np.arange(ROWS) % 4, np.nan, Y)})
DAYS = pd.date_range("2023-01-30", periods=ROWS)
HOURS = pd.date_range("2023-12-28 20:00", periods=ROWS, freq="h")
HALVES = pd.date_range("2023-12-30 20:00", periods=ROWS, freq="30min")
MONTHS = pd.date_range("2000-01", periods=ROWS, freq="MS")
QUARTERS = pd.date_range("1960-01", periods=ROWS, freq="QS")
ENDING = HOURS - pd.Timedelta(hours=1)
SERIAL = (HOURS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)


@pytest.fixture
def read(tmp_path):
    def read(*frames, time="t", **options):
        paths = [tmp_path / f"{k}.csv" for k in range(len(frames))]
        for path, frame in zip(paths, frames, strict=True):
            frame.to_csv(path, index=False)
        return dl.read_record(*paths, inputs="u", output="y", time=time, **options)

    return read


def same(record, expected):
    for name in ("u", "y", "times", "stamps", "sample_time", "time_unit"):
        assert_array_equal(getattr(record, name), getattr(expected, name))


def columns(dates, forms):
    return dates, [dates.strftime(form) for form in forms.split("|")]


SPELLINGS = {
    **{form: columns(DAYS, form) for form in ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%j", "%Y|%j")},
    **{
        form: columns(MONTHS, form)
        for form in ("%Y-%m", "%Y%m", "%Y/%m", "%m/%Y", "%b %Y", "%b-%Y", "%YM%m", "%Y|%m")
    },
    **{
        form: columns(HOURS, form)
        for form in ("%Y%m%d%H", "%Y-%m-%d %H", "%Y-%m-%d|%H", "%d/%m/%Y|%H", "%Y|%m|%d|%H")
    },
    **{
        form: columns(HALVES, form)
        for form in (
            "%Y%m%d%H%M",
            "%Y%m%d%H%M%S",
            "%Y%m%dT%H%M%S",
            "%Y%m%d %H:%M",
            "%Y%m%d%H:%M",
            "%Y%m%d|%H%M",
            "%Y%m%d|%H%M%S",
            "%Y%m%d|%H:%M",
            "%Y-%m-%d|%H|%M",
            "%Y-%m-%d|%I:%M|%p",
            "%Y|%j|%H%M",
        )
    },
    **{form: columns(MONTHS, form) for form in ("%b-%y", "%Y %b")},
    "quarters": (QUARTERS, [QUARTERS.to_period("Q")]),
    "24:00": (HOURS, [ENDING.strftime("%Y-%m-%d ") + [f"{h + 1:02}:00" for h in ENDING.hour]]),
    "24:00 first": (HOURS, [HOURS.strftime("%d.%m.%Y %H:%M").str.replace(" 00", " 24")]),
    "hours 1 to 24": (HOURS, [ENDING.date, ENDING.hour + 1]),
    "packed hour 24": (HOURS, [ENDING.strftime("%Y%m%d").astype(int) * 100 + ENDING.hour + 1]),
    "serial day and hour": (HOURS, [SERIAL // 1, HOURS.hour]),
    "serial day and part": (HOURS, [SERIAL // 1, SERIAL % 1]),
    "a few serials": (HOURS, [np.where(HOURS.hour == 5, SERIAL.astype(str), HOURS.astype(str))]),
}


@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize("form", SPELLINGS)
def test_34_every_spelling_gives_the_record_of_iso_times(read, form, blank):
    dates, parts = SPELLINGS[form]
    times = {f"t{k}": part for k, part in enumerate(parts)}
    frame = VALUES.assign(**times)
    if blank:
        frame = frame.reindex([*range(9), -1, *range(9, ROWS)])
    same(read(frame, time=list(times)), read(VALUES.assign(t=dates)))


def test_34_a_total_of_the_hours_is_no_time(read):
    frame = VALUES.assign(day=HOURS.date, hour=HOURS.hour)
    frame.loc[ROWS] = [1, 1, "Total", 2300]
    same(read(frame, time=["day", "hour"]), read(VALUES.assign(t=HOURS)))


def test_34_four_days_are_four_samples(read):
    record = read(pd.DataFrame({"t": DAYS[:4].strftime("%Y%m%d"), "u": U[:4], "y": Y[:4]}))
    assert list(record.stamps) == list(DAYS[:4])


@pytest.mark.parametrize("dated", [False, True])
def test_34_a_workbooks_elapsed_hours(tmp_path, dated):
    book = Workbook()
    book.active.append(["t", "u", "y", "day"])
    for k in range(1, ROWS):
        day, hour = divmod(k - 1, 24) if dated else (0, k - 1)
        book.active.append([(hour + 1) / 24, U[k], Y[k], DAYS[day]])
        book.active.cell(k + 1, 1).number_format = "[h]:mm"
    book.save(tmp_path / "a.xlsx")
    time = ["day", "t"] if dated else "t"
    record = dl.read_record(tmp_path / "a.xlsx", inputs="u", output="y", time=time)
    assert_array_equal(record.u, U[1:])
    assert record.sample_time == 3600


def test_34_elapsed_hours_as_text(read):
    record = read(VALUES.assign(t=[f"{k}:30" for k in range(ROWS)]))
    assert_array_equal(record.u, U)
    assert record.sample_time == 3600


@pytest.mark.parametrize(
    ("start", "step"),
    [(0, 50), (200001, 1), (20230101, 1), (1800123, 1000), (1700000000, 60), (45000, 0.25)],
)
def test_34_plain_counts_stay_numbers(read, start, step):
    record = read(VALUES.assign(t=start + step * np.arange(ROWS)).drop([5, 6]))
    assert (len(record.u), record.sample_time, record.time_unit) == (ROWS, step, "time units")


@pytest.mark.parametrize(
    "parts",
    [
        [DAYS.strftime("%y%m%d")],
        [DAYS.strftime("%d%m%y")],
        [HOURS.strftime("%y%m%d%H")],
        [MONTHS.strftime("%Y.%m")],
        [HOURS.strftime("%Y%m%d").astype(int) + HOURS.hour / 24],
        [pd.date_range("2023-01-01 09:00", periods=ROWS, freq="min").strftime("%H%M")],
        [DAYS.strftime("%Y%m%d").str.replace("20230228", "20230230")],
        [HOURS.strftime("%Y-%m-%d %H:%M").str.replace("12-29 04", "12-29 44")],
        [HALVES.date, HALVES.hour * 2 + HALVES.minute // 30],
        [HALVES.date, HALVES.strftime("%H.%M")],
    ],
)
def test_34_ambiguous_times_are_refused(read, parts):
    times = {f"t{k}": part for k, part in enumerate(parts)}
    with pytest.raises(ValueError, match=r"row \d+: .*write .* like"):
        read(VALUES.assign(**times), time=list(times))


@pytest.mark.parametrize("jitter", [0, 0.3])
@pytest.mark.parametrize("restart", [0, 13])
@pytest.mark.parametrize("seed", range(4))
def test_35_rows_at_odd_times_are_left_out_and_counted(read, seed, restart, jitter):
    rng = np.random.default_rng(seed)
    steps = np.full(ROWS, 30.0)
    steps[[50, 90, 150]] = np.array([120, 3000, 300]) + restart
    t = steps.cumsum() + rng.uniform(-jitter, jitter, ROWS)
    odd = np.r_[t[rng.choice(45, 5, replace=False)] + rng.uniform(2, 28, 5), t[89] + 1521]
    odd = np.r_[odd, t[120] + np.arange(3, 9)]
    regular = pd.DataFrame({"t": t, "u": U, "y": Y})
    record = read(pd.concat([regular, pd.DataFrame({"t": odd, "u": 9, "y": 9})]).sort_values("t"))
    same(record, read(regular))
    assert_array_equal(record.u[record.times], U)
    assert record.sample_time == 30
    assert record.notes[0].startswith("12 row(s) of inputs at odd times")


def test_35_unevenly_spaced_times_are_refused(read):
    with pytest.raises(ValueError, match="not evenly"):
        read(VALUES.assign(t=np.random.default_rng(0).uniform(10, 50, ROWS).cumsum()))


def test_35_a_repeated_hour_is_not_taken_for_odd_rows(read):
    t = pd.date_range("2024-10-26 20:00", periods=ROWS, freq="5min", tz="Europe/Paris")
    t = t.tz_localize(None) + np.random.default_rng(0).integers(0, 900, ROWS).astype("m8[ms]")
    with pytest.raises(ValueError, match="timezone"):
        read(VALUES.assign(t=t))


@pytest.mark.parametrize(("each", "phase"), [(8, 0), (24, 0), (2, 0), (8, 0.5)])
def test_36_frequent_outputs_give_the_record_of_one_a_sample(read, each, phase):
    rng = np.random.default_rng(0)
    pole = 0.5 ** (1 / each)
    y = lfilter([0, 0.6 * (1 - pole)], [1, -pole], U.repeat(each))
    t = DAYS[0] + pd.to_timedelta((np.arange(len(y)) + phase) * 24 / each, "h")
    slow = pd.DataFrame({"t": t, "y": y + rng.normal(0, 0.02, len(y))}).drop(40 * each)
    if phase:
        slow = slow.drop(40 * each - 1)
    fast = pd.DataFrame({"t": DAYS, "u": U})
    record = read(fast, slow)
    same(record, read(fast, slow[slow.index % each == 0]))
    assert any("between input samples are left out" in note for note in record.notes)
    if (each, phase) == (8, 0):
        fit = dl.fit(record, dl.OutputError(1, 1, dead_time=1), max_delay=2)
        assert fit.gains[0] == pytest.approx(0.6, abs=0.02)
        assert fit.delay_probabilities[0] > 0.99


def test_36_lab_results_at_any_hour_are_all_kept(read):
    t = DAYS + pd.to_timedelta(np.random.default_rng(0).uniform(-11, 11, ROWS).round(1), "h")
    record = read(pd.DataFrame({"t": DAYS, "u": U}), pd.DataFrame({"t": t, "y": Y}))
    assert_array_equal(record.y, Y)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("day", "ambiguous"),
    [
        ("2024-10-27", ["02:30"]),
        ("2024-10-27", ["02:10", "02:40"]),
        ("2024-10-27", ["02:30", "02:30"]),
        ("2024-03-31", ["02:30"]),
    ],
)
def test_41_ambiguous_lab_samples_are_left_out_and_counted(read, day, ambiguous, order):
    t = pd.date_range(day, periods=ROWS, freq="10min", tz="Europe/Paris").tz_localize(None)
    fast, lab = pd.DataFrame({"t": t, "u": U}), pd.DataFrame({"t": t, "y": Y})[::25]
    extra = pd.DataFrame({"t": pd.to_datetime([f"{day} {hour}" for hour in ambiguous]), "y": 9})
    lab = pd.concat([lab, extra]).sort_values("t")
    record = read(fast[::order], lab[::order], timezone="Europe/Paris")
    assert_array_equal(record.u, U)
    assert_array_equal(record.y, Y[::25])
    assert_array_equal(record.times, np.arange(0, ROWS, 25))
    assert re.match(rf"{len(ambiguous)} row\(s\) of y .*clocks", record.notes[0])


def test_41_a_logger_is_placed_by_its_order_and_a_wrong_zone_is_refused(read):
    t = pd.date_range("2024-10-25", periods=ROWS, freq="h", tz="Europe/Paris")
    record = read(VALUES.assign(t=t.tz_localize(None)), timezone="Europe/Paris")
    assert list(record.stamps) == list(t)
    with pytest.raises(ValueError, match="clocks skip"):
        read(VALUES.assign(t=HOURS + pd.Timedelta(days=90)), timezone="Europe/Paris")
