"""The answer: each input's gain, dead time and time constant, and then any check that failed."""

import math
from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING

from delaylib.plant.diagnostics.findings import Z
from delaylib.plant.display.summary import PROMPT, may_be_feedback, span, warnings_of

if TYPE_CHECKING:
    from delaylib.plant.sensor.sensor import SoftSensor

HEADINGS = ("Input", "Gain", "95% interval", "Dead time", "Time constant")


def _interval(value: float, error: float) -> str:
    """Both ends to the place of the error's second digit."""
    places = 1 - math.floor(math.log10(error)) if 0 < error < math.inf else math.inf
    style = f".{max(places, 0)}f" if abs(places) < 9 else ".6g"
    return f"{value - error:z{style}} to {value + error:z{style}}"


def _rows(plant: SoftSensor) -> Iterator[tuple[str, ...]]:
    for k, (name, one) in enumerate(zip(plant.signals.input_names, plant.transfers, strict=False)):
        gain, error = one.gain, Z * plant.gain_stderr[k] if plant._small else 0
        interval = _interval(gain, error) if plant._small else "not computed"
        if one.model:
            pace = span(plant, one.time_constant, 3) + " (mean lag)" * (len(one.f) == 1)
            text = f"{gain:.4g}{plant.signals.per(name)}"
            yield name, text, interval, span(plant, one.dead_time), pace
            if may_be_feedback(plant, k):
                yield (f"{name}: {PROMPT}",)
        else:
            yield name, "no effect that can be seen", interval, "–", "–"


def _cells(tag: str, cells: tuple[str, ...]) -> str:
    wide = f' colspan="{len(HEADINGS)}"' * (len(cells) == 1)
    return "<tr>" + "".join(f"<{tag}{wide}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def answer(plant: SoftSensor, command: bool = False) -> str:
    """As HTML, in which the user's names stay text."""
    headings: tuple[str, ...] = HEADINGS
    rows = list(_rows(plant))
    if not rows:
        pairs = enumerate(zip(plant.theta, Z * plant.stderr, strict=True))
        rows = [(f"theta[{k}]", f"{v:.4g}", _interval(v, h)) for k, (v, h) in pairs]
        headings = ("Parameter", "Value", "95% interval")
    table = f"<table><thead>{_cells('th', headings)}</thead><tbody>"
    table += "".join(_cells("td", row) for row in rows) + "</tbody></table>"
    checks = "<p><strong>Every check is passed.</strong></p>"
    if warnings := "".join(f"<li>{escape(text)}</li>" for text in warnings_of(plant, command)):
        checks = (
            f"<p><strong>Read these before you use the numbers.</strong></p><ul>{warnings}</ul>"
        )
    # The classes keep Jupyter from reading a name with dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{checks}</div>'
