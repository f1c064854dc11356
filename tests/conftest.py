import gc
import os
import shutil
import tempfile

import nbval.kernel
from hypothesis import settings

from nids_lib.parallel import OBJECTS_PER_COLLECTION
from tests.forked_kernels import start_new_kernel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
gc.set_threshold(OBJECTS_PER_COLLECTION)
nbval.kernel.start_new_kernel = start_new_kernel


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        # Each test worker is one core's worth of work.
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):
            os.environ[name] = "1"
        return
    # The tests start from an empty cache, which their workers and kernels inherit.
    os.environ["NIDS_CACHE"] = cache = tempfile.mkdtemp(prefix="nids-test-")
    os.environ["NIDS_BUILD"] = str(
        config.rootpath / "tests/executed/results"
    )  # For the front page.
    os.environ["NIDS_QUIET"] = "1"
    for name in ("NIDS_RESULTS", "NIDS_LAB", "NIDS_CACHE_GB"):
        os.environ.pop(name, None)
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        # nbval cannot mask numbers inside a chart. The browser test works the charts instead.
        collector.skip_compare += ("application/vnd.vegalite.v5+json", "image/svg+xml")


def pytest_collection_modifyitems(items):
    """nbval meets an empty cache. Then one worker builds the report, while the rest test units."""

    def turn(item):
        folder = item.path.parent.name
        if item.path.name == "test_results.py":
            return 1
        return {"executed": 0, "unit": 2}.get(folder, 3)

    items.sort(key=turn)
