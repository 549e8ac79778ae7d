"""Numbers that loggers write in place of a missing value."""

from collections.abc import Sequence

import numpy as np

from delaylib.checks import Array

NINES = [10**k - 1 + tail for k in range(2, 10) for tail in (0, 0.25, 0.9, 0.99, 0.999)]
OTHERS = [-200, -6999, -7777, -7999, -8888, -32767, -32768, -(2**31)]
CODES = np.array([*(c for c in NINES if c >= 999), *(-c for c in NINES), *OTHERS])
CODES = np.append(CODES, CODES.astype(np.float32))  # as many archives store them
HUGE = 0.99e20  # fill values from here up are too many to list: 10²⁰, 10³⁰, 9.97·10³⁶
APART = 20  # standard deviations from every other value, which no plausible reading is


def _conventional(values: Array) -> Array:
    return np.asarray(np.isin(values, CODES) | (abs(values) > HUGE))


def _stands_apart(code: float, others: Array, top: float) -> bool:
    """`top` is the signal's largest value, codes included."""
    gap = abs(others - code).min()
    if np.ptp(others):
        spread = float(others.std())
    elif 0 < code < 1000 or abs(code + top) <= 1:  # one level of a pulse or a square wave
        return False
    else:
        spread = max(abs(others[0]), 1)
    # However steady a signal is at 1000, a step to 999 is no code.
    return bool(code < 0 <= others.min() or gap > max(APART * spread, abs(code) / 10))


def _left_out(name: str, signal: Array, codes: Sequence[float], notes: list[str]) -> Array:
    if not len(codes) or not (coded := np.isin(signal, codes)).any():
        return signal
    listed = ", ".join(f"{code:.7g}" for code in np.unique(signal[coded]))
    notes.append(
        f"{coded.sum()} value(s) of {name} are a code for a missing value ({listed}) and are "
        "left out."
    )
    return np.where(coded, np.nan, signal)


def without_codes(
    name: str, signal: Array, notes: list[str], missing: Sequence[float] = ()
) -> Array:
    """`signal` with NaN for its codes, which `notes` counts; the same array if it has none.

    The values in `missing` are codes wherever they stand.
    """
    signal = _left_out(name, signal, missing, notes)
    ends = np.array([end.reduce(signal, initial=np.nan) for end in (np.fmin, np.fmax)])
    if not _conventional(ends).any():
        return signal
    suspect = _conventional(signal)
    suspects, others = np.unique(signal[suspect]), signal[~suspect & ~np.isnan(signal)]
    if (abs(suspects) > HUGE).sum() > 5:  # a signal that really is so large
        return signal
    others = others if len(others) else np.zeros(1)
    codes = [code for code in suspects if _stands_apart(code, others, ends[1])]
    return _left_out(name, signal, codes, notes)
