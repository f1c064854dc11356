# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can we win without labels?
#
# *Beyond the audit paper. Designed with hindsight.*
#
# Knowing what moved, we build a detector that uses no target label and depends as little as it can
# on the testbed. The goal was set beforehand: **macro-F1 of 0.70 in both directions, and 0.90
# in-domain**. You will learn how to keep a search for a method honest, which ideas we tried, and
# how much of the result is only the destination port.
#
# The detector sees no target label when it runs. But we, its designers, studied labelled flows from
# both 2017 and 2018. Its score on those years shows what is possible, not what to expect on a
# third.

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
from nids_lib.data.features import FEATURES
from nids_lib.methods import metrics, robust
from nids_lib.present import say, show, table, text

run = nids_lib.start(params, source, target, overrides)
run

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
from nids_lib.data.duplicates import development_half
from nids_lib.studies.defects import keep_families

pair = run.pair
first, second = (development_half(year.x) for year in pair.years)
development = keep_families(pair.where(first, second), min_flows=8) or pair
held_out = keep_families(pair.where(~first, ~second), min_flows=8) or pair
if held_out is pair:
    say("There are too few flows to halve, so “held out” means all of them below.", exact=True)

# %% tags=["hide-input"]
parts = {"all": pair, "development": development, "held out": held_out}
sizes = {name: [*(len(year.y) for year in p.years), len(p.families)] for name, p in parts.items()}
table(pd.DataFrame(sizes, index=["flows, year 1", "flows, year 2", "families"]).T, exact=True)

# %% [markdown]
# ## The design
#
# **Ask the service first.** The destination port names a *service*, such as SSH or the web. Each
# service has its own small forest, its *expert*, which sees three things about the request: the
# client's largest packet, its total bytes, and whether it got an answer. Windows, timing and the
# size of the victim's pages are withheld.
#
# **Blur the sizes.** A tool's next version sends a little more or less. Each expert also trains on
# copies whose sizes are multiplied by noise, $x' = x\,e^{\sigma\varepsilon}$ with
# $\varepsilon \sim N(0, 1)$ and $\sigma = 0.25$, $0.5$ and $1$. In the toy, an attack sent 200
# bytes in training, and benign requests, equally many, are spread over all sizes. Blur trades
# certainty at 200 for a chance at 300.

# %% tags=["hide-input"]
from scipy.stats import norm

grid = [np.geomspace(20, 2000, 121).round(1), np.arange(5, 105, 5)]
toy = pd.MultiIndex.from_product(grid, names=["bytes", "blur"]).to_frame(index=False)
attack = norm.pdf(np.log(toy["bytes"] / 200), scale=toy["blur"] / 100)
toy["attack"] = (attack / (attack + 1 / np.log(100))).round(3)
slider = alt.binding_range(min=5, max=100, step=5, name="blur σ (%)")
blur = alt.param(name="blur_percent", value=5, bind=slider)
line = alt.Chart(toy, width=420, height=180).mark_line(color="#0072b2")
size = alt.X("bytes", title="request size (bytes)").scale(type="log", nice=False)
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

# %%
header, request = [32, 32, 20, 32, 20], [350, 360, 500, 0, 0]
flows = pd.DataFrame(0.0, range(5), FEATURES)
flows = flows.assign(dst_port=80, fwd_seg_size_min=header, fwd_pkt_len_max=request)
attack = np.array([0.9, 0.7, 0.1, 0.5, 0.5])
lent = robust.lend_to_silent_flows(flows.to_numpy(), attack[:, None]).ravel()
example = {"header size": header, "request": request, "P(attack)": attack, "after lending": lent}
table(pd.DataFrame(example), exact=True)

# %% [markdown]
# **Use the testbed while it lasts.** An expert's three inputs may not separate every family at
# home. So the detector checks whether a service is still *familiar*: whether most of its flows in
# the batch lie near training flows. If they do, an ordinary forest on all 77 features answers. If
# not, the expert does.

# %%
present.show_source(robust.requests, robust.lend_to_silent_flows, robust.RobustDetector)

# %% [markdown]
# One trial on the development halves, taken apart. The first column is the share of each family's
# flows whose service is familiar. The others give recall with the experts alone, then with lending,
# then for the whole detector.

# %%
from nids_lib.studies.trials import fitted_model
from nids_lib.studies.variants import named

split, truth = development.split("forward", seed=0), development.truth("forward")
detector = fitted_model(split, *named("robust"), run.settings.training)
x, classes = split.target_x, len(split.families)

