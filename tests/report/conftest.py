import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from nids_lib.report.__main__ import main

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def report():
    """The whole report under params/test.yaml. Test workers share one build."""
    out = Path(os.environ["NIDS_CACHE"], "report")
    assert main(["--params", "test", "--out", str(out)]) == 0
    return out


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("No Chromium on PATH. Install it, or set CHROMIUM to its path.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
