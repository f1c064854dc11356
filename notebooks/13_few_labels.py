# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 13. How few labels show the misses, and mend them? Survey and repair
#
# *Our own method: a stratified survey, a search, and a guarded repair.*
#
# When one flow in a hundred is an attack, a detector that misses them all is 99% accurate, and a
# hundred random labels find about one attack. You will learn how to bound the *recall*, the share
# of attacks that are flagged, from well-chosen labels, and what the same labels do as a repair.
#
# [The audit's manual](../docs/audit.md#measured) scores them on networks they were not designed on.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"alarm.budgets": [25, 50, 100]}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
from itertools import permutations

import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import pairwise_distances_argmin

import nids_lib
from nids_lib import Flows, present
from nids_lib.data.pairing import comparable, shared_features
from nids_lib.data.simulator import simulated_days, simulated_flows
from nids_lib.errors import Unavailable
from nids_lib.parallel import run_all

# %%
run = nids_lib.start(params, source, target, overrides)
settings = run.settings
effort = settings.alarm.side if run.simulated else settings.alarm.main
ATTACKS = 0.01
run

# %% [markdown]
# ## The queue
#
# `audit` hands out rows in a *queue*, which mixes two kinds.
#
# - The **search** picks flows that are strange (chapter 12), that repeat each other, or on which
#   the repair is unsure. It finds attacks, but its rows are no fair sample.
# - The **survey** sorts the flows into *strata*: by the detector's answer, by their strangeness,
#   and by whether the nearest label disagrees with the detector. It draws at random within each.
#   Suspicious strata are small, so a few rows measure them well.
#
# ## An interval for a count
#
# Recall is caught / (caught + missed), so we need to bound counts. A stratum holds $n$ survey rows,
# and $N$ unseen flows. Of the $n$, $k$ are *hits*: flows of the kind that we count, such as missed
# attacks. We draw its share of hits from a beta distribution, and its count from that. No count may
# fall under what the search's labels have confirmed.
#
# $$p \sim \mathrm{Beta}(k,\ n - k) \qquad \text{count} \sim \mathrm{Binomial}(N, p)$$
#
# With no hit in the sample, this would claim that the stratum has none. So we suppose one more hit,
# in the stratum where it would weigh most. The low end is the same, with hits and others exchanged.


# %% tags=["method"]
def highest_counts(hits, asked, unseen, random):
    """Draws of the hits among the unseen flows: (4,000, strata)."""
    per_row = np.atleast_2d(unseen).mean(axis=0) / (asked + 1)
    heaviest = np.argmax(per_row * (hits < asked))
    supposed = hits + (np.arange(len(hits)) == heaviest)
    others = asked - hits
    shape = 4_000, len(hits)
    share = random.beta(supposed + 1e-9, others + 1e-9, shape)
    share[:, asked == 0] = 1
    return random.binomial(unseen, share)


# %% [markdown]
# Take 100 caught attacks, a suspicious stratum of 60 flows in which 8 of 10 labels were missed
# attacks, and 10,000 ordinary flows in which no label was. Drag the number of labels spent on the
# ordinary flows. The top of the interval is low from the start: few labels show a loss. The bottom
# rises only with thousands of labels, because an unseen attack could hide among any ordinary flows.

# %%
random = np.random.default_rng(0)
hits = np.array([8, 0])
toy = []
for labels in range(50, 3_001, 50):
    asked = np.array([10, labels])
    unseen = np.array([60, 10_000]) - asked
    most = highest_counts(hits, asked, unseen, random).sum(axis=1)
    cleared = highest_counts(asked - hits, asked, unseen, random)
    least = (unseen - cleared).sum(axis=1)
    low = 100 / (108 + np.quantile(most, 0.95))
    high = 100 / (108 + np.quantile(least, 0.05))
    toy.append({"labels": labels, "low": low, "high": high})

# %% tags=["hide-input"]
spent = present.slider("spent", "labels", low=50, high=3_000, step=50, value=50)
band = alt.Chart(pd.DataFrame(toy).round(3), width=400, height=50)
recall_axis = alt.X("low", title="90% interval of the recall").scale(domain=[0, 1])
band = band.mark_bar(color="#0072b2", size=20).encode(recall_axis, x2="high")
band = band.transform_filter(alt.datum.labels == spent).add_params(spent)
present.chart(band, "The interval of the recall, as more ordinary flows are labelled.")

# %% [markdown]
# ## A best guess, and a repair
#
# The *repair* trains extra trees on the labels and a little of the source. It overrules the
# detector only on a kind of error that a label has confirmed, and only on a clear vote.
#
# The same repair gives our best guess of the scores: its answers stand in for the labels that
# nobody gave. It cannot know of attacks unlike any that were found, so the guess tends to flatter.
# The verdict therefore rests on the interval alone.


