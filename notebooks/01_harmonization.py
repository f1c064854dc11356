# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Are the two years the same kind of data?
#
# *Audit paper, iteration 1 of 4: harmonization.*
#
# A *flow* is one network conversation, which the exporter CICFlowMeter sums up in numbers: packet
# counts, sizes, gaps and flags. CIC-IDS2017 and CSE-CIC-IDS2018 come from two versions of it, and
# spell their columns and labels differently. A detector will be trained on one year, the *source*,
# and deployed on the other, the *target*.
#
# You will learn how the two are brought into one table, how to measure *drift*, a change in the
# features' distribution, and how repeated rows can distort a score.
# %% tags=["parameters", "label-free"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %%
import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import nids_lib
from nids_lib import present
from nids_lib.present import listing, say, show, table, text

run = nids_lib.start(params, source, target, overrides)
run

# %% [markdown]
# ## One name for each column
#
# Columns are matched by name, never by position. Here are five of the 77 features that both years
# share; [Data](data.md) lists them all with their units. In our names, `fwd` packets come from the
# conversation's opener, `bwd` ones reply, and `iat` is the gap between packets.

# %%
from nids_lib.data.schema import HEADERS

examples = ["dst_port", "tot_fwd_pkts", "flow_byts_s", "pkt_len_min", "init_fwd_win_byts"]
table(pd.DataFrame(HEADERS).loc[examples], exact=True)

# %% [markdown]
# A shared name does not promise a shared meaning. Exporters differ in how they count flags and
# bytes, and such a difference would pass for drift.

# %% tags=["hide-input"]
from nids_lib.data.exporters import differing_columns

differing = differing_columns(run.source, run.target)
for reason, rows in differing.groupby("reason"):
    say(f"**Not comparable here:** {listing(rows['feature'])}. {reason}", exact=True)
if differing.empty:
    say("A check of the values finds no sign that a column changed its meaning.", exact=True)

# %% [markdown]
# ## Every line accounted for
#
# Loading the files leaves a *ledger*. Each flow that is `read` is either `kept` or `dropped` for a
# named reason, such as `over_cap` (see below). Rows such as `missing_values` count defects among
# the kept flows. `ledger.csv`, at the foot of the page, has each file's counts.

# %%
years = dict(zip(run.names, (run.source, run.target), strict=True))
ledger = pd.concat({name: flows.ledger for name, flows in years.items()}, names=["year"])
ledger = ledger.reset_index("year")
run.save("ledger", ledger)
totals = ledger.groupby("year", sort=False).sum(numeric_only=True)
table(totals.loc[:, totals.any()].T, exact=True)

# %% [markdown]
# ## One name for each attack
#
# Labels name tools, and the tools differ between years, so we group them into *families*. The
# misspellings are the files' own.

# %% tags=["hide-input"]
labelled = {name: flows for name, flows in years.items() if flows.family is not None}
spellings = {
    name: flows.details["label"].groupby(flows.family).agg(lambda s: ", ".join(sorted(set(s))))
    for name, flows in labelled.items()
}
table(pd.DataFrame(spellings), exact=True)

# %% [markdown]
# As in the paper, a family that exceeds its *cap* is cut down to a random sample, and the audit
# keeps the families with enough flows in both years. This uses the target's labels: not to train
# anything, but to build the benchmark. Caps can also make attacks far more common than on the
# network.

# %% tags=["hide-input"]
counts = pd.DataFrame({name: flows.family.value_counts() for name, flows in labelled.items()})
in_files = pd.DataFrame({name: flows.family_counts for name, flows in labelled.items()})
sizes = pd.concat({"in the files": in_files, "kept": counts}, axis=1).fillna(0).astype(int)
run.save("families", sizes.stack().rename_axis(["family", "year"]).reset_index())
table(sizes, exact=True)

# %% tags=["remove-input"]
both_labelled = len(labelled) == 2
families = run.pair.families if both_labelled else tuple(counts.index)
left_out = listing(sorted(set(sizes.index) - set(families)))
rule = f"Left out, with under {run.settings.min_flows} flows in some year: {left_out}."
say(rule if both_labelled else "The target has no labels, so it has no families.", exact=True)

# %% [markdown]
# The *class mixture* is the share of each family. When it changes while each family looks as it
# did, we speak of *label shift*.

# %% tags=["hide-input"]
mixture = counts.loc[list(families)] / counts.loc[list(families)].sum()
figure, axis = plt.subplots(figsize=(7.5, 2.4))
mixture.T.plot.barh(stacked=True, color=present.family_colours(families), width=0.7, ax=axis)
axis.set(xlabel="share of flows", xlim=(0, 1), ylim=(len(labelled) - 0.5, -0.5))
present.legend_below(figure)
show(figure, "Stacked bars of the share of each family in each year.")

# %% [markdown]
# ## How far did the features move?
#
# Let $F(x)$ be the share of a year's flows in which one feature is at most $x$. The
# *Kolmogorov–Smirnov distance* is the largest gap between the two years' curves:
#
# $$D = \max_x \lvert F_{\text{source}}(x) - F_{\text{target}}(x) \rvert$$
#
# It is 0 for equal samples and 1 for samples that do not overlap.

# %%
from nids_lib.studies.drift import feature_drift, ks_distance

