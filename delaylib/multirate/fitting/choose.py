"""Choose among structures and laws, one change at a time, by the Bayesian information criterion."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.multirate.delays import DelayLaw, Independent, Markov, Uniform
from delaylib.multirate.fitting import hints
from delaylib.multirate.fitting.climb import climb
from delaylib.multirate.fitting.problem import Candidate, Linear, Problem
from delaylib.multirate.fitting.refuse import refuse_few_outputs
from delaylib.multirate.fitting.search import SAME, search
from delaylib.multirate.models import FIR, Model
from delaylib.multirate.noise import QUIETEST, Noise
from delaylib.multirate.output_error import OutputError


class Comparison(NamedTuple):
    """One thing that was tried. `bic` is relative to the choice made; lower is better."""

    model: Model
    max_delay: int
    delays: str
    noise: str
    bic: float


class Move(NamedTuple):
    """A neighbour. Its delay 0 is the present delay `first`; with None, the delays start blind."""

    model: Model
    max_delay: int
    first: int | None
    law: type[DelayLaw]
    noise: Noise


def resized(model: Any, earlier: int = 0, later: int = 0) -> Model:
    """A linear model with more taps, or fewer, at each end."""
    name = "order" if isinstance(model, FIR) else "numerator"
    taps = getattr(model, name) + earlier + later
    return replace(model, dead_time=model.dead_time - earlier, **{name: taps})  # type: ignore[no-any-return]


@dataclass
class Chooser:
    """What may be chosen, and a log of what has been tried on one set of outputs."""

    widest: int  # the largest max_delay
    earliest: int | None  # the given model's dead time; None if its orders are free too
    law: type[DelayLaw] | None  # None, like `noise`, leaves the choice to the data
    noise: Noise | None
    tried: dict[tuple[Any, ...], Comparison] = field(default_factory=dict)
    rivals: list[Candidate] = field(default_factory=list)

    def explore(self, problem: Problem) -> Candidate:
        """Search from scratch, and then improve."""
        refuse_few_outputs(problem)
        noise = self.noise or Noise(1.0, outliers=0.05 if problem.grid.strays.any() else None)
        earlier = {one.noise for one in self.tried.values()}
        best = self._searched(problem, noise)
        if best.state.noise.name not in (noise.name, "gaussian", *earlier):
            # The search, under the wrong law, may have missed the best maximum. Once is enough.
            best = max(best, self._searched(problem, best.state.noise), key=lambda c: c.score)
        return best

    def _searched(self, problem: Problem, noise: Noise) -> Candidate:
        best, *others = search(problem, Uniform if self.law is Uniform else Independent, noise)
        self.rivals += [other for other in others if other.score > best.score - 10]
        if self.law is Markov:
            best = self.attempt(
                best, Move(problem.model, problem.max_delay, 0, Markov, best.state.noise)
            )
        return self.improve(best)

    def improve(self, best: Candidate) -> Candidate:
        """Take any move that lowers BIC, until there is none."""
        seen = {
            _key(best.problem.model, best.problem.max_delay, best.state.delays, best.state.noise)
        }
        self.note(best)
        while True:
            for move in self._moves(best := self._trimmed(best)):
                key = _key(move.model, move.max_delay, move.law, move.noise)
                if key not in seen and self._allows(best.problem, move):
                    seen.add(key)
                    if (trial := self.attempt(best, move)).score > best.score + SAME:
                        best = trial
                        break
            else:
                return best

    def attempt(self, best: Candidate, move: Move) -> Candidate:
        """Fit a neighbour, starting from the present posterior."""
        problem, state, _ = best
        if (move.model, move.max_delay) != (problem.model, problem.max_delay):
            problem = replace(problem, model=move.model, max_delay=move.max_delay)
        if problem is best.problem and move.law is type(state.delays):
            start = problem.loop.expect(state.theta, state.delays, move.noise)
        else:
            size, good = move.max_delay + 1, state.belief.good
            if move.first is None or size == 1:
                good = np.tile(good.sum(axis=0) / size, (size, 1))
            else:
                old = np.arange(size) + move.first
                good = (
                    good.take(old, axis=0, mode="clip") * ((old >= 0) & (old < len(good)))[:, None]
                )
            start = problem.restart(_guess(problem, best), good + 1e-12, move.law, move.noise)
        saved = Candidate(problem, start, "").score - start.log_likelihood
        saved -= best.score - state.log_likelihood
        return self.note(climb(problem, start, beat=state.log_likelihood - max(saved, 0) - 2))

    def note(self, candidate: Candidate) -> Candidate:
        problem, state, _ = candidate
        key = _key(problem.model, problem.max_delay, state.delays, state.noise)
        if key not in self.tried or -2 * candidate.score < self.tried[key].bic:
            self.tried[key] = Comparison(problem.model, *key[1:], bic=-2 * candidate.score)  # type: ignore[misc]
        return candidate

    def comparisons(self, best: Candidate) -> tuple[Comparison, ...]:
        entries = (one._replace(bic=one.bic + 2 * best.score) for one in self.tried.values())
        return tuple(sorted(entries, key=lambda one: one.bic))

    def _allows(self, problem: Problem, move: Move) -> bool:
        model, max_delay = move.model, move.max_delay
        size = len(model.start(problem.records[0].inputs))
        if self.earliest is None:
            fits = size <= max(len(problem.grid.y) / 3, problem.core.stop - 1)
        else:
            fits = self.earliest <= model.dead_time <= self.earliest + self.widest - max_delay
        return fits and max_delay <= self.widest and model.reach + max_delay <= problem.lead

    def _trimmed(self, best: Candidate) -> Candidate:
        """Drop the delays that never occur from both ends of the range."""
        problem, state, _ = best
        real = np.flatnonzero(best.occupancy * len(problem.grid.y) > 0.1)
        first, last = int(real[0]), int(real[-1])
        if self.law is Uniform or last - first == problem.max_delay:
            return best
        law = type(state.delays) if last > first else self.law or Independent
        return self.attempt(
            best, Move(_later(problem.model, first), last - first, first, law, state.noise)
        )

    def _moves(self, best: Candidate) -> Iterator[Move]:
        problem, state, _ = best
        model, q, noise = problem.model, problem.max_delay, state.noise
        here = Move(model, q, 0, type(state.delays), noise)

        def ranging(first: int, last: int) -> Iterator[Move]:
            if model.dead_time + first >= 0 and first <= last:
                law = here.law if last > first else self.law or Independent
                yield Move(_later(model, first), last - first, first, law, noise)

        strays = noise.outliers is not None or hints.outliers(best)
        if self.noise is None and noise.std > 10 * QUIETEST * problem.grid.bulk[1]:
            if noise.outliers is None and strays:
                yield here._replace(noise=replace(noise, outliers=0.05))
            if noise.correlation is None and hints.memory(best):
                yield here._replace(noise=replace(noise, correlation=0.5))
        if self.law is None and q:
            yield from ranging(common := int(best.occupancy.argmax()), common)
            if here.law is Independent and hints.bursts(best):
                yield here._replace(law=Markov)
        if self.law is not Uniform:
            # What an end of the range is worth before refitting, which can only lower it.
            ends = state.belief.posterior[[0, -1]].clip(max=1 - 1e-15)
            worth = -np.log1p(-ends).sum(axis=1) - ends.sum(axis=1)
            for span, value in zip(((1, q), (0, q - 1)), worth, strict=True):
                if value < 50 + len(problem.grid.y) / 20:
                    yield from ranging(*span)
            room = 0 if self.earliest is None else model.dead_time - self.earliest
            yield from ranging(0, q + 1)
            yield from ranging(-1, q)
            if strays:  # they may be ordinary outputs, with delays far outside the range
                yield from ranging(-room, self.widest - room)
            for shift in (-1, 1):  # the same delays, for a response that is earlier or later
                yield from (move._replace(first=0) for move in ranging(shift, q + shift))
        if self.earliest is None and isinstance(model, Linear):
            yield from (here._replace(model=other) for other in _other_orders(model))
        if (
            self.earliest is None
            and isinstance(model, OutputError)
            and model.reach + model.denominator > model.dead_time + 1
        ):
            # Spare taps or poles may be making up for delays that are in the wrong order.
            wider = min(q + 4, self.widest)
            for dead_time in range(max(0, model.dead_time - 3), model.dead_time + 1):
                for poles in sorted({1, model.denominator}):
                    yield Move(
                        OutputError(1, poles, dead_time),
                        wider,
                        None,
                        self.law or Independent,
                        noise,
                    )
        if self.law is None and here.law is Markov:
            yield here._replace(law=Independent)
        if self.noise is None:
            for simpler in (replace(noise, outliers=None), replace(noise, correlation=None)):
                if simpler != noise:
                    yield here._replace(noise=simpler)


def _key(model: Model, max_delay: int, law: Any, noise: Noise) -> tuple[Any, ...]:
    return repr(model), max_delay, law.name, noise.name


def _later(model: Any, samples: int) -> Model:
    return replace(model, dead_time=model.dead_time + samples) if samples else model  # type: ignore[no-any-return]


def _other_orders(model: Linear) -> Iterator[Model]:
    taps = model.reach - model.dead_time + 1
    # Some longer strides, since a tap near zero would halt a walk of single steps.
    shorter = ((0, -taps // 2), (0, -1), (-1, 0))
    for earlier, later in (*shorter, (0, 1), (1, 0), (0, 2), (2, 0), (0, 4), (0, min(taps, 16))):
        if earlier <= model.dead_time and taps + earlier + later > 0:
            yield resized(model, earlier, later)
    poles = model.denominator if isinstance(model, OutputError) else 0
    if poles:
        yield (
            OutputError(taps, poles - 1, model.dead_time)
            if poles > 1
            else FIR(taps, model.dead_time)
        )
    if poles < 3:  # one more pole may do the work of many taps
        for fewer in sorted({1, 2, max(1, taps // 2), max(1, taps - 1), taps if poles else 1}):
            yield OutputError(fewer, poles + 1, model.dead_time)
    if not poles and taps > 4:  # a response that rings needs two at once
        yield OutputError(2, 2, model.dead_time)


def _guess(problem: Problem, best: Candidate) -> Array:
    """The loop's parameters to start from, on a neighbouring problem."""
    new, old = problem.model, best.problem.model
    if not isinstance(old, Linear) or _later(old, new.dead_time - old.dead_time) == new:
        return best.state.theta
    if isinstance(new, OutputError):
        poles = [_tail_poles(b, f, new) for b, f in old.polynomials(best.theta)]
        return problem.parameters(new.with_poles(poles), best.offset)
    return problem.parameters(new.start(problem.records[0].inputs), best.offset)


def _tail_poles(b: Array, f: Array, model: OutputError) -> Array:
    """Stable poles with which `model` would continue the pulse response of B/F (Prony's method)."""
    pulse = scipy.signal.lfilter(b, f, np.eye(1, len(b) + model.numerator + 100)[0])
    past = scipy.linalg.toeplitz(np.append(0, pulse[:-1]), np.zeros(model.denominator))
    tail = slice(model.numerator, None)
    poles = np.roots(np.append(1, np.linalg.lstsq(past[tail], -pulse[tail])[0]))
    return np.asarray(poles / np.maximum(1, np.abs(poles) / 0.999))
