"""Faults that users of other identification tools report, numbered, each with the right result."""

import pickle
from dataclasses import replace

import control
import numpy as np
import pandas as pd
import pytest
import scipy.signal
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import delaylib as dl
from delaylib.compendium.examples import EXAMPLE1

MODEL, THETA = EXAMPLE1.model, np.array(EXAMPLE1.theta)
SIM = EXAMPLE1.simulate(11)
RECORD = replace(SIM.record, at_rest=False)
TWO = dl.simulate(dl.FIR(3), THETA, 1600, 4, 3, seed=2).record


@pytest.fixture(scope="module")
def clean():
    return dl.fit(RECORD, MODEL, 3)


def table(times=None):
    frame = pd.DataFrame({"t": np.arange(800) if times is None else times, "u": RECORD.u})
    return frame.join(pd.Series(RECORD.y, RECORD.times, name="y"))


def read(path, *more):
    return dl.read_record(path, *more, inputs=["u"], output="y", time="t")


def assert_same(fit, other):
    assert_allclose(fit.theta, other.theta, atol=1e-7)
    assert_array_equal(fit.delays, other.delays)


def held(samples, seed):
    u = np.random.default_rng([seed, samples]).normal(size=800).repeat(samples)[:800]
    return EXAMPLE1.simulate(seed, u=u).record


@pytest.mark.parametrize("empty", ["", "NaN"])
def test_01_a_mostly_empty_output_column(tmp_path, clean, empty):
    table().to_csv(tmp_path / "a.csv", index=False, na_rep=empty)
    assert_same(dl.fit(read(tmp_path / "a.csv"), MODEL, 3), clean)


def test_02_two_files_with_lab_results_outside_the_span(tmp_path):
    frame = table(pd.date_range("2026-03-01", periods=800, freq="s"))
    frame[["t", "u"]][40:760].to_csv(tmp_path / "fast.csv", index=False)
    lab = frame[["t", "y"]].dropna().sample(170, random_state=0).sort_index()
    lab.to_csv(tmp_path / "lab.csv", index=False)
    fit = dl.fit(read(tmp_path / "fast.csv", tmp_path / "lab.csv"), MODEL, 3)
    outside = np.sum((lab.index < 40) | (lab.index >= 760))
    assert len(fit.used) == 170 - outside
    assert f"{outside} output" in fit.summary()
    assert EXAMPLE1.error(fit.theta) < 0.05


@pytest.mark.parametrize("kind", ["dust", "milliseconds"])
def test_03_times_that_are_nearly_even(tmp_path, clean, kind):
    off = pd.to_timedelta(
        100 * np.arange(800) + np.random.default_rng(0).integers(-3, 4, 800), "ms"
    )
    times = np.cumsum(np.full(800, 0.1)) if kind == "dust" else pd.Timestamp("2026-03-01") + off
    table(times).to_csv(tmp_path / "a.csv", index=False)
    fit = dl.fit(read(tmp_path / "a.csv"), MODEL, 3)
    assert_same(fit, clean)
    assert fit.to_scipy().dt == pytest.approx(0.1, rel=1e-4)
    assert "every 0.1 " in fit.summary()


@pytest.mark.parametrize("kind", ["rows", "cells"])
def test_04_a_gap_in_the_inputs(tmp_path, kind):
    frame, gap = table(), range(400, 407)
    frame.loc[gap, "u"] = np.nan
    (frame.drop(gap) if kind == "rows" else frame).to_csv(tmp_path / "a.csv", index=False)
    fit = dl.fit(read(tmp_path / "a.csv"), MODEL, 3)
    times, y = fit.records[0].times, fit.records[0].y
    count = 6 - (kind == "rows")  # a missing row takes its output with it
    assert_array_equal(fit.used, (times >= 9) & ~((times >= 400) & (times <= 406 + 9)))
    assert f"{count} left out" in fit.summary()
    assert_allclose(fit.posterior[~fit.used], np.tile(fit.delay_probabilities, (count, 1)))
    kept = dl.Record(RECORD.u, y[fit.used], times[fit.used])
    assert_allclose(fit.theta, dl.fit(kept, MODEL, 3).theta, atol=1e-5)


@pytest.mark.parametrize("level", [50, 1e6])
def test_05_an_operating_point(clean, level):
    fit = dl.fit(dl.Record(RECORD.u + level, RECORD.y + 300, RECORD.times), MODEL, 3)
    assert_same(fit, clean)
    assert_allclose(fit.predict(RECORD.u + level), clean.predict(RECORD.u) + 300, atol=1e-5)
    assert fit.offset == pytest.approx(clean.offset + 300 - level * fit.theta.sum(), abs=1e-5)


