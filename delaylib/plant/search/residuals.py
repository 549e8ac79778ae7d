"""Tests of the residuals. No output's delay is picked here, since that would hide misfit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from delaylib.checks import Array
from delaylib.plant import tuning
from delaylib.plant.regression.least_squares import Regression, ridged, z_score
from delaylib.plant.search.candidate import Candidate


class Test(NamedTuple):
    p_value: float
    size: float  # the root mean square of what was found, in the output's units
    share: float  # of the squared innovations, beyond twice what chance gives


def _bent(signal: Array) -> Array:
    knots = signal.mean() + np.array(tuning.KNOTS)[:, None] * signal.std()
    return np.asarray(np.abs(signal - knots))


def _solve(columns: Array, values: Array) -> Array:
    """Least squares on (columns, outputs) of about unit length; a spare one gets no weight."""
    gram = ridged(columns @ columns.T, tuning.LEAST_INFORMATION)
    return np.asarray(np.linalg.solve(gram, columns @ values))


@dataclass(frozen=True, eq=False)
class Residuals:
    """What a fit leaves of each output, with its response averaged over the delays."""

    best: Candidate

    def _response(self, column: int, signal: Array) -> Array:
        """To this signal in place of an input."""
        grid, transfer = self.best.problem.grid, self.best.transfers[column]
        return np.asarray(self.best.shares @ transfer.through(signal)[grid.rows][grid.index])

    @cached_property
    def acting(self) -> list[int]:
        return [column for column, one in enumerate(self.best.transfers) if one.model]

    @cached_property
    def x(self) -> Array:
        return np.asarray(self.best.shares @ self.best.response)

    @cached_property
    def parts(self) -> Array:
        """Each acting input's share of x; x itself if there is one, or the model is not linear."""
        if len(self.acting) < 2:
            return self.x[None]
        parts = np.array([self._response(k, self.best.problem.data.inputs[k]) for k in self.acting])
        return np.asarray(parts - parts.mean(axis=1, keepdims=True))

    @cached_property
    def _regression(self) -> Regression:
        return self.best.with_jitter_as_noise()

    @cached_property
    def innovations(self) -> Array:
        """With a spread of about 1, and the extreme outliers at 0."""
        errors = self.best.errors
        errors[self.best.problem.data.suspect & self.best.outliers] = 0
        return self._regression.whiten(errors)

    @cached_property
    def _clipped(self) -> Array:
        """Centred, and bounded so that no single output can decide a test."""
        spread = np.median(np.abs(self.innovations)) / scipy.special.ndtri(3 / 4)
        clipped = self.innovations.clip(*tuning.HUBER * max(spread, 1) * np.array([-1, 1]))
        return np.asarray(clipped - clipped.mean())

    @cached_property
    def inflation(self) -> float:
        """Their long-run variance over their variance. Jitter or bridges on a drift raise it."""
        best = self.best
        if not ((best.problem.max_delay and best.state.noise.correlation) or best.bridged_drift):
            return 1.0
        batch = len(self._clipped) // tuning.BATCHES + 1
        sums = np.convolve(self._clipped, np.ones(batch), "valid")
        return float(max(sums.var() / batch / self._clipped.var(), 1))

    def test(self, features: Array, *beside: Array) -> Test:
        """Do these (features, outputs) explain the residuals, beyond the model and `beside`?

        The score test takes its variance from the data, so heavy or uneven noise cannot fool it.
        """
        raw = np.concatenate([np.ones_like(self.x)[None], self.parts, *beside, features])
        white, known = self._regression.whiten(raw), len(raw) - len(features)
        scale = np.linalg.norm(white, axis=1, keepdims=True) + tuning.TINY
        overlap = _solve((white := white / scale)[:known], white[known:].T)
        white, raw = (one[known:] - overlap.T @ one[:known] for one in (white, raw / scale))
        terms = white * self._clipped
        statistic = np.sum(_solve(terms, np.ones_like(self.x)) @ terms)
        p_value = scipy.special.chdtrc(len(features), max(statistic, 0) / self.inflation)
        weights = _solve(white, self.innovations)
        share = np.sum((weights @ white) ** 2) / (self.innovations @ self.innovations + tuning.TINY)
        share -= 2 * len(features) / len(self.x)
        return Test(float(p_value), float(np.std(weights @ raw)), float(share))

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

    def feedback(self, column: int) -> Test:
        """Later moves of an input, beyond what the earlier moves of all inputs foretell (Granger).

        Only a controller could have taken them from the noise.
        """
        data, count = self.best.problem.data, tuning.NEIGHBOURS
        near = data.inputs.take(data.times + np.arange(-count, count + 1)[:, None], 1, mode="clip")
        moves = np.diff(near, axis=1)
        return self.test(moves[column, count:], moves[self.acting, :count].reshape(-1, len(self.x)))

    @cached_property
    def correlation(self) -> tuple[float, float]:
        """The strongest autocorrelation of the innovations, and a portmanteau test's p-value."""
        errors = self._clipped * ~self.best.outliers
        products = [errors[lag:] * errors[:-lag] for lag in range(1, tuning.NEIGHBOURS + 1)]
        squares = [z_score(terms) ** 2 for terms in products]
        strongest = products[int(np.argmax(squares))].sum() / (errors @ errors + tuning.TINY)
        expected = (self.inflation > 1 and strongest > 0) or self.best.bridged_drift
        return float(strongest), float(scipy.special.chdtrc(len(squares), sum(squares)) + expected)
