"""Choose each input's block by the evidence, one input at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from delaylib.checks import Array
from delaylib.plant.regression import proposals
from delaylib.plant.regression.blocks import DRIFT_LIKE, Block, Kernel, shape_of
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.evidence import Regression, Trial

LAG = 1, 1  # the kind of block that is always tried
PASSES = 4
DRIFTING = 0.9  # the correlation of the second start
CORRELATIONS = (0.0, 0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.96, 0.98, 0.993, 0.999)
PASTS = (1e-3, 0.03, 0.3, 1.0, 3.0, 10.0, 100.0)
HOPELESS = 10.0  # an input whose best lag is this far from earning its place gets no other kind
EXPLAINED = 0.75  # a fit must leave less than this share of a typical stray
UNUSUAL = 8.0  # the cost of a trend, and of a step test that does not begin at rest
CLEARLY = 0.9  # the share of the held-back error that a smooth block may leave
SAME_NOISE = 0.05  # until σ changes by this share, an input's scans would find nothing new
QUICK = 12.0  # the longest time constant at which free taps may still do better


def _cost(one: "Trial | Search") -> float:
    return one.cost


@dataclass
class Search:
    """The blocks so far, and the noise that they leave."""

    base: Regression
    blocks: dict[int, Block] = field(default_factory=dict)
    tried: dict[int, dict[tuple[int, int], Trial]] = field(default_factory=dict)
    scanned: dict[int, Regression] = field(default_factory=dict)  # the noise at the time
    held: dict[int, Array] = field(default_factory=dict)  # each block's columns and slopes
    cost: float = math.inf

    @classmethod
    def on(
        cls, data: Data, correlation: float, blocks: tuple[Block, ...] = (), std: float = 0
    ) -> Self:
        trust = 1.0 - data.strays
        base = Regression(data, data.times, trust, correlation, std or data.spread)
        return cls(base, {block.column: block for block in blocks})

    @property
    def terms(self) -> tuple[Block, ...]:
        return tuple(self.blocks[column] for column in sorted(self.blocks))

    def without(self, column: int) -> Regression:
        """With the other inputs projected out. Their shapes give way, or the search crawls."""
        for other, block in self.blocks.items():
            if other != column and other not in self.held:
                self.held[other] = self.base.scaled(block)
        return self.base.holding([self.held[other] for other in self.blocks if other != column])

    def _keep(self, trial: Trial) -> None:
        base = self.base
        for block, weights in zip(trial.blocks, trial.weights, strict=True):
            columns = base.columns(block)
            slopes = block.slopes(base.data, base.rows, base.lead, weights, weights @ columns)
            columns *= block.spreads(base.data, len(columns))[:, None]
            self.blocks[block.column] = block
            self.held[block.column] = np.concatenate([columns, slopes])
        self.base = replace(self.base, std=math.sqrt(trial.variance))

    def visit(self, column: int, every_kind: bool, smooth: bool = False) -> None:
        """Give one input its best block, or none."""
        rest, now = self.without(column), self.blocks.get(column)
        earlier = {kind: trial.blocks[0] for kind, trial in self.tried.get(column, {}).items()}
        earlier |= {now.kind: now} if now else {}
        found: dict[tuple[int, int], Trial] = {}

        def polished(*starts: Block) -> Block:
            kind = starts[0].kind
            starts += (earlier.pop(kind),) if kind in earlier else ()
            trial = rest.polish(min(map(rest.judge, starts), key=_cost))
            found[kind] = min(found.get(kind, trial), trial, key=_cost)
            return found[kind].blocks[0]

        if scanning := self._stale(column):
            lag = polished(proposals.lag(rest, column))
        else:
            judged = sorted(
                (rest.judge(one) for one in earlier.values() if not one.kernel), key=_cost
            )
            for trial in judged:
                contends = trial.cost < min(judged[0].cost, float(rest.cost())) + HOPELESS
                found[trial.blocks[0].kind] = rest.polish(trial) if contends else trial
            (lag,) = found[LAG].blocks
        promising = every_kind and (now or found[LAG].cost < rest.cost() + HOPELESS)
        if promising and scanning:
            pairs, with_zero = proposals.two_poles(rest, lag)
            # A zero may be an inverse response, or a dead time between two samples.
            zero = polished(replace(lag, taps=2), replace(lag, taps=2).delayed(-1))
            polished(with_zero, replace(polished(*pairs), taps=2))
            if found[zero.kind].cost < found[2, 2].cost + HOPELESS:
                polished(replace(zero, shape=(*zero.shape, 0.1)))
            if proposals.time_constant(lag) < QUICK:
                polished(proposals.taps(rest, lag))
        if promising and smooth:
            tau = proposals.time_constant(lag)
            onset = min(one.blocks[0].dead_time for one in found.values())
            start = Block(column, onset, kernel=Kernel(2 * tau + 2, tau))
            trial = proposals.smooth(rest, earlier.get(start.kind, start))
            if self._carries_over(trial, min(found.values(), key=_cost)):
                found[start.kind] = trial
        self.tried[column] = found
        self._take(column, min(found.values(), key=_cost), float(rest.cost()))
        if every_kind and scanning:
            self.scanned[column] = self.base

    def _stale(self, column: int) -> bool:
        """Whether the noise has changed since all kinds of block were scanned for this input."""
        then, now = self.scanned.get(column), self.base
        if not then or (then.correlation, then.data.trend) != (now.correlation, now.data.trend):
            return True
        return abs(now.std / then.std - 1) > SAME_NOISE

    def _carries_over(self, smooth: Trial, plain: Trial) -> bool:
        """Many taps can fit a drift, so under one they must also simulate the end better."""
        base, (block,) = self.base, smooth.blocks
        if not base.correlation:
            return True
        late = np.arange(len(base.rows)) >= 3 * len(base.rows) // 4
        early, misses = replace(base, trust=base.trust * ~late), []
        for trial in (smooth, plain):
            errors = early.errors(*(self.blocks | {block.column: trial.blocks[0]}).values())
            errors -= np.average(errors, weights=early.trust**2)
            misses.append(np.sum((errors * base.trust * late) ** 2))
        return bool(misses[0] < CLEARLY**2 * misses[1])

    def _take(self, column: int, best: Trial, bare: float) -> None:
        self.blocks.pop(column, None)
        if best.cost < bare:
            self._keep(best)

    @classmethod
    def placing(cls, data: Data, blocks: tuple[Block, ...], late: int) -> Self:
        """Find the shapes of given blocks, for outputs that are typically so `late`."""
        self = cls.on(data, 0.0)
        self.base = replace(self.base, rows=data.times - late)
        for _ in range(2):
            for block in blocks:
                self._place(self.blocks.get(block.column, block))
            self.settle()
        return self

    def _place(self, block: Block) -> None:
        rest, poles = self.without(block.column), len(block.shape)
        taus = np.geomspace(1, rest.data.length, 8)
        shapes = [shape_of(pole) for pole in np.exp(-1 / taus)]
        if poles > 1:
            rates = np.outer(1 / taus[:-1], [1, 0.3 + 1j, 0.3 + 2.5j]).ravel()
            shapes += [shape_of(pole, pole.conjugate()) for pole in np.exp(-rates)]
        starts = [replace(block, shape=(*shape, *[0.0] * poles)[:poles]) for shape in shapes]
        best = min(map(rest.judge, dict.fromkeys([block, *starts])), key=_cost)
        self._take(block.column, rest.polish(best), math.inf)

    def settle(self) -> None:
        """Polish all shapes together, then learn the noise's memory and the size of the past."""
        if self.blocks:
            self._keep(trial := self.base.polish(self.base.judge(*self.terms)))
        base = self.base
        columns = [base.scaled(block) for block in self.terms]
        charges = trial.cost - float(base.holding(columns).cost()) if self.blocks else 0.0

        def scaled(past: float) -> list[Array]:
            parts = [part.copy() for part in columns]
            for part, block in zip(parts, self.terms, strict=True):
                part[block.coefficients :] *= past / base.data.past
            return parts

        base = min(
            (base.holding(columns, correlation=r) for r in CORRELATIONS), key=Regression.cost
        )
        costs = np.array([base.holding(scaled(past)).cost() for past in PASTS])
        costs[0] -= UNUSUAL * base.data.step_test
        past = PASTS[costs.argmin()]
        data = base.data if past == base.data.past else replace(base.data, past=past)
        best = base.holding(scaled(past), data=data)
        for block, part in zip(self.terms, best.held, strict=True):
            self.held[block.column][: len(part)] = part
        if data.trend:
            level = replace(best, data=replace(data, trend=False))
            best = level if level.cost() < best.cost() + UNUSUAL else best
        self.cost = float(best.cost()) + charges + UNUSUAL * best.data.trend
        self.base = best.holding((), std=math.sqrt(best.variance(0.0)))

    def refine(self, smooth: bool = False, passes: int = PASSES) -> Self:
        """Visit every input, until the evidence no longer gains."""
        for _ in range(passes):
            before = self.cost
            for column in range(len(self.base.data.level)):
                self.visit(column, every_kind=True, smooth=smooth)
            self.settle()
            if self.cost > before - HOPELESS:
                break
        return self

    def alternatives(self, column: int) -> Array:
        """The cost, gain and standard error of an input's block, and of others that might serve."""
        rest, now = self.without(column), self.blocks.get(column)
        slowest = max(DRIFT_LIKE * rest.data.length, 2 * QUICK)
        blocks = [now] if now else [block for _, block in proposals.lags(rest, column, slowest)]
        self.visit(column, every_kind=True, smooth=True)
        trials = [*map(rest.judge, blocks), *self.tried[column].values()]
        return np.transpose([(trial.cost, *rest.gain(trial)) for trial in trials])

    def likeliest(self) -> tuple[Block, ...]:
        """The best of all the blocks that were tried, though none may have earned its place."""
        trials = (trial for kinds in self.tried.values() for trial in kinds.values())
        return min(trials, key=_cost).blocks

    def hiding(self, taps: int) -> list[int]:
        """The inputs with no block, if together they explain more than chance would.

        The test is lenient, since a false alarm costs only time.
        """
        idle = [column for column in range(len(self.base.data.level)) if column not in self.blocks]
        if not 0 < (free := taps * len(idle)) < self.base.count:
            return []
        rest = self.without(idle[0])
        columns = np.concatenate([rest.scaled(Block(column, 0, taps)) for column in idle])
        gram, overlap = rest.normal(columns)
        explained = overlap @ rest.solve(gram, overlap)[1]  # at most χ², if they do nothing
        return idle if explained > free + 2 * math.sqrt(2 * free) else []

    def smoothed(self) -> tuple[Block, ...]:
        """With smooth blocks too, wherever they win."""
        for column in range(len(self.base.data.level)):
            self.visit(column, every_kind=True, smooth=True)
        self.settle()
        return self.terms


