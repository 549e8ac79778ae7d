"""What the suites share."""

import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

import delaylib as dl

# Real measurements that the project may use but not carry.
MEASUREMENTS = Path(__file__).parents[2] / "shared" / "data"


def measurements(name):
    """The file's path, or None and a word on why its rows are missing."""
    if (MEASUREMENTS / name).exists():
        return MEASUREMENTS / name
    print(f"Skipped: {name} is not part of the project, and is absent here.", file=sys.stderr)


def gas_furnace():
    if path := measurements("gas-furnace.csv"):
        u, y = np.loadtxt(path, delimiter=",", skiprows=1).T
        return dl.Record(u, y, np.arange(len(y)))


def row(work, measured, target="", met=True):
    return {"work": work, "measured": measured, "target": target, "met": bool(met)}


def timed(call, repeats=1):
    """The least time of `repeats` calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_megabytes(call):
    """The most memory that a call holds at once, beyond what it was given."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def python(*arguments, repeats=1, **environment):
    """The seconds that a new Python process takes."""
    command, environment = [sys.executable, *map(str, arguments)], os.environ | environment
    options = {"env": environment, "check": True, "capture_output": True}
    return timed(lambda: subprocess.run(command, **options), repeats)[0]
