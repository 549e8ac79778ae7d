"""Where the loop starts from: a given model, or the blocks that the search found."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from delaylib.multirate.delays import DelayDistribution
from delaylib.multirate.models import Model
from delaylib.multirate.noise import Noise
from delaylib.plant.regression.blocks import DECAYS, Block, Kernel, Terms, Whole
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.proposals import WIDTHS, time_constant
from delaylib.plant.regression.search import DRIFTING, LAG, QUICK, Search, search, with_strays
from delaylib.plant.search import hints, revisit
from delaylib.plant.search.choose import Chooser, ranging
from delaylib.plant.search.problem import Candidate, Problem
from delaylib.plant.search.starts import MOST_STARTS

RANGES = (4, 12, 32)  # the values of max_delay that are started from, until a fit is tight
SAMPLE = 1000  # outputs that a search needs; a longer record only refines what it finds
SCANT = 8  # outputs, to choose a model from
DRIFT = 0.6  # noise with more memory than this is not jitter in disguise
HIDDEN = 0.4  # wide jitter on a quick response leaves more of the spread than this unexplained
BRIEFEST = 5  # samples that a loosened response is allowed, at least
DECISIVE = 50.0  # a lead that is not worth contesting
PROMISING = 10.0  # a start that scores this near to the best is worth improving


class Asked(NamedTuple):
    """The arguments of `fit`, with None for what is left to the data."""

    model: Model | None
    max_delay: int | None
    law: type[DelayDistribution] | None
    noise: Noise | None


def highest(candidates: Iterable[Candidate]) -> Candidate:
    return max(candidates, key=lambda one: one.score)


def usable(data: Data, terms: Terms, max_delay: int, asked: Asked, slack: int = 0) -> Data:
    """The outputs whose inputs are known as far back as these terms, or the given ones, reach."""
    if asked.model and asked.max_delay is not None:
        late = min(term.dead_time for term in terms) - asked.model.dead_time
        terms, max_delay = tuple(term.delayed(-late) for term in terms), asked.max_delay
    windows = [window for term in terms for window in term.windows(data)]
    return data.knowing((k, max(a - slack, 0), b + max_delay + slack) for k, a, b in windows)


def taken_whole(model: Model, inputs: int) -> bool:
    """Whether it is nonlinear or one plain FIR, and so needs no blocks."""
    blocks = model.blocks(inputs)
    return all(
        block and block == model and not (block.denominator or block.smooth) for block in blocks
    )


def with_model(data: Data, asked: Asked, chooser: Chooser, ranges: list[int]) -> Candidate:
    assert asked.model
    inputs = len(data.level)
    blocks, size = asked.model.blocks(inputs), len(asked.model.start(inputs))
    given = tuple(Block.of(column, block) for column, block in enumerate(blocks) if block)
    whole = taken_whole(asked.model, inputs)
    terms: Terms = (Whole(asked.model, asked.model.start(inputs)),) if whole else given
    data = usable(data, terms, ranges[-1], asked)
    free = sum(term.coefficients + len(term.shape) for term in terms if not term.kernel)
    if (count := len(data.grid(ranges[-1]).y)) < free + 3:
        raise ValueError(
            f"there are too few outputs: {count} with a known input history, for {free + 1} "
            "parameters and σ; lower the order or max_delay, or use a longer record"
        )
    data = data.sample(max(2 * SAMPLE, 40 * size))
    if any(block.shape for block in given):
        placed = with_strays(data, partial(Search.placing, blocks=given, late=ranges[0] // 2))
        data, terms = placed.base.data, placed.terms
    found = []
    for q in ranges:
        earlier = {one.noise for one in chooser.tried}
        first = chooser.start(problem := Problem(data, terms, q, bool(asked.max_delay)))
        found.append(best := chooser.improve(first))
        if best.state.noise.name not in ("gaussian", first.state.noise.name, *earlier):
            # The starts, under the wrong law, may have missed the best maximum.
            found.append(chooser.improve(chooser.start(problem, best.state.noise)))
        if highest(found).tight:
            break
    best = highest(found)
    if any(block.kernel for block in given):  # jitter would have passed for smoothness
        move = ranging(best, 0, best.problem.max_delay, asked.law)
        best = chooser.attempt(best, move._replace(terms=revisit.tuned(best)), fully=True)
        chooser.tried.clear()
        chooser.others.clear()
        best = chooser.improve(best)
    return best


def without_model(data: Data, asked: Asked, chooser: Chooser, ranges: list[int]) -> Candidate:
    data = data.knowing((column, 0, 0) for column in range(len(data.level)))
    if len(data.times) < SCANT:
        raise ValueError(f"there are too few outputs to choose a model from: {len(data.times)}")
    found = with_strays(data.sample(SAMPLE), search)
    # Jitter can hide a response from the search, so the likeliest block gets its chance.
    plain = found.terms or found.likeliest()
    data = usable(found.base.data, plain, 0, asked).sample(SAMPLE)
    moved = Search.on(data, found.base.correlation, plain, found.base.std)
    found = replace(moved, tried=found.tried, scanned=found.scanned).refine()
    chooser.evident = bool(found.terms)
    plain = found.terms or plain
    memory = max(found.base.correlation, DRIFTING * found.base.data.trend)  # the loop has no trend
    lags = tuple(found.tried[block.column][LAG].blocks[0] for block in plain)
    terms = found.smoothed() or plain
    data = usable(found.base.data, (*plain, *terms), ranges[0], asked, slack=ranges[0])
    problem = Problem(data.sample(SAMPLE), terms, 0, bool(asked.max_delay))
    noise = Noise(found.base.std / math.sqrt(1 - memory**2), correlation=memory or None)
    best = [chooser.start(problem, noise)] if asked.law is None else []

    def start(by: Chooser, q: int, guess: tuple[Block, ...], starts: int = 0) -> Candidate:
        return by.start(replace(problem, terms=guess, max_delay=q), noise, starts)

    def consider(trial: Candidate, q: int) -> Candidate:
        top = highest(best or [trial])
        if trial.score > top.score - PROMISING - q * problem.penalty or hints.jitter(top, q):
            best.append(chooser.improve(trial))
        return highest(best)

    def on_time() -> Candidate:
        """The fit with no jitter is worth improving, unless jitter has already beaten it by far."""
        if asked.law is None and highest(best).score < best[0].score + DECISIVE:
            best[0] = chooser.improve(best[0])
        return highest(best)

    if not ranges[0] and best:
        return on_time()
    for q in ranges:
        # Spare poles and taps may only imitate the jitter, so plain lags are tried too.
        guesses = {tuple(block.delayed(-(q // 2)) for block in one): 0 for one in (lags, plain)}
        top = consider(highest(start(chooser, q, guess) for guess in guesses), q)
        top = on_time() if q == ranges[0] else top
        loose = tuple(_loosened(block, q) for block in plain)
        if memory <= DRIFT and not (top.tight and top.problem.max_delay):
            top = consider(start(chooser, q, loose, MOST_STARTS), q)
        if top.innovation > HIDDEN * data.spread and memory <= DRIFT and q == ranges[0]:
            # Inputs that jitter hides one by one may show together, on more of the outputs.
            wider = Search.on(data.sample(4 * SAMPLE), memory, plain, found.base.std)
            spans = dict.fromkeys(wider.hiding(RANGES[1]), 0)
            # With so little explained, the onsets mean little; and a short dead time is likeliest.
            spans |= {block.column: RANGES[1] for block in plain}
            prompt = tuple(_loosened(Block(k, 0, spans[k]), q) for k in sorted(spans))
            top = consider(start(chooser, q, prompt, MOST_STARTS), q)
        if provoked := asked.noise is None and memory <= DRIFT and hints.provoked(top):
            strict = replace(chooser, banned=frozenset({"outliers"}))
            top = consider(strict.improve(start(strict, q, loose, MOST_STARTS)), q)
        hidden = top.innovation > HIDDEN * data.spread and memory <= DRIFT
        if not (hidden or (q == ranges[0] and (provoked or hints.jitter(top, 2 * q)))):
            break
    return highest(best)


def _loosened(block: Block, max_delay: int) -> Block:
    """Jitter smears a quick response out of recognition, so begin with free, decaying taps."""
    span = 2 * time_constant(block)
    if span > 2 * QUICK + max_delay:
        return block.delayed(-(max_delay // 2))
    decay = max(span - max_delay / 2, BRIEFEST) / 1.5
    loose = Block(
        block.column, block.dead_time, math.ceil(DECAYS * decay), kernel=Kernel(decay, WIDTHS[0])
    )
    return loose.delayed(-2 - max_delay // 8)
