"""How right the default `fit` is on the paper's own model."""

from dataclasses import replace
from functools import partial

import numpy as np

import delaylib as dl
from benchmarks.measure import gas_furnace, row
from benchmarks.studies import count, gain, study
from delaylib.compendium.examples import EXAMPLE1, EXAMPLE2

HARD = {
    "q = 8": (replace(EXAMPLE1, max_delay=8), {}),
    "q = 15": (replace(EXAMPLE1, max_delay=15), {}),
    "probabilities (0.7, 0.2, 0.07, 0.03)": (
        EXAMPLE1,
        {"delay_probabilities": [0.7, 0.2, 0.07, 0.03]},
    ),
    "80 outputs": (replace(EXAMPLE1, length=320), {}),
}


def held_input(hold, rng):
    return rng.normal(size=800).repeat(hold)[:800]


def run():
    for name, example in {"Example 1": EXAMPLE1, "Example 2": EXAMPLE2}.items():
        given = study(example, example.model, example.max_delay, seeds=400)
        ratio = given.error.median() / given.known.median()
        text = f"{given.error.median():.4f} against {given.known.median():.4f}: {ratio:.2f} times"
        yield row(
            f"{name}: median error, against known delays", text, "≤ 1.25 times", ratio <= 1.25
        )
        free = study(example)
        text = f"{count(free.structure)}; {free.seconds.median():.2f} s of CPU"
        text += f", at worst {free.seconds.max():.1f} s"
        met = free.structure.mean() >= 0.9 and free.seconds.max() < 3
        yield row(f"{name}, nothing given: right order and delay range", text, "≥ 90%, < 3 s", met)
    for name, (example, options) in HARD.items():
        hard = study(example, example.model, example.max_delay, **options)
        text = f"{count(hard.error < 0.1)}; intervals cover {hard.covered.mean():.1%}"
        yield row(
            f"Example 1, {name}: error below 0.1", text, "≥ 98%", np.mean(hard.error < 0.1) >= 0.98
        )
    for std in (0.1, 0.4):
        covered = study(replace(EXAMPLE1, noise_std=std), dl.FIR(6), 3, seeds=400).covered.mean()
        yield row(
            f"Example 1, σ = {std}: 95% intervals cover",
            f"{covered:.1%}",
            "92–98%",
            0.92 <= covered <= 0.98,
        )
    none = study(replace(EXAMPLE1, max_delay=0), dl.FIR(6), 3).delay_law == "none"
    yield row("No jitter, `max_delay=3`: none reported", count(none), "≥ 95%", none.mean() >= 0.95)
    for hold in (2, 3, 5, 4):
        steps = study(EXAMPLE1, dl.FIR(6), 3, seeds=100, u=partial(held_input, hold))
        right, what = (
            (steps.refused, "refused") if hold == 4 else (steps.error < 0.15, "error below 0.15")
        )
        yield row(f"Input held for {hold} samples: {what}", count(right))
    if furnace := gas_furnace():
        found = gain(dl.fit(furnace, dl.OutputError(3, 1, dead_time=3), 0))
        met = abs(found + 3.2) < 0.32
        yield row("Gas furnace: steady-state gain", f"{found:.2f}", "−3.2 ± 10%", met)
