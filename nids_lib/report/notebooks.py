"""Find the notebooks, and run them through papermill."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import jupytext
import nbformat

from nids_lib.errors import InputError
from nids_lib.parallel import OBJECTS_PER_COLLECTION
from nids_lib.paths import NOTEBOOKS

MOST_AT_ONCE = 4  # Each holds its own copy of the flows.
_KERNEL_START = f"--IPKernelApp.exec_lines=__import__('gc').set_threshold({OBJECTS_PER_COLLECTION})"


@dataclass(frozen=True)
class Script:
    name: str
    text: str

    def notebook(self) -> nbformat.NotebookNode:
        notebook = jupytext.reads(self.text, fmt="py:percent")
        notebook.metadata = {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}
        }
        return notebook

    @property
    def label_free(self) -> bool:
        return bool(re.search(r'^# %%.*"label-free"', self.text, re.MULTILINE))


@dataclass(frozen=True)
class Executed:
    notebook: str  # As .ipynb text.
    results: dict[str, bytes]


def find_scripts(wanted: Sequence[str] = ()) -> list[Script]:
    """All percent scripts, or those named in full, by number, or without their number."""
    paths = {path.stem: path for path in sorted(NOTEBOOKS.glob("[0-9]*.py"))}
    chosen = set() if wanted else set(paths)
    for name in wanted:
        matches = {stem for stem in paths if Path(name).stem in (stem, *stem.split("_", 1))}
        if not matches:
            raise InputError(f"No notebook is named {name}. There are: {', '.join(paths)}.")
        chosen |= matches
    return [Script(stem, paths[stem].read_text(encoding="utf-8")) for stem in sorted(chosen)]


def _start(
    script: Script, parameters: Mapping[str, Any], folder: Path, cores: int
) -> subprocess.Popen:
    (folder / "results").mkdir(parents=True)
    nbformat.write(script.notebook(), folder / "in.ipynb")
    (folder / "parameters.json").write_text(json.dumps(parameters))
    environment = os.environ | {
        "NIDS_RESULTS": str(folder / "results"),
        "LOKY_MAX_CPU_COUNT": str(cores),
        "OMP_NUM_THREADS": str(cores),
        "OPENBLAS_NUM_THREADS": str(cores),
        "JUPYTER_PREFER_ENV_PATH": "1",  # This Python's kernel, not the user's usual one.
    }
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-m", "nids_lib.report.execute", str(folder), _KERNEL_START]
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


def _failure(script: Script, folder: Path) -> InputError:
    executed = folder / "out.ipynb"
    cells = nbformat.read(executed, 4).cells if executed.exists() else []
    code = [
        c for c in cells if c.cell_type == "code" and "injected-parameters" not in c.metadata.tags
    ]
    for number, cell in enumerate(code, 1):
        for error in (output for output in cell.outputs if output.output_type == "error"):
            place = f"{script.name}.py failed in code cell {number}"
            if error.ename == "InputError":
                return InputError(f"{place}: {error.evalue}")
            trace = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback))
            return InputError(f"{place}:\n\n{cell.source}\n\n{trace}")
    return InputError(f"{script.name}.py stopped:\n{(folder / 'log').read_text()[-2_000:]}")


def execute(
    scripts: Sequence[Script], parameters: Mapping[str, Any]
) -> Iterator[tuple[Script, Executed, float]]:
    """Each notebook with its seconds, as it finishes. The first failure stops the others."""
    cores = joblib.cpu_count()
    at_once = min(cores, MOST_AT_ONCE)
    waiting = list(scripts)
    running: dict[Script, tuple[subprocess.Popen, float]] = {}
    with tempfile.TemporaryDirectory(prefix="nids-", ignore_cleanup_errors=True) as scratch:
        try:
            while waiting or running:
                while waiting and len(running) < at_once:
                    # The last ones may use every core, since little is queued behind them.
                    share = cores if len(waiting) <= 2 * at_once else cores // at_once
                    script = waiting.pop(0)
                    process = _start(script, parameters, Path(scratch, script.name), share)
                    running[script] = process, time.monotonic()
                time.sleep(0.05)
                for script in [each for each in running if running[each][0].poll() is not None]:
                    (process, started), folder = running.pop(script), Path(scratch, script.name)
                    if process.returncode:
                        raise _failure(script, folder)
                    results = {f.name: f.read_bytes() for f in (folder / "results").iterdir()}
                    notebook = (folder / "out.ipynb").read_text(encoding="utf-8")
                    yield script, Executed(notebook, results), time.monotonic() - started
        finally:
            for process, _ in running.values():
                process.kill()  # Its kernel notices, and ends itself.
