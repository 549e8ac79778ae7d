"""What `delaylib fit`, `delaylib predict` and the notebooks on users' data share."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from delaylib.checks import Array
from delaylib.disk import replacing
from delaylib.files.read import read_record
from delaylib.fitting.display.summary import time_scale
from delaylib.fitting.sensor import load
from delaylib.multirate.models import FIR, Model
from delaylib.multirate.output_error import OutputError
from delaylib.multirate.record import Record

STRETCHES = 480


def model_from(order: int | None, dead_time: int | None, denominator: int) -> Model | None:
    """The model that these options describe; None leaves it to `fit`."""
    if order is None:
        if dead_time is not None or denominator:
            raise ValueError("a dead time or a denominator needs an order too; give it, or neither")
        return None
    dead_time = 1 if dead_time is None else dead_time
    return OutputError(order, denominator, dead_time) if denominator else FIR(order, dead_time)


def split_off(record: Record, inputs: int) -> tuple[Record, Array | None]:
    """The record with its first `inputs` columns; and the others, as set points."""
    if record.inputs == inputs:
        return record, None
    u = record.u[:, 0] if inputs == 1 else record.u[:, :inputs]
    setpoints = pd.DataFrame(record.u[:, inputs:]).ffill().bfill()  # one stands until it is moved
    return replace(record, u=u, input_names=record.input_names[:inputs]), setpoints.to_numpy()


def predict(model: Path, file: Path, second_file: Path | None, out: Path, **reading: Any) -> Record:
    """Write a saved model's nowcast. Columns that are not named are those of the fit."""
    plant = load(model)
    names, output = plant.signals.input_names, plant.signals.output_name
    if len(reading["inputs"] or names) != len(names):
        listed = ", ".join(names)
        raise ValueError(f"the model's inputs are {listed}; name a column for each with --input")
    optional = not reading["output"]
    usual = {"inputs": names, "output": output, "time": plant.signals.time_names}
    reading |= {option: usual[option] for option in usual if not reading[option]}
    record = read_record(file, second_file, output_optional=optional, **reading)
    renamed = zip((*names, output), (*record.input_names, record.output_name), strict=True)
    units = {name: record.units[own] for name, own in renamed if own in record.units}
    frame = plant.nowcast(replace(record, input_names=names, units=units)).to_frame()
    if frame.index.name.startswith(tuple("=+-@")):  # or a spreadsheet would run it
        frame.index.name = f"'{frame.index.name}"
    if frame.index.dtype.kind == "f" and not (frame.index % 1).any():
        frame.index = frame.index.astype(int)
    with replacing(out) as draft:
        frame.to_csv(draft)
    return record


def outline(record: Record) -> pd.DataFrame:
    """The extremes of each input and of the output, by stretch, so that thinning hides no spike."""
    width = -(-len(record.u) // STRETCHES)
    u = pd.DataFrame(record.u).groupby(np.arange(len(record.u)) // width).agg(["min", "max"])
    u.columns = [f"input{k + 1}_{end}" for k, end in u.columns]
    y = pd.Series(record.y).groupby(record.times // width).agg(["min", "max"])
    table = u.join(y.add_prefix("output_"))
    return table.set_axis(table.index * width * time_scale(record)[0]).rename_axis("time")


def draw_outline(axes: Any, table: pd.DataFrame, record: Record) -> None:
    """One axes for each input, and the last for the output."""
    for k, ax in enumerate(axes[:-1], 1):
        low, high = table[f"input{k}_min"], table[f"input{k}_max"]
        ax.fill_between(table.index, low, high, color="C0", linewidth=0.8)
    axes[-1].plot(table[["output_min", "output_max"]], ".", color="C1", markersize=3)
    axes[-1].set_xlabel(f"time from the start ({time_scale(record)[1]})")
    for ax, name in zip(axes, (*record.input_names, record.output_name), strict=True):
        ax.set_title(name, parse_math=False)
