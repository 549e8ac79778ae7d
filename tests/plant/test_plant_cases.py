"""What a process engineer brings, numbered on from the field cases. SciPy makes the plants."""

import numpy as np
import pytest
import shared_data
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import erf

import delaylib as dl
from delaylib.compendium.examples import EXAMPLE1

RUN_IN = 300  # samples cut from the front, so that a record starts in mid-operation
NO_EFFECT = "no effect that can be seen"


def white(rng, length):
    return rng.normal(size=length)


def steps(rng, length):
    return rng.normal(size=length).repeat(rng.integers(3, 40, length))[:length]


def coloured(rng, length, pole=0.9):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=length))


def respond(u, b, a=1, dead_time=1):
    return lfilter(np.append(np.zeros(dead_time), b), a, u)


def lag(u, gain, time_constant, dead_time=1):
    pole = np.exp(-1 / time_constant)
    return respond(u, gain * (1 - pole), [1, -pole], dead_time)


def measured(rng, u, x, period, noise=0.05, max_delay=0, **options):
    """The record after the run-in, with `noise` in spreads of x."""
    times = np.arange(RUN_IN + period - 1, len(x), period)
    y = x[times - rng.integers(0, max_delay + 1, len(times))]
    y = y + noise * x[RUN_IN:].std() * rng.normal(size=len(times))
    return dl.Record(u[RUN_IN:], y, times - RUN_IN, **options)


def error(fit, u, x):
    """Of the simulation from rest, in spreads of x, whatever its level."""
    return np.std(fit.predict(np.append(0, u))[1:] - x) / x.std()


def outcome(allowed, *arguments):
    """The fit; or None, for a refusal with the `allowed` words. Any other error is raised."""
    try:
        return dl.fit(*arguments)
    except ValueError as refusal:
        if allowed not in str(refusal):
            raise


def words(text):
    return " ".join(text.split())


def assert_opens_with(fit, finding):
    summary = words(fit.summary())
    assert summary.startswith("Warning")
    assert words(fit.findings[finding]) in summary


@pytest.mark.parametrize(("seed", "level", "size"), [(0, 0, 1), (1, 40, -1)])
@pytest.mark.parametrize(
    ("before", "after", "period"), [(20, 80, 1), (10, 30, 1), (50, 250, 10), (1, 99, 1)]
)
def test_21_one_step(before, after, period, seed, level, size):
    u = np.repeat([0.0, size], [before, after])
    y = lag(u, 2, 10, dead_time=2) + 0.02 * white(np.random.default_rng([21, seed]), len(u))
    times = np.arange(0, len(u), period)
    fit = dl.fit(dl.Record(level + u, 3 * level + y[times], times))
    assert fit.gains[0] == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(("signal", "period"), [(white, 1), (steps, 4), (coloured, 3)])
@pytest.mark.parametrize("dead_times", [(3, 46), (1, 70)])
def test_22_inputs_with_their_own_dead_times(dead_times, signal, period):
    rng = np.random.default_rng([22, *dead_times, period])
    gains, time_constants = (2, -1.5), (5, 12)
    u = np.column_stack([signal(rng, RUN_IN + 500 * period) for _ in gains])
    x = sum(map(lag, u.T, gains, time_constants, dead_times, strict=False))
    fit = dl.fit(measured(rng, u, x, period))
    assert_allclose(fit.dead_times, dead_times, atol=0.75)
    assert_allclose(fit.gains, gains, rtol=0.05)
    assert_allclose(fit.time_constants, time_constants, rtol=0.15)
    assert fit.delay_law == "none"


def six_inputs(signal, acting):
    """A record, and its gains."""
    rng, gains = np.random.default_rng([23, *acting]), np.zeros(6)
    gains[list(acting)] = 2, -1.5
    u = np.column_stack([signal(rng, RUN_IN + 1200) for _ in gains])
    x = sum(map(lag, u.T, gains, (4, 6, 8, 10, 5, 7), strict=False))
    return measured(rng, u, x, 3, input_names=tuple(f"valve_{k}" for k in "abcdef")), gains


SIX_INPUTS = [(white, (0, 1)), (coloured, (1, 4)), (steps, (5, 2))]


@pytest.mark.parametrize(("signal", "acting"), SIX_INPUTS)
def test_23_idle_inputs_are_named(signal, acting):
    record, gains = six_inputs(signal, acting)
    fit = dl.fit(record)
    assert_allclose(fit.gains, gains, rtol=0.05)
    idle = list(gains == 0)
    assert [block is None for block in fit.model.blocks(6)] == idle
    lines = [line for line in fit.summary().splitlines() if NO_EFFECT in line]
    assert [any(name in line for line in lines) for name in record.input_names] == idle


