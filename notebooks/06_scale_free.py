# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 6. Is it only a change of units? Ranks and ratios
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

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
from functools import partial

import altair as alt
import numpy as np
import pandas as pd
from scipy.stats import norm

import nids_lib
from nids_lib import present
from nids_lib.data.features import AUDIT_FAMILIES, FEATURES
from nids_lib.methods.scaling import fit_scaler
from nids_lib.methods.views import RATIOS, RATIOS_NEED, align
from nids_lib.present import listing, table, variant_listing
from nids_lib.studies.claims import MATTERS, claim, trials_of
from nids_lib.studies.intervals import all_of, over_seeds
from nids_lib.studies.parts import hgb, invariant_mlp, mlp
from nids_lib.studies.protocol import Pair, Year
from nids_lib.studies.recipe import Variant, View
from nids_lib.studies.scores import MONITORS, score_variants

# %%
run = nids_lib.start(params, source, target, overrides)
pair, settings = run.pair, run.settings
here = present.this_run(run)
run

# %% [markdown]
# ## Ranks
#
# A flow's *rank* in feature $j$ is the share of the flows of its own year, $D$, that lie at or
# below it:
#
# $$r_j(x) = \hat F_{D,j}(x_j) = P_D(X_j \le x_j)$$
#
# Equal values thus share the *top* of their range. Later we try its *middle* too.


# %% tags=["method"]
def ranks(x, domain, ties="top"):
    """Both are tables with a row per flow. A missing value stays missing."""
    ranked = np.empty(x.shape, dtype=np.float32, order="F")
    for j in range(x.shape[1]):
        known = np.sort(domain[~np.isnan(domain[:, j]), j])
        count = np.searchsorted(known, x[:, j], side="right")
        if ties == "middle":
            below = np.searchsorted(known, x[:, j], side="left")
            count = (below + count) / 2
        ranked[:, j] = count / max(len(known), 1)
    ranked[np.isnan(x)] = np.nan
    return ranked


# %% [markdown]
# No change of units can alter it.

# %%
gaps = np.array([[5.0], [1], [1], [40]])
print("milliseconds:", ranks(gaps, domain=gaps).ravel())
print("microseconds:", ranks(gaps * 1000, domain=gaps * 1000).ravel())

# %% [markdown]
# A *view* says what is done to each year's features before a learner sees them. Source flows are
# ranked among the training flows, and target flows among themselves.


# %%
def rank_view(ties):
    def of_source(x, train_x):
        return ranks(x, train_x, ties)

    def of_target(x, train_x):
        return ranks(x, x, ties)

    return View(of_source, of_target)


RANK = rank_view("top")

# %% [markdown]
# The paper checks this on a control, and so do we: seven synthetic clusters, drawn again for a
# second year with every value multiplied by 1,000. HGB sees first the values, and then
# their ranks. Scores are means of the two directions.


# %%
def scaled_pair(factor):
    random = np.random.default_rng(0)
    y = np.repeat(range(7), 150)
    centres = random.normal(size=(7, 10))
    first = random.lognormal(centres[y], 0.2).astype(np.float32)
    second = random.lognormal(centres[y], 0.2).astype(np.float32) * factor
    rows = np.arange(len(y))
    years = Year(first, y, rows), Year(second, y, rows)
    return Pair(AUDIT_FAMILIES, years, features=tuple("abcdefghij"))


two_views = [Variant("hgb_source", hgb), Variant("hgb_rank", hgb, RANK)]
control = score_variants(scaled_pair(factor=1_000), two_views, settings, monitors={})
kept = ["direction", "seed", "variant", "macro_f1", "flows"]
run.save("scale_control", control[kept], simulated=True)

titles = {
    "in_domain_macro_f1": "macro-F1, same units",
    "macro_f1": "macro-F1, other units",
}
means = control.groupby("variant", sort=False)[list(titles)].mean()
table(means.rename(columns=titles), exact=True, caption="Synthetic clusters")

