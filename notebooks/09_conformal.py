# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 9. Does a guarantee survive the shift? Conformal prediction
#
# *Audit paper, iterations 1 to 4: conformal prediction, and the alarm that it ends on.*
#
# Conformal prediction answers with a *set* of classes, and promises that it holds the true one,
# say, nine times in ten. You will learn how that promise is made, what voids it, and whether the
# number of flows on which the detector abstains is the trustworthy alarm that the paper takes it
# for.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
import math

import altair as alt
import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import norm

import nids_lib
from nids_lib import present
from nids_lib.errors import Unavailable
from nids_lib.present import listing, variant_listing
from nids_lib.studies.claims import both_ways, claim, trials_of
from nids_lib.studies.intervals import all_of, always, counted, each_way, over_seeds
from nids_lib.studies.loop import each_split
from nids_lib.studies.scores import score_variants
from nids_lib.studies.trials import trial
from nids_lib.studies.variants import audited

# %%
run = nids_lib.start(params, source, target, overrides)
pair, settings = run.pair, run.settings
here = present.this_run(run)
run

# %% [markdown]
# ## From probabilities to sets
#
# Choose $\alpha$, the share of sets that may miss the true class. Give each calibration flow the
# score $s = 1 - p_y(x)$, which is large when its true class $y$ got little probability. *Mondrian*
# conformal prediction (Vovk et al., 2005) takes one threshold $\hat q_c$ per class: the $k$-th
# smallest of that class's $n_c$ scores. A new flow's set $\Gamma(x)$ holds every class that passes.
#
# $$k = \lceil (n_c + 1)(1 - \alpha) \rceil, \qquad \Gamma(x) = \{c : 1 - p_c(x) \le \hat q_c\}$$
#
# Suppose that a class's new flows are *exchangeable* with its calibration flows, as they are when
# both are drawn from one distribution. A new score is then equally likely to take any place among
# the old ones. So the set holds, or *covers*, the true class with probability at least
# $1 - \alpha$.


# %% tags=["method"]
def conformal_quantile(scores, alpha):
    n = len(scores)
    # Rounded, or 9.000000001 would give 10.
    k = math.ceil(round((n + 1) * (1 - alpha), 9))
    if k > n:
        return math.inf
    return np.sort(scores)[k - 1]


def mondrian_thresholds(proba, y, alpha):
    """A threshold per class. `proba` has a row per flow, and `y` holds their class codes."""
    thresholds = []
    for c in range(proba.shape[1]):
        scores = 1 - proba[y == c, c]
        thresholds.append(conformal_quantile(scores, alpha))
    return np.array(thresholds)


def prediction_sets(proba, thresholds):
    """For each flow and class, whether the class is in the flow's set."""
    return 1 - proba <= thresholds


# %% [markdown]
# With nine scores and $\alpha = 0.2$, $k$ is 8. With $\alpha = 0.05$ it would be 10: there are too
# few rows for that promise, and the only safe threshold is infinite.

# %%
nine_scores = np.arange(1, 10) / 100
print("α = 0.20:", conformal_quantile(nine_scores, alpha=0.2))
print("α = 0.05:", conformal_quantile(nine_scores, alpha=0.05))

# %% [markdown]
# The detector *abstains* when a set does not hold exactly one class. An **ambiguous** set says "it
# could be either"; an **empty** one says "no class is likely enough". Move $\alpha$ and watch one
# kind turn into the other. Then look at the far ends: however strange a flow out there is, the
# model is confident, and its set is a *singleton*, one class alone.


# %%
def toy_proba(x):
    return softmax(np.column_stack([-1.5 * x, 1.5 * x]), axis=1)


