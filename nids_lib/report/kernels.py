"""Jupyter kernels that start with the large packages imported already."""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from jupyter_client.provisioning import LocalProvisioner

from nids_lib import packages
from nids_lib.paths import NOTEBOOKS
from nids_lib.report import opened

# These take longer to import than most chapters take to run. Where forking is safe, one process
# imports them, and every kernel starts as a fresh copy of it.
SHARED_IMPORTS = [
    "altair", "ipykernel.kernelapp", "matplotlib.backends.backend_svg", "pandas", "pyarrow.parquet",
    "pydantic", "seaborn", "sklearn.ensemble", "torch", "torch._dynamo", "yaml",
]  # fmt: skip
START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"


def begin_imports() -> None:
    """Start the process that makes the shared imports, unless it runs. This does not wait."""
    if START_METHOD == "forkserver":
        from multiprocessing import forkserver  # Windows has none.

        forkserver.set_forkserver_preload(SHARED_IMPORTS)
        forkserver.ensure_running()


@dataclass(frozen=True)
class Kernel:
    """What to start."""

    folder: Path  # For its `log`, and the list of the files that it `opened`.
    environment: Mapping[str, str]
    unwatched: list[str]  # Folders whose files stay off that list.
    lifeline: Connection  # It ends when the other end of this pipe is closed, or its holder dies.


class Forking(LocalProvisioner):
    """Starts a `kernel` for its `manager`."""

    def __init__(self, manager: Any, kernel: Kernel) -> None:
        super().__init__(parent=manager, kernel_spec=manager.kernel_spec)
        manager.connection_file = str(kernel.folder / "kernel.json")
        manager.kernel_spec.interrupt_mode = "message"  # Signals differ between systems.
        self._kernel = kernel

    async def launch_kernel(self, cmd: list[str], **_: Any) -> Any:
        begin_imports()
        context: Any = multiprocessing.get_context(START_METHOD)
        process = context.Process(target=_serve, args=(self._kernel, packages.OWNERS))
        process.start()
        self.process = _as_popen(process)
        return self.connection_info


def _as_popen(process: Any) -> Any:
    """What a provisioner uses of a `subprocess.Popen`."""
    return SimpleNamespace(
        poll=lambda: process.exitcode,
        wait=process.join,
        kill=process.kill,
        terminate=process.terminate,
        send_signal=partial(os.kill, process.pid),
        **dict.fromkeys(["stdin", "stdout", "stderr"]),
    )


def _end_with(lifeline: Connection) -> None:
    wait([lifeline])
    os._exit(1)


def _serve(kernel: Kernel, owners: dict[str, list[str]]) -> None:
    folder = kernel.folder
    gc.freeze()  # The shared imports stay, so the collector need not visit them.
    os.environ.clear()
    os.environ.update(kernel.environment)
    packages.OWNERS.update(owners)
    with (folder / "log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    threading.Thread(target=_end_with, args=[kernel.lifeline], daemon=True).start()

    # Slow to import, and the builder needs none of them.
    import matplotlib
    from ipykernel.kernelapp import IPKernelApp
    from threadpoolctl import threadpool_limits

    from nids_lib.parallel import OBJECTS_PER_COLLECTION

    gc.set_threshold(OBJECTS_PER_COLLECTION)
    threadpool_limits(int(os.environ["LOKY_MAX_CPU_COUNT"]))
    matplotlib.rcParams["backend"] = "module://matplotlib_inline.backend_inline"
    sys.path.append(str(NOTEBOOKS))  # As in JupyterLab.
    app = IPKernelApp.instance()
    app.initialize(["-f", str(folder / "kernel.json"), "--HistoryManager.hist_file=:memory:"])
    opened.watch(str(folder / "opened"), *kernel.unwatched)
    app.start()
