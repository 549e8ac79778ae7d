"""One structure on the data, and an estimate for it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.delays import DelayDistribution, Posterior, Uniform
from delaylib.multirate.grid import Grid
from delaylib.multirate.loop import Loop, State
from delaylib.multirate.models import Model, Response
from delaylib.multirate.noise import Noise
from delaylib.multirate.operators import Bordered, Convolution, Curvature, probe
from delaylib.multirate.per_input import Transfer, side_by_side, transfers
from delaylib.plant.regression.blocks import Terms, model_of
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.shaped import Shaped
from delaylib.plant.search.solve import Exact, Krylov, Shaping, Variational, whitener

FORMED = 3e7  # multiplications; a Q that takes more to form is used through its products alone
TIGHT = 0.03  # with less than this share unexplained, no much better fit can be hiding
PLAIN = 1 / 3  # of the variance of x: jitter that adds as much is plain to see
NO_LAW = Uniform(np.ones(1))  # the M-step of θ looks at none
REASONS = {
    "settled": "the likelihood stopped rising",
    "limit": "the limit of {} iterations was reached; raise `iterations`",
    "fell": "the likelihood fell, so the arithmetic has broken down; try a simpler model",
}


class Structure(NamedTuple):
    """All that is chosen, as a value."""

    model: Model
    max_delay: int
    delays: str
    noise: str


class Start(NamedTuple):
    """A fit to a guess at the posterior. Its σ says whether it is worth an E-step."""

    parameters: Array
    good: Array
    noise: Noise


@dataclass(frozen=True, eq=False)
class Problem:
    """Terms and a delay range. Its loop moves [offset, each term's parameters]."""

    data: Data
    terms: Terms
    max_delay: int
    jitter_expected: bool = False  # whether the user named a range of delays

    def __reduce__(self) -> Any:
        return Problem, (self.data, self.terms, self.max_delay, self.jitter_expected)

    @property
    def grid(self) -> Grid:
        return self.data.grid(self.max_delay)

    @cached_property
    def model(self) -> Model:
        return model_of(self.terms, len(self.data.level))

    @cached_property
    def _bound(self) -> list[tuple[Response, Array]]:
        return [term.bind(self.data, self.max_delay) for term in self.terms]

    @cached_property
    def places(self) -> list[slice]:
        """Where each term's parameters lie among the loop's."""
        ends = np.cumsum([1] + [response.size for response, _ in self._bound]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def states(self) -> Array:
        """Which of the loop's parameters are unknown states."""
        states = np.zeros(1 + sum(response.size for response, _ in self._bound), dtype=bool)
        for term, own in zip(self.terms, self.places, strict=True):
            states[own.start + term.coefficients : own.stop - len(term.shape)] = True
        return states

    @cached_property
    def shapes(self) -> Array:
        """And which are changes of shape."""
        shapes = np.zeros_like(self.states)
        for term, own in zip(self.terms, self.places, strict=True):
            shapes[own.stop - len(term.shape) : own.stop] = True
        return shapes

    @cached_property
    def own_offset(self) -> bool:
        """Whether a nonlinear model can already add a constant, anywhere near its start."""
        if not self.terms or self.model.blocks(len(self.data.level)):
            return False
        start = self.model.start(1)
        near = start + 0.01 * np.abs(probe(len(start))) * np.where(start == 0, 1, start)
        slopes = np.asarray(self._bound[0][0].jacobian(near))
        slopes = slopes / (np.abs(slopes).max(axis=0) + 1e-300)
        nearest = slopes @ np.linalg.lstsq(slopes, np.ones(len(slopes)))[0]
        return bool(np.allclose(nearest, 1, atol=1e-6))

    @cached_property
    def loop(self) -> Loop:
        grid, parts = self.grid, [response for response, _ in self._bound]
        precision = np.concatenate([[np.inf], *(spreads for _, spreads in self._bound)]) ** -2.0
        if len(parts) == 1 and parts[0].linear and len(grid.rows) * len(precision) ** 2 > FORMED:
            slopes = parts[0].jacobian(np.zeros(parts[0].size))
            if isinstance(slopes, Convolution):
                long = Bordered(slopes)
                response = Response.of(long)
                if isinstance(slopes, Shaped):
                    return Loop(grid, response, Shaping(slopes), precision)
                return Loop(grid, response, Krylov(long))
        ones = np.full((len(grid.rows), 1), float(not self.own_offset))
        response = side_by_side([Response.of(ones), *parts])
        if response.linear and any(term.kernel or not term.given for term in self.terms):
            return Variational(grid, response, Exact(), precision)
        return Loop(grid, response, Exact(), precision if precision.any() else None)

    @property
    def penalty(self) -> float:
        """The log-likelihood that one more parameter without a prior must earn.

        It is BIC's, plus 1: many extensions are tried, and one would too often win by chance.
        """
        return math.log(len(self.grid.y)) / 2 + 1

    def score(self, state: State) -> float:
        """The log evidence: by Laplace's method where there are priors, and by BIC elsewhere."""
        loop, laws = self.loop, state.jitter.parameters
        count = (
            1 + laws + (state.noise.outliers is not None) + (state.noise.correlation is not None)
        )
        if loop.precision is None or isinstance(loop.step, Shaping):
            count, score = count + len(state.theta) - 1, state.log_likelihood
        else:
            score = self._evidence(self.plain(state))
        # With AICc's term, or a short record could buy any fit with a few parameters.
        score -= self.penalty * count + count * (count + 1) / max(len(self.grid.y) - count - 1, 1)
        if self.jitter_expected and laws:
            # Once there is jitter, one more delay within the user's range needs less proof.
            score += (self.penalty - 2) * (laws - 1)
        return score

    def plain(self, state: State) -> State:
        if not isinstance(self.loop, Variational):
            return state
        return Loop.expect(self.loop, state.theta, state.jitter, state.noise)

    def _evidence(self, state: State) -> float:
        assert self.loop.precision is not None
        information = self.loop.linearise(state)[1].matrix / state.noise.std**2
        linear, charges = ~self.shapes & (self.loop.precision > 0), 0.0
        for term, place in zip(self.terms, self.places, strict=True):
            own = slice(place.start, place.stop - len(term.shape))
            signal = float(state.theta[own] @ information[own, own] @ state.theta[own])
            charges += term.settled(state.theta[place]).charge(self.data, signal)
        volume = np.linalg.slogdet(information[np.ix_(linear, linear)])[1]
        return float(
            state.log_posterior - (volume - np.log(self.loop.precision[linear]).sum() + charges) / 2
        )

    def refit(self, good: Array, noise: Noise, parameters: Array | None = None) -> Start:
        """The parameters and the noise that suit a guess at the posterior."""
        loop, posterior = self.loop, Posterior(good, good, 0)
        if parameters is None:
            # With no coefficients yet, the first move leaves the shapes alone.
            starts = [
                getattr(term, "start", np.zeros(r.size))
                for term, (r, _) in zip(self.terms, self._bound, strict=True)
            ]
            parameters = np.concatenate([[self.grid.usual.middle], *starts])
        if noise.correlation and not loop.response.linear:  # or a drift would bend the shapes
            posterior = posterior._replace(
                pairs=np.einsum("ki,ji->ikj", np.roll(good, 1, axis=1), good)
            )
        for _ in range(1 if loop.response.linear else 3):
            state = State(parameters, NO_LAW, noise, *loop.misfit(parameters), posterior)
            parameters, _ = loop.maximise(state)
        std = Noise(1.0).update(self.grid, loop.misfit(parameters)[1], Posterior(good, good, 0)).std
        return Start(parameters, good, Noise(std, noise.outliers, noise.correlation))

    def begin(self, start: Start, law: type[DelayDistribution]) -> State:
        return self.loop.expect(start.parameters, law.near(start.good.sum(axis=1)), start.noise)

    def carry(self, other: "Candidate") -> State:
        """Begin from an estimate of the same terms on other outputs."""
        parameters = np.zeros(len(self.states))
        parameters[~self.states] = other.state.theta[~other.problem.states]
        if self.states.any():
            slopes = np.asarray(self.loop.response.jacobian(parameters))[:, self.states]
            middle = round(other.mean_delay)
            misfit = np.where(self.data.strays, 0, self.loop.misfit(parameters)[1][middle])
            slopes = slopes[self.grid.index[middle]]
            ridge = (
                np.eye(len(slopes.T))
                * (other.state.noise.std / self.data.past / self.data.spread) ** 2
            )
            parameters[self.states] = np.linalg.lstsq(slopes.T @ slopes + ridge, misfit @ slopes)[0]
        return self.loop.expect(parameters, other.state.jitter, other.state.noise)

    def theta(self, parameters: Array) -> tuple[Array, float]:
        """The model's θ, and the offset for inputs as the user gave them."""
        pairs = zip(self.terms, self.places, strict=True)
        parts = [term.theta(self.data, parameters[own]) for term, own in pairs]
        offset = parameters[0] * (not self.own_offset) + sum(part[-1] for part in parts)
        return np.concatenate([part[:-1] for part in parts]), float(offset)


@dataclass(frozen=True, eq=False)
class Candidate:
    """Where the loop ended on a problem, and why: "settled", "limit" or "fell"."""

    problem: Problem
    state: State
    stop: str

    @cached_property
    def score(self) -> float:
        return self.problem.score(self.state)

    @property
    def plain(self) -> State:
        """The state, with no variational charge in its E-step."""
        return self.problem.plain(self.state)

    @property
    def reason(self) -> str:
        return REASONS[self.stop].format(self.problem.data.iterations)

    @property
    def structure(self) -> Structure:
        problem, state = self.problem, self.state
        return Structure(problem.model, problem.max_delay, state.jitter.name, state.noise.name)

    @cached_property
    def terms(self) -> Terms:
        """With the shapes as fitted."""
        pairs = zip(self.problem.terms, self.problem.places, strict=True)
        return tuple(term.settled(self.state.theta[own]) for term, own in pairs)

    @cached_property
    def theta(self) -> Array:
        return self.problem.theta(self.state.theta)[0]

    @cached_property
    def transfers(self) -> list[Transfer]:
        return transfers(self.problem.model, self.theta, len(self.problem.data.level))

    @cached_property
    def occupancy(self) -> Array:
        """The share of the outputs at each delay."""
        return np.asarray(self.state.posterior.delays.mean(axis=1))

    @property
    def mean_delay(self) -> float:
        return float(self.occupancy @ np.arange(len(self.occupancy)))

    @property
    def trust(self) -> Array:
        """The chance that each output is no glitch."""
        return np.asarray(self.state.posterior.inliers.sum(axis=0))

    @cached_property
    def response(self) -> Array:
        """x at each delay and output, without its mean and the unknown states."""
        problem, x = self.problem, self.state.x
        if problem.states.any():
            x = problem.loop.response.predict(self.state.theta * ~problem.states)
        x = x.take(problem.grid.index)
        return np.asarray(x - x.sum() / x.size)

    @property
    def innovation(self) -> float:
        """The spread of the noise that the last output does not foretell."""
        return self.state.noise.std * math.sqrt(1 - (self.state.noise.correlation or 0) ** 2)

    @cached_property
    def blur(self) -> Array:
        """The variance that the jitter adds to each output."""
        x = self.state.x[self.problem.grid.index]
        return np.asarray(self.occupancy @ (x - self.occupancy @ x) ** 2)

    @cached_property
    def blurred(self) -> tuple[Array, float]:
        """Each output's weight, and the noise's memory, if the jitter counts as more noise."""
        jitter = self.blur / self.innovation**2
        return 1 / np.sqrt(1 + jitter), (self.state.noise.correlation or 0) / (1 + jitter.mean())

    @cached_property
    def curvature(self) -> Curvature:
        return self.problem.loop.linearise(self.state)[1]

    @cached_property
    def root(self) -> Array:
        """R with RRᵀ = σ²Q⁻¹, the covariance if the delays were known."""
        return self.state.noise.std * whitener(self.curvature.matrix)

    @property
    def fitted(self) -> float:
        """How many parameters the data, not the priors, decide."""
        precision = self.problem.loop.precision
        return len(self.root.T) - (
            0 if precision is None else float(precision @ (self.root**2).sum(1))
        )

    @property
    def freedom(self) -> float:
        return self.fitted + self.state.jitter.parameters

    @cached_property
    def variance(self) -> float:
        return float(np.vdot(self.response, self.response) / self.response.size)

    @property
    def tight(self) -> bool:
        few_glitches = (self.state.noise.outliers or 0) < 0.1
        return self.innovation**2 < TIGHT * self.variance and few_glitches

    @property
    def proven(self) -> bool:
        """Whether the fit is tight on too many outputs for that to be chance."""
        return self.tight and len(self.problem.grid.y) > 10 * len(self.state.theta)

    @property
    def jitters(self) -> bool:
        """Whether jitter is beyond doubt: picking delays could not patch so large a misfit."""
        return self.proven and bool(self.blur.sum() > PLAIN * self.variance * len(self.blur))