# %% tags=["method"]
def guessed_recall(result):
    survey = result.survey
    truth = np.where(survey.labelled, survey.truth, result.guesses)
    # In a large target, a row stands for several flows.
    attacks = survey.weight * (truth > 0)
    caught = attacks[survey.called > 0].sum()
    return caught / attacks.sum() if attacks.any() else np.nan


# %% [markdown]
# ## Three rivals for the queue
#
# A *policy* gets the audit so far, and names `n` more rows. All feed the same repair. Add a line to
# `policies`, and yours joins the figure.


# %%
def unlabelled(result, ranking):
    rows = pd.unique(result.pool.rows[ranking])
    return rows[~np.isin(rows, result.labels.index)]


def at_random(result, n):
    order = np.random.default_rng(0).permutation(result.flows)
    return order[~np.isin(order, result.labels.index)][:n]


def uncertainty(result, n):
    """The flows on which the repair's vote is closest."""
    if result.labels.empty:
        return at_random(result, n)
    margin = np.abs(result.votes[:, 0] - 0.5)
    # Many votes tie, and a plain sort orders ties differently on each processor.
    lots = np.random.default_rng(0).random(len(margin))
    return unlabelled(result, np.lexsort([lots, margin]))[:n]


def k_means(result, n):
    """The flow at the centre of each cluster."""
    z = result.pool.z
    sample = np.unique(z[:3_000], axis=0)
    k = min(len(result.labels) + n, len(sample))
    centres = KMeans(k, max_iter=5, random_state=0).fit(sample).cluster_centers_
    # Clusters that hold no label yet come first.
    taken = z[result.survey.labelled]
    covered = pairwise_distances_argmin(taken, centres) if len(taken) else []
    order = np.argsort(np.isin(np.arange(k), covered), kind="stable")
    medoids = pairwise_distances_argmin(centres[order], z)
    return unlabelled(result, np.append(medoids, np.arange(len(z))))[:n]


policies = {
    "our queue": lambda result, n: result.queue(n),
    "random": at_random,
    "uncertainty": uncertainty,
    "k-means": k_means,
}

# %% [markdown]
# ## The experiment
#
# A forest learns to tell attacks from benign flows on a quarter of a network. Another quarter is
# the audit's source. We thin the target until 1% of it is attacks, and try three situations:
#
# - **Sound**: the other half of the same network.
# - **Recall fell by 0.3**: the same, but we overwrite the answers on 30% of the attacks, family by
#   family, with "benign".
# - **Another network**, or year. Labels are bought from its earlier two thirds, and the repair is
#   scored on the last third. Flows without times are taken in a random order.
#
# The target's labels reach a policy only through `bought`, which counts them.


# %%
def is_attack(flows):
    return flows.family.to_numpy() != "benign"


def rare(flows, random):
    """As many flows as can be kept with 1% of attacks."""
    benign = random.permutation(np.flatnonzero(~is_attack(flows)))
    attacks = random.permutation(np.flatnonzero(is_attack(flows)))
    odds = ATTACKS / (1 - ATTACKS)
    attacks = attacks[: int(len(benign) * odds)]
    benign = benign[: round(len(attacks) / odds)]
    return flows.take(np.sort(np.append(benign, attacks)))


def earlier_and_later(flows, random):
    times = flows.details["timestamp"]
    if times.isna().any():
        times = pd.Series(random.random(len(flows)))
    cut = times[is_attack(flows)].quantile(2 / 3)
    return flows.take(times <= cut), flows.take(times > cut)


def silenced(proba, flows):
    """The same answers, but 30% of the attacks are now missed too."""
    caught = np.flatnonzero(is_attack(flows) & (proba["attack"] > 0.5))
    by_family = caught[np.argsort(flows.family.to_numpy()[caught], kind="stable")]
    proba = proba.copy()
    proba.iloc[by_family[: round(0.3 * is_attack(flows).sum())]] = [1.0, 0.0]
    return proba


def bought(start, flows, policy, budgets):
    """The audit after each budget of labels."""
    result = start
    for budget in sorted(set(budgets)):
        if budget <= min(len(flows), 2_000):
            rows = policy(result, budget - len(result.labels))
            result = result.with_labels(flows.family.iloc[rows])
            yield result


