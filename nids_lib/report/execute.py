"""One notebook through papermill, in a kernel of its own."""

import logging
from collections.abc import Mapping
from typing import Any

import papermill
from jupyter_client import AsyncKernelManager

from nids_lib.report.kernels import Forking, Kernel

logging.getLogger("papermill").disabled = True  # The build words its own messages.


def run_notebook(kernel: Kernel, parameters: Mapping[str, Any]) -> None:
    """Run in.ipynb into out.ipynb, both in the `kernel`'s folder."""

    class Manager(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self.provisioner = Forking(self, kernel)

    papermill.execute_notebook(
        kernel.folder / "in.ipynb",
        kernel.folder / "out.ipynb",
        parameters,
        progress_bar=False,
        request_save_on_cell_execute=False,
        kernel_manager_class=Manager,
    )
