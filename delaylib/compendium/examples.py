"""The three examples of Chen et al., and the yardsticks that estimates are held against."""

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from delaylib import plotting
from delaylib.checks import Array, whole
from delaylib.multirate.iterate import Trace, iterate
from delaylib.multirate.models import FIR, Model, Nonlinear
from delaylib.multirate.record import Record
from delaylib.multirate.simulate import Simulation, simulate
from delaylib.multirate.steps import EM, Step


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """The result of `Example.fits`: one algorithm on several records.

    Attributes
    ----------
    traces : list of Trace
        The run on each record.
    estimates : ndarray, shape (records, parameters)
        The last θ of each run.
    errors : ndarray, shape (records,)
        Its relative error δ.
    curves : list of ndarray
        Each run's δ at every iterate, beginning with the start.
    delay_rates : ndarray, shape (records,)
        The share of the delays that each run gets right.
    iterations : ndarray of int, shape (records,)
        The number of iterations that it took.
    converged : ndarray of bool, shape (records,)
        Whether it met the tolerance.
    work : ndarray of int, shape (records,)
        Its counted multiplications.
    seconds : float
        The measured time of all the runs together.

    Examples
    --------
    >>> import delaylib as dl
    >>> fits = dl.EXAMPLE1.fits(dl.EXAMPLE1.simulations(seed=0, runs=3), dl.EM(), iterations=5)
    >>> fits.estimates.shape, fits.iterations.tolist()
    ((3, 6), [5, 5, 5])
    """

    traces: list[Trace]
    estimates: Array
    errors: Array
    curves: list[Array]
    delay_rates: Array
    iterations: Array
    converged: Array
    work: Array
    seconds: float

    def __repr__(self) -> str:
        return f"Fits({len(self.traces)} records, median error {np.median(self.errors):.3g})"


@dataclass(frozen=True)
class Example:
    """A system and its sampling, which simulates records and scores a step on them.

    `EXAMPLE1`, `EXAMPLE2` and `EXAMPLE3` are those of Chen et al. Vary one with
    `dataclasses.replace`. The values are checked when a record is simulated.

    Parameters
    ----------
    model : FIR, OutputError, PerInput or Nonlinear
        The form of the response.
    theta : tuple of float
        Its true coefficients.
    length : int
        The number of input samples in a record.
    period : int
        The number of samples from one output to the next.
    max_delay : int
        The longest delay, in samples.
    noise_std : float, default 0.1
        The standard deviation of the noise, in output units.

    Examples
    --------
    >>> from dataclasses import replace
    >>> import delaylib as dl
    >>> replace(dl.EXAMPLE1, length=400).simulate(seed=0).record
    Record(400 samples of 1 input(s), 100 outputs, at_rest=True)
    """

    model: Model
    theta: tuple[float, ...]
    length: int
    period: int
    max_delay: int
    noise_std: float = 0.1

    def simulate(self, seed: int | np.random.Generator, **options: Any) -> Simulation:
        """Draw one record.

        Parameters
        ----------
        seed : int or numpy.random.Generator
            The source of all randomness.
        **options
            The keyword-only arguments of `delaylib.simulate`, such as `outlier_probability`.

        Returns
        -------
        Simulation
            The record, and the truth behind it.

        Raises
        ------
        ValueError
            If `delaylib.simulate` refuses the example's values or the options.
        """
        sampling = (self.length, self.period, self.max_delay, self.noise_std)
        return simulate(self.model, self.theta, *sampling, seed, **options)

    def simulations(self, seed: int, runs: int) -> list[Simulation]:
        """Draw independent records, each with its own input, delays and noise.

        Parameters
        ----------
        seed : int
            The source of all randomness.
        runs : int
            The number of records. Asking for more leaves the earlier ones the same.

        Returns
        -------
        list of Simulation
            One for each run.

        Raises
        ------
        ValueError
            If `runs` is not a whole number from 1 up.
        """
        # Counted from 1, because [seed, 0] gives the same stream as `seed` alone.
        numbers = range(1, whole("runs", runs, 1) + 1)
        return [self.simulate(np.random.default_rng([seed, run])) for run in numbers]

    def fits(self, simulations: Sequence[Simulation], step: Step, **options: Any) -> Fits:
        """Run `iterate` on each record, and score it against the truth.

        Parameters
        ----------
        simulations : sequence of Simulation
            The records.
        step : Step
            The algorithm. Each record gets its own copy, so a step that keeps state starts afresh.
        **options
            `theta0`, `iterations` and `tolerance`, for `iterate`.

        Returns
        -------
        Fits
            The estimates, their errors and their cost.

        Raises
        ------
        ValueError
            If `iterate` refuses a record or an option.
        """
        settings = (self.max_delay, self.noise_std)
        start = time.perf_counter()
        traces = [
            iterate(simulation.record, self.model, copy.deepcopy(step), *settings, **options)
            for simulation in simulations
        ]
        seconds = time.perf_counter() - start
        estimates = np.array([trace.thetas[-1] for trace in traces])
        pairs = zip(traces, simulations, strict=True)
        return Fits(
            traces,
            estimates,
            errors=self.error(estimates),
            curves=[self.error(trace.thetas) for trace in traces],
            delay_rates=np.array([np.mean(trace.delays == true.delays) for trace, true in pairs]),
            iterations=np.array([len(trace.thetas) - 1 for trace in traces]),
            converged=np.array([trace.converged for trace in traces]),
            work=np.array([trace.work for trace in traces]),
            seconds=seconds,
        )

    def error(self, estimates: ArrayLike) -> Any:
        """Compute the paper's relative error δ = ‖θ̂ − θ‖/‖θ‖.

        Parameters
        ----------
        estimates : array_like, shape (parameters,) or (rows, parameters)
            One estimate θ̂, or one in each row.

        Returns
        -------
        float or ndarray, shape (rows,)
            δ of each estimate.
        """
        misses = np.asarray(estimates) - self.theta
        return np.linalg.norm(misses, axis=-1) / np.linalg.norm(self.theta)

    def least_squares(self, record: Record, delays: ArrayLike = 0) -> Array:
        """Estimate θ by least squares, with the delays taken as known.

        Parameters
        ----------
        record : Record
            The inputs and the N outputs.
        delays : int or array_like of int, shape (N,), default 0
            The delays, in samples: the true ones, or 0 to ignore them.

        Returns
        -------
        ndarray, shape (parameters,)
            The estimate.

        Raises
        ------
        ValueError
            If the input does not excite every parameter.
        """
        times = record.times - np.asarray(delays)
        order = np.argsort(times)[np.sum(times < 0) :]
        known = Record(record.u, record.y[order], times[order], record.at_rest)
        return np.asarray(iterate(known, self.model, EM(), 0, 1.0, tolerance=1e-10).thetas[-1])

    def best_delay_rate(self, simulation: Simulation) -> float:
        """Score the delays that the true θ would choose, which no estimate beats on average.

        Parameters
        ----------
        simulation : Simulation
            A record and its true delays.

        Returns
        -------
        float
            The share of the delays that are right, from 0 to 1.
        """
        settings = (self.max_delay, self.noise_std, self.theta)
        trace = iterate(simulation.record, self.model, EM(), *settings, iterations=0)
        return float(np.mean(trace.delays == simulation.delays))


