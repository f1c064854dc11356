# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 10b. Do the conclusions rest on a defect? Duplicates and ties
#
# *Beyond the audit paper, which uses the public files as they are.*
#
# A result can come from a flaw in the data, or from a detail that nobody thought about. You will
# learn to find out, by stating each conclusion as a rule and running it again without the flaw.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
from dataclasses import replace
from functools import partial

import altair as alt
import numpy as np
import pandas as pd

import nids_lib
from nids_lib import present
from nids_lib.data.duplicates import row_hashes
from nids_lib.methods.views import align, ranks, ratios
from nids_lib.present import listing, variant_listing
from nids_lib.studies.claims import MATTERS, OVERRATES, mean_of
from nids_lib.studies.parts import ALIGNED, RANK, RANK_RATIO
from nids_lib.studies.protocol import DuplicatesTogether
from nids_lib.studies.recipe import View
from nids_lib.studies.scores import MONITORS, score_variants
from nids_lib.studies.variants import SIXTEEN, named

# %%
run = nids_lib.start(params, source, target, overrides).under_side_caps()
pair, settings = run.pair, run.settings
few = settings.with_seeds(min(settings.seeds, settings.cause.rerun_seeds))
run

# %% [markdown]
# ## Three flaws
#
# The public files have three known flaws. The exporter and the labels have errors, which corrected
# releases mend (Liu et al., 2022). Some "attacks" are refused connections to a *closed port*: they
# carry no payload, and each opening packet gets a reply that offers no window.


# %%
def closed_port(year):
    """Whether each flow is such a refusal. Flows that lack these features have none."""
    read = [
        "init_fwd_win_byts",
        "init_bwd_win_byts",
        "tot_fwd_pkts",
        "tot_bwd_pkts",
        "pkt_len_max",
    ]
    flows = pd.DataFrame(year.x, columns=pair.features).reindex(columns=read)
    opened = flows["init_fwd_win_byts"] >= 1024
    refused = flows["init_bwd_win_byts"] == 0
    each_answered = flows["tot_fwd_pkts"] == flows["tot_bwd_pkts"]
    no_payload = flows["pkt_len_max"] <= 6
    return (opened & refused & each_answered & no_payload).to_numpy()


# %% [markdown]
# And *copies* of one flow fall on both sides of a random split, so a model is tested on rows that
# it was trained on. In the toy, a model only memorizes. See what it scores as flows repeat more.

# %% tags=["hide-input"]
copies = present.slider(
    "copies", "copies of each flow", low=1, high=10, step=1, value=2
)
toy = alt.Chart(pd.DataFrame({"test": ["random split", "new flows"]}), width=420)
toy = toy.transform_calculate(
    seen="datum.test == 'new flows' ? 0 : 1 - pow(0.25, copies - 1)"
)
seen = alt.X("seen:Q", title="share of test flows that it has memorized")
bars = toy.mark_bar(color="#0072b2")
bars = bars.encode(seen.scale(domain=[0, 1]), alt.Y("test", title=None))
present.chart(
    bars.add_params(copies), "What a memorizing model knows, as flows repeat more."
)

# %% [markdown]
# The remedy is `DuplicatesTogether`, whose splits send all copies of a flow where the first one
# went. The table gives the share of each year's flows that either flaw touches.

# %%
first, second = pair.years
flaws = pd.DataFrame({"year": ["first", "second"]})
flaws["copies"] = [
    pd.Series(row_hashes(year.x)).duplicated().mean() for year in pair.years
]
flaws["closed ports"] = [closed_port(year).mean() for year in pair.years]
run.save("flaws", flaws)

for origin, shares in present.results(run, "flaws", exact=True):
    origin.table(shares, digits=3)

# %% [markdown]
# ## The experiments again, without each flaw
#
# We leave a flaw alone if it touches under 2% of both years. *No closed ports* removes those flows,
# and any family left with too few. If the `corrected` setting names corrected releases, their fair
# rival is *cut to match*: the original flows of the same families.

# %%
least = settings.min_flows
conditions = {"as read": pair}
if flaws["copies"].max() >= 0.02:
    conditions["duplicates together"] = DuplicatesTogether.of(pair)
