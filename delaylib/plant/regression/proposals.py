"""For one input, the best block of each kind, with the other inputs projected out."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from delaylib.checks import Array
from delaylib.plant.regression.blocks import (
    DECAYS,
    DRIFT_LIKE,
    Block,
    Kernel,
    onset_charge,
    shape_of,
    smooth_basis,
)
from delaylib.plant.regression.evidence import Regression, Trial, ridged

RATIO = 2.5  # between the time constants that are scanned; polishing covers the rest
DAMPINGS = {0.2: 1.6, 1.1: 2.2}  # of two poles, and the ratio between the periods scanned
EARLIER = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32])  # a response may begin before its peak
MOST_TAPS = 48  # a longer response is smooth
WIDTHS = (0.1, 0.7, 2, 6, 20, 60)  # of a kernel: from independent taps to a long, slow curve
SLOWEST = 200  # decay of a smooth block that we choose; and at most a tenth of the record
SIZES = 2.0**-12, 2.0**4  # the least and the greatest of a kernel


def _shifted(rest: Regression, block: Block, dead_times: Array) -> Array:
    """A block of one tap at each of these dead times, times its prior spread."""
    z, basis, _ = block.basis(rest.data)
    z *= basis[0, 0] * rest.data.spread
    return z.take(rest.rows - dead_times[:, None], mode="clip")


def scan(rest: Regression, block: Block, dead_times: Array) -> tuple[float, Block]:
    """The best of many dead times for a block of one tap."""
    costs = rest.singly(_shifted(rest, block, dead_times)) + onset_charge(dead_times)
    return float(costs.min()), replace(block, dead_time=int(dead_times[costs.argmin()]))


def lags(rest: Regression, column: int, slowest: float) -> Iterator[tuple[float, Block]]:
    """For each of a ladder of time constants, the best dead time and its cost."""
    tau, horizon = 1.5, rest.data.horizon
    yield scan(rest, Block(column, 0, shape=(0.0,)), np.arange(horizon))
    while tau < slowest:
        block = Block(column, 0, shape=shape_of(math.exp(-1 / tau)))
        yield scan(rest, block, np.arange(0, horizon, math.ceil(tau / 2)))
        tau *= RATIO


def lag(rest: Regression, column: int) -> Block:
    return min(lags(rest, column, rest.data.length / 2), key=lambda cell: cell[0])[1]


def time_constant(block: Block) -> float:
    """About how long a block takes to respond."""
    return block.slowest + (not block.kernel) * block.taps / 2


def two_poles(rest: Regression, near: Block) -> tuple[list[Block], Block]:
    """Starts without a zero, and one with: ringing, two lags in series, or an inverse response."""
    tau = time_constant(near)
    second = max(min(near.dead_time / 2, tau / 2), 0.5)
    split = shape_of(math.exp(-1 / tau), math.exp(-1 / second))
    dead_times = np.unique(np.append(near.dead_time - EARLIER, EARLIER[:3]).clip(0))
    rows, cells = rest.rows - dead_times[:, None], []
    for shape in _pairs(min(60 * tau + 60, rest.data.length)):
        z, basis, _ = Block(near.column, 0, 2, shape).basis(rest.data)
        level, slope = z.take(rows, mode="clip"), z.take(rows - 1, mode="clip")
        table = np.stack([level * basis[0, 0], (level - slope) * basis[0, 1]], axis=1)
        costs = rest.nested(table * rest.data.spread) + onset_charge(dead_times)[:, None]
        cells.append((costs.min(axis=0), dead_times[costs.argmin(axis=0)], shape))
    blocks = []
    for k in (0, 1):
        _, dead_time, shape = min(cells, key=lambda cell: cell[0][k])
        blocks.append(Block(near.column, int(dead_time[k]), k + 1, shape))
    return [replace(near, shape=split).delayed(-int(second)), blocks[0]], blocks[1]


def _pairs(longest: float) -> Iterator[tuple[float, ...]]:
    """The more a response rings, the closer together its periods must be tried."""
    for damping, ratio in DAMPINGS.items():
        root = cmath.sqrt(damping**2 - 1)
        for period in 4 * ratio ** np.arange(math.log(max(longest, 5) / 4, ratio)):
            yield shape_of(
                *(cmath.exp(math.tau / period * (way * root - damping)) for way in (1, -1))
            )


def taps(rest: Regression, near: Block) -> Block:
    """The best window of free taps. One Cholesky factor serves all that begin at one lag."""
    longest = max(1, min(MOST_TAPS, rest.count // 3))
    start = max(near.dead_time - MOST_TAPS // 2, 0)
    wide = Block(near.column, start, near.dead_time - start + longest + 1)
    gram, overlap = rest.normal(rest.scaled(wide))
    windows = np.arange(near.dead_time - start + 2)[:, None] + np.arange(longest)
    lengths = np.arange(1, longest + 1)
    # A tap's prior is 1/length of the whole; for ranking windows, a typical length will do.
    factors = np.linalg.cholesky(
        ridged(gram, math.sqrt(longest) / wide.taps)[windows[:, :, None], windows[:, None, :]]
    )
    explained = np.cumsum(np.linalg.solve(factors, overlap[windows, None])[..., 0] ** 2, axis=1)
    volumes = np.log(np.einsum("wkk->wk", factors) ** 2 * wide.taps / math.sqrt(longest))
    costs = rest.cost(explained) + volumes.cumsum(axis=1) + 2 * np.log(lengths)
    costs += onset_charge(start + windows[:, :1])
    first, last = np.unravel_index(costs.argmin(), costs.shape)
    return Block(near.column, start + int(first), int(last) + 1)


def _sized(rest: Regression, gram: Array, overlap: Array, size: float) -> tuple[float, float]:
    """The least cost, and the prior size that gives it: halve or double while that gains."""
    cost, first = rest.solve(size**2 * gram, size * overlap)[0], size
    for factor in (0.5, 2):
        while SIZES[0] <= (other := factor * size) <= SIZES[1]:
            if (lower := rest.solve(other**2 * gram, other * overlap)[0]) >= cost:
                break
            cost, size = lower, other
        if size != first:
            break
    return cost, size


def smooth(rest: Regression, start: Block) -> Trial:
    """Walk downhill in a kernel's decay and width, and in the onset unless that is given."""
    assert start.kernel
    slowest = 10 * start.taps if start.given else np.clip(DRIFT_LIKE * rest.data.length, 2, SLOWEST)
    if start.given:  # every kernel has the same taps, so their sums are needed once
        every = start.dead_time + np.arange(start.taps)
        plain = rest.normal(_shifted(rest, Block(start.column, 0), every))

    def tried(dead_time: int, decay: float, width: int, size: float) -> Trial:
        length = start.taps if start.given else math.ceil(DECAYS * decay)
        kernel = Kernel(decay, WIDTHS[width])
        block = replace(start, dead_time=dead_time, taps=length, kernel=kernel)
        if start.given:
            basis = smooth_basis(length, decay, kernel.width, False)
            gram, overlap = basis.T @ plain[0] @ basis, plain[1] @ basis
        else:
            gram, overlap = rest.normal(rest.scaled(block)[: block.coefficients])
        cost, size = _sized(rest, gram, overlap, size)
        block = replace(block, kernel=kernel._replace(size=size))
        return Trial(cost + float(onset_charge(dead_time)), (block,), (), 0.0)

    def around(dead_time: int, step: int, width: int) -> Iterator[tuple[int, int, int]]:
        stride = 0 if start.given else 1 + int(1.5**step / 8)
        for way in (-1, 1):
            yield dead_time, step + way, width
            yield dead_time, step, width + way
            yield from ((dead_time + way * stride * times, step, width) for times in (1, 3))

    step = round(math.log(min(max(start.kernel.decay, 1), slowest / 1.25), 1.5))
    here = start.dead_time, step, int(np.searchsorted(WIDTHS[:-1], start.kernel.width))
    seen = {here: tried(here[0], 1.5**step, here[2], start.kernel.size)}
    while True:
        for place in around(*here):
            dead_time, step, width = place
            inside = dead_time >= 0 and 1 <= 1.5**step <= slowest and 0 <= width < len(WIDTHS)
            if inside and place not in seen:
                kernel = seen[here].blocks[0].kernel or start.kernel
                seen[place] = tried(dead_time, 1.5**step, width, kernel.size)
                if seen[place].cost < seen[here].cost:
                    here = place
                    break
        else:
            return seen[here] if start.given else rest.judge(*seen[here].blocks)
