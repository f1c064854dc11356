# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does a guarantee survive the shift?
#
# *Audit paper, iterations 1 to 4: conformal prediction, and the alarm that it ends on.*
#
# Conformal prediction answers with a *set* of classes, and promises that it holds the true one,
# say, nine times in ten. You will learn how that promise is made, what voids it, and whether the
# number of flows on which the detector abstains is the trustworthy alarm that the paper takes it
# for.
# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %%
import altair as alt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy.special import softmax
from scipy.stats import norm

import nids_lib
from nids_lib import present
from nids_lib.methods import conformal
from nids_lib.present import listing, say, show, show_source, table, text

run = nids_lib.start(params, source, target, overrides)
run

# %% [markdown]
# ## From probabilities to sets
#
# Choose $\alpha$, the share of sets that may miss the true class. Give each calibration flow the
# score $s = 1 - p_y(x)$, which is large when its true class $y$ got little probability. *Mondrian*
# conformal prediction (Vovk et al., 2005) takes one threshold $\hat q_c$ per class: the $k$-th
# smallest of that class's $n_c$ scores. A new flow's set $\Gamma(x)$ holds every class that passes.
#
# $$k = \lceil (n_c + 1)(1 - \alpha) \rceil, \qquad \Gamma(x) = \{c : 1 - p_c(x) \le \hat q_c\}$$
#
# Suppose that a class's new flows are *exchangeable* with its calibration flows, as they are when
# both are drawn from one distribution. A new score is then equally likely to take any place among
# the old ones. So the set holds, or *covers*, the true class with probability at least
# $1 - \alpha$.

# %%
show_source(conformal.conformal_quantile, conformal.prediction_sets)

# %% [markdown]
# With nine scores and $\alpha = 0.2$, $k$ is 8. With $\alpha = 0.05$ it would be 10: there are too
# few rows for that promise, and the only safe threshold is infinite.

# %%
scores = np.arange(1, 10) / 100
print("α = 0.20:", conformal.conformal_quantile(scores, alpha=0.2))
print("α = 0.05:", conformal.conformal_quantile(scores, alpha=0.05))

# %% [markdown]
# The detector *abstains* when a set does not hold exactly one class. An **ambiguous** set says "it
# could be either"; an **empty** one says "no class is likely enough". Move $\alpha$ and watch one
# kind turn into the other. Then look at the far ends: however strange a flow out there is, the
# model is confident, and its set is a *singleton*, one class alone.


# %% tags=["hide-input"]
def toy_proba(x):
    return softmax(np.column_stack([-1.5 * x, 1.5 * x]), axis=1)


noise, grid = norm.ppf(np.arange(0.5, 500) / 500), np.arange(-60, 61) / 10
known = toy_proba(np.concatenate([noise - 1.5, noise + 1.5])), np.repeat([0, 1], 500)
kinds = np.array(["empty", "benign", "attack", "ambiguous"])
strips = []
for percent in range(1, 31):
    thresholds = conformal.mondrian_thresholds(*known, percent / 100)
    sets = conformal.prediction_sets(toy_proba(grid), thresholds)
    strips.append(pd.DataFrame({"percent": percent, "x": grid, "set": kinds[sets @ [1, 2]]}))
toy = pd.concat(strips).groupby(["percent", "set"])["x"].agg(["min", "max"]).reset_index()

# %% tags=["hide-input"]
level = alt.param(
    name="level", value=2, bind=alt.binding_range(min=1, max=30, step=1, name="α (%)")
)
colour = alt.Color("set").scale(domain=list(kinds), range=["#000", "#8c8c8c", "#d55e00", "#56b4e9"])
strip = alt.Chart(toy.assign(max=toy["max"] + 0.1), width=400, height=70).mark_rect()
feature = alt.X("min", title="feature (classes at −1.5 and 1.5)").scale(nice=False)
strip = strip.encode(feature, alt.X2("max"), colour)
strip = strip.add_params(level).transform_filter(alt.datum.percent == level)
present.chart(strip, "The conformal set at each value of one feature, for a chosen α.")

# %% [markdown]
# ## One trial
#
# First at home, in the source year. We take HGB's thresholds from one half of the calibration rows
# and check them on the other half, then carry the same thresholds to the other year. Cells are
# shares of flows.