if flaws["closed ports"].max() >= 0.02:
    open_ports = pair.where(~closed_port(first), ~closed_port(second))
    conditions["no closed ports"] = open_ports.keep_families(least)
if run.corrected and (cut := pair.keep_families(least, run.corrected.families)):
    conditions["cut to match"] = cut
    conditions["corrected"] = run.corrected.keep_families(least, cut.families)

# %%
variants = [
    *named("hgb_source", "mlp_source", "no_port", "port_only"),
    *named("hgb_aligned", "mlp_rank"),
]

# %%
present.left_out(variants, pair)
reruns = []
for name, years in conditions.items():
    if years is not None:
        scores = score_variants(years, variants, few, MONITORS)
        reruns.append(scores.assign(condition=name))
run.save("defects", pd.concat(reruns))

# %% [markdown]
# These are the macro-F1 scores on the target under each condition. Scores over different families
# cannot be compared directly, so we count them too.

# %%
for origin, scores in present.results(run, "defects"):
    f1 = scores.pivot_table(
        "macro_f1", ["direction", "variant"], "condition", sort=False
    )
    origin.table(f1)
    recalls = present.per_family(scores, "recall", ["condition"])
    counts = recalls.groupby("condition", sort=False)["family"].nunique()
    origin.say(
        "the number of families is, by condition: "
        + "; ".join(f"*{name}* {n}" for name, n in counts.items())
        + "."
    )

# %% [markdown]
# Each conclusion gets a rule, which must hold in both directions unless it says otherwise. With few
# seeds (`cause.rerun_seeds`), a close call can flip by chance.


# %%
def conclusions(scores):
    trees = mean_of(scores, "hgb_source")
    learners = pd.concat([trees, mean_of(scores, "mlp_source")])
    on_ranks = mean_of(scores, "mlp_rank")
    loss = learners["in_domain_macro_f1"] - learners["macro_f1"]
    hidden = trees["accuracy"] - trees["macro_f1"]
    gain = mean_of(scores, "hgb_aligned")["macro_f1"] - trees["macro_f1"]
    both_ways = gain.max() > MATTERS and gain.min() < -MATTERS
    flattery = trees["atc"] - trees["accuracy"]
    certified = (on_ranks["blind"] > 0.5) & (on_ranks["atc"] > 0.95)
    shortfall = 1 - settings.alpha - trees["coverage"]
    doubled = trees["abstention"] > 2 * trees["source_abstention"]
    holds = {
        "both learners lose over 0.3": all(loss > 0.3),
        "HGB's accuracy is 0.05 above its macro-F1": all(hidden > MATTERS),
        "alignment gains 0.05 one way, loses it the other": both_ways,
        f"ATC overrates HGB by over {OVERRATES}": all(flattery > OVERRATES),
        "ATC gives 0.95 to a blind MLP, either way": any(certified),
        "HGB's coverage falls 0.2 short": all(shortfall > 0.2),
        "HGB's abstention doubles": all(doubled),
    }
    if "dst_port" in pair.features:
        lead = mean_of(scores, "port_only")["macro_f1"] - trees["macro_f1"]
        holds["the port alone beats HGB (ours)"] = all(lead > 0)
    return pd.Series(holds).map({True: "holds", False: "fails"})


by_condition = run.tables["defects"].groupby("condition", sort=False)
words = pd.DataFrame({name: conclusions(rows) for name, rows in by_condition})
run.save("defect_conclusions", words.rename_axis("conclusion").reset_index())

# %% tags=["hide-input"]
for origin, words, scores in present.results(run, "defect_conclusions", "defects"):
    origin.table(words)
    holds = words.set_index("conclusion").rename("“{}”".format) == "holds"
    for name in holds.columns[1:]:
        base = "cut to match" if name == "corrected" else "as read"
        before, after = holds[base], holds[name]
        lost = listing(holds.index[before & ~after])
        gained = listing(holds.index[after & ~before])
        origin.say(f"from *{base}* to *{name}*. Lost: {lost}. Gained: {gained}.")
    origin.say(f"the number of seeds in these reruns is {scores['seed'].nunique()}.")

