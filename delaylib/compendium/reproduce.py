"""Execute the notebooks, and publish their figures, tables and claims."""

import json
import os
import platform
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from delaylib.compendium import paths, runner
from delaylib.compendium.outputs import CLAIM_COLUMNS, collect, difference

PACKAGES = ("delaylib", "numpy", "scipy", "numba", "pandas", "matplotlib", "papermill")
CLAIMS, PROVENANCE = "data/claims.csv", "data/provenance.json"


class NotebookError(ValueError):
    """A notebook failed, so nothing was published."""


@dataclass(frozen=True)
class Rebuilt:
    """How a rebuild compares with the published numbers."""

    out: Path
    figures: int
    tables: int
    moved: list[str]


def reproduce(
    names: Sequence[str] = (),
    out: Path | None = None,
    progress: Callable[[int, int, str], None] = lambda done, total, name: None,
) -> Rebuilt:
    """Rebuild the named notebooks, or all, in `out`. The overview always runs, and runs last."""
    out = (out or (paths.HOME if paths.IN_CHECKOUT else Path.cwd())).resolve()
    overview, *rest = paths.notebooks()
    chosen = {path.name: path for path in [*map(paths.find_notebook, names)] or rest}
    overview = chosen.pop(overview.name, overview)
    provenance = json.loads((out / PROVENANCE).read_text()) if (out / PROVENANCE).exists() else {}
    for path in (overview, *chosen.values()):
        _refuse_to_overwrite_edits(path, out / "notebooks" / path.name, provenance)
    out.mkdir(parents=True, exist_ok=True)

    executed: dict[Path, Any] = {}
    progress(0, len(chosen) + 1, "")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        try:
            futures = {pool.submit(_execute, path): path for path in chosen.values()}
            for future in as_completed(futures):
                executed[futures[future]] = future.result()
                progress(len(executed), len(chosen) + 1, futures[future].stem)
        finally:
            pool.shutdown(cancel_futures=True)

    files = {CLAIMS: _claims(executed, out / CLAIMS).encode()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "claims.csv").write_bytes(files[CLAIMS])
        executed[overview] = _execute(overview, claims_file=f"{folder}/claims.csv")
    progress(len(executed), len(executed), overview.stem)

    earlier = {name for entry in provenance.values() for name in entry["files"]}
    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    for path, notebook in executed.items():
        made = results(notebook.cells)
        files |= made | {f"notebooks/{path.name}": (nbformat.writes(notebook) + "\n").encode()}
        provenance[path.stem] = {"files": sorted(made), "packages": versions}
        if path.parent != out / "notebooks":
            provenance[path.stem]["copy_of"] = runner.fingerprint(notebook)
    files[PROVENANCE] = (json.dumps(provenance, indent=1, sort_keys=True) + "\n").encode()
    stale = earlier - {name for entry in provenance.values() for name in entry["files"]}

    changes = moved(files) + [f"{name}: no longer produced" for name in sorted(stale)]
    _publish(files, stale, out)
    counts = (sum(name.startswith(kind) for name in files) for kind in ("figures", "data/results"))
    return Rebuilt(out, next(counts), next(counts), changes)


def results(cells: Sequence[Any]) -> dict[str, bytes]:
    """The figures and tables of executed cells, by the path that each is published under."""
    found = collect(cells)
    tables = {f"data/results/{name}.csv": text.encode() for name, text in found.tables.items()}
    return tables | {f"figures/{name}.png": png for name, png in found.figures.items()}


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


def _execute(path: Path, **parameters: str) -> Any:
    """The executed notebook, without what differs from run to run."""
    source = runner.read(path)
    run = runner.execute(source, parameters)
    if run.error:
        raise NotebookError(f"{path.name}, {run.error}\nThe published files are unchanged.")
    cells = [cell for cell in run.notebook.cells if "injected-parameters" not in cell.metadata.tags]
    code = [pair for pair in zip(source.cells, cells, strict=True) if pair[0].cell_type == "code"]
    for count, (cell, done) in enumerate(code, 1):
        cell.outputs, cell.execution_count = done.outputs, count
        cell.metadata.pop("execution", None)
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    return source


def _claims(executed: dict[Path, Any], earlier: Path) -> str:
    """This run's claims, and the earlier ones of the notebooks that did not run."""
    rows = [
        claim | {"notebook": path.stem}
        for path, notebook in executed.items()
        for claim in collect(notebook.cells).claims
    ]
    if earlier.exists():
        skipped = {path.stem for path in paths.notebooks()} - {path.stem for path in executed}
        kept = pd.read_csv(earlier, dtype=str, keep_default_na=False).to_dict("records")
        rows += [row for row in kept if row["notebook"] in skipped]
    rows.sort(key=lambda row: row["notebook"])
    return str(pd.DataFrame(rows, columns=CLAIM_COLUMNS).to_csv(index=False, lineterminator="\n"))


def _refuse_to_overwrite_edits(source: Path, target: Path, provenance: dict[str, Any]) -> None:
    known = {
        runner.fingerprint(runner.read(source)),
        provenance.get(source.stem, {}).get("copy_of"),
    }
    if target.exists() and runner.fingerprint(runner.read(target)) not in known:
        raise ValueError(
            f"{target} has edits that a rebuild would overwrite; move it away, choose another "
            "--out, or give its path to run it as it is"
        )


def _publish(files: dict[str, bytes], stale: set[str], out: Path) -> None:
    """Write everything aside first, so that a full disk leaves the published files whole."""
    with tempfile.TemporaryDirectory(dir=out, prefix=".rebuild-") as staging:
        for number, (name, content) in enumerate(files.items()):
            Path(staging, str(number)).write_bytes(content)
            (out / name).parent.mkdir(parents=True, exist_ok=True)
        for number, name in enumerate(files):
            Path(staging, str(number)).replace(out / name)
    for name in stale:
        (out / name).unlink(missing_ok=True)
