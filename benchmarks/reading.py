"""`read_record` beside `pandas.read_csv`, on files of a million rows."""

import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import cpu_timed, row, timed
from delaylib.plant.files.read import read_record

ROWS = 1_000_000


def tables():
    rng = np.random.default_rng(0)
    k = np.arange(ROWS)
    values = rng.normal(50, 5, (ROWS, 3)).round(4)
    values[k % 8 != 7, 2] = np.nan
    table = pd.DataFrame(values, columns=["steam", "feed", "purity"])
    dates = np.datetime64("2024-05-14T00:00:00") + k
    late = dates + rng.integers(-5, 6, ROWS).astype("m8[ms]")
    yield "numeric times", table.assign(time=0.1 * k)
    yield "whole-number times", table.assign(time=k)
    yield "ISO date-times", table.assign(time=dates.astype(str))
    yield "ISO date-times with offsets", table.assign(time=dates.astype(str) + "+02:00")
    table["steam"] = table["steam"].astype(object).where(k % 50_000 != 9, "Bad")
    yield "ISO, ms off, newest first, Bad cells", table.assign(time=late.astype(str))[::-1]


def long_export(path):
    """Nine inputs and an output, in rows of tag, time and value."""
    tags, samples = [f"tag{k}" for k in range(10)], ROWS // 10
    values = np.random.default_rng(0).normal(50, 5, (samples, 10)).round(4)
    dates = (np.datetime64("2024-05-14T00:00:00") + np.arange(samples)).astype(str)
    table = {"tag": np.tile(tags, samples), "time": dates.repeat(10), "value": values.ravel()}
    pd.DataFrame(table).to_csv(path, index=False)
    read = partial(read_record, path, inputs=tags[:9], output=tags[9], time="time")
    theirs = cpu_timed(partial(pd.read_csv, path), 3)[0]
    ours, record = cpu_timed(read, 3)
    tracemalloc.start()
    read()
    memory = tracemalloc.get_traced_memory()[1] / path.stat().st_size
    tracemalloc.stop()
    measured = f"{ours:.2f} s of CPU, {ours / theirs:.1f} times read_csv"
    measured += f"; memory {memory:.1f} times the file"
    met = np.array_equal(record.u, values[:, :9]) and ours <= 3 * theirs
    return row("A million rows of tag, time and value, ten tags", measured, "3 times", met)


def run():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "plant.csv"
        read = partial(read_record, path, inputs=["steam", "feed"], output="purity", time="time")
        for name, table in tables():
            table.to_csv(path, index=False)
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                theirs = timed(partial(pd.read_csv, path), 3)[0]
            ours, record = timed(read, 3)
            right = np.array_equal(record.times, np.arange(7, ROWS, 8))
            measured = f"{ours:.2f} s, {ours / theirs:.1f} times read_csv"
            yield row(f"A million rows, {name}", measured, "2 times", right and ours <= 2 * theirs)
        yield long_export(path)
