"""Timed inputs and outputs to one fast grid."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from delaylib.checks import Array, InputError
from delaylib.plant.cleaning import standing
from delaylib.plant.files.clock import Clock

MAX_VALUES = 10**8  # samples times inputs
SLACK = 0.25  # samples: how far a step may be from a whole number of them
WINDOW = 20  # steps over which timing errors must not add up
IRREGULAR = 0.1  # the share of rows that may lie between the sampling instants


def _timed(clock: Clock, columns: list[pd.Series], notes: list[str]) -> tuple[Array, Array]:
    """The places in the table of the rows that have a value, oldest first, and their times."""
    times = clock.times.to_numpy()
    filled = np.any([column.notna() for column in columns], axis=0)
    if (lost := filled & np.isnan(times)).any():
        where, names = clock.quote(clock.times.index[lost][0]), (c.name for c in columns)
        ambiguous = clock.times.index[lost].isin(clock.ambiguous).any()
        cause = " that the change of the clocks leaves clear" if ambiguous else ""
        notes.append(f"{lost.sum()} row(s) of {', '.join(names)} have no time{cause} ({where}).")
    places = np.flatnonzero(filled & ~lost)
    places = places[np.argsort(times[places], kind="stable")]
    return places, times[places]


def _distinct(clock: Clock, column: pd.Series, places: Array, times: Array) -> Array:
    """Which of `places` hold the column's first value at each time. The others must agree."""
    values = column.to_numpy()[places]
    known = np.flatnonzero(~np.isnan(values))
    again = np.diff(times[known], prepend=-np.inf) == 0
    for k in np.flatnonzero(again & (np.diff(values[known], prepend=0) != 0))[:1]:
        one, other = column.index[places[known[k - 1 : k + 1]]]
        raise InputError(
            f"{clock.quote(other)} as in row {one}, but {column.name} is {column[other]:.15g} and "
            f"there {column[one]:.15g}",
            "keep one, or give timezone= if the clocks went back",
            "keep one, or give --timezone if the clocks went back",
        )
    return np.compress(~again, known)


def _uneven(clock: Clock, row: int, apart: float, step: float) -> ValueError:
    return ValueError(
        f"{clock.quote(row)}, where inputs are not evenly spaced ({apart:.4g} apart, {step:.4g} "
        "on average); correct it, or export at one fixed interval"
    )


def _regular(clock: Clock, places: Array, times: Array) -> Array:
    """Which rows lie on the sampling instants. A logger may restart, and log events between."""
    steps, everything = np.diff(times), np.ones(len(times), bool)
    if not steps.any() or steps.max() <= (1 + SLACK) * steps.min():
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
        raise _uneven(clock, clock.times.index[places[np.argmax(which == k + 1)]], steps[k], step)
    return np.take(kept, which)


