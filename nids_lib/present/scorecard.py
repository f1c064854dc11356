"""Claims and their verdicts."""

import html
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd
from IPython.display import display

from nids_lib.studies.claims import NOT_REPRODUCED, NOT_TESTABLE, REPRODUCED, Claim, claims_table

if TYPE_CHECKING:
    from nids_lib.studies.run import Run

_MARKS = {REPRODUCED: "✓", NOT_REPRODUCED: "✗", NOT_TESTABLE: "–"}


def _finding(row: pd.Series | None) -> str:
    if row is None:
        return '<td class="measured">–</td>'
    mark = f"<b>{_MARKS[row['verdict']]}&nbsp;{row['verdict']}</b>"
    return f'<td class="measured">{mark}<br>{html.escape(str(row["measured"]))}</td>'


def scorecard(columns: dict[str, pd.DataFrame]) -> None:
    """A row per claim, with its rule, the published figure, and a verdict from each table."""
    by_claim = [{row["claim"]: row for _, row in frame.iterrows()} for frame in columns.values()]
    head = "".join(f"<th>{html.escape(title)}</th>" for title in ("Claim", "Published", *columns))
    body = ""
    for claim, row in by_claim[-1].items():
        name, rule, published = (html.escape(str(row[k])) for k in ("claim", "rule", "published"))
        findings = "".join(_finding(rows.get(claim)) for rows in by_claim)
        about = f"<td><b>{name}</b><br><small>Rule: {rule}</small></td><td>{published}</td>"
        body += f"<tr>{about}{findings}</tr>\n"
    markup = f'<table class="dataframe scorecard"><thead><tr>{head}</tr></thead>{body}</table>'
    display({"text/html": f'<div class="wide">{markup}</div>', "text/plain": "<table>"}, raw=True)


def verdicts(run: "Run", claims: Iterable[Claim]) -> None:
    """This run's verdicts. Figures a / b are for the forward and the reverse direction."""
    title = "This run, on simulated flows" if run.simulated else "This run"
    scorecard({f"{title} (forward / reverse)": claims_table(claims)})
