"""The soft sensors that engineers use today, run on a case of `benchmarks.field`.

Each has a bias update. Its setting and the update's gain are those that best foresee the last
third of the fitted outputs. All but ridge go on learning from the later outputs.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge, RidgeCV

from benchmarks.field import held, rms
from benchmarks.measure import timed

BIAS_GAINS = (0, 0.1, 0.3, 0.6, 1)  # the share of each new residual that enters the bias
PENALTIES = (0.01, 1, 10, 100, 1000)  # of ridge
LOCALITIES = (0.5, 2, 8)  # the reach of a local model, in spreads of the distances
COMPONENTS, MEMORY = 5, 300  # of a local model, and the latest outputs that it may draw on


class Problem(NamedTuple):
    x: np.ndarray  # (L, features)
    lab: np.ndarray  # (L,): the outputs, with NaN between them
    times: np.ndarray  # the rows that have an output
    fitted: int  # outputs before the scored rows

    @property
    def taught(self):
        """The outputs that a peer learns from while it is tuned."""
        return 2 * self.fitted // 3

    @property
    def judged(self):
        """The rows on which it is then judged."""
        return self.times[self.taught : self.fitted]


def features(case):
    """The inputs, now, a row ago and smoothed, in spreads of the fitted rows."""
    u = pd.DataFrame(case.whole.u).ffill().bfill()
    smoothed = [u.ewm(halflife=half_life).mean() for half_life in case.half_lives]
    x = np.hstack([u, u.shift().bfill(), *smoothed])
    fitted = x[: case.start]
    return (x - fitted.mean(axis=0)) / (fitted.std(axis=0) + 1e-12)


def bias_update(estimate, lab, gain):
    """The estimate, plus an exponentially weighted mean of its earlier residuals."""
    if gain == 0:
        return estimate
    bias = pd.Series(lab - estimate).ewm(alpha=gain, adjust=False, ignore_na=True).mean()
    return estimate + np.nan_to_num(held(bias))


def choose(problem, trials):
    """The best pair of a setting and a bias gain, given each setting's estimate."""

    def error(pair):
        setting, gain = pair
        return rms((bias_update(trials[setting], problem.lab, gain) - problem.lab)[problem.judged])

    return min(product(trials, BIAS_GAINS), key=error)


def ridge(problem):
    def estimate(penalty, outputs):
        rows = problem.times[:outputs]
        return Ridge(penalty).fit(problem.x[rows], problem.lab[rows]).predict(problem.x)

    penalty, gain = choose(problem, {one: estimate(one, problem.taught) for one in PENALTIES})
    return bias_update(estimate(penalty, problem.fitted), problem.lab, gain)


def moving(problem, model, windows, refits):
    """Refit `model` on a window of the latest outputs, at a pace of `refits` in a whole record."""
    x, lab, times, _ = problem
    counts = np.arange(problem.taught, len(times), max(1, len(times) // refits))
    edges = np.append(times[counts - 1] + 1, len(x))
    trials = {window: np.full(len(x), np.nan) for window in windows}
    for window, estimate in trials.items():
        for count, start, stop in zip(counts, edges[:-1], edges[1:], strict=True):
            rows = times[:count][-window:]
            estimate[start:stop] = model.fit(x[rows], lab[rows]).predict(x[start:stop])
    window, gain = choose(problem, trials)
    return bias_update(trials[window], lab, gain)


def weighted_pls(x, y, query, locality):
    """Partial least squares at `query`, with weights that fall with the distance from it."""
    distances = np.linalg.norm(x - query, axis=1)
    weights = np.exp((distances.min() - distances) / (locality * distances.std()))
    weights /= weights.sum()
    # The query is deflated like any other row, so it joins them, with no weight.
    x, weights, y = np.vstack([x, query]), np.append(weights, 0), np.append(y, 0)
    x, y = x - weights @ x, y - weights @ y
    for _ in range(COMPONENTS):
        scores = x @ ((weights * y) @ x)
        projection = weights * scores / (weights @ scores**2 + 1e-300)
        x -= np.outer(scores, projection @ x)
        y -= scores * (projection @ y)
    return -y[-1]  # its output was entered as 0, so its residual is minus the estimate


def local_pls(problem):
    """The estimate, and the seconds that it takes once the locality is chosen."""
    x, lab, times, _ = problem

    def estimate(locality, rows):
        values = np.full(len(x), np.nan)
        for row, count in zip(rows, np.searchsorted(times, rows), strict=True):
            past = times[:count][-MEMORY:]
            values[row] = weighted_pls(x[past], lab[past], x[row], locality)
        return values

    locality, gain = choose(problem, {one: estimate(one, problem.judged) for one in LOCALITIES})
    seconds, values = timed(partial(estimate, locality, np.arange(problem.judged[0], len(x))))
    return bias_update(values, lab, gain), seconds


def estimates(case):
    """Each peer's estimate for every row, by name; and the seconds of locally weighted PLS."""
    problem = Problem(features(case), case.lab, case.whole.times, len(case.record.y))
    trees = ExtraTreesRegressor(60, min_samples_leaf=2, max_features=0.5, random_state=0)
    local, seconds = local_pls(problem)
    return {
        "ridge": ridge(problem),
        "moving-window ridge": moving(problem, RidgeCV(np.logspace(-2, 3, 6)), (50, 200, 800), 150),
        "extra trees": moving(problem, trees, (200, 10_000), 45),
        "locally weighted PLS": local,
    }, seconds
