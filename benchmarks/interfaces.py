"""What a user waits for: imports, first calls, the command and the report, and awkward records."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.signal

import delaylib as dl
from benchmarks.measure import children_time, python, row, timed
from delaylib.compendium import paths
from delaylib.compendium.examples import EXAMPLE1, record_table

SET_UP = "import numpy as np, delaylib as dl; z = np.random.default_rng(0).normal(size=(999, 2)); "
BURSTS = "dl.simulate(dl.FIR(2), [1, 0.5], 4000, 4, 3, stay_probability=0.9).record"
# Reads the file, and writes a table of the result's shape.
COPY = (
    "import sys, pandas as pd; t = pd.read_csv(sys.argv[1]); "
    "t[['time']].assign(value=t.u / 3, std=t.u / 7).to_csv(sys.argv[2], index=False)"
)
COMPILED = {
    "`stochastic_gradient`": "dl.stochastic_gradient(z[:, 0], z[:, 1], (1, 1, 1))",
    "`excitation`": "dl.excitation(z)",
    "`ARMAX.simulate`": "dl.ARMAX(A=[0.5], B=[1], C=[]).simulate(z[:, 0], z[:, 1])",
    "`fit` with nothing given": "dl.fit(dl.EXAMPLE1.simulate(0).record)",
    "`fit` with bursts": f"dl.fit({BURSTS}, dl.FIR(2), 3)",
}


def awkward():
    rng = np.random.default_rng(3)
    smooth = scipy.signal.lfilter([1], [1, -0.95], rng.normal(size=8000))
    yield "coloured input", dl.FIR(6), EXAMPLE1.theta, {"u": smooth, "period": 4, "max_delay": 3}
    yield (
        "12 inputs",
        dl.FIR(5),
        rng.normal(size=60),
        {"length": 12_000, "period": 4, "max_delay": 3},
    )
    yield (
        "an output in 1,000 samples",
        dl.FIR(6),
        EXAMPLE1.theta,
        {"length": 10**6, "period": 1000, "max_delay": 3},
    )
    slow = dl.OutputError(1, 1, 5), [0.02, -0.98]
    yield (
        "a slow plant, an output in 500",
        *slow,
        {"length": 200_000, "period": 500, "max_delay": 5, "noise_std": 0.01},
    )
    yield (
        "delays of 0–30",
        dl.FIR(6),
        EXAMPLE1.theta,
        {"length": 8000, "period": 4, "max_delay": 30},
    )


def functions():
    dl.fit(EXAMPLE1.simulate(0, stay_probability=0.9, noise_correlation=0.8).record)
    for name, model, theta, options in awkward():
        record = dl.simulate(model, theta, seed=3, **options).record
        given, fit = timed(lambda: dl.fit(record, model, options["max_delay"]))  # noqa: B023
        error = np.linalg.norm(fit.theta - theta) / np.linalg.norm(theta)
        words = timed(fit.summary)[0]
        free, chosen = timed(lambda: dl.fit(record))  # noqa: B023
        text = f"{given:.2f} s, summary {words:.1f} s, error {error:.3f}"
        text += (
            f"; with nothing given {free:.1f} s, {chosen.noise_std / fit.noise_std:.2f} of its σ"
        )
        yield row(
            f"`fit`, {name}",
            text + (", same model" if chosen.model == model else ", another model"),
        )


def commands(folder):
    fit = ("-m", "delaylib", "fit")
    plant = (
        paths.input_file("plant.csv"),
        "--input",
        "steam",
        "feed",
        "--output",
        "purity",
        "--time",
        "timestamp",
    )
    big = record_table(dl.simulate(dl.FIR(6), EXAMPLE1.theta, 10**6, 8, 3))
    big.round(4).to_csv(folder / "big.csv")
    columns = (folder / "big.csv", "--input", "u", "--output", "y", "--time", "time")
    cpu = partial(python, repeats=3, clock=children_time)
    base, plain = cpu("-c", "import pandas, scipy.signal, scipy.optimize"), cpu(*fit, *plant)
    work = "`delaylib fit` on `plant.csv`, against importing its libraries, in CPU time"
    yield ratio(work, plain, base, most=2.5)
    report = cpu(*fit, *plant, "--report", folder / "a.html")
    yield ratio("The same with `--report`, against without", report, plain)
    given = ("--order", 6, "--max-delay", 3, "--save", folder / "model.json")
    for work, words in {
        "`delaylib fit` on a million rows, order and `max_delay` given": (*columns, *given),
        "The same with nothing given": columns,
    }.items():
        yield row(work, f"{python(*fit, *words):.1f} s")
    files = (folder / "model.json", folder / "big.csv", "--out", folder / "now.csv")
    seconds = python("-m", "delaylib", "predict", *files)
    base = python("-c", COPY, folder / "big.csv", folder / "copy.csv")
    yield ratio("`delaylib predict` on a million rows, against pandas alone", seconds, base)


def ratio(work, seconds, base, most=2):
    text = f"{seconds:.1f} against {base:.1f} s: {seconds / base:.1f} times"
    return row(work, text, f"≤ {most} times", seconds <= most * base)


def run():
    base = python("-c", "import scipy.linalg", repeats=9)
    for work, words in {
        "`import delaylib`": ("-c", "import delaylib"),
        "`delaylib --help`": ("-m", "delaylib", "--help"),
    }.items():
        seconds = python(*words, repeats=9)
        text = f"{seconds:.2f} against {base:.2f} s: {seconds / base:.2f} times"
        yield row(
            f"{work}, against `import scipy.linalg`", text, "≤ 1.5 times", seconds <= 1.5 * base
        )
    with tempfile.TemporaryDirectory() as name:
        for k, (work, code) in enumerate(COMPILED.items()):
            first, later = (
                python("-c", SET_UP + code, NUMBA_CACHE_DIR=f"{name}/{k}") for _ in range(2)
            )
            yield row(
                f"{work} in a new process", f"{first:.1f} s the first time ever, then {later:.1f} s"
            )
        yield from commands(Path(name))
    yield from functions()
