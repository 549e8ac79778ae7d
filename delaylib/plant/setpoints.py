"""Inside a control loop, keep only the part of each input that the set points explain."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from delaylib.checks import Array, finite
from delaylib.multirate.models import Model, respond
from delaylib.multirate.operators import lagged
from delaylib.multirate.record import Record
from delaylib.plant import tuning
from delaylib.plant.regression.kernel import kernel_basis


def explained(records: tuple[Record, ...], setpoints: Sequence[ArrayLike]) -> tuple[Record, ...]:
    """The first of two stages: least squares of each input on the set points' past."""
    if len(setpoints) != len(records):
        raise ValueError(f"setpoints has {len(setpoints)} entries; give one for each record")
    lags = max(2, min(tuning.MAX_LAG, int(tuning.DELAY_SHARE * max(len(one.u) for one in records))))
    padded = [_padded(r, record, lags) for r, record in zip(setpoints, records, strict=True)]
    if len({r.shape[1] for r in padded}) > 1:
        raise ValueError("the setpoints differ in their columns; give the same for each record")
    level, scale = np.concatenate(padded).mean(axis=0), np.concatenate(padded).std(axis=0)
    if (scale <= tuning.ROUNDING * np.abs(level)).any():
        raise ValueError(
            "a set point is constant, so it cannot tell the plant from its controller; use a "
            "record in which it moves"
        )
    r = (np.concatenate(padded) - level) / scale
    inputs = [record.u.reshape(len(record.u), -1) for record in records]
    u = np.concatenate([np.pad(one, ((lags, 0), (0, 0)), constant_values=np.nan) for one in inputs])
    known = np.flatnonzero(~np.isnan(u).any(axis=1))
    steps = np.transpose([known[1:], known[:-1]])[np.diff(known) <= 1 + tuning.LONGEST_BRIDGE]
    rows, before = steps[:: 1 + len(steps) // tuning.INPUT_ROWS].T
    basis = np.kron(
        np.eye(r.shape[1]),
        kernel_basis(lags, lags / (2 * tuning.GIVEN_DECAYS), 1.0, interpolated=True),
    )
    now, last = (np.insert(lagged(r, at, lags) @ basis, 0, 1, axis=1) for at in (rows, before))
    followers = 0
    for column in u.T:
        weights = np.linalg.lstsq(now, column[rows])[0]
        left, earlier = column[rows] - now @ weights, column[before] - last @ weights
        r1 = min(left @ earlier / (earlier @ earlier + tuning.TINY), tuning.MAX_CORRELATION)
        weights, p_value = _regress(now - r1 * last, column[rows] - r1 * column[before])
        if p_value < tuning.RELATED_P:  # any other input is a measured disturbance, and stays
            taps = (basis @ weights[1:]).reshape(-1, lags).T
            followed = scipy.signal.oaconvolve(r, taps, axes=0)[: len(r)].sum(axis=1)
            column[:] = np.where(np.isnan(column), np.nan, weights[0] + followed)
            followers += 1
    if not followers:
        raise ValueError("no input follows the set points; check the column, or leave them out")
    parts = np.split(u, np.cumsum([len(r) for r in padded]))
    pairs = zip(records, parts, strict=False)
    return tuple(
        replace(one, u=part[lags:].reshape(one.u.shape), at_rest=False) for one, part in pairs
    )


def _padded(setpoints: ArrayLike, record: Record, lags: int) -> Array:
    r = finite("setpoints", setpoints)
    if r.ndim not in (1, 2) or len(r) != len(record.u):
        raise ValueError(
            f"setpoints has shape {r.shape}; give a row for each of u's {len(record.u)}"
        )
    return np.pad(r.reshape(len(r), -1), ((lags, 0), (0, 0)), "edge")


def _regress(columns: Array, values: Array) -> tuple[Array, float]:
    """Least squares, and its F-test."""
    weights, _, rank, _ = np.linalg.lstsq(columns, values)
    left = np.var(values - columns @ weights) / (values.var() + tuning.TINY)
    return weights, float(
        scipy.special.betainc(max(len(values) - int(rank), 1) / 2, rank / 2, min(left, 1))
    )


def disturbed(
    records: tuple[Record, ...], seen: tuple[Record, ...], model: Model, theta: Array, late: int
) -> tuple[Record, ...]:
    """Take the response to the rest of each input off the outputs.

    The controller's work hides the disturbance, and intervals that ignored it would be too narrow.
    """
    cleaned = []
    for whole, part in zip(records, seen, strict=True):
        u, followed = (
            np.where(np.isnan(one.u), np.nanmean(part.u, axis=0), one.u) for one in (whole, part)
        )
        rest = respond(model, theta, u, followed[0], late) - respond(
            model, theta, followed, followed[0], late
        )
        cleaned.append(replace(part, y=part.y - rest[part.times]))
    return tuple(cleaned)
