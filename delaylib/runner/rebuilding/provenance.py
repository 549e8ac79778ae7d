"""What a rebuild writes, and how its files are recognised later."""

import hashlib
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from delaylib.compendium import paths
from delaylib.compendium.outputs import CLAIM_COLUMNS, collect
from delaylib.runner.running import runner

CLAIMS, PROVENANCE = "data/claims.csv", "data/provenance.json"
_RESULT = re.compile(r"figures/.+\.png|data/results/.+\.csv")


def results(cells: Sequence[Any]) -> dict[str, bytes]:
    """The figures and tables of executed cells, by the path that each is published under."""
    found = collect(cells)
    tables = {f"data/results/{name}.csv": text.encode() for name, text in found.tables.items()}
    return tables | {f"figures/{name}.png": png for name, png in found.figures.items()}


def claims_table(executed: dict[Path, Any], earlier: Path | None = None) -> str:
    """This run's claims, and the earlier ones of the notebooks that did not run."""
    rows = [
        claim | {"notebook": path.stem}
        for path, notebook in executed.items()
        for claim in collect(notebook.cells).claims
    ]
    if earlier and earlier.exists():
        skipped = {path.stem for path in paths.notebooks()} - {path.stem for path in executed}
        kept = pd.read_csv(earlier, dtype=str, keep_default_na=False).to_dict("records")
        rows += [row for row in kept if row["notebook"] in skipped]
    rows.sort(key=lambda row: row["notebook"])
    return str(pd.DataFrame(rows, columns=CLAIM_COLUMNS).to_csv(index=False, lineterminator="\n"))


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def checksum_at(path: Path) -> str | None:
    return checksum(path.read_bytes()) if path.is_file() else None


def fingerprint(notebook: Any) -> str:
    return runner.digest(cell.source for cell in notebook.cells)


def is_copy(target: Path, entry: dict[str, Any], source: Path) -> bool:
    """Whether `target` has the cells of `source`, or those that a rebuild copied there."""
    known = [entry.get("copy_of"), source.is_file() and fingerprint(runner.read(source))]
    return target.is_file() and fingerprint(runner.read(target)) in known


def read_provenance(out: Path) -> dict[str, Any]:
    """What earlier rebuilds recorded in `out`, by notebook."""
    path = out / PROVENANCE
    if not path.exists():
        return {}
    try:
        found = json.loads(path.read_bytes())
    except ValueError:
        found = None
    if not (found and isinstance(found, dict) and all(map(_is_entry, found, found.values()))):
        raise ValueError(
            f"{path} is damaged, or no rebuild wrote it; restore it, or choose another --out"
        )
    return dict(found)


def _is_entry(stem: str, entry: Any) -> bool:
    match entry:
        case {"files": list(names), "packages": dict()}:
            return (
                Path(stem).name == stem
                and isinstance(entry.get("sha256", {}), dict)
                and all(isinstance(name, str) and _is_result(name) for name in names)
            )
    return False


def _is_result(name: str) -> bool:
    return bool(_RESULT.fullmatch(name)) and ".." not in Path(name).parts


def written(provenance: dict[str, Any], out: Path) -> dict[str, str | None]:
    """The checksum of each file, as an earlier rebuild wrote it."""
    recorded: dict[str, str | None] = {}
    implied: dict[str, str | None] = {}
    claims = (out / CLAIMS).read_bytes() if (out / CLAIMS).is_file() else b""
    claimants = {}
    for stem, entry in provenance.items():
        if "sha256" in entry:
            recorded |= entry["sha256"]
            continue
        # With no checksums, the executed notebook still holds every byte of its results.
        name = f"notebooks/{stem}.ipynb"
        path = out / name if (out / name).is_file() else paths.HOME / name
        if path.is_file():
            notebook = runner.read(path)
            implied |= {key: checksum(made) for key, made in results(notebook.cells).items()}
            unedited = is_copy(out / name, entry, paths.HOME / name)
            implied[name] = checksum_at(path) if unedited else None
            if re.search(rf",{re.escape(stem)}[,\n]".encode(), claims):
                claimants[path] = notebook
    if claimants:
        table = pd.read_csv(io.StringIO(claims_table(claimants)), dtype=str, keep_default_na=False)
        table = table.loc[:, (table != "").any()]  # older notebooks fill fewer columns
        implied[CLAIMS] = checksum(table.to_csv(index=False, lineterminator="\n").encode())
    return implied | recorded