print("equal:       ", ks_distance(np.array([1.0, 2, 3, 4]), np.array([1.0, 2, 3, 4])))
print("half overlap:", ks_distance(np.array([1.0, 2, 3, 4]), np.array([3.0, 4, 5, 6])))

# %% [markdown]
# Why report the distance, and not its p-value? With enough flows, any difference is significant.
# Raise the number of flows per year below, and see how small a distance falls under the dashed
# line, p = 0.05.

# %% tags=["hide-input"]
flows = alt.param(name="power", value=2, bind=alt.binding_range(min=1, max=6, name="log₁₀ flows"))
toy = alt.Chart(pd.DataFrame({"distance": np.geomspace(0.001, 1, 60)}), width=420, height=180)
toy = toy.transform_calculate(p="min(1, 2 * exp(-pow(10, power) * pow(datum.distance, 2)))")
curve = toy.mark_line(color="#0072b2").encode(
    alt.X("distance", title="Kolmogorov–Smirnov distance").scale(type="log"),
    alt.Y("p:Q", title="approximate p-value").scale(domain=[0, 1]),
)
level = alt.Chart(pd.DataFrame({"p": [0.05]})).mark_rule(strokeDash=[4, 4]).encode(y="p")
present.chart(curve.add_params(flows) + level, "The p-value of each distance at a chosen size.")

# %% [markdown]
# So we compare each distance with a control that has no shift: two random halves of the source. A
# dot well above its cross is more than sampling noise. A new mixture alone can cause that (exercise
# 2).

# %%
if both_labelled:
    drift = feature_drift(*(year.x for year in run.pair.years))
else:
    drift = feature_drift(run.source.features.to_numpy(), run.target.features.to_numpy())
run.save("drift", drift)

# %% tags=["hide-input"]
ranked = drift.sort_values("across_years", ascending=False, ignore_index=True)
figure, (everything, top) = plt.subplots(1, 2, figsize=(8.5, 3.6))
everything.plot(ranked.index + 1, ranked["across_years"], "o", markersize=4, label="across years")
everything.plot(ranked.index + 1, ranked["no_shift"], "x", markersize=4, label="no shift")
everything.set(xlabel="features, most moved first", ylabel="Kolmogorov–Smirnov distance")
everything.legend()
top.barh(ranked["feature"][9::-1], ranked["across_years"][9::-1])
top.set(xlabel="Kolmogorov–Smirnov distance", title="The ten that moved most")
show(figure, "The distance of every feature across years and with no shift, and the ten largest.")

# %% tags=["remove-input"]
from nids_lib.present.scorecard import verdicts
from nids_lib.studies import audit_claims

verdicts(run, audit_claims.drift(drift))

# %% [markdown]
# ## Copies and contradictions
#
# An attack tool that repeats itself can leave many flows with exactly the same 77 values. A random
# split then tests a model on copies of its training rows. Worse, if identical rows carry different
# labels, no model can get them all right. The table gives the share of each family's flows that
# *repeat* an earlier one, and the share that are *contradicted* by a twin in another family.

# %%
from nids_lib.data.duplicates import row_hashes


def copies(flows):
    rows = pd.DataFrame({"family": flows.family, "vector": row_hashes(flows.features)})
    rows["repeat"] = rows.duplicated(["family", "vector"])
    rows["contradicted"] = rows.groupby("vector")["family"].transform("nunique") > 1
    return rows.groupby("family")[["repeat", "contradicted"]].mean()


defects = pd.concat({name: copies(flows) for name, flows in labelled.items()}, names=["year"])
run.save("duplicates", defects.reset_index())
table(defects.unstack("year").reindex(families), exact=True)

# %% tags=["remove-input"]
for name in labelled:
    shares = defects.loc[name].reindex(families)
    say(
        f"**{text(name)}:** families in which most flows repeat an earlier one: "
        f"{listing(shares.index[shares['repeat'] > 0.5])}. Families in which over a tenth have a "
        f"twin under another label: {listing(shares.index[shares['contradicted'] > 0.1])}.",
        exact=True,
    )

# %% [markdown]
# ## Exercises
#
# **1.** What is the best accuracy that any model could reach on the source's own rows? For each
# distinct vector, it can do no better than to answer that vector's commonest family.

# %% tags=["hide-cell", "solution"]
votes = pd.crosstab(row_hashes(run.source.features), run.source.family.to_numpy())
right, total = votes.max(axis=1).sum(), len(run.source.features)
ceiling = right / total
say(f"The best model gets {right:,} of {total:,} rows right: {ceiling:.2%}.", exact=True)
assert ceiling >= run.source.family.value_counts(normalize=True).max()

# %% [markdown]
# **2.** Features can drift although no family changes. Keep the source's attacks and only a tenth
# of its benign flows, and count the features whose distance from the full source exceeds 0.1.

# %% tags=["hide-cell", "solution"]
kept = (run.source.family != "benign") | (run.source.features.index % 10 == 0)
x = run.source.features.to_numpy()
remixed = feature_drift(x, x[kept])["across_years"]
say(f"The mixture alone moves {(remixed > 0.1).sum()} features that far.", exact=True)
# Dropping a share of the rows moves a distribution function by at most that share.
assert remixed[run.source.features.notna().all().to_numpy()].max() <= 1 - kept.mean() + 1e-9
