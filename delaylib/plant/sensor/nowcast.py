"""The quantity now: the simulation, corrected by a bank of Kalman filters."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
lazy import pandas as pd

from delaylib.checks import Array
from delaylib.multirate.delays import LogDensities
from delaylib.multirate.grid import refuse_table
from delaylib.multirate.record import Record
from delaylib.plant.diagnostics.findings import Z
from delaylib.plant.diagnostics.held_back import Validation, compared
from delaylib.plant.sensor.bands import through_inputs, through_theta
from delaylib.plant.sensor.signals import last_known
from delaylib.plant.sensor.status import FAULTS, input_faults
from delaylib.plant.tuning import FEWEST_HELD_BACK
lazy from delaylib.plant.display import plots
lazy from delaylib.plant.sensor import bank, kalman

if TYPE_CHECKING:
    from delaylib.plant.sensor.sensor import SoftSensor

OVERDUE = 10  # usual gaps with no result; each as many again add the noise's variance to the band
EXCESS = 1.5  # times the fitted white noise's variance: more than 25 errors show by chance
HUGE = 1e100  # an output beyond it would overflow when squared


@dataclass(frozen=True, eq=False, repr=False)
class Nowcast:
    """A soft sensor's estimate of the quantity at every sample, with its 95% band.

    The bands are ``value ± 1.96 * std`` and ``expected ± 1.96 * spread``, in the output's units.

    Attributes
    ----------
    value, std : ndarray, shape (L,)
        The quantity itself, without white noise, from the outputs logged before each sample.
    status : ndarray of str, shape (L,)
        "ok", or why not to rely on that sample: "input missing", "input stuck", "input out of
        range", "lab disagrees" or "no recent result".
    expected, spread : ndarray, shape (N,)
        The one-step prediction of each output, with its jitter and noise.
    accepted : ndarray of bool, shape (N,)
        Whether each output was used. A wild or stuck one is set aside.
    notes : tuple of str
        The record's own notes, and the counts of what was set aside and of each status.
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

    value: Array
    std: Array
    status: Array
    expected: Array
    spread: Array
    accepted: Array
    notes: tuple[str, ...]
    record: Record
    name: str

    def to_frame(self) -> Any:
        """Give the estimate as a table.

        Returns
        -------
        pandas.DataFrame
            `value`, `std` and `status`, indexed by the record's stamps, or else by sample.
        """
        stamps, names = self.record.stamps, self.record.time_names
        name = names[0] if len(names) == 1 else "time"
        index = (
            pd.RangeIndex(len(self.value), name="sample")
            if stamps is None
            else pd.Index(stamps, name=name)
        )
        return pd.DataFrame({"value": self.value, "std": self.std, "status": self.status}, index)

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
        frame, record = self.to_frame(), self.record
        return plots.drawn(
            lambda ax: plots.nowcast(ax, frame, record.times, record.y, self.name), ax
        )

    def __repr__(self) -> str:
        latest = f"{self.value[-1]:.5g} ± {self.std[-1]:.2g}"
        return f"Nowcast({len(self.value)} samples, {len(self.expected)} outputs, now {latest})"


