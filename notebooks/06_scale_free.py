# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is it only a change of units?
#
# *Audit paper, iteration 4.*
#
# Suppose that faster links shrink every gap between packets, attack or not. If that is all that
# changed, a detector that sees no magnitudes should survive. You will learn two ways to remove
# magnitudes, why ranks let the class mixture into every feature, and how two innocent choices can
# together make a neural network blind.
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
from scipy.stats import norm

import nids_lib
from nids_lib import present
from nids_lib.methods import views
from nids_lib.present import listing, say, show, show_source, table, text

run = nids_lib.start(params, source, target, overrides)
run

# %% [markdown]
# ## Ranks
#
# A flow's *rank* in feature $j$ is the share of the flows of its own year, $D$, that lie at or
# below it:
#
# $$r_j(x) = \hat F_{D,j}(x_j) = P_D(X_j \le x_j)$$
#
# No change of units can alter it.

# %%
gaps = np.array([[5.0], [1], [1], [40]])
print("milliseconds:", views.ranks(gaps, domain=gaps).ravel())
print("microseconds:", views.ranks(gaps * 1000, domain=gaps * 1000).ravel())

# %% [markdown]
# The paper checks this on a control, and so do we: seven synthetic clusters, drawn again for a
# second year with every value multiplied by 1,000. `hgb_source` sees the values and `hgb_rank`
# their ranks. Scores are means of the two directions.

# %%
from nids_lib.studies.scale_control import scale_control

control = scale_control(run.settings)
run.save("scale_control", control[["direction", "seed", "variant", "macro_f1"]])
titles = {"in_domain_macro_f1": "macro-F1, same units", "macro_f1": "macro-F1, other units"}
table(control.groupby("variant", sort=False)[list(titles)].mean().rename(columns=titles))

# %% [markdown]
# The price is that a rank depends on the *other* flows. In the toy, no flow ever changes. The line
# is the boundary learned when a fifth of the flows were attacks. Change the mixture, and watch
# unchanged flows cross it.

# %% tags=["hide-input"]
values = norm.ppf(np.arange(0.5, 30) / 30)
flows = pd.DataFrame(
    {"value": [*values, *values + 6], "class": np.repeat(["benign", "attack"], 30)}
)
slider = alt.binding_range(min=0.05, max=0.95, step=0.05, name="share of attacks")
share = alt.param(name="share", value=0.2, bind=slider)
toy = alt.Chart(flows, width=420, height=220).transform_calculate(
    rank="(1 - share) * cumulativeNormal(datum.value) + share * cumulativeNormal(datum.value - 6)"
)
colour = alt.Color("class").scale(domain=["benign", "attack"], range=["#8c8c8c", "#d55e00"])
dots = toy.mark_circle(size=50).encode(alt.X("value", title="feature"), alt.Y("rank:Q"), colour)
boundary = alt.Chart(pd.DataFrame({"rank": [0.8]})).mark_rule().encode(y="rank")
present.chart((dots + boundary).add_params(share), "Ranks of fixed flows as the mixture changes.")

# %% [markdown]
# ## Ratios
#
# A ratio of two quantities in the same unit has no unit, and depends on no other flow. The paper
# names the kinds of ratio that it used, but not the list; these 17 are ours. Here "forward" is the
# direction of packets, and FIN to URG are TCP's flags.

# %%
table(pd.DataFrame(views.RATIOS, index=["numerator", "denominator"]).T, exact=True)

# %% [markdown]
# ## Do they help?
#
# Five of [the paper's sixteen variants](methods.md) see ranks, ratios or both. The one named
# `invariant` also trains on blends of two flows (mixup; Zhang et al., 2018), with a fifth of the
# features dropped at random. We add `mlp_rank`, the MLP on ranks alone. Right of zero, a variant
# beats the source HGB.
#
# A model is *blind* when its recall is under 0.01 on every attack family. *ATC* is the accuracy
# that a label-free dashboard would claim; [chapter 8](08_monitoring.ipynb) takes it apart.

# %%
from nids_lib.present.comparisons import gain_figure
from nids_lib.studies.scores import score_variants
from nids_lib.studies.variants import SIXTEEN, named

pair = run.pair
results = score_variants(pair, [*SIXTEEN, *named("mlp_rank")], run.settings)
shown = results.query("iteration == 4 or variant in ['hgb_source', 'mlp_rank']")
figure = gain_figure(shown, run.direction_labels, baseline="hgb_source")
show(figure, "The macro-F1 of each scale-free variant minus that of the source HGB.")

# %% tags=["remove-input"]
blind = results[results["iteration"].notna() & results["blind"]]
extra = results[results["variant"] == "mlp_rank"]
if len(blind):
    say(
        f"Over all sixteen variants, {len(blind)} of {results['iteration'].count()} trials are "
        f"blind. They belong to {listing(blind['variant'].unique())}."
    )
else:
    say("None of the sixteen variants is blind in any trial.")
say(
    f"The extra `mlp_rank` is blind in {extra['blind'].sum()} of its {len(extra)} trials, with a "
    f"mean ATC of {extra['atc'].mean():.3f} at an accuracy of {extra['accuracy'].mean():.2f}."
)

# %% [markdown]
# ## How to blind a network
#
# Take a flag that is set in one source flow of 10,000. With $P(X \le x)$, all the zeros tie at the
# *top* of their range, rank 0.9999, so the column is nearly constant and its standard deviation is
# tiny. Now let the flag be set in 1% of the target's flows. Every zero moves to rank 0.99, and
# standardization magnifies that: the MLP receives a *z-score*, the distance from the source's mean
# in the source's standard deviations.

