"""The notebook check fails when it should."""

import nbformat
import pytest

LESSON = "notebooks/01_lesson.ipynb"


def check(compendium):
    return compendium.run("pytest", "--nbval", "--nbval-current-env", LESSON)


def test_it_passes_what_was_just_built(compendium):
    assert "2 passed" in check(compendium).stdout


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (LESSON, "outputs: 200", "outputs: 201", "Cell outputs differ"),
        (LESSON, "error(trace.thetas)", "error(trace.thetas) * 1.0001", "curve.csv: error, row 1"),
        ("data/results/curve.csv", "error\n1\n", "error\n1.001\n", "curve.csv: error, row 1"),
        ("delaylib/multirate/noise.py", "-0.5 /", "-0.499 /", "curve.csv: error"),
    ],
    ids=["printed number", "number behind a figure", "published table", "algorithm"],
)
def test_it_fails_on_a_change(compendium, name, old, new, message):
    compendium.edit(name, old, new)
    done = check(compendium)
    assert done.returncode == 1
    assert message in done.stdout


def test_it_fails_on_stripped_outputs(compendium):
    notebook = nbformat.read(compendium.lesson, 4)
    for cell in notebook.cells:
        cell.outputs, cell.execution_count = [], None
    nbformat.write(notebook, compendium.lesson)
    done = check(compendium)
    assert done.returncode == 1
    assert "no stored output" in done.stdout
