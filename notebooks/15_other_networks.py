# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 15. Does it happen on other networks? NetFlow, Zeek and LUFlow
#
# *Beyond the audit paper, which names its single pair of corpora as its first limitation.*
#
# Everything so far rests on two captures from one laboratory. Here we repeat the core of the audit
# on every pair of networks at hand, and change no setting for any of them. You will learn which
# findings travel, why a study of failures needs a case in which nothing fails, and how much of a
# good score can be one feature.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"networks": {"office": "data/office", "lab": "data/lab"}}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
from dataclasses import replace
from itertools import combinations, permutations

import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import nids_lib
from nids_lib import present
from nids_lib.data.pairing import comparable
from nids_lib.errors import Unavailable
from nids_lib.methods.metrics import macro_f1
from nids_lib.parallel import run_all
from nids_lib.present import listing, say
from nids_lib.studies.claims import MATTERS, OVERRATES
from nids_lib.studies.intervals import over_seeds
from nids_lib.studies.loop import each_split
from nids_lib.studies.parts import hgb
from nids_lib.studies.protocol import DuplicatesTogether, Year, make_pair
from nids_lib.studies.recipe import Variant, View
from nids_lib.studies.scores import score_variants
from nids_lib.studies.selection import select
from nids_lib.studies.trials import trial
from nids_lib.studies.variants import SIXTEEN, named

# %%
run = nids_lib.start(params, source, target, overrides).under_side_caps()
run

# %% [markdown]
# ## The networks
#
# The stored results cover four kinds of flows. [Data](../docs/data.md) credits those who captured
# and labelled them.
#
# | Exporter | Networks | What differs within a pair |
# |---|---|---|
# | CICFlowMeter | `cic2017`, `cic2018` | The year, the testbed and some tools |
# | NetFlow | `unsw`, `ton`, `cse` | The testbed and the attacks. `cse` is the 2018 capture again. |
# | Zeek | `ctu`, `iot23` | A host attacked from the Internet, and infected devices |
# | LUFlow | `july`, `december` | Five months on one university's production network |
#
# Two networks make a pair if they share enough features. They share few attack names, so every task
# here is benign against attack. Many flows repeat, so all copies of a flow stay on one side of a
# split. To study your own, name them in the `networks` setting. Without any, this run's two years
# stand in, with one seed. A simulated run takes half of their flows, to save time.

# %%
settings = run.settings.with_seeds(5 if run.networks else 1)
networks = {name: run.capped(flows) for name, flows in run.networks.items()}
if not networks:
    step = 2 if run.simulated else 1
    for name, flows in zip(run.names, [run.source, run.target], strict=True):
        networks[name] = flows.take(np.arange(0, len(flows), step))


def pair_of(first, second):
    return make_pair(networks[first], networks[second], settings.min_flows, binary=True)


pairs = {}
for first, second in combinations(networks, 2):
    if not comparable(networks[first], networks[second]):
        continue
    try:
        pair = pair_of(first, second)
    except Unavailable as reason:
        say(
            f"No pair of {listing([first, second])}. {present.text(reason)}", exact=True
        )
    else:
        pairs[first, second] = DuplicatesTogether.of(pair)
if not pairs:
    raise Unavailable("No two of these networks can be compared.")


# %%
def on_every_pair(study):
    """One table from `study(pair)`, with the two networks' names in place of the direction."""
    tables = []
    for (first, second), pair in pairs.items():
        rows = study(pair)
        is_forward = rows.pop("direction") == "forward"
        rows.insert(0, "source", np.where(is_forward, first, second))
        rows.insert(1, "target", np.where(is_forward, second, first))
        tables.append(rows)
    return pd.concat(tables, ignore_index=True)


def save(name, table):
    run.save(name, table, simulated=run.simulated and not run.networks)


def shown(name):
    """The saved table, after the stored one unless you named networks of your own."""
    origins = [present.this_run(run)]
    if run.networks:
        origins = [replace(origins[0], title="Your networks")]
    elif present.stored().has(name):
        origins.insert(0, present.stored())
    for origin in origins:
        rows = origin.tables[name].copy()
        yield origin, rows.assign(pair=rows["source"] + " → " + rows["target"])


# %% [markdown]
# ## The truth, and the dashboard
#
# We run the twelve of the paper's variants that do not need CICFlowMeter's features. We also run
# the MLP on ranks. Add a line, and your own joins them.

# %%
variants = [
    *(each for each in SIXTEEN if not each.needs),
    *named("mlp_rank"),
]

# %%
save("networks", on_every_pair(lambda pair: score_variants(pair, variants, settings)))

