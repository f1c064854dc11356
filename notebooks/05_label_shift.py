# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Did only the mixture change?
#
# *Audit paper, iteration 3.*
#
# If each family looks the same in both years and only their shares differ (*label shift*), Bayes'
# rule corrects the detector for the new shares, or *prior*, and these can be estimated without
# labels. You will learn two such estimators, and how a control tells a broken assumption from a
# broken implementation.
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
from scipy.stats import norm

import nids_lib
from nids_lib import present
from nids_lib.methods.label_shift import bbse_prior, em_prior, reweight
from nids_lib.present import say, show, show_source, table, text

run = nids_lib.start(params, source, target, overrides)
run

# %% [markdown]
# ## Two estimators
#
# *Expectation–maximization* (EM; Saerens et al., 2002) reweights each prediction for a guessed
# prior $\hat\pi$, takes the average as the next guess, and repeats:
#
# $$p_c'(x) \propto p_c(x)\,\frac{\hat\pi_c}{\pi^S_c}, \qquad
# \hat\pi_c \leftarrow \operatorname{mean}_x p_c'(x)$$
#
# Here $p_c(x)$ is the model's probability that flow $x$ is of family $c$, and $\pi^S$ is the
# source's prior.
#
# *Black-box shift estimation* (BBSE; Lipton et al., 2018) uses only the predicted family. It asks
# which mixture, passed through the source's confusion matrix, gives the predictions seen on the
# target.

# %%
show_source(em_prior, bbse_prior)

# %% [markdown]
# A model trained on equal shares is right 80% of the time in each of two classes. On ten target
# flows, it answers "attack" seven times. Counting gives 0.7, but a fifth of each class is
# miscalled, so the share $q$ that explains it solves $0.8q + 0.2(1 - q) = 0.7$, which is $5/6$.

# %%
says_benign, says_attack = [0.8, 0.2], [0.2, 0.8]
calibration = np.array([says_benign] * 4 + [says_attack] * 5 + [says_benign])
ten_flows = np.array([says_benign] * 3 + [says_attack] * 7)

print("EM:  ", em_prior(ten_flows, source_prior=np.array([0.5, 0.5])).round(3))
print("BBSE:", bbse_prior(calibration, np.repeat([0, 1], 5), ten_flows).round(3))

# %% [markdown]
# Both rest on one assumption: an attack still *looks* as it did. In the toy, benign flows sit at 0
# and attacks at 4 on one feature. Each dot is one mixture, and on the dashed line EM has it right.
# Slide the attacks toward the benign flows, and watch it count them as benign.

# %% tags=["hide-input"]
noise = norm.ppf(np.arange(0.5, 200) / 200)
cases = []
for centre in np.arange(0, 4.5, 0.5):
    for tenths in range(1, 10):
        x = np.concatenate([np.tile(noise, 10 - tenths), np.tile(noise + centre, tenths)])
        likelihood = np.column_stack([norm.pdf(x, 0), norm.pdf(x, 4)])
        proba = likelihood / likelihood.sum(axis=1, keepdims=True)
        cases.append((centre, tenths / 10, em_prior(proba, np.array([0.5, 0.5]))[1].round(3)))
toy = pd.DataFrame(cases, columns=["centre", "truth", "EM"])

# %% tags=["hide-input"]
slider = alt.binding_range(min=0, max=4, step=0.5, name="attacks now sit at")
position = alt.param(name="position", value=4, bind=slider)
base = alt.Chart(toy, width=420, height=220).transform_filter(alt.datum.centre == position)
base = base.encode(alt.X("truth", title="true share of attacks"))
estimate = alt.Y("EM", title="EM's estimate").scale(domain=[0, 1])
diagonal = base.mark_line(color="grey", strokeDash=[4, 4]).encode(y="truth")
points = base.mark_circle(size=70, color="#d55e00", opacity=1).encode(estimate)
present.chart((diagonal + points).add_params(position), "EM's estimate against the true share.")

# %% [markdown]
# ## One trial
#
# The variants `hgb_em` and `mlp_em` follow the equation as the paper writes it, with the training
# set's class shares as $\pi^S$. Here is the estimate from one HGB. If only the mixture changed, the
# last two rows should agree.

# %%
from nids_lib.methods.metrics import class_shares
from nids_lib.studies.trials import trial
from nids_lib.studies.variants import named

pair = run.pair
split = pair.split("forward", seed=0)
proba = trial(split, *named("hgb_source"), run.settings).target_proba

shares = {
    "source": split.source_prior,
    "EM's estimate": em_prior(proba, split.source_prior),
    "target's truth": class_shares(pair.truth("forward"), len(pair.families)),
}
table(pd.DataFrame(shares, index=pair.families).T)

