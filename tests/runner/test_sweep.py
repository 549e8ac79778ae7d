"""Sweeps from Python: what runs, what is stored, and what is refused."""

import csv
import datetime
import json
import os
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pytest
from notebook_writer import gone, write_notebook

import delaylib as dl
from delaylib.compendium import paths
from delaylib.runner.outputs import collect
from delaylib.runner.running import fingerprints
from delaylib.runner.running.notebooks import find_notebook


def test_only_what_is_missing_runs(bench):
    first = bench.sweep({"seed": [1, 2]}, table_only=True)
    assert not list(bench.out.glob("runs/*.ipynb"))
    wider = bench.sweep({"mode": ["fine"], "seed": range(4)}, table_only=True)
    assert sorted(seed for seed, _ in bench.starts()) == [0, 1, 2, 3]
    assert list(wider.square) == [0, 1, 4, 9]
    pd.testing.assert_frame_equal(bench.sweep({"seed": [1, 2]}, table_only=True), first)
    assert (
        bench.out / bench.sweep({"seed": [2]}).notebook[0]
    ).exists()  # now its notebook is missing
    assert len(bench.starts()) == 5


def test_other_code_is_never_mixed_in(bench, monkeypatch):
    bench.sweep({"seed": [1]})
    before, text = bench.files(), bench.notebook.read_text()
    about = json.loads((bench.out / "sweep.json").read_text())
    assert (about["format"], about["grid"], "numpy" in about["packages"]) == (
        2,
        {"seed": [1]},
        True,
    )
    bench.notebook.write_text(text.replace("seed**2", "seed**3"))
    with pytest.raises(ValueError, match="change in: the notebook"):
        bench.sweep({"seed": [1, 2]})
    bench.notebook.write_text(text)
    copy = shutil.copytree(paths.HOME / "delaylib", bench.out.parent / "library")
    (copy / "checks.py").write_text("# edited")
    monkeypatch.setattr(fingerprints, "LIBRARY", copy)
    with pytest.raises(ValueError, match="change in: delaylib"):
        bench.sweep({"seed": [1, 2]})
    assert bench.files() == before


def test_a_folder_of_format_1_is_read_whole_and_left_alone(bench):
    kept = Path(__file__).with_name("sweep_format_1")
    shutil.copytree(kept, bench.out, ignore=shutil.ignore_patterns("*ruff*"))
    before = bench.files()
    with pytest.raises(ValueError, match=r"format 1.*read_sweep"):
        bench.sweep({"seed": [0]})
    table = dl.read_sweep(bench.out)
    assert (list(table.seed), list(table.total.fillna(-1))) == ([0, 2, 3, 10], [1, 11, -1, 11])
    assert (table.taps[1], table.label[1]) == ([4, 5], "=b")
    assert (table.status[2], table.cause[2]) == ("failed", "cell 2: AssertionError: as asked")
    assert [(bench.out / name).exists() for name in table.notebook.dropna()] == [True, True]
    assert bench.files() == before


def test_a_folder_of_format_2_from_an_earlier_version_is_read_whole_and_left_alone(bench):
    kept = Path(__file__).with_name("sweep_format_2")
    shutil.copytree(kept, bench.out, ignore=shutil.ignore_patterns("*ruff*"))
    before = bench.files()
    with pytest.raises(ValueError, match=r"change in: .*delaylib"):
        bench.sweep({"seed": [0]})
    table = dl.read_sweep(bench.out)
    assert (list(table.seed), list(table.total.fillna(-1))) == ([0, 2, 3, 10], [2, 20, -1, 12])
    values = table[["at", "day", "label"]].to_numpy().tolist()
    assert values[:2] == [[(0, 1), None, "a"], [(4, 5), datetime.date(2024, 2, 29), "=b"]]
    assert (table.status[2], table.cause[2]) == ("failed", "cell 2: SystemExit: as asked")
    assert [(bench.out / name).exists() for name in table.notebook.dropna()] == [True, True]
    assert bench.files() == before


READERS = {
    "data": ("gain.txt", "{}", "gain = float(open('gain.txt').read())"),
    "pandas": ("gain.csv", "g\n{}", "import pandas; gain = pandas.read_csv('gain.csv').g[0]"),
    "module": ("inner.py", "gain = {}", "from inner import gain"),
    "indirect": ("inner.py", "gain = {}", "gain = __import__('outer').gain"),
}


