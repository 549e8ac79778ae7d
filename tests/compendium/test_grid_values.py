"""A grid is checked before anything runs."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from notebook_writer import write_notebook

import delaylib as dl
from delaylib.compendium.running import runner
from delaylib.compendium.sweeping import parameters

CELL = """
seed = 0  # a comment
noise_std: float = 0.1
fancy = False
label = "a"
taps = [
    1, 2,
]
limit = None
derived = seed + 1
"""
KNOWN = {"seed": 0, "noise_std": 0.1, "fancy": False, "label": "a", "taps": [1, 2], "limit": None}


def from_command(*words):
    return parameters.checked(parameters.parse(words, KNOWN), KNOWN)


def test_defaults_are_read_whatever_their_layout(tmp_path):
    notebook = runner.read(write_notebook(tmp_path / "a.ipynb", CELL))
    assert parameters.defaults(notebook) == KNOWN | {"derived": ...}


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
    expected = {"seed": [0, 1], "taps": [[1, 2.0]], "label": ["abc"], "noise_std": [1.0]}
    assert repr(parameters.checked(grid, KNOWN)) == repr(expected)


@pytest.mark.parametrize(
    "word", ["seed", "seed=a", "seed=3:1", "fancy=0", "taps=[1", "seed=0:9999999999999"]
)
def test_a_bad_word_is_refused(word):
    with pytest.raises(ValueError, match=r"seed|fancy|taps|limit of"):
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
