"""`nowcast` on made plants that change after they were fitted."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

import delaylib as dl
from benchmarks import made
from benchmarks.field import Case
from benchmarks.measure import each, row
from benchmarks.studies import FIRST_SEED

SEEDS = range(FIRST_SEED + 50_000, FIRST_SEED + 50_010)
LAGS = ((1.5, 6, 3), (-0.8, 12, 8))  # the gain, and the time constant and dead time in samples
LEVEL, NOISE = 50, 0.1
PERIOD, MAX_DELAY = 8, 3
FITTED, CHANGED, LENGTH = 2000, 2400, 4000  # samples
SETTLED = CHANGED + 20 * PERIOD  # the first sample that is scored
MISTYPED = 3000  # the sample after which two results are wrong; among the scored, so that it shows
DRIFT_POLE = 0.99  # per sample
DRIFTS = {"white": 0.0, "drifting": 0.25}  # the spread of the drift
# What each change adds to the quantity, from the first response and the samples since the change.
CHANGES = {
    "none": lambda first, since: 0,
    "level": lambda first, since: 3,
    "gain": lambda first, since: 0.6 * first,
    "ramp": lambda first, since: since / 500,
    "curve": lambda first, since: 0.2 * first**2,
    "typos": lambda first, since: 0,  # the plant stays, and two results are ten times too large
}
# Reference values: the median errors on these plants and seeds, each measured once. The first is
# of the fixed filter, which `nowcast` was at commit 97f4a24. The second is of a prototype of the
# bank of filters, which gave point estimates only and is not kept. Both had that commit's fits.
REFERENCE = {
    "white": {
        "none": (0.02139, 0.02114),
        "level": (2.992, 0.09876),
        "gain": (0.7398, 0.1138),
        "ramp": (1.939, 0.1089),
        "curve": (0.4925, 0.2388),
        "typos": (0.02139, 0.03113),
    },
    "drifting": {
        "none": (0.1371, 0.1320),
        "level": (0.5101, 0.1586),
        "gain": (0.5210, 0.1757),
        "ramp": (0.3573, 0.1654),
        "curve": (0.3953, 0.2853),
        "typos": (37.16, 0.1861),
    },
}


def plant(seed, noise="white", change="none"):
    """A case whose truth is the quantity itself. `noise` is in DRIFTS, and `change` in CHANGES.

    The record to fit depends on the seed and the noise alone, so one fit serves every change.
    """
    rng, length = np.random.default_rng(seed), made.RUN_IN + LENGTH
    u = np.array([made.steps(rng, length) for _ in LAGS])
    responses = []
    for column, (gain, constant, dead_time) in zip(u, LAGS, strict=True):
        pole = np.exp(-1 / constant)
        responses.append(lfilter([0] * dead_time + [gain * (1 - pole)], [1, -pole], column))
    drift = lfilter([np.sqrt(1 - DRIFT_POLE**2)], [1, -DRIFT_POLE], made.white(rng, length))
    since = np.arange(length) - made.RUN_IN - CHANGED
    added = (since >= 0) * CHANGES[change](responses[0], since)
    truth = (LEVEL + sum(responses) + DRIFTS[noise] * drift + added)[made.RUN_IN :]

    u, times = u.T[made.RUN_IN :], np.arange(PERIOD - 1, LENGTH, PERIOD)
    y = truth[times - rng.integers(MAX_DELAY + 1, size=len(times))]
    y += NOISE * made.white(rng, len(times))
    if change == "typos":
        y[np.flatnonzero(times > MISTYPED)[:2]] *= 10
    early = times < FITTED
    record = dl.Record(u[:FITTED], y[early], times[early])
    return Case(f"{noise} noise, {change}", record, dl.Record(u, y, times), truth, SETTLED)


def scores(fit, case):
    now = fit.nowcast(case.whole)
    return case.error(now.value), case.outputs_covered(now), case.quantity_covered(now)


def rows(noise, change, error, outputs, quantity):
    fixed, prototype = REFERENCE[noise][change]
    work, bands = (
        f"{noise.capitalize()} noise, change: {change}; error",
        "The same: the bands cover",
    )
    text = f"{error:.3f}; the fixed filter {fixed:.3f}, the prototype {prototype:.3f}"
    covered = f"{outputs:.1%} of the outputs, {quantity:.1%} of the quantity"
    if change == "none":
        yield row(work, text, "≤ 1.10 of the fixed filter's", error <= 1.1 * fixed)
        yield row(bands, covered)
    else:
        yield row(work, text, "≤ 1.15 of the prototype's", error <= 1.15 * prototype)
        yield row(bands, covered, "≥ 90%, ≥ 85%", outputs >= 0.9 and quantity >= 0.85)


def every_change(noise, seed):
    fit = dl.fit(plant(seed, noise).record)
    return [scores(fit, plant(seed, noise, change)) for change in CHANGES]


def run():
    for noise in DRIFTS:
        medians = np.median(each(partial(every_change, noise), SEEDS), axis=0)
        for change, results in zip(CHANGES, medians, strict=True):
            yield from rows(noise, change, *results)
