"""Field case 42: a remedy is in the words of the interface that was used."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from typer.testing import CliRunner

import delaylib as dl
from delaylib.cli import app

SAVED = Path(__file__).parent / "saved" / "format1.json"
ROWS = 200
U, Y = np.random.default_rng(0).normal(size=(2, ROWS)).round(4)
HOURS = pd.date_range("2023-12-28 20:00", periods=ROWS, freq="h")
PLAIN = pd.DataFrame({"t": HOURS, "u": U, "y": np.where(np.arange(ROWS) % 4, np.nan, Y)})
COLUMNS = "--input u --output y --time t"
PYTHON = re.compile(r"\w=|max_delay|dead_time|numerator|at_rest")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words):
    return CliRunner().invoke(app, shlex.split(words), catch_exceptions=False)


def error_of(words):
    result = run(words)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr


def written(*frames, encoding="utf-8"):
    names = [f"file{k}.csv" for k in range(len(frames))]
    for name, frame in zip(names, frames, strict=True):
        frame.to_csv(name, index=False, encoding=encoding)
    return names


# The tables, their encoding, and the remedy in Python and on the command line.
AMBIGUOUS = {
    "held": ([PLAIN.assign(y=np.arange(ROWS) // 9)], "utf-8", "held=False", "--no-held"),
    "dates": (
        [PLAIN[:8].assign(t=pd.date_range("2023-02-01", periods=8).strftime("%d/%m/%Y"))],
        "utf-8",
        "dayfirst=True or dayfirst=False",
        "--dayfirst or --no-dayfirst",
    ),
    "numbers": ([PLAIN.assign(u="1,234")], "utf-8", "decimal=','", "--decimal ','"),
    "a time twice": ([PLAIN.assign(t=HOURS.floor("2h"))], "utf-8", "timezone=", "--timezone"),
    "one zone": (
        [PLAIN[["t", "u"]], PLAIN[["y"]].assign(t=HOURS.tz_localize("UTC"))],
        "utf-8",
        "timezone=",
        "--timezone",
    ),
    "encoding": ([PLAIN], "utf-16", "encoding='utf-16'", "--encoding utf-16"),
}


@pytest.mark.parametrize("kind", AMBIGUOUS)
def test_42_a_files_remedy_suits_python_and_every_command(kind):
    frames, encoding, keyword, option = AMBIGUOUS[kind]
    files = written(*(frame.assign(v=U[: len(frame)]) for frame in frames), encoding=encoding)
    with pytest.raises(ValueError, match=keyword) as refusal:
        dl.read_record(*files, inputs="u", output="y", time="t")
    assert "--" not in str(refusal.value)
    for command in ("fit", "backtest", f"predict {shlex.quote(str(SAVED))} --out out.csv"):
        error = error_of(f"{command} {' '.join(files)} {COLUMNS} --input v")
        assert option in error
        assert not PYTHON.search(error)


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("--timezone Mars", "--timezone is 'Mars'"),
        ("--decimal x", "--decimal is 'x'"),
        ("--order 0", "--order is 0"),
        ("--order 0 --denominator 1", "--order is 0"),
        ("--order 1 --denominator -1", "--denominator is -1"),
        ("--dead-time 3", "give --order"),
        ("--order 2 --dead-time -1", "--dead-time is -1"),
        ("--order 2 --dead-time 900", "lower --order or --max-delay"),
        ("--max-delay -1", "--max-delay is -1"),
        ("--iterations -1", "--iterations is -1"),
        ("--max-delay 1000000000", "--max-delay .* --dead-time"),
        ("--order 90", "too few outputs.* lower --order or --max-delay"),
        ("--noise pink", "--noise is 'pink'"),
        ("--delays pink", "--delays is 'pink'"),
        ("--delays uniform", "--delays is 'uniform'.* --max-delay"),
    ],
)
def test_42_a_bad_option_is_called_by_its_name(words, remedy):
    error = error_of(f"fit {written(PLAIN)[0]} {COLUMNS} {words}")
    assert re.search(remedy, error)
    assert not PYTHON.search(error)


def test_42_two_files_ask_for_their_time_column():
    files = " ".join(written(PLAIN, PLAIN))
    assert "--time is left out" in error_of(f"fit {files} --input u --output y")


def test_42_a_nonlinear_model_is_for_python_only():
    model = {"kind": "Nonlinear", "theta0": [1, 1, 1, 1], "memory": 0, "dead_time": 0}
    Path("model.json").write_text(json.dumps(json.loads(SAVED.read_text()) | {"model": model}))
    error = error_of(f"predict model.json {written(PLAIN)[0]} --out out.csv")
    assert "only from Python" in error
    assert not PYTHON.search(error)


@pytest.mark.parametrize("name", ["max_delay", "dead_time is", "held=True", "lower the order"])
def test_42_an_error_leaves_the_users_names_as_they_are(name):
    PLAIN.assign(u="1,234").rename(columns={"u": name}).to_csv(f"{name}.csv", index=False)
    error = error_of(f"fit '{name}.csv' --input '{name}' --output y --time t")
    assert error.startswith(f"error: {name}.csv, row 2: {name} is '1,234'")
    assert "--decimal" in error


@pytest.mark.parametrize(("b", "f"), [([0, 1, 0.8, -0.6], [1]), ([0, 0, 0.24], [1, -0.8])])
def test_42_advice_can_be_typed(b, f):
    fit = f"fit {written(PLAIN.assign(y=lfilter(b, f, U) + 0.05 * Y))[0]} {COLUMNS}"
    summary = " ".join(run(f"{fit} --order 1 --max-delay 0").stdout.split())
    advice = re.search(r"try ((?:--[\w-]+ \d+ )+)with (--max-delay \d+)", summary)
    found = json.loads(run(f"{fit} {advice[1]} {advice[2]} --json").stdout)
    assert found["gains"][0] == pytest.approx(1.2, abs=0.05)


def test_42_a_model_that_no_option_describes_is_not_offered_in_python():
    y = lfilter([0, 0.24], [1, -0.8], U) + lfilter([0] * 7 + [1], 1, U[::-1]) + 0.05 * Y
    file = written(PLAIN.assign(v=U[::-1], y=y))[0]
    summary = " ".join(
        run(f"fit {file} {COLUMNS} --input v --order 1 --max-delay 0").stdout.split()
    )
    assert "try the model chosen without --order" in summary
    assert "PerInput(" not in summary
