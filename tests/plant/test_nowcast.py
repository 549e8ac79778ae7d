"""The nowcast against a Gaussian process, and what it must never do.

The seam is `kalman.run`, which takes any bank of filters.
"""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import delaylib as dl
from delaylib.multirate.delays import Independent, Markov, Uniform
from delaylib.multirate.grid import Usual
from delaylib.multirate.noise import Noise
from delaylib.plant.sensor import kalman

SAVED = dl.load(Path(__file__).parent / "saved" / "format1.json")
P, THETA, USUAL = np.array([0.5, 0.2, 0.3]), np.array([0.8, -0.5]), Usual(2.0, 0.1, 2.5)
DELAYS = [Uniform.near(P), Independent(P), Markov(P, np.array([0.05, 0.2, 0.4, 0.1, 0.25]))]
NOISES = [Noise(0.6, share, r) for share in (None, 0.02) for r in (None, 0.7)]
every_pair = pytest.mark.parametrize(
    ("delays", "noise"), list(itertools.product(DELAYS, NOISES)), ids=lambda one: one.name
)


def sensor_with(delays, noise, stderr=0.0, timing=0.0):
    one = {"levels": 0, "spreads": 1, "memories": 0, "repeats": 0}
    one = {name: np.full(1, float(value)) for name, value in one.items()}
    return replace(
        SAVED,
        model=dl.FIR(2),
        theta=THETA,
        offset=0.0,
        delay_probabilities=delays.probabilities,
        jitter=delays,
        noise=noise,
        signals=replace(SAVED.signals, input_names=("u",), usual=USUAL, **one),
        uncertainty=SAVED.uncertainty._replace(covariance=stderr**2 * np.eye(3), timing=timing),
    )


def simulated(length=200, noise_std=0.6, seed=0, **options):
    record = dl.simulate(dl.FIR(2), THETA, length, 2, 2, noise_std, seed, **options).record
    return replace(record, at_rest=False, gaps=True)


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_one_filter_is_the_gaussian_process_that_its_states_define(seed):
    rng, length = np.random.default_rng(seed), 40
    times = np.sort(rng.choice(length, 12, replace=False))
    columns, frequencies = np.c_[np.ones(length), rng.normal(size=(length, 2))], np.array([[0.7]])
    prior, rates, x = rng.uniform(0.5, 2, 5), rng.uniform(0, 0.2, 5), rng.normal(size=length)
    y = x[times] + 0.5 * rng.normal(size=12)  # small enough that no result is weighed down
    twice = [np.tile(one, (2, 1)) for one in (prior, rates, np.zeros(5))]
    bank = kalman.Bank(*twice, np.ones(2), 1, np.ones(1), np.ones((1, 1)), 3.0, 3)
    found = kalman.run(
        bank, kalman.Regressors(x, 0 * x, columns, 2, frequencies), y, times, 0 * times
    )

    rows = np.c_[columns, np.cos(0.7 * columns[:, 2]), np.sin(0.7 * columns[:, 2])][times]
    apart = np.abs(times[:, None] - times)[..., None]
    covariance = np.sum(rows[:, None] * rows * prior * np.exp(-rates * apart), axis=2) + np.eye(12)
    for i in range(12):
        weights = np.linalg.solve(covariance[:i, :i], covariance[:i, i])
        assert found.expected[i] == pytest.approx(x[times[i]] + weights @ (y - x[times])[:i])
        variance = found.spread[i] ** 2 / found.scale[i] / found.noise[i]
        assert variance == pytest.approx(covariance[i, i] - weights @ covariance[:i, i])


@every_pair
def test_cutting_a_record_short_changes_no_earlier_row(delays, noise):
    sensor, record = sensor_with(delays, noise, stderr=0.05, timing=0.3), simulated(90)
    u, y = record.u.copy(), record.y.copy()
    u[[0, 1, 19, 20, 21, 22, 23, 40]], u[60:75], u[50] = np.nan, 0.3, 20
    y[8], y[14:] = 50, y[14:] + 19
    whole = sensor.nowcast(record := replace(record, u=u, y=y))
    assert len(set(whole.status)) == 5
    for s in (0, 1, 2, 17, 18, 21, 29, 31, 33, 50, 65, 72, 88):
        later = np.where(np.arange(90) > s, np.where(np.arange(90) % 7, 99, np.nan), u)
        changed = replace(record, u=later, y=np.where(record.times >= s, -1e6, y))
        count = sum(record.times <= s)
        for other in map(sensor.nowcast, (changed, record.between(0, s + 1))):
            for name, end in {
                "value": s + 1,
                "std": s + 1,
                "expected": count,
                "spread": count,
            }.items():
                assert_allclose(getattr(other, name)[:end], getattr(whole, name)[:end], atol=1e-6)
            assert_array_equal(other.status[: s + 1], whole.status[: s + 1])
        assert_array_equal(other.accepted, whole.accepted[:count])


