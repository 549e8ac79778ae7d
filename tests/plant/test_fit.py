from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import scipy.special
import scipy.stats
import shared_data
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import delaylib as dl
from delaylib.compendium import paths
from delaylib.compendium.examples import EXAMPLE1, EXAMPLE2, EXAMPLE3, exponential

SEED = 500  # the benchmarks repeat these on hundreds of others
SKEWED = {"delay_probabilities": [0.7, 0.2, 0.07, 0.03]}


@pytest.mark.parametrize(
    ("change", "options"),
    [({"max_delay": 8}, {}), ({"max_delay": 15}, {}), ({}, SKEWED), ({"length": 320}, {})],
)
def test_hard_regimes(change, options):
    example = replace(EXAMPLE1, **change)
    fit = dl.fit(example.simulate(SEED, **options).record, example.model, example.max_delay)
    assert fit.converged
    assert example.error(fit.theta) < 0.1


@pytest.mark.parametrize("example", [EXAMPLE1, EXAMPLE2])
def test_order_and_delay_range_are_found(example):
    fit = dl.fit(example.simulate(SEED).record)
    assert (fit.model, len(fit.delay_probabilities)) == (example.model, example.max_delay + 1)
    assert fit.comparisons[0].model == example.model
    assert len({one.model for one in fit.comparisons}) > 4


def test_the_estimate_maximises_the_likelihood_and_stderr_is_its_curvature():
    record = replace(EXAMPLE1, noise_std=0.4).simulate(0).record
    fit = dl.fit(record, dl.FIR(6), 3)
    lags = scipy.linalg.toeplitz(np.append(np.zeros(4), record.u), np.zeros(6))
    phi = lags[record.times[:, None] + 3 - np.arange(4)]

    def likelihood(v):
        density = scipy.stats.norm.logpdf(record.y[:, None], phi @ v[:6] + v[6], v[7])
        return scipy.special.logsumexp(density, axis=1, b=[*v[8:], 1 - v[8:].sum()]).sum()

    top = np.array([*fit.theta, fit.offset, fit.noise_std, *fit.delay_probabilities[:3]])
    assert likelihood(top) == pytest.approx(fit.log_likelihood, abs=1e-6)

    def gradient(v):
        return np.array([likelihood(v + h) - likelihood(v - h) for h in 1e-4 * np.eye(11)]) / 2e-4

    hessian = np.array([gradient(top + h) - gradient(top - h) for h in 1e-4 * np.eye(11)]) / 2e-4
    assert np.abs(np.linalg.solve(hessian, gradient(top))).max() < 1e-4
    expected = np.sqrt(np.linalg.inv(-hessian).diagonal()[:6] * 200 / 193)
    assert_allclose(fit.stderr, expected, rtol=5e-3)


@pytest.mark.parametrize("model", [dl.FIR(6), dl.FIR(9), None], ids=repr)
@pytest.mark.parametrize("chances", [[0, 0, 1, 0, 0], [0, 0, 0.5, 0.3, 0.2]])
def test_a_constant_delay_counts_as_dead_time(model, chances):
    sim = replace(EXAMPLE1, max_delay=4).simulate(0, delay_probabilities=chances)
    fit = dl.fit(sim.record, model, 4)
    assert np.mean(fit.delays == sim.delays - 2) > 0.8
    assert_allclose(fit.predict(sim.record.u)[20:], sim.x[18:-2], atol=0.15)


@pytest.mark.parametrize("late", [0, 2])
def test_a_nonlinear_model(late):
    sim = replace(EXAMPLE3, model=replace(EXAMPLE3.model, dead_time=late)).simulate(0)
    fit = dl.fit(replace(sim.record, y=sim.record.y + 5), EXAMPLE3.model, 4)
    assert (np.abs(fit.theta - EXAMPLE3.theta) < 4 * fit.stderr).all()
    assert_allclose(fit.predict(sim.record.u)[5:], sim.x[5:] + 5, atol=0.3)
    assert "theta[1]" in fit.summary()
    with pytest.raises(ValueError, match="no transfer function"):
        fit.to_scipy()


