"""A measured room response of 1,000 and 10,000 taps, on white and on coloured input."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import scipy.io.wavfile
import scipy.signal

import delaylib as dl
from benchmarks.measure import measurements, row, timed
from delaylib.compendium.examples import Example


def room(path, taps, outputs, pole=0.0):
    theta = scipy.io.wavfile.read(path)[1][:taps].astype(float)
    example = Example(dl.FIR(taps), theta / np.linalg.norm(theta), 4 * outputs, 4, 3)
    u = scipy.signal.lfilter([1], [1, -pole], np.random.default_rng(1).normal(size=4 * outputs))
    return example, example.simulate(0, u=u / u.std()).record


def dense_em(record, order, iterations):
    """Eq. 4 and eq. 8 on the full array of regressors, with Q by one symmetric product."""
    lags = record.times[:, None, None] - np.arange(4)[:, None] - np.arange(1, order + 1)
    phi = np.where(lags >= 0, record.u[lags.clip(0)], 0)
    thetas = [np.zeros(order)]
    for _ in range(iterations):
        log_w = -((record.y[:, None] - phi @ thetas[-1]) ** 2) / (2 * 0.1**2)
        w = np.exp(log_w - log_w.max(axis=1, keepdims=True))
        root = np.sqrt(w / w.sum(axis=1, keepdims=True))
        weighted = (root[..., None] * phi).reshape(-1, order)
        thetas.append(
            np.linalg.solve(weighted.T @ weighted, (root * record.y[:, None]).ravel() @ weighted)
        )
    return np.array(thetas)


def emd(example, record, iterations):
    return dl.iterate(record, example.model, dl.EMD(), 3, 0.1, iterations=iterations).thetas


def first_within(example, thetas, error):
    return int(np.flatnonzero(example.error(thetas) <= 1.02 * error)[0])


def emd_until(example, record, error):
    """The seconds that EMD takes, stopped with hindsight as soon as it is within 2% of `error`."""
    count = first_within(example, emd(example, record, 40), error)
    return timed(lambda: emd(example, record, count), 3)[0]


def fit_alone(path, taps, outputs, pole):
    """In a process of its own, so that its peak memory is the fit's."""
    example, record = room(path, taps, outputs, pole)
    seconds, fit = timed(lambda: dl.fit(record, example.model, 3))
    fit.summary()
    return (
        seconds,
        example.error(fit.theta),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    )


def run():
    if not (path := measurements("room-response.wav")):
        return
    for taps, outputs, pole in ((10_000, 200_000, 0.0), (1000, 10_000, 0.0), (1000, 10_000, 0.95)):
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            seconds, error, peak = pool.submit(fit_alone, path, taps, outputs, pole).result()
        work = f"`fit`, {taps:,} taps, {outputs:,} outputs, {'coloured' if pole else 'white'} input"
        text = f"{seconds:.1f} s, {peak:.2f} GiB, error {error:.4f}"
        if taps == 1000:
            yield row(work, text)
            continue
        base = emd_until(*room(path, taps, outputs), error)
        text += f"; EMD takes {base:.2f} s: {seconds / base:.1f} times"
        yield row(work, text, "< 1 GiB, ≤ 10 times", peak < 1 and seconds <= 10 * base)

    dl.fit(dl.EXAMPLE1.simulate(0).record)  # loading numba is timed elsewhere
    for pole in (0.0, 0.95):
        example, record = room(path, 1000, 10_000, pole)
        seconds, fit = timed(lambda: dl.fit(record, example.model, 3))  # noqa: B023
        more = timed(lambda: fit.stderr)[0]  # noqa: B023
        work = f"`stderr` of 1,000 taps, {'coloured' if pole else 'white'} input, against the fit"
        text = f"{more:.2f} against {seconds:.2f} s: {more / seconds:.1f} times"
        yield row(work, text, "≤ 5 times", more <= 5 * seconds)

    example, record = room(path, 1000, 10_000, 0.95)
    plain = example.error(dl.fit(record, example.model, 3).theta)
    seconds, fit = timed(lambda: dl.fit(record, dl.FIR(1000, smooth=True), 3))
    fall = 1 - example.error(fit.theta) / plain
    text, met = f"{seconds:.1f} s, an error {fall:.0%} lower", fall >= 0.15 and seconds < 5
    yield row("The same with `smooth=True`", text, "≥ 15%, < 5 s", met)

    example, record = room(path, 1000, 10_000)
    error = example.error(emd(example, record, 100)[-1])
    ours = emd_until(example, record, error)
    count = first_within(example, dense_em(record, 1000, 16), error)
    theirs, _ = timed(lambda: dense_em(record, 1000, count))
    text = (
        f"{ours:.2f} against {theirs:.1f} s, to an error of {error:.4f}: {theirs / ours:.0f} times"
    )
    yield row(
        "`iterate` with EMD, 1,000 taps, against dense NumPy",
        text,
        "≥ 20 times",
        theirs >= 20 * ours,
    )
