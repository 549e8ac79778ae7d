"""Set-ups for the notebooks on Chen and Guo's paper."""

import math

import pandas as pd

from delaylib.checks import positive, whole
from delaylib.recursive.signals import checkpoints


def two_axes(exponent: float, pairs: int) -> pd.DataFrame:
    """Regressors that alternate between two axes, with a condition number near (log r)^exponent.

    The step along the first axis has |φ|²/r = 1/2, and the next, along the second, has
    0.5/(1 + log r)^exponent. As r overflows after about 1,000 pairs, only its logarithm is kept.
    The columns are `pairs`, `log_r`, `condition`, `log_norm`, which is log ‖Φ‖, and `log_bound`,
    the logarithm of `Excitation.bound`.
    """
    exponent = positive("exponent", exponent)
    log_r = log_norm = log_bound = 0.0
    first = second = least = 0.0  # each axis's share of r, and the smaller of the two
    log_2, done, table = math.log(2), 0, []
    for step in checkpoints(whole("pairs", pairs, least=1)).tolist():
        for _ in range(done, step):
            log_r += log_2
            gain = 0.5 * (1 + log_r) ** -exponent
            shrink = math.log1p(-gain)
            log_r -= shrink
            log_norm += shrink
            first, second = (first + 1) / 2, second / 2  # now `second` is the smaller
            log_bound += math.log((1 - 2 * gain * second / (1 + second)) / (1 + least)) / 2
            first, second = first * (1 - gain), second * (1 - gain) + gain
            least = first if first < second else second
        done = step
        table.append((step, log_r, max(first, second) / least, log_norm, log_bound))
    return pd.DataFrame(table, columns=["pairs", "log_r", "condition", "log_norm", "log_bound"])
