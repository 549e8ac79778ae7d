"""The user's records as the search sees them, and which of their outputs are in use."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from delaylib.checks import Array, InputError
from delaylib.multirate.grid import Grid, Joined
from delaylib.plant import tuning
from delaylib.plant.regression.bridges import bridged
lazy from delaylib.multirate.recursion import recurse

PERCENTILES = 10, 25, 50, 75, 90
Window = tuple[int, int, int]  # an input, and the first and last lag at which it is needed


def _extreme(y: Array, measured: Array) -> Array:
    """The outputs that lie far from the `measured`, unless they come in runs, as after a step."""
    lowest, low, middle, high, highest = np.percentile(measured, PERCENTILES, method="nearest")
    far = np.abs(y - middle) > tuning.EXTREME * (high - low)
    if 2 * np.sum(far[1:] & far[:-1]) > far.sum():
        far = np.abs(y - middle) > tuning.EXTREME * (highest - lowest or y.std())
    return np.asarray(far)


def _still(u: Array, lag: int) -> bool:
    """Whether an input is nearly always where it was `lag` samples before."""
    moved = np.abs(u[lag:] - u[: max(len(u) - lag, 0)]) > tuning.MOVE_SIZE * np.ptp(u)
    return bool(len(moved) and np.count_nonzero(moved) <= tuning.MOVE_SHARE * len(moved))


def _gap_ends(holes: Array) -> Array:
    """The last sample of each of the longest gaps."""
    last = np.flatnonzero(np.diff(holes, append=np.inf) > 1)
    longest = np.argsort(-np.diff(last, prepend=-1), kind="stable")[: tuning.MAX_GAPS]
    return np.asarray(holes[last[longest]])


@dataclass(frozen=True, eq=False)
class Data:
    """Records laid end to end. Scores can be compared only where `used` is the same."""

    joined: Joined
    inputs: Array  # (inputs, samples), less `level`, so that an operating point costs no digits
    level: Array
    spans: tuple[slice, ...]  # where each record's own samples lie
    before: Array  # (inputs, records): the best guess at each input long before each record
    gap_ends: tuple[Array, ...]
    step_test: bool  # whether every input is still
    used: Array
    extreme: Array  # the outputs that count as outliers until a fit can judge them
    iterations: int  # the limit on each EM run
    state_scale: float = 1.0  # the prior size of an unknown state, in spreads of the output
    jitter_expected: bool = False  # whether the user gave a range of delays
    trend: bool = False  # whether the regression has one, which a slow block would else imitate
    bridges: dict[int, Array] = field(default_factory=dict)  # by input, as `bridged` gives them
    stand_ins: Array | None = None  # for a regression, in place of the outputs, censored or not

    @classmethod
    def of(cls, joined: Joined, iterations: int, longest: int = tuning.LONGEST_BRIDGE) -> Self:
        """With every output in use, and the gaps of up to `longest` samples bridged."""
        measured = joined.y[joined.censored == 0]
        if joined.censored.any() and len(measured) < tuning.FEWEST_OUTPUTS:
            cause = f"only {len(measured)} of the {len(joined.y)} outputs are not censored"
            raise InputError(cause, f"a fit needs {tuning.FEWEST_OUTPUTS} that were measured")
        joined, bridges = bridged(joined, longest)
        inputs = joined.u.reshape(len(joined.u), -1).T.copy()
        inputs -= (level := inputs.mean(axis=1))[:, None]
        spans, before, step_test = [], [], True
        for start, record in zip(joined.starts.tolist(), joined.records, strict=True):
            spans.append(span := slice(start, start + len(record.u)))
            still = [record.at_rest or _still(u, 1) for u in inputs[:, span]]
            before.append(np.where(still, inputs[:, start - 1], inputs[:, span].mean(axis=1)))
            lag = int(tuning.MOVE_SHARE * len(record.u)) + 1
            step_test = step_test and all(_still(u, lag) for u in inputs[:, span])
        history = tuple(spans), np.transpose(before), tuple(map(_gap_ends, joined.holes))
        outputs = np.ones(len(joined.y), dtype=bool), _extreme(joined.y, measured)
        return cls(
            joined, inputs, level, *history, step_test, *outputs, iterations, bridges=bridges
        )

    @cached_property
    def incomplete(self) -> bool:
        """Whether an input was bridged, or an output is censored."""
        return bool(self.bridges or self.joined.censored.any())

    @cached_property
    def outputs(self) -> Grid:
        """The outputs in use, as if none were late."""
        grid = self.joined.grid(self.used, 0)
        return grid if self.stand_ins is None else replace(grid, y=self.stand_ins[self.used])

    def seeing(self, y: Array) -> Self:
        """With these values in place of the outputs in use, if any is censored."""
        if not self.joined.censored.any():
            return self
        stand_ins = self.joined.y.copy()
        stand_ins[self.used] = y
        return replace(self, stand_ins=stand_ins)

    @cached_property
    def times(self) -> Array:
        return np.asarray(self.joined.times[self.used])

    @cached_property
    def spread(self) -> float:
        """Of all the outputs but the extreme ones. It is the scale of every prior."""
        return float(self.joined.y[~self.extreme].std() or self.joined.y.std())

    @property
    def suspect(self) -> Array:
        """Which of the outputs in use are extreme."""
        return np.asarray(self.extreme[self.used])

    @cached_property
    def length(self) -> int:
        """Of the longest record."""
        return max(len(record.u) for record in self.joined.records)

    @property
    def horizon(self) -> int:
        """The longest dead time that is looked for."""
        return max(2, min(tuning.MAX_LAG, int(tuning.VISIBLE_SHARE * self.length)))

    @property
    def names(self) -> tuple[str, ...]:
        return self.joined.records[0].input_names

    def filtered(self, column: int, f: Array) -> Array:
        """An input through 1/F, record by record."""
        u = self.inputs[column]
        z, start = np.empty(len(u)), 0
        for span, before in zip(self.spans, self.before[column].tolist(), strict=True):
            z[start : span.start] = before / sum(f.tolist())
            recurse(f, u[span], before, z[span])
            start = span.stop
        return z

    def knowing(self, windows: Iterable[Window], *remedies: str) -> Self:
        """With the outputs whose inputs are known in these windows; if none, raise with `remedies`.

        A still input is taken to have stood at its first value, so a step test keeps its baseline.
        """
        used = np.ones_like(self.used)
        for column, first, last in windows:
            still = [_still(self.inputs[column, span], last) for span in self.spans]
            used &= self.joined.known(column, first, last, still)
        if not used.any():
            cause = (
                "no output has all the earlier inputs that its response needs: the record is too "
                f"short, or gaps of over {tuning.LONGEST_BRIDGE} samples come too often"
            )
            raise InputError(cause, *remedies or ["add data, or leave out an input with gaps"])
        return self.using(used)

    def using(self, used: Array) -> Self:
        return self if np.array_equal(used, self.used) else replace(self, used=used)

    def unknown_states(self, column: int, dead_time: int) -> list[slice]:
        """For each unknown past and each gap, the samples in which its transient is seen.

        They run from the first output that comes after it to the end of that record.
        """
        pairs = zip(self.spans, self.joined.records, strict=True)
        events = [span.start for span, record in pairs if not record.at_rest]
        events += [end + dead_time for end in self.gap_ends[column].tolist()]
        firsts = sorted(set(self.times.searchsorted(events).tolist()) - {len(self.times)})
        times = self.times[firsts].tolist()
        return [slice(t, next(span.stop for span in self.spans if span.stop > t)) for t in times]

    def sample(self, count: int = tuning.SEARCH_OUTPUTS) -> Self:
        """About `count` outputs, if there are many more: runs in which the inputs move most."""
        if len(self.times) <= 2 * count:
            return self
        travel = np.abs(np.diff(self.inputs, prepend=self.inputs[:, :1]))
        travel = np.cumsum((1 / (travel.sum(axis=1) + tuning.TINY)) @ travel)[self.times]
        numbers, used = np.flatnonzero(self.used), np.zeros_like(self.used)
        run = count // tuning.SAMPLE_RUNS
        used[numbers[:run]] = True  # where the unknown past shows
        for part in np.array_split(np.arange(len(numbers)), tuning.SAMPLE_RUNS):
            first = part[np.argmax(travel[part[run:]] - travel[part[:-run]])]
            used[numbers[first : first + run]] = True
        return self.using(used)
