"""The nowcast against enumeration, and what it must never do."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import printed
import pytest
import scipy.stats
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import delaylib as dl
from delaylib.multirate.delays import Independent, Markov, Uniform
from delaylib.multirate.grid import Usual
from delaylib.multirate.noise import Noise
from delaylib.plant.sensor.nowcast import UNFORESEEN

SAVED = dl.load(Path(__file__).parent / "saved" / "format1.json")
P, THETA, USUAL = np.array([0.5, 0.2, 0.3]), np.array([0.8, -0.5]), Usual(2.0, 0.1, 2.5)
DELAYS = [Uniform.near(P), Independent(P), Markov(P, np.array([0.05, 0.2, 0.4, 0.1, 0.25]))]
NOISES = [Noise(0.6, share, memory) for share in (None, 0.2) for memory in (None, 0.7)]
every_pair = pytest.mark.parametrize(
    ("delays", "noise"), list(itertools.product(DELAYS, NOISES)), ids=lambda law: law.name
)


def plant_with(delays, noise, doubt=0.0):
    one = {"levels": np.zeros(1), "spreads": np.ones(1), "memories": np.zeros(1)}
    return replace(
        SAVED,
        model=dl.FIR(2),
        theta=THETA,
        offset=0.0,
        delay_probabilities=delays.probabilities,
        jitter=delays,
        noise=noise,
        signals=replace(SAVED.signals, input_names=("u",), usual=USUAL, **one),
        uncertainty=SAVED.uncertainty._replace(covariance=doubt**2 * np.eye(3), timing=0.0),
    )


def simulated(length=200, noise_std=0.6, seed=0):
    record = dl.simulate(dl.FIR(2), THETA, length, 2, 2, noise_std, seed).record
    return replace(record, at_rest=False, gaps=True)


def x_at(record, moment):
    return printed.regressor(record.u, moment, 2) @ THETA


def histories(record, count, delays, noise):
    """For each way that `count` outputs came about: its weight, the next delay's law, and the time
    and residual of the last good output."""
    share, glitch = noise.outliers or UNFORESEEN, scipy.stats.cauchy(*USUAL[1:]).pdf(record.y)
    for path in itertools.product(itertools.product(range(3), (False, True)), repeat=count):
        weight, law, last, linked = 1.0, delays.probabilities, (-np.inf, 0.0), False
        for i, (delay, bad) in enumerate(path):
            weight, law = weight * law[delay], delays.transition[delay]
            if bad:
                weight *= share * glitch[i]
            else:
                e = record.y[i] - x_at(record, record.times[i] - delay)
                r = linked * (noise.correlation or 0) ** ((record.times[i] - last[0]) / USUAL.gap)
                variance, last = noise.std**2 * (1 - r**2), (record.times[i], e, e - r * last[1])
                weight *= (1 - share) * np.exp(-(last[2] ** 2) / variance / 2)
                weight /= np.sqrt(2 * np.pi * variance)
            linked = not bad
        yield weight, law, last[:2]


def enumerated(record, moment, count, delays, noise, output):
    """The mean and standard deviation of the quantity, or of an output, after `count` outputs."""
    cases = []
    for weight, law, (time, e) in histories(record, count, delays, noise):
        r = (noise.correlation or 0) ** ((moment - time) / USUAL.gap)
        variance = noise.std**2 * (1 - r**2) * bool(output or noise.correlation)
        for delay, chance in enumerate(law if output else [1]):
            cases.append((weight * chance, x_at(record, moment - delay) + r * e, variance))
    weights, means, variances = np.transpose(cases)
    mean = np.average(means, weights=weights)
    return mean, np.average((means - mean) ** 2 + variances, weights=weights) ** 0.5


@every_pair
def test_it_equals_enumeration(delays, noise):
    rng = np.random.default_rng(1)
    record = dl.Record(rng.normal(size=10), rng.normal(size=4), [2, 3, 7, 9], at_rest=True)
    now = plant_with(delays, noise).nowcast(record)
    samples = [
        enumerated(record, s, sum(record.times < s), delays, noise, False) for s in range(10)
    ]
    outputs = [enumerated(record, s, i, delays, noise, True) for i, s in enumerate(record.times)]
    assert_allclose(np.c_[now.value, now.std], samples, atol=1e-6)
    assert_allclose(now.expected, np.array(outputs)[:, 0], atol=1e-6)
    # The spread leaves out how a residual from before a glitch is tied to the next delay.
    tied = isinstance(delays, Markov) and noise.correlation and noise.outliers
    assert_allclose(now.spread, np.array(outputs)[:, 1], rtol=0.005 if tied else 1e-6)


@every_pair
def test_it_never_looks_ahead(delays, noise):
    plant, record = plant_with(delays, noise, doubt=0.05), simulated(60)
    plant = replace(plant, uncertainty=plant.uncertainty._replace(timing=0.3))
    u, y = record.u.copy(), record.y.copy()
    u[[0, 1, 19, 20, 21, 22, 23, 40]], y[8], y[14:] = np.nan, 50, y[14:] + 9
    whole = plant.nowcast(record := replace(record, u=u, y=y))
    for s in (0, 1, 2, 17, 18, 21, 29, 31, 58):
        later = np.where(np.arange(60) > s, np.where(np.arange(60) % 7, 99, np.nan), u)
        changed = replace(record, u=later, y=np.where(record.times >= s, -1e6, y))
        count = sum(record.times <= s)
        for other in map(plant.nowcast, (changed, record.between(0, s + 1))):
            for name, end in {"value": s + 1, "std": s + 1, "expected": count}.items():
                assert_allclose(getattr(other, name)[:end], getattr(whole, name)[:end], atol=1e-7)
            assert_allclose(other.spread[:count], whole.spread[:count], atol=1e-7)


@every_pair
@pytest.mark.parametrize("glitch", [30, -9999, 1e30])
@pytest.mark.parametrize("places", [[50], [0], [50, 51, 52]], ids=str)
def test_a_glitch_does_not_drag_it(delays, noise, glitch, places):
    plant, record = plant_with(delays, noise, doubt=0.05), simulated()
    y = record.y.copy()
    y[places] = glitch
    clean, hit = plant.nowcast(record), plant.nowcast(replace(record, y=y))
    assert_allclose(hit.value, clean.value, atol=2 * noise.std)
    assert_allclose(hit.std, clean.std, atol=noise.std)


@pytest.mark.parametrize("outliers", [None, 0.05])
@pytest.mark.parametrize("level", [3, 30])
def test_a_lasting_new_level_is_followed(outliers, level):
    plant, record = plant_with(DELAYS[1], Noise(0.1, outliers, 0.98)), simulated(400, 0.02)
    now = plant.nowcast(replace(record, y=record.y + level * (record.times >= 200)))
    assert_allclose(np.median((now.value - plant.predict(record))[210:]), level, rtol=0.1)
    assert (now.value - plant.predict(record))[210:].min() > level / 3


@every_pair
def test_with_no_outputs_it_is_the_simulation(delays, noise):
    plant, u = plant_with(delays, noise, doubt=0.05), simulated().u
    now = plant.nowcast(dl.Record(u))
    assert_allclose(now.value, plant.predict(u), atol=1e-12)
    assert now.expected.shape == now.spread.shape == (0,)
    variance = 0.05**2 * (1 + u[1:-1] ** 2 + u[:-2] ** 2) + bool(noise.correlation) * noise.std**2
    assert_allclose(now.std[2:] ** 2, variance, rtol=1e-6)


def test_the_band_widens_at_the_start_and_in_gaps():
    u = np.random.default_rng(0).normal([12, 40], [0.6, 1.4], (400, 2))
    u[200:230, 0] = np.nan
    std = (
        replace(SAVED, uncertainty=SAVED.uncertainty._replace(timing=0.0))
        .nowcast(dl.Record(u, gaps=True))
        .std
    )
    usual = std[100:200].max()
    assert min(std[0], std[229]) > 20 * usual
    assert std[300:].max() < 2 * usual


def test_validation_tells_the_plant_from_another_and_both_figures_draw():
    plant, record = plant_with(DELAYS[0], Noise(0.1)), simulated(2000, 0.1, seed=3)
    held = plant.validate(record)
    x = np.convolve(np.convolve(record.u, [0, *THETA]), np.ones(3) / 3)
    assert_allclose(held.simulated, x[record.times[held.outputs]], atol=1e-12)
    assert held.explained == pytest.approx(held.ceiling, abs=0.05)
    other = plant.validate(replace(record, y=-record.y))
    assert other.explained < 0
    with pytest.raises(ValueError, match="only 0 of 0 outputs"):
        plant.validate(dl.Record(record.u))
    axes = (figure := Figure()).subplots(3)
    held.plot(axes[:2])
    plant.nowcast(record).plot(axes[2])
    figure.draw_without_rendering()
    assert all(ax.lines for ax in axes)
