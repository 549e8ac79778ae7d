"""Read a notebook's tagged outputs, and compare them with the published ones."""

import base64
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from delaylib.compendium.outputs import TAG

CLAIM_COLUMNS = [
    "paper",
    "where",
    "claim",
    "published",
    "recomputed",
    "verdict",
    "notebook",
    "evidence",
]


@dataclass(frozen=True)
class Outputs:
    """What `report` displayed: CSV text and PNG bytes by name, headline numbers, and claims."""

    tables: dict[str, str] = field(default_factory=dict)
    figures: dict[str, bytes] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)
    claims: list[dict[str, str]] = field(default_factory=list)


def collect(cells: Iterable[Mapping[str, Any]]) -> Outputs:
    """Gather the tagged outputs of executed cells."""
    found = Outputs()
    for output in (output for cell in cells for output in cell.get("outputs", ())):
        tag = output.get("metadata", {}).get(TAG, {})
        found.numbers.update({name: float(text) for name, text in tag.get("numbers", {}).items()})
        if "claim" in tag:
            found.claims.append(dict(tag["claim"]))
        if "csv" in tag:
            found.tables[tag["name"]] = tag["csv"]
            if "image/png" in output["data"]:
                found.figures[tag["name"]] = base64.b64decode(output["data"]["image/png"])
    return found


def difference(published: str, recomputed: str) -> str | None:
    """Where two CSV tables disagree by more than another BLAS would explain; None if nowhere."""
    old, new = (pd.read_csv(io.StringIO(text)) for text in (published, recomputed))
    if list(old.columns) != list(new.columns) or len(old) != len(new):
        return "its rows or columns changed"
    moved = []
    for name in old.columns:
        was, now = old[name], new[name]
        if was.dtype.kind in "if" and now.dtype.kind in "if":
            same = np.isclose(now, was, rtol=1e-6, atol=1e-10, equal_nan=True)
        else:
            same = ((was == now) | (was.isna() & now.isna())).to_numpy()
        if not same.all():
            row = int(np.argmin(same))
            moved.append(f"{name}, row {row + 1}: {was[row]} → {now[row]}")
    return "; ".join(moved) or None
