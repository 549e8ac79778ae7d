"""Which inputs of a record cannot be believed, judged by the fit and by the past alone."""

import numpy as np

from delaylib.checks import Array
from delaylib.plant.sensor.signals import Signals, last_known

# Spreads from its level in the fit at which an input is out of range. By Chebyshev's inequality,
# under 3% of a sound input's samples are.
FAR = 6.0
STUCK_CHANCE = 1e-8  # a run of equal values that is less probable than this is a stuck meter
STUCK_SAMPLES = 10  # and it is at least this long
FAULTS = ("input missing", "input stuck", "input out of range")


def input_faults(signals: Signals, u: Array) -> tuple[Array, Array]:
    """For u (inputs, samples): where each of `FAULTS` holds, and the age of the last good value."""
    samples, missing = np.arange(u.shape[1]), np.isnan(u)
    repeated = np.diff(u, prepend=np.nan) == 0
    began, gone = (np.array([last_known(row) for row in one]) for one in (repeated, missing))
    # How often an input repeats itself: in the fit, or in this record before the present run.
    before = np.take_along_axis(repeated.cumsum(axis=1), began, axis=1) / (began + 1)
    chance = np.maximum(before, signals.repeats[:, None])
    stuck = samples - began >= STUCK_SAMPLES
    stuck[stuck] = chance[stuck] ** (samples - began)[stuck] < STUCK_CHANCE
    far = np.abs(u - signals.levels[:, None]) > FAR * signals.spreads[:, None]
    never = missing & (gone == 0) & missing[:, :1]
    ages = np.select([far | never, stuck], [np.inf, samples - began], samples - gone)
    return np.array([missing, stuck, far]), ages
