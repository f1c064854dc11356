# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Would another learner have survived?
#
# *The generalization paper (D'hooge et al., 2023).*
#
# Perhaps the last chapter merely picked the wrong models, or asked too much by naming families.
# Here twelve learners answer only "attack or benign?", on data that we damage on purpose: fewer
# rows, and without the best features. You will learn why F1 needs a stated prevalence, how to check
# whether the winner of a large search could have been picked in advance, and how a scaler can
# change a tree.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"grid.volumes": [1, 6, 50], "grid.ranking": "source"}

# %%
import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import nids_lib
from nids_lib import present
from nids_lib.methods.binary_metrics import METRICS, binary_scores, precision_and_f1
from nids_lib.present import listing, say, show, table, text

run = nids_lib.start(params, source, target, overrides)
run

# %% [markdown]
# ## F1 depends on how common attacks are
#
# A detector has a recall $r$ on attacks and a false alarm rate $f$ on benign flows. *Balanced
# accuracy*, $(r + 1 - f)/2$, needs nothing else. *Precision*, the share of alarms that are right,
# and F1 also need the *prevalence* $\pi$, the share of flows that are attacks:
#
# $$\text{precision} = \frac{\pi r}{\pi r + (1-\pi) f} \qquad
# \text{F1} = \frac{2 \pi r}{\pi r + (1-\pi) f + \pi}$$
#
# Take ten flows, eight of them attacks, and a detector that always answers "attack".

# %%
is_attack = np.array([True] * 8 + [False] * 2)
always = binary_scores(is_attack, margins=np.ones(10))

print("balanced accuracy:", always["balanced_accuracy"])
print("F1 on these ten:  ", round(always["f1"], 3))
print("F1 at 5% attacks: ", round(precision_and_f1(1, 1, prevalence=0.05)[1], 3))

# %% [markdown]
# The same formulas move any score to another prevalence. In this toy, find the share of attacks
# above which that useless detector beats one that catches 70% of them with 5% false alarms.

# %% tags=["hide-input"]
toy = pd.DataFrame({"attacks": np.arange(5, 100, 5)})
toy["always attack"] = precision_and_f1(1, 1, toy["attacks"] / 100)[1]
toy["70% recall, 5% false alarms"] = precision_and_f1(0.7, 0.05, toy["attacks"] / 100)[1]
slider = alt.binding_range(min=5, max=95, step=5, name="attacks (%)")
share = alt.param(name="attacks", value=30, bind=slider)
bars = alt.Chart(toy.round(3).melt("attacks"), width=380).mark_bar(color="#0072b2")
bars = bars.encode(alt.X("value", title="F1").scale(domain=[0, 1]), alt.Y("variable", title=None))
present.chart(
    bars.add_params(share).transform_filter(alt.datum.attacks == share),
    "F1 of a useless and of a useful detector, for a chosen share of attacks.",
)

# %% [markdown]
# ## One cell, step by step
#
# The paper tries every combination of five choices: task, learner, scaling, volume and damage. We
# call one combination a *cell* of this *grid*. A *task* is benign traffic against all attacks
# (`global`) or against one class of them. Seven of the [learners](generalization.md) are built from
# decision trees. The *scaling* leaves each feature alone (`none`), gives it mean 0 and standard
# deviation 1 (`standard`), or maps it onto 0 to 1 (`minmax`).
#
# The *volume* is the share of the year that a model may see: a third of it trains, two thirds
# validate, and the rest of the year is the test *within* the year. The other year is the test
# *across*.

# %%
from nids_lib.studies.generalization import Study
from nids_lib.studies.generalization_tasks import split_rows

grid = run.settings.grid
study = Study(run.source, run.target, grid, run.settings.scheduler)
task = study.tasks["forward"]["global"]
present.show_source(split_rows)

# %% [markdown]
# *Damage* removes the features that the paper's trees split on most often, in blocks of five. The
# first on its list is the timestamp, which tells when the attacks were staged and nothing about
# them. We never use it unless `grid.timestamp` is set, so a damage of 5 removes four features, and
# one of 20 removes 19.

