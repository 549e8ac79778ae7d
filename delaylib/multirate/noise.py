"""Noise laws: from residuals to log-densities, and to the weights of the M-step."""

import math
from dataclasses import dataclass

import numpy as np

from delaylib.checks import Array
from delaylib.multirate.delays import Belief
from delaylib.multirate.grid import Grid


@dataclass(frozen=True)
class Noise:
    """White Gaussian noise."""

    std: float

    def log_densities(self, residuals: Array) -> Array:
        """Eq. 5, with the normaliser √(2π) σ."""
        return np.asarray(
            residuals**2 * (-0.5 / self.std**2) - math.log(math.tau * self.std**2) / 2
        )

    def quadratic(self, grid: Grid, residuals: Array, belief: Belief) -> tuple[Array, Array]:
        """The cost of eq. 7 as a quadratic in x: its weights a, and its downhill slope b − a·x."""
        return grid.scatter(belief.posterior), grid.scatter(belief.posterior * residuals)
