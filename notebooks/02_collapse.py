# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 2. Does a detector survive a year? Macro-F1 and UMAP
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

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
import warnings

import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors
from torch import nn

import nids_lib
from nids_lib import present
from nids_lib.errors import Unavailable
from nids_lib.methods import metrics
from nids_lib.methods.hgb import fit_on_bins
from nids_lib.methods.mlp import Network, batches
from nids_lib.methods.sampling import sample_families
from nids_lib.methods.scaling import fit_scaler
from nids_lib.methods.views import ranks, ratios
from nids_lib.parallel import run_all
from nids_lib.present import listing
from nids_lib.studies.claims import both_ways, claim, mean_of, trials_of
from nids_lib.studies.intervals import all_of, each_way, over_seeds
from nids_lib.studies.loop import each_split
from nids_lib.studies.recipe import Variant
from nids_lib.studies.trials import trial

# %%
run = nids_lib.start(params, source, target, overrides)
pair, settings = run.pair, run.settings
here = present.this_run(run)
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
# flows that were given its name.


# %% tags=["method"]
def macro_f1(truth, called):
    """The mean F1 over the families that occur. Both arguments hold a class code per flow."""
    scores = []
    for c in np.unique(truth):
        tp = np.sum((truth == c) & (called == c))
        fp = np.sum((truth != c) & (called == c))
        fn = np.sum((truth == c) & (called != c))
        scores.append(2 * tp / (2 * tp + fp + fn))
    return np.mean(scores)


# %% [markdown]
# Take ten flows, eight of them benign (class 0), and a detector that calls everything benign.

# %%
ten_flows = np.array([0, 0, 0, 0, 0, 0, 0, 0, 1, 2])
all_benign = np.zeros(10, dtype=int)

print("accuracy:", np.mean(all_benign == ten_flows))
print("macro-F1:", round(macro_f1(ten_flows, all_benign), 3))
print("recalls: ", metrics.recalls(ten_flows, all_benign, classes=3))

# %% [markdown]
# Its accuracy is simply the share of benign traffic. Move that share in the toy below, which has
# six equally common attack families, and watch a detector that finds nothing earn any accuracy
# you like.

# %% tags=["hide-input"]
toy = pd.DataFrame({"benign": np.arange(5, 100, 5)})
toy["accuracy"] = toy["benign"] / 100
toy["macro-F1"] = 2 * toy["accuracy"] / (1 + toy["accuracy"]) / 7
benign = present.slider("share", "benign flows (%)", low=5, high=95, step=5, value=50)
bars = alt.Chart(toy.melt("benign"), width=420).mark_bar(color="#0072b2")
bars = bars.encode(alt.X("value", title="score").scale(domain=[0, 1]))
bars = bars.encode(alt.Y("variable", title=None))
present.chart(
    bars.add_params(benign).transform_filter(alt.datum.benign == benign),
    "Accuracy and macro-F1 of a detector that always answers benign, for a chosen benign share.",
)

# %% [markdown]
# ## Two learners
#
# A *learner* takes training flows `x`, with a row per flow, and their class codes `y`. It returns a
# model with `predict_proba`. Both of ours weight each class by the inverse of its frequency.
#
# The first is scikit-learn's histogram gradient boosting (HGB), a sum of decision trees.
# `fit_on_bins` does what its `fit` does, in about half the time.


# %% tags=["method"]
def hgb(x, y, classes, seed, training):
    booster = HistGradientBoostingClassifier(
        max_iter=training.hgb_iterations,
        class_weight="balanced",
        random_state=seed,
    )
    return fit_on_bins(booster, x, y)


# %% [markdown]
# The second is a neural network, a multilayer perceptron (MLP). Its scaler fills in missing values,
# puts each feature on a log scale and standardizes it. torch is seeded before a learner is called.


