"""Tags to one fast grid."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from delaylib.checks import Array, InputError
from delaylib.plant.cleaning import standing
from delaylib.plant.files import sampling
from delaylib.plant.files.sampling import IRREGULAR, SLACK
from delaylib.plant.files.tags import Tag

MAX_VALUES = 10**8  # samples times inputs
HOLD = 1.5  # of its own steps, for which a slower input is held: past that, a row is missing
OUTAGE = 3  # samples with no row of any regular input, from which the logger counts as down
SAME = 1e-3  # samples: times or steps that differ by less are one


class Inputs(NamedTuple):
    u: Array
    step: float
    times: Array  # of every sample, as the file has them where it has a row
    on_change: list[str]  # the inputs that were logged only when they changed


def _distinct(tag: Tag, times: Array) -> Tag:
    """One row for each of `times`. The others must agree with it, or be bad."""
    if (times[1:] != times[:-1]).all():
        return tag
    known = np.flatnonzero(~np.isnan(tag.values))
    differ = (np.diff(times[known]) == 0) & (np.diff(tag.values[known]) != 0)
    for one, other in zip(known[:-1][differ], known[1:][differ], strict=True):
        raise InputError(
            f"{tag.quote(other)} as in row {tag.row(one)[1]}, but {tag.name} is "
            f"{tag.values[other]:.15g} and there {tag.values[one]:.15g}",
            "keep one, or give timezone= if the clocks went back",
            "keep one, or give --timezone if the clocks went back",
        )
    order = np.lexsort((np.isnan(tag.values), times))
    return tag[order[np.diff(times[order], prepend=-np.inf) > 0]]


def _logged(
    tags: list[Tag], step: float, most: int, notes: list[str]
) -> tuple[Array, float, Array]:
    """The instants at which the quickest inputs were logged, their step, and the odd times."""
    lead, clock = tags[0], tags[0].clocks[0]
    for tag in (tag for tag in tags[1:] if not np.array_equal(tag.times, tags[0].times)):
        near = [lead.times.searchsorted(tag.times + side * (1 - SLACK) * step) for side in (-1, 1)]
        lead = lead.joined(tag[near[0] == near[1]])  # its rows where the others have none
    # With no times, a blank line at the end of a file is no sample.
    timed = np.concatenate([each.times for each in tags[0].clocks])
    timed = timed if clock.kind != "rows" or clock.table.sheet.bare else timed[:0]
    if len(timed) and not np.diff(lead.times).any():
        rows = timed.argsort(kind="stable")[: np.isfinite(timed).sum()]
        lead = Tag(lead.name, lead.clocks, rows, timed[rows], *np.zeros((2, len(rows))))
    if not len(lead.times):
        raise ValueError(f"{clock.table.name} is empty; give at least one row of inputs")
    if len(odd := lead.times[~(regular := sampling.regular_rows(lead))]):
        where, lead = lead.quote(regular.argmin()), lead[regular]
        notes.append(f"{len(odd)} row(s) of inputs at odd times are left out ({where}).")
    grid, step = sampling.positions(lead, most)
    _distinct(lead, grid)
    before, early = sampling.empty_end(timed, lead.times[0], -step)
    after, late = sampling.empty_end(timed, lead.times[-1], step)
    dated = np.r_[-before[::-1], grid, grid[-1] + after]
    instants = np.r_[early[::-1], lead.times, late]
    if (np.diff(dated) != 1).any():
        instants = np.interp(np.arange(dated[0], dated[-1] + 1), dated, instants)
    return instants, clock.nominal(step, instants), odd


def _even(tags: list[Tag], step: float, averaged: bool, most: int) -> Array:
    """Instants that span the tags' tables. Averages end at whole multiples of the step."""
    first = min(tag.times.min(initial=np.inf) for tag in tags)
    first = np.ceil(first / step - SAME) * step if averaged else first
    last = max(clock.times.max() for tag in tags for clock in tag.clocks)
    if not (length := np.floor((last - first) / step + SAME) + 1) <= most:
        raise ValueError(f"the grid would have {length:,.0f} samples; split the file")
    return np.asarray(first + step * np.arange(max(length, 1)))


