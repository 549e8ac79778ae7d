"""Closes nbval's two gaps: it ignores the numbers behind a figure, and passes stripped cells."""

import io
import os

import numpy as np
import pandas as pd
import pytest
from nbval.plugin import IPyNbCell

from delaylib.compendium.paths import HOME
from delaylib.runner.rebuilding.reproduce import moved, results
from delaylib.runner.running.runner import ONE_THREAD

os.environ.update(ONE_THREAD)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    yield
    if isinstance(item, IPyNbCell):
        assert item.cell.execution_count is not None, "this cell has no stored output: run make"
        files = results([{"outputs": item.test_outputs}])
        sensitive = "nbval-ignore-output" in item.cell.metadata.get("tags", ())
        changes = moved_on_average(files) if sensitive else moved(files)
        assert not changes, f"numbers differ from the published ones: {changes}"


def moved_on_average(files):
    """For results that amplify rounding, and so differ row by row between processors."""
    changes = []
    for name in (name for name in files if name.endswith(".csv")):
        old, new = pd.read_csv(HOME / name), pd.read_csv(io.BytesIO(files[name]))
        was, now = (table.mean(numeric_only=True) for table in (old, new))
        if old.shape != new.shape or not np.allclose(now, was, rtol=0.03, atol=0):
            changes.append(name)
    return changes