@pytest.mark.parametrize(("signal", "acting"), SIX_INPUTS)
def test_23_a_given_model_keeps_its_shape(signal, acting):
    record, gains = six_inputs(signal, acting)
    fit = dl.fit(record, dl.OutputError(1, 1))
    assert fit.theta.shape == fit.stderr.shape == (12,)
    assert_allclose(fit.gains[gains != 0], gains[gains != 0], rtol=0.05)


def heaters(seed, start):
    """The room is at 21 °C, and both heaters were off before the record."""
    rng = np.random.default_rng([24, seed])
    levels = rng.uniform(0, 100, (10, 2))
    if start == "off":
        levels[0] = 0
    u = levels.repeat(20, axis=0)
    x = lag(lag(u[:, 0], 0.35, 30), 1, 8, 0) + lag(lag(u[:, 1], 0.10, 40), 1, 15, 0)
    return dl.Record(u, 21 + x + 0.02 * white(rng, 200), np.arange(200), start == "said at rest")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("start", ["off", "on", "said at rest"])
def test_24_two_slow_heaters(start, seed):
    assert_allclose(dl.fit(heaters(seed, start)).gains, [0.35, 0.10], rtol=0.15)


def well(seed, time_constant, fall):
    """Ten years of daily rain, and a fortnightly level that falls by `fall` of its spreads."""
    rng, days = np.random.default_rng([25, seed]), RUN_IN + 3650
    rain = rng.exponential(5, days) * (rng.random(days) < 0.45)
    record = measured(rng, rain, lag(rain, 0.5, time_constant), 14, noise=0.2)
    trend = fall * record.y.std() * record.times / 3650
    return dl.Record(record.u, 12 + record.y - trend, record.times)


@pytest.mark.parametrize(("seed", "time_constant", "fall"), [(0, 30, 2), (1, 60, 5), (2, 45, 15)])
def test_25_a_steady_fall(seed, time_constant, fall):
    plain, falling = (dl.fit(well(seed, time_constant, size)) for size in (0, fall))
    assert plain.gains[0] > 0
    assert falling.gains[0] == pytest.approx(plain.gains[0], rel=0.2)


@pytest.mark.parametrize("period", [1, 5])
@pytest.mark.parametrize("signal", [white, steps])
def test_26_a_level_that_integrates(signal, period):
    rng = np.random.default_rng([26, period])
    u, fresh = signal(rng, RUN_IN + 1000), signal(rng, 500)
    x, truth = (respond(flow, 0.1, [1, -1], dead_time=2) for flow in (u, fresh))
    fit = outcome("integrator", measured(rng, u, x, period, noise=0.02))
    assert not fit or error(fit, fresh, truth) < 0.2


@pytest.mark.parametrize(
    ("signal", "time_constant", "walk"),
    [(white, 60, 0), (steps, 150, 0), (coloured, 100, 0), (steps, 10, 0.1)],
)
def test_26_a_stable_plant_is_no_integrator(signal, time_constant, walk):
    rng = np.random.default_rng([26, time_constant])
    u = signal(rng, RUN_IN + 1500)
    x = lag(u, 2, time_constant)
    fit = dl.fit(measured(rng, u, x + walk * x.std() * white(rng, len(u)).cumsum(), 5))
    assert abs(fit.gains[0] - 2) < 3 * fit.gain_stderr[0] < 2


def loop(seed, period, moves):
    """A lag of gain 2 under PI control, and its set point, whose steps have the size `moves`."""
    rng, length = np.random.default_rng([27, seed]), RUN_IN + 2000
    setpoint = moves * white(rng, length).repeat(50)[:length]
    disturbance = 0.5 * coloured(rng, length, 0.95) + 0.05 * white(rng, length)
    # u = C (r − y) and y = G u + d, so u = C (r − d) / (1 + C G).
    pole = np.exp(-1 / 10)
    b, a, pi, integral = [0, 0, 2 * (1 - pole)], [1, -pole], [0.55, -0.5], [1, -1]
    closed = np.append(np.convolve(a, integral), 0) + np.convolve(b, pi)
    u = lfilter(np.convolve(pi, a), closed, setpoint - disturbance)
    return measured(rng, u, lfilter(b, a, u) + disturbance, period, noise=0), setpoint[RUN_IN:]


