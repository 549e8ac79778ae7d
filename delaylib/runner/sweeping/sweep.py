"""Run what is missing of a grid, and make the table."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from delaylib.checks import positive, whole
from delaylib.compendium import paths
from delaylib.runner.running import pool, runner
from delaylib.runner.sweeping import inputs, parameters
from delaylib.runner.sweeping.folder import locked, run_name
from delaylib.runner.sweeping.table import tabulate
from delaylib.runner.sweeping.values import encode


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
    holds are reused, and failed ones tried again. If the code or a file that they read has changed,
    the folder is refused and kept. `timeout` is in seconds per run.
    """
    path = paths.find_notebook(notebook)
    source = runner.read(path)
    known = parameters.defaults(source)
    axes = parameters.checked(grid, known)
    parameters.refuse_derived(source, axes)
    jobs, timeout = jobs if jobs is None else whole("jobs", jobs, 1), positive("timeout", timeout)
    for cell in source.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    # An earlier papermill run's values would quietly stand in for the defaults.
    source.cells = [
        c for c in source.cells if "injected-parameters" not in c.metadata.get("tags", ())
    ]
    text, directory = nbformat.writes(source), str(path.parent)
    usual = {name: parameters.spelling(value) for name, value in known.items()}
    code = runner.digest(cell.source for cell in source.cells if cell.cell_type == "code")
    installed = inputs.Installed()
    about = {
        "notebook": path.name,
        "directory": directory,
        "grid": {name: encode(values) for name, values in axes.items()},
        "defaults": {name: encode(known[name]) for name in known if usual[name]},
        "packages": runner.versions(),
        "code": {"the notebook": code[:16]} | installed.versions,
    }

    def runs() -> Iterator[tuple[str, dict[str, Any]]]:
        for values in itertools.product(*axes.values()):
            given = dict(zip(axes, values, strict=True))
            changes = {k: v for k, v in given.items() if parameters.spelling(v) != usual[k]}
            yield run_name(changes), given

    with (
        locked(Path(out)) as folder,
        pool.cluster(scheduler, jobs) if scheduler else pool.local(jobs) as workers,
    ):

        def look(files: list[str]) -> dict[str, str]:
            """As the runs see them, which on a cluster is not as we do."""
            return workers.executor.submit(inputs.fingerprints, files).result()

        def finished(name: str) -> bool:
            found = folder.outcome(name)
            return bool(found and not found["cause"] and (table_only or found["notebook"]))

        folder.begin(about, look)
        done = [finished(name) for name, _ in runs()]
        work = (
            (run, runner.Job(text, run[1], timeout, table_only, directory=directory))
            for run, skip in zip(runs(), done, strict=True)
            if not skip
        )
        failures: dict[str, str] = {}
        steady = workers._replace(execute=partial(inputs.on_steady_files, workers.execute))
        with pool.progress_bar(len(done), sum(done), progress and not all(done)) as count:
            for (name, given), run in steady.run(work):
                folder.refuse_change(installed.changed())
                folder.keep(name, given, run)
                if run.cause:
                    failures[name] = run.cause
                count(f"{len(failures)} failed" if failures else "")
        if folder.read and not all(done):
            folder.refuse_change(inputs.differing(folder.read, look(list(folder.read))))

        table = tabulate(
            (folder.outcome(name) or {}) | {"parameters": given, "cause": failures.get(name)}
            for name, given in runs()
        )
        folder.write_table(table)
    return table


def parse_grid(notebook: str, assignments: Sequence[str]) -> Mapping[str, Any]:
    """The grid that the command line's NAME=VALUES mean for this notebook."""
    return parameters.parse(assignments, runner.read(paths.find_notebook(notebook)))
