# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why does the dashboard say "perfect"?
#
# *Audit paper: the monitoring layer, and the selection trials of iterations 2 and 4.*
#
# In deployment nobody knows the accuracy, so dashboards estimate it from the model's own outputs.
# You will learn four such estimates, why a model that has failed completely can max them out, and
# what happens when they are trusted to choose a model.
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
from scipy.special import softmax
from scipy.stats import norm

import nids_lib
from nids_lib import present
from nids_lib.methods import metrics, monitors
from nids_lib.present import listing, say, show, show_source, table, text

run = nids_lib.start(params, source, target, overrides)
run

# %% [markdown]
# ## Four estimates of accuracy
#
# A prediction's *confidence* is its largest probability.
#
# - **Average confidence** reads its mean over the target as the accuracy.
# - **DoC**, the difference of confidences (Guillory et al., 2021), adds the change in average
#   confidence to the source accuracy.
# - **Agreement** (Baek et al., 2022) is the share of flows on which a model and its *partner* give
#   the same answer. HGB's partner is the MLP, and any other learner's is HGB, on the same features
#   and unadapted.
# - **ATC**, the average thresholded confidence (Garg et al., 2022), sets a threshold $\tau$ on the
#   calibration flows: if 95% of them are classified correctly, 95% lie above it. Its estimate is
#   the share of the $n$ target flows $T$ that lie above it too.
#
# $$\widehat{\mathrm{acc}}_{\text{ATC}} = \frac{1}{n}\sum_{x \in T}
# \mathbf 1\big[\max_c p_c(x) > \tau\big]$$

# %%
show_source(monitors.atc)

# %% [markdown]
# ## Two ways to fool them
#
# **Proposition 1.** If a model's confidence exceeds $\tau$ on every target flow, ATC is 1, whatever
# its accuracy. *Proof:* every term of the sum is 1.
#
# **Proposition 2.** If two models give the same answer on every target flow, agreement is 1. If
# that answer is always class $c$, their accuracy is the share of $c$. *Proof:* by the two
# definitions.
#
# Here are both. Ten calibration flows set the threshold. Of ten target flows three are benign, and
# two models call all of them benign.

# %%
attack_score = np.array([0.1, 0.2, 0.2, 0.3, 0.6, 0.7, 0.8, 0.8, 0.9, 0.9])
calibration = np.column_stack([1 - attack_score, attack_score]), np.repeat([0, 1], 5)
blind, also_blind = np.tile([0.99, 0.01], (10, 1)), np.tile([0.8, 0.2], (10, 1))

print("ATC at home:", round(monitors.atc(*calibration, calibration[0]), 3))
print("ATC:        ", monitors.atc(*calibration, blind))
print("agreement:  ", monitors.agreement(blind, also_blind))
print("accuracy:   ", np.mean(blind.argmax(axis=1) == np.repeat([0, 1], [3, 7])))

# %% [markdown]
# No exotic model is needed. Confidence measures distance from the boundary, on *either* side. Drag
# the attacks into the benign region: ATC dips while they cross, then recovers as accuracy falls.

# %% tags=["hide-input"]
noise, y = norm.ppf(np.arange(0.5, 200) / 200), np.repeat([0, 1], 200)


def toy_proba(centre):
    x = np.concatenate([noise - 2, noise + centre])
    return softmax(np.column_stack([-2 * x, 2 * x]), axis=1)


toy = pd.DataFrame({"centre": np.arange(-4, 2.5, 0.5)})
toy["accuracy"] = [np.mean(toy_proba(c).argmax(axis=1) == y) for c in toy["centre"]]
toy["ATC"] = [monitors.atc(toy_proba(2), y, toy_proba(c)) for c in toy["centre"]]

# %% tags=["hide-input"]
slider = alt.binding_range(min=-4, max=2, step=0.5, name="attacks sit at")
position = alt.param(name="position", value=2, bind=slider)
cloud = pd.DataFrame({"z": np.tile(noise[::4], 2), "class": np.repeat(["benign", "attack"], 50)})
dots = alt.Chart(cloud.assign(jitter=np.sin(cloud.index * 7.0)), width=400, height=90)
dots = dots.transform_calculate(x="datum.z + (datum.class == 'attack' ? position : -2)")
colour = alt.Color("class").scale(domain=["benign", "attack"], range=["#8c8c8c", "#d55e00"])
feature = alt.X("x:Q", title="feature (the boundary is at 0)").scale(domain=[-7, 5])
dots = dots.mark_circle().encode(feature, alt.Y("jitter", axis=None), colour)
bars = alt.Chart(toy.melt("centre"), width=400).transform_filter(alt.datum.centre == position)
bars = bars.mark_bar(color="#0072b2").encode(
    alt.X("value", title="score").scale(domain=[0, 1]), alt.Y("variable", title=None)
)
present.chart((dots & bars).add_params(position), "Accuracy and ATC as the attacks are moved.")

