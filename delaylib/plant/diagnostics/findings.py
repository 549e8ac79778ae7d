"""The checks. Each yields a finding only if it fails."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.plant.diagnostics.held_back import Validation
from delaylib.plant.diagnostics.patches import by_chance
from delaylib.plant.diagnostics.residuals import Residuals
from delaylib.plant.regression import proposals
from delaylib.plant.regression.search import HOPELESS
from delaylib.plant.search import revisit
from delaylib.plant.search.problem import Candidate

ALARM = 1e-3  # each check fails a sound fit this often
UNSETTLED = 0.5  # a time constant of this share of the record leaves the gain an extrapolation


class Finding(NamedTuple):
    name: str
    text: str
    size: float = 0.0  # the root mean square of the misfit that it shows


def in_search(best: Candidate, rival: Array | None) -> Iterator[Finding]:
    if best.stop != "settled":
        yield Finding("unconverged", f"Not converged: {best.reason}.")
    if rival is not None:
        theta = np.array2string(rival, 200, 3, threshold=8)
        yield Finding("rival", f"Another response fits nearly as well: θ = {theta}.")


def in_residuals(residuals: Residuals) -> Iterator[Finding]:
    best = residuals.best
    if best.terms[0].given and by_chance(best):
        text = "The inputs explain no more than chance would."
        yield Finding("chance", text, 2 * residuals.x.std())
    misfits = [
        (residuals.changing, "changing", "The gain changes during the record"),
        (residuals.nonlinear, "nonlinear", "The plant is not linear over this range"),
    ]
    for test, name, text in sorted(misfits, key=lambda misfit: -misfit[0].share):
        if test.chance < ALARM:
            yield Finding(name, f"{text}: the model is off by about {test.size:.2g}.", test.size)
    correlation, chance = residuals.correlation
    if chance < ALARM:
        text = f"The residuals keep a correlation of {correlation:.2f} that the noise law lacks."
        yield Finding("correlated", text)

    fitted = best.occupancy @ best.state.x[best.problem.grid.index]
    rest = revisit.smeared(best).holding(
        [100 * np.vstack([fitted - fitted.mean(), residuals.parts])]
    )
    few = rest.thinned()
    for column, name in enumerate(best.problem.data.names):
        further = rest.judge(proposals.lag(few, column))
        if rest.cost() - further.cost > HOPELESS * residuals.overlap**2:
            text = f"{name} still explains part of the residuals."
            yield Finding("unexplained", text, abs(further.weights[0][0]))


def in_held_back(held: Validation, doubt: float, memory: float) -> Iterator[Finding]:
    """`doubt` is the variance that the uncertainty of θ adds, and `memory` is the noise's."""
    missed, allowed = (1 - np.array([held.explained, held.ceiling])) * held.measured.var()
    # An error in θ may lie in one direction, and a drift has few independent values.
    independent = max(len(held.outputs) * (1 - memory**2) / (1 + memory**2), 1)
    one_term = scipy.special.chdtri(1, ALARM)
    if missed > allowed * (2 + one_term / independent) + doubt * one_term:
        excess = math.sqrt(missed - allowed)
        text = f"The held-back outputs are missed by {excess:.2g} more than the noise allows."
        yield Finding("held back", text, excess)


def unsettled(best: Candidate) -> list[bool]:
    return [one.slowest > UNSETTLED * best.problem.data.length for one in best.transfers]


def in_response(residuals: Residuals, two_stage: bool) -> Iterator[Finding]:
    best, names = residuals.best, residuals.best.problem.data.names
    if slow := ", ".join(np.compress(unsettled(best), names)):
        yield Finding(
            "unsettled",
            f"The response to {slow} does not settle within the record, so its gain is an "
            "extrapolation; it may be an integrator.",
        )
    prompt = ", ".join(names[k] for k in residuals.acting if not best.transfers[k].dead_time)
    if not two_stage and (prompt or residuals.feedback.chance < ALARM):
        sign = (
            f"The response to {prompt} starts at once" if prompt else "Input moves follow the noise"
        )
        yield Finding(
            "feedback",
            f"{sign}, as under feedback. If a controller or an operator moves an input, its gain "
            "is not the plant's: give the set points.",
        )