def test_a_nonlinear_model_may_have_its_own_offset():
    model = dl.Nonlinear(lambda theta, u: exponential(theta, u) + theta[2], [0, 0, 0], memory=2)
    fit = dl.fit(dl.simulate(model, [0.2, 0.4, 3], 600, 3, 2).record, model, 2)
    assert_allclose([*fit.theta, fit.offset], [0.2, 0.4, 3, 0], atol=0.04)


@pytest.mark.parametrize("lead_in", [0, 20, 3000])
def test_a_slow_plant_far_from_equilibrium(lead_in):
    model, theta = dl.OutputError(1, 1, dead_time=2), [0.1, -0.98]
    u = np.append(np.full(400, 30.0), np.random.default_rng(0).normal(size=lead_in + 1500))
    whole = dl.simulate(model, theta, u=u, period=5, max_delay=2, noise_std=0.03).record
    kept = whole.times >= 400 + lead_in
    fit = dl.fit(dl.Record(u[400:], whole.y[kept], whole.times[kept] - 400), model, 2)
    assert (np.abs(fit.theta - theta) < 4 * fit.stderr).all()
    assert (fit.stderr < 0.002).all()


@given(
    st.integers(1, 3), st.integers(0, 2), st.integers(0, 3), st.integers(1, 2), st.integers(0, 99)
)
def test_output_error_is_lfilter_and_its_jacobian_is_its_slope(
    taps, poles, dead_time, inputs, seed
):
    rng, model = np.random.default_rng(seed), dl.OutputError(taps, poles, dead_time)
    u, theta = rng.normal(size=(60, inputs)), rng.uniform(-0.4, 0.4, inputs * (taps + poles))
    parts = [
        scipy.signal.lfilter([*[0] * dead_time, *row[:taps]], [1, *row[taps:]], column)
        for row, column in zip(theta.reshape(inputs, -1), u.T, strict=True)
    ]
    assert_allclose(dl.simulate(model, theta, u=u).x, sum(parts), atol=1e-12)
    response = model.bind(u, np.arange(7, 60, 2))
    slopes = [
        response.predict(theta + h) - response.predict(theta - h) for h in 1e-6 * np.eye(len(theta))
    ]
    assert_allclose(response.jacobian(theta), np.transpose(slopes) / 2e-6, atol=1e-5)


def test_a_long_response_on_a_coloured_input_matches_least_squares():
    rng = np.random.default_rng(0)
    u = scipy.signal.lfilter([1], [1, -0.95], rng.normal(size=(3000, 2)) * [1, 1e3], axis=0)
    theta = rng.normal(size=(2, 150)) / [[10], [1e4]]
    record = dl.simulate(dl.FIR(150), theta.ravel(), u=u).record
    lags = [scipy.linalg.toeplitz(np.append(0, column[:-1]), np.zeros(150)) for column in u.T]
    design = np.column_stack([*lags, np.ones(3000)])
    expected, squares, *_ = np.linalg.lstsq(design, record.y)
    errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal() * squares / (3000 - 301))[:-1]
    fit = dl.fit(record, dl.FIR(150), 0)
    assert (np.abs(fit.theta - expected[:-1]) < 0.01 * errors).all()
    assert_allclose(fit.stderr, errors, rtol=1e-2)


def test_a_long_record_is_searched_in_part_and_fitted_whole():
    chances = [0.4, 0.3, 0.2997, 0, 0.0003]
    sim = replace(EXAMPLE1, length=80_000, max_delay=4).simulate(0, delay_probabilities=chances)
    fit = dl.fit(sim.record, dl.FIR(6), 6)
    assert fit.used.all()
    assert EXAMPLE1.error(fit.theta) < 0.004
    assert_allclose(fit.delay_probabilities[:5], np.bincount(sim.delays) / 20_000, atol=0.006)


@pytest.mark.parametrize(("arguments", "start"), [((dl.FIR(6), 3), 47_000), ((), 9000)])
def test_a_brief_test_within_a_long_quiet_record_is_found(arguments, start):
    u = np.zeros(80_000)
    u[start : start + 1200] = np.random.default_rng(0).normal(size=1200)
    fit = dl.fit(replace(EXAMPLE1, length=80_000).simulate(0, u=u).record, *arguments)
    assert fit.model == dl.FIR(6)
    assert EXAMPLE1.error(fit.theta) < 0.05


