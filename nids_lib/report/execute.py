"""One notebook through papermill, in a process and a kernel of its own."""

import gc
import multiprocessing
import multiprocessing.connection
import os
import sys
import threading
from collections.abc import Mapping
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import matplotlib
import papermill
from ipykernel.kernelapp import IPKernelApp
from jupyter_client import AsyncKernelManager
from threadpoolctl import threadpool_limits

from nids_lib.parallel import OBJECTS_PER_COLLECTION
from nids_lib.paths import NOTEBOOKS
from nids_lib.report import opened
from nids_lib.report.processes import CAN_FORK, KERNEL_DIED


class _StartedKernel(AsyncKernelManager):
    """Tells papermill of a kernel that is running already."""

    has_kernel = True


def _end_if_it_dies(kernel: BaseProcess, finished: threading.Event) -> None:
    """papermill would wait for ever on a kernel that it did not start."""
    multiprocessing.connection.wait([kernel.sentinel])
    if not finished.is_set():
        os._exit(KERNEL_DIED)


def run_notebook(
    folder: Path, parameters: Mapping[str, Any], environment: Mapping[str, str], ours: list[str]
) -> None:
    """Run `folder`/in.ipynb into out.ipynb. Files in the folders `ours` go unwatched."""
    os.environ.clear()
    os.environ.update(environment)
    with (folder / "log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    manager = _StartedKernel(connection_file=str(folder / "kernel.json"))
    manager.write_connection_file()
    context: Any = multiprocessing.get_context("fork" if CAN_FORK else "spawn")
    kernel = context.Process(target=be_the_kernel, args=(folder, ours))
    kernel.start()
    finished = threading.Event()
    threading.Thread(target=_end_if_it_dies, args=(kernel, finished), daemon=True).start()
    try:
        papermill.execute_notebook(
            folder / "in.ipynb",
            folder / "out.ipynb",
            parameters,
            progress_bar=False,
            request_save_on_cell_execute=False,
            km=manager,
        )
    finally:
        finished.set()
        manager.blocking_client().shutdown()
        kernel.join(5)
        kernel.kill()


def be_the_kernel(folder: Path, ours: list[str]) -> None:
    """Serve the connection in `folder`/kernel.json, until told to stop."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    gc.freeze()  # The shared imports stay, so the collector need not visit them.
    threadpool_limits(int(os.environ["LOKY_MAX_CPU_COUNT"]))
    matplotlib.rcParams["backend"] = "module://matplotlib_inline.backend_inline"
    sys.path.append(str(NOTEBOOKS))  # As in JupyterLab.
    # With its parent's number, the kernel ends itself if that is killed.
    app = IPKernelApp.instance(parent_handle=os.getppid())
    app.initialize(["-f", str(folder / "kernel.json"), "--HistoryManager.hist_file=:memory:"])
    opened.watch(str(folder / "opened"), *ours)
    app.start()
