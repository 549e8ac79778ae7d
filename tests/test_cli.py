"""`delaylib fit`, `predict` and `backtest`, as a user runs them."""

import base64
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import delaylib as dl
from delaylib.cli import app
from delaylib.compendium import own_data

SAVED = Path(__file__).parent / "plant" / "saved" / "format1.json"
TAPS = [1.0, -0.5, 0.4, 0.8]
COLUMNS = ["--input", "a", "b", "--output", "y", "--time", "t"]
MODEL = ["--order", "2", "--max-delay", "1"]


@pytest.fixture
def table():
    """Two inputs with two taps each, read every fourth sample and late by 0 or 1."""
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 600))
    x = 5 + np.convolve(a, [0, *TAPS[:2]])[:600] + np.convolve(b, [0, *TAPS[2:]])[:600]
    times, y = np.arange(8, 600, 4), np.full(600, np.nan)
    y[times] = x[times - rng.integers(2, size=len(times))] + rng.normal(0, 0.05, len(times))
    return pd.DataFrame({"t": np.arange(600), "a": a, "b": b, "y": y})


@pytest.fixture
def file(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv", index=False)
    return "data.csv"


def fit(*words):
    return CliRunner().invoke(app, ["fit", *words], catch_exceptions=False)


def as_json(*words):
    result = fit(*words, "--json")
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout, parse_constant=pytest.fail)  # NaN is not JSON


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_the_summary_is_the_librarys(file):
    record = dl.read_record(file, inputs=["a", "b"], output="y", time="t")
    result = fit(file, *COLUMNS, *MODEL)
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == dl.fit(record, dl.FIR(2), 1).summary() + "\n"


@pytest.mark.parametrize("name", ["dead_time", "max_delay"])
def test_a_column_is_not_taken_for_an_option(file, table, name):
    table.rename(columns={"a": name}).to_csv(file)
    result = fit(file, "--input", name, *COLUMNS[2:], *MODEL, "--report", "page.html")
    assert f"{name}: gain" in result.stdout
    assert "--" not in Page(Path("page.html")).text


def test_json_is_one_object_with_the_fields_of_the_fit(file):
    found = as_json(file, *COLUMNS)
    assert set(found) >= {"theta", "stderr", "gains", "gain_stderr", "findings", "comparisons"}
    assert all(hasattr(dl.Fit, name) or name in dl.Fit.__dataclass_fields__ for name in found)
    assert found["model"] == {"kind": "FIR", "order": 2, "dead_time": 1}
    assert found["theta"] == pytest.approx(TAPS, abs=0.03)
    assert found["offset"] == pytest.approx(5, abs=0.03)
    assert found["delay_probabilities"] == pytest.approx([0.5, 0.5], abs=0.15)


def test_json_does_not_hide_a_cell_that_was_left_out(file, table):
    table.assign(a=table["a"].astype(object).mask(table["t"] == 300, "Bad")).to_csv(file)
    result = fit(file, *COLUMNS, *MODEL, "--json")
    assert json.loads(result.stdout)["theta"] == pytest.approx(TAPS, abs=0.03)
    assert "'Bad'" in result.stderr


def test_two_files_give_what_one_does(file, table):
    table[["t", "a", "b"]].to_csv("fast.csv", index=False)
    table[["t", "y"]].dropna().rename(columns={"t": "taken"}).to_csv("lab.csv", index=False)
    apart = as_json("fast.csv", "lab.csv", *COLUMNS, "--time", "taken", *MODEL)
    assert apart == as_json(file, *COLUMNS, *MODEL)


def test_every_way_to_name_two_inputs(file):
    rest = [*COLUMNS[3:], *MODEL]
    expected = as_json(file, "--input", "a", "--input", "b", *rest)
    assert as_json(file, "--input", "a", "b", *rest) == expected
    assert as_json(*rest, "--input", "a", "b", file) == expected
    swapped = as_json(file, "--input", "b", "a", *rest)
    assert swapped["theta"] == pytest.approx(np.roll(expected["theta"], 2), abs=1e-5)


def test_options_reach_the_fit(file):
    options = "--denominator 1 --dead-time 0 --delays uniform --noise outliers"
    asked = as_json(file, *COLUMNS, *MODEL, *options.split())["asked"]
    model = {"kind": "OutputError", "numerator": 2, "denominator": 1, "dead_time": 0}
    assert asked == {"model": model, "max_delay": 1, "delays": "uniform", "noise": "outliers"}


