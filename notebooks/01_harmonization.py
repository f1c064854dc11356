# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 1. Are the two years the same kind of data? Drift and the KS distance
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

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import nids_lib
from nids_lib import present
from nids_lib.data.duplicates import row_hashes
from nids_lib.data.exporters import differing_columns
from nids_lib.data.pairing import left_out_features, shared_features
from nids_lib.data.schema import HEADERS
from nids_lib.present import listing, table
from nids_lib.studies.claims import claim
from nids_lib.studies.intervals import Interval

# %%
run = nids_lib.start(params, source, target, overrides)
here = present.this_run(run, exact=True)
run

# %% [markdown]
# ## One flow
#
# A conversation travels as *packets*, small pieces of data. Each has a header with *flags*:
# yes-or-no signals such as “open”, “close” or “reset”. Here are one benign flow and one attack from
# this run, in six of their features. The destination port names the service: 80 is the web, 21 file
# transfer and 22 remote login. A detector sees only such numbers, and never what was said.

# %%
readings = {
    "dst_port": "destination port",
    "flow_duration": "duration (µs)",
    "tot_fwd_pkts": "packets sent",
    "tot_bwd_pkts": "packets received",
    "totlen_fwd_pkts": "bytes sent",
    "totlen_bwd_pkts": "bytes received",
}
flows = run.source.features.set_axis(run.source.family)
is_attack = pd.Series(flows.index != "benign")
two_flows = flows.iloc[is_attack.drop_duplicates().sort_values().index]
shown = [name for name in readings if name in flows] or list(flows)[:6]
here.table(two_flows[shown].rename(columns=readings).T, digits=0)

# %% [markdown]
# ## What each attack does
#
# | Family | What the attacker does | What its flows look like |
# |---|---|---|
# | `botnet` | An infected machine asks its master for orders. | Small, regular and alike. |
# | `ftp_bruteforce` | Guesses passwords for file transfer. | A few tiny messages to port 21. |
# | `ssh_bruteforce` | Guesses passwords for remote login. | A handshake, then tries, on port 22. |
# | `dos` | One machine exhausts a web server. | Heavy requests, or ones that never end. |
# | `ddos` | Many machines flood a server. | One small request, over and over. |
# | `web` | Tries logins or injects code on a website. | Much like browsing. |
# | `portscan` | Knocks on every port. | One packet each way. |
# | `infiltration` | Explores from a machine that it took over. | Rare and varied. |
#
# ## One name for each column
#
# Columns are matched by name, never by position. Here are five of the 77 features that the two CIC
# years share; [Data](../docs/data.md) lists them all with their units. In our names, `fwd` packets
# come from the conversation's opener, `bwd` ones reply, and `iat` is the gap between packets.

# %%
examples = [
    "dst_port",
    "tot_fwd_pkts",
    "flow_byts_s",
    "pkt_len_min",
    "init_fwd_win_byts",
]
table(pd.DataFrame(HEADERS).loc[examples], exact=True)

# %% [markdown]
# A shared name does not promise a shared meaning. Exporters differ in how they count flags and
# bytes, and such a difference would pass for drift.

# %%
shared = shared_features(run.source, run.target)
one_sided = left_out_features(run.source, run.target)
differing = differing_columns(run.source, run.target)

# %% tags=["remove-input"]
here.say(
    f"the years share {len(shared)} features. "
    f"Left out, since only one year has them: {listing(one_sided)}."
)
for reason, rows in differing.groupby("reason"):
    here.say(f"not comparable are {listing(rows['feature'])}. {reason}")
if differing.empty:
    here.say("a check of the values finds no sign that a column changed its meaning.")

# %% [markdown]
# ## Every line accounted for
#
# Loading the files leaves a *ledger*. Each flow that is `read` is either `kept` or `dropped` for a
# named reason, such as `over_cap` (see below). Rows such as `missing_values` count defects among
# the kept flows. `ledger.csv`, at the foot of the page, has each file's counts.

# %%
years = dict(zip(run.names, [run.source, run.target], strict=True))
ledgers = {name: flows.ledger for name, flows in years.items()}
ledger = pd.concat(ledgers, names=["year"])
run.save("ledger", ledger.reset_index("year"))

# %%
for origin, rows in present.results(run, "ledger", exact=True):
    totals = rows.groupby("year", sort=False).sum(numeric_only=True)
    origin.table(totals.loc[:, totals.any()].T)

# %% [markdown]
# ## One name for each attack
#
# Labels name tools, and the tools differ between years, so we group them into *families*. The
# misspellings are the files' own.

# %%
labelled = {name: flows for name, flows in years.items() if flows.family is not None}
spellings = {}
for name, flows in labelled.items():
    labels = flows.details["label"].groupby(flows.family).unique()
    spellings[name] = labels.map(sorted).str.join(", ")
here.table(pd.DataFrame(spellings))

# %% [markdown]
# As in the paper, a family that exceeds its *cap* is cut down to a random sample, and the audit
# keeps the families with enough flows in both years. This uses the target's labels: not to train
# anything, but to build the benchmark. Caps can also make attacks far more common than on the
# network.

