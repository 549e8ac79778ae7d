"""Jitter and outliers can absorb any misfit. These tests say when that is all that they do."""

import math

import numpy as np
import scipy

from delaylib.plant import tuning
from delaylib.plant.regression.least_squares import z_score
from delaylib.plant.search.candidate import Candidate
from delaylib.plant.search.em import run_em
from delaylib.plant.search.moves import with_noise
from delaylib.plant.search.problem import Problem
from delaylib.plant.search.residuals import Residuals
from delaylib.plant.search.score_tests import rank_correlation

UNIFORM_VARIANCE = 1 / 12  # of an error that is uniform over one unit


def by_chance(best: Candidate) -> bool:
    """Whether no response at all would do about as well."""
    nothing = Problem(best.problem.data, (), 0)
    bare = run_em(nothing, nothing.begin_blind(best.state.noise))
    if not best.terms[0].given:
        return best.score > bare.score
    count = sum(
        one.poles + (len(one.kernel) if one.kernel else one.coefficients) for one in best.terms
    )
    ratio = 2 * max(best.state.log_likelihood - bare.state.log_likelihood, 0)
    return bool(scipy.special.chdtrc(count + best.problem.max_delay, ratio) > tuning.RELATED_P)


def plain_to_see(best: Candidate) -> bool:
    """Whether the jitter is so large, in so close a fit, that no misfit could pass for it."""
    close = best.unexplained < tuning.CLOSE_FIT and best.outputs > tuning.PLENTY**2 * len(
        best.theta
    )
    return bool(close and best.jitter_variance.mean() > tuning.MISFIT_SHARE * best.response.var())


def _absorbs_misfit(best: Candidate, simpler: Candidate) -> bool:
    """Whether a bend or a changing gain explains much of what `best` gains on `simpler`."""
    residuals = Residuals(simpler)
    if best.problem.grid.censored.any():  # then the wrong noise alone bends the residuals
        own = Residuals(best)
        if min(own.nonlinear.p_value, own.changing.p_value) > tuning.MISFIT_P:
            return False
    gained = 1 - (best.innovation_std / simpler.innovation_std) ** 2
    return any(
        test.p_value < tuning.MISFIT_P and test.share > tuning.MISFIT_SHARE * gained
        for test in (residuals.nonlinear, residuals.changing)
    )


def _predicts_worse(best: Candidate, simpler: Candidate) -> bool:
    """Whether its one-step errors, over all the outputs, exceed those of `simpler` beyond chance.

    If the feature is real, both fits estimate the same θ, as in Hausman's test.
    """
    sums = []
    for fit in (best, simpler):
        errors = fit.errors
        errors = (errors - errors.mean())[~fit.problem.data.suspect]
        sums.append(errors @ errors * (1 - (errors[1:] @ errors[:-1] / (errors @ errors)) ** 2))
    ratio = best.outputs * math.log(sums[0] / sums[1])
    return bool(ratio > scipy.special.chdtri(simpler.degrees_of_freedom, tuning.FINDING_P))


def _lasting(best: Candidate) -> float:
    """The z-score of the next outputs leaning an outlier's way. A real one says nothing of them."""
    terms = np.sign(best.errors[:-1]) * best.errors[1:]
    return z_score(terms[best.outliers[:-1]])


def false_outliers(best: Candidate, simpler: Candidate) -> bool:
    """Whether the outliers are the plant's own doing, as floods are a river's."""
    lasting = _lasting(best) > tuning.EVIDENCE_Z
    return lasting or _predicts_worse(best, simpler) or _absorbs_misfit(best, simpler)


def false_jitter(best: Candidate, simpler: Candidate) -> bool:
    """Whether jitter stands in for rounding, for heavy tails, for misfit or for pure noise."""
    rounding = best.problem.grid.resolution**2 * UNIFORM_VARIANCE
    if best.jitter_variance.mean() < rounding < 2 * best.innovation_std**2:
        return True
    # Real jitter predicts which outputs are noisy: those that come where the response moves.
    z = rank_correlation(best.jitter_variance, np.abs(Residuals(simpler).innovations))
    slight = best.innovation_std > tuning.SLIGHT_JITTER * simpler.innovation_std
    needed = tuning.EVIDENCE_Z if best.state.noise.correlation else tuning.TRY_Z
    if slight and (z < needed or _lasting(simpler) > tuning.TRY_Z):
        return True
    # It must also beat heavy tails, whatever noise was asked for.
    robust = with_noise(simpler, outliers=tuning.NEW_NOISE["outliers"]).run(best.score)
    return robust.score < best.score or _absorbs_misfit(best, simpler) or by_chance(best)
