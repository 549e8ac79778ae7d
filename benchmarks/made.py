"""The default `fit` on families of made plants, simulated without the library."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import delaylib as dl
from benchmarks.measure import cpu_timed, each, row
from benchmarks.studies import FIRST_SEED

SEEDS = range(FIRST_SEED + 10_000, FIRST_SEED + 10_040)
PERIOD, MAX_DELAY = 5, 3
RUN_IN = 300  # samples in which a plant forgets how it started
FRESH = 2000  # samples of fresh input that are scored, after the run-in
# Jitter hides a constant delay, so the error is taken at the best of these shifts.
SHIFTS = np.linspace(-4, 4, 161)


class Made(NamedTuple):
    record: dl.Record
    fresh_u: np.ndarray
    truth: np.ndarray  # the noise-free response to fresh_u
    target: float  # for the family's median error


def white(rng, length):
    return rng.normal(size=length)


def steps(rng, length):
    return rng.normal(size=length).repeat(rng.integers(3, 40, length))[:length]


def coloured(rng, length):
    return lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=length))


def impulse(b, a, dead_time=1):
    return lfilter(b, a, np.arange(RUN_IN) == dead_time)


def lag(rng, dead_time):
    pole = np.exp(-1 / rng.uniform(2, 20))
    gain = rng.choice([-1, 1]) * rng.uniform(0.5, 2)
    return impulse([gain * (1 - pole)], [1, -pole], dead_time)


def three_lags(rng):
    return [lag(rng, rng.integers(1, 40)) for _ in range(3)]


def two_lags_of_six(rng):
    acting = [lag(rng, rng.integers(1, 10)) for _ in range(2)]
    return rng.permutation([*acting, *np.zeros((4, RUN_IN))])


def lags_in_series(rng):
    return [np.convolve(lag(rng, rng.integers(1, 10)), lag(rng, 0))[:RUN_IN]]


def modes(rng):
    poles = 0.95 * np.sqrt(rng.random(5)) * np.exp(0.5j * np.pi * rng.random(5))
    weights = rng.normal(size=5) * np.exp(2j * np.pi * rng.random(5))
    return [sum(impulse([w], [1, -pole]).real for w, pole in zip(weights, poles, strict=True))]


def make(seed, plant, signal, target, outputs=300, noise=0.1, walk=0.0):
    """`noise` and each step of the `walk` are in spreads of the response."""
    rng = np.random.default_rng(seed)
    responses = plant(rng)

    def operate(length):
        u = [signal(rng, RUN_IN + length) for _ in responses]
        x = sum(lfilter(taps, 1, column) for taps, column in zip(responses, u, strict=True))
        return np.column_stack(u).squeeze(), x

    u, x = operate(outputs * PERIOD)
    times = np.arange(PERIOD - 1, outputs * PERIOD, PERIOD)
    disturbance = noise * rng.normal(size=outputs) + walk * rng.normal(size=outputs).cumsum()
    y = x[RUN_IN + times - rng.integers(0, MAX_DELAY + 1, outputs)] + x[RUN_IN:].std() * disturbance
    return Made(dl.Record(u[RUN_IN:], y, times), *operate(FRESH), target)


FAMILIES = {
    "Three lags, dead times 1 to 39, steps": partial(
        make, plant=three_lags, signal=steps, target=0.05
    ),
    "Two lags and four idle inputs, coloured": partial(
        make, plant=two_lags_of_six, signal=coloured, target=0.06
    ),
    "Two lags in series, steps, a random walk": partial(
        make, plant=lags_in_series, signal=steps, target=0.05, walk=0.05
    ),
    "Modes, white input, 200 outputs": partial(
        make, plant=modes, signal=white, target=0.055, outputs=200
    ),
    "Modes, coloured input, 200 outputs": partial(
        make, plant=modes, signal=coloured, target=0.055, outputs=200
    ),
    "Modes, white input, 70 outputs, twice the noise": partial(
        make, plant=modes, signal=white, target=0.25, outputs=70, noise=0.2
    ),
}


def error(fit, fresh_u, truth):
    """The error of `predict` in spreads of the response, at the best shift in level and time.

    A refusal, given as None, counts 1.
    """
    if fit is None:
        return 1.0
    predicted, grid = fit.predict(fresh_u), np.arange(len(truth))
    scored = grid[RUN_IN : -int(SHIFTS.max())]
    shifted = (np.interp(scored + shift, grid, predicted) for shift in SHIFTS)
    return min(np.std(x - truth[scored]) for x in shifted) / truth[scored].std()


def attempt(record):
    try:
        return dl.fit(record)
    except ValueError:
        return None


def result(family, seed):
    made = family(seed)
    seconds, fit = cpu_timed(partial(attempt, made.record))
    return error(fit, made.fresh_u, made.truth), seconds, fit is None


def run():
    for name, family in FAMILIES.items():
        errors, seconds, refused = np.transpose(each(partial(result, family), SEEDS))
        median, target = np.median(errors), family.keywords["target"]
        text = f"{median:.3f}, at worst {errors.max():.2f}; {refused.sum():.0f} of {len(SEEDS)}"
        text += f" refused; {np.median(seconds):.1f} s of CPU"
        yield row(f"{name}: median error", text, f"≤ {target}", median <= target)
