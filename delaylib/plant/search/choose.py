"""Improve a candidate one change at a time: its laws, its delay range and its blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.delays import DelayDistribution, Independent, Markov, Uniform
from delaylib.multirate.noise import Noise
from delaylib.plant.regression.blocks import Terms, model_of
from delaylib.plant.search import hints, revisit
from delaylib.plant.search.climb import climb
from delaylib.plant.search.problem import Candidate, Problem, Structure
from delaylib.plant.search.starts import FUTILE, MOST_STARTS, SAME, blind, maxima

GLITCHES, MEMORY = 0.05, 0.5  # where a law that is added starts from
RARE = 0.05  # a smaller share of early outputs says little about when the response begins
WORTHWHILE = 1.0  # the gain that pays for another search, for each block beyond the first few
CLOSE = 2.0  # a climb goes on while it may come this near to the best score


class Move(NamedTuple):
    """A neighbour. Its delay 0 is the present delay `first`."""

    terms: Terms
    max_delay: int
    first: int
    law: type[DelayDistribution]
    noise: Noise


@dataclass
class Chooser:
    """What may be chosen, and the score of all that has been tried on one set of outputs."""

    widest: int  # the largest max_delay
    earliest: int | None  # the given model's dead time; None if the blocks are free too
    law: type[DelayDistribution] | None  # None, like `noise`, leaves the choice to the data
    noise: Noise | None
    evident: bool = False  # whether the response showed even with the jitter ignored
    banned: frozenset[str] = frozenset()  # "jitter" or "outliers", found to patch a misfit
    tried: dict[Structure, float] = field(default_factory=dict)
    gains: dict[Structure, Array] = field(default_factory=dict)  # where the blocks are free
    leads: dict[Structure, float] = field(default_factory=dict)  # of x, over a typical output
    others: list[Candidate] = field(default_factory=list)  # lesser maxima

    def start(
        self, problem: Problem, noise: Noise | None = None, starts: int = MOST_STARTS
    ) -> Candidate:
        """The best maximum from scratch."""
        noise = self.noise or noise or Noise(1.0)
        if self.noise is None and "outliers" not in self.banned and problem.data.strays.any():
            noise = replace(noise, outliers=GLITCHES)
        noise = replace(noise, std=min(noise.std, problem.data.spread))
        best, *others = maxima(
            problem, Uniform if self.law is Uniform else Independent, noise, starts
        )
        self.others += others
        if self.law is Markov:
            best = self.attempt(best, Move(best.terms, problem.max_delay, 0, Markov, noise))
        return self.note(best)

    def improve(self, best: Candidate, beaten: Iterable[Structure] = ()) -> Candidate:
        """Settle the laws and the delay range, and then the blocks, in turns.

        A slight gain can open the way to a large one. But a search among many blocks is dear,
        so the more there are, the larger the gain that it must have to build on.
        """
        seen, enough = {self.note(best).structure, *beaten}, -np.inf
        while True:
            best = self._descend(best, seen)
            hidden = best.problem.max_delay or best.state.noise.outliers or self.banned
            if not (self.earliest is None and hidden and best.score > enough):
                return best
            enough = best.score + SAME + WORTHWHILE * len(best.terms[revisit.LOUDEST :])
            best = self._revise(best, seen, enough)

    def _descend(self, best: Candidate, seen: set[Structure]) -> Candidate:
        """Take any move that raises the score, until there is none."""
        while True:
            best = self._trimmed(best)
            trials = (self._better(best, move, seen) for move in self._moves(best))
            if not (better := next(filter(None, trials), None)):
                return best
            best = better

    def _revise(self, best: Candidate, seen: set[Structure], enough: float) -> Candidate:
        """Try other blocks, until the score is high `enough` that the delays may have to follow."""

        def trying(terms: Terms) -> Candidate:
            move = ranging(best, 0, best.problem.max_delay, self.law)._replace(terms=terms)
            return (terms and self._better(best, move, seen)) or best

        if best.problem.max_delay or best.state.noise.outliers:
            best = trying(revisit.searched(revisit.smeared(best), best, smooth=False).terms)
        if best.score < enough:
            search = revisit.searched(revisit.corrected(best), best, smooth=True)
            best = trying(search.terms)
            for block in revisit.runners_up(best, search) if best.problem.max_delay else ():
                if best.score < enough:
                    best = trying(tuple((revisit.blocks_of(best) | {block.column: block}).values()))
        return best

    def _better(self, best: Candidate, move: Move, seen: set[Structure]) -> Candidate | None:
        """The fit after a move, if that is new, allowed and an improvement."""
        model = model_of(move.terms, len(best.problem.data.level))
        structure = Structure(model, move.max_delay, move.law.name, move.noise.name)
        features = {*structure.noise.split("+"), "jitter" if move.max_delay else ""}
        if structure in seen or self.banned & features:
            return None
        seen.add(structure)
        trial = self.attempt(best, move)
        return trial if trial.score > best.score + SAME else None

    def attempt(self, best: Candidate, move: Move, fully: bool = False) -> Candidate:
        """Fit a neighbour, from the present posterior; unless `fully`, only while it may win."""
        problem, state = best.problem, best.state
        if move.terms is best.terms and move.max_delay == problem.max_delay:
            law = state.jitter if move.law is type(state.jitter) else move.law.near(best.occupancy)
            start = problem.loop.expect(state.theta, law, move.noise)
        else:
            problem = replace(problem, terms=move.terms, max_delay=move.max_delay)
            old, good = np.arange(move.max_delay + 1) + move.first, state.posterior.inliers
            good = good.take(old, axis=0, mode="clip") * ((old >= 0) & (old < len(good)))[:, None]
            good = good if move.max_delay else best.trust[None]
            start = problem.begin(problem.refit(good + 1e-12 * best.trust, move.noise), move.law)
        beat = -np.inf if fully else start.log_posterior + best.score - problem.score(start) - CLOSE
        return self.note(climb(problem, start, beat=beat))

    def note(self, candidate: Candidate) -> Candidate:
        if candidate.score > self.tried.get(structure := candidate.structure, -np.inf):
            self.tried[structure] = candidate.score
            self.leads[structure] = candidate.mean_delay - np.sum(
                candidate.occupancy.cumsum() < RARE
            )
            if self.earliest is None:
                self.gains[structure] = np.array([one.gain for one in candidate.transfers])
        return candidate

    def as_asked(self, best: Candidate, max_delay: int | None) -> Candidate:
        """Go back to what the user gave, wherever the data cannot tell it from the choice."""
        assert self.earliest is not None
        problem, state = best.problem, best.state
        terms = ranging(best, self.earliest - problem.model.dead_time, 0).terms
        if problem.model.dead_time > self.earliest and problem.model.blocks(
            len(problem.data.level)
        ):
            trial = self.attempt(
                best, Move(terms, problem.max_delay, 0, type(state.jitter), state.noise)
            )
            best = trial if trial.score > best.score - problem.penalty else best
        if self.law is None and problem.max_delay < (max_delay or 0) and not self.banned:
            assert max_delay
            # A smooth input hides jitter. Absence of evidence must not become a sharp posterior.
            full = replace(problem, terms=terms, max_delay=max_delay)
            start = blind(full, np.ones(max_delay + 1), Uniform, state.noise)
            if start.noise.std < FUTILE * state.noise.std:
                trial = self.note(climb(full, start))
                best = trial if trial.score > best.score - problem.penalty else best
        return best

    def _within(self, dead_time: int, max_delay: int) -> bool:
        """Whether these lags are among those that the user allows."""
        late = 0 if self.earliest is None else dead_time - self.earliest
        return min(dead_time, max_delay, late) >= 0 and late + max_delay <= self.widest

    def _trimmed(self, best: Candidate) -> Candidate:
        """Drop the delays that never occur from both ends of the range."""
        real = np.flatnonzero(best.occupancy * len(best.problem.grid.y) > 0.1)
        first, last = int(real[0]), int(real[-1])
        if self.law is Uniform or last - first == best.problem.max_delay:
            return best
        return self.attempt(best, ranging(best, first, last, self.law))

    def _moves(self, best: Candidate) -> Iterator[Move]:
        """The neighbours worth trying, the likeliest to help first."""
        problem, state = best.problem, best.state
        q, noise = problem.max_delay, state.noise
        here = Move(best.terms, q, 0, type(state.jitter), noise)
        strays = noise.outliers is not None or hints.outliers(best)
        if self.noise is None and not noise.negligible(problem.grid):
            if noise.outliers is None and strays:
                yield here._replace(noise=replace(noise, outliers=GLITCHES))
            if noise.correlation is None and hints.memory(best):
                yield here._replace(noise=replace(noise, correlation=MEMORY))
        if self.law is None and q:
            if not best.jitters:
                yield punctual(best)
            if here.law is Independent and hints.bursts(best):
                yield here._replace(law=Markov)
        if self.law is not Uniform and (q or self.earliest is not None):
            yield from self._other_ranges(best, strays)
        if self.law is None and here.law is Markov:
            yield here._replace(law=Independent)
        for simpler in (replace(noise, outliers=None), replace(noise, correlation=None)):
            if self.noise is None and simpler != noise:
                yield here._replace(noise=simpler)

    def _other_ranges(self, best: Candidate, strays: bool) -> Iterator[Move]:
        q, dead_time = best.problem.max_delay, best.problem.model.dead_time
        spans = [*compress([(1, q), (0, q - 1)], hints.doubtful_ends(best)), (0, q + 1), (-1, q)]
        if strays:  # they may be ordinary outputs, with delays far outside the range
            room = min(dead_time - (self.earliest or 0), self.widest - q)
            spans.append((-room, self.widest - room))
        for first, last in spans:
            if self._within(dead_time + first, last - first):
                yield ranging(best, first, last, self.law)
        for shift in (-1, 1):  # the same delays, for a shifted response
            if self._within(dead_time + shift, q):
                yield ranging(best, shift, q + shift, self.law)._replace(first=0)


def ranging(
    best: Candidate, first: int, last: int, law: type[DelayDistribution] | None = None
) -> Move:
    """The same response, with only the delays `first` to `last`."""
    law = type(best.state.jitter) if last > first else law or Independent
    terms = tuple(term.delayed(first) for term in best.terms)
    return Move(terms, last - first, first, law, best.state.noise)


def punctual(best: Candidate) -> Move:
    """The same response, with every output at the commonest delay."""
    return ranging(best, common := int(best.occupancy.argmax()), common)
