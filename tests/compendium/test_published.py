"""The committed notebooks, figures, tables and claims belong together."""

import ast
import re

import pandas as pd
import pytest

from delaylib.compendium import paths, report
from delaylib.runner.outputs import collect
from delaylib.runner.rebuilding.reproduce import moved, results
from delaylib.runner.running import notebooks

NOTEBOOKS = {path.stem: notebooks.read(path) for path in paths.notebooks()}
CLAIMS = pd.read_csv(paths.HOME / "data/claims.csv", dtype=str, keep_default_na=False)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_one_parameters_cell_of_commented_literals(name):
    (cell,) = (c for c in NOTEBOOKS[name].cells if "parameters" in c.metadata.get("tags", ()))
    for statement in ast.parse(cell.source).body:
        ast.literal_eval(statement.value)
        assert "#" in cell.source.splitlines()[statement.end_lineno - 1]


def test_the_published_files_are_exactly_those_in_the_notebooks():
    made = [item for notebook in NOTEBOOKS.values() for item in results(notebook.cells).items()]
    present = [*paths.HOME.glob("figures/*.png"), *paths.HOME.glob("data/results/*")]
    assert sorted(paths.HOME / name for name, _ in made) == sorted(present)
    assert moved(dict(made)) == []
    assert all((paths.HOME / name).read_bytes() == png for name, png in made if ".png" in name)


def test_the_claims_are_those_in_the_notebooks_and_hold_no_seconds():
    shown = [
        c | {"notebook": name} for name, nb in NOTEBOOKS.items() for c in collect(nb.cells).claims
    ]
    assert CLAIMS.to_dict("records") == shown
    assert not CLAIMS.recomputed.str.contains("⏱").any()


def test_the_readmes_findings_are_those_in_the_data():
    readme = (paths.HOME / "README.md").read_text("utf-8")
    rows = re.findall(
        r"^\| (Chen.+?), (.+?) \|(.+)\| \[(.+)\]\(notebooks/(\w+)\.ipynb#(.+)\) \|$", readme, re.M
    )
    assert len(rows) >= 4
    for paper, where, text, verdict, notebook, anchor in rows:
        assert anchor == report.anchor(paper, where)
        matches = CLAIMS[
            (CLAIMS[["paper", "where", "verdict"]] == [paper, where, verdict]).all(axis=1)
        ]
        assert notebook in set(matches.notebook), (paper, where)
        numbers = r"\d+(?:\.\d+)?"
        stored = re.findall(
            numbers, " ".join(matches.claim + matches.published + " " + matches.recomputed)
        )
        assert set(re.findall(numbers, text)) <= set(stored), where
    for verdict, count in CLAIMS.verdict.value_counts().items():
        assert f"`{verdict}`: {count}" in readme


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_has_a_title_and_describes_its_figures(name):
    cells = NOTEBOOKS[name].cells
    assert cells[0].source.startswith("# ")
    for output in (output for cell in cells for output in cell.get("outputs", ())):
        if "image/png" in output.get("data", ()):
            # With no docstring on the drawing function, the text is only the figure's name.
            text = output.metadata["image/png"].get("alt", "")
            assert text.endswith("."), output.data["text/plain"]
