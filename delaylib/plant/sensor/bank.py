"""The bank of Kalman filters that corrects a fitted model: their regressors and their priors."""

import math
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.output_error import settle
from delaylib.plant.sensor.kalman import Bank, Regressors
from delaylib.plant.sensor.status import FAR

if TYPE_CHECKING:
    from delaylib.plant.sensor.sensor import SoftSensor

# Prior variances are in units of the white noise's, and times in usual gaps between outputs.
LEVEL = 30.0
# Of the gains, the linear terms and the curved terms; and whether the fitted model is kept.
TERMS = (
    (0, 0, 0, True),
    (3, 0, 0, True),
    (3, 3, 0, True),
    (10, 100, 0, False),
    (3, 10, 10, True),
    (30, 100, 100, False),
)
# The variance and the time constant of the drift.
DRIFTS = ((0.3, 3), (10, 10))
LIFETIMES = (300, 10_000)  # the time constant of the level and of those terms
SMOOTHING = (0.5, 3)  # the time constants with which each input is smoothed
WAVES = 24  # pairs of random Fourier features, which approximate a Gaussian kernel
FREQUENCIES = 0.3, 1.5  # their range, in radians for each spread of the inputs
WHITE = 0.01  # the share of a drift's innovations that the first filter takes to be white
CHANCE = 1e-4  # a run of wild results that is less probable than this is a change of the plant
FEWEST = 3  # results in such a run, since one slip of the hand is often made twice


def _smoothed(sensor: SoftSensor, u: Array) -> list[Array]:
    """Every input, raw and smoothed, in spreads about its level in the fit."""
    signals, columns = sensor.signals, []
    poles = [0.0, *np.exp(-1 / (np.array(SMOOTHING) * max(signals.usual.gap, 2)))]
    for row, level, spread, a in zip(
        u, signals.levels, signals.spreads, signals.memories, strict=True
    ):
        z = ((row - level) / (spread or 1)).clip(-FAR, FAR)
        for pole in poles:
            # Its start and its variance are those that an AR(1) input would give.
            start = z[0] * (1 - pole) / (1 - pole * a)
            variance = (1 + pole * a) / (1 - pole * a) / (1 - pole**2)
            columns.append(settle(np.array([1, -pole]), z, start) / math.sqrt(variance))
    return columns


def assemble(
    sensor: SoftSensor, u: Array, errors: list[Array], unknown: Array
) -> tuple[Bank, Regressors]:
    """For inputs u (inputs, samples). The simulation may be off by any N(0, 1) sum of `errors`."""
    signals, usual, rng = sensor.signals, sensor.signals.usual, np.random.default_rng(0)
    simulated = sensor._respond(sensor.theta, u) + sensor.offset
    centred, spread = simulated - usual.middle, usual.width / 2
    pairs = zip(sensor.transfers, u, signals.levels, strict=False)
    parts = [one.through(row) + one.gain * (row[0] - at) for one, row, at in pairs if one.model]
    inputs, response = _smoothed(sensor, u), (centred / spread).clip(-FAR, FAR)
    linear = [*(one / math.sqrt(len(inputs)) for one in inputs), response]
    squares = [(one**2 - 1) / math.sqrt(len(u)) for one in inputs[:: 1 + len(SMOOTHING)]]
    ones = np.broadcast_to(1.0, len(simulated))
    groups = {
        "drift": [ones] * (1 + len(DRIFTS)),
        "model": [centred],
        "fitted": errors,
        "level": [ones],
        "gains": [part / spread for part in parts or [centred]],
        "linear": linear,
    }
    start = sum(map(len, groups.values())) - len(linear)
    # A gain that depends on the operating point shows as a product with the response.
    groups["curved"] = [one / 2 for one in (*squares, *(response * one for one in linear))]
    columns = np.column_stack([column for group in groups.values() for column in group])
    frequencies = rng.normal(size=(WAVES, len(linear))) * np.geomspace(*FREQUENCIES, WAVES)[:, None]
    names = np.repeat([*groups, "curved"], [*map(len, groups.values()), 2 * WAVES])
    return _bank(sensor, names), Regressors(simulated, unknown, columns, start, frequencies)


def _bank(sensor: SoftSensor, names: Array) -> Bank:
    """The first filter is the fitted model as it stands. The others may move away from it."""
    correlation, gap, slots = sensor.noise_correlation, sensor.signals.usual.gap, 1 + len(DRIFTS)
    designs = [((0, 0, 0, True), 0, math.inf), *product(TERMS, range(1, slots), LIFETIMES)]
    drifts = [
        bool(correlation) / (WHITE * (1 - correlation**2)),
        *(variance for variance, _ in DRIFTS),
    ]
    priors, rates, means = np.zeros((3, len(designs), len(names)))
    noise = np.array([sensor.noise_std**2 / (1 + drifts[drift]) for _, drift, _ in designs])
    for f, ((gains, linear, curved, kept), drift, lifetime) in enumerate(designs):
        changing = {"level": LEVEL * bool(f), "gains": gains, "linear": linear, "curved": curved}
        for name, variance in changing.items():
            priors[f, names == name], rates[f, names == name] = variance, 1 / lifetime
        priors[f, drift], priors[f, names == "fitted"] = drifts[drift], kept / noise[f]
        means[f, names == "model"] = kept - 1
    rates[:, :slots] = -math.log(correlation or 1), *(1 / time for _, time in DRIFTS)
    confirmed = max(FEWEST, math.ceil(math.log(CHANCE, sensor.noise.outliers or CHANCE)))
    delays = sensor.jitter.probabilities, sensor.jitter.transition
    return Bank(priors, rates / gap, means, noise, slots, *delays, gap, confirmed)
