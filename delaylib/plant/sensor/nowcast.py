"""The quantity now: the simulation, corrected by the outputs that have been logged so far."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.delays import so_far
from delaylib.multirate.grid import Grid, refuse_table
from delaylib.multirate.record import Record
from delaylib.plant.diagnostics.held_back import Validation, compared
from delaylib.plant.sensor.bands import through_history, through_theta
from delaylib.plant.tuning import FEWEST_HELD_BACK as FEWEST

if TYPE_CHECKING:
    from delaylib.plant.sensor.sensor import SoftSensor

UNFORESEEN = 1e-12  # the chance of a glitch if the fit met none: one 7.5 σ out is set aside
SURPRISE = 4.0  # in σ; two such residuals in a row that agree are a new level, not glitches


@dataclass(frozen=True, eq=False, repr=False)
class Nowcast:
    """A soft sensor's estimate of the quantity at every sample, with its 95% band.

    The bands are ``value ± 1.96 * std`` and ``expected ± 1.96 * spread``, in the output's units.

    Attributes
    ----------
    value, std : ndarray, shape (L,)
        The quantity itself, without white noise, from the outputs logged before each sample.
    expected, spread : ndarray, shape (N,)
        The one-step prediction of each output, with its jitter and noise.
    record : Record
        The data, with the inputs in the model's order.
    name : str
        The output's name.

    Examples
    --------
    >>> import delaylib as dl
    >>> sensor = dl.fit(dl.EXAMPLE1.simulate(0).record, dl.FIR(6), max_delay=3)
    >>> now = sensor.nowcast(dl.EXAMPLE1.simulate(1).record)
    >>> now.value.shape, now.expected.shape
    ((800,), (200,))
    """

    value: Array  # (L,): the quantity itself, from the outputs logged before each sample
    std: Array
    expected: Array  # (N,): each output as foreseen just before it came, with jitter and noise
    spread: Array
    record: Record
    name: str

    def to_frame(self) -> Any:
        """Give the estimate as a table.

        Returns
        -------
        pandas.DataFrame
            `value` and `std`, indexed by the record's stamps, or else by sample.
        """
        import pandas as pd

        stamps, names = self.record.stamps, self.record.time_names
        name = names[0] if len(names) == 1 else "time"
        index = (
            pd.RangeIndex(len(self.value), name="sample")
            if stamps is None
            else pd.Index(stamps, name=name)
        )
        return pd.DataFrame({"value": self.value, "std": self.std}, index)

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimate with its 95% band, and the outputs where they were logged.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, a new pyplot figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from delaylib.plant.display import plots

        frame, record = self.to_frame(), self.record
        return plots.drawn(
            lambda ax: plots.nowcast(ax, frame, record.times, record.y, self.name), ax
        )

    def __repr__(self) -> str:
        latest = f"{self.value[-1]:.5g} ± {self.std[-1]:.2g}"
        return f"Nowcast({len(self.value)} samples, {len(self.expected)} outputs, now {latest})"


class Filter:
    """A plant on one record. Arrays on the fast grid begin `lead` samples before it."""

    def __init__(self, plant: SoftSensor, record: Record) -> None:
        self.plant, self.record, self.lead = plant, record, len(plant.jitter.probabilities)
        refuse_table(len(record.y), self.lead)
        self.u = np.pad(
            plant.signals.held(record.u),
            ((0, 0), (self.lead, 0)),
            "constant" if record.at_rest else "edge",
        )
        missing = np.pad(np.isnan(record.u).reshape(len(record.u), -1).T, ((0, 0), (self.lead, 0)))
        self.x = plant._respond(plant.theta, self.u) + plant.offset
        self.history = through_history(plant, self.u, missing, 0 if record.at_rest else self.lead)
        self.times = record.times + self.lead
        self.index = self.times - np.arange(self.lead)[:, None]
        self.residuals = record.y - self.x[self.index]

    @cached_property
    def belief(self) -> tuple[Array, Array]:
        """(delays, outputs): each delay's chance so far, alone and with the output being good."""
        plant, y, count = self.plant, self.record.y, len(self.times)
        if not count:
            return self.residuals, self.residuals
        noise, every = plant.noise, np.ones(count, dtype=bool)
        first, usual = np.arange(count) == 0, plant.signals.usual
        grid = Grid(self.u, np.arange(len(self.x)), self.index, y, every, first, usual)
        # An output whose inputs are not all known has a right to be further off.
        scaled = self.residuals / np.sqrt(1 + self.history[self.index].max(axis=0) / noise.std**2)
        evidence = replace(noise, outliers=noise.outliers or UNFORESEEN).log_densities(grid, scaled)
        off = plant.jitter.probabilities @ scaled
        agree = (np.abs(np.diff(off, prepend=0)) < np.abs(off) / 2) & (np.diff(y, prepend=0) != 0)
        assert evidence.outlier is not None
        evidence.outlier[agree & (np.abs(scaled).min(axis=0) > SURPRISE * noise.std)] = -np.inf
        return so_far(plant.jitter, evidence)

    def _kept(self, gaps: Array) -> Array:
        """The share of the noise that lasts so many samples."""
        return np.asarray(
            np.exp(np.log(self.plant.noise_correlation) / self.plant.signals.usual.gap * gaps)
        )

    def _carry(self, own: Array, power: int = 1) -> Array:
        """What each good output shows, or else what is left of the last one's; 0 comes first."""
        from delaylib.multirate.chain import carried

        kept = self._kept(np.diff(self.times, prepend=0).clip(1)) ** power
        return np.append(0, carried(own, (1 - self.belief[1].sum(axis=0)).clip(0) * kept))

    def nowcast(self) -> Nowcast:
        plant, (posterior, good), count = self.plant, self.belief, len(self.times)
        ahead = np.column_stack(
            [plant.jitter.probabilities, plant.jitter.transition.T @ posterior]
        )[:, :count]
        expected = np.einsum("ji,ji->i", ahead, x := self.x[self.index])
        unforeseen = np.einsum("ji,ji->i", ahead, (x - expected) ** 2 + self.history[self.index])
        # The samples and then the outputs, each with the number of outputs that came before it.
        moments = np.append(np.arange(len(self.x)), self.times)
        before = np.append(
            np.bincount(self.times + 1, minlength=len(self.x) + 1).cumsum()[:-1], np.arange(count)
        )
        mean, variance = np.append(self.x, expected), np.append(self.history, unforeseen)
        # With a dead time, the next x needs no later input.
        onward = (
            plant._respond(plant.theta, np.pad(self.u, ((0, 0), (0, 1)), "edge")) + plant.offset
        )
        slope = np.diff(onward) if plant.model.dead_time else np.diff(self.x, prepend=self.x[0])
        variance[: len(slope)] += (plant.uncertainty.timing * slope) ** 2
        errors, rest = through_theta(plant, self.u)
        if drifts := bool(plant.noise_correlation and count):
            kept = self._kept((moments - np.append(0, self.times)[before]).clip(1))
            residuals = np.where(good > 1e-90, self.residuals, 0)  # a glitch may be 10³⁰
            shown = self._carry(np.einsum("ji,ji->i", good, residuals))
            # What an unknown input did to an output is booked as drift, and may be none.
            squares = residuals**2 + self.history[self.index] - plant.noise_std**2
            squares = self._carry(np.einsum("ji,ji->i", good, squares), 2)
            mean += kept * shown[before]
            # In a burst, the last residual and the next delay depend on each other.
            tied, later = plant.jitter.transition.T @ (good * residuals)[:, :-1], len(self.x) + 1
            variance[later:] += (
                2 * kept[later:] * np.einsum("ji,ji->i", tied, (x - expected)[:, 1:])
            )
            variance += kept**2 * (squares - shown**2)[before]
        variance[0 if plant.noise_correlation else len(self.x) :] += plant.noise_std**2
        for error in errors:
            table = error[self.index]
            error = np.append(error, np.einsum("ji,ji->i", ahead, table))
            if drifts:  # the correction takes off the error that the last output saw
                error -= kept * self._carry(np.einsum("ji,ji->i", good, table))[before]
            variance += error**2
        std, samples = np.sqrt(variance.clip(0) + rest), slice(self.lead, len(self.x))
        outputs = slice(len(self.x), None)
        return Nowcast(
            mean[samples],
            std[samples],
            mean[outputs],
            std[outputs],
            self.record,
            plant.signals.output_name,
        )

    def validation(self) -> Validation:
        plant, (posterior, good), y = self.plant, self.belief, self.record.y
        known = self.history[self.index].max(axis=0, initial=0) < (plant.noise_std / 2) ** 2
        kept = np.flatnonzero(known & (good.sum(axis=0) >= 0.5))
        if len(kept) < FEWEST or not np.ptp(y[kept]):
            raise ValueError(
                f"only {len(kept)} of {len(y)} outputs are no glitch and have a known input "
                f"history; validating needs {FEWEST} that differ"
            )
        law, x = plant.delay_probabilities[: self.lead], self.x[self.index[:, kept]]
        return compared(kept, y[kept], x, law, posterior[:, kept], plant.noise_std)
