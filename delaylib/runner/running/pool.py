"""Many jobs at once: on this machine's cores, or on a Dask cluster."""

import html
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from itertools import count, islice
from typing import NamedTuple

from rich import progress
from rich.console import Console
lazy from IPython.display import display

from delaylib.runner.running.fingerprints import NUMERICAL, Fingerprints, differing, installed
from delaylib.runner.running.runner import CORES, Job, Run, Runner, failed


class Pool(NamedTuple):
    """Workers, and the function by which one of them executes a job."""

    executor: Executor
    execute: Callable[[Job], Run]
    width: int  # jobs in flight; bounded, so that memory does not grow with the sweep
    run_errors: tuple[type[Exception], ...] = ()  # errors that fail one run, and not all

    def run[Key](self, jobs: Iterable[tuple[Key, Job]]) -> Iterator[tuple[Key, Run]]:
        """Each job's key and run, as they finish."""
        waiting = iter(jobs)
        running: dict[Future[Run], tuple[Key, Job]] = {}
        while True:
            for key, job in islice(waiting, self.width - len(running)):
                running[self.executor.submit(self.execute, job)] = key, job
            if not running:
                return
            # Without a time-out, Windows would not notice Ctrl-C.
            for future in wait(running, 0.5, FIRST_COMPLETED).done:
                key, job = running.pop(future)
                try:
                    run = future.result()
                except self.run_errors as error:
                    run = failed(job, f"Dask gave up, as its workers kept dying: {error}")
                yield key, run


@contextmanager
def local(jobs: int | None = None) -> Iterator[Pool]:
    """A pool on this machine. Threads are enough, since each only waits for its server."""
    runner, width = Runner(), jobs or CORES
    with ThreadPoolExecutor(width) as executor, closing(runner):
        yield Pool(executor, runner.execute, width)


@contextmanager
def cluster(address: str, jobs: int | None = None) -> Iterator[Pool]:
    """A pool on Dask. Notebooks travel in the jobs and the runs, so no disk need be shared."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError("a scheduler needs Dask; install delaylib's `dask` extra") from None
    with Client(address, timeout=10, set_as_default=False) as client:
        client.wait_for_workers(1, timeout=60)
        name, expected = uuid.uuid4().hex, {key: installed()[key] for key in NUMERICAL}
        executor = client.get_executor(pure=False)
        try:
            width = jobs or max(16, 2 * sum(client.nthreads().values()))
            yield Pool(executor, partial(_on_worker, name, expected), width, (KilledWorker,))
        finally:
            executor.shutdown(wait=False)
            client.run(_release, name, on_error="ignore")


_runners: dict[str, Runner] = {}  # on a worker: one for each sweep, so that none outlives its code


def _on_worker(name: str, expected: Fingerprints, job: Job) -> Run:
    if name not in _runners and (names := ", ".join(differing(expected, installed()))):
        raise ValueError(f"a worker has another version of {names}; install the same on all")
    return _runners.setdefault(name, Runner()).execute(job)


def _release(name: str) -> None:
    _runners.setdefault(name, Runner()).close()


@contextmanager
def progress_bar(total: int, done: int = 0, shown: bool = True) -> Iterator[Callable[[str], None]]:
    """Yields a function that counts one more job, and shows a label."""
    if shown and Console().is_jupyter:  # where rich would need ipywidgets
        yield from _notebook_bar(total, done)
        return
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    label = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(*columns, label, console=Console(stderr=True), disable=not shown) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda text: bar.update(task, advance=1, description=text)


def _notebook_bar(total: int, done: int) -> Iterator[Callable[[str], None]]:
    def bar(ended: int, label: str = "") -> dict[str, str]:
        text = f"{ended}/{total} {label}".strip()
        drawn = f'<progress value="{ended}" max="{total}"></progress> {html.escape(text)}'
        return {"text/plain": text, "text/html": drawn}

    # nbval ignores updates, and compares the first state with the stored last: so they are equal.
    handle = display(bar(total), raw=True, display_id=True)
    handle.update(bar(done), raw=True)
    counts = count(done + 1)
    yield lambda label: handle.update(bar(next(counts), label), raw=True)
    handle.update(bar(total), raw=True)
