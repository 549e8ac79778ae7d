"""The command line. The heavy parts are imported lazily, so that --help is quick."""

import atexit
import codecs
import gc
import io
import json
import sys
import warnings
from collections.abc import Callable, Iterable
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import typer
from typer import Argument, Option
from typer.core import TyperCommand, TyperGroup

import delaylib as dl
from delaylib.checks import InputError
from delaylib.disk import refuse_target
lazy from delaylib.compendium import own_data
lazy from delaylib.plant import commands
lazy from delaylib.plant.display import page, summary
lazy from delaylib.runner.rebuilding import reproduce as rebuilding
lazy from delaylib.runner.sweeping.sweep import parse_grid

# An escape among digits would be misread: 0–3 as 0\u20133.
_IN_ASCII = str.maketrans({"±": "+/-", "–": "-", "−": "-", "…": "...", "θ": "theta", "σ": "sigma"})


def _spell(error: Any) -> tuple[str, int]:
    text = error.object[error.start : error.end].translate(_IN_ASCII)
    return text.encode("ascii", "backslashreplace").decode(), error.end


class _Commands(TyperGroup):
    """Ends any command that meets bad input, or a bad file, with a message and no traceback."""

    def invoke(self, ctx: Any) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "the fit has not converged")  # the output says so
                return super().invoke(ctx)
        except (ValueError, OSError) as error:
            message = error.for_command() if isinstance(error, InputError) else error
            print(f"error: {message}", file=sys.stderr)
            raise typer.Exit(1) from None


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, rich_markup_mode=None)


@app.callback()
def _before_any_command() -> None:
    """System identification from slow, randomly late outputs and from weak inputs."""
    codecs.register_error("delaylib", _spell)  # for what the console cannot encode
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="delaylib")


class _Reading(NamedTuple):
    """The options that every command hands to `read_record` as they are."""

    files: Annotated[list[Path], Argument(metavar="FILE...", help="CSV, TSV or xlsx tables.")]
    dayfirst: Annotated[bool | None, Option(help="Whether 01/02 is 1 February.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, . or ,")] = None
    timezone: Annotated[str | None, Option(help="Of local times: Europe/Paris.")] = None
    held: Annotated[bool | None, Option(help="Whether each output repeats until the next.")] = None
    encoding: Annotated[str | None, Option(help="Of a text file. Default: UTF-8.")] = None
    keep_codes: Annotated[bool | None, Option(help="Take -9999 as measured.")] = None
    running: Annotated[str | None, Option(help="A column; below 1, the plant is off.")] = None
    sample_time: Annotated[str | None, Option(help="The step of the grid: 5min.")] = None
    time_format: Annotated[str | None, Option(help="Such as '%d/%m/%Y %H.%M.%S'.")] = None
    missing: Annotated[list[float] | None, Option(help="A code for a missing value.")] = None
    on_change: Annotated[list[str] | None, Option(help="An input logged on change.")] = None
    value_column: Annotated[str | None, Option(help="In rows of tag, time and value.")] = None


def _sharing(*groups: Callable[..., Any]) -> Callable[[Any], Any]:
    """Register a command that takes the parameters of `groups` too, in its `**shared`."""

    def register(command: Any) -> Any:
        every = [p for one in (command, *groups) for p in signature(one).parameters.values()]
        named = [p.replace(kind=p.KEYWORD_ONLY) for p in every if p.kind != p.VAR_KEYWORD]
        command.__signature__ = Signature(named)
        return app.command(cls=_SeveralInputs)(command)

    return register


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
    rebuilt = rebuilding.reproduce(notebooks or (), out, pdf=format == "pdf")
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


def _to_fit(
    inputs: Annotated[list[str], Option("--input", help="The input columns.")],
    output: Annotated[str, Option(help="The output column.")],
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
    setpoint: Annotated[list[str] | None, Option(help="A controller's set-point column.")] = None,
    report: Annotated[Path | None, Option(help="Also write this HTML page.")] = None,
    **reading: Any,
) -> dict[str, Any]:
    """The arguments of `dl.fit`, from the options that `fit` and `backtest` share."""
    files = reading.pop("files")
    if report:  # before a fit that may take long
        refuse_target("the report", report, (".html", ".htm"), *files)
    model = own_data.model_from(order, dead_time, denominator)
    columns = [*inputs, *(setpoint or ())]
    reading = commands.given(reading)
    record = dl.read_record(*files, inputs=columns, output=output, time=time, **reading)
    record, setpoints = commands.split_off(record, len(inputs))
    options = {"max_delay": max_delay, "delays": delays, "noise": noise, "iterations": iterations}
    return {"record": record, "model": model, "setpoints": setpoints, **options}


@_sharing(_to_fit, _Reading)
def fit(
    as_json: Annotated[bool, Option("--json", help="Print JSON, not the summary.")] = False,
    save: Annotated[Path | None, Option(help="Also save the model, as JSON.")] = None,
    **shared: Any,
) -> None:
    """Fit a model to your own data."""
    atexit.register(gc.freeze)  # collecting Numba's objects at the exit would add a tenth
    if save:
        refuse_target("the model", save, (".json",), *shared["files"])
    result = dl.fit(**_to_fit(**shared))
    print(json.dumps(result.to_dict()) if as_json else summary.summarise_fit(result, command=True))
    _print_notes(result.records[0].notes if as_json else ())
    if save:
        result.save(save)
    if report := shared["report"]:
        page.write_report(report, f"{shared['output']}, from {shared['files'][0].name}", result)


@_sharing(_to_fit, _Reading)
def backtest(
    split: Annotated[float, Option(help="The share of the outputs to fit on.")] = 0.5, **shared: Any
) -> None:
    """Fit on the first part, replay the rest, and compare with simpler estimates."""
    test = dl.backtest(split=split, **_to_fit(**shared))
    print(test.summary())
    _print_notes(summary.warnings_of(test.fit, command=True))
    if report := shared["report"]:
        page.write_backtest(report, f"{shared['output']}, from {shared['files'][0].name}", test)


def _print_notes(notes: Iterable[str]) -> None:
    """What was left out must not go unsaid."""
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


@_sharing(_Reading)
def predict(
    model: Annotated[Path, Argument(help="A model that `fit --save` wrote.")],
    out: Annotated[Path, Option(help="The CSV to write: the time, value, std and status.")],
    time: Annotated[list[str] | None, Option(help="Default: as in the fit.")] = None,
    inputs: Annotated[
        list[str] | None, Option("--input", help="In the model's order, if named otherwise.")
    ] = None,
    output: Annotated[str | None, Option(help="The output column, if named otherwise.")] = None,
    **shared: Any,
) -> None:
    """Estimate the quantity at every sample, corrected by any outputs in the files."""
    refuse_target("the result", out, (".csv",), model, *shared["files"])
    now, notes = commands.predict(model, out=out, inputs=inputs, output=output, time=time, **shared)
    _print_notes(notes)
    used = f"{now.accepted.sum():,} outputs used and {(~now.accepted).sum():,} set aside"
    print(f"{len(now.value):,} estimates, with {used}: {out}")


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
    options: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "timeout": timeout}
    table = dl.sweep(notebook, parse_grid(notebook, values), out, table_only=table_only, **options)
    failed = table[table.status == "failed"]
    print(f"{len(table) - len(failed)} ok, {len(failed)} failed: {out / 'results.csv'}")
    for cause, name in failed[["cause", "notebook"]][:5].itertuples(index=False):
        print(f"{out / name}: {cause}" if isinstance(name, str) else cause, file=sys.stderr)
    raise typer.Exit(1 if len(failed) else 0)
