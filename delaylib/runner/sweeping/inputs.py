"""What a run's numbers depend on, and whether that has changed."""

import sys
from collections.abc import Callable, Iterable
from importlib.metadata import distributions
from pathlib import Path

from delaylib.runner.running import pool
from delaylib.runner.running.runner import Job, Run, fingerprint

Fingerprints = dict[str, str]


def differing(before: Fingerprints, now: Fingerprints) -> list[str]:
    """The names that both have, and disagree on."""
    return sorted(name for name in now if before.get(name, now[name]) != now[name])


def fingerprints(files: Iterable[str]) -> Fingerprints:
    return {file: fingerprint(file) for file in files}


def on_steady_files(execute: Callable[[Job], Run], job: Job) -> Run:
    """A run fails if a file changed after it was opened, since it may have read both versions."""
    run = execute(job)
    changed = [] if run.cause else differing(run.read, fingerprints(run.read))
    return run._replace(cause=f"{', '.join(changed)} changed during the run") if changed else run


class Installed:
    """Python, delaylib and every package, since a run records none of their files."""

    def __init__(self) -> None:
        self.times = _times()
        self.versions = _versions()

    def changed(self) -> list[str]:
        """Cheap enough to ask after every run."""
        if (times := _times()) == self.times:
            return []
        self.times = times
        return differing(self.versions, _versions())


def _versions() -> Fingerprints:
    found = {"python": sys.version.split()[0]} | pool.library()
    for about in (package.metadata for package in distributions()):
        if "Name" in about:  # a broken uninstall can leave an empty one
            found.setdefault(about["Name"], about["Version"])
    return found


def _times() -> list[int]:
    watched = [Path(place) for place in sys.path if place.endswith("-packages")]
    watched += Path(__file__).parents[2].rglob("*.py")
    return [path.stat().st_mtime_ns for path in watched if path.exists()]
