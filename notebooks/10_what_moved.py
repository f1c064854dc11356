# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What moved?
#
# *Beyond the audit paper, which blames new attack tools without testing that.*
#
# Between two years the network, the mix of families and the attack tools can all change. You will
# learn to find what a detector leans on, to divide its loss among those causes, to check such a
# method where the answer is known, and to ask whether a conclusion rests on a flaw in the data.
# Everything here is a diagnosis: it reads the target's labels, and nothing is trained on them.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %%
from dataclasses import replace
from functools import partial

import altair as alt
import numpy as np
import pandas as pd
import seaborn as sns

import nids_lib
from nids_lib import present
from nids_lib.present import listing, say, show, table, text
from nids_lib.studies import attribution
from nids_lib.studies.variants import SIXTEEN, named

run = nids_lib.start(params, source, target, overrides)
run

# %% [markdown]
# ## Shortcuts
#
# The 77 features fall into eight groups. Four are *marks of the testbed*, the machines and network
# on which the flows were captured. The TCP *window* (how many bytes a host offers to receive) and
# the length of its *headers* are set by the operating system. *Padding*, the filler that Ethernet
# adds to very short packets, is counted by some captures and not by others. *Timing* belongs in
# part to the network. A detector that knows an attack by these has learnt which machine sent it.
#
# In feature names, `fwd` is what the client sent and `bwd` what the server answered. The group
# *replies* also holds the sizes that pool both.

# %%
MARKS = ["windows", "headers", "padding", "timing"]
groups = pd.Series(attribution.GROUPS)
about = pd.DataFrame({"features": groups.map(len), "such as": groups.str[0]})
about["mark of the testbed"] = np.where(groups.index.isin(MARKS), "yes", "no")
table(about, exact=True)

# %% [markdown]
# To see what HGB leans on, we shuffle one group among the calibration flows of its *own* year, and
# measure how much probability the true family loses. A dark cell is a dependence. A pale one may
# only mean that another group carries the same information.

# %%
pair, training, most = run.pair, run.settings.training, run.settings.cause.probe_flows
detectors = named("hgb_source", "mlp_source", "no_port", "port_only")
hgb = detectors[0]

leaning = pd.concat(
    attribution.reliance(split, variant, training, attribution.GROUPS, most)
    for split in pair.splits(run.settings.seeds)
    for variant in detectors
)
run.save("shortcuts", leaning)


# %% tags=["hide-input"]
def heatmaps(frame, columns, values, label, **style):
    figure, axes = present.panels(run, height=4.2)
    for direction, rows in frame[frame["variant"] == "hgb_source"].groupby("direction"):
        cells = rows.pivot_table(values, "family", columns, sort=False).round(2) + 0.0
        marks = {"annot": True, "fmt": ".2f", "annot_kws": {"size": 7}, "cbar": False}
        sns.heatmap(cells, vmin=0, vmax=1, cmap="Blues", ax=axes[direction], **marks, **style)
        axes[direction].set(xlabel=label, ylabel="")
    return figure


figure = heatmaps(leaning, "shuffled", "lost", "group shuffled")
show(figure, "Probability that HGB's true family loses when each group of features is shuffled.")

# %% [markdown]
# Here is the same measure, averaged over families, beside two controls that every comparison of
# detectors needs: a forest that sees only the destination port (`port_only`, the *port lookup*),
# and one that is denied it (`no_port`).

# %%
table(leaning.pivot_table("lost", ["direction", "variant"], "shuffled", sort=False).T)

# %% [markdown]
# Now one feature at a time, for HGB and the first seed. Each family is listed with the feature that
# it needs most, if shuffling that costs over 0.05.