# %% [markdown]
# A row is the network that trained HGB, and a column the one that it faces. On the left is its true
# accuracy, and on the right what [ATC](08_monitoring.ipynb) claims. Both are means over seeds.

# %% tags=["hide-input"]
titles = {"accuracy": "true accuracy", "atc": "accuracy claimed by ATC"}
for origin, scores in shown("networks"):
    trees = scores.query("variant == 'hgb_source'")
    names = trees["source"].unique()
    size = 8.5, 2.4 + 0.3 * len(names)
    figure, axes = plt.subplots(1, 2, figsize=size, sharey=True)
    for axis, (column, title) in zip(axes, titles.items(), strict=True):
        matrix = trees.pivot_table(column, "source", "target")
        matrix = matrix.reindex(names, columns=names)
        present.heatmap(axis, matrix, low=0.4)
        axis.set(title=title, xlabel="deployed on")
    axes[0].set_ylabel("trained on")
    origin.show(
        figure, "HGB's true accuracy and ATC's estimate, for each pair of networks."
    )

# %% [markdown]
# ## The paper's findings, pair by pair
#
# Each finding becomes a *margin* for each seed, which is positive where the finding holds.


# %%
def margins(scores):
    """A row per seed and a column per finding, from the scores of one ordered pair."""
    trees = scores.query("variant == 'hgb_source'").set_index("seed")
    is_source = scores["variant"].str.endswith("_source")
    repairs = scores[scores["iteration"].notna() & ~is_source]
    f1 = repairs.pivot(index="seed", columns="variant", values="macro_f1")
    best_repair = f1[f1.mean().idxmax()]  # Chosen with the labels, which favours it.
    picks = select(scores.assign(direction=""), ["atc"]).query("pool == 'all sixteen'")
    loss = trees["in_domain_macro_f1"] - trees["macro_f1"]
    findings = {
        "HGB loses 0.3 of macro-F1": loss - 0.3,
        "no repair gains 0.05": MATTERS - (best_repair - trees["macro_f1"]),
        "ATC overrates by 0.1": trees["atc"] - trees["accuracy"] - OVERRATES,
        "ATC's choice loses 0.05": picks.set_index("seed")["regret"] - MATTERS,
        "coverage falls 0.2 short": 1 - settings.alpha - trees["coverage"] - 0.2,
        "abstention doubles": trees["abstention"] - 2 * trees["source_abstention"],
    }
    return pd.DataFrame(findings)


# %% [markdown]
# A verdict is firm only if the margin's 90% interval lies on one side of zero. As on the scorecard,
# it allows for the seeds and for the draw of the flows. It cannot allow for another capture.


# %% tags=["method"]
def verdict(margin, flows):
    interval = over_seeds(margin, flows)
    if interval.low > 0:
        return "yes"
    if interval.high < 0:
        return "no"
    return "unclear"  # Also with one seed, which gives no interval.


# %%
rows = []
by_pair = run.tables["networks"].groupby(["source", "target"], sort=False)
for (first, second), scores in by_pair:
    for finding, margin in margins(scores).items():
        holds = verdict(margin, scores["flows"])
        rows.append([first, second, finding, margin.mean(), holds])
columns = ["source", "target", "finding", "margin", "holds"]
save("network_findings", pd.DataFrame(rows, columns=columns))

# %%
for origin, rows in shown("network_findings"):
    origin.table(
        rows.pivot_table("holds", "pair", "finding", aggfunc="first", sort=False)
    )

# %% [markdown]
# The toy shows why a mean alone would not do. Five seeds scatter around a true margin of 0.05.
# Raise their spread, and the same mean stops being evidence.

# %% tags=["hide-input"]
noise = np.array([-1.3, -0.6, 0, 0.6, 1.3])
toy = pd.DataFrame({"spread": np.arange(1, 16)})
ends = [over_seeds(pd.Series(0.05 + s * noise / 100), 10_000) for s in toy["spread"]]
toy[["low", "high"]] = [(each.low, each.high) for each in ends]
spread = present.slider(
    "spread", "spread of seeds (%)", low=1, high=15, step=1, value=2
)
bar = alt.Chart(toy.round(3), width=420, height=50).mark_bar(color="#0072b2", size=12)
interval = alt.X("low", title="90% interval of the margin").scale(domain=[-0.2, 0.3])
bar = bar.encode(interval, x2="high").transform_filter(alt.datum.spread == spread)
zero = alt.Chart(pd.DataFrame({"low": [0]})).mark_rule().encode(interval)
present.chart(
    bar.add_params(spread) + zero, "A margin's interval, for a chosen spread of seeds."
)