# %% [markdown]
# ## A control on which they must succeed
#
# A bad estimate could be our fault. Both learners were trained with class weights, so the prior
# built into their probabilities is closer to uniform than to $\pi^S$. We therefore add EM on
# *calibrated* probabilities: they are refitted to the calibration rows, so their prior is known to
# be that of those rows.
#
# And we add a control with label shift only: half of the calibration rows, redrawn so that the
# rarest family becomes the commonest. Each mark is one family's share as estimated in one trial,
# and on the line it is correct.

# %%
from nids_lib.studies.priors import prior_estimates

priors = prior_estimates(pair, run.settings)
run.save("priors", priors)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

figure, axes = plt.subplots(1, 2, figsize=(8.5, 4.8), sharex=True, sharey=True)
marks = {"hue": "family", "style": "estimator", "palette": present.family_colours(pair.families)}
for axis, (scenario, rows) in zip(axes, priors.groupby("scenario"), strict=True):
    axis.axline((0, 0), slope=1, color="black", linewidth=0.8)
    sns.scatterplot(rows, x="truth", y="estimate", alpha=0.7, ax=axis, **marks)
    axis.set(title=scenario, xlabel="true share of the family", ylabel="estimated share")
present.legend_below(figure, columns=3)
show(figure, "Estimated against true family shares, under label shift only and across years.")

# %% [markdown]
# One number sums up an estimate: its *total variation* from the truth, the share of the mixture
# that it gives to the wrong families. Beside it stands what the correction does to macro-F1. Cells
# give the mean ± standard deviation over both learners and all seeds.

# %%
priors["error"] = (priors["estimate"] - priors["truth"]).abs() / 2
priors["gain"] = priors["macro_f1_after"] - priors["macro_f1_before"]
keys = ["scenario", "estimator", "direction", "learner", "seed"]
trials = priors.groupby(keys).agg({"error": "sum", "gain": "first"}).reset_index()
summary = present.spread(trials, ["scenario", "estimator", "direction"], ["error", "gain"])
summary.columns = ["total variation", "change in macro-F1"]
table(summary.unstack("direction"))

# %% tags=["remove-input"]
error = trials.groupby(["scenario", "estimator", "direction"])["error"].mean()
control, across = error["label shift only"], error["other year"]
reading = (
    "The estimators work where their assumption holds, so the families themselves have changed."
    if control.max() < 0.1 and across.min() > 2 * control.max()
    else "That contrast is too weak to show that the families themselves have changed."
)
say(
    f"For every estimator and direction, the mean total variation is at most {control.max():.2f} "
    f"on the control, and at least {across.min():.2f} between "
    f"{text(run.names[0])} and {text(run.names[1])}. {reading}"
)

# %% [markdown]
# The paper offers the estimate as a free test of the assumption. It is free only in a benchmark: to
# see whether the estimate is wrong, we had to read the target's labels.
#
# ## Beside the paper

# %% tags=["remove-input"]
from nids_lib.present.scorecard import verdicts
from nids_lib.studies import audit_claims
from nids_lib.studies.scores import score_variants

results = score_variants(pair, named("hgb_source", "hgb_em"), run.settings)
verdicts(run, audit_claims.label_shift(results, priors))

# %% [markdown]
# ## Exercises
#
# **1.** Would a perfect estimate have saved the detector? Reweight HGB's probabilities with the
# target's true shares, starting from the uniform prior of its class weights.

# %% tags=["hide-cell", "solution"]
from nids_lib.methods.metrics import macro_f1

uniform = np.full(len(pair.families), 1 / len(pair.families))
corrected = reweight(proba, shares["target's truth"], uniform)
before, after = (
    macro_f1(pair.truth("forward"), p.argmax(axis=1), len(pair.families))
    for p in (proba, corrected)
)
say(f"With the true prior, macro-F1 goes from {before:.2f} to {after:.2f}.")
rarest = shares["target's truth"].argmin()  # No flow's belief in it can have grown.
assert np.all(corrected[:, rarest] <= proba[:, rarest] + 1e-12)

# %% [markdown]
# **2.** What happens if you correct twice? Take the ten flows above, correct them for EM's prior,
# and run EM again as though the probabilities were new.

# %% tags=["hide-cell", "solution"]
equal = np.array([0.5, 0.5])
once = em_prior(ten_flows, equal)
twice = em_prior(reweight(ten_flows, once, equal), equal)
print("share of attacks:", once[1].round(3), "and then", twice[1].round(3))
assert twice[1] > once[1]  # The same evidence was counted two times.
