"""Executed notebooks as web pages."""

import html
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from nbconvert.exporters.html import HTMLExporter
from nbconvert.filters.markdown_mistune import markdown2html_mistune

from delaylib.compendium import paths
from delaylib.compendium.running import pool, runner

# nbconvert's templates fetch scripts, and a report must stand alone.
PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title><style>
body {{ max-width: 56rem; margin: 2rem auto; padding: 0 1rem; font: 16px/1.5 sans-serif }}
pre {{ font-size: 13px; overflow-x: auto }} img {{ max-width: 100%; height: auto }}
.anchor-link {{ display: none }} h1 {{ overflow-wrap: anywhere }}
</style></head><body><h1>{title}</h1>{body}</body></html>
"""


def export(out: Path) -> Path:
    """Write every notebook as a page, linked to the others. Returns the first page."""
    out.mkdir(parents=True, exist_ok=True)
    exporter = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
    for path in paths.notebooks():
        resources = {"metadata": {"name": path.stem}}
        page, _ = exporter.from_notebook_node(runner.read(path), resources)
        page = re.sub(r'(href="\d\d_\w+)\.ipynb', r"\1.html", page)
        (out / f"{path.stem}.html").write_text(page, "utf-8")
    return out / f"{paths.notebooks()[0].stem}.html"


def refuse_target(target: Path) -> None:
    """Raise unless a report can go there. The suffix keeps a slip from overwriting the data."""
    if target.suffix.lower() not in (".html", ".htm") or not target.parent.is_dir():
        raise ValueError(f"the report is {target}; name an .html file in a folder that exists")


def _cell(cell: Any) -> str:
    """The prose, printed text and figures of a cell. Only the prose is read as markup."""
    if cell.cell_type == "markdown":
        return markdown2html_mistune(cell.source)
    parts = []
    for output in cell.outputs:
        if output.get("name") == "stdout":
            parts.append(f"<pre>{html.escape(output.text)}</pre>")
        elif png := output.get("data", {}).get("image/png"):
            width, name = output.metadata["image/png"]["width"], output.data["text/plain"]
            alt = html.escape(name.removeprefix("own_data_"))
            parts.append(f'<img alt="{alt}" width="{width}" src="data:image/png;base64,{png}">')
    return "".join(parts)


def write_report(target: Path, title: str, parameters: Mapping[str, Any]) -> None:
    """Run the cells of notebook 08 that are tagged `report`, and write them as one page."""
    notebook = runner.read(paths.find_notebook("08"))
    notebook.cells = [cell for cell in notebook.cells if "report" in cell.metadata.get("tags", ())]
    with pool.local(1) as workers:
        ((_, run),) = workers.run([(None, runner.Job(nbformat.writes(notebook), dict(parameters)))])
    if run.cause:
        raise ValueError(f"the report failed: {run.cause}")
    body = "".join(map(_cell, nbformat.reads(run.notebook, 4).cells))
    paths.write_whole(target, PAGE.format(title=html.escape(title), body=body))
