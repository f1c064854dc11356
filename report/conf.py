"""Sphinx settings. The pages work from file:// and ask nothing of the network."""

import gc
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))
gc.set_threshold(50_000)  # Sphinx keeps most of what it makes, so collecting often is wasted.

project = html_title = "nids-audit"
extensions = ["myst_nb", "sphinx-mathjax-offline", "glossary_links", "search_excerpts"]
exclude_patterns = ["extra"]

nb_execution_mode = "off"  # papermill has run them.
nb_render_markdown_format = "myst"
nb_merge_streams = True
nb_code_prompt_show = "Show the code"
nb_code_prompt_hide = "Hide the code"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
# A build of chosen notebooks, or one without labels, lacks pages that others link to.
suppress_warnings = ["myst.xref_missing", "myst.header"]

html_theme = "sphinx_book_theme"
html_theme_options = {
    "navbar_persistent": [],
    "use_download_button": False,
    "use_fullscreen_button": False,
    "footer_content_items": [],
    "home_page_in_toc": True,
}
html_context = {"default_mode": "auto"}
html_static_path = ["static"]
html_extra_path = ["extra"]
html_css_files = ["report.css"]
html_js_files = [("vega.js", {"defer": "defer"}), ("pages.js", {"defer": "defer"})]
html_search_scorer = str(Path(__file__).parent / "static" / "scorer.js")
html_copy_source = False
html_use_index = False
