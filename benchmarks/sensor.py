"""`nowcast` on new data: its bands, its error against other estimates, and its speed."""

import resource
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.stats import gmean

import delaylib as dl
from benchmarks import campaign, field, made, public
from benchmarks.field import Z, held, rms
from benchmarks.measure import each, row, timed
from benchmarks.studies import FIRST_SEED, count

SEEDS = range(FIRST_SEED + 30_000, FIRST_SEED + 30_030)
PERIOD, DELAYS, OUTPUTS, NOISE = 5, 4, 400, 0.2
NOISES = {  # the noise's correlation between outputs, and the chance that a delay stays
    "white noise": (0.0, 0.0),
    "drifting noise": (0.9, 0.0),
    "drifting noise and bursts": (0.9, 0.8),
}
# Words in the descriptions of `campaign`'s plants. These are sound, yet could look like faults.
AWKWARD = {"pulsed": "pulsed inputs", "steps": "stepped inputs", "heavy-tailed": "heavy tails"}
AWKWARD_SEEDS = campaign.SEEDS[:60]
INPUTS = Path(__file__).parents[1] / "data" / "inputs"
# Reference values: the error, over holding's, of the fixed filter, which `nowcast` was at commit
# 97f4a24. It kept θ as fitted. Each was measured once, with that commit's `fit`, on these cases.
FIXED_FILTER = {
    "air": 0.455,
    "turbine": 0.895,
    "flotation": 0.925,
    "tower": 0.570,
    "fulda": 1.001,
    "flutter, every output": 0.3032,
    "flutter, every third": 0.2479,
    "tanks": 0.2638,
    "debutanizer": 0.4885,
    "steam flow": 0.1945,
    "drum pressure": 0.2007,
    "eastman": 0.4358,
}


def operate(rng, responses, memory, stay, period=PERIOD):
    """A record, the noise-free response, and the quantity itself."""
    length = made.RUN_IN + OUTPUTS * period
    u = np.column_stack([made.steps(rng, length), made.coloured(rng, length)])
    x = sum(lfilter(taps, 1, column) for taps, column in zip(responses, u.T, strict=True))
    pole = memory ** (1 / period)
    noise = lfilter([NOISE * np.sqrt(1 - pole**2)], [1, -pole], made.white(rng, length))
    delays = rng.integers(DELAYS, size=OUTPUTS)
    delays = delays[np.maximum.accumulate(np.arange(OUTPUTS) * (rng.random(OUTPUTS) >= stay))]
    u, x, noise = (signal[made.RUN_IN :] for signal in (u, x, noise))
    times = np.arange(period - 1, len(u), period)
    return dl.Record(u, x[times - delays] + noise[times], times), x, x + noise * (memory > 0)


def oracle(record, x, memory, stay):
    """Each output as the exact filter predicts it, knowing the plant and both distributions."""
    transition = stay * np.eye(DELAYS) + (1 - stay) / DELAYS
    posterior, last, predicted = np.full(DELAYS, 1 / DELAYS), np.zeros(DELAYS), []
    for time, y in zip(record.times, record.y, strict=True):
        table = x[time - np.arange(DELAYS)]
        prior, means = posterior[:, None] * transition, memory * last[:, None] + table
        predicted.append(np.sum(prior * means))
        cost = (y - means) ** 2 / (2 * NOISE**2 * (1 - memory**2))
        posterior = np.sum(prior * np.exp(cost.min() - cost), axis=0)
        posterior, last = posterior / posterior.sum(), y - table
    return np.array(predicted)


def share_ok(now, start=0):
    return np.mean(now.status[start:] == "ok")


def sound(name, shares):
    """The row for the shares of rows that are `ok`, one for each of some sound plants."""
    mean = np.mean(shares)
    text = f"{mean:.1%}, at worst {min(shares):.1%}; {count(np.less(shares, 0.95))} under 95%"
    return row(f"{name}: rows that are `ok`", text, "≥ 95%", mean >= 0.95)


def made_plant(memory, stay, seed):
    """On the next record: the bands' coverage, the error over the oracle's, and the share `ok`."""
    rng = np.random.default_rng(seed)
    responses = [made.lag(rng, rng.integers(1, 10)) for _ in range(2)]
    (first, *_), (record, x, truth) = (operate(rng, responses, memory, stay) for _ in range(2))
    now, settled = dl.fit(first).nowcast(record), record.times > 100  # the oracle knows the past
    errors = [(record.y - one)[settled] for one in (now.expected, oracle(record, x, memory, stay))]
    return (
        np.mean(np.abs(now.value - truth) < Z * now.std),
        np.mean(np.abs(now.expected - record.y) < Z * now.spread),
        rms(errors[0]) / rms(errors[1]),
        share_ok(now),
    )


def made_plants():
    for name, noise in NOISES.items():
        *results, ok = np.transpose(each(partial(made_plant, *noise), SEEDS))
        *covered, ratio = np.mean(results, axis=1)
        text = f"{covered[0]:.1%} of the quantity, {covered[1]:.1%} of the outputs"
        met = all(0.92 <= share <= 0.98 for share in covered)
        yield row(f"Made plants, {name}: the bands cover", text, "92–98%", met)
        yield row("The same: error, over the oracle's", f"{ratio:.2f}", "≤ 1.2", ratio <= 1.2)
        yield sound("The same", ok)


