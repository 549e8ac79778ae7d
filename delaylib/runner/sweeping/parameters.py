"""Check a grid against a notebook's parameters cell, since papermill lets any mistake through."""

import ast
import csv
import difflib
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from delaylib.runner.running.notebooks import has_tag
from delaylib.runner.sweeping.values import FROM_TEXT, as_json

MAX_RUNS = 100_000  # a larger grid is more likely a slip than a plan
WORDS = {"true": True, "false": False, "none": None, "null": None}
JSON_WORDS = re.compile(r"""("(?:\\.|[^"\\])*"|'[^']*')|\b(true|false|null)\b""")  # outside quotes
KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list or tuple",
    tuple: "a list or tuple",
}


def _statements(notebook: Any) -> list[ast.stmt]:
    """The statements of the parameters cell."""
    cells = [cell for cell in notebook.cells if has_tag(cell, "parameters")]
    if len(cells) != 1:
        raise ValueError(
            f"the notebook has {'more than one' if cells else 'no'} cell tagged `parameters`; "
            "tag the one that sets them"
        )
    try:
        return ast.parse(str(cells[0].source)).body
    except SyntaxError as error:
        raise ValueError(f"the parameters cell must be plain Python: {error}") from None


def defaults(notebook: Any) -> dict[str, Any]:
    """Each parameter's default; `...` where it is not a literal."""
    found = {}
    for line in _statements(notebook):
        targets = _targets(line)
        for node in _names(line):
            if node in targets:
                whole = isinstance(line, ast.AnnAssign) or node in getattr(line, "targets", ())
                found[node.id] = _literal(getattr(line, "value", None), ...) if whole else ...
            elif node.id in found and not targets:  # the line may alter it
                found[node.id] = ...
    return found


def refuse_derived(notebook: Any, swept: Collection[str]) -> None:
    """Raise if the cell uses a swept name. Values are set after it, so it sees the default."""
    for line in _statements(notebook):
        targets = _targets(line)
        if targets and all(target.id in swept for target in targets):
            continue
        for node in _names(line):
            if node.id in swept and node not in targets:
                raise ValueError(
                    f"`{ast.unparse(line).splitlines()[0]}` in the parameters cell would use the "
                    f"default of {node.id}, not its swept value; move that line to the next cell"
                )


def _names(tree: ast.AST) -> list[ast.Name]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name)]


def _targets(line: ast.stmt) -> list[ast.Name]:
    """The names that a plain assignment sets."""
    sides = [line.target] if isinstance(line, ast.AnnAssign) else getattr(line, "targets", [])
    return [node for side in sides for node in _names(side) if isinstance(node.ctx, ast.Store)]


def _literal(source: Any, otherwise: Any) -> Any:
    try:
        return ast.literal_eval(source)
    except ValueError, SyntaxError, TypeError:
        return otherwise


def _plain(value: Any) -> Any:
    """`value` with Python's numbers and text for NumPy's, as `np.arange` gives them."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufcU":
        return value.item()
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return {_plain(k): _plain(v) for k, v in value.items()} if type(value) is dict else value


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
        given = [values] if single else islice(values, MAX_RUNS + 1)
        typed = [_typed(name, _plain(value), default) for value in given]
        if not typed:
            raise ValueError(f"{name} has no values; give at least one")
        axes[name] = list({as_json(value): value for value in typed}.values())
        if len(typed) > MAX_RUNS or math.prod(map(len, axes.values())) > MAX_RUNS:
            raise ValueError(f"the grid has more than the limit of {MAX_RUNS:,} runs; thin it out")
    return axes


def _typed(name: str, value: Any, default: Any) -> Any:
    """`value` as the type of its default; an error if it is of another kind."""
    if type(default) is float and type(value) is int:
        value = float(value)
    if type(default) in (list, tuple) and isinstance(value, np.ndarray):  # a row of a 2-D grid
        value = type(default)(value.tolist())
    if type(default) in KINDS and KINDS.get(type(value)) != KINDS[type(default)]:
        problem = f"{name} is {value!r}, but must be {KINDS[type(default)]}, like {default!r}"
        if (type(default), type(value)) == (int, float):
            problem += f"; to allow fractions, write the default as {default}.0"
        raise ValueError(problem)
    if as_json(value) is None:
        raise ValueError(
            f"{name} is {value!r}; use finite numbers, booleans, text, None, dates, times, paths "
            "or arrays, or lists, tuples or dicts of these"
        )
    return value


def parse(assignments: Sequence[str], notebook: Any) -> dict[str, Iterable[Any]]:
    """A grid from the command line's NAME=VALUES."""
    grid: dict[str, Iterable[Any]] = {}
    known, kinds = defaults(notebook), _constructors(notebook)
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or name in grid:
            raise ValueError(f"{assignment!r}: write each parameter once, as NAME=1,2 or NAME=0:10")
        default, kind = _default(name, known), kinds.get(name, "")
        if isinstance(default, str) or kind in FROM_TEXT:
            try:
                grid[name] = [*map(FROM_TEXT.get(kind, str), next(csv.reader([text])) or [""])]
            except ValueError as error:
                raise ValueError(f"{assignment!r}: each must be a {kind}: {error}") from None
        elif set(text) & set("[{("):
            python = JSON_WORDS.sub(lambda m: m[1] or repr(WORDS[m[2]]), text)
            values = _literal(f"[{python}]", None)
            if values is None:
                raise ValueError(f"{assignment!r}: write literals, such as [1,2],[3] or (0,1)")
            wanted = tuple if isinstance(default, tuple) else list
            grid[name] = [wanted(one) if isinstance(one, list) else one for one in values]
        else:
            grid[name] = chain.from_iterable(map(_values, text.split(",")))
    return grid


def _constructors(notebook: Any) -> dict[str, str]:
    """What each default is a call of: "date" for `start = datetime.date(2024, 1, 31)`."""
    return {
        target.id: ast.unparse(call.func).removesuffix(".fromisoformat").rpartition(".")[2]
        for line in _statements(notebook)
        if isinstance(call := getattr(line, "value", None), ast.Call)
        for target in _targets(line)
    }


def _values(word: str) -> Iterable[Any]:
    """What one word of the command line means: a range, a literal, or else text."""
    word = word.strip()
    if re.fullmatch(r"-?\d+:-?\d+(:-?[1-9]\d*)?", word):
        return range(*map(int, word.split(":")))
    return [WORDS[word.lower()] if word.lower() in WORDS else _literal(word, word)]
