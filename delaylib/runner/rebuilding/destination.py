"""The folder that a rebuild writes into: which of its files may be replaced, and how."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from delaylib.compendium import paths
from delaylib.runner.rebuilding import provenance
from delaylib.runner.rebuilding.provenance import CLAIMS, PROVENANCE, checksum, checksum_at, results
from delaylib.runner.running import runner


class Destination:
    """Refuses, from the start, a rebuild of `notebooks` that would cost the user a file."""

    def __init__(self, out: Path, notebooks: list[Path], pdf: bool) -> None:
        self.out, self.notebooks = out, {f"notebooks/{path.name}": path for path in notebooks}
        self.overview = notebooks[-1].stem
        # The checkout's results are git's to guard. Checksums there would move with every timing.
        self.in_git = paths.IN_CHECKOUT and out == paths.HOME
        self.seen = {PROVENANCE: checksum_at(out / PROVENANCE)}
        self.earlier = provenance.read_provenance(out)
        self.written = {} if self.in_git else provenance.written(self.earlier, out)

        # Stored outputs tell what a notebook will write. Any other name is checked at the end.
        names = {CLAIMS, *self.notebooks}
        for path in notebooks:
            stored = results(runner.read(path).cells)
            names |= {*stored, *(_pdfs(stored) if pdf else ())}
            if path.stem in self.earlier:
                names |= _names(path.stem, self.earlier[path.stem]) & self.written.keys()
        _refuse_to_touch(names, out, self._ours(names))

    def read(self, path: Path) -> Any:
        """A notebook to run. From now on, saving the file that it will replace stops `publish`."""
        name = f"notebooks/{path.name}"
        self.seen[name] = checksum_at(self.out / name)
        return runner.read(path)

    def publish(self, files: dict[str, bytes], executed: dict[Path, Any]) -> list[str]:
        """Write the files and their provenance; return the results that are no longer produced."""
        entries = dict(self.earlier)
        now = self.written | {name: checksum(content) for name, content in files.items()}
        for name, path in self.notebooks.items():
            made = results(executed[path].cells)
            entries[path.stem] = {"files": sorted(made), "packages": runner.versions()}
            if path != self.out / name:
                entries[path.stem]["copy_of"] = provenance.fingerprint(executed[path])
            elif self.seen[name] != self.written.get(name):
                now[name] = None  # running a user's notebook in place does not make it ours

        withdrawn = _listed(self.earlier) - _listed(entries)
        redrawn = {name for name in files if now[name] != checksum_at(self.out / name)}
        outdated = _pdfs(withdrawn | redrawn) - files.keys()
        stale = withdrawn | (outdated if self.in_git else outdated & self.written.keys())
        if not self.in_git:
            for stem, entry in entries.items():
                owned = _names(stem, entry) | ({CLAIMS} if stem == self.overview else set())
                entry["sha256"] = {name: now[name] for name in (owned & now.keys()) - stale}
        record = (json.dumps(entries, indent=1, sort_keys=True) + "\n").encode()

        for name, before in self.seen.items():
            if checksum_at(self.out / name) != before:
                raise ValueError(
                    f"{self.out / name} was saved during the rebuild, so nothing was written; "
                    "run it again"
                )
        touched = {*files, *stale}
        _refuse_to_touch(touched, self.out, self._ours(touched))
        _replace(files | {PROVENANCE: record}, stale, self.out)
        return sorted(withdrawn)

    def _ours(self, names: set[str]) -> dict[str, str | None]:
        """The checksum that each file must have, if it is to be replaced."""
        granted = names - self.notebooks.keys() if self.in_git else set()
        for name, path in self.notebooks.items():
            target, entry = self.out / name, self.earlier.get(path.stem, {})
            if path == target or (self.in_git and provenance.is_copy(target, entry, path)):
                granted.add(name)
        return self.written | {name: checksum_at(self.out / name) for name in granted}


def _pdfs(names: Iterable[str]) -> set[str]:
    return {name.removesuffix(".png") + ".pdf" for name in names if name.endswith(".png")}


def _listed(provenance: dict[str, Any]) -> set[str]:
    return {name for entry in provenance.values() for name in entry["files"]}


def _names(stem: str, entry: dict[str, Any]) -> set[str]:
    """All that a rebuild of one notebook may have written."""
    return {f"notebooks/{stem}.ipynb", *entry["files"], *_pdfs(entry["files"])}


def _refuse_to_touch(names: Iterable[str], out: Path, ours: dict[str, str | None]) -> None:
    """Raise unless each name is free in `out`, or its file has the checksum in `ours`."""
    causes = set()
    for name in names:
        path = out / name
        folder = next(parent for parent in path.parents if parent.exists())
        if not folder.is_dir():
            causes.add(f"{folder} is not a folder")
        elif not path.resolve().is_relative_to(out):
            causes.add(f"{name} leads outside the folder")
        elif path.exists() and not (path.is_file() and checksum_at(path) == ours.get(name)):
            causes.add(f"{name} has edits" if name in ours else f"{name} is not from a rebuild")
    if causes:
        shown = sorted(causes)[:5] + [f"and {len(causes) - 5} more"] * (len(causes) > 5)
        raise ValueError(
            f"a rebuild would replace your files in {out}: {'; '.join(shown)}\n"
            "Nothing was written. Move them away, or choose another --out. "
            "To run an edited notebook as it is, give its path."
        )


def _replace(files: dict[str, bytes], stale: set[str], out: Path) -> None:
    """All or nothing, so that a full disk or a locked file leaves the earlier results whole."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".rebuild-") as staging:
        new, old = Path(staging, "new"), Path(staging, "old")
        for name in (*files, *stale):
            for root in (new, old, out):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
            if name in files:
                (new / name).write_bytes(files[name])
            if (out / name).exists():
                shutil.copy2(out / name, old / name)
        try:
            for name in (*files, *stale):
                _move(new / name, out / name)
        except BaseException:
            for name in (*files, *stale):
                if checksum_at(old / name) != checksum_at(out / name):
                    _move(old / name, out / name)
            raise


def _move(source: Path, target: Path) -> None:
    """Make `target` what `source` is, which may be absent."""
    if source.exists():
        source.replace(target)
    else:
        target.unlink(missing_ok=True)
