"""The kinds of value that a parameter can take, as JSON that gives each back as it was."""

import datetime
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

# The types that `str` writes without loss, by name, and how to read each again.
FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "Timestamp": pd.Timestamp,
    "datetime64": np.datetime64,
    "Timedelta": pd.Timedelta,
    "timedelta": lambda text: pd.Timedelta(text).to_pytimedelta(),
    "complex": complex,
    "Path": Path,
}


def encode(value: Any) -> Any:
    """Anything but a JSON scalar or a list becomes {"kind": …, "value": …}."""
    kind = "Path" if isinstance(value, Path) else type(value).__name__
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [encode(item) for item in value]
    if type(value) is tuple:
        return {"kind": kind, "value": encode(list(value))}
    if type(value) is dict:
        return {"kind": kind, "value": encode([list(pair) for pair in value.items()])}
    if type(value) is np.ndarray and value.dtype.kind in "biufcU":
        return {"kind": kind, "value": encode(value.tolist()), "dtype": value.dtype.str}
    if kind not in FROM_TEXT:
        raise TypeError(kind)
    text = str(pd.Timedelta(value) if kind == "timedelta" else value)
    # Two zones can agree on a moment, and yet differ on the next day.
    zone = {"zone": str(value.tzinfo)} if getattr(value, "tzinfo", None) else {}
    return {"kind": kind, "value": text} | zone


def as_json(value: Any) -> str | None:
    """A text that is the same only for one value of one type; None if it cannot be stored."""
    try:
        return json.dumps(encode(value), allow_nan=False)
    except TypeError, ValueError:
        return None


def decode(stored: Any) -> Any:
    """The inverse of `encode`."""
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    kind, value = stored["kind"], decode(stored["value"])
    if kind == "ndarray":
        return np.array(value, stored["dtype"])
    return (FROM_TEXT | {"tuple": tuple, "dict": dict})[kind](value)