# %%
expert = detector.experts.predict_proba(x)
stages = {"experts": expert, "lending": robust.lend_to_silent_flows(x, expert)}
stages["whole"] = detector.predict_proba(x)
columns = {
    f"recall: {n}": metrics.recalls(truth, p.argmax(axis=1), classes) for n, p in stages.items()
}
familiar = metrics.mean_by_group(detector.familiar(x), truth, classes)
table(pd.DataFrame({"familiar": familiar, **columns}, index=split.families))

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
# Beside them run three plain forests, and our design with parts removed. About 40 configurations
# were scored in all; [Newer methods](newer-methods.md) lists the rest.

# %% tags=["hide-input"]
from scipy.stats import ks_2samp

from nids_lib.studies import newer_variants
from nids_lib.studies.attribution import CAUSES, GROUPS
from nids_lib.studies.newer_variants import forest
from nids_lib.studies.recipe import Variant, View


def random_testbeds(x, y, classes, seed, training):
    copies, random = np.vstack([x, x]), np.random.default_rng(seed)
    for group in "windows", "timing", "replies":
        copies[:, np.isin(FEATURES, GROUPS[group])] *= random.lognormal(0, 1.5, (len(copies), 1))
    return forest(np.vstack([x, copies]), np.tile(y, 3), classes, seed, training)


# %% tags=["hide-input"]
def keep_stable(state):
    x, y, classes = state.split.train_x, state.split.train_y, len(state.split.families)
    moved = ks_2samp(np.nan_to_num(x), np.nan_to_num(state.target_x), method="asymp").statistic
    stable = pd.Series(moved, FEATURES)[np.ptp(np.nan_to_num(x), axis=0) > 0].nsmallest(20).index
    return state.with_model(forest(x, y, classes, state.split.seed, None, ["dst_port", *stable]))


def repetition(x, train_x):
    sent = np.column_stack([robust.column(x, "dst_port"), robust.requests(x)])
    alike = np.column_stack([sent[:, 0], np.round(2 * np.log1p(sent[:, 1:]))])
    _, kind, counts = np.unique(alike, axis=0, return_inverse=True, return_counts=True)
    return np.column_stack([sent, counts[kind] / len(x)])


# %%
own = newer_variants.robust
ideas = [
    *named("forest_source", "port_only", "no_port"),
    Variant("drop the marks", partial(forest, on=CAUSES["tooling"])),
    Variant("random testbeds", random_testbeds),
    Variant("stable features", forest, steps=(keep_stable,)),
    Variant("repetition", partial(forest, on=FEATURES[:5]), View(repetition, repetition)),
    Variant("experts alone", lambda *given: own(*given).experts),
    Variant("robust, no blur", partial(own, blur=(0,))),
    Variant("robust, no lending", partial(own, lend=False)),
    *named("robust"),
]

# %% [markdown]
# An idea must hold up in both directions, so read each row by the worse of its two macro-F1 scores
# in the other year.

# %%
from nids_lib.studies.scores import score_variants

seeds = min(run.settings.seeds, run.settings.cause.rerun_seeds)
few = run.settings.model_copy(update={"seeds": seeds})
tried = score_variants(development, ideas, few, agreement=False)
run.save("robust_ideas", tried)
headings = {"in_domain_macro_f1": "macro-F1, own year", "macro_f1": "macro-F1, other year"}
means = tried.pivot_table(list(headings), "variant", "direction", sort=False)
table(means.rename(columns=headings))

# %% tags=["remove-input"]
worse = tried.pivot_table("macro_f1", "variant", "direction").min(axis=1)
say(
    f"By that measure the best here is “{worse.idxmax()}”, at {worse.max():.2f}; the frozen design "
    f"scores {worse['robust']:.2f}. Seeds: {seeds}, so a close call can flip by chance."
)

# %% [markdown]
# ## The frozen detector, judged
#
# Now it trains on the held-out half of one year and is scored on the held-out half of the other. If
# the `corrected` setting names the corrected releases, it runs on the whole of them too. They come
# from the same captures, so they test another exporter and other labels, not another network. To
# see how much is the port, we also run the port alone, and the same detector with the port blanked.


# %%
def blank_port(x, train_x):
    return x * (np.array(FEATURES) != "dst_port")