def test_27_a_control_loop_with_its_set_point():
    misses = []
    for seed, period in enumerate((1, 1, 4, 5)):
        record, setpoint = loop(seed, period, moves=1)
        fit = dl.fit(record, setpoints=setpoint)
        assert fit.gain_stderr[0] < 0.5  # an endless interval would hold 2 as well
        misses.append(abs(fit.gains[0] - 2) / fit.gain_stderr[0])
    # An honest 95% interval misses now and then, but not by far.
    assert sorted(misses)[-2] < 1.96
    assert max(misses) < 3


@pytest.mark.parametrize("period", [1, 4])
@pytest.mark.parametrize("moves", [0, 0.3])
def test_27_a_control_loop_without_it(moves, period):
    fit = dl.fit(loop(period, period, moves)[0])
    assert fit.dead_times[0] == 0  # the controller's inverse
    assert "feedback" in fit.findings or moves
    assert "feedback" in fit.summary().split("Delays")[0]


def bent(kind, signal, period):
    """A record, the gain of the best linear model, and the response of its linear part."""
    rng = np.random.default_rng([28, period])
    u = signal(rng, RUN_IN + 400 * period)
    x = lag(u, 2, 6, dead_time=2)
    if kind == "square":
        return measured(rng, u, x + 0.1 * x**2 / x.std(), period, noise=0.02), 2, x
    if kind == "valve":  # Bussgang's theorem: the gain falls to the share of time unsaturated
        clipped = lag(u.clip(-1.3, 1.3), 2, 6, dead_time=2)
        return measured(rng, u, clipped, period, noise=0.02), 2 * erf(1.3 / np.sqrt(2)), x
    record, division = measured(rng, u, x, period, noise=0.02), 0.4 * x.std()
    return dl.Record(record.u, division * np.round(record.y / division), record.times), 2, x


@pytest.mark.parametrize(("signal", "period"), [(white, 2), (steps, 5), (coloured, 3)])
@pytest.mark.parametrize("kind", ["square", "valve", "sensor"])
def test_28_misfit_is_neither_jitter_nor_outliers(kind, signal, period):
    record, gain, x = bent(kind, signal, period)
    fit = dl.fit(record)
    assert (fit.delay_law, len(fit.outliers)) == ("none", 0)
    assert "outlier" not in fit.noise_law
    assert abs(fit.gains[0] - gain) < 3 * fit.gain_stderr[0]
    if kind != "sensor":
        assert fit.findings
        assert_opens_with(fit, next(iter(fit.findings)))
        _, naive = np.polyfit(x[RUN_IN + record.times] / 2, record.y, 1, cov=True)
        assert fit.gain_stderr[0] > np.sqrt(naive[0, 0])


@pytest.mark.parametrize(("signal", "period"), [(white, 1), (steps, 5), (coloured, 3)])
def test_29_a_gain_that_rises(signal, period):
    rng = np.random.default_rng([29, period])
    u = signal(rng, RUN_IN + 400 * period)
    gain = np.where(np.arange(len(u)) < RUN_IN + 200 * period, 2, 3)
    assert_opens_with(dl.fit(measured(rng, u, gain * lag(u, 1, 6), period)), "changing")


@pytest.mark.parametrize(("signal", "period"), [(white, 1), (steps, 5), (coloured, 3)])
def test_29_residuals_that_alternate(signal, period):
    rng = np.random.default_rng([29, period])
    u = signal(rng, RUN_IN + 400 * period)
    clean = measured(rng, u, lag(u, 2, 6), period, noise=0)
    y = clean.y + 0.2 * clean.y.std() * coloured(rng, 400, pole=-0.8)
    assert_opens_with(dl.fit(dl.Record(clean.u, y, clean.times)), "correlated")


@pytest.mark.parametrize("max_delay", [3, 8])
@pytest.mark.parametrize("outputs", [40, 80, 200])
def test_30_pure_noise(outputs, max_delay):
    rng = np.random.default_rng([30, outputs, max_delay])
    times = np.arange(3, 4 * outputs, 4)
    record = dl.Record(white(rng, 4 * outputs), white(rng, outputs), times)
    fit = dl.fit(record, dl.FIR(6), max_delay)
    assert "chance" in fit.findings
    assert (np.abs(fit.theta) < 3 * fit.stderr).all()


