# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The dashboard says "perfect"
#
# An intrusion detector that is almost perfect on one year's network traffic gets most attacks wrong
# in the next. The dashboards that watch it without labels still report good health, and give their
# best mark to a detector that catches nothing.
#
# We found this on the public captures CIC-IDS2017 and CSE-CIC-IDS2018, by repeating the experiments
# of [two papers](../docs/guide.md#the-two-papers). The report tests their claims, tries them on
# other networks, and ends with an alarm and a repair. New here? Take the
# [90-minute path](../docs/guide.md).

# %% tags=["remove-input", "label-free"]
import matplotlib.pyplot as plt
import pandas as pd

from nids_lib import present
from nids_lib.present import listing, say, text, variant_listing
from nids_lib.report.notebooks import find_scripts
from nids_lib.studies.claims import MATTERS
from nids_lib.studies.intervals import share_of
from nids_lib.studies.run import write_result

# This page computes nothing. It reads the tables that the chapters saved.
build = present.last_build()
stored = present.stored()


def best_source(*tables):
    """Simulated flows cannot carry a finding, so the stored real-flow tables do."""
    if build and not build.simulated and build.has(*tables):
        return build
    return stored


# %% tags=["remove-input"]
where = "Results marked *stored* come with the project, from [samples of real flows]"
where += "(../docs/report.md#the-reference)."
if build is None:
    say(f"No report has been built yet. {where}", exact=True)
else:
    first, second = map(text, build.names)
    kind = "" if build.simulated else " real flows,"
    say(f"**{build.title}** compares{kind} {first} and {second}. {where}", exact=True)
if build and not build.labelled:
    say(
        "**The target has no labels.** Every chapter that scores a method against the truth is "
        "therefore absent. [Does your detector still work?](14_your_detector.ipynb) gives the "
        "verdict on your flows, and the rows to label next.",
        exact=True,
    )

# %% [markdown]
# ## The finding
#
# Four detectors sort network conversations, or *flows*, into benign traffic and families of attack.
# The top row of the figure shows what each loses in the other year, in *macro-F1*: a score from 0
# to 1 in which every family counts equally. The bottom row sets its true accuracy beside *ATC*, the
# dashboard's estimate from the detector's own confidence. Each dot is one random seed.

# %% tags=["remove-input"]
MODELS = {
    "hgb_source": "Boosted\ntrees",
    "mlp_source": "Neural\nnet",
    "mlp_im_prior_pl": "Neural net,\nadapted",
    "mlp_rank": "Neural net\non ranks",
}
BARS = {
    "in_domain_macro_f1": ("macro-F1 in its own year", "#8c8c8c"),
    "macro_f1": ("macro-F1 in the other year", "#0072b2"),
    "atc": ("accuracy claimed by the dashboard (ATC)", "#d55e00"),
    "accuracy": ("true accuracy in the other year", "#f0b48a"),
}
origin = best_source("variants")
scores = origin.tables["variants"]

