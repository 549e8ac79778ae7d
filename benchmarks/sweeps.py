"""Sweeps of notebook 01, against one `papermill` command for each run."""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.measure import python, row, timed
from delaylib.runner.outputs import collect
from delaylib.runner.running import notebooks, runner
from delaylib.runner.running.notebooks import find_notebook

PLAIN_RUNS = 12


def words(runs, out):
    return "-m", "delaylib", "sweep", "01", f"seed=0:{runs}", "monte_carlo_runs=1", "--out", out


def table_only(runs, out):
    """Runs a second, start-up included; and the peak memory of the command and all its children."""
    start, peak = time.perf_counter(), 0
    command = psutil.Popen(
        [sys.executable, *words(runs, out), "--table-only"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    while command.poll() is None:
        with suppress(psutil.Error):
            family = [command, *command.children(recursive=True)]
            peak = max(peak, sum(getattr(p.memory_full_info(), "pss", 0) for p in family))
        with suppress(psutil.TimeoutExpired):
            command.wait(1)
    return runs / (time.perf_counter() - start), peak / 1e6


def run():
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(runner.CORES) as pool:
        folder = Path(name)

        def plain(seed):
            values = ("-p", "seed", seed, "-p", "monte_carlo_runs", 1)
            target = folder / f"{seed}.ipynb"
            python("-m", "papermill", find_notebook(1), target, *values, **runner.ONE_THREAD)
            return target

        seconds, targets = timed(lambda: list(pool.map(plain, range(PLAIN_RUNS))))
        base, expected = (
            PLAIN_RUNS / seconds,
            [collect(notebooks.read(path).cells) for path in targets],
        )
        yield row(f"`papermill`, {runner.CORES} commands at a time", f"{base:.2f} runs/s")

        rate = 100 / python(*words(100, folder / "full"))
        kept = pd.read_csv(folder / "full/results.csv").notebook[:PLAIN_RUNS]
        same = expected == [collect(notebooks.read(folder / "full" / name).cells) for name in kept]
        text = f"{rate:.2f} runs/s: {rate / base:.1f} times; same outputs: {same}"
        yield row("`delaylib sweep`, 100 runs", text, "≥ 4 times", same and rate >= 4 * base)

        (rate, few), (long_rate, many) = (table_only(n, folder / str(n)) for n in (100, 400))
        for runs, value in ((100, rate), (400, long_rate)):
            text = f"{value:.2f} runs/s: {value / base:.1f} times"
            yield row(f"`--table-only`, {runs:,} runs", text, "≥ 8 times", value >= 8 * base)
        text = f"{few:.0f} MB and {many:.0f} MB"
        yield row("Peak memory of all processes, 100 and 400 runs", text, "flat", many < 1.1 * few)
