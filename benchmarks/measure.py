"""What the suites share."""

import os
import subprocess
import sys
import time
import tracemalloc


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
