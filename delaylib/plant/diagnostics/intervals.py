"""From the observed information and the findings to standard errors."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.loop import State
from delaylib.multirate.per_input import transfers
from delaylib.plant import tuning
from delaylib.plant.diagnostics.findings import Finding, Z
from delaylib.plant.regression.blocks import Block, Whole, reflections_of
from delaylib.plant.regression.least_squares import Regression
from delaylib.plant.regression.penalties import parameter_penalty
from delaylib.plant.regression.proposals import ALL, best_lag, lags, propose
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
    factor *= 1 + 2 * searched / best.outputs  # for the choice itself, even under white noise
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
    if problem.max_delay or best.state.noise.outliers or problem.grid.censored.any():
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
        noise = loop.learn_noise(at)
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
    """What the choice adds to each gain's variance: over other blocks, and over the memo."""
    best, chosen = outcome.best, outcome.asked.model is None
    variances = np.zeros(len(best.transfers))
    idle = [column for column, one in enumerate(best.transfers) if not one.model]
    if not (chosen or idle):
        return variances
    regression = best.at_likeliest_delays().sampled()
    # An input that was left out may act after all, with a similar one standing in for it.
    fitted = regression.beside(best.blocks, -1)
    every = (*best.blocks, *(best_lag(fitted, column) for column in idle))
    for column in idle:
        variances[column] = _hidden_effect(regression.beside(every, column), column)
    for block in best.blocks if chosen else ():
        rest, full = (regression.beside(blocks, block.column) for blocks in (best.blocks, every))
        variances[block.column] = _other_blocks(rest, full, block) + _hidden_lag(rest, block)
    variances *= len(regression.rows) / best.outputs
    if chosen:
        scores, _, others, _ = zip(*outcome.tried.values(), strict=True)
        changes = np.array(others) - [one.gain for one in best.transfers]
        variances += _average(changes**2, scores)
    return variances


def _other_blocks(rest: Regression, full: Regression, block: Block) -> float:
    """The mean square change of a gain over the families of block, and beside all the inputs."""
    trials = [rest.fit(block), *propose(rest, block.column, block, ALL)]
    gains, errors = np.transpose([*map(rest.gain, trials), full.gain(full.fit(block))])
    *squares, beside_all = (gains - gains[0]) ** 2 + errors**2 - errors[0] ** 2
    spread = _average(np.array(squares) + errors[0] ** 2, [trial.score for trial in trials])
    return max(float(spread - errors[0] ** 2), 0) + max(float(beside_all), 0)


def _hidden_lag(rest: Regression, block: Block) -> float:
    """The mean square gain of a lag as slow as the record is long, if the record is short.

    Its prior is half of the block's own gain, so the interval stays finite if nothing is seen.
    """
    if rest.data.length > tuning.SEEN_SETTLED * block.duration:
        return 0.0
    own = rest.fit(block)
    prior = (rest.gain(own)[0] / 2) ** 2
    rest = rest.holding([*rest.held, rest.linearised(block, own.weights[0])])
    slow = Block(block.column, block.dead_time, 1, reflections_of(math.exp(-1 / rest.data.length)))
    gain, error = rest.gain(rest.fit(slow))
    shrink = prior / (prior + error**2)
    return (shrink * gain) ** 2 + shrink * error**2


def _hidden_effect(rest: Regression, column: int) -> float:
    """The largest mean square gain that one or two poles could have on an input with no effect."""
    slowest = max(tuning.DRIFT_SHARE * rest.data.length, 2 * tuning.QUICK)
    blocks = [block for _, block in lags(rest, column, slowest)]
    blocks += [
        replace(one, reflections=reflections_of(*[math.tanh(one.reflections[0])] * 2))
        for one in blocks
    ]
    return max(math.hypot(*rest.gain(rest.fit(block))) ** 2 for block in blocks)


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
