"""Executed notebooks as web pages."""

import html
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nbconvert.exporters.html import HTMLExporter

from delaylib.compendium import paths, runner

# nbconvert's full templates fetch scripts, and a report must stand alone.
PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title><style>
body {{ max-width: 56rem; margin: 2rem auto; padding: 0 1rem; font: 16px/1.5 sans-serif }}
pre {{ font-size: 13px; overflow-x: auto }} img {{ max-width: 100%; height: auto }}
table {{ border-collapse: collapse; font-size: 14px }} .anchor-link {{ display: none }}
td, th {{ padding: .2rem .6rem; border-bottom: 1px solid #ddd; text-align: left }}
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


def write_report(target: Path, title: str, parameters: Mapping[str, Any]) -> None:
    """Run the cells of notebook 08 that are tagged `report`, and write them as one page."""
    if target.suffix.lower() not in (".html", ".htm") or not target.parent.is_dir():
        raise ValueError(f"the report is {target}; name an .html file in a folder that exists")
    notebook = runner.read(paths.find_notebook("08"))
    notebook.cells = [cell for cell in notebook.cells if "report" in cell.metadata.get("tags", ())]
    run = runner.execute(notebook, parameters)
    if run.error:
        raise ValueError(f"the report failed in {run.error}")
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    page = PAGE.format(title=html.escape(title), body=exporter.from_notebook_node(run.notebook)[0])
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        Path(folder, "page").write_text(page, "utf-8")
        Path(folder, "page").replace(target)
