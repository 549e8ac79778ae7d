"""The command line. Each command imports what it needs, so that --help is quick."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="System identification from slow, randomly late outputs and from weak inputs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None


@contextmanager
def _progress() -> Iterator[Callable[[int, int, str], None]]:
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    label = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(*columns, label, console=Console(stderr=True)) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total, name: bar.update(
            task, completed=done, total=total, description=name
        )


@app.command()
def reproduce(
    notebooks: Annotated[
        list[str] | None, Argument(help="Numbers (01) or paths; all if none.", show_default=False)
    ] = None,
    out: Annotated[
        Path | None, Option(help="Where to write. Default: the checkout, or else this folder.")
    ] = None,
) -> None:
    """Execute the notebooks and rebuild every figure, table and claim."""
    from delaylib.compendium.reproduce import reproduce

    with _plain_errors(), _progress() as progress:
        rebuilt = reproduce(notebooks or (), out, progress)
    print(f"Rebuilt {rebuilt.figures} figures and {rebuilt.tables} tables in {rebuilt.out}.")
    if rebuilt.moved:
        print("These differ from the published numbers:", *rebuilt.moved, sep="\n  ")
    else:
        print("The recomputed numbers agree with the published ones.")


@app.command()
def html(out: Annotated[Path, Option(help="Where to write the pages.")] = Path("html")) -> None:
    """Export the notebooks, as last executed, to linked web pages."""
    from delaylib.compendium.pages import export

    with _plain_errors():
        print(f"Start reading at {export(out)}")
