"""Write docs/replication.md from data/. Run `python scripts/replication.py`, as `make` does."""

import re
from collections.abc import Iterator
from pathlib import Path

import nbformat
import pandas as pd

from delaylib.compendium import report
from delaylib.compendium.outputs import TAG

ROOT = Path(__file__).parents[1]
PAGE = "docs/replication.md"
NUMBERED = re.compile(r"(Fig\.|Table|Theorem) (\d+|[IVX]+)\b")
KINDS = ("Fig.", "Table", "Theorem")
ROMAN = {"I": 1, "II": 2, "III": 3}

INTRODUCTION = """\
<!-- scripts/replication.py writes this page from data/. Run `make` instead of editing it. -->

# The replication on one page

This page sets each figure, table and theorem of the two papers beside our result. Each verdict
links to the notebook that states its criterion and computes it.
[The overview](../notebooks/00_overview.ipynb) also lists the papers' remarks and other claims, and
[the glossary](glossary.md#verdict) explains the verdicts and the terms.

Chen et al. identify a system whose outputs are slow and late. They compare
expectation–maximisation (EM), expectation gradient descent (EGD) and the expectation
multi-direction algorithm (EMD), and δ is the relative error of the parameters. We have the captions
of their figures but not the pictures, so we judge what the text says of them. Claims about elapsed
time are judged on *work*, the number of multiplications.

Chen and Guo ask how weak an input the stochastic gradient algorithm can survive. There, Φ is the
matrix that carries the initial error forward, r is the regressors' energy, and δ is a part of an
exponent. Their paper has no figures or tables, so the figures under its theorems are ours alone."""

# A result named like `example1_fig2` belongs to the paper's Fig. 2. These are named otherwise.
ILLUSTRATIONS = {
    ("Chen and Guo", "Theorem 1"): "gradient_theorem1",
    ("Chen and Guo", "Theorem 2"): "gradient_theorem2",
    ("Chen and Guo", "Theorem 3"): "theorem3_two_axes",
}


def numbered_claims(root: Path) -> pd.DataFrame:
    """The claims on a figure, table or theorem, in order, with that as their `item`."""
    claims = pd.read_csv(root / "data/claims.csv", dtype=str, keep_default_na=False)
    found = claims["where"].str.extract(f"^{NUMBERED.pattern}")
    claims["item"] = found[0] + " " + found[1]
    claims["kind"] = pd.Categorical(found[0], KINDS)
    claims["number"] = pd.to_numeric(found[1].map(lambda number: ROMAN.get(number, number)))
    return claims.dropna().sort_values(["kind", "number"], kind="stable")


def descriptions(root: Path) -> dict[str, str]:
    """Each figure's alternative text, which only its notebook holds."""
    return {
        output.metadata[TAG]["name"]: output.metadata["image/png"]["alt"]
        for path in sorted(root.glob("notebooks/*.ipynb"))
        for cell in nbformat.read(path, as_version=4).cells
        for output in cell.get("outputs", ())
        if {TAG, "image/png"} <= set(output.get("metadata", ()))
    }


def escaped(text: str) -> str:
    return re.sub(r"([|\[\]])", r"\\\1", text)


def markdown_table(rows: list[list[str]], alignment: str) -> str:
    header, *body = rows
    lines = [header, [":--"] + [alignment] * (len(header) - 1), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(value: object) -> str:
    """A number to three digits or one decimal, whichever says more, so rounding cannot move it."""
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 10 else f"{value:z.3g}"
    return escaped(str(value))


def verdict_link(claim) -> str:
    anchor = report.anchor(claim.paper, claim.where)
    return f"[{claim.verdict}](../notebooks/{claim.notebook}.ipynb#{anchor})"


def comparison(claim) -> str:
    how = "searched for a counterexample" if claim.evidence == "searched" else claim.evidence
    return (
        f"**{claim.where}.** {claim.claim}\n\n"
        f"- *The paper:* {claim.published}\n"
        f"- *Our result:* {claim.recomputed}\n"
        f"- *Verdict:* **{verdict_link(claim)}** ({how}, in notebook {claim.notebook[:2]})"
    )


def result_name(root: Path, claim) -> str | None:
    """The name of our version of a figure or table, or of the figure for a theorem if any."""
    if claim.kind == "Theorem":
        return ILLUSTRATIONS.get((claim.paper, claim.item))
    ending = f"{claim.kind.lower().rstrip('.')}{claim.number:.0f}"
    (path,) = root.glob(f"data/results/example*_{ending}.csv")
    return path.stem


def exhibit(root: Path, name: str, described: dict[str, str]) -> Iterator[str]:
    """Our figure or table of that name, and a link to its numbers."""
    source = f"data/results/{name}.csv"
    if name in described:
        yield f"![{escaped(described[name])}](../figures/{name}.png)"
    else:
        # Transposed, since a phone has room for a column per algorithm but not per quantity.
        table = pd.read_csv(root / source).T.reset_index()
        yield markdown_table(table.map(cell).to_numpy().tolist(), "--:")
    yield f"The numbers are in [{name}.csv](../{source})."


def paragraphs(root: Path) -> Iterator[str]:
    claims, described = numbered_claims(root), descriptions(root)
    yield INTRODUCTION
    for paper, of_paper in claims.groupby("paper", sort=False):
        yield f"## {paper}"
        rows = [
            [f"**{claim.where}.** {escaped(claim.claim)}", verdict_link(claim)]
            for claim in of_paper.itertuples()
        ]
        yield markdown_table([["Claim", "Verdict"], *rows], ":--")
        for item, of_item in of_paper.groupby("item", sort=False):
            yield f"### {item} of {paper}"
            yield from map(comparison, of_item.itertuples())
            if name := result_name(root, next(of_item.itertuples())):
                yield from exhibit(root, name, described)


def page(root: Path) -> str:
    """The text of the page, for the results under `root`."""
    return "\n\n".join(paragraphs(root)) + "\n"


if __name__ == "__main__":
    (ROOT / PAGE).write_text(page(ROOT), "utf-8", newline="\n")
