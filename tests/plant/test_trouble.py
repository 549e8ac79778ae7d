"""Bursts, outliers and drifting noise, under the default `fit`."""

from dataclasses import replace

import numpy as np
import pytest
import shared_data

import delaylib as dl
from delaylib.compendium.examples import EXAMPLE1

STEADY = replace(EXAMPLE1, max_delay=0)
SEED = 600  # the benchmarks repeat these on hundreds of others


def fitted(sim, max_delay=3, **options):
    fit = dl.fit(sim.record, dl.FIR(6), max_delay, **options)
    assert fit.converged
    return fit


def assert_suspects_are_outliers_or_far_out(fit, sim, outliers):
    others = np.setdiff1d(fit.outliers, outliers)
    noise = sim.record.y[others] - sim.x[(sim.record.times - sim.delays)[others]]
    assert (np.abs(noise) > 0.2).all()


def test_clean_data_keep_the_simple_distributions():
    fit = fitted(EXAMPLE1.simulate(SEED))
    assert (fit.delay_law, fit.noise_law, len(fit.outliers)) == ("learned", "gaussian", 0)


def test_outliers_are_listed_and_do_not_inflate_sigma():
    sim = EXAMPLE1.simulate(SEED, outlier_probability=0.05)
    fit = fitted(sim)
    gross = np.flatnonzero(np.abs(sim.record.y) > 4)
    assert set(gross) <= set(fit.outliers)
    assert_suspects_are_outliers_or_far_out(fit, sim, sim.outliers)
    assert fit.noise_std == pytest.approx(0.1, rel=0.2)
    assert EXAMPLE1.error(fit.theta) < 0.05
    assert f"{len(fit.outliers)} suspect outputs" in " ".join(fit.summary().split())


@pytest.mark.parametrize("arguments", [(dl.FIR(6), 3), ()])
@pytest.mark.parametrize(("code", "share"), [(-9999, 0.05), (1e30, 0.02), (0, 0.15)])
def test_a_sensors_code_for_no_reading(code, share, arguments):
    sim, lost = EXAMPLE1.simulate(0), np.random.default_rng(0).random(200) < share
    fit = dl.fit(replace(sim.record, y=np.where(lost, code, sim.record.y + 50)), *arguments)
    assert set(np.flatnonzero(lost)) <= set(fit.outliers)
    assert_suspects_are_outliers_or_far_out(fit, sim, np.flatnonzero(lost))
    assert EXAMPLE1.error(fit.theta) < 0.05


def test_bursts():
    sim = replace(EXAMPLE1, length=4000, noise_std=0.3).simulate(SEED, stay_probability=0.9)
    fit, told = fitted(sim), fitted(sim, delays="learned")
    assert np.mean(told.delays == sim.delays) < 0.75 < 0.94 < np.mean(fit.delays == sim.delays)
    assert "in bursts" in fit.summary()


@pytest.mark.parametrize("share", [0, 0.03])
def test_drifting_noise_is_not_taken_for_jitter(share):
    fit = fitted(STEADY.simulate(SEED, noise_correlation=0.8, outlier_probability=share))
    assert fit.delay_law == "none"
    assert fit.noise_correlation == pytest.approx(0.8, abs=0.1)
    assert fit.noise_std < 0.15


def test_the_correlation_follows_the_spacing():
    whole = replace(STEADY, length=300_000, period=1).simulate(0, noise_correlation=0.9).record
    times = np.cumsum(np.random.default_rng(0).choice([1, 5, 5, 30], 25_000))
    fit = dl.fit(dl.Record(whole.u, whole.y[times], times), dl.FIR(6), 0)
    assert fit.noise_correlation == pytest.approx(0.9**5, abs=0.03)


def test_all_three_at_once():
    trouble = {"stay_probability": 0.9, "noise_correlation": 0.8, "outlier_probability": 0.03}
    fit = dl.fit(replace(EXAMPLE1, length=2400).simulate(0, **trouble).record)
    assert (fit.model, fit.delay_law, fit.noise_law) == (
        dl.FIR(6),
        "markov",
        "autocorrelated+outliers",
    )
    assert (np.abs(fit.theta - EXAMPLE1.theta) < 4 * fit.stderr).all()


@pytest.mark.parametrize("delays", ["uniform", "learned", "markov"])
@pytest.mark.parametrize(
    "noise", ["gaussian", "outliers", "autocorrelated", "autocorrelated+outliers"]
)
def test_the_distributions_can_be_fixed(delays, noise):
    fit = fitted(EXAMPLE1.simulate(0), delays=delays, noise=noise)
    assert (fit.delay_law, fit.noise_law) == (delays, noise)
    assert (np.abs(fit.theta - EXAMPLE1.theta) < 4 * fit.stderr).all()
    assert (fit.stderr < 0.02).all()


def test_a_queue_that_drains():
    delays = shared_data.load("5g-delays.txt", usecols=2).astype(int) // 55
    sim = replace(EXAMPLE1, length=4 * len(delays)).simulate(0, delays=delays)
    fit = fitted(sim, 30)
    assert EXAMPLE1.error(fit.theta) < 0.02
    assert np.mean(fit.delays == delays) >= 0.94


def test_the_gas_furnace_has_jitter_only_when_it_is_imposed():
    u, y = shared_data.load("gas-furnace.csv", delimiter=",").T
    model, times = dl.OutputError(3, 1, dead_time=3), np.arange(4, 296, 2)
    assert dl.fit(dl.Record(u[:150], y[:150], np.arange(150)), model, 4).delay_law == "none"
    late = y[times - np.random.default_rng(0).integers(5, size=len(times))]
    fits = (
        dl.fit(dl.Record(u, late, times), model, 4),
        dl.fit(dl.Record(u, y, np.arange(296)), model, 0),
    )
    disturbed, undisturbed = (fit.theta[:3].sum() / (1 + fit.theta[3]) for fit in fits)
    assert fits[0].delay_law in ("learned", "markov")
    assert disturbed == pytest.approx(undisturbed, rel=0.1)


def test_simulate_makes_each_kind_of_trouble():
    quiet = replace(EXAMPLE1, theta=(0,) * 6, length=200_000)
    sim = quiet.simulate(0, stay_probability=0.9, noise_correlation=0.8)
    y = sim.record.y
    assert np.mean(np.diff(sim.delays) == 0) == pytest.approx(0.9 + 0.1 / 4, abs=0.005)
    assert (y.std(), np.corrcoef(y[1:], y[:-1])[0, 1]) == pytest.approx((0.1, 0.8), rel=0.03)
    sim = quiet.simulate(0, outlier_probability=0.05)
    assert (len(sim.outliers), sim.record.y[sim.outliers].std()) == pytest.approx(
        (2500, 10), rel=0.06
    )
    with pytest.raises(ValueError, match="one per output"):
        quiet.simulate(0, delays=[0, 1])
