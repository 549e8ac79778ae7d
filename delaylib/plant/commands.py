"""What the commands do beyond one call of the library."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from delaylib.checks import Array
from delaylib.disk import replacing
from delaylib.multirate.record import Record
from delaylib.plant.display.summary import warnings_of
from delaylib.plant.files.read import read_record
from delaylib.plant.sensor.nowcast import Nowcast
from delaylib.plant.sensor.sensor import load


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without those that the command line left out."""
    return {name: value for name, value in options.items() if value is not None}


def split_off(record: Record, inputs: int) -> tuple[Record, Array | None]:
    """The record with its first `inputs` columns; and the others, as set points."""
    if record.inputs == inputs:
        return record, None
    u = record.u[:, 0] if inputs == 1 else record.u[:, :inputs]
    setpoints = pd.DataFrame(record.u[:, inputs:]).ffill().bfill()  # one stands until it is moved
    return replace(record, u=u, input_names=record.input_names[:inputs]), setpoints.to_numpy()


def predict(model: Path, files: list[Path], out: Path, **reading: Any) -> tuple[Nowcast, list[str]]:
    """Write a saved model's nowcast, and give it with its notes. Options default to the fit's."""
    plant = load(model)
    names, output = plant.signals.input_names, plant.signals.output_name
    if len(reading["inputs"] or names) != len(names):
        listed = ", ".join(names)
        raise ValueError(f"the model's inputs are {listed}; name a column for each with --input")
    optional = not reading["output"]
    usual = {"inputs": names, "output": output, "time": plant.signals.time_names}
    reading |= {option: usual[option] for option in usual if not reading[option]}
    reading = plant.signals.options(reading["inputs"]) | given(reading)
    record = read_record(*files, output_optional=optional, **reading)
    renamed = zip((*names, output), (*record.input_names, record.output_name), strict=True)
    units = {name: record.units[own] for name, own in renamed if own in record.units}
    now = plant.nowcast(replace(record, input_names=names, units=units))
    frame = now.to_frame()
    if frame.index.name.startswith(tuple("=+-@")):  # or a spreadsheet would run it
        frame.index.name = f"'{frame.index.name}"
    if frame.index.dtype.kind == "f" and not (frame.index % 1).any():
        frame.index = frame.index.astype(int)
    with replacing(out) as draft:
        frame.to_csv(draft)
    findings = [f"from the model's fit: {text}" for text in warnings_of(plant, command=True)]
    return now, [*now.notes, *findings]
