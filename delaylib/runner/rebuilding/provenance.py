"""What a rebuild writes, and how its files are recognised later.

`data/provenance.json` has an entry for each notebook: the `files` that it made and the `packages`'
versions. Outside the checkout, `sha256` has the checksum of each file as it was written. If the
notebook was copied from elsewhere, `copy_of` is a hash of its cells.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any

import pandas as pd

from delaylib.compendium import paths
from delaylib.runner.outputs import CLAIM_COLUMNS, collect
from delaylib.runner.running import fingerprints, notebooks

CLAIMS, PROVENANCE = "data/claims.csv", "data/provenance.json"
_RESULT = re.compile(r"figures/\w+\.png|data/results/\w+\.csv")  # the names that `report` allows


def results(cells: Sequence[Any]) -> dict[str, bytes]:
    """The figures and tables of executed cells, by the path that each is published under."""
    found = collect(cells)
    tables = {f"data/results/{name}.csv": text.encode() for name, text in found.tables.items()}
    return tables | {f"figures/{name}.png": png for name, png in found.figures.items()}


def claims_table(executed: dict[Path, Any], earlier: Path) -> str:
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


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def checksum_at(path: Path) -> str | None:
    return checksum(path.read_bytes()) if path.is_file() else None


def cells_hash(notebook: Any) -> str:
    return fingerprints.digest(cell.source for cell in notebook.cells)


def is_copy(target: Path, source: Path, provenance: dict[str, Any]) -> bool:
    """Whether `target` has the cells of `source`, or those that a rebuild copied there."""
    copied = provenance.get(source.stem, {}).get("copy_of")
    return cells_hash(notebooks.read(target)) in (copied, cells_hash(notebooks.read(source)))


def read_provenance(out: Path) -> dict[str, Any]:
    """What earlier rebuilds recorded in `out`, by notebook."""
    path = out / PROVENANCE
    if not path.exists():
        return {}
    with suppress(ValueError):
        found = json.loads(path.read_bytes())
        if found and isinstance(found, dict) and all(starmap(_is_entry, found.items())):
            return found
    raise ValueError(
        f"{path} is damaged, or no rebuild wrote it; restore it, or choose another --out"
    )


def _is_entry(stem: str, entry: Any) -> bool:
    """A rebuild may delete the files of an entry, so each must be a result inside the folder."""
    match entry:
        case {"files": list(names), "packages": dict()}:
            return (
                Path(stem).name == stem
                and isinstance(entry.get("sha256", {}), dict)
                and all(_RESULT.fullmatch(str(name)) for name in names)
            )
    return False