def record_table(simulation: Simulation) -> pd.DataFrame:
    """A one-input simulation as one table, with `y` and `delay` empty between the outputs."""
    record = simulation.record
    slow = pd.DataFrame({"y": record.y, "delay": simulation.delays}, index=record.times)
    return pd.DataFrame({"u": record.u}).join(slow).rename_axis("time")


def error_table(one: Mapping[str, Fits], many: Mapping[str, Fits], last: int) -> pd.DataFrame:
    """δ up to iteration `last`, by algorithm: on one record, and its quantiles over many.

    A run that stopped sooner keeps its final error.
    """
    k = np.arange(last + 1)
    columns: dict[str, Array] = {}
    for name, fits in one.items():
        curves = [curve.take(k, mode="clip") for curve in fits.curves[:1] + many[name].curves]
        low, median, high = np.quantile(curves[1:], [0.1, 0.5, 0.9], axis=0)
        columns |= {name: curves[0], f"{name}_p10": low, f"{name}_p50": median, f"{name}_p90": high}
    return pd.DataFrame(columns, index=pd.Index(k, name="iteration"))


def draw_errors(axes: Any, table: pd.DataFrame, lines: Mapping[str, Any] = plotting.LINES) -> None:
    """Draw an `error_table` on two axes, with a line style for each algorithm."""
    for name in table.columns[::4]:
        low, high = table[f"{name}_p10"], table[f"{name}_p90"]
        axes[0].plot(table[name], label=name, **lines[name])
        axes[1].plot(table[f"{name}_p50"], label=name, **lines[name])
        plotting.band(axes[1], table.index, low, high, lines[name]["color"])
    plotting.error_axes(axes[0], "One record")
    plotting.error_axes(axes[1], "Many records: median, and 10% to 90%")


def _past(u: Array, lag: int) -> Array:
    return np.concatenate([np.zeros(lag), u[:-lag]])


def exponential(theta: Array, u: Array) -> Array:
    """Example 3: x(s) = exp(b₁ u(s − 1)) u(s − 1) + b₂ u(s − 2)."""
    last = _past(u, 1)
    return np.asarray(np.exp(theta[0] * last) * last + theta[1] * _past(u, 2))


def exponential_jacobian(theta: Array, u: Array) -> Array:
    """Its derivatives, with the factor u² that the printed gradient lacks."""
    last = _past(u, 1)
    return np.column_stack([last**2 * np.exp(theta[0] * last), _past(u, 2)])


#: Example 1 of Chen et al.: six taps, 800 samples, an output at every fourth, delays up to 3.
EXAMPLE1 = Example(FIR(6), (0.2, 0.4, -0.3, 0.2, 0.7, 0.6), length=800, period=4, max_delay=3)
#: Example 2 of Chen et al.: 15 taps, 900 samples, an output at every third, delays up to 2.
EXAMPLE2 = Example(
    FIR(15),
    (*EXAMPLE1.theta, -0.3, 0.2, 0.3, 0.1, 0.3, 0.2, -0.4, 0.5, -0.6),
    length=900,
    period=3,
    max_delay=2,
)
#: Example 3 of Chen et al.: an exponential response with two parameters, 300 samples, an output
#: at every third, delays up to 2.
EXAMPLE3 = Example(
    Nonlinear(exponential, (0.0, 0.0), memory=2, jacobian=exponential_jacobian),
    (0.2, 0.4),
    length=300,
    period=3,
    max_delay=2,
)

TABLE_I = {"EM": 0.885, "EGD": 0.85, "EMD": 0.87}  # delays right, Example 1
TABLE_II = {"EM": 138.32, "EGD": 156.74, "EMD": 102.53}  # seconds for 300 runs, Example 2
TABLE_III = {"EMD": 18.576, "EGD": 27.030}  # seconds for 100 runs, Example 3