@every_pair
@pytest.mark.parametrize("wild", [30, -9999, 1e300])
@pytest.mark.parametrize("places", [[50], [0], [50, 51, 52]], ids=str)
def test_a_wild_result_is_as_if_it_had_not_come(delays, noise, wild, places):
    sensor, record = sensor_with(delays, noise, stderr=0.05), simulated()
    y = record.y.copy()
    y[places] = wild
    clean, hit = sensor.nowcast(record), sensor.nowcast(replace(record, y=y))
    assert list(np.flatnonzero(~hit.accepted)) == places
    assert_allclose(hit.value, clean.value, atol=2 * noise.std)
    assert np.isfinite([*hit.std, *hit.spread]).all()


def test_a_burst_of_delays_sharpens_the_next_prediction():
    record = simulated(2000, 0.05, stay_probability=0.95)
    chain = Markov(np.ones(3) / 3, np.array([0, 0, 0.95, 0, 0.05]) + 1e-12)
    nows = [sensor_with(one, Noise(0.05)).nowcast(record) for one in (chain, DELAYS[0])]
    errors = [np.std(now.expected - record.y) for now in nows]
    assert errors[0] < errors[1] / 2


@every_pair
def test_with_no_outputs_it_is_the_simulation(delays, noise):
    sensor, u = sensor_with(delays, noise, stderr=0.05), simulated().u
    now = sensor.nowcast(dl.Record(u))
    assert_allclose(now.value, sensor.predict(u), atol=1e-12)
    assert now.expected.shape == now.spread.shape == now.accepted.shape == (0,)


def test_an_uncertain_theta_widens_the_band_until_the_outputs_have_shown_it():
    record = simulated(600, 0.1)
    sure, unsure = (sensor_with(DELAYS[0], Noise(0.1), stderr) for stderr in (0, 1))
    wrong = replace(unsure, theta=THETA + 0.3).nowcast(record)
    assert wrong.std[3] > 2 * sure.nowcast(record.between(0, 9)).std[3]
    assert np.std((wrong.value - sure.predict(record))[300:]) < 0.05


def test_a_nonlinear_model_is_corrected_too():
    fit = dl.fit(dl.EXAMPLE3.simulate(0).record, dl.EXAMPLE3.model, 2)
    sim = dl.EXAMPLE3.simulate(1)
    now = fit.nowcast(replace(sim.record, y=sim.record.y + 3))
    assert np.median(np.abs(now.value - sim.x - 3)[100:]) < 0.1


def test_the_band_widens_at_the_start_and_in_gaps():
    rng = np.random.default_rng(0)
    u, times = rng.normal([12, 40], [0.6, 1.4], (1000, 2)), np.arange(20, 1000, 10)
    y = SAVED.predict(u)[times - 2] + SAVED.noise_std * rng.normal(size=len(times))
    u[600:630, 0] = np.nan
    std = SAVED.nowcast(dl.Record(u, y, times, gaps=True)).std
    usual = np.median(std[400:600])
    assert min(std[0], std[629]) > 5 * usual
    assert np.median(std[800:]) < 2 * usual


def test_validation_tells_the_plant_from_another_and_both_figures_draw():
    sensor, record = sensor_with(DELAYS[0], Noise(0.1)), simulated(2000, 0.1, seed=3)
    held = sensor.validate(record)
    x = np.convolve(np.convolve(record.u, [0, *THETA]), np.ones(3) / 3)
    assert_allclose(held.simulated, x[record.times[held.outputs]], atol=1e-12)
    assert held.explained == pytest.approx(held.ceiling, abs=0.05)
    assert sensor.validate(replace(record, y=-record.y)).explained < 0
    with pytest.raises(ValueError, match="only 0 of 0 outputs"):
        sensor.validate(dl.Record(record.u))
    axes = (figure := Figure()).subplots(3)
    held.plot(axes[:2])
    sensor.nowcast(record).plot(axes[2])
    figure.draw_without_rendering()
    assert all(ax.lines for ax in axes)
