"""Every page, opened from file:// in a real browser at the width of a phone."""

import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import nbformat
import pytest

from nids_lib.data.simulator import simulated_flows
from nids_lib.paths import DOCS, ROOT
from nids_lib.report.__main__ import main
from nids_lib.report.notebooks import find_scripts
from nids_lib.settings import load_settings

CHAPTERS = [script.name for script in find_scripts()][1:]
PAGES = ["index", *CHAPTERS, "settings", *sorted(page.stem for page in DOCS.glob("*.md"))]
MOVE = """control => {
    if (control.options) control.selectedIndex = (control.selectedIndex + 1) % control.length;
    else control.value = control.value === control.max ? control.min : control.max;
    for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind, {bubbles: true}));
}"""
PROSE = """() => {
    const article = document.querySelector("article").cloneNode(true);
    article.querySelectorAll("pre, code, mjx-container").forEach(node => node.remove());
    return article.textContent;
}"""


CUT_OFF = """() => [...document.querySelectorAll("article *")].filter(box =>
    !box.closest("mjx-assistive-mml")  // For screen readers only.
    && box.clientWidth > 1 && box.scrollWidth > box.clientWidth + 1
    && getComputedStyle(box).overflowX !== "visible"
    && !box.previousElementSibling?.matches(".scroll-hint:not([hidden])")
).map(box => box.outerHTML.slice(0, 80))"""
SMALLEST_TEXT = """svg => Math.min(...[...svg.querySelectorAll("text")].map(text => {
    const scale = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(scale.a, scale.b);
}))"""
DRAW_AT_ITS_SIZE = """(image, text) => {
    const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
    svg.setAttribute("width", image.width);
    svg.removeAttribute("height");
    image.replaceWith(svg);
}"""


@pytest.fixture
def opened(browser, report, name):
    """The page, once its formulas and charts are drawn. Any complaint fails the test."""
    page, complaints = browser.new_page(viewport={"width": 390, "height": 800}), []

    def local_only(route):
        complaints.append(f"outside request: {route.request.url}")
        route.abort()

    page.route(re.compile("^(?!file:|data:|blob:)"), local_only)
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("requestfailed", lambda request: complaints.append(f"failed: {request.url}"))
    page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    page.goto((report / "html" / f"{name}.html").as_uri())
    page.wait_for_function(
        "!document.querySelector('.math:not(:has(mjx-container)), .chart:not(:has(svg))')"
    )
    yield page
    page.close()
    assert complaints == []


def work_the_controls(page):
    for chart in page.query_selector_all(".chart"):
        for control in chart.query_selector_all("select, input[type=range]"):
            before, value = chart.query_selector("svg").inner_html(), control.input_value()
            control.evaluate(MOVE)
            page.wait_for_function(
                "([chart, before]) => chart.querySelector('svg').innerHTML !== before",
                arg=[chart, before],
            )
            control.evaluate("(control, value) => control.value = value", value)
            control.dispatch_event("input")
            control.dispatch_event("change")


@pytest.mark.parametrize("name", PAGES)
def test_page(opened, name):
    images = opened.eval_on_selector_all(
        "article img", "all => all.map(i => [i.naturalWidth, i.alt])"
    )
    assert all(width > 0 and len(alt) > 20 for width, alt in images)
    assert opened.locator("mjx-merror").count() == 0
    assert not re.search(r"\$|\\[a-z(\[]|\*\*|\bnan\b", opened.evaluate(PROSE))
    assert opened.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert "This chapter stops here" not in opened.inner_text("article")
    assert "simulated flows" in opened.inner_text("body").lower()

    links = map(urlsplit, opened.eval_on_selector_all("article a", "all => all.map(a => a.href)"))
    for link in (link for link in links if link.scheme == "file"):
        open(url2pathname(link.path), "rb").close()
    assert opened.locator("article .xref.myst").count() == 0  # A link that found no target.

    if name in CHAPTERS:
        assert opened.locator(f"a[download][href$='{name}.ipynb']").count() == 1
        assert 2 <= opened.locator("details:not([open]) summary:text('Solution')").count() <= 3
        assert opened.locator("h2", has_text="What we learned").count() == 1
        assert opened.locator(".chart select, .chart input[type=range]").count() > 0
    work_the_controls(opened)

    assert opened.evaluate(CUT_OFF) == []
    for image in opened.query_selector_all("article a.figure img"):
        path = Path(url2pathname(urlsplit(image.evaluate("image => image.src")).path))
        image.evaluate(DRAW_AT_ITS_SIZE, path.read_text(encoding="utf-8"))
    for svg in opened.query_selector_all("article a.figure > svg, .chart svg.marks"):
        assert svg.evaluate(SMALLEST_TEXT) > 8.95


def test_the_pages_and_their_downloads_hold_no_path_of_the_builder(tmp_path, report):
    private = tmp_path / "private folder"
    private.mkdir()
    for seed, name in enumerate(["old.csv", "new.csv"]):
        flows = simulated_flows(500, seed=seed)
        table = flows.features.assign(Label=flows.family)
        table.assign(flow_pkts_s=1.0).to_csv(private / name, index=False)  # The reader warns.
    flows = ["--source", str(private / "old.csv"), "--target", str(private / "new.csv")]
    assert main([*flows, "--params", "test", "--notebook", "01", "--out", str(private)]) == 0
    assert "Warning" in (private / "html/01_harmonization.html").read_text()
    for path in filter(Path.is_file, (private / "html").rglob("*")):
        content = path.read_bytes()
        assert b"private folder" not in content and bytes(ROOT / "nids_lib") not in content, path

    notebook = nbformat.read(private / "html/downloads/01_harmonization.ipynb", 4)
    [cell] = [cell for cell in notebook.cells if "source = " in cell.source]
    values = {}
    exec(cell.source, values)
    assert values["source"] == "old.csv"
    downloaded = load_settings(values["params"], values["overrides"], simulated=True)
    assert downloaded == load_settings("test", simulated=True)
