"""Run what is missing of a grid, and make the table."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from delaylib.checks import positive, whole
from delaylib.disk import write_whole
from delaylib.runner.running import fingerprints, notebooks, pool
from delaylib.runner.running.notebooks import find_notebook
from delaylib.runner.running.runner import Job, Run
from delaylib.runner.sweeping import parameters
from delaylib.runner.sweeping.folder import locked, run_name
from delaylib.runner.sweeping.table import as_csv, tabulate
from delaylib.runner.sweeping.values import as_json, encode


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
    """Execute a notebook for every combination of some values, and tabulate what it reports.

    Each run has a new kernel, and starts in the notebook's folder. Runs that `out` already holds
    are reused and failed ones are tried again, so repeating the call resumes a sweep. A run that
    fails is a row of the table, and not an exception.

    Parameters
    ----------
    notebook : str, int or path
        The path of a notebook, or the number of one in the compendium, such as ``"01"``. It needs
        one cell tagged `parameters`, and reports its results with `report.numbers`.
    grid : mapping
        For each parameter to set, its values, or a single value. They must be of the same kind as
        the default. One list as a value is written ``[[1, 2]]``. At most 100,000 combinations.
    out : str or path
        The folder for `results.csv`, `sweep.json` and the runs. It is created if need be.
    jobs : int, optional
        The number of runs at once. By default one for each core, or enough to fill the cluster.
    table_only : bool, default False
        Draw no figures, and keep only the notebooks of runs that failed.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then execute the runs.
    timeout : float, default 3600
        The seconds that one whole run may take before it counts as failed.
    progress : bool, default True
        Show a progress bar, in a terminal or in Jupyter.

    Returns
    -------
    pandas.DataFrame
        One row for each combination, with the last parameter of `grid` changing fastest. The
        columns are the parameters; `status`, ``"ok"`` or ``"failed"``; each reported number, NaN
        in a failed run; the `cause` of a failure; and the path of the executed `notebook` within
        `out`, if it was kept. The same table is written to `results.csv`.

    Raises
    ------
    ValueError
        Before anything runs: if the notebook, a name or a value is not valid; if another sweep is
        running in `out`; or if `out` holds results from other code, packages or input files.
        Later: if one of those changes during the sweep. Stored results are always kept.
    OSError
        If `out` cannot be written, or the scheduler does not answer or has no worker.

    See Also
    --------
    read_sweep : Read every run in a folder, also those of earlier grids.

    Examples
    --------
    >>> import tempfile
    >>> import delaylib as dl
    >>> grid = {"noise_std": [0.05, 0.5], "monte_carlo_runs": 1}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     table = dl.sweep("01", grid, out, jobs=1, table_only=True, progress=False)
    >>> table[["noise_std", "status"]]
       noise_std status
    0       0.05     ok
    1       0.50     ok
    >>> bool(table.error_em[0] < table.error_em[1])
    True
    """
    path = find_notebook(notebook)
    source = notebooks.read(path)
    known = parameters.defaults(source)
    axes = parameters.checked(grid, known)
    parameters.refuse_derived(source, axes)
    jobs, timeout = jobs if jobs is None else whole("jobs", jobs, 1), positive("timeout", timeout)
    for cell in source.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    # An earlier papermill run's values would quietly stand in for the defaults.
    source.cells = notebooks.own_cells(source.cells)
    text, directory = nbformat.writes(source), str(path.parent)
    default_json = {name: as_json(value) for name, value in known.items()}
    code = fingerprints.digest(cell.source for cell in source.cells if cell.cell_type == "code")
    installed = fingerprints.installed()
    about = {
        "notebook": path.name,
        "directory": directory,
        "grid": {name: encode(values) for name, values in axes.items()},
        "defaults": {name: encode(known[name]) for name in known if default_json[name]},
        "packages": fingerprints.versions(),
        "code": {"the notebook": code[:16]} | installed,
    }

    def runs() -> Iterator[tuple[str, dict[str, Any]]]:
        for values in itertools.product(*axes.values()):
            given = dict(zip(axes, values, strict=True))
            changes = {k: v for k, v in given.items() if as_json(v) != default_json[k]}
            yield run_name(changes), given

    with (
        locked(Path(out)) as folder,
        pool.cluster(scheduler, jobs) if scheduler else pool.local(jobs) as workers,
    ):

        def changed_files() -> list[str]:
            """Asks a worker, since on a cluster the runs see other files than we do."""
            return workers.executor.submit(fingerprints.changed_files, folder.read).result()

        def finished(name: str) -> bool:
            found = folder.outcome(name)
            return bool(found and not found["cause"] and (table_only or found["notebook"]))

        folder.begin(about, changed_files)
        done = [finished(name) for name, _ in runs()]
        work = (
            (run, Job(text, run[1], timeout, table_only, directory=directory))
            for run, skip in zip(runs(), done, strict=True)
            if not skip
        )
        failures: dict[str, str] = {}
        checking = workers._replace(execute=partial(_execute_and_check, workers.execute))
        with pool.progress_bar(len(done), sum(done), progress and not all(done)) as count:
            for (name, given), run in checking.run(work):
                folder.refuse_change(fingerprints.differing(installed, fingerprints.installed()))
                folder.store(name, given, run)
                if run.cause:
                    failures[name] = run.cause
                count(f"{len(failures)} failed" if failures else "")
        if not all(done):
            folder.refuse_change(changed_files())

        table = tabulate(
            (folder.outcome(name) or {}) | {"parameters": given, "cause": failures.get(name)}
            for name, given in runs()
        )
        write_whole(folder.path / "results.csv", as_csv(table))
    return table


def _execute_and_check(execute: Callable[[Job], Run], job: Job) -> Run:
    """A run fails if a file changed after it was opened, since it may have read both versions."""
    run = execute(job)
    changed = [] if run.cause else fingerprints.changed_files(run.read)
    return run._replace(cause=f"{', '.join(changed)} changed during the run") if changed else run


def parse_grid(notebook: str, assignments: Sequence[str]) -> Mapping[str, Any]:
    """The grid that the command line's NAME=VALUES mean for this notebook."""
    return parameters.parse(assignments, notebooks.read(find_notebook(notebook)))
