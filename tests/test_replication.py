"""docs/replication.md is what scripts/replication.py makes of the published results."""

import re
import runpy
import shutil
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
page = runpy.run_path(str(ROOT / "scripts/replication.py"))["page"]
PUBLISHED = (ROOT / "docs/replication.md").read_text("utf-8")


def sections(text):
    return dict(re.findall(r"(?ms)^### (.+?)\n(.*?)(?=^##|\Z)", text))


def test_the_page_is_not_stale():
    assert page(ROOT) == PUBLISHED, "run `python scripts/replication.py`"


def test_every_figure_table_and_theorem_has_its_verdict_and_our_result():
    figures = [f"Fig. {number} of Chen et al." for number in range(1, 8)]
    tables = [f"Table {number} of Chen et al." for number in ("I", "II", "III")]
    theorems = [f"Theorem {number} of Chen et al." for number in (1, 2)]
    illustrated = [f"Theorem {number} of Chen and Guo" for number in (1, 2, 3)]
    found = sections(PUBLISHED)
    assert list(found) == figures + tables + theorems + illustrated
    assert all("*Verdict:*" in text for text in found.values())
    assert all("](../figures/" in found[name] for name in figures + illustrated)
    assert all("| published" in found[name] for name in tables)


def test_the_page_follows_a_changed_verdict_notebook_and_table(tmp_path):
    shutil.copytree(ROOT / "data/results", tmp_path / "data/results")
    claims = pd.read_csv(ROOT / "data/claims.csv").set_index("where").loc[["Table II"]]
    changed = claims.assign(claim="|x| is small.", verdict="open", notebook="99_new")
    changed.to_csv(tmp_path / "data/claims.csv")
    table = "algorithm,work,share\nEM,1234.56,\nEMD,12,0.123456\n"
    (tmp_path / "data/results/example2_table2.csv").write_text(table, "utf-8")

    text = page(tmp_path)
    link = "[open](../notebooks/99_new.ipynb#chen-et-al-table-ii)"
    assert rf"| **Table II.** \|x\| is small. | {link} |" in text
    assert "| work | 1,234.6 | 12.0 |\n| share |  | 0.123 |" in text
