"""The user's records as every later stage sees them, and which outputs are in use."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.grid import Grid, Joined

MOVE, RARELY = 0.05, 0.1  # an input is still if it rarely moves by that share of its range
FAR = 3.5  # interquartile ranges from the median: 4.7 σ, if outputs were Gaussian
MOST_LAGS = 200
MOST_GAPS = 64  # the longest get a state of their own; the others are only bridged
RUNS = 8  # a long record is searched in this many runs of outputs, spread over it

Window = tuple[int, int, int]  # an input, and the first and last lag at which it is needed


def _far(y: Array) -> Array:
    """The outputs that lie far from the rest, unless they come in runs as after a step."""
    lowest, low, middle, high, highest = np.sort(y)[np.array([2, 5, 10, 15, 18]) * len(y) // 20]
    far = np.abs(y - middle) > FAR * (high - low)
    if 2 * np.sum(far[1:] & far[:-1]) > far.sum():
        far = np.abs(y - middle) > FAR * (highest - lowest or y.std())
    return np.asarray(far)


def _still(u: Array, lag: int) -> bool:
    moved = np.abs(u[lag:] - u[: max(len(u) - lag, 0)]) > MOVE * np.ptp(u)
    return bool(len(moved) and np.count_nonzero(moved) <= RARELY * len(moved))


@dataclass(frozen=True, eq=False)
class Data:
    """Scores can be compared only on the same `Data`."""

    joined: Joined
    inputs: Array  # (inputs, samples), less `level`, so that an operating point costs no digits
    level: Array
    used: Array
    far: Array  # the outputs that are set aside as glitches until a fit can judge them
    iterations: int  # the limit on each run of the loop
    past: float = 1.0  # the prior size of an unknown state, in spreads of the output
    trend: bool = False  # whether the search allows for one, lest a slow block imitate it
    grids: dict[int, Grid] = field(default_factory=dict, init=False)
    stillness: dict[tuple[int, int], Array] = field(default_factory=dict, init=False)
    stretches: dict[tuple[int, int], Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, joined: Joined, iterations: int) -> Self:
        columns = joined.u.reshape(len(joined.u), -1).T.copy()
        level = columns.mean(axis=1)
        used = np.ones(len(joined.y), dtype=bool)
        return cls(joined, columns - level[:, None], level, used, _far(joined.y), iterations)

    def grid(self, max_delay: int = 0) -> Grid:
        if max_delay not in self.grids:
            self.grids[max_delay] = self.joined.grid(self.used, max_delay)
        return self.grids[max_delay]

    @cached_property
    def times(self) -> Array:
        return np.asarray(self.joined.times[self.used])

    @cached_property
    def spread(self) -> float:
        """Of all the outputs but the strays. It is the scale of every prior."""
        return float(self.joined.y[~self.far].std() or self.joined.y.std())

    @cached_property
    def strays(self) -> Array:
        return np.asarray(self.far[self.used])

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        """Where each record's own inputs begin and end."""
        pairs = zip(self.joined.starts.tolist(), self.joined.records, strict=True)
        return [(start, start + len(record.u)) for start, record in pairs]

    @cached_property
    def length(self) -> int:
        """Of the longest record."""
        return max(end - start for start, end in self.spans)

    @property
    def horizon(self) -> int:
        """The longest dead time that is looked for."""
        return max(2, min(MOST_LAGS, self.length // 3))

    @property
    def names(self) -> tuple[str, ...]:
        return self.joined.records[0].input_names

    def still(self, column: int, lag: int) -> Array:
        """For each record, whether its first input is a good guess at the one `lag` before."""
        if (column, lag) not in self.stillness:
            parts = (self.inputs[column, start:end] for start, end in self.spans)
            self.stillness[column, lag] = np.array([_still(u, lag) for u in parts])
        return self.stillness[column, lag]

    @cached_property
    def step_test(self) -> bool:
        return all(self.still(k, self.length // 10 + 1).all() for k in range(len(self.level)))

    @cached_property
    def before(self) -> Array:
        """(inputs, records): the best guess at each input long before each record."""
        first = self.inputs[:, self.joined.starts - 1]
        means = np.transpose([self.inputs[:, start:end].mean(axis=1) for start, end in self.spans])
        still = np.array([self.still(column, 1) for column in range(len(first))])
        return np.where(still | [record.at_rest for record in self.joined.records], first, means)

    def filtered(self, column: int, f: Array) -> Array:
        """An input through 1/F, record by record."""
        from delaylib.multirate.recursion import recurse

        u = self.inputs[column]
        z, start = np.empty(len(u)), 0
        for (first, end), before in zip(self.spans, self.before[column].tolist(), strict=True):
            z[start:first] = before / sum(f.tolist())
            recurse(f, u[first:end], before, z[first:end])
            start = end
        return z

    def knowing(self, windows: Iterable[Window]) -> Self:
        """With the outputs whose inputs are known in these windows.

        A still input is taken to have stood at its first value, so a step test keeps its baseline.
        """
        known = [
            self.joined.known(column, first, last, self.still(column, last))
            for column, first, last in windows
        ]
        return self.using(np.all(known, axis=0))

    def using(self, used: Array) -> Self:
        return self if np.array_equal(used, self.used) else replace(self, used=used)

    def restarts(self, column: int, dead_time: int) -> Array:
        """The first output to feel each unknown stretch of an input, and the end of its record."""
        if (column, dead_time) not in self.stretches:
            self.stretches[column, dead_time] = self._restarts(column, dead_time)
        return self.stretches[column, dead_time]

    def _restarts(self, column: int, dead_time: int) -> Array:
        joined, holes = self.joined, self.joined.holes[column]
        events = joined.starts[[not record.at_rest for record in joined.records]]
        if len(holes):
            last = np.flatnonzero(np.diff(holes, append=np.inf) > 1)
            longest = np.argsort(-np.diff(last, prepend=-1), kind="stable")[:MOST_GAPS]
            events = np.append(events, holes[last[longest]] + dead_time)
        firsts = sorted(set(self.times.searchsorted(events).tolist()) - {len(self.times)})
        times, ends = self.times[firsts], np.array(self.spans)[:, 1]
        return np.array([times, ends[ends.searchsorted(times, side="right")]])

    def sample(self, count: int) -> Self:
        """About `count` outputs, if there are many more: runs where the inputs travel furthest."""
        if len(self.times) <= 2 * count:
            return self
        travel = np.abs(np.diff(self.inputs, prepend=self.inputs[:, :1]))
        travel = np.cumsum((1 / (travel.sum(axis=1) + 1e-300)) @ travel)[self.times]
        numbers, used, run = np.flatnonzero(self.used), np.zeros_like(self.used), count // RUNS
        used[numbers[:run]] = True  # where the unknown past shows
        for part in np.array_split(np.arange(len(numbers)), RUNS):
            first = part[np.argmax(travel[part[run:]] - travel[part[:-run]])]
            used[numbers[first : first + run]] = True
        return self.using(used)
