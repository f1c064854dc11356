# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 11. Can we win without labels? A robust detector
#
# *Beyond the audit paper.*
#
# Knowing what moved, we build a detector that uses no target label and depends as little as it can
# on the testbed. The goal was set beforehand: **macro-F1 of 0.70 in both directions, and 0.90
# in-domain**. You will learn how to keep a search for a method honest, which ideas we tried, and
# how much of the result is only the destination port.
#
# The detector sees no target label when it runs. But we designed it with *hindsight*, after
# studying labelled flows of both 2017 and 2018. Its score on those years shows what is possible,
# not what to expect on a third.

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
from scipy.stats import ks_2samp, norm

import nids_lib
from nids_lib import present
from nids_lib.data.duplicates import development_half
from nids_lib.methods import metrics
from nids_lib.methods.groups import MARKS, feature_groups
from nids_lib.methods.robust import NEEDS, as_table, fit_robust
from nids_lib.present import table
from nids_lib.studies.claims import both_ways, mean_of
from nids_lib.studies.newer_variants import fit_forest, forest
from nids_lib.studies.recipe import Variant, View
from nids_lib.studies.scores import MONITORS, score_variants
from nids_lib.studies.trials import fitted_model
from nids_lib.studies.variants import named

# %%
run = nids_lib.start(params, source, target, overrides).under_side_caps()
pair, settings = run.pair, run.settings
here = present.this_run(run, exact=True)  # Forests grow alike on every processor.
run

# %%
run.require(NEEDS, "The robust detector")

# %% [markdown]
# ## Half to think with, half to be judged on
#
# Try enough ideas on one test set and one will win by luck. So a hash of each flow's values puts it
# in a *development* half or a *held-out* half, so that its copies land in the same one. We designed
# on the development halves and the simulator, froze the settings, and then scored the held-out
# halves once. That guards against fitting particular flows. It cannot guard against fitting these
# two testbeds. The [diagnosis](10_what_moved.ipynb) that suggested the design read the labels of
# both halves; only the choice among designs was confined to one. And since the simulator shaped the
# design, its flows are no independent test.

# %%
first, second = (development_half(year.x) for year in pair.years)
development = pair.where(first, second).keep_families(min_flows=8) or pair
held_out = pair.where(~first, ~second).keep_families(min_flows=8) or pair
if held_out is pair:
    here.say("there are too few flows to halve, so “held out” means all of them below.")

# %% tags=["hide-input"]
parts = {"all": pair, "development": development, "held out": held_out}
sizes = {
    name: [*(len(year.y) for year in p.years), len(p.families)]
    for name, p in parts.items()
}
here.table(pd.DataFrame(sizes, index=["flows, year 1", "flows, year 2", "families"]).T)

# %% [markdown]
# ## The design
#
# **Ask the service first.** The destination port names a *service*, such as SSH or the web. Each
# service has its own small forest, its *expert*, which sees three things about the request: the
# client's largest packet, its total bytes, and whether it got an answer. Windows, timing and the
# size of the victim's pages are withheld.


# %% tags=["method"]
def requests(flows):
    """What an expert sees of a table of flows. Up to 6 bytes may be mere padding."""
    speaks = flows["fwd_pkt_len_max"] > 6
    largest = flows["fwd_pkt_len_max"].where(speaks, 0)
    total = flows["totlen_fwd_pkts"].where(speaks, 0)
    answered = flows["bwd_pkt_len_max"] > 6
    return np.column_stack([largest, total, answered])


# %% [markdown]
# **Blur the sizes.** A tool's next version sends a little more or less. Each expert also trains on
# copies whose sizes are multiplied by noise, $x' = x\,e^{\sigma\varepsilon}$ with
# $\varepsilon \sim N(0, 1)$ and $\sigma = 0.25$, $0.5$ and $1$. In the toy, an attack sent 200
# bytes in training, and benign requests, equally many, are spread over all sizes. Blur trades
# certainty at 200 for a chance at 300.

