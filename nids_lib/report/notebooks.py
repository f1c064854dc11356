"""Find the notebooks, and run them through papermill."""

import errno
import html
import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import joblib
import jupytext
import nbformat
from nbformat.v4 import new_markdown_cell

from nids_lib.cache import cache_folder
from nids_lib.errors import InputError
from nids_lib.paths import NOTEBOOKS, REFERENCE
from nids_lib.report import opened
from nids_lib.report.kernels import Kernel

MOST_AT_ONCE = 4  # Each holds its own copy of the flows.
FRONT_PAGE = "00_index"
SLOWEST = ("15", "13", "03", "09", "04", "10b", "06")  # They start first; the others fill the gaps.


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
    def number(self) -> str:
        return self.name.partition("_")[0]

    @property
    def label_free(self) -> bool:
        return bool(re.search(r'^# %%.*"label-free"', self.text, re.MULTILINE))


@dataclass(frozen=True)
class Executed:
    notebook: str  # As .ipynb text.
    results: dict[str, bytes]
    files_read: opened.Stamps
    stopped: str  # Why it did not run to its end, if it did not.


def find_scripts(wanted: Sequence[str] = ()) -> list[Script]:
    """All percent scripts, or those `wanted`: named in full, by number, or without their number."""
    paths = {path.stem: path for path in sorted(NOTEBOOKS.glob("[0-9]*.py"))}
    chosen = set() if wanted else set(paths)
    for name in wanted:
        matches = {stem for stem in paths if Path(name).stem in (stem, *stem.split("_", 1))}
        if not matches:
            raise InputError(f"No notebook is named {name}. There are: {', '.join(paths)}.")
        chosen |= matches
    return [Script(stem, paths[stem].read_text(encoding="utf-8")) for stem in sorted(chosen)]


def _kernel(folder: Path, build: Path, cores: int, lifeline: Connection) -> Kernel:
    environment = os.environ | {
        "NIDS_RESULTS": str(folder / "results"),
        "NIDS_BUILD": str(build),
        "NIDS_LAB": "{}",
        "NIDS_QUIET": "1",
        "LOKY_MAX_CPU_COUNT": str(cores),
    }
    # What these folders hold is part of the notebook's key already.
    ours = [folder, build, REFERENCE, Path(__file__).parents[1], cache_folder() or folder]
    return Kernel(folder, environment, [str(path) for path in ours], lifeline)


def _killed(script: Script) -> InputError:
    return InputError(
        f"{script.name}.py was killed, most likely for lack of memory. Lower the caps, or set "
        "LOKY_MAX_CPU_COUNT=1 to run one notebook at a time. Finished work is cached."
    )


def _as_far_as_it_ran(script: Script, folder: Path) -> tuple[str, str]:
    """A notebook that stopped for lack of rows or features, ending in the reason; and the reason.

    Any other failure is raised, with the cell's number.
    """
    notebook = nbformat.read(folder / "out.ipynb", 4)
    cells = [c for c in notebook.cells if "papermill-error-cell-tag" not in c.metadata.tags]
    code = [c for c in cells if c.cell_type == "code"]
    code = [c for c in code if "injected-parameters" not in c.metadata.tags]
    for number, cell in enumerate(code, 1):
        for error in (output for output in cell.outputs if output.output_type == "error"):
            place = f"{script.name}.py failed in code cell {number}"
            if error.ename == "Unavailable":
                note = f"<p><b>This chapter stops here.</b> {html.escape(error.evalue)}</p>"
                notebook.cells = cells[: cells.index(cell)]
                notebook.cells.append(new_markdown_cell(note, metadata={"tags": ["stopped"]}))
                return nbformat.writes(notebook), error.evalue
            if error.ename == "InputError":
                raise InputError(f"{place}: {error.evalue}")
            if error.ename in ("MemoryError", "TerminatedWorkerError"):
                raise _killed(script)
            if error.evalue.startswith(f"[Errno {errno.ENOSPC}]"):
                raise OSError(errno.ENOSPC, error.evalue)
            trace = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback))
            raise InputError(f"{place}:\n\n{cell.source}\n\n{trace}")
    raise InputError(f"{script.name}.py failed in the cell of parameters that the build adds.")


def _run(script: Script, parameters: Mapping[str, Any], kernel: Kernel) -> tuple[Executed, float]:
    # Slow to import, and an unchanged report needs none.
    from nbclient.exceptions import DeadKernelError
    from papermill import PapermillExecutionError

    from nids_lib.report.execute import run_notebook

    folder, started = kernel.folder, time.monotonic()
    (folder / "results").mkdir(parents=True)
    nbformat.write(script.notebook(), folder / "in.ipynb")
    try:
        run_notebook(kernel, parameters)
        notebook, stopped = (folder / "out.ipynb").read_text(encoding="utf-8"), ""
    except PapermillExecutionError:
        notebook, stopped = _as_far_as_it_ran(script, folder)
    except DeadKernelError:
        raise _killed(script) from None
    except RuntimeError as error:
        log = (folder / "log").read_text()[-2_000:]
        raise InputError(f"{script.name}.py stopped: {error}\n{log}") from None
    results = {file.name: file.read_bytes() for file in sorted((folder / "results").iterdir())}
    files_read = opened.named_in(script.text) | opened.read_log(folder / "opened")
    return Executed(notebook, results, files_read, stopped), time.monotonic() - started


def _turn(script: Script) -> int:
    return SLOWEST.index(script.number) if script.number in SLOWEST else len(SLOWEST)


def execute(
    scripts: Sequence[Script], parameters: Mapping[str, Any], build: Path
) -> Iterator[tuple[Script, Executed, float]]:
    """Each notebook with its seconds, as it finishes. The first failure stops the others.

    `build` is the folder of results that the front page reads.
    """
    cores = joblib.cpu_count()
    at_once = max(min(cores, MOST_AT_ONCE, len(scripts)), 1)
    lifeline, held = multiprocessing.Pipe(duplex=False)
    threads = ThreadPoolExecutor(at_once)
    with tempfile.TemporaryDirectory(prefix="nids-", ignore_cleanup_errors=True) as scratch:
        try:
            running = {}
            for script in sorted(scripts, key=_turn):
                kernel = _kernel(Path(scratch, script.name), build, cores // at_once, lifeline)
                running[threads.submit(_run, script, parameters, kernel)] = script
            for finished in as_completed(running):
                yield running[finished], *finished.result()
        finally:
            held.close()  # This ends every kernel.
            threads.shutdown(cancel_futures=True)
