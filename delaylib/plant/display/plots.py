"""The plots of a validation and of a nowcast, and what all plots of a plant share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
lazy from matplotlib import pyplot

from delaylib.plotting import COLOURS, REFERENCE, band, canvas

MOST_POINTS = 3000  # in one scatter plot


def drawn(draw: Callable[[Any], object], axes: Any, **layout: Any) -> Any:
    """The figure of `draw(axes)`; with no axes given, a new one in pyplot's care."""
    if axes is None:
        with canvas(new=pyplot.figure, **layout) as (_, axes):
            return drawn(draw, axes)
    draw(axes)
    return np.ravel(axes)[0].figure


def literal(text: str) -> str:
    """A user's words, which matplotlib must not read as mathematics or as a hidden label."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def simulation(axes: Any, validation: Any, name: str) -> None:
    numbers, measured, simulated, explained, ceiling = validation
    title = f"{explained:z.0%} explained, about {ceiling:z.0%} possible"
    title = title if ceiling > 0 else "Jitter and noise outweigh the response here"
    held_back(axes, numbers, measured, simulated, name, title)


def held_back(
    axes: Any, numbers: Any, measured: Any, simulated: Any, name: str, title: str
) -> None:
    """Outputs that a model has not seen, beside its simulation and against it."""
    (series, scatter), name = axes, literal(name)
    series.plot(numbers[:100], simulated[:100], linewidth=1, label="simulated")
    series.plot(numbers[:100], measured[:100], ".", label="measured")
    series.set(title="Simulation of held-back data", xlabel="number of the output", ylabel=name)
    series.margins(y=0.25)
    series.legend(loc="upper right", ncols=2)
    series.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    every = 1 + len(measured) // MOST_POINTS
    scatter.plot(simulated[::every], measured[::every], ".", markersize=3)
    scatter.axline((measured.mean(),) * 2, slope=1, **REFERENCE)
    scatter.set(title=title, xlabel=f"simulated {name}", ylabel=f"measured {name}")


def nowcast(ax: Axes, frame: Any, rows: Any, y: Any, name: str) -> None:
    """`frame` has an estimate's `value` and `std`; the outputs `y` were logged at its `rows`."""
    shown, every = frame[:: 1 + len(frame) // MOST_POINTS], 1 + len(y) // MOST_POINTS
    low, high = (shown["value"] + way * 1.96 * shown["std"] for way in (-1, 1))
    ax.plot(shown["value"], linewidth=1, label="estimate")
    band(ax, shown.index, low, high, COLOURS[0], label="95% band")
    middle, reach = shown["value"].median(), 3 * np.ptp(shown["value"]) + 5 * shown["std"].median()
    outputs = np.clip(y, middle - reach, middle + reach)  # or one outlier would flatten the rest
    ax.plot(frame.index[rows[::every]], outputs[::every], ".", label="outputs, as logged")
    ax.set(xlabel=literal(frame.index.name), ylabel=literal(name))
    if frame.index.dtype.kind == "M":
        ax.xaxis.set_major_formatter(
            ConciseDateFormatter(ax.xaxis.get_major_locator(), frame.index.tz)
        )
    ax.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=3)