@settings(max_examples=25)
@given(st.integers(1, 5), st.integers(1, 2), st.integers(0, 4), st.integers(0, 999), st.booleans())
def test_any_fit_is_consistent_with_itself(order, inputs, max_delay, seed, at_rest):
    rng, model = np.random.default_rng(seed), dl.FIR(order)
    theta = rng.choice([-1, 1], order * inputs) * rng.uniform(0.3, 1, order * inputs)
    whole = dl.simulate(model, theta, 900, 1, max_delay, seed=rng).record
    kept = np.sort(rng.choice(900, 250, replace=False))
    fit = dl.fit(dl.Record(whole.u, whole.y[kept], kept, at_rest), model, max_delay)
    assert fit.converged
    assert (np.abs(fit.theta - theta) < 5 * fit.stderr).all()
    assert fit.posterior.shape == (250, max_delay + 1)
    assert_allclose(fit.posterior.sum(axis=1), 1)
    assert_array_equal(fit.delays, fit.posterior.argmax(axis=1))


@pytest.mark.parametrize("seed", range(3))
def test_steps_into_a_lag_are_not_explained_by_spare_taps(seed):
    model, u = dl.OutputError(1, 1, 3), np.random.default_rng(seed).choice([-1, 1], 60).repeat(20)
    sim = dl.simulate(model, [0.1, -0.9], None, 7, 4, 0.02, seed, u=u)
    assert dl.fit(sim.record).model == model


@pytest.mark.parametrize(("max_delay", "length"), [(15, 2000), (30, 8000)])
def test_a_short_response_is_found_under_wide_jitter(max_delay, length):
    fit = dl.fit(replace(EXAMPLE1, max_delay=max_delay, length=length).simulate(3).record)
    assert (fit.model, len(fit.delay_probabilities)) == (dl.FIR(6), max_delay + 1)


def test_a_handful_of_outputs_buys_no_elaborate_model():
    fit = dl.fit(replace(EXAMPLE1, length=60).simulate(0).record, dl.FIR(2), 8)
    assert fit.noise_std > 0.3


@pytest.mark.parametrize("seed", range(2))
def test_an_integrator_is_named_or_fitted_as_very_slow(seed):
    u, noise = np.random.default_rng(seed).normal(size=(2, 600))
    try:
        fit = dl.fit(dl.Record(u, (np.cumsum(u) + noise / 2)[::4], np.arange(0, 600, 4)))
    except ValueError as error:
        assert "never settles" in str(error)
    else:
        assert_allclose(fit.theta, [1, -1], atol=0.03)


def test_an_output_that_owes_nothing_to_the_input_is_refused():
    u, y = np.random.default_rng(0).normal(size=(2, 800))
    with pytest.raises(ValueError, match="no response was found"):
        dl.fit(dl.Record(u, y[::4], np.arange(0, 800, 4)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"record": []}, "pass a Record"),
        ({"record": [dl.Record([1, 2], [1], [0]), dl.Record([[1, 2]], [1], [0])]}, "differ"),
        ({"model": dl.FIR}, "model is"),
        ({"model": dl.FIR(10**9)}, "limit"),
        ({"max_delay": 10**9}, "limit"),
        ({"max_delay": 1.5}, "max_delay is 1.5"),
        ({"delays": "bursty"}, "one of auto, uniform, learned, markov"),
        ({"noise": 0.1}, "noise is 0.1"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        dl.fit(
            **{"record": EXAMPLE1.simulate(0).record, "model": dl.FIR(6), "max_delay": 3} | change
        )


def test_series_m():
    _, lead, sales = np.diff(
        np.loadtxt(paths.input_file("series_m.csv"), delimiter=",", skiprows=1).T
    )
    fit = dl.fit(dl.Record(lead, sales, np.arange(149)))
    assert fit.model == dl.OutputError(1, 1, dead_time=3)
    assert_allclose(fit.theta, [4.7, -0.72], rtol=0.02)


def test_gas_furnace_gain():
    u, y = shared_data.load("gas-furnace.csv", delimiter=",").T
    fit = dl.fit(dl.Record(u, y, np.arange(296)), dl.OutputError(3, 1, dead_time=3), 0)
    assert fit.theta[:3].sum() / (1 + fit.theta[3]) == pytest.approx(-3.2, rel=0.1)
