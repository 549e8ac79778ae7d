"""The command line. Each command imports what it needs, so that --help is quick."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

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

    with _plain_errors():
        rebuilt = reproduce(notebooks or (), out)
    print(f"Rebuilt {rebuilt.figures} figures and {rebuilt.tables} tables in {rebuilt.out}.")
    if rebuilt.moved:
        print("These differ from the published numbers:", *rebuilt.moved, sep="\n  ")
    else:
        print("The recomputed numbers agree with the published ones.")


class _SeveralInputs(TyperCommand):
    """Reads `--input a b` as `--input a --input b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            if (
                words[-2:-1] == ["--input"]
                and not word.startswith("-")
                and not Path(word).is_file()
            ):
                words.append("--input")
            words.append(word)
        return super().parse_args(ctx, words)


@app.command(cls=_SeveralInputs)
def fit(
    file: Annotated[Path, Argument(help="A CSV, TSV or xlsx table.")],
    inputs: Annotated[list[str], Option("--input", help="The input columns.")],
    output: Annotated[str, Option(help="The output column.")],
    second_file: Annotated[Path | None, Argument(help="The outputs, if apart.")] = None,
    time: Annotated[list[str] | None, Option(help="The time column; repeat for two.")] = None,
    order: Annotated[int | None, Option(help="Taps per input. Default: chosen.")] = None,
    dead_time: Annotated[int | None, Option(help="In samples, with --order. Default: 1.")] = None,
    denominator: Annotated[int, Option(help="Poles per input, with --order.")] = 0,
    max_delay: Annotated[int | None, Option(help="In samples. Default: chosen.")] = None,
    delays: Annotated[str, Option(help="auto, uniform, learned or markov.")] = "auto",
    noise: Annotated[
        str, Option(help="auto, gaussian, outliers, autocorrelated or autocorrelated+outliers.")
    ] = "auto",
    iterations: Annotated[int, Option(help="The limit on each run of the loop.")] = 1000,
    dayfirst: Annotated[bool | None, Option(help="Whether 01/02 is 1 February.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, . or ,")] = None,
    timezone: Annotated[str | None, Option(help="Of local times: Europe/Paris.")] = None,
    held: Annotated[bool | None, Option(help="Whether each output repeats until the next.")] = None,
    encoding: Annotated[str, Option(help="Of a text file.")] = "utf-8-sig",
    as_json: Annotated[bool, Option("--json", help="Print JSON, not the summary.")] = False,
    report: Annotated[Path | None, Option(help="Also write this HTML page.")] = None,
) -> None:
    """Fit a model to your own data."""
    import delaylib as dl
    from delaylib.compendium.own_data import model_from

    reading: dict[str, Any] = {"inputs": inputs, "output": output, "time": time, "held": held}
    reading |= {
        "dayfirst": dayfirst,
        "decimal": decimal,
        "timezone": timezone,
        "encoding": encoding,
    }
    shape: dict[str, Any] = {"order": order, "dead_time": dead_time, "denominator": denominator}
    laws: dict[str, Any] = {"delays": delays, "noise": noise, "iterations": iterations}
    with _plain_errors(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the fit has not converged")  # the output says so
        if report:
            from delaylib.compendium import pages

            pages.refuse_target(report)  # before a fit that may take long
        model = model_from(**shape)
        result = dl.fit(dl.read_record(file, second_file, **reading), model, max_delay, **laws)
        print(json.dumps(result.to_dict()) if as_json else result.summary())
        if as_json:  # a cell that was left out must not go unsaid
            for note in result.records[0].notes:
                print(f"note: {note}", file=sys.stderr)
        if report:
            files = {
                "file": str(file.resolve()),
                "second_file": second_file and str(second_file.resolve()),
            }
            parameters = files | reading | shape | laws | {"max_delay": max_delay}
            pages.write_report(report, f"{output}, from {file.name}", parameters)


@app.command()
def sweep(
    notebook: Annotated[str, Argument(help="A number (01) or a path.")],
    values: Annotated[list[str], Argument(help="Such as seed=0:100 noise_std=0.05,0.1")],
    out: Annotated[Path, Option(help="The folder for results.csv and the notebooks.")],
    jobs: Annotated[int | None, Option(help="Runs at once. Default: one per core.")] = None,
    table_only: Annotated[
        bool, Option("--table-only", help="Draw no figures; keep only failed notebooks.")
    ] = False,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    timeout: Annotated[float, Option(help="Seconds that one run may take.")] = 3600,
) -> None:
    """Execute a notebook for every combination of values. Repeat the command to resume."""
    from delaylib.compendium.sweeping.sweep import parse_grid, sweep

    with _plain_errors():
        options: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "timeout": timeout}
        table = sweep(notebook, parse_grid(notebook, values), out, table_only=table_only, **options)
    failed = table[table.status == "failed"]
    print(f"{len(table) - len(failed)} ok, {len(failed)} failed: {out / 'results.csv'}")
    for cause, name in failed[["cause", "notebook"]][:5].itertuples(index=False):
        print(f"{out / name}: {cause}", file=sys.stderr)
    raise typer.Exit(1 if len(failed) else 0)


@app.command()
def html(out: Annotated[Path, Option(help="Where to write the pages.")] = Path("html")) -> None:
    """Export the notebooks, as last executed, to linked web pages."""
    from delaylib.compendium.pages import export

    with _plain_errors():
        print(f"Start reading at {export(out)}")
