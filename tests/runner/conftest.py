from contextlib import closing
from types import SimpleNamespace

import pytest
from notebook_writer import LoggedNotebook

from delaylib.runner.running import pool
from delaylib.runner.running.runner import Runner

collect_ignore_glob = ["sweep_format_*"]  # stored sweeps, whose notebooks are data


@pytest.fixture(scope="session")
def warm_runner():
    with closing(Runner()) as runner:
        yield runner


@pytest.fixture(scope="module", autouse=True)
def shared_servers(warm_runner):
    """A server takes seconds to start, so the sweeps and rebuilds of this process share theirs.

    The seam is `pool.Runner`. Tests that run the command in a subprocess start and close their own.
    """
    shared = SimpleNamespace(execute=warm_runner.execute, close=lambda: None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "Runner", lambda: shared)
        yield


@pytest.fixture
def bench(tmp_path):
    return LoggedNotebook(tmp_path)
