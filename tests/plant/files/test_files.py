import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from delaylib import read_record
from delaylib.plant.files import align, table  # a seam: only their size limits are lowered

ROOT = Path(__file__).parents[3]
COLUMNS = {"inputs": ["steam", "feed"], "output": "purity", "time": "time"}
rng = np.random.default_rng(0)
U = np.column_stack([rng.normal(1200, 300, 60).round(2), rng.normal(0, 3, 60).round(3)])
TIMES = np.arange(3, 60, 4)
Y = rng.normal(90, 3, len(TIMES)).round(2)
DATES = pd.date_range("2024-05-14 23:30", periods=60, freq="min")
CLEAN = pd.DataFrame(
    {"time": DATES, "steam": U[:, 0], "feed": U[:, 1], "purity": pd.Series(Y, TIMES)},
    index=range(60),
)
FAST, LAB = CLEAN.drop(columns="purity"), CLEAN[["time", "purity"]].dropna()


def text(frame=CLEAN, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def changed(row, column, value):
    frame = CLEAN.astype(object)
    frame.loc[row, column] = value
    return frame


def zoned(start):
    return CLEAN.assign(time=pd.date_range(start, periods=60, freq="5min", tz="Europe/Paris"))


@pytest.fixture
def read(tmp_path):
    def read(*contents, **options):
        paths = [tmp_path / f"file{k}.csv" for k in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            content = text(content) if isinstance(content, pd.DataFrame) else content
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_record(*paths, **COLUMNS | options)

    return read


def check(record, step=60, unit="s"):
    assert_array_equal(record.u, U)
    assert_array_equal(record.y, Y)
    assert_array_equal(record.times, TIMES)
    assert (record.sample_time, record.time_unit) == (step, unit)


SAME = {
    "clean": text(),
    "NaN": text(na_rep="NaN"),
    "#N/A": text(na_rep="#N/A"),
    "BOM and CRLF": "\ufeff" + text().replace("\n", "\r\n"),
    "semicolons": text(sep=";", decimal=","),
    "tabs": text(sep="\t"),
    "quoted commas": text(decimal=","),
    "thousands": text(CLEAN.assign(steam=CLEAN.steam.map("{:,.2f}".format))),
    "brackets": re.sub(r",-([\d.]+)", r",(\1)", text()),
    "title": "Plant 3, steam\npurity\n\n" + text(),
    "units": text().replace("purity\n", "purity\nUTC+1,m3/h,1/min,°C\n").encode("cp1252"),
    "blank rows": text().replace("\n", "\n\n,,,\n"),
    "names": text().replace("time,steam", " Time , STEAM"),
    "newest first": text(CLEAN[::-1]),
    "overlapping exports": text(CLEAN[:40]) + text(CLEAN[30:]),
    "footer": text() + "Total,1,2,3\nExported 2024-05-15 10:00\n",
    "ms off": text(CLEAN.assign(time=DATES + rng.integers(-9, 9, 60).astype("m8[ms]"))),
    **{
        form: text(date_format=form)
        for form in (
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M:%S %p",
            "%d.%m.%Y %H:%M:%S",
            "%d-%b-%y %H:%M",
            "%b %d, %Y %H:%M",
            "%Y/%m/%d %H:%M",
            "%Y-%m-%dT%H:%M:%SZ",
            "%Y-%m-%d %H:%M:%S UTC",
        )
    },
}


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them_give_the_same_record(read, form):
    check(read(SAME[form]))


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "plant.xlsx") as book:
        pd.DataFrame({"About": ["steam"]}).to_excel(book, sheet_name="Cover")
        CLEAN.to_excel(book, sheet_name="Data", startrow=3, startcol=1, na_rep="Bad", index=False)
    check(read_record(tmp_path / "plant.xlsx", **COLUMNS))


def test_a_workbook_with_two_columns_of_one_name_is_refused(tmp_path):
    CLEAN.assign(Feed=1).to_excel(tmp_path / "plant.xlsx")
    with pytest.raises(ValueError, match=r"plant\.xlsx.* has 2 columns 'feed'"):
        read_record(tmp_path / "plant.xlsx", **COLUMNS)


def test_no_time_column_and_one_input(read):
    check(read(CLEAN, time=None), 1, "samples")
    record = read(text(changed(5, "steam", None)[["steam", "purity"]]), inputs="steam", time=None)
    assert_array_equal(record.u, np.where(np.arange(60) == 5, np.nan, U[:, 0]))
    assert (record.input_names, record.output_name) == (("steam",), "purity")


def test_time_in_two_columns_or_under_two_names(read):
    check(read(CLEAN.assign(day=DATES.date, time=DATES.time), time=["day", "time"]))
    check(read(FAST, LAB.rename(columns={"time": "taken"}), time=["time", "taken"]))


def test_lab_results_between_samples_and_outside_the_span(read):
    lab = LAB.assign(time=LAB.time + pd.to_timedelta(np.resize([-20, 25], len(Y)), "s"))
    outside = pd.DataFrame({"time": DATES[[0, -1]] + pd.to_timedelta([-5, 5], "min"), "purity": 1})
    lab = pd.concat([lab, outside])
    for files in ((FAST, lab), (lab, FAST), (pd.concat([FAST, lab]).sort_values("time"),)):
        record = read(*files)
        check(record)
        assert [note.split()[0] for note in record.notes] == ["2", "15"]


def test_gaps_are_unknown_and_counted(read):
    record = read(changed([7, 30], "feed", ["Bad", None]).drop(range(12, 15)))
    u = U.copy()
    u[12:15] = u[[7, 30], 1] = np.nan
    assert_array_equal(record.u, u)
    assert_array_equal(record.times, TIMES)
    assert "row 9: feed is 'Bad'" in record.notes[0]
    assert record.notes[1].startswith("5 of 60 samples")


@pytest.mark.parametrize("jitter", [0, 0.004])
def test_rounding_and_jitter_do_not_add_up_over_a_long_file(read, jitter):
    k = np.arange(100_000)
    time = np.cumsum(np.full(len(k), 0.1)) + np.random.default_rng(1).uniform(0, jitter, len(k))
    frame = pd.DataFrame({"time": time, "steam": k, "feed": 0, "purity": k})
    frame["purity"] = frame.purity[::1000]
    record = read(frame.drop(range(50_001, 50_900)))
    assert (record.sample_time, record.time_unit) == (0.1, "time units")
    assert_array_equal(record.times, k[::1000])
    assert_array_equal(record.u[record.times, 0], record.y)


@pytest.mark.parametrize("start", ["2024-03-31 00:00", "2024-10-27 00:00"])
@pytest.mark.parametrize("order", [1, -1])
def test_clock_changes(read, start, order):
    frame = zoned(start)[::order]
    check(read(frame), 300)
    check(read(text(frame, date_format="%d %b %Y %H:%M GMT%z")), 300)
    check(read(text(frame, date_format="%Y-%m-%d %H:%M"), timezone="Europe/Paris"), 300)
    lab = frame[["time", "purity"]].assign(time=frame.time.dt.tz_convert("UTC"))
    check(read(frame.drop(columns="purity"), lab), 300)


EARLY = text(CLEAN.assign(time=DATES - pd.Timedelta(days=12)), date_format="%d/%m/%Y %H:%M")
HELD = CLEAN.assign(purity=CLEAN.purity.ffill().fillna(88))
GROUPED = CLEAN.assign(steam=[f"{1000 + k:,}" for k in range(60)])
FASTER = CLEAN.assign(time=np.cumsum(np.repeat([1, 0.85], 30)))


def test_keywords_settle_what_the_file_cannot(read):
    check(read(EARLY, dayfirst=True))
    check(read(text().encode("utf-16"), encoding="utf-16"))
    check(read(HELD, held=True))
    assert len(read(HELD, held=False).y) == 60
    assert read(GROUPED, decimal=".").u[1, 0] == 1001
    assert read(GROUPED, decimal=",").u[1, 0] == 1.001


REFUSED = {
    "row 2: time is '02/05/2024 23:30'.*dayfirst": [EARLY],
    "row 2: steam is '1,000'.*decimal": [GROUPED],
    "row 2: steam is '1.000'": [
        text(GROUPED.replace(",", ".", regex=True).replace("1.005", "1,5"))
    ],
    "row 3: purity is '88.0' again.*held": [HELD],
    "row 62: .* as in row 5, but steam is 1 ": [pd.concat([CLEAN, changed(3, "steam", 1)[3:4]])],
    "as in row 26.*timezone": [text(zoned("2024-10-27"), date_format="%Y-%m-%d %H:%M")],
    "row 12: time is '1970.*split": [changed(10, "time", "1970-01-01 00:00:00")],
    "row 12: time is '2042.*split": [changed(10, "time", "2042-05-14 23:40:00")],
    "not evenly": [FASTER],
    "row 12: .*no date-time": [changed(10, "time", "2024-05-44 23:40:00")],
    "row 12: .*only some rows": [changed(10, "time", "2024-05-14 23:40:00+02:00")],
    "no date to put": [text(date_format="%H:%M")],
    "row 7 has more cells": [text().replace(f"{U[5, 0]}", f"{U[5, 0]}".replace(".", ","))],
    "no column 'feed'; its columns are 'time', 'steam', 'flow'": [text().replace("feed", "flow")],
    "2 columns 'feed'": [CLEAN.assign(Feed=1)],
    "no number under 'purity'": [CLEAN.assign(purity="Bad")],
    "without a zone and.*timezone": [FAST, LAB.assign(time=LAB.time.dt.tz_localize("UTC"))],
    "inputs' span": [FAST, LAB.assign(time=LAB.time + pd.Timedelta(days=1))],
    "encoding": [text().encode("utf-16")],
    "empty": [""],
    "no number under 'steam'": [CLEAN[:0]],
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_place_and_the_remedy(read, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(*REFUSED[message])
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("module", "limit"), [(table, "MAX_TEXT_BYTES"), (align, "MAX_VALUES")])
def test_size_limits(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(ValueError, match="split"):
        read(CLEAN)


def test_the_plant_export_is_what_its_script_makes():
    path = ROOT / "data/inputs/plant.csv"
    assert path.read_text() == runpy.run_path(str(ROOT / "scripts/plant.py"))["export"]()
    record = read_record(path, **COLUMNS | {"time": "timestamp"})
    assert record.u.shape == (2880, 2)
    assert np.isnan(record.u).any(axis=1).sum() == 26
    assert len(record.y) == len(re.findall(r"\d$", path.read_text(), re.MULTILINE))


def test_a_record_keeps_its_stamps_across_a_gap_and_its_units(read):
    header, body = text(CLEAN.drop(index=[9, 10])).split("\n", 1)
    record = read(f"{header}\nlocal,[t/h],-,%\n{body}")
    assert list(record.stamps) == list(DATES)
    assert record.units == {"steam": "t/h", "purity": "%"}
    assert read(CLEAN).units == {}
    named = CLEAN.rename(columns={"feed": "feed (1/s)"})
    assert read(named, inputs="feed (1/s)").units == {"feed (1/s)": "1/s"}
    assert list(read(frame := zoned("2024-03-31")).stamps) == list(frame["time"])


def test_a_file_needs_no_outputs(read):
    record = read(FAST, output=None)
    assert_array_equal(record.u, U)
    assert record.y.shape == record.times.shape == (0,)