# %%
removed = study.removed("forward", damage=5, ranking="paper")
kept = ~np.isin(task.columns, removed)
x, other_x = (year.distinct[year.index][:, kept] for year in (task.source, task.target))
y, other_y = task.source.is_attack, task.target.is_attack
train, validation, test = split_rows(y, volume=30, seed=0)

print("removed:", ", ".join(removed))
print(f"{len(train)} rows train, {len(validation)} validate and {len(test)} test")

# %% [markdown]
# The scaler and the learner see the training rows only. This cell, standardized logistic
# regression, is one that the paper singles out. A *margin* is the model's score for a flow, and
# above zero it raises an alarm. `roc_auc` is the chance that an attack has a higher margin than a
# benign flow.

# %%
from sklearn.preprocessing import StandardScaler

from nids_lib.methods.learners import make_learner, margins

scaler = StandardScaler().fit(x[train])
model = make_learner("logistic_regression", grid.trees, seed=0).set_params(max_iter=2_000)
model.fit(scaler.transform(x[train]), y[train])

within = binary_scores(y[test], margins(model, scaler.transform(x[test])))
other_margins = margins(model, scaler.transform(other_x))
table(pd.DataFrame({"within": within, "across": binary_scores(other_y, other_margins)}).T)

# %% [markdown]
# ## The grid
#
# Now every task, learner, scaling, damage and volume. A model for one class is tested on each
# matching *subset* of the other year: the attacks of that class, or of some of its tools, together
# with all benign flows. The paper's subsets are days of capture (its Table 1); we rebuild them from
# the labels. Until we ask about stability, results are for the forward direction and the first
# seed.

# %%
from nids_lib.studies.generalization_claims import reweighted

results = reweighted(study.table(run.settings.seeds), grid.prevalence)
run.save("generalization", results.round(4))

first = results.query("direction == 'forward' and seed == 0")
across = first.query("scope == 'across' and testable")

# %% [markdown]
# A percentage of a sample is not the same percentage of the corpus: the paper's smallest volume,
# 0.1%, still trained its global models on some 940 rows. The table counts our training rows. A cell
# needs three attacks and three benign flows among them, or it is not testable.

# %% tags=["hide-input"]
sizes = first.drop_duplicates(["task", "volume"]).set_index(["task", "volume"])
rows = sizes["train_rows"].map("{:,}".format).where(sizes["testable"], "not testable")
table(rows.unstack(sort=False).rename(columns="{:g}%".format), exact=True)

# %% tags=["remove-input"]
cells = results.query("scope == 'within'")
alone = [name for name, each in study.tasks["forward"].items() if not each.subsets]
rough = cells["approximate"].sum()
say(
    f"With its repeats, the grid has {len(cells):,} cells, of which {cells['testable'].sum():,} "
    "are testable. "
    + (f"In {rough:,}, kNN or the RBF SVM is approximated to save time. " if rough else "")
    + "Tasks with no counterpart in the other year, and so tested within their own only: "
    f"{listing(alone)}.",
    exact=True,
)

# %% [markdown]
# Our flows need not have the share of attacks that the paper's files had. So before any comparison
# with the paper we *reweight* precision and F1 to the prevalence of the matching files of the
# corpus, or to `grid.prevalence` if it is set. Read any F1 against the last two columns: it is what
# a detector earns by always answering "attack".

# %% tags=["hide-input"]
shares = across.groupby("subset", sort=False)[["attack_share", "prevalence"]].first()
baseline = precision_and_f1(1, 1, shares)[1]
shares.columns = baseline.columns = ["as sampled", "reweighted"]
baselines = pd.concat({"share of attacks": shares, "F1 of “always attack”": baseline}, axis=1)
table(baselines, exact=True, digits=4)

