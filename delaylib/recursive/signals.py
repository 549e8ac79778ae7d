"""What every pass over a record needs: signals as rows, checkpoints and an overflow check."""

import numpy as np
from numpy.typing import ArrayLike

from delaylib.checks import Array, finite

PER_DECADE = 20  # checkpoints, enough for a smooth curve on a log axis


def rows(name: str, values: ArrayLike) -> Array:
    """`values` with one row per sample and one column per channel."""
    array = finite(name, values)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(
            f"{name} has shape {array.shape}; it must be (samples,) or (samples, channels), "
            "and not empty"
        )
    return array[:, None] if array.ndim == 1 else array


def beside(name: str, values: ArrayLike | None, lags: int, other: str, signal: Array) -> Array:
    """`values` as rows, as many as `signal` has. None will do if no lag of it is used."""
    if values is None and lags:
        raise ValueError(f"{name} is None, but its order is {lags}; give it, or make that order 0")
    array = np.empty((len(signal), 0)) if values is None else rows(name, values)
    if len(array) != len(signal):
        raise ValueError(
            f"{name} has {len(array)} rows and {other} has {len(signal)}; "
            "give both one row per sample"
        )
    return array


def checkpoints(length: int) -> Array:
    """Log-spaced counts of rows, from 1 to `length`, with every power of ten between."""
    exponents = np.arange(PER_DECADE * np.log10(length) + 1) / PER_DECADE
    grid = np.rint(10**exponents).astype(np.int64)
    return np.append(np.unique(grid[grid < length]), length)


def refuse_overflow(names: str, steps: Array, *histories: Array) -> None:
    """Raise unless all `histories`, each with one entry per checkpoint, stayed finite."""
    sound = np.all([np.isfinite(h).reshape(len(steps), -1).all(axis=1) for h in histories], axis=0)
    if not sound.all():
        raise ValueError(
            f"the recursion overflowed within the first {steps[sound.argmin()]} rows; "
            f"scale {names} down, so that the sum of squares stays below 1e308"
        )
