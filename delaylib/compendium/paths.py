"""Where the notebooks and their data are, in a checkout or installed."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# An editable install keeps a stale copy of the bundled files, so the checkout's come first.
IN_CHECKOUT = not (_PACKAGE / "bundled").is_dir()
HOME = _PACKAGE.parent if IN_CHECKOUT else _PACKAGE / "bundled"


def input_file(name: str) -> Path:
    """A file of `data/inputs/`, from any working directory."""
    return HOME / "data" / "inputs" / name


def claims_file() -> Path:
    """The claims beside the running notebook if it is a rebuilt copy, else the published ones."""
    beside = Path.cwd().parent / "data" / "claims.csv"
    if Path.cwd().name == "notebooks" and beside.is_file():
        return beside
    return HOME / "data" / "claims.csv"


def notebooks() -> list[Path]:
    """The compendium's notebooks, the overview first."""
    return sorted((HOME / "notebooks").glob("[0-9][0-9]_*.ipynb"))