def _sampled(
    tag: Tag, instants: Array, step: float, hold: float, notes: list[str]
) -> tuple[Array, Array]:
    """The mean of the rows in the sample that ends at each instant, or else the last row's value
    while it is younger than `hold`. Also the time of that last row, or −∞."""
    if np.array_equal(tag.times, instants):
        return tag.values, tag.times
    ends = instants + SAME * step
    last = tag.times.searchsorted(ends, side="right")
    values, times = np.r_[np.nan, tag.values][last], np.r_[-np.inf, tag.times][last]
    counts = np.diff(last, prepend=tag.times.searchsorted(ends[0] - step, side="right"))
    if counts.max() > 1 and hold < np.inf:
        inside = pd.Series(tag.values[last[-1] - counts.sum() : last[-1]])
        values[counts > 0] = inside.groupby(np.arange(len(ends)).repeat(counts)).mean()
        notes.append(f"{tag.name} is averaged over each of {(counts > 1).sum()} sample(s).")
    stale = (counts == 0) & (ends - times >= hold)
    values[stale], times[stale] = np.nan, -np.inf
    if hold and (held := ((counts == 0) > np.isnan(values)).sum()):
        how = "only when it changes" if hold == np.inf else "less often than the samples"
        notes.append(f"{tag.name} is logged {how}, and is held for {held} sample(s).")
    return values, times


def lay_inputs(
    tags: list[Tag], sample_time: float | None, on_change: list[str] | None, notes: list[str]
) -> Inputs:
    """What is held, averaged or left out goes to `notes`."""
    tags, most = [_distinct(tag, tag.times) for tag in tags], MAX_VALUES // len(tags)
    steps = {tag.name: sampling.usual_step(tag) for tag in tags}
    if on_change is None:
        on_change = [tag.name for tag in tags if sampling.logged_on_change(tag, steps[tag.name])]
    regular = [tag for tag in tags if tag.name not in on_change]
    quickest = min((steps[tag.name] for tag in regular), default=np.inf)
    leads = [tag for tag in regular if steps[tag.name] <= (1 + SLACK) * quickest]
    step, odd = sample_time or quickest, np.empty(0)
    if not any(len(tag.times) for tag in tags) or (not on_change and quickest == np.inf):
        instants, step, odd = _logged(tags, step, most, notes)
        step = step if len(instants) > 1 else sample_time or step
    elif quickest < np.inf and abs(quickest / step - 1) <= SLACK:
        leads.sort(key=lambda tag: -len(tag.times))
        instants, step, odd = _logged(leads, quickest, most, notes)
        # Where inputs are stamped a moment apart, a sample is complete with the last of them.
        for tag in (tag for tag in regular if not np.array_equal(tag.times, instants)):
            times = tag.times[~np.isin(tag.times, odd)]
            before = (instants.searchsorted(times, side="right") - 1).clip(0)
            if 2 * (close := abs(times - instants[before]) <= SLACK * step).sum() > len(times):
                np.maximum.at(instants, before[close], times[close])
    else:
        step = sample_time or sampling.shared_step(tags)
        instants = _even(tags, step, quickest < step, most)
    if sample_time and abs(step / sample_time - 1) > SAME:
        step, instants, odd = sample_time, _even(tags, sample_time, True, most), odd[:0]

    u, logged = np.empty((2, len(tags), len(instants)))
    changing = np.array([tag.name in on_change for tag in tags])
    for k, tag in enumerate(tags):
        slower = (1 + SLACK) * step < steps[tag.name] < np.inf and (
            len(tag.times) > 2 or sample_time
        )
        hold = np.inf if changing[k] else HOLD * steps[tag.name] if slower else 0
        rows = tag[~np.isin(tag.times, odd)] if len(odd) and not changing[k] else tag
        u[k], logged[k] = _sampled(rows, instants, step, hold, notes)
    if on_change and quickest < np.inf:  # a change during an outage would have left no row
        silent = pd.Series(np.isinf(logged[~changing]).all(axis=0))
        down = silent & (silent.groupby((~silent).cumsum()).transform("sum") >= OUTAGE)
        since = np.maximum.accumulate(
            np.where(down & ~silent.shift(fill_value=True), instants, -np.inf)
        )
        u[changing[:, None] & (logged < since - step * (1 - SAME))] = np.nan
    if unknown := np.isnan(u).any(axis=0).sum():
        counts = zip(tags, np.isnan(u).sum(axis=1), strict=True)
        each = ", ".join(f"{tag.name} in {count}" for tag, count in counts if count)
        notes.append(f"{unknown} of {len(instants)} samples lack an input ({each}).")
    return Inputs(u.T, step, instants, on_change)


