import json
import shutil
import tempfile
from pathlib import Path

import pytest
from notebook_writer import Compendium
from typer.testing import CliRunner

from delaylib.cli import app
from delaylib.compendium import paths
from delaylib.runner.outputs import difference
from delaylib.runner.rebuilding import reproduce as rebuilding
from delaylib.runner.rebuilding.destination import Destination

LESSON = "notebooks/01_lesson.ipynb"
CODE = """
import pandas as pd
from delaylib.compendium import report

print("outputs:", 200)
errors = pd.DataFrame({"error": [1, 0.5 + seed]})
report.figure("curve", errors)(lambda ax, table: ax.plot(table.error))
report.claim("Us", "Fig. 0", "It falls.", published="yes", recomputed=str(seed), verdict="holds")
"""


def command(*words):
    return CliRunner().invoke(app, ["reproduce", *map(str, words)], catch_exceptions=False)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A small checkout after a rebuild, beside a folder that it was rebuilt into with PDFs."""
    folder = tmp_path_factory.mktemp("built")
    (folder / "checkout").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "HOME", Compendium(folder / "checkout", CODE).root)
        rebuilding.reproduce()
        rebuilding.reproduce(out=folder / "out", pdf=True)
    return folder


@pytest.fixture
def compendium(built, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "HOME", shutil.copytree(built / "checkout", tmp_path / "checkout"))
    return Compendium(paths.HOME)


@pytest.fixture
def out(built, compendium, tmp_path):
    return shutil.copytree(built / "out", tmp_path / "out")


def test_a_second_run_changes_nothing(compendium):
    before = compendium.published()
    done = command()
    assert "agree with the published" in done.stdout
    assert compendium.published() == before
    assert before[compendium.root / "figures/curve.png"].startswith(b"\x89PNG")
    provenance = json.loads(before[compendium.root / "data/provenance.json"])
    assert "numpy" in provenance["01_lesson"]["packages"]


def test_moved_numbers_are_named_and_the_overview_shows_this_run(compendium, tmp_path):
    compendium.edit(LESSON, "seed = 0", "seed = 77")
    before, out = compendium.published(), tmp_path / "out"
    done = command("01", "--out", out)
    assert "data/results/curve.csv: error, row 2" in done.stdout
    assert "data/claims.csv: Us,Fig. 0" in done.stdout
    assert "yes,77,holds,01_lesson" in (out / "notebooks/00_overview.ipynb").read_text("utf-8")
    assert compendium.published() == before

    copy = out / LESSON
    copy.write_text(copy.read_text("utf-8").replace("seed = 77", "seed = 78"), "utf-8")
    assert "has edits" in command("--out", out).stderr
    assert "seed = 78" in copy.read_text("utf-8")


def test_pdf_adds_vector_figures_and_changes_nothing_else(compendium):
    before = compendium.published()
    assert "1 figures" in command("--format", "pdf").stdout
    after = compendium.published()
    pdf = after.pop(compendium.root / "figures/curve.pdf")
    assert after == before
    assert pdf.startswith(b"%PDF")
    assert b"/Subtype /Image" not in pdf
    assert b"/Type3" not in pdf


def test_a_figure_that_is_no_longer_drawn_is_withdrawn(compendium):
    (compendium.root / "figures/curve.pdf").write_bytes(b"%PDF")
    compendium.edit(LESSON, r"figure(\"curve\"", r"figure(\"renamed\"")
    assert "curve.csv: no longer produced" in command().stdout
    assert [path.name for path in compendium.root.glob("figures/*")] == ["renamed.png"]


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        (LESSON, "1 / 0", "01_lesson.ipynb, cell 2: ZeroDivisionError: division by zero"),
        (LESSON, "import os; os._exit(1)", "kernel died"),
        ("notebooks/00_overview.ipynb", "1 / 0", "00_overview.ipynb, cell 2: ZeroDivisionError"),
    ],
)
def test_a_failure_is_located_and_publishes_nothing(compendium, name, code, message):
    compendium.edit(LESSON, "seed = 0", "seed = 1")
    compendium.edit(name, "print(", f"{code}; print(")
    before = compendium.published()
    done = command()
    assert done.exit_code == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert compendium.published() == before


def test_only_rounding_is_passed_over():
    table = "a,b\n1.0,x\n,y\n"
    assert difference(table, table.replace("1.0", "1.00000001")) is None
    assert difference(table, table.replace("1.0", "1.0001")) == "a, row 1: 1.0 → 1.0001"
    assert difference(table, table.replace("y", "z")) == "b, row 2: y → z"
    assert difference(table, table + "2,z\n") == "its rows or columns changed"


OWN = [
    "data/claims.csv",
    "data/results/curve.csv",
    "figures/curve.png",
    "figures/curve.pdf",
    "notebooks/00_overview.ipynb",
    LESSON,
]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_refused_at_once(folder, message):
    before = contents(folder.parent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rebuilding.pool, "local", lambda: pytest.fail("a notebook ran"))
        with pytest.raises(ValueError, match=message):
            rebuilding.reproduce(out=folder, pdf=True)
    assert contents(folder.parent) == before


@pytest.mark.parametrize("name", [*OWN, "figures", "data"])
def test_52_a_users_own_file_is_refused(out, name):
    shutil.rmtree(out)
    (out / name).parent.mkdir(parents=True)
    (out / name).write_bytes(b"mine")
    assert_refused_at_once(out, f"{name} is not")


@pytest.mark.parametrize("name", OWN)
def test_52_a_file_changed_since_the_rebuild_is_refused(out, name):
    (out / name).write_bytes((out / name).read_bytes() + b"\n")
    assert_refused_at_once(out, f"{name} has edits")


@pytest.mark.parametrize(
    "text",
    [
        *(b"", b"\xff\xfe\xfd", b'{"a": ', b"[]", b"{}", b'{"author": "me"}'),
        b'{"a": {"files": ["figures/mine.png"]}}',
        b'{"a": {"files": [], "packages": {}, "sha256": []}}',
        b'{"../a": {"files": [], "packages": {}}}',
        *(
            json.dumps({"01_lesson": {"files": [name], "packages": {}}}).encode()
            for name in (1, "../a.png", "figures/../../a.png", "/figures/a.png", "notes.txt")
        ),
    ],
)
def test_52_a_foreign_or_damaged_provenance_is_refused(out, text):
    (out / "data/provenance.json").write_bytes(text)
    assert_refused_at_once(out, "provenance.json is damaged, or no rebuild wrote it")


def test_52_a_link_never_leads_outside(out):
    (out / "figures").symlink_to((out / "figures").rename(out.parent / "elsewhere"))
    assert_refused_at_once(out, "leads outside")


def test_52_installed_the_current_folder_is_guarded(out, monkeypatch):
    monkeypatch.setattr(paths, "IN_CHECKOUT", False)
    monkeypatch.chdir(out)
    (out / "figures/curve.png").write_bytes(b"mine")
    with pytest.raises(ValueError, match=r"curve\.png has edits"):
        rebuilding.reproduce()


def test_52_only_the_rebuilds_own_files_are_replaced_or_withdrawn(out, compendium):
    for name in ("mine.png", "renamed.png"):
        (out / "figures" / name).write_bytes(b"mine")
    compendium.edit(LESSON, r"figure(\"curve\"", r"figure(\"renamed\"")
    before = contents(out)
    with pytest.raises(ValueError, match=r"renamed\.png is not from a rebuild"):
        rebuilding.reproduce(out=out)
    assert contents(out) == before

    (out / "figures/renamed.png").rename(out / "figures/renamed.pdf")
    rebuilding.reproduce(out=out)
    figures = {path.name: path.read_bytes()[:4] for path in out.glob("figures/*")}
    assert figures == {"mine.png": b"mine", "renamed.pdf": b"mine", "renamed.png": b"\x89PNG"}


def test_52_a_notebook_run_in_place_stays_the_users(out):
    copy = out / LESSON
    copy.write_text(copy.read_text("utf-8").replace("seed = 0", "seed = 5"), "utf-8")
    rebuilding.reproduce([str(copy)], out)
    assert "yes,5,holds" in (out / "data/claims.csv").read_text("utf-8")
    assert not (out / "figures/curve.pdf").exists()  # it showed the earlier numbers
    assert_refused_at_once(out, "01_lesson.ipynb has edits")


def test_52_a_folder_without_checksums_is_refused(out):
    record = json.loads((out / "data/provenance.json").read_bytes())
    for entry in record.values():
        del entry["sha256"]
    (out / "data/provenance.json").write_text(json.dumps(record), "utf-8")
    assert_refused_at_once(out, "claims.csv is not from a rebuild")


def test_52_in_the_checkout_a_copied_notebook_is_replaced_unless_it_was_edited(
    compendium, tmp_path
):
    mine = shutil.copy(compendium.root / LESSON, tmp_path)
    rebuilding.reproduce([mine])
    Path(mine).write_text(Path(mine).read_text("utf-8").replace("seed = 0", "seed = 5"), "utf-8")
    rebuilding.reproduce([mine])
    compendium.edit(LESSON, "seed = 5", "seed = 6")
    with pytest.raises(ValueError, match=r"replace your files.*01_lesson"):
        rebuilding.reproduce([mine])


@pytest.mark.parametrize("in_checkout", [True, False])
def test_52_a_notebook_saved_while_it_runs_is_kept(out, compendium, in_checkout):
    folder = compendium.root if in_checkout else out
    save = f"print(file=open({(folder / LESSON).as_posix()!r}, 'a'), flush=True); "
    compendium.edit(LESSON, "print(", save + "print(")
    before = contents(folder)
    with pytest.raises(ValueError, match=r"01_lesson\.ipynb was saved during the rebuild"):
        rebuilding.reproduce(out=folder)
    after = contents(folder)
    assert after.pop(folder / LESSON).splitlines() == [
        *before.pop(folder / LESSON).splitlines(),
        b"",
    ]
    assert after == before


@pytest.mark.parametrize("error", [PermissionError, KeyboardInterrupt])
def test_a_failure_while_publishing_restores_the_earlier_files(out, monkeypatch, error):
    destination = Destination(out, paths.notebooks()[::-1], pdf=False)
    executed = {path: destination.read(path) for path in paths.notebooks()}
    before, replace = contents(out), Path.replace

    def locked(source, target):
        if target.name == "provenance.json":
            raise error
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(error):
        destination.publish(dict.fromkeys([*OWN[:3], "figures/new.png"], b"new"), executed)
    assert contents(out) == before


def test_a_rebuild_does_not_depend_on_the_locale(compendium):
    compendium.edit(LESSON, "It falls.", "θ − 温度 falls.")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    compendium.copy_library()
    done = compendium.run("delaylib", "reproduce", **ascii_only)
    assert r"theta - \u6e29\u5ea6 falls." in done.stdout, done.stderr
    assert "θ − 温度 falls." in (compendium.root / "data/claims.csv").read_text("utf-8")


@pytest.mark.parametrize("folder", [".", "figures", "data/results", "notebooks"])
def test_90_a_read_only_folder_is_refused_at_once(out, monkeypatch, folder):
    """The seam is `tempfile.TemporaryFile`, since permissions do not bind an administrator."""
    create = tempfile.TemporaryFile

    def refuse(dir):
        if dir == out / folder:
            raise PermissionError(13, "Permission denied")
        return create(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    monkeypatch.setattr(rebuilding.pool, "local", lambda: pytest.fail("a notebook ran"))
    with pytest.raises(PermissionError, match="cannot write in"):
        rebuilding.reproduce(out=out)


def test_90_a_rebuild_killed_at_any_rename_is_mended(out, tmp_path, monkeypatch):
    """The seam is `Path.replace`: a copy of the folder at each rename is what a kill leaves."""

    def files(folder):
        return {path.relative_to(folder): data for path, data in contents(folder).items() if data}

    def copying(source, target):
        replace(source, target)
        killed.append(shutil.copytree(out, tmp_path / f"killed{len(killed)}"))

    notebooks, before, replace, killed = paths.notebooks()[::-1], files(out), Path.replace, []
    destination = Destination(out, notebooks, pdf=False)
    executed = {path: destination.read(path) for path in notebooks}
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying)
        destination.publish(dict.fromkeys([*OWN[:3], "figures/new.png"], b"new"), executed)
    assert len(killed) > 4
    edited = shutil.copytree(killed[-1], tmp_path / "edited")
    for folder in killed:
        Destination(folder, notebooks, pdf=True)
        assert files(folder) == before

    (edited / "figures/curve.png").write_bytes(b"mine")
    with pytest.raises(ValueError, match=r"curve\.png has edits"):
        Destination(edited, notebooks, pdf=True)
    assert files(edited) == before | {Path("figures/curve.png"): b"mine"}
