"""Figures that several notebooks draw from a table of scores."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nids_lib.present.figures import BLUE, GREY, legend_below, panels
from nids_lib.present.names import readable, with_names
from nids_lib.present.origins import Origin
from nids_lib.studies.differences import paired_differences


def gain_figure(scores: pd.DataFrame, titles: Mapping[str, str], baseline: str) -> Figure:
    """Each variant's macro-F1 minus the baseline's: seeds, mean and paired 95% interval.

    scores    a row per direction, seed and variant, as from `score_variants`
    titles    a title for each direction, such as `run.direction_labels`
    baseline  the name of one of the variants
    """
    gains = paired_differences(scores, baseline)
    names = [name for name in scores["variant"].unique() if name != baseline]
    size = 8.5, 1.6 + 0.25 * len(names)
    figure, axes = plt.subplots(1, 2, figsize=size, sharex=True, sharey=True)
    places = np.arange(len(names))
    for axis, (direction, title) in zip(axes, titles.items(), strict=True):
        rows = scores[scores["direction"] == direction]
        f1 = rows.pivot(index="variant", columns="seed", values="macro_f1")
        seeds = f1.loc[names] - f1.loc[baseline]
        gain = gains[gains["direction"] == direction].set_index("variant").loc[names]
        axis.axvline(0, color="black", linewidth=1)
        axis.hlines(places, gain["low"], gain["high"], color=BLUE, label="paired 95% interval")
        axis.plot(seeds.to_numpy(), places, "|", color=GREY, markersize=10, label="one seed")
        axis.plot(gain["difference"], places, "o", color=BLUE, label="mean")
        axis.set(title=title, xlabel=f"macro-F1 minus {readable(baseline)}'s")
    axes[0].set_yticks(places, [readable(name) for name in names])
    axes[0].set(ylim=(len(names) - 0.4, -0.6))
    axes[0].set_xlim(*np.clip(axes[0].get_xlim(), -1, 1))  # Few seeds overshoot.
    legend_below(figure)
    return figure


def dots(origin: Origin, rows: pd.DataFrame, x: str, y: str, hue: str) -> Figure:
    """A mark for each of the `rows`, in a panel for each direction of their `origin`.

    x    the column of values
    y    the column of names, each of which gets a band
    hue  the column that decides a mark's colour
    """
    rows = with_names(rows)
    names = rows[y].unique()
    figure, axes = panels(origin, height=1.8 + 0.1 * len(names) * (1 + rows[hue].nunique()))
    marks = {"dodge": True, "jitter": False, "alpha": 0.7, "size": 6, "order": names}
    for direction, own in rows.groupby("direction"):
        axis = axes[str(direction)]
        sns.stripplot(own, x=x, y=y, hue=hue, hue_order=rows[hue].unique(), ax=axis, **marks)
        for band in range(0, len(names), 2):
            axis.axhspan(band - 0.5, band + 0.5, color="#f3f3f3", zorder=0)
        axis.set_ylim(len(names) - 0.5, -0.5)
    legend_below(figure)
    return figure


def heatmap(axis: Axes, table: pd.DataFrame, low: float = 0, size: float = 10) -> None:
    """Write a `table` of shares on the `axis`, in this font `size`, shaded from `low` to 1.

    seaborn's draws the whole figure on each call, which takes seconds for a large table.
    """
    values = table.to_numpy(float)
    rows, columns = map(range, values.shape)
    edges = (np.arange(len(cells) + 1) - 0.5 for cells in (columns, rows))
    axis.pcolormesh(*edges, values, cmap="Blues", vmin=low, vmax=1)
    for row, column in np.argwhere(~np.isnan(values)):
        value = values[row, column]
        ink = "white" if (value - low) / (1 - low) > 0.6 else "black"
        number = axis.text(column, row, f"{value:z.2f}", color=ink, size=size)
        number.set(ha="center", va="center", in_layout=False)
    axis.set_xticks(columns, table.columns, rotation=45, ha="right", rotation_mode="anchor")
    axis.set_yticks(rows, table.index)
    axis.set(ylim=(len(rows) - 0.5, -0.5), frame_on=False)
    axis.grid(False)
