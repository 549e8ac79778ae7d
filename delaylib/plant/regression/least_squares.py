"""Regularised least squares with the jitter ignored, and its score in closed form.

With the columns A whitened, and scaled by their prior spreads in units of σ, the score is
N log(yᵀy − yᵀA (I + AᵀA)⁻¹ Aᵀy) + log det(I + AᵀA) + log det R + penalties, up to a constant.
R is the correlation matrix of the noise. The prior keeps every matrix regular.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.plant import tuning
from delaylib.plant.regression.blocks import Block, denominator
from delaylib.plant.regression.data import Data
from delaylib.plant.regression.penalties import block_penalty, dead_time_penalty, parameter_penalty


class Trial(NamedTuple):
    """Blocks, fitted beside whatever a `Regression` holds already."""

    score: float
    blocks: tuple[Block, ...]
    weights: tuple[Array, ...]  # of each block's columns
    variance: float  # of the innovations


by_score = attrgetter("score")


def lowest(trials: Iterable[Trial]) -> Trial:
    return min(trials, key=by_score)


def z_score(terms: Array) -> float:
    """Of a sum whose terms would have mean 0 if there were nothing to find."""
    return float(terms.sum() / (np.sqrt(terms @ terms) + tuning.TINY))


def ridged(gram: Array, prior: float = 1.0) -> Array:
    """Add the prior, and enough that rounding cannot leave a matrix indefinite."""
    total = gram.copy()
    diagonal = np.einsum("...kk->...k", total)  # a view
    diagonal += prior + tuning.ROUNDING * np.abs(diagonal)
    return total


@dataclass(frozen=True, eq=False)
class Regression:
    """The outputs, with the offset, any trend and the `held` columns projected out."""

    data: Data
    rows: Array  # where each output is taken to have been measured
    weights: Array  # of each output; 0 for an outlier
    correlation: float  # the AR(1) coefficient of the noise
    std: float  # of the innovations
    held: tuple[Array, ...] = ()  # (columns, outputs), times their prior spreads

    @cached_property
    def _whitening(self) -> tuple[Array, Array, Array]:
        """The outputs that count, each one's correlation with the last, and its scale."""
        kept = np.flatnonzero(self.weights)
        spacing = self.data.outputs.spacing.clip(max=1 / tuning.LEAST_INFORMATION)
        r = self.correlation ** np.diff(np.cumsum(spacing)[kept], prepend=-np.inf)
        return kept, r[1:], self.weights[kept] * np.sqrt((1 - self.correlation**2) / (1 - r**2))

    def whiten(self, columns: Array) -> Array:
        """Innovations in units of σ, along the last axis."""
        kept, r, scale = self._whitening
        columns = columns if len(kept) == len(self.rows) else columns[..., kept]
        if not self.correlation:
            return np.asarray(columns * (scale / self.std))
        white = columns.copy()
        white[..., 1:] -= r * columns[..., :-1]
        white *= scale / self.std
        return white

    @cached_property
    def _projection(self) -> tuple[Array, Array, float, float]:
        """B with I − BᵀB = (I + AAᵀ)⁻¹; that times y; y times that; and the rest of the score."""
        data = self.data
        offset = np.full((1, len(self.rows)), tuning.OFFSET_PRIOR * data.spread)
        clock = data.times - data.times.mean()
        trend = [clock[None] * (data.spread / (clock.std() or 1))] * data.trend
        held = self.whiten(np.concatenate([offset, *trend, *self.held]))
        y = self.whiten(data.outputs.y - data.outputs.usual.middle)
        factor = np.linalg.cholesky(ridged(held @ held.T))
        basis = scipy.linalg.solve_triangular(factor, held, lower=True, check_finite=False)
        left = y - basis @ y @ basis
        volume = 2 * (np.log(factor.diagonal()).sum() - np.log(self._whitening[2]).sum())
        rare = data.trend + (data.step_test and data.state_scale > tuning.STATE_SCALES[0])
        penalty = tuning.RARE_PENALTY * rare + parameter_penalty(1 + bool(self.correlation), len(y))
        return basis, left, float(y @ left), float(volume + penalty)

    @property
    def count(self) -> int:
        return len(self._whitening[0])

    def variance(self, explained: Array | float = 0.0) -> Array:
        """Of the innovations, if so much more of their sum of squares is explained."""
        left = np.maximum(self._projection[2] - explained, 0) * self.std**2 / self.count
        return np.asarray(left + (tuning.LEAST_NOISE * self.data.spread) ** 2)

    def score(self, explained: Array | float = 0.0) -> Array:
        """The score, before the determinant and the penalty of whatever explains so much more."""
        return np.asarray(self.count * np.log(self.variance(explained)) + self._projection[3])

    def normal(self, columns: Array) -> tuple[Array, Array]:
        """AᵀA and Aᵀy for further columns (…, columns, outputs)."""
        white, (basis, left, _, _) = self.whiten(columns), self._projection
        # As one product, which is several times quicker than one for each leading index.
        overlap = (white.reshape(-1, len(left)) @ basis.T).reshape(*white.shape[:-1], -1)
        return white @ white.mT - overlap @ overlap.mT, white @ left

    def nested(self, gram: Array, overlap: Array, prior: float = 1.0) -> Array:
        """The score with the first one, two, … columns, for a stack of normal equations."""
        factors = np.linalg.cholesky(ridged(gram, prior))
        explained = np.linalg.solve(factors, overlap[..., None])[..., 0] ** 2
        volumes = np.log(np.einsum("ckk->ck", factors) ** 2 / prior)
        return np.asarray(self.score(explained.cumsum(axis=1)) + volumes.cumsum(axis=1))

    def solve(self, gram: Array, overlap: Array) -> tuple[float, Array]:
        """The score with all the columns of these normal equations, and their weights."""
        factor, solution, _ = scipy.linalg.lapack.dposv(ridged(gram), overlap)
        volume = 2 * np.log(np.abs(factor.diagonal())).sum()
        return float(self.score(overlap @ solution) + volume), solution

    @cached_property
    def max_delay(self) -> int:
        return int(np.max(self.data.times - self.rows))

    def columns(self, block: Block) -> Array:
        """A block's columns, times their prior spreads."""
        columns = block.columns(self.data, self.rows, self.max_delay)
        return np.asarray(columns * block.prior(self.data, len(columns))[:, None])

    def linearised(self, block: Block, weights: Array) -> Array:
        """Its columns, and below them the slopes of their weighted sum in its reflections."""
        columns = self.columns(block)
        weights, x = weights * block.prior(self.data, len(weights)), weights @ columns
        return np.vstack([columns, block.slopes(self.data, self.rows, self.max_delay, weights, x)])

    def holding(self, columns: Iterable[Array]) -> Self:
        return replace(self, held=tuple(columns))

    def beside(self, blocks: Iterable[Block], column: int) -> Self:
        """With the blocks of all inputs but one projected out."""
        return self.holding(self.columns(block) for block in blocks if block.column != column)

    def sampled(self) -> Self:
        """On few enough outputs for a search, if the record is long."""
        data = self.data.sample(2 * tuning.SEARCH_OUTPUTS)
        kept = data.used[self.data.used]
        rows, weights, *held = (part[..., kept] for part in (self.rows, self.weights, *self.held))
        return replace(self, data=data, rows=rows, weights=weights, held=tuple(held))

    def fit(self, *blocks: Block) -> Trial:
        """Fit these blocks, with their poles and dead times as they are."""
        if not blocks:
            return Trial(float(self.score()), (), (), float(self.variance()))
        parts = [self.columns(block) for block in blocks]
        gram, overlap = self.normal(np.concatenate(parts))
        score, solution = self.solve(gram, overlap)
        variance, weights, start = float(self.variance(overlap @ solution)), [], 0
        for block, part in zip(blocks, parts, strict=True):
            own = slice(start, start := start + len(part))
            signal = solution[own] @ gram[own, own] @ solution[own] * self.std**2 / variance
            score += block_penalty(block, self.data, float(signal))
            weights.append(solution[own])
        return Trial(score, blocks, tuple(weights), variance)

    def errors(self, *blocks: Block) -> Array:
        """What these blocks leave of each output, whatever its weight, with the offset still in."""
        pairs = zip(blocks, self.fit(*blocks).weights, strict=True)
        return np.asarray(self.data.outputs.y - sum(w @ self.columns(block) for block, w in pairs))

    def gain(self, trial: Trial) -> tuple[float, float]:
        """A lone block's steady-state gain, and its standard error if the poles were known."""
        (block,), (weights,) = trial.blocks, trial.weights
        gains = block.basis(self.data)[1].sum(0) / denominator(block.reflections).sum()
        gains = np.pad(gains, (0, len(weights) - len(gains))) * block.prior(self.data, len(weights))
        variance = gains @ np.linalg.solve(ridged(self.normal(self.columns(block))[0]), gains)
        return float(gains @ weights), math.sqrt(variance * trial.variance) / self.std

    def optimise(self, trial: Trial) -> Trial:
        """Gauss–Newton steps on the poles. A lone block's dead time moves too."""
        lone = len(trial.blocks) == 1 and not trial.blocks[0].given
        shifts = np.array(tuning.DEAD_TIME_STEPS if lone else [0])
        ends = np.cumsum([block.poles for block in trial.blocks])
        for _ in range(tuning.MAX_NEWTON_STEPS if ends.any() else 0):
            promise, shift, change = self._step(trial, shifts[shifts >= -trial.blocks[0].dead_time])
            if promise < tuning.SAME_SCORE:
                break
            for length in (1.0,) if shift else tuning.STEP_LENGTHS:
                pairs = zip(trial.blocks, np.split(length * change, ends), strict=False)
                moved = self.fit(*(block.moved(h).delayed(shift) for block, h in pairs))
                if moved.score < trial.score:
                    trial = moved
                    break
            else:
                if not shift:
                    break
                shifts = shifts[np.abs(shifts) < abs(shift)]
        return trial

    def _step(self, trial: Trial, shifts: Array) -> tuple[float, int, Array]:
        """The best linearised step: the fall in score that it promises, its shift and change."""
        rows, linear, slopes = (self.rows - shifts[:, None]).ravel(), [], []
        for block, weights in zip(trial.blocks, trial.weights, strict=True):
            columns = block.columns(self.data, rows, self.max_delay)
            prior = block.prior(self.data, len(columns))
            x = prior * weights @ columns
            slopes.append(block.slopes(self.data, rows, self.max_delay, prior * weights, x))
            linear.append((columns * prior[:, None]).reshape(len(columns), len(shifts), -1))
            # A transient belongs to the outputs, and does not shift with the dead time.
            linear[-1][block.coefficients :] = linear[-1][block.coefficients :, :1]
        turning = np.concatenate(slopes).reshape(-1, len(shifts), len(self.rows))
        gram, overlap = self.normal(np.concatenate([*linear, turning]).swapaxes(0, 1))
        # The ridge on the reflections keeps a step within about a factor e² of each time constant.
        solution = np.linalg.solve(ridged(gram), overlap[..., None])[..., 0]
        penalties = dead_time_penalty(trial.blocks[0].dead_time + shifts)
        scores = self.score(np.einsum("dk,dk->d", solution, overlap)) + penalties
        now = self.score() + self.count * math.log(trial.variance / self.variance()) + penalties[0]
        change = solution[best := scores.argmin(), -len(turning) :]
        return float(now - scores[best]), int(shifts[best]), change / max(1, np.abs(change).max())
