"""One theme for every figure, and the two ways to show one."""

import io
from collections.abc import Iterable
from itertools import cycle
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import seaborn as sns
from IPython.display import display
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nids_lib.data.features import KNOWN_FAMILIES

if TYPE_CHECKING:
    from nids_lib.present.origins import Origin
    from nids_lib.studies.run import Run

# Okabe and Ito's colours, which colour-blind readers tell apart, then three of Tol's.
GREY, ORANGE, SKY, GREEN = "#8c8c8c", "#e69f00", "#56b4e9", "#009e73"
BLUE, RED, PINK = "#0072b2", "#d55e00", "#cc79a7"
_FAMILIES = (GREY, ORANGE, SKY, GREEN, BLUE, RED, PINK, "#999933", "#882255", "#332288")
_SERIES = (BLUE, RED, GREEN, ORANGE, PINK, SKY, GREY, "#000000", "#882255", "#999933")
VEGA_LITE = "application/vnd.vegalite.v5+json"  # The newest that JupyterLab draws.

plt.style.use("seaborn-v0_8-whitegrid")
plt.rcParams.update(
    {
        "axes.prop_cycle": plt.cycler(color=_SERIES),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 11,
        "figure.constrained_layout.use": True,
        "figure.figsize": (7.5, 3.6),
        "font.family": "sans-serif",
        "font.sans-serif": ["DejaVu Sans", "Verdana"],
        "font.size": 10,
        "grid.color": "#e6e6e6",
        "pdf.fonttype": 42,  # Publishers refuse matplotlib's usual Type 3 fonts.
        "svg.fonttype": "none",  # Text stays text, which can be searched and edited.
        "text.parse_math": False,  # A dollar sign in a label is a dollar sign.
    }
)


def family_colours(families: Iterable[str]) -> dict[str, str]:
    """A colour for each of the `families`. A known one has the same colour everywhere."""
    known = dict(zip(KNOWN_FAMILIES, _FAMILIES, strict=True))
    colours = {family: known.get(family) for family in families}
    unused = [each for each in _FAMILIES[1:] if each not in colours.values()]
    spare = cycle([*unused, *sns.color_palette("tab20b").as_hex()])
    return {family: colour or next(spare) for family, colour in colours.items()}


def panels(origin: "Origin | Run", height: float = 3.6) -> tuple[Figure, dict[str, Axes]]:
    """A figure of this `height` in inches, with axes for each direction of the `origin`."""
    figure, axes = plt.subplots(1, 2, figsize=(8.5, height), sharex=True, sharey=True)
    titles = origin.direction_labels
    for axis, title in zip(axes, titles.values(), strict=True):
        axis.set_title(title)
    return figure, dict(zip(titles, axes, strict=True))


def legend_below(figure: Figure, columns: int = 4) -> None:
    """Replace the axes' legends by one under the `figure`, in so many `columns`."""
    entries: dict[str, Any] = {}
    for axis in figure.axes:
        handles, labels = axis.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
        if legend := axis.get_legend():
            legend.remove()
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)


def _plain_log_ticks(figure: Figure) -> None:
    for axis in (each for axes in figure.axes for each in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), ticker.LogFormatter):  # It writes mathtext.
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter(ticker.NullFormatter())


def show(figure: Figure, alt: str) -> None:
    """Show a `figure`, described by `alt`, on a white ground that stays legible on a dark page."""
    _plain_log_ticks(figure)
    svg = io.StringIO()
    figure.savefig(svg, format="svg", dpi=130, facecolor="white", metadata={"Date": None})
    plt.close(figure)
    bundle = {"image/svg+xml": svg.getvalue(), "text/plain": "<figure>"}
    display(bundle, raw=True, metadata={"image/svg+xml": {"alt": alt}})


def slider(name: str, title: str, low: float, high: float, step: float, value: float) -> Any:
    """An Altair parameter of this `name`, set by a slider with this `title`.

    It runs from `low` to `high` by `step`, and starts at `value`.
    """
    import altair

    control = altair.binding_range(min=low, max=high, step=step, name=title)
    return altair.param(name=name, value=value, bind=control)


def chart(altair_chart: Any, alt: str) -> None:
    """Show an `altair_chart`, described by `alt`. Its data travel with it: it needs no kernel."""
    import altair

    with altair.data_transformers.disable_max_rows():
        spec = altair_chart.to_dict(validate=False)
    spec |= {"$schema": "https://vega.github.io/schema/vega-lite/v5.json", "description": alt}
    spec["config"] = {"range": {"category": list(_SERIES)}, **spec.get("config", {})}
    display({VEGA_LITE: spec, "text/plain": "<interactive chart>"}, raw=True)