def reading(bench, kind, afterwards=""):
    """Makes the bench report seed · gain, with the gain in a file; returns a way to set it."""
    name, content, code = READERS[kind]
    bench.notebook.with_name("outer.py").write_text("from inner import gain")
    report = "from delaylib.compendium import report\nreport.numbers(y=seed * gain)"
    write_notebook(bench.notebook, "seed = 0", code, afterwards, report)
    return lambda gain: bench.notebook.with_name(name).write_text(content.format(gain))


@pytest.mark.parametrize("kind", READERS)
def test_47_a_file_that_changes_between_sweeps(bench, kind):
    set_gain = reading(bench, kind)
    set_gain(2)
    assert list(bench.sweep({"seed": [1]}).y) == [2]
    before = bench.files()
    set_gain(3)
    for seeds in ([1], [2]):
        with pytest.raises(ValueError, match=f"change in: .*{READERS[kind][0]}"):
            bench.sweep({"seed": seeds})
    assert bench.files() == before
    set_gain(2)
    bench.notebook.with_name("unrelated.py").write_text("")
    assert list(bench.sweep({"seed": [1, 2]}).y) == [2, 4]


@pytest.mark.parametrize("kind", ["data", "indirect"])
def test_47_a_file_that_changes_during_a_sweep(bench, kind):
    name, content, _ = READERS[kind]
    edit = f"open({name!r}, 'w').write({content.format(30)!r})"
    editor = (
        f"import subprocess, sys\nif seed == 2: subprocess.run([sys.executable, '-c', {edit!r}])"
    )
    reading(bench, kind, editor)(2)
    with pytest.raises(ValueError, match=f"{name} changed during the sweep"):
        bench.sweep({"seed": [1, 2, 3, 4]}, jobs=1)
    table = dl.read_sweep(bench.out)
    assert (list(table.status), table.y[0]) == (["ok", "failed"], 2)
    assert table.cause[1].endswith(f"{name} changed during the run")


def test_47_a_package_upgraded_between_or_during_sweeps(bench, monkeypatch):
    packages = bench.out.parent / "site-packages"
    old, new = (packages / f"solver-{version}.dist-info" for version in "12")
    old.mkdir(parents=True)
    (old / "METADATA").write_text("Name: solver\nVersion: 1\n")
    monkeypatch.syspath_prepend(packages)
    upgrade = f"""
if seed == 2:
    __import__("os").rename({str(old)!r}, {str(new)!r})
    __import__("pathlib").Path({str(new)!r}, "METADATA").write_text("Name: solver\\nVersion: 2")
"""
    reading(bench, "data", upgrade)(2)
    with pytest.raises(ValueError, match="solver changed during the sweep"):
        bench.sweep({"seed": [1, 2, 3]}, jobs=1)
    with pytest.raises(ValueError, match="change in: solver"):
        bench.sweep({"seed": [1]})
    assert list(dl.read_sweep(bench.out).y) == [2]


def test_54_a_run_that_kills_its_server_is_a_row_of_the_table(bench):
    code = """
import psutil
from delaylib.compendium import report
if seed == 1:
    ours = (p for p in psutil.Process().parents() if p.ppid() == sweeper)
    next(ours).kill()
    __import__("time").sleep(60)
report.numbers(y=seed)
"""
    write_notebook(bench.notebook, f"seed = 0\nsweeper = {os.getpid()}", code)
    table = bench.sweep({"seed": range(3)}, jobs=1, timeout=20)
    assert list(table.y.fillna(-1)) == [0, -1, 2]
    assert "process that ran it died" in table.cause[1]
    assert list(pd.read_csv(bench.out / "results.csv").status) == ["ok", "failed", "ok"]


def test_47_a_copy_of_the_project_has_its_own_files(bench, tmp_path_factory):
    reading(bench, "data")(2)
    bench.sweep({"seed": [1]})
    copy = shutil.copytree(bench.out.parent, tmp_path_factory.mktemp("copy") / "project")
    (copy / "gain.txt").write_text("3")
    with pytest.raises(ValueError, match="the notebook's folder"):
        dl.sweep(copy / "a.ipynb", {"seed": [1, 2]}, copy / "out")


def test_47_mending_what_made_every_run_fail_needs_no_new_folder(bench):
    set_gain = reading(bench, "module")
    set_gain("1 / 0")
    assert list(bench.sweep({"seed": [1]}).status) == ["failed"]
    set_gain(2)
    assert list(bench.sweep({"seed": [1]}).y) == [2]


