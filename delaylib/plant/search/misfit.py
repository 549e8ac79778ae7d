"""Jitter and outliers can absorb any misfit. These tests say when that is all that they do."""

import numpy as np
import scipy

from delaylib.plant import tuning
from delaylib.plant.search.candidate import Candidate
from delaylib.plant.search.em import run_em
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


def absorbs_misfit(best: Candidate, simpler: Candidate) -> bool:
    """Whether a bend or a changing gain explains much of what `best` gains on `simpler`."""
    residuals = Residuals(simpler)
    gained = 1 - (best.innovation_std / simpler.innovation_std) ** 2
    return any(
        test.p_value < tuning.MISFIT_P and test.share > tuning.MISFIT_SHARE * gained
        for test in (residuals.nonlinear, residuals.changing)
    )


def false_jitter(best: Candidate, simpler: Candidate) -> bool:
    """Whether jitter stands in for misfit, for rounding, or for white noise, even on a drift."""
    rounding = best.problem.grid.resolution**2 * UNIFORM_VARIANCE
    if best.jitter_variance.mean() < rounding < 2 * best.innovation_std**2:
        return True
    slight = best.innovation_std > tuning.SLIGHT_JITTER * simpler.innovation_std
    if slight and best.state.noise.correlation:
        sizes = np.abs(Residuals(simpler).innovations)
        if rank_correlation(best.jitter_variance, sizes) < tuning.EVIDENCE_Z:
            return True
    return absorbs_misfit(best, simpler) or by_chance(best)