# %% [markdown]
# ## Explore it
#
# Choose a cell and compare its curve within the year with its curves across. A learner that
# generalizes keeps them together. A balanced accuracy of 0.5 is chance, and the metrics named
# `corpus_` are the reweighted ones. Try a tree and a linear learner on the same task, then change
# the scaling under each.

# %% tags=["hide-input"]
scores = [*METRICS, "corpus_precision", "corpus_f1"]
controls = ["task", "learner", "scaling", "removed"]
curves = first.assign(
    test=("across: " + first["subset"]).where(first["scope"] == "across", "within")
)
curves = curves[[*controls, "test", "volume", "train_rows", *scores]]
numbers = dict.fromkeys(["removed", "volume", "train_rows", *scores], "number")
as_text = curves.to_csv(index=False, float_format="%.3g")  # A third the size of JSON records.
data = alt.InlineData(as_text, alt.CsvDataFormat(type="csv", parse=numbers))

options = {name: curves[name].unique().tolist() for name in controls} | {"metric": scores}
start = {name: values[0] for name, values in options.items()} | {"learner": grid.learners[-1]}
menus = [
    alt.param(
        name=f"chosen_{name}", value=start[name], bind=alt.binding_select(options=values, name=name)
    )
    for name, values in options.items()
]

# %% tags=["hide-input"]
base = alt.Chart(data, width=460, height=260).transform_filter(
    " && ".join(f"datum.{name} === chosen_{name}" for name in controls)
)
base = base.transform_calculate(
    score="datum[chosen_metric]", size="datum.volume + '% (' + datum.train_rows + ')'"
).encode(
    alt.X(
        "size:O", title="volume (training rows)", sort=alt.EncodingSortField("volume", "min")
    ).axis(labelAngle=-30)
)
lines = base.mark_line(point=True).encode(
    alt.Y("score:Q").scale(domain=[0, 1]),
    alt.Color("test:N", sort="descending").legend(
        orient="bottom", direction="vertical", title=None, labelLimit=300
    ),
    tooltip=["test:N", "score:Q", "train_rows:Q"],
)
gaps = base.transform_filter("datum.test == 'within' && !isValid(datum.score)")
gaps = gaps.mark_text(text="not testable", angle=270, color="grey", y=130)
title = " + ', ' + ".join(f"chosen_{name}" for name in controls)
title += " + ' removed: ' + chosen_metric"
heading = alt.Title(alt.ExprRef(title))
explorer = alt.layer(lines, gaps, title=heading, autosize={"resize": True}).add_params(*menus)
present.chart(explorer, "The chosen score against training volume, within and across years.")

# %% [markdown]
# ## The winners, and whether you could have found them
#
# The paper's Table 3 ranks cells by an equally weighted sum of balanced accuracy, F1 and the share
# of rows left unused. By that rule, here are this run's three best cells for each test set, with
# reweighted F1 and precision: first within the year, then across. The rule rewards a small volume,
# so rank 1 need not have the highest scores.

# %%
from nids_lib.studies.generalization_claims import merit

ranked = first.query("testable").assign(
    merit=lambda c: merit(c["balanced_accuracy"], c["corpus_f1"], c["volume"])
)
best = ranked.sort_values("merit", ascending=False, kind="stable")
best["rank"] = best.groupby(["scope", "subset"]).cumcount() + 1
best = best.query("rank <= 3").set_index(["scope", "subset", "rank"]).sort_index()

# %% tags=["hide-input"]
short = {"balanced_accuracy": "bal. acc.", "corpus_f1": "F1", "corpus_precision": "prec."}
shown = best[[*short, "recall"]].rename(columns=short)
setting = "{learner}, {scaling}, {removed}, {volume:g}%".format_map
shown.insert(0, "learner, scaling, removed, volume", best.apply(setting, axis=1))
table(shown.loc["within"].rename_axis(["within", "rank"]))
table(shown.loc["across"].rename_axis(["across", "rank"]))

