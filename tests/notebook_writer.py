"""Small notebooks for the tests of the runner, and ways to watch them run."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import psutil

import delaylib as dl
from delaylib.compendium import paths

CHECKOUT = paths.HOME
PARAMETERS = "seed = 0\nmode = 'fine'"
WORK = """
import os, time
from delaylib.compendium import report
with open(LOG, "a") as log:
    print(seed, os.getpid(), file=log)
while mode == "hang" or os.access(f"hold-{seed}", os.F_OK):  # `exists` would make it an input
    time.sleep(0.02)
report.numbers(square=seed**2, length=len(mode))
if mode == "die":
    os._exit(1)
assert mode != "raise", "as asked"
"""


def write_notebook(path, parameters, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in (parameters, *sources)]
    cells[0].metadata.tags = ["parameters"]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


class LoggedNotebook:
    """A notebook to sweep, which logs the seed and the process of each run."""

    def __init__(self, folder):
        self.log, self.out = folder / "log", folder / "out"
        self.log.touch()
        self.notebook = write_notebook(
            folder / "a.ipynb", PARAMETERS, WORK.replace("LOG", repr(str(self.log)))
        )

    def sweep(self, grid, **options):
        return dl.sweep(self.notebook, grid, self.out, progress=False, **options)

    def start(self, *words):
        command = [
            sys.executable,
            "-m",
            "delaylib",
            "sweep",
            self.notebook,
            *words,
            "--out",
            self.out,
        ]
        # Tests started in the background ignore Ctrl-C, and a child would inherit that.
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            return subprocess.Popen(command, **pipes, text=True)
        finally:
            signal.signal(signal.SIGINT, earlier)

    def hold(self, seed):
        """A file that keeps the run with this seed waiting, until it is deleted."""
        path = self.notebook.with_name(f"hold-{seed}")
        path.touch()
        return path

    def starts(self):
        return [tuple(map(int, line.split())) for line in self.log.read_text().splitlines()]

    def finished(self):
        return len(list(self.out.glob("runs/*.json")))

    def files(self):
        return {path: path.read_bytes() for path in self.out.rglob("[!.]*.*")}


class Compendium:
    """A checkout with an overview, and one lesson that has the given cells."""

    def __init__(self, root, *lesson):
        self.root = root
        if lesson:
            show = "print(open(claims_file, encoding='utf-8').read())"
            (root / "notebooks").mkdir()
            write_notebook(root / "notebooks/00_overview.ipynb", "claims_file = ''", show)
            write_notebook(root / "notebooks/01_lesson.ipynb", "seed = 0", *lesson)

    def copy_library(self):
        shutil.copytree(CHECKOUT / "delaylib", self.root / "delaylib")
        shutil.copy(CHECKOUT / "conftest.py", self.root)

    def run(self, *arguments, **variables):
        """Run a module in a new process, on the copy of the library."""
        environment = os.environ | {"PYTHONPATH": str(self.root), "PYTHONUTF8": "1"} | variables
        command = [sys.executable, "-m", *map(str, arguments)]
        text = {"capture_output": True, "encoding": "utf-8", "errors": "replace"}
        return subprocess.run(command, cwd=self.root, env=environment, **text)

    def edit(self, name, old, new):
        text = (self.root / name).read_text("utf-8")
        assert old in text
        (self.root / name).write_text(text.replace(old, new), "utf-8")

    def published(self):
        files = (self.root.glob(f"{folder}/**/*.*") for folder in ("notebooks", "figures", "data"))
        return {path: path.read_bytes() for found in files for path in found}


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True
