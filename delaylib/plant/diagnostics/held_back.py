"""How a fit does on outputs that it has not seen."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.plant.search.climb import climb
from delaylib.plant.search.problem import Candidate

FEWEST = 5  # held-back outputs that a verdict needs


class Validation(NamedTuple):
    """Held-back outputs beside their simulation, which never picks an output's delay."""

    outputs: Array  # their numbers; suspected glitches are left out
    measured: Array
    simulated: Array  # the mean over the delay law
    explained: float  # the share of their variance that the simulation explains
    ceiling: float  # the share that a perfect model would explain, given this jitter and noise

    @classmethod
    def of(
        cls, outputs: Array, y: Array, x: Array, law: Array, posterior: Array, noise_std: float
    ) -> "Validation":
        """x and the posterior are (delays, outputs)."""
        simulated = law @ x
        unavoidable = np.mean((posterior * (x - simulated) ** 2).sum(axis=0)) + noise_std**2
        shares = 1 - np.array([np.mean((y - simulated) ** 2), unavoidable]) / y.var()
        return cls(outputs, y, simulated, *shares.tolist())

    def __repr__(self) -> str:
        shares = f"explained={self.explained:.3f}, ceiling={self.ceiling:.3f}"
        return f"Validation({len(self.outputs)} outputs, {shares})"

    def plot(self, axes: Any = None, output: str = "output") -> Any:
        """The first outputs beside their simulation, and all against it; on two `axes` if given."""
        from delaylib import plotting

        return plotting.drawn(
            lambda axes: plotting.simulation(axes, *self, output), axes, columns=2
        )


def held_back(best: Candidate) -> tuple[Validation, float] | None:
    """The last quarter of the outputs, simulated from a fit to the rest; None if too few.

    Also the mean variance that the uncertainty of that fit adds to the simulation.
    """
    problem, state, data = best.problem, best.state, best.problem.data
    numbers = np.flatnonzero(data.used)
    split = 3 * len(numbers) // 4
    held = split + np.flatnonzero(best.trust[split:] >= 0.5)
    measured = problem.grid.y[held]
    unknown = len(state.theta) if problem.loop.precision is None else FEWEST
    if split < unknown + 2 or len(held) < FEWEST or not np.ptp(measured):
        return None
    early = replace(
        problem, data=data.using(data.used & (np.arange(len(data.used)) < numbers[split]))
    )
    trained = climb(early, early.carry(best))

    parameters, shared = state.theta.copy(), np.ones_like(problem.states)
    if len(trained.state.theta) < len(parameters):
        shared = ~problem.states  # a state that only held-back outputs see must come from them
    theirs = shared if shared.all() else ~early.states
    parameters[shared] = trained.state.theta[theirs]
    response, rows = problem.loop.response, problem.grid.index[:, held]
    laws = trained.occupancy, state.posterior.delays[:, held], trained.state.noise.std
    validation = Validation.of(numbers[held], measured, response.predict(parameters)[rows], *laws)
    if not isinstance(slopes := response.jacobian(parameters), np.ndarray):
        return validation, trained.state.noise.std**2 * len(parameters) / split
    return validation, float(
        np.sum((slopes[rows[0]][:, shared] @ trained.root[theirs]) ** 2) / len(held)
    )