def test_a_fit_that_has_not_converged_says_so(file):
    assert as_json(file, *COLUMNS, *MODEL, "--iterations", "1")["converged"] is False
    assert "Not converged" in fit(file, *COLUMNS, *MODEL, "--iterations", "1").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("absent.csv", "absent.csv"),
        ("empty.csv", "empty.csv"),
        ("broken.xlsx", "broken.xlsx"),
        ("data.csv --output purity", "purity"),
        ("data.csv --order 0", "order"),
        ("data.csv --order 90", "too few outputs"),
        ("data.csv --dead-time 3", "give --order"),
        ("data.csv --max-delay -1", "--max-delay"),
        ("data.csv --max-delay 1000000000", "--max-delay"),
        ("data.csv --delays uniform", "give --max-delay"),
        ("data.csv --noise pink", "pink"),
        ("data.csv --decimal x", "decimal"),
        ("data.csv --encoding klingon", "klingon"),
        ("data.csv --report data.csv", ".html"),
        ("data.csv --report absent/page.html", "folder"),
        ("data.csv --save data.csv", ".json"),
        ("data.csv --setpoint absent", "absent"),
    ],
)
def test_an_error_is_a_line_or_two(file, tmp_path, words, cause):
    (tmp_path / "empty.csv").touch()
    (tmp_path / "broken.xlsx").write_bytes(b"PK\x03\x04 cut short")
    result = fit(*COLUMNS, *words.split())
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("error: ")
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) <= 2


@pytest.mark.filterwarnings("error")  # a user would see it on the console
def test_a_report_stands_alone_and_names_stay_text(table, tmp_path):
    names = ["<script>alert(1)</script>", "$x$ {a} $\\frac$ 温度", 'it\'s "y" **&amp;** <b>']
    source, target = tmp_path / "a&lt;b {c} 'd'.csv", tmp_path / "page.html"
    table.set_axis(["t", *names], axis=1).to_csv(source, index=False)
    columns = ["--input", *names[:2], "--output", names[2], "--time", "t"]
    run = fit(str(source), *columns, *MODEL, "--report", str(target))
    assert (run.exit_code, run.stderr) == (0, "")

    page = Page(target)
    assert run.stdout.strip() in page.text
    assert all(name in page.text for name in [*names, source.name])
    for unwanted in ("import ", "plant.csv", "Series M", "Warning:", "url(", "@import"):
        assert unwanted not in page.text
    frame = {"html", "head", "meta", "title", "style", "body", "h1", "h2", "div", "section"}
    prose = {"p", "ul", "li", "em", "strong", "code", "pre", "img"}
    prose |= {"table", "thead", "tbody", "tr", "th", "td"}
    assert {tag for tag, _ in page.tags} <= frame | prose
    order = [tag for tag, _ in page.tags if tag in ("table", "p", "img")]
    assert order[:2] == ["table", "p"]
    images = [attrs["src"].split(",") for _, attrs in page.tags if "src" in attrs]
    assert [kind for kind, _ in images] == ["data:image/png;base64"] * 4
    assert all(base64.b64decode(png).startswith(b"\x89PNG") for _, png in images)
    assert set(tmp_path.iterdir()) == {source, target}


def test_a_report_needs_no_kernel_and_no_second_fit(file, tmp_path, monkeypatch):
    fits, solve = [], dl.fit
    monkeypatch.setattr(dl, "fit", lambda *args, **more: fits.append(1) or solve(*args, **more))
    monkeypatch.setattr(subprocess, "Popen", None)
    assert fit(file, *COLUMNS, *MODEL, "--report", "page.html").exit_code == 0
    assert len(fits) == 1
    earlier = (tmp_path / "page.html").read_bytes()
    assert fit(file, *COLUMNS, "--order", "90", "--report", "page.html").exit_code == 1
    assert (tmp_path / "page.html").read_bytes() == earlier


def test_the_table_has_the_digits_that_its_interval_needs(tmp_path):
    plant = dl.load(SAVED)
    assert "<td>1.491 % per t/h</td><td>1.4819 to 1.5004</td>" in plant._repr_html_()
    values = json.loads(SAVED.read_text()) | {"gain_stderr": [1e-5, 1e-5]}
    (tmp_path / "sure.json").write_text(json.dumps(values))
    sure = dl.load(tmp_path / "sure.json")
    assert re.search(r"1\.4911[12]\d to 1\.4911[56]\d<", sure._repr_html_())