# %%
in_files = {name: flows.family_counts for name, flows in labelled.items()}
kept = {name: flows.family.value_counts() for name, flows in labelled.items()}
sizes = {"in the files": pd.DataFrame(in_files), "kept": pd.DataFrame(kept)}
sizes = pd.concat(sizes, axis=1).fillna(0).astype(int)
run.save("families", sizes.stack().rename_axis(["family", "year"]).reset_index())

# %%
for origin, rows in present.results(run, "families", exact=True):
    origin.table(rows.set_index(["family", "year"]).unstack("year"))

# %%
try:
    pair = run.pair
    here.say(f"the audit tells apart {listing(pair.families)}.")
except nids_lib.InputError as reason:  # No labels, or too few flows.
    pair = None
    here.say(f"no audit is possible. {present.text(reason)}")

# %% [markdown]
# The *class mixture* is the share of each family. When it changes while each family looks as it
# did, we speak of *label shift*.

# %% tags=["hide-input"]
for origin, rows in present.results(run, "families"):
    counts = rows.pivot(index="year", columns="family", values="kept")
    mixture = counts.div(counts.sum(axis=1), axis=0)
    colours = present.family_colours(mixture.columns)
    figure, axis = plt.subplots(figsize=(7.5, 2.6))
    mixture.plot.barh(stacked=True, color=colours, width=0.7, ax=axis)
    axis.set(xlabel="share of the kept flows", xlim=(0, 1))
    axis.invert_yaxis()
    present.legend_below(figure)
    origin.show(figure, "Stacked bars of the share of each family in each year.")

# %% [markdown]
# ## How far did the features move?
#
# Let $F(x)$ be the share of a year's flows in which one feature is at most $x$. The
# *Kolmogorov–Smirnov distance* is the largest gap between the two years' curves:
#
# $$D = \max_x \lvert F_{\text{source}}(x) - F_{\text{target}}(x) \rvert$$
#
# The next cell is tagged `method`, as such cells are in every chapter. The chapter's results are
# computed with it: edit it, run the cells below, and this run's figures and verdicts follow.


# %% tags=["method"]
def ks_distance(a, b):
    """The largest gap between the distribution functions of two samples."""
    a = np.sort(a[~np.isnan(a)])
    b = np.sort(b[~np.isnan(b)])
    if len(a) == 0 or len(b) == 0:
        return np.nan
    x = np.union1d(a, b)
    share_of_a = np.searchsorted(a, x, side="right") / len(a)
    share_of_b = np.searchsorted(b, x, side="right") / len(b)
    return np.abs(share_of_a - share_of_b).max()


# %% [markdown]
# It is 0 for equal samples and 1 for samples that do not overlap.

# %%
sample = np.array([1.0, 2, 3, 4])
print("equal:       ", ks_distance(sample, sample))
print("half overlap:", ks_distance(sample, sample + 2))

# %% [markdown]
# Why report the distance, and not its p-value? With enough flows, any difference is significant.
# Raise the number of flows per year below, and see how small a distance falls under the dashed
# line, p = 0.05.

# %% tags=["hide-input"]
power = present.slider("power", "log₁₀ flows", low=1, high=6, step=0.1, value=2)
toy = pd.DataFrame({"distance": np.geomspace(0.001, 1, 60)})
toy = alt.Chart(toy, width=420, height=180)
toy = toy.transform_calculate(
    p="min(1, 2 * exp(-pow(10, power) * pow(datum.distance, 2)))"
)
distance = alt.X("distance", title="Kolmogorov–Smirnov distance").scale(type="log")
curve = toy.mark_line(color="#0072b2").encode(
    distance.axis(values=[0.001, 0.01, 0.1, 1]),
    alt.Y("p:Q", title="approximate p-value").scale(domain=[0, 1]),
)
level = alt.Chart(pd.DataFrame({"p": [0.05]}))
level = level.mark_rule(strokeDash=[4, 4]).encode(y="p")
present.chart(
    curve.add_params(power) + level, "The p-value of each distance at a chosen size."
)

# %% [markdown]
# So we compare each distance with a control that has no shift: two random halves of the source. A
# dot well above its cross is more than sampling noise. A new mixture alone can cause that (exercise
# 2).


# %%
def feature_drift(first, second):
    """For each column that two tables share, its distance with and without a shift."""
    half = np.random.default_rng(0).permutation(len(first)) % 2 == 0
    rows = []
    for feature in first.columns.intersection(second.columns):
        a = first[feature].to_numpy()
        b = second[feature].to_numpy()
        rows.append([feature, ks_distance(a, b), ks_distance(a[half], a[~half])])
    return pd.DataFrame(rows, columns=["feature", "across_years", "no_shift"])


# %%
compared = [run.source.features, run.target.features]
if pair:  # Then only the families of the audit count.
    compared = [pd.DataFrame(year.x, columns=pair.features) for year in pair.years]
