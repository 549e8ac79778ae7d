"""`delaylib sweep` as a process: its exit status, signals, and a cluster."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import nbformat
import pandas as pd
import psutil
import pytest
from notebook_writer import gone, until

import delaylib as dl
from delaylib.runner.running import pool
from delaylib.runner.running.runner import Job, Run

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def family(process):
    return [child.pid for child in psutil.Process(process.pid).children(recursive=True)]


def test_failures_are_rows_and_the_others_go_on(bench):
    command = bench.start("mode=raise,hang,die,fine", "--timeout", "4", "--table-only", "--jobs=1")
    out, errors = command.communicate()
    assert (command.returncode, out[:14]) == (1, "1 ok, 3 failed")
    assert "Traceback" not in errors
    table = pd.read_csv(bench.out / "results.csv")
    assert list(table.status) == ["failed"] * 3 + ["ok"]
    causes = ["cell 2: AssertionError: as asked", "timed out after 4 s", "its kernel died"]
    assert list(table.cause[:3]) == causes
    assert list(table.square.notna()) == list(table.notebook.isna()) == [False] * 3 + [True]
    for mode, name in zip(table["mode"][:3], table.notebook[:3], strict=True):
        assert nbformat.read(bench.out / name, 4).metadata.papermill.parameters == {"mode": mode}
    assert all(gone(pid) for _, pid in bench.starts())


@pytest.mark.parametrize(("how", "jobs"), [pytest.param("SIGINT", 2, marks=posix), ("kill", 1)])
def test_51_53_a_sweep_excludes_a_second_and_if_stopped_leaves_no_kernel_and_resumes(
    bench, how, jobs
):
    holds = [bench.hold(seed) for seed in (1, 2)]
    command = bench.start("seed=0:4", f"--jobs={jobs}")
    try:
        until(lambda: bench.finished() == 1 and len(bench.starts()) == 1 + jobs)
        until(lambda: list(bench.out.glob("runs/*.ipynb")))
        before, children = bench.files(), family(command)
        with pytest.raises(ValueError, match="another sweep is running"):
            bench.sweep({"seed": [9]})
        assert list(dl.read_sweep(bench.out).seed) == [0]
        assert bench.files() == before
    finally:
        command.kill() if how == "kill" else command.send_signal(signal.SIGINT)
    assert "Traceback" not in command.communicate(timeout=100)[1]
    assert command.returncode != 0
    until(lambda: all(map(gone, children)))

    for hold in holds:
        hold.unlink()
    assert list(bench.sweep({"seed": range(4)}).square) == [0, 1, 4, 9]
    assert sorted(seed for seed, _ in bench.starts()[1 + jobs :]) == [1, 2, 3]


@posix
def test_a_cluster_that_loses_a_worker(bench, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster, ExitStack() as stack:

        def worker(name):
            (tmp_path / name).mkdir()
            command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address]
            command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
            command += ["--dashboard-address=127.0.0.1:0"]
            process = subprocess.Popen(command, cwd=tmp_path / name, stderr=subprocess.DEVNULL)
            stack.callback(lambda: (process.kill(), process.wait()))
            return process

        hold, victim = bench.hold(1), worker("a")
        command = bench.start("seed=0:3", "--scheduler", cluster.scheduler_address)
        until(lambda: 1 in dict(bench.starts()))
        orphans = family(victim)
        victim.kill()
        survivor = worker("b")
        until(lambda: all(map(gone, orphans)))
        hold.unlink()
        assert command.communicate(timeout=200)[0].startswith("3 ok, 0 failed")
        assert command.returncode == 0
        table = pd.read_csv(bench.out / "results.csv")
        assert list(table.square) == [0, 1, 4]
        assert all((bench.out / name).exists() for name in table.notebook)
        assert not list((tmp_path / "b").rglob("*.ipynb"))
        assert not family(survivor)


def test_54_a_run_that_dask_gives_up_on_fails_alone(monkeypatch):
    distributed = pytest.importorskip("distributed")
    from dask import config

    def on_worker(name, expected, job):
        return os._exit(1) if job.parameters else Run(None, None, {"x": 1})

    # The seam is the function that a worker calls for each job.
    monkeypatch.setattr(pool, "_on_worker", on_worker)
    with (
        config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, **LOOPBACK) as cluster,
        pool.cluster(cluster.scheduler_address, 1) as workers,
    ):
        runs = dict(workers.run([(0, Job("", {"a": 1})), (1, Job("", {}))]))
    assert runs[0].cause.startswith("Dask gave up")
    assert runs[1].numbers == {"x": 1}
