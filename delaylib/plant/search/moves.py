"""The moves of the search: another distribution, another delay range, or other blocks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from delaylib.multirate.delays import DelayDistribution, Independent, Markov
from delaylib.multirate.noise import Noise
from delaylib.plant import tuning
from delaylib.plant.regression.backfit import sweep
from delaylib.plant.regression.blocks import Block, Terms, model_of
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.least_squares import Trial, by_score, lowest
from delaylib.plant.regression.proposals import ALL, PARAMETRIC, family_of
from delaylib.plant.search import score_tests
from delaylib.plant.search.asked import DELAYS, Asked
from delaylib.plant.search.candidate import Candidate, Structure
from delaylib.plant.search.em import run_em
from delaylib.plant.search.problem import Problem


class Move(NamedTuple):
    """A neighbour of the fit `origin`. Its delay 0 is the origin's delay `first`."""

    origin: Candidate
    data: Data
    terms: Terms
    first: int
    max_delay: int
    jitter: type[DelayDistribution]
    noise: Noise

    @property
    def structure(self) -> Structure:
        model = model_of(self.terms, len(self.data.level))
        return Structure(model, self.max_delay, self.jitter.name, self.noise.name)

    def run(self, to_beat: float = math.inf) -> Candidate:
        """An EM run from the origin's posterior, for as long as it may yet beat that score."""
        old, inliers = self.origin, self.origin.state.posterior.inliers
        problem = Problem(self.data, self.terms, self.max_delay)
        delays = np.arange(self.max_delay + 1) + self.first
        inside = ((delays >= 0) & (delays < len(inliers)))[:, None]
        kept = inliers.take(delays, axis=0, mode="clip") * inside if self.max_delay else 0
        weights = np.zeros((len(delays), len(self.data.used)))
        share = tuning.ROUNDING if self.max_delay else 1
        weights[:, old.problem.data.used] = kept + share * old.inlier_probability
        weights, jitter = weights[:, self.data.used], old.state.jitter
        if (self.first, self.max_delay, self.jitter) != (0, old.problem.max_delay, type(jitter)):
            jitter = self.jitter.near(weights.sum(axis=1))
        if (
            self.terms is old.terms
            and self.data is old.problem.data
            and len(delays) == len(inliers)
        ):
            problem = old.problem
            start = problem.loop.expect(old.state.theta, jitter, self.noise)
        else:
            start = problem.begin(weights, jitter, self.noise)
        behind = Candidate(problem, start, "limit").score - to_beat - tuning.TIE
        return run_em(problem, start, target=start.log_posterior + behind / 2)


def stay(best: Candidate) -> Move:
    """The move that changes nothing, of which every other is a variation."""
    problem, state = best.problem, best.state
    return Move(
        best, problem.data, best.terms, 0, problem.max_delay, type(state.jitter), state.noise
    )


def to_range(best: Candidate, first: int, last: int, asked: Asked) -> Move:
    """The same response, with only the delays `first` to `last`."""
    jitter = type(best.state.jitter) if last > first else DELAYS.get(asked.delays, Independent)
    terms = tuple(term.delayed(first) for term in best.terms)
    return stay(best)._replace(terms=terms, first=first, max_delay=last - first, jitter=jitter)


def without_jitter(best: Candidate) -> Move:
    """The same response, with every output at the commonest delay."""
    return to_range(best, common := int(best.shares.argmax()), common, Asked())


def with_noise(best: Candidate, **features: float | None) -> Move:
    return stay(best)._replace(noise=replace(best.state.noise, **features))  # type: ignore[arg-type]


def _toggled(best: Candidate, asked: Asked, feature: str) -> Iterator[Move]:
    """Drop a feature of the noise; or add it, if its score test points to it."""
    noise = best.state.noise
    if asked.noise == "auto" and getattr(noise, feature) is not None:
        yield with_noise(best, **{feature: None})
    elif (
        asked.noise == "auto"
        and not noise.negligible(best.problem.grid)
        and getattr(score_tests, feature)(best)
    ):
        yield with_noise(best, **{feature: tuning.NEW_NOISE[feature]})