def _grid(clock: Clock, rows: Array, times: Array, inputs: int) -> tuple[Array, float]:
    """The position of each time, and the sample time. Steps are rounded, so no error builds up."""
    if not (steps := np.diff(times)).any():  # a single sample has no sample time
        return np.zeros(len(times), np.intp), 1.0
    step = np.quantile(steps[steps > 0], 0.5, method="lower")
    single = abs(steps - step) < step / 2
    step = steps[single].mean()
    single &= abs(steps - step) <= SLACK * step
    step = steps[single].mean()
    counts = np.rint(steps / step)
    if (length := counts.sum() + 1) > min(100 * len(times), MAX_VALUES // inputs):
        k = int(steps.argmax())
        raise ValueError(
            f"{clock.quote(rows[k + (2 * k >= len(steps) - 1)])}, {counts[k]:,.0f} sample(s) from "
            f"its neighbour, and {len(times):,} rows would span {length:,.0f} samples; correct it, "
            "or split the file"
        )
    slip = (steps / step - 1) * single
    drift = np.cumsum(slip)
    for k in np.flatnonzero(abs(drift[WINDOW:] - drift[:-WINDOW]) > 2 * SLACK)[:1]:
        raise _uneven(clock, rows[k + 1], steps[k], step)
    # The shortest decimal that the scatter of the times allows: 0.1, not 0.10000003.
    error = step * max(2 * abs(slip).max() * np.sqrt(1 + (~single).sum()), 1e-4) / single.sum()
    tidy = (float(f"{step:.{digits}g}") for digits in range(1, 18))
    return np.r_[0, counts.cumsum()].astype(np.intp), next(s for s in tidy if abs(s - step) < error)


def _empty_end(times: Array, end: float, step: float) -> tuple[Array, Array]:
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


class Inputs(NamedTuple):
    u: Array
    step: float
    times: Array  # of every sample, as the file has them where it has a row


def lay_inputs(clock: Clock, inputs: list[pd.Series], notes: list[str]) -> Inputs:
    """What is left out goes to `notes`."""
    places, instants = _timed(clock, inputs, notes)
    # With no times, a blank line at the end of a file is no sample.
    timed = clock.times if clock.kind != "rows" or clock.table.sheet.bare else clock.times[:0]
    if len(timed) and not np.diff(instants).any():
        places, instants = _timed(clock, [timed], notes)
    if not len(places):
        raise ValueError(f"{clock.table.name} is empty; give at least one row of inputs")
    rows = clock.times.index.to_numpy()[places]
    if not (regular := _regular(clock, places, instants)).all():
        where = clock.quote(rows[regular.argmin()])
        notes.append(f"{(~regular).sum()} row(s) of inputs at odd times are left out ({where}).")
        places, instants, rows = places[regular], instants[regular], rows[regular]
    grid, step = _grid(clock, rows, instants, len(inputs))
    before, early = _empty_end(timed.to_numpy(), instants[0], -step)
    after, late = _empty_end(timed.to_numpy(), instants[-1], step)
    grid += before.max(initial=0)
    dated = np.r_[grid[0] - before[::-1], grid, grid[-1] + after]
    u = np.full((dated[-1] + 1, len(inputs)), np.nan)
    for k, column in enumerate(inputs):
        keep = _distinct(clock, column, places, grid)
        u[grid[keep], k] = column.to_numpy()[places[keep]]
    if unknown := len(np.unique(np.flatnonzero(np.isnan(u)) // len(inputs))):
        notes.append(f"{unknown} of {len(u)} samples lack an input; nothing is filled in.")
    return Inputs(u, step, np.interp(np.arange(len(u)), dated, np.r_[early[::-1], instants, late]))


def stopped(inputs: Inputs, clock: Clock, running: pd.Series, notes: list[str]) -> Array:
    """At which samples the plant is off. Each state holds until the next."""
    places, times = _timed(clock, [running], notes)
    latest = np.searchsorted(times, inputs.times + SLACK * inputs.step)
    off = np.r_[False, running.to_numpy()[places] < 1][latest]
    if off.any():
        notes.append(f"{off.sum()} sample(s) of a shutdown ({running.name} is below 1) are gaps.")
    return np.asarray(off)


def _synchronous(exact: Array, nearest: Array) -> Array:
    """Which outputs to keep. Frequent ones, if moved to a sample, would pass for jitter."""
    off, shared = exact - nearest, np.diff(nearest) == 0
    if len(off) < 10 or (spacing := np.median(np.diff(exact))) > 1 + SLACK:
        return np.ones(len(off), bool)
    if (np.r_[shared, False] | np.r_[False, shared]).mean() <= 0.5:
        logged = abs(off) < 1e-6  # by the inputs' logger, whose odd rows are left out
        return np.asarray(logged | (logged.mean() < 1 - IRREGULAR))
    # The shift settles a tie in the same way at every sample.
    best = pd.Series(abs(off - spacing / 8)).groupby(nearest).idxmin().to_numpy()
    best = best[abs(off[best] - np.median(off[best])) <= max(0.51 * spacing, 0.02)]
    return np.isin(np.arange(len(off)), best)


def place_outputs(
    inputs: Inputs,
    off: Array,
    slow: Clock,
    output: pd.Series,
    sides: Array,
    held: bool | None,
    notes: list[str],
) -> tuple[Array, Array]:
    """The places in the table of the outputs that are kept, and their positions in u.

    `off` marks the samples of a shutdown, and `sides` the cells that hold a limit.
    """
    u, step, instants = inputs
    places, times = _timed(slow, [output], notes)
    keep = _distinct(slow, output, places, times)
    places, times = places[keep], times[keep]
    y = output.to_numpy()[places]
    exact = np.interp(
        times, np.r_[instants[0] - step, instants, instants[-1] + step], np.arange(-1, len(u) + 1)
    )
    nearest = np.floor(exact + 0.501)  # halfway goes to the later sample, whatever the rounding
    idle, sides = np.isin(nearest, np.flatnonzero(off)), sides[places]
    new = (np.diff(y, prepend=y[:1]) != 0) | (np.diff(sides, prepend=sides[:1]) != 0)
    free = ~idle & (sides == 0)  # limits and shutdowns repeat without being held
    for run in standing(y, sides):
        free[run] = False
    dense = len(y) > 2 * np.count_nonzero(np.diff(times) > 1.5 * step)
    if held is None and free.sum() >= 10 and new[free].mean() < (0.6 if dense else 0.25):
        raise InputError(
            f"{slow.table.quote(output, output.index[places[1 + new[1:].argmin()]])} again, one of "
            f"{(~new[1:]).sum()} repeats in {len(y)} values",
            "give held=True if each result is repeated until the next, or held=False if not",
            "give --held if each result is repeated until the next, or --no-held if not",
        )
    if held:  # the first value was measured at some time before the file begins
        notes.append(f"{(~new).sum()} held value(s) of {output.name} are left out.")
        places, exact, nearest, idle = places[new], exact[new], nearest[new], idle[new]
    if idle.any():
        notes.append(f"{idle.sum()} output(s) during a shutdown are left out.")

    inside = (nearest >= 0) & (nearest < len(u))
    if outside := (~inside).sum():
        notes.append(f"{outside} output(s) outside the inputs' span are left out.")
    places, exact, nearest = (each[inside & ~idle] for each in (places, exact, nearest))
    kept = _synchronous(exact, nearest)
    if between := (~kept).sum():
        notes.append(f"{between} output(s) between input samples are left out; those on them stay.")
    if moved := (abs(exact - nearest)[kept] > 0.1).sum():
        notes.append(f"{moved} output(s) between input samples are moved to the nearest one.")
    return places[kept], nearest[kept]
