# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can the detector adapt without labels?
#
# *Audit paper, iterations 1 and 2.*
#
# The target's flows are free; only their labels are costly. *Test-time adaptation* tries to repair
# a model with the flows alone. You will learn four such repairs, the assumption behind each, and
# how to tell a repair that removes errors from one that moves them.
# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %%
from functools import partial

import altair as alt
import numpy as np
import pandas as pd
import seaborn as sns

import nids_lib
from nids_lib import present
from nids_lib.present import listing, say, show, show_source, table, text

run = nids_lib.start(params, source, target, overrides)
run

# %% [markdown]
# ## Repair 1: move the target onto the source
#
# *Quantile alignment* replaces each target value by the source value of the same rank:
#
# $$\tilde x_j = \hat F_{S,j}^{-1}\big(\hat F_{T,j}(x_j)\big)$$
#
# $\hat F_{S,j}$ and $\hat F_{T,j}$ are the distribution functions of feature $j$ in the source and
# the target. If the target merely measures in other units, this undoes the change.

# %%
from nids_lib.methods.views import align

source_sizes = np.array([[1.0], [2], [3], [100]])  # three benign flows and one attack
print("other units:  ", align(source_sizes * 10, source_sizes).ravel())
print("more attacks: ", align(np.array([[2.0], [100], [101], [102]]), source_sizes).ravel())

# %% [markdown]
# In the second line nothing changed but the mixture: three flows of four are attacks. Alignment
# forces the source's mixture back, and turns two of them into benign-looking values. It assumes
# that the mixture stayed put.
#
# ## Repair 2: refresh BatchNorm
#
# A BatchNorm layer of the MLP standardizes its inputs with means and variances remembered from
# training, then applies a learned scale and shift. Re-estimating the means and variances on the
# target (Schneider et al., 2020) is alignment again, inside the network, and carries the same
# assumption.
#
# ## Repair 3: make the model sure of itself
#
# *Information maximization* (Liang et al., 2020) includes that refresh, and also moves BatchNorm's
# scales and shifts to make each prediction confident. The easiest way is to answer one class
# always, so a second term, the *regularizer*, ties the average prediction $\bar p$ to an *anchor*
# mixture $\pi$:
#
# $$\mathcal L = \operatorname{mean}_x H\big(p(x)\big) + \mu\,\mathrm{KL}(\bar p \,\|\, \pi)$$
#
# The entropy $H$ is zero for a sure prediction, KL measures how far one mixture is from another,
# and $\mu$ weighs the two. The paper's iteration 1 anchors to equal shares (*uniform*), and
# iteration 2 to the source's (its *prior*).
#
# Suppose the model is fully confident, so only the second term is left. Move the anchor below: the
# best share of "benign" answers follows it, and nothing in the loss says *which* flows should get
# that answer.

# %% tags=["hide-input"]
slider = alt.binding_range(min=0.05, max=0.95, step=0.05, name="anchor's benign share")
anchor = alt.param(name="anchor", value=0.5, bind=slider)
toy = alt.Chart(pd.DataFrame({"p": np.arange(1, 100) / 100}), width=420, height=180)
toy = toy.transform_calculate(
    loss="datum.p * log(datum.p / anchor) + (1 - datum.p) * log((1 - datum.p) / (1 - anchor))"
)
curve = toy.mark_line(color="#0072b2").encode(
    alt.X("p", title="share of flows called benign"),
    alt.Y("loss:Q", title="KL term").scale(domain=[0, 3]),
)
present.chart(curve.add_params(anchor), "The regularizer against the share called benign.")

# %% [markdown]
# ## Repair 4: learn from its own answers
#
# *Pseudo-labelling* fine-tunes on the target flows that the model is surest of, taking its answers
# as labels. It assumes that sure answers are right. A flow's [conformal set](09_conformal.ipynb)
# holds the classes whose probability passes a threshold set on the calibration rows. Iteration 1
# admits a flow to the *pool* if its set holds one class. Iteration 2 also asks for high confidence,
# and that HGB agree.

# %%
from nids_lib.methods.pseudo_labels import agreed_labels, singleton_labels

show_source(singleton_labels, agreed_labels)

