"""A process that has imported everything once, and forks a new kernel for each notebook.

So kernels start warm, yet nothing that one run does can reach the next. Jobs arrive pickled on
standard input. When that closes, also because the caller was killed, the running kernel is killed.
"""

import gc
import importlib
import io
import multiprocessing
import os
import pickle
import re
import signal
import sys
import tempfile
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import IO

from delaylib.compendium.running.runner import Job, Run

# Forking is unsafe on macOS once NumPy is loaded, and absent on Windows; there, kernels start cold.
WARM = sys.platform == "linux"
# A user's own module may do anything on import, so only these are loaded ahead.
IMPORTS = re.compile(r'"(?:from|import) ((?:delaylib|matplotlib|numpy|pandas|scipy)[\w.]*)')


def serve(jobs: IO[bytes], replies: IO[bytes]) -> None:
    from delaylib.compendium.running import kernel

    while True:
        job: Job = pickle.load(jobs)
        with tempfile.TemporaryDirectory() as folder:
            run = (
                _forked(job, folder, jobs, replies) if WARM else kernel.execute(job, folder, False)
            )
        pickle.dump(run, replies)
        replies.flush()


def _forked(job: Job, folder: str, jobs: IO[bytes], replies: IO[bytes]) -> Run:
    from delaylib.compendium.running import kernel

    def child() -> None:
        os.setpgrp()
        jobs.close()
        replies.close()
        try:
            Path(folder, "run").write_bytes(pickle.dumps(kernel.execute(job, folder, True)))
        finally:
            os.killpg(0, signal.SIGKILL)  # the kernel, and whatever the notebook left running

    for name in set(IMPORTS.findall(job.notebook)) - set(sys.modules):
        with suppress(ImportError):
            importlib.import_module(name)
    gc.freeze()  # or the first collection in each child would copy every page
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    abandoned = jobs in wait([process.sentinel, jobs], job.timeout + 60)  # type: ignore[list-item,comparison-overlap]
    with suppress(ProcessLookupError):
        os.killpg(process.pid or 0, signal.SIGKILL)
    process.kill()
    process.join()
    if abandoned:
        raise EOFError
    with suppress(FileNotFoundError):
        return pickle.loads(Path(folder, "run").read_bytes())  # type: ignore[no-any-return]
    return Run(job.notebook, "the process that ran it died", {})


def _warm_up() -> None:
    """Pay once for what a kernel's start, its first table and its first figure cost."""
    import ipykernel.debugger  # noqa: F401
    import nbformat
    import pandas as pd

    from delaylib import plotting

    nbformat.writes(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()]))
    pd.set_option("display.max_columns", 20)  # as when pandas is imported in a notebook
    frame = pd.DataFrame({"a": [1.0]})
    frame.to_html(), frame.to_string(), frame.to_csv()
    with plotting.canvas() as (figure, ax):
        ax.semilogy([1e-3, 10])
        figure.savefig(io.BytesIO(), format="png")


if __name__ == "__main__":
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")  # a warning about breakpoints
    private = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):  # a notebook must not reach the pipes
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    if WARM:
        _warm_up()
    with suppress(EOFError, BrokenPipeError):
        serve(*private)
    os._exit(0)