def test_set_points_reach_the_fit_and_are_no_input(file, table):
    table.assign(r=table["a"] + table["b"], s=table["a"] - table["b"]).to_csv(file)
    found = as_json(file, *COLUMNS, *MODEL, "--setpoint", "r", "--setpoint", "s")
    record = dl.read_record(file, inputs=["a", "b"], output="y", time="t")
    expected = dl.fit(record, dl.FIR(2), 1, setpoints=record.u @ [[1, 1], [1, -1]])
    assert found["theta"] == pytest.approx(expected.theta, abs=1e-6)
    assert found["theta"] == pytest.approx(TAPS, abs=0.05)


def predict(*words):
    return CliRunner().invoke(app, ["predict", "--out", "out.csv", *words], catch_exceptions=False)


def predicted(*words):
    result = predict(*words)
    assert result.exit_code == 0, result.stderr
    return pd.read_csv("out.csv", dtype={0: str})


def test_a_saved_model_predicts_from_one_file_or_two_with_or_without_outputs(file, table):
    table[["b", "t", "a"]].to_csv("fast.csv", index=False)
    lab = table[["t", "y"]].dropna().rename(columns={"t": "taken"})
    lab.to_csv("lab.csv", index=False)
    table.assign(y=np.nan).to_csv("empty.csv")
    options = [*COLUMNS, "--time", "taken", *MODEL, "--noise", "autocorrelated"]
    assert fit("fast.csv", "lab.csv", *options, "--save", "model.json").exit_code == 0
    plant = dl.load("model.json")
    now, plain = plant.nowcast(table), plant.predict(table)
    assert (now.value != plain).any()
    for files in ([file], ["fast.csv", "lab.csv"], ["lab.csv", "fast.csv"]):
        found = predicted("model.json", *files)
        assert list(found) == ["time", "value", "std", "status"]
        assert_allclose(found[["value", "std"]], np.c_[now.value, now.std], rtol=1e-10)
        assert list(found["status"]) == list(now.status)
    for name in ("fast.csv", "empty.csv"):
        assert_allclose(predicted("model.json", name)["value"], plain, rtol=1e-10)
    assert "no column 'y'" in predict("model.json", "fast.csv").stderr


@pytest.fixture
def week(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAVED, "model.json")
    dates = pd.date_range("2024-03-31 01:40", periods=40, freq="min")
    week = pd.DataFrame({"timestamp": dates, "steam": 12 + np.arange(40) % 3, "feed": 40.5})
    week.to_csv("week.csv", index=False)
    return week


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata", "Europe/Paris"])
def test_predict_writes_the_files_own_times(week, zone):
    stamps = pd.date_range(week["timestamp"][0], periods=40, freq="min", tz=zone)
    week.assign(timestamp=stamps).drop(index=7).to_csv("week.csv")
    found = predicted("model.json", "week.csv")["timestamp"]
    assert list(found[:20]) == list(stamps.astype(str)[:20])
    assert list(map(pd.Timestamp, found)) == list(stamps)  # across a change of the clocks, too


@pytest.mark.parametrize("start", [0, 1_700_000_000, 0.25])
def test_predict_writes_numeric_times_as_they_were(week, start):
    week.assign(timestamp=(times := start + 60 * np.arange(40))).to_csv("week.csv")
    assert list(predicted("model.json", "week.csv")["timestamp"]) == list(map(str, times))


def test_a_lab_file_may_be_empty_so_far(week):
    Path("lab.csv").write_text("timestamp,purity\n")
    assert predicted("model.json", "week.csv", "lab.csv").equals(
        predicted("model.json", "week.csv")
    )


def test_a_wrong_file_does_not_pass_for_an_empty_lab_file(week):
    Path("other.csv").write_text("day,price\n1,2\n")
    assert (
        "other.csv has no column 'purity'" in predict("model.json", "week.csv", "other.csv").stderr
    )


def test_predict_refuses_another_sample_time_or_unit(week):
    week[::2].to_csv("slow.csv")
    assert "sample time is 120 s" in predict("model.json", "slow.csv").stderr
    week.rename(columns={"steam": "FT1 (kg/h)"}).to_csv("tags.csv")
    assert "no column 'steam'" in predict("model.json", "tags.csv").stderr
    assert "for each with --input" in predict("model.json", "tags.csv", "--input", "feed").stderr
    renamed = predict("model.json", "tags.csv", "--input", "FT1 (kg/h)", "feed")
    assert "kg/h against t/h" in renamed.stderr
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_predict_never_writes_over_an_input(week, link):
    earlier = Path("week.csv").read_bytes()
    if link:
        getattr(Path("out.csv"), link)("week.csv")
    result = predict("model.json", "week.csv", *([] if link else ["--out", "./week.csv"]))
    assert (result.exit_code, Path("week.csv").read_bytes()) == (1, earlier)
    assert "also read" in result.stderr


