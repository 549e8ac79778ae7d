"""Delay distributions: from the outputs' log-densities to the posterior over each delay.

Each distribution can update itself from a posterior. Its `vector` holds its parameters in
coordinates where any value is allowed, so that they can be extrapolated and differentiated.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from delaylib.checks import Array
lazy from delaylib.multirate.chain import forward_backward

STEPS = (-2, -1, 0, 1)  # samples by which a Markov delay may change from one output to the next


class LogDensities(NamedTuple):
    """The log-density of each output under each explanation."""

    fresh: Array  # (delays, outputs), not conditioned on the last output's noise
    first: Array  # (outputs,), true where a record begins
    outlier: Array | None = None  # (outputs,), as an outlier, whatever its delay
    pairs: Array | None = None  # (outputs, last delay, delay), given the last output's noise


class Posterior(NamedTuple):
    """What the E-step concludes."""

    delays: Array  # (delays, outputs)
    inliers: Array  # the same, jointly with the output's being no outlier
    log_likelihood: float
    pairs: Array | None = None  # (outputs, last delay, delay), jointly with both being inliers
    transitions: Array | None = None  # (delays + 1, delays): expected counts; last, first delays


def _shares(counts: Array) -> Array:
    """Probabilities in proportion to `counts`; none is exactly 0, so that logarithms exist."""
    return np.asarray(np.maximum(counts / counts.sum(), 1e-30))


@dataclass(frozen=True)
class Independent:
    """Each delay is drawn afresh; entry j of `probabilities` is P(delay = j)."""

    name: ClassVar[str] = "learned"
    probabilities: Array

    @classmethod
    def near(cls, counts: Array) -> Self:
        """A distribution to start from, in which every delay can still grow."""
        return cls(0.95 * _shares(counts) + 0.05 / len(counts))

    @property
    def transition(self) -> Array:
        """(last delay, delay)."""
        return np.tile(self.probabilities, (len(self.probabilities), 1))

    def infer(self, evidence: LogDensities) -> Posterior:
        """Eq. 3, in logarithms, since at σ = 0.1 every term of a sum can underflow."""
        p = self.probabilities
        if evidence.pairs is not None:
            return _along_chain(self, evidence)
        good = evidence.fresh + np.log(p)[:, None]
        peak = good.max(axis=0)
        if evidence.outlier is not None:
            peak = np.maximum(peak, evidence.outlier)
        good -= peak
        # Clipped, because exp is several times slower where it underflows.
        total = np.exp(np.maximum(good, -300, out=good), out=good).sum(axis=0)
        if evidence.outlier is not None:
            total += (outlier := np.exp(evidence.outlier - peak))
        good /= total
        posterior = good if evidence.outlier is None else good + np.outer(p, outlier / total)
        return Posterior(posterior, good, float((peak + np.log(total)).sum()))

    def update(self, posterior: Posterior) -> Self:
        return type(self)(_shares(posterior.delays.sum(axis=1)))

    @property
    def parameters(self) -> int:
        """How many numbers are learned."""
        return len(self.probabilities) - 1

    @property
    def vector(self) -> Array:
        return np.sqrt(self.probabilities)

    def at(self, vector: Array) -> Self:
        return type(self)(_shares(vector**2))


@dataclass(frozen=True)
class Uniform(Independent):
    """The paper's distribution, of which nothing is learned."""

    name: ClassVar[str] = "uniform"

    @classmethod
    def near(cls, counts: Array) -> Self:
        return cls(np.full(len(counts), 1 / len(counts)))

    def update(self, posterior: Posterior) -> Self:
        return self

    @property
    def parameters(self) -> int:
        return 0


@dataclass(frozen=True)
class Markov:
    """The delay takes one of `STEPS`, stopping at the ends of its range, or is drawn afresh.

    `weights` are the chances of each step and, last, of a fresh draw from `probabilities`. So the
    parameters grow with the range, not with its square. A record's first delay is a fresh draw.
    """

    name: ClassVar[str] = "markov"
    probabilities: Array
    weights: Array

    @classmethod
    def near(cls, counts: Array) -> Self:
        return cls(Independent.near(counts).probabilities, np.array([0.05, 0.25, 0.35, 0.05, 0.3]))

    @cached_property
    def steps(self) -> Array:
        """Each step's transition matrix, as (steps, last delay, delay)."""
        size = len(self.probabilities)
        return np.asarray(np.eye(size)[landings(size)])

    @property
    def transition(self) -> Array:
        stepping = np.tensordot(self.weights[:-1], self.steps, 1)
        return np.asarray(stepping + self.weights[-1] * self.probabilities)

    def infer(self, evidence: LogDensities) -> Posterior:
        return _along_chain(self, evidence)

    def update(self, posterior: Posterior) -> Self:
        assert posterior.transitions is not None
        moves, first = posterior.transitions[:-1], posterior.transitions[-1]
        weights, fresh = self.weights, self.probabilities
        # Sharing the moves among steps and draws is a slow little EM of its own. Its iterations
        # cost nothing beside a long record's forward–backward pass, so take many.
        for _ in range(1 + min(posterior.delays.size // 500, 300)):
            ratios = moves / (np.tensordot(weights[:-1], self.steps, 1) + weights[-1] * fresh)
            drawn = weights[-1] * fresh * ratios.sum(axis=0)
            stepped = weights[:-1] * np.tensordot(self.steps, ratios)
            weights, fresh = (
                _shares(np.append(stepped, drawn.sum()) + 1e-300),
                _shares(drawn + first),
            )
        return type(self)(fresh, weights)

    @property
    def parameters(self) -> int:
        return len(self.probabilities) - 1 + len(STEPS)

    @property
    def vector(self) -> Array:
        return np.append(np.sqrt(self.weights), np.sqrt(self.probabilities))

    def at(self, vector: Array) -> Self:
        weights, probabilities = np.split(vector**2, [len(self.weights)])
        return type(self)(_shares(probabilities), _shares(weights))


DelayDistribution = Independent | Markov


def landings(size: int) -> Array:
    """Where each step leads from each delay, as (steps, delays)."""
    return np.asarray(np.add.outer(STEPS, np.arange(size)).clip(0, size - 1))


def _densities(evidence: LogDensities) -> tuple[Array, Array, Array, Array]:
    """Out of logarithms, for the chain: fresh, outlier and links; and what was taken off first."""
    fresh, first, outlier, pairs = evidence
    outlier = np.full(len(first), -np.inf) if outlier is None else outlier
    peak = np.maximum(fresh.max(axis=0), outlier)
    links = np.empty((0, 0, 0))
    if pairs is not None:
        peak = np.maximum(peak, pairs.max(axis=(1, 2)))
        links = pairs - peak[:, None, None]
        np.exp(np.maximum(links, -300, out=links), out=links)
    return np.exp(np.maximum(fresh - peak, -300).T, order="C"), np.exp(outlier - peak), links, peak


def _along_chain(delays: DelayDistribution, evidence: LogDensities) -> Posterior:
    fresh, outlier, links, peak = _densities(evidence)
    chain = delays.probabilities, delays.transition, evidence.first
    good, bad, moves, total = forward_backward(*chain, fresh, outlier, links)
    pairs = None if evidence.pairs is None else links
    return Posterior((good + bad).T, good.T, float(total + peak.sum()), pairs, moves)
