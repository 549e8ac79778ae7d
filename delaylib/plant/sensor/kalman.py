"""The compiled pass of a bank of Kalman filters over one record.

Every filter corrects the simulation by rᵀs, where r is a row of regressors and s a state that
reverts to 0. Its covariance and its prior are in units of its own noise variance, which it learns.
"""

import math
from typing import NamedTuple

import numpy as np

from delaylib.checks import Array
from delaylib.jit import compiled

FREEDOM = 8.0  # of the Student-t errors: one wild result then moves a state by a bounded amount
LOGISTIC = 1.6  # per standard deviation: the logistic curve that is closest to their distribution
WINDOW = 40.0  # outputs over which a filter is judged
TEMPER = 0.25  # the power of the likelihood in a weight, since no filter is exactly the plant
LOG_ODDS = -20.0, 2.0  # that nothing has changed; bounded, so that new evidence can turn them
RECENT = 25.0  # outputs whose errors set the noise variances, and the width of the bands
DISAGREES = 4.0  # standard deviations from its prediction at which a result disagrees
GATE = 10.0  # and at which it is set aside, until later results confirm it
REPEAT_GATE = 2.5  # the same for a result that repeats the last, as a stuck analyser's does
NEGLIGIBLE = 1e-4  # a filter or a delay with less probability than this is passed over


class Bank(NamedTuple):
    """The filters, with a row for each and a column for each state."""

    priors: Array  # the variance to which each state reverts
    rates: Array  # at which it does so, for each sample
    means: Array  # at the start
    noise: Array  # each filter's noise variance at the start
    drifts: int  # the first so many states revert quickly enough to matter between outputs
    delays: Array  # their probabilities for the first output
    transition: Array  # (last delay, delay)
    gap: float  # the usual number of samples between outputs
    confirmed: int  # results in a row beyond the gate that show a change of the plant


class Regressors(NamedTuple):
    """What the filters see at each sample: `columns`, then sines and cosines of some of them."""

    simulated: Array
    unknown: Array  # the variance that unknown inputs add to the simulation
    columns: Array
    linear: int  # the first of the columns that the waves are functions of
    frequencies: Array  # (waves, those columns)


class Pass(NamedTuple):
    """For each sample, or for each output, from the outputs before it."""

    value: Array
    variance: Array
    expected: Array
    spread: Array
    surprise: Array  # each output's distance from the likeliest prediction, in standard deviations
    accepted: Array
    scale: Array  # after 0, 1, … outputs: the recent squared errors over their predicted variance
    noise: Array  # and the filters' mean noise variance