def test_48_tuples_and_dates_reach_the_run_and_the_table(bench):
    code = """
import numpy as np
from delaylib.compendium import report
report.numbers(picked=np.arange(4).reshape(2, 2)[at].sum(), month=day.month)
"""
    write_notebook(bench.notebook, "at = (0, 0)\nday = None", code)
    day = datetime.date(2024, 3, 1)
    table = bench.sweep({"at": [(0, 1), [0, 1]], "day": day}, table_only=True)
    assert (list(table["at"]), list(table.day)) == ([(0, 1), [0, 1]], [day, day])
    assert (list(table.picked), list(table.month)) == ([1, 6], [3, 3])
    pd.testing.assert_frame_equal(dl.read_sweep(bench.out), table)
    written = pd.read_csv(bench.out / "results.csv")
    assert (list(written["at"]), written.day[0]) == (["(0, 1)", "[0, 1]"], "2024-03-01")


def test_51_every_stored_run_is_read_whatever_its_grid(bench):
    bench.sweep({"seed": [10, 2, 0]}, table_only=True)
    assert len(bench.sweep({"mode": ["raise", "fine"]}, table_only=True)) == 2
    table = dl.read_sweep(bench.out).sort_values(["seed", "mode"])
    assert list(table.seed) == [0, 0, 2, 10]
    assert list(table["mode"]) == ["fine", "raise", "fine", "fine"]
    assert list(table.square.fillna(-1)) == [0, -1, 4, 100]
    with pytest.raises(ValueError, match=r"no sweep\.json"):
        dl.read_sweep(bench.out / "runs")


def test_a_repeat_that_times_out_keeps_the_earlier_result(bench):
    bench.sweep({"seed": [3]}, table_only=True)
    bench.hold(3)
    assert list(bench.sweep({"seed": [3]}, timeout=0.5).cause) == ["timed out after 0.5 s"]
    assert all(gone(pid) for _, pid in bench.starts())
    assert list(dl.read_sweep(bench.out).square) == [9]


def test_text_stays_text(bench):
    texts = ['"; raise SystemExit(1) #', "=1+1", "../x/{seed}", "a\nb\\", "007", "é😀"]
    table = bench.sweep({"mode": texts}, table_only=True)
    assert (list(table["mode"]), list(table.length)) == (texts, [len(text) for text in texts])
    with (bench.out / "results.csv").open(newline="", encoding="utf-8") as file:
        cells = [row[0] for row in csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)]
    assert cells[1:] == [text.replace("=1", "'=1") for text in texts]


def test_no_state_passes_from_run_to_run(tmp_path):
    code = """
import os, numpy as np, matplotlib, pandas as pd, delaylib
from delaylib.compendium import report
seen = ["mark" in globals(), hasattr(delaylib, "mark"), "MARK" in os.environ]
seen += [matplotlib.rcParams["font.size"] == 33, np.geterr()["over"] == "raise", os.getcwd() == "/"]
report.numbers(seen=sum(seen), unseeded=np.random.rand())
report.numbers(threads=int(os.environ["OMP_NUM_THREADS"]))
mark = delaylib.mark = os.environ["MARK"] = "1"
matplotlib.rcParams["font.size"] = 33; np.seterr(over="raise"); os.chdir("/")
import matplotlib.pyplot as plt; plt.plot([1, 2]);
"""
    notebook = write_notebook(tmp_path / "a.ipynb", "seed = 0", code)
    table = dl.sweep(notebook, {"seed": range(3)}, tmp_path / "out", jobs=1, progress=False)
    assert (list(table.seen), table.unseeded.nunique(), set(table.threads)) == ([0, 0, 0], 3, {1})
    assert "image/png" in (tmp_path / "out" / table.notebook[2]).read_text()


def test_outputs_equal_those_of_plain_papermill(tmp_path):
    values = {"seed": 3, "monte_carlo_runs": 1}
    plain = papermill.execute_notebook(find_notebook(1), None, values, progress_bar=False)
    table = dl.sweep("01", values, tmp_path, progress=False)
    expected = collect(plain.cells)
    assert collect(nbformat.read(tmp_path / table.notebook[0], 4).cells) == expected
    quick = dl.sweep("01", values, tmp_path / "quick", table_only=True, progress=False)
    assert quick.iloc[0][list(expected.numbers)].to_dict() == expected.numbers
