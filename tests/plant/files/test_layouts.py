"""Exports in which each tag has its own times."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import delaylib as dl
from delaylib.cli import app

ROOT = Path(__file__).parents[3]
COLUMNS = {"inputs": ["steam", "feed"], "output": "purity", "time": "time"}
MINUTE, rng = pd.Timedelta("1min"), np.random.default_rng(0)
DATES = pd.date_range("2024-05-14 08:00", periods=400, freq="min", name="time")
STEAM, FEED = (pd.Series(rng.normal(20, 1, 400).round(3), DATES) for _ in range(2))
PURITY = (2 * STEAM.shift() + rng.normal(0, 0.05, 400)).round(3)[3::4]
TAGS = {"steam": STEAM, "feed": FEED, "purity": PURITY}


def apart(**changes):
    return [one.rename(name).reset_index() for name, one in (TAGS | changes).items()]


def wide(**changes):
    return pd.concat(TAGS | changes, axis=1, sort=True).reset_index()


def long(**changes):
    return pd.concat(TAGS | changes, names=["tag"]).rename("value").reset_index()


def beside(heading="time", **changes):
    parts = [
        one.rename(columns={"time": heading.format(one.columns[1])}) for one in apart(**changes)
    ]
    return pd.concat(parts, axis=1)


LAYOUTS = {
    "wide": lambda **changes: [wide(**changes)],
    "long": lambda **changes: [long(**changes).sample(frac=1, random_state=0)],
    "a long file for each tag": lambda **changes: [k for _, k in long(**changes).groupby("tag")],
    "a file for each tag": apart,
    "side by side": lambda **changes: [beside(**changes)],
    "two periods": lambda **changes: [wide(**changes)[90:], wide(**changes)[:100]],
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=list(LAYOUTS))


def read(*frames, **options):
    return dl.read_record(*frames, **COLUMNS | options)


def check(record, steam=STEAM, feed=FEED):
    assert_allclose(record.u, np.column_stack([steam, feed]), rtol=1e-12)
    assert_array_equal(record.y, PURITY)
    assert_array_equal(record.times, np.arange(3, 400, 4))
    assert record.sample_time == 60


def on_change(series, deadband):
    kept = [0]
    for k, value in enumerate(series):
        if abs(value - series.iloc[kept[-1]]) >= deadband:
            kept.append(k)
    return series.iloc[kept]


@every_layout
@pytest.mark.parametrize("form", ["frame", "csv", "european"])
def test_75_every_layout_gives_one_record(layout, form, tmp_path):
    sources = layout()
    for k, frame in enumerate(sources if form != "frame" else ()):
        marks = {"sep": ";", "decimal": ","} if form == "european" else {}
        sources[k] = tmp_path / f"{k}.csv"
        sources[k].write_text("Plant 3\n\n" + frame.to_csv(index=False, **marks).upper())
    check(read(*sources))


def test_75_a_long_workbook_with_units(tmp_path):
    long().assign(unit="t/h").to_excel(tmp_path / "a.xlsx", index=False)
    check(record := read(tmp_path / "a.xlsx"))
    assert record.units["feed"] == "t/h"


def test_75_doubt_about_the_values_names_the_option():
    frame = long().rename(columns={"value": "mean"}).assign(peak=1.0)
    with pytest.raises(ValueError, match=r"'mean', 'peak'.*value_column="):
        read(frame)
    check(read(frame, value_column="Mean"))
    with pytest.raises(ValueError, match="'fed'"):
        read(long(), inputs=["steam", "fed"])


def test_75_limits_shutdowns_ends_and_one_row_in_a_long_table():
    state = pd.Series(["off", "on"], DATES[[100, 200]])
    purity = PURITY.astype(object).mask(PURITY.index == DATES[3], "<2.5")
    steam, feed = (one.where(DATES[-5] > DATES) for one in (STEAM, FEED))
    record = read(long(steam=steam, feed=feed, purity=purity, state=state), running="state")
    assert np.flatnonzero(np.isnan(record.u[:, 0])).tolist() == [*range(100, 200), *range(395, 400)]
    assert (record.y[0], record.censored[0], len(record.y)) == (2.5, -1, 75)
    record = read(long().query("time == @DATES[0]"), output_optional=True)
    assert record.u.tolist() == [[STEAM.iloc[0], FEED.iloc[0]]]


@every_layout
@pytest.mark.parametrize("deadband", [0.1, 0.3, 1.5])
def test_76_a_value_logged_on_change_is_held(layout, deadband):
    steam, feed = on_change(STEAM, deadband), on_change(FEED, deadband)
    held = [one.reindex(DATES).ffill() for one in (steam, feed)]
    check(record := read(*layout(steam=steam)), held[0])
    assert f"steam is logged only when it changes, and is held for {400 - len(steam)} " in str(
        record.notes
    )
    record = read(*layout(steam=steam, feed=feed))
    assert_array_equal(record.u[:390], np.column_stack(held)[:390])


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_76_missing_rows_of_a_regular_tag_stay_gaps(share):
    steam = STEAM[np.random.default_rng(1).random(400) > share]
    check(read(long(steam=steam)), steam.reindex(DATES))
    check(read(long(steam=steam), on_change="steam"), steam.reindex(DATES).ffill())


def test_76_a_hold_ends_at_a_bad_status_or_an_outage():
    frame = long(steam=STEAM.iloc[[0, 50, 60, 250]], feed=FEED.drop(DATES[100:150]))
    frame["status"] = np.where(frame.index == 1, "Bad", "Good")
    known = ~np.isnan(read(frame, on_change="steam").u[:, 0])
    assert np.flatnonzero(~known).tolist() == [*range(50, 60), *range(100, 250)]


def test_76_times_that_share_no_step_need_a_sample_time():
    steam = on_change(STEAM, 1)
    steam.index += pd.to_timedelta(np.random.default_rng(0).uniform(1, 50, len(steam)), "s")
    steam.index.name = "time"
    with pytest.raises(ValueError, match="sample_time="):
        read(long(steam=steam), inputs="steam")
    record = read(long(steam=steam), inputs="steam", sample_time="1min")
    assert_array_equal(record.u, steam.asof(record.stamps))


@every_layout
@pytest.mark.parametrize("offset", ["20ms", "2s", "-2s"])
def test_77_inputs_stamped_apart_share_a_sample(layout, offset):
    check(record := read(*layout(feed=FEED.shift(freq=offset))))
    assert (record.stamps >= DATES + max(pd.Timedelta(offset), 0 * MINUTE)).all()


@every_layout
def test_77_a_slower_input_is_held_for_one_and_a_half_steps(layout):
    feed = FEED[::5].drop(DATES[[100, 105]])
    check(read(*layout(feed=feed)), feed=feed.reindex(DATES).ffill(limit=7))


@pytest.mark.parametrize("sample_time", ["5min", 300, pd.Timedelta("5min")])
def test_77_a_quicker_input_is_averaged_over_the_past(sample_time):
    record = read(long(), sample_time=sample_time)
    assert list(record.stamps) == list(DATES[::5])
    assert_allclose(record.u[:, 0], STEAM.rolling(5, min_periods=1).mean()[::5])
    assert "steam is averaged" in str(record.notes)


@pytest.mark.parametrize("sample_time", ["soon", 0, "-1min", np.nan])
def test_a_bad_sample_time_is_refused(sample_time):
    with pytest.raises(ValueError, match="sample_time is"):
        read(long(), sample_time=sample_time)


@pytest.mark.parametrize("heading", ["{} time", "Timestamp_{}", "{}.DateTime"])
def test_78_each_tag_has_the_times_beside_it(heading):
    names = [heading.format(name) for name in TAGS]
    for time in (names[0], names):
        check(read(beside(heading), time=time))
        check(read(beside(heading).iloc[:, ::-1], time=time))


def test_78_a_duration_is_no_tags_time():
    check(read(wide().assign(**{"feed time": 3.5})))


def test_78_times_under_an_unknown_heading_are_asked_about():
    frame = beside().set_axis(["time", "steam", "time", "feed", "taken", "purity"], axis=1)
    with pytest.raises(ValueError, match=r"'taken'.*time="):
        read(frame)
    check(read(frame, time=["time", "taken"]))


@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad"), ("OK", "bad input"), (192, 0)])
def test_79_a_bad_status_is_a_gap(good, bad):
    spoilt, gaps = STEAM.mask(DATES.minute == 7, 0), STEAM.mask(DATES.minute == 7)
    rows, table = long(steam=spoilt), wide(steam=spoilt)
    rows["Quality"] = np.where(rows.value == 0, bad, good)
    table["steam status"] = np.where(table.steam == 0, bad, good)
    for frame in (rows, table):
        check(record := read(frame), gaps)
        assert record.notes[0].startswith("7 value(s) of steam have a bad status")


@pytest.mark.parametrize("daily", [20, 70])
def test_81_daily_and_then_hourly_outputs_give_one_for_every_day(daily):
    days = pd.date_range("2024-01-01", periods=100, name="time")
    hours = pd.date_range(days[daily] + pd.Timedelta("13h"), days[-1], freq="h")
    times = (days[:daily] + pd.Timedelta("13h")).append(hours).rename("time")
    level = pd.Series(np.arange(len(times)), times, name="purity")
    record = read(pd.Series(STEAM.values[:100], days, name="steam"), level, inputs="steam")
    assert_array_equal(record.times, np.arange(1, 100))


def test_82_replicates_are_averaged_but_not_an_inputs():
    twice = pd.concat([PURITY - 0.5, PURITY + 0.5])
    record = read(long(purity=twice))
    assert_allclose(record.y, PURITY)
    with pytest.raises(ValueError, match="but steam is"):
        read(long(steam=pd.concat([STEAM, STEAM[:1] + 1])))


def test_the_long_export_is_what_its_script_makes():
    path = ROOT / "data/inputs/plant_long.csv"
    assert path.read_text() == runpy.run_path(str(ROOT / "scripts/plant.py"))["long_export"]()
    record, full = (read(one, time="timestamp") for one in (path, path.with_name("plant.csv")))
    assert_allclose(record.u, full.u[:1440], atol=0.195)
    assert_array_equal(record.y, full.y[full.times < 1440])


def test_a_saved_model_remembers_how_to_read(tmp_path):
    steam = STEAM.mask(DATES.minute == 7, -250)
    frame = long(steam=steam, feed=on_change(FEED, 1))
    frame["time"] = frame.time.dt.strftime("%d/%m/%Y %H.%M")
    files = [str(tmp_path / f"{tag}.csv") for tag in TAGS]
    for file, tag in zip(files, TAGS, strict=True):
        frame[frame.tag == tag].to_csv(file, index=False, encoding="utf-16")
    model, out = str(tmp_path / "model.json"), str(tmp_path / "out.csv")
    options = (
        "--input steam feed --output purity --time time --order 2 --max-delay 0 --missing -250"
    )
    options += " --sample-time 2min --encoding utf-16 --noise gaussian --delays uniform"
    fit = ["fit", *files, *options.split(), "--time-format", "%d/%m/%Y %H.%M", "--save", model]
    assert CliRunner().invoke(app, fit).exit_code == 0
    assert CliRunner().invoke(app, ["predict", model, *files, "--out", out]).exit_code == 0
    value = dl.load(model).nowcast(frame).value
    assert len(value) == 200
    assert_allclose(pd.read_csv(out).iloc[:, 1], value)
    assert abs(value - 40).max() < 10
    anew = CliRunner().invoke(app, ["predict", model, *files, "--out", out, "--encoding", "utf-8"])
    assert "not UTF-8" in anew.output


@pytest.mark.parametrize("every", [1, 2, 3])
def test_an_inputs_memory_comes_from_the_spacing_of_its_known_values(every):
    u = pd.Series(np.random.default_rng(0).normal(size=6000)).ewm(alpha=0.2).mean().to_numpy()
    times = np.arange(7, 6000, 6)
    known = np.where(np.arange(6000) % every, np.nan, u)
    record = dl.Record(known, 2 * u[times - 1] + STEAM.values[times % 400] / 50, times, gaps=True)
    fit = dl.fit(record, dl.FIR(1), max_delay=0, noise="gaussian", delays="uniform")
    assert fit.signals.memories[0] == pytest.approx(0.8, abs=0.03)
