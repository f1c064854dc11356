"""The real command, killed in mid-run, and then run twice at once on what the kill left."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

COMMAND = [sys.executable, "-m", "nids_lib.report", "--params", "test", "--notebook", "05"]


@pytest.fixture
def start(tmp_path):
    environment = os.environ | {"NIDS_CACHE": str(tmp_path / "cache")}
    command = [*COMMAND, "--out", tmp_path / "out"]
    return lambda: subprocess.Popen(command, env=environment, start_new_session=True)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_build_leaves_nothing_that_harms_the_next_two(start, tmp_path, report):
    cache = tmp_path / "cache"
    first = start()
    wait_until(lambda: any(cache.glob("_fit/*.lock")))
    for process in [psutil.Process(first.pid), *psutil.Process(first.pid).children(True)]:
        process.kill()
    assert first.wait() == -signal.SIGKILL

    second = start()
    wait_until(lambda: any(cache.glob("_measure/*.lock")))
    helpers = psutil.Process(second.pid).children(recursive=True)
    second.terminate()
    assert second.wait() == 130
    wait_until(lambda: all(map(is_gone, helpers)))

    assert [process.wait() for process in [start(), start()]] == [0, 0]
    tables = list((tmp_path / "out/results").glob("*.csv"))
    assert tables
    for table in tables:
        assert table.read_bytes() == (report / "results" / table.name).read_bytes()