@pytest.mark.parametrize("unit", [1e6, 1e-6])
@pytest.mark.parametrize("model", [dl.FIR(3), dl.OutputError(3, 1), None], ids=repr)
def test_06_units(unit, model):
    scales = np.array([1e5, 1e-4])
    plain, fit = (
        dl.fit(record, model, 3)
        for record in (TWO, dl.Record(TWO.u * scales, TWO.y * unit, TWO.times, True))
    )
    assert (fit.model, fit.delay_law, fit.noise_law) == (plain.model, "learned", "gaussian")
    assert_array_equal(fit.delays, plain.delays)
    assert_allclose(fit.predict(TWO.u * scales) / unit, plain.predict(TWO.u), atol=1e-5)
    assert_allclose(fit.stderr / fit.theta, plain.stderr / plain.theta, rtol=1e-2)
    assert fit.noise_std / unit == pytest.approx(plain.noise_std, rel=1e-5)


@pytest.mark.parametrize("model", [dl.FIR(6, dead_time=0), None])
def test_07_a_response_at_lag_0(model):
    fit = dl.fit(replace(EXAMPLE1, model=dl.FIR(6, 0)).simulate(3).record, model)
    assert fit.model == dl.FIR(6, dead_time=0)
    assert EXAMPLE1.error(fit.theta) < 0.05


@pytest.mark.parametrize("at_rest", [True, False])
@pytest.mark.parametrize(("model", "theta"), [(MODEL, THETA), (dl.OutputError(1, 1), [0.5, -0.9])])
def test_08_several_experiments(model, theta, at_rest):
    records = []
    for seed, level in enumerate((0, 20, -7)):
        u = level + np.random.default_rng(seed).normal(size=330)
        whole = dl.simulate(model, theta, u=u, period=4, max_delay=3, noise_std=0, seed=seed).record
        records.append(whole if at_rest else dl.Record(u[12:], whole.y[3:], whole.times[3:] - 12))
    fit = dl.fit(records, model, 3)
    assert_allclose(fit.theta, theta, atol=1e-7)  # any history across a join would show
    assert len(fit.used) == sum(len(record.y) for record in records)
    assert fit.used.all() == at_rest


@pytest.mark.parametrize("at_rest", [True, False])
@pytest.mark.parametrize("model", [MODEL, dl.OutputError(2, 1), dl.FIR(90), None], ids=repr)
@pytest.mark.parametrize(
    ("u", "cause"),
    [
        (np.full(800, 2.0), "constant"),
        (np.sin(0.7 * np.arange(800)), "sinusoid"),
        (np.column_stack([RECORD.u, RECORD.u]), "identical"),
    ],
)
def test_09_inputs_that_cannot_tell(u, cause, model, at_rest):
    with pytest.raises(ValueError, match=cause):
        dl.fit(dl.Record(u, RECORD.y, RECORD.times, at_rest), model, 3)


@pytest.mark.parametrize("outputs", [1, 5, 7])
def test_09_fewer_outputs_than_parameters(outputs):
    with pytest.raises(ValueError, match="too few outputs"):
        dl.fit(dl.Record(RECORD.u, RECORD.y[:outputs], RECORD.times[:outputs], True), MODEL, 3)


@pytest.mark.parametrize("seed", range(2))
def test_10_a_stepwise_input(seed):
    for samples in (2, 3, 5):
        assert EXAMPLE1.error(dl.fit(held(samples, seed), MODEL, 3).theta) < 0.12
    for arguments in ((MODEL, 3), (dl.FIR(8), 5), (MODEL,), ()):
        with pytest.raises(ValueError, match=r"equally well.* held"):
            dl.fit(held(4, seed), *arguments)


@pytest.mark.parametrize("seed", [70_031, 70_070, 70_073, 70_083])
def test_10_a_near_tie_never_gets_narrow_intervals(seed):
    """Records on which a second maximum is known to be within a factor e² of the first."""
    u = np.random.default_rng([seed, 1]).normal(size=800).repeat(5)[:800]
    try:
        fit = dl.fit(EXAMPLE1.simulate(seed, u=u).record, MODEL, 3)
    except dl.AmbiguousError as error:
        assert min(EXAMPLE1.error(error.thetas)) < 0.15
    else:
        assert "nearly as well" in fit.summary()
        assert (np.abs(fit.theta - THETA) < 3 * fit.stderr).all()
        assert fit.stderr.max() > 0.1


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("order", [6, 9])
def test_11_no_jitter(seed, order):
    record = replace(EXAMPLE1, max_delay=0).simulate(seed).record
    fit = dl.fit(record, dl.FIR(order), 3)
    assert_array_equal(fit.delay_probabilities, [1, 0, 0, 0])
    lags = scipy.linalg.toeplitz(np.append(0, record.u[:-1]), np.zeros(order))[record.times]
    expected = np.linalg.lstsq(np.column_stack([lags, np.ones(200)]), record.y)[0]
    assert_allclose([*fit.theta, fit.offset], expected, atol=1e-9)
    assert "No jitter" in fit.summary()


@pytest.mark.parametrize(("order", "max_delay"), [(6, 3), (6, 2), (6, 1), (6, 0), (4, 3), (4, 1)])
def test_12_too_little_room(order, max_delay):
    summary = " ".join(dl.fit(RECORD, dl.FIR(order), max_delay).summary().split())
    assert ("too small: try max_delay=3" in summary) == (max_delay < 3)
    assert ("too few taps" in summary) == ("try FIR(order=6" in summary) == (order < 6)


