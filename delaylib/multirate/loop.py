"""The one E-step and the one loop."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.delays import DelayDistribution, Posterior
from delaylib.multirate.grid import Grid
from delaylib.multirate.models import Response
from delaylib.multirate.noise import Noise
from delaylib.multirate.operators import Curvature, Weights, adjoint
from delaylib.multirate.steps import Step

MOST_HALVINGS = 40  # of one move, which is then 10⁻¹² of its first length and as good as none


class DivergedError(ValueError):
    """The model has no finite output at this θ."""


class State(NamedTuple):
    """An estimate, and the E-step there."""

    theta: Array
    jitter: DelayDistribution
    noise: Noise
    x: Array
    residuals: Array  # y_i − x(S_i − j), as (delays, outputs)
    posterior: Posterior
    log_prior: float = 0.0

    @property
    def log_likelihood(self) -> float:
        return self.posterior.log_likelihood

    @property
    def log_posterior(self) -> float:
        """What the loop raises."""
        return self.log_likelihood + self.log_prior


@dataclass(frozen=True)
class Loop:
    """A model on a grid, and the step that moves its parameters.

    With `precision`, each parameter has a Gaussian prior about 0. The paper has none.
    """

    grid: Grid
    response: Response
    step: Step
    precision: Array | None = None

    def log_prior(self, theta: Array) -> float:
        return 0.0 if self.precision is None else -float(self.precision @ theta**2) / 2

    def misfit(self, theta: Array) -> tuple[Array, Array]:
        """x, and the table of residuals."""
        x = self.response.predict(theta)
        if not np.abs(x).max() < 1e100:
            raise DivergedError(
                f"the model's output is not finite, or overflows, at theta = {theta}; "
                "start elsewhere, or take a smaller step"
            )
        return x, self.grid.y - x.take(self.grid.index)

    def expect(
        self,
        theta: Array,
        delays: DelayDistribution,
        noise: Noise,
        learn_from: Posterior | None = None,
    ) -> State:
        """The E-step. Given the last posterior, the two distributions first take their M-step."""
        x, residuals = self.misfit(theta)
        if learn_from is not None:
            delays = delays.update(learn_from)
            noise = noise.update(self.grid, residuals, learn_from)
        posterior = delays.infer(noise.log_densities(self.grid, residuals))
        return State(theta, delays, noise, x, residuals, posterior, self.log_prior(theta))

    def learn_noise(self, state: State) -> Noise:
        """The noise's M-step."""
        return state.noise.update(self.grid, state.residuals, state.posterior)

    def quadratic(self, state: State) -> tuple[Weights, Array]:
        """The cost as a quadratic in x: its weights, and its downhill slope."""
        return state.noise.quadratic(self.grid, state.residuals, state.posterior)

    def linearise(self, state: State) -> tuple[Array, Curvature, Array]:
        """The gradient g (eq. 10), the curvature Q, and the cost's downhill slope in x."""
        weights, slope = self.quadratic(state)
        jacobian = self.response.jacobian(state.theta)
        gradient, prior = adjoint(jacobian, slope), None
        if self.precision is not None:
            prior = state.noise.std**2 * self.precision
            gradient -= prior * state.theta
        return gradient, Curvature(jacobian, weights, prior), slope

    def maximise(self, state: State) -> tuple[Array, Curvature]:
        """The M-step: the next θ, and the Q that the step used."""
        gradient, curvature, slope = self.linearise(state)
        move = self.step.move(gradient, curvature)
        if np.shape(move) != gradient.shape:  # or it would be broadcast without a word
            raise ValueError(
                f"{self.step!r} returned a move of shape {np.shape(move)}; it must be "
                f"{gradient.shape}, like the gradient"
            )
        move = np.asarray(move)
        if self.response.linear:
            return state.theta + move, curvature
        # Q is only the Gauss–Newton matrix, so halve the move until the cost of eq. 7 falls.
        for _ in range(MOST_HALVINGS):
            change = self.response.predict(state.theta + move) - state.x
            with np.errstate(all="ignore"):
                fall = change @ (slope - curvature.weights.times(change) / 2)
                rise = self.log_prior(state.theta + move) - self.log_prior(state.theta)
                if 0 <= fall + state.noise.std**2 * rise < math.inf:
                    return state.theta + move, curvature
            move = move / 2
        return state.theta, curvature

    def advance(self, state: State, learn: bool) -> tuple[State, Curvature]:
        """One iteration; with `learn`, the delay and noise distributions move as well as θ."""
        theta, curvature = self.maximise(state)
        posterior = state.posterior if learn else None
        return self.expect(theta, state.jitter, state.noise, posterior), curvature
