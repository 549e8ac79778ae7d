import os
import shutil
import subprocess
import sys

import pytest
from notebook_writer import write_notebook

from delaylib.compendium import paths

LESSON = """
import pandas as pd
from delaylib.compendium import report
from delaylib.compendium.examples import EXAMPLE1
import delaylib as dl

print("outputs:", 200)
trace = dl.iterate(EXAMPLE1.simulate(seed).record, dl.FIR(6), dl.EM(), 3, 0.1, iterations=5)
errors = pd.DataFrame({"error": EXAMPLE1.error(trace.thetas)})
report.figure("curve", errors)(lambda ax, table: ax.plot(table.error))
report.claim("Us", "Fig. 0", "It falls.", published="yes", recomputed=str(seed), verdict="holds")
"""
OVERVIEW = """
from delaylib.compendium import paths
print(open(claims_file or paths.claims_file(), encoding='utf-8').read())
"""


class Compendium:
    """A copy of the library and its checks, with two small notebooks."""

    def __init__(self, root):
        self.root, self.lesson = root, root / "notebooks" / "01_lesson.ipynb"

    def run(self, *arguments, **variables):
        environment = os.environ | {"PYTHONPATH": str(self.root), "PYTHONUTF8": "1"} | variables
        command = [sys.executable, "-m", *map(str, arguments)]
        return subprocess.run(
            command,
            cwd=self.root,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )

    def edit(self, name, old, new):
        text = (self.root / name).read_text("utf-8")
        assert old in text
        (self.root / name).write_text(text.replace(old, new), "utf-8")

    def published(self):
        files = (self.root.glob(f"{folder}/**/*.*") for folder in ("notebooks", "figures", "data"))
        return {path: path.read_bytes() for found in files for path in found}


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    shutil.copytree(paths.HOME / "delaylib", root / "delaylib")
    shutil.copy(paths.HOME / "conftest.py", root)
    (root / "notebooks").mkdir()
    write_notebook(root / "notebooks" / "00_overview.ipynb", "claims_file = ''", OVERVIEW)
    write_notebook(root / "notebooks" / "01_lesson.ipynb", "seed = 0", LESSON)
    done = Compendium(root).run("delaylib", "reproduce")
    assert done.returncode == 0, done.stderr
    return root


@pytest.fixture
def compendium(built, tmp_path):
    return Compendium(shutil.copytree(built, tmp_path / "compendium"))
