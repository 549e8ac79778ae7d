"""A sheet of cells: its header among the titles, and the units that it gives."""

import re
from dataclasses import dataclass, field

import pandas as pd

from delaylib.multirate.record import name_key

HEAD = 200  # rows searched for the header
# Brackets also hold a serial number (S/N: 111), an index, or with no space a part of a tag: S1(CO).
NO_UNIT = r".*[:=#].*|\d+"
TAG_PART = r"(?![KMGT](?:Wh?|J|Pa|VA?|Hz)$|RPM|PSI|PP[MB]|[GL]P[MH]|NTU)[A-Z][A-Z\d][A-Za-z\d.]*"
STATES = {"on": 1, "true": 1, "off": 0, "false": 0}
Rows = list[list[str]]


@dataclass(frozen=True)
class Sheet:
    """Its columns are known by their positions."""

    head: Rows  # the first rows, from the header on
    body: pd.DataFrame  # by row number
    decimal: str = "."  # the mark of the first rows
    formats: dict[int, str] = field(default_factory=dict)  # of cells that were read as dates
    fillers: dict[int, str] = field(default_factory=dict)  # the text that NaN stands for
    bare: bool = False  # whether every row is data, as in a DataFrame


def find_header(heads: dict[str, Rows], names: list[str]) -> list[tuple[str, int]]:
    """Where the header may be: the rows with most of `names`, and among those the widest."""
    wanted = set(map(name_key, names))
    scores = {
        (option, k): (len(wanted.intersection(map(name_key, row))), sum(map(_is_label, row)))
        for option, rows in heads.items()
        for k, row in enumerate(rows)
    }
    if not scores:
        raise ValueError("it is empty")
    best = max(scores.values())
    return [place for place in scores if scores[place] == best]


def _is_label(cell: str) -> bool:
    return cell.strip()[:1].isalpha()


def has_state(row: list[str]) -> bool:
    """Such a row is data, though it may have no digit."""
    return any(cell.strip().lower() in STATES for cell in row)


def places_of(source: str, header: list[str], names: list[str]) -> dict[str, int]:
    """The position of each of `names` that the header has."""
    keys = list(map(name_key, header))
    for name in names:
        if (count := keys.count(name_key(name))) > 1:
            raise ValueError(f"{source} has {count} columns {name!r}; rename all but one")
    return {name: keys.index(name_key(name)) for name in names if name_key(name) in keys}


def unit_of(head: Rows, place: int) -> str:
    """From brackets that end the heading, or from a row of units right under it."""
    header, row = head[0], next(filter(any, head[1:]), [])
    if found := re.search(r"(\w\(|[(\[])([^()\[\]]+)[)\]]\s*$", header[place]):
        unit, attached = found[2].strip(), len(found[1]) > 1
        if not (re.fullmatch(NO_UNIT, unit) or (attached and re.fullmatch(TAG_PART, unit))):
            return unit
    if place >= len(row) or any(re.match(r"\W*\d(?!/[^\W\d])", cell) for cell in row):
        return ""
    return "" if row[place] == header[place] or has_state(row) else row[place].strip("[]() ")
