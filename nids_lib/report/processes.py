"""Start a notebook's process, without making it import the large packages again."""

import multiprocessing
import sys
from multiprocessing.process import BaseProcess
from typing import Any

from nids_lib import packages

# These take longer to import than most chapters take to run. Where forking is safe, one process
# imports them, and every kernel starts as a fresh copy of it.
SHARED_IMPORTS = [
    "altair", "ipykernel.kernelapp", "matplotlib.backends.backend_svg", "pandas", "papermill",
    "pyarrow.parquet", "pydantic", "seaborn", "sklearn.ensemble", "torch", "torch._dynamo", "yaml",
]  # fmt: skip
CAN_FORK = sys.platform == "linux"
KERNEL_DIED = 3  # An exit code.


def launcher() -> Any:
    """A multiprocessing context whose processes start with the shared imports, if they can."""
    context: Any = multiprocessing.get_context("forkserver" if CAN_FORK else "spawn")
    context.set_forkserver_preload(SHARED_IMPORTS)
    return context


def start(*arguments: Any) -> BaseProcess:
    """A process that has begun `execute.run_notebook(*arguments)`."""
    process: BaseProcess = launcher().Process(target=_run, args=(packages.OWNERS, *arguments))
    process.start()
    return process


def _run(owners: dict[str, list[str]], *arguments: Any) -> None:
    from nids_lib.report.execute import run_notebook  # Slow to import, and the builder needs none.

    packages.OWNERS.update(owners)
    run_notebook(*arguments)
