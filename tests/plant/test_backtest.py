"""A backtest scores every method on the same later outputs, with no look ahead."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import delaylib as dl

MODEL = dl.OutputError(1, 1)
OPTIONS = {"model": MODEL, "max_delay": 2, "delays": "learned", "noise": "gaussian"}
RECORD = dl.simulate(MODEL, [0.4, -0.8], 1200, period=6, max_delay=2, noise_std=0.1).record
RECORD = replace(RECORD, y=RECORD.y + 50)  # 200 outputs


def said(test):
    return " ".join(test.summary().split())


@pytest.fixture(scope="module")
def test():
    return dl.backtest(RECORD, **OPTIONS)


def test_the_table_is_what_a_plain_loop_gives(test):
    y, times = RECORD.y, RECORD.times
    fit = dl.fit(dl.Record(RECORD.u[: times[100]], y[:100], times[:100], True), **OPTIONS)
    assert_array_equal(test.fit.theta, fit.theta)
    x, now = fit.predict(RECORD.u), fit.nowcast(RECORD)
    bare = [sum(p * x[t - j] for j, p in enumerate(fit.delay_probabilities)) for t in times]
    rows = [
        [now.expected[i], bare[i], bare[i] + y[i - 1] - bare[i - 1], y[i - 1]]
        for i in range(100, 200)
    ]
    errors = y[100:, None] - rows
    assert list(test.table.index) == ["nowcast", "simulation", "bias update", "last value"]
    assert_allclose(test.table["rmse"], np.sqrt((errors**2).mean(axis=0)))
    inside = np.mean(abs(errors[:, 0]) <= 1.96 * now.spread[100:])
    assert_allclose(test.table["coverage"], [inside, np.nan, np.nan, np.nan])
    assert said(test).count("does better than") == 2
    assert "too few" not in said(test)


def test_no_prediction_looks_ahead(test):
    y, u = RECORD.y.copy(), RECORD.u.copy()
    y[150:] += 1
    u[RECORD.times[150] + 1 :] *= 2
    other = dl.backtest(replace(RECORD, u=u, y=y), **OPTIONS)
    for name, values in test.predictions.items():
        assert_allclose(other.predictions[name][:51], values[:51], rtol=1e-12)


@pytest.mark.parametrize(
    "stamps", [10 * np.arange(1200), pd.date_range("2024", periods=1200, freq="h", tz="UTC")]
)
def test_the_split_counts_outputs_whatever_the_stamps(stamps):
    early = dl.backtest(replace(RECORD, stamps=stamps), 0.75, **OPTIONS).fit.records[0]
    assert (len(early.y), len(early.u)) == (150, RECORD.times[150])


def test_a_typing_error_is_left_out_for_all_and_counted(test):
    y = RECORD.y.copy()
    y[[130, 170, 171]] *= 10
    typed = dl.backtest(replace(RECORD, y=y), **OPTIONS)
    assert set(range(100, 200)) - set(typed.outputs) == {130, 170, 171}
    assert_allclose(typed.table["rmse"], test.table["rmse"], rtol=0.1)
    assert "3 more are left out" in said(typed)


def test_what_only_the_nowcast_finds_hard_is_still_scored(test):
    y, u = RECORD.y.copy(), RECORD.u.copy()
    y[130], u[900:960] = y[130] + 2.5, np.nan
    hard = dl.backtest(replace(RECORD, u=u, y=y, gaps=True), **OPTIONS)
    assert_array_equal(hard.outputs, np.arange(100, 200))
    assert hard.rmse["nowcast"] > test.rmse["nowcast"]


def test_a_model_that_gains_nothing_is_told_so_even_if_it_beats_the_last_value():
    rng = np.random.default_rng(0)
    y = 50 + 0.5 * (RECORD.y - 50) * (np.arange(200) < 100) + rng.normal(0, 0.3, 200)
    test = dl.backtest(replace(RECORD, y=y), **OPTIONS)  # later on, the input has no effect
    assert test.rmse["nowcast"] < test.rmse["last value"]
    assert "The model gains nothing" in said(test)
    assert "The model gains nothing" in test._repr_html_()


def test_a_bias_update_that_is_as_good_is_named():
    record = dl.simulate(MODEL, [0.4, -0.8], 1200, period=6, max_delay=0, noise_std=1e-3).record
    walk = np.random.default_rng(0).normal(0, 0.05, 200).cumsum()  # best foreseen by its last step
    options = OPTIONS | {"max_delay": 0, "noise": "autocorrelated"}
    text = said(dl.backtest(replace(record, y=record.y + walk), **options))
    assert "The model does better" in text
    assert "The nowcast gains nothing over a bias update" in text


def test_few_outputs_are_a_warning():
    assert "too few outputs to judge: with 10," in said(dl.backtest(RECORD, 0.95, **OPTIONS))


def test_set_points_are_cut_with_the_record():
    setpoints, end = RECORD.u + np.random.default_rng(1).normal(0, 0.3, 1200), RECORD.times[100]
    fit = dl.fit(RECORD.between(0, end), setpoints=setpoints[:end], **OPTIONS)
    assert_array_equal(dl.backtest(RECORD, setpoints=setpoints, **OPTIONS).fit.theta, fit.theta)


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        *((RECORD, {"split": one}, "between 0 and 1") for one in (0, 1, 50, np.nan, "half", MODEL)),
        (RECORD, {"split": 0.01}, "2 to fit on and 198 to replay"),
        (RECORD, {"split": 0.99}, "198 to fit on and 2 to replay"),
        (dl.Record(RECORD.u), {}, "too few outputs"),
        ([RECORD, RECORD], {}, "one Record at a time"),
        (RECORD, {"setpoints": RECORD.u[:900]}, "a row for each"),
    ],
)
def test_bad_input_is_refused(record, options, message):
    with pytest.raises(ValueError, match=message):
        dl.backtest(record, **options)


def test_the_figure_shows_the_tables_errors(test):
    from matplotlib.figure import Figure

    series, bars = test.plot(Figure().subplots(2)).axes
    assert_allclose([bar.get_width() for bar in bars.patches], test.table["rmse"])
    assert series.lines[0].get_xdata()[0] == RECORD.times[100]
