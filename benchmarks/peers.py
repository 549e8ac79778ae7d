"""The default `fit` beside what a user can do with other packages, on the same records."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.linalg import toeplitz
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import delaylib as dl
from benchmarks.measure import row, timed
from benchmarks.studies import FIRST_SEED
from delaylib.compendium.examples import EXAMPLE1, EXAMPLE2

SEEDS = 20
ITERATIONS = (3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)


def markov_regression(record, order, max_delay, iterations):
    """EM alone, from the least-squares taps at each shift; the likeliest run, folded into one θ."""
    regimes = max_delay + 1
    lags = toeplitz(np.append(0, record.u[:-1]), np.zeros(order + max_delay))[record.times]
    taps = np.linalg.lstsq(lags, record.y)[0]
    model = MarkovRegression(record.y, regimes, trend="n", exog=lags)
    runs = []
    for shift in range(regimes):
        start = np.full(model.k_params, 1 / regimes)
        for j in range(regimes):
            start[model.parameters[j, "exog"]] = np.pad(
                taps[shift : shift + order], (j, max_delay - j)
            )
        start[model.parameters["variance"]] = np.var(record.y - lags @ taps)
        # The public `fit` adds a numerical optimiser and a covariance, which only cost time here.
        runs.append(model._fit_em(start, maxiter=iterations, return_params=True))
    best = max(runs, key=lambda run: np.nan_to_num(model.loglike(run), nan=-np.inf))
    # The regimes may have changed places, so each is cut where it holds the most energy.
    windows = [
        np.lib.stride_tricks.sliding_window_view(best[model.parameters[j, "exog"]], order)
        for j in range(regimes)
    ]
    return np.mean([cuts[np.square(cuts).sum(axis=1).argmax()] for cuts in windows], axis=0)


def attempt(example, estimator, records):
    """The median seconds, and each record's error; a failure has an infinite one."""
    times, errors = [], []
    for record in records:
        try:
            with warnings.catch_warnings(action="ignore"):
                seconds, theta = timed(lambda record=record: estimator(record), 2)
        except ValueError, RuntimeError:
            errors.append(np.inf)
        else:
            times.append(seconds)
            errors.append(example.error(theta))
    return np.median(times), np.array(errors)


def compare(example):
    """Each method's seconds and errors. statsmodels gets the fewest iterations that are right."""
    sims = [example.simulate(FIRST_SEED + k) for k in range(SEEDS)]
    records, order, q = [sim.record for sim in sims], example.model.order, example.max_delay
    for count in ITERATIONS if example.length > 60 * example.period else ITERATIONS[-1:]:

        def peer(record, count=count):
            return markov_regression(record, order, q, count)

        if all(attempt(example, peer, [record])[1] < 0.1 for record in records):
            break
    ours = attempt(example, lambda record: dl.fit(record, example.model, q).theta, records)
    known = np.median([example.error(example.least_squares(s.record, s.delays)) for s in sims])
    ignored = np.median([example.error(example.least_squares(record)) for record in records])
    return ours, attempt(example, peer, records), count, known, ignored


def run():
    for name, example in {"Example 1": EXAMPLE1, "Example 2": EXAMPLE2}.items():
        for length in (example.length, 10 * example.length, 60 * example.period):
            (ours, errors), (theirs, peer_errors), count, known, ignored = compare(
                replace(example, length=length)
            )
            outputs, ratio = length // example.period, np.median(errors) / np.median(peer_errors)
            work = f"{name}, {outputs:,} outputs"
            text = f"{1e3 * ours:.1f} against {1e3 * theirs:.0f} ms ({count} iterations)"
            text += f": {theirs / ours:.1f} times"
            yield row(f"{work}: time", text, "≥ 5 times" * (outputs > 60), theirs >= 5 * ours)
            limit = 1.1 if outputs > 60 else 0.2
            text = (
                f"{np.median(errors):.4f} against {np.median(peer_errors):.4f}: {ratio:.2f} times"
            )
            text += f" (delays known {known:.4f}, ignored {ignored:.2f})"
            yield row(f"{work}: median error", text, f"≤ {limit} times", ratio <= limit)
