"""The command line. Each command imports the heavy parts that it needs, so that --help is quick."""

import codecs
import io
import json
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperCommand

import delaylib as dl
from delaylib.checks import InputError
from delaylib.disk import refuse_target

# An escape among digits would be misread: 0–3 as 0\u20133.
_IN_ASCII = str.maketrans({"±": "+/-", "–": "-", "−": "-", "…": "...", "θ": "theta", "σ": "sigma"})


def _spell(error: Any) -> tuple[str, int]:
    text = error.object[error.start : error.end].translate(_IN_ASCII)
    return text.encode("ascii", "backslashreplace").decode(), error.end


app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)


@app.callback()
def _before_any_command() -> None:
    """System identification from slow, randomly late outputs and from weak inputs."""
    codecs.register_error("delaylib", _spell)  # for what the console cannot encode
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="delaylib")


# The options that `fit` and `predict` hand to `read_record` as they are.
READING = ("output", "time", "dayfirst", "decimal", "timezone", "held", "encoding", "keep_codes")
DayFirst = Annotated[bool | None, Option(help="Whether 01/02 is 1 February.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, . or ,")]
Timezone = Annotated[str | None, Option(help="Of local times: Europe/Paris.")]
Held = Annotated[bool | None, Option(help="Whether each output repeats until the next.")]
KeepCodes = Annotated[bool, Option("--keep-codes", help="Take -9999 and the like as measured.")]
Encoding = Annotated[str, Option(help="Of a text file.")]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        message = error.for_command() if isinstance(error, InputError) else error
        print(f"error: {message}", file=sys.stderr)
        raise typer.Exit(1) from None


@app.command()
def reproduce(
    notebooks: Annotated[
        list[str] | None, Argument(help="Numbers (01) or paths; all if none.", show_default=False)
    ] = None,
    out: Annotated[
        Path | None, Option(help="Where to write. Default: the checkout, or else this folder.")
    ] = None,
    format: Annotated[
        Literal["png", "pdf"], Option(help="With pdf, each figure is written as vectors too.")
    ] = "png",
) -> None:
    """Execute the notebooks and rebuild every figure, table and claim."""
    from delaylib.runner.rebuilding.reproduce import reproduce

    with _plain_errors():
        rebuilt = reproduce(notebooks or (), out, pdf=format == "pdf")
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
            follows_input = words[-2:-1] == ["--input"]
            if follows_input and not word.startswith("-") and not Path(word).is_file():
                words.append("--input")
            words.append(word)
        return super().parse_args(ctx, words)


@app.command(cls=_SeveralInputs)
def fit(
    context: typer.Context,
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
    iterations: Annotated[int, Option(help="The limit on each EM run.")] = 1000,
    dayfirst: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
    held: Held = None,
    encoding: Encoding = "utf-8-sig",
    keep_codes: KeepCodes = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not the summary.")] = False,
    report: Annotated[Path | None, Option(help="Also write this HTML page.")] = None,
    save: Annotated[Path | None, Option(help="Also save the model, as JSON.")] = None,
    setpoint: Annotated[list[str] | None, Option(help="A controller's set-point column.")] = None,
) -> None:
    """Fit a model to your own data."""
    from delaylib.compendium import own_data
    from delaylib.plant.commands import split_off
    from delaylib.plant.display.summary import summarise_fit

    reading = {name: context.params[name] for name in READING}
    options: dict[str, Any] = {"delays": delays, "noise": noise, "iterations": iterations}
    with _plain_errors(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the fit has not converged")  # the output says so
        if report:  # before a fit that may take long
            refuse_target("the report", report, (".html", ".htm"), file, second_file)
        if save:
            refuse_target("the model", save, (".json",), file, second_file)
        model = own_data.model_from(order, dead_time, denominator)
        record = dl.read_record(file, second_file, inputs=[*inputs, *(setpoint or ())], **reading)
        record, setpoints = split_off(record, len(inputs))
        result = dl.fit(record, model, max_delay, setpoints=setpoints, **options)
        print(json.dumps(result.to_dict()) if as_json else summarise_fit(result, command=True))
        _print_notes(record.notes if as_json else ())
        if save:
            result.save(save)
        if report:
            from delaylib.plant.display.page import write_report

            write_report(report, f"{output}, from {file.name}", result)


def _print_notes(notes: Iterable[str]) -> None:
    """What was left out must not go unsaid."""
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


@app.command(cls=_SeveralInputs)
def predict(
    context: typer.Context,
    model: Annotated[Path, Argument(help="A model that `fit --save` wrote.")],
    file: Annotated[Path, Argument(help="A CSV, TSV or xlsx table.")],
    out: Annotated[Path, Option(help="The CSV to write: the time, value and std.")],
    second_file: Annotated[Path | None, Argument(help="The outputs, if apart.")] = None,
    time: Annotated[list[str] | None, Option(help="Default: as in the fit.")] = None,
    inputs: Annotated[
        list[str] | None, Option("--input", help="In the model's order, if named otherwise.")
    ] = None,
    output: Annotated[str | None, Option(help="The output column, if named otherwise.")] = None,
    dayfirst: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
    held: Held = None,
    encoding: Encoding = "utf-8-sig",
    keep_codes: KeepCodes = False,
) -> None:
    """Estimate the quantity at every sample, corrected by any outputs in the files."""
    from delaylib.plant.commands import predict

    reading = {name: context.params[name] for name in READING}
    with _plain_errors():
        refuse_target("the result", out, (".csv",), model, file, second_file)
        record = predict(model, file, second_file, out, inputs=inputs, **reading)
    _print_notes(record.notes)
    print(f"{len(record.u):,} estimates, corrected by {len(record.y):,} outputs: {out}")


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
    from delaylib.runner.sweeping.sweep import parse_grid, sweep

    with _plain_errors():
        options: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "timeout": timeout}
        table = sweep(notebook, parse_grid(notebook, values), out, table_only=table_only, **options)
    failed = table[table.status == "failed"]
    print(f"{len(table) - len(failed)} ok, {len(failed)} failed: {out / 'results.csv'}")
    for cause, name in failed[["cause", "notebook"]][:5].itertuples(index=False):
        print(f"{out / name}: {cause}" if isinstance(name, str) else cause, file=sys.stderr)
    raise typer.Exit(1 if len(failed) else 0)