# %% tags=["hide-input"]
grid = [np.geomspace(20, 2000, 121).round(1), np.arange(5, 105, 5)]
toy = pd.MultiIndex.from_product(grid, names=["bytes", "blur"]).to_frame(index=False)
attack = norm.pdf(np.log(toy["bytes"] / 200), scale=toy["blur"] / 100)
toy["attack"] = (attack / (attack + 1 / np.log(100))).round(3)
blur = present.slider("blur_percent", "blur σ (%)", low=5, high=100, step=5, value=5)
line = alt.Chart(toy, width=420, height=180).mark_line(color="#0072b2")
size = alt.X("bytes", title="request size (bytes)").scale(type="log", nice=False)
size = size.axis(values=[20, 50, 100, 200, 500, 1000, 2000])
line = line.encode(size, alt.Y("attack", title="P(attack)").scale(domain=[0, 1]))
present.chart(
    line.add_params(blur).transform_filter(alt.datum.blur == blur),
    "The probability of an attack against request size, for a chosen blur of the training sizes.",
)

# %% [markdown]
# **Let silent flows borrow a verdict.** Many flows carry no request: the exporter cuts a connection
# at its first FIN, the packet that starts to close it, and its last packets become a flow of their
# own. Alone, such a flow says nothing. So the flows that did send a request *lend* it their mean
# verdict, if they share its port and its header size, which stands in for the sender. Below, the
# last two flows are silent.


# %% tags=["method"]
def lend(flows, proba):
    """`proba` has a row per flow. A silent flow with no lender keeps its own."""
    speaks = (flows["fwd_pkt_len_max"] > 6).to_numpy()[:, None]
    verdicts = pd.DataFrame(np.where(speaks, proba, np.nan))
    sender = [flows["dst_port"], flows["fwd_seg_size_min"]]
    lent = verdicts.groupby(sender).transform("mean").to_numpy()
    return np.where(speaks | np.isnan(lent), proba, lent)


# %%
five = pd.DataFrame({"dst_port": [80] * 5})
five["fwd_seg_size_min"] = [32, 32, 20, 32, 20]
five["fwd_pkt_len_max"] = [350, 360, 500, 0, 0]
five["P(attack)"] = [0.9, 0.7, 0.1, 0.5, 0.5]
five["after lending"] = lend(five, five[["P(attack)"]].to_numpy())
table(five, exact=True)

# %% [markdown]
# **Use the testbed while it lasts.** An expert's three inputs may not separate every family at
# home. So the detector checks whether a service is still *familiar*: whether most of its flows in
# the batch lie near training flows. If they do, an ordinary forest on all 77 features answers. If
# not, the expert does.


# %%
def robust(
    x, y, classes, seed, training, features, blur=(0, 0.25, 0.5, 1), lending=True
):
    return fit_robust(x, y, seed, features, requests, lend if lending else None, blur)


# %% [markdown]
# One trial on the development halves, taken apart. The first column is the share of each family's
# flows whose service is familiar. The others give recall with the experts alone, then with lending,
# then for the whole detector.

# %%
split = development.split("forward", seed=0)
truth = development.truth("forward")
classes = len(split.families)
detector = fitted_model(split, Variant("robust", robust), settings.training)

x = split.target_x
stages = {"experts": detector.experts.predict_proba(x)}
stages["lending"] = lend(as_table(x, pair.features), stages["experts"])
stages["whole"] = detector.predict_proba(x)

columns = {"familiar": metrics.mean_by_group(detector.familiar(x), truth, classes)}
for name, proba in stages.items():
    columns[f"recall: {name}"] = metrics.recalls(truth, proba.argmax(axis=1), classes)
here.table(pd.DataFrame(columns, index=split.families))