@compiled(fastmath=True)
def _fill(row: Array, seen: Regressors, sample: int) -> None:
    """The regressors at one sample, as many as `row` holds."""
    count, (waves, inputs) = min(len(row), seen.columns.shape[1]), seen.frequencies.shape
    row[:count] = seen.columns[sample, :count]
    for k in range((len(row) - count) // 2):
        angle = 0.0
        for j in range(inputs):
            angle += seen.frequencies[k, j] * row[seen.linear + j]
        row[count + 2 * k] = math.cos(angle) / math.sqrt(waves)
        row[count + 2 * k + 1] = math.sin(angle) / math.sqrt(waves)


@compiled(fastmath=True)
def _times(matrix: Array, vector: Array, product: Array) -> float:
    """Put M v in `product`, and return vᵀM v, for as many states as `product` holds."""
    total = 0.0
    for j in range(len(product)):
        entry = 0.0
        for k in range(len(product)):
            entry += matrix[j, k] * vector[k]
        product[j] = entry
        total += entry * vector[j]
    return total


@compiled(fastmath=True)
def _add(matrix: Array, vector: Array, factor: float) -> None:
    """M += factor · v vᵀ."""
    for j in range(len(vector)):
        for k in range(len(vector)):
            matrix[j, k] += factor * vector[j] * vector[k]


@compiled(fastmath=True)
def _weights(scores: Array, log_odds: float) -> Array:
    """By recent log-likelihood; and more for the first filter, by the odds that nothing changed."""
    weights = np.exp(TEMPER * (scores - scores.max()))
    weights[0] *= len(weights) - 1  # before any output, it weighs as much as all the others
    weights[0] += math.exp(log_odds) * weights.sum()
    weights[weights < NEGLIGIBLE * weights.sum()] = 0
    return np.asarray(weights / weights.sum())


@compiled(fastmath=True)
def _estimate(
    bank: Bank,
    seen: Regressors,
    state: tuple[Array, ...],
    weights: Array,
    first: int,
    out: tuple[Array, Array],
) -> None:
    """Average the filters' states, and from them fill `out` for the samples from `first` on."""
    (means, covariances, noise, sizes), (value, variance) = state, out
    size, mean = sizes[weights > 0].max(), weights @ means
    mixture, row, product = np.zeros((size, size)), np.empty(size), np.empty(size)
    for f in np.flatnonzero(weights):
        _add(mixture, (means[f] - mean)[:size], weights[f])
        for j in range(sizes[f]):
            for k in range(sizes[f]):
                mixture[j, k] += weights[f] * noise[f] * covariances[f, j, k]
    priors = (weights * noise) @ bank.priors
    for s in range(len(value)):
        _fill(row, seen, first + s)
        regained = 0.0
        for k in range(bank.drifts):
            row[k] = math.exp(-bank.rates[0, k] * (s + 1))
            regained += priors[k] * (1 - row[k] ** 2)
        value[s] = seen.simulated[first + s] + row @ mean[:size]
        variance[s] = _times(mixture, row, product) + regained


@compiled(fastmath=True)
def _revert(mean: Array, covariance: Array, prior: Array, kept: Array) -> None:
    """The time update. A variance can only move towards its prior, so it never winds up."""
    for j in range(len(kept)):
        mean[j] *= kept[j]
        for k in range(len(kept)):
            covariance[j, k] *= kept[j] * kept[k]
        covariance[j, j] += prior[j] * (1 - kept[j] ** 2)


@compiled(fastmath=True)
def _truncated(error: float, variance: float, side: int) -> tuple[float, float]:
    """The mean and variance of a Gaussian error, if `error` is only its limit on that side."""
    if not side:
        return error, 0.0
    z = -side * error / math.sqrt(variance)
    if z < -GATE:  # so far into the tail, it is all but at the limit
        return error, 0.0
    mills = math.sqrt(2 / math.pi) * math.exp(-(z**2) / 2) / math.erfc(-z / math.sqrt(2))
    return side * math.sqrt(variance) * mills, variance * (1 - mills * (mills + z))


@compiled(fastmath=True)
def _update(
    mean: Array,
    covariance: Array,
    row: Array,
    errors: Array,
    posterior: Array,
    total: float,
    noise: float,
    side: int,
) -> float:
    """The measurement update, with the moments matched over the delays. Returns the new noise."""
    hidden = 0.0
    for j in range(len(errors)):
        errors[j], variance = _truncated(errors[j], total, side)
        hidden += posterior[j] * variance
    gain, error = np.empty(len(row)), posterior @ errors
    left, state = posterior @ (errors - error) ** 2 + hidden, _times(covariance, row, gain)
    surprise = (error**2 + left) / total
    weight = (FREEDOM + 1) / (FREEDOM + surprise)
    innovation = max(total / noise, 1 + state) / min(1.0, 2 * math.sqrt(weight))
    mean += gain * (error / innovation)
    _add(covariance, gain, -max(1 - left / total, 0) / innovation)
    return float(noise * (1 + 2 * (weight * surprise - 1) / RECENT))


@compiled(fastmath=True)
def _densities(errors: Array, variance: float, side: int) -> Array:
    """Student's, up to a factor; or the chance of lying beyond a limit, also with heavy tails."""
    z = errors / math.sqrt(variance)
    if side:
        return np.asarray(1 / (1 + np.exp(np.minimum(LOGISTIC * side * z, GATE**2))))
    return np.asarray((1 + z**2 / FREEDOM) ** -(FREEDOM / 2 + 0.5) / math.sqrt(variance))


@compiled(fastmath=True)
def run(bank: Bank, seen: Regressors, y: Array, times: Array, censored: Array) -> Pass:
    """Predict each output, judge it, and learn from it. `censored` is as `Record` has it."""
    (filters, states), length, count = bank.priors.shape, len(seen.simulated), len(y)
    value, variance, accepted = np.empty(length), np.empty(length), np.ones(count, np.bool_)
    expected, spread, surprise = np.empty(count), np.empty(count), np.empty(count)
    scale, level = np.ones(count + 1), np.empty(count + 1)
    means, noise = bank.means.copy(), bank.noise.copy()
    # A filter that begins by cancelling the fitted model has no say until outputs speak for it.
    scores = -WINDOW * np.abs(means).sum(axis=1)
    covariances, sizes = np.zeros((filters, states, states)), np.empty(filters, np.int64)
    delays, rows = np.outer(np.ones(filters), bank.delays), np.empty((len(bank.delays), states))
    for f in range(filters):
        covariances[f], sizes[f] = np.diag(bank.priors[f]), np.flatnonzero(bank.priors[f])[-1] + 1
    totals, product, last, beyond = np.empty(filters), np.empty(states), -1, 0
    likelihoods, log_odds = np.empty(filters), 0.0
    for i in range(count + 1):
        weights = _weights(scores, log_odds)
        now, level[i] = times[i] if i < count else length - 1, weights @ noise
        out = value[last + 1 : now + 1], variance[last + 1 : now + 1]
        _estimate(bank, seen, (means, covariances, noise, sizes), weights, last + 1, out)
        if i == count:
            break

        for j in range(len(rows)):
            _fill(rows[j], seen, now - j)
        drawn = now - np.arange(len(rows))
        for f, n in enumerate(sizes):
            kept = np.exp(-bank.rates[f, :n] * (now - last))
            _revert(means[f], covariances[f], bank.priors[f], kept)
            totals[f] = noise[f] * (1 + _times(covariances[f], delays[f] @ rows, product[:n]))
        totals += seen.unknown[drawn].max()
        predictions = means @ rows.T + seen.simulated[drawn]  # (filters, delays)
        expected[i] = weights @ np.sum(delays * predictions, axis=1)
        mixed = weights @ (totals + np.sum(delays * (predictions - expected[i]) ** 2, axis=1))
        spread[i], scale[i + 1], last = math.sqrt(scale[i] * mixed), scale[i], now

        typical = weights @ predictions
        apart = weights @ (totals + np.sum(delays * (predictions - typical) ** 2, axis=1))
        side = censored[i]
        misses = np.maximum(side * (y[i] - typical), 0) if side else np.abs(y[i] - typical)
        miss = misses[weights @ delays > NEGLIGIBLE].min()
        surprise[i] = miss / math.sqrt(max(scale[i], 1) * apart)
        repeats = i > 0 and not side and y[i] == y[i - 1] and surprise[i] > REPEAT_GATE
        beyond = (beyond + 1) * (surprise[i] > GATE and not repeats)
        accepted[i] = not (repeats or 0 < beyond < bank.confirmed)
        if accepted[i]:
            error, hidden = _truncated(y[i] - expected[i], spread[i] ** 2, side)
            ratio = (error**2 + hidden) / mixed
            scale[i + 1] += (min(ratio, DISAGREES**2 * scale[i]) - scale[i]) / RECENT
        for f, n in enumerate(sizes):
            errors, posterior = y[i] - predictions[f], delays[f]
            if accepted[i]:
                if beyond and f:  # a confirmed change: the states are as uncertain as it is large
                    prior = bank.priors[f] * (bank.rates[f] > 0)
                    covariances[f] += np.diag(prior * miss**2 / noise[f] / (prior @ rows[0] ** 2))
                    totals[f] += miss**2
                densities = delays[f] * _densities(errors, totals[f], side)
                likelihoods[f] = math.log(densities.sum() + 1e-300)
                posterior = (densities + 1e-300) / (densities + 1e-300).sum()
                row = (posterior @ rows)[:n]
                noise[f] = _update(
                    means[f, :n], covariances[f], row, errors, posterior, totals[f], noise[f], side
                )
            delays[f] = posterior @ bank.transition
        if accepted[i]:
            log_odds += likelihoods[0] - _weights(scores, LOG_ODDS[0]) @ likelihoods
            log_odds = min(max(log_odds, LOG_ODDS[0]), LOG_ODDS[1])
            scores += likelihoods - scores / WINDOW
    return Pass(value, variance, expected, spread, surprise, accepted, scale, level)