# %% [markdown]
# ## One trial, step by step
#
# A *variant* is a learner, a *view* (a transformation of the features) and a list of adaptation
# steps. Its name lists the repairs: `aligned`, `bn` for BatchNorm, `im` for information
# maximization (on aligned features) with its anchor, and `pl` for pseudo-labels.
#
# We stack them on a single split. Each row gives the share of target flows that a stage assigns to
# each family. Is it nearer the target's true mixture, or the source's?

# %%
from nids_lib.methods.metrics import class_shares
from nids_lib.studies.trials import trial
from nids_lib.studies.variants import SIXTEEN, named

pair = run.pair
split = pair.split("forward", seed=0)
stages = named("mlp_source", "mlp_aligned", "mlp_im_prior", "mlp_im_prior_pl")
calls = {v.name: trial(split, v, run.settings).target_proba.argmax(axis=1) for v in stages}

# %%
calls |= {"(source's truth)": split.train_y, "(target's truth)": pair.truth("forward")}
shares = {name: class_shares(labels, len(pair.families)) for name, labels in calls.items()}
table(pd.DataFrame(shares, index=pair.families).T)

# %% [markdown]
# ## Does any of it help?
#
# These are the variants of iterations 1 and 2, from [the paper's sixteen](methods.md). Each is
# compared with the unadapted HGB *on the same split*, which cancels part of the noise. A repair
# worth deploying lies to the right of zero in both panels, interval and all. `mlp_source` has no
# repair, so an MLP's repair must beat that row too.

# %%
from nids_lib.present.comparisons import gain_figure
from nids_lib.studies.scores import paired_differences, score_variants

results = score_variants(pair, [v for v in SIXTEEN if v.iteration <= 2], run.settings)
figure = gain_figure(results, run.direction_labels, baseline="hgb_source")
show(figure, "Each variant's macro-F1 minus that of the source HGB, with intervals.")

# %% tags=["remove-input"]
gains = paired_differences(results, "hgb_source")
for direction, rows in gains.groupby("direction"):
    better, sure = rows[rows["difference"] > 0.05], rows[rows["low"] > 0]
    beyond_noise = f"The interval lies wholly above zero for {listing(sure['variant'])}."
    say(
        f"**{text(run.direction_label(direction))}:** the mean gain exceeds 0.05 for {len(better)} "
        f"of the {len(rows) - 1} variants. "
        + (beyond_noise if run.settings.seeds > 1 else "One seed gives no interval.")
    )

# %% [markdown]
# ## Is there a right μ?
#
# If the regularizer only trades one error for another, raising $\mu$ will move benign recall and
# attack recall in opposite directions. Bands span the seeds. The sweep is scored with labels, so it
# must not be used for tuning.

# %%
from nids_lib.studies.parts import ALIGNED, RAW, agreed_pseudo_labels, im_prior, im_uniform, mlp
from nids_lib.studies.recipe import Variant

usual = run.settings.adaptation.mu  # Those trials are cached already.
sweep = [
    Variant(f"{anchor} {mu}", mlp, ALIGNED, (step if mu == usual else partial(step, mu=mu),))
    for anchor, step in {"uniform": im_uniform, "source prior": im_prior}.items()
    for mu in (0.1, 1, 10)
]
swept = score_variants(pair, sweep, run.settings, agreement=False)

# %% tags=["hide-input"]
swept[["anchor", "μ"]] = swept["variant"].str.rsplit(n=1, expand=True)
swept["attacks"] = swept[[f"recall_{family}" for family in pair.families[1:]]].mean(axis=1)
swept = swept.rename(columns={"recall_benign": "benign"})
run.save("mu_sweep", swept[["direction", "seed", "anchor", "μ", "benign", "attacks", "macro_f1"]])

recalls = swept.melt(["direction", "anchor", "μ"], ["benign", "attacks"], "recall of", "recall")
figure, axes = present.panels(run)
for direction, rows in recalls.groupby("direction"):
    lines = {"hue": "recall of", "style": "anchor", "markers": True, "errorbar": ("pi", 100)}
    sns.lineplot(rows, x="μ", y="recall", **lines, ax=axes[direction]).set(ylim=(0, 1))
present.legend_below(figure, columns=2)
show(figure, "Benign and mean attack recall against μ for both anchors; bands span the seeds.")

