"""One EM run, to a maximum of the posterior."""

import math

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.loop import DivergedError, Loop, State
from delaylib.plant import tuning
from delaylib.plant.search.candidate import Candidate
from delaylib.plant.search.problem import Problem


def flatten(state: State) -> Array:
    """Everything that is learned, as one vector."""
    return np.concatenate([state.theta, state.noise.vector, state.jitter.vector])


def move_to(loop: Loop, state: State, vector: Array) -> State:
    """The E-step at a flattened estimate."""
    size, end = len(state.theta), len(state.theta) + len(state.noise.vector)
    return loop.expect(
        vector[:size], state.jitter.at(vector[end:]), state.noise.at(vector[size:end])
    )


def run_em(
    problem: Problem, state: State, tolerance: float = 0.0, target: float = -math.inf
) -> Candidate:
    """EM, with a SQUAREM step (Varadhan and Roland) after every two iterations.

    That step is kept only if it gains, so the log posterior still never falls. The run also stops
    once it is far too slow ever to reach the log posterior `target`.
    """
    loop, iterations, longest = problem.loop, 0, tuning.SQUAREM_GROWTH
    tolerance = tolerance or tuning.SEARCH_TOLERANCE * len(state.theta)
    tolerance += tuning.OUTPUT_TOLERANCE * len(loop.grid.y)
    while True:
        path = [state]
        for _ in range(2):
            if iterations >= problem.data.iterations:
                return Candidate(problem, path[-1], "limit")
            path.append(loop.advance(path[-1], learn=True)[0])
            iterations += 1
        gain = path[2].log_posterior - state.log_posterior
        if problem.data.incomplete:  # its steps lead to a fixed point, not always uphill
            gain = abs(gain)
        if gain < -tuning.SAME_SCORE - tolerance and not state.noise.negligible(loop.grid):
            return Candidate(problem, state, "fell")
        state = path[2]
        if gain < max(tolerance, (target - state.log_posterior) / tuning.PATIENCE):
            return Candidate(problem, state, "converged")
        length = min(_step_length(path), longest)
        if length > 1 and iterations < problem.data.iterations:
            iterations += 1
            trial = _extrapolated(loop, path, length)
            if trial.log_posterior > state.log_posterior:
                state, longest = trial, max(longest, tuning.SQUAREM_GROWTH * length)
            else:
                longest = max(2.0, length / 2)


def _step_length(path: list[State]) -> float:
    """The first difference of three iterates over their second, in x/σ so that units cancel."""
    scale = path[-1].noise.std * math.sqrt(len(path[-1].x))
    a, b, c = (np.append(one.x / scale, flatten(one)[len(one.theta) :]) for one in path)
    return float(np.linalg.norm(b - a) / (np.linalg.norm(c - 2 * b + a) + tuning.TINY))


def _extrapolated(loop: Loop, path: list[State], length: float) -> State:
    a, b, c = map(flatten, path)
    try:
        state = move_to(loop, path[-1], a + 2 * length * (b - a) + length**2 * (c - 2 * b + a))
        return loop.advance(state, learn=True)[0]
    except DivergedError:
        return path[0]
