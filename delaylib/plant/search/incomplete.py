"""The loop for censored outputs and bridged inputs.

A bridge adds a known variance to the noise, and a censored output has a probability where another
has a density (Tobit). Under AR(1) noise each output is conditioned on the last one alone, whose
error is taken to be Gaussian with its truncated moments. That is an approximation; and since the
M-step also holds the added variance still, an iteration may lower the likelihood slightly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.multirate.delays import DelayDistribution, LogDensities, Posterior
from delaylib.multirate.grid import refuse_table
from delaylib.multirate.loop import Loop, State
from delaylib.multirate.noise import CORRELATIONS, Noise, outlier_log_density
from delaylib.multirate.operators import Ties, Weights
from delaylib.plant import tuning


class Errors(NamedTuple):
    """Gaussian errors, each known or known to lie beyond a limit. The first axis is the outputs."""

    variance: Array  # before the output is seen
    mean: Array  # after
    information: Array  # the share of the variance that seeing it removes; 1 unless censored
    log_density: Array

    @classmethod
    def of(cls, residuals: Array, variance: Array, censored: Array) -> Errors:
        """The truncated moments, where `residuals` are those of a limit."""
        mean, information = residuals.copy(), np.ones_like(residuals)
        log_density = -(residuals**2 / variance + np.log(math.tau * variance)) / 2
        limits = np.flatnonzero(censored)
        scale = censored[limits, None, None] * np.sqrt(variance[limits])
        log_density[limits] = scipy.special.log_ndtr(z := -residuals[limits] / scale)
        mills = math.sqrt(2 / math.pi) / scipy.special.erfcx(-z / math.sqrt(2))  # φ/Φ
        mean[limits] = scale * mills
        information[limits] = np.where(z < -tuning.DEEPEST_TAIL, 1, mills * (mills + z))
        return cls(variance, mean, information, log_density)


def _last(table: Array) -> Array:
    """From (outputs, 1, delays) to the same for the output before, as (outputs, delays, 1)."""
    return np.roll(table, 1, axis=0).mT


class Tables(NamedTuple):
    """Each output's error at each delay."""

    fresh: Errors  # (outputs, 1, delays)
    linked: Errors  # (outputs, last delay, delay), given the last output; or `fresh`, if white
    carried: Array  # the coefficient of the last output's error in that prediction
    added: Array  # the variance that the bridges add, like `fresh`

    def weights(self, posterior: Posterior) -> tuple[Array, Array]:
        """The probability of each entry of `fresh` and of `linked`."""
        pairs = np.zeros_like(self.linked.mean) if posterior.pairs is None else posterior.pairs
        return (posterior.inliers.T[:, None] - pairs.sum(axis=1, keepdims=True)).clip(0), pairs


