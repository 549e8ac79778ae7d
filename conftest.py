"""Closes nbval's two gaps: it ignores the numbers behind a figure, and passes stripped cells."""

import os

import pytest
from nbval.plugin import IPyNbCell

from delaylib.runner.rebuilding.reproduce import moved, results
from delaylib.runner.running.runner import ONE_THREAD

os.environ.update(ONE_THREAD)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    yield
    if isinstance(item, IPyNbCell):
        assert item.cell.execution_count is not None, "this cell has no stored output: run make"
        changes = moved(results([{"outputs": item.test_outputs}]))
        assert not changes, f"numbers differ from the published ones: {changes}"