noise = norm.ppf(np.arange(0.5, 500) / 500)
known_proba = toy_proba(np.concatenate([noise - 1.5, noise + 1.5]))
known_y = np.repeat([0, 1], 500)
line = np.arange(-60, 61) / 10
kinds = np.array(["empty", "benign", "attack", "ambiguous"])
strips = []
for percent in range(1, 31):
    thresholds = mondrian_thresholds(known_proba, known_y, percent / 100)
    has_benign, has_attack = prediction_sets(toy_proba(line), thresholds).T
    kind = kinds[has_benign + 2 * has_attack]
    strips.append(pd.DataFrame({"percent": percent, "x": line, "set": kind}))

# %% tags=["hide-input"]
toy = pd.concat(strips).groupby(["percent", "set"])["x"]
toy = toy.agg(["min", "max"]).reset_index()
level = present.slider("level", "α (%)", low=1, high=30, step=1, value=2)
colour = alt.Color("set").scale(
    domain=list(kinds), range=["#000", "#8c8c8c", "#d55e00", "#56b4e9"]
)
strip = alt.Chart(toy.assign(max=toy["max"] + 0.1), width=400, height=70).mark_rect()
feature = alt.X("min", title="feature (classes at −1.5 and 1.5)").scale(nice=False)
strip = strip.encode(feature, alt.X2("max"), colour)
strip = strip.add_params(level).transform_filter(alt.datum.percent == level)
present.chart(strip, "The conformal set at each value of one feature, for a chosen α.")

# %% [markdown]
# ## One trial
#
# Everything below follows the next cell: put in another `alpha`, or add a variant of your own.

# %%
alpha = settings.alpha
variants = audited(settings)

# %% [markdown]
# First at home, in the source year. We take HGB's thresholds from one half of the calibration rows
# and check them on the other half, then carry the same thresholds to the other year. The table
# gives shares of flows.


# %%
def outcome(proba, y, thresholds):
    """For each flow: whether its set covers the truth, is empty, or is ambiguous."""
    sets = prediction_sets(proba, thresholds)
    size = sets.sum(axis=1)
    covered = sets[np.arange(len(y)), y]
    return pd.DataFrame({"covered": covered, "empty": size == 0, "ambiguous": size > 1})


split = pair.split("forward", seed=0)
baseline = trial(split, variants[0], settings)
proba = baseline.calibration_proba
y = split.calibration_y
half = np.random.default_rng(0).random(len(y)) < 0.5
thresholds = mondrian_thresholds(proba[half], y[half], alpha)

truth = pair.truth("forward")
shares = {
    "same year": outcome(proba[~half], y[~half], thresholds).mean(),
    "other year": outcome(baseline.target_proba, truth, thresholds).mean(),
}
here.table(pd.DataFrame(shares).T)

# %% tags=["remove-input"]
if too_few := np.array(pair.families)[np.isinf(thresholds)].tolist():
    here.say(
        f"in every set, for lack of calibration rows in this half: {listing(too_few)}."
    )

# %% [markdown]
# ## Coverage, family by family
#
# Now every variant, direction and seed. An adapted variant keeps its source model's thresholds,
# which are set before deployment.


# %%
def score_sets(split, truth, variant):
    outputs = trial(split, variant, settings)
    known = outputs.calibration_proba, split.calibration_y
    thresholds = mondrian_thresholds(*known, alpha)
    at_home = outcome(*known, thresholds)
    away = outcome(outputs.target_proba, truth, thresholds)
    abstains = away["empty"] | away["ambiguous"]
    row = {
        "alpha": alpha,
        "coverage": away["covered"].mean(),
        "abstention": abstains.mean(),
        "source_abstention": np.mean(at_home["empty"] | at_home["ambiguous"]),
        "empty_sets": away["empty"].mean(),
        "ambiguous_sets": away["ambiguous"].mean(),
        "accepted_accuracy": away["covered"][~abstains].mean(),
        "infinite_thresholds": np.isinf(thresholds).sum(),
    }
    for code, family in enumerate(split.families):
        row[f"coverage_{family}"] = away["covered"][truth == code].mean()
    return row


