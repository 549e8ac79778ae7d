"""Delay laws: from the log-densities of the residuals to the posterior over each delay."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from delaylib.checks import Array


class Belief(NamedTuple):
    """What the E-step concludes."""

    posterior: Array  # (delays, outputs)
    log_likelihood: float


@dataclass(frozen=True)
class Independent:
    """Each delay is drawn afresh; entry j of `probabilities` is P(delay = j)."""

    probabilities: Array

    @classmethod
    def uniform(cls, max_delay: int) -> Self:
        return cls(np.full(max_delay + 1, 1 / (max_delay + 1)))

    def infer(self, log_densities: Array) -> Belief:
        """Eq. 3, in logarithms, since at σ = 0.1 every term of a sum can underflow."""
        joint = log_densities + np.log(self.probabilities)[:, None]
        peak = joint.max(axis=0)
        joint -= peak
        total = np.exp(joint, out=joint).sum(axis=0)
        joint /= total
        return Belief(joint, float(peak.sum() + np.log(total).sum()))
