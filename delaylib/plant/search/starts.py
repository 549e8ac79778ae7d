"""Find the best of the likelihood's many maxima."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.delays import DelayDistribution
from delaylib.multirate.loop import State
from delaylib.multirate.noise import Noise
from delaylib.plant.regression.blocks import Whole
from delaylib.plant.search.climb import climb
from delaylib.plant.search.problem import Candidate, Problem

SAME = 0.1  # two maxima whose heights are this close are one and the same
REPEATS, MOST_STARTS = 3, 40  # stop once the best maximum has come up again so often
ALIKE = 20  # starts, at least, where neighbouring delays look alike and so hide near ties
CHOPPY = 1.3  # var Δu / var u is 2 for a white input; below this, neighbouring delays look alike
NEARLY, FUTILE = 1.2, 1.5  # a start's σ over the best one's: a likely tie; not worth a climb
PLENTY = 4  # outputs for each parameter and delay, with which a tight first fit needs no proof
BUDGET = 1e6  # starts times the cells of the E-step's table; large problems have few maxima


def relabel(candidate: Candidate, good: Array, worst: float) -> State | None:
    """Begin again with the outputs at other delays, unless σ grows by more than `worst`."""
    problem, state = candidate.problem, candidate.state
    start = problem.refit(good, state.noise, state.theta)
    if start.noise.std > worst * state.noise.std:
        return None
    return problem.begin(start, type(state.jitter))


def blind(problem: Problem, shares: Array, law: type[DelayDistribution], noise: Noise) -> State:
    """Begin with every output at each delay in these shares."""
    trusted = (noise.outliers is None) | ~problem.data.strays
    return problem.begin(problem.refit(np.outer(shares / shares.sum(), trusted), noise), law)


def maxima(
    problem: Problem, law: type[DelayDistribution], noise: Noise, starts: int = MOST_STARTS
) -> list[Candidate]:
    """Climb from many starts, best first. One will do for a response that poles alone shape."""
    grid, delays = problem.grid, problem.max_delay + 1
    best = climb(problem, blind(problem, np.ones(delays), law, noise))
    if delays == 1 or all(term.shape and term.coefficients <= 2 for term in problem.terms):
        return [best]
    found = [best := _slide(best)]

    size, u = len(best.state.theta), problem.data.inputs[:, -10_000:]
    alike = (
        not any(term.kernel or term.shape for term in problem.terms)
        and (np.diff(u).var(1) < CHOPPY * u.var(1)).any()
    )
    sure = problem.loop.response.linear and best.tight and len(grid.y) > PLENTY * size * delays
    if sure and not alike:
        return found
    repeats, least = (0 if sure else REPEATS), (ALIKE if alike else 0)
    cells = grid.index.size * (delays if noise.correlation else 1) * min(1 + size / 16, 8)
    cells += 0 if problem.loop.response.linear else 20 * grid.u.size
    rng, singles = np.random.default_rng(0), np.argsort(np.abs(np.arange(delays) - delays / 2))
    for turn in range(min(starts, int(BUDGET / cells))):
        if repeats <= 0 and turn >= least:
            break
        if turn % 2 == 0 and turn < 2 * delays:
            start = blind(problem, np.eye(delays)[singles[turn // 2]], law, noise)
        else:
            start = _shaken(best, rng)
        found.append(trial := climb(problem, start))
        gain = trial.state.log_posterior - best.state.log_posterior
        if gain > SAME:
            found.append(best := _slide(trial))
        repeats -= abs(gain) <= SAME
    return sorted(found, key=lambda candidate: -candidate.state.log_posterior)


def _shaken(best: Candidate, rng: np.random.Generator) -> State:
    """A start near `best`: θ pushed about as far as a wrong delay would, or the delays shuffled."""
    problem, state = best.problem, best.state
    loop, delays = problem.loop, problem.max_delay + 1
    if (
        any(term.kernel for term in problem.terms)
        or not loop.response.linear
        or rng.random() < 0.25
    ):
        start = problem.refit(
            state.posterior.inliers[rng.permutation(delays)], state.noise, state.theta
        )
        return problem.begin(start, type(state.jitter))
    push = np.append(0, np.diff(rng.standard_normal(len(state.theta))))
    if isinstance(whole := problem.terms[0], Whole):  # its θ is in the user's units
        push[1:] /= np.repeat(problem.data.inputs.std(axis=1), len(whole.model.start(1)))
    reach = np.diff(state.residuals, axis=0).std() + state.noise.std
    push *= reach / (loop.response.predict(push).std() + 1e-300)
    law, noise = state.jitter.near(np.ones(delays)), replace(state.noise, std=reach / 2)
    return loop.expect(state.theta + push, law, noise)


def _slide(best: Candidate) -> Candidate:
    """Try the response a tap earlier or later, with every delay moved to make up for it."""
    for shift in (1, -1):
        while True:
            good = np.roll(best.state.posterior.inliers, shift, axis=0)
            good[0 if shift > 0 else -1] *= 1e-6  # these outputs fell off the end of the range
            start = relabel(best, good, FUTILE if best.problem.loop.response.linear else np.inf)
            if not start:
                break  # the shift cut off a tap that matters
            trial = climb(best.problem, start, beat=best.state.log_posterior)
            if trial.state.log_posterior < best.state.log_posterior + SAME:
                break
            best = trial
    return best


def swapped(best: Candidate) -> Iterator[Candidate]:
    """The maxima reached by exchanging two neighbouring delays, where that fits nearly as well.

    If the input is held between outputs, such an exchange may change the response but not the fit.
    """
    for delay in range(best.problem.max_delay):
        good = best.state.posterior.inliers.copy()
        good[[delay, delay + 1]] = good[[delay + 1, delay]]
        if start := relabel(best, good, NEARLY):
            yield climb(best.problem, start)
