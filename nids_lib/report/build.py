"""From settings and flows to OUT/html, OUT/notebooks and OUT/results."""

import json
import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from nids_lib.cache import Entry, cache_folder
from nids_lib.errors import InputError
from nids_lib.fingerprint import SOURCES, fingerprint, package_versions
from nids_lib.paths import DOCS, REFERENCE, SITE
from nids_lib.report import publish
from nids_lib.report.notebooks import Executed, Script, execute, find_scripts
from nids_lib.report.pages import build_pages
from nids_lib.settings import Settings
from nids_lib.settings.listing import recorded
from nids_lib.studies.run import Run, open_run

RESULTS_FORMAT = 1
progress = partial(print, flush=True)


def _contents(paths: Iterable[Path]) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(paths) if path.is_file()}


def _record(run: Run) -> dict[str, Any]:
    years = {"source": run.source, "target": run.target}
    data = {
        side: {"name": name, "flows": len(flows), "digest": flows.digest}
        for name, (side, flows) in zip(run.names, years.items(), strict=True)
    }
    if run.corrected_flows:
        data["corrected"] = {"digests": [flows.digest for flows in run.corrected_flows]}
    return {
        "format": RESULTS_FORMAT,
        "simulated": run.simulated,
        "data": data,
        "settings": recorded(run.settings),
        "library": fingerprint(SOURCES),
        "versions": package_versions(),
    }


def _runnable(scripts: list[Script], run: Run) -> list[Script]:
    if run.target.family is not None:
        progress(f"Families in the audit: {', '.join(run.pair.families)}.")
        return scripts
    absent = ", ".join(script.name for script in scripts if not script.label_free)
    if absent:
        progress(f"The target has no labels to score against, so these are left out: {absent}.")
    if not (runnable := [script for script in scripts if script.label_free]):
        raise InputError("None of the chosen notebooks can run on a target without labels.")
    return runnable


def _executed(
    scripts: list[Script], parameters: dict[str, Any], inputs: str
) -> dict[str, Executed]:
    """Run the notebooks whose text or inputs changed, and take the others from the cache."""
    folder = cache_folder()
    entries = {s: Entry(folder, execute, s.text, inputs) for s in scripts} if folder else {}
    done = {script.name: entry.load() for script, entry in entries.items() if entry.exists()}
    # Backwards: the short first chapter fills the last gap, and the front page finds all cached.
    todo = [script for script in reversed(scripts) if script.name not in done]
    progress(f"Notebooks: {len(todo)} to run, {len(done)} unchanged.")
    for script, executed, seconds in execute(todo, parameters):
        done[script.name] = executed
        progress(f"  [{len(done):>2}/{len(scripts)}] {script.name} ({seconds:.0f} s)")
        if cache_folder():  # None if the library was edited meanwhile.
            entries[script].store(executed)
    return done


def _write_files(notebooks: dict[str, Executed], record: dict[str, Any], staging: Path) -> None:
    (staging / "notebooks").mkdir()
    (staging / "results").mkdir()
    (staging / "results" / "run.json").write_text(json.dumps(record, indent=1) + "\n")
    for name, executed in notebooks.items():
        (staging / "notebooks" / f"{name}.ipynb").write_text(executed.notebook, encoding="utf-8")
        for file, content in executed.results.items():
            (staging / "results" / file).write_bytes(content)


def build(
    settings: Settings,
    source: str | None,
    target: str | None,
    out: Path,
    wanted: Sequence[str] = (),
) -> None:
    started, out = time.monotonic(), out.expanduser()
    scripts = find_scripts(wanted)
    publish.check_destination(out)
    labels = Path(settings.labels).expanduser().read_bytes() if settings.labels else None
    progress("Reading the flows." if source else "No source and target given: simulating flows.")
    run = open_run(settings, source, target)
    scripts, record = _runnable(scripts, run), _record(run)

    # Every setting travels with the notebook, so a downloaded one needs no parameter file.
    parameters = {"source": source, "target": target, "overrides": settings.model_dump(mode="json")}
    inputs = fingerprint(record, parameters, labels, _contents(REFERENCE.glob("*")))
    site = [*DOCS.glob("*.md"), *SITE.glob("static/*"), SITE / "conf.py"]
    key = fingerprint(inputs, scripts, _contents(site))

    out.mkdir(parents=True, exist_ok=True)
    with publish.turn_to_write(out, progress):
        staging = publish.fresh_staging(out)
        if cache_folder() and publish.is_current(out, key):
            progress("Nothing changed.")
            staging.rmdir()
        else:
            notebooks = _executed(scripts, parameters, inputs)
            progress("Building the pages.")
            _write_files(notebooks, record, staging)
            build_pages(notebooks, settings, run.simulated, staging / "html")
            for note in publish.publish(staging, out, key):
                progress(note)
    progress(f"Done in {time.monotonic() - started:.0f} s: {out / 'html' / 'index.html'}")