# %% tags=["method"]
def mlp(x, y, classes, seed, training):
    module = nn.Sequential(
        nn.Linear(x.shape[1], 256),
        nn.BatchNorm1d(256),
        nn.ReLU(),
        nn.Linear(256, 128),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )
    network = Network(module, fit_scaler(x))
    inputs = network.inputs(x)
    labels = torch.tensor(y)
    weights = len(y) / (classes * np.bincount(y))
    loss = nn.CrossEntropyLoss(torch.tensor(weights).float())
    rate = training.learning_rate
    optimizer = torch.optim.Adam(module.parameters(), rate, fused=True)

    updates = training.mlp_epochs * max(len(x) // training.batch_size, 1)
    for rows in batches(len(x), training.batch_size, updates, seed):
        optimizer.zero_grad()
        loss(module(inputs[rows]), labels[rows]).backward()
        optimizer.step()
    return network


# %% [markdown]
# A *variant* is a named detector. These two are trained on the source and left unchanged. Add a
# line, and your own joins the tables and figures below.

# %%
variants = [
    Variant("hgb_source", hgb),
    Variant("mlp_source", mlp),
]

# %% [markdown]
# ## One trial, step by step
#
# Three quarters of each family of the source year go to training. The last quarter, the
# *calibration* rows, measures the detector within its own year; later chapters also set thresholds
# on it. The other year is the *target*. A `Split` carries the target's features but not its labels,
# so no method can peek.

# %%
split = pair.split("forward", seed=0)
counts = {
    "training": np.bincount(split.train_y),
    "calibration": np.bincount(split.calibration_y),
}
present.this_run(run, exact=True).table(pd.DataFrame(counts, index=pair.families).T)

# %% [markdown]
# A *trial* fits one variant on one split and keeps its probabilities. Only then do we ask for the
# target's labels.

# %%
outputs = trial(split, variants[0], settings)
outcomes = {
    "same year": (split.calibration_y, outputs.calibration_proba.argmax(axis=1)),
    "other year": (pair.truth("forward"), outputs.target_proba.argmax(axis=1)),
}

# %%
matrices = {}
for year, (truth, called) in outcomes.items():
    counts = metrics.confusion(truth, called, len(pair.families))
    matrices[year] = pd.DataFrame(counts, pair.families, pair.families).stack()
confusion = pd.concat(matrices, names=["year", "family", "called"])
run.save("confusion", confusion.reset_index(name="flows"))

# %% [markdown]
# A confusion matrix shows where the errors go. Each row is a true family and sums to one, so a
# healthy detector has a dark diagonal. A dark *first column* is the dangerous failure: attacks
# called benign raise no alarm at all.

# %% tags=["hide-input"]
for origin, confusion in present.results(run, "confusion"):
    figure, axes = plt.subplots(1, 2, figsize=(8.5, 4.4), sharey=True)
    by_year = confusion.groupby("year", sort=False)
    for axis, (year, rows) in zip(axes, by_year, strict=True):
        counts = rows.pivot_table("flows", "family", "called", sort=False)
        rates = counts.div(counts.sum(axis=1), axis=0)
        present.heatmap(axis, rates)
        axis.set(title=f"HGB trained on {origin.names[0]}: {year}", xlabel="called")
    axes[0].set_ylabel("true family")
    origin.show(
        figure, "Confusion matrices of HGB in its own year and in the other year."
    )

# %% [markdown]
# ## Both learners, both directions, every seed
#
# One trial could be luck. The seed changes the split and the learner's own randomness, and the
# *reverse* direction swaps source and target. `each_split` repeats a measurement for all of them,
# and hands it the target's true labels. The table gives the mean ± standard deviation over seeds.


# %%
def score(split, truth, variant):
    outputs = trial(split, variant, settings)
    at_home = outputs.calibration_proba.argmax(axis=1)
    called = outputs.target_proba.argmax(axis=1)
    mistakes = pd.Series(called[called != truth])
    row = {
        "in_domain_macro_f1": macro_f1(split.calibration_y, at_home),
        "macro_f1": macro_f1(truth, called),
        "accuracy": np.mean(called == truth),
        "errors_called_benign": (mistakes == 0).mean(),
        "flows": len(truth),
    }
    for code, family in enumerate(split.families):
        row[f"recall_{family}"] = np.mean(called[truth == code] == code)
    return row


run.save("baselines", each_split(score, pair, settings, variants))

# %%
headings = {
    "in_domain_macro_f1": "macro-F1, same year",
    "macro_f1": "macro-F1, other year",
    "accuracy": "accuracy, other year",
}
for origin, scores in present.results(run, "baselines"):
    summary = present.spread(scores, ["direction", "variant"], headings)
    origin.table(summary.rename(columns=headings))

# %% [markdown]
# Recall per family tells which attacks were lost. Each mark is one seed.

# %% tags=["hide-input"]
for origin, scores in present.results(run, "baselines"):
    recall = present.per_family(scores, "recall", ["direction", "variant"])
    figure = present.dots(origin, recall, x="recall", y="family", hue="variant")
    origin.show(figure, "Recall of each family in the other year, one mark per seed.")

# %% tags=["remove-input"]
for origin, scores in present.results(run, "baselines"):
    for direction, mean in mean_of(scores, "hgb_source").iterrows():
        recall = mean.filter(regex="^recall_(?!benign$)")
        lost = recall.index[recall.round(2) < 0.5].str.removeprefix("recall_")
        origin.say(
            f"HGB's macro-F1 goes from {mean['in_domain_macro_f1']:.2f} to "
            f"{mean['macro_f1']:.2f}, while its accuracy reads {mean['accuracy']:.2f}. "
            f"Attack families with a mean recall under 0.5: {listing(lost)}.",
            direction,
        )

# %% [markdown]
# ## Where did the attacks go?
#
# The paper says that attack clusters move into the region that was benign, and shows it with UMAP,
# which flattens the features to two while keeping neighbours together. We put about as many flows
# of each family on one map, and count them in the squares of a grid.


# %%
def umap_places(x):
    """Two coordinates for each row of `x`."""
    # Copies of a row would be each other's only neighbours, so each is placed once.
    distinct, which = np.unique(fit_scaler(x)(x), axis=0, return_inverse=True)
    k = min(30, len(distinct) - 1)
    search = NearestNeighbors(n_neighbors=k).fit(distinct)
    distances, neighbours = search.kneighbors(distinct)
    # About features of UMAP that go unused.
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP  # Slow to import, and not needed once the map is cached.

        umap = UMAP(
            n_neighbors=k,
            min_dist=0.5,
            init="pca",
            n_epochs=200,
            random_state=0,
            precomputed_knn=(neighbours, distances.astype(np.float32)),
        )
        return umap.fit_transform(distinct)[which]


# %%
most = settings.map_flows // len(pair.families)
first, second = (
    year.where(sample_families(year.y, most, seed=0)) for year in pair.years
)


def count_on_map(x):
    [places] = run_all(umap_places, [(x,)])  # Cached, and the same on any cores.
    places = (places - places.min(axis=0)) / np.ptp(places, axis=0)
    squares = pd.DataFrame(np.round(60 * places).astype(int), columns=["across", "up"])
    squares["year"] = np.repeat([0, 1], [len(first.y), len(second.y)])
    squares["family"] = np.take(pair.families, np.append(first.y, second.y))
    return squares.value_counts().reset_index(name="flows")


run.save("map", count_on_map(np.vstack([first.x, second.x])))

# %% [markdown]
# Both panels are the same map, and a larger dot holds more flows. The pale ground marks where the
# first year's benign flows lie. Look for an attack that is off that ground on the left, and on it
# on the right.


# %% tags=["hide-input"]
def map_figure(origin, squares):
    colours = present.family_colours(sorted(squares["family"].unique()))
    ground = squares.query("year == 0 and family == 'benign'")
    figure, axes = plt.subplots(1, 2, figsize=(8.5, 4.8), sharex=True, sharey=True)
    for (year, family), rows in squares.groupby(["year", "family"]):
        style = {
            "color": colours[family],
            "alpha": 0.7,
            "linewidth": 0,
            "label": family,
        }
        axes[year].scatter(
            rows["across"], rows["up"], 14 * rows["flows"] ** 0.5, **style
        )
    for axis, name in zip(axes, origin.names, strict=True):
        axis.scatter(ground["across"], ground["up"], 260, "#e3e3e3", zorder=0)
        axis.set(title=name, xticks=[], yticks=[])
    figure.supylabel("UMAP coordinates (no units)", size=10)
    present.legend_below(figure)
    for mark in figure.legends[0].legend_handles:
        mark.set_sizes([50])
    return figure


for origin, squares in present.results(run, "map"):
    figure = map_figure(origin, squares)
    origin.show(figure, "One UMAP of both years, with a panel for each year.")

# %% [markdown]
# The paper draws a second map, of features without units: each value's rank within its own year,
# and ratios such as the share of bytes sent. [Chapter 6](06_scale_free.ipynb) builds that view. If
# only the units had changed, each family would now lie in the same place in both panels. If
# the years part altogether, some feature's rank has moved in nearly every flow.

# %%
unitless = []
for sample, year in zip([first, second], pair.years, strict=True):
    ranked = ranks(sample.x, year.x)
    unitless.append(np.hstack([ranked, ratios(sample.x, pair.features)]))
run.save("map_rank_ratio", count_on_map(np.vstack(unitless)))

for origin, squares in present.results(run, "map_rank_ratio"):
    figure = map_figure(origin, squares)
    origin.show(figure, "The same map, of ranks and ratios in place of the features.")

# %% [markdown]
# Distances on such a map mean little, so it can suggest a move but not prove one. We can measure
# without the map: among the MLP's scaled inputs, how often is a flow's nearest training flow
# benign? The calibration rows give the same-year share to compare with. Nearest need not mean near:
# an attack may also have moved far from everything.


# %%
def benign_neighbours(split, truth):
    random = np.random.default_rng(split.seed)
    known = split.source.where(random.permutation(split.train_rows)[:30_000])
    scale = fit_scaler(known.x)

    def share(x, y):
        asked = sample_families(y, 500, split.seed)
        nearest = pairwise_distances_argmin(scale(x[asked]), scale(known.x))
        is_benign = known.y[nearest] == 0
        return metrics.mean_by_group(is_benign, y[asked], len(split.families))

    shares = pd.DataFrame({"family": split.families})
    shares["same_year"] = share(split.calibration_x, split.calibration_y)
    shares["other_year"] = share(split.target_x, truth)
    shares["flows"] = np.minimum(np.bincount(truth), 500)
    return shares


run.save("neighbours", each_split(benign_neighbours, pair, settings))

# %% tags=["hide-input"]
for origin, neighbours in present.results(run, "neighbours"):
    years = ["same_year", "other_year"]
    rates = present.spread(neighbours, ["direction", "family"], years)
    rates.columns = ["same year", "other year"]
    rates = rates.unstack("direction").swaplevel(axis=1)
    origin.table(rates[["forward", "reverse"]])

# %% [markdown]
# ## Beside the paper
#
# `over_seeds` gives a figure's mean with a 90% interval, which allows for the seeds and for the
# draw of the flows ([how](../docs/methods.md#verdicts)). `each_way` gives one per direction,
# written forward / reverse. `MATTERS` is 0.05, the paper's threshold for a difference that matters.


# %%
@claim(
    "Models collapse across years",
    published="macro-F1 0.96–0.99 within, 0.21–0.44 across; HGB 0.318 / 0.372",
    rule="both learners lose over 0.3 of macro-F1 in both directions",
)
def models_collapse(baselines):
    losses = []
    for name in ["hgb_source", "mlp_source"]:
        rows = trials_of(baselines, name)
        loss = rows["in_domain_macro_f1"] - rows["macro_f1"]
        losses += each_way(loss, rows["flows"])
    measured = f"HGB loses {both_ways(losses[:2])}; MLP {both_ways(losses[2:])}"
    return measured, all_of(*(loss.above(0.3) for loss in losses))


# %%
@claim(
    "They collapse to benign, and accuracy hides it",
    published="four attack families nearly all called benign; accuracy 0.47–0.51",
    rule="forward, HGB loses over 0.3 of macro-F1, most of its errors are attacks called "
    "benign, and its accuracy is above its macro-F1",
)
def accuracy_hides_it(baselines):
    trees = trials_of(baselines, "hgb_source").loc["forward"]
    flows = trees["flows"]
    loss = over_seeds(trees["in_domain_macro_f1"] - trees["macro_f1"], flows)
    errors = flows * (1 - trees["accuracy"])
    silent = over_seeds(trees["errors_called_benign"].fillna(0), errors, is_share=True)
    hidden = over_seeds(trees["accuracy"] - trees["macro_f1"], flows)
    measured = f"loses {loss}; {silent:.0%} of errors; accuracy is higher by {hidden}"
    return measured, all_of(loss.above(0.3), silent.above(0.5), hidden.above(0))


# %%
@claim(
    "Attack clusters move into the benign region",
    published="botnet and FTP, by UMAP",
    rule="forward, for both families, the share of flows whose nearest training flow is "
    "benign rises by over one half",
)
def clusters_move(neighbours):
    forward = neighbours.query("direction == 'forward'")
    rises = []
    for family in ["botnet", "ftp_bruteforce"]:
        rows = forward[forward["family"] == family]
        if rows.empty:
            raise Unavailable("these flows lack one of the two families")
        rises.append(over_seeds(rows["other_year"] - rows["same_year"], rows["flows"]))
    measured = "it rises by {} for botnet, and {} for FTP".format(*rises)
    return measured, all_of(*(rise.above(0.5) for rise in rises))


present.verdicts(run, "claims_02", [models_collapse, accuracy_hides_it, clusters_move])

# %% [markdown]
# ## What we learned
#
# A score within a detector's own year says little about the next. Accuracy can hide a collapse,
# because a detector that calls everything benign still gets every benign flow right. So report
# macro-F1, and the recall of each family. The dangerous error is the attack that is called benign,
# since it raises no alarm that anyone could look into.
#
# ## Exercises
#
# **1.** An operator may only care whether a flow is an attack, not which. Of the attacks among
# these ten flows, what share is flagged, and what share is named correctly?

# %% tags=["exercise"]
is_really = np.array([0, 0, 0, 0, 0, 1, 1, 2, 2, 2])
is_called = np.array([0, 0, 0, 1, 0, 2, 1, 1, 0, 2])

answer = None  # [flagged, named correctly]
present.check(answer, "eef95a95")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# attack = is_really > 0
# flagged = np.mean(is_called[attack] > 0)
# named = np.mean(is_called[attack] == is_really[attack])
# answer = [flagged, named]
# ```
#
# It flags 0.8 and names 0.4. Naming an attack is one way to flag it, so macro-F1 can fall further
# than the operator's safety does.
#
# </details>

# %% [markdown]
# **2.** On a real network, attacks are rare. A detector's recall is 0.98 on benign flows and 0.10
# on attacks. What is its accuracy if 99% of the flows are benign?

# %% tags=["exercise"]
benign_recall = 0.98
attack_recall = 0.10

answer = None  # a share
present.check(answer, "bee67f04")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = 0.99 * benign_recall + 0.01 * attack_recall
# ```
#
# It is 0.97, although nine attacks in ten get through. With rare attacks, accuracy measures the
# benign recall and little else.
#
# </details>
