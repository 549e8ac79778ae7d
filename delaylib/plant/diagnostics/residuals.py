"""What the residuals still hold. No output's delay is picked here, since that hides misfit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.plant.regression.evidence import Regression
from delaylib.plant.search.problem import Candidate

KNEES = np.array([-1.3, -0.45, 0.45, 1.3])  # in spreads: where a bent characteristic may bend
CLIP = 4.0  # in typical residuals, so that a glitch counts as a vote and no more
NEIGHBOURS = 3  # outputs, and later moves of an input, that a residual is compared with


class Test(NamedTuple):
    chance: float  # of so strong a sign, if nothing is wrong
    size: float  # the root mean square of what was found, in the output's units
    share: float  # of the squared innovations, beyond twice what chance gives


def _bent(signal: Array) -> Array:
    return np.asarray(np.abs(signal - signal.mean() - KNEES[:, None] * signal.std()))


@dataclass(frozen=True, eq=False)
class Residuals:
    best: Candidate

    def _response(self, column: int, signal: Array) -> Array:
        """To this signal in place of an input, averaged over the delay law."""
        grid, transfer = self.best.problem.grid, self.best.transfers[column]
        return np.asarray(self.best.occupancy @ transfer.through(signal)[grid.rows][grid.index])

    @cached_property
    def acting(self) -> list[int]:
        return [column for column, one in enumerate(self.best.transfers) if one.model]

    @cached_property
    def x(self) -> Array:
        return np.asarray(self.best.occupancy @ self.best.response)

    @cached_property
    def parts(self) -> Array:
        """Each acting input's share of x; x itself if there is one, or the model is not linear."""
        if len(self.acting) < 2:
            return self.x[None]
        parts = np.array([self._response(k, self.best.problem.data.inputs[k]) for k in self.acting])
        return np.asarray(parts - parts.mean(axis=1, keepdims=True))

    @cached_property
    def _view(self) -> Regression:
        best, data = self.best, self.best.problem.data
        return Regression(data, data.times, *best.blurred, best.innovation)

    @cached_property
    def innovations(self) -> Array:
        """With a spread of about 1, and the strays at 0."""
        errors = self.best.occupancy @ self.best.state.residuals
        return self._view.whiten(
            np.where(self.best.problem.data.strays & (self.best.trust < 0.5), 0, errors)
        )

    @cached_property
    def _votes(self) -> Array:
        edge = CLIP * max(np.median(np.abs(self.innovations)) * 1.5, 1)
        return np.asarray(self.innovations.clip(-edge, edge))

    @cached_property
    def overlap(self) -> float:
        """Innovations for each independent one. Only jitter on top of a drift resists whitening."""
        if not (self.best.problem.max_delay and self.best.state.noise.correlation):
            return 1.0
        votes = self._votes - self._votes.mean()
        sums = np.convolve(votes, np.ones(window := len(votes) // 30 + 1), "valid")
        return float(max(sums.var() / window / votes.var(), 1))

    def test(self, features: Array) -> Test:
        """Do these (features, outputs) explain the residuals, beyond what the model could?

        The score test takes its variance from the data, so heavy or uneven noise cannot fool it.
        """
        raw = np.concatenate([np.ones_like(self.x)[None], self.parts, features])
        white, known = self._view.whiten(raw), 1 + len(self.parts)
        scale = 1 / (np.sqrt(np.einsum("kn,kn->k", white, white))[:, None] + 1e-300)
        white, raw = white * scale, raw * scale
        overlap = _solve(white[:known], white[known:].T)
        white, raw = (
            white[known:] - overlap.T @ white[:known],
            raw[known:] - overlap.T @ raw[:known],
        )
        terms = white * (self._votes - self._votes.mean())
        statistic = np.sum(_solve(terms, np.ones_like(self.x)) @ terms)
        weights = _solve(white, self.innovations)
        share = np.sum((weights @ white) ** 2) / (self.innovations @ self.innovations + 1e-300)
        share -= 2 * len(features) / len(self.x)
        chance = scipy.special.chdtrc(len(features), max(statistic, 0) / self.overlap)
        return Test(float(chance), float(np.std(weights @ raw)), float(share))

    @cached_property
    def nonlinear(self) -> Test:
        """A bend in the output's characteristic, or in an input's."""
        inputs = self.best.problem.data.inputs
        bends = [self._response(k, bent) for k in self.acting for bent in _bent(inputs[k])]
        return self.test(np.vstack([self.x**2, _bent(self.x), *bends]))

    @cached_property
    def changing(self) -> Test:
        """A gain that steps at a quarter of the record, or drifts."""
        clock = np.linspace(-2, 2, len(self.x))
        return self.test(np.concatenate([self.x * (clock > [[-1], [0], [1]]), self.parts * clock]))

    @cached_property
    def feedback(self) -> Test:
        """Later moves of an input, which only a controller could have taken from the noise."""
        data = self.best.problem.data
        later = data.times + np.arange(NEIGHBOURS + 1)[:, None]
        return self.test(
            np.diff(data.inputs.take(later, axis=1, mode="clip"), axis=1).reshape(-1, len(self.x))
        )

    @cached_property
    def correlation(self) -> tuple[float, float]:
        """The strongest among neighbouring innovations, and its chance."""
        votes = (self._votes - self._votes.mean()) * (self.best.trust > 0.5)
        products = [votes[lag:] * votes[:-lag] for lag in range(1, NEIGHBOURS + 1)]
        squares = [terms.sum() ** 2 / (terms @ terms + 1e-300) for terms in products]
        strongest = products[int(np.argmax(squares))].sum() / (votes @ votes + 1e-300)
        expected = self.overlap > 1 and strongest > 0
        return float(strongest), float(scipy.special.chdtrc(NEIGHBOURS, sum(squares)) + expected)


def _solve(columns: Array, values: Array) -> Array:
    """Least squares on (columns, outputs) of about unit length; a spare one gets no weight."""
    return np.asarray(
        np.linalg.solve(columns @ columns.T + 1e-8 * np.eye(len(columns)), columns @ values)
    )
