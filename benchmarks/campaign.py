"""Whether the default `fit` is honest about the gains of random plants."""

import sys
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import delaylib as dl
from benchmarks.field import Z
from benchmarks.made import coloured, steps, white
from benchmarks.measure import cpu_timed, each, row
from benchmarks.studies import FIRST_SEED, count

SEEDS = range(FIRST_SEED + 20_000, FIRST_SEED + 20_300)
RUN_IN = 1000  # samples before the record, so that it starts in mid-operation
PERIODS = (1, 2, 3, 5, 10)
FEWEST_PULSES = 5  # in a record; with none, a refusal would be the right answer
PROMPT_SEEDS = range(FIRST_SEED + 21_000, FIRST_SEED + 21_040)
GROUPS = {"under 100": (0, 99), "100 to 400": (100, 400), "over 400": (401, np.inf)}  # outputs
# Reference values, measured once at commit 97f4a24 on these plants. A refused one is not counted.
RELEASE_WIDTH = 0.116  # the median width of an interval, over its gain
RELEASE_FOUND = 145 / 184  # the share of the plants with jitter whose fit has it
RELEASE_FALSE = 2 / 111  # the same, of those with none


class Plant(NamedTuple):
    record: dl.Record
    gains: np.ndarray
    description: str


class Result(NamedTuple):
    outputs: int
    off: np.ndarray  # each gain's error and standard error, over the gain
    stderr: np.ndarray
    findings: tuple
    has_jitter: bool
    gets_jitter: bool
    seconds: float


def quick(rng):
    """A few taps of either sign, whose sum is not lost among them."""
    while True:
        taps = rng.normal(size=rng.integers(1, 7))
        if abs(taps.sum()) > 0.5 * np.linalg.norm(taps):
            return taps, np.ones(1)


def slow(rng):
    """One lag, or two in series."""
    constants = np.array([rng.uniform(5, 40), rng.uniform(1, 10)])[: rng.integers(1, 3)]
    return np.ones(1), np.poly(np.exp(-1 / constants))


def ringing(rng):
    frequency, damping = 2 * np.pi / rng.uniform(6, 40), rng.uniform(0.1, 0.5)
    pole = np.exp(frequency * (-damping + 1j * np.sqrt(1 - damping**2)))
    return np.ones(1), np.poly([pole, pole.conjugate()])


def inverse(rng):
    """Two lags and a zero outside the circle: the response first goes the wrong way."""
    constants = np.array([rng.uniform(5, 20), rng.uniform(1, 5)])
    zero = np.exp(1 / (rng.uniform(0.3, 1.5) * constants[0]))
    return np.array([1, -zero]), np.poly(np.exp(-1 / constants))


def pulsed(rng, length):
    recorded = length - RUN_IN
    pulses = rng.random(length) < rng.uniform(0.02, 0.1)
    pulses[RUN_IN + rng.choice(recorded, FEWEST_PULSES, replace=False)] = True
    return pulses * rng.uniform(0.5, 2, length)


def autocorrelated(rng, length):
    pole = rng.uniform(0.5, 0.95)
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], white(rng, RUN_IN + length))[RUN_IN:]


def heavy_tailed(rng, length):
    return rng.standard_t(3, length) / np.sqrt(3)


