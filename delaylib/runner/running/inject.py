"""Put a job's values into its notebook. papermill would turn tuples and dates into text."""

import ast
import json
import pickle
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import nbformat

INJECTED = "injected-parameters"


def with_values(text: str, values: Mapping[str, Any]) -> Any:
    """The notebook, with a cell that sets `values` after the one tagged `parameters`."""
    notebook = nbformat.v4.upgrade(nbformat.reads(text, 4))
    if values:
        cells = [cell for cell in notebook.cells if INJECTED not in cell.metadata.get("tags", ())]
        tagged = (i for i, c in enumerate(cells, 1) if "parameters" in c.metadata.get("tags", ()))
        source = "".join(f"{name} = {_source(value)}\n" for name, value in values.items())
        cell = nbformat.v4.new_code_cell(f"# Parameters\n{source}", metadata={"tags": [INJECTED]})
        cells.insert(next(tagged, 0), cell)
        notebook.cells = cells
        shown = {name: _as_json(value) for name, value in values.items()}
        notebook.metadata["papermill"] = {"parameters": shown}
    return notebook


def _source(value: Any) -> str:
    with suppress(ValueError, SyntaxError):
        if type(ast.literal_eval(repr(value))) is type(value):
            return repr(value)
    return f'__import__("pickle").loads({pickle.dumps(value)!r})  # {" ".join(repr(value).split())}'


def _as_json(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return repr(value)
