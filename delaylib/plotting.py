"""The figure style, and the plots that recur. Everything here takes plain arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#6B6B6B"
LINES: dict[str, dict[str, Any]] = {
    "EM": {"color": COLOURS[0], "linestyle": "-"},
    "EGD": {"color": COLOURS[1], "linestyle": "-."},
    "EMD": {"color": COLOURS[2], "linestyle": "--"},
}
REFERENCE: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1.3}
STYLE: dict[Any, Any] = {
    "figure.dpi": 130,
    "font.size": 9.5,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E9E9E9",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
}


@contextmanager
def canvas(
    rows: int = 1,
    columns: int = 1,
    height: float = 3.3,
    new: Callable[..., Figure] = Figure,
    width: float | None = None,
    **shared: Any,
) -> Iterator[tuple[Figure, Any]]:
    """A figure and its axes in the house style; the user's settings stay untouched."""
    with mpl.rc_context(STYLE):
        width = width or (6.6 if columns == 1 else 8.8)
        figure = new(figsize=(width, height * rows), layout="constrained")
        yield figure, figure.subplots(rows, columns, **shared)


def band(ax: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, **style: Any) -> None:
    """Shade the spread around a curve."""
    ax.fill_between(x, low, high, color=color, alpha=0.18, linewidth=0, **style)


def error_axes(ax: Axes, title: str = "") -> None:
    """Label a plot of the relative error against the iteration."""
    ax.set(xlabel="iteration k", ylabel="relative error δ", yscale="log", title=title)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.minorticks_off()
    ax.legend()


def delays(ax: Axes, true: ArrayLike, estimated: ArrayLike, color: str, title: str = "") -> None:
    """True delays as dots and estimates as rings, so that a miss is an empty ring."""
    outputs = np.arange(1, np.size(true) + 1)
    ax.plot(outputs, true, ".", color="black", markersize=3, label="true")
    ax.plot(outputs, estimated, "o", color=color, fillstyle="none", markersize=5, label="estimated")
    ax.set(xlabel="output i", ylabel="delay (samples)", title=title)
    ax.margins(x=0.01, y=0.2)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, borderpad=0)
