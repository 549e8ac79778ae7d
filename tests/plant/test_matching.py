"""Data meet a plant by name where both have names, and otherwise by position."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import delaylib as dl

PLANT = dl.load(Path(__file__).parent / "saved" / "format1.json")  # steam and feed, every minute
U = np.random.default_rng(0).integers([11, 38], [14, 43], (60, 2)).astype(float)
DATES = pd.date_range("2024-05-14", periods=60, freq="min")
FRAME = pd.DataFrame({"feed": U[:, 1], "steam": U[:, 0]})
SWAPPED = dl.Record(U[:, ::-1], input_names=("feed", "steam"))


@pytest.mark.parametrize(
    "data",
    [
        SWAPPED,
        replace(SWAPPED, sample_time=60, time_unit="s", units={"steam": "t / h"}),
        dl.Record(U[:, [1, 1, 0]], input_names=("other", " FEED", "Steam")),
        dl.Record(U),
        U.tolist(),
        pd.DataFrame(U),
        pd.DataFrame(U, columns=[0, 0]),
        FRAME.set_axis(DATES - DATES[0]),
        FRAME.set_axis(DATES.to_period()),
        FRAME,
        FRAME.assign(shift="night", purity=np.nan),
        FRAME.set_axis(DATES),
        FRAME.set_axis(DATES.tz_localize("Europe/Paris")),
        FRAME.assign(timestamp=DATES),
        FRAME.assign(timestamp=DATES.astype(str)),
        FRAME.assign(timestamp=DATES.tz_localize("Europe/Paris").astype(str)),
        FRAME.assign(timestamp=DATES.strftime("%d/%m/%Y %H:%M")),
        FRAME.set_axis([f"row {k}" for k in range(60)]),
        FRAME.astype({"feed": "Int64", "steam": "Float64"}),
    ],
)
def test_each_input_finds_its_place(data):
    assert_array_equal(PLANT.predict(data), PLANT.predict(U))
    assert_allclose(PLANT.nowcast(data).to_frame()["value"], PLANT.nowcast(U).value)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.rename(columns={"feed": "flow"}), "'feed' must be once in 'flow', 'steam'"),
        (FRAME.assign(Feed=0), "'feed' must be once"),
        (FRAME.assign(feed="Bad"), "'feed'.*'Bad'"),
        (FRAME[:0], "empty"),
        (replace(SWAPPED, input_names=("a", "steam")), "'feed' must be once"),
        (U[:, 0], "1 against 2"),
        (pd.DataFrame(U[:, [0, 1, 1]]), "3 against 2"),
        (FRAME.set_axis(DATES).iloc[[0, *range(60)]], "read_record first"),
        (replace(SWAPPED, units={"Steam": "kg/h"}), "kg/h against t/h"),
        (replace(SWAPPED, sample_time=30, time_unit="s"), "sample time is 30 s"),
        (FRAME.set_axis(DATES)[::2], "sample time is 120 s"),
        (FRAME.assign(Timestamp=DATES)[::2], "sample time is 120 s"),
        (FRAME.assign(timestamp=DATES.astype(str))[::2], "sample time is 120 s"),
        (FRAME.assign(timestamp=30 * np.arange(60)), "sample time is 30"),
        (FRAME.set_axis(DATES[::-1]), "rise evenly"),
        (FRAME.set_axis(DATES).drop(DATES[7]), "rise evenly"),
        ("plant.csv", "read_record"),
    ],
)
def test_data_that_do_not_match_are_refused(data, message):
    with pytest.raises(ValueError, match=message):
        PLANT.predict(data)


def test_a_frame_brings_its_gaps_outputs_and_times():
    frame = FRAME.assign(purity=pd.Series({20: 92.0, 40: 93.0})).astype("Float64").set_axis(DATES)
    frame.iloc[10:15, 0] = pd.NA
    now = PLANT.nowcast(frame)
    assert_allclose(PLANT.predict(frame), PLANT.predict(frame.ffill().to_numpy(float)[:, 1::-1]))
    assert np.isnan(now.record.u).sum(axis=0).tolist() == [0, 5]
    assert (list(now.record.times), list(now.record.y)) == ([20, 40], [92, 93])
    assert list(now.to_frame().index) == list(DATES)


def test_records_are_matched_by_name_in_a_fit():
    model, theta = dl.FIR(1), [2.0, -1.0]
    one, other = (dl.simulate(model, theta, 300, 2, 0, 0.05, seed).record for seed in (0, 1))
    one = replace(one, input_names=("a", "b"), units={"a": "bar"})
    swapped = replace(other, u=other.u[:, ::-1], input_names=("b", "a"))
    fit = dl.fit([one, swapped], model, 0)
    assert_allclose(fit.theta, theta, atol=0.02)
    assert_allclose(dl.fit([other, one], model, 0).theta, fit.theta, atol=1e-6)
    for wrong, message in (
        (replace(swapped, input_names=("c", "a")), "inputs"),
        (replace(swapped, units={"a": "psi"}), "unit"),
        (replace(swapped, sample_time=2), "sample time"),
    ):
        with pytest.raises(ValueError, match=message):
            dl.fit([one, wrong], model, 0)
    with pytest.raises(ValueError, match="no outputs"):
        dl.fit(dl.Record(one.u))


def as_file(frame, tmp_path, **options):
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    columns = {"inputs": ["steam", "feed"], "output": "purity", "time": "timestamp"}
    return dl.read_record(path, **columns, output_optional=True, **options)


TABLE = FRAME.assign(timestamp=DATES, purity=pd.Series(PLANT.predict(U).round(2))[3::5])
TABLES = {
    "plain": TABLE,
    "newest first": TABLE[::-1],
    "rows missing": TABLE.drop([7, 8, 30]),
    "a row twice": TABLE.iloc[[0, *range(60)]],
    "words": TABLE.assign(feed=TABLE["feed"].astype(object).mask(TABLE.index == 13, "Bad")),
    "a code for an output": TABLE.assign(purity=TABLE["purity"].mask(TABLE.index == 13, -9999)),
    "a misnamed output": TABLE.rename(columns={"purity": "purety"}),
    "a meter that is down": TABLE.assign(feed=np.nan),
    "one row": TABLE[3:4],
}


@pytest.mark.parametrize("kind", TABLES)
def test_59_a_frame_gives_what_its_file_gives(kind, tmp_path):
    ours, theirs = (PLANT.nowcast(one) for one in (TABLES[kind], as_file(TABLES[kind], tmp_path)))
    pd.testing.assert_frame_equal(ours.to_frame(), theirs.to_frame())
    assert_array_equal(ours.expected, theirs.expected)
    assert len(ours.notes) == len(theirs.notes)
    assert ("no column 'purity'" in " ".join(ours.notes)) == (kind == "a misnamed output")


@pytest.mark.parametrize("method", ["nowcast", "validate"])
def test_59_a_filled_forward_column_gets_the_readers_question(method, tmp_path):
    filled = TABLE.ffill()
    with pytest.raises(ValueError, match=r"repeats.*call read_record first, and give held=True"):
        getattr(PLANT, method)(filled)
    assert_array_equal(as_file(filled, tmp_path, held=True).times, np.arange(8, 60, 5))
    assert_array_equal(PLANT.predict(filled), PLANT.predict(U))


def test_predict_needs_neither_the_outputs_nor_the_order_of_day_and_month():
    frame = FRAME.assign(timestamp=DATES.strftime("01/02/%Y %H:%M"), purity="pending")
    assert_array_equal(PLANT.predict(frame), PLANT.predict(U))
    with pytest.raises(ValueError, match="read_record first, and give dayfirst"):
        PLANT.nowcast(frame)


@pytest.mark.parametrize(("start", "stop"), [(0, 30), (20, 60), (10, 25), (0, 1), (59, 60)])
def test_60_rows_with_no_inputs_are_kept_at_either_end(start, stop, tmp_path):
    frame, known = TABLE.assign(purity=np.nan), np.isin(np.arange(60), range(start, stop))
    frame.loc[~known, ["steam", "feed"]] = np.nan
    for record in (as_file(frame, tmp_path), as_file(frame.drop([2, 55])[::-1], tmp_path)):
        assert list(record.stamps) == list(DATES)
        assert np.isnan(record.u[~known]).all()
    for data in (as_file(frame, tmp_path), frame, frame.drop(columns="timestamp")):
        now = PLANT.nowcast(data)
        assert_array_equal(now.record.u[known], U[known])
        assert len(now.value) == len(PLANT.predict(data)) == 60
        if stop == 30:
            assert now.std[-1] > now.std[stop + 5] > now.std[stop - 1]


def test_60_a_far_row_with_no_inputs_is_no_sample(tmp_path):
    far = pd.DataFrame({"timestamp": DATES[0] + pd.to_timedelta([-90, -60, 30], "D")})
    record = as_file(pd.concat([TABLE, far.assign(purity=[91, 92, np.nan])]), tmp_path)
    assert list(record.stamps) == list(DATES)
    assert "2 output(s) outside" in " ".join(record.notes)


def test_60_one_row_gives_the_steady_state(tmp_path):
    for data in (TABLE[:1], FRAME[:1], as_file(TABLE[:1], tmp_path)):
        assert_allclose(PLANT.predict(data), [PLANT.offset + PLANT.gains @ U[0]])
        assert np.isfinite(PLANT.nowcast(data).std).tolist() == [True]


MINUTE = [(60, "s"), (60, "Seconds"), (1, "min"), (1, "mins."), (1 / 60, "h"), (1 / 1440, "days")]
OTHERS = [(1, "h"), (1, "s"), (60, "minutes"), (60, "hr"), (1, "d")]


def test_61_sample_times_are_compared_in_one_unit():
    def at(clock, record=SWAPPED):
        return replace(record, sample_time=clock[0], time_unit=clock[1])

    for fitted, given in itertools.product(MINUTE, MINUTE + OTHERS):
        plant = replace(PLANT, signals=at(fitted, PLANT.signals))
        if given in MINUTE:
            assert_array_equal(plant.predict(at(given)), PLANT.predict(U))
        else:
            with pytest.raises(ValueError, match="sample time"):
                plant.predict(at(given))
    record = dl.simulate(dl.FIR(1), [2.0], 100, 2, 0, 0.05).record
    assert len(dl.fit([at(one, record) for one in MINUTE], dl.FIR(1), 0).records) == len(MINUTE)
    for other in OTHERS:
        with pytest.raises(ValueError, match="sample time"):
            dl.fit([at((1, "min"), record), at(other, record)])
