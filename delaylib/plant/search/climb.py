"""Run the loop to a maximum of the likelihood, times any prior."""

import math

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.loop import DivergedError, Loop, State
from delaylib.plant.search.problem import Candidate, Problem

ROUGH = 1e-3  # the gain in log-likelihood, per parameter, that counts as none in a search
FINE = 5e-6  # and in all, at the very top
PATIENCE = 100  # rounds at the present pace that a climb is allowed for catching up
OUTCLASSED, SPURT = 20.0, 10  # and beyond this far behind, only so many
BROKEN = 0.01  # a fall that rounding cannot explain


def flatten(state: State) -> Array:
    """Everything that is learned, as one vector."""
    return np.concatenate([state.theta, state.noise.vector, state.jitter.vector])


def move_to(loop: Loop, state: State, vector: Array) -> State:
    """The E-step at a flattened estimate."""
    size = len(state.theta)
    noise, delays = state.noise.at(vector[size : size + 3]), state.jitter.at(vector[size + 3 :])
    return loop.expect(vector[:size], delays, noise)


def climb(
    problem: Problem, state: State, tolerance: float = 0.0, beat: float = -math.inf
) -> Candidate:
    """EM, with Varadhan and Roland's squared extrapolation after every two turns.

    A leap is kept only if it beats the two plain turns, so the likelihood still never falls.
    The climb also ends once it is far too slow ever to reach the height `beat`.
    """
    loop, turns, longest = problem.loop, 0, 4.0
    # The second term keeps the turns from growing with the record, for gains that move nothing.
    tolerance = (tolerance or ROUGH * len(state.theta)) + 1e-9 * max(len(loop.grid.y) - 200, 0)
    while True:
        path = [state]
        for _ in range(2):
            if turns >= problem.data.iterations:
                return Candidate(problem, path[-1], "limit")
            path.append(loop.advance(path[-1], learn=True)[0])
            turns += 1
        gain = path[2].log_posterior - state.log_posterior
        behind = beat - path[2].log_posterior
        if gain < max(tolerance, behind / PATIENCE, (behind - OUTCLASSED) / SPURT):
            exact = state.noise.negligible(loop.grid)
            fell = gain < -BROKEN - tolerance and not exact
            return Candidate(problem, state if fell else path[2], "fell" if fell else "settled")
        state = path[2]
        start, middle, end = map(flatten, path)
        step, bend = middle - start, end - 2 * middle + start
        # Distances are measured in x/σ, so that the user's units cannot matter.
        sizes = [
            float(x @ x) / (len(x) * state.noise.std**2) + 3 * float(laws @ laws)
            for x, laws in (
                (path[1].x - path[0].x, step[len(state.theta) :]),
                (path[2].x - 2 * path[1].x + path[0].x, bend[len(state.theta) :]),
            )
        ]
        length = min(math.sqrt(sizes[0] / (sizes[1] + 1e-300)), longest)
        if length > 1.5 and turns < problem.data.iterations:
            turns += 1
            try:
                leap = move_to(loop, state, start + 2 * length * step + length**2 * bend)
                leap = loop.advance(leap, learn=True)[0]
            except DivergedError:
                leap = path[0]
            if leap.log_posterior > state.log_posterior:
                state, longest = leap, max(longest, 3 * length)
            else:
                longest = max(2.0, length / 2)
