"""The folder that a rebuild writes into: which of its files may be replaced, and how."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from delaylib.compendium import paths
from delaylib.disk import refuse_unwritable, write_whole
from delaylib.runner.rebuilding import provenance
from delaylib.runner.rebuilding.provenance import CLAIMS, PROVENANCE, checksum, checksum_at, results
from delaylib.runner.running import fingerprints
from delaylib.runner.running.notebooks import read

STAGING = ".delaylib-staging-"  # starts the name of the folder where a rebuild gathers its files


class Destination:
    """Refuses, from the start, a rebuild of `notebooks` that would cost the user a file."""

    def __init__(self, out: Path, notebooks: list[Path], pdf: bool) -> None:
        self.out, self.notebooks = out, {f"notebooks/{path.name}": path for path in notebooks}
        self.overview = notebooks[-1].stem
        # In the checkout git keeps the earlier results, and checksums would change at each rebuild.
        self.in_git = paths.IN_CHECKOUT and out == paths.HOME
        for staging in list(out.glob(f"{STAGING}*/")):  # of a rebuild that was killed
            _roll_back(staging, out)
        self.seen = {PROVENANCE: checksum_at(out / PROVENANCE)}
        self.earlier = provenance.read_provenance(out)
        self.written: dict[str, str | None] = {}  # each file's checksum, as a rebuild wrote it
        for entry in () if self.in_git else self.earlier.values():
            self.written |= entry.get("sha256", {})

        # Stored outputs tell what a notebook will write. Any other name is checked at the end.
        names = {CLAIMS, *self.notebooks}
        for path in notebooks:
            stored = results(read(path).cells)
            names |= {*stored, *(_pdfs(stored) if pdf else ())}
            if path.stem in self.earlier:
                names |= _names(path.stem, self.earlier[path.stem]) & self.written.keys()
        self._refuse_to_touch(names)
        for folder in {_nearest_folder(out / name) for name in (*names, STAGING)}:
            refuse_unwritable(folder)

    def read(self, path: Path) -> Any:
        """A notebook to run. From now on, saving the file that it will replace stops `publish`."""
        name = f"notebooks/{path.name}"
        self.seen[name] = checksum_at(self.out / name)
        return read(path)

    def publish(self, files: dict[str, bytes], executed: dict[Path, Any]) -> list[str]:
        """Write the files and their provenance; return the results that are no longer produced."""
        entries = dict(self.earlier)
        now = self.written | {name: checksum(content) for name, content in files.items()}
        for name, path in self.notebooks.items():
            made = results(executed[path].cells)
            entries[path.stem] = {"files": sorted(made), "packages": fingerprints.versions()}
            if path != self.out / name:
                entries[path.stem]["copy_of"] = provenance.cells_hash(executed[path])
            elif self.seen[name] != self.written.get(name):
                now[name] = None  # running a user's notebook in place does not make it ours

        # Results that no notebook makes any more are deleted, and so are PDFs of older figures.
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
        self._refuse_to_touch({*files, *stale})
        _replace(files | {PROVENANCE: record}, stale, self.out)
        return sorted(withdrawn)

    def _refuse_to_touch(self, names: set[str]) -> None:
        """Raise unless each name is free, or its file is a rebuild's and has not been edited."""
        causes = set()
        for name in names:
            path = self.out / name
            folder = _nearest_folder(path)
            if not folder.is_dir():
                causes.add(f"{folder} is not a folder")
            elif not path.resolve().is_relative_to(self.out):
                causes.add(f"{name} leads outside the folder")
            elif path.exists() and not (path.is_file() and self._may_replace(name)):
                known = name in self.written
                causes.add(f"{name} has edits" if known else f"{name} is not from a rebuild")
        if causes:
            shown = sorted(causes)[:5] + [f"and {len(causes) - 5} more"] * (len(causes) > 5)
            raise ValueError(
                f"a rebuild would replace your files in {self.out}: {'; '.join(shown)}\n"
                "Nothing was written. Move them away, or choose another --out. "
                "To run an edited notebook as it is, give its path."
            )

    def _may_replace(self, name: str) -> bool:
        target, source = self.out / name, self.notebooks.get(name)
        if source == target:  # a notebook that is run in place
            return True
        if self.in_git:  # where only the notebooks are guarded
            return not source or provenance.is_copy(target, source, self.earlier)
        return checksum_at(target) == self.written.get(name)


def _nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.parents if parent.exists())


def _pdfs(names: Iterable[str]) -> set[str]:
    return {name.removesuffix(".png") + ".pdf" for name in names if name.endswith(".png")}


def _listed(provenance: dict[str, Any]) -> set[str]:
    return {name for entry in provenance.values() for name in entry["files"]}


def _names(stem: str, entry: dict[str, Any]) -> set[str]:
    """All that a rebuild of one notebook may have written."""
    return {f"notebooks/{stem}.ipynb", *entry["files"], *_pdfs(entry["files"])}


def _replace(files: dict[str, bytes], stale: set[str], out: Path) -> None:
    """All or nothing, so that a full disk or a locked file leaves the earlier results whole.

    While files are being replaced, a journal holds the checksum that each is to have, or None if it
    is to be deleted. Deleting the journal makes the changes final.
    """
    out.mkdir(parents=True, exist_ok=True)
    wanted = {name: checksum(content) for name, content in files.items()} | dict.fromkeys(stale)
    journal = {name: new for name, new in wanted.items() if new != checksum_at(out / name)}
    staging = Path(tempfile.mkdtemp(dir=out, prefix=STAGING))
    new, old = staging / "new", staging / "old"
    try:
        for name in journal:
            for root in (new, old, out):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
            if name in files:
                (new / name).write_bytes(files[name])
            if (out / name).exists():
                shutil.copy2(out / name, old / name)
        write_whole(staging / "journal", json.dumps(journal))
        for name in journal:
            _move(new / name, out / name)
        (staging / "journal").unlink()
    finally:
        _roll_back(staging, out)


def _roll_back(staging: Path, out: Path) -> None:
    """Undo the changes in the journal, if there is one, except to files that were edited since."""
    if (staging / "journal").exists():
        for name, new in json.loads((staging / "journal").read_bytes()).items():
            if (out / name).resolve().is_relative_to(out) and checksum_at(out / name) == new:
                _move(staging / "old" / name, out / name)
    shutil.rmtree(staging)


def _move(source: Path, target: Path) -> None:
    """Make `target` what `source` is, which may be absent."""
    if source.exists():
        source.replace(target)
    else:
        target.unlink(missing_ok=True)
