"""What the score adds for the things that are searched for, and not integrated out.

The score of a structure is −2 log evidence, and lower is better:

    −2 log likelihood − 2 log prior + log det(posterior precision / prior precision) + penalties

With no jitter and no outliers the first three terms have a closed form, which `Regression` uses.
`Candidate.score` gets them from an EM run, by Laplace's method. Both add the penalties below.
"""

import math

import numpy as np

from delaylib.checks import Array
from delaylib.plant import tuning
from delaylib.plant.regression.blocks import Block
from delaylib.plant.regression.data import Data


def parameter_penalty(count: int, outputs: int) -> float:
    """For parameters with no prior: BIC's, a little more, and AICc's term for a short record."""
    short = 2 * count * (count + 1) / max(outputs - count - 1, 1)
    return count * (math.log(outputs) + tuning.EXTRA_PENALTY) + short


def dead_time_penalty(dead_time: int | Array) -> Array:
    """Each doubling of the dead time, up to the longest, is taken to be equally likely."""
    return np.asarray(2 * np.log(math.log2(tuning.MAX_LAG) * (1.0 + dead_time)))


def block_penalty(block: Block, data: Data, signal: float) -> float:
    """For a block's poles, dead time and length. `signal` is its total signal-to-noise ratio."""
    poles = block.poles * math.log1p(max(signal, 0))
    poles += 2 * math.log1p((block.slowest / (tuning.DRIFT_SHARE * data.length)) ** 2)
    if block.given:
        return poles
    # Other blocks expect to explain the whole output. Among many inputs a kernel, which learns
    # its size, must not win by that alone.
    kernel = block.kernel and 2 * len(block.kernel) + math.log(len(data.level))
    return poles + float(dead_time_penalty(block.dead_time)) + (kernel or 2 * math.log(block.taps))
