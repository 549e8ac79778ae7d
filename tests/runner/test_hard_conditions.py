"""Inputs that are hard to see, huge outputs, and disks that refuse."""

import errno
import subprocess
import sys

import nbformat
import pytest
from notebook_writer import write_notebook

from delaylib import disk
from delaylib.runner.running import fingerprints, watch

REPORT = "from delaylib.compendium import report\nreport.numbers(y=gain)"


def python(code, *arguments):
    subprocess.run([sys.executable, "-c", code, *map(str, arguments)], check=True)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("delete", "'file:a%20b.db?mode=ro'"),
        ("wal", "Path('a b.db').resolve().as_uri() + '?mode=ro'"),
        ("wal", "Path('a b.db')"),
    ],
)
def test_87_a_database_that_changes(bench, mode, name):
    database = bench.notebook.with_name("a b.db")
    write = "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1])"
    write += "; c.executescript(sys.argv[2])"
    create = f"pragma journal_mode={mode}; create table t as select 2 as gain"
    python(write + "; c.close()", database, create)
    code = f"import sqlite3\nfrom pathlib import Path\nc = sqlite3.connect({name}, uri=True)"
    query = "[(gain,)] = c.execute('select * from t')"
    write_notebook(bench.notebook, "seed = 0", code, query, REPORT)
    assert list(bench.sweep({"seed": [1, 2]}, jobs=1).y) == [2, 2]
    python(write + "; os._exit(0)", database, "update t set gain = 3")  # it stays in the log
    with pytest.raises(ValueError, match=r"change in: .*a b\.db"):
        bench.sweep({"seed": [1, 2, 3]})


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_88_a_file_read_in_a_process_pool(bench, method):
    if method == "forkserver" and sys.platform == "win32":
        pytest.skip("Windows has no forkserver")
    code = f"""
import concurrent.futures, multiprocessing, pathlib
with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context({method!r})) as pool:
    gain = float(pool.submit(pathlib.Path("gain.txt").read_text).result())
"""
    write_notebook(bench.notebook, "seed = 0", code, REPORT)
    bench.notebook.with_name("gain.txt").write_text("2")
    assert list(bench.sweep({"seed": [1]}).y) == [2]
    assert list(bench.sweep({"seed": [1]}).y) == [2]
    bench.notebook.with_name("gain.txt").write_text("3")
    with pytest.raises(ValueError, match=r"change in: \S*gain\.txt\. "):
        bench.sweep({"seed": [1, 2]})


def test_88_a_file_looked_for_without_stat(tmp_path):
    """The seam is `os.path`, which here gets functions that bypass `os.stat`, as on Windows."""
    code = """
import os, sys
from delaylib.runner.running.watch import Watch
os.path.exists = os.path.isfile = os.path.isdir = lambda path: os.access(path, os.F_OK)
Watch(sys.argv[1])
for name in ("exists", "isfile", "isdir"):
    getattr(os.path, name)(os.path.join(sys.argv[1], name))
"""
    python(code, tmp_path)
    read = watch.files_read(tmp_path)
    for name in ("exists", "isfile", "isdir"):
        assert read[str(tmp_path / name)] == fingerprints.ABSENT


def test_89_a_very_long_line_is_kept_and_overwritten_text_is_not(bench):
    code = r"print('x' * 10**6, flush=True); print('1%\r2%\rdone\r\nend')"
    write_notebook(bench.notebook, "seed = 0", code)
    table = bench.sweep({"seed": [1]}, timeout=60)
    (shown,) = nbformat.read(bench.out / table.notebook[0], 4).cells[-1].outputs
    assert shown.text == "x" * 10**6 + "\ndone\r\nend\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and a warm kernel")
def test_90_a_full_temporary_disk_is_harmless_or_named(bench):
    """The seam is a limit on the size of files, for the kernel or the process that drives it."""
    code = """
import os, resource
resource.prlimit(os.getpid() if seed else os.getppid(), resource.RLIMIT_FSIZE, (10, 10))
gain = os.path.exists("absent")
"""
    write_notebook(bench.notebook, "seed = 0", code)
    table = bench.sweep({"seed": [0, 1]}, jobs=1)
    assert list(table.status) == ["ok", "failed"]
    assert "File too large" in table.cause[1]


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC])
def test_90_a_folder_that_refuses_is_named_before_any_work(bench, monkeypatch, code):
    """The seam is `tempfile.TemporaryFile`."""

    def refuse(dir):
        raise OSError(code, "the cause")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    with pytest.raises(OSError, match=r"cannot write in .*runs: the cause"):
        bench.sweep({"seed": [1]})
    assert not list(bench.out.glob("runs/*"))
    with pytest.raises(OSError, match=r"cannot write in .*: the cause"):
        disk.refuse_target("--out", bench.out / "model.json", (".json",))
