"""The files that describe the project agree with each other and with its results."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import yaml
from packaging.requirements import Requirement
from typer.testing import CliRunner

from delaylib.cli import app

ROOT = Path(__file__).parents[1]


def test_conda_and_pip_install_one_lock_that_holds_what_pyproject_asks():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "bench"]
    wanted = [Requirement(line) for lines in (project["dependencies"], *extras) for line in lines]
    locked = dict(
        re.findall(r"^(\S+)==(\S+)", (ROOT / "requirements.lock").read_text("utf-8"), re.M)
    )
    python, _, pip = yaml.safe_load((ROOT / "environment.yml").read_text("utf-8"))["dependencies"]
    version = (ROOT / ".python-version").read_text("utf-8").strip()
    assert (python, project["requires-python"]) == (f"python={version}", f">={version}")
    assert "--requirement requirements.lock" in pip["pip"]
    assert all(locked[need.name] in need.specifier for need in wanted)


def test_importing_loads_no_heavy_package():
    code = "import sys, delaylib, delaylib.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "pandas", "numba", "papermill"} & set(loaded)


def test_relative_links_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("d*/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    for page in pages:
        for target in re.findall(r"\]\((?!http|#)([\w./-]+\.\w+)[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_what_other_tools_open_in_the_locales_encoding_is_ascii():
    for name in ("tests/timings.cfg", "requirements.lock", "environment.yml"):
        assert (ROOT / name).read_bytes().isascii(), name


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A good file, and one whose error must quote a name that is not ASCII."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    u = rng.normal(size=200)
    y = 2 * np.roll(u, 1) + rng.normal(0, 0.1, 200)
    np.savetxt("a.csv", np.c_[u, y], delimiter=",", header="u,y", comments="")
    Path("b.csv").write_text("温度,y\n1,2\n3,4\n", "utf-8")


FIT = ["fit", "--input", "u", "--output", "y", "--order", "1", "--max-delay", "0"]


@pytest.mark.parametrize(("encoding", "sign"), [("cp1252", " ± "), ("ascii", " +/- ")])
def test_output_survives_a_console_that_is_not_utf8(files, encoding, sign):
    def run(*words):
        return CliRunner(charset=encoding).invoke(app, words, prog_name="delaylib")

    assert sign in run(*FIT, "a.csv").stdout
    assert r"\u6e29\u5ea6" in run(*FIT, "b.csv").stderr
    for command in ([], ["reproduce"], ["fit"], ["predict"], ["sweep"]):
        assert "Usage: delaylib" in run(*command, "--help").stdout


def test_the_command_runs_in_an_ascii_locale(files):
    locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    command = [sys.executable, "-m", "delaylib", *FIT, "a.csv"]
    assert " +/- " in subprocess.check_output(command, env=locale, encoding="ascii")
