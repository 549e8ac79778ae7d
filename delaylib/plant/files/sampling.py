"""How a tag was logged: at which step, and whether only when it changed."""

import numpy as np
import pandas as pd

from delaylib.checks import Array, InputError
from delaylib.plant.files.tags import Tag

SLACK = 0.25  # samples: how far a step may be from a whole number of them
WINDOW = 20  # steps over which timing errors must not add up
IRREGULAR = 0.1  # the share of rows that may lie between the sampling instants
PILED = 10  # moves under twice the least; with no deadband, so many have a chance of 2⁻¹⁰
PAUSES = 3  # fewer long steps than this are outages, whatever the values do
ENOUGH = 10**4  # steps, from all over a tag, that tell its usual one
TICK = 1e-3  # seconds or time units: the finest step that times are tried on


def usual_step(tag: Tag) -> float:
    """The lower quartile of the steps, which neither missing rows nor a few extra ones move."""
    steps = np.diff(tag.times)
    return (
        float(np.quantile(steps[:: len(steps) // ENOUGH | 1], 0.25, method="lower"))
        if len(steps)
        else np.inf
    )


def logged_on_change(tag: Tag, step: float) -> bool:
    """No value repeats the last, and either the moves have a deadband or the rows no rhythm."""
    steps = np.diff(tag.times)
    if (steps > 1.5 * step).sum() < PAUSES:
        return False
    moves = np.diff(tag.values)
    sizes = abs(moves[~np.isnan(moves)])
    if not (sizes.all() and (moves > 0).any() and (moves < 0).any()):  # a counter only rises
        return False
    rhythm = max((abs(steps / one - 1) <= SLACK).mean() for one in (step, np.median(steps)))
    scattered = rhythm < 0.5 and (steps <= (1 + SLACK) * steps.min()).mean() < 0.25
    return bool(scattered or (sizes < 1.999 * sizes.min()).sum() >= PILED)


def shared_step(tags: list[Tag]) -> float:
    """The longest step on which all of their times lie."""
    times = np.unique(np.concatenate([tag.times for tag in tags]))
    ticks = np.diff(np.rint((times - times[0]) / TICK).astype(np.int64))
    if len(ticks) and np.median(ticks) > 100 * np.gcd.reduce(ticks):
        raise InputError(
            "the inputs are not evenly spaced, and their times share no step",
            "give sample_time=, such as '1min'",
            "give --sample-time, such as 1min",
        )
    return float(np.gcd.reduce(ticks) / (1 / TICK)) or 1.0


def _uneven(tag: Tag, k: int, apart: float, step: float) -> InputError:
    return InputError(
        f"{tag.quote(k)}, where inputs are not evenly spaced ({apart:.4g} apart, {step:.4g} "
        "on average)",
        "correct it, or give sample_time=",
        "correct it, or give --sample-time",
    )


def regular_rows(tag: Tag) -> Array:
    """Which rows lie on the sampling instants. A logger may restart, and log events between."""
    clock, places, times = tag.clocks[0], tag.places, tag.times
    steps, everything = np.diff(times), np.ones(len(times), bool)
    if clock.kind == "rows" or not steps.any() or steps.max() <= (1 + SLACK) * steps.min():
        return everything
    steps = steps[steps > 0]
    step = np.quantile(steps, 0.5, method="lower")
    error = abs(steps / step - 1)
    rough = steps[error > SLACK] / steps[error < 0.5].mean()
    if (abs(rough - np.rint(rough).clip(1)) <= SLACK).all():
        return everything
    written = np.diff(times[places.argsort()])
    back = abs(written[written * np.median(written) < 0])
    if clock.kind.endswith("without a zone") and back.size and (abs(back - 3600) < 2 * step).all():
        return everything  # the clocks went back, and the hours must not be mixed

    moments, which = np.unique(times, return_inverse=True)
    single = error <= np.clip(4 * np.median(error), 1e-3, SLACK)
    step = steps[single].mean()
    sure = moments[np.r_[single, False] | np.r_[False, single]]
    before = np.r_[np.nan, sure][np.searchsorted(sure, moments)]
    after = np.r_[sure, np.nan][np.searchsorted(sure, moments, side="right")]
    periods = np.array([moments - before, after - moments]) / step
    miss = pd.Series(np.fmin(*abs(periods - np.rint(periods))))
    alone = np.fmin(*periods) > 1 + SLACK  # within a pause, where half of all times fit by chance
    miss = miss[miss <= np.where(alone, np.clip(4 * np.median(error), 0.05, SLACK), SLACK)]
    sample = np.cumsum(np.diff(moments[miss.index], prepend=-np.inf) >= step / 2)
    kept = np.isin(np.arange(len(moments)), miss.groupby(sample).idxmin())
    counts = np.diff(moments[kept]) / step
    restarts = (abs(counts - np.rint(counts)) > SLACK) & (counts < WINDOW)
    if (~kept).sum() + restarts.sum() > max(2, IRREGULAR * len(moments)):
        k = int(np.argmax(~single))
        raise _uneven(tag, int(np.argmax(which == k + 1)), steps[k], step)
    return np.take(kept, which)


def positions(tag: Tag, most: int) -> tuple[Array, float]:
    """The position of each time, and the sample time. Steps are rounded, so no error builds up."""
    times = tag.times
    if not (steps := np.diff(times)).any() or tag.clocks[0].kind == "rows":  # no step to find
        return (times - times[0]).astype(np.intp), 1.0
    step = np.quantile(steps[steps > 0], 0.5, method="lower")
    single = abs(steps - step) < step / 2
    step = steps[single].mean()
    single &= abs(steps - step) <= SLACK * step
    step = steps[single].mean()
    counts = np.rint(steps / step)
    if (length := counts.sum() + 1) > min(100 * len(times), most):
        k = int(steps.argmax())
        raise ValueError(
            f"{tag.quote(k + (2 * k >= len(steps) - 1))}, {counts[k]:,.0f} sample(s) from "
            f"its neighbour, and {len(times):,} rows would span {length:,.0f} samples; correct it, "
            "or split the file"
        )
    slip = (steps / step - 1) * single
    drift = np.cumsum(slip)
    for k in np.flatnonzero(abs(drift[WINDOW:] - drift[:-WINDOW]) > 2 * SLACK)[:1]:
        raise _uneven(tag, k + 1, steps[k], step)
    # The shortest decimal that the scatter of the times allows: 0.1, not 0.10000003.
    error = step * max(2 * abs(slip).max() * np.sqrt(1 + (~single).sum()), 1e-4) / single.sum()
    tidy = (float(f"{step:.{digits}g}") for digits in range(1, 18))
    return np.r_[0, counts.cumsum()].astype(np.intp), next(s for s in tidy if abs(s - step) < error)


def empty_end(times: Array, end: float, step: float) -> tuple[Array, Array]:
    """How many steps past `end` the rows with no inputs lie, and their times.

    They are samples as far as half of the samples have a row, which a footer's date or a long
    history of lab results does not.
    """
    times = times[(times - end) / step > 1 - SLACK]
    counts = (times - end) / step
    regular = abs(counts - np.rint(counts)) <= SLACK
    counts, first = np.unique(np.rint(counts[regular]).astype(np.intp), return_index=True)
    kept = counts <= counts[counts <= 2 * np.arange(1, len(counts) + 1)].max(initial=0)
    return counts[kept], times[regular][first][kept]
