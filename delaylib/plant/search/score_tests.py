"""Score tests, which say from the present fit alone whether a move is worth an EM run."""

import math

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.delays import landings
from delaylib.multirate.noise import outlier_log_density
from delaylib.plant import tuning
from delaylib.plant.regression.least_squares import z_score
from delaylib.plant.search.candidate import Candidate


def rank_correlation(one: Array, other: Array) -> float:
    """The z-score of Spearman's correlation."""
    ranks = [values.argsort().argsort() - (len(one) - 1) / 2 for values in (one, other)]
    return z_score(ranks[0] * ranks[1])


def outliers(best: Candidate) -> bool:
    """Whether one outlier would raise the likelihood, or the innovations' kurtosis is too high."""
    state, std = best.state, best.innovation_std
    means = np.einsum("ji,ji->i", state.posterior.inliers, state.residuals)
    predicted = np.roll(means, 1) * (state.noise.correlation or 0) ** best.problem.grid.spacing
    squares = np.einsum("ji,ji->i", state.posterior.inliers, (state.residuals - predicted) ** 2)
    squares /= std**2
    inlier = -squares / 2 - np.log(math.sqrt(math.tau) * std / best.shares.max())
    log_odds = outlier_log_density(best.problem.grid) - inlier - math.log(best.outputs)
    # The sum is the change in log-likelihood if a share 1/N of the outputs were outliers.
    return np.logaddexp(0, log_odds).sum() > 1 or z_score(squares**2 - 3) > tuning.TRY_Z


def correlation(best: Candidate) -> bool:
    """Whether neighbouring residuals lean the same way."""
    mean = np.einsum("ji,ji->i", best.state.posterior.inliers, best.state.residuals)
    weights = tuning.NEW_NOISE["correlation"] ** best.problem.data.outputs.spacing[1:]
    return z_score(mean[1:] * mean[:-1] * weights / best.state.noise.std**2) > tuning.TRY_Z


def needed(best: Candidate, delay: int) -> bool:
    """Whether so much of the likelihood rests on this delay that no refit could make up for it."""
    posterior = best.state.posterior.delays[delay].clip(max=1 - tuning.ROUNDING)
    loss = -(np.log1p(-posterior) + posterior).sum()
    return bool(loss > 2 * tuning.PRUNING_MARGIN + tuning.TAIL * best.outputs)


def bursts(best: Candidate) -> bool:
    """Whether some step from one delay to the next comes more often than chance would have it."""
    posterior = best.state.posterior.delays
    ratios = posterior[:, 1:] / (best.shares[:, None] + tuning.TINY)
    terms = (np.einsum("ji,ji->i", posterior[:, :-1], ratios[to]) for to in landings(len(ratios)))
    return any(z_score(one - 1) > tuning.EVIDENCE_Z for one in terms)
