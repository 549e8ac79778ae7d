"""Monte Carlo studies of `fit`, on seeds that no test or notebook uses."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

import delaylib as dl
from benchmarks.measure import timed

FIRST_SEED = 900_000


def study(example, *arguments, seeds=200, u=None, **options):
    """Fit `seeds` fresh records with `dl.fit(record, *arguments)`. A refusal counts as a miss."""
    dl.fit(example.simulate(0, **options).record, *arguments)  # compiling is timed elsewhere
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        sim = example.simulate(
            seed, u=u(np.random.default_rng([seed, 1])) if u else None, **options
        )
        row = {"error": np.inf, "covered": 0.0, "rate": 0.0, "structure": False, "refused": False}
        row["known"] = example.error(example.least_squares(sim.record, sim.delays))
        try:
            row["seconds"], fit = timed(lambda: dl.fit(sim.record, *arguments))  # noqa: B023
        except ValueError:
            rows.append(row | {"refused": True})
            continue
        if len(fit.theta) == len(example.theta):
            row["error"] = example.error(fit.theta)
            row["covered"] = np.mean(np.abs(fit.theta - example.theta) < 1.96 * fit.stderr)
        row["rate"] = np.mean(fit.delays == sim.delays)
        size = len(fit.delay_probabilities)
        row["structure"] = (fit.model, size) == (example.model, example.max_delay + 1)
        laws = {"delay_law": fit.delay_law, "noise_law": fit.noise_law}
        rows.append(row | laws | {"correlation": fit.noise_correlation, "std": fit.noise_std})
    return SimpleNamespace(**pd.DataFrame(rows))


def count(flags):
    return f"{np.sum(flags)} of {len(flags)}"


def gain(fit):
    """The steady-state gain of a one-input fit."""
    ((b, f),) = fit.model.polynomials(fit.theta)
    return b.sum() / f.sum()
