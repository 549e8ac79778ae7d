"""Reading a notebook, and setting its parameters."""

import ast
import json
import pickle
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import nbformat

from delaylib.compendium import paths

INJECTED = "injected-parameters"  # papermill's tag for the cell that overrides the defaults


def read(path: Path) -> Any:
    """The notebook at `path`."""
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} is not a notebook: {error}") from None


def has_tag(cell: Any, tag: str) -> bool:
    return tag in cell.metadata.get("tags", ())


def own_cells(cells: list[Any]) -> list[Any]:
    """The cells that the author wrote."""
    return [cell for cell in cells if not has_tag(cell, INJECTED)]


def with_values(text: str, values: Mapping[str, Any]) -> Any:
    """The notebook, with a cell that sets `values` after the one tagged `parameters`.

    papermill can do this too, but it would turn tuples and dates into text.
    """
    notebook = nbformat.v4.upgrade(nbformat.reads(text, 4))
    if values:
        cells = notebook.cells = own_cells(notebook.cells)
        place = next((i for i, cell in enumerate(cells, 1) if has_tag(cell, "parameters")), 0)
        source = "".join(f"{name} = {_source(value)}\n" for name, value in values.items())
        cell = nbformat.v4.new_code_cell(f"# Parameters\n{source}", metadata={"tags": [INJECTED]})
        cells.insert(place, cell)
        shown = {name: _as_json(value) for name, value in values.items()}
        notebook.metadata["papermill"] = {"parameters": shown}
    return notebook


def _source(value: Any) -> str:
    """Python code that gives `value`: a literal where there is one."""
    with suppress(ValueError, SyntaxError):
        if type(ast.literal_eval(repr(value))) is type(value):
            return repr(value)
    return f'__import__("pickle").loads({pickle.dumps(value)!r})  # {" ".join(repr(value).split())}'


def _as_json(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except TypeError, ValueError:
        return repr(value)


def find_notebook(name: str | int | PathLike[str]) -> Path:
    """A notebook by its path, or by its number in the compendium."""
    name = str(name)
    if Path(name).suffix == ".ipynb" and Path(name).is_file():
        return Path(name).resolve()
    numbered = {path.name[:2]: path for path in paths.notebooks()}
    if name.zfill(2) not in numbered:
        raise ValueError(
            f"there is no notebook {name!r}; give the path of an .ipynb file, "
            f"or one of {', '.join(numbered)}"
        )
    return numbered[name.zfill(2)]
