"""A model of its own for each input, against a sum of SciPy's filters."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import delaylib as dl


def respond(u, b, f, dead_time):
    return signal.lfilter(np.append(np.zeros(dead_time), b), f, u)


MODEL = dl.PerInput(dl.OutputError(1, 1, dead_time=2), None, dl.FIR(3, dead_time=9))
THETA = np.array([0.6, -0.7, 0.5, -1.0, 0.25])
NAMES = ("steam", "ambient", "feed")
FRESH = np.random.default_rng(1).normal(size=(80, 3)) * (np.arange(80) > 0)[:, None]


def by_hand(theta, u):
    return respond(u[:, 0], theta[:1], [1, theta[1]], 2) + respond(u[:, 2], theta[2:], [1], 9)


@pytest.fixture(scope="module")
def simulation():
    return dl.simulate(MODEL, THETA, length=1200, period=3, max_delay=2, noise_std=0.05, seed=0)


@pytest.fixture(scope="module")
def fitted(simulation):
    labels = {"input_names": NAMES, "output_name": "purity", "sample_time": 30.0}
    return dl.fit(replace(simulation.record, y=simulation.record.y + 4, **labels), MODEL, 2)


def test_per_input_is_simulated_as_a_sum_of_filters(simulation):
    assert simulation.record.u.shape == (1200, 3)
    assert_allclose(simulation.x, by_hand(THETA, simulation.record.u), atol=1e-12)


@pytest.mark.parametrize("step", [dl.EM(), dl.EMD(directions=4)], ids=repr)
def test_the_papers_loop_learns_a_per_input_model(simulation, step):
    record = simulation.record
    trace = dl.iterate(record, MODEL, step, 2, 0.05, theta0=0.8 * THETA, iterations=30)
    assert_allclose(trace.thetas[-1], THETA, atol=0.02)
    x = np.append([0, 0], by_hand(trace.thetas[-1], record.u))
    densities = stats.norm.pdf(record.y[:, None], x[record.times[:, None] + [2, 1, 0]], 0.05)
    assert_allclose(trace.posterior, densities / densities.sum(axis=1, keepdims=True), atol=1e-8)


def test_fit_keeps_a_given_per_input_model(fitted):
    assert fitted.model == MODEL
    assert (np.abs(fitted.theta - THETA) < 4 * fitted.stderr).all()
    assert fitted.stderr.max() < 0.01
    assert fitted.offset == pytest.approx(4, abs=0.02)
    assert_allclose(fitted.gains, [2, 0, -0.25], atol=0.03)
    assert_allclose(fitted.dead_times, [2, np.nan, 9])
    assert_allclose(fitted.time_constants, [-1 / np.log(0.7), np.nan, 1.5 / 1.75], rtol=0.03)
    assert "ambient: no effect that can be seen" in fitted.summary()


def test_predict_carries_each_dead_time(fitted):
    assert_allclose(fitted.predict(FRESH), fitted.offset + by_hand(fitted.theta, FRESH))


def test_the_scipy_export_carries_each_dead_time(fitted):
    system = fitted.to_scipy()
    assert system.dt == 30
    assert_allclose(signal.dlsim(system, FRESH)[1][:, 0], by_hand(fitted.theta, FRESH), atol=1e-12)


def test_the_control_export_carries_each_dead_time_and_name(fitted):
    control = pytest.importorskip("control")
    system = fitted.to_control()
    assert (tuple(system.input_labels), system.output_labels, system.dt) == (NAMES, ["purity"], 30)
    x = control.forced_response(system, inputs=FRESH.T).outputs
    assert_allclose(np.ravel(x), by_hand(fitted.theta, FRESH), atol=1e-12)


@pytest.mark.parametrize("models", [(), (None, None), (dl.FIR,), (dl.FIR(2), "idle")], ids=repr)
def test_per_input_needs_linear_models(models):
    with pytest.raises(ValueError, match="PerInput"):
        dl.PerInput(*models)
