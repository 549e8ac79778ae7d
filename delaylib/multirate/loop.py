"""The one E-step and the one loop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.delays import Belief, Independent
from delaylib.multirate.grid import Grid
from delaylib.multirate.models import Response
from delaylib.multirate.noise import Noise
from delaylib.multirate.operators import Curvature, adjoint
from delaylib.multirate.steps import Step


class State(NamedTuple):
    """An estimate, and the E-step there."""

    theta: Array
    delays: Independent
    noise: Noise
    x: Array
    residuals: Array  # y_i − x(S_i − j), as (delays, outputs)
    belief: Belief


@dataclass(frozen=True)
class Loop:
    """A model on a grid, and the step that moves its parameters."""

    grid: Grid
    response: Response
    step: Step

    def expect(self, theta: Array, delays: Independent, noise: Noise) -> State:
        """The E-step."""
        x = self.response.predict(theta)
        residuals = self.grid.y - x[self.grid.index]
        if not np.abs(residuals).max() < 1e100 * noise.std:
            raise ValueError(
                f"the model's output is not finite, or overflows, at theta = {theta}; "
                "start elsewhere, or take a smaller step"
            )
        belief = delays.infer(noise.log_densities(residuals))
        return State(theta, delays, noise, x, residuals, belief)

    def maximise(self, state: State) -> tuple[Array, Curvature]:
        """The M-step: the next θ, and the Q that the step used."""
        weights, slope = state.noise.quadratic(self.grid, state.residuals, state.belief)
        jacobian = self.response.jacobian(state.theta)
        curvature = Curvature(jacobian, weights)
        move = self.step.move(adjoint(jacobian, slope), curvature)
        if self.response.linear:
            return state.theta + move, curvature
        for _ in range(40):  # Q is only the Gauss–Newton matrix, so halve until eq. 7 falls
            change = self.response.predict(state.theta + move) - state.x
            with np.errstate(all="ignore"):
                if 0 <= change @ (slope - weights * change / 2) < math.inf:
                    return state.theta + move, curvature
            move = move / 2
        return state.theta, curvature

    def run(self, state: State) -> Iterator[tuple[State, Curvature]]:
        """Alternate the two steps for as long as the caller asks."""
        while True:
            theta, curvature = self.maximise(state)
            state = self.expect(theta, state.delays, state.noise)
            yield state, curvature
