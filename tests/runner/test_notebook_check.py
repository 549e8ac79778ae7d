"""The check of notebooks (nbval, and the project's conftest.py) fails when it should.

One notebook has a cell for each kind of change, so that one run of pytest tries them all.
"""

from xml.etree import ElementTree

import nbformat
import pytest
from notebook_writer import Compendium

from delaylib.compendium import paths
from delaylib.runner.rebuilding.reproduce import reproduce

LESSON = "notebooks/01_lesson.ipynb"
CELLS = {
    "unchanged": """
import pandas as pd
import delaylib as dl
from delaylib.compendium import report

def draw(name, errors):
    report.figure(name, pd.DataFrame({"error": errors}))(lambda ax, table: ax.plot(table.error))

print("outputs:", 100)
draw("unchanged", [1, 0.5])
""",
    "progress bar": """
from delaylib.runner.running import pool
with pool.progress_bar(3, 1) as count: count(""); count("1 failed")
""",
    "printed number": 'print("outputs:", 200)',
    "number behind a figure": 'draw("behind", [1, 0.25])',
    "published table": 'draw("published", [1, 0.5])',
    "algorithm": """
trace = dl.iterate(dl.EXAMPLE1.simulate(seed).record, dl.FIR(6), dl.EM(), 3, 0.1, iterations=5)
draw("algorithm", dl.EXAMPLE1.error(trace.thetas))
""",
    "stripped outputs": 'print("shown")',
}


@pytest.fixture(scope="module")
def compendium(tmp_path_factory):
    built = Compendium(tmp_path_factory.mktemp("checkout"), *CELLS.values())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "HOME", built.root)
        reproduce()
    built.copy_library()
    return built


@pytest.fixture(scope="module")
def failures(compendium):
    """What the check says of each cell after the changes; None if it passes."""
    compendium.edit(LESSON, "outputs: 200", "outputs: 201")
    compendium.edit(LESSON, "[1, 0.25]", "[1, 0.25001]")
    compendium.edit("data/results/published.csv", "error\n1\n", "error\n1.001\n")
    compendium.edit("delaylib/multirate/noise.py", "-0.5 /", "-0.499 /")
    notebook = nbformat.read(compendium.root / LESSON, 4)
    notebook.cells[-1].update(outputs=[], execution_count=None)
    nbformat.write(notebook, compendium.root / LESSON)

    done = compendium.run("pytest", "--nbval", "--nbval-current-env", "--junitxml=a.xml", LESSON)
    assert done.returncode == 1
    _, *cases = ElementTree.parse(compendium.root / "a.xml").iter("testcase")
    return {name: case.findtext("*") for name, case in zip(CELLS, cases, strict=True)}


@pytest.mark.parametrize("cell", ["unchanged", "progress bar"])
def test_it_passes_what_was_just_built(failures, cell):
    assert failures[cell] is None


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("printed number", "Cell outputs differ"),
        ("number behind a figure", "behind.csv: error, row 2"),
        ("published table", "published.csv: error, row 1"),
        ("algorithm", "algorithm.csv: error"),
        ("stripped outputs", "no stored output"),
    ],
)
def test_it_fails_on_a_change(failures, cell, message):
    assert message in failures[cell]


def test_progress_shows_in_a_notebook(compendium):
    (output,) = nbformat.read(compendium.root / LESSON, 4).cells[2].outputs
    assert output.data["text/html"] == '<progress value="3" max="3"></progress> 3/3'
