"""Results beyond a limit, short gaps in the inputs, and errors that cross a process pool."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, signal, stats

import delaylib as dl

LAG = dl.OutputError(1, 1, dead_time=3)


def plant(kind="coloured", tau=10, std=0.1, period=15, jitter=0, rho=0.0, length=1500, seed=0):
    """A lag of gain 2 and dead time 3: its record, and its true output at every sample."""
    rng, pole = np.random.default_rng(seed), np.exp(-1 / tau)
    u = rng.normal(size=length + 200)
    if kind == "coloured":
        u = signal.lfilter([0.19**0.5], [1, -0.9], u)
    elif kind == "stepped":
        u = u[np.cumsum(rng.random(len(u)) < 0.04)]
    x = 3 + signal.lfilter([0, 0, 0, 2 * (1 - pole)], [1, -pole], u)[200:]
    times = np.arange(20, length, period)
    noise = signal.lfilter([std * (1 - rho**2) ** 0.5], [1, -rho], rng.normal(size=len(times)))
    y = x[times - rng.integers(jitter + 1, size=len(times))] + noise
    return dl.Record(50 + u[200:], y, times), x


def limited(record, low=-np.inf, high=np.inf):
    sides = 1 * (record.y > high) - (record.y < low)
    return replace(record, y=record.y.clip(low, high), censored=sides)


def without(record, rows):
    if isinstance(rows, str):
        rows = np.random.default_rng(1).random(len(record.u)) < 0.2
    u = record.u.copy()
    u[rows] = np.nan
    return replace(record, u=u, gaps=True)


def assert_sound(fit, most):
    assert abs(fit.gains[0] - 2) < 2.5 * fit.gain_stderr[0] < 2.5 * most
    assert not fit.findings
    assert not len(fit.outliers)


@pytest.mark.parametrize(
    ("limits", "model"),
    [
        ({"low": 2.5}, None),
        ({"high": 3.5}, LAG),
        ({"low": np.repeat([2.5, 1.5, 2.0], 33), "high": 5}, LAG),
    ],
)
def test_70_results_beyond_a_limit(limits, model):
    record = limited(plant(std=0.7)[0], **limits)
    fit = dl.fit(record, model, 0)
    assert np.mean(record.censored != 0) > 0.25
    assert_sound(fit, 0.35)
    assert fit.noise_std == pytest.approx(0.7, rel=0.2)


def test_70_the_checks_on_later_outputs_are_fair():
    record = limited(plant(std=0.7, length=30_000)[0], 2.5)
    check = dl.fit(record, LAG, 0).validation
    assert check.explained == pytest.approx(check.ceiling, abs=0.06)
    test = dl.backtest(limited(plant()[0], 2.5), model=LAG, max_delay=0)
    assert max(test.rmse["simulation"], test.rmse["nowcast"]) < 0.13  # the noise is 0.1
    assert test.coverage > 0.85


@pytest.mark.parametrize("jitter", [0, 1])
def test_70_against_a_direct_maximisation(jitter):
    record = limited(plant("white", 0.3, 0.3, 4, jitter)[0], 2.5, 5)
    options = {"delays": "uniform", "noise": "gaussian"}
    fit = dl.fit(record, dl.FIR(2, 3), jitter, **options)
    lags = np.arange(jitter + 1)[:, None, None] + [3, 4]
    inputs = record.u[record.times[:, None] - lags] - 50

    def cost(at):
        law = stats.norm(inputs @ at[:2] + at[2], at[3])
        sides = [record.censored < 0, record.censored > 0]
        each = np.select(sides, [law.cdf(record.y), law.sf(record.y)], law.pdf(record.y))
        return -np.log(each.mean(axis=0)).sum()

    found = optimize.minimize(cost, [1, 0.5, 3, 0.5], bounds=[(-1, 4)] * 3 + [(0.2, 1)], tol=1e-12)
    assert_allclose([*fit.theta, fit.noise_std], found.x[[0, 1, 3]], atol=1e-3)
    assert fit.log_likelihood == pytest.approx(-found.fun, abs=1e-3)
    h = 1e-3 * np.eye(4)
    hessian = [
        [sum(s * t * cost(found.x + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in h]
        for b in h
    ]
    errors = np.sqrt(np.linalg.inv(np.array(hessian) / 4e-6).diagonal())
    assert not fit.findings
    assert_allclose(fit.stderr, errors[:2], rtol=0.02)


def test_70_with_jitter_a_drift_or_outliers():
    jittered = dl.fit(limited(plant(tau=2, jitter=3)[0], 2.5))
    assert_sound(jittered, 0.1)
    assert len(jittered.delay_probabilities) == 4
    drifting = dl.fit(limited(plant(std=0.3, period=5, rho=0.9)[0], 2.5), LAG, 0)
    assert_sound(drifting, 0.2)
    assert drifting.noise_correlation == pytest.approx(0.9, abs=0.08)
    record = plant()[0]
    y, wrong = record.y.copy(), np.flatnonzero(record.y > 4)[::8]
    y[wrong] = 0
    fit = dl.fit(limited(replace(record, y=y), 2.5), LAG, 0)
    assert fit.outliers.tolist() == wrong.tolist()
    assert fit.gains[0] == pytest.approx(2, abs=0.1)


def test_70_a_repeated_limit_is_no_coarse_sensor():
    record = limited(plant(std=0.001, period=40)[0], 3.5)
    assert dl.fit(record, LAG, 0).noise_std == pytest.approx(0.001, rel=0.5)


def test_70_the_nowcast_uses_limits():
    sensor, (record, x) = dl.fit(plant(std=0.3)[0], LAG, 0), plant(std=0.3, seed=1)
    now = sensor.nowcast(limited(record, 2.5))
    assert now.accepted.all()
    assert set(now.status) == {"ok"}
    assert np.mean(abs(now.value - x) < 1.96 * now.std) > 0.85
    assert np.std((now.value - x)[100:]) < 0.15
    check = sensor.validate(limited(record, 2.5))
    assert check.explained == pytest.approx(check.ceiling, abs=0.03)
    # After the level has fallen by 1, nothing but limits says so.
    fallen = limited(replace(record, y=record.y - 1), record.y - 0.5)
    assert np.mean((sensor.nowcast(fallen).value - x)[500:]) < -0.5


def test_70_what_cannot_use_limits_says_so():
    record = plant()[0]
    with pytest.raises(ValueError, match="censored"):
        dl.iterate(limited(record, 2.5), dl.FIR(3), dl.EM(), 0, 0.1)
    with pytest.raises(ValueError, match="only 3 of the 99 outputs are not censored"):
        dl.fit(limited(record, np.sort(record.y)[-3]))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ("fifth", {}),
        (np.s_[1::2], {}),
        (np.arange(1500) % 30 > 24, {}),
        ("fifth", {"kind": "white", "tau": 0.5}),
        ("fifth", {"kind": "stepped", "tau": 0.5}),
        ("fifth", {"kind": "white", "tau": 1, "jitter": 3, "period": 5}),
        ("fifth", {"tau": 2, "std": 0.3, "rho": 0.95}),
    ],
)
def test_71_short_gaps_cost_only_precision(rows, options):
    fit = dl.fit(without(plant(**options)[0], rows))
    assert_sound(fit, 0.07)
    assert fit.used.mean() > 0.95
    assert len(fit.delay_probabilities) == 1 + options.get("jitter", 0)
    assert np.isnan(fit.records[0].u).any()


def test_71_a_white_input_is_not_bridged_by_a_line():
    record = without(plant("white", 3, period=10, length=30_000)[0], np.s_[1::2])
    assert_sound(dl.fit(record, LAG, 0), 0.1)  # a line would halve the gain


def test_71_two_analysers_that_take_turns():
    one, other = (without(plant(seed=k)[0], np.s_[k::2]) for k in (0, 1))
    both = replace(one, u=np.column_stack([one.u, other.u]), y=one.y - other.y, input_names=())
    assert_allclose(dl.fit(both, LAG, 0).gains, [2, -2], atol=0.15)


def test_71_set_points_with_an_input_on_every_second_row():
    record = plant()[0]
    fit = dl.fit(without(record, np.s_[1::2]), LAG, 0, setpoints=record.u)
    assert fit.gains[0] == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("max_delay", [None, 2])
def test_71_no_advice_on_a_model_that_was_not_given(max_delay):
    with pytest.raises(ValueError, match="gaps of over 5 samples") as caught:
        dl.fit(without(plant()[0], np.arange(1500) % 15 != 5), max_delay=max_delay)
    assert "shorten" not in str(caught.value)
    assert "--order" not in caught.value.for_command()


HELD = dl.EXAMPLE1.simulate(0, u=np.random.default_rng(0).normal(size=200).repeat(4)).record
SINE = dl.EXAMPLE1.simulate(0, u=np.sin(np.arange(800))).record


@pytest.mark.parametrize(
    "call",
    [
        lambda: dl.fit(HELD, dl.FIR(6), 3),
        lambda: dl.fit(HELD, dl.FIR(6), 0),
        lambda: dl.fit(SINE, dl.FIR(6), 3),
        lambda: dl.fit(SINE, max_delay=-1),
        lambda: dl.iterate(replace(SINE, at_rest=False), dl.FIR(6), dl.EM(), 3, 0.1),
    ],
)
def test_74_errors_survive_pickling(call):
    with pytest.raises(ValueError, match=r"equally well|excite|whole number") as caught:
        call()
    error, copy = caught.value, pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (type(error), str(error))
    np.testing.assert_equal(vars(copy), vars(error))