# %% [markdown]
# ## The dashboard against the truth
#
# Now every variant of the report, in both directions. Large marks are means and short ticks are
# single seeds. The length of each grey line is ATC's error.
#
# The last variant, `robust`, was [designed with hindsight](11_robust_detector.ipynb), on the
# simulator and on half of the 2017 and 2018 flows. Its scores on them are a best case.

# %%
from nids_lib.studies.scores import paired_differences, score_variants
from nids_lib.studies.variants import VARIANTS, named

pair = run.pair
results = score_variants(pair, VARIANTS, run.settings)
run.save("variants", results)
run.save("differences", paired_differences(results, "hgb_source"))

# %% tags=["hide-input"]
from nids_lib.present.comparisons import gap_figure

marks = {"accuracy": "true accuracy", "atc": "ATC's estimate"}
figure = gap_figure(results, run.direction_labels, marks, "accuracy on the target")
show(figure, "True accuracy and ATC's estimate of it for every variant, in both directions.")

# %% [markdown]
# A useful monitor would at least put the variants in the right order. Each panel plots one estimate
# against the truth, with a mark for each trial of the paper's sixteen. Marks above the diagonal
# flatter the model.

# %% tags=["hide-input"]
from nids_lib.studies.selection import SELECTORS, select, summarize

NAMES = {"doc": "DoC", "atc": "ATC"}
sixteen = results[results["iteration"].notna()]
figure, axes = plt.subplots(1, len(SELECTORS), figsize=(8.5, 3), sharex=True, sharey=True)
for axis, monitor in zip(axes, SELECTORS, strict=True):
    axis.axline((0, 0), slope=1, color="black", linewidth=0.8)
    for (direction, rows), marker in zip(sixteen.groupby("direction"), "o^", strict=True):
        label = run.direction_label(direction)
        axis.plot(rows["accuracy"], rows[monitor], marker, markersize=4, alpha=0.6, label=label)
    axis.set(title=NAMES.get(monitor, monitor), xlabel="true accuracy", xlim=(0, 1), ylim=(0, 1.03))
axes[0].set_ylabel("estimated accuracy")
present.legend_below(figure)
show(figure, "Each label-free estimate against true accuracy, for the sixteen variants.")

# %% [markdown]
# Over the same trials, a positive mean error is flattery. The rank correlation is 1 when an
# estimate orders the trials as their accuracy does, and negative when it favours the worse ones.

# %%
errors = sixteen[list(SELECTORS)].sub(sixteen["accuracy"], axis=0)
order = sixteen[list(SELECTORS)].corrwith(sixteen["accuracy"], method="spearman")
quality = {"mean error": errors.mean(), "mean absolute error": errors.abs().mean()}
table(pd.DataFrame({**quality, "rank correlation with accuracy": order}).rename(NAMES))

# %% [markdown]
# ## Let the dashboard choose
#
# For each direction and seed, a monitor picks the candidate that it rates highest, or the earlier
# one in a tie. We take the paper's pools of candidates to be the variants of iterations 2 and 4,
# each with the two source models. Then we look at the labels:
#
# - `best` counts the picks that had the pool's highest macro-F1.
# - `regret` is the macro-F1 that a pick gave up, on average.
# - `blind` counts the picks whose recall is under 0.01 on every attack family.
# - `chance` is the share of blind candidates, and `p_value` a binomial test of whether they are
#   picked more often than that. Read it loosely: all seeds of a direction face the same target, so
#   the trials are not independent.

# %%
picks = select(results)
run.save("selection", picks)
audit = picks.groupby(["pool", "selector"], sort=False).apply(summarize)
audit["p_value"] = audit["p_value"].map(lambda p: "< 0.001" if p < 0.001 else p)
table(audit.astype({"trials": int, "best": int, "blind": int}).rename(NAMES), digits=3)

