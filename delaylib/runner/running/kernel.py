"""One notebook, executed by papermill on a kernel of its own."""

import asyncio
import json
import logging
import multiprocessing
import os
import re
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import nbclient.client
import nbformat
import papermill
import zmq
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner
from nbclient.exceptions import DeadKernelError

from delaylib.compendium.outputs import NUMBERS, TABLE_ONLY, WITH_PDF
from delaylib.runner.running import notebooks, start, watch
from delaylib.runner.running.runner import START_SECONDS, Job, Run, by_signal, end_kernel, failed

logging.getLogger("papermill").disabled = True  # the run's cause says all that it would
# nbclient's pattern for overwritten text lacks the ^, so its time is the square of a line's length.
nbclient.client._RGX_CARRIAGERETURN = re.compile(r"^.*\r(?=[^\n])", re.MULTILINE)

POLL_SECONDS = 0.005  # between asking a new kernel whether it is ready; short beside any run


def execute(job: Job, folder: str, fork: bool) -> Run:
    """Run the job, and end its kernel. `folder` is for the kernel's sockets and logs."""
    home = os.path.abspath(job.directory or ".")
    directory = home if os.path.isdir(home) else os.getcwd()  # a Dask worker may lack it
    reported = Path(folder, "numbers")
    reported.touch()
    environment = {TABLE_ONLY: "1" * job.table_only, WITH_PDF: "1" * job.pdf}
    environment[NUMBERS] = str(reported)

    notebook = notebooks.with_values(job.notebook, job.parameters)
    context: Any = multiprocessing.get_context("fork" if fork and _can_fork(directory) else "spawn")
    ready, sender = context.Pipe(duplex=False)
    process = context.Process(target=start.main, args=(folder, directory, environment, sender))
    with ready, ExitStack() as stack:
        with sender:
            process.start()
        Path(folder, "pid").write_text(str(process.pid))
        stack.callback(process.close)
        stack.callback(process.join)
        stack.callback(end_kernel, folder)
        try:
            error = ready.recv() if ready.poll(START_SECONDS) else "it did not answer"
        except EOFError, BrokenPipeError:
            process.join()
            error = f"it ended with status {process.exitcode}"
        if error:
            return failed(job, "its kernel could not start", error)
        notebook, failure = _execute_cells(notebook, job.timeout, folder, process, stack)

    read = watch.files_read(folder)
    if failure and directory != home:
        failure += f" (it ran in {directory}, as the machine has no {home})"
    numbers: dict[str, float] = {}
    for line in reported.read_bytes().split(b"\n")[:-1]:  # a full disk can cut the last line
        numbers |= json.loads(line)
    if job.table_only and not failure:
        return Run(None, None, numbers, read)
    notebook.metadata.get("papermill", {}).pop("input_path", None)  # here, a copy of the notebook
    return Run(nbformat.writes(notebook) + "\n", failure, numbers, read)


def _can_fork(directory: str) -> bool:
    """False if the folder has a module or settings that should replace those loaded already."""
    for name in sys.modules.keys() & {entry.removesuffix(".py") for entry in os.listdir(directory)}:
        for path in (Path(directory, f"{name}.py"), Path(directory, name, "__init__.py")):
            if path.is_file() and str(path) != getattr(sys.modules[name], "__file__", None):
                return False
    return not any(Path(place, "matplotlibrc").exists() for place in (directory, "."))


def _execute_cells(
    notebook: Any, timeout: float, folder: str, process: Any, stack: ExitStack
) -> tuple[Any, str | None]:
    """The executed notebook, and the cause of its failure."""
    live, causes = [notebook], []

    class Client(AsyncKernelClient):
        def start_channels(self, *_: Any, **__: Any) -> None:
            self.context.setsockopt(zmq.RCVHWM, 0)  # queue any number of outputs
            stack.callback(self.stop_channels)  # nbclient does so only for a manager of its own
            super().start_channels(hb=False)

        async def wait_for_ready(self, timeout: float | None = None) -> None:
            """The stock method idles for 0.2 s once the kernel answers, as long as a short run."""
            while not await self.iopub_channel.msg_ready():
                if not await self.is_alive():
                    raise DeadKernelError
                self.kernel_info()
                await asyncio.sleep(POLL_SECONDS)

    def executed(cell: Any, cell_index: int, execute_reply: Any) -> None:
        if error := _error(cell, execute_reply["content"]):
            place = len(notebooks.own_cells(live[-1].cells[: cell_index + 1]))
            causes.append(f"cell {max(place, 1)}: {error}")

    manager: Any = AsyncKernelManager(connection_file=f"{folder}/kernel.json")
    manager.load_connection_file()
    manager.client_factory, manager.provisioner = Client, LocalProvisioner()
    manager.provisioner.process = SimpleNamespace(poll=lambda: process.exitcode)
    # We time the run ourselves, as nbclient mistakes outputs that arrive slowly for a time-out.
    deadline = time.monotonic() + timeout
    timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), end_kernel, [folder])
    timer.start()
    stack.callback(timer.cancel)
    try:
        with suppress(papermill.PapermillExecutionError):  # `executed` has noted the cause
            papermill.execute_notebook(
                notebook,
                None,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                km=manager,
                coalesce_streams=True,
                iopub_timeout=10**9,
                on_cell_executed=executed,
                # papermill returns nothing after a failure, so keep the notebook that it fills.
                on_notebook_start=lambda notebook: live.append(notebook),
            )
    except DeadKernelError:
        died = f"its kernel died{by_signal(process.exitcode)}"
        causes.append(f"timed out after {timeout:g} s" if time.monotonic() >= deadline else died)
    return live[-1], causes[0] if causes else None


def _error(cell: Any, reply: dict[str, Any]) -> str | None:
    """Why a cell failed. Its outputs may be cleared, and papermill lets `sys.exit()` pass."""
    if any(payload["source"] == "ask_exit" for payload in reply.get("payload", ())):
        return "it called exit()"
    errors = [reply] if reply["status"] == "error" else []
    errors += [output for output in cell.outputs if output.output_type == "error"]
    if not errors or notebooks.has_tag(cell, "raises-exception"):
        return None
    return f"{errors[0]['ename']}: {errors[0]['evalue']}"
