"""The loop as the paper runs it: one start, σ given, uniform delays, every iterate kept."""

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
    """The result of `iterate`: every iterate of one run, on a record of N outputs.

    Attributes
    ----------
    thetas : ndarray, shape (iterations + 1, parameters)
        θ at every iterate. Row 0 is `theta0`, and the last row is the estimate.
    log_likelihoods : ndarray, shape (iterations + 1,)
        The log-likelihood of each row of `thetas`.
    posterior : ndarray, shape (N, max_delay + 1)
        The probability of each delay of each output, at the last θ. An output that was left out
        keeps the uniform prior.
    used : ndarray of bool, shape (N,)
        False where an output was left out because its history is unknown.
    work : int
        The multiplications, counted as the paper's algorithms would do them. The manual's page
        "Your own algorithm" gives the rates.
    products, solves : int
        The products and the solves with the curvature Q that lie behind `work`.
    converged : bool
        Whether a move met `tolerance`.

    Examples
    --------
    >>> import delaylib as dl
    >>> record = dl.simulate(dl.FIR(2), [0.4, 0.9], length=400, period=4, max_delay=3).record
    >>> trace = dl.iterate(record, dl.FIR(2), dl.EM(), max_delay=3, noise_std=0.1, iterations=10)
    >>> trace.thetas.shape, trace.posterior.shape, trace.solves
    ((11, 2), (100, 4), 10)
    """

    thetas: Array
    log_likelihoods: Array
    posterior: Array
    used: Array
    work: int
    products: int
    solves: int
    converged: bool

    @property
    def delays(self) -> Array:
        """The most probable delay of each output, in samples, with shape (N,)."""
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
    """Estimate θ by the loop of Chen et al., and keep every iterate.

    Each iteration finds the probability of each delay of each output (the E-step), and then lets
    `step` move θ (the M-step). As in the paper there is one start, the noise level is given, the
    delays are uniform and there is no offset. An `OutputError` model is taken to have settled at
    the first input.

    Parameters
    ----------
    record : Record
        The inputs and the outputs.
    model : FIR, OutputError, PerInput or Nonlinear
        The form of the response.
    step : Step
        `EM()`, `EGD()`, `EMD()`, or any object with a method `move(gradient, curvature)`.
    max_delay : int
        The longest delay, in samples. Every delay from 0 to this is equally likely.
    noise_std : float
        The standard deviation σ of the noise, in output units, above 0.
    theta0 : array_like, shape (parameters,), optional
        The start. By default it is the model's own, which is zeros for an `FIR`.
    iterations : int, default 50
        The most iterations to run. With 0, only the E-step at `theta0` is taken.
    tolerance : float, optional
        Stop early once a move is no longer than `tolerance` · ‖θ‖.

    Returns
    -------
    Trace
        Every θ and its log-likelihood, the delays' posterior, and the work that was counted.

    Raises
    ------
    ValueError
        If an argument is out of range, an output is censored, no output has a known history, the
        input does not excite every parameter, the problem is too large, a move has the wrong
        shape, or the iterates diverge.

    See Also
    --------
    fit : The loop for real data, which also learns the offset, the noise and the delays.

    Examples
    --------
    >>> import delaylib as dl
    >>> record = dl.simulate(dl.FIR(2), [0.4, 0.9], length=4000, period=4, max_delay=3).record
    >>> trace = dl.iterate(record, dl.FIR(2), dl.EMD(), max_delay=3, noise_std=0.1)
    >>> trace.thetas[-1].round(1).tolist()
    [0.4, 0.9]
    """
    if isinstance(step, type) or not hasattr(step, "move"):
        raise ValueError(f"step is {step!r}; pass EM(), EGD(), EMD() or an object with `move`")
    if record.censored.any():
        raise ValueError("some outputs are censored, and iterate takes each as measured; use fit")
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
