"""nbval's kernels start as a build's do, so that none imports the large packages again."""

import multiprocessing
import os
import tempfile
from pathlib import Path

import joblib
from jupyter_client import KernelManager

from nids_lib.report.kernels import Forking, Kernel

LIFELINE, _HELD_OPEN = multiprocessing.Pipe(duplex=False)


def start_new_kernel(startup_timeout, **_):
    folder = Path(tempfile.mkdtemp(dir=os.environ["NIDS_CACHE"]))
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": str(joblib.cpu_count())}
    manager = KernelManager()
    manager.provisioner = Forking(manager, Kernel(folder, environment, [], LIFELINE))
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(startup_timeout)
    return manager, client
