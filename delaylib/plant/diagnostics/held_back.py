"""How a fit does on outputs that it has not seen."""

from typing import Any, NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.plant import tuning
from delaylib.plant.search.candidate import Candidate
from delaylib.plant.search.moves import stay
from delaylib.plant.search.problem import STATE
lazy from delaylib.plant.display import plots


class Validation(NamedTuple):
    """Outputs beside their simulation from the inputs alone, which never picks an output's delay.

    Attributes
    ----------
    outputs : ndarray of int, shape (n,)
        The numbers of the outputs that were compared. Suspected outliers are left out.
    measured, simulated : ndarray, shape (n,)
        Those outputs, and the mean of the model's response over the delays, in the output's units.
        Where an output is censored and the response lies beyond its limit too, both are the limit.
    explained : float
        The share of their variance that the simulation explains.
    ceiling : float
        The share that a perfect model would explain, given the fitted jitter and noise.

    Examples
    --------
    >>> import delaylib as dl
    >>> check = dl.fit(dl.EXAMPLE1.simulate(0).record, dl.FIR(6), 3).validation
    >>> len(check.outputs), abs(check.explained - check.ceiling) < 0.1
    (50, True)
    """

    outputs: Array
    measured: Array
    simulated: Array
    explained: float
    ceiling: float

    def __repr__(self) -> str:
        shares = f"explained={self.explained:.3f}, ceiling={self.ceiling:.3f}"
        return f"Validation({len(self.outputs)} outputs, {shares})"

    def plot(self, axes: Any = None, output: str = "output") -> Any:
        """Draw the first outputs beside their simulation, and all of them against it.

        Parameters
        ----------
        axes : two matplotlib Axes, optional
            Where to draw. By default, a new pyplot figure.
        output : str, optional
            The output's name, for the labels.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plots.drawn(lambda axes: plots.simulation(axes, self, output), axes, columns=2)


def compared(
    outputs: Array,
    y: Array,
    x: Array,
    shares: Array,
    posterior: Array,
    noise_std: Array | float,
    censored: Array,
) -> Validation:
    """x and the posterior are (delays, outputs), and `shares` are the delays' probabilities."""
    simulated = shares @ x
    agrees = censored * (simulated - y) > 0  # both lie beyond the limit, so nothing is missed
    unavoidable = np.mean(((posterior * (x - simulated) ** 2).sum(axis=0) + noise_std**2) * ~agrees)
    simulated = np.where(agrees, y, simulated)
    explained = 1 - np.array([np.mean((y - simulated) ** 2), unavoidable]) / y.var()
    return Validation(outputs, y, simulated, *explained.tolist())


def held_back(best: Candidate) -> tuple[Validation, float] | None:
    """The last quarter of the outputs, simulated from a fit to the rest; None if too few.

    Also the mean variance that the uncertainty of that fit adds to the simulation.
    """
    problem, state, data = best.problem, best.state, best.problem.data
    numbers, split = np.flatnonzero(data.used), int((1 - tuning.HELD_BACK) * best.outputs)
    held = split + np.flatnonzero(~best.outliers[split:])
    measured, unknown = problem.grid.y[held], len(state.theta) * (problem.loop.precision is None)
    if split < unknown + 2 or len(held) < tuning.FEWEST_HELD_BACK or not np.ptp(measured):
        return None
    early = data.using(data.used & (np.arange(len(data.used)) < numbers[split]))
    trained = stay(best)._replace(data=early, terms=problem.terms).run()

    ours, theirs = problem.roles != STATE, trained.problem.roles != STATE
    if len(ours) == len(theirs):  # otherwise, a state that only late outputs see comes from them
        ours = theirs = np.ones_like(ours)
    parameters = state.theta.copy()
    parameters[ours] = trained.state.theta[theirs]
    response, rows, std = (
        problem.loop.response,
        problem.grid.index[:, held],
        trained.state.noise.std,
    )
    x, posterior = response.predict(parameters)[rows], state.posterior.delays[:, held]
    stds = np.sqrt(std**2 + best.shares @ best.bridging[0][:, held])
    sides = problem.grid.censored[held]
    validation = compared(numbers[held], measured, x, trained.shares, posterior, stds, sides)
    if not isinstance(slopes := response.jacobian(parameters), np.ndarray):
        return validation, std**2 * len(parameters) / split
    errors = slopes[rows[0]][:, ours] @ trained.root[theirs]
    return validation, float(np.sum(errors**2) / len(held))
