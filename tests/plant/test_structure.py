"""Blocks, their evidence and `PerInput`, each against something written another way."""

import importlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal, stats

import delaylib as dl
from delaylib.multirate.grid import Joined
from delaylib.plant.regression.blocks import Block, Kernel, denominator, shape_of, smooth_basis
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.evidence import OFFSET, Regression


def respond(u, b, f, dead_time):
    return signal.lfilter(np.append(np.zeros(dead_time), b), f, u)


# The evidence

BLOCKS = [
    (Block(0, 2, shape=shape_of(0.7)),),
    (Block(0, 5, shape=shape_of(0.9)),),
    (Block(0, 1, 2, shape_of(0.6 + 0.3j, 0.6 - 0.3j)),),
    (Block(0, 2, 6),),
    (Block(0, 1, 20, kernel=Kernel(4.0, 2.0, 0.5)),),
    (Block(0, 2, shape=shape_of(0.7)), Block(1, 4, 2)),
]


def regression(correlation, glitches=()):
    rng = np.random.default_rng(0)
    u, times = rng.normal(size=(300, 2)), np.arange(30, 300, 3)
    x = respond(u[:, 0], [1], [1, -0.7], 2) + respond(u[:, 1], [0.5, 0.3], [1], 4)
    record = dl.Record(u, 5 + x[times] + rng.normal(0, 0.4, len(times)), times)
    data = Data.of(Joined.of((record,), 64), 100)
    trust = 1.0 - np.isin(np.arange(len(times)), glitches)
    return Regression(data, data.times, trust, correlation, 0.4)


def dense_cost(rest, blocks):
    """−2 log N(y; centre, s·C) at the likeliest scale s, plus the charge for each block."""
    data, kept, r = rest.data, np.flatnonzero(rest.trust), rest.correlation
    y = (data.grid().y - np.median(data.grid().y))[kept]
    noise = rest.std**2 / (1 - r**2) * r ** np.abs(kept[:, None] - kept)
    background = noise + (OFFSET * data.spread) ** 2
    parts = [rest.scaled(block)[:, kept] for block in blocks]
    covariance = background + sum(part.T @ part for part in parts)
    solved = np.linalg.solve(covariance, y)
    scale = y @ solved / len(y)
    cost = -2 * stats.multivariate_normal.logpdf(y, cov=scale * covariance)
    for block, part in zip(blocks, parts, strict=True):
        x = part.T @ part @ solved  # the posterior mean of this block's response
        cost += block.charge(data, x @ np.linalg.solve(background, x) / scale)
    return cost


@pytest.mark.parametrize("glitches", [(), (0, 17, 18, 60)], ids=["whole", "with glitches"])
@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_the_evidence_is_the_normal_density_of_the_outputs(correlation, glitches):
    rest = regression(correlation, glitches)
    ours = [rest.judge(*blocks).cost - rest.cost() for blocks in BLOCKS]
    dense = [dense_cost(rest, blocks) - dense_cost(rest, ()) for blocks in BLOCKS]
    assert_allclose(ours, dense, atol=1e-3)
    assert np.argmin(ours) == len(BLOCKS) - 1  # the plant's own form


def test_the_evidence_compares_noise_laws_at_the_price_of_one_parameter():
    white, drifting, blocks = regression(0.0), regression(0.8), BLOCKS[-1]
    dense = dense_cost(drifting, blocks) - dense_cost(white, blocks)
    ours = drifting.judge(*blocks).cost - white.judge(*blocks).cost
    assert ours == pytest.approx(dense + np.log(white.count) + 2, abs=1e-3)


# Shapes and kernels

REAL = st.floats(-0.99, 0.99)
RINGING = st.builds(lambda r, a: r * np.exp(1j * a), st.floats(0, 0.99), st.floats(0, np.pi))


@given(st.tuples(REAL) | st.tuples(REAL, REAL) | RINGING.map(lambda p: (p, p.conjugate())))
def test_a_shape_gives_back_its_poles(poles):
    assert_allclose(denominator(shape_of(*poles)), np.poly(poles).real, atol=1e-12)


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=4))
def test_every_shape_is_stable(shape):
    f = denominator(tuple(shape))
    assert (f[0], len(f)) == (1, len(shape) + 1)
    assert np.abs(np.roots(f)).max() < 1


@given(st.lists(st.floats(-2, 2), min_size=1, max_size=2))
def test_poles_give_back_their_shape(shape):
    assert_allclose(shape_of(*np.roots(denominator(tuple(shape)))), shape, atol=1e-8)


def dc_kernel(taps, decay, width):
    j, k = np.indices((taps, taps))
    kernel = np.exp(-(j + k) / decay - np.abs(j - k) / width)
    return kernel / kernel.trace()


@given(st.integers(1, 80), st.floats(1, 100), st.floats(0.1, 60))
def test_the_smooth_basis_is_a_root_of_the_dc_kernel(taps, decay, width):
    basis = smooth_basis(taps, decay, width, False)
    assert_allclose(basis @ basis.T, dc_kernel(taps, decay, width), atol=1e-12)


