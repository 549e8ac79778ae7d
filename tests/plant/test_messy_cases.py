"""What `fit` says of messy plants, numbered on from the field cases. SciPy makes the plants."""

import numpy as np
import pytest
import shared_data
from scipy.signal import lfilter

import delaylib as dl


def coloured(rng, length, pole=0.9):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=length))


def lag(u, gain, time_constant, dead_time=1):
    pole = np.exp(-1 / time_constant)
    return lfilter(np.append(np.zeros(dead_time), gain * (1 - pole)), [1, -pole], u)


def assert_covered(fit, gains, errors=3):
    assert (np.abs(fit.gains - gains) < errors * fit.gain_stderr).all()


@pytest.mark.parametrize("period", [1, 6])
def test_63_a_response_at_lag_0_is_no_sign_of_feedback(period):
    rng, times = np.random.default_rng([63, period]), np.arange(0, 400 * period, period)
    daily = np.sin(np.arange(400 * period) * np.pi / 12) + coloured(rng, 400 * period)
    u = np.c_[daily, coloured(rng, 400 * period)]
    x = lag(u[:, 0], 2, 1, dead_time=0) - u[:, 1]
    fit = dl.fit(dl.Record(u, x[times] + 0.3 * coloured(rng, 400, 0.6), times))
    assert (list(fit.dead_times), fit.findings) == ([0, 0], {})


def river(seed):
    """Rain runs off faster from wet ground, so floods are real and no linear model has them."""
    rng, days = np.random.default_rng([64, seed]), 2200
    rain = rng.exponential(5, days) * (rng.random(days) < 0.45)
    wet = lag(rain, 1, 15) / 2.25
    flow = lag(rain * wet**2, 8, 3) + lag(rain, 4, 40)
    times = np.arange(100, days, 7)
    return dl.Record(rain, (flow * np.exp(0.15 * coloured(rng, days, 0.95)))[times], times)


@pytest.mark.parametrize("noise", ["auto", "gaussian", "autocorrelated"])
def test_64_exact_dates_get_no_jitter(noise):
    assert dl.fit(river(0), noise=noise).delay_law == "none"


@pytest.mark.parametrize("seed", range(2))
def test_65_floods_are_not_thrown_away(seed):
    fit = dl.fit(river(seed))
    assert len(fit.outliers) <= 0.05 * len(fit.used)
    assert "nonlinear" in fit.findings


@pytest.mark.parametrize("noise", ["auto", "autocorrelated"])
def test_64_and_65_a_real_river(noise):
    rain, warmth, flow = shared_data.load("field/fulda.csv", delimiter=",", usecols=(1, 2, 3)).T
    times = np.arange(0, 2192, 7)
    fit = dl.fit(dl.Record(np.c_[rain, warmth][:2192], flow[times], times), noise=noise)
    assert (fit.delay_law, len(fit.outliers), "feedback" in fit.findings) == ("none", 0, False)


@pytest.mark.parametrize(("share", "found"), [(0.02, False), (0.12, True)])
def test_65_many_outliers_are_a_finding(share, found):
    fit = dl.fit(dl.EXAMPLE1.simulate(0, outlier_probability=share).record, dl.FIR(6), 3)
    assert len(fit.outliers)
    assert ("outliers" in fit.findings) == found


@pytest.mark.parametrize("noise", [0.01, 0.05])
@pytest.mark.parametrize(("quick", "slow", "after"), [(4, 80, 40), (2, 50, 30), (8, 200, 100)])
def test_67_a_step_test_stopped_early(quick, slow, after, noise):
    rng, u = np.random.default_rng([67, slow]), np.repeat([0.0, 1.0], [20, after])
    y = lag(u, 1, quick) + lag(u, 1, slow) + noise * rng.normal(size=len(u))
    fit = dl.fit(dl.Record(u, y, np.arange(len(u))))
    assert "unsettled" in fit.findings or abs(fit.gains[0] - 2) < 1.96 * fit.gain_stderr[0]


@pytest.mark.parametrize("seed", range(4))
def test_68_sparse_pulses_under_jitter(seed):
    rng, inputs = np.random.default_rng([68, seed]), 2 + seed % 2
    u = rng.uniform(0.5, 2, (inputs, 800)) * (rng.random((inputs, 800)) < 0.03)
    gains = rng.choice([-1, 1], inputs) * rng.uniform(0.5, 2, inputs)
    x = sum(
        map(lag, u, gains, rng.uniform(1, 10, inputs), rng.integers(1, 10, inputs), strict=True)
    )
    times = np.arange(5, 800, 2)
    y = x[times - rng.integers(4, size=len(times))] + 0.02 * x.std() * rng.normal(size=len(times))
    fit = dl.fit(dl.Record(u.T, y, times))
    assert_covered(fit, gains, errors=4)
    assert len(fit.outliers) < 0.05 * len(times)


@pytest.mark.parametrize("wait", [0, 1])
@pytest.mark.parametrize("period", [1, 5, 15])
def test_72_an_exact_integral_controller(period, wait):
    rng, length, pole = np.random.default_rng([72, period]), 200 * period, np.exp(-1 / 10)
    u, x, disturbance, y = np.zeros(length + 9), 0.0, 0.5 * coloured(rng, length, 0.98), []
    for s in range(length):
        x = pole * x + 2 * (1 - pole) * u[s - 3]
        if s % period == 0:
            y.append(x + disturbance[s] + 0.1 * rng.normal())
            u[s + wait : length] -= min(0.02 * period, 0.2) * y[-1]
    fit = dl.fit(dl.Record(50 + u[:length], 91 + np.array(y), np.arange(0, length, period)))
    assert "feedback" in fit.findings
    assert np.isfinite(fit.gain_stderr).all()
