"""Imports run one way: from the command line, through the two tools, to the helper."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import delaylib as dl

BASE = {"checks", "threads", "plotting", "jit"}
HELPER = BASE | {"multirate", "recursive", "compendium"}
MAY_IMPORT = {part: set() for part in (*BASE, "disk")} | {
    "multirate": BASE,
    "recursive": BASE,
    "compendium": HELPER,
    "plant": HELPER | {"disk"},
    "runner": HELPER | {"disk"},
    "cli": HELPER | {"disk", "plant", "runner"},
    "__main__": {"cli"},
}


@pytest.fixture(scope="module")
def imports():
    """Each module, and those of ours that it imports anywhere in its text, other than for types."""
    root = Path(dl.__file__).parent
    files = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts): path
        for path in root.rglob("*.py")
    }
    files = {name.removesuffix(".__init__"): path for name, path in files.items()}
    graph = {name: set() for name in files}
    for name, path in files.items():
        body = ast.parse(path.read_text("utf-8")).body
        run = [one for one in body if not ast.unparse(one).startswith("if TYPE_CHECKING")]
        for node in ast.walk(ast.Module(run, [])):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{name} has a relative import"
                members = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {member if member in files else node.module for member in members}
    return {name: imported & set(files) for name, imported in graph.items()}


def parts(modules):
    return {name.split(".")[1] for name in modules if name.startswith("delaylib.")}


def test_no_import_runs_in_a_circle(imports):
    assert "delaylib.multirate.loop" in imports["delaylib.multirate.iterate"]
    graphlib.TopologicalSorter(imports).prepare()  # its CycleError names the circle


def test_each_part_imports_only_what_lies_below_it(imports):
    assert parts(imports) == set(MAY_IMPORT)
    for name, imported in imports.items():
        for part in parts([name]):
            assert parts(imported) <= MAY_IMPORT[part] | {part}, name
            # The top of the package would lead back to the tools.
            assert "delaylib" not in imported or part not in HELPER, name


def test_importing_the_package_or_a_notebooks_helpers_loads_no_tool():
    code = (
        "import sys, delaylib; delaylib.EXAMPLE1;"
        "from delaylib.compendium import own_data, paths, report, weak_inputs;"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert parts(loaded) == HELPER - {"jit"}
    assert "numba" not in loaded


@pytest.mark.parametrize("name", dl.__all__)
def test_every_public_name_is_listed_and_loads(name):
    assert name in dir(dl)
    assert getattr(dl, name) is not None