figure, axes = plt.subplots(2, 2, figsize=(8.5, 5.4), sharex=True, sharey=True)
for column, (direction, rows) in zip(axes.T, scores.groupby("direction"), strict=True):
    rows = rows[rows["variant"].isin(MODELS)]
    place = rows["variant"].map(list(MODELS).index)
    for number, (score, (label, colour)) in enumerate(BARS.items()):
        axis = column[number // 2]
        x = place + (0.19 if number % 2 else -0.19)
        mean = rows[score].groupby(x).mean()
        axis.bar(mean.index, mean, 0.36, color=colour, label=label)
        axis.plot(x, rows[score], ".", color="black", markersize=3)
        for at, top in rows[score].groupby(x).max().items():
            axis.text(at, top + 0.03, f"{mean[at]:.2f}", ha="center", size=9)
        axis.grid(axis="x", visible=False)
    column[0].set(
        title=origin.direction_labels[direction], ylim=(0, 1.15), yticks=[0, 0.5, 1]
    )
    column[1].set_xticks(range(len(MODELS)), MODELS.values())
axes[0, 0].set_ylabel("macro-F1")
axes[1, 0].set_ylabel("accuracy")
present.legend_below(figure, columns=2)
origin.show(
    figure,
    "Four detectors in both directions. Above, macro-F1 in their own year and in the other. "
    "Below, the accuracy that the dashboard claims and the true accuracy.",
)

# %% tags=["remove-input"]
on_ranks = scores.query("variant == 'mlp_rank'")
origin.say(
    f"in {on_ranks['blind'].sum()} of its {len(on_ranks)} trials, the neural net on ranks is "
    "*blind*: it misses over 99% of every kind of attack. Its dashboard claims an accuracy "
    f"of {on_ranks['atc'].mean():.2f}."
)

# %% [markdown]
# ### Can it be mended without labels?
#
# Chapters [4](04_adaptation.ipynb) to [7](07_newer_methods.ipynb) try the published repairs. A
# repair is only of use if it helps whichever year comes first.

# %% tags=["remove-input"]
f1 = scores.pivot_table("macro_f1", "variant", "direction")
controls = ["hgb_source", "forest_source", "port_only", "no_port", "robust"]
tried = f1.drop(controls, errors="ignore")
better = tried.index[(tried - f1.loc["hgb_source"] > MATTERS).all(axis=1)]
origin.say(
    f"of {len(tried)} repairs and models from the literature, {variant_listing(better)} beat the "
    f"unchanged trees by over {MATTERS} of macro-F1 in both directions."
)
rivals = {
    "hgb_source": "Boosted trees, unchanged",
    tried.min(axis=1).idxmax(): "The best of those",
    "port_only": "A lookup of the destination port",
    "robust": "Chapter 11's detector, on all flows, designed with hindsight",
}
shown = f1.filter(list(rivals), axis=0)
shown = shown.rename(index=rivals, columns=origin.direction_labels)
origin.table(shown.rename_axis(index=None, columns="macro-F1"))

# %% [markdown]
# ### Is it only these two years?
#
# [Chapter 15](15_other_networks.ipynb) repeats the audit on other networks and exporters.

# %% tags=["remove-input"]
PLAINLY = {
    "HGB loses 0.3 of macro-F1": "The detector collapses",
    "coverage falls 0.2 short": "Its conformal guarantee breaks",
    "ATC overrates by 0.1": "The dashboard flatters it",
    "ATC's choice loses 0.05": "The dashboard picks a worse model",
    "abstention doubles": "The paper's alarm fires",
    "no repair gains 0.05": "No label-free repair helps",
}
origin = best_source("network_findings")
if origin.tables["network_findings"]["source"].nunique() <= 2:  # Only this run's pair.
    origin = stored
findings = origin.tables["network_findings"]
counts = pd.crosstab(findings["finding"], findings["holds"])
counts = counts.reindex(PLAINLY, columns=["yes", "no", "unclear"], fill_value=0)
pairs = counts.iloc[0].sum()
held = counts["yes"] > pairs / 2
words = pd.Series(PLAINLY).map(lambda finding: finding[0].lower() + finding[1:])
origin.say(f"on most of {pairs} ordered pairs of networks, {listing(words[held])}.")
origin.say(f"it depends on the pair, or is unclear, whether {listing(words[~held])}.")
origin.table(counts.rename(PLAINLY).rename_axis(index=None, columns="pairs"))

# %% [markdown]
# ### What moved?
#
# [Chapter 10](10_what_moved.ipynb) mends one cause at a time, and divides the boosted trees' loss
# among the causes.

# %% tags=["remove-input"]
CAUSES = {
    "tooling": "What was sent and answered",
    "timing": "Timing",
    "environment": "The machines and the network",
    "mixture": "The mixture of families",
}
origin = best_source("attribution")
division = origin.tables["attribution"].query("variant == 'hgb_source'")
lost = division.pivot_table("macro_f1_lost", "cause", "direction")
lost = lost.loc[:, lost.sum() >= MATTERS]
if lost.empty:
    origin.say(f"the trees lose under {MATTERS} of macro-F1: little to explain.")
else:
    shares = (100 * lost / lost.sum()).loc[list(CAUSES)]
    shares = shares.rename(index=CAUSES, columns=origin.direction_labels)
    origin.table(shares.rename_axis(index=None, columns="% of the loss"), digits=0)

# %% [markdown]
# ## What a practitioner should do
#
# **Watch an [alarm](12_alarms.ipynb) that knows how much quiet hours vary.** Take it as a reason to
# label, and its silence as no proof of health. The table gives the share of hours on which each
# signal fires, with a 90% interval that takes the hours for independent.

# %% tags=["remove-input"]
origin = best_source("alarm_hours")
days = origin.tables["alarm_hours"].query("features == 'all features'")
total = days.groupby(["signal", "share"])[["fired", "hours"]].sum()
rates = total.apply(lambda row: f"{share_of(*row):.0%}", axis=1)
rates = rates.unstack().reindex(columns=[0, 0.005])
rates.columns = ["quiet", "with 0.5% of missed attacks"]
origin.table(rates.rename_axis(index=None, columns=f"{days['traffic'].iloc[0]} hours"))

# %% [markdown]
# **Label the [queue](13_few_labels.ipynb), and judge by recall.** Then repair the detector with the
# same labels. In these results, 1% of the flows are attacks.

# %% tags=["remove-input"]
origin = best_source("recall_estimates", "repair_curves")
runs = origin.tables["recall_estimates"]
budget = runs["labels"].iloc[(runs["labels"] - 100).abs().argmin()]
verdicts = runs[runs["labels"] == budget].groupby("situation")["degraded"]
counts = verdicts.agg(["sum", "size"]).set_axis(["called degraded", "runs"], axis=1)
origin.table(counts.rename_axis(index=None, columns=f"after {budget} labels"))

curves = origin.tables["repair_curves"]
f1 = curves.groupby(["labels", "policy"])["attack_f1"].mean()
most = curves["labels"].max()
origin.say(
    f"on another network, {most} chosen labels take the F1 on attacks from {f1[0].mean():.2f} "
    f"to **{f1[most, 'our queue']:.2f}**. Random labels reach {f1[most, 'random']:.2f}."
)

# %% [markdown]
# To do this with your own model and flows, start at
# [Does your detector still work?](14_your_detector.ipynb)
#
# ## Scorecard
#
# Each claim of the two papers links to its chapter, and is judged by the rule under it. Brackets
# hold a [90% interval](../docs/methods.md#verdicts), and the verdict is *inconclusive* where that
# spans the rule's threshold. In "a / b", the first year trains for a, and the second for b. We
# rebuilt the audit paper's detectors from its prose, so "not reproduced" speaks of our rebuilding.

# %% tags=["remove-input"]
columns = [(stored, stored.tables["claims"])]
judged = []
scripts = {script.number: script.name for script in find_scripts()}
for name in build.tables if build else []:
    if name.startswith("claims_"):
        chapter = scripts.get(name.removeprefix("claims_"), "00_index")
        judged.append(build.tables[name].assign(chapter=chapter))
if judged:
    claims = pd.concat(judged).sort_values("paper", kind="stable")
    columns.append((build, claims))
    write_result("claims", claims, build.simulated)
for origin, rows in columns:
    counts = rows["verdict"].value_counts().sort_index()
    origin.say(listing(f"{n} {verdict}" for verdict, n in counts.items()) + ".")

# %% [markdown]
# ### The audit paper: *The dashboard says "perfect"*

# %% tags=["remove-input"]
present.scorecard([(each, rows.query("paper == 'audit'")) for each, rows in columns])

# %% [markdown]
# ### The generalization paper: *Data-damaged models*

# %% tags=["remove-input"]
present.scorecard([(each, rows.query("paper != 'audit'")) for each, rows in columns])
