"""The tuning constants of `fit` stand in one file, each with its reason, and nowhere else."""

import ast
from pathlib import Path

import pytest

from delaylib.plant import tuning

PLANT = Path(tuning.__file__).parent
FILES = [
    path
    for part in ("regression", "search", "diagnostics")
    for path in sorted((PLANT / part).glob("*.py"))
]
# Halves, squares, quartiles and the like, which belong to a formula and cannot be tuned.
ARITHMETIC = {0, 0.5, 1, 2, 3, 4}


def walk(statements):
    return (node for statement in statements for node in ast.walk(statement))


def inline_numbers(source):
    functions = [one for one in ast.walk(ast.parse(source)) if isinstance(one, ast.FunctionDef)]
    values = (getattr(node, "value", None) for one in functions for node in walk(one.body))
    return {value for value in values if isinstance(value, int | float)} - ARITHMETIC


def test_an_inline_number_is_seen():
    assert inline_numbers("LIMIT = 7\ndef f(x):\n    return x / 2 < 0.3") == {0.3}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_no_function_holds_a_tuning_constant(path):
    assert not inline_numbers(path.read_text("utf-8"))


def test_each_constant_has_its_reason_and_a_use():
    lines = Path(tuning.__file__).read_text("utf-8").splitlines()
    code = "".join(path.read_text("utf-8") for path in PLANT.rglob("*.py"))
    names = [name for name in vars(tuning) if name.isupper()]
    assert names
    for name in names:
        (number,) = (k for k, line in enumerate(lines) if line.startswith(f"{name} = "))
        assert lines[number - 1].startswith("# "), name
        assert f"tuning.{name}" in code, name
