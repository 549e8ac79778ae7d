"""How right the default `fit` is under bursts, outliers and drifting noise."""

from dataclasses import replace
from functools import partial

import numpy as np

import delaylib as dl
from benchmarks.measure import cpu_timed, each, gas_furnace, measurements, row
from benchmarks.studies import FIRST_SEED, count, gain, study
from delaylib.compendium.examples import EXAMPLE1

GIVEN = (dl.FIR(6), 3)
FURNACE = dl.OutputError(3, 1, dead_time=3)


def coverage(work, results, least):
    covered = results.covered.mean()
    return row(
        f"{work}: 95% intervals cover",
        f"{covered:.1%}",
        f"{least}–98%",
        least / 100 <= covered <= 0.98,
    )


def costs(seed):
    """The least CPU seconds of three, with the distributions chosen and with them fixed."""
    record = EXAMPLE1.simulate(seed).record
    fixed = {"delays": "learned", "noise": "gaussian"}
    return [cpu_timed(partial(dl.fit, record, *GIVEN, **options), 3)[0] for options in ({}, fixed)]


def simulated():
    clean, dirty = study(EXAMPLE1, *GIVEN), study(EXAMPLE1, *GIVEN, outlier_probability=0.05)
    simple = (clean.delay_law == "learned") & (clean.noise_law == "gaussian")
    yield row(
        "Clean Example 1: simple distributions kept", count(simple), "≥ 95%", simple.mean() >= 0.95
    )
    checked, bare = np.sum(each(costs, range(FIRST_SEED, FIRST_SEED + 100)), axis=0)
    yield row(
        "The same: CPU time, against fixed distributions",
        f"{checked / bare:.2f} times",
        "≤ 2 times",
        checked <= 2 * bare,
    )
    ratio = dirty.error.median() / clean.error.median()
    yield row(
        "5% outliers: median error, against clean",
        f"{ratio:.2f} times",
        "≤ 1.4 times",
        ratio <= 1.4,
    )
    yield coverage("5% outliers", dirty, 92)

    bursty = study(
        replace(EXAMPLE1, length=4000, noise_std=0.3), *GIVEN, seeds=100, stay_probability=0.9
    )
    rate = bursty.rate.median()
    yield row("Bursts, σ = 0.3: median share of delays right", f"{rate:.1%}", "≥ 94%", rate >= 0.94)

    steady = replace(EXAMPLE1, max_delay=0)
    drifting = study(steady, *GIVEN, noise_correlation=0.8)
    jitter = drifting.delay_law != "none"
    yield row("AR 0.8, no jitter: jitter reported", count(jitter), "≤ 5%", jitter.mean() <= 0.05)
    yield coverage("AR 0.8, no jitter", drifting, 90)
    found = study(steady, *GIVEN, noise_correlation=0.8, outlier_probability=0.03).correlation
    text = f"median {found.median():.2f}; within 0.1 on {count(abs(found - 0.8) < 0.1)}"
    yield row(
        "The same with 3% outliers: AR coefficient",
        text,
        "0.8 ± 0.1",
        abs(found.median() - 0.8) < 0.1,
    )


def imposed(whole, undisturbed, seed):
    """Whether delays imposed on the furnace are found, and leave its gain within 10%."""
    times = np.arange(4, 296, 2)
    late = whole.y[times - np.random.default_rng(seed).integers(5, size=len(times))]
    try:
        fit = dl.fit(dl.Record(whole.u, late, times), FURNACE, 4)
    except dl.AmbiguousError:
        return False
    return fit.delay_law in ("learned", "markov") and abs(gain(fit) / undisturbed - 1) < 0.1


def furnace(whole):
    found = dl.fit(dl.Record(whole.u[:150], whole.y[:150], whole.times[:150]), FURNACE, 4).delay_law
    yield row("Gas furnace, first 150 rows: jitter", found, "none", found == "none")
    undisturbed = gain(dl.fit(whole, FURNACE, 0))
    right = each(partial(imposed, whole, undisturbed), range(FIRST_SEED, FIRST_SEED + 100))
    yield row(
        "Gas furnace, delays imposed: jitter found, gain within 10%",
        count(right),
        "all",
        all(right),
    )


def run():
    yield from simulated()
    if path := measurements("5g-delays.txt"):
        delays = np.loadtxt(path, skiprows=1, usecols=2).astype(int) // 55
        real = study(
            replace(EXAMPLE1, length=4 * len(delays)), dl.FIR(6), 30, seeds=100, delays=delays
        )
        error, rate, seconds = real.error.max(), real.rate.min(), real.seconds.max()
        text = f"error {error:.3f}, {rate:.1%} of delays right, {seconds:.1f} s of CPU"
        met = error < 0.02 and rate >= 0.94 and seconds < 5
        yield row(
            "Real 5G delays, `max_delay=30`: worst of 100 seeds", text, "< 0.02, ≥ 94%, < 5 s", met
        )
    if whole := gas_furnace():
        yield from furnace(whole)