run.save("drift", feature_drift(*compared))

# %% tags=["hide-input"]
for origin, drift in present.results(run, "drift"):
    ranked = drift.sort_values("across_years", ascending=False)
    place = np.arange(len(ranked)) + 1
    figure, (everything, top) = plt.subplots(1, 2, figsize=(8.5, 3.6))
    everything.plot(
        place, ranked["across_years"], "o", markersize=4, label="across years"
    )
    everything.plot(place, ranked["no_shift"], "x", markersize=4, label="no shift")
    everything.set(
        xlabel="features, most moved first", ylabel="Kolmogorov–Smirnov distance"
    )
    everything.legend()
    top.barh(ranked["feature"][9::-1], ranked["across_years"][9::-1])
    top.set(xlabel="Kolmogorov–Smirnov distance", title="The ten that moved most")
    origin.show(figure, "The distance of every feature across years and with no shift.")

# %% [markdown]
# ## Copies and contradictions
#
# An attack tool that repeats itself can leave many flows with exactly the same values. A random
# split then tests a model on copies of its training rows. Worse, if identical rows carry different
# labels, no model can get them all right. The table gives the share of each family's flows that
# *repeat* an earlier one, and the share that are *contradicted* by a twin in another family.


# %%
def copies(flows):
    rows = pd.DataFrame({"family": flows.family})
    rows["vector"] = row_hashes(flows.features)
    rows["repeat"] = rows.duplicated(["family", "vector"])
    families_of_vector = rows.groupby("vector")["family"].transform("nunique")
    rows["contradicted"] = families_of_vector > 1
    return rows.groupby("family")[["repeat", "contradicted"]].mean()


shares = {name: copies(flows) for name, flows in labelled.items()}
run.save("duplicates", pd.concat(shares, names=["year"]).reset_index())

# %% tags=["hide-input"]
for origin, rows in present.results(run, "duplicates", exact=True):
    origin.table(rows.pivot(index="family", columns="year"))
    for year, own in rows.groupby("year", sort=False):
        repeating = listing(own.query("repeat > 0.5")["family"])
        contradicted = listing(own.query("contradicted > 0.1")["family"])
        origin.say(
            f"in {present.text(year)}, families in which most flows repeat an earlier one: "
            f"{repeating}. Over a tenth have a twin under another label in: {contradicted}."
        )

# %% [markdown]
# ## Beside the paper
#
# Each claim of a paper gets a rule, and a function that applies it. The function's arguments are
# named after the tables that the chapter has saved. Other flows would give another figure, so each
# figure has an interval. If that spans the rule's threshold, the verdict is *inconclusive*.
#
# Here we move every distance down, and then up, by the largest one that chance gave the control.


# %%
@claim(
    "Most features drift",
    published="large Kolmogorov–Smirnov distance on a majority",
    rule="the distance exceeds 0.1 for more than half of the features",
)
def most_features_drift(drift):
    distance = drift["across_years"]
    noise = drift["no_shift"].max()
    moved = Interval(
        value=np.mean(distance > 0.1),
        low=np.mean(distance - noise > 0.1),
        high=np.mean(distance + noise > 0.1),
    )
    return f"{moved:.0%} of {len(drift)} features", moved.above(0.5)


present.verdicts(run, "claims_01", [most_features_drift], exact=True)

# %% [markdown]
# ## What we learned
#
# Before two years can be compared, their columns and labels must mean the same, and every dropped
# line must be accounted for. Drift is a distance, to be read against a control with no shift. It
# says that something moved, but not what: a new mixture of the same families moves features too.
# Whether the move harms a detector is [the next chapter's](02_collapse.ipynb) question.
#
# ## Exercises
#
# **1.** Ten flows have only four distinct feature vectors, named a to d below. What is the best
# accuracy that any model can reach on them?

# %% tags=["exercise"]
vectors = list("aaabbccccd")
labels = ["dos", "dos", "ddos", "web", "web", "dos", "dos", "ddos", "web", "benign"]

answer = None  # a share
present.check(answer, "67194cd2")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# votes = pd.crosstab(np.array(vectors), np.array(labels))
# answer = votes.max(axis=1).sum() / len(labels)
# ```
#
# It is 0.7. A model must give one answer per vector, and the best is that vector's commonest label.
# Contradictions set a ceiling that no learner can pass.
#
# </details>

# %% [markdown]
# **2.** Features can drift although no family changes. Benign flows have a size of 1, and attacks
# of 100. Attacks go from a tenth of the flows to a half. What is the KS distance of the size?

# %% tags=["exercise"]
sizes = np.array([1.0, 100.0])  # benign, attack

answer = None  # use `ks_distance` and `np.repeat`
present.check(answer, "9e812e81")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# before = np.repeat(sizes, [90, 10])
# after = np.repeat(sizes, [50, 50])
# answer = ks_distance(before, after)
# ```
#
# It is 0.4, exactly the change in the share of attacks. So a large distance does not show that any
# family looks different.
#
# </details>
