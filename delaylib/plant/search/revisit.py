"""Search for the blocks again, with what the loop has learned of the delays and the glitches."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from delaylib.plant.regression import proposals
from delaylib.plant.regression.blocks import Block
from delaylib.plant.regression.evidence import RESOLVED, Regression
from delaylib.plant.regression.search import Search
from delaylib.plant.search.problem import Candidate

VOTE = 4.0  # in σ: the most that one output counts for
SLIGHT = 0.05  # of the largest tap; picked delays can keep many smaller ones alive
LOUDEST = 3  # inputs; those that change x less from one delay to the next hardly pick the delays
FAVOUR = 25.0  # in cost, about the most that picking the delays does for the present fit


def blocks_of(best: Candidate) -> dict[int, Block]:
    return {term.column: term for term in best.terms if isinstance(term, Block)}


def _std(best: Candidate) -> float:
    return max(best.innovation, RESOLVED * best.problem.data.spread)


def corrected(best: Candidate) -> Regression:
    """Each output at its most probable delay. It suits sharp delays, but favours the fit."""
    data, trusted = best.problem.data, best.trust > 0.5
    rows = data.times - best.state.posterior.delays.argmax(axis=0)
    return Regression(data, rows, 1.0 * trusted, best.state.noise.correlation or 0, _std(best))


def smeared(best: Candidate) -> Regression:
    """The inputs averaged over the delay law. It favours nothing, but takes jitter for noise."""
    data, (weights, memory) = best.problem.data, best.blurred
    inputs = np.array([np.convolve(u, best.occupancy)[: len(u)] for u in data.inputs])
    # A glitch may be a part of the response that the blocks have missed, so it keeps a vote.
    far = np.abs(best.occupancy @ best.state.residuals) * weights / (VOTE * best.state.noise.std)
    trust = weights / far.clip(1) * (far < (10 if memory else 1000))
    return Regression(replace(data, inputs=inputs), data.times, trust, memory, _std(best))


def tuned(best: Candidate) -> tuple[Block, ...]:
    """The given blocks, with the kernels that the evidence asks for."""
    search = Search(corrected(best), blocks_of(best))
    for column, block in search.blocks.items():
        if block.kernel:
            (search.blocks[column],) = proposals.smooth(search.without(column), block).blocks
            search.held.clear()
    return search.terms


def searched(view: Regression, best: Candidate, smooth: bool) -> Search:
    """One pass over the inputs, from the present blocks."""
    return Search(view.thinned(), blocks_of(best)).refine(smooth, passes=1)


def runners_up(best: Candidate, search: Search) -> Iterator[Block]:
    """Blocks that may have lost in `corrected` only because the present ones picked the delays."""
    blocks, span = blocks_of(best), (best.problem.max_delay + 1) // 2
    parts = {k: best.transfers[k].through(best.problem.data.inputs[k]) for k in blocks}
    loudest = sorted(parts, key=lambda k: -np.var(parts[k][span:] - parts[k][:-span]))[:LOUDEST]
    for column in sorted(loudest):
        block = blocks[column]
        sizes = np.abs(best.transfers[column].b)
        first, last = np.flatnonzero(sizes >= SLIGHT * sizes.max())[[0, -1]].tolist()
        if not block.shape and 2 * (last - first) < block.taps:
            yield Block(column, block.dead_time + first, last - first + 1)
        if len(blocks) > 1:
            yield from (block.delayed(shift) for shift in (-1, 1))
        trials = sorted(search.tried[column].values(), key=lambda trial: trial.cost)
        close = [one.blocks[0] for one in trials if one.cost < trials[0].cost + FAVOUR]
        yield from [other for other in close if other.kind != block.kind][:2]
