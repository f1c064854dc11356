# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does a detector survive a year?
#
# *Audit paper, iteration 1: the baseline.*
#
# We train two ordinary detectors on one year and deploy them, unchanged, on the other. You will
# learn how to measure the damage, how accuracy can hide it, and how to see where the attacks went.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %%
import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import nids_lib
from nids_lib import present
from nids_lib.methods import metrics
from nids_lib.present import listing, say, show, table

run = nids_lib.start(params, source, target, overrides)
run

# %% [markdown]
# ## Three scores for one detector
#
# *Accuracy* is the share of flows classified correctly. The *recall* of a family is that share
# within the family. *Macro-F1* gives each of the $K$ families the same weight, however rare it is:
#
# $$\text{macro-F1} = \frac{1}{K}\sum_{c=1}^{K}
# \frac{2\,\mathrm{TP}_c}{2\,\mathrm{TP}_c + \mathrm{FP}_c + \mathrm{FN}_c}$$
#
# For family $c$, TP counts its flows that were found, FN those that were missed, and FP the other
# flows that were given its name. Take ten flows, eight of them benign (class 0), and a detector
# that calls everything benign.

# %%
truth = np.array([0, 0, 0, 0, 0, 0, 0, 0, 1, 2])
all_benign = np.zeros(10, dtype=int)

print("accuracy:", np.mean(all_benign == truth))
print("macro-F1:", round(metrics.macro_f1(truth, all_benign, classes=3), 3))
print("recalls: ", metrics.recalls(truth, all_benign, classes=3))

# %% [markdown]
# Its accuracy is simply the share of benign traffic. Move that share in the toy below, which has
# six equally common attack families, and watch a detector that finds nothing earn any accuracy
# you like.

# %% tags=["hide-input"]
shares = np.arange(5, 100, 5)
toy = pd.DataFrame({"benign": shares, "accuracy": shares / 100})
toy["macro-F1"] = 2 * toy["accuracy"] / (1 + toy["accuracy"]) / 7
slider = alt.binding_range(min=5, max=95, step=5, name="benign flows (%)")
benign = alt.param(name="share", value=50, bind=slider)
bars = alt.Chart(toy.melt("benign"), width=420).mark_bar(color="#0072b2")
bars = bars.encode(
    alt.X("value", title="score").scale(domain=[0, 1]), alt.Y("variable", title=None)
)
present.chart(
    bars.add_params(benign).transform_filter(alt.datum.benign == benign),
    "Accuracy and macro-F1 of a detector that always answers benign, for a chosen benign share.",
)

# %% [markdown]
# ## One trial, step by step
#
# Three quarters of each family of the source year go to training. The last quarter, the
# *calibration* rows, measures the detector within its own year; later chapters also set thresholds
# on it. The other year is the *target*. A `Split` carries the target's features but not its labels,
# so no method can peek.

# %%
pair = run.pair
split = pair.split("forward", seed=0)

labels = {"training": split.train_y, "calibration": split.calibration_y}
counts = {part: np.bincount(y) for part, y in labels.items()}
table(pd.DataFrame(counts, index=pair.families).T, exact=True)

# %% [markdown]
# The first learner is scikit-learn's histogram gradient boosting (HGB), a sum of decision trees.
# The second is a neural network, a multilayer perceptron (MLP) with layers of 256 and 128 units and
# BatchNorm. Its inputs have missing values filled in, are put on a log scale and are standardized.
# Both weight each class by the inverse of its frequency.
#
# Trained on the source and left unchanged, they are called `hgb_source` and `mlp_source`. A *trial*
# fits one and keeps its probabilities. Only then do we ask for the target's labels.

# %%
from nids_lib.studies.trials import trial
from nids_lib.studies.variants import named

baselines = named("hgb_source", "mlp_source")
hgb_trial = trial(split, baselines[0], run.settings)

# %%
outcomes = {
    "same year": (split.calibration_y, hgb_trial.calibration_proba.argmax(axis=1)),
    "other year": (pair.truth("forward"), hgb_trial.target_proba.argmax(axis=1)),
}
classes = len(pair.families)
scores = {name: metrics.macro_f1(*labels, classes) for name, labels in outcomes.items()}
table(pd.Series(scores, name="macro-F1"))

# %% [markdown]
# A confusion matrix shows where the errors go. Each row is a true family and sums to one, so a
# healthy detector has a dark diagonal. A dark *first column* is the dangerous failure: attacks
# called benign raise no alarm at all.

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 2, figsize=(8.5, 4.2), sharey=True)
for axis, (name, labels) in zip(axes, outcomes.items(), strict=True):
    counts = pd.DataFrame(metrics.confusion(*labels, classes), pair.families, pair.families)
    rates = counts.div(counts.sum(axis=1), axis=0)
    sns.heatmap(rates, vmin=0, vmax=1, cmap="Blues", annot=True, fmt=".2f", cbar=False, ax=axis)
    axis.set(title=f"HGB trained on {run.names[0]}: {name}", xlabel="called")
axes[0].set_ylabel("true family")
show(figure, "Row-normalized confusion matrices of HGB in its own year and in the other year.")

# %% [markdown]
# ## Both learners, both directions, every seed
#
# One trial could be luck. The seed changes the split and the learner's own randomness, and the
# *reverse* direction swaps source and target. Cells give the mean ± standard deviation over seeds.

# %%
from nids_lib.studies.scores import score_variants

results = score_variants(pair, baselines, run.settings)
columns = ["in_domain_macro_f1", "macro_f1", "accuracy"]
summary = present.spread(results, ["direction", "variant"], columns)
summary.columns = ["macro-F1, same year", "macro-F1, other year", "accuracy, other year"]
table(summary)

