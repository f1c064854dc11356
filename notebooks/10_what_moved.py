# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 10. What moved? Shortcuts and Shapley values
#
# *Beyond the audit paper, which blames new attack tools without testing that.*
#
# Between two years the network, the mix of families and the attack tools can all change. You will
# learn to find what a detector leans on, to divide its loss among those causes, and to check such a
# method where the answer is known. Everything here is a diagnosis: it reads the target's labels,
# and nothing is trained on them.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
from functools import cache
from itertools import permutations

import altair as alt
import numpy as np
import pandas as pd
import seaborn as sns

import nids_lib
from nids_lib import present
from nids_lib.methods import metrics
from nids_lib.methods.groups import MARKS, feature_groups
from nids_lib.methods.sampling import sample_families
from nids_lib.methods.scaling import nearest_of_own_family
from nids_lib.parallel import run_all
from nids_lib.present import listing, say, table
from nids_lib.studies.loop import each_split
from nids_lib.studies.parts import RAW
from nids_lib.studies.trials import fitted_model
from nids_lib.studies.variants import named

# %%
run = nids_lib.start(params, source, target, overrides).under_side_caps()
pair, settings = run.pair, run.settings
training = settings.training
most = settings.cause.probe_flows
run

# %% [markdown]
# ## Shortcuts
#
# We probe four detectors. Two are controls that every comparison needs: a forest that sees only the
# destination port, the *port lookup*, and one that is denied it. A detector of your own can join
# them, if it takes the raw features and has no adaptation step.

# %%
variants = [*named("hgb_source", "mlp_source", "no_port", "port_only")]

# %% [markdown]
# Our one tool is a *transplant*: a flow takes some features from another flow, its *donor*. Header
# bytes grow with the number of packets, so they move as bytes per packet.


# %% tags=["method"]
def transplant(flows, donors, features):
    """Two tables with equally many rows, and the names of the features that move."""
    mixed = flows.copy()
    mixed[list(features)] = donors[list(features)]
    for side in ["fwd", "bwd"]:
        header = f"{side}_header_len"
        packets = f"tot_{side}_pkts"
        if header in flows and packets in flows:
            counted_over = donors[packets] if header in features else flows[packets]
            mixed[header] *= (mixed[packets] / counted_over).where(counted_over > 0, 1)
    return mixed


# %% [markdown]
# To see what a detector leans on, we shuffle some features among the calibration flows of its *own*
# year, and measure how much probability the true family loses. A small loss may only mean that
# other features carry the same information.


# %%
def reliance(split, truth, variant, groups, most):
    if variant.steps or variant.view != RAW:
        raise nids_lib.InputError(
            f"{variant.name} has steps or a view, so it cannot be probed."
        )
    model = fitted_model(split, variant, training)
    rows = sample_families(split.calibration_y, most, split.seed)
    x = split.calibration_x[rows]
    y = split.calibration_y[rows]
    flows = pd.DataFrame(x, columns=split.features)
    shuffled = np.random.default_rng(split.seed).permutation(x)
    others = pd.DataFrame(shuffled, columns=split.features)

    def belief(flows):
        return model.predict_proba(flows.to_numpy())[np.arange(len(y)), y]

    intact = belief(flows)
    lost = {
        name: intact - belief(transplant(flows, others, own))
        for name, own in groups.items()
    }
    by_family = pd.DataFrame(lost).groupby(y).mean().assign(family=split.families)
    return by_family.melt("family", var_name="shuffled", value_name="lost")


# %% [markdown]
# First one feature at a time, for HGB and the first seed. Each family is listed with the feature
# that it needs most, if shuffling that costs over 0.05.

