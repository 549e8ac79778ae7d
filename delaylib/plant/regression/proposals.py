"""For one input, the best block of each family, with the other inputs projected out."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from delaylib.checks import Array
from delaylib.plant import tuning
from delaylib.plant.regression.blocks import Block, reflections_of
from delaylib.plant.regression.kernel import Kernel, kernel_basis
from delaylib.plant.regression.least_squares import Regression, Trial, lowest
from delaylib.plant.regression.penalties import dead_time_penalty

# The families, simplest first. Each of the first four is (poles, coefficients of B).
Family = tuple[int, int] | str
LAG: Family = 1, 1
PARAMETRIC: tuple[Family, ...] = (LAG, (1, 2), (2, 1), (2, 2), "free taps")
ALL: tuple[Family, ...] = (*PARAMETRIC, "smooth taps")


def family_of(block: Block) -> Family:
    return (block.poles, block.taps) if block.poles else ALL[-1 if block.kernel else -2]


def pole_grid(poles: int, slowest: float) -> Iterator[tuple[float, ...]]:
    """The reflections of one or two poles, with time constants from 0 up to about `slowest`."""
    if poles == 1:
        yield (0.0,)
        for power in np.arange(1 / 2, math.log(max(slowest, 1), tuning.LAG_RATIO)):
            yield reflections_of(math.exp(-(tuning.LAG_RATIO**-power)))
        return
    for damping, ratio in tuning.PERIOD_RATIOS.items():
        root = cmath.sqrt(damping**2 - 1)
        for power in np.arange(math.log(max(slowest, 1) + 1, ratio)):
            frequency = math.pi / 2 / ratio**power  # at the quickest, a period of four samples
            yield reflections_of(*(cmath.exp(frequency * (r - damping)) for r in (root, -root)))


def scan(rest: Regression, block: Block, dead_times: Array) -> list[tuple[float, Block]]:
    """The best dead time and its score, for the first one, two, … coefficients of a block."""
    columns = block.regressors(rest.data, (rest.rows - dead_times[:, None]).ravel())
    columns = columns.reshape(block.taps, len(dead_times), -1).swapaxes(0, 1)
    scores = rest.nested(*rest.normal(columns), rest.data.spread**-2)
    scores += dead_time_penalty(dead_times)[:, None]
    return [
        (float(one.min()), replace(block, dead_time=int(dead_times[one.argmin()]), taps=taps))
        for taps, one in enumerate(scores.T, 1)
    ]


def lags(rest: Regression, column: int, slowest: float) -> Iterator[tuple[float, Block]]:
    """For each time constant of the grid, the best first-order lag and its score."""
    for reflections in pole_grid(1, slowest):
        block = Block(column, 0, 1, reflections)
        # A slow lag cannot tell neighbouring dead times apart.
        yield from scan(rest, block, np.arange(0, rest.data.horizon, int(block.slowest / 2) + 1))


def best_lag(rest: Regression, column: int) -> Block:
    return min(lags(rest, column, rest.data.length / 2), key=lambda cell: cell[0])[1]


def _two_poles(rest: Regression, lag: Block) -> list[Block]:
    """The best of the grid without a zero, and with one."""
    earlier = np.array(tuning.EARLIER)
    dead_times = np.unique(np.append(lag.dead_time - earlier, [0, 1, 2]).clip(0))
    grid = pole_grid(2, min(tuning.RINGING * (lag.duration + 1), rest.data.length / 4))
    cells = [scan(rest, Block(lag.column, 0, 2, reflections), dead_times) for reflections in grid]
    return [min(one, key=lambda cell: cell[0])[1] for one in zip(*cells, strict=True)]


def _extensions(block: Block) -> Iterator[Block]:
    """Blocks of the next richer families that respond much as this one does."""
    yield from (replace(block, taps=2).delayed(shift) for shift in (0, -1))
    if block.poles == 1:
        yield replace(block, reflections=(*block.reflections, 0.0))
        # Part of a dead time may really be a second, quicker lag.
        second = max(min(block.dead_time, block.duration), 1) / 2
        poles = math.exp(-1 / block.duration), math.exp(-1 / second)
        yield replace(block, reflections=reflections_of(*poles)).delayed(-int(second))


def _free_taps(rest: Regression, lag: Block) -> Block:
    """The best window of taps. One Cholesky factor serves all those that begin at one lag."""
    longest = max(1, min(tuning.MAX_TAPS, int(tuning.VISIBLE_SHARE * rest.count)))
    start = max(lag.dead_time - tuning.MAX_TAPS // 2, 0)
    wide = Block(lag.column, start, lag.dead_time - start + longest + 1)
    gram, overlap = rest.normal(rest.columns(wide))
    windows = np.arange(lag.dead_time - start + 2)[:, None] + np.arange(longest)
    # A tap's prior variance is 1/length of the whole. For ranking, a typical length will do.
    grams, prior = gram[windows[:, :, None], windows[:, None, :]], math.sqrt(longest) / wide.taps
    scores = rest.nested(grams, overlap[windows], prior) + 2 * np.log(np.arange(1, longest + 1))
    scores += dead_time_penalty(start + windows[:, :1])
    first, last = np.unravel_index(scores.argmin(), scores.shape)
    return Block(lag.column, start + int(first), int(last) + 1)


def smooth_taps(rest: Regression, start: Block) -> Block:
    """Coordinate descent on a kernel's size, decay and width, and on a dead time not given."""
    assert start.kernel
    ratio, widths = tuning.KERNEL_RATIO, tuning.KERNEL_WIDTHS
    slowest = np.clip(tuning.DRIFT_SHARE * rest.data.length, 2, tuning.MAX_LAG)
    if start.given:  # every kernel has the same taps, so their sums are needed once
        slowest, taps = tuning.SETTLING * start.taps, replace(start, kernel=None, given=False)
        sums = rest.normal(rest.columns(taps) * math.sqrt(start.taps))

    def block(size: int, decay: int, width: int, dead_time: int) -> Block:
        taps = start.taps if start.given else math.ceil(tuning.SETTLING * ratio**decay)
        kernel = Kernel(ratio**decay, widths[width], 2.0**size)
        return replace(start, dead_time=dead_time, taps=taps, kernel=kernel)

    @cache
    def equations(decay: int, width: int, dead_time: int) -> tuple[Array, Array]:
        if start.given:
            basis = kernel_basis(start.taps, ratio**decay, widths[width], False)
            return basis.T @ sums[0] @ basis, sums[1] @ basis
        regressors = block(0, decay, width, dead_time).regressors(rest.data, rest.rows)
        return rest.normal(regressors * rest.data.spread)

    @cache
    def score(size: int, decay: int, width: int, dead_time: int) -> float:
        inside = size in tuning.KERNEL_SIZES and 1 <= ratio**decay <= slowest
        if not (inside and 0 <= width < len(widths) and dead_time >= 0):
            return math.inf
        gram, overlap = equations(decay, width, dead_time)
        fitted = rest.solve(4.0**size * gram, 2.0**size * overlap)[0]
        return fitted + float(dead_time_penalty(dead_time))

    decay = int(math.log(np.clip(start.kernel.decay * ratio**0.5, 1, slowest), ratio))
    width = int(np.searchsorted(widths[:-1], start.kernel.width))
    here = np.array([round(math.log2(start.kernel.size)), decay, width, start.dead_time])
    shifts = [] if start.given else [[0, 0, 0, n] for n in tuning.DEAD_TIME_STEPS if n > 0]
    steps = [
        way * np.array(step) for step in (*np.eye(3, 4, dtype=int), *shifts) for way in (-1, 1)
    ]
    while better := next(
        (p for p in (tuple(here + step) for step in steps) if score(*p) < score(*here)), None
    ):
        here = np.array(better)
    return block(*here.tolist())