finalists = [
    *named("forest_source", "no_port", "port_only"),
    Variant("robust_no_port", own, View(blank_port, blank_port)),
    *named("robust"),
]
exams = {"held out": held_out} | ({"corrected": run.corrected} if run.corrected else {})
judged = pd.concat(
    score_variants(years, finalists, run.settings, agreement=False).assign(flows=name)
    for name, years in exams.items()
)
run.save("robust", judged)

# %%
headings["recall_benign"] = "benign recall"
summary = present.spread(judged, ["flows", "direction", "variant"], headings)
table(summary.rename(columns=headings))

# %% [markdown]
# Recall per family shows where the detector and the port lookup differ. Each mark is one seed.

# %% tags=["hide-input"]
recall = judged.query("flows == 'held out' and variant in ['forest_source', 'port_only', 'robust']")
recall = recall.rename(columns={f"recall_{family}": family for family in held_out.families})
recall = recall.melt(["direction", "variant"], held_out.families, "family", "recall, held-out half")
figure, axes = present.panels(run, height=4.2)
for direction, rows in recall.groupby("direction"):
    marks = {"dodge": True, "jitter": False, "alpha": 0.7, "size": 6, "ax": axes[direction]}
    sns.stripplot(rows, x="recall, held-out half", y="family", hue="variant", **marks)
    between = np.arange(0.5, len(held_out.families) - 1)
    axes[direction].hlines(between, -0.04, 1.04, "#e6e6e6", linewidth=0.8)
present.legend_below(figure)
show(figure, "Recall per family of an ordinary forest, the port lookup and the robust detector.")


# %% tags=["remove-input"]
def verdict(rows):
    mean = rows.groupby(["variant", "direction"]).mean(numeric_only=True)
    ours, f1 = mean.loc["robust"], mean["macro_f1"]
    met = ours["macro_f1"].min() >= 0.7 and ours["in_domain_macro_f1"].min() >= 0.9

    def both(values, form="{:.2f}"):
        return " / ".join(map(form.format, values))

    families = rows.filter(regex="^recall_").notna().any().sum()
    return (
        f"the goal is **{'met' if met else 'missed'}** over {families} families, with a macro-F1 "
        f"of {both(f1['robust'])} (forward / reverse) and {both(ours['in_domain_macro_f1'])} "
        f"in-domain. The detector flags {both(1 - ours['recall_benign'], '{:.1%}')} of benign "
        f"flows. Without the port it scores {both(f1['robust_no_port'])}, and the port alone "
        f"scores {both(f1['port_only'])}."
    )


for name, rows in judged.groupby("flows", sort=False):
    kind = "simulated flows" if run.simulated and name == "held out" else "flows"
    say(f"**On this run's {kind}, {name}:** {verdict(rows)}")
if run.simulated and (real := present.reference("robust")) is not None:
    for name, rows in real.groupby("flows", sort=False):
        say(f"**On {present.REFERENCE_NOTE}, {text(name)}:** {verdict(rows)}")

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
# ## Exercises
#
# **1.** The caps make attacks common. With the recalls of the trial above, what would macro-F1 be
# if 99% of flows were benign? What does that leave out?

# %% tags=["hide-cell", "solution"]
from nids_lib.studies.attribution import weighted_macro_f1

called = stages["whole"].argmax(axis=1)
counts, shares = metrics.confusion(truth, called, classes), metrics.class_shares(truth, classes)
realistic = np.r_[0.99, 0.01 * shares[1:] / shares[1:].sum()]
say(
    f"Macro-F1 goes from {weighted_macro_f1(counts, shares):.2f} to "
    f"{weighted_macro_f1(counts, realistic):.2f}. The recalls themselves would move too, because "
    "lending and familiarity depend on the other flows in the batch."
)
assert np.isclose(weighted_macro_f1(counts, shares), metrics.macro_f1(truth, called, classes))

# %% [markdown]
# **2.** Move every attack to port 443 and score the detector again. Then give every flow another
# window size: can the experts notice?

# %% tags=["hide-cell", "solution"]
moved, rewindowed = x.copy(), x.copy()
moved[truth > 0, robust.PORT] = 443
score = metrics.macro_f1(truth, detector.predict_proba(moved).argmax(axis=1), classes)
say(f"With every attack on port 443, macro-F1 is {score:.2f}.")

rewindowed[:, np.isin(FEATURES, GROUPS["windows"])] = 12_345
assert np.array_equal(detector.experts.predict_proba(rewindowed), expert)
say("The experts never see a window size, so none of their answers changes.", exact=True)
