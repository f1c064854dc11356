"""Tables in the page's own style."""

import html
from collections.abc import Sequence

import pandas as pd
from IPython.display import display

from nids_lib.present.names import with_names


def show_html(markup: str) -> None:
    display({"text/html": f'<div class="wide">{markup}</div>', "text/plain": "<table>"}, raw=True)


def table(
    frame: pd.DataFrame | pd.Series, exact: bool = False, digits: int = 2, caption: str = ""
) -> None:
    """Show every row of `frame`, with so many `digits` after the point, under a `caption`.

    nbval compares the index and the columns, and the cells only if `exact`.
    """
    frame = pd.DataFrame(frame)
    numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    frame = with_names(frame)
    with pd.option_context("display.max_colwidth", None):
        markup = frame.to_html(
            border=0, index=not numbered, na_rep="–", float_format=lambda x: f"{x:z,.{digits}f}"
        )
    head, body = markup.replace(f">{html.escape('<NA>')}<", ">–<").split("<tbody>")
    markup = f"{head.replace('_', '_<wbr>')}<tbody>{body}"  # Long column names may wrap.
    if not exact:
        markup = markup.replace("<td>", '<td class="measured">')
    if caption:
        markup = markup.replace("<thead>", f"<caption>{html.escape(caption)}</caption><thead>")
    show_html(markup)


def per_family(scores: pd.DataFrame, score: str, keys: Sequence[str]) -> pd.DataFrame:
    """The columns `score`_FAMILY of `scores`, as a long table of the `keys`, family and score."""
    columns = {name: name.partition("_")[2] for name in scores if name.startswith(f"{score}_")}
    long = scores.melt(list(keys), list(columns), "family", "value").dropna(subset="value")
    return long.assign(family=long["family"].map(columns)).rename(columns={"value": score})


def spread(
    frame: pd.DataFrame, by: str | Sequence[str], columns: Sequence[str], digits: int = 2
) -> pd.DataFrame:
    """Mean ± standard deviation of `frame`'s `columns`, grouped `by` some, to so many `digits`."""

    def describe(values: pd.Series) -> str:
        values = values.dropna()
        if len(values) < 2:
            return f"{values.mean():z.{digits}f}" if len(values) else "–"
        return f"{values.mean():z.{digits}f}\u00a0±\u00a0{values.std():.{digits}f}"

    return frame.groupby(by, sort=False)[list(columns)].agg(describe)