def propose(
    rest: Regression, column: int, now: Block | None, families: tuple[Family, ...]
) -> list[Trial]:
    """The best block of each of these families, or only the lag if even that does nothing.

    Each family starts from the best of the grid, of the extensions of simpler blocks, and of `now`.
    """
    if now and now.given:
        return [_given(rest, now, families)]
    starts, found = [best_lag(rest, column), *filter(None, [now])], list[Trial]()
    for family in families:
        lag = found[0].blocks[0] if found else starts[0]
        if family == (2, 1):
            starts += _two_poles(rest, lag)
        elif family == "free taps" and lag.duration < tuning.QUICK:
            starts.append(_free_taps(rest, lag))
        elif family == "smooth taps":
            onset = min(trial.blocks[0].dead_time for trial in found)
            guess = Block(column, onset, kernel=Kernel(2 * lag.duration + 2, lag.duration))
            starts = [smooth_taps(rest, now if now and now.kernel else guess)]
        if own := dict.fromkeys(block for block in starts if family_of(block) == family):
            found.append(rest.optimise(lowest(map(rest.fit, own))))
            starts += _extensions(found[-1].blocks[0]) if found[-1].blocks[0].poles else ()
        if not now and found[0].score > rest.score() + tuning.STRONG_EVIDENCE:
            break
    return found


def _given(rest: Regression, block: Block, families: tuple[Family, ...]) -> Trial:
    """A block whose orders and dead time are the user's, with the best poles or kernel."""
    if block.kernel and "smooth taps" in families:
        return rest.fit(smooth_taps(rest, block))
    grid = [one for poles in (1, 2)[: block.poles] for one in pole_grid(poles, rest.data.length)]
    starts = [replace(block, reflections=one + (0.0,) * (block.poles - len(one))) for one in grid]
    return rest.optimise(lowest(map(rest.fit, [block, *starts])))
