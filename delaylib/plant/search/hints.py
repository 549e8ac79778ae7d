"""Cheap score tests that say whether a richer law is worth the cost of trying it."""

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.delays import landings
from delaylib.multirate.noise import outlier_log_density
from delaylib.plant.search.problem import Candidate

# The z-scores at which each test speaks. A false alarm costs a climb, so a dear one needs more.
TAILS, MEMORY, PROVOKED, BURSTS, JITTER = 1.5, 2.0, 2.0, 2.5, 3.0
RECENT = 16  # samples after the dead time in which a response is at its liveliest
SURELY_REAL, SHARE = 50.0, 0.05  # an end delay is worth keeping at this much, plus this per output


def _z(terms: Array) -> float:
    return float(terms.sum() / (np.sqrt(terms @ terms) + 1e-300))


def outliers(candidate: Candidate) -> bool:
    """Whether a small share of glitches would raise the likelihood, or the tails are heavy."""
    grid, state = candidate.problem.grid, candidate.state
    squares = (
        np.einsum("ji,ji->i", state.posterior.inliers, state.residuals**2) / state.noise.std**2
    )
    fitted = -squares / 2 - np.log(2.5 * state.noise.std / candidate.occupancy.max())
    odds = np.exp(np.minimum(outlier_log_density(grid) - fitted, 50))
    return bool(np.log1p((odds - 1) / len(odds)).sum() > 0 or _z(squares**2 - 3) > TAILS)


def memory(candidate: Candidate) -> bool:
    """Whether neighbouring residuals lean the same way."""
    state = candidate.state
    mean = np.einsum("ji,ji->i", state.posterior.inliers, state.residuals) / state.noise.std
    return _z(mean[1:] * mean[:-1] * 0.5 ** candidate.problem.grid.spacing[1:]) > MEMORY


def bursts(candidate: Candidate) -> bool:
    """Whether some step follows a delay more often than chance would have it."""
    posterior, chance = candidate.state.posterior.delays, candidate.occupancy
    surprise = posterior[:, 1:] / (chance[:, None] + 1e-300)
    steps = landings(len(chance))
    return any(
        _z(np.einsum("ji,ji->i", posterior[:, :-1], surprise[to]) - 1) > BURSTS for to in steps
    )


def doubtful_ends(candidate: Candidate) -> Array:
    """Whether the least and the greatest delay might go, by their worth before refitting."""
    ends = candidate.state.posterior.delays[[0, -1]].clip(max=1 - 1e-15)
    return np.asarray(-(np.log1p(-ends) + ends).sum(axis=1) < SURELY_REAL + SHARE * ends.shape[1])


def jitter(candidate: Candidate, reach: int) -> bool:
    """Whether the residuals are larger where x moves within so many samples."""
    x, state = candidate.state.x[candidate.problem.grid.index[0]], candidate.state
    near = np.clip(
        reach // int(np.median(np.diff(candidate.problem.data.times)) or 1), 1, len(x) // 4
    )
    moves = np.convolve(np.abs(np.diff(x, prepend=x[0])), np.ones(2 * near))[near : near + len(x)]
    errors = state.residuals[state.posterior.delays.argmax(axis=0), np.arange(len(x))]
    sizes = np.abs(errors - (state.noise.correlation or 0) * np.roll(errors, 1))
    return together(moves, sizes) > JITTER


def together(one: Array, other: Array) -> float:
    """The z-score of their rank correlation."""
    ranks = [values.argsort().argsort() - (len(one) - 1) / 2 for values in (one, other)]
    return _z(ranks[0] * ranks[1])


def provoked(candidate: Candidate) -> bool:
    """Whether the glitches come where the response is lively, as no fault of a sensor would."""
    data, suspect = candidate.problem.data, 1 - candidate.trust
    for u in data.inputs if candidate.state.noise.outliers else ():
        travel = np.cumsum(np.abs(np.diff(u, prepend=u[0])))
        recent = (
            travel[data.times] - travel[data.times - candidate.problem.model.dead_time - RECENT]
        )
        if _z((recent - recent.mean()) * (suspect - suspect.mean())) > PROVOKED:
            return True
    return False