@pytest.mark.parametrize("arguments", [(EXAMPLE1.model, 4), (EXAMPLE1.model, 6), ()], ids=repr)
@pytest.mark.parametrize("seed", [70_031, 70_070, 70_083])
def test_31_a_near_tie_with_more_room(seed, arguments):
    """Records on which a second maximum is known to be within a factor e² of the first."""
    rng = np.random.default_rng([seed, 1])
    record = EXAMPLE1.simulate(seed, u=white(rng, 800).repeat(5)[:800]).record
    try:
        fit = dl.fit(record, *arguments)
    except dl.AmbiguousError as refusal:
        assert not arguments or min(EXAMPLE1.error(refusal.thetas)) < 0.15
        return
    fresh = white(rng, 1000)
    if error(fit, fresh, respond(fresh, EXAMPLE1.theta)) > 0.15:
        assert "nearly as well" in words(fit.summary())
        assert fit.stderr.max() > 0.1
        if fit.model == EXAMPLE1.model:
            assert (np.abs(fit.theta - EXAMPLE1.theta) < 3 * fit.stderr).all()


def ringing(u, cycle, radius):
    """A gain of 1."""
    a = np.array([1, -2 * radius * np.cos(2 * np.pi / cycle), radius**2])
    return respond(u, a.sum(), a, dead_time=2)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("cycle", "radius"), [(12, 0.9), (25, 0.95)])
def test_32_a_ringing_plant_under_sparse_pulses(cycle, radius, seed):
    rng, length = np.random.default_rng([32, cycle, seed]), RUN_IN + 1500
    u = rng.uniform(0.5, 2, length) * (rng.random(length) < 0.03)
    fit = dl.fit(measured(rng, u, ringing(u, cycle, radius), 5, max_delay=6))
    assert abs(fit.gains[0] - 1) < min(0.1, 4 * fit.gain_stderr[0])
    fresh = white(rng, 1000)
    assert error(fit, fresh, ringing(fresh, cycle, radius)) < 0.15


@pytest.mark.parametrize(
    ("b", "a", "order", "max_delay"),
    [(EXAMPLE1.theta, 1, 4, 1), (EXAMPLE1.theta, 1, 3, 2), ([0.5], [1, -0.75], 4, 1)],
)
def test_33_one_suggestion_that_works(b, a, order, max_delay):
    rng = np.random.default_rng([33, order, max_delay])
    u, fresh = white(rng, RUN_IN + 1200), white(rng, 1000)
    record = measured(rng, u, respond(u, b, a), 4, max_delay=3)
    cramped = dl.fit(record, dl.FIR(order), max_delay)
    (advice,) = cramped.advice
    model, wider = cramped.suggestion
    assert repr(model) in advice
    assert f"max_delay={wider}" in advice
    followed = dl.fit(record, model, wider)
    assert (followed.advice, followed.suggestion) == ((), None)
    assert error(followed, fresh, respond(fresh, b, a)) < 0.1


@pytest.mark.parametrize("seed", range(2))
def test_white_noise_on_a_drift_is_no_jitter(seed):
    rng = np.random.default_rng([34, seed])
    u = coloured(rng, RUN_IN + 1200)
    x = lag(u, 2, 8)
    assert dl.fit(measured(rng, u, x + 0.03 * white(rng, len(u)).cumsum(), 2)).delay_law == "none"


def test_a_real_step_test_with_a_coarse_thermometer():
    _, power, temperature = shared_data.load("plants/heater-step.csv", delimiter=",").T
    fit = dl.fit(dl.Record(power, temperature, np.arange(len(power))))
    assert fit.gains[0] == pytest.approx(0.696, rel=0.03)
    assert (fit.delay_law, len(fit.outliers)) == ("none", 0)


def test_a_long_record_that_begins_far_from_rest():
    rng = np.random.default_rng(35)
    u = white(rng, 60).repeat(200)
    fit = dl.fit(measured(rng, u, lag(u, 2, 300, dead_time=40), 1))
    assert (fit.noise_law, fit.findings) == ("gaussian", {})


def test_a_logger_that_is_off_every_night():
    rng = np.random.default_rng(36)
    u = coloured(rng, RUN_IN + 4000)
    record = measured(rng, u, lag(u, 2, 30, dead_time=5), 4)
    u = np.where(np.arange(4000) % 80 > 55, np.nan, record.u)
    fit = dl.fit(dl.Record(u, record.y, record.times, gaps=True), max_delay=0)
    assert (fit.noise_law, fit.gains[0]) == ("gaussian", pytest.approx(2, rel=0.03))


def test_inputs_that_jitter_hides_one_by_one_are_found_together():
    inputs, outputs, seed = 8, 1000, 4
    taps = np.random.default_rng(seed).normal(size=(inputs, 5))
    fit = dl.fit(dl.simulate(dl.FIR(5), taps.ravel(), 4 * outputs, 4, 3, seed=seed).record)
    assert_allclose(fit.gains, taps.sum(axis=1), atol=0.05)
    assert fit.noise_std == pytest.approx(0.1, rel=0.1)