# %% [markdown]
# The winners across years were picked *with the target's labels*, out of many cells. That is
# *hindsight*: someone about to deploy has no such labels. They could apply the same rule to the
# source's *validation* rows. Or they could use *ATC* (Garg et al., 2022), which estimates target
# accuracy from the model's confidence; [chapter 8](08_monitoring.ipynb) takes it apart.
#
# ATC is computed here on each subset, which the labels define, so it has more help than it would in
# deployment. Where several cells tie for first, we average what they would have got. A pick *at
# random* is a tie among all of them.

# %%
rules = {
    "hindsight": merit(across["balanced_accuracy"], across["corpus_f1"], across["volume"]),
    "validation": merit(
        across["validation_balanced_accuracy"], across["validation_f1"], across["volume"]
    ),
    "ATC": merit(across["atc"], across["atc"], across["volume"]),
    "at random": pd.Series(0, across.index),
}

# %%
picks = {}
for rule, score in rules.items():
    chosen = across[score == score.groupby(across["subset"]).transform("max")]
    picks[rule] = chosen.groupby("subset")[["balanced_accuracy", "corpus_f1"]].mean()
picks = pd.concat(picks, names=["chosen by"])
both = picks.apply("{balanced_accuracy:.2f} / {corpus_f1:.2f}".format_map, axis=1)
table(both.unstack("chosen by")[list(rules)].rename_axis(columns="balanced accuracy / F1"))

# %% [markdown]
# In the figure, the lead of the hindsight mark is what the labels were worth. It can also trail,
# because the rule weighs F1 and volume too. A rule that is no better than a pick at random has
# learned nothing about the other year.

# %% tags=["hide-input"]
figure, axis = plt.subplots(figsize=(7.5, 1.4 + 0.3 * across["subset"].nunique()))
marks = {"hue": "chosen by", "style": "chosen by", "s": 80, "alpha": 0.8}
sns.scatterplot(picks.reset_index(), x="balanced_accuracy", y="subset", ax=axis, **marks)
axis.axvline(0.5, color="grey", linestyle=":")
axis.set(xlabel="balanced accuracy across years of the chosen cell (dotted: chance)", ylabel="")
present.legend_below(figure)
show(figure, "For each subset, the score across years of the cell that each rule would choose.")

# %% tags=["remove-input"]
got = picks["balanced_accuracy"].groupby("chosen by").mean()
say(
    f"Averaged over the subsets, hindsight finds a balanced accuracy of {got['hindsight']:.2f}. "
    f"Source validation would have got {got['validation']:.2f}, ATC {got['ATC']:.2f}, and a pick "
    f"at random {got['at random']:.2f}."
)

# %% [markdown]
# ## Why would a tree care about scaling?
#
# A tree asks whether a feature is above a threshold. Rescale the feature and the threshold moves
# with it, so the answers stay the same, up to rounding. Yet the paper's trees change a great deal
# with the scaling. One explanation: if each year gets a scaler of *its own*, the threshold lands on
# another raw value in the second year. Here are four flows in each year, under min–max scaling.

# %%
old, new = np.array([1.0, 2, 3, 10]), np.array([1.0, 2, 3, 100])
threshold = (2.5 - old.min()) / np.ptp(old)  # "Above 2.5", learned after min–max scaling.

print("source's scaler:", (new - old.min()) / np.ptp(old) > threshold)
print("its own scaler: ", (new - new.min()) / np.ptp(new) > threshold)

# %% [markdown]
# One outlier changed the answer for a flow that did not change. To test this explanation we fit the
# scalers both ways, on every task at the grid's middle volume, and measure the gap between a tree
# learner's best and worst scaling. A mark at zero means that scaling made no difference.

# %%
from nids_lib.methods.learners import TREE_LEARNERS

