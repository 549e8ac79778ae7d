"""Look for the other maxima of one structure.

Free taps and the delays can stand in for each other, which gives the posterior many maxima. Each
restart therefore relabels the delays, and lets an EM run find the taps that go with them.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from delaylib.checks import Array
from delaylib.plant import tuning
from delaylib.plant.search.candidate import Candidate
from delaylib.plant.search.em import run_em


def restarted(best: Candidate) -> Candidate:
    """The best maximum that restarts find, with the others as its `rivals`."""
    problem, rng = best.problem, np.random.default_rng(0)
    if not problem.max_delay or all(one.poles and one.coefficients <= 2 for one in best.terms):
        return replace(best, rivals=())
    found, delays, size = [best := _shifted(best)], problem.max_delay + 1, len(best.state.theta)
    taps = not any(term.kernel or term.poles for term in best.terms)
    u = problem.data.inputs[:, -tuning.INPUT_ROWS :]
    alike = taps and (np.diff(u).var(axis=1) < tuning.SMOOTH_INPUT * u.var(axis=1)).any()
    plenty = problem.loop.response.linear and best.outputs > tuning.PLENTY * size * delays
    repeats = 0 if plenty and best.unexplained < tuning.CLOSE_FIT else tuning.REPEATS
    # The size of the E-step's table, times a rough factor for the M-step.
    work = problem.grid.index.size * (delays if best.state.noise.correlation else 1) * size**0.5
    for turn in range(min(tuning.MAX_RESTARTS, int(tuning.RESTART_BUDGET / work))):
        if repeats <= 0 and turn >= alike * tuning.TIE_RESTARTS:
            break
        if turn % 2 == 0 and turn < 2 * delays:  # every output at one delay, the middle ones first
            single = np.argsort(np.abs(np.arange(delays) - delays / 2))[turn // 2]
            weights = np.outer(np.eye(delays)[single], best.inlier_probability)
        else:
            weights = best.state.posterior.inliers[rng.permutation(delays)]
        found += _relabelled(best, weights, np.inf)
        gain = found[-1].state.log_posterior - best.state.log_posterior
        if 2 * gain > tuning.SAME_SCORE:
            found.append(best := _shifted(found[-1]))
        repeats -= 2 * abs(gain) <= tuning.SAME_SCORE
    return replace(best, rivals=tuple(one for one in found if one is not best))


def _relabelled(best: Candidate, weights: Array, futile: float) -> Iterator[Candidate]:
    """The maximum that these weights lead to, unless they make σ `futile` times as large."""
    problem, state = best.problem, best.state
    if not problem.loop.response.linear:  # go on from the θ that was found
        problem = replace(problem, terms=best.terms)
    start = problem.begin(weights, state.jitter.near(weights.sum(axis=1)), state.noise)
    if start.noise.std < futile * state.noise.std:
        yield run_em(problem, start)


def _shifted(best: Candidate) -> Candidate:
    """Try the response a tap earlier or later, with every delay moved to make up for it."""
    futile = tuning.FUTILE_NOISE if best.problem.loop.response.linear else np.inf
    for shift in (1, -1):
        while True:
            weights = np.roll(best.state.posterior.inliers, shift, axis=0)
            weights[0 if shift > 0 else -1] *= tuning.LEAST_INFORMATION  # they fell off the range
            trial = next(_relabelled(best, weights, futile), best)
            if 2 * (trial.state.log_posterior - best.state.log_posterior) < tuning.SAME_SCORE:
                break
            best = trial
    return best