# %% [markdown]
# Recall per family tells which attacks were lost. Each mark is one seed.

# %% tags=["hide-input"]
recall = results.rename(columns={f"recall_{family}": family for family in pair.families})
recall = recall.melt(["direction", "variant"], pair.families, "family", "recall on the target")
figure, axes = present.panels(run)
for direction, rows in recall.groupby("direction"):
    marks = {"dodge": True, "jitter": False, "alpha": 0.7, "size": 7, "ax": axes[direction]}
    sns.stripplot(rows, x="recall on the target", y="family", hue="variant", **marks)
    for row in range(0, classes, 2):
        axes[direction].axhspan(row - 0.5, row + 0.5, color="#f3f3f3", zorder=0)
    axes[direction].set_ylim(classes - 0.5, -0.5)
present.legend_below(figure)
show(figure, "Recall of each family in the other year, for HGB and the MLP, one mark per seed.")

# %% tags=["remove-input"]
for direction, rows in results[results["variant"] == "hgb_source"].groupby("direction"):
    mean = rows.mean(numeric_only=True)
    lost = [family for family in pair.families[1:] if mean[f"recall_{family}"] < 0.5]
    say(
        f"**{present.text(run.direction_label(direction))}:** HGB's macro-F1 goes from "
        f"{mean['in_domain_macro_f1']:.2f} to {mean['macro_f1']:.2f}, while its accuracy reads "
        f"{mean['accuracy']:.2f}. Attack families with a mean recall under 0.5: {listing(lost)}."
    )

# %% [markdown]
# ## Where did the attacks go?
#
# The paper says that attack clusters move into the region that was benign, and shows it with UMAP,
# which flattens the 77 features to two while keeping neighbours together. Both panels below are the
# same map. Copies of a flow share one dot, so a large family can look small. The pale ground marks
# where the first year's benign flows lie. Look for an attack that is off that ground on the left,
# and on it on the right.

# %% tags=["hide-input"]
from nids_lib.studies.geometry import benign_neighbours, umap_map

places = umap_map(pair, run.settings.map_flows)
style = {"palette": present.family_colours(pair.families), "s": 14, "linewidth": 0, "alpha": 0.7}
figure, axes = plt.subplots(1, 2, figsize=(8.5, 4.6), sharex=True, sharey=True)
ground = places.query("year == 0 and family == 'benign'")
for year, rows in places.groupby("year"):
    axes[year].scatter(ground["UMAP 1"], ground["UMAP 2"], s=260, color="#e3e3e3", linewidth=0)
    rows = rows.sort_values("family", key=lambda family: family.map(pair.families.index))
    sns.scatterplot(rows, x="UMAP 1", y="UMAP 2", hue="family", ax=axes[year], **style)
    axes[year].set(title=run.names[year], xlabel="", ylabel="", xticks=[], yticks=[])
figure.supylabel("UMAP coordinates (no units)", size=10)
present.legend_below(figure)
for mark in figure.legends[0].legend_handles:
    mark.set(markersize=8, alpha=1)
show(figure, "One UMAP of both years, coloured by family, with a panel for each year.")

# %% [markdown]
# Distances on such a map mean little, so it can suggest a move but not prove one. We can measure
# without the map: in the MLP's 77 scaled inputs, how often is a flow's nearest training flow
# benign? The calibration rows give the same-year share to compare with. Nearest need not mean near:
# an attack may also have moved far from everything.

# %%
neighbours = benign_neighbours(pair, run.settings.seeds)
run.save("neighbours", neighbours)

rates = present.spread(neighbours, ["direction", "family"], ["same_year", "other_year"])
rates.columns = ["same year", "other year"]
table(rates.unstack("direction").swaplevel(axis=1).sort_index(axis=1, ascending=[True, False]))

# %% tags=["remove-input"]
for direction, rows in neighbours[neighbours["family"] != "benign"].groupby("direction"):
    mean = rows.groupby("family", sort=False).mean(numeric_only=True)
    moved = mean.index[mean["other_year"] - mean["same_year"] > 0.5]
    say(
        f"**{present.text(run.direction_label(direction))}:** attack families whose share of "
        f"benign neighbours rose by over 0.5: {listing(moved)}."
    )

# %% [markdown]
# ## Beside the paper

# %% tags=["remove-input"]
from nids_lib.present.scorecard import verdicts
from nids_lib.studies import audit_claims

verdicts(run, audit_claims.collapse(results, neighbours))

# %% [markdown]
# ## Exercises
#
# **1.** An operator may only care whether a flow is an attack, not which. Merge the attack families
# and compute the share of attacks that HGB flags. Can it be below the share it names correctly?

# %% tags=["hide-cell", "solution"]
y, called = outcomes["other year"]
flagged, named_correctly = np.mean(called[y > 0] > 0), np.mean(called[y > 0] == y[y > 0])
say(f"HGB flags {flagged:.0%} of the attacks and names {named_correctly:.0%} correctly.")
assert flagged >= named_correctly  # Naming an attack correctly is one way to flag it.

# %% [markdown]
# **2.** On a real network, attacks are usually rare. Reweight the recalls to find HGB's accuracy on
# a target that is 99% benign.

# %% tags=["hide-cell", "solution"]
benign_recall = np.mean(called[y == 0] == 0)
at_99 = 0.99 * benign_recall + 0.01 * named_correctly
say(f"The accuracy would read {at_99:.3f}, with the very same recalls.")
assert abs(at_99 - benign_recall) <= 0.01 + 1e-9  # Whatever happens to the attacks.
