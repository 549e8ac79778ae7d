"""The compiled forward–backward pass, for Markov delays or autocorrelated noise."""

import math

import numpy as np

from delaylib.checks import Array
from delaylib.jit import compiled

# No state is ruled out entirely, so that a later surprise cannot divide by zero.
FLOOR = 1e-100


@compiled(fastmath=True)
def forward(
    start: Array, transition: Array, first: Array, fresh: Array, outlier: Array, links: Array
) -> tuple[Array, Array, Array]:
    """The filtered probability of each delay, as an inlier (`good`) and as an outlier (`bad`).

    The third result is each output's density, given the earlier ones. The densities passed in are
    those of `LogDensities`, output by output and out of logarithms. `links` holds its `pairs`, and
    may be empty.
    """
    count, size = fresh.shape
    good, bad, totals = np.zeros((count, size)), np.zeros((count, size)), np.zeros(count)
    for i in range(count):
        for k in range(1 if first[i] else size):
            was_good, was_bad = (0.0, 1.0) if first[i] else (good[i - 1, k], bad[i - 1, k])
            for j in range(size):
                prior = start[j] if first[i] else transition[k, j]
                link = links[i, k, j] if len(links) else fresh[i, j]
                good[i, j] += prior * (was_good * link + was_bad * fresh[i, j])
                bad[i, j] += prior * (was_good + was_bad) * outlier[i]
        for j in range(size):
            totals[i] += good[i, j] + bad[i, j]
        for j in range(size):
            good[i, j], bad[i, j] = max(good[i, j] / totals[i], FLOOR), bad[i, j] / totals[i]
    return good, bad, totals


@compiled(fastmath=True)
def forward_backward(
    start: Array, transition: Array, first: Array, fresh: Array, outlier: Array, links: Array
) -> tuple[Array, Array, Array, float]:
    """The posterior over (delay, inlier or outlier), expected transitions and log-likelihood.

    `links` is overwritten with the posterior of each pair of consecutive inliers.
    """
    count, size = fresh.shape
    good, bad, totals = forward(start, transition, first, fresh, outlier, links)
    moves, likelihood = np.zeros((size + 1, size)), 0.0
    ahead, behind = np.ones((2, size)), np.ones((2, size))
    for i in range(count - 1, -1, -1):
        likelihood += math.log(totals[i])
        norm = 0.0
        for j in range(size):
            good[i, j], bad[i, j] = good[i, j] * ahead[0, j], bad[i, j] * ahead[1, j]
            norm += good[i, j] + bad[i, j]
        for j in range(size):
            good[i, j], bad[i, j] = good[i, j] / norm, bad[i, j] / norm
            ahead[0, j] /= norm * totals[i]
            ahead[1, j] *= outlier[i] / (norm * totals[i])
        for k in range(size):
            if first[i]:
                moves[size, k] += good[i, k] + bad[i, k]
                behind[0, k] = behind[1, k] = 1.0
                for j in range(links.shape[2]):
                    links[i, k, j] = 0.0
                continue
            from_good = from_bad = 0.0
            for j in range(size):
                link = links[i, k, j] if len(links) else fresh[i, j]
                linked = transition[k, j] * link * ahead[0, j]
                anew = transition[k, j] * fresh[i, j] * ahead[0, j]
                lost = transition[k, j] * ahead[1, j]
                from_good, from_bad = from_good + linked + lost, from_bad + anew + lost
                moves[k, j] += good[i - 1, k] * (linked + lost) + bad[i - 1, k] * (anew + lost)
                if len(links):
                    links[i, k, j] = good[i - 1, k] * linked
            behind[0, k], behind[1, k] = from_good, from_bad
        ahead, behind = behind, ahead
    return good, bad, moves, likelihood