# %%
def estimated(result, attack):
    """Our estimates beside the truth, which only the scoring sees."""
    flagged = result.predicted != "benign"
    truth = {
        "recall": flagged[attack].mean(),
        "false_positive_rate": flagged[~attack].mean(),
        "accuracy": np.mean(flagged == attack),
    }
    ends = result.survey.intervals(highest=highest_counts)
    row = {"labels": len(result.labels), "recall": truth["recall"]}
    row["estimate"] = np.clip(guessed_recall(result), *ends["recall"])
    row["low"], row["high"] = ends["recall"]
    for name, (low, high) in ends.items():
        row[f"covers_{name}"] = low - 1e-9 <= truth[name] <= high + 1e-9
    return row | {"degraded": "shown" in result.judge(ends).values()}


def attack_f1(model, flows, features):
    """The F1 of the attacks, were they 1% of these flows."""
    flagged = model.predict(flows.features[features]) != "benign"
    caught = ATTACKS * flagged[is_attack(flows)].mean()
    false_alarms = (1 - ATTACKS) * flagged[~is_attack(flows)].mean()
    return 2 * caught / (caught + false_alarms + ATTACKS)


def experiment(home, away, seed, repeats, budgets, policies):
    random = np.random.default_rng(seed)
    features = list(shared_features(home, away))
    part = random.choice(3, len(home), p=[0.25, 0.25, 0.5])
    training, known, rest = (home.take(part == each) for each in range(3))
    names = np.where(is_attack(training), "attack", "benign")
    model = RandomForestClassifier(20, random_state=seed)
    model.fit(training.features[features], names)

    def stored(flows):
        proba = model.predict_proba(flows.features[features])
        table = pd.DataFrame(proba, columns=model.classes_)
        return table.reindex(columns=["benign", "attack"], fill_value=0)

    earlier, later = earlier_and_later(away, random)
    estimates, curves = [], []
    for repeat in range(repeats):
        same, other = rare(rest, random), rare(earlier, random)
        situations = {"another network": (other, model)}
        if len(same):
            fallen = stored(known), silenced(stored(same), same)
            situations |= {"sound": (same, model), "recall fell by 0.3": (same, fallen)}
        for situation, (flows, detector) in situations.items():
            start = nids_lib.audit(detector, known, Flows(flows.features), seed=repeat)
            repairs = situation == "another network" and repeat == 0
            for name in policies if repairs else ["our queue"]:
                if repairs:
                    curves.append((name, 0, attack_f1(model, later, features)))
                for result in bought(start, flows, policies[name], budgets):
                    if name == "our queue":
                        row = estimated(result, is_attack(flows))
                        estimates.append({"situation": situation} | row)
                    if repairs:
                        f1 = attack_f1(result.repaired, later, features)
                        curves.append((name, len(result.labels), f1))
    curves = pd.DataFrame(curves, columns=["policy", "labels", "attack_f1"])
    return pd.DataFrame(estimates), curves


# %% [markdown]
# It runs on this run's pair in both directions, and on every pair of the `networks` in the
# settings. The stored results add the networks of [chapter 15](15_other_networks.ipynb). A
# simulated run has one larger pair.

# %%
if run.simulated:
    size = 2 * settings.simulation.flows
    first = simulated_days(simulated_flows(size, seed=2), days=1)
    second = simulated_days(simulated_flows(size, seed=3, tools=True), days=1)
    pairs = {"simulated, new tools": (first, second)}
else:
    both = zip(run.names, map(run.read, run.paths), strict=True)
    pairs = {f"{a} → {b}": (x, y) for (a, x), (b, y) in permutations(both, 2)}
for (a, x), (b, y) in permutations(run.networks.items(), 2):
    if comparable(x, y):
        pairs[f"{a} → {b}"] = x, y


def is_enough(flows):
    return is_attack(flows).sum() >= 20 and np.sum(~is_attack(flows)) >= 500


cases = [name for name, pair in pairs.items() if all(map(is_enough, pair))]
cases = [(name, seed) for name in cases for seed in range(effort.seeds)]
if not cases:
    raise Unavailable("Rare attacks need 500 benign flows and 20 attacks a side.")

sizes = effort.repeats, settings.alarm.budgets, policies
calls = [(*pairs[name], seed, *sizes) for name, seed in cases]
estimates, curves = zip(*run_all(experiment, calls), strict=True)
for name, tables in {"recall_estimates": estimates, "repair_curves": curves}.items():
    stacked = pd.concat(tables, keys=cases, names=["pair", "seed"])
    run.save(name, stacked.reset_index(["pair", "seed"]))

# %% [markdown]
# ## Does it show the loss?
#
# The verdict is `degraded` when a whole interval lies past the source's score and its tolerance.
# The table has the share of such verdicts, the error of the guess, and how often each 90% interval
# holds the truth.


