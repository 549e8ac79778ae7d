"""Numbers as people write them."""

import re
from typing import Any

import numpy as np
import pandas as pd

from delaylib.checks import Array

NUMBER = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d?\d?([{group} '’]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}
PLAIN = {wide: wide - 0xFEE0 for wide in range(ord("！"), ord("～") + 1)} | {ord("−"): ord("-")}
WITH_UNIT = r"^(\W*\d[\d.,'’\s]*(?:[eE][+-]?\d+)?)((?![eE][+-]?\d)(?:[^\W\d_]|[%‰°℃℉$€£¥]).*?)\s*$"


def _number(text: str, mark: str) -> float:
    """`text` read with `mark` as its decimal mark, or NaN."""
    text = " ".join(text.split()).translate(PLAIN)
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)  # as accounts write negatives
    if not (re.match(r"[+-]?[.,]?\d", text) and NUMBER[mark].fullmatch(text)):
        return np.nan
    return float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))


def readings(texts: Any) -> tuple[Array, Array, list[str]]:
    """Each text read with a decimal point and a decimal comma, and the marks that some demand."""
    point, comma = (np.array([_number(text, mark) for text in texts]) for mark in ".,")
    only = {".": np.isnan(comma) > np.isnan(point), ",": np.isnan(point) > np.isnan(comma)}
    return point, comma, [mark for mark in only if only[mark].any()]


def split_unit(spellings: Any, counts: Array, bare: int, where: str) -> tuple[Any, str]:
    """The spellings without their unit, and that unit, if most have it. Mixed units are refused.

    `counts` is how often each occurs, and `bare` how many cells are plain numbers. What follows
    only a few numbers is more likely a flag of bad quality.
    """
    texts = pd.Series(spellings, dtype=object)
    parts = texts.str.replace(r"^([+-]?)([$€£¥])(.*)", r"\1\3\2", regex=True).str.extract(WITH_UNIT)
    units = parts[1].dropna()
    units = units[~units.str.contains(":")]  # the end of a time is no unit
    most = counts[units.index].sum() > bare
    plain = texts[texts.str.fullmatch(r"\W*\d[\d.,'’\s]*")]
    # M and G after a few numbers are flags: manual, good.
    scaled = (bare or len(plain)) and units.isin(list("kKMG" if most else "kK")).any()
    if scaled or (most and units.nunique() > 1):
        mixed = [*map(repr, units.unique()[:5]), *(["none"] if scaled else [])]
        raise ValueError(f"{where} has mixed units ({', '.join(mixed)}); write all in one unit")
    if not most:
        return spellings, ""
    return np.where(parts[1] == units.iloc[0], parts[0], spellings), units.iloc[0]
