"""Where on the fast grid each output may have been taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.record import Record

MAX_TABLE = 50_000_000


def refuse_size(what: str, size: int, remedy: str, limit: int = MAX_TABLE) -> None:
    if size > limit:
        raise ValueError(f"{what} come to {size:,}, past the limit of {limit:,}; {remedy}")


@dataclass(frozen=True)
class Grid:
    """Records laid end to end. Tables are (delays, outputs), for quick sums over the delays."""

    u: Array  # the inputs; what stands in the leads and the gaps reaches no output, unless at rest
    rows: Array  # the positions in u that some output may have seen, ascending
    index: Array  # rows[index[j, i]] is the position of output i if it was j samples late
    y: Array  # the outputs whose history is known
    used: Array  # which of the records' outputs those are
    first: Array  # whether an output is the first of its record
    restarts: Array  # the first row after each stretch of unknown inputs

    def scatter(self, table: Array) -> Array:
        """Add up a (delays, outputs) table by row of the fast grid."""
        return np.bincount(self.index.ravel(), table.ravel(), len(self.rows))

    @cached_property
    def spacing(self) -> Array:
        """The time since the last output, in typical gaps; infinite across a join."""
        gaps = np.diff(self.rows[self.index[0]], prepend=0).clip(1)
        typical = 1 if self.first.all() else np.median(gaps[~self.first])
        return np.where(self.first, np.inf, gaps / typical)

    @cached_property
    def bulk(self) -> tuple[float, float]:
        """The middle of y and the width of its central 80%, which a few glitches cannot move."""
        low, middle, high = np.sort(self.y)[np.array([1, 5, 9]) * len(self.y) // 10]
        return float(middle), float(high - low or self.y.std())

    @cached_property
    def strays(self) -> Array:
        """The outputs that lie far from the rest, unless they come in runs as after a step."""
        low, middle, high = np.sort(self.y)[np.array([1, 2, 3]) * len(self.y) // 4]
        far = np.abs(self.y - middle) > 3.5 * (high - low)
        if 2 * np.sum(far[1:] & far[:-1]) > far.sum():
            far = np.abs(self.y - middle) > 2.5 * self.bulk[1]
        return np.asarray(far)

    @cached_property
    def resolution(self) -> float:
        """The least step between two values of y."""
        return float(np.diff(np.unique(self.y)).min(initial=self.bulk[1]))


def lay_out(records: Sequence[Record], lead: int, max_delay: int) -> Grid:
    """Keep the outputs whose last `lead` inputs are known: the model's reach, plus the delay."""
    pairs = sum(len(record.y) for record in records) * (max_delay + 1)
    refuse_size("outputs × (max_delay + 1)", pairs, "lower max_delay, or use part of the record")
    refuse_size("the lags", lead * len(records) * records[0].inputs, "shorten the model")
    inputs, unknown, moments, end = [], [], [], 0
    for record in records:
        before = np.zeros_like(record.u[:1]) if record.at_rest else record.u[:1]
        inputs += [before.repeat(lead + 1, axis=0), record.u]
        # A record at rest continues no other, though its own lead is known.
        unknown.append(np.array([end if record.at_rest else end + lead]))
        if record.gaps:
            missing = np.isnan(record.u).reshape(len(record.u), -1).any(axis=1)
            unknown.append(end + lead + 1 + np.flatnonzero(missing))
        moments.append(end + lead + 1 + record.times)
        end += lead + 1 + len(record.u)
    u, times, holes = np.concatenate(inputs), np.concatenate(moments), np.concatenate(unknown)
    last_hole = holes[np.searchsorted(holes, times, side="right") - 1]
    used = times - last_hole > lead
    if not used.any():
        raise ValueError(
            f"no output has the {lead} earlier inputs that the model and max_delay reach back to; "
            "shorten them, or pass at_rest=True if the inputs were zero before the record"
        )
    if any(record.gaps for record in records):
        u = np.where(np.isnan(u), np.nanmean(u, axis=0), u)

    times = times[used]
    owner = np.repeat(np.arange(len(records)), [len(record.y) for record in records])[used]
    positions = times - np.arange(max_delay + 1)[:, None]
    seen = np.zeros(len(u), dtype=bool)
    seen[positions] = True
    return Grid(
        u,
        rows=np.flatnonzero(seen),
        index=(np.cumsum(seen) - 1)[positions],
        y=np.concatenate([record.y for record in records])[used],
        used=used,
        first=np.diff(owner, prepend=-1) > 0,
        restarts=times[np.diff(last_hole[used], prepend=-1) > 0] - max_delay,
    )
