"""A process that has imported everything once, and forks a new kernel for each notebook.

Such a kernel starts *warm*, with the libraries loaded, yet nothing that one run does can reach the
next. Where forking is not possible, a kernel starts *cold*, as a new interpreter. Jobs arrive
pickled on standard input. When that closes, also because the caller was killed, the running kernel
is killed.
"""

import gc
import importlib
import io
import multiprocessing
import os
import pickle
import re
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import wait
from typing import IO, Any

from delaylib.runner.running import runner
from delaylib.runner.running.runner import Job, Run

# Forking is unsafe on macOS once NumPy is loaded, and absent on Windows; there, kernels start cold.
WARM = sys.platform == "linux" and not os.environ.get("DELAYLIB_COLD_KERNELS")
# A user's own module may do anything on import, so only these are loaded ahead.
IMPORTS = re.compile(r'"(?:from|import) ((?:delaylib|matplotlib|numpy|pandas|scipy)[\w.]*)')
LONGEST_WAIT = 2e6  # seconds; `wait` overflows a little above this


def serve(jobs: io.BufferedReader, replies: IO[bytes]) -> None:
    """Answer each job with its run, until the input closes."""

    def answer(job: Job, folder: str) -> None:
        pickle.dump(_forked(job, folder, jobs, replies) if WARM else _execute(job, folder), replies)
        replies.flush()

    folder, background = None, ThreadPoolExecutor(1)
    while jobs.peek(1):
        job, folder = pickle.load(jobs)
        if WARM:  # a process with threads would not be safe to fork
            answer(job, folder)
        else:  # this thread goes on reading, and so notices if the input closes during the run
            background.submit(answer, job, folder)
    if folder:
        runner.abandon(folder)


def _execute(job: Job, folder: str) -> Run:
    try:
        from delaylib.runner.running import kernel  # here, so that a broken install is a cause too

        return kernel.execute(job, folder, WARM)
    except BaseException:  # nothing else would answer the caller
        return runner.failed(job, "it could not be run", traceback.format_exc())


def _forked(job: Job, folder: str, jobs: Any, replies: IO[bytes]) -> Run:
    """Execute in a child process: papermill starts threads, and the server must stay forkable."""

    result, sender = multiprocessing.Pipe(duplex=False)  # not a file, since the disk may be full

    def child() -> None:
        jobs.close()
        replies.close()
        result.close()
        sender.send(_execute(job, folder))
        os._exit(0)

    for name in set(IMPORTS.findall(job.notebook)) - set(sys.modules):
        with suppress(Exception):  # the notebook will meet it again, in its own cell
            importlib.import_module(name)
    gc.freeze()  # or the first collection in each child would copy every page
    process = multiprocessing.get_context("fork").Process(target=child)
    with sender:
        process.start()
    ended = wait([result, jobs], min(job.timeout + runner.START_SECONDS, LONGEST_WAIT))
    run: Run | None = None
    with result, suppress(EOFError, OSError):  # the child died before it had sent all
        run = result.recv() if result in ended else None
    process.kill()
    process.join()
    if jobs in ended:
        runner.abandon(folder)
    runner.end_kernel(folder)
    died = f"the process that ran it died{runner.by_signal(process.exitcode)}"
    return run or runner.failed(job, died if ended else f"timed out after {job.timeout:g} s")


def _warm_up() -> None:
    """Pay once for what a kernel's start, and its first iteration, table and figure cost."""
    # A kernel loads the first four only as it starts.
    import ipykernel.debugger  # noqa: F401
    import IPython.core.completerlib
    import IPython.core.debugger
    import IPython.core.oinspect  # noqa: F401
    import nbformat
    import pandas as pd

    import delaylib as dl
    from delaylib import plotting
    from delaylib.runner.running import kernel  # noqa: F401

    dl.iterate(dl.EXAMPLE1.simulate(0).record, dl.EXAMPLE1.model, dl.EM(), 3, 0.1, iterations=1)
    nbformat.writes(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()]))
    pd.set_option("display.max_columns", 20)  # as when pandas is imported in a notebook
    frame = pd.DataFrame({"a": [1.0]})
    frame.to_html(), frame.to_string(), frame.to_csv()
    with plotting.canvas() as (figure, ax):
        ax.semilogy([1e-3, 10], "o--", label=r"$\theta_k$")
        ax.contour([[0, 1], [1, 2]])
        ax.legend(title="legend")
        figure.savefig(io.BytesIO(), format="png")


if __name__ == "__main__":
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")  # a warning about breakpoints
    private = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):  # a notebook must not reach the pipes
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    if WARM:
        _warm_up()
    with suppress(BrokenPipeError):
        serve(*private)