# %% [markdown]
# The price is that a rank depends on the *other* flows. In the toy, no flow ever changes. The line
# is the boundary learned when a fifth of the flows were attacks. Change the mixture, and watch
# unchanged flows cross it.

# %% tags=["hide-input"]
values = norm.ppf(np.arange(0.5, 30) / 30)
flows = pd.DataFrame({"value": [*values, *values + 6]})
flows["class"] = np.repeat(["benign", "attack"], 30)
share = present.slider("share", "share of attacks", 0.05, 0.95, step=0.05, value=0.2)
toy = alt.Chart(flows, width=420, height=220).transform_calculate(
    rank="(1 - share) * cumulativeNormal(datum.value) + share * cumulativeNormal(datum.value - 6)"
)
colour = alt.Color("class").scale(
    domain=["benign", "attack"], range=["#8c8c8c", "#d55e00"]
)
dots = toy.mark_circle(size=50).encode(
    alt.X("value", title="feature"), alt.Y("rank:Q"), colour
)
boundary = alt.Chart(pd.DataFrame({"rank": [0.8]})).mark_rule().encode(y="rank")
present.chart(
    (dots + boundary).add_params(share), "Ranks of fixed flows as the mixture changes."
)

# %% [markdown]
# ## Ratios
#
# A ratio of two quantities in the same unit has no unit, and depends on no other flow. The paper
# names the kinds of ratio that it used, but not the list; these 17 are ours. Here "forward" is the
# direction of packets, and FIN to URG are TCP's flags.

# %%
table(pd.DataFrame(RATIOS, index=["numerator", "denominator"]).T, exact=True)


# %% tags=["method"]
def ratios(x, features):
    """A column per ratio. One with a zero denominator, or an absent part, is missing."""
    flows = pd.DataFrame(x, columns=features).reindex(columns=FEATURES)
    columns = []
    for numerator, denominator in RATIOS.values():
        columns.append(flows.eval(f"({numerator}) / ({denominator})"))
    quotients = np.column_stack(columns).astype(np.float32)
    return np.where(np.isfinite(quotients), quotients, np.nan)


# %%
def only_ratios(x, train_x, features):
    return ratios(x, features)


def and_ratios(transform):
    def both(x, train_x, features):
        return np.hstack([transform(x, train_x), ratios(x, features)])

    return both


RATIO = View(only_ratios, only_ratios)
RANK_RATIO = View(and_ratios(RANK.source), and_ratios(RANK.target))

# %% [markdown]
# ## Do they help?
#
# Five of [the paper's sixteen variants](../docs/methods.md#names) see ranks, ratios or both. One
# also trains on blends of two flows (*mixup*; Zhang et al., 2018), with a fifth of the features
# dropped at random. We add the MLP on ranks alone. Add a line, and your own variant joins them.

# %%
variants = [
    Variant("hgb_source", hgb),
    Variant("hgb_rank", hgb, RANK),
    Variant("hgb_ratio", hgb, RATIO, needs=RATIOS_NEED),
    Variant("hgb_rank_ratio", hgb, RANK_RATIO, needs=RATIOS_NEED),
    Variant("mlp_rank_ratio", mlp, RANK_RATIO, needs=RATIOS_NEED),
    Variant("mlp_rank_ratio_invariant", invariant_mlp, RANK_RATIO, needs=RATIOS_NEED),
    Variant("mlp_rank", mlp, RANK),
]

# %%
present.left_out(variants, pair)
run.save("scale_free", score_variants(pair, variants, settings, MONITORS))

# %% [markdown]
# Right of zero, a variant beats the source HGB. A model is *blind* when its recall is under 0.01 on
# every attack family. *ATC* is the accuracy that a label-free dashboard would claim;
# [chapter 8](08_monitoring.ipynb) takes it apart.