tree_learners = [name for name in grid.learners if name in TREE_LEARNERS] or ["decision_tree"]
gaps = {}
for fitted, suffix in {"on the source": "", "on each year": " per year"}.items():
    scalings = ["none", f"standard{suffix}", f"minmax{suffix}"]
    axes = {"learner": tree_learners, "scaling": scalings}
    trees = study.score(study.cells(**study.reference | axes))
    trees = trees.query("scope == 'across' and testable")
    gaps[fitted] = 100 * trees.groupby(["learner", "subset"])["balanced_accuracy"].agg(np.ptp)
gaps = pd.concat(gaps, names=["scaler fitted"]).rename("gap").reset_index()

# %% tags=["hide-input"]
figure, axis = plt.subplots()
marks = {"hue": "scaler fitted", "dodge": True, "jitter": False, "alpha": 0.6, "size": 7}
sns.stripplot(gaps, x="gap", y="learner", ax=axis, **marks)
axis.set(xlabel="best minus worst scaling, in points of balanced accuracy across years", ylabel="")
axis.set_title("Scaler fitted on the source or on each year; one mark per subset")
present.legend_below(figure)
show(figure, "How much the scaling changes each tree learner, by where the scaler is fitted.")

# %% tags=["remove-input"]
gap = gaps.groupby("scaler fitted")["gap"].mean()
once, twice = gap["on the source"], gap["on each year"]
enough = "is" if twice > max(2 * once, 1) else "is not"
say(
    f"With the source's scaler, the scaling moves a tree learner by {once:.1f} points on average; "
    f"with a scaler per year, by {twice:.1f}. So a scaler per year **{enough} enough** here to "
    "make trees care, if we ask that it more than double the gap and take it over one point. The "
    "paper does not say where its scalers were fitted, so this tests a mechanism, not its code."
)

# %% [markdown]
# Any gap that remains with the source's scaler can come from rounding. scikit-learn's trees work in
# single precision and treat values closer than $10^{-7}$ as equal, which after min–max scaling can
# merge times that are microseconds apart. Among splits that are equally good on the source, a small
# change then picks another.
#
# ## Is any of it stable?
#
# If a score within the year predicted the score across, the points below would climb a line. Each
# is one cell on one subset, and on the dotted line it lost nothing. A column of points at the
# right-hand edge means that models which look equally perfect in their own year differ in the
# other. By default the reverse direction runs only one slice of the grid, and so has fewer points.

# %%
keys = ["direction", "seed", "task", "learner", "scaling", "damage", "volume"]
tested = results.query("testable").set_index(keys)
at_home = tested.query("scope == 'within'")["balanced_accuracy"].rename("within")
paired = tested.query("scope == 'across'").join(at_home).reset_index()
paired = paired.rename(columns={"balanced_accuracy": "across"})

# %% tags=["hide-input"]
figure, axes = present.panels(run)
paired["kind"] = np.where(paired["learner"].isin(TREE_LEARNERS), "tree learners", "other learners")
for direction, rows in paired.groupby("direction"):
    marks = {"hue": "kind", "s": 12, "alpha": 0.5, "linewidth": 0, "ax": axes[direction]}
    sns.scatterplot(rows, x="within", y="across", hue_order=paired["kind"].unique(), **marks)
    axes[direction].axline((0.5, 0.5), slope=1, color="grey", linestyle=":")
    axes[direction].set(xlabel="balanced accuracy within", ylabel="balanced accuracy across")
present.legend_below(figure)
show(figure, "Each cell's score across years against its score within, in both directions.")

# %% tags=["remove-input"]
for direction, rows in paired.groupby("direction"):
    ranks = rows.groupby("subset")[["within", "across"]].corr("spearman")
    rho = ranks["across"].xs("within", level=1).dropna()
    found = f"runs from {rho.min():z.2f} to {rho.max():z.2f}, with a median of {rho.median():z.2f}"
    say(
        f"**{text(run.direction_label(direction))}:** taken subset by subset, the rank "
        f"correlation between the two scores {found if len(rho) else 'is undefined'}."
    )

# %% [markdown]
# The paper ran one seed and one direction. We repeat at least one slice of the grid, undamaged and
# standardized at the middle volume by default, for every seed and in reverse. A seed changes the
# training rows and the learner's own randomness. These are the global models' balanced accuracies.

