"""What a sweep keeps on disk. Every file appears whole or not at all.

The `ok` runs of a folder all come from one version of the code, and of each file that they read.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from delaylib.disk import refuse_unwritable, write_whole
from delaylib.runner.running.fingerprints import Fingerprints, differing, digest
from delaylib.runner.running.runner import Run
from delaylib.runner.sweeping.table import tabulate
from delaylib.runner.sweeping.values import decode, encode

FORMAT = 2


def read_sweep(folder: str | PathLike[str]) -> pd.DataFrame:
    """Read every run that a sweep's folder holds, of any grid.

    Nothing is executed or written, so the sweep may still be running.

    Parameters
    ----------
    folder : str or path
        The folder that was given to `sweep` as `out`. Formats 1 and 2 are read.

    Returns
    -------
    pandas.DataFrame
        One row for each stored run, sorted by parameters, with the columns that `sweep` returns.
        Where a run's grid did not set a parameter, the row shows the notebook's default, or None
        if that is not a literal or the folder has format 1.

    Raises
    ------
    ValueError
        If the folder has no `sweep.json`, a damaged one, or one of a later format.

    See Also
    --------
    sweep : Execute the runs.

    Examples
    --------
    >>> import tempfile
    >>> import delaylib as dl
    >>> grid = {"seed": [5, 2], "monte_carlo_runs": 1}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     _ = dl.sweep("01", grid, out, jobs=1, table_only=True, progress=False)
    ...     table = dl.read_sweep(out)
    >>> table[["seed", "status"]]
       seed status
    0     2     ok
    1     5     ok
    """
    found = Folder(Path(folder))
    if not found.about:
        raise ValueError(f"{folder} has no sweep.json; give the folder that was a sweep's `out`")
    runs = list(found.outcomes())
    names = list(dict.fromkeys(name for run in runs for name in run["parameters"]))
    defaults = {name: decode(value) for name, value in found.about.get("defaults", {}).items()}
    for run in runs:
        run["parameters"] = {name: defaults.get(name) for name in names} | run["parameters"]
    runs.sort(key=lambda run: [_rank(value) for value in run["parameters"].values()])
    return tabulate(runs)


def _rank(value: Any) -> tuple[float, str]:
    """A key that sorts numbers by size, and then all else as text."""
    return (value, "") if isinstance(value, int | float) else (float("inf"), str(value))


def run_name(changes: Mapping[str, Any]) -> str:
    """The file name of the run that differs from the defaults by `changes`: words, and a hash."""
    words = ",".join(f"{name}={changes[name]}" for name in sorted(changes)) or "defaults"
    unique = digest([json.dumps(encode(sorted(changes.items())))])[:12]
    return re.sub(r"[^\w=,.-]", "_", words, flags=re.ASCII)[:80] + "-" + unique


@contextmanager
def locked(path: Path) -> Iterator[Folder]:
    """The folder, for one sweep at a time. The system frees the lock if that sweep is killed."""
    if (path / "results.csv").exists() and not (path / "sweep.json").exists():
        raise ValueError(f"{path} has a results.csv that no sweep wrote; use another folder")
    path.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path / ".lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(
            f"another sweep is running in {path}; wait for it, or use another folder"
        ) from None
    with held:
        yield Folder(path)


class Folder:
    """`sweep.json`, `results.csv`, and in `runs/` an outcome and a notebook for each run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.read: Fingerprints = {}  # the files that the `ok` runs read
        self.about = _load(path / "sweep.json") if (path / "sweep.json").exists() else {}
        if self.about and self.about.get("format") not in (1, FORMAT):
            raise ValueError(f"{path} has format {self.about.get('format')}; upgrade delaylib")

    def begin(self, about: dict[str, Any], changed_files: Callable[[], list[str]]) -> None:
        """Write `about` as sweep.json, unless the stored results come from other code or files.

        `changed_files` names the files in `self.read` that have changed.
        """
        if self.about.get("format") == 1:
            raise ValueError(
                f"{self.path} has format 1, which does not say what files its runs read, so they "
                "cannot be reused. dl.read_sweep still reads them; sweep into another folder"
            )
        has_results = False
        for run in self.outcomes():
            if not run["cause"]:
                has_results = True
                self.read |= run["read"]
        changed = differing(self.about["code"], about["code"]) if has_results else []
        changed += changed_files()
        if self.read and self.about["directory"] != about["directory"]:
            # From another place, the same relative names mean other files.
            changed.append(f"the notebook's folder, which was {self.about['directory']}")
        if changed:
            raise ValueError(
                f"{self.path} holds results from before a change in: {', '.join(changed)}. "
                "They are kept as they are; sweep into another folder"
            )
        if self.about and differing(self.about["code"], about["code"]):
            for failure in self._stored():  # of other code, and perhaps of other defaults
                failure.unlink()
                failure.with_suffix(".ipynb").unlink(missing_ok=True)
        code = (self.about["code"] if has_results else {}) | about["code"]  # uninstalled ones too
        self.about = {"format": FORMAT} | about | {"code": code}
        write_whole(self.path / "sweep.json", json.dumps(self.about, indent=1) + "\n")
        (self.path / "runs").mkdir(exist_ok=True)
        refuse_unwritable(self.path / "runs")

    def _stored(self) -> list[Path]:
        return sorted(self.path.glob("runs/[!.]*-" + "[0-9a-f]" * 12 + ".json"))

    def outcomes(self) -> Iterator[dict[str, Any]]:
        return filter(None, (self.outcome(path.stem) for path in self._stored()))

    def outcome(self, name: str) -> dict[str, Any] | None:
        """What `store` wrote, and the path of the `notebook`; None if the run has not finished."""
        try:
            found = _load(self.path / "runs" / f"{name}.json")
        except FileNotFoundError, ValueError:
            return None
        if self.about.get("format") != 1:
            found["parameters"] = {key: decode(one) for key, one in found["parameters"].items()}
        kept = (self.path / "runs" / f"{name}.ipynb").exists()
        return dict(found, notebook=f"runs/{name}.ipynb" if kept else None)

    def refuse_change(self, changed: list[str]) -> None:
        if changed:
            raise ValueError(
                f"{', '.join(changed)} changed during the sweep. {self.path} keeps the runs from "
                "before; undo the change to resume, or sweep into another folder"
            )

    def store(self, name: str, parameters: Mapping[str, Any], run: Run) -> None:
        if not run.cause:
            self.refuse_change(differing(self.read, run.read))
            self.read |= run.read
        outcome, notebook = (self.path / "runs" / f"{name}.{kind}" for kind in ("json", "ipynb"))
        earlier = self.outcome(name)
        if run.cause and earlier and not earlier["cause"]:  # a failure must not cost a result
            return
        # The notebook goes first and returns last, so it never lies beside another try's outcome.
        notebook.unlink(missing_ok=True)
        stored: dict[str, Any] = {"parameters": {k: encode(v) for k, v in parameters.items()}}
        stored |= {"cause": run.cause, "numbers": run.numbers, "read": run.read}
        write_whole(outcome, json.dumps(stored))
        if run.notebook is not None:
            write_whole(notebook, run.notebook)


def _load(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text("utf-8")))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not as a sweep wrote it: {error}") from None
