"""How a notebook shows its results.

A notebook writes no files. Each function here displays something and tags the output, in its
metadata, with the numbers behind it; `outputs.py` reads the tags back from an executed notebook.
Outside a notebook, as in the examples below, what would be displayed is printed as a dictionary.
"""

import base64
import inspect
import io
import json
import math
import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import matplotlib as mpl
import pandas as pd
from IPython import get_ipython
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
    """Show prose that quotes computed numbers. Nothing is collected.

    Parameters
    ----------
    markdown : str
        The text, in Markdown.

    Examples
    --------
    >>> from delaylib.compendium import report
    >>> report.say(f"The error is **{1 / 8:.1%}**.")
    {'text/markdown': 'The error is **12.5%**.'}
    """
    _show({"text/markdown": markdown})


def seconds(elapsed: float) -> str:
    """Write a measured time in the one spelling that the notebooks' regression tests pass over.

    Parameters
    ----------
    elapsed : float
        The time in seconds, above 0.

    Returns
    -------
    str
        The time, to at least three significant digits.

    Raises
    ------
    ValueError
        If `elapsed` is not above 0.

    Examples
    --------
    >>> from delaylib.compendium import report
    >>> report.seconds(1.5)
    '⏱ 1.50 s'
    """
    return f"⏱ {elapsed:.{max(0, 2 - math.floor(math.log10(elapsed)))}f} s"


def show(frame: pd.DataFrame, digits: int = 3) -> None:
    """Show a table that is not collected, such as one of timings.

    Parameters
    ----------
    frame : pandas.DataFrame
        The table. Its index is shown if it has a name.
    digits : int, default 3
        The significant digits to show.

    Examples
    --------
    >>> import pandas as pd
    >>> from delaylib.compendium import report
    >>> report.show(pd.DataFrame({"seconds": [1.5]}))
    {'text/html': '<table...1.5...</table>'}
    """
    _show({"text/html": _rendered(frame, digits)["text/html"]})


def table(name: str, frame: pd.DataFrame, digits: int = 3) -> None:
    """Show a table, which a rebuild collects as `data/results/NAME.csv`.

    Parameters
    ----------
    name : str
        The file's name, without its ending.
    frame : pandas.DataFrame
        The table. Its index is kept if it has a name.
    digits : int, default 3
        The significant digits to show. The file has ten.

    Raises
    ------
    ValueError
        If `name` holds anything but ASCII letters, digits and underscores.

    Examples
    --------
    >>> import pandas as pd
    >>> from delaylib.compendium import report
    >>> report.table("errors", pd.DataFrame({"EM": [0.25]}))
    {'text/html': '<table...0.25...</table>', 'text/plain': ...}
    """
    _show(_rendered(frame, digits), _stored(name, frame))


def data(name: str, frame: pd.DataFrame) -> None:
    """Show only the length of a long table, which a rebuild collects as `data/results/NAME.csv`.

    Parameters
    ----------
    name : str
        The file's name, without its ending.
    frame : pandas.DataFrame
        The table. Its index is kept if it has a name.

    Raises
    ------
    ValueError
        If `name` holds anything but ASCII letters, digits and underscores.

    Examples
    --------
    >>> import pandas as pd
    >>> from delaylib.compendium import report
    >>> report.data("counts", pd.DataFrame({"n": range(500)}))
    {'text/plain': 'data/results/counts.csv: 500 rows'}
    """
    _show({"text/plain": f"data/results/{name}.csv: {len(frame)} rows"}, _stored(name, frame))


