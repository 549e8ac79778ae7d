"""From the observed information and the findings to standard errors."""

import math
from typing import NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.loop import State
from delaylib.multirate.per_input import transfers
from delaylib.plant import tuning
from delaylib.plant.diagnostics.findings import Finding, Z
from delaylib.plant.regression.blocks import Whole
from delaylib.plant.regression.penalties import parameter_penalty
from delaylib.plant.regression.proposals import ALL, lags, propose
from delaylib.plant.search.candidate import Candidate
from delaylib.plant.search.em import flatten, move_to
from delaylib.plant.search.problem import REFLECTION
from delaylib.plant.search.residuals import Residuals
from delaylib.plant.search.search import Outcome
from delaylib.plant.search.solvers import inverse_root


class Uncertainty(NamedTuple):
    covariance: Array  # of θ and, last, of the output's level when the inputs stand at theirs
    gain_stderr: Array
    timing: float  # the standard error of the dead time that all inputs share, in samples


def uncertainty(outcome: Outcome, findings: list[Finding]) -> Uncertainty:
    """The inverse information, widened for a small sample, for the findings and for the choice."""
    best, residuals = outcome.best, Residuals(outcome.best)
    # A structure that was chosen from few independent outputs has fitted their noise.
    searched = sum(min(one.coefficients, 3) + one.poles + 1 for one in best.terms if not one.given)
    independent = best.outputs * (1 - (best.state.noise.correlation or 0))
    factor = best.outputs / max(best.outputs - best.degrees_of_freedom, 1)
    factor *= 1 + min(2 * searched / independent, 1)
    covariance = _inverse_information(best) * factor * math.prod(one.factor for one in findings)

    # Each gain must be able to account for the largest misfit by itself.
    misfit = max((one.misfit for one in findings), default=0) / Z
    shifts = [one.shift for one in findings if one.shift is not None]
    if not residuals.acting:
        covariance *= 1 + best.outputs * (misfit / best.state.noise.std) ** 2
    for column, part in zip(residuals.acting, residuals.parts, strict=False):
        one, shift = best.transfers[column], np.zeros_like(best.theta)
        shift[one.place][: len(one.b)] = one.b * misfit / (part.std() + tuning.TINY)
        shifts.append(shift)
    for shift in shifts:
        covariance[:-1, :-1] += np.outer(shift, shift)

    variances = _choice_variance(outcome) * factor
    for column in residuals.acting:
        one = best.transfers[column]
        slope = np.repeat([1, -one.gain], [len(one.b), len(one.f) - 1]) / one.f.sum()
        variances[column] += abs(slope @ covariance[one.place, one.place] @ slope)
    return Uncertainty(covariance, np.sqrt(variances), _timing(outcome))


def _inverse_information(best: Candidate) -> Array:
    """For the model's θ and the output's level, by the delta method."""
    problem, root = best.problem, best.root
    if problem.max_delay or best.state.noise.outliers:
        root = root @ _observed(best)
    if isinstance(problem.terms[0], Whole):
        root = np.roll(root, -1, axis=0)
        return np.asarray(root @ root.T)

    def reported(parameters: Array) -> Array:
        theta, offset = problem.theta(parameters)
        gains = [one.gain for one in transfers(problem.model, theta, len(problem.data.level))]
        return np.append(theta, offset + problem.data.level @ gains)

    steps = np.where(problem.roles == REFLECTION, tuning.DIFFERENCE_STEP, problem.data.spread)
    theta = best.state.theta
    slopes = np.transpose([reported(theta + h) - reported(theta - h) for h in np.diag(steps)])
    root = slopes / (2 * steps) @ root
    return np.asarray(root @ root.T)


