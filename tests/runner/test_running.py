"""A run gives what the notebook gives in Jupyter, or the true cause: on warm and cold kernels.

Cold kernels are slow, and differ only in how their process starts and ends. So what does not depend
on that is tested on warm ones alone.
"""

import datetime
import os
import py_compile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import nbformat
import pandas as pd
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from notebook_writer import gone, until

from delaylib.runner.running.fingerprints import fingerprint
from delaylib.runner.running.runner import Job, Runner

REPORT = "from delaylib.compendium import report"
# The second line never lets go of the interpreter's lock.
STUCK = """import os, subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
open("p", "w").write(f"{os.getpid()} {child.pid}"); os.rename("p", "pids"); sum(range(10**11))"""


def job(folder, *sources, values=None, **options):
    first = REPORT if "report." in "".join(sources) else "pass"
    cells = [new_code_cell(first, metadata={"tags": ["parameters"]}), *map(new_code_cell, sources)]
    text = nbformat.writes(new_notebook(cells=cells))
    return Job(text, values or {}, directory=str(folder), **{"timeout": 120} | options)


@pytest.fixture(params=["warm", "cold"])
def kind(request, monkeypatch):
    monkeypatch.setenv("DELAYLIB_COLD_KERNELS", "1" * (request.param == "cold"))
    return request.param


@pytest.fixture(scope="module")
def cold_runner():
    with closing(Runner()) as runner:
        yield runner


@pytest.fixture
def runner(kind, warm_runner, cold_runner):
    return warm_runner if kind == "warm" else cold_runner


def test_46_modules_and_files_beside_the_notebook_come_first(runner, tmp_path):
    (tmp_path / "tenacity.py").write_text("x = 2")  # papermill has loaded its namesake
    (tmp_path / "x.txt").write_text("3")
    code = "import tenacity; report.numbers(x=tenacity.x * int(open('x.txt').read()))"
    assert runner.execute(job(tmp_path, code))[1:3] == (None, {"x": 6})


def test_46_a_machine_without_the_folder_says_so(warm_runner, tmp_path):
    run = warm_runner.execute(job(tmp_path / "far", "report.numbers(x=1)", "open('nowhere.csv')"))
    assert run.cause.startswith("cell 3: FileNotFoundError")
    assert f"has no {tmp_path / 'far'}" in run.cause
    assert run.read == {os.path.abspath("nowhere.csv"): "absent"}


def test_47_what_a_run_read_is_recorded_as_it_was(runner, tmp_path):
    (tmp_path / "data").mkdir()
    files = {"a.py": "from b import x", "b.py": "x = 1", "data/u.csv": "u\n5", "state": "1"}
    for name, text in (files | {"unused.py": ""}).items():
        (tmp_path / name).write_text(text)
    module, before = tmp_path / "b.py", (tmp_path / "b.py").stat()
    py_compile.compile(module)
    module.write_text("x = 7")
    os.utime(module, ns=(before.st_atime_ns, before.st_mtime_ns))  # its bytecode is now stale
    sought = ["data", "data/*.csv", "extra.csv", "local.py", "local/__init__.py"]
    expected = {str(tmp_path / name): fingerprint(tmp_path / name) for name in [*files, *sought]}
    code = """
import a, glob, os, pathlib, tempfile, importlib.metadata, pandas as pd, matplotlib.pyplot as plt
report.numbers(x=a.x * pd.read_csv(glob.glob("data/*.csv")[0]).u[0])
os.listdir("data"), pathlib.Path("extra.csv").exists(), importlib.metadata.entry_points()
try: import local
except ImportError: plt.plot([1, 2])
open("state").read(); pathlib.Path("state").write_text("2"); open("state").read()
if not os.path.exists("mine"): pathlib.Path("mine").write_text("1")
open("mine").read(); open("log", "a").close()
with tempfile.TemporaryDirectory() as t: open(t + "/f", "w").close(); os.listdir(t)
"""
    run = runner.execute(job(tmp_path, code))
    assert run[1:3] == (None, {"x": 35})
    assert run.read == expected
    (tmp_path / "data/v.csv").touch()
    changed = {name for name, found in run.read.items() if fingerprint(name) != found}
    assert changed == {str(tmp_path / name) for name in ("state", "data", "data/*.csv")}


