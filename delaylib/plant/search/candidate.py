"""Where an EM run ended, and its score."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.loop import State
from delaylib.multirate.models import Model
from delaylib.multirate.per_input import Transfer, transfers
from delaylib.plant import tuning
from delaylib.plant.regression.blocks import Block, Terms
from delaylib.plant.regression.least_squares import Regression
from delaylib.plant.regression.penalties import block_penalty, parameter_penalty
from delaylib.plant.search.incomplete import Incomplete
from delaylib.plant.search.problem import REFLECTION, STATE, Problem
from delaylib.plant.search.solvers import Krylov, whitener

SILENT = 0.01  # of a measured output's information: a limit that tells less is left out of a sweep
REASONS = {
    "converged": "the likelihood stopped rising",
    "limit": "the limit of {} iterations was reached",
    "fell": "the likelihood fell, so the arithmetic has broken down",
}


class Structure(NamedTuple):
    """All that the search chooses, as a value."""

    model: Model
    max_delay: int
    delays: str
    noise: str


@dataclass(frozen=True, eq=False)
class Candidate:
    """A maximum of the posterior, unless `stop` says otherwise."""

    problem: Problem
    state: State
    stop: Literal["converged", "limit", "fell"]
    rivals: tuple[Candidate, ...] | None = None  # lesser maxima, if restarts have looked for them

    @cached_property
    def score(self) -> float:
        """−2 log evidence: by Laplace's method where there are priors, and by BIC elsewhere."""
        problem, state, precision = self.problem, self.state, self.problem.loop.precision
        features = (state.noise.outliers, state.noise.correlation)
        count = 1 + state.jitter.parameters + sum(one is not None for one in features)
        score = -2 * state.log_likelihood
        if problem.data.jitter_expected and state.jitter.parameters:
            # Once there is jitter, one more delay within the user's range needs less proof.
            score -= (state.jitter.parameters - 1) * (
                parameter_penalty(1, self.outputs) - tuning.TIE
            )
        if precision is None or isinstance(problem.loop.step, Krylov):
            return score + parameter_penalty(count + len(state.theta) - 1, self.outputs)
        score += parameter_penalty(count, self.outputs)
        offset = self.information[0]  # it has no prior, and is projected out
        information = self.information - np.outer(offset, offset / offset[0])
        for block, place in zip(self.blocks, problem.places, strict=True):
            own = slice(place.start, place.stop - block.poles)
            signal = state.theta[own] @ information[own, own] @ state.theta[own]
            score += block_penalty(block, problem.data, float(signal))
        # The prior on the reflections only steadies an EM run. Their cost is in the penalty.
        linear = (problem.roles != REFLECTION) & (precision > 0)
        score += precision[linear] @ state.theta[linear] ** 2
        volume = np.linalg.slogdet(information[np.ix_(linear, linear)])[1]
        return float(score + volume - np.log(precision[linear]).sum())

    @cached_property
    def information(self) -> Array:
        """Q/σ²: the precision of the parameters if the delays were known."""
        return self.problem.loop.linearise(self.state)[1].matrix / self.state.noise.std**2

    @cached_property
    def root(self) -> Array:
        """R with RRᵀ the inverse of that, in the directions that it determines."""
        return whitener(self.information)

    @property
    def degrees_of_freedom(self) -> float:
        """How many parameters the data, and not the priors, decide."""
        precision = self.problem.loop.precision
        shrunk = 0 if precision is None else float(precision @ (self.root**2).sum(axis=1))
        return len(self.root.T) - shrunk

    @property
    def outputs(self) -> int:
        return len(self.problem.data.times)

    @property
    def reason(self) -> str:
        return REASONS[self.stop].format(self.problem.data.iterations)

    @property
    def structure(self) -> Structure:
        problem, state = self.problem, self.state
        return Structure(problem.model, problem.max_delay, state.jitter.name, state.noise.name)

    @cached_property
    def terms(self) -> Terms:
        """With the poles as fitted."""
        pairs = zip(self.problem.terms, self.problem.places, strict=True)
        return tuple(term.fitted(self.state.theta[own]) for term, own in pairs)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(term for term in self.terms if isinstance(term, Block))

    @cached_property
    def theta(self) -> Array:
        return self.problem.theta(self.state.theta)[0]

    @cached_property
    def transfers(self) -> list[Transfer]:
        return transfers(self.problem.model, self.theta, len(self.problem.data.level))

    @cached_property
    def shares(self) -> Array:
        """The share of the outputs at each delay."""
        return np.asarray(self.state.posterior.delays.mean(axis=1))

    @property
    def mean_delay(self) -> float:
        return float(self.shares @ np.arange(len(self.shares)))

    @property
    def inlier_probability(self) -> Array:
        return np.asarray(self.state.posterior.inliers.sum(axis=0))

    @property
    def outliers(self) -> Array:
        """Whether each output is more probably an outlier than not."""
        return self.inlier_probability < 1 / 2

    @cached_property
    def response(self) -> Array:
        """x at each delay and output, without its mean and the unknown states."""
        problem, x = self.problem, self.state.x
        if (states := problem.roles == STATE).any():
            x = problem.loop.response.predict(self.state.theta * ~states)
        x = x.take(problem.grid.index)
        return np.asarray(x - x.mean())

    @property
    def errors(self) -> Array:
        """Each output less x averaged over the delays; for a censored one, its expected value."""
        state, grid = self.state, self.problem.grid
        errors = self.shares @ state.residuals
        if grid.censored.any():
            x = state.x[grid.index]
            expected = np.sum(state.posterior.delays * (x + state.residuals), axis=0)
            errors = np.where(grid.censored, expected - self.shares @ x, errors)
        return np.asarray(errors)

    @cached_property
    def bridging(self) -> tuple[Array, float]:
        """What bridges add to the variance at each delay and output; and its autocorrelation."""
        loop, index = self.problem.loop, self.problem.grid.index
        if not isinstance(loop, Incomplete):
            return np.zeros(index.shape), 0.0
        added, memory = loop.bridging(self.state.theta)
        return added[index], memory

    @property
    def bridged_drift(self) -> bool:
        """Whether bridges add so much to AR(1) noise that no autoregression whitens the sum."""
        added = self.bridging[0].mean() / self.innovation_std**2
        return bool(self.state.noise.correlation and added > tuning.RESOLVED_SHARE)

    @property
    def innovation_std(self) -> float:
        """The spread of the part of the noise that the last output does not predict."""
        return self.state.noise.std * math.sqrt(1 - (self.state.noise.correlation or 0) ** 2)

    @property
    def unexplained(self) -> float:
        """In spreads of the output: the innovations, and what is left of ordinary outliers."""
        data, left = self.problem.data, self.errors
        lost = np.mean(np.where(self.outliers & ~data.suspect, left, 0) ** 2)
        return math.sqrt(self.innovation_std**2 + lost) / data.spread

    @cached_property
    def jitter_variance(self) -> Array:
        """What the jitter adds to the variance of each output."""
        x = self.state.x[self.problem.grid.index]
        return np.asarray(self.shares @ (x - self.shares @ x) ** 2)

    def at_likeliest_delays(self) -> Regression:
        """A regression with each output at its most probable delay, which favours this fit."""
        data, loop, state = self.problem.data, self.problem.loop, self.state
        delays, weights = state.posterior.delays.argmax(axis=0), 1.0 - self.outliers
        std = max(self.innovation_std, tuning.LEAST_NOISE * data.spread)
        if isinstance(loop, Incomplete):  # Newton's working outputs and weights, as in a GLM
            at, fresh = (
                np.arange(self.outputs),
                loop.tables(state.theta, state.noise, state.x).fresh,
            )
            told, mean = fresh.information[at, 0, delays], fresh.mean[at, 0, delays]
            data = data.seeing(state.x[loop.grid.index[delays, at]] + mean / told.clip(SILENT))
            weights *= np.sqrt((told > SILENT) * told / (1 + self.bridging[0][delays, at] / std**2))
        return Regression(data, data.times - delays, weights, state.noise.correlation or 0, std)

    def with_jitter_as_noise(self) -> Regression:
        """A regression in which jitter and bridges only make some outputs noisier than others."""
        plain, (added, memory) = self.at_likeliest_delays(), self.bridging
        added = self.shares @ added / self.innovation_std**2
        extra = self.jitter_variance / self.innovation_std**2 + added
        correlation = (plain.correlation + memory * added.mean()) / (1 + extra.mean())
        x = self.shares @ self.state.x[self.problem.grid.index]
        data = self.problem.data.seeing(x + self.errors)
        return Regression(data, data.times, 1 / np.sqrt(1 + extra), correlation, plain.std)

    def averaged_over_delays(self) -> Regression:
        """The same on inputs averaged over the delays. It favours no fit, but is noisier."""
        view = self.with_jitter_as_noise()
        inputs = np.array([np.convolve(u, self.shares)[: len(u)] for u in view.data.inputs])
        # An outlier may be a part of the response that the blocks have missed, so it keeps a say.
        sizes = np.abs(self.errors) * view.weights / self.state.noise.std
        weights = view.weights / (sizes / tuning.HUBER).clip(1)
        weights[view.data.suspect & self.outliers] = 0
        return replace(view, data=replace(view.data, inputs=inputs), weights=weights)