# %%
from nids_lib.studies.trials import trial
from nids_lib.studies.variants import VARIANTS, named

pair, alpha = run.pair, run.settings.alpha
split = pair.split("forward", seed=0)
baseline = trial(split, *named("hgb_source"), run.settings)

half = np.random.default_rng(0).random(len(split.calibration_y)) < 0.5
proba, y = baseline.calibration_proba, split.calibration_y
thresholds = conformal.mondrian_thresholds(proba[half], y[half], alpha)


# %%
def outcome(proba, y):
    sets = conformal.prediction_sets(proba, thresholds)
    size, covered = sets.sum(axis=1), sets[np.arange(len(y)), y]
    return pd.DataFrame({"covered": covered, "empty": size == 0, "ambiguous": size > 1}).mean()


home = outcome(proba[~half], y[~half])
away = outcome(baseline.target_proba, pair.truth("forward"))
table(pd.DataFrame({"same year": home, "other year": away}).T)

# %% tags=["remove-input"]
if too_few := np.array(pair.families)[np.isinf(thresholds)].tolist():
    say(f"In every set, for lack of calibration rows in this half: {listing(too_few)}.", exact=True)

# %% [markdown]
# ## Coverage, family by family
#
# The promise was made for each family. If it survives, each cell below is near $1 - \alpha$ or
# above. A dark row need not be a good detector, because large sets cover easily. An adapted variant
# keeps its source model's thresholds, which are set before deployment.
#
# The last variant, `robust`, was [designed with hindsight](11_robust_detector.ipynb), on the
# simulator and on half of the 2017 and 2018 flows. Its scores on them are a best case.

# %% tags=["hide-input"]
from nids_lib.studies.scores import risk_curves, score_variants

results = score_variants(pair, VARIANTS, run.settings)
means = results.groupby(["direction", "variant"], sort=False).mean(numeric_only=True)
coverage = means.filter(regex="^coverage_").set_axis(pair.families, axis=1)
figure, axes = present.panels(run, height=1.8 + 0.24 * len(VARIANTS))
style = {"vmin": 0, "vmax": 1, "cmap": "Blues", "cbar": False, "annot_kws": {"size": 8}}
for direction, axis in axes.items():
    sns.heatmap(coverage.loc[direction], annot=True, fmt=".2f", yticklabels=True, ax=axis, **style)
    axis.set(ylabel="", xlabel="true family")
show(figure, "Mean coverage of each family by each variant in the other year.")

# %% tags=["remove-input"]
kept = (coverage >= 1 - alpha).to_numpy()
infinite = results["infinite_thresholds"].gt(0).sum()
say(
    f"The promised {1 - alpha:.0%} holds in {kept.sum()} of these {kept.size} cells."
    + f" In {infinite} trials a family had too few calibration flows for this α: its threshold is "
    "infinite, and it is in every set." * bool(infinite)
)

# %% [markdown]
# ## Abstention as an alarm
#
# Coverage needs labels, but abstention does not. At home it is about $\alpha$ for an accurate
# model, whose misses are empty sets. Classes that overlap add ambiguous ones. The paper reads any
# large rise as a warning. Each bar is a mean over seeds, and each tick is one seed.

# %% tags=["hide-input"]
figure, axes = present.panels(run, height=1.6 + 0.22 * len(VARIANTS))
for direction, axis in axes.items():
    mean, seeds = means.loc[direction], results[results["direction"] == direction]
    axis.barh(mean.index, mean["empty_sets"], label="empty sets")
    axis.barh(mean.index, mean["ambiguous_sets"], left=mean["empty_sets"], label="ambiguous sets")
    axis.plot(seeds["abstention"], seeds["variant"], "|", color="black", label="one seed")
    axis.axvline(alpha, color="black", linestyle="--", linewidth=1, label="α")
    axis.set(xlabel="share of target flows", xlim=(0, 1), ylim=(len(mean) - 0.4, -0.6))
present.legend_below(figure)
show(figure, "Abstention of every variant on the target, split into empty and ambiguous sets.")

# %% tags=["remove-input"]
blind = results[results["blind"]]
silent = blind[blind["abstention"] <= blind["source_abstention"]]
alarms = (
    f"Of the {len(blind)} blind trials, {len(silent)} abstain no more than at home, and so "
    f"raise no alarm. Their variants: {listing(silent['variant'].unique())}."
)
say(
    f"{results['empty_sets'].sum() / max(results['abstention'].sum(), 1e-9):.0%} of abstentions "
    f"are empty sets. {alarms if len(blind) else 'No trial of this run is blind.'}"
)

