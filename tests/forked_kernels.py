"""nbval's kernels start as a build's do, so that none imports the large packages again."""

import os
import signal
import tempfile
from pathlib import Path
from types import SimpleNamespace

import joblib
from jupyter_client import KernelManager

from nids_lib.report.processes import launcher


def serve(folder, environment):
    from nids_lib.report.execute import be_the_kernel

    os.environ.update(environment)
    os.chdir(folder)
    be_the_kernel(folder, [])


def start_new_kernel(startup_timeout, **_):
    """What nbval expects: a manager and a client."""
    folder = Path(tempfile.mkdtemp(dir=os.environ["NIDS_CACHE"]))
    connection = KernelManager(connection_file=str(folder / "kernel.json"))
    connection.write_connection_file()
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": str(joblib.cpu_count())}
    kernel = launcher().Process(target=serve, args=(folder, environment))
    kernel.start()
    client = connection.blocking_client()
    client.start_channels(hb=False)
    client.parent = None  # It would ask its manager, which did not start the kernel, if it lives.
    client.wait_for_ready(startup_timeout)
    manager = SimpleNamespace(
        is_alive=kernel.is_alive,
        interrupt_kernel=lambda: os.kill(kernel.pid, signal.SIGINT),
        shutdown_kernel=lambda now: kernel.kill(),
        kernel_spec=connection.kernel_spec,
    )
    return manager, client