# %%
for origin, scores in present.results(run, "scale_free"):
    figure = present.gain_figure(scores, origin.direction_labels, baseline="hgb_source")
    origin.show(
        figure, "The macro-F1 of each scale-free variant minus that of the source HGB."
    )

# %% tags=["remove-input"]
for origin, scores in present.results(run, "scale_free"):
    blind = scores[scores["blind"]]
    sentence = f"{len(blind)} of these {len(scores)} trials are blind."
    if len(blind):
        sentence += (
            f" They belong to {variant_listing(blind['variant'].unique())}, and have a mean ATC of "
            f"{blind['atc'].mean():.3f} at an accuracy of {blind['accuracy'].mean():.2f}."
        )
    origin.say(sentence)

# %% [markdown]
# ## How to blind a network
#
# Take a flag that is set in one source flow of 10,000. With $P(X \le x)$, all the zeros tie at the
# *top* of their range, rank 0.9999, so the column is nearly constant and its standard deviation is
# tiny. Now let the flag be set in 1% of the target's flows. Every zero moves to rank 0.99, and
# standardization magnifies that: the MLP receives a *z-score*, the distance from the source's mean
# in the source's standard deviations.

# %%
source_flag = np.float32(np.arange(10_000) < 1).reshape(-1, 1)
target_flag = np.float32(np.arange(10_000) < 100).reshape(-1, 1)
for ties in ("top", "middle"):
    scale = fit_scaler(ranks(source_flag, source_flag, ties))
    z_score = scale(ranks(target_flag, target_flag, ties))[-1, 0]
    print(
        f"ties at the {ties}: an ordinary target flow has a z-score of {z_score:,.0f}"
    )

# %% [markdown]
# An input that large can drown all the others, in every flow alike, so that all flows get the same
# confident answer. Ranking ties at their *middle* keeps 0 and 1 half a rank apart, so it takes a
# far larger change in the flag's frequency to do the same harm.

# %% [markdown]
# Does it happen? For each feature we take the median z-score that the MLP on ranks receives on
# the target. Without a shift, it would be about 1 in size at most.

# %%
tables = []
for direction in run.direction_labels:
    split = pair.split(direction, seed=0)
    scale = fit_scaler(ranks(split.train_x, split.train_x))
    inputs = scale(ranks(split.target_x, split.target_x))
    typical = {"feature": pair.features, "z_score": np.median(inputs, axis=0)}
    tables.append(pd.DataFrame({"direction": direction} | typical))
run.save("rank_inputs", pd.concat(tables))

# %% tags=["remove-input"]
for origin, inputs in present.results(run, "rank_inputs", exact=True):
    for direction, rows in inputs.groupby("direction"):
        sizes = rows.set_index("feature")["z_score"].abs().nlargest(3)
        large = [f"{name} ({size:,.0f})" for name, size in sizes.items() if size >= 3]
        origin.say(f"the largest above 3 are {listing(large)}.", direction)

# %% [markdown]
# To tell the two choices apart, we vary them separately: top ranks or mid-ranks, standardized or
# not. The first row follows the paper's equations as written. Ties also enter the quantile
# alignment of [chapter 4](04_adaptation.ipynb), so we vary them there too.

# %%
MID_RANK = rank_view("middle")
unstandardized = partial(mlp, standardize=False)
choices = [
    Variant("MLP, top ranks, standardized", mlp, RANK),
    Variant("MLP, top ranks, not standardized", unstandardized, RANK),
    Variant("MLP, mid-ranks, standardized", mlp, MID_RANK),
    Variant("MLP, mid-ranks, not standardized", unstandardized, MID_RANK),
    Variant("HGB, aligned by top ranks", hgb, View(target=align)),
    Variant(
        "HGB, aligned by mid-ranks", hgb, View(target=partial(align, ties="middle"))
    ),
]
varied = score_variants(pair, choices, settings, MONITORS)
columns = ["accuracy", "abstention", "macro_f1", "atc", "blind"]
run.save("ties", varied[["direction", "seed", "variant", *columns]])

