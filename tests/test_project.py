"""The files that describe the project agree with each other and with its results."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_conda_and_pip_pin_the_same_versions_of_what_pyproject_asks():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "bench"]
    wanted = [Requirement(line) for lines in (project["dependencies"], *extras) for line in lines]
    locked = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "requirements.lock").read_text(), re.M))
    entries = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    pins = [entry.split("=") for entry in entries if isinstance(entry, str) and "=" in entry]
    conda = {name.removesuffix("-base").replace("_", "-"): pin for name, pin in pins}
    assert conda.pop("python") in Requirement("python" + project["requires-python"]).specifier
    assert conda == {need.name: locked[need.name] for need in wanted}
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
