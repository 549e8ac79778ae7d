"""Send jobs to servers (`server.py`), from any number of threads."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

# Notebooks run side by side, so each gets one thread.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
CORES = os.process_cpu_count() or 1
START_SECONDS = 120  # for a kernel to start; ample even on a cold disk and a busy machine
# Bytes. A socket's path is limited to about 100, of which the run's folder and file take up to 30.
LONGEST_TEMPORARY_PATH = 70


class Job(NamedTuple):
    """A notebook to execute, and how."""

    notebook: str  # as JSON
    parameters: dict[str, Any]
    timeout: float = 3600.0  # seconds, for the whole notebook
    table_only: bool = False  # draw no figures, and return the notebook only if it fails
    pdf: bool = False  # each figure comes as vectors too
    directory: str | None = None  # the notebook's own folder, where its kernel starts


class Run(NamedTuple):
    """What came of a job."""

    notebook: str | None  # as executed
    cause: str | None  # of its failure; None if it succeeded
    numbers: dict[str, float]  # from `report.numbers`
    read: dict[str, str] = {}  # noqa: RUF012 - the user's files that it read, and their fingerprints


def failed(job: Job, what: str, traceback: str = "") -> Run:
    """A run that failed outside its cells. The first line of its cause can stand alone."""
    detail = f": {traceback.splitlines()[-1]}\n{traceback}" if traceback else ""
    return Run(job.notebook, what + detail, {})


def by_signal(status: int | None) -> str:
    """Words to follow "it died" that name the signal, if the exit status shows one."""
    if status is None or status >= 0:
        return ""
    hint = ", as when memory runs out" * (status == -9)
    return f" of signal {-status} ({signal.strsignal(-status)}){hint}"


def end_kernel(folder: str) -> None:
    """Kill the kernel of the run in `folder`, if it has one, and whatever that left running."""
    with suppress(OSError, ValueError):
        pid = int(Path(folder, "pid").read_text())
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
        else:
            for kill in (os.killpg, os.kill):  # it may not have its own group yet
                with suppress(OSError):
                    kill(pid, signal.SIGKILL)
        Path(folder, "pid").unlink()


def abandon(folder: str) -> NoReturn:
    """End the run in `folder` and this process, because its caller has gone."""
    end_kernel(folder)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


class Runner:
    """Keeps a server for each job that runs at once. Closing it ends them and their kernels."""

    def __init__(self) -> None:
        self.lock, self.closed = threading.Lock(), False
        self.servers: dict[Any, IO[bytes]] = {}  # each with a file for its standard error
        self.idle: list[Any] = []

    def execute(self, job: Job) -> Run:
        with self.lock:
            if self.closed:
                raise InterruptedError("the runner is closed")
            self.idle = [server for server in self.idle if server.poll() is None]
            server = self.idle.pop() if self.idle else self._start()
        too_long = os.name == "posix" and len(tempfile.gettempdirb()) > LONGEST_TEMPORARY_PATH
        parent = "/tmp" if too_long else None
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
            request = pickle.dumps((job, folder))
            try:
                server.stdin.write(request)
                server.stdin.flush()
                run: Run = pickle.load(server.stdout)
            except EOFError, OSError, ValueError, pickle.UnpicklingError:
                end_kernel(folder)
                return failed(job, *self._stop(server))
        with self.lock:
            self.idle.append(server)
        return run

    def _start(self) -> Any:
        log = tempfile.TemporaryFile()  # noqa: SIM115 - closed with its server
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "delaylib.runner.running.server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | ONE_THREAD,
            # Ctrl-C is for us; a server stops when its input closes.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.servers[server] = log
        return server

    def _stop(self, server: Any) -> tuple[str, str]:
        """End a server by closing its input. Returns why its job failed, and any traceback."""
        if (log := self.servers.pop(server, None)) is None:  # `close` has stopped it already
            return "it was interrupted", ""
        with log, server:
            with suppress(OSError):
                server.stdin.close()
            status = server.wait()
            log.seek(0)
            said = log.read().decode(errors="replace").strip() if status > 0 else ""
        return f"the process that ran it died{by_signal(status)}", said

    def close(self) -> None:
        with self.lock:
            self.closed = True
        for server in list(self.servers):
            self._stop(server)