# %%
keys = ["direction", "variant"]
for origin, scores in present.results(run, "ties"):
    summary = present.spread(scores, keys, ["macro_f1", "atc"])
    summary.columns = ["macro-F1", "ATC"]
    summary["blind trials"] = scores.groupby(keys)["blind"].sum()
    origin.table(summary)

# %% [markdown]
# ## Beside the paper


# %%
@claim(
    "Ranks cure a pure change of scale",
    published="synthetic control 0.10 → 1.00",
    rule="on synthetic clusters, macro-F1 is under 0.5 raw and over 0.9 on ranks",
)
def ranks_cure_scale(scale_control):
    scores = []
    for name in ["hgb_source", "hgb_rank"]:
        rows = trials_of(scale_control, name)
        scores.append(over_seeds(rows["macro_f1"], rows["flows"], is_share=True))
    raw, ranked = scores
    return f"{raw} → {ranked}", all_of(raw.below(0.5), ranked.above(0.9))


@claim(
    "Scale-free views fail on the real pair",
    published="below the raw baseline: ranks 0.065; ratios 0.165–0.182",
    rule="averaged over the directions, HGB loses over 0.05 of macro-F1 on ranks, and on ratios",
)
def scale_free_views_fail(scale_free):
    raw = trials_of(scale_free, "hgb_source")
    losses = []
    for name in ["hgb_rank", "hgb_ratio"]:
        loss = raw["macro_f1"] - trials_of(scale_free, name)["macro_f1"]
        losses.append(over_seeds(loss, raw["flows"]))
    measured = "it loses {} on ranks, and {} on ratios".format(*losses)
    return measured, all_of(*(loss.above(MATTERS) for loss in losses))


present.verdicts(
    run, "claims_06", [ranks_cure_scale, scale_free_views_fail], exact=True
)

# %% [markdown]
# ## What we learned
#
# Ranks undo any change of units, but a flow's rank depends on all the other flows, so a new mixture
# moves every feature. Ratios avoid that, and throw away the sizes. The sharpest lesson is in the
# details: ranking ties at the top, and then standardizing, can turn one rare flag into an input
# that drowns all the others. The network then gives every flow the same sure answer.
#
# ## Exercises
#
# **1.** Benign flows have the sizes 1 to 8, and attacks are larger. No flow changes, but the 2
# attacks become 24. What is the rank of the smallest attack before, and after?

# %% tags=["exercise"]
before = np.array([*range(1, 9), 101, 102.0]).reshape(-1, 1)
after = np.array([*range(1, 9), *range(101, 125)], float).reshape(-1, 1)

answer = None  # [before, after]; use `ranks`
present.check(answer, "d0423d55")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = [ranks(before, before)[8, 0], ranks(after, after)[8, 0]]
# ```
#
# It falls from 0.90 to 0.28, which was a benign flow's rank. The mixture alone has moved this
# attack across the boundary.
#
# </details>

# %% [markdown]
# **2.** A flag is set in 1 source flow of 1,000, and in 100 target flows of 1,000. What z-score
# does an ordinary target flow get with ties at the top, and with ties in the middle?

# %% tags=["exercise"]
rare = np.float32(np.arange(1_000) < 1).reshape(-1, 1)
common = np.float32(np.arange(1_000) < 100).reshape(-1, 1)

answer = None  # [top, middle], rounded to hundreds
present.check(answer, "473e2a57")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = []
# for ties in ["top", "middle"]:
#     scale = fit_scaler(ranks(rare, rare, ties))
#     z_score = scale(ranks(common, common, ties))[-1, 0]
#     answer.append(round(z_score, -2))
# ```
#
# About −3,200, against less than 5 in size. One line of the method, which a paper may not even
# mention, decides whether the network goes blind.
#
# </details>