other_correlation = partial(_toggled, feature="correlation")
other_outliers = partial(_toggled, feature="outliers")


def other_jitter(best: Candidate, asked: Asked) -> Iterator[Move]:
    """No jitter; or independent delays in place of bursts, or the reverse."""
    if asked.delays == "auto" and best.problem.max_delay:
        yield without_jitter(best)
        if isinstance(best.state.jitter, Markov):
            yield stay(best)._replace(jitter=Independent)
        elif score_tests.bursts(best):
            yield stay(best)._replace(jitter=Markov)


def other_range(best: Candidate, asked: Asked) -> Iterator[Move]:
    """Drop the delays that never occur; or one delay fewer or more, at either end; or all."""
    q, dead_time = best.problem.max_delay, best.problem.model.dead_time
    if asked.delays == "uniform" or not (q or asked.model):
        return
    # A given model's dead time may only grow, and what it gains comes out of the widest range.
    widest = asked.widest(best.problem.data)
    room = dead_time - asked.model.dead_time if asked.model else min(dead_time, widest - q)
    occur = np.flatnonzero(best.shares * best.outputs > tuning.UNUSED_DELAY).tolist()
    fewer = [
        own for own, end in (((1, q), 0), ((0, q - 1), q)) if not score_tests.needed(best, end)
    ]
    ranges = [(occur[0], occur[-1]), *fewer, (0, q + 1), (-1, q)]
    if best.state.noise.outliers:  # they may be ordinary outputs, with delays far outside
        ranges.append((-room, widest - room))
    for first, last in ranges:
        span = last + room if asked.model else last - first
        if -room <= first <= last and span <= widest and (first, last) != (0, q):
            yield to_range(best, first, last, asked)


def other_blocks(best: Candidate, asked: Asked) -> Iterator[Move]:
    """One more sweep of the regression, with what the EM run has learned; then its runners-up."""
    if asked.model:
        return
    here, jitter = stay(best), best.problem.max_delay
    if jitter or best.state.noise.outliers:
        found = sweep(best.averaged_over_delays().sampled(), best.blocks, PARAMETRIC)
        yield here._replace(terms=found.blocks)
    found = sweep(best.at_likeliest_delays().sampled(), best.blocks, ALL)
    yield here._replace(terms=found.blocks)
    # The present blocks picked those delays, so another may have lost for that reason alone.
    for block in _most_telling(best) if jitter else ():
        for other in _runners_up(best, block, found.proposals[block.column]):
            yield here._replace(terms=tuple(other if one == block else one for one in best.blocks))


def _most_telling(best: Candidate) -> list[Block]:
    """The blocks whose response changes most from one delay to the next."""

    def change(block: Block) -> float:
        u = best.problem.data.inputs[block.column]
        return float(np.diff(best.transfers[block.column].through(u)).var())

    return sorted(best.blocks, key=change, reverse=True)[: tuning.RUNNERS_UP]


def _runners_up(best: Candidate, block: Block, trials: list[Trial]) -> Iterator[Block]:
    """Its large taps alone; the best of two other families; and itself, a sample off."""
    sizes = np.abs(best.transfers[block.column].b)
    first, last = np.flatnonzero(sizes >= tuning.TAIL * sizes.max())[[0, -1]].tolist()
    if not block.poles and 2 * (last - first) < block.taps:
        yield Block(block.column, block.dead_time + first, last - first + 1)
    limit = lowest(trials).score + tuning.PRUNING_MARGIN
    close = [one.blocks[0] for one in sorted(trials, key=by_score) if one.score < limit]
    yield from [one for one in close if family_of(one) != family_of(block)][:2]
    yield from (block.delayed(shift) for shift in (-1, 1) if len(best.blocks) > 1)


# The search takes the first move that lowers the score, so the cheap ones come first. Outliers come
# last, since no later move could learn from the outputs that they set aside.
MOVES: tuple[Callable[[Candidate, Asked], Iterator[Move]], ...] = (
    other_correlation,
    other_range,
    other_jitter,
    other_blocks,
    other_outliers,
)