# %% tags=["remove-input"]
favourites = picks.query("pool == 'every variant' and selector == 'atc'")
times, hindsight = favourites["chosen"].value_counts(), favourites["oracle"].eq("robust").sum()
say(
    f"Offered every variant, ATC picks {listing(f'{n} ({k}×)' for n, k in times.items())}. "
    f"Blind picks: {favourites['blind'].sum()} of {len(favourites)}. On average a pick falls "
    f"{favourites['regret'].mean():.2f} of macro-F1 short of the best candidate."
    + f" In {hindsight} of the trials that is `robust`, which had hindsight."
    * bool(hindsight)
)

# %% [markdown]
# ## Is the confidence calibrated?
#
# A calibrated model is right nine times in ten when it says 0.9. A *reliability diagram* (top)
# checks this in ten bins of confidence: a point under the diagonal is overconfident. The histogram
# below it shows the share of flows in each bin. Both show the first seed of the forward direction.

# %% tags=["hide-input"]
from nids_lib.studies.trials import trial

compared = named("hgb_source", "mlp_im_prior", "hgb_rank_ratio", "mlp_rank_ratio", "mlp_rank")
split = pair.split("forward", seed=0)
figure, axes = plt.subplots(2, len(compared), figsize=(9, 4.4), sharex=True, sharey=True)
for (upper, lower), variant in zip(axes.T, compared, strict=True):
    proba = trial(split, variant, run.settings).target_proba
    bins = metrics.reliability(proba, pair.truth("forward"))
    upper.axline((0, 0), slope=1, color="black", linewidth=0.8)
    upper.plot(bins["confidence"], bins["accuracy"], "o-", markersize=4, clip_on=False)
    upper.set(title=variant.name, xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1])
    lower.bar(np.arange(0.05, 1, 0.1), bins["share"], width=0.09)
    lower.set_xlabel("confidence")
axes[0, 0].set_ylabel("accuracy")
axes[1, 0].set_ylabel("share of flows")
show(figure, "Reliability diagrams and confidence histograms of five variants on the target.")

# %% [markdown]
# The expected calibration error (ECE) is the gap to the diagonal, averaged over flows. A model can
# shrink it by being unsure and useless, so we add two scores that also reward being right: Brier's
# squared error, and the negative log-likelihood (NLL). Lower is better for all three.

# %%
rows = results[results["variant"].isin([variant.name for variant in compared])]
headings = {"macro_f1": "macro-F1", "ece": "ECE", "brier": "Brier", "nll": "NLL"}
table(present.spread(rows, ["direction", "variant"], headings).rename(columns=headings))

# %% tags=["remove-input"]
for direction, rows in sixteen.groupby("direction"):
    mean = rows.groupby("variant")[["ece", "macro_f1"]].mean()
    calmest, best = mean["ece"].idxmin(), mean["macro_f1"].idxmax()
    say(
        f"**{text(run.direction_label(direction))}:** of the sixteen, `{calmest}` has the lowest "
        f"ECE, with a macro-F1 of {mean['macro_f1'][calmest]:.2f}. The highest macro-F1 is "
        f"{mean['macro_f1'][best]:.2f}, from `{best}`."
    )

# %% [markdown]
# ## Beside the paper

# %% tags=["remove-input"]
from nids_lib.present.scorecard import verdicts
from nids_lib.studies import audit_claims

verdicts(run, audit_claims.monitoring(results, picks))

# %% [markdown]
# ## Exercises
#
# **1.** Raise HGB's ATC without changing a single prediction: sharpen its target probabilities.

# %% tags=["hide-cell", "solution"]
baseline = trial(split, compared[0], run.settings)
known = baseline.calibration_proba, split.calibration_y
sharp = softmax(50 * np.log(baseline.target_proba + 1e-300), axis=1)
before, after = monitors.atc(*known, baseline.target_proba), monitors.atc(*known, sharp)
say(f"ATC goes from {before:.2f} to {after:.2f}.")
assert monitors.agreement(sharp, baseline.target_proba) == 1 and after >= before

# %% [markdown]
# **2.** The paper's blind MLP has a confidence above 0.99 on every flow and an accuracy of 0.285.
# Could it also have the reported ECE of 0.393?

# %% tags=["hide-cell", "solution"]
always_benign = np.tile([0.99, 0.01], (1000, 1))
ece = metrics.ece(always_benign, np.repeat([0, 1], [285, 715]))
print("its ECE is at least", round(ece, 3))
assert ece > 0.393  # So that figure cannot be this model's.
