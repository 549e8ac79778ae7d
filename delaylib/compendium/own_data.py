"""What the notebook on a user's own data shares with `delaylib fit`."""

from typing import Any

import numpy as np
import pandas as pd

from delaylib.checks import InputError, whole
from delaylib.multirate.models import FIR, Model
from delaylib.multirate.output_error import OutputError
from delaylib.multirate.record import Record, time_scale

STRETCHES = 480  # into which a record is cut for drawing: about one for every two pixels


def model_from(order: int | None, dead_time: int | None, denominator: int) -> Model | None:
    """The model that these options describe; None leaves it to `fit`."""
    if order is None:
        if dead_time is not None or denominator:
            cause = "a dead time or a denominator needs an order too"
            raise InputError(cause, "give it, or neither", "give --order, or neither")
        return None
    whole("order", order, 1)  # OutputError would call it the numerator
    dead_time = 1 if dead_time is None else dead_time
    return OutputError(order, denominator, dead_time) if denominator else FIR(order, dead_time)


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
