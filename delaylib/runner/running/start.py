"""The kernel's own process: the same code whether it is forked warm or spawned cold."""

import multiprocessing
import os
import sys
import threading
import traceback
from typing import Any

import numpy as np
import zmq
from ipykernel.kernelapp import IPKernelApp

from delaylib.runner.running.runner import abandon
from delaylib.runner.running.watch import Watch


class KernelApp(IPKernelApp):
    def init_iopub(self, context: Any) -> None:
        context.setsockopt(zmq.SNDHWM, 0)  # by default, it drops outputs once 1,000 are waiting
        super().init_iopub(context)  # type: ignore[no-untyped-call]


def main(folder: str, directory: str, environment: dict[str, str], ready: Any) -> None:
    """Start a kernel. Send None down the pipe `ready` once it listens, or else a traceback."""
    try:
        app = _prepare(folder, directory, environment)
    except BaseException:
        ready.send(traceback.format_exc())
    else:
        ready.send(None)
        app.start()


def _prepare(folder: str, directory: str, environment: dict[str, str]) -> Any:
    # The kernel picks its own ports, since parallel kernels would race for ones picked ahead.
    arguments = ["-f", f"{folder}/kernel.json", "--HistoryManager.enabled=False"]
    if os.name == "posix":
        os.setpgrp()  # so that whatever the notebook leaves running can be ended with it
        arguments += ["--transport=ipc", f"--ip={folder}/kernel"]
    # If the process that started the kernel dies, the kernel ends too.
    parent: Any = multiprocessing.parent_process()
    threading.Thread(target=lambda: (parent.join(), abandon(folder)), daemon=True).start()
    multiprocessing.set_start_method(None, force=True)  # the notebook's to choose
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # it would echo what the notebook already holds
    os.environ.update(environment)
    os.chdir(directory)
    np.random.seed()  # noqa: NPY002 - or every run would inherit the same "random" numbers
    app: Any = KernelApp.instance()
    app.initialize(arguments)
    if "" not in sys.path:  # where IPython puts it, were it not for our -P
        installed = (i for i, path in enumerate(sys.path) if path.endswith("-packages"))
        sys.path.insert(next(installed, 0), "")
    Watch(folder)
    return app
