"""`make lab`, driven in a browser: open a chapter, run it, edit a method and save."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from nids_lib.paths import ROOT

NOTEBOOK = "08_monitoring"
EDIT = " - (__import__('time').sleep(0.05) or 5)"  # Slow enough for a progress bar.


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture
def lab(tmp_path, report):
    """A running JupyterLab in a copy of the project: its address, and the percent script."""
    project = tmp_path / "a project"
    for folder in ("nids_lib", "params", "docs", "report/reference"):
        shutil.copytree(ROOT / folder, project / folder)
    (project / "notebooks").mkdir()
    for file in ("Makefile", "notebooks/jupytext.toml", f"notebooks/{NOTEBOOK}.py"):
        shutil.copy(ROOT / file, project / file)
    script = project / "notebooks" / f"{NOTEBOOK}.py"
    script.write_text(script.read_text() + "\n# %% My note\nrun.settings.alarm.queue_rows\n")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (tmp_path / "jupyter_server_config.py").write_text(
        f"c.ServerApp.update(ip='127.0.0.1', port={port}, allow_root=True)\n"
        "c.LabApp.update(open_browser=False, news_url=None, extension_manager='readonly',\n"
        "    check_for_updates_class='jupyterlab.NeverCheckForUpdate')"
    )
    folders = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"], str(tmp_path))
    server = subprocess.Popen(
        [
            "make",
            "lab",
            f"PY='{sys.executable}'",
            "FOR_USE=",
            "PARAMS=test",
            "SET=alarm.queue_rows=1234",
        ],
        cwd=project,
        env=os.environ | folders | {"JUPYTER_TOKEN": "test", "NIDS_QUIET": ""},
        start_new_session=True,
    )

    def listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listening)
        yield f"http://127.0.0.1:{port}", script
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def run_all_cells(page):
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_role("menu").get_by_text("Run All Cells", exact=True).click()


def atc_row(page, caption):
    """ATC's row in the table of each monitor's errors."""
    tables = page.locator("table", has_text="mean absolute error")
    return tables.filter(has_text=caption).locator("tr", has_text="ATC")


def test_an_edit_to_atc_changes_the_main_table_and_lands_in_the_script(browser, lab):
    address, script = lab
    original = script.read_text()
    page = browser.new_page(viewport={"width": 1200, "height": 30_000})  # All cells in view.
    page.set_default_timeout(180_000)
    page.goto(f"{address}/lab/tree/notebooks/{NOTEBOOK}.ipynb?token=test")
    page.get_by_text("| Idle").wait_for()
    run_all_cells(page)
    page.locator(".jp-OutputArea").get_by_text("1234", exact=True).wait_for()  # make's option.
    page.locator(".vega-embed input[type=range]").wait_for()
    before = {name: atc_row(page, name).text_content() for name in ("simulated", "stored")}

    page.locator(".jp-CodeCell .cm-content", has_text="def atc(").click()
    page.keyboard.press("ControlOrMeta+End")
    page.keyboard.insert_text(EDIT)
    run_all_cells(page)
    page.get_by_text("Computing:").first.wait_for()
    expect(atc_row(page, "simulated")).to_contain_text(re.compile(r"-[45]\.\d\d"), timeout=180_000)
    assert not re.search(r"-[45]\.", before["simulated"])
    assert atc_row(page, "stored").text_content() == before["stored"]

    page.keyboard.press("ControlOrMeta+s")
    wait_until(lambda: EDIT in script.read_text())
    saved = script.read_text().replace(EDIT, "")
    assert saved.partition("# %%")[2] == original.partition("# %%")[2]

    page.locator(".jp-MarkdownOutput").get_by_role("link", name="Extending").click()
    page.locator(".lm-TabBar-tabLabel", has_text="extending.md").first.wait_for()
