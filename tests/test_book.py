"""The book's configuration and its checker, on a small project; and the copy that the lab opens."""

import base64
import inspect
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

import delaylib as dl
from delaylib.compendium import report

ROOT = Path(__file__).parents[1]
faults = runpy.run_path(str(ROOT / "book/check.py"))["faults"]
PICTURE = base64.b64encode((ROOT / "docs/scaling.png").read_bytes()).decode()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def notebook(title, *bundles):
    described = {"image/png": {"alt": "Some curves."}}
    outputs = [new_output("display_data", bundle, metadata=described) for bundle in bundles]
    cells = [new_markdown_cell(f"# {title}"), new_code_cell("1 / 0", outputs=outputs)]
    python = {"language_info": {"name": "python"}}
    return nbformat.writes(new_notebook(cells=cells, metadata=python))


def test_the_book_has_its_menu_its_links_and_its_descriptions(tmp_path):
    link = {"text/markdown": "| Claim |\n|---|\n| [$x^2$](04_weak.ipynb#a-claim) |"}
    claim = {"text/markdown": '<span id="a-claim"></span>\n\n> It holds.'}
    for name, text in {
        "README.md": "# Home\n\n[All claims](data/claims.csv)\n",
        "data/claims.csv": "claim\n",
        "docs/new.md": "# A new page\n",
        "docs/method.md": "# Method\n",
        "docs/own-data.md": "# Own data\n",
        "docs/files.md": "# Files\n",
        "notebooks/00_overview.ipynb": notebook("Overview", link),
        "notebooks/04_weak.ipynb": notebook("Weak", claim, {"image/png": PICTURE}),
        "notebooks/05_late.ipynb": notebook("Late"),
        "notebooks/13_new.ipynb": notebook("A new tool"),
        "lab/notebooks/04_weak.ipynb": notebook("An experiment"),
    }.items():
        write(tmp_path / name, text)
    book = tmp_path / ".book/html"
    sphinx = [sys.executable, "-m", "sphinx", "-qW", "-c", ROOT / "book", tmp_path, book]
    subprocess.run(sphinx, check=True)

    assert list(faults(book)) == []
    overview, weak = (
        BeautifulSoup((book / f"notebooks/{name}.html").read_text("utf-8"), "html.parser")
        for name in ("00_overview", "04_weak")
    )
    menu = [item.text.strip() for item in weak.select(".bd-links .caption, .bd-links li")]
    assert " / ".join(menu) == (
        "Home / 00 Overview / Late outputs / 05 Late / Weak inputs / 04 Weak / "
        "Tools / 13 A new tool / Manual / Own data / Method / Files / A new page"
    )
    assert overview.select_one("td a")["href"] == "04_weak.html#a-claim"
    assert overview.select("td .math")
    assert weak.select_one("article img")["alt"] == "Some curves."


def test_the_reference_shows_the_docstring_of_every_public_name(tmp_path):
    write(tmp_path / "README.md", "# Home\n")
    write(tmp_path / "docs/api.md", (ROOT / "docs/api.md").read_text("utf-8"))
    book, alone = tmp_path / ".book/html", "-Dsuppress_warnings=myst.xref_missing"
    sphinx = [sys.executable, "-m", "sphinx", "-qW", alone, "-c", ROOT / "book", tmp_path, book]
    subprocess.run(sphinx, check=True)

    page = BeautifulSoup((book / "docs/api.html").read_text("utf-8"), "html.parser")
    shown = {
        entry["id"]: entry.find_next_sibling("dd").text.strip()
        for entry in page.select("dt.py[id]")
    }
    linked = {link["href"][1:] for link in page.select("article li > p > a.internal")}
    reporting = [
        f"report.{name}"
        for name, function in inspect.getmembers(report, inspect.isfunction)
        if name[0] != "_" and function.__module__ == report.__name__
    ]
    for name in [*dl.__all__, *reporting, "Run", "Excitation", "Fits", "Validation"]:
        assert any(shown[path] for path in linked & set(shown) if path.endswith(f".{name}")), name
    assert "Parameters" in shown["delaylib.iterate"]
    assert "six taps" in shown["delaylib.compendium.examples.EXAMPLE1"]
    assert shown["delaylib.Fit.save"] == shown["delaylib.SoftSensor.save"]


@pytest.mark.parametrize(
    ("markup", "fault"),
    [
        ('<a href="gone.html">', "dead link"),
        ('<a href="../outside.html">', "dead link"),
        ('<a href="index.html#gone">', "dead anchor"),
        ('<a href="#twice"><p id="twice"><p id="twice">', "ambiguous anchor"),
        ('<script src="https://example.org/x.js"></script>', "needs the network"),
        ('<article><img src="dot.png" alt="dot.png">', "no alternative text"),
    ],
)
def test_the_checker_finds(markup, fault, tmp_path):
    write(tmp_path / "outside.html", "")
    write(tmp_path / "html/dot.png", "")
    write(tmp_path / "html/index.html", markup)
    (found,) = faults(tmp_path / "html")
    assert fault in found


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_the_lab_keeps_a_readers_notebook_and_renews_the_docs(tmp_path):
    def copy(version):
        for name in ("README.md", "LICENSE", "CITATION.cff", "docs/a", "data/a", "figures/a"):
            write(tmp_path / name, version)
        subprocess.run(["make", "-sf", ROOT / "Makefile", "lab-copy"], cwd=tmp_path, check=True)

    published, mine = tmp_path / "notebooks/01.ipynb", tmp_path / "lab/notebooks/01.ipynb"
    write(published, "published")
    copy("old")
    assert mine.read_text() == "published"
    write(mine, "an experiment")
    copy("new")
    assert (published.read_text(), mine.read_text()) == ("published", "an experiment")
    assert (tmp_path / "lab/docs/a").read_text() == "new"