# %%
def summarize(rows):
    error = rows["estimate"] - rows["recall"]
    summary = {
        "true recall": rows["recall"].mean(),
        "degraded": rows["degraded"].mean(),
        "RMS error": np.sqrt(np.mean(error**2)),
        "recall covered": rows["covers_recall"].mean(),
        "false positives covered": rows["covers_false_positive_rate"].mean(),
        "accuracy covered": rows["covers_accuracy"].mean(),
    }
    return pd.Series(summary)


for origin, rows in present.results(run, "recall_estimates"):
    groups = rows.groupby(["situation", "labels"], sort=False)
    origin.table(groups.apply(summarize).assign(runs=groups.size()))

# %% tags=["hide-input"]
for origin, rows in present.results(run, "recall_estimates"):
    last = rows[rows["labels"] == rows["labels"].max()]
    figure, axis = plt.subplots(figsize=(6, 4.2))
    axis.axline((0, 0), slope=1, color="black", linewidth=0.8)
    axis.vlines(last["recall"], last["low"], last["high"], color="#c8c8c8")
    for (name, own), marker in zip(last.groupby("situation"), "o^s", strict=False):
        axis.plot(own["recall"], own["estimate"], marker, label=name)
    axis.set(xlabel="true recall", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    axis.set_ylabel(f"guess and interval, {last['labels'].max()} labels")
    present.legend_below(figure)
    origin.show(figure, "The guessed recall and its interval, against the truth.")

# %% [markdown]
# ## Does it mend the detector?
#
# *Attack F1* is 1 when every attack is flagged and every flag is right. With so few attacks, a
# false-positive rate of 1% alone holds it under 0.67. Lines are means, and dots are single pairs.

# %% tags=["hide-input"]
for origin, curves in present.results(run, "repair_curves"):
    figure, axis = plt.subplots()
    for name, rows in curves.groupby("policy", sort=False):
        mean = rows.groupby("labels")["attack_f1"].mean()
        [line] = axis.plot(mean.index, mean, "o-", label=name)
        colour = line.get_color()
        axis.plot(rows["labels"], rows["attack_f1"], ".", color=colour, alpha=0.3)
    axis.set(xlabel="labels", ylabel="attack F1 on the later flows", ylim=(0, 1.03))
    present.legend_below(figure)
    origin.show(figure, "The repair's attack F1 against the labels, for each policy.")

    last = curves[curves["labels"] == curves["labels"].max()]
    table = last.pivot_table("attack_f1", "pair", "policy", sort=False)
    before = curves.query("labels == 0").groupby("pair")["attack_f1"].mean()
    table.insert(0, "no labels", before)
    origin.table(table.rename_axis(columns=f"{last['labels'].max()} labels"))

    means = table.drop(columns="no labels").mean().sort_values(ascending=False)
    ranking = [f"{f1:.2f} for {policy}" for policy, f1 in means.items()]
    origin.say(f"the mean attack F1 in this table is {present.listing(ranking)}.")

# %% [markdown]
# ## What we learned
#
# With rare attacks, accuracy says nothing and random labels find little. Labels must go where
# misses are likely, and a survey keeps the count honest all the same. The evidence is lopsided: a
# few confirmed misses can show a loss, but no small budget can show that nothing is missed. The
# next chapter puts this to work on [your own detector](14_your_detector.ipynb).
#
# ## Exercises
#
# **1.** Among 10,000 unflagged flows, 300 random labels find no attack. How many missed attacks can
# you still not rule out? Take the 95% quantile of the draws.

# %% tags=["exercise"]
stratum = np.array([0]), np.array([300]), np.array([9_700])
dice = np.random.default_rng(0)

answer = None  # use `highest_counts`; round to fifties
present.check(answer, "d66c66a9")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# draws = highest_counts(*stratum, dice)
# answer = 50 * round(np.quantile(draws, 0.95) / 50)
# ```
#
# About 100, as the *rule of three* says: 3/300 of the flows. That is as many attacks as such a
# network may have in all.
#
# </details>

# %% [markdown]
# **2.** A repair catches 90% of the attacks, which are 1% of the flows. F1 is twice the caught
# attacks, divided by the sum of all alarms and all attacks. What false-positive rate can it afford
# for an F1 of 0.85?

# %% tags=["exercise"]
caught = 0.9 * ATTACKS

answer = None  # in percent
present.check(answer, "dc08a4e8")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# false_alarms = 2 * caught / 0.85 - caught - ATTACKS
# answer = 100 * false_alarms / (1 - ATTACKS)
# ```
#
# Only 0.22% of the benign flows. This is why the repair overrules the detector only on a clear
# vote.
#
# </details>
