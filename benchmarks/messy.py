"""The default `fit` on the messy public records: its time, and what it must not see in them."""

from functools import partial

import numpy as np

import delaylib as dl
from benchmarks import choosing, field
from benchmarks.measure import each, row, timed, warm_up
from benchmarks.studies import count

NOISES = ("gaussian", "outliers", "autocorrelated", "autocorrelated+outliers")


def longest_delay(record, noise):
    """In samples, under that distribution of the noise; NaN if the record is refused."""
    try:
        return len(dl.fit(record, noise=noise).delay_probabilities) - 1
    except ValueError:
        return np.nan


def field_records(cases):
    seconds, fits = zip(*(timed(partial(dl.fit, case.record)) for case in cases), strict=True)
    for case, one, fit in zip(cases, seconds, fits, strict=True):
        yield row(f"Time on {case.name}", f"{one:.1f} s", "< 6 s", one < 6)
        text = f"{len(fit.outliers) / fit.used.sum():.1%}; {', '.join(fit.findings) or 'none'}"
        yield row("The same: outputs set aside as outliers; findings", text)
    median = np.median(seconds)
    yield row("Their median time", f"{median:.1f} s", "< 3 s", median < 3)
    yield row("Records that get `feedback`", count(["feedback" in fit.findings for fit in fits]))
    for case, fit in zip(cases, fits, strict=True):
        delays = [len(fit.delay_probabilities) - 1]
        delays += each(partial(longest_delay, case.record), NOISES)
        pairs = zip(("auto", *NOISES), delays, strict=True)
        odd = [f"{noise}: {'refused' if np.isnan(q) else f'0–{q}'}" for noise, q in pairs if q]
        work = f"Jitter on {case.name}, under each `noise`"
        yield row(work, "; ".join(odd) or "none", "none", not np.any(np.greater(delays, 0)))


def run():
    warm_up()
    if cases := list(field.cases()):
        yield from field_records(cases)
    (loud, error), (quiet, _) = (choosing.cost(3, 2000, noise) for noise in (0.7, 0.1))
    text = f"{loud:.1f} against {quiet:.1f} s; errors up to {error:.3f}"
    yield row("3 inputs, with white noise of 0.7 spreads, against 0.1", text)