def awkward_plant(seed):
    """It is replayed on the record that it was fitted on. A refusal leaves nothing to replay."""
    record, _, description = campaign.plant(seed)
    if any(word in description for word in AWKWARD) and (fit := made.attempt(record)):
        return description, share_ok(fit.nowcast(record))


def awkward_plants():
    shares = list(filter(None, each(awkward_plant, AWKWARD_SEEDS)))
    for word, name in AWKWARD.items():
        yield sound(f"Random plants with {name}", [ok for text, ok in shares if word in text])


def replay(case):
    """A case of `public`, with its later outputs arriving at the fitted rate."""
    train = case.record
    continued = np.array_equal(case.u[: len(train.u)], train.u)
    every = np.median(np.diff(train.times)) / np.median(np.diff(case.times))
    old, new = slice(len(train.y) * continued), slice(0, None, round(every))
    times, y = np.append(train.times[old], case.times[new]), np.append(train.y[old], case.y[new])
    truth = np.full(len(case.u), np.nan)
    truth[case.times] = case.y
    start = max(case.times[0], times[0] + 1)  # before the first output there is nothing to hold
    return field.Case(case.name, train, replace(train, u=case.u, y=y, times=times), truth, start)


def real_record(case, now):
    """The rows that every real record gets."""
    error, fixed = case.over_holding(now.value), FIXED_FILTER[case.name]
    text = f"{error:.3f} against {fixed:.3f}: {error / fixed:.2f}"
    work = f"Error on {case.name}, over holding's, against the fixed filter"
    yield row(work, text, "≤ 1.03", error <= 1.03 * fixed)
    covered = case.outputs_covered(now)
    met = 0.9 <= covered <= 0.98
    yield row("The same: the outputs' band covers", f"{covered:.1%}", "90–98%", met)
    yield row("The same: rows that are `ok`", f"{share_ok(now, case.start):.1%}")


def public_records():
    errors = []
    for case in map(replay, public.cases()):
        fit = dl.fit(case.record)
        now, x = fit.nowcast(case.whole), fit.predict(case.whole.u)
        yield from real_record(case, now)
        ratio = case.error(now.value) / case.error(x + held(case.lab - x))
        yield row("The same: error, over a bias update's", f"{ratio:.2f}", "≤ 1.05", ratio <= 1.05)
        errors.append(case.over_holding(now.value))
    if errors:
        median = np.median(errors)
        yield row("Their median error, over holding's", f"{median:.2f}", "≤ 0.5", median <= 0.5)


def against_pls(seconds, theirs):
    return f"{seconds:.2f} against {theirs:.2f} s: {theirs / seconds:.1f} times as fast"


def field_records():
    from benchmarks.sensor_peers import estimates

    results = []
    for case in field.cases():
        call = partial(dl.fit(case.record).nowcast, case.whole)
        call()  # compiling is timed elsewhere
        seconds, now = timed(call)
        yield from real_record(case, now)
        peers, pls_seconds = estimates(case)
        errors = {name: case.over_holding(estimate) for name, estimate in peers.items()}
        best = min(errors, key=errors.get)
        ratio = case.over_holding(now.value) / errors[best]
        text = "; ".join(f"{name} {error:.3f}" for name, error in errors.items())
        yield row("The same: the peers' errors, over holding's", text)
        text = f"{ratio:.3f} of {best}"
        yield row("The same: error, over the best peer's", text, "≤ 1.10", ratio <= 1.1)
        yield row("The same: time, against locally weighted PLS", against_pls(seconds, pls_seconds))
        results.append((ratio, seconds, pls_seconds))
    if results:
        ratios, seconds, pls_seconds = np.transpose(results)
        mean, ours, theirs = gmean(ratios), seconds.sum(), pls_seconds.sum()
        work = "Field records: error over the best peer's, geometric mean"
        yield row(work, f"{mean:.3f}", "≤ 0.97", mean <= 0.97)
        work = "Field records: total time, against locally weighted PLS"
        yield row(work, against_pls(ours, theirs), "≥ 2 times", theirs >= 2 * ours)


def million_samples():
    """The seconds and the peak GiB. Run it in a process of its own, so that the peak is its own."""
    rng = np.random.default_rng(0)
    responses = [made.lag(rng, 3), made.lag(rng, 7)]
    short = operate(rng, responses, 0.9, 0.8, period=50)[0]
    fit, copies = dl.fit(short), 10**6 // len(short.u)
    u, starts = np.tile(short.u, (copies, 1)), len(short.u) * np.arange(copies)[:, None]
    u[::997, 0] = np.nan
    record = dl.Record(u, np.tile(short.y, copies), (starts + short.times).ravel(), gaps=True)
    seconds = timed(lambda: fit.nowcast(record), 2)[0]
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def speed():
    columns = {"inputs": ["steam", "feed"], "output": "purity", "time": "timestamp"}
    first, second = (dl.read_record(INPUTS / f"week{n}.csv", **columns) for n in (1, 2))
    seconds = timed(partial(dl.fit(first).nowcast, second), 3)[0]
    yield row("A week's file, once loaded", f"{seconds:.3f} s", "< 0.2 s", seconds < 0.2)
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        seconds, peak = pool.submit(million_samples).result()
    work = "A million samples of two inputs and 20,000 outputs, with gaps, drift and bursts"
    yield row(work, f"{seconds:.2f} s, {peak:.2f} GiB", "< 5 s, < 1 GiB", seconds < 5 and peak < 1)


def run():
    for part in (made_plants, awkward_plants, public_records, field_records, speed):
        yield from part()
