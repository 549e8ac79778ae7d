"""Outputs that say nothing of the plant: those of a shutdown, and those that were interpolated."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.record import Record
from delaylib.plant import tuning

if TYPE_CHECKING:
    from delaylib.plant.result import Fit

SHORTEST_RUN = 3  # equal outputs in a row; fewer are left to the model of outliers
UNEXPLAINED = 4  # standard errors, which chance seldom reaches even in a long run
FINEST = 1e-5  # of the largest output: the rounding of six digits, which exports often have
STRAIGHT_SHARE = 0.45  # of the outputs; just under the half that a result on every other one gives
SHARP = 5  # rounding steps; where chords only follow a smooth curve, corners stand out by up to 4
FEWEST_CORNERS = 5  # results; a few ramps are no evidence of interpolation
RAMP_ROWS = 2000  # outputs on which the inputs may explain the ramps; this bounds the cost


def standing(y: Array, censored: Array) -> list[slice]:
    """The runs of equal outputs that lie outside the central 80% of the other values by its width.

    The value of such runs counts once, so that long or frequent shutdowns do not hide themselves.
    A run that is shorter than is usual among ordinary values is only a repeated result.
    """
    edges = np.flatnonzero(np.diff(y, prepend=np.nan, append=np.nan))
    long = np.diff(edges) >= SHORTEST_RUN
    if not long.any():
        return []
    starts, stops = edges[:-1][long], edges[1:][long]
    values = np.r_[y[edges[:-1][~long]], np.unique(y[starts])]
    low, high = np.quantile(values, [0.1, 0.9], method="nearest")
    far = (abs(y[starts] - y[starts].clip(low, high)) > high - low) & (censored[starts] == 0)
    if not far.all():
        far &= stops - starts >= np.median((stops - starts)[~far])
    return list(map(slice, starts[far], stops[far], strict=True))


def _explains(fit: Fit, record: Record, run: slice) -> bool:
    """Whether the response goes there and back too, or passes a limit that the outputs approach."""
    around = slice(max(run.start - 1, 0), run.stop + 1)
    value, y, times = record.y[run.start], record.y[around], record.times[around]
    miss = fit.predict(record)[(times - fit.delay_probabilities.argmax()).clip(0)] - y
    inward = fit.signals.usual.middle - value
    if (abs(y - value) < abs(inward) / 2).all():
        miss = (miss * np.sign(inward)).clip(0)
    away = np.nan_to_num(record.u.reshape(len(record.u), -1)[times] - fit.signals.levels)
    error = fit.noise_std + (abs(away).max(axis=0) @ fit.gain_stderr if fit.transfers else 0)
    return bool((abs(miss) <= UNEXPLAINED * error).all())


def _heights(times: Array, y: Array) -> Array:
    """How far each point is from the line between its neighbours; 0 for the two ends."""
    share = np.diff(times)[:-1] / (times[2:] - times[:-2])
    return np.pad(abs(y[1:-1] - y[:-2] - share * (y[2:] - y[:-2])), 1)


def _follows_inputs(record: Record, step: float) -> bool:
    """Whether the inputs' past and their integrals give the outputs to within their rounding."""
    u = record.u.reshape(len(record.u), -1)
    u, rows = np.nan_to_num(u - np.nanmean(u, axis=0)), min(len(record.y), RAMP_ROWS)
    lags = np.arange(min(tuning.MAX_LAG, rows // (4 * record.inputs)))
    times, y = record.times[-rows:][len(lags) :], record.y[-rows:][len(lags) :]
    past = u[times[:, None] - lags].reshape(len(y), -1)
    columns = np.column_stack([past, u.cumsum(axis=0)[times], times, np.ones(len(y))])
    return bool(np.std(y - columns @ np.linalg.lstsq(columns, y)[0]) <= step)


def measured(record: Record) -> Array:
    """Which outputs are real results: all, unless straight lines join a few sharp corners."""
    times, y, everything = record.times, record.y, np.ones(len(record.y), dtype=bool)
    if len(y) < 2 * FEWEST_CORNERS or not np.diff(times).all():
        return everything
    step = np.diff(np.unique(y)).min(initial=np.ptp(y)) + FINEST * abs(y).max()
    corner = _heights(times, y) > step
    if np.mean(~corner) < STRAIGHT_SHARE:
        return everything
    # Rounding hides slight corners. Douglas and Peucker's method finds them from further off.
    corner[[0, -1]] = True
    while (miss := abs(y - np.interp(times, times[corner], y[corner]))).max() > step:
        worst = np.maximum.reduceat(miss, np.flatnonzero(corner))[corner.cumsum() - 1]
        corner |= (miss == worst) & (miss > step)
    at = np.flatnonzero(corner)
    sloped = np.sum((np.diff(at) - 1)[abs(np.diff(y[at])) > 2 * step])
    # A result between two samples bends the line at both, and more at the nearer.
    bends = np.pad(abs(np.diff(np.diff(y[at]) / np.diff(times[at]))), 1)
    pairs = np.flatnonzero(np.diff(at) == 1)
    at = np.delete(at, pairs + (bends[pairs + 1] < bends[pairs]))
    if len(at) < FEWEST_CORNERS + 2 or sloped < STRAIGHT_SHARE * len(y):
        return everything
    heights = _heights(times[at], y[at])
    if np.quantile(heights, 0.75) <= SHARP * step or _follows_inputs(record, step):
        return everything
    return np.isin(np.arange(len(y)), at[heights > 2 * step])  # rounding blurs a slighter one


def _without(record: Record, real: Array, runs: list[slice]) -> tuple[Record, Array]:
    """The record that the search sees, with notes, and which of the outputs it has."""
    u, kept, notes = record.u.copy(), real.copy(), list(record.notes)
    edges = np.r_[-1, record.times, len(u)]
    for run in runs:  # the plant may have stopped at any time since the output before
        u[edges[run.start] + 1 : edges[run.stop + 1]], kept[run] = np.nan, False
    if not real.all():
        notes.append(
            f"{record.output_name} runs in straight lines, as after interpolation: the "
            f"{real.sum()} results at their corners are kept, and {(~real).sum()} are left out."
        )
    if runs:
        notes.append(
            f"{sum(run.stop - run.start for run in runs)} output(s) in {len(runs)} shutdown(s) are "
            f"left out: {record.output_name} stands far from its other values, and the inputs do "
            f"not explain that (first at {record.y[runs[0].start]:g}, in sample "
            f"{record.times[runs[0].start]})."
        )
    if kept.all():
        return record, kept
    outputs = {name: getattr(record, name)[kept] for name in ("y", "times", "censored")}
    return replace(record, u=u, gaps=True, keep_codes=True, notes=tuple(notes), **outputs), kept


def _among(fit: Fit, records: tuple[Record, ...], kept: Array) -> Fit:
    """A fit to the outputs `kept`, with those numbered among all that `records` have."""
    if kept.all():
        return fit
    prior, numbers = fit.delay_probabilities, np.flatnonzero(kept)
    if held := fit.validation:
        held.outputs[:] = numbers[held.outputs]
    unused = {"posterior": prior, "delays": prior.argmax(), "residuals": np.nan, "used": False}
    for name, value in unused.items():
        rows = np.full((len(kept), *getattr(fit, name).shape[1:]), value)
        rows[kept] = getattr(fit, name)
        vars(fit)[name] = rows
    vars(fit).update(records=records, outliers=numbers[fit.outliers])
    return fit


def cleanly(fitted: Callable[[tuple[Record, ...]], Fit], records: tuple[Record, ...]) -> Fit:
    """Fit without interpolated outputs and shutdowns. Each output keeps its row in the result."""
    real = [measured(one) for one in records]

    def without(runs: list[list[slice]]) -> Fit:
        seen, kept = zip(*map(_without, records, real, runs, strict=True), strict=True)
        try:
            fit = fitted(seen)
        except ValueError as error:
            if all(map(np.all, real)):
                raise
            cause = "the outputs come from interpolation, and the real results alone do not do"
            raise ValueError(f"{cause}: {error}") from error
        pairs = zip(records, seen, strict=True)
        noted = (a if a is b else replace(a, notes=b.notes, keep_codes=True) for a, b in pairs)
        return _among(fit, tuple(noted), np.concatenate(kept))

    suspects = [standing(one.y, one.censored) for one in records]
    shutdowns: list[list[slice]] = [[] for _ in records]
    if any(suspects):
        with suppress(ValueError):  # the rest shows no response, as without a step test's baseline
            rest = without(suspects)
            pairs = zip(records, suspects, strict=True)
            shutdowns = [[r for r in runs if not _explains(rest, one, r)] for one, runs in pairs]
            if shutdowns == suspects:
                return rest
    return without(shutdowns)
