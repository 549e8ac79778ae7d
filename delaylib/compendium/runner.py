"""Execute one notebook with papermill."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError

# Notebooks run side by side, so each gets one thread.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Run(NamedTuple):
    """An executed notebook, and why it failed if it did."""

    notebook: Any
    error: str | None


def read(path: Path) -> Any:
    """The notebook at `path`."""
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} is not a notebook: {error}") from None


def fingerprint(notebook: Any) -> str:
    """A digest of the cells' text, whatever their outputs."""
    return hashlib.sha256(json.dumps([cell.source for cell in notebook.cells]).encode()).hexdigest()


def execute(notebook: Any, parameters: Mapping[str, Any]) -> Run:
    """Run a notebook on a new kernel of this very environment."""
    with tempfile.TemporaryDirectory() as folder:
        # With no kernel directories, "python3" can only mean sys.executable.
        manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        if os.name == "posix":  # parallel kernels race for TCP ports
            manager.transport, manager.ip = "ipc", f"{folder}/kernel"
        run_sync(manager.start_kernel)(env=os.environ | ONE_THREAD)
        saved, failure = Path(folder, "executed.ipynb"), None
        try:
            papermill.execute_notebook(
                notebook,
                saved,
                dict(parameters),
                kernel_name="python3",
                request_save_on_cell_execute=False,
                progress_bar=False,
                km=manager,
                coalesce_streams=True,
            )
        except papermill.PapermillExecutionError as error:
            place = (
                error.cell_index + 1 - bool(parameters)
            )  # papermill counts the cell that it adds
            failure = f"cell {max(place, 1)}: {error.ename}: {error.evalue}"
        except DeadKernelError:
            return Run(notebook, "its kernel died")
        finally:
            run_sync(manager.shutdown_kernel)(now=True)
        return Run(read(saved), failure)