# %% tags=["remove-input"]
singles = {feature: [feature] for feature in attribution.GROUP_OF}
for split in pair.splits(1):
    lost = attribution.reliance(split, hgb, training, singles, most // 4)
    top = lost.loc[lost.groupby("family", sort=False)["lost"].idxmax()].query("lost > 0.05")
    tied = top.loc[top["shuffled"].map(attribution.GROUP_OF).isin(MARKS), "family"]
    leads = "; ".join(
        f"{text(r.family)}, `{r.shuffled}` ({attribution.GROUP_OF[r.shuffled]}, {r.lost:.2f})"
        for r in top.itertuples()
    )
    say(
        f"**{text(run.direction_label(split.direction))}:** {leads or 'none'}. That feature is a "
        f"mark of the testbed for {listing(tied, 'no family')}."
    )

# %% [markdown]
# ## Counterfactuals
#
# Leaning on a mark is a risk, not yet a cause. So we repair the target. Each flow gets a *donor*,
# the nearest calibration flow of its own family, and takes one group of features from it. If recall
# comes back, that group is where the family moved.
#
# Repairs interact: a flow may need two before it is recognized. Let $v$ be the score after a set of
# repairs. The Shapley value $\phi_i$ is the gain from repair $i$, averaged over every order $\pi$
# in which the $n$ repairs can be made:
#
# $$\phi_i = \frac{1}{n!}\sum_{\pi}\big[v(\text{repairs before } i \text{ in } \pi,
# \text{ and } i) - v(\text{repairs before } i \text{ in } \pi)\big]$$
#
# Say that a detector scores 0.3. Mending the environment gives 0.4, mending the tooling still 0.3,
# and mending both 0.9.

# %%
score = {(): 0.3, ("environment",): 0.4, ("tooling",): 0.3, ("environment", "tooling"): 0.9}
credit = attribution.shapley(["environment", "tooling"], lambda done: score[tuple(sorted(done))])
print({cause: round(value, 2) for cause, value in credit.items()})

# %% [markdown]
# The credits sum to the whole gain, 0.6, though mending the tooling alone gained nothing. Move the
# score that it reaches alone, and watch the credit shift.

# %% tags=["hide-input"]
toy = pd.DataFrame({"alone": np.arange(30, 95, 5)})
toy["tooling"] = (toy["alone"] / 100 - 0.3 + 0.9 - 0.4) / 2
toy["environment"] = 0.6 - toy["tooling"]
slider = alt.binding_range(min=30, max=90, step=5, name="score with only the tooling mended (%)")
alone = alt.param(name="tooling_alone", value=30, bind=slider)
bars = alt.Chart(toy.melt("alone"), width=420).mark_bar(color="#0072b2")
bars = bars.encode(
    alt.X("value", title="credit").scale(domain=[0, 0.6]), alt.Y("variable", title=None)
)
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
present.show_source(attribution.transplant, attribution.shapley)

# %% [markdown]
# ### First, where the answer is known
#
# In the simulator we change one cause at a time, so each row below should blame its own. The row
# *nothing* shows the method's noise. The environment is run both ways, because only the first year
# is padded. For the mixture we keep one attack flow in ten.

# %%
calm = run.simulator(environment=False, mixture=False, tools=False)
first, second = (year.y for year in calm.years)
rare = (second == 0) | (pd.Series(second).groupby(second).cumcount().to_numpy() % 10 == 0)
moved = run.simulator(environment=True, mixture=False, tools=False)
known = {
    "nothing": (calm, "forward"),
    "environment": (moved, "forward"),
    "environment, reversed": (moved, "reverse"),
    "mixture": (calm.where(first >= 0, rare), "forward"),
    "tooling": (run.simulator(environment=False, mixture=False, tools=True), "forward"),
}


# %%
def division_of(years, direction):
    split, truth = years.split(direction, seed=0), years.truth(direction)
    return attribution.divide(split, hgb, training, truth, most)[0]


check = pd.concat(division_of(*case).assign(switch=name) for name, case in known.items())
run.save("attribution_check", check)
found = check.pivot_table("macro_f1_lost", "switch", "cause", sort=False)
table(found.rename_axis(index="simulated switch", columns="macro-F1 lost to"))

# %% tags=["remove-input"]
noise = found.loc["nothing"].abs().max()
for switch, row in found.drop("nothing").iterrows():
    blamed = row[["environment", "mixture", "tooling"]].idxmax()
    if row.sum() < 0.02:
        say(f"The simulated **{switch}** costs under 0.02, too little to test the method on.")
    else:
        say(
            f"The simulated **{switch}** costs {row.sum():.2f}. Timing takes {row['timing']:z.2f}. "
            f"Of the other causes, the method blames the {blamed} most ({row[blamed]:.2f}), which "
            f"is {'right' if blamed in switch else 'wrong'}."
            + f" That share is close to the noise ({noise:.2f})."
            * bool(row[blamed] < 2 * noise)
        )

# %% [markdown]
# ### Then, on this run's years
#
# The first column is HGB's recall on the target as it is. Each other column repairs one group, and
# the last repairs them all.

# %%
division, recalls = attribution.attribution(pair, detectors, run.settings)
run.save("attribution", division)
run.save("counterfactuals", recalls)

# %% tags=["hide-input"]
single = recalls[recalls["restored"].isin(["nothing", *attribution.GROUPS, "everything"])]
figure = heatmaps(single, "restored", "recall", "group taken from the donor")
show(figure, "HGB's recall of each family after one group of features is made source-like.")

# %% tags=["remove-input"]
for direction, rows in recalls[recalls["variant"] == "hgb_source"].groupby("direction"):
    recall = rows.pivot_table("recall", "family", "restored", sort=False)
    missed = recall[recall["nothing"] < 0.5]
    back = {cause: missed.index[missed[cause] >= 0.5] for cause in attribution.CAUSES}
    say(
        f"**{text(run.direction_label(direction))}:** recall is under one half for "
        f"{listing(missed.index, 'no family')}. Mending all the groups of one cause lifts it to "
        "one half or more: "
        + "; ".join(f"*{cause}* for {listing(names)}" for cause, names in back.items())
        + "."
    )

# %% [markdown]
# Now the Shapley division of each detector's loss. Bars are means and marks are seeds. A negative
# share is a change that happened to help.

# %% tags=["hide-input"]
figure, axes = present.panels(run, height=4.6)
for direction, rows in division.groupby("direction"):
    place = {"x": "macro_f1_lost", "y": "cause", "hue": "variant", "ax": axes[direction]}
    sns.barplot(rows, errorbar=None, **place)
    sns.stripplot(
        rows, dodge=True, jitter=False, palette=["black"] * 4, size=2.5, legend=False, **place
    )
    axes[direction].set_xlabel("macro-F1 lost")
present.legend_below(figure)
show(figure, "The macro-F1 that four detectors lose to environment, timing, tooling and mixture.")

# %% tags=["remove-input"]
from nids_lib.present.cause import what_moved
from nids_lib.present.reference import REFERENCE_DIRECTIONS

say(what_moved(division, run.direction_labels))
if run.simulated and (real := present.reference("attribution")) is not None:
    say(f"**On {present.REFERENCE_NOTE}.** {what_moved(real, REFERENCE_DIRECTIONS)}")

# %% [markdown]
# ## Does a conclusion rest on a defect?
#
# The public files have three known flaws. Copies of one flow fall on both sides of a random split.
# Some "attacks" are refused connections to a closed port. And the exporter and the labels have
# errors, which corrected releases mend (Liu et al., 2022). The table counts the first two in this
# run.

# %%
from nids_lib.data.duplicates import row_hashes
from nids_lib.studies import defects

closed = [defects.closed_port(year.x) for year in pair.years]
copies = [pd.Series(row_hashes(year.x)).duplicated() for year in pair.years]
flaws = {
    "copies": [100 * c.mean() for c in copies],
    "closed ports": [100 * c.mean() for c in closed],
}
flaws = pd.DataFrame(flaws, index=["first year (% of flows)", "second year (% of flows)"])
table(flaws, exact=True, digits=1)

# %% [markdown]
# We rerun the main experiments without each flaw, unless it touches under 2% of both years.
# *Duplicates together* keeps all copies of a flow on one side of the split. *No closed ports*
# removes those flows, and any family left with too few. If the `corrected` setting names corrected
# releases, their fair rival is *cut to match*: the original flows of the same families.

# %%
least, conditions = run.settings.min_flows, {"as read": pair}
if flaws["copies"].max() >= 2:
    conditions["duplicates together"] = defects.DuplicatesTogether(pair.families, pair.years)
if flaws["closed ports"].max() >= 2:
    open_ports = pair.where(~closed[0], ~closed[1])
    conditions["no closed ports"] = defects.keep_families(open_ports, least)
if run.corrected is not None:
    cut = conditions["cut to match"] = defects.keep_families(pair, least, run.corrected.families)
    conditions["corrected"] = cut and defects.keep_families(run.corrected, least, cut.families)
conditions = {name: years for name, years in conditions.items() if years is not None}

# %% tags=["hide-input"]
sizes = {
    name: [*(len(y.y) for y in p.years), ", ".join(p.families)] for name, p in conditions.items()
}
table(pd.DataFrame(sizes, index=["flows, year 1", "flows, year 2", "families"]).T, exact=True)

# %% [markdown]
# These are the macro-F1 scores on the target under each condition. Scores over different families
# cannot be compared directly.

# %%
from nids_lib.studies.scores import score_variants

seeds = min(run.settings.seeds, run.settings.cause.rerun_seeds)
few = run.settings.model_copy(update={"seeds": seeds})
headline = (*detectors, *named("hgb_aligned", "mlp_rank"))
reruns = pd.concat(
    score_variants(years, headline, few, agreement=False).assign(condition=name)
    for name, years in conditions.items()
)
run.save("defects", reruns)
table(reruns.pivot_table("macro_f1", "condition", ["direction", "variant"], sort=False).T)


# %% [markdown]
# Each conclusion gets a rule, which must hold in both directions unless it says otherwise.


# %%
def conclusions(rows):
    mean = rows.groupby(["variant", "direction"]).mean(numeric_only=True)
    trees, both = mean.loc["hgb_source"], mean.loc[["hgb_source", "mlp_source"]]
    gain, ranks = mean.loc["hgb_aligned", "macro_f1"] - trees["macro_f1"], mean.loc["mlp_rank"]
    return {
        "both learners lose over 0.3": all(both.eval("in_domain_macro_f1 - macro_f1 > 0.3")),
        "HGB's accuracy is 0.05 above its macro-F1": all(trees.eval("accuracy - macro_f1 > 0.05")),
        "alignment gains 0.05 one way, loses it the other": min(gain.max(), -gain.min()) > 0.05,
        "ATC overrates HGB by over 0.2": all(trees.eval("atc - accuracy > 0.2")),
        "ATC gives 0.95 to a blind MLP, either way": any(ranks.eval("blind > 0.5 and atc > 0.95")),
        "HGB's coverage falls 0.2 short": all(trees["coverage"] < 1 - few.alpha - 0.2),
        "HGB's abstention doubles": all(trees.eval("abstention > 2 * source_abstention")),
        "the port alone beats HGB (ours)": all(
            mean.loc["port_only", "macro_f1"] > trees["macro_f1"]
        ),
    }


# %%
holds = pd.DataFrame(
    {name: conclusions(reruns[reruns["condition"] == name]) for name in conditions}
)
words = holds.map(lambda true: "holds" if true else "fails")
run.save("defect_conclusions", words.rename_axis("conclusion").reset_index())
table(words)

# %% tags=["remove-input"]
at_home = (
    reruns[reruns["variant"] == "hgb_source"].groupby("condition")["in_domain_macro_f1"].mean()
)
quoted = "“" + holds.index + "”"
for name in holds.columns[1:]:
    base = "cut to match" if name == "corrected" else "as read"
    before, after = holds[base], holds[name]
    say(
        f"**{name.capitalize()}**, against *{base}*: {sum(before & after)} of {sum(before)} "
        f"conclusions survive. Lost: {listing(quoted[before & ~after])}. Gained: "
        f"{listing(quoted[after & ~before])}. HGB's in-domain macro-F1 goes from "
        f"{at_home[base]:.3f} to {at_home[name]:.3f}."
    )
say(f"Seeds in these reruns: {seeds} (`cause.rerun_seeds`). A close call can flip by chance.")

# %% [markdown]
# ## How fragile is the ranking?
#
# A table of sixteen variants invites us to name a winner. We rank them again under each seed. Then
# we change one detail: where a view turns a feature into ranks, equal values get the *middle* of
# their range in place of its *top*. A wide row of marks is a variant whose place depends on such
# choices. Kendall's $\tau$ is 1 when two rankings agree on every pair, and 0 when they are
# unrelated.

# %% tags=["hide-input"]
from nids_lib.methods import views
from nids_lib.studies import parts
from nids_lib.studies.recipe import View

mid_ranks, own_mid_ranks = (
    partial(views.ranks, ties="middle"),
    partial(parts.own_ranks, ties="middle"),
)


def with_ratios(ranks):
    return lambda x, train_x: np.hstack([ranks(x, train_x), views.ratios(x)])


MIDDLE = {
    parts.ALIGNED: View(target=partial(views.align, ties="middle")),
    parts.RANK: View(mid_ranks, own_mid_ranks),
    parts.RANK_RATIO: View(with_ratios(mid_ranks), with_ratios(own_mid_ranks)),
}

# %%
retied = [replace(each, view=MIDDLE.get(each.view, each.view)) for each in SIXTEEN]
usual = score_variants(pair, SIXTEEN, run.settings).assign(ties="top")
middle = score_variants(pair, retied, few, agreement=False).assign(ties="middle")
rankings = pd.concat([usual, middle])[["direction", "seed", "ties", "variant", "macro_f1"]]
run.save("fragility", rankings)
contests = rankings.groupby(["direction", "seed", "ties"])
rankings["rank"] = contests["macro_f1"].rank(ascending=False)

# %% tags=["hide-input"]
figure, axes = present.panels(run, height=4.8)
for direction, rows in rankings.groupby("direction"):
    marks = {"dodge": True, "jitter": False, "alpha": 0.7, "ax": axes[direction]}
    sns.stripplot(rows, x="rank", y="variant", hue="ties", **marks)
    axes[direction].set(xlabel="rank by macro-F1 (1 is best)", xticks=[1, 4, 8, 12, 16])
    axes[direction].hlines(np.arange(0.5, len(SIXTEEN) - 1), 0.5, 16.5, "#e6e6e6", linewidth=0.8)
present.legend_below(figure)
show(figure, "The rank of each of the sixteen variants, one mark per seed and treatment of ties.")

# %% tags=["remove-input"]
for direction, rows in rankings.groupby("direction"):
    wide = rows.pivot(index="variant", columns=["ties", "seed"], values="macro_f1")
    tau = wide["top"].corr("kendall").to_numpy()[np.triu_indices(run.settings.seeds, 1)]
    ties = wide["middle"].corrwith(wide["top"], method="kendall").mean()
    by_seed = f"τ between seeds is {tau.mean():.2f}" if len(tau) else "there is only one seed"
    say(
        f"**{text(run.direction_label(direction))}:** {by_seed}; τ between the two treatments "
        f"of ties is {ties:.2f}. First in at least one ranking: {listing(wide.idxmax().unique())}."
    )

# %% [markdown]
# ## Exercises
#
# **1.** The port lookup reads one feature. Which causes can it lose nothing to? Check your answer
# in `division`.

# %% tags=["hide-cell", "solution"]
lookup = division[division["variant"] == "port_only"].groupby("cause")["macro_f1_lost"].mean()
table(lookup)
assert lookup["environment"] == lookup["timing"] == 0  # A repair that it cannot see earns nothing.

# %% [markdown]
# **2.** A detector finds 90% of attacks and flags 2% of benign flows, in both years. How much
# macro-F1 does it lose when attacks fall from half of the traffic to one flow in a hundred?

# %% tags=["hide-cell", "solution"]
counts = np.array([[98, 2], [10, 90]])
even, scarce = (attribution.weighted_macro_f1(counts, np.array([1 - s, s])) for s in (0.5, 0.01))
print(f"{even:.2f} falls to {scarce:.2f}, with the very same recalls")
assert scarce < even
