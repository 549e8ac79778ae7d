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

from delaylib.disk import write_whole
from delaylib.runner.running.runner import Run, digest
from delaylib.runner.sweeping.inputs import Fingerprints, differing
from delaylib.runner.sweeping.table import as_csv, tabulate
from delaylib.runner.sweeping.values import decode, encode

FORMAT = 2


def read_sweep(folder: str | PathLike[str]) -> pd.DataFrame:
    """Every run that a sweep's folder holds, of any grid, as the table that `sweep` returns.

    Nothing is executed or written, so the sweep may still be running.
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
    return (value, "") if isinstance(value, int | float) else (float("inf"), str(value))


def run_name(changes: Mapping[str, Any]) -> str:
    """Of the run that differs from the defaults by `changes`: readable, and then unique."""
    words = ",".join(f"{name}={changes[name]}" for name in sorted(changes)) or "defaults"
    unique = digest([json.dumps(encode(sorted(changes.items())))])[:12]
    return re.sub(r"[^\w=,.-]", "_", words, flags=re.ASCII)[:80] + "-" + unique


@contextmanager
def locked(path: Path) -> Iterator["Folder"]:
    """The system frees the lock when its process ends, so a killed sweep can be resumed."""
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
        self.read: Fingerprints = {}  # by the runs that are `ok`
        self.about = _load(path / "sweep.json") if (path / "sweep.json").exists() else {}
        if self.about and self.about.get("format") not in (1, FORMAT):
            raise ValueError(f"{path} has format {self.about.get('format')}; upgrade delaylib")

    def begin(self, about: dict[str, Any], look: Callable[[list[str]], Fingerprints]) -> None:
        """Refuse results from other code than `about["code"]`, or other files than `look` finds."""
        if self.about.get("format") == 1:
            raise ValueError(
                f"{self.path} has format 1, which does not say what files its runs read, so they "
                "cannot be reused. dl.read_sweep still reads them; sweep into another folder"
            )
        results = False
        for run in self.outcomes():
            if not run["cause"]:
                results = True
                self.read |= run["read"]
        changed = differing(self.about["code"], about["code"]) if results else []
        changed += differing(self.read, look(list(self.read)) if self.read else {})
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
        code = (self.about["code"] if results else {}) | about["code"]  # uninstalled ones too
        self.about = {"format": FORMAT} | about | {"code": code}
        write_whole(self.path / "sweep.json", json.dumps(self.about, indent=1) + "\n")
        (self.path / "runs").mkdir(exist_ok=True)

    def _stored(self) -> list[Path]:
        return sorted(self.path.glob("runs/[!.]*-" + "[0-9a-f]" * 12 + ".json"))

    def outcomes(self) -> Iterator[dict[str, Any]]:
        return filter(None, (self.outcome(path.stem) for path in self._stored()))

    def outcome(self, name: str) -> dict[str, Any] | None:
        """What `keep` stored, and the path of the `notebook`; None if the run has not finished."""
        try:
            found = _load(self.path / "runs" / f"{name}.json")
        except (FileNotFoundError, ValueError):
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

    def keep(self, name: str, parameters: Mapping[str, Any], run: Run) -> None:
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

    def write_table(self, table: pd.DataFrame) -> None:
        write_whole(self.path / "results.csv", as_csv(table))


def _load(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text("utf-8")))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not as a sweep wrote it: {error}") from None
