"""Monte Carlo studies of `fit`, on seeds that no test or notebook uses."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd

import delaylib as dl
from benchmarks.measure import cpu_timed, each

FIRST_SEED = 900_000


def trial(example, arguments, u, options, seed):
    sim = example.simulate(seed, u=u(np.random.default_rng([seed, 1])) if u else None, **options)
    row = {"error": np.inf, "covered": 0.0, "rate": 0.0, "structure": False, "refused": False}
    row["known"] = example.error(example.least_squares(sim.record, sim.delays))
    try:
        row["seconds"], fit = cpu_timed(lambda: dl.fit(sim.record, *arguments))
    except ValueError:
        return row | {"refused": True}
    if len(fit.theta) == len(example.theta):
        row["error"] = example.error(fit.theta)
        row["covered"] = np.mean(np.abs(fit.theta - example.theta) < 1.96 * fit.stderr)
    row["rate"] = np.mean(fit.delays == sim.delays)
    size = len(fit.delay_probabilities)
    row["structure"] = (fit.model, size) == (example.model, example.max_delay + 1)
    names = {"delay_law": fit.delay_law, "noise_law": fit.noise_law}
    return row | names | {"correlation": fit.noise_correlation, "std": fit.noise_std}


def study(example, *arguments, seeds=200, u=None, **options):
    """Fit `seeds` fresh records with `dl.fit(record, *arguments)`. A refusal counts as a miss."""
    one = partial(trial, example, arguments, u, options)
    return SimpleNamespace(**pd.DataFrame(each(one, range(FIRST_SEED, FIRST_SEED + seeds))))


def count(flags):
    return f"{np.sum(flags)} of {len(flags)}"


def gain(fit):
    """The steady-state gain of a one-input fit."""
    ((b, f),) = fit.model.polynomials(fit.theta)
    return b.sum() / f.sum()