# %%
repeats = paired[paired[list(study.reference)].isin(study.reference).all(axis=1)]
overall = repeats.query("task == 'global'")
spread = present.spread(overall, ["learner", "direction"], ["within", "across"])
table(spread.unstack("direction"))

# %% tags=["remove-input"]
for direction, rows in repeats.groupby("direction"):
    mean = rows[["within", "across"]].mean()
    sd = 100 * rows.groupby(["subset", "learner"])[["within", "across"]].std().mean()
    seeds = (
        f"The standard deviation over seeds averages {sd['within']:.1f} points within and "
        f"{sd['across']:.1f} across."
    )
    say(
        f"**{text(run.direction_label(direction))}:** over all tasks of this slice, balanced "
        f"accuracy averages {mean['within']:.2f} within and {mean['across']:.2f} across. "
        + (seeds if run.settings.seeds > 1 else "One seed gives no spread.")
    )

# %% [markdown]
# ## Whose best features?
#
# The paper's list of best features comes from its own trees on all of 2017. On other flows it may
# miss what matters. So we make a second list, by counting a forest's splits on this run's source.
# The table gives the global task's balanced accuracy, averaged over the learners, after a damage of
# 20 by each list.

# %%
damaged = {}
for damage, ranking in [(0, "paper"), (20, "paper"), (20, "source")]:
    cells = study.cells(**study.reference | {"task": ["global"], "damage": [damage]})
    scopes = study.score(cells, ranking).groupby("scope", sort=False)
    damaged[f"the {ranking}'s" if damage else "none"] = scopes["balanced_accuracy"].mean()
table(pd.DataFrame(damaged).T.rename_axis("features removed"))

# %% tags=["remove-input"]
theirs, ours = (study.removed("forward", 20, ranking) for ranking in ("paper", "source"))
say(
    f"The two lists share {len(set(theirs) & set(ours))} features. The source's begins with "
    f"{listing(ours[:5])}."
)

# %% [markdown]
# ## Beside the paper
#
# These verdicts are for the forward direction. The paper drew its volumes from the whole corpus, so
# a claim that fails on fewer rows may still hold there. Its *loud* attacks are brute force, DoS,
# DDoS and botnet; the *quiet* ones are web and infiltration.

# %% tags=["remove-input"]
from nids_lib.present.scorecard import scorecard
from nids_lib.studies.claims import claims_table
from nids_lib.studies.generalization_claims import generalization_claims

title = "This run (simulated)" if run.simulated else "This run"
scorecard({title: claims_table(generalization_claims(run))})

# %% [markdown]
# ## Exercises
#
# **1.** A model can rank the other year's flows well and still put its threshold in the wrong
# place. For the logistic regression above, find the best balanced accuracy of any threshold. Why
# could you not use that threshold in deployment?

# %% tags=["hide-cell", "solution"]
from sklearn.metrics import roc_curve

false_alarms, recalls, _ = roc_curve(other_y, other_margins)
moved = np.max(recalls + 1 - false_alarms) / 2
as_trained = binary_scores(other_y, other_margins)["balanced_accuracy"]
say(f"From {as_trained:.2f} to {moved:.2f}, but finding the threshold took the target's labels.")
assert moved >= as_trained - 1e-9

# %% [markdown]
# **2.** On a real network one flow in a thousand may be an attack. Reweight the grid to that
# prevalence. In how many tests across years are precision and recall both at least 0.5?

# %% tags=["hide-cell", "solution"]
rare, common = (reweighted(across, prevalence) for prevalence in (0.001, 0.5))
useful = [len(each.query("corpus_precision >= 0.5 and recall >= 0.5")) for each in (rare, common)]
say(f"{useful[0]:,} of {len(across):,}, against {useful[1]:,} if half of all flows were attacks.")
assert useful[0] <= useful[1]  # Precision can only fall as attacks get rarer.