def stopped(inputs: Inputs, running: Tag, notes: list[str]) -> Array:
    """At which samples the plant is off. Each state holds until the next."""
    running = running[~np.isnan(running.values)]
    latest = np.searchsorted(running.times, inputs.times + SLACK * inputs.step)
    off = np.r_[False, running.values < 1][latest]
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
    apart = np.diff(exact, prepend=-np.inf, append=np.inf)
    frequent = np.minimum(apart[:-1], apart[1:])[best] < 1 - SLACK  # the others have no rival
    miss = abs(off[best] - np.median(off[best[frequent]] if frequent.any() else 0))
    best = best[~frequent | (miss <= max(0.51 * spacing, 0.02))]
    return np.isin(np.arange(len(off)), best)


def _without_replicates(tag: Tag, notes: list[str]) -> Tag:
    """With the mean of different results for one time. A mean with a limit in it is a limit."""
    if (first := np.diff(tag.times, prepend=-np.inf) > 0).all():
        return tag
    results = pd.DataFrame({"time": tag.times, "y": tag.values, "side": tag.sides})
    means = (results := results.drop_duplicates()).groupby("time").mean()
    if extra := len(results) - len(means):
        notes.append(f"{extra} replicate(s) of {tag.name} are averaged with their like in time.")
    return replace(tag[first], values=means.y.to_numpy(), sides=np.sign(means.side.to_numpy()))


def place_outputs(
    inputs: Inputs, off: Array, output: Tag, held: bool | None, notes: list[str]
) -> tuple[Tag, Array]:
    """The outputs that are kept, and their positions in u. `off` marks a shutdown's samples."""
    u, step, instants, _ = inputs
    output = _without_replicates(output[~np.isnan(output.values)], notes)
    times, y, sides = output.times, output.values, output.sides
    exact = np.interp(
        times, np.r_[instants[0] - step, instants, instants[-1] + step], np.arange(-1, len(u) + 1)
    )
    nearest = np.floor(exact + 0.501)  # halfway goes to the later sample, whatever the rounding
    idle = np.isin(nearest, np.flatnonzero(off))
    new = (np.diff(y, prepend=y[:1]) != 0) | (np.diff(sides, prepend=sides[:1]) != 0)
    free = ~idle & (sides == 0)  # limits and shutdowns repeat without being held
    for run in standing(y, sides):
        free[run] = False
    dense = len(y) > 2 * np.count_nonzero(np.diff(times) > 1.5 * step)
    if held is None and free.sum() >= 10 and new[free].mean() < (0.6 if dense else 0.25):
        clock, row = output.row(k := 1 + new[1:].argmin())
        raise InputError(
            f"{clock.table.name}, row {row}: {output.name} is '{y[k]}' again, one of "
            f"{(~new[1:]).sum()} repeats in {len(y)} values",
            "give held=True if each result is repeated until the next, or held=False if not",
            "give --held if each result is repeated until the next, or --no-held if not",
        )
    if held:  # the first value was measured at some time before the file begins
        notes.append(f"{(~new).sum()} held value(s) of {output.name} are left out.")
        output, exact, nearest, idle = output[new], exact[new], nearest[new], idle[new]
    if idle.any():
        notes.append(f"{idle.sum()} output(s) during a shutdown are left out.")

    inside = (nearest >= 0) & (nearest < len(u))
    if outside := (~inside).sum():
        notes.append(f"{outside} output(s) outside the inputs' span are left out.")
    inside &= ~idle
    output, exact, nearest = output[inside], exact[inside], nearest[inside]
    kept = _synchronous(exact, nearest)
    if between := (~kept).sum():
        notes.append(f"{between} output(s) between input samples are left out; the nearest stay.")
    if moved := (abs(exact - nearest)[kept] > 0.1).sum():
        notes.append(f"{moved} output(s) between input samples are moved to the nearest one.")
    return output[kept], nearest[kept]