# %% [markdown]
# ## Which signals tell harm from change?
#
# A signal that always fires would look perfect in a study of collapses. So we need a real shift
# that does no harm, and LUFlow's two months are our candidate. We set each label-free signal
# beside the accuracy that HGB really lost, and add our own [alarm](12_alarms.ipynb) and
# [repair](13_few_labels.ipynb). The repair buys 50 labels from half of the target, and is scored on
# the other half. Attacks are common in these capped flows; chapter 13 makes them rare.


# %%
def audit_and_repair(split, truth):
    outputs = trial(split, Variant("hgb_source", hgb), settings)
    families = np.array(split.families)
    offered = np.random.default_rng(split.seed).random(len(truth)) < 0.5
    known = pd.DataFrame(split.calibration_x, columns=split.features)
    new = pd.DataFrame(split.target_x, columns=split.features)
    answers = [
        pd.DataFrame(outputs.calibration_proba, columns=families),
        pd.DataFrame(outputs.target_proba[offered], columns=families),
    ]
    held_out = nids_lib.Flows(known, families[split.calibration_y])
    unlabelled = nids_lib.Flows(new[offered])
    result = nids_lib.audit(answers, held_out, unlabelled, seed=split.seed)
    fires = result.changed
    for _ in range(2):
        rows = result.queue(25)
        result = result.with_labels(pd.Series(families[truth[rows]], rows))
    called = pd.Index(families).get_indexer(result.repaired.predict(new[~offered]))
    return {
        "source_accuracy": result.source_accuracy,
        "alarm": fires,
        "degraded": result.verdict == "degraded",
        "repaired_macro_f1": macro_f1(truth[~offered], called, classes=2),
    }


audits = on_every_pair(lambda pair: each_split(audit_and_repair, pair, settings))
trees = run.tables["networks"].query("variant == 'hgb_source'")
kept = ["source", "target", "seed", "accuracy", "atc", "macro_f1", "abstention"]
save("network_signals", trees[kept].merge(audits))

# %% [markdown]
# Pairs are sorted by the accuracy that was lost. At home, abstention is about α. The columns for
# our alarm and for the verdict *degraded* give the share of seeds.

# %%
headings = {
    "lost": "accuracy lost",
    "claimed": "loss claimed by ATC",
    "abstention": "abstention",
    "alarm": "our alarm",
    "degraded": "degraded, by 50 labels",
    "macro_f1": "macro-F1",
    "repaired_macro_f1": "repaired",
}
for origin, rows in shown("network_signals"):
    rows["lost"] = rows["source_accuracy"] - rows["accuracy"]
    rows["claimed"] = rows["source_accuracy"] - rows["atc"]
    means = rows.groupby("pair")[list(headings)].mean().sort_values("lost")
    origin.table(means.rename(columns=headings))
    harmless = means[means["lost"].round(2) < MATTERS]
    if len(harmless):
        origin.say(
            f"under {MATTERS} of accuracy is lost on {len(harmless)} of {len(means)} pairs. "
            f"There, ATC claims a loss of at most {harmless['claimed'].max():z.2f}. Our alarm "
            f"fires in {harmless['alarm'].mean():.0%} of those trials, and labels call "
            f"{harmless['degraded'].mean():.0%} degraded. The alarm reports change, not harm."
        )

# %% [markdown]
# ## How much is one feature?
#
# For each source we find the single feature from which a small tree best tells attacks, judged on
# the calibration rows. Then we score that tree alone, and HGB without that feature.


# %%
def one_feature(split, truth):
    at_home = {}
    stumps = {}
    for j, name in enumerate(split.features):
        tree = DecisionTreeClassifier(
            max_depth=4, class_weight="balanced", random_state=0
        )
        stumps[name] = tree.fit(split.train_x[:, [j]], split.train_y)
        called = tree.predict(split.calibration_x[:, [j]])
        at_home[name] = macro_f1(split.calibration_y, called, classes=2)
    best = max(at_home, key=at_home.get)
    j = split.features.index(best)

    def drop_it(x, train_x):
        return np.delete(x, j, axis=1)

    alone = stumps[best].predict(split.target_x[:, [j]])
    without = trial(split, Variant("without", hgb, View(drop_it, drop_it)), settings)
    return {
        "feature": best,
        "alone_at_home": at_home[best],
        "alone": macro_f1(truth, alone, classes=2),
        "without": macro_f1(truth, without.target_proba.argmax(axis=1), classes=2),
    }


shortcuts = on_every_pair(lambda pair: each_split(one_feature, pair, settings))
save(
    "network_shortcuts",
    trees[["source", "target", "seed", "macro_f1"]].merge(shortcuts),
)

# %% [markdown]
# The table gives macro-F1, and the feature that most seeds chose. If one feature is nearly perfect
# at home, the corpus never asked the detector to learn more.

