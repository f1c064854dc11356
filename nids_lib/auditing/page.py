"""An audit as HTML: in a notebook, or as one page that needs no other file."""

import base64
import html
import io
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from nids_lib.auditing.result import Audit

MOST_ROWS = 20
STYLE = (
    "body{font:16px/1.5 sans-serif;max-width:50em;margin:auto;padding:1em}img{max-width:100%}"
    "table{display:block;overflow-x:auto}td,th{padding:.2em .6em;text-align:right}"
)


def timeline_figure(timeline: pd.DataFrame) -> "Figure":
    """The flows and the p-value of each window in a `timeline`."""
    from matplotlib import dates  # Slow to import, and most audits draw nothing.
    from matplotlib.figure import Figure

    rows = timeline.dropna(subset="start")
    rows = rows.assign(p_value=rows["p_value"].clip(lower=1e-6))
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True)
    # No lines: they would invent traffic across the gaps in a capture.
    upper.plot("start", "flows", ".", color="#8c8c8c", data=rows, label="all")
    upper.plot("start", "flagged", ".", color="#0072b2", data=rows, label="flagged")
    upper.set(ylabel="flows")
    upper.legend(loc="upper left", bbox_to_anchor=(1, 1))
    lower.plot("start", "p_value", ".", color="#8c8c8c", data=rows, label="quiet")
    lower.plot("start", "p_value", "o", color="#d55e00", data=rows[rows["fires"]], label="fires")
    lower.set(ylabel="p-value", xlabel="start of the window", yscale="log", ylim=(3, 3e-7))
    lower.yaxis.set_major_formatter("{x:g}")
    lower.legend(loc="upper left", bbox_to_anchor=(1, 1))
    lower.xaxis.set_major_formatter(dates.ConciseDateFormatter(lower.xaxis.get_major_locator()))
    return figure


def body(result: "Audit") -> str:
    """The verdict, its grounds and its tables."""
    parts = [f"<p><b>Verdict: {result.verdict}.</b></p>"]
    parts += [f"<p>{html.escape(line)}</p>" for line in result.explanation()]
    tables = {"Confirmed misses": result.misses, "Confirmed false alarms": result.false_alarms}
    if result.changed:
        tables["Where the strange flows are"] = result.evidence
    for title, table in tables.items():
        if len(table):
            shown = table.head(MOST_ROWS).dropna(axis=1, how="all")
            parts.append(f"<p><b>{title}</b> ({len(shown)} of {len(table)} rows)</p>")
            parts.append(shown.to_html(index=False, border=0, float_format="{:,.1f}".format))
    return "\n".join(parts)


def whole_page(result: "Audit", timeline: pd.DataFrame | None) -> str:
    """The `result`, and its `timeline` if there is one."""
    picture = ""
    if timeline is not None:
        png = io.BytesIO()
        timeline_figure(timeline).savefig(png, format="png", dpi=120)
        data = base64.b64encode(png.getvalue()).decode()
        picture = f'<img alt="Flows and the alarm over time" src="data:image/png;base64,{data}">'
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>Detector check: {result.verdict}</title><style>{STYLE}</style>"
        f"<h1>Detector check</h1>\n{body(result)}\n{picture}</html>\n"
    )
