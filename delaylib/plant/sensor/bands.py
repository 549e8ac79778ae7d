"""How far a simulation may be off: through θ, and through inputs that are not known."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.multirate.output_error import settle
from delaylib.multirate.per_input import transfers

if TYPE_CHECKING:
    from delaylib.plant.sensor.sensor import SoftSensor

DIRECTIONS = 8  # of θ's uncertainty are followed sample by sample; the rest count by their mean
NUDGE = 1e-4  # in standard errors
FORGETS = 8  # time constants


def _lag_length(sensor: SoftSensor) -> int:
    """The samples after which an input has no more effect."""
    slowest = max((one.slowest for one in sensor.transfers), default=0)
    return sensor.model.reach + 2 + min(math.ceil(FORGETS * slowest), 10**6)


def _pulses(sensor: SoftSensor, theta: Array) -> Array:
    """(inputs, lags): the response to a unit pulse."""
    pulse = np.eye(1, _lag_length(sensor) + 1, 1)[0]
    found = transfers(sensor.model, theta, len(sensor.transfers))
    return np.array([one.through(pulse)[1:] for one in found])


def through_theta(sensor: SoftSensor, u: Array) -> tuple[Iterator[Array], float]:
    """Independent errors in x that θ's uncertainty allows, and the variance of all the others."""
    covariance, signals = sensor.uncertainty.covariance, sensor.signals
    scale = np.sqrt(covariance.diagonal()) + 1e-300
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    root, rest = (scale[:, None] * vectors * np.sqrt(values.clip(0)))[:, values > 1e-14].T, 0.0
    if sensor.transfers:
        u = u - signals.levels[:, None]
    if sensor.transfers and len(root) > DIRECTIONS:
        # Rank the directions by their effect under inputs like those of the fit.
        pulses = _pulses(sensor, sensor.theta)
        moves = (
            np.array([_pulses(sensor, sensor.theta + NUDGE * d[:-1]) - pulses for d in root])
            / NUDGE
        )
        gram = np.outer(root[:, -1], root[:, -1])
        for k, (a, spread) in enumerate(zip(signals.memories, signals.spreads, strict=True)):
            onward = (
                np.array([settle(np.array([1, -a]), d, 0.0) for d in moves[:, k]]) @ moves[:, k].T
            )
            gram += spread**2 * (onward + onward.T - moves[:, k] @ moves[:, k].T)
        values, vectors = np.linalg.eigh(gram)
        root, rest = vectors[:, -DIRECTIONS:].T @ root, float(values[:-DIRECTIONS].sum())
    x = sensor._respond(sensor.theta, u)
    return (
        (sensor._respond(sensor.theta + NUDGE * d[:-1], u) - x) / NUDGE + d[-1] for d in root
    ), max(rest, 0)


def through_inputs(sensor: SoftSensor, u: Array, ages: Array, at_rest: bool) -> tuple[Array, Array]:
    """The bias and the variance of x that come from inputs which are `ages` samples old.

    An unknown input is taken to wander back to its level, as fast as it did in the fit. So is one
    before the record, unless that is at rest.
    """
    signals, length, memory = sensor.signals, u.shape[1], _lag_length(sensor)
    before = np.arange(memory, 0, -1) * (not at_rest)
    bias, variance = np.zeros((2, length))
    if not sensor.transfers:  # all that is known of a nonlinear model is how far it looks back
        unknown = 1.0 * np.append(before, ages.max(axis=0)).astype(bool)
        reached = _convolved(unknown, np.ones(sensor.model.reach + 1), length)
        return bias, (reached > 0.5) * (signals.usual.width / 2) ** 2
    for k, pulse in enumerate(_pulses(sensor, sensor.theta)):
        end = length if ages[k].any() else min(length, memory)
        age, a = np.append(before, ages[k, :end]), signals.memories[k]
        kept = np.power(a, age, where=age > 0, out=np.ones(len(age)))
        spread = signals.spreads[k] * np.sqrt(1 - kept**2)
        held = np.pad(u[k, :end], (memory, 0), "edge")
        bias[:end] += _convolved((signals.levels[k] - held) * (1 - kept), pulse, end)
        # Its errors add up as if they were all alike, or as an AR(1) process's do if that is less.
        alike, apart = _convolved(spread, abs(pulse), end), _convolved(spread**2, pulse**2, end)
        variance[:end] += np.minimum(alike**2, apart.clip(0) * (1 + a) / (1 - a))
    return bias, variance


def _convolved(signal: Array, pulse: Array, last: int) -> Array:
    """The last samples of the convolution, by FFTs, since `scipy.signal` is slow to import."""
    size = scipy.fft.next_fast_len(last + len(pulse), real=True)
    spectrum = scipy.fft.rfft(signal[-last - len(pulse) :], size) * scipy.fft.rfft(pulse, size)
    return np.asarray(scipy.fft.irfft(spectrum, size)[len(pulse) : len(pulse) + last])
