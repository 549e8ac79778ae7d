"""A fit or a backtest as one web page that stands alone, and reads on a phone."""

import base64
import io
import re
import warnings
from contextlib import ExitStack
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from delaylib import plotting
from delaylib.compendium import own_data
from delaylib.disk import write_whole
from delaylib.plant.display.summary import paragraphs_of
from delaylib.plant.display.table import answer
from delaylib.plant.replay import Backtest
from delaylib.plant.result import Fit

WIDTH = 4.4  # inches: a phone's screen, or half of a wider one
PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>{title}</title><style>
body {{ max-width: 56rem; margin: 1.5rem auto; padding: 0 .75rem; font: 16px/1.5 sans-serif }}
h1 {{ font-size: 1.5rem }} h1, li, td {{ overflow-wrap: anywhere }} td {{ min-width: 3.5em }}
table {{ border-collapse: collapse; width: 100%; font-size: min(1rem, 3.4vw) }}
th, td {{ padding: .3em; text-align: left; border-bottom: 1px solid #ddd }}
pre {{ font-size: 13px; margin: 0; overflow-wrap: anywhere }}
@media (max-width: 52rem) {{ pre {{ white-space: normal; margin: .4em 0 }} }}
.pair {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 22rem), 1fr));
  gap: 0 1.5rem }} img {{ width: 100%; max-width: 30rem }}
</style></head><body><h1>{title}</h1>{lead}{answer}
<p>The <em>gain</em> is the final change in the output after a unit step in an input. The
<em>dead time</em> is the first lag at which the output has moved, so the response may begin up to a
sample sooner. After that, most of the change takes one or two <em>time constants</em>.</p>
<div class="pair">{sections}</div><h2>In full</h2>{summary}</body></html>
"""
SECTIONS = {
    "Response and delays": "Check each response's sign, size and speed against what you know of "
    "the plant. The delays are those beyond the dead time.",
    "The check": "The last quarter of the outputs is simulated by a model that has seen only the "
    "rest, with no delay picked. The points should follow the diagonal.",
    "Output by output": "Runs of delays point to a queue or a drifting clock. The residuals should "
    "form an even band. They understate the error, as each output gets the delay that suits it.",
    "The data": "Look for what would mislead any model: a shutdown, a frozen sensor, or inputs "
    "that only move together.",
}
REPLAY = "The outputs should scatter around the estimate, and its bar should be the shortest."


def _section(title: str, text: str, figure: Figure) -> str:
    png = io.BytesIO()
    figure.set_layout_engine("constrained", hspace=0.08)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's text has every name
        figure.savefig(png, format="png", dpi=150, metadata={"Software": None})
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return f'<section><h2>{title}</h2><img alt="{title}" src="{source}"><p>{text}</p></section>'


def write_report(target: Path, title: str, fit: Fit, lead: str = "") -> None:
    """`lead` is HTML that comes before the fit."""
    record = fit.records[0]
    with ExitStack() as stack:
        layouts = [(2, 2.4, False)] * 3 + [(record.inputs + 1, 1.4, True)]
        canvases = [
            stack.enter_context(plotting.canvas(rows, height=height, width=WIDTH, sharex=shared))
            for rows, height, shared in layouts
        ]
        figures, (response, check, outputs, data) = zip(*canvases, strict=True)
        fit.plot([*response, *outputs, *check])
        own_data.draw_outline(data, own_data.outline(record), record)
        sections = "".join(map(_section, SECTIONS, SECTIONS.values(), figures, strict=False))
    parts = {
        "answer": answer(fit, command=True),
        "sections": sections,
        # On a narrow screen each paragraph is wrapped afresh, and its heading must still stand out.
        "summary": "\n".join(
            "<pre>" + re.sub(r"^\w+", r"<strong>\g<0></strong>", escape(text)) + "</pre>"
            for text in paragraphs_of(fit, command=True)
        ),
    }
    write_whole(target, PAGE.format(title=escape(title), lead=lead, **parts))


def write_backtest(target: Path, title: str, test: Backtest) -> None:
    """The conclusion and its figure, and then the page of the fit that was tested."""
    with plotting.canvas(2, height=2.4, width=WIDTH) as (_, axes):
        replay = _section("The replay", REPLAY, test.plot(axes))
    lead = f"{test._repr_html_()}{replay}<h2>The fit to the first part</h2>"
    write_report(target, title, test.fit, lead)
