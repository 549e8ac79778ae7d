from dataclasses import replace

import numpy as np
import pandas as pd
import printed
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import delaylib as dl


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"u": np.zeros((4, 1, 1))}, "u has shape"),
        ({"u": [0, np.nan, 0, 0]}, r"u\[1\] is nan"),
        ({"u": ["a"] * 4}, "u must be an array of real numbers"),
        ({"u": np.ones(4) * 1j}, "complex"),
        ({"y": [[1, 2]]}, "y has shape"),
        ({"y": [1, np.inf]}, r"y\[1\] is inf"),
        ({"times": [1]}, "times has shape"),
        ({"times": [1, 4]}, r"times\[1\] is 4; that is outside"),
        ({"times": [-1, 2]}, r"times\[0\] is -1; that is outside"),
        ({"times": [0.5, 2]}, "whole positions"),
        ({"times": [3, 1]}, "sort"),
    ],
)
def test_a_bad_record_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        dl.Record(**{"u": np.zeros(4), "y": [1, 2], "times": [1, 3]} | change)


def test_a_record_neither_freezes_nor_follows_the_callers_arrays():
    u = np.zeros(4)
    record = dl.Record(u, [1], [2])
    u[0] = 5
    assert record.u[0] == 0


@given(*(st.integers(1, top) for top in (80, 2, 5)), st.integers(0, 3), st.integers(0, 9))
def test_simulate_follows_equation_1(order, inputs, period, dead_time, max_delay):
    theta = np.cos(np.arange(order * inputs))
    sim = dl.simulate(dl.FIR(order, dead_time), theta, 40, period, max_delay, noise_std=0, seed=1)
    record = sim.record
    assert_array_equal(record.times, range(period - 1, 40, period))
    rows = [printed.regressor(record.u, s, order, dead_time) for s in record.times - sim.delays]
    assert_allclose(record.y, rows @ theta, atol=1e-12)


def test_simulate_draws_uniform_delays_and_the_noise_asked_for():
    sim = dl.simulate(dl.FIR(1), [0.0], 40_000, 1, 3, noise_std=0.3, seed=5)
    assert_allclose(np.bincount(sim.delays) / 40_000, 0.25, atol=0.01)
    assert sim.record.y.std() == pytest.approx(0.3, rel=0.02)
    assert_array_equal(dl.simulate(dl.FIR(1), [0.0], 40_000, 1, 3, 0.3, 5).record.y, sim.record.y)


DATES = pd.date_range("2024-05-14", periods=10, freq="h")
ZONED = DATES.tz_localize("Europe/Paris")


@pytest.mark.parametrize(
    ("stamps", "start", "stop"),
    [
        (None, 3, 7),
        (np.arange(10) / 2 + 100, 101.2, 103.5),
        (range(100, 110), 103, 107),
        (DATES, 3, 7),
        (DATES, "2024-05-14 02:30", DATES[7]),
        (DATES.to_numpy(), "2024-05-14 03:00", DATES[7]),
        (list(DATES.to_pydatetime()), "2024-05-14 03:00", DATES[7]),
        (pd.Series(DATES, range(5, 15)), "2024-05-14 03:00", DATES[7]),
        (ZONED, "2024-05-14 03:00", "2024-05-14 05:00Z"),
        (pd.Series(ZONED), ZONED[3].tz_convert("UTC"), ZONED[7]),
    ],
)
def test_between_is_half_open(stamps, start, stop):
    record = dl.Record(np.arange(10), [1, 2, 3, 4], [2, 3, 6, 7], True, stamps=stamps)
    part = record.between(start, stop)
    assert (list(part.u), list(part.y), list(part.times)) == ([3, 4, 5, 6], [2, 3], [0, 3])
    assert stamps is None or list(part.stamps) == list(stamps)[3:7]
    assert not part.between().at_rest
    assert record.between(stop=stop).at_rest


@pytest.mark.parametrize(
    ("stamps", "start"),
    [(None, 10), (None, -1), (None, "2024"), (DATES, "soon"), (DATES, "2030"), (ZONED, DATES[3])],
)
def test_between_names_a_moment_that_it_cannot_use(stamps, start):
    with pytest.raises(ValueError, match=str(start)):
        dl.Record(np.zeros(10), stamps=stamps).between(start)


rng = np.random.default_rng(0)
NOISE = rng.normal(size=200)
RAIN = rng.exponential(8, 200) * (rng.random(200) < 0.2)
SIGNALS = {"noise": NOISE, "level": 50 + NOISE, "rain": RAIN, "steady": np.full(200, 7.0)}


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("code", [-999, -999.25, np.float32(-999.9), -9999, 9999, 1e30, -1e308])
@pytest.mark.parametrize("rows", [[0], [30, 199], range(20, 180)])
def test_37_a_code_is_a_gap_and_is_counted(signal, code, rows):
    u, clean = (np.column_stack([NOISE, SIGNALS[signal]]) for _ in range(2))
    u[rows, 1], clean[rows, 1] = code, np.nan
    record = dl.Record(u)
    assert_array_equal(record.u, clean)
    assert [note.split(" are")[0] for note in record.notes] == [f"{len(rows)} value(s) of u2"]
    assert_array_equal(dl.Record(u, keep_codes=True).u, u)


