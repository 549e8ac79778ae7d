"""The loop as the paper runs it: one start, σ and the delay law given, every iterate kept."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, positive, whole
from delaylib.multirate.delays import Uniform
from delaylib.multirate.grid import lay_out
from delaylib.multirate.loop import Loop
from delaylib.multirate.models import Model, as_theta
from delaylib.multirate.noise import Noise
from delaylib.multirate.record import Record
from delaylib.multirate.steps import EM, Step, refuse_singular
from delaylib.threads import one_thread


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """Every iterate of one run."""

    thetas: Array  # (iterations + 1, parameters); row 0 is theta0
    log_likelihoods: Array  # (iterations + 1,)
    posterior: Array  # (N, max_delay + 1), at the last θ; the prior where an output is left out
    used: Array  # (N,), false where an output's history is unknown
    work: int  # multiplications, counted as the paper's algorithms would do them
    products: int  # with Q, in all; with `solves`, enough to count the work in another way
    solves: int
    converged: bool  # whether `tolerance` was met

    @property
    def delays(self) -> Array:
        """The most probable delay of each output."""
        return np.asarray(self.posterior.argmax(axis=1))

    def __repr__(self) -> str:
        theta = np.array2string(self.thetas[-1], precision=4, threshold=20)
        return (
            f"Trace({len(self.thetas) - 1} iterations, theta={theta}, "
            f"log_likelihood={self.log_likelihoods[-1]:.6g}, "
            f"{self.used.sum()} of {len(self.used)} outputs used)"
        )


@one_thread()
def iterate(
    record: Record,
    model: Model,
    step: Step,
    max_delay: int,
    noise_std: float,
    theta0: ArrayLike | None = None,
    iterations: int = 50,
    tolerance: float | None = None,
) -> Trace:
    """Run EM, EGD, EMD or any other `Step`, with the delays uniform on 0…`max_delay`.

    With `tolerance`, stop once a move is no longer than `tolerance` · ‖θ‖.
    """
    if isinstance(step, type) or not hasattr(step, "move"):
        raise ValueError(f"step is {step!r}; pass EM(), EGD(), EMD() or an object with `move`")
    noise = Noise(positive("noise_std", noise_std))
    limit = -1.0 if tolerance is None else positive("tolerance", tolerance)
    grid = lay_out([record], model.reach + whole("max_delay", max_delay), max_delay)
    theta0 = model.start(record.inputs) if theta0 is None else theta0
    theta0 = as_theta("theta0", theta0, model, record.inputs)

    loop = Loop(grid, model.bind(grid.u, grid.rows), step)
    state = loop.expect(theta0, Uniform.near(np.ones(max_delay + 1)), noise)
    thetas, likelihoods = [state.theta], [state.log_likelihood]
    n, m = grid.index.size, len(theta0)
    uses, converged, curvature = [], False, None
    for _ in range(whole("iterations", iterations)):
        state, curvature = loop.advance(state, learn=False)
        move = state.theta - thetas[-1]
        thetas.append(state.theta)
        likelihoods.append(state.log_likelihood)
        uses.append(curvature.uses)
        if converged := limit > 0 and bool(move @ move <= limit**2 * (state.theta @ state.theta)):
            break

    # Added up last, since a step may keep a Q and use it again in a later iteration.
    products = sum(use.products for use in uses)
    solves = [max(use.solves, int(use.read)) for use in uses]
    work = 2 * n * m * (len(uses) + products)
    work += sum(map(bool, solves)) * (n * m**2 // 2) + sum(solves) * (m**3 // 6)
    if curvature is not None and type(step) is not EM:  # its own solve has checked
        refuse_singular(curvature)

    posterior = np.tile(state.jitter.probabilities, (len(record.y), 1))
    posterior[grid.used] = state.posterior.delays.T
    counts = work, products, sum(solves)
    return Trace(np.array(thetas), np.array(likelihoods), posterior, grid.used, *counts, converged)