def test_the_picture_of_a_long_record_is_small_and_keeps_its_spikes():
    u, times = np.zeros(10**6), np.arange(0, 10**6, 10)
    y = np.zeros(len(times))
    u[123_457], y[777], u[500_000:600_000] = 9, -7, np.nan
    outline = own_data.outline(dl.Record(u, y, times, gaps=True))
    assert len(outline) <= own_data.STRETCHES
    assert (outline["input1_max"].max(), outline["output_min"].min()) == (9, -7)
    assert outline.loc[510_000:590_000, "input1_max"].isna().all()


def test_a_code_is_missing_unless_it_is_kept(file, table):
    table.assign(a=table["a"].mask(table["t"] == 299, -9999)).to_csv(file, index=False)
    words = (file, *COLUMNS, *MODEL)
    assert "-9999" in fit(*words).stdout
    assert all(as_json(*words, "--keep-codes")["used"])


def test_predict_counts_the_results_it_used_and_repeats_the_models_findings(week):
    purity = pd.Series(dl.load(SAVED).predict(week))[8::4]
    purity[20] *= 10
    week.assign(purity=purity).to_csv("week.csv")
    findings = {"findings": {"misfit": "The model misses something."}}
    Path("model.json").write_text(json.dumps(json.loads(SAVED.read_text()) | findings))
    result = predict("model.json", "week.csv")
    assert "40 estimates, with 7 outputs used and 1 set aside" in result.stdout
    assert "The model misses something." in result.stderr
    notes = dl.load(SAVED).nowcast(week.assign(purity=purity)).notes
    assert notes
    assert all(f"note: {note}" in result.stderr for note in notes)


def test_60_predict_writes_every_row(week):
    week.assign(steam=week["steam"][:10], feed=week["feed"][:10]).to_csv("week.csv")
    found = predicted("model.json", "week.csv")
    assert list(found["timestamp"]) == list(week["timestamp"].astype(str))
    assert set(found["status"][10:]) == {"input missing"}
    week[:1].to_csv("week.csv")
    assert list(predicted("model.json", "week.csv")["timestamp"]) == ["2024-03-31 01:40:00"]


def test_62_predict_refuses_an_unstable_model_in_one_line(week):
    Path("model.json").write_text(SAVED.read_text().replace("-0.7999", "-1.7999"))
    result = predict("model.json", "week.csv")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "unstable pole" in result.stderr


def backtest(*words):
    return CliRunner().invoke(app, ["backtest", *words], catch_exceptions=False)


@pytest.mark.filterwarnings("error")
def test_backtest_prints_the_librarys_summary_and_its_page_keeps_names_as_text(file, table):
    name = "<script>$\\frac$ 温度"
    table.rename(columns={"y": name}).to_csv(file)
    options = ["--split", "0.7", "--noise", "gaussian", "--report", "page.html"]
    result = backtest(file, *COLUMNS, "--output", name, *MODEL, *options)
    record = dl.read_record(file, inputs=["a", "b"], output=name, time="t")
    test = dl.backtest(record, 0.7, model=dl.FIR(2), max_delay=1, noise="gaussian")
    assert (result.exit_code, result.stdout) == (0, test.summary() + "\n")
    page = Page(Path("page.html"))
    assert all(text in page.text for text in (name, "does better than", "bias update"))
    assert "script" not in {tag for tag, _ in page.tags}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--split 50", "--split is 50"),
        ("--split 0.99", "--split leaves too few outputs"),
        ("--report data.csv", ".html"),
        ("--noise pink", "--noise is 'pink'"),
    ],
)
def test_a_backtests_error_is_one_line(file, words, cause):
    result = backtest(file, *COLUMNS, *words.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr


def test_every_command_that_reads_takes_running(table, file):
    off = table.t.between(200, 299)
    table.assign(y=table.y.mask(off & table.y.notna(), 0), on=~off).to_csv(file, index=False)
    for words in (
        ["fit", file, *COLUMNS, *MODEL, "--save", "model.json"],
        ["predict", "model.json", file, "--out", "now.csv"],
    ):
        result = CliRunner().invoke(app, [*words, "--running", "on"])
        assert "25 output(s) during a shutdown are left out" in result.output
    result = CliRunner().invoke(app, ["backtest", file, *COLUMNS, *MODEL, "--running", "on"])
    assert result.exit_code == 0
