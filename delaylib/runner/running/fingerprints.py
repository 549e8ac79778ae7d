"""Telling whether a file, a package or delaylib itself has changed.

A *fingerprint* is a short text that changes when the thing does: a SHA-256 hash, or a version.
"""

import glob
import hashlib
import json
import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from importlib.metadata import distributions, version
from pathlib import Path

Fingerprints = dict[str, str]  # by the name of the file or package
ABSENT = "absent"
NUMERICAL = ("delaylib", "numpy", "scipy", "numba", "pandas")  # the packages that compute
LIBRARY = Path(__file__).parents[2]


def digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()


def fingerprint(path: str | Path) -> str:
    """Of a file's bytes, a folder's names, or a glob pattern's matches; ABSENT if it has none."""
    try:
        if os.path.isfile(path):
            # SQLite keeps its latest commits in a write-ahead log. A reader leaves an empty one.
            log = Path(f"{os.path.realpath(path)}-wal")
            logged = os.access(log, os.F_OK) and log.stat().st_size
            with open(path, "rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()
            return digest([found, fingerprint(log)]) if logged else found
        names = os.listdir(path) if os.path.isdir(path) else glob.glob(str(path), recursive=True)
    except OSError:
        return "unreadable"
    names = [name for name in names if "__pycache__" not in name and name != ".ipynb_checkpoints"]
    return digest(sorted(names)) if names or os.path.isdir(path) else ABSENT


def differing(before: Fingerprints, now: Fingerprints) -> list[str]:
    """The names that both have, and disagree on."""
    return sorted(name for name in now if before.get(name, now[name]) != now[name])


def changed_files(before: Fingerprints) -> list[str]:
    """The files that no longer have these fingerprints."""
    return sorted(name for name in before if fingerprint(name) != before[name])


def versions() -> Fingerprints:
    """Python and the main packages, to be stored beside results."""
    names = (*NUMERICAL, "matplotlib", "papermill")
    return {"python": sys.version.split()[0]} | {name: version(name) for name in names}


def installed() -> Fingerprints:
    """Python, delaylib's source and every package. Quick enough to ask after every run."""
    watched = [Path(place) for place in sys.path if place.endswith("-packages")]
    watched += LIBRARY.rglob("*.py")
    return _installed(tuple((path, path.stat().st_mtime_ns) for path in watched if path.exists()))


@lru_cache(1)
def _installed(modified: object) -> Fingerprints:
    """`modified` is only the cache's key: an upgrade or an edit changes one of its times."""
    source = digest(path.read_text("utf-8") for path in sorted(LIBRARY.rglob("*.py")))
    found = versions() | {"delaylib": source[:16]}
    for about in (package.metadata for package in distributions()):
        if "Name" in about:  # a broken uninstall can leave an empty one
            found.setdefault(about["Name"], about["Version"])
    return found
