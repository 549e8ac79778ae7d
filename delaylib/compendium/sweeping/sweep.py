"""Run what is missing of a grid, and make the table."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from delaylib.checks import positive, whole
from delaylib.compendium import paths
from delaylib.compendium.running import pool, runner
from delaylib.compendium.sweeping import parameters
from delaylib.compendium.sweeping.folder import Folder

OWN_COLUMNS = ("status", "cause", "notebook")


def sweep(
    notebook: str | int | PathLike[str],
    grid: Mapping[str, Any],
    out: str | PathLike[str],
    *,
    jobs: int | None = None,
    table_only: bool = False,
    scheduler: str | None = None,
    timeout: float = 3600.0,
    progress: bool = True,
) -> pd.DataFrame:
    """Execute a notebook, by path or number, for every combination of the values in `grid`.

    Returns what it writes to `out`/results.csv: a row per run, with its parameters, `status`, the
    numbers that it reported, the `cause` of a failure, and its `notebook`. Runs that `out` already
    holds are reused, and failed ones tried again. `timeout` is in seconds per run.
    """
    path = paths.find_notebook(notebook)
    source = runner.read(path)
    known = parameters.defaults(source)
    axes = parameters.checked(grid, known)
    jobs, timeout = jobs if jobs is None else whole("jobs", jobs, 1), positive("timeout", timeout)
    for cell in source.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    # An earlier papermill run's values would quietly stand in for the defaults.
    source.cells = [
        c for c in source.cells if "injected-parameters" not in c.metadata.get("tags", ())
    ]
    about = {"notebook": path.name, "grid": axes, "packages": runner.versions()}
    folder = Folder(Path(out), about | {"code": _code(source) | pool.library()})

    def runs() -> Iterator[tuple[str, dict[str, Any]]]:
        for values in itertools.product(*axes.values()):
            given = dict(zip(axes, values, strict=True))
            yield folder.name({k: v for k, v in given.items() if repr(v) != repr(known[k])}), given

    def finished(name: str) -> bool:
        found = folder.outcome(name)
        return bool(found and not found["cause"] and (table_only or found["notebook"]))

    text, done = nbformat.writes(source), [finished(name) for name, _ in runs()]
    if not all(done):
        missing = (run for run, skip in zip(runs(), done, strict=True) if not skip)
        work = ((run, runner.Job(text, run[1], timeout, table_only)) for run in missing)
        with (
            pool.cluster(scheduler, jobs) if scheduler else pool.local(jobs) as workers,
            pool.progress_bar(len(done), sum(done), progress) as count,
        ):
            failed = 0
            for (name, given), run in workers.run(work):
                folder.keep(name, given, run)
                failed += run.cause is not None
                count(f"{failed} failed" if failed else "")

    table = pd.DataFrame(_row(given, folder.outcome(name) or {}) for name, given in runs())
    table = table[[*table.columns.drop(["cause", "notebook"]), "cause", "notebook"]]
    folder.write_table(table)
    return table


def parse_grid(notebook: str, assignments: Sequence[str]) -> Mapping[str, Any]:
    """The grid that the command line's NAME=VALUES mean for this notebook."""
    return parameters.parse(
        assignments, parameters.defaults(runner.read(paths.find_notebook(notebook)))
    )


def _code(notebook: Any) -> dict[str, str]:
    """Digests of the notebook's code, and of the modules that it imports from this directory."""
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    found = {"the notebook": runner.digest(code)[:16]}
    lines = re.findall(r"^\s*(?:from \w+|import .*)", "\n".join(code), re.MULTILINE)
    for name in re.findall(r"\w+", " ".join(lines)):
        if name != "delaylib" and (
            files := [*Path().glob(f"{name}.py"), *sorted(Path(name).rglob("*.py"))]
        ):
            found[name] = runner.digest(file.read_bytes().hex() for file in files)[:16]
    return found


def _row(given: dict[str, Any], outcome: dict[str, Any]) -> dict[str, Any]:
    row = {name + "_parameter" * (name in OWN_COLUMNS): value for name, value in given.items()}
    row |= {"status": "failed" if outcome["cause"] else "ok"}
    row |= {"cause": outcome["cause"], "notebook": outcome["notebook"]}
    # What a failed run reported before it failed must not pass for a result.
    numbers = {} if outcome["cause"] else outcome["numbers"]
    return row | {name + "_reported" * (name in row): value for name, value in numbers.items()}
