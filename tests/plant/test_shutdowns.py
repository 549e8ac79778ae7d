"""Shutdowns and interpolated outputs. `measured` and `standing` are seams."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from shared_data import FOLDER

import delaylib as dl
from delaylib.plant.cleaning import measured, standing

ROWS, LAB = np.arange(1500), np.arange(14, 1500, 15)
rng = np.random.default_rng(0)
FLOW = 50 + lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=1500))
NOISE = rng.normal(0, 0.1, 1500)
STEPS = rng.choice([-1.0, 1.0], 60).repeat(25)
IRREGULAR = np.cumsum(rng.uniform(8, 22, 95))


def lag(u, time_constant=10):
    """Gain 2 and dead time 3."""
    pole = np.exp(-1 / time_constant)
    return 2 * u[0] + lfilter([0, 0, 0, 2 * (1 - pole)], [1, -pole], u - u[0])


def during(*spans):
    return np.any([(start <= ROWS) & (stop > ROWS) for start, stop in spans], axis=0)


def fitted(u, y, times=LAB):
    return dl.fit(dl.Record(u, y[times], times), max_delay=0)


def check(fit):
    assert abs(fit.gains[0] - 2) < min(0.1, 4 * fit.gain_stderr[0])


@pytest.mark.parametrize(
    ("spans", "flow", "reading", "times"),
    [
        ([(600, 750)], 0, 0, LAB),
        ([(600, 750)], FLOW, 0.3, LAB),
        ([(0, 150), (700, 800), (1400, 1500)], 0, 0, LAB),
        ([(300, 900)], 0, 0, LAB),
        ([(600, 604), (900, 1000)], 0, 0, ROWS),
    ],
)
def test_a_shutdown_is_left_out_and_counted(spans, flow, reading, times):
    off = during(*spans)
    fit = fitted(np.where(off, flow, FLOW), np.where(off, reading, lag(FLOW) + NOISE), times)
    check(fit)
    off = off[times]
    assert f"{off.sum()} output(s) in {len(spans)} shutdown(s)" in fit.summary()
    assert len(fit.posterior) == len(fit.delays) == len(fit.records[0].y) == len(times)
    assert not fit.used[off].any()
    assert fit.used[~off].mean() > 0.9
    assert (np.isnan(fit.residuals) == ~fit.used).all()
    assert (fit.records[0].y[fit.validation.outputs] == fit.validation.measured).all()


@pytest.mark.parametrize("times", [LAB, ROWS[::2]])
def test_the_transient_after_a_restart_does_no_harm(times):
    off = during((600, 750))
    u = np.where(off, 0, FLOW)
    check(fitted(u, np.where(off, 0, lag(u) + NOISE - 9), times))


def test_outputs_keep_their_numbers_in_a_list_of_records():
    y = np.where(during((150, 300)), 0, lag(FLOW) + NOISE)[LAB]
    y[70] += 30
    record = dl.Record(FLOW, y, LAB)
    fit = dl.fit([record.between(0, 750), record.between(750)], max_delay=0)
    check(fit)
    assert fit.outliers.tolist() == [70]
    assert [len(one.notes) for one in fit.records] == [1, 0]


def test_a_pump_that_really_stops_stays_in_beside_a_shutdown():
    u = np.where(during((600, 750)), 0, FLOW)
    y = np.where(during((1200, 1300)), 0, (lag(u) + NOISE).round())
    fit = fitted(u, y)
    check(fit)
    assert fit.used[during((600, 750))[LAB]].all()
    assert not fit.used[during((1200, 1300))[LAB]].any()


def test_a_high_result_that_is_repeated_like_the_others_is_no_shutdown():
    y = np.r_[NOISE[:50].repeat(6), [9] * 4, NOISE[:50], [9] * 8]
    assert standing(y, 0 * y) == [slice(354, 362)]


def test_a_flat_baseline_stays_in():
    u = 1.0 * (ROWS > 300)
    fit = fitted(u, lag(u) + NOISE / 10 * u, ROWS[::5])
    check(fit)
    assert fit.used[10:60].all()


def test_results_at_a_limit_are_no_shutdown():
    y = (lag(FLOW) + NOISE)[LAB]
    assert not standing(y.clip(np.quantile(y, 0.38)), np.zeros(100))
    y[20:30] = 0
    assert standing(y, np.zeros(100)) == [slice(20, 30)]
    assert not standing(y, -1 * (y == 0))
    u = FLOW + 15 * during((600, 700))
    assert not fitted(u, (lag(u) + NOISE).clip(max=120), ROWS[::3]).records[0].notes


@pytest.mark.parametrize("decimals", [1, 2, 12])
@pytest.mark.parametrize("lab", [LAB, IRREGULAR.round(), IRREGULAR])
def test_interpolated_outputs_give_way_to_the_real_results(lab, decimals):
    results = np.interp(lab, ROWS, lag(FLOW)) + NOISE[: len(lab)]
    fit = fitted(FLOW, np.interp(ROWS, lab, results).round(decimals), ROWS)
    check(fit)
    assert "interpolation" in fit.summary()
    assert np.mean(abs(ROWS[fit.used, None] - lab).min(axis=1) <= 1) > 0.8


def test_a_refusal_names_interpolation():
    with pytest.raises(ValueError, match="interpolation"):
        fitted(FLOW, np.interp(ROWS, LAB, NOISE[LAB]), ROWS)


@pytest.mark.parametrize("decimals", [0, 1, 2, 3, 12])
def test_smooth_coarse_and_ramping_outputs_are_real(decimals):
    ramps = np.cumsum(STEPS) / 10
    cases = [(u, lag(u, slow)) for u in (FLOW, STEPS, ramps) for slow in (1, 10, 100)]
    cases += [(STEPS, ramps), (STEPS, lfilter(np.ones(20), 20, STEPS)), (ramps, 2 * ramps)]
    for u, y in cases:
        assert measured(dl.Record(u, y.round(decimals), ROWS)).all()


def test_no_real_record_is_taken_for_interpolated():
    if not (files := sorted(FOLDER.glob("*/*.csv"))):
        pytest.skip("the real records are not part of the project, and are absent here")
    for file in files:
        table = pd.read_csv(file).select_dtypes("number")
        y = table["conc_silica" if file.stem == "flotation" else table.columns[-1]].dropna()
        assert measured(dl.Record(table.iloc[:, 1].fillna(0), y, y.index)).all(), file
