"""Execute the notebooks, and publish their figures, tables and claims."""

import base64
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nbformat

from delaylib.compendium import paths
from delaylib.compendium.outputs import TAG
from delaylib.runner.outputs import difference
from delaylib.runner.rebuilding.destination import Destination
from delaylib.runner.rebuilding.provenance import CLAIMS, claims_table, results
from delaylib.runner.running import pool
from delaylib.runner.running.notebooks import find_notebook, own_cells
from delaylib.runner.running.runner import Job


class Rebuilt(NamedTuple):
    """How a rebuild compares with the published numbers."""

    out: Path
    figures: int
    tables: int
    moved: list[str]


def reproduce(names: Sequence[str] = (), out: Path | None = None, pdf: bool = False) -> Rebuilt:
    """Rebuild the named notebooks, or all, in `out`. The overview always runs, and runs last.

    With `pdf`, each figure is written as vectors too, beside its PNG.
    """
    out = (out or (paths.HOME if paths.IN_CHECKOUT else Path.cwd())).resolve()
    overview, *rest = paths.notebooks()
    chosen = {path.name: path for path in [*map(find_notebook, names)] or rest}
    overview = chosen.pop(overview.name, overview)
    running = [*chosen.values(), overview]
    destination = Destination(out, running, pdf)

    executed: dict[Path, Any] = {}
    with pool.local() as workers, pool.progress_bar(len(running)) as count:

        def execute(notebooks: Sequence[Path], **parameters: str) -> None:
            sources = {path: destination.read(path) for path in notebooks}
            jobs = {
                path: Job(nbformat.writes(nb), parameters, pdf=pdf, directory=str(path.parent))
                for path, nb in sources.items()
            }
            for path, run in workers.run(jobs.items()):
                if run.cause:
                    raise ValueError(
                        f"{path.name}, {run.cause}\nThe published files are unchanged."
                    )
                executed[path] = _with_outputs(sources[path], nbformat.reads(run.notebook, 4))
                count(path.stem)

        execute([*chosen.values()])
        files = {CLAIMS: claims_table(executed, out / CLAIMS).encode()}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "claims.csv").write_bytes(files[CLAIMS])
            execute([overview], claims_file=f"{folder}/claims.csv")

    for path, notebook in executed.items():
        files |= _take_pdfs(notebook.cells) | results(notebook.cells)
        files[f"notebooks/{path.name}"] = (nbformat.writes(notebook) + "\n").encode()
    changes = moved(files)
    changes += [f"{name}: no longer produced" for name in destination.publish(files, executed)]
    tables = sum(name.startswith("data/results") for name in files)
    return Rebuilt(out, sum(name.endswith(".png") for name in files), tables, changes)


def moved(files: dict[str, bytes]) -> list[str]:
    """A line for each table or claim among `files` that differs from the published one."""
    lines = []
    for name in sorted(name for name in files if name.endswith(".csv")):
        if not (paths.HOME / name).exists():
            lines.append(f"{name}: not published before")
            continue
        old, new = (paths.HOME / name).read_text("utf-8"), files[name].decode()
        if name == CLAIMS:
            lines += [f"{name}: {row}" for row in new.splitlines() if row not in old.splitlines()]
        elif change := difference(old, new):
            lines.append(f"{name}: {change}")
    return lines


def _take_pdfs(cells: Sequence[Any]) -> dict[str, bytes]:
    """Remove the figures' PDFs from the cells, so that a notebook is the same in either format."""
    return {
        f"figures/{shown.metadata[TAG].name}.pdf": base64.b64decode(pdf)
        for cell in cells
        for shown in cell.get("outputs", ())
        if TAG in shown.get("metadata", {}) and (pdf := shown.data.pop("application/pdf", None))
    }


def _with_outputs(source: Any, executed: Any) -> Any:
    """The notebook with its new outputs, and nothing else that differs from run to run."""
    pairs = zip(source.cells, own_cells(executed.cells), strict=True)
    code = [pair for pair in pairs if pair[0].cell_type == "code"]
    for count, (cell, done) in enumerate(code, 1):
        cell.outputs, cell.execution_count = done.outputs, count
        cell.metadata.pop("execution", None)
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    return source
