"""All of a fit that needs no data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array
from delaylib.multirate.delays import DelayDistribution
from delaylib.multirate.models import Model, respond
from delaylib.multirate.noise import Noise
from delaylib.multirate.per_input import Transfer, transfers
from delaylib.multirate.record import Record
from delaylib.plant.sensor import export
from delaylib.plant.sensor.signals import Signals


class Doubts(Protocol):
    @property
    def covariance(self) -> Array:
        """Of θ and, last, of the output's level when the inputs stand at theirs."""

    @property
    def gain_stderr(self) -> Array: ...

    @property
    def timing(self) -> float:
        """The standard error of the dead time that all inputs share, in samples."""

    @property
    def findings(self) -> dict[str, str]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Plant:
    model: Model  # with any constant part of the delay in its dead time
    theta: Array
    offset: float
    delay_probabilities: Array  # entry j is P(delay = j)
    jitter: DelayDistribution
    noise: Noise
    signals: Signals
    doubts: Doubts

    @property
    def noise_std(self) -> float:
        return self.noise.std

    @property
    def noise_correlation(self) -> float:
        """Between outputs a typical gap apart."""
        return self.noise.correlation or 0.0

    @property
    def noise_law(self) -> str:
        return self.noise.name

    @property
    def delay_law(self) -> str:
        return self.jitter.name if len(self.jitter.probabilities) > 1 else "none"

    @property
    def covariance(self) -> Array:
        """Of θ, allowing for the unknown delays, the chosen laws and any failed check."""
        return self.doubts.covariance[:-1, :-1]

    @property
    def stderr(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    @property
    def findings(self) -> dict[str, str]:
        """The checks that failed, by name."""
        return self.doubts.findings

    @property
    def small(self) -> bool:
        """Whether standard errors are cheap enough to show unasked."""
        return True

    @cached_property
    def transfers(self) -> list[Transfer]:
        return transfers(self.model, self.theta, len(self.signals.input_names))

    def _linear(self) -> list[Transfer]:
        if not self.transfers:
            raise ValueError(
                "a nonlinear model has no transfer function; use predict to simulate it"
            )
        return self.transfers

    @property
    def gains(self) -> Array:
        """For each input, the final change in the output after a unit step."""
        return np.array([one.gain for one in self._linear()])

    @property
    def gain_stderr(self) -> Array:
        """For an input with no effect, that of the best response that was tried."""
        self._linear()
        return self.doubts.gain_stderr

    @property
    def dead_times(self) -> Array:
        """In samples; NaN for an input with no effect."""
        return np.array([one.dead_time if one.model else np.nan for one in self._linear()])

    @property
    def time_constants(self) -> Array:
        """In samples: of the slowest pole or, for taps, the mean lag of their sizes."""
        return np.array([one.time_constant if one.model else np.nan for one in self._linear()])

    def predict(self, u: ArrayLike | Record) -> Array:
        """x on the fast grid, with offset and dead time, as if the input had always been u[0].

        A DataFrame or a `Record` is matched by name, and an input is held across its gaps.
        """
        return self.simulate(self.theta, self.signals.held(self.signals.matched(u).u)) + self.offset

    def simulate(self, theta: Array, u: Array) -> Array:
        """x for any θ, without the offset. u is (inputs, samples)."""
        if not self.transfers:
            u = u[0] if self.signals.flat else u.T
            return respond(self.model, theta, u, u[0])
        pairs = zip(transfers(self.model, theta, len(u)), u, strict=True)
        return np.asarray(
            sum(one.through(row) + one.gain * row[0] for one, row in pairs if one.model)
        )

    def to_scipy(self) -> Any:
        """A `scipy.signal.dlti`, with dead times and sample time, without the offset."""
        return export.to_scipy(self._linear(), self.signals.sample_time)

    def to_control(self) -> Any:
        """The same system for python-control, with the signals' names."""
        return export.to_control(
            self.to_scipy(), self.signals.input_names, self.signals.output_name
        )
