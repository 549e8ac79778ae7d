"""Hand notebooks to warm servers (`server.py`), from any number of threads."""

import glob
import hashlib
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

import nbformat

# Notebooks run side by side, so each gets one thread.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
START_SECONDS = 120  # for a kernel to start
ABSENT = "absent"


class Job(NamedTuple):
    notebook: str  # as JSON
    parameters: dict[str, Any]
    timeout: float = 3600.0  # seconds, for the whole notebook
    table_only: bool = False  # draw no figures, and return the notebook only if it fails
    pdf: bool = False  # each figure comes as vectors too
    directory: str | None = None  # the notebook's own folder, where its kernel starts


class Run(NamedTuple):
    notebook: str | None  # as executed
    cause: str | None  # of its failure
    numbers: dict[str, float]  # from `report.numbers`
    read: dict[str, str] = {}  # noqa: RUF012 - the user's files that it read, and their fingerprints


def read(path: Path) -> Any:
    """The notebook at `path`."""
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} is not a notebook: {error}") from None


def digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()


def fingerprint(path: str | Path) -> str:
    """Of a file's bytes, a folder's names, or a glob pattern's matches; "absent" if it has none."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        names = os.listdir(path) if os.path.isdir(path) else glob.glob(str(path), recursive=True)
    except OSError:
        return "unreadable"
    names = [name for name in names if "__pycache__" not in name and name != ".ipynb_checkpoints"]
    return digest(sorted(names)) if names or os.path.isdir(path) else ABSENT


def versions() -> dict[str, str]:
    """Of what the numbers and figures depend on."""
    names = ("delaylib", "numpy", "scipy", "numba", "pandas", "matplotlib", "papermill")
    return {"python": sys.version.split()[0]} | {name: version(name) for name in names}


def by_signal(status: int | None) -> str:
    """What an exit status adds to the news that a process died."""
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
    """Nobody waits for the run in `folder` any more: end it, and this process."""
    end_kernel(folder)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


class Runner:
    """Keeps a server for each job that runs at once. Closing it ends them and their kernels."""

    def __init__(self) -> None:
        self.lock, self.closed = threading.Lock(), False
        self.servers: dict[Any, IO[bytes]] = {}  # each with its standard error
        self.idle: list[Any] = []

    def execute(self, job: Job) -> Run:
        with self.lock:
            if self.closed:
                raise InterruptedError("the runner is closed")
            self.idle = [server for server in self.idle if server.poll() is None]
            server = self.idle.pop() if self.idle else self._start()
        # The path of a socket is limited to about 100 bytes.
        short = "/tmp" if os.name == "posix" and len(tempfile.gettempdirb()) > 70 else None
        with tempfile.TemporaryDirectory(dir=short, ignore_cleanup_errors=True) as folder:
            request = pickle.dumps((job, folder))
            try:
                server.stdin.write(request)
                server.stdin.flush()
                run: Run = pickle.load(server.stdout)
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                end_kernel(folder)
                return Run(job.notebook, self._last_words(server), {})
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

    def _last_words(self, server: Any) -> str:
        with self.lock:
            log = self.servers.pop(server, None)
        if log is None:
            return "it was interrupted"
        with log:
            with suppress(OSError):
                server.stdin.close()
            server.stdout.close()
            status = server.wait()
            log.seek(0)
            said = log.read().decode(errors="replace").strip()
        if status > 0 and said:
            return f"the process that ran it failed: {said.splitlines()[-1]}\n{said[-4000:]}"
        return f"the process that ran it died{by_signal(status)}"

    def close(self) -> None:
        with self.lock:
            self.closed, servers, self.servers = True, self.servers, {}
        for server in servers:
            with suppress(OSError):
                server.stdin.close()
        for server, log in servers.items():
            server.wait()
            server.stdout.close()
            log.close()