def nowcast(sensor: SoftSensor, record: Record) -> Nowcast:
    """Run the bank of filters over a record that is already matched with the sensor."""
    signals, lead, y, times = (
        sensor.signals,
        len(sensor.jitter.probabilities),
        record.y,
        record.times,
    )
    refuse_table(len(y), lead)
    faults, ages = input_faults(signals, record.u.reshape(len(record.u), -1).T)
    u, ages = (
        _padded(sensor, record),
        np.pad(ages, ((0, 0), (lead, 0)), constant_values=not record.at_rest),
    )
    bias, unknown = through_inputs(sensor, u, ages, record.at_rest)
    errors, rest = through_theta(sensor, u)
    filters, seen = bank.assemble(sensor, u, [bias, *errors], unknown)
    found = kalman.run(filters, seen, y.clip(-HUGE, HUGE), times + lead, record.censored)

    # At each sample: the number of outputs before it, and the usual gaps since the last accepted.
    before = np.searchsorted(times, samples := np.arange(len(record.u)))
    latest = np.maximum.accumulate(np.append(0, times * found.accepted))[before]
    overdue = ((samples - latest) / signals.usual.gap / OVERDUE - 1).clip(0)
    disagree = (found.surprise > kalman.DISAGREES) | ~found.accepted
    if sensor.noise.outliers:  # a plant that has outliers needs two in a row
        disagree[1:] &= disagree[:-1].copy()
    # Such a result may be right, so the band reaches towards it, up to the range of the outputs.
    widening = (
        np.append(0, disagree * np.minimum(abs(y - found.expected), signals.usual.width) / Z) ** 2
    )
    # Errors beyond the fitted white noise are the model's, and so belong in the quantity's band.
    excess = (found.scale * found.noise - EXCESS * filters.noise[0]).clip(0)
    variance = found.scale[before] * found.variance[lead:] + (widening + excess)[before] + rest
    variance += (
        unknown[lead:] + (sensor.uncertainty.timing * np.diff(seen.simulated)[lead - 1 :]) ** 2
    )
    variance += np.minimum(overdue * sensor.noise_std**2, (signals.usual.width / 2) ** 2)

    acting = [bool(one.model) for one in sensor.transfers] or slice(None)
    reasons = dict(zip(FAULTS, np.asarray(faults[:, acting].any(axis=1)), strict=True))
    reasons |= {
        "lab disagrees": np.append(False, disagree)[before],
        "no recent result": overdue > 0,
    }
    codes = np.select(list(reasons.values()), range(1, len(reasons) + 1))
    counts = zip(reasons, np.bincount(codes, minlength=len(reasons) + 1)[1:], strict=True)
    notes = [
        f"{n:,} of {len(codes):,} samples have the status '{name}'." for name, n in counts if n
    ]
    if aside := np.sum(~found.accepted):
        notes.insert(
            0,
            f"{aside:,} of {len(y):,} outputs set aside, as far from the estimate or stuck.",
        )
    return Nowcast(
        value=found.value[lead:],
        std=np.sqrt(variance),
        status=np.array(["ok", *reasons], dtype=object)[codes],
        expected=found.expected,
        spread=np.sqrt(found.spread**2 + widening[:-1]),
        accepted=found.accepted,
        notes=(*record.notes, *notes),
        record=record,
        name=signals.output_name,
    )


def _padded(sensor: SoftSensor, record: Record) -> Array:
    """(inputs, samples), held across their gaps, after one more sample for each delay."""
    lead = (0, 0), (len(sensor.jitter.probabilities), 0)
    return np.pad(sensor.signals.held(record.u), lead, "constant" if record.at_rest else "edge")


def validation(sensor: SoftSensor, record: Record) -> Validation:
    """Simulate the outputs whose inputs are known, unless the nowcast would set them aside."""
    u, y, lead = _padded(sensor, record), record.y, len(sensor.jitter.probabilities)
    rows = record.times + lead - np.arange(lead)[:, None]
    gaps = np.pad(np.isnan(record.u).reshape(len(record.u), -1).T, ((0, 0), (lead, 0)))
    ages = np.arange(u.shape[1]) - np.array([last_known(row) for row in gaps])
    ages[:, :lead] = not record.at_rest
    bias, variance = through_inputs(sensor, u, ages, record.at_rest)
    known = (bias**2 + variance)[rows].max(axis=0, initial=0) < (sensor.noise_std / 2) ** 2
    kept = np.flatnonzero(known & nowcast(sensor, record).accepted)
    if len(kept) < FEWEST_HELD_BACK or not np.ptp(y[kept]):
        raise ValueError(
            f"only {len(kept)} of {len(y)} outputs are no outlier and have a known input "
            f"history; validating needs {FEWEST_HELD_BACK} that differ"
        )
    x = sensor._respond(sensor.theta, u)[rows[:, kept]] + sensor.offset
    sides, z = record.censored[kept], (y[kept] - x) / sensor.noise_std
    fresh = np.where(sides, scipy.special.log_ndtr(-sides * z), -(z**2) / 2)
    densities = LogDensities(fresh, kept == kept[0])
    posterior = sensor.jitter.infer(densities).delays
    return compared(
        kept, y[kept], x, sensor.delay_probabilities[:lead], posterior, sensor.noise_std, sides
    )
