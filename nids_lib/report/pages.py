"""Executed notebooks to HTML, with Sphinx."""

import html
import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from nbformat.v4 import new_markdown_cell

from nids_lib.cache import cached
from nids_lib.errors import InputError
from nids_lib.paths import DOCS, SITE
from nids_lib.report.downloads import offer, shareable
from nids_lib.report.notebooks import FRONT_PAGE, Executed
from nids_lib.settings import Settings
from nids_lib.settings.listing import changed_settings, settings_rows
from nids_lib.studies.run import Run

# Each part of the story, by the number of its first notebook.
PARTS = {
    "01": "The collapse",
    "04": "The failed repairs",
    "08": "The false comfort",
    "10": "The cause",
    "12": "What works",
    "15": "Other networks",
}
LEGIBLE_PIXELS = 9
SIMULATED = "This report was built on <b>simulated flows</b>. Results on real flows say so."


def _figure(svg: str, alt: str, link: str) -> str:
    """It shrinks with the page only while its smallest text can be read. Then it scrolls."""
    points = float(re.findall(r'width="([\d.]+)pt"', svg)[0])
    sizes = re.findall(r"font(?:-size)?:[^;\"]*?([\d.]+)px", svg)
    least = math.ceil(points * LEGIBLE_PIXELS / min(map(float, sizes), default=10))
    style = f"width: {points * 4 / 3:.0f}px; min-width: {least}px"
    image = f'<img src="{link}" alt="{html.escape(alt)}" style="{style}">'
    return f'<div class="wide"><a class="figure" href="{link}">{image}</a></div>'


def _output_as_html(output: nbformat.NotebookNode, name: str, assets: Path) -> None:
    """myst-nb drops an image's alt text and knows no Vega-Lite, so both become plain HTML."""
    data = output.get("data", {})
    charts = [spec for mime, spec in data.items() if mime.startswith("application/vnd.vegalite")]
    if svg := data.get("image/svg+xml"):
        (assets / "figures" / f"{name}.svg").write_text(svg, encoding="utf-8")
        alt = output.metadata.get("image/svg+xml", {}).get("alt", "Figure")
        output.data = {"text/html": _figure(svg, alt, html.escape(f"figures/{name}.svg"))}
    elif charts:
        spec = html.escape(json.dumps(charts[0], separators=(",", ":")), quote=False)
        output.data = {"text/html": f'<div class="chart"><pre hidden>{spec}</pre></div>'}


def _relinked(text: str, built: Collection[str]) -> str:
    """Links that work between the files of the project, made to work between the pages."""

    def to_page(link: re.Match[str]) -> str:
        return f'<a href="{link[1]}.html{link[2]}">' if link[1] in built else "<a>"

    text = re.sub(r'<a href="(\w+)\.ipynb(#[\w-]+)">', to_page, text)
    text = re.sub(r"\]\(\.\./notebooks/(\w+)\.py\)", r"](\1.ipynb)", text)
    return text.replace("](../docs/", "](").replace(f"]({FRONT_PAGE}.ipynb)", "](index.ipynb)")


def _page(
    name: str, notebooks: Mapping[str, Executed], parameters: Mapping[str, Any], assets: Path
) -> nbformat.NotebookNode:
    notebook = shareable(notebooks[name].notebook, parameters)
    downloads = offer(name, notebook, notebooks[name].results, assets / "downloads")
    notebook.cells = [cell for cell in notebook.cells if "parameters" not in cell.metadata.tags]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _relinked(cell.source, notebooks)
        if "imports" in cell.metadata.tags:
            cell.metadata.mystnb = {"code_prompt_show": "Show the imports"}
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    for number, output in enumerate(outputs):
        for kind in {"text/html", "text/markdown"} & set(output.get("data", {})):
            output.data[kind] = _relinked(output.data[kind], notebooks)
        _output_as_html(output, f"{name}-{number}", assets)
    notebook.cells.append(new_markdown_cell(downloads))
    return notebook


def _contents(pages: list[str], docs: list[str]) -> str:
    def part(page: str) -> str:
        return PARTS[max((first for first in PARTS if first <= page), default="01")]

    groups = [(caption, list(names)) for caption, names in groupby(pages, part)]
    return "\n".join(
        "\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", *names, "```"])
        for caption, names in [*groups, ("Look-up", [*docs, "settings"])]
    )


def _settings_page(settings: Settings) -> str:
    rows = pd.DataFrame(settings_rows(settings), columns=["setting", "in this run", "meaning"])
    with pd.option_context("display.max_colwidth", None):
        markup = rows.to_html(index=False, border=0, classes="table")
    return f'# Settings\n\nA dot means nesting in YAML.\n\n<div class="wide">{markup}</div>\n'


@cached
def _vega_script() -> str:
    import vl_convert

    vega = vl_convert.javascript_bundle(vl_version="5.21")  # type: ignore[call-arg]
    return f"(function(){{{vega}\n}})();"  # Its global `_` would collide with Sphinx's.


def build_pages(notebooks: Mapping[str, Executed], run: Run, destination: Path) -> None:
    source_name, target_name = (None, None) if run.simulated else run.names
    changed = changed_settings(run.settings, run.simulated)
    parameters = {"source": source_name, "target": target_name, "overrides": changed}
    with tempfile.TemporaryDirectory(prefix="nids-") as scratch:
        source, assets = Path(scratch, "source"), Path(scratch, "source", "extra")
        for folder in ("figures", "downloads/real"):
            (assets / folder).mkdir(parents=True)
        shutil.copytree(SITE / "static", source / "static")
        for script in SITE.glob("*.py"):
            shutil.copy(script, source)
        docs = [page.stem for page in sorted(DOCS.glob("*.md"))]
        for name in docs:
            text = (DOCS / f"{name}.md").read_text(encoding="utf-8")
            (source / f"{name}.md").write_text(_relinked(text, notebooks), encoding="utf-8")
        (source / "settings.md").write_text(_settings_page(run.settings), encoding="utf-8")

        pages = {name: _page(name, notebooks, parameters, assets) for name in notebooks}
        links = "".join(f"\n- {{doc}}`{name}`" for name in pages)
        stand_in = [
            new_markdown_cell(f"# nids-audit\n\nThis build ran chosen notebooks only:\n{links}")
        ]
        index = pages.pop(FRONT_PAGE, None) or nbformat.v4.new_notebook(cells=stand_in)
        index.cells.append(new_markdown_cell(_contents(list(pages), docs)))
        for name, page in {**pages, "index": index}.items():
            nbformat.write(page, source / f"{name}.ipynb")

        options = ["-q", "-d", str(Path(scratch, "doctrees"))]
        if run.simulated:
            options += ["-D", f"html_theme_options.announcement={SIMULATED}"]
        output = Path(scratch, "html")  # myst-nb writes a second folder beside this one.
        command = [sys.executable, "-m", "sphinx", *options, str(source), str(output)]
        sphinx = subprocess.Popen(command)
        try:
            vega = _vega_script()  # Meanwhile.
            if sphinx.wait():
                raise InputError("Sphinx could not build the pages; its message is above.")
        finally:
            sphinx.kill()
        (output / "_static" / "vega.js").write_text(vega, encoding="utf-8")
        shutil.move(output, destination)
