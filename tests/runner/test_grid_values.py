"""A grid is checked before anything runs."""

import datetime as dt
import itertools
import json
from pathlib import Path
from zoneinfo import ZoneInfo

import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from notebook_writer import write_notebook

import delaylib as dl
from delaylib.runner.running import notebooks
from delaylib.runner.sweeping import parameters
from delaylib.runner.sweeping.values import decode, encode

CELL = """
seed = 0  # a comment
noise_std: float = 0.1
fancy = False
label = "a"
taps = [
    1, 2,
]
limit = None
at = (0, 1)
start = datetime.date(2024, 1, 31)
when = pd.Timestamp("2024-01-31")
"""
KNOWN = {"seed": 0, "noise_std": 0.1, "fancy": False, "label": "a", "taps": [1, 2], "limit": None}
KNOWN |= {"at": (0, 1), "start": ..., "when": ...}


def with_cell(source):
    cell = nbformat.v4.new_code_cell(source, metadata={"tags": ["parameters"]})
    return nbformat.v4.new_notebook(cells=[cell])


def from_command(*words):
    return parameters.checked(parameters.parse(words, with_cell(CELL)), KNOWN)


def test_defaults_are_read_whatever_their_layout(tmp_path):
    notebook = notebooks.read(write_notebook(tmp_path / "a.ipynb", CELL))
    assert parameters.defaults(notebook) == KNOWN


@pytest.mark.parametrize(
    ("word", "values"),
    [
        ("seed=0:3", [0, 1, 2]),
        ("seed=-2:5:3,9,1", [-2, 1, 4, 9]),
        ("noise_std=1,5e-2", [1.0, 0.05]),
        ("fancy=false,True", [False, True]),
        ("label=007,0:3,true,", ["007", "0:3", "true", ""]),
        ('label="a,b",c', ["a,b", "c"]),
        ('taps=[1,2],[],["true",true]', [[1, 2], [], ["true", True]]),
        ("limit=none,3,high", [None, 3, "high"]),
        ("at=(0,1),(2,),[1,0]", [(0, 1), (2,), (1, 0)]),
        ("limit=(0,1),[(2,3)]", [(0, 1), [(2, 3)]]),
        ("start=2024-10-10,2024-02-01", [dt.date(2024, 10, 10), dt.date(2024, 2, 1)]),
        ("when=2024-02-01T10:30", [pd.Timestamp(2024, 2, 1, 10, 30)]),
    ],
)
def test_values_arrive_as_what_they_are(word, values):
    assert repr(from_command(word)[word.partition("=")[0]]) == repr(values)


@given(
    st.lists(
        st.lists(st.integers() | st.booleans() | st.text("ab,\"' true")), min_size=1, unique_by=repr
    )
)
def test_any_lists_survive_the_command_line(lists):
    assert repr(from_command("taps=" + json.dumps(lists)[1:-1])["taps"]) == repr(lists)


def test_numpy_values_tuples_and_single_values():
    grid = {"seed": np.arange(2), "taps": [(1, np.float32(2))], "label": "abc", "noise_std": 1}
    expected = {"seed": [0, 1], "taps": [(1, 2.0)], "label": ["abc"], "noise_std": [1.0]}
    assert repr(parameters.checked(grid, KNOWN)) == repr(expected)


@pytest.mark.parametrize(
    "word", ["seed", "seed=a", "seed=3:1", "fancy=0", "taps=[1", "seed=0:9999999999999", "start=31"]
)
def test_a_bad_word_is_refused(word):
    with pytest.raises(ValueError, match=r"seed|fancy|taps|start|limit of"):
        from_command(word)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"sed": [1]}, "did you mean 'seed'"),
        ({"seed": [1.5]}, "must be a whole number"),
        ({"seed": [True]}, "must be a whole number"),
        ({"noise_std": ["0.1"]}, "must be a number"),
        ({"noise_std": [np.nan]}, "finite"),
        ({"limit": [object()]}, "use finite numbers"),
        ({"taps": [1, 2]}, "must be a list"),
        ({"seed": []}, "no values"),
        ({"seed": itertools.count()}, "limit of 100,000"),
        ({"seed": range(1000), "noise_std": range(1000)}, "limit of 100,000"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(tmp_path, grid, message):
    with pytest.raises(ValueError, match=message):
        dl.sweep(write_notebook(tmp_path / "a.ipynb", CELL), grid, tmp_path / "out")
    assert not (tmp_path / "out").exists()


VALUES = [
    *((0, 1), [0, 1], ((0,), [(1, "a")]), {(0, 1): 2, 3: None}, {"kind": "tuple", "value": []}),
    *(1, 1.0, True, "1", None, 1 + 2j, Path("a/b"), np.array([0, 1]), np.array([0, 1], "f4")),
    *(dt.date(2024, 1, 31), "2024-01-31", dt.datetime(2024, 1, 31), dt.time(10, 30)),
    *(pd.Timestamp(2024, 1, 31, nanosecond=1), np.datetime64("2024-01-31T00:00:00.000000001")),
    *(dt.timedelta(days=-1, microseconds=1), pd.Timedelta("90min")),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_48_a_value_is_checked_and_stored_as_given(value):
    (checked,) = parameters.checked({"limit": [value]}, KNOWN)["limit"]
    assert repr(decode(json.loads(json.dumps(encode(checked))))) == repr(value)


def test_48_values_that_look_alike_are_separate_runs():
    zones = [ZoneInfo("Europe/London"), dt.UTC]
    values = [*VALUES, *(dt.datetime(2024, 1, 31, tzinfo=zone) for zone in zones)]
    assert len(parameters.checked({"limit": values * 2}, KNOWN)["limit"]) == len(values)


@pytest.mark.parametrize(
    "rest",
    [
        "half = n // 2",
        "n += 1",
        "name = f'n{n}'",
        "a, b = n, 2",
        "if True:\n    n = 3",
        "steps = [k for k in range(n)]",
        "def f(k=n):\n    return k",
        "assert n > 0",
    ],
)
def test_49_nothing_is_derived_from_the_default_of_a_swept_value(tmp_path, rest):
    notebook = write_notebook(tmp_path / "a.ipynb", f"n = 10\n{rest}")
    with pytest.raises(ValueError, match=r"default of n.*move that line"):
        dl.sweep(notebook, {"n": [4]}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("swept", [["half"], ["n", "half"], ["seed"]])
def test_49_a_derived_value_that_stays_right_is_allowed(swept):
    parameters.refuse_derived(with_cell("n = 10; half = n // 2; seed = 0"), swept)


def test_49_a_second_parameters_cell_cannot_undo_the_values():
    notebook = with_cell("n = 10")
    notebook.cells *= 2
    with pytest.raises(ValueError, match="more than one cell"):
        parameters.defaults(notebook)