# %% [markdown]
# ## What else we tried
#
# Four other ideas are short enough to rerun here, on the development halves. Each is a random
# forest.
#
# - **Drop the marks** withholds windows, headers, padding and timing.
# - **Random testbeds** also trains on copies with other windows, speeds and reply sizes.
# - **Stable features** keeps the port and the 20 features whose distributions moved least.
# - **Repetition** sees the port, the request, and how often that request recurs in its own year.
#
# Beside them run three plain forests, and our design with parts removed. We scored about 40
# configurations in all, so the winner's score on these halves flatters it.

# %%
groups = feature_groups(pair.features)
unmarked = [name for group in groups if group not in MARKS for name in groups[group]]


def random_testbeds(x, y, classes, seed, training, features):
    random = np.random.default_rng(seed)
    copies = np.vstack([x, x])
    for group in ["windows", "timing", "replies"]:
        factors = random.lognormal(0, 1.5, (len(copies), 1))
        copies[:, np.isin(features, groups[group])] *= factors
    more = np.vstack([x, copies])
    return fit_forest(more, np.tile(y, 3), seed, np.arange(x.shape[1]))


def keep_stable(state):
    split = state.split
    x = np.nan_to_num(split.train_x)
    moved = ks_2samp(x, np.nan_to_num(state.target_x), method="asymp").statistic
    varies = np.ptp(x, axis=0) > 0
    stable = pd.Series(moved)[varies].nsmallest(20).index
    columns = np.append(split.features.index("dst_port"), stable)
    return state.with_model(fit_forest(x, split.train_y, split.seed, columns))


# %%
def repetition(x, train_x, features):
    flows = as_table(x, features)
    sent = requests(flows)
    alike = np.column_stack([flows["dst_port"], np.round(2 * np.log1p(sent))])
    _, kind, counts = np.unique(alike, axis=0, return_inverse=True, return_counts=True)
    return np.column_stack([flows["dst_port"], sent, counts[kind] / len(x)])


def plain_forest(x, y, classes, seed, training):
    return fit_forest(x, y, seed, np.arange(x.shape[1]))


def experts_alone(x, y, classes, seed, training, features):
    return robust(x, y, classes, seed, training, features).experts


# %%
ideas = [
    *named("forest_source", "port_only", "no_port"),
    Variant("drop the marks", partial(forest, only=unmarked)),
    Variant("random testbeds", random_testbeds),
    Variant("stable features", forest, steps=(keep_stable,)),
    Variant("repetition", plain_forest, View(repetition, repetition)),
    Variant("experts alone", experts_alone),
    Variant("robust, no blur", partial(robust, blur=(0,))),
    Variant("robust, no lending", partial(robust, lending=False)),
    Variant("robust", robust),
]

# %% [markdown]
# An idea must hold up in both directions, so read each row by the worse of its two macro-F1 scores
# in the other year. With few seeds, a close call can flip by chance. In the stored results, the
# design with and without blur is one such call.

# %%
few = settings.with_seeds(min(settings.seeds, settings.cause.rerun_seeds))
run.save("robust_ideas", score_variants(development, ideas, few, MONITORS))

headings = {
    "in_domain_macro_f1": "macro-F1, own year",
    "macro_f1": "macro-F1, other year",
}
for origin, scores in present.results(run, "robust_ideas", exact=True):
    means = scores.pivot_table(list(headings), "variant", "direction", sort=False)
    origin.table(means.rename(columns=headings))

# %% [markdown]
# ## The frozen detector, judged
#
# Now it trains on the held-out half of one year and is scored on the held-out half of the other. If
# the `corrected` setting names the corrected releases, it runs on the whole of them too. They come
# from the same captures, so they test another exporter and other labels, not another network. To
# see how much is the port, we also run the port alone, and the same detector with the port blanked.


# %%
def blank_port(x, train_x, features):
    return x * (np.array(features) != "dst_port")


variants = [
    *named("forest_source", "no_port", "port_only"),
    Variant("robust_no_port", robust, View(blank_port, blank_port)),
    Variant("robust", robust),
]

