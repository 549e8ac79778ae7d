"""Data meet a plant by name where both have names, and otherwise by position."""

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
    assert_allclose(PLANT.nowcast(data).to_frame()["value"], PLANT.predict(U))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.rename(columns={"feed": "flow"}), "'feed' must be once in 'flow', 'steam'"),
        (FRAME.assign(Feed=0), "'feed' must be once"),
        (FRAME.assign(feed="Bad"), "'feed'.*'Bad'"),
        (FRAME[:0], "empty"),
        (replace(SWAPPED, input_names=("a", "steam")), "'feed' must be once"),
        (U[:, 0], "1 against 2"),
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
    assert_allclose(now.value, PLANT.predict(frame.ffill()[["steam", "feed"]].to_numpy(float)))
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
