"""The finding in one figure and a few sentences, from the table of variants."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nids_lib.present.figures import BLUE, GREY, RED, legend_below
from nids_lib.present.prose import text
from nids_lib.studies.claims import both_ways

_MODELS = {
    "hgb_source": "Boosted trees",
    "mlp_source": "Neural network",
    "mlp_im_prior_pl": "Network,\nfully adapted",
    "mlp_rank": "Network\non ranks",
}
_BARS = {
    "in_domain_macro_f1": ("macro-F1 in its own year", GREY),
    "macro_f1": ("macro-F1 in the other year", BLUE),
    "atc": ("accuracy claimed by the dashboard (ATC)", RED),
    "accuracy": ("true accuracy in the other year", "#f0b48a"),
}


def headline_figure(scores: pd.DataFrame, titles: Mapping[str, str]) -> Figure:
    """Top: what the detectors lose. Bottom: what the dashboard says. Dots are seeds."""
    figure, axes = plt.subplots(2, 2, figsize=(8.8, 5.2), sharex=True, sharey=True)
    for column, (direction, title) in zip(axes.T, titles.items(), strict=True):
        rows = scores[(scores["direction"] == direction) & scores["variant"].isin(_MODELS)]
        place = rows["variant"].map(list(_MODELS).index)
        for number, (metric, (label, colour)) in enumerate(_BARS.items()):
            axis, shift = column[number // 2], 0.38 * (number % 2) - 0.19
            mean = rows[metric].groupby(place).mean()
            axis.bar(mean.index + shift, mean, 0.36, color=colour, label=label)
            axis.plot(place + shift, rows[metric], ".", color="black", markersize=3)
            for x, top in rows[metric].groupby(place).max().items():
                axis.text(x + shift, top + 0.03, f"{mean[x]:.2f}", ha="center", size=9)
            axis.grid(axis="x", visible=False)
        column[0].set(title=title, ylim=(0, 1.15), yticks=[0, 0.5, 1])
        column[1].set_xticks(np.arange(len(_MODELS)), _MODELS.values(), size=8.5)
    axes[0, 0].set_ylabel("macro-F1")
    axes[1, 0].set_ylabel("accuracy")
    legend_below(figure, columns=2)
    return figure


def _called(variant: str) -> str:
    in_figure = " ".join(_MODELS.get(variant, "").split())
    return f"`{variant}`" + (f" (“{in_figure}” above)" if in_figure else "")


def headline_sentences(scores: pd.DataFrame, titles: Mapping[str, str]) -> str:
    mean = scores.groupby(["variant", "direction"]).mean(numeric_only=True)

    def both(variant: str, column: str) -> str:
        return both_ways(mean.loc[variant, column])

    f1 = scores[scores["iteration"].notna()].pivot_table("macro_f1", "variant", "direction")
    best = f1.min(axis=1).idxmax()
    overrated = (mean["atc"] - mean["accuracy"]).groupby("variant").mean().idxmax()
    trials = scores[scores["variant"] == overrated]
    return (
        f"In a pair of figures a / b, a is for {' and b for '.join(map(text, titles.values()))}. "
        f"Boosted trees score a macro-F1 of **{both('hgb_source', 'in_domain_macro_f1')}** in "
        f"their own year and **{both('hgb_source', 'macro_f1')}** in the other. Of the audit "
        f"paper's sixteen variants, {_called(best)} does best in its worse direction, with "
        f"{both(best, 'macro_f1')}. The label-free estimate ATC is kindest to "
        f"{_called(overrated)}: it claims an accuracy of **{both(overrated, 'atc')}** where the "
        f"truth is **{both(overrated, 'accuracy')}**. "
        "That model misses over 99% of every attack family in "
        f"{trials['blind'].sum()} of its {len(trials)} trials, and the paper's own alarm, "
        f"conformal abstention, reads {both(overrated, 'abstention')} on it, against "
        f"{both(overrated, 'source_abstention')} at home."
    )