# %%
exams = {"held out": held_out, "corrected": run.corrected}
judged = []
for name, years in exams.items():
    if years is not None:
        scores = score_variants(years, variants, settings, MONITORS)
        judged.append(scores.assign(flows=name))
run.save("robust", pd.concat(judged))

# %%
headings["recall_benign"] = "benign recall"
for origin, scores in present.results(run, "robust", exact=True):
    summary = present.spread(scores, ["flows", "direction", "variant"], headings)
    origin.table(summary.rename(columns=headings))

# %% [markdown]
# Recall per family shows where the detector and the port lookup differ. Each mark is one seed.

# %% tags=["hide-input"]
for origin, scores in present.results(run, "robust"):
    rows = scores.query(
        "flows == 'held out' and variant not in ['no_port', 'robust_no_port']"
    )
    recall = present.per_family(rows, "recall", ["direction", "variant"])
    figure = present.dots(origin, recall, x="recall", y="family", hue="variant")
    origin.show(
        figure,
        "Recall per family of a forest, the port lookup and the robust detector.",
    )

# %% [markdown]
# Was the goal met? In a pair of figures, the forward direction comes first.

# %%
for origin, scores in present.results(run, "robust", exact=True):
    for name, rows in scores.groupby("flows", sort=False):
        ours = mean_of(rows, "robust")
        worst = ours.min().round(2)  # As in the table.
        met = worst["macro_f1"] >= 0.7 and worst["in_domain_macro_f1"] >= 0.9
        flagged = 1 - ours["recall_benign"]
        origin.say(
            f"on the {name} flows the goal is **{'met' if met else 'missed'}**, "
            f"with a macro-F1 of {both_ways(ours['macro_f1'])}. "
            f"The detector flags {both_ways(flagged, '.1%')} of benign flows."
        )

# %% [markdown]
# Four limits follow from the design.
#
# - An attack that moves to another port meets the wrong expert.
# - A service that was mostly attacked in training is presumed attacked.
# - Lending follows the majority, so it suits a benchmark in which attacks are common. Where they
#   are rare, their silent flows are called benign; during a flood, benign silent flows are called
#   attacks.
# - Lending tells senders apart only while their systems use different header sizes, which is luck
#   of the testbed.
#
# ## What we learned
#
# Knowing what moved, one can design around it: ask the service first, and withhold what belongs to
# the testbed. But that knowledge came from the target's labels, and a held-out half cannot undo
# this. Set such a design beside the port alone, and look at its false alarms, before you call it a
# success.
#
# ## Exercises
#
# **1.** Lending suits a benchmark in which attacks are common. Below, nine benign flows and one
# attack share a port and a header size. The last flow is the attack's silent tail. What probability
# of attack does it borrow?

# %% tags=["exercise"]
eleven = pd.DataFrame({"dst_port": [80] * 11, "fwd_seg_size_min": 32})
eleven["fwd_pkt_len_max"] = [400] * 10 + [0]
beliefs = np.array([[0.0]] * 9 + [[1.0], [0.5]])

answer = None  # use `lend`
present.check(answer, "b4af9cbc")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = lend(eleven, beliefs)[-1, 0]
# ```
#
# Only 0.1, so it is called benign. Lending follows the majority, and rare attacks are never the
# majority.
#
# </details>

# %% [markdown]
# **2.** Suppose that a detector catches 95% of the attacks and flags a tenth of the benign flows.
# What share of its alarms is right, if 1% of the flows are attacks?

# %% tags=["exercise"]
caught, false_alarms = 0.95, 0.10

answer = None  # a share
present.check(answer, "e0b251b0")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# right = 0.01 * caught
# answer = right / (right + 0.99 * false_alarms)
# ```
#
# About 0.09. A macro-F1 that looks good on capped flows can still bury an analyst in false alarms.
#
# </details>
