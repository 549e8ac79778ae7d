"""How a notebook shows its results.

A notebook writes no files. Each function here displays something and tags the output, in its
metadata, with the numbers behind it; `outputs.py` reads the tags back from an executed notebook.
"""

import base64
import io
import json
import math
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib as mpl
import pandas as pd
from IPython.display import display
from matplotlib.backends.backend_agg import FigureCanvasAgg

from delaylib import plotting
from delaylib.compendium.outputs import EVIDENCE, NUMBERS, TABLE_ONLY, TAG, VERDICTS, WITH_PDF

Drawing = Callable[[Any, pd.DataFrame], object]


def _show(bundle: dict[str, Any], tag: dict[str, Any] | None = None, **metadata: Any) -> None:
    if tag:
        metadata[TAG] = tag
    display(bundle, raw=True, metadata=metadata)


def _stored(name: str, frame: pd.DataFrame) -> dict[str, Any]:
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise ValueError(f"name is {name!r}; it names a file, so use letters, digits and _ only")
    text = frame.to_csv(index=any(frame.index.names), float_format="%.10g", lineterminator="\n")
    return {"name": name, "csv": text}


def _rendered(frame: pd.DataFrame, digits: int) -> dict[str, str]:
    def rounded(value: float) -> str:
        whole_part = 10 ** (digits - 1) <= abs(value) < 1e7
        return f"{value:,.0f}" if whole_part else f"{value:z.{digits}g}"

    flat = frame.reset_index() if any(frame.index.names) else frame
    flat = flat.map(lambda cell: rounded(cell) if isinstance(cell, float) else cell, "ignore")
    options = {"index": False, "na_rep": ""}
    return {"text/html": flat.to_html(border=0, **options), "text/plain": flat.to_string(**options)}


def _encoded(write: Callable[..., None], **options: Any) -> str:
    file = io.BytesIO()
    write(file, **options)
    return base64.b64encode(file.getvalue()).decode()


def _png(canvas: Any) -> str:
    # `savefig` would draw everything twice, the first time only to lay it out.
    write = FigureCanvasAgg(canvas).print_png
    return _encoded(write, metadata={"Software": None}, pil_kwargs={"compress_level": 3})


def _pdf(canvas: Any) -> str:
    with mpl.rc_context({"pdf.fonttype": 42}):  # TrueType, since publishers refuse Type 3 fonts
        return _encoded(canvas.savefig, format="pdf", metadata={"CreationDate": None})


def say(markdown: str) -> None:
    """Prose that quotes computed numbers."""
    _show({"text/markdown": markdown})


def seconds(elapsed: float) -> str:
    """A measured time, in the one spelling that the regression tests pass over."""
    return f"⏱ {elapsed:.{max(0, 2 - math.floor(math.log10(elapsed)))}f} s"


def show(frame: pd.DataFrame, digits: int = 3) -> None:
    """Show a table that is not published, such as one of timings."""
    _show({"text/html": _rendered(frame, digits)["text/html"]})


def table(name: str, frame: pd.DataFrame, digits: int = 3) -> None:
    """Show a table, published as `data/results/NAME.csv`. An index is kept if it has a name."""
    _show(_rendered(frame, digits), _stored(name, frame))


def data(name: str, frame: pd.DataFrame) -> None:
    """Publish a table that is too long to show."""
    _show({"text/plain": f"data/results/{name}.csv: {len(frame)} rows"}, _stored(name, frame))


def figure(name: str, frame: pd.DataFrame, **layout: Any) -> Callable[[Drawing], None]:
    """Decorate `draw(axes, frame)`; publishes `figures/NAME.png` and the table behind it.

    `layout` goes to `plotting.canvas`: rows, columns, height, sharex, sharey. The docstring of
    `draw` is the figure's alternative text.
    """

    def render(draw: Drawing) -> None:
        if os.environ.get(TABLE_ONLY):
            return _show({"text/plain": name}, _stored(name, frame))
        with plotting.canvas(**layout) as (canvas, axes):
            draw(axes, frame)
            bundle = {"image/png": _png(canvas), "text/plain": name}
            if os.environ.get(WITH_PDF):
                bundle["application/pdf"] = _pdf(canvas)
        alt = " ".join((draw.__doc__ or name.replace("_", " ")).split())
        image: dict[str, Any] = {
            "image/png": {"width": round(96 * canvas.get_figwidth()), "alt": alt}
        }
        _show(bundle, _stored(name, frame), **image)

    return render


def numbers(**values: float) -> None:
    """Show a run's headline numbers."""
    plain = {name: float(value) for name, value in values.items()}
    if journal := os.environ.get(NUMBERS):  # an output can be cleared or captured
        with open(journal, "ab", buffering=0) as file:
            file.write(json.dumps(plain).encode() + b"\n")
    text = "\n".join(f"{name} = {value:z.4g}" for name, value in plain.items())
    # As text, because a notebook's JSON cannot hold NaN or infinity.
    _show({"text/plain": text}, {"numbers": {name: repr(value) for name, value in plain.items()}})


def verdict(as_printed: bool, once_corrected: bool = False) -> str:
    """The verdict that follows from a claim's criterion."""
    return "holds" if as_printed else "holds once corrected" if once_corrected else "does not hold"


def over_choices(met: Iterable[bool]) -> str:
    """The verdict, from whether the criterion is met under each choice left open."""
    outcomes = set(map(bool, met))
    return "depends" if len(outcomes) > 1 else verdict(outcomes.pop())


def anchor(paper: str, where: str) -> str:
    """What a link to a claim's verdict ends with, after the #."""
    return re.sub(r"[^a-z0-9]+", "-", f"{paper} {where}".lower()).strip("-")


def claim(
    paper: str,
    where: str,
    claim: str,
    *,
    published: str,
    recomputed: str,
    verdict: str,
    evidence: str = "reproduced",
) -> None:
    """Show the verdict on one of a paper's claims; it becomes a row of `data/claims.csv`."""
    for name, value, known in (("verdict", verdict, VERDICTS), ("evidence", evidence, EVIDENCE)):
        if value not in known:
            raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(known)}")
    row = {"paper": paper, "where": where, "claim": claim, "published": published}
    row |= {"recomputed": recomputed, "verdict": verdict, "evidence": evidence}
    how = "searched for a counterexample" if evidence == "searched" else evidence
    text = (
        f'<span id="{anchor(paper, where)}"></span>\n\n'
        f"> **{where}: {verdict}** ({how}). {claim}\n>\n"
        f"> *Published:* {published}\n>\n> *Recomputed:* {recomputed}"
    )
    _show({"text/markdown": text}, {"claim": row})
