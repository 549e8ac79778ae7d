"""What the suites share."""

import os
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import delaylib as dl

# Real measurements that the project may use but not carry.
MEASUREMENTS = Path(__file__).parents[2] / "shared" / "data"
PROCESSES = 2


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


def timed(call, repeats=1, clock=time.perf_counter):
    """The least time of `repeats` calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = call()
        times.append(clock() - start)
    return min(times), result


def cpu_timed(call, repeats=1):
    """The same in CPU seconds, which leave out the wait for a busy core."""
    return timed(call, repeats, clock=time.process_time)


def warm_up():
    """Load the compiled loops, since that is timed elsewhere."""
    record = dl.EXAMPLE1.simulate(0, stay_probability=0.9, noise_correlation=0.8).record
    dl.fit(record).nowcast(record)


@cache
def pool():
    return ProcessPoolExecutor(PROCESSES, get_context("forkserver"), initializer=warm_up)


def each(function, *arguments):
    """`map`, as a list, shared among processes. Only `cpu_timed` may take a time in there."""
    return list(pool().map(function, *arguments))


def peak_megabytes(call):
    """The most memory that a call holds at once, beyond what it was given."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def children_time():
    """The CPU seconds of the processes that this one has started and seen end."""
    times = os.times()
    return times.children_user + times.children_system


def python(*arguments, repeats=1, clock=time.perf_counter, **environment):
    """The seconds that a new Python process takes."""
    command, environment = [sys.executable, *map(str, arguments)], os.environ | environment
    options = {"env": environment, "check": True, "capture_output": True}
    return timed(lambda: subprocess.run(command, **options), repeats, clock)[0]