def test_37_several_codes_in_one_input():
    record = dl.Record(np.r_[NOISE, -9999, 9999, -999, 1e30])
    assert_array_equal(record.u, np.r_[NOISE, [np.nan] * 4])


@pytest.mark.parametrize(
    "u",
    [
        np.r_[RAIN, 412.6],
        np.r_[NOISE / 100, 5000],
        np.r_[np.zeros(200), 999],
        np.r_[np.zeros(200), -1000],
        np.r_[1000 + NOISE / 100, 999],
        np.r_[300 * NOISE, -999],
        np.r_[9000 + 300 * NOISE, 9999],
        999 * np.sign(NOISE),
        1e30 * NOISE,
        1e30 * RAIN,
    ],
)
def test_37_pulses_downpours_and_ordinary_values_are_kept(u):
    record = dl.Record(u)
    assert_array_equal(record.u, u)
    assert_array_equal(record.between(190).u, u[190:])
    assert record.notes == ()


def test_37_a_code_moves_neither_the_fit_nor_the_nowcast():
    clean = dl.simulate(dl.FIR(2), [1.0, 0.5], 400, 4, 0, noise_std=0.05, seed=0).record
    u, gap = clean.u.copy(), clean.u.copy()
    u[[100, 250]], gap[[100, 250]] = -9999, np.nan
    fit = dl.fit(dl.Record(u, clean.y, clean.times), dl.FIR(2), max_delay=0)
    assert_allclose(fit.theta, [1, 0.5], atol=0.03)
    assert "2 value(s) of u1 are a code" in fit.summary()
    value = fit.nowcast(dl.Record(gap, gaps=True)).value
    for end in (101, 102, 251, 400):  # the same live as in hindsight
        assert_allclose(fit.nowcast(u[:end]).value, value[:end])


def test_43_masked_cells_are_missing():
    u = np.ma.masked_equal([[1, 2], [3, 0], [5, 6], [7, 8]], 0)
    y, times = np.ma.masked_invalid([1, np.nan, 3, 4]), np.ma.masked_less([0, 1, -1, 3], 0)
    record = dl.Record(u, y, times)
    assert_array_equal(record.u, [[1, 2], [3, np.nan], [5, 6], [7, 8]])
    assert (list(record.y), list(record.times), record.gaps) == ([1, 4], [0, 3], True)
    assert [note[:8] for note in record.notes] == ["1 masked", "2 masked"]
    with pytest.raises(ValueError, match=r"theta\[1\] is masked"):
        dl.simulate(dl.FIR(2), np.ma.masked_equal([1, 0], 0), 40, 4, 0, 0.1, 0)


@pytest.mark.parametrize("column", [np.vstack, pd.DataFrame])
def test_43_column_vectors(column):
    record = dl.Record(column([0, 1, 2, 3]), column([5, 6]), column([1, 3]))
    assert (record.inputs, list(record.y), list(record.times)) == (1, [5, 6], [1, 3])


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        DATES.to_numpy("M8[D]"),
        list(DATES),
        list(DATES.to_numpy()),
        DATES.astype(str),
        pd.Series(ZONED),
        DATES - DATES[0],
    ],
)
def test_43_date_times_as_times_get_the_remedy(times):
    with pytest.raises(ValueError, match=r"positions in u.*read_record"):
        dl.Record(np.zeros(30_000), np.ones(10), times)


def test_70_censored_follows_its_outputs():
    y = np.ma.masked_invalid([2.5, np.nan, 3, 100])
    record = dl.Record(np.arange(8), y, [0, 2, 4, 6], censored=[-1, np.nan, 0, 1])
    assert record.censored.tolist() == [-1, 0, 1]
    assert record.between(3).censored.tolist() == [0, 1]
    assert not record.censored.flags.writeable
    plain = dl.Record(np.arange(8), [1, 2, 3], [0, 2, 4])
    assert replace(plain, y=[1], times=[5]).censored.tolist() == [0]


@pytest.mark.parametrize("censored", [[1], [0, 2], [0.5, 0], [np.nan, 0], 1, ["<", ""]])
def test_70_malformed_censored_is_refused(censored):
    with pytest.raises(ValueError, match="censored must"):
        dl.Record(np.arange(8), [1, 2], [0, 2], censored=censored)


def test_74_nan_in_an_input_names_gaps():
    record = dl.Record([0, np.nan, 1], [1], [2], gaps=True)
    with pytest.raises(ValueError, match=r"u\[1\] is nan.*gaps=True"):
        dl.Record(record.u, record.y, record.times)