# %%
headings = {
    "alone_at_home": "alone, at home",
    "alone": "alone",
    "macro_f1": "HGB",
    "without": "HGB without it",
}
for origin, rows in shown("network_shortcuts"):
    by_pair = rows.groupby("pair", sort=False)
    means = by_pair[list(headings)].mean().rename(columns=headings)
    means.insert(0, "feature", by_pair["feature"].agg(lambda names: names.mode()[0]))
    origin.table(means)

# %% [markdown]
# ## Do two networks teach more than one?
#
# Where three networks have the same features, we train HGB on two of them and face the third. The
# hope is that a model which must suit two testbeds leans less on either.


# %%
def trained_on_both(first, second, third):
    """The pair whose source is the `first` and `second` network together."""
    one = pair_of(first, third)
    other = pair_of(second, third)
    if one.features != other.features:
        return None
    x = np.vstack([one.years[0].x, other.years[0].x])
    y = np.append(one.years[0].y, other.years[0].y)
    both = Year(x, y, np.arange(len(y)))
    return DuplicatesTogether.of(replace(one, years=(both, one.years[1])))


def score_hgb(split, truth):
    proba = trial(split, Variant("hgb_source", hgb), settings).target_proba
    return macro_f1(truth, proba.argmax(axis=1), classes=2)


# %%
alone = trees.set_index(["source", "target", "seed"])["macro_f1"]
linked = [*pairs, *(names[::-1] for names in pairs)]
rows, calls = [], []
for first, second, third in permutations(networks, 3):
    is_new = (
        (first, second) in pairs
        and (first, third) in linked
        and (second, third) in linked
    )
    if is_new and (pair := trained_on_both(first, second, third)):
        for seed in range(settings.seeds):
            singly = alone[first, third, seed], alone[second, third, seed]
            rows.append([f"{first} + {second}", third, seed, *singly])
            calls.append((pair.split("forward", seed), pair.truth("forward")))
pooled = pd.DataFrame(rows, columns=["source", "target", "seed", "first", "second"])
pooled["both"] = run_all(score_hgb, calls, scheduler=settings.scheduler)
save("network_pooling", pooled.astype({"source": "str", "target": "str"}))

# %%
headings = {"first": "the first alone", "second": "the second alone", "both": "both"}
for origin, rows in shown("network_pooling"):
    if rows.empty:
        origin.say("no three networks have the same features.")
    else:
        origin.table(present.spread(rows, "pair", headings).rename(columns=headings))
        mean = rows.groupby("pair")[list(headings)].mean().round(2)
        wins = mean["both"] > mean[["first", "second"]].max(axis=1)
        origin.say(
            f"two beat the better single one in {sum(wins)} of {len(wins)} cases."
        )

# %% [markdown]
# ## What travels?

# %% tags=["remove-input"]
for origin, rows in shown("network_findings"):
    lines = []
    for finding, own in rows.groupby("finding", sort=False):
        yes, no, unclear = (sum(own["holds"] == x) for x in ["yes", "no", "unclear"])
        lines.append(f"- *{finding}*: yes on {yes}, no on {no}, unclear on {unclear}.")
    origin.say(f"of the {rows['pair'].nunique()} ordered pairs,\n\n" + "\n".join(lines))

# %% [markdown]
# ## What we learned
#
# One pair of corpora cannot tell a law from an accident, and a dozen pairs from a few laboratories
# are still no sample of the world's networks. But a finding that survives other exporters, other
# attacks and other builders is no longer a fact about one testbed.
#
# ## Exercises
#
# **1.** Chance is higher with two classes than with seven. What macro-F1 does a detector get that
# calls everything benign, on a target with one third attacks?

# %% tags=["exercise"]
thirds = np.repeat([0, 1], [200, 100])

answer = None  # use `macro_f1(truth, called, classes=2)`
present.check(answer, "9e812e81")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = macro_f1(thirds, np.zeros(300, dtype=int), classes=2)
# ```
#
# It gets 0.40. So a score near that in the tables above means that nothing is left.
#
# </details>

# %% [markdown]
# **2.** Five seeds give these margins, on 10,000 flows. Four are positive, and so is their mean. Is
# the verdict `yes`, `no` or `unclear`?

# %% tags=["exercise"]
five_margins = pd.Series([0.12, 0.02, -0.04, 0.09, 0.06])

answer = None  # guess first, then use `verdict`
present.check(answer, "66625d4d")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = verdict(five_margins, flows=10_000)
# ```
#
# It is unclear, since the interval reaches below zero. Four seeds of five happen by chance almost
# one time in five.
#
# </details>
