"""Where on the fast grid each output may have been taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, InputError
from delaylib.multirate.record import Record

MAX_TABLE = 50_000_000  # cells in one of the E-step's tables, which then takes 400 MB
SHORTEN = (  # where no output can be used: in Python, and on the command line
    "shorten the model or the delays, or pass at_rest=True if the inputs were zero before",
    "lower --order or --max-delay",
)


def refuse_size(
    what: str, size: int, remedy: str, limit: int = MAX_TABLE, command: str = ""
) -> None:
    if size > limit:
        raise InputError(f"{what} come to {size:,}, past the limit of {limit:,}", remedy, command)


def refuse_table(outputs: int, delays: int, pairs: bool = False) -> None:
    """The E-step holds a cell for each delay, or with autocorrelated noise, for each pair."""
    remedy = "lower max_delay, or use part of the record"
    command = "lower --max-delay, or use part of the record"
    refuse_size("outputs × delays", outputs * delays, remedy, MAX_TABLE, command)
    refuse_size("outputs × delays²", pairs * outputs * delays**2, remedy, 2 * MAX_TABLE, command)


class Usual(NamedTuple):
    """What outputs are like, in ways that a few outliers or pauses cannot change."""

    gap: float  # between outputs, in samples
    middle: float
    width: float  # of their central 80%


@dataclass(frozen=True)
class Grid:
    """Records laid end to end. Tables are (delays, outputs), for quick sums over the delays."""

    u: Array  # the inputs, as `Joined` has them
    rows: Array  # the positions in u that some output may have seen, ascending
    index: Array  # rows[index[j, i]] is the position of output i if it was j samples late
    y: Array  # the outputs whose history is known
    used: Array  # which of the records' outputs those are
    first: Array  # whether an output is the first of its record
    censored: Array  # as `Record` has it
    learned: Usual | None = None  # on other outputs, if these must not be looked at in advance

    def scatter(self, table: Array) -> Array:
        """Add up a (delays, outputs) table by row of the fast grid."""
        return np.bincount(self.index.ravel(), table.ravel(), len(self.rows))

    @cached_property
    def _gaps(self) -> Array:
        return np.asarray(np.diff(self.rows[self.index[0]], prepend=0).clip(1))

    @cached_property
    def usual(self) -> Usual:
        if self.learned:
            return self.learned
        gap = 1 if self.first.all() else np.median(self._gaps[~self.first])
        low, middle, high = np.sort(self.y)[np.array([1, 5, 9]) * len(self.y) // 10]
        return Usual(float(gap), float(middle), float(high - low or self.y.std()))

    @cached_property
    def spacing(self) -> Array:
        """The time since the last output, in usual gaps; infinite across a join."""
        return np.where(self.first, np.inf, self._gaps / self.usual.gap)

    @cached_property
    def resolution(self) -> float:
        """The step of a sensor that is so coarse that its values repeat; otherwise 0."""
        steps = np.diff(np.sort(self.y[self.censored == 0]))
        repeat = np.sum(steps == 0) > 0.1 * len(steps)
        return float(steps[steps > 0].min(initial=self.usual.width) * repeat)


@dataclass(frozen=True, eq=False)
class Joined:
    """Records laid end to end, each behind a run of its first input, or of zeros if at rest."""

    records: tuple[Record, ...]
    u: Array  # with gaps bridged by straight lines, so that a filter can run through them
    starts: Array  # where each record's own inputs begin
    y: Array
    times: Array
    owner: Array  # the record of each output
    holes: tuple[Array, ...]  # for each input, the positions where it is missing

    @classmethod
    def of(cls, records: Sequence[Record], lead: int) -> Self:
        """With room to look back `lead` samples from any output."""
        refuse_size("the lags", lead * len(records) * records[0].inputs, "shorten the model")
        parts = []
        for record in records:
            before = np.zeros_like(record.u[:1]) if record.at_rest else record.u[:1]
            parts += [before.repeat(lead + 1, axis=0), record.u]
        u, starts = np.concatenate(parts), np.cumsum([len(part) for part in parts])[::2]
        holes = []
        for column in u.reshape(len(u), -1).T:
            holes.append(hole := np.flatnonzero(missing := np.isnan(column)))
            if 0 < len(hole) < len(u):
                column[hole] = np.interp(hole, np.flatnonzero(~missing), column[~missing])
        owner = np.repeat(np.arange(len(records)), [len(record.y) for record in records])
        y = np.concatenate([record.y for record in records])
        times = np.concatenate([record.times for record in records]) + starts[owner]
        return cls(tuple(records), u, starts, y, times, owner, tuple(holes))

    @cached_property
    def censored(self) -> Array:
        return np.concatenate([record.censored for record in self.records])

    def known(self, column: int, first: int, last: int, settled: ArrayLike = False) -> Array:
        """Which outputs have this input at every lag from `first` to `last`.

        What came before a record is known if it is at rest, or marked as `settled`.
        """
        resting = np.array([record.at_rest for record in self.records]) | np.asarray(settled)
        known = resting[self.owner] | (self.times - last >= self.starts[self.owner])
        if len(holes := self.holes[column]):
            ends = np.searchsorted(holes, [self.times - last, self.times - first + 1])
            known &= ends[0] == ends[1]
        return np.asarray(known)

    def grid(self, used: Array, max_delay: int) -> Grid:
        """The rows that the outputs `used` may have seen."""
        refuse_table(len(used), max_delay + 1)
        if not len(used):
            raise ValueError("the record has no outputs to learn from; give y and times")
        if not used.any():
            raise InputError(
                "no output has all the earlier inputs that the model and the delays reach back to",
                *SHORTEN,
            )
        positions = self.times[used] - np.arange(max_delay + 1)[:, None]
        seen = np.zeros(len(self.u), dtype=bool)
        seen[positions] = True
        index, first = (np.cumsum(seen) - 1)[positions], np.diff(self.owner[used], prepend=-1) > 0
        rows = np.flatnonzero(seen)
        return Grid(self.u, rows, index, self.y[used], used, first, self.censored[used])


def lay_out(records: Sequence[Record], lead: int, max_delay: int) -> Grid:
    """Keep the outputs whose last `lead` inputs are known: the model's reach, plus the delay."""
    refuse_table(sum(len(record.y) for record in records), max_delay + 1)
    joined = Joined.of(records, lead)
    known = [joined.known(column, 0, lead) for column in range(records[0].inputs)]
    return joined.grid(np.all(known, axis=0), max_delay)