# %%
present.left_out(variants, pair)
health = score_variants(pair, variants, settings, monitors={})
keys = ["direction", "seed", "variant"]
health = health[[*keys, "in_domain_macro_f1", "macro_f1", "blind", "flows"]]
sets = each_split(score_sets, pair, settings, variants)
run.save("conformal", health.merge(sets, on=keys))

# %% [markdown]
# The promise was made for each family. If it survives, each square below is near $1 - \alpha$ or
# above. A dark row need not be a good detector, because large sets cover easily.

# %% tags=["hide-input"]
for origin, scores in present.results(run, "conformal"):
    coverage = present.per_family(scores, "coverage", ["direction", "variant"])
    coverage = present.with_names(coverage).pivot_table(
        "coverage", ["direction", "variant"], "family", sort=False
    )
    figure, axes = present.panels(origin, height=2 + 0.24 * scores["variant"].nunique())
    for direction, axis in axes.items():
        present.heatmap(axis, coverage.loc[direction], size=9)
        axis.set(xlabel="true family")
    origin.show(
        figure, "Mean coverage of each family by each variant in the other year."
    )

    promised = 1 - scores["alpha"].max()
    kept = (coverage.round(2) >= round(promised, 2)).sum(axis=None)
    sentence = (
        f"the promised {promised:.0%} holds in {kept} of these {coverage.size} squares."
    )
    if infinite := sum(scores["infinite_thresholds"] > 0):
        sentence += (
            f" In {infinite} trials a family had too few calibration flows for this α: its "
            "threshold is infinite, and it is in every set."
        )
    origin.say(sentence)

# %% [markdown]
# ## Abstention as an alarm
#
# Coverage needs labels, but abstention does not. At home it is about $\alpha$ for an accurate
# model, whose misses are empty sets. Classes that overlap add ambiguous ones. The paper reads any
# large rise as a warning. Each bar is a mean over seeds, and each tick is one seed. A trial is
# *blind* when its recall is under 0.01 on every attack family.

# %% tags=["hide-input"]
for origin, scores in present.results(run, "conformal"):
    figure, axes = present.panels(
        origin, height=1.8 + 0.22 * scores["variant"].nunique()
    )
    for direction, rows in present.with_names(scores).groupby("direction"):
        axis = axes[direction]
        mean = rows.groupby("variant", sort=False).mean(numeric_only=True)
        empty = mean["empty_sets"]
        axis.barh(mean.index, empty, label="empty sets")
        axis.barh(
            mean.index, mean["ambiguous_sets"], left=empty, label="ambiguous sets"
        )
        axis.plot(
            rows["abstention"], rows["variant"], "|", color="black", label="one seed"
        )
        axis.axvline(
            rows["alpha"].max(), color="black", linestyle="--", linewidth=1, label="α"
        )
        axis.set(
            xlabel="share of target flows", xlim=(0, 1), ylim=(len(mean) - 0.4, -0.6)
        )
    present.legend_below(figure)
    origin.show(
        figure, "Abstention of every variant, split into empty and ambiguous sets."
    )

    blind = scores[scores["blind"]]
    silent = blind.query("abstention <= source_abstention")
    if blind.empty:
        origin.say("no trial is blind.")
    else:
        origin.say(
            f"of the {len(blind)} blind trials, {len(silent)} abstain no more than at home, and "
            f"so raise no alarm. Their variants: {variant_listing(silent['variant'].unique())}."
        )

# %% [markdown]
# [Which alarm can be trusted?](12_alarms.ipynb) takes this up, with the controls that the paper
# lacks.
#
# ## Can the accepted flows be trusted?
#
# An operator could send the abstentions to an analyst and automate the rest. That works only if the
# rest is right. The table gives the share of flows that get a singleton set, and the accuracy on
# those.

