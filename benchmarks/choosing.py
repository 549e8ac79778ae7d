"""How the default `fit`, with nothing given, grows with the inputs and with the outputs."""

import numpy as np
from scipy.signal import lfilter

import delaylib as dl
from benchmarks import made
from benchmarks.measure import row, timed
from benchmarks.studies import FIRST_SEED

SEEDS = range(FIRST_SEED + 40_000, FIRST_SEED + 40_003)
INPUTS = (1, 3, 10, 30)
OUTPUTS = (200, 2000, 20_000, 200_000)
DENSE = 35_000  # outputs: a year, by quarters of an hour


def lags(seed, inputs, outputs, noise=0.1):
    """Every input acts, through a lag of its own."""

    def plant(rng):
        return [made.lag(rng, rng.integers(1, 20)) for _ in range(inputs)]

    return made.make(seed, plant, made.steps, 0.05, outputs, noise)


def dense(seed):
    """An output at every sample, a time constant of 300 samples, and noise that drifts."""
    rng, pole = np.random.default_rng(seed), np.exp(-1 / 300)
    u = rng.normal(size=(2, 1000)).repeat(rng.integers(20, 400, 1000), axis=1)[:, : DENSE + 3000]
    x = lfilter(np.append(np.zeros(25), 2 * (1 - pole)), [1, -pole], u[0])
    x += lfilter([0, 0, 0, -0.02], [1, -0.98], u[1])
    y = x + 0.1 * x.std() * made.coloured(rng, len(x))
    return dl.Record(u.T[-DENSE:], y[-DENSE:], np.arange(DENSE)), np.array([2, -1])


def cost(inputs, outputs, noise=0.1):
    """The median seconds, and the worst error."""
    results = []
    for seed in SEEDS:
        record, fresh_u, truth, _ = lags(seed, inputs, outputs, noise)
        seconds, fit = timed(lambda record=record: dl.fit(record))
        results.append((seconds, made.error(fit, fresh_u, truth)))
    seconds, errors = np.transpose(results)
    return np.median(seconds), errors.max()


def growth(work, sizes, costs):
    seconds, errors = np.transpose(costs)
    worst = (seconds / sizes)[1:].max() / (seconds[0] / sizes[0])
    text = ", ".join(f"{one:.2f}" for one in seconds) + f" s: at most {worst:.2f} of proportional"
    return row(work, f"{text}; errors up to {errors.max():.3f}", "≤ 1", worst <= 1)


def run():
    dl.fit(lags(0, 1, 200).record, noise="autocorrelated")  # compiling is timed elsewhere
    costs = [cost(inputs, 2000) for inputs in INPUTS]
    yield growth("1, 3, 10 and 30 inputs, with 2,000 outputs", INPUTS, costs)
    yield row("30 inputs", f"{costs[-1][0]:.1f} s", "< 15 s", costs[-1][0] < 15)
    costs = [cost(2, outputs) for outputs in OUTPUTS]
    yield growth("200 to 200,000 outputs, with 2 inputs", OUTPUTS, costs)
    results = []
    for record, gains in map(dense, SEEDS):
        seconds, fit = timed(lambda record=record: dl.fit(record))
        results.append((seconds, np.abs(fit.gains / gains - 1).max()))
    seconds, off = np.max(results, axis=0)
    text = f"{seconds:.1f} s and gains {off:.1%} off, at worst"
    yield row(f"A slow plant, with {DENSE:,} dense outputs", text, "< 10 s", seconds < 10)