def _observed(best: Candidate) -> Array:
    """A root of the inverse Hessian in the basis `best.root`, with the hidden variables summed out.

    By Fisher's identity, g/σ² is the gradient of that likelihood, so differences of g give its
    Hessian. The parameters η of the two distributions stand at a fixed point η = M(θ, η) of their
    M-step, so they follow θ at the rate (I − M_η)⁻¹ M_θ.
    """
    loop, state, basis = best.problem.loop, best.state, best.root
    size, centre, step = len(state.theta), flatten(state), tuning.DIFFERENCE_STEP
    others = len(centre) - size

    def respond(at: State) -> Array:
        noise = at.noise.update(loop.grid, at.residuals, at.posterior)
        gradient = loop.linearise(at)[0] / at.noise.std**2
        return np.concatenate([gradient, noise.vector, at.jitter.update(at.posterior).vector])

    def slopes(directions: Array, step: float) -> Array:
        moved = [respond(move_to(loop, state, centre + step * one)) for one in directions]
        return np.asarray(np.transpose(moved - base) / step)

    base = respond(move_to(loop, state, centre))
    by_theta = slopes(np.pad(basis.T, ((0, 0), (0, others))), step**0.5)  # in standard errors
    by_others = slopes(np.eye(others, size + others, size), step)
    following = np.linalg.lstsq(np.eye(others) - by_others[size:], by_theta[size:], rcond=step)[0]
    hessian = basis.T @ (by_theta[:size] + by_others[:size] @ following)
    information = -(hessian + hessian.T) / 2
    if (root := inverse_root(information, tuning.LEAST_INFORMATION)) is not None:
        return root
    # A direction in which the likelihood is flat gets a huge variance, never a negative one.
    values, vectors = np.linalg.eigh(information)
    return np.asarray(vectors / np.sqrt(np.maximum(np.abs(values), tuning.LEAST_INFORMATION)))


def _choice_variance(outcome: Outcome) -> Array:
    """What the choice adds to each gain's variance: over families of block, and over the memo."""
    best, chosen = outcome.best, outcome.asked.model is None
    variances, blocks = np.zeros(len(best.transfers)), {one.column: one for one in best.blocks}
    for column in (k for k, one in enumerate(best.transfers) if chosen or not one.model):
        rest, now = (
            best.at_likeliest_delays().sampled().beside(best.blocks, column),
            blocks.get(column),
        )
        slowest = max(tuning.DRIFT_SHARE * rest.data.length, 2 * tuning.QUICK)
        own = [now] if now else [block for _, block in lags(rest, column, slowest)]
        trials = [*map(rest.fit, own), *propose(rest, column, now, ALL)]
        gains, errors = np.transpose([rest.gain(trial) for trial in trials])
        gain, error = (gains[0], errors[0]) if now else (0, 0)
        spread = _average((gains - gain) ** 2 + errors**2, [trial.score for trial in trials])
        variances[column] = max(spread - error**2, 0) * len(rest.rows) / best.outputs
    if chosen:
        scores, _, others, _ = zip(*outcome.tried.values(), strict=True)
        variances += _average(
            (np.array(others) - [one.gain for one in best.transfers]) ** 2, scores
        )
    return variances


def _average(values: Array, scores: list[float] | tuple[float, ...]) -> Array:
    """Weighted by score, and winsorised, since a block with a pole near 1 can have any gain."""
    weights = np.exp((min(scores) - np.array(scores)) / tuning.TEMPERATURE)
    most = np.quantile(values, 1 - tuning.TAIL, axis=0, weights=weights, method="inverted_cdf")
    return np.asarray(np.average(np.minimum(values, Z**2 * most), 0, weights))


def _timing(outcome: Outcome) -> float:
    """Jitter too slight to prove may still be there, so its parameters are penalised as by AIC."""
    spared = parameter_penalty(1, outcome.restarted.outputs) - 2
    scores = np.array([one.score - spared * key.max_delay for key, one in outcome.tried.items()])
    onsets = np.array([one.onset for one in outcome.tried.values()]) - outcome.best.mean_delay
    return math.sqrt(np.average(onsets**2, weights=np.exp((scores.min() - scores) / 2)))