# %% [markdown]
# [Which alarm can be trusted?](12_alarms.ipynb) takes this up, with the controls that the paper
# lacks.
#
# ## Can the accepted flows be trusted?
#
# An operator could send the abstentions to an analyst and automate the rest. That works only if the
# rest is right. The table gives the share of flows that get a singleton set, and the accuracy on
# those.

# %%
kept = results.assign(accepted=1 - results["abstention"], right=results["accepted_accuracy"])
summary = present.spread(kept, ["variant", "direction"], ["accepted", "right"])
summary = summary.set_axis(["share accepted", "their accuracy"], axis=1).unstack(sort=False)
table(summary.swaplevel(axis=1)[list(run.direction_labels)])

# %% tags=["remove-input"]
for direction in run.direction_labels:
    mean = means.loc[direction]
    trusted = mean.index[(mean["accepted_accuracy"] >= 1 - alpha) & (mean["abstention"] <= 0.9)]
    say(
        f"**{text(run.direction_label(direction))}:** variants whose singleton sets take at least "
        f"a tenth of the flows and get {1 - alpha:.0%} of those right: {listing(trusted)}."
        + " Mind that `robust` had hindsight."
        * ("robust" in trusted)
    )

# %% [markdown]
# A *risk–coverage curve* drops the sets and asks the same at every workload: accept the most
# confident flows first, and plot their error rate. It rises from left to right if confidence means
# anything. Its *coverage* is the share accepted. Choose a variant; the others stay in grey.

# %% tags=["hide-input"]
curves = risk_curves(pair, VARIANTS, run.settings)
run.save("risk_coverage", curves.round(4))
bands = curves.groupby(["direction", "variant", "accepted"])["risk"].agg(["mean", "min", "max"])
bands = bands.round(3).reset_index().replace({"direction": run.direction_labels})
menu = alt.binding_select(options=[variant.name for variant in VARIANTS], name="variant")
choice = alt.param(name="choice", value="hgb_source", bind=menu)
base = alt.Chart(width=260, height=220).encode(alt.X("accepted:Q", title="share of flows accepted"))
risk = alt.Y("mean:Q", title="error rate (band: range over seeds)").scale(domain=[0, 1])
chosen = base.transform_filter(alt.datum.variant == choice)
layers = alt.layer(
    base.mark_line(color="#d8d8d8", strokeWidth=1).encode(risk, detail="variant:N"),
    chosen.mark_area(color="#0072b2", opacity=0.25).encode(y="min:Q", y2="max:Q"),
    chosen.mark_line(color="#0072b2", strokeWidth=3).encode(risk),
    data=bands,
)
explorer = layers.facet(alt.Column("direction:N", title=None)).add_params(choice)
present.chart(explorer, "Risk–coverage curves of every variant, with one highlighted.")

# %% [markdown]
# ## Beside the paper

# %% tags=["remove-input"]
from nids_lib.present.scorecard import verdicts
from nids_lib.studies import audit_claims

verdicts(run, audit_claims.conformal(results, alpha))

# %% [markdown]
# ## Exercises
#
# **1.** How many calibration flows does a family need before $\alpha = 0.01$ gives it a finite
# threshold?

# %% tags=["hide-cell", "solution"]
finite = [n for n in range(1, 200) if np.isfinite(conformal.conformal_quantile(np.ones(n), 0.01))]
print(finite[0], "flows")
assert finite[0] == 1 / 0.01 - 1

# %% [markdown]
# **2.** Does a change of mixture alone break the promise? Keep the toy's classes as they are, make
# nine flows in ten attacks, and measure the coverage of each class.

# %% tags=["hide-cell", "solution"]
labels = np.repeat([0, 1], [2_000, 18_000])
x = np.random.default_rng(0).normal(3 * labels - 1.5)
sets = conformal.prediction_sets(toy_proba(x), conformal.mondrian_thresholds(*known, alpha=0.1))
covered = [sets[labels == c, c].mean() for c in (0, 1)]
print("coverage:", np.round(covered, 2))
assert min(covered) > 0.88  # A threshold per class makes the mixture irrelevant.