@dataclass(frozen=True, kw_only=True)
class Incomplete(Loop):
    """In its states, a censored output's residuals are their expected values."""

    # From θ: the variance that the bridges add to x, and its correlation over a usual gap.
    bridging: Callable[[Array], tuple[Array, float]]

    def tables(self, theta: Array, noise: Noise, x: Array) -> Tables:
        grid, (added, memory) = self.grid, self.bridging(theta)
        added, x = (one[grid.index.T][:, None] for one in (added, x))
        residuals, variance = grid.y[:, None, None] - x, noise.std**2 + added
        fresh = Errors.of(residuals, variance, grid.censored)
        if noise.correlation is None:
            return Tables(fresh, fresh, np.zeros(1), added)
        refuse_table(len(grid.y), len(grid.index), pairs=True)
        spacing = grid.spacing[:, None, None]
        shared = noise.correlation**spacing * noise.std**2
        shared = shared + memory**spacing * np.minimum(added, _last(added))
        carried = shared / _last(variance)
        left = variance - carried * shared * _last(fresh.information)
        linked = Errors.of(residuals - carried * _last(fresh.mean), left, grid.censored)
        return Tables(fresh, linked, carried, added)

    def expect(
        self,
        theta: Array,
        delays: DelayDistribution,
        noise: Noise,
        learn_from: Posterior | None = None,
    ) -> State:
        x, residuals = self.misfit(theta)
        if learn_from is not None:
            delays = delays.update(learn_from)
            noise = self.learn_noise(State(theta, delays, noise, x, residuals, learn_from))
        fresh, linked, *_ = self.tables(theta, noise, x)
        grid, outlier = self.grid, None
        if noise.outliers is not None:
            tail = np.arctan2(grid.usual.width, grid.censored * (grid.y - grid.usual.middle))
            outlier = np.where(grid.censored, np.log(tail / math.pi), outlier_log_density(grid))
            outlier += math.log(noise.outliers)
        level = math.log1p(-(noise.outliers or 0))
        pairs = None if linked is fresh else linked.log_density + level
        densities = LogDensities(fresh.log_density[:, 0].T + level, grid.first, outlier, pairs)
        residuals = fresh.mean[:, 0].T
        return State(
            theta, delays, noise, x, residuals, delays.infer(densities), self.log_prior(theta)
        )

    def quadratic(self, state: State) -> tuple[Weights, Array]:
        """Newton's, in which a censored output weighs only as much as it tells."""
        fresh, linked, carried, _ = tables = self.tables(state.theta, state.noise, state.x)
        lone, pairs = (one * state.noise.std**2 for one in tables.weights(state.posterior))
        lone, pairs = lone / fresh.variance, pairs / linked.variance
        if linked is fresh:
            terms = (lone * one for one in (fresh.information, fresh.mean))
            diagonal, slope = (self.grid.scatter(one[:, 0].T) for one in terms)
            return Weights(diagonal), slope
        back = carried * _last(fresh.information)  # how a prediction moves with the last x

        def gathered(lone: Array, now: Array, before: Array) -> Array:
            table = lone[:, 0] + now.sum(axis=1) + np.roll(before.sum(axis=2), -1, axis=0)
            return self.grid.scatter(table.T)

        own, pull = pairs * linked.information, pairs * linked.mean
        diagonal = gathered(lone * fresh.information, own, own * back**2)
        ties = Ties(self.grid.index, own * back, np.ones(len(own)))
        return Weights(diagonal, ties), gathered(lone * fresh.mean, pull, -pull * back)

    def learn_noise(self, state: State) -> Noise:
        """A step of Fisher scoring in σ² and −log(1 − ρ); for white noise, Tobit's EM step."""
        fresh, linked, carried, added = tables = self.tables(state.theta, state.noise, state.x)
        (lone, pairs), variance = tables.weights(state.posterior), state.noise.std**2
        correlation, spacing = state.noise.correlation, self.grid.spacing[:, None, None]
        excess = [one.mean**2 / one.variance - one.information for one in (fresh, linked)]
        share = variance / fresh.variance
        score, curvature, coupled = np.sum(lone * share * excess[0]), np.sum(lone * share**2), 0.0
        if correlation and state.posterior.pairs is not None:
            # How the logarithm of a pair's variance, and its mean, move with each parameter.
            r, told = correlation**spacing, _last(fresh.information) * variance / linked.variance
            by_size = variance / linked.variance - told * carried * (2 * r - carried)
            rate = np.where(r > 0, spacing, 0) * r * (1 / correlation - 1)
            by_memory, moved = -2 * told * carried * rate, rate * _last(share * fresh.mean)
            score += np.sum(pairs * by_size * excess[1])
            curvature += np.sum(pairs * by_size**2)
            cross = np.sum(pairs * by_size * by_memory) / curvature
            slope = pairs * (by_memory * excess[1] + 2 * moved * linked.mean / linked.variance)
            bend = np.sum(pairs * (by_memory**2 + 2 * moved**2 / linked.variance))
            step = (slope.sum() - cross * score) / (bend - cross**2 * curvature + tuning.ROUNDING)
            new = float(np.clip(1 - (1 - correlation) / np.exp(step.clip(-1, 1)), *CORRELATIONS))
            coupled, correlation = cross * math.log((1 - new) / (1 - correlation)), new
        variance *= max(1 + score / curvature, tuning.RESOLVED_SHARE**4) * math.exp(coupled)
        std = math.sqrt(max(variance, tuning.RESOLVED_SHARE * added.min()))
        return state.noise.bounded(self.grid, std, state.posterior.inliers.sum(), correlation)
