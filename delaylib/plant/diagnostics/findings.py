"""The checks. Each yields a finding only if it fails."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.plant import tuning
from delaylib.plant.diagnostics.held_back import Validation
from delaylib.plant.regression.proposals import best_lag
from delaylib.plant.search.candidate import Candidate
from delaylib.plant.search.misfit import by_chance
from delaylib.plant.search.residuals import Residuals

Z = 1.96  # standard errors in half a 95% interval
briefly = partial(np.array2string, max_line_width=200, precision=3, threshold=8)
# What to do about a finding: in Python, and on the command line.
REMEDIES = {
    "unconverged": (
        "Raise `iterations`, or try a simpler model.",
        "Raise --iterations, or try a simpler model.",
    ),
    "feedback": ("Give the set points.", "Give the set points with --setpoint."),
    "rival": ("Vary the input between outputs, or add data.",) * 2,
    "chance": ("Check the columns and the dead time, or leave the model out.",) * 2,
    "changing": ("Fit the parts of the record apart, or let the nowcast follow the change.",) * 2,
    "nonlinear": ("Fit a narrower range, or transform the output, as by a logarithm.",) * 2,
    "correlated": ("Look for a missing input, or average outputs that come close together.",) * 2,
    "unexplained": ("Give that input a richer model, or vary it more.",) * 2,
    "outliers": ("Check those outputs: if they are real, the model does not describe them.",) * 2,
    "held back": ("Look for a change near the end of the record.",) * 2,
    "unsettled": ("Record until the output levels off, or fit its rate of change.",) * 2,
}


class Finding(NamedTuple):
    """A check that failed, and how it widens the intervals."""

    name: str
    text: str
    misfit: float = 0.0  # the root mean square of the error that it shows, in the output's units
    factor: float = 1.0  # on every variance
    shift: Array | None = None  # a change in θ that counts as one standard error


def sentences(found: list[Finding]) -> dict[str, str]:
    """The findings by name, each with its remedy."""
    texts = {one.name: [own.text for own in found if own.name == one.name] for one in found}
    return {name: " ".join([*texts[name], REMEDIES[name][0]]) for name in texts}


def findings(
    best: Candidate, rival: Array | None, held: tuple[Validation, float] | None, setpoints: bool
) -> list[Finding]:
    """All the checks that a fit fails, the gravest first."""
    residuals = Residuals(best)
    found = [*_in_search(best, rival), *_in_residuals(residuals)]
    found += _in_held_back(*held, best.state.noise.correlation or 0) if held else ()
    return [*found, *_unsettled(best), *(() if setpoints else _feedback(residuals))]


def _in_search(best: Candidate, rival: Array | None) -> Iterator[Finding]:
    if best.stop != "converged":
        yield Finding("unconverged", f"Not converged: {best.reason}.")
    if (share := best.outliers.mean()) > tuning.MANY_OUTLIERS:
        yield Finding("outliers", f"{share:.0%} of the outputs are set aside as outliers.")
    if rival is not None:
        text = f"Another response fits nearly as well: θ = {briefly(rival)}."
        yield Finding("rival", text, shift=(rival - best.theta) / math.sqrt(2))


def _in_residuals(residuals: Residuals) -> Iterator[Finding]:
    best = residuals.best
    if best.terms[0].given and by_chance(best):
        yield Finding(
            "chance", "The inputs explain no more than chance would.", 2 * residuals.x.std()
        )
    misfits = [
        (residuals.changing, "changing", "The gain changes during the record"),
        (residuals.nonlinear, "nonlinear", "The plant is not linear over this range"),
    ]
    for test, name, text in sorted(misfits, key=lambda misfit: -misfit[0].share):
        if test.p_value < tuning.FINDING_P:
            yield Finding(name, f"{text}: the model is off by about {test.size:.2g}.", test.size)
    correlation, p_value = residuals.correlation
    if p_value < tuning.FINDING_P:
        text = f"The residuals keep a correlation of {correlation:.2f} that the noise model lacks."
        r = min(abs(correlation), tuning.MAX_CORRELATION)
        yield Finding("correlated", text, factor=(1 + r) / (1 - r))  # for the worst input spectrum

    fitted = best.shares @ best.state.x[best.problem.grid.index]
    own = np.vstack([fitted - fitted.mean(), residuals.parts])
    rest = best.averaged_over_delays().holding([tuning.OFFSET_PRIOR * own])
    sample = rest.sampled()
    for column, name in enumerate(best.problem.data.names):
        further = rest.fit(best_lag(sample, column))
        if rest.score() - further.score > tuning.STRONG_EVIDENCE * residuals.inflation**2:
            size = abs(further.weights[0][0]) * rest.data.spread
            yield Finding("unexplained", f"{name} still explains part of the residuals.", size)


def _in_held_back(held: Validation, variance: float, correlation: float) -> Iterator[Finding]:
    """`variance` is what the uncertainty of θ adds, and `correlation` is the noise's."""
    missed, allowed = (1 - np.array([held.explained, held.ceiling])) * held.measured.var()
    # An error in θ may lie in one direction, and a drift has few independent values.
    independent = max(len(held.outputs) * (1 - correlation**2) / (1 + correlation**2), 1)
    critical = scipy.special.chdtri(1, tuning.FINDING_P)
    if missed > allowed * (2 + critical / independent) + variance * critical:
        excess = math.sqrt(missed - allowed)
        text = f"The held-back outputs are missed by {excess:.2g} more than the noise allows."
        yield Finding("held back", text, excess)


def _unsettled(best: Candidate) -> Iterator[Finding]:
    for name, one in zip(best.problem.data.names, best.transfers, strict=False):
        if one.slowest > tuning.UNSETTLED_SHARE * best.problem.data.length:
            shift = np.zeros_like(best.theta)
            shift[one.place][: len(one.b)] = one.b / Z
            text = f"The response to {name} does not settle within the record, so its gain is an "
            yield Finding(
                "unsettled", text + "extrapolation; it may be an integrator.", shift=shift
            )


def _feedback(residuals: Residuals) -> Iterator[Finding]:
    """Whether an input follows the output. A response at lag 0 alone is no evidence of that."""
    best = residuals.best
    for column in residuals.acting:
        one, test = best.transfers[column], residuals.feedback(column)
        follows = (
            test.p_value * len(residuals.acting) < tuning.FINDING_P
            and test.share > tuning.FEEDBACK_SHARE
        )
        # Under a controller that acts at once and integrates, the fit finds its inverse: a response
        # that explains nearly everything, comes at lag 0, and then vanishes.
        vanishes = not one.dead_time and abs(one.gain) < tuning.VANISHING * abs(one.b[0])
        if follows or (vanishes and best.unexplained < tuning.CLOSE_FIT):
            text = (
                "moves in answer to the output, as under feedback, so its gain is not the plant's."
            )
            yield Finding("feedback", f"{best.problem.data.names[column]} {text}")