def test_12_a_response_that_outlasts_the_taps():
    record = dl.simulate(dl.OutputError(1, 1), [0.3, -0.9], 1600, 4, 2, 0.03).record
    (advice,) = dl.fit(record, dl.FIR(8), 2).advice
    assert "too few taps" in advice
    assert "OutputError(numerator=1, denominator=1, dead_time=1)" in advice


@pytest.mark.parametrize("cutoff", [0.05, 0.01])
def test_13_a_smooth_input(clean, cutoff):
    u = scipy.signal.lfilter(
        *scipy.signal.butter(2, cutoff), np.random.default_rng(1).normal(size=800)
    )
    fit = dl.fit(EXAMPLE1.simulate(1, u=u / u.std()).record, MODEL, 3)
    assert fit.posterior.max(axis=1).mean() < 0.65
    assert (fit.stderr > 10 * clean.stderr).all()
    assert (np.abs(fit.theta - THETA) < 4 * fit.stderr).all()


@pytest.mark.parametrize("arguments", [(MODEL, 3), (MODEL, 6), ()])
@pytest.mark.parametrize("seed", range(3))
def test_14_no_noise_and_a_delay_that_never_occurs(seed, arguments):
    sim = replace(EXAMPLE1, noise_std=0).simulate(seed, delay_probabilities=[0.5, 0, 0.3, 0.2])
    fit = dl.fit(sim.record, *arguments)
    assert_allclose(fit.theta, THETA, atol=1e-9)
    assert fit.converged
    assert 0 < fit.noise_std < 1e-6
    assert fit.delay_probabilities[1] == 0
    assert (fit.stderr < 1e-6).all()
    assert "nan" not in fit.summary()


def test_15_an_iteration_limit():
    with pytest.warns(UserWarning, match="limit of 1 iterations"):
        fit = dl.fit(RECORD, MODEL, 3, iterations=1)
    assert not fit.converged
    assert "Not converged" in fit.summary()


def test_16_the_same_call_twice():
    first, second = dl.fit(RECORD), pickle.loads(pickle.dumps(dl.fit(RECORD)))
    assert first.to_dict() == second.to_dict()
    assert first.summary() == second.summary()


@pytest.mark.parametrize("inputs", [1, 2])
@pytest.mark.parametrize("unit", [1, 1e-9])
@pytest.mark.parametrize(
    ("model", "theta"),
    [(dl.FIR(3, 0), THETA[:3]), (dl.FIR(3, 4), THETA[:3]), (dl.OutputError(1, 2, 0), [1, -1, 0.3])],
)
def test_17_exported_models_simulate_alike(model, theta, unit, inputs):
    record = dl.simulate(model, np.tile(theta, inputs), 900, 3, 2, seed=1).record
    fit = dl.fit(replace(record, y=unit * record.y, sample_time=0.25), model, 2)
    u = np.concatenate([0 * record.u[:1], record.u[:60]])
    expected = (fit.predict(u) - fit.offset) / unit
    assert fit.to_scipy().dt == fit.to_control().dt == 0.25
    assert_allclose(scipy.signal.dlsim(fit.to_scipy(), u)[1].ravel() / unit, expected, atol=1e-9)
    simulated = control.forced_response(fit.to_control(), U=u.T).outputs
    assert_allclose(simulated.ravel() / unit, expected, atol=1e-9)


def test_18_goodness_of_fit_does_not_flatter(clean):
    held_back = clean.validation
    x = np.array([SIM.x[RECORD.times[held_back.outputs] - j] for j in range(4)])
    truth = 1 - np.mean((held_back.measured - x.mean(axis=0)) ** 2) / held_back.measured.var()
    assert held_back.explained == pytest.approx(truth, abs=0.05)  # picking delays would give 0.99
    assert held_back.outputs.min() >= 150
    figure = clean.plot()
    assert "Simulation of held-back data" in [ax.get_title("left") for ax in figure.axes]
    pyplot.close(figure)


def test_19_stretches_of_zero_regressors():
    u = np.concatenate([RECORD.u[:50], np.zeros(50)])
    y = np.append(0, u[:-1]) + 0.1
    early, late = (dl.stochastic_gradient(y[:n], u[:n], (0, 1, 0)).theta for n in (51, 100))
    assert early == late != 0


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_20_a_file_as_people_save_it(tmp_path, clean, name):
    frame = table(pd.date_range("2026-03-21", periods=800, freq="min"))[::-1]
    if name == "a.xlsx":
        frame.to_excel(tmp_path / name, index=False, startrow=2)
    else:
        text = frame.to_csv(
            index=False, sep=";", decimal=",", na_rep="#N/A", date_format="%d.%m.%Y %H:%M"
        )
        text = "Plant export\n\n" + text.replace("#N/A\n", "Bad\n\n", 1)
        (tmp_path / name).write_text(text, "utf-8-sig")
    assert_same(dl.fit(read(tmp_path / name), MODEL, 3), clean)


def test_20_an_ambiguous_file(tmp_path):
    frame = table()
    pd.concat([frame, frame[5:6].assign(u=9.0)]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match="802"):
        read(tmp_path / "a.csv")
