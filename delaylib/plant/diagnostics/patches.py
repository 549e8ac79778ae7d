"""Jitter and glitches can absorb any misfit. Keep them only where they are the better account."""

from dataclasses import replace

import numpy as np
import scipy

from delaylib.multirate.delays import Independent
from delaylib.plant.diagnostics.residuals import Residuals
from delaylib.plant.search import hints
from delaylib.plant.search.choose import Move, punctual
from delaylib.plant.search.climb import climb
from delaylib.plant.search.plan import Outcome, concluded
from delaylib.plant.search.problem import Candidate, Problem
from delaylib.plant.search.starts import blind

SUSPECT = 0.05  # the chance below which a sign of misfit is followed up
PATCH = 0.3  # misfit that explains this share of what a law does makes that law a patch
SLIGHT = 0.7  # jitter that leaves this share of the innovations must show where x moves
BEYOND_CHANCE = 1e-5  # strict, because the delays and the many starts add freedom


def by_chance(best: Candidate) -> bool:
    """Whether no response at all would do about as well."""
    if best.proven:
        return False
    nothing = Problem(best.problem.data, (), 0)
    bare = climb(nothing, blind(nothing, np.ones(1), Independent, best.state.noise))
    if not best.terms[0].given:
        return best.score < bare.score
    count = sum(len(term.shape) + (3 if term.kernel else term.coefficients) for term in best.terms)
    gain = 2 * max(best.state.log_likelihood - bare.state.log_likelihood, 0)
    return bool(scipy.special.chdtrc(count + best.problem.max_delay, gain) > BEYOND_CHANCE)


def _patches(best: Candidate, simpler: Candidate) -> bool:
    """Whether misfit explains much of what `best` takes off the innovations of `simpler`."""
    residuals = Residuals(simpler)
    found = [
        test.share for test in (residuals.nonlinear, residuals.changing) if test.chance < SUSPECT
    ]
    return bool(found) and max(found) > PATCH * (1 - (best.innovation / simpler.innovation) ** 2)


def _unseen(best: Candidate, simpler: Candidate) -> bool:
    """Whether jitter only stands in for rounding, or for white noise on top of a drift."""
    if best.blur.mean() < best.problem.grid.resolution**2 / 12 < 2 * best.innovation**2:
        return True
    slight = best.state.noise.correlation and best.innovation > SLIGHT * simpler.innovation
    return bool(
        slight and hints.together(best.blur, np.abs(Residuals(simpler).innovations)) < hints.JITTER
    )


def unpatched(outcome: Outcome) -> Outcome:
    """The outcome without any jitter or glitches that only patch a misfit, or fit pure noise."""
    best, chooser, residuals = outcome.best, outcome.chooser, Residuals(outcome.best)
    for feature in ("jitter", "outliers", "jitter"):  # each can stand in for the other
        noise, q = best.state.noise, best.problem.max_delay
        if feature == "jitter" and q and chooser.law is None and not best.jitters:
            simpler = punctual(best)
        elif feature == "outliers" and noise.outliers and chooser.noise is None:
            if (best.problem.data.strays & (best.trust < 0.5)).any():
                continue
            simpler = Move(best.terms, q, 0, type(best.state.jitter), replace(noise, outliers=None))
        else:
            continue
        residuals = residuals if residuals.best is best else Residuals(best)
        chance = feature == "jitter" and by_chance(best)
        sign = max(residuals.nonlinear.share, residuals.changing.share) > PATCH / 20
        # A drift or a coarse sensor can hide every sign of a patch.
        if chance or sign or noise.correlation or best.problem.grid.resolution:
            plain = chooser.attempt(best, simpler, fully=True)
            if chance or _patches(best, plain) or (feature == "jitter" and _unseen(best, plain)):
                chooser = replace(chooser, banned=chooser.banned | {feature}, tried={}, others=[])
                best = chooser.improve(plain)
    return outcome if best is outcome.best else concluded(best, chooser, outcome.asked)