# %%
from nids_lib.methods.scaling import fit_scaler

source_flag, target_flag = (np.float32(np.arange(10_000) < k).reshape(-1, 1) for k in (1, 100))
for ties in ("top", "middle"):
    scale = fit_scaler(views.ranks(source_flag, source_flag, ties))
    z_score = scale(views.ranks(target_flag, target_flag, ties))[-1, 0]
    print(f"ties at the {ties}: an ordinary target flow has a z-score of {z_score:,.0f}")

# %% [markdown]
# An input that large can drown all the others, in every flow alike, so that all flows get the same
# confident answer. Ranking ties at their *middle* keeps 0 and 1 half a rank apart, so it takes a
# far larger change in the flag's frequency to do the same harm.

# %%
show_source(views.cdf)

# %% [markdown]
# Does it happen in this run? For each feature we take the median z-score that `mlp_rank` receives
# on the target. Without a shift, it would be about 1 in size at most.

# %% tags=["hide-input"]
for direction in run.direction_labels:
    split = pair.split(direction, seed=0)
    scale = fit_scaler(views.ranks(split.train_x, split.train_x))
    typical = np.abs(np.median(scale(views.ranks(split.target_x, split.target_x)), axis=0))
    largest = pd.Series(typical, run.source.features.columns).nlargest(3)
    inputs = listing(f"{name} ({value:,.0f})" for name, value in largest.items())
    say(f"**{text(run.direction_label(direction))}:** the furthest from zero are {inputs}.")

# %% [markdown]
# To tell the two choices apart, we vary them separately: top ranks or mid-ranks, standardized or
# not. The first row follows the paper's equations as written. Ties also enter the quantile
# alignment of [chapter 4](04_adaptation.ipynb), so we vary them there too.

# %%
from nids_lib.studies.parts import ALIGNED, RANK, hgb, mlp, own_ranks
from nids_lib.studies.recipe import Variant, View

mid_ranks = View(partial(views.ranks, ties="middle"), partial(own_ranks, ties="middle"))
unstandardized = partial(mlp, standardize=False)
choices = [
    Variant("MLP, top ranks, standardized", mlp, RANK),
    Variant("MLP, top ranks, not standardized", unstandardized, RANK),
    Variant("MLP, mid-ranks, standardized", mlp, mid_ranks),
    Variant("MLP, mid-ranks, not standardized", unstandardized, mid_ranks),
    Variant("HGB, aligned by top ranks", hgb, ALIGNED),
    Variant("HGB, aligned by mid-ranks", hgb, View(target=partial(views.align, ties="middle"))),
]

# %% tags=["hide-input"]
varied = score_variants(pair, choices, run.settings, agreement=False)
columns = ["macro_f1", "atc", "blind"]
run.save("ties", varied[["direction", "seed", "variant", "accuracy", "abstention", *columns]])
summary = present.spread(varied, ["direction", "variant"], ["macro_f1", "atc"])
summary.columns = ["macro-F1", "ATC"]
summary["blind trials"] = varied.groupby(["direction", "variant"])["blind"].sum()
table(summary)

# %% tags=["remove-input"]
networks = varied[varied["variant"].str.startswith("MLP")].groupby("variant", sort=False)
blinded, f1 = networks["blind"].sum().to_numpy(), networks["macro_f1"].mean().to_numpy()
say(
    f"With top ranks and standardization, the MLP is blind in {blinded[0]} of "
    f"{networks.size().iloc[0]} trials, at a mean macro-F1 of {f1[0]:.2f}. Without "
    f"standardization it is blind in {blinded[1]}, at {f1[1]:.2f}; with mid-ranks in {blinded[2]}, "
    f"at {f1[2]:.2f}; and with both changes in {blinded[3]}, at {f1[3]:.2f}."
)

# %% [markdown]
# ## Beside the paper

# %% tags=["remove-input"]
from nids_lib.present.scorecard import verdicts
from nids_lib.studies import audit_claims

verdicts(run, audit_claims.scale_free(results, control))

# %% [markdown]
# ## Exercises
#
# **1.** Ranks survive more than a change of units. Check that a square root leaves them alone too.

# %% tags=["hide-cell", "solution"]
print(views.ranks(np.sqrt(gaps), np.sqrt(gaps)).ravel())
assert np.array_equal(views.ranks(np.sqrt(gaps), np.sqrt(gaps)), views.ranks(gaps, gaps))

# %% [markdown]
# **2.** Break the control with the mixture alone. Keep the units equal, drop nine tenths of the
# second year's attacks, and score HGB on raw features and on ranks.

# %% tags=["hide-cell", "solution"]
from nids_lib.studies.scale_control import scaled_pair

same_units = scaled_pair(factor=1.0)
second = same_units.years[1]
remixed = same_units.where(second.rows >= 0, (second.y == 0) | (second.rows % 10 == 0))
once = run.settings.model_copy(update={"seeds": 1})
scores = score_variants(remixed, named("hgb_source", "hgb_rank"), once, agreement=False)
mean = scores[scores["direction"] == "forward"].groupby("variant")["macro_f1"].mean()
table(mean.rename("macro-F1"))
assert mean["hgb_rank"] < mean["hgb_source"]
