"""Short gaps in the inputs: their conditional mean, and the error that it leaves (kriging).

Unlike a straight line, the conditional mean leaves an error that is uncorrelated with the known
samples. It therefore adds noise to the outputs, and does not bias the gain.
"""

from dataclasses import replace

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from delaylib.checks import Array
from delaylib.multirate.grid import Joined
from delaylib.plant import tuning


def _correlations(u: Array) -> Array:
    """Up to twice the reach, as s exp(−(lag/ℓ)^p) fitted to the variogram of u, which has NaN.

    A curve serves also the lags that no two known samples span. A weak prior draws it to AR(1).
    """
    lags = np.arange(1, 2 * tuning.BRIDGE_REACH + 1)
    squares = ((u[lag:] - u[:-lag]) ** 2 for lag in lags)
    sums, counts = np.transpose([(np.nansum(one), np.isfinite(one).sum()) for one in squares])
    variogram = sums / (2 * np.nanvar(u) * counts + tuning.TINY) + tuning.LEAST_INFORMATION
    first = np.argmax(2 * counts > counts.max())
    if (1 - variogram[first]) * np.sqrt(counts[first]) < tuning.EVIDENCE_Z:
        return np.append(1, 0 * lags)

    def curve(at: Array) -> Array:
        return np.asarray(at[0] * np.exp(-((lags / np.exp(at[1])) ** at[2])))

    def misfit(at: Array) -> Array:
        errors = np.log((1 - curve(at)) / variogram) * np.sqrt(counts / lags) / 2
        return np.append(errors, [4 * (at[0] - 1), at[2] - 1])

    bounds = [0, -1, 1 / 2], [1 - tuning.LEAST_INFORMATION, np.log(len(u)), 2]
    return np.append(1, curve(scipy.optimize.least_squares(misfit, [1 / 2, 1, 1], bounds=bounds).x))


def _kriged(u: Array, holes: Array) -> tuple[Array, Array]:
    """The mean at each hole, and the covariance of its error with those 0, 1, … samples later."""
    matrix, level = scipy.linalg.toeplitz(_correlations(u)), np.nanmean(u)
    padded = np.pad(u - level, tuning.BRIDGE_REACH, constant_values=np.nan)
    near = sliding_window_view(padded, len(matrix))[holes]
    known, kind = np.unique(~np.isnan(near), axis=0, return_inverse=True)
    among = np.where(known[:, None] & known[..., None], matrix, np.eye(len(matrix)))
    weights = np.linalg.solve(among, (known * matrix[tuning.BRIDGE_REACH])[..., None])[..., 0]
    errors = (matrix[tuning.BRIDGE_REACH] - weights @ matrix)[
        kind, tuning.BRIDGE_REACH : tuning.BRIDGE_REACH + tuning.LONGEST_BRIDGE
    ]
    # An input that moves in steps is in doubt only where it differs across the gap. The more its
    # jumps' kurtosis exceeds a Gaussian's, the more of the variance goes to those gaps.
    seen = np.flatnonzero(~np.isnan(u))
    jumps = np.diff(u[seen])[seen.searchsorted(holes).clip(1, len(seen) - 1) - 1] ** 2
    jumps /= jumps.mean() + tuning.TINY
    share = matrix[0, 1] * (1 - 2 / max(jumps.var(), 2))
    errors *= np.nanvar(u) * (1 + share * (jumps[:, None] - 1))
    return level + np.nansum(weights[kind] * near, axis=1), errors


def bridged(joined: Joined, longest: int) -> tuple[Joined, dict[int, Array]]:
    """With no hole left of the gaps of up to `longest` samples.

    Also, for each input that had some, the covariances of `_kriged` as (samples, distances).
    """
    u, holes, errors = joined.u.copy(), list(joined.holes), {}
    for column, values in enumerate(u.reshape(len(u), -1).T):
        runs = np.cumsum(np.diff(holes[column], prepend=-2) > 1)
        if not len(short := holes[column][np.bincount(runs)[runs] <= longest]):
            continue
        measured = np.full(len(u), np.nan)
        for start, record in zip(joined.starts, joined.records, strict=True):
            measured[start : start + len(record.u)] = record.u.reshape(len(record.u), -1)[:, column]
        errors[column] = np.zeros((len(u), tuning.LONGEST_BRIDGE))
        values[short], errors[column][short] = _kriged(measured, short)
        holes[column] = np.setdiff1d(holes[column], short)
    return replace(joined, u=u, holes=tuple(holes)), errors