# %% tags=["remove-input"]
for direction, rows in swept[swept["anchor"] == "uniform"].groupby("direction"):
    low, high = (rows[rows["μ"] == mu].mean(numeric_only=True) for mu in ("0.1", "10"))
    say(
        f"**{text(run.direction_label(direction))}:** with the uniform anchor, raising μ from 0.1 "
        f"to 10 takes benign recall from {low['benign']:.2f} to {high['benign']:.2f}, and mean "
        f"attack recall from {low['attacks']:.2f} to {high['attacks']:.2f}."
    )

# %% [markdown]
# ## What is in the pseudo-label pools?
#
# Fine-tuning can only teach the families that the pool contains. The table counts the flows under
# each pseudo-label, averaged over seeds.

# %%
pools = results[results["variant"].str.endswith("_pl")].set_index(["direction", "variant"])
pools = pools.filter(regex="^pool_").rename(columns=lambda name: name.removeprefix("pool_"))
table(pools.groupby(["direction", "variant"], sort=False).mean().T, digits=0)

# %% [markdown]
# ## Which step does the work?
#
# The full stack of iteration 2 has three parts: alignment, information maximization (IM) and
# pseudo-labels (PL). An *ablation* adds each to the plain MLP, and removes each from the stack.

# %%
ablation = [
    Variant("plain MLP", mlp, RAW),
    Variant("alignment only", mlp, ALIGNED),
    Variant("IM only", mlp, RAW, (im_prior,)),
    Variant("PL only", mlp, RAW, (agreed_pseudo_labels,)),
    Variant("all but alignment", mlp, RAW, (im_prior, agreed_pseudo_labels)),
    Variant("all but IM", mlp, ALIGNED, (agreed_pseudo_labels,)),
    Variant("all but PL", mlp, ALIGNED, (im_prior,)),
    Variant("full stack", mlp, ALIGNED, (im_prior, agreed_pseudo_labels)),
]

# %% tags=["hide-input"]
ablated = score_variants(pair, ablation, run.settings, agreement=False)
run.save("ablation", ablated[["direction", "seed", "variant", "in_domain_macro_f1", "macro_f1"]])
figure = gain_figure(ablated, run.direction_labels, baseline="plain MLP")
show(figure, "The macro-F1 of each subset of the stack minus that of the plain MLP.")

# %% tags=["remove-input"]
for direction, rows in ablated.groupby("direction"):
    mean = rows.groupby("variant")["macro_f1"].mean()
    say(
        f"**{text(run.direction_label(direction))}:** the best of the eight is “{mean.idxmax()}”, "
        f"at a macro-F1 of {mean.max():.2f}. Within its own year the plain MLP scores "
        f"{rows['in_domain_macro_f1'].mean():.2f}."
    )

# %% [markdown]
# ## Beside the paper
#
# The paper's text gives no learning rates or step counts, so ours are a reconstruction.

# %% tags=["remove-input"]
from nids_lib.present.scorecard import verdicts
from nids_lib.studies import audit_claims

verdicts(run, audit_claims.adaptation(results))

# %% [markdown]
# ## Exercises
#
# **1.** How many flows of the stricter pool would carry a *wrong* pseudo-label? Apply both filters
# to the aligned MLP, and check them against the truth.

# %% tags=["hide-cell", "solution"]
from nids_lib.methods.conformal import mondrian_thresholds, prediction_sets

network, trees = (trial(split, v, run.settings) for v in named("mlp_aligned", "hgb_aligned"))
thresholds = mondrian_thresholds(network.calibration_proba, split.calibration_y, run.settings.alpha)
sets = prediction_sets(network.target_proba, thresholds)
top_share = run.settings.adaptation.top_share
strict = agreed_labels(sets, network.target_proba, trees.target_proba, top_share)
wrong = (strict >= 0) & (strict != pair.truth("forward"))
say(f"{wrong.sum():,} of the {np.sum(strict >= 0):,} admitted flows are labelled wrongly.")
assert np.all(singleton_labels(sets)[strict >= 0] >= 0)  # The strict pool lies in the loose one.

# %% [markdown]
# **2.** Alignment promises to remove the drift of each feature. Align a flag that is set in a tenth
# of the source's flows and in a twentieth of the target's. What happens to the zeros?

# %% tags=["hide-cell", "solution"]
source_flag, target_flag = (np.float32(np.arange(100) < k).reshape(-1, 1) for k in (10, 5))
aligned = align(target_flag, source_flag)
print("share of flags set after alignment:", aligned.mean())
# A zero has rank 0.95 in the target, and at that rank the source's flag is already set.
assert aligned.min() == 1