def figure(name: str, frame: pd.DataFrame, **layout: Any) -> Callable[[Drawing], None]:
    """Show a figure, which a rebuild collects as `figures/NAME.png` with the table behind it.

    Parameters
    ----------
    name : str
        The name of the figure's file, and of `data/results/NAME.csv`, without the ending.
    frame : pandas.DataFrame
        The numbers to draw. Its index is kept if it has a name.
    **layout
        `rows` and `columns` of axes, the `height` of a row and the whole `width` in inches, and
        keywords of matplotlib's `subplots` such as `sharex`.

    Returns
    -------
    callable
        A decorator for `draw(axes, frame)`, which it calls at once unless only tables are wanted.
        The docstring of `draw` is the figure's alternative text.

    Raises
    ------
    ValueError
        From the decorator, if `name` holds anything but ASCII letters, digits and underscores.

    Examples
    --------
    >>> import pandas as pd
    >>> from delaylib.compendium import report
    >>> @report.figure("squares", pd.DataFrame({"square": [0, 1, 4, 9]}), height=2)
    ... def draw(ax, frame):
    ...     "The squares rise ever faster."
    ...     ax.plot(frame.square)
    {'image/png': ..., 'text/plain': 'squares'}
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


def sliders(draw: Callable[..., object], layout: dict[str, Any], **ranges: Any) -> None:
    """Show a figure that sliders redraw, if a person is running the notebook.

    Under papermill and nbval it shows nothing, so put a still `figure` before it.

    Parameters
    ----------
    draw : callable
        Called as ``draw(axes, **values)`` each time that a slider is let go. Its own defaults are
        the values to start from.
    layout : dict
        The keywords of `figure`: `rows`, `columns`, `height` and so on.
    **ranges : tuple
        For each slider, under the name of its argument, ``(lowest, highest, step)``.

    Examples
    --------
    >>> from delaylib.compendium import report
    >>> def draw(ax, power=2):
    ...     ax.plot([k**power for k in range(5)])
    >>> report.sliders(draw, {"height": 2}, power=(1, 4, 1))
    """
    # Only a front end with a person behind it lets the kernel ask for input.
    if (shell := get_ipython()) and shell.get_parent()["content"].get("allow_stdin"):
        import ipywidgets

        def redraw(**values: Any) -> None:
            with plotting.canvas(**layout) as (canvas, axes):
                draw(axes, **values)
                size: dict[str, Any] = {"image/png": {"width": round(96 * canvas.get_figwidth())}}
                _show({"image/png": _png(canvas)}, **size)

        redraw.__signature__ = inspect.signature(partial(draw, None))  # type: ignore[attr-defined]
        display(box := ipywidgets.interactive(redraw, **ranges))
        for slider in box.kwargs_widgets:
            slider.continuous_update = False


def numbers(**values: float) -> None:
    """Show a run's headline numbers, which a sweep collects as columns of its table.

    Parameters
    ----------
    **values : float
        Each number, under the name of its column. NaN and infinity are allowed.

    Raises
    ------
    TypeError or ValueError
        If a value cannot be turned into one float.

    Examples
    --------
    >>> from delaylib.compendium import report
    >>> report.numbers(error_em=0.25)
    {'text/plain': 'error_em = 0.25'}
    """
    plain = {name: float(value) for name, value in values.items()}
    if journal := os.environ.get(NUMBERS):  # an output can be cleared or captured
        with open(journal, "ab", buffering=0) as file:
            file.write(json.dumps(plain).encode() + b"\n")
    text = "\n".join(f"{name} = {value:z.4g}" for name, value in plain.items())
    # As text, because a notebook's JSON cannot hold NaN or infinity.
    _show({"text/plain": text}, {"numbers": {name: repr(value) for name, value in plain.items()}})


def verdict(as_printed: bool, once_corrected: bool = False) -> str:
    """Give the verdict that follows from a claim's criterion.

    Parameters
    ----------
    as_printed : bool
        Whether the claim meets its criterion as the paper prints it.
    once_corrected : bool, default False
        Whether it does once it is corrected.

    Returns
    -------
    str
        "holds", "holds once corrected" or "does not hold".

    Examples
    --------
    >>> from delaylib.compendium import report
    >>> report.verdict(False, once_corrected=True)
    'holds once corrected'
    """
    return "holds" if as_printed else "holds once corrected" if once_corrected else "does not hold"


def over_choices(met: Iterable[bool]) -> str:
    """Give the verdict on a claim for which the paper leaves a choice unstated.

    Parameters
    ----------
    met : iterable of bool
        Whether the criterion is met under each choice. There must be at least one.

    Returns
    -------
    str
        "holds" if it always is, "does not hold" if it never is, and otherwise "depends".

    Examples
    --------
    >>> from delaylib.compendium import report
    >>> report.over_choices([True, False])
    'depends'
    """
    outcomes = set(map(bool, met))
    return "depends" if len(outcomes) > 1 else verdict(outcomes.pop())


def anchor(paper: str, where: str) -> str:
    """Name the place of a claim's verdict in its notebook.

    Parameters
    ----------
    paper, where : str
        The same as for `claim`.

    Returns
    -------
    str
        What a link to the verdict ends with, after the #.

    Examples
    --------
    >>> from delaylib.compendium import report
    >>> report.anchor("Chen and Guo", "Theorem 3")
    'chen-and-guo-theorem-3'
    """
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
    """Show the verdict on a paper's claim, which a rebuild collects as a row of `data/claims.csv`.

    Parameters
    ----------
    paper : str
        The paper that makes the claim.
    where : str
        Its figure, table, theorem or remark.
    claim : str
        The claim, in one sentence.
    published, recomputed : str
        What the paper reports, and what the notebook finds.
    verdict : str
        "holds", "holds once corrected", "depends", "does not hold" or "open".
    evidence : str, default "reproduced"
        What the verdict rests on: "reproduced", "searched" (for a counterexample) or "proved".

    Raises
    ------
    ValueError
        If `verdict` or `evidence` is none of these.

    Examples
    --------
    >>> from delaylib.compendium import report
    >>> report.claim("Paper", "Eq. 1", "2 + 2 = 4", published="4", recomputed="4", verdict="holds")
    {'text/markdown': '...**Eq. 1: holds** (reproduced). 2 + 2 = 4...'}
    """
    for name, value, known in (("verdict", verdict, VERDICTS), ("evidence", evidence, EVIDENCE)):
        if value not in known:
            raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(known)}")
    row = {"paper": paper, "where": where, "claim": claim, "published": published}
    row |= {"recomputed": recomputed, "verdict": verdict, "evidence": evidence}
    how = "searched for a counterexample" if evidence == "searched" else evidence
    name = anchor(paper, where)
    text = (  # JupyterLab removes an id, and follows its own attribute
        f'> <span id="{name}" data-jupyter-id="{name}">**{where}: {verdict}** ({how}). {claim}'
        "</span>\n>\n"
        f"> *Published:* {published}\n>\n> *Recomputed:* {recomputed}"
    )
    _show({"text/markdown": text}, {"claim": row})
