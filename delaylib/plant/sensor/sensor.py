"""All of a fit that needs no data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array
from delaylib.multirate.delays import DelayDistribution
from delaylib.multirate.models import Model, respond
from delaylib.multirate.noise import Noise
from delaylib.multirate.per_input import Transfer, transfers
from delaylib.multirate.record import Record
from delaylib.plant.diagnostics.advice import Advice
from delaylib.plant.diagnostics.held_back import Validation
from delaylib.plant.diagnostics.intervals import Uncertainty
from delaylib.plant.display.summary import summarise_sensor
from delaylib.plant.display.table import answer
from delaylib.plant.sensor import export, store
from delaylib.plant.sensor.nowcast import Nowcast, nowcast, validation
from delaylib.plant.sensor.signals import Signals


@dataclass(frozen=True, eq=False, repr=False)
class SoftSensor:
    """A fitted model that needs no data: what `load` returns, and the base of `Fit`.

    A `Record` or a DataFrame is matched to it by the names of the inputs, and an array by position.

    Attributes
    ----------
    model : FIR, OutputError, PerInput or Nonlinear
        The form of the response, with any constant part of the delay in its dead time.
    theta : ndarray, shape (parameters,)
        The model's parameters, input by input.
    offset : float
        What is added to the response, in the output's units.
    delay_probabilities : ndarray, shape (delays,)
        Entry j is the probability that an output is j samples late.
    jitter, noise, signals, uncertainty : object
        The two distributions, the description of the data, and the standard errors, as they are
        saved. Read them through the properties below.
    findings : dict of str
        The checks that the fit failed: for each one's name, what it found and what to do.

    Examples
    --------
    >>> import delaylib as dl
    >>> model = dl.OutputError(1, 1, dead_time=2)
    >>> sensor = dl.fit(dl.simulate(model, [0.4, -0.8], 900, period=3).record, model, 0)
    >>> sensor.gains.round(0), sensor.dead_times
    (array([2.]), array([2]))
    >>> sensor.nowcast(dl.simulate(model, [0.4, -0.8], 60, period=3, seed=1).record).value.shape
    (60,)
    """

    model: Model
    theta: Array
    offset: float
    delay_probabilities: Array
    jitter: DelayDistribution
    noise: Noise
    signals: Signals
    uncertainty: Uncertainty
    findings: dict[str, str]

    @property
    def noise_std(self) -> float:
        """The noise's standard deviation, in the output's units. It runs low with few outputs."""
        return self.noise.std

    @property
    def noise_correlation(self) -> float:
        """The noise's AR(1) coefficient, between outputs that are the median gap apart."""
        return self.noise.correlation or 0.0

    @property
    def noise_law(self) -> str:
        """The distribution of the noise, as `fit`'s argument `noise` names it."""
        return self.noise.name

    @property
    def delay_law(self) -> str:
        """The distribution of the delays, as `fit`'s argument `delays` names it; or "none"."""
        return self.jitter.name if len(self.jitter.probabilities) > 1 else "none"

    @property
    def covariance(self) -> Array:
        """The covariance of θ, (parameters, parameters), widened for any finding."""
        return self.uncertainty.covariance[:-1, :-1]

    @property
    def stderr(self) -> Array:
        """The standard error of each entry of θ, within the structure that was chosen."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def _small(self) -> bool:
        """Whether standard errors are cheap enough to show unasked."""
        return True

    @property
    def _advice(self) -> Advice | None:
        return None

    @cached_property
    def transfers(self) -> list[Transfer]:
        """Each input's transfer function; an empty list for a nonlinear model."""
        return transfers(self.model, self.theta, len(self.signals.input_names))

    def _linear(self) -> list[Transfer]:
        if not self.transfers:
            raise ValueError(
                "a nonlinear model has no transfer function; use predict to simulate it"
            )
        return self.transfers

    @property
    def gains(self) -> Array:
        """The final change in the output after a unit step in each input, (inputs,).

        This and the next three raise `ValueError` for a nonlinear model.
        """
        return np.array([one.gain for one in self._linear()])

    @property
    def gain_stderr(self) -> Array:
        """The standard error of each gain, (inputs,), which also allows for the choice of model.

        For an input with no effect, it says how large an effect could be hiding.
        """
        self._linear()
        return self.uncertainty.gain_stderr

    @property
    def dead_times(self) -> Array:
        """The first lag at which each input acts, in samples; NaN for one with no effect."""
        return np.array([one.dead_time if one.model else np.nan for one in self._linear()])

    @property
    def time_constants(self) -> Array:
        """In samples: that of each input's slowest pole or, for taps, their mean lag by size."""
        return np.array([one.time_constant if one.model else np.nan for one in self._linear()])

    def predict(self, u: ArrayLike | Record) -> Array:
        """Simulate the output from the inputs alone, as if they had always stood at `u[0]`.

        Parameters
        ----------
        u : array_like of shape (L,) or (L, inputs), Record or DataFrame
            The inputs. In a `Record` or a DataFrame, each is held across its gaps.

        Returns
        -------
        ndarray, shape (L,)
            The output at every sample, with the offset and dead times, without jitter or noise.

        Raises
        ------
        ValueError
            If the inputs, their units or the sample time differ from the model's.
        """
        return self._respond(self.theta, self.signals.held(self.signals.rows(u))) + self.offset

    def _respond(self, theta: Array, u: Array) -> Array:
        """x for any θ, without the offset. u is (inputs, samples)."""
        if not self.transfers:
            u = u[0] if self.signals.flat else u.T
            return respond(self.model, theta, u, u[0])
        pairs = zip(transfers(self.model, theta, len(u)), u, strict=True)
        return np.asarray(
            sum(one.through(row) + one.gain * row[0] for one, row in pairs if one.model)
        )

    def nowcast(self, record: Any) -> Nowcast:
        """Estimate the quantity at every sample, from the inputs and the outputs logged before it.

        Parameters
        ----------
        record : Record, DataFrame or array_like
            The inputs, which may have gaps, and any outputs.

        Returns
        -------
        Nowcast

        Raises
        ------
        ValueError
            If the inputs, their units or the sample time differ from the model's.
        """
        return nowcast(self, self.signals.matched(record))

    def validate(self, record: Any) -> Validation:
        """Simulate another record from its inputs alone, and compare with its outputs.

        Parameters
        ----------
        record : Record or DataFrame
            Inputs and outputs of the same plant.

        Returns
        -------
        Validation

        Raises
        ------
        ValueError
            If the record does not match the model, or has fewer than five usable outputs.
        """
        return validation(self, self.signals.matched(record))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, for `load`. A failed save leaves an earlier file whole.

        Parameters
        ----------
        path : str or path-like
            The file to write. It holds no records and no code.

        Raises
        ------
        ValueError
            If the model has more than 2,000 parameters.
        """
        store.save(self, Path(path).expanduser())

    def summary(self) -> str:
        """Describe the model in plain words, beginning with any check that its fit failed.

        Returns
        -------
        str
            Lines of at most 100 characters, with times in the units of the fitted record.
        """
        return summarise_sensor(self)

    def to_scipy(self) -> Any:
        """Export a linear model, with its dead times and sample time, without offset or jitter.

        Returns
        -------
        scipy.signal.dlti
            A transfer function for one input, and a state-space model for several.

        Raises
        ------
        ValueError
            If the model is nonlinear.
        """
        return export.to_scipy(self._linear(), self.signals.sample_time)

    def to_control(self) -> Any:
        """Export the system of `to_scipy` to python-control, with the signals' names.

        Returns
        -------
        control.TransferFunction or control.StateSpace

        Raises
        ------
        ValueError
            If the model is nonlinear.
        ImportError
            If python-control is not installed.
        """
        return export.to_control(
            self.to_scipy(), self.signals.input_names, self.signals.output_name
        )

    def _repr_html_(self) -> str:
        return answer(self)

    def __repr__(self) -> str:
        theta = np.array2string(self.theta, precision=4, threshold=20)
        return (
            f"{type(self).__name__}({self.model}, theta={theta}, offset={self.offset:.4g}, "
            f"noise_std={self.noise_std:.4g}, delays={self.delay_law!r}, noise={self.noise_law!r})"
        )


def load(
    path: str | PathLike[str],
    function: Callable[[Array, Array], Array] | None = None,
    jacobian: Callable[[Array, Array], Array] | None = None,
) -> SoftSensor:
    """Read a model that `SoftSensor.save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
        The JSON file.
    function, jacobian : callable, optional
        Those of a `Nonlinear` model, again, since the file holds no code.

    Returns
    -------
    SoftSensor
        With the same numbers as the fit.

    Raises
    ------
    ValueError
        If the file is missing, damaged, of a newer version or over 200 MB; or if `function` is
        left out for a nonlinear model, or given for a linear one.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import delaylib as dl
    >>> fit = dl.fit(dl.EXAMPLE1.simulate(0).record, dl.FIR(6), max_delay=3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(pathlib.Path(folder, "model.json"))
    ...     sensor = dl.load(pathlib.Path(folder, "model.json"))
    >>> sensor.model, bool((sensor.theta == fit.theta).all())
    (FIR(order=6, dead_time=1), True)
    """
    return SoftSensor(**store.read(Path(path).expanduser(), function=function, jacobian=jacobian))
