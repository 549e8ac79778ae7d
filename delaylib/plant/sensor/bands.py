"""How far a simulation may be off: through θ, and through inputs that are not known."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.multirate.per_input import transfers
from delaylib.plant.sensor.signals import last_known

if TYPE_CHECKING:
    from delaylib.plant.sensor.sensor import SoftSensor

DIRECTIONS = 8  # of θ's uncertainty are followed sample by sample; the rest count by their mean
NUDGE = 1e-4  # in standard errors
FORGETS = 8  # time constants


def _memory(plant: SoftSensor) -> int:
    """The samples after which an input has no more effect."""
    slowest = max((one.slowest for one in plant.transfers), default=0)
    return plant.model.reach + 2 + min(math.ceil(FORGETS * slowest), 10**6)


def _pulses(plant: SoftSensor, theta: Array) -> Array:
    """(inputs, lags): the response to a unit pulse."""
    pulse = np.eye(1, _memory(plant) + 1, 1)[0]
    found = transfers(plant.model, theta, len(plant.transfers))
    return np.array([one.through(pulse)[1:] for one in found])


def through_theta(plant: SoftSensor, u: Array) -> tuple[Iterator[Array], float]:
    """Independent errors in x that θ's uncertainty allows, and the variance of all the others."""
    covariance, signals = plant.uncertainty.covariance, plant.signals
    scale = np.sqrt(covariance.diagonal()) + 1e-300
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    root, rest = (scale[:, None] * vectors * np.sqrt(values.clip(0)))[:, values > 1e-14].T, 0.0
    if plant.transfers:
        u = u - signals.levels[:, None]
    if plant.transfers and len(root) > DIRECTIONS:
        # Rank the directions by their effect under inputs like those of the fit.
        pulses = _pulses(plant, plant.theta)
        moves = (
            np.array([_pulses(plant, plant.theta + NUDGE * d[:-1]) - pulses for d in root]) / NUDGE
        )
        gram = np.outer(root[:, -1], root[:, -1])
        for k, (a, spread) in enumerate(zip(signals.memories, signals.spreads, strict=True)):
            onward = scipy.signal.lfilter([1], [1, -a], moves[:, k]) @ moves[:, k].T
            gram += spread**2 * (onward + onward.T - moves[:, k] @ moves[:, k].T)
        values, vectors = np.linalg.eigh(gram)
        root, rest = vectors[:, -DIRECTIONS:].T @ root, float(values[:-DIRECTIONS].sum())
    x = plant._respond(plant.theta, u)
    return (
        (plant._respond(plant.theta + NUDGE * d[:-1], u) - x) / NUDGE + d[-1] for d in root
    ), max(rest, 0)


def through_history(plant: SoftSensor, u: Array, missing: Array, start: int) -> Array:
    """The variance of x that comes from holding an input over its gaps, and before `start`.

    An unknown input is taken to wander back to its level, as fast as it did in the fit.
    """
    signals, length, memory = plant.signals, u.shape[1], _memory(plant)
    variance = np.zeros(length)
    if not plant.transfers:  # all that is known of a nonlinear model is how far it looks back
        unknown = missing.any(axis=0) | (np.arange(length) < start)
        reached = scipy.signal.oaconvolve(1.0 * unknown, np.ones(plant.model.reach + 1))[:length]
        return np.asarray((reached > 0.5) * (signals.usual.width / 2) ** 2)
    for k, pulse in enumerate(_pulses(plant, plant.theta)):
        end = length if missing[k].any() else min(length, start + memory)
        age = np.arange(end) - last_known(missing[k, :end])
        age[:start] = np.arange(start, 0, -1)
        age = np.append(start + np.arange(memory, 0, -1) if start else np.zeros(memory), age)
        a, held = signals.memories[k], np.pad(u[k, :end], (memory, 0), "edge")
        kept = np.power(a, age, where=age > 0, out=np.ones(len(age)))
        spread = signals.spreads[k] * np.sqrt(1 - kept**2)
        pairs = (
            ((signals.levels[k] - held) * (1 - kept), pulse),
            (spread, abs(pulse)),
            (spread**2, pulse**2),
        )
        bias, alike, apart = (scipy.signal.oaconvolve(*pair)[memory:][:end] for pair in pairs)
        variance[:end] += bias**2 + np.minimum(alike**2, apart.clip(0) * (1 + a) / (1 - a))
    return variance