def search(data: Data) -> Search:
    """Start from white noise, since a law with a memory can hide a response.

    Unless the noise stays white and the blocks quick, start from a drift too.
    """
    best = _from_nothing(data, 0.0)
    slow = any(3 * block.slowest > DRIFT_LIKE * data.length for block in best.terms)
    if best.base.correlation or slow:
        return min(best, _from_nothing(data, DRIFTING), key=_cost)
    return best


def _from_nothing(data: Data, correlation: float) -> Search:
    """A first pass tries only lags, the strongest input first."""
    search = Search.on(replace(data, trend=not data.step_test), correlation)
    first = [proposals.lag(search.base, column) for column in range(len(data.level))]
    for block in sorted(first, key=lambda block: search.base.judge(block).cost):
        search.visit(block.column, every_kind=False)
    return search.refine()


def with_strays(data: Data, run: Callable[[Data], Search]) -> Search:
    """Outputs far from the rest are glitches, unless the inputs explain them, as after a pulse."""
    if data.strays.any():
        found, y = run(replace(data, far=np.zeros_like(data.far))), data.grid().y
        if found.blocks:
            errors, away = found.base.errors(*found.terms), y - np.median(y)
            left = (errors - np.median(errors))[data.strays] / away[data.strays]
            # Under wide jitter, the fit can do no more than lean their way.
            if np.median(left) < EXPLAINED or np.sign(1 - left).sum() > 3 * math.sqrt(len(left)):
                return found
    return run(data)