def test_48_values_arrive_as_given(warm_runner, tmp_path):
    given = [(0, 1), ((1,), [2, (3,)]), {(1, 2): {3}}, datetime.date(2024, 2, 29), 1j, "a\n'{b}"]
    given += [pd.Timestamp("2024-01-01", tz="CET"), (float("inf"), datetime.timedelta(1)), None]
    values = {f"v{i}": value for i, value in enumerate(given)}
    run = warm_runner.execute(job(tmp_path, f"print([{', '.join(values)}])", values=values))
    assert nbformat.reads(run.notebook, 4).cells[-1].outputs[0].text == f"{given}\n"


def test_50_numbers_outlive_their_outputs_and_no_output_is_lost(warm_runner, tmp_path):
    cleared = "from IPython.display import clear_output; report.numbers(a=1); clear_output()"
    flood = "for i in range(8000): display(i)\nreport.numbers(c=3)"
    run = warm_runner.execute(job(tmp_path, cleared, "%%capture\nreport.numbers(b=2)", flood))
    assert run[1:3] == (None, {"a": 1, "b": 2, "c": 3})
    assert len(nbformat.reads(run.notebook, 4).cells[-1].outputs) == 8001


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import sys; sys.exit()", "cell 2: SystemExit"),
        ("exit()", "cell 2: it called exit()"),
        ("%%capture\n1 / 0", "cell 2: ZeroDivisionError"),
    ],
)
def test_50_a_run_that_stops_early_fails_with_the_cause(warm_runner, tmp_path, code, cause):
    run = warm_runner.execute(job(tmp_path, code, "report.numbers(x=1)", values={"seed": 1}))
    assert run.cause.startswith(cause)


def test_50_a_kernel_that_is_killed(runner, tmp_path):
    run = runner.execute(job(tmp_path, "import os; os.kill(os.getpid(), 9)"))
    assert run.cause.startswith("its kernel died")


def test_50_a_true_time_out(runner, tmp_path):
    run = runner.execute(job(tmp_path, "while True: 0", timeout=0.5))
    assert run.cause == "timed out after 0.5 s"


@pytest.mark.skipif(os.name != "posix", reason="counts descriptors")
def test_53_runs_leak_no_descriptors(runner, tmp_path):
    counts = []
    for _ in range(2):
        assert runner.execute(job(tmp_path)).cause is None
        counts.append([psutil.Process(server.pid).num_fds() for server in runner.idle])
    assert counts[0] == counts[1] != []


@pytest.mark.parametrize("how", ["closed", "killed"])
def test_53_54_a_stopped_or_killed_server_leaves_no_process(kind, tmp_path, how):
    with ThreadPoolExecutor() as threads, closing(Runner()) as runner:
        future = threads.submit(runner.execute, job(tmp_path, STUCK, timeout=3600))
        until((tmp_path / "pids").exists)
        (server,) = runner.servers
        family = [child.pid for child in psutil.Process(server.pid).children(recursive=True)]
        runner.close() if how == "closed" else server.kill()
        assert ("interrupted" if how == "closed" else "ran it died") in future.result(100).cause
        until(lambda: all(map(gone, family + (tmp_path / "pids").read_text().split())))


@pytest.mark.parametrize("broken", ["kernel", "server"])
def test_54_what_cannot_start_shows_its_traceback(kind, tmp_path, monkeypatch, broken):
    if broken == "server":
        (tmp_path / "papermill.py").write_text("raise OSError('a broken install')")
    else:
        (tmp_path / "sitecustomize.py").write_text(
            "from ipykernel.kernelapp import IPKernelApp\n"
            "def fail(self): raise OSError('a broken install')\n"
            "IPKernelApp.init_sockets = fail"
        )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with closing(Runner()) as runner:
        first, rest = runner.execute(job(tmp_path)).cause.split("\n", 1)
    assert first.endswith("OSError: a broken install")
    assert "Traceback" in rest


def test_54_a_long_temporary_folder_is_no_obstacle(warm_runner, tmp_path, monkeypatch):
    (long := tmp_path / ("x" * 110)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    assert warm_runner.execute(job(tmp_path)).cause is None