# %% [markdown]
# ## How fragile is the ranking?
#
# A table of sixteen variants invites us to name a winner. We rank them again under each seed. Then
# we change one detail: where a view turns a feature into ranks, equal values get the *middle* of
# their range in place of its *top*. A wide row of marks is a variant whose place depends on such
# choices. Kendall's $\tau$ is 1 when two rankings agree on every pair, and 0 when they are
# unrelated.


# %%
def mid_ranks(x, train_x):
    return ranks(x, train_x, ties="middle")


def own_mid_ranks(x, train_x):
    return ranks(x, x, ties="middle")


def with_ratios(x, train_x, features):
    return np.hstack([mid_ranks(x, train_x), ratios(x, features)])


def own_with_ratios(x, train_x, features):
    return with_ratios(x, x, features)


middle = {
    ALIGNED: View(target=partial(align, ties="middle")),
    RANK: View(mid_ranks, own_mid_ranks),
    RANK_RATIO: View(with_ratios, own_with_ratios),
}
retied = [replace(each, view=middle.get(each.view, each.view)) for each in SIXTEEN]

# %%
usual = score_variants(pair, SIXTEEN, settings, monitors={})
changed = score_variants(pair, retied, few, monitors={})
both = pd.concat([usual.assign(ties="top"), changed.assign(ties="middle")])
run.save("fragility", both[["direction", "seed", "ties", "variant", "macro_f1"]])

# %%
for origin, scores in present.results(run, "fragility"):
    contests = scores.groupby(["direction", "seed", "ties"])
    scores["rank (1 is best)"] = contests["macro_f1"].rank(ascending=False)
    scores["ties"] = "ties at the " + scores["ties"]
    figure = present.dots(origin, scores, x="rank (1 is best)", y="variant", hue="ties")
    figure.axes[0].set_xticks([1, 4, 8, 12, 16])
    origin.show(
        figure, "The rank of each variant, one mark per seed and treatment of ties."
    )

# %%
for origin, scores in present.results(run, "fragility"):
    for direction, rows in scores.groupby("direction"):
        f1 = rows.pivot(index="variant", columns=["ties", "seed"], values="macro_f1")
        by_ties = f1["middle"].corrwith(f1["top"], method="kendall").mean()
        sentence = f"τ between the two treatments of ties is {by_ties:.2f}"
        if (seeds := f1["top"].shape[1]) > 1:
            by_seed = f1["top"].corr("kendall").to_numpy()[np.triu_indices(seeds, 1)]
            sentence += f", and between seeds {by_seed.mean():.2f}"
        winners = variant_listing(f1.idxmax().unique())
        origin.say(f"{sentence}. First in at least one ranking: {winners}.", direction)

# %% [markdown]
# ## What we learned
#
# State each conclusion as a rule, and run it again without each flaw. Even a large effect can
# depend on the files, and a ranking of close rivals seldom survives, since a seed or the handling
# of ties can reorder it. In the stored results, the corrected releases do not give a loss of 0.3 to
# both learners in both directions. Copies of a flow belong on one side of a split, or the test
# rewards memory.
#
# ## Exercises
#
# **1.** Each flow occurs three times, and each row goes to training with a chance of 3/4. What
# share of the test rows has a copy among the training rows?

# %% tags=["exercise"]
to_training = 0.75

answer = None  # a share
present.check(answer, "119e73ca")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = 1 - (1 - to_training) ** 2
# ```
#
# It is 0.94, since only two other copies must both miss the training rows. A model that merely
# memorizes would seem excellent.
#
# </details>

# %% [markdown]
# **2.** Sixteen variants are all equally good, and noise is added to each score. Each row below is
# one such contest. By how much does the winner beat the true score, on average?

# %% tags=["exercise"]
contests = np.random.default_rng(0).normal(0, 0.03, size=(10_000, 16))

answer = None  # a difference
present.check(answer, "0602d7c8")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = contests.max(axis=1).mean()
# ```
#
# By 0.05, which is the paper's threshold for a difference that matters. The best of many always
# looks better than it is.
#
# </details>