def plant(seed, prompt=False):
    """With `prompt`, every input acts at lag 0 and no output is late, as in hourly means."""
    rng = np.random.default_rng(seed)
    outputs = round(np.exp(rng.uniform(np.log(60), np.log(2000))))
    period = rng.choice(PERIODS)
    max_delay = 0 if rng.random() < 0.3 or prompt else rng.integers(1, 11)
    length = RUN_IN + outputs * period
    x, inputs, gains, words = np.zeros(length), [], [], []
    for _ in range(rng.integers(1, 4)):
        kind = rng.choice([quick, slow, ringing, inverse])
        signal = rng.choice([white, steps, coloured, pulsed])
        (b, a), u, dead_time = kind(rng), signal(rng, length), rng.integers(1, 16)
        dead_time = 0 if prompt else dead_time
        response = lfilter(np.append(np.zeros(dead_time), b), a, u)
        # Every input has a share of the output that can be seen, whatever its units.
        weight = rng.choice([-1, 1]) * rng.uniform(0.5, 1) / response[RUN_IN // 2 :].std()
        unit = 10 ** rng.uniform(-1, 2)
        x += weight * response
        inputs.append(unit * (u[RUN_IN:] + rng.uniform(-20, 20)))
        gains.append(weight * b.sum() / a.sum() / unit)
        words.append(f"{kind.__name__} after {dead_time}, {signal.__name__}")
    times = np.arange(period - 1, outputs * period, period)
    noise, share = rng.choice([white, autocorrelated, heavy_tailed]), rng.uniform(0.03, 0.3)
    y = x[RUN_IN + times - rng.integers(0, max_delay + 1, outputs)]
    y += share * x[RUN_IN:].std() * noise(rng, outputs) + rng.uniform(-100, 100)
    words.append(f"{outputs} outputs, every {period}, late by up to {max_delay}")
    words.append(f"{share:.0%} {noise.__name__.replace('_', '-')} noise")
    record = dl.Record(np.column_stack(inputs).squeeze(), y, times)
    return Plant(record, np.array(gains), "; ".join(words))


def result(seed, prompt=False):
    """A `Result`, or else "refused" or "failed"."""
    record, gains, description = plant(seed, prompt)

    def fitted():
        fit = dl.fit(record)
        return fit, np.abs([fit.gains - gains, fit.gain_stderr]) / np.abs(gains)

    try:
        seconds, (fit, errors) = cpu_timed(fitted)
    except Exception as error:
        # NumPy's LinAlgError is a ValueError, but no refusal.
        if isinstance(error, ValueError) and not isinstance(error, np.linalg.LinAlgError):
            return "refused"
        print(f"Seed {seed} ({description}): {error!r}", file=sys.stderr)
        return "failed"
    jitter = "late by up to 0" not in description, fit.delay_law != "none"
    return Result(len(record.y), *errors, tuple(fit.findings), *jitter, seconds)


def share(flags):
    return f"{count(flags)}: {np.mean(flags):.1%}"


def intervals(fitted):
    off, stderr = np.hstack([(one.off, one.stderr) for one in fitted])
    outputs = np.concatenate([np.full(len(one.off), one.outputs) for one in fitted])
    covered = off <= Z * stderr
    yield row("95% intervals of the gains cover", share(covered), "≥ 90%", covered.mean() >= 0.9)
    for name, (fewest, most) in GROUPS.items():
        own = covered[(outputs >= fewest) & (outputs <= most)]
        yield row(f"The same, with {name} outputs", share(own), "≥ 90%", own.mean() >= 0.9)
    wrong = ~((off <= 5 * stderr) | (off <= 0.15))  # so that NaN counts as wrong
    work = "Gains both five standard errors and 15% off"
    yield row(work, share(wrong), "≤ 1%", wrong.mean() <= 0.01)
    width = np.median(2 * Z * stderr)
    text, met = f"{width:.1%} against {RELEASE_WIDTH:.1%}", width <= 1.25 * RELEASE_WIDTH
    yield row("Median width of an interval, over its gain", text, "≤ 1.25 times", met)


def jitter(fitted):
    has, gets = np.transpose([(one.has_jitter, one.gets_jitter) for one in fitted])
    met = gets[has].mean() >= RELEASE_FOUND
    yield row("Plants with jitter that get it", share(gets[has]), f"≥ {RELEASE_FOUND:.1%}", met)
    yield row("Plants with none that get it", f"{share(gets[~has])}, against {RELEASE_FALSE:.1%}")


def troubles(name, results):
    fitted = [one for one in results if isinstance(one, Result)]
    warned = [bool(one.findings) for one in fitted]
    kinds = Counter(kind for one in fitted for kind in one.findings)
    text = "; ".join([share(warned), *(f"{kind} {n}" for kind, n in kinds.most_common())])
    yield row(f"{name} with any finding", text, "≤ 5%", np.mean(warned) <= 0.05)
    refused, failed = ([one == word for one in results] for word in ("refused", "failed"))
    yield row("The same: refused", count(refused), "≤ 5%", np.mean(refused) <= 0.05)
    yield row("The same: other exceptions", count(failed), "none", not any(failed))


def run():
    results = each(result, SEEDS)
    fitted = [one for one in results if isinstance(one, Result)]
    yield from intervals(fitted)
    yield from jitter(fitted)
    yield from troubles("Plants", results)
    seconds = [one.seconds for one in fitted]
    yield row("Median CPU time", f"{np.median(seconds):.1f} s, at worst {max(seconds):.1f} s")
    yield from troubles("Lag-0 plants", each(partial(result, prompt=True), PROMPT_SEEDS))
