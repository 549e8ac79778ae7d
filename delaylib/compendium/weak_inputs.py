"""Set-ups for the notebooks on Chen and Guo's paper."""

import math

import pandas as pd

from delaylib.checks import positive, whole
from delaylib.recursive.signals import checkpoints


def two_axes(exponent: float, pairs: int) -> pd.DataFrame:
    """Regressors that alternate between two axes, with a condition number near (log r)^exponent.

    The step along the first axis has |φ|²/r = 1/2, and the next, along the second, has
    0.5/(1 + log r)^exponent. As r overflows after about 1,000 pairs, only its logarithm is kept.
    The columns are `pairs`, `log_r`, `condition` and `log_norm`, which is log ‖Φ‖.
    """
    exponent = positive("exponent", exponent)
    log_r = log_norm = weak_share = 0.0  # the share of r that the second axis has received
    log_2, done, table = math.log(2), 0, []
    for step in checkpoints(whole("pairs", pairs, least=1)).tolist():
        for _ in range(done, step):
            log_r += log_2
            gain = 0.5 * (1 + log_r) ** -exponent
            shrink = math.log1p(-gain)
            log_r -= shrink
            log_norm += shrink
            weak_share = weak_share / 2 * (1 - gain) + gain
        done = step
        weak, strong = sorted([weak_share, 1 - weak_share - math.exp(-log_r)])
        table.append((step, log_r, strong / weak, log_norm))
    return pd.DataFrame(table, columns=["pairs", "log_r", "condition", "log_norm"])
