"""The commands reword the library's messages by pattern, so each must keep up with the other."""

import ast
import re
from pathlib import Path

import pytest

import delaylib as dl
from delaylib.plant.remedies import ADVICE, ERRORS, as_options

PACKAGE = Path(dl.__file__).parent


def texts(node, filling):
    """The strings in a syntax tree, without its docstrings, and with `filling` in any braces."""
    match node:
        case ast.Expr(value=ast.Constant()):
            pass
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=parts):
            yield "".join(p.value if isinstance(p, ast.Constant) else filling for p in parts)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from texts(child, filling)


def written_in(folder, filling="3"):
    paths = [path for path in folder.rglob("*.py") if path.name != "remedies.py"]
    return [text for path in paths for text in texts(ast.parse(path.read_text("utf-8")), filling)]


@pytest.fixture(scope="module")
def messages():
    found = written_in(PACKAGE)
    for advised in (dl.FIR(2), dl.OutputError(1, 1), dl.PerInput(dl.FIR(2), None)):
        found += written_in(PACKAGE / "plant" / "diagnostics", str(advised))
    for model in (dl.FIR, dl.OutputError):  # these get their first word from the caller
        with pytest.raises(ValueError) as refusal:
            model(0, 1)
        found.append(str(refusal.value))
    return found


@pytest.mark.parametrize("pattern", ADVICE | ERRORS)
def test_every_pattern_changes_some_message(pattern, messages):
    words = ADVICE if pattern in ADVICE else ERRORS
    others = {key: option for key, option in words.items() if key != pattern}
    matched = [text for text in messages if re.search(pattern, text)]
    assert any(as_options(text, words) != as_options(text, others) for text in matched)


def test_no_remedy_for_a_file_is_left_as_a_keyword_argument():
    for text in written_in(PACKAGE / "plant" / "files"):
        assert not re.search(r"\b[a-z_]+=", as_options(text, ERRORS)), text