# %%
headings = {"accepted": "share accepted", "accepted_accuracy": "their accuracy"}
for origin, scores in present.results(run, "conformal"):
    scores["accepted"] = 1 - scores["abstention"]
    summary = present.spread(scores, ["variant", "direction"], headings)
    summary = summary.rename(columns=headings).unstack(sort=False)
    origin.table(summary.swaplevel(axis=1)[["forward", "reverse"]])

# %% [markdown]
# Call a variant *trusted* if its singleton sets take at least a tenth of the flows, and get
# $1 - \alpha$ of those right.

# %%
for origin, scores in present.results(run, "conformal"):
    for direction, rows in scores.groupby("direction"):
        mean = rows.groupby("variant", sort=False).mean(numeric_only=True)
        mean = mean.round(2)  # As in the table.
        trusted = mean.query("abstention <= 0.9 and accepted_accuracy >= 1 - alpha")
        origin.say(f"trusted variants: {variant_listing(trusted.index)}.", direction)

# %% [markdown]
# A *risk–coverage curve* drops the sets and asks the same at every workload: accept the most
# confident flows first, and plot their error rate. It rises from left to right if confidence means
# anything. Its *coverage* is the share accepted. Choose a variant; the others stay in grey.


# %% tags=["method"]
def risk_coverage(confidence, wrong, shares):
    """The error rate among each most confident share of the flows. Tied flows enter evenly."""
    _, level, counts = np.unique(-confidence, return_inverse=True, return_counts=True)
    accepted = np.append(0, np.cumsum(counts))
    errors = np.append(0, np.cumsum(np.bincount(level, wrong)))
    wanted = shares * len(wrong)
    return np.interp(wanted, accepted, errors) / wanted


# %%
def risk_curve(split, truth, variant):
    proba = trial(split, variant, settings).target_proba
    shares = np.arange(1, 21) / 20
    risk = risk_coverage(proba.max(axis=1), proba.argmax(axis=1) != truth, shares)
    return pd.DataFrame({"accepted": shares, "risk": risk})


run.save("risk_coverage", each_split(risk_curve, pair, settings, variants).round(4))

# %% tags=["hide-input"]
for origin, curves in present.results(run, "risk_coverage"):
    curves = present.with_names(curves)
    bands = curves.groupby(["direction", "variant", "accepted"])["risk"]
    bands = bands.agg(["mean", "min", "max"]).round(3).reset_index()
    bands = bands.replace({"direction": origin.direction_labels})
    names = curves["variant"].unique().tolist()
    menu = alt.binding_select(options=names, name="variant")
    choice = alt.param(name="choice", value=names[0], bind=menu)
    base = alt.Chart(width=260, height=220)
    base = base.encode(alt.X("accepted:Q", title="share of flows accepted"))
    risk = alt.Y("mean:Q", title="error rate (band: range over seeds)")
    risk = risk.scale(domain=[0, 1])
    chosen = base.transform_filter(alt.datum.variant == choice)
    layers = alt.layer(
        base.mark_line(color="#d8d8d8", strokeWidth=1).encode(risk, detail="variant:N"),
        chosen.mark_area(color="#0072b2", opacity=0.25).encode(y="min:Q", y2="max:Q"),
        chosen.mark_line(color="#0072b2", strokeWidth=3).encode(risk),
        data=bands,
    )
    explorer = layers.facet(alt.Column("direction:N", title=None)).add_params(choice)
    origin.chart(
        explorer, "Risk–coverage curves of every variant, with one highlighted."
    )

# %% [markdown]
# ## Beside the paper


# %%
@claim(
    "Conformal coverage collapses",
    published="0.90 → 0.145–0.380; down to 0.016",
    rule="HGB's coverage is 0.2 below 1 − α in both directions",
)
def coverage_collapses(conformal):
    trees = trials_of(conformal, "hgb_source")
    coverage = each_way(trees["coverage"], trees["flows"], is_share=True)
    limit = 1 - trees["alpha"].max() - 0.2
    return both_ways(coverage), all_of(*(each.below(limit) for each in coverage))


