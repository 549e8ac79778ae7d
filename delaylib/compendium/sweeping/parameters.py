"""Check a grid against a notebook's parameters cell, since papermill lets any mistake through."""

import ast
import csv
import difflib
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

MOST_RUNS = 100_000
WORDS = {"true": True, "false": False, "none": None, "null": None}
JSON_WORDS = re.compile(r"""("(?:\\.|[^"\\])*"|'[^']*')|\b(true|false|null)\b""")  # outside quotes
KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
}


def defaults(notebook: Any) -> dict[str, Any]:
    """Each parameter's default; `...` where it is not a literal."""
    cells = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    if not cells:
        raise ValueError("the notebook has no cell tagged `parameters`; tag the one that sets them")
    try:
        statements = ast.parse(cells[0].source).body
    except SyntaxError as error:
        raise ValueError(f"the parameters cell must be plain Python: {error}") from None
    found = {}
    for line in statements:
        if isinstance(line, ast.Assign | ast.AnnAssign):
            for target in line.targets if isinstance(line, ast.Assign) else [line.target]:
                several = isinstance(target, ast.Tuple)
                for name in getattr(target, "elts", [target]):
                    found[ast.unparse(name)] = ... if several else _literal(line.value, ...)
    return found


def _literal(source: Any, otherwise: Any) -> Any:
    try:
        return _plain(ast.literal_eval(source))
    except (ValueError, SyntaxError, TypeError):
        return otherwise


def _plain(value: Any) -> Any:
    """`value` in the types that papermill injects as they are."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def _default(name: str, known: Mapping[str, Any]) -> Any:
    if name not in known:
        close = difflib.get_close_matches(str(name).lower(), known, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(known)}"
        raise ValueError(f"the notebook has no parameter {name!r}; {hint}")
    return known[name]


def checked(grid: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The distinct values of each parameter, each of its default's type."""
    axes = {}
    for name, values in grid.items():
        default = _default(name, known)
        single = isinstance(values, str | dict) or not isinstance(values, Iterable)
        given = [values] if single else islice(values, MOST_RUNS + 1)
        typed = [_typed(name, _plain(value), default) for value in given]
        if not typed:
            raise ValueError(f"{name} has no values; give at least one")
        axes[name] = list({json.dumps(value): value for value in typed}.values())
        if len(typed) > MOST_RUNS or math.prod(map(len, axes.values())) > MOST_RUNS:
            raise ValueError(f"the grid has more than the limit of {MOST_RUNS:,} runs; thin it out")
    return axes


def _typed(name: str, value: Any, default: Any) -> Any:
    if type(default) is float and type(value) is int:
        value = float(value)
    if type(default) in KINDS and type(value) is not type(default):
        problem = f"{name} is {value!r}, but must be {KINDS[type(default)]}, like {default!r}"
        if (type(default), type(value)) == (int, float):
            problem += f"; to allow fractions, write the default as {default}.0"
        raise ValueError(problem)
    try:
        if json.loads(json.dumps(value, allow_nan=False)) == value:
            return value
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} is {value!r}; use finite numbers, booleans, text, lists or None")


def parse(assignments: Sequence[str], known: Mapping[str, Any]) -> dict[str, Iterator[Any]]:
    """A grid from the command line's NAME=VALUES."""
    grid: dict[str, Iterator[Any]] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or name in grid:
            raise ValueError(f"{assignment!r}: write each parameter once, as NAME=1,2 or NAME=0:10")
        if isinstance(_default(name, known), str):
            grid[name] = iter(next(csv.reader([text])) or [""])
        elif "[" in text or "{" in text:
            spelt = JSON_WORDS.sub(lambda m: m[1] or repr(WORDS[m[2]]), text)
            grid[name] = iter(_literal(f"[{spelt}]", [text]))
        else:
            grid[name] = chain.from_iterable(map(_values, text.split(",")))
    return grid


def _values(word: str) -> Iterable[Any]:
    word = word.strip()
    if re.fullmatch(r"-?\d+:-?\d+(:-?[1-9]\d*)?", word):
        return range(*map(int, word.split(":")))
    return [WORDS[word.lower()] if word.lower() in WORDS else _literal(word, word)]