def test_a_thinned_basis_is_close_to_it_with_far_fewer_columns():
    basis, kernel = smooth_basis(200, 40.0, 60.0, True), dc_kernel(200, 40.0, 60.0)
    assert basis.shape[1] <= 24
    assert np.linalg.norm(basis @ basis.T - kernel) < 0.05 * np.linalg.norm(kernel)


def test_smooth_taps_beat_free_ones_on_a_short_record_with_a_coloured_input():
    lags, errors = np.arange(30), []
    taps = np.exp(-lags / 6) * np.sin(lags / 3 + 0.3)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        u = signal.lfilter([0.44], [1, -0.9], rng.normal(size=240))
        record = dl.simulate(dl.FIR(30), taps, u=u, period=4, noise_std=0.3, seed=rng).record
        fits = [dl.fit(record, dl.FIR(30, smooth=smooth), 0) for smooth in (True, False)]
        errors.append([np.linalg.norm(fit.theta - taps) / np.linalg.norm(taps) for fit in fits])
    smooth, free = np.transpose(errors)
    assert (smooth < free / 2).all()
    assert smooth.max() < 0.25


# PerInput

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


# What is refused before any search


@pytest.fixture
def no_search(monkeypatch):
    module = importlib.import_module("delaylib.plant.fit")
    monkeypatch.setattr(module, "solve", lambda *_: pytest.fail("the search began"))


def noise_record(length, inputs=1):
    rng = np.random.default_rng(0)
    return dl.Record(rng.normal(size=(length, inputs)), rng.normal(size=length), np.arange(length))


def test_a_sound_request_does_reach_the_search(no_search):
    with pytest.raises(pytest.fail.Exception, match="the search began"):
        dl.fit(noise_record(100), dl.FIR(3), 2)


@pytest.mark.parametrize(
    ("shape", "model", "options", "message"),
    [
        ((100, 1), dl.FIR(3), {"max_delay": 1001}, "the delays up to max_delay"),
        ((100, 2), dl.FIR(3, dead_time=500_000), {}, "the model's lags"),
        ((100, 2), dl.FIR(1001, smooth=True), {}, "the smooth taps"),
        ((50_000, 1), dl.FIR(3), {"max_delay": 1000}, "outputs × delays come"),
        ((10_000, 1), dl.FIR(3), {"max_delay": 100, "noise": "autocorrelated"}, "delays²"),
        ((50_000, 1), dl.OutputError(2000, 1), {}, "samples × parameters"),
        ((50_000, 2), dl.PerInput(dl.FIR(2001), None), {}, "samples × parameters"),
        ((100, 2), MODEL, {}, "3 entries for 2 input"),
    ],
)
def test_a_model_past_a_limit_is_refused_at_once(no_search, shape, model, options, message):
    with pytest.raises(ValueError, match=message):
        dl.fit(noise_record(*shape), model, **options)


MOVING = np.random.default_rng(5).normal(size=400)


@pytest.mark.parametrize(
    ("records", "setpoints", "message"),
    [
        (1, MOVING[:-1], r"setpoints has shape \(399,\)"),
        (1, MOVING.reshape(400, 1, 1), "setpoints has shape"),
        (1, 3.0, "setpoints has shape"),
        (1, np.append(MOVING[1:], np.nan), "setpoints"),
        (1, np.full(400, 7.0), "set point is constant"),
        (1, np.zeros(400), "set point is constant"),
        (1, MOVING, "no input follows"),
        (2, [MOVING], "one for each record"),
        (2, MOVING, "one for each record"),
        (2, [MOVING, np.column_stack([MOVING, MOVING[::-1]])], "differ in their columns"),
    ],
)
def test_bad_setpoints_are_refused_at_once(no_search, records, setpoints, message):
    record = noise_record(400)
    with pytest.raises(ValueError, match=message):
        dl.fit(record if records == 1 else [record] * records, setpoints=setpoints)


def test_a_long_smooth_response_is_the_posterior_mean_under_its_kernel():
    rng, lags = np.random.default_rng(0), np.arange(220)
    taps = np.exp(-lags / 60) * signal.lfilter([1], [1, -0.8], rng.normal(size=220))
    record = dl.simulate(dl.FIR(220), taps, 2400, 2, 0, noise_std=1).record
    fit = dl.fit(record, dl.FIR(220, smooth=True), 0)
    problem = fit.doubts.outcome.best.problem
    root = problem.terms[0].basis(problem.data)[1] * problem.data.spread
    past = np.append(np.zeros(220), record.u)[219 + record.times[:, None] - lags]
    columns = (past - past.mean(axis=0)) @ root
    gram = columns.T @ columns + fit.noise_std**2 * np.eye(220)
    assert_allclose(fit.theta, root @ np.linalg.solve(gram, record.y @ columns), atol=1e-3)
    plain = dl.fit(record, dl.FIR(220), 0)
    assert np.linalg.norm(fit.theta - taps) < np.linalg.norm(plain.theta - taps)