@claim(
    "Abstention fires in every trial",
    published="0.42–0.85; 0.59–0.97 for the scale-free views; 12 of 12",
    rule="abstention exceeds 2α in every trial of HGB, on raw features and on ranks and ratios",
)
def abstention_always_fires(conformal):
    names = ["hgb_source", "hgb_rank_ratio"]
    watched = pd.concat([trials_of(conformal, name) for name in names])
    fired = watched["abstention"] > 2 * watched["alpha"]
    return counted(fired), always(fired)


# %%
@claim(
    "What is accepted can be trusted",
    published="accuracy 0.979 on the accepted 15%",
    rule="forward, HGB's accuracy on singleton sets is above 0.9",
)
def accepted_is_right(conformal):
    trees = trials_of(conformal, "hgb_source").loc["forward"]
    accepted = 1 - trees["abstention"]
    flows = accepted * trees["flows"]
    accuracy = over_seeds(trees["accepted_accuracy"], flows, is_share=True)
    return f"{accuracy} on the accepted {accepted.mean():.0%}", accuracy.above(0.9)


@claim(
    "Abstention cannot be gamed by confidence",
    published="argued, not measured",
    rule="every trial that lost half its macro-F1 abstains more than at home; one variant "
    "that never does refutes it",
)
def abstention_cannot_be_gamed(conformal):
    broken = conformal.query("macro_f1 < in_domain_macro_f1 / 2")
    if broken.empty:
        raise Unavailable("no trial lost half its macro-F1")
    fired = broken["abstention"] > broken["source_abstention"]
    silent = [name for name, own in fired.groupby(broken["variant"]) if always(~own)]
    measured = f"{counted(fired)} do"
    if silent:
        measured += f". Never: {'; '.join(map(present.readable, silent))}"
    return measured, False if silent else always(fired)


claims = [
    coverage_collapses,
    abstention_always_fires,
    accepted_is_right,
    abstention_cannot_be_gamed,
]
present.verdicts(run, "claims_09", claims)

# %% [markdown]
# ## What we learned
#
# Conformal sets keep their promise while each family's new flows are like its calibration flows. A
# new mixture does not break it; a changed attack does. Abstention needs no labels, and rises when
# flows land between the classes. It stays low when they land deep inside the wrong class, so a
# quiet abstention rate is no proof of health.
#
# ## Exercises
#
# **1.** How many calibration flows does a family need, before $\alpha = 0.01$ gives it a finite
# threshold?

# %% tags=["exercise"]
strict = 0.01

answer = None  # try `conformal_quantile` on `np.ones(n)`
present.check(answer, "73813f8e")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = 1
# while np.isinf(conformal_quantile(np.ones(answer), strict)):
#     answer += 1
# ```
#
# It needs 99, which is 1/α − 1. A family with fewer is in every set, so the detector abstains on
# nearly every flow.
#
# </details>

# %% [markdown]
# **2.** Does a new mixture alone break the promise? Take the thresholds for $\alpha = 0.1$ from
# equal shares. What is the coverage when nine flows in ten are attacks?

# %% tags=["exercise"]
bell = norm.ppf(np.arange(0.5, 1_000) / 1_000)
old_y = np.repeat([0, 1], 1_000)
old_proba = toy_proba(np.tile(bell, 2) + 3 * old_y - 1.5)
new_y = np.repeat([0, 1], [1_000, 9_000])
new_proba = toy_proba(np.tile(bell, 10) + 3 * new_y - 1.5)

answer = None  # use `mondrian_thresholds` and `outcome`
present.check(answer, "26210f2c")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# thresholds = mondrian_thresholds(old_proba, old_y, alpha=0.1)
# answer = outcome(new_proba, new_y, thresholds)["covered"].mean()
# ```
#
# It is still 0.90. Each family has its own threshold, so their shares do not matter. If coverage
# falls, some family itself has changed.
#
# </details>
