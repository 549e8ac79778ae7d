"""Least squares under the priors, with the jitter ignored, scored by −2 log evidence.

With the columns A whitened and scaled by their prior spreads in units of σ, that is
N log(yᵀy − yᵀA (I + AᵀA)⁻¹ Aᵀy) + log det(I + AᵀA) + log det R. Nothing is ever singular.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.plant.regression.blocks import Block, denominator, onset_charge
from delaylib.plant.regression.data import Data

RESOLVED = 1e-4  # σ in spreads of the output; sums of squares cannot resolve much less
OFFSET = 100.0  # its prior spread, in those of the output
SCANNED = 2500  # outputs
STRIDES = np.array([0, 1, -1, 2, -2, 4, -4, 10, -10])  # the dead times that one step looks at
STEPS, ENOUGH = 12, 0.2  # polishing ends after so many steps, or when one promises so little


class Trial(NamedTuple):
    """Blocks, fitted beside whatever a `Regression` holds already."""

    cost: float
    blocks: tuple[Block, ...]
    weights: tuple[Array, ...]  # of each block's columns
    variance: float  # of the innovations


@dataclass(frozen=True, eq=False)
class Regression:
    """The outputs, with the offset and the `held` columns projected out."""

    data: Data
    rows: Array  # where each output is taken to have been measured
    trust: Array  # the weight of each output; 0 for a glitch
    correlation: float
    std: float  # of the innovations
    held: tuple[Array, ...] = ()  # (columns, outputs), times their prior spreads

    @cached_property
    def _whitening(self) -> tuple[Array, Array, Array]:
        kept = np.flatnonzero(self.trust)
        gaps = np.diff(np.cumsum(self.data.grid().spacing.clip(max=1e9))[kept], prepend=-np.inf)
        r = self.correlation**gaps
        return kept, r[1:], self.trust[kept] * np.sqrt((1 - self.correlation**2) / (1 - r**2))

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
    def _rest(self) -> tuple[Array, Array, float, float]:
        """B with I − BᵀB = (I + AAᵀ)⁻¹; that times y; y times that; and the log determinants."""
        grid = self.data.grid()
        offset = np.full((1, len(self.rows)), OFFSET * self.data.spread)
        clock = self.data.times - self.data.times.mean()
        trend = [clock[None] * (self.data.spread / (clock.std() or 1))] * self.data.trend
        held = self.whiten(np.concatenate([offset, *trend, *self.held]))
        y = self.whiten(grid.y - grid.usual.middle)
        factor = np.linalg.cholesky(ridged(held @ held.T, 1.0))
        basis = scipy.linalg.solve_triangular(factor, held, lower=True, check_finite=False)
        left = y - basis @ y @ basis
        volume = np.log(factor.diagonal()).sum() - np.log(self._whitening[2]).sum()
        return basis, left, float(y @ left), float(2 * volume)

    @property
    def count(self) -> int:
        return len(self._whitening[0])

    def variance(self, explained: Array | float) -> Array:
        left = np.maximum(self._rest[2] - explained, 0) * self.std**2 / self.count
        return np.asarray(left + (RESOLVED * self.data.spread) ** 2)

    def cost(self, explained: Array | float = 0.0) -> Array:
        """Before the Occam factor of whatever explains that much more."""
        memory = math.log(self.count) + 2 if self.correlation else 0
        return np.asarray(self.count * np.log(self.variance(explained)) + self._rest[3] + memory)

    def normal(self, columns: Array) -> tuple[Array, Array]:
        """AᵀA and Aᵀy for further columns (…, columns, outputs)."""
        white, (basis, left, _, _) = self.whiten(columns), self._rest
        # As one product, which is several times quicker than one for each cell.
        overlap = (white.reshape(-1, len(left)) @ basis.T).reshape(*white.shape[:-1], -1)
        return white @ white.mT - overlap @ overlap.mT, white @ left

    def singly(self, columns: Array) -> Array:
        """The cost with each of many columns alone, times their prior spreads."""
        white, (basis, left, _, _) = self.whiten(columns), self._rest
        overlap = white @ basis.T
        sizes = np.einsum("kn,kn->k", white, white) - np.einsum("kn,kn->k", overlap, overlap)
        sizes = 1 + sizes.clip(0)
        return np.asarray(self.cost((white @ left) ** 2 / sizes) + np.log(sizes))

    def nested(self, columns: Array) -> Array:
        """The cost with the first one, two, … of (cells, columns, outputs), times their spreads."""
        gram, overlap = self.normal(columns)
        factors = np.linalg.cholesky(ridged(gram, 1.0))
        explained = np.linalg.solve(factors, overlap[..., None])[..., 0] ** 2
        volumes = 2 * np.log(np.einsum("ckk->ck", factors))
        return np.asarray(self.cost(explained.cumsum(axis=1)) + volumes.cumsum(axis=1))

    @cached_property
    def lead(self) -> int:
        """The longest delay among the rows."""
        return int(np.max(self.data.times - self.rows))

    def columns(self, block: Block) -> Array:
        return block.columns(self.data, self.rows, self.lead)

    def scaled(self, block: Block) -> Array:
        columns = self.columns(block)
        return np.asarray(columns * block.spreads(self.data, len(columns))[:, None])

    def holding(self, columns: Sequence[Array], **changes: object) -> Self:
        return replace(self, held=tuple(columns), **changes)  # type: ignore[arg-type]

    def thinned(self) -> Self:
        """On few enough outputs for scanning, if the record is long."""
        data = self.data.sample(SCANNED)
        kept = data.used[self.data.used]
        rows, trust, *held = (part[..., kept] for part in (self.rows, self.trust, *self.held))
        return replace(self, data=data, rows=rows, trust=trust, held=tuple(held))

    def solve(self, gram: Array, overlap: Array) -> tuple[float, Array]:
        """The cost with the columns of these `normal` equations, and their weights."""
        factor, solution, _ = scipy.linalg.lapack.dposv(ridged(gram, 1.0), overlap)
        volume = 2 * np.log(np.abs(factor.diagonal())).sum()
        return float(self.cost(overlap @ solution) + volume), solution

    def judge(self, *blocks: Block) -> Trial:
        parts = [self.scaled(block) for block in blocks]
        gram, overlap = self.normal(np.concatenate(parts))
        cost, solution = self.solve(gram, overlap)
        variance, weights, start = float(self.variance(overlap @ solution)), [], 0
        for block, part in zip(blocks, parts, strict=True):
            own = slice(start, start := start + len(part))
            signal = solution[own] @ gram[own, own] @ solution[own] * self.std**2 / variance
            cost += block.charge(self.data, float(signal))
            weights.append(solution[own] * block.spreads(self.data, len(part)))
        return Trial(cost, blocks, tuple(weights), variance)

    def errors(self, *blocks: Block) -> Array:
        """What these blocks leave of each output, trusted or not; the offset is still in it."""
        pairs = zip(blocks, self.judge(*blocks).weights, strict=True)
        return np.asarray(self.data.grid().y - sum(w @ self.columns(block) for block, w in pairs))

    def gain(self, trial: Trial) -> tuple[float, float]:
        """A lone block's steady-state gain, and its standard error at this shape."""
        (block,), (weights,) = trial.blocks, trial.weights
        slopes = np.zeros(len(weights))
        slopes[: block.coefficients] = (
            block.basis(self.data)[1].sum(0) / denominator(block.shape).sum()
        )
        scaled = slopes * block.spreads(self.data, len(weights))
        variance = scaled @ np.linalg.solve(ridged(self.normal(self.scaled(block))[0], 1.0), scaled)
        return float(slopes @ weights), math.sqrt(variance * trial.variance) / self.std

    def polish(self, trial: Trial) -> Trial:
        """Gauss–Newton on the shapes. A lone block's dead time moves too."""
        lone = len(trial.blocks) == 1 and not trial.blocks[0].given
        strides = STRIDES if lone else STRIDES[:1]
        for _ in range(STEPS if any(block.shape for block in trial.blocks) else 0):
            allowed = strides[strides >= -trial.blocks[0].dead_time]
            promise, stride, change = self._step(trial, allowed)
            if promise < ENOUGH:
                break
            for shrink in (1.0,) if stride else (1.0, 0.3, 0.1):
                ends = np.cumsum([len(block.shape) for block in trial.blocks])
                pairs = zip(trial.blocks, np.split(shrink * change, ends), strict=False)
                moved = self.judge(*(block.moved(h).delayed(stride) for block, h in pairs))
                if moved.cost < trial.cost:
                    trial = moved
                    break
            else:
                if not stride:
                    break
                strides = strides[np.abs(strides) < abs(stride)]
        return trial

    def _step(self, trial: Trial, strides: Array) -> tuple[float, int, Array]:
        """The fall in cost that the best linearised step promises, its stride, and its change."""
        rows, linear, slopes = (self.rows - strides[:, None]).ravel(), [], []
        for block, weights in zip(trial.blocks, trial.weights, strict=True):
            columns = block.columns(self.data, rows, self.lead)
            slopes.append(block.slopes(self.data, rows, self.lead, weights, weights @ columns))
            columns = columns * block.spreads(self.data, len(columns))[:, None]
            linear.append(columns.reshape(len(columns), len(strides), -1))
            linear[-1][block.coefficients :] = linear[-1][block.coefficients :, :1]
        turning = np.concatenate(slopes).reshape(-1, len(strides), len(self.rows))
        gram, overlap = self.normal(np.concatenate([*linear, turning]).swapaxes(0, 1))
        # The ridge on the shapes keeps a step within about a factor e² of each time constant.
        solution = np.linalg.solve(ridged(gram, 1.0), overlap[..., None])[..., 0]
        costs = self.cost(np.einsum("dk,dk->d", solution, overlap))
        onsets = onset_charge(trial.blocks[0].dead_time + strides)
        best = int(np.argmin(costs + onsets))
        now = self.cost() + self.count * math.log(trial.variance / self.variance(0.0))
        promise = now + onsets[0] - costs[best] - onsets[best]
        change = solution[best, -len(turning) :]
        return float(promise), int(strides[best]), change / max(1, np.abs(change).max())


def ridged(gram: Array, prior: float) -> Array:
    """Add the prior, and enough that rounding cannot leave a matrix indefinite."""
    total = gram.copy()
    diagonal = np.einsum("...kk->...k", total)  # a view
    diagonal += prior + 1e-13 * np.abs(diagonal)
    return total