# %%
singles = {feature: [feature] for feature in pair.features}
one_seed = settings.with_seeds(1)
lost = each_split(reliance, pair, one_seed, variants[:1], (singles, most // 4))
run.save("single_shortcuts", lost)

for origin, lost in present.results(run, "single_shortcuts", exact=True):
    largest = lost.groupby(["direction", "family"], sort=False)["lost"].idxmax()
    needed = lost.loc[largest].query("lost > 0.05")
    origin.table(needed.set_index(["direction", "family"])[["shuffled", "lost"]])

# %% [markdown]
# CICFlowMeter's features fall into eight groups. Four are *marks of the testbed*, the machines and
# network on which the flows were captured. The TCP *window* (how many bytes a host offers to
# receive) and the length of its *headers* are set by the operating system. *Padding*, the filler
# that Ethernet adds to very short packets, is counted by some captures and not by others. *Timing*
# belongs in part to the network. A detector that knows an attack by these has learnt which machine
# sent it.
#
# In feature names, `fwd` is what the client sent and `bwd` what the server answered. The group
# *replies* also holds the sizes that pool both.

# %%
needed = ["tot_fwd_pkts", "tot_bwd_pkts", "fwd_pkt_len_min", "pkt_len_std"]
run.require(needed, "The division of the loss")

groups = feature_groups(pair.features)
about = {
    "features": [len(names) for names in groups.values()],
    "such as": [", ".join(names[:1]) for names in groups.values()],
    "mark of the testbed": ["yes" if name in MARKS else "no" for name in groups],
}
table(pd.DataFrame(about, index=list(groups)), exact=True)

# %%
present.left_out(variants, pair)
run.save("shortcuts", each_split(reliance, pair, settings, variants, (groups, most)))

# %% [markdown]
# In the figure, a dark square is a group on which HGB depends for that family. The table gives the
# same measure for every detector, averaged over families.


# %% tags=["hide-input"]
def heatmaps(origin, rows, columns, values, label):
    figure, axes = present.panels(origin, height=4.4)
    for direction, own in rows.query("variant == 'hgb_source'").groupby("direction"):
        means = own.pivot_table(values, "family", columns, sort=False)
        present.heatmap(axes[direction], means, size=8)
        axes[direction].set(xlabel=label)
    return figure


for origin, lost in present.results(run, "shortcuts"):
    figure = heatmaps(origin, lost, "shuffled", "lost", "group shuffled")
    origin.show(
        figure, "Probability that HGB's true family loses when each group is shuffled."
    )
    origin.table(
        lost.pivot_table("lost", "shuffled", ["direction", "variant"], sort=False)
    )

# %% [markdown]
# ## Counterfactuals
#
# Leaning on a mark is a risk, not yet a cause. So we repair the target. Each flow's donor is now
# the nearest calibration flow of its own family. If a transplant brings recall back, the family
# moved in those features.
#
# Repairs interact: a flow may need two before it is recognized. Let $v$ be the score after a set of
# repairs. The Shapley value $\phi_i$ is the gain from repair $i$, averaged over every order $\pi$
# in which the $n$ repairs can be made:
#
# $$\phi_i = \frac{1}{n!}\sum_{\pi}\big[v(\text{repairs before } i \text{ in } \pi,
# \text{ and } i) - v(\text{repairs before } i \text{ in } \pi)\big]$$


# %% tags=["method"]
def shapley(repairs, score):
    """Each repair's credit. `score` takes the set of the repairs that were made."""
    gains = {repair: [] for repair in repairs}
    for order in permutations(repairs):
        made = frozenset()
        for repair in order:
            gains[repair].append(score(made | {repair}) - score(made))
            made |= {repair}
    return {repair: np.mean(own) for repair, own in gains.items()}


# %% [markdown]
# Say that a detector scores 0.3. Mending the environment gives 0.4, mending the tooling still 0.3,
# and mending both 0.9.

# %%
scores = {
    frozenset(): 0.3,
    frozenset({"environment"}): 0.4,
    frozenset({"tooling"}): 0.3,
    frozenset({"environment", "tooling"}): 0.9,
}
for repair, credit in shapley(["environment", "tooling"], scores.get).items():
    print(f"{repair}: {credit:.2f}")

# %% [markdown]
# The credits sum to the whole gain, 0.6, though mending the tooling alone gained nothing. Move the
# score that it reaches alone, and watch the credit shift.

# %% tags=["hide-input"]
toy = pd.DataFrame({"alone": np.arange(30, 95, 5)})
toy["tooling"] = (toy["alone"] / 100 - 0.3 + 0.9 - 0.4) / 2
toy["environment"] = 0.6 - toy["tooling"]
title = "score with only the tooling mended (%)"
alone = present.slider("tooling_alone", title, low=30, high=90, step=5, value=30)
bars = alt.Chart(toy.melt("alone"), width=420).mark_bar(color="#0072b2")
across = alt.X("value", title="credit").scale(domain=[0, 0.6]).axis(tickCount=6)
bars = bars.encode(across, alt.Y("variable", title=None))
present.chart(
    bars.add_params(alone).transform_filter(alt.datum.alone == alone),
    "The Shapley credit of two repairs, for a chosen effect of one of them alone.",
)

# %% [markdown]
# We use four repairs, and macro-F1 for $v$:
#
# - **environment:** windows, header bytes per packet, and padding. If only one year counts padding,
#   the part of a difference in size that padding could explain (6 bytes a packet) goes here too.
# - **tooling:** the port, the flags, and the sizes and counts of requests and replies. A new victim
#   or new benign software changes these as well, so this share need not be due to attack tools
#   alone.
# - **timing:** kept apart, because a flow cannot say whether the network or the tool set its pace.
#   Part of a new tool's effect can land here.
# - **mixture:** the families are reweighted to the source's shares. That moves no recall, only
#   precision.
#
# What separates the fully repaired score from the in-domain score is *unexplained*. A fully
# repaired flow is its donor, a source flow, so expect little there: a small remainder is no
# evidence that the division is right.

# %%
CAUSES = {
    "environment": ["windows", "headers", "padding"],
    "timing": ["timing"],
    "tooling": ["port", "flags", "requests", "replies"],
}


def is_padded(x, features):
    """Whether a capture counts padding: its bare acknowledgements then carry 6 bytes."""
    smallest = x[:, features.index("fwd_pkt_len_min")]
    return np.mean(smallest == 6) > 0.005


def padding_gap(flows, donors):
    """As much of each difference in size as 6 bytes of padding a packet could explain."""
    room = pd.DataFrame(0.0, flows.index, flows.columns)
    room[room.filter(regex="len_(mean|std)|size_avg").columns] = 6.0
    room["pkt_len_var"] = 6 * (flows["pkt_len_std"] + donors["pkt_len_std"])
    for name in room.filter(like="len_max"):
        room[name] = 6.0 * (np.maximum(flows[name], donors[name]) <= 6)
    for side in ["fwd", "bwd"]:
        room[f"totlen_{side}_pkts"] = 6 * flows[f"tot_{side}_pkts"]
        room[f"subflow_{side}_byts"] = 6 * flows[f"tot_{side}_pkts"]
    room = room[flows.columns].to_numpy()
    gap = np.clip((donors - flows).to_numpy(), -room, room)
    return np.nan_to_num(gap).astype(np.float32)


# %%
def repairer(split, truth, variant):
    """A function from the groups that are repaired to the detector's confusion matrix."""
    model = fitted_model(split, variant, training)
    members = feature_groups(split.features)
    rows = sample_families(truth, most, split.seed)
    x = split.target_x[rows]
    y = truth[rows]
    nearest = nearest_of_own_family(x, y, split.calibration_x, split.calibration_y)
    flows = pd.DataFrame(x, columns=split.features)
    donors = pd.DataFrame(nearest, columns=split.features)
    gap = 0
    was_padded = is_padded(split.source.x, split.features)
    if is_padded(split.target_x, split.features) != was_padded:
        gap = padding_gap(flows, donors)

    @cache
    def confusion_after(repaired):
        features = [name for group in repaired for name in members[group]]
        # The padding inside the sizes goes with the padding group, not with the sizes.
        if "padding" in repaired:
            mixed = transplant(flows + gap, donors, features)
        else:
            mixed = transplant(flows, donors - gap, features)
        called = model.predict_proba(mixed.to_numpy()).argmax(axis=1)
        return metrics.confusion(y, called, len(split.families))

    return confusion_after


# %% tags=["method"]
def divide_loss(split, truth, variant):
    classes = len(split.families)
    confusion_after = repairer(split, truth, variant)

    def score(made):
        repaired = frozenset(group for cause in made for group in CAUSES.get(cause, []))
        mixture = split.calibration_y if "mixture" in made else truth
        shares = metrics.class_shares(mixture, classes)
        return metrics.macro_f1_of(confusion_after(repaired), shares)

    model = fitted_model(split, variant, training)
    at_home = model.predict_proba(split.calibration_x).argmax(axis=1)
    loss = metrics.macro_f1(split.calibration_y, at_home, classes) - score(frozenset())
    parts = shapley([*CAUSES, "mixture"], score)
    parts["unexplained"] = loss - sum(parts.values())
    return pd.DataFrame(
        {"cause": parts.keys(), "macro_f1_lost": parts.values(), "loss": loss}
    )


# %% [markdown]
# ### First, where the answer is known
#
# In the simulator we change one cause at a time, so each row below should blame its own. The row
# *nothing* shows the method's noise. The environment is run both ways, because only the first year
# is padded. For the mixture we keep one attack flow in ten.

# %%
calm = run.simulator(environment=False, mixture=False, tools=False)
new_network = run.simulator(environment=True, mixture=False, tools=False)
new_tools = run.simulator(environment=False, mixture=False, tools=True)

first, second = calm.years
number_in_family = pd.Series(second.y).groupby(second.y).cumcount().to_numpy()
all_rows = np.arange(len(first.y))
rare_attacks = (second.y == 0) | (number_in_family % 10 == 0)
switches = {
    "nothing": (calm, "forward"),
    "environment": (new_network, "forward"),
    "environment, reversed": (new_network, "reverse"),
    "mixture": (calm.where(all_rows, rare_attacks), "forward"),
    "tooling": (new_tools, "forward"),
}

# %%
tables = []
for switch, (years, direction) in switches.items():
    call = years.split(direction, seed=0), years.truth(direction), variants[0]
    [division] = run_all(divide_loss, [call])
    keys = pd.DataFrame(
        {"direction": [direction], "seed": 0, "variant": variants[0].name}
    )
    tables.append(keys.merge(division, how="cross").assign(switch=switch))
check = pd.concat(tables)
run.save("attribution_check", check, simulated=True)

found = check.pivot_table("macro_f1_lost", "switch", "cause", sort=False)
table(found, exact=True, caption="Simulated flows: macro-F1 lost to each cause")

# %% tags=["remove-input"]
noise = found.loc["nothing"].abs().max()
for switch, row in found.drop("nothing").iterrows():
    blamed = row[["environment", "mixture", "tooling"]].idxmax()
    sentence = f"The simulated **{switch}** costs under 0.02, too little to test the method on."
    if row.sum() >= 0.02:
        sentence = (
            f"The simulated **{switch}** costs {row.sum():.2f}. Timing takes {row['timing']:z.2f}. "
            f"Of the other causes, the method blames the {blamed} most ({row[blamed]:.2f}), which "
            f"is {'right' if blamed in switch else 'wrong'}."
        )
        if row[blamed] < 2 * noise:
            sentence += f" That share is close to the noise ({noise:.2f})."
    say(sentence, exact=True)

# %% [markdown]
# ### Then, between the two years
#
# In the figure, the first column is HGB's recall on the target as it is. Each other column repairs
# one group, and the last repairs them all.


# %%
def recalls_after_repairs(split, truth, variant):
    confusion_after = repairer(split, truth, variant)
    repairs = {"nothing": []}
    repairs |= {group: [group] for group in groups}
    repairs |= CAUSES
    repairs["everything"] = list(groups)
    recalls = pd.DataFrame({"family": split.families})
    for name, repaired in repairs.items():
        counts = confusion_after(frozenset(repaired))
        recalls[name] = counts.diagonal() / counts.sum(axis=1)
    return recalls.melt("family", var_name="restored", value_name="recall")


run.save("counterfactuals", each_split(recalls_after_repairs, pair, settings, variants))
run.save("attribution", each_split(divide_loss, pair, settings, variants))

# %% tags=["hide-input"]
for origin, recalls in present.results(run, "counterfactuals", exact=True):
    single = recalls[recalls["restored"].isin(["nothing", *groups, "everything"])]
    figure = heatmaps(
        origin, single, "restored", "recall", "group taken from the donor"
    )
    origin.show(
        figure, "HGB's recall of each family after one group is made source-like."
    )
    trees = recalls.query("variant == 'hgb_source'")
    for direction, rows in trees.groupby("direction"):
        recall = rows.pivot_table("recall", "family", "restored", sort=False).round(2)
        missed = recall[recall["nothing"] < 0.5]
        back = [
            f"*{cause}* for {listing(missed.index[missed[cause] >= 0.5])}"
            for cause in CAUSES
        ]
        origin.say(
            f"recall is under one half for {listing(missed.index, 'no family')}. Mending all the "
            f"groups of one cause lifts it to one half or more: {'; '.join(back)}.",
            direction,
        )

# %% [markdown]
# Now the Shapley division of each detector's loss. Bars are means and marks are seeds. A negative
# share is a change that happened to help.

# %% tags=["hide-input"]
for origin, division in present.results(run, "attribution"):
    figure, axes = present.panels(origin, height=4.8)
    seeds = {"dodge": True, "jitter": False, "size": 2.5, "legend": False}
    black = ["black"] * division["variant"].nunique()
    for direction, rows in present.with_names(division).groupby("direction"):
        place = {
            "x": "macro_f1_lost",
            "y": "cause",
            "hue": "variant",
            "ax": axes[direction],
        }
        sns.barplot(rows, errorbar=None, **place)
        sns.stripplot(rows, palette=black, **seeds, **place)
        axes[direction].set_xlabel("macro-F1 lost")
    present.legend_below(figure)
    origin.show(figure, "The macro-F1 that each detector loses to each cause.")
    trees = division.query("variant == 'hgb_source'")
    for direction, rows in trees.groupby("direction"):
        lost = rows.groupby("cause")["macro_f1_lost"].mean()
        lost = lost.sort_values(ascending=False)
        parts = ", ".join(f"{cause} {value:z.2f}" for cause, value in lost.items())
        origin.say(f"HGB's loss on the probed flows divides into {parts}.", direction)

# %% [markdown]
# ## What we learned
#
# To find out why a detector fails, mend one group of features at a time, and see what comes back.
# Repairs interact, so Shapley values share the credit. Try such a method first where the cause is
# known. A detector can know an attack by the machine that sent it, and then a new testbed harms it
# as much as a new tool.
#
# ## Exercises
#
# **1.** A detector scores 0.2, and 0.8 only once both the environment and the tooling are mended.
# Timing never matters. What credit does each of the three repairs get?

# %% tags=["exercise"]
three = ["environment", "timing", "tooling"]

answer = None  # three credits; use `shapley`
present.check(answer, "52ab277a")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# def both_needed(made):
#     return 0.8 if {"environment", "tooling"} <= made else 0.2
#
#
# answer = list(shapley(three, both_needed).values())
# ```
#
# They get 0.3, 0 and 0.3. Mending one cause at a time would have shown no gain at all, and blamed
# nothing.
#
# </details>

# %% [markdown]
# **2.** A detector finds 90% of attacks and flags 2% of benign flows, in both years. What is its
# macro-F1 with half attacks, and with one in a hundred?

# %% tags=["exercise"]
same_recalls = np.array([[98, 2], [10, 90]])

answer = None  # [half, rare]; use `metrics.macro_f1_of(counts, shares)`
present.check(answer, "a689c549")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = []
# for attacks in [0.5, 0.01]:
#     shares = np.array([1 - attacks, attacks])
#     answer.append(metrics.macro_f1_of(same_recalls, shares))
# ```
#
# It falls from 0.94 to 0.73, with the very same recalls. This is the loss that we give to the
# mixture.
#
# </details>
