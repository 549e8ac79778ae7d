"""Whether the two halves of a real record, fitted apart, agree on its gains within their errors."""

import numpy as np

import delaylib as dl
from benchmarks import field, made, public
from benchmarks.field import Z
from benchmarks.measure import each, row
from benchmarks.studies import count

# Reference value: the median width of an interval over its gain, measured once at commit 97f4a24.
# There, 38 of 44 gains agreed.
RELEASE_WIDTH = 1.751


def records():
    """Each record's name and the whole of it, with outputs as rare as in the other suites."""
    for case in field.cases():
        yield case.name, case.whole
    for name, file, inputs, output, every in public.HALVED:
        if columns := public.read(file, inputs, output):
            u, y = columns
            yield name, dl.Record(u, y[::every], np.arange(0, len(y), every))
    for file in ("eastman-train", "eastman-test"):
        if columns := public.read(file, public.EASTMAN_INPUTS, "xmeas38"):
            u, y = columns
            yield file, dl.Record(u, y[public.changes(y)], public.changes(y))


def estimates(record):
    """The gains and their standard errors, shape (2, 2, inputs); None if a half is refused."""
    middle = len(record.u) // 2
    fits = [made.attempt(half) for half in (record.between(stop=middle), record.between(middle))]
    if all(fits):
        return np.array([[fit.gains for fit in fits], [fit.gain_stderr for fit in fits]])


def run():
    cases, agreed, widths = dict(records()), [], []
    for name, found in zip(cases, each(estimates, cases.values()), strict=True):
        work = f"The halves of {name}: gains that agree"
        if found is None:
            yield row(work, "a half is refused")
            continue
        gains, stderr = found
        acts = gains != 0
        agree = (np.abs(gains[0] - gains[1]) <= Z * np.hypot(*stderr))[acts.any(axis=0)]
        width = 2 * Z * stderr[acts] / np.abs(gains[acts])
        yield row(work, f"{count(agree)}; median width {np.median(width):.0%}")
        agreed.extend(agree)
        widths.extend(width)
    if agreed:
        share, width = np.mean(agreed), np.median(widths)
        work = "Gains that act in either half, and agree within their 95% interval"
        yield row(work, f"{count(agreed)}: {share:.1%}", "≥ 90%", share >= 0.9)
        text, met = f"{width:.1%} against {RELEASE_WIDTH:.1%}", width <= 1.25 * RELEASE_WIDTH
        yield row("Median width of an interval, over its gain", text, "≤ 1.25 times", met)
