# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 8. Why does the dashboard say "perfect"? ATC and other monitors
#
# *Audit paper: the monitoring layer, and the selection trials of iterations 2 and 4.*
#
# In deployment nobody knows the accuracy, so dashboards estimate it from the model's own outputs.
# You will learn four such estimates, why a model that has failed completely can max them out, and
# what happens when they are trusted to choose a model.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import binomtest, norm

import nids_lib
from nids_lib import present
from nids_lib.errors import Unavailable
from nids_lib.methods import metrics
from nids_lib.present import listing
from nids_lib.studies.claims import MATTERS, OVERRATES, claim, trials_of
from nids_lib.studies.differences import paired_differences
from nids_lib.studies.intervals import (
    all_of,
    always,
    any_of,
    counted,
    each_way,
    negated,
    over_seeds,
    share_of,
)
from nids_lib.studies.loop import runnable
from nids_lib.studies.scores import MONITORS, score_variants
from nids_lib.studies.selection import select
from nids_lib.studies.trials import trial
from nids_lib.studies.variants import VARIANTS, audited, named

# %%
run = nids_lib.start(params, source, target, overrides)
pair, settings = run.pair, run.settings
here = present.this_run(run)
run

# %% [markdown]
# ## Four estimates of accuracy
#
# A *monitor* estimates accuracy from a model's probabilities, which have a row per flow and a
# column per family. It knows the labels of the calibration flows, and none of the target's. A
# prediction's *confidence* is its largest probability.
#
# - **Average confidence** reads its mean over the target as the accuracy.
# - **DoC**, the difference of confidences (Guillory et al., 2021), adds the change in average
#   confidence to the source accuracy.
# - **Agreement** (Baek et al., 2022) is the share of flows on which a model and its *partner* give
#   the same answer. HGB's partner is the MLP, and any other learner's is HGB, on the same features
#   and unadapted.


# %% tags=["method"]
def confidence(calibration_proba, calibration_y, target_proba):
    return target_proba.max(axis=1).mean()


def doc(calibration_proba, calibration_y, target_proba):
    accuracy = np.mean(calibration_proba.argmax(axis=1) == calibration_y)
    before = calibration_proba.max(axis=1).mean()
    after = target_proba.max(axis=1).mean()
    return np.clip(accuracy + (after - before), 0, 1)


def agreement(calibration_proba, calibration_y, target_proba, partner_proba):
    return np.mean(target_proba.argmax(axis=1) == partner_proba.argmax(axis=1))


# %% [markdown]
# **ATC**, the average thresholded confidence (Garg et al., 2022), sets a threshold $\tau$ on the
# calibration flows: if 95% of them are classified correctly, 95% lie above it. Its estimate is the
# share of the $n$ target flows $T$ that lie above it too.
#
# $$\widehat{\mathrm{acc}}_{\text{ATC}} = \frac{1}{n}\sum_{x \in T}
# \mathbf 1\big[\max_c p_c(x) > \tau\big]$$


# %% tags=["method"]
def atc(calibration_proba, calibration_y, target_proba):
    source = np.sort(calibration_proba.max(axis=1))
    target = target_proba.max(axis=1)
    errors = np.sum(calibration_proba.argmax(axis=1) != calibration_y)
    tau = source[min(errors, len(source) - 1)]
    # Flows exactly at the threshold count in part, so the source gets its own accuracy back.
    part = (np.sum(source <= tau) - errors) / np.sum(source == tau)
    return np.mean(target > tau) + part * np.mean(target == tau)


# %% [markdown]
# ## Two ways to fool them
#
# **Proposition 1.** If a model's confidence exceeds $\tau$ on every target flow, ATC is 1, whatever
# its accuracy. *Proof:* every term of the sum is 1.
#
# **Proposition 2.** If two models give the same answer on every target flow, agreement is 1. If
# that answer is always class $c$, their accuracy is the share of $c$. *Proof:* by the two
# definitions.
#
# Here are both. Ten calibration flows set the threshold. Of ten target flows three are benign, and
# two models call all of them benign.

# %%
attack_score = np.array([0.1, 0.2, 0.2, 0.3, 0.6, 0.7, 0.8, 0.8, 0.9, 0.9])
known_proba = np.column_stack([1 - attack_score, attack_score])
known_y = np.repeat([0, 1], 5)
blind = np.tile([0.99, 0.01], (10, 1))
also_blind = np.tile([0.8, 0.2], (10, 1))

print("ATC at home:", round(atc(known_proba, known_y, known_proba), 3))
print("ATC:        ", atc(known_proba, known_y, blind))
print("agreement:  ", agreement(known_proba, known_y, blind, also_blind))
print("accuracy:   ", np.mean(blind.argmax(axis=1) == np.repeat([0, 1], [3, 7])))

# %% [markdown]
# No exotic model is needed. Confidence measures distance from the boundary, on *either* side. Drag
# the attacks into the benign region: ATC dips while they cross, then recovers as accuracy falls.

# %%
noise = norm.ppf(np.arange(0.5, 200) / 200)
toy_y = np.repeat([0, 1], 200)


def toy_proba(centre):
    x = np.concatenate([noise - 2, noise + centre])
    return softmax(np.column_stack([-2 * x, 2 * x]), axis=1)


toy = []
for centre in np.arange(-4, 2.5, 0.5):
    proba = toy_proba(centre)
    accuracy = np.mean(proba.argmax(axis=1) == toy_y)
    estimate = atc(toy_proba(2), toy_y, proba)
    toy.append({"centre": centre, "accuracy": accuracy, "ATC": estimate})

# %% tags=["hide-input"]
position = present.slider(
    "position", "attacks sit at", low=-4, high=2, step=0.5, value=2
)
cloud = pd.DataFrame(
    {"z": np.tile(noise[::4], 2), "class": np.repeat(["benign", "attack"], 50)}
)
dots = alt.Chart(cloud.assign(jitter=np.sin(cloud.index * 7.0)), width=240, height=90)
dots = dots.transform_calculate(x="datum.z + (datum.class == 'attack' ? position : -2)")
colour = (
    alt.Color("class")
    .legend(orient="top")
    .scale(domain=["benign", "attack"], range=["#8c8c8c", "#d55e00"])
)
feature = alt.X("x:Q", title="feature (the boundary is at 0)").scale(domain=[-7, 5])
dots = dots.mark_circle().encode(feature, alt.Y("jitter", axis=None), colour)
bars = alt.Chart(pd.DataFrame(toy).melt("centre"), width=240)
bars = bars.transform_filter(alt.datum.centre == position).mark_bar(color="#0072b2")
bars = bars.encode(alt.X("value", title="score").scale(domain=[0, 1]))
bars = bars.encode(alt.Y("variable", title=None))
present.chart(
    (dots & bars).add_params(position), "Accuracy and ATC as the attacks are moved."
)

# %% [markdown]
# ## The dashboard against the truth
#
# Now every variant of the report, in both directions. Add a line to either list, and your own
# monitor or variant joins what follows; [Extending](../docs/extending.md) has examples.
#
# A name gives the learner, then what it sees, then its repairs. [The key](../docs/methods.md#names)
# sets each beside its code name and its chapter.

# %%
monitors = MONITORS | {
    "confidence": confidence,
    "doc": doc,
    "atc": atc,
    "agreement": agreement,
}
variants = audited(settings)

# %%
present.left_out(variants, pair)
scores = score_variants(pair, variants, settings, monitors)
run.save("variants", scores)
run.save("differences", paired_differences(scores, "hgb_source"))

# %% [markdown]
# Large marks are means and short ticks are single seeds. The length of each grey line is ATC's
# error.

# %% tags=["hide-input"]
marks = {"accuracy": ("true accuracy", "C0", "o"), "atc": ("ATC's estimate", "C1", "D")}
for origin, scores in present.results(run, "variants"):
    figure, axes = present.panels(
        origin, height=1.6 + 0.25 * scores["variant"].nunique()
    )
    for direction, rows in present.with_names(scores).groupby("direction"):
        axis = axes[direction]
        mean = rows.groupby("variant", sort=False)[list(marks)].mean()
        axis.hlines(
            mean.index, mean["accuracy"], mean["atc"], color="#c8c8c8", linewidth=2
        )
        for column, (label, colour, marker) in marks.items():
            axis.plot(rows[column], rows["variant"], "|", color=colour, alpha=0.6)
            axis.plot(mean[column], mean.index, marker, color=colour, label=label)
        axis.set(xlim=(-0.03, 1.03), ylim=(len(mean) - 0.4, -0.6))
        axis.set_xlabel("accuracy on the target")
    present.legend_below(figure)
    origin.show(figure, "True accuracy and ATC's estimate of it for every variant.")

# %% [markdown]
# A useful monitor would at least put the variants in the right order. Each panel plots one estimate
# against the truth, with a mark for each trial. Marks above the diagonal flatter the model.

# %% tags=["hide-input"]
for origin, scores in present.results(run, "variants"):
    shown = [name for name in monitors if name in scores]
    figure, axes = plt.subplots(
        1, len(shown), figsize=(8.5, 3.2), sharex=True, sharey=True
    )
    for axis, monitor in zip(figure.axes, shown, strict=True):
        axis.axline((0, 0), slope=1, color="black", linewidth=0.8)
        by_direction = scores.groupby("direction")
        for (direction, rows), marker in zip(by_direction, "o^", strict=True):
            style = {
                "markersize": 4,
                "alpha": 0.6,
                "label": origin.direction_labels[direction],
            }
            axis.plot(rows["accuracy"], rows[monitor], marker, **style)
        axis.set(title=present.readable(monitor), xlabel="true accuracy")
        axis.set(xlim=(0, 1), ylim=(0, 1.03))
    figure.axes[0].set_ylabel("estimated accuracy")
    present.legend_below(figure)
    origin.show(
        figure, "Each label-free estimate against true accuracy, for every trial."
    )

# %% [markdown]
# The table sums this up over the paper's sixteen variants. A positive mean error is flattery. The
# rank correlation is 1 when an estimate orders the trials as their accuracy does, and negative when
# it favours the worse ones.


# %%
def the_sixteen(scores):
    return scores[scores["iteration"].notna()]


for origin, scores in present.results(run, "variants"):
    sixteen = the_sixteen(scores)
    estimates = sixteen.filter(list(monitors))
    errors = estimates.sub(sixteen["accuracy"], axis=0)
    quality = {
        "mean error": errors.mean(),
        "mean absolute error": errors.abs().mean(),
        "rank correlation": estimates.corrwith(sixteen["accuracy"], method="spearman"),
    }
    origin.table(pd.DataFrame(quality).rename(present.readable))

# %% [markdown]
# ## Let the dashboard choose
#
# For each direction and seed, a monitor picks the candidate that it rates highest, or the earlier
# one in a tie. We take the paper's pools of candidates to be the variants of iterations 2 and 4,
# each with the two source models. Then we look at the labels:
#
# - `best` counts the picks that had the pool's highest macro-F1.
# - `regret` is the macro-F1 that a pick gave up, on average.
# - `blind` counts the picks whose recall is under 0.01 on every attack family.
# - `chance` is the share of blind candidates, and `p_value` a binomial test of whether they are
#   picked more often than that. Read it loosely: all seeds of a direction face the same target, so
#   the trials are not independent.


# %%
def summarize(picks):
    blind = int(picks["blind"].sum())
    chance = picks["blind_share"].mean()
    test = binomtest(blind, len(picks), chance, alternative="greater")
    summary = {
        "trials": len(picks),
        "best": sum(picks["regret"] == 0),
        "regret": picks["regret"].mean(),
        "blind": blind,
        "chance": chance,
        "p_value": test.pvalue if chance else np.nan,
    }
    return pd.Series(summary)


run.save("selection", select(run.tables["variants"], list(monitors)))

# %% tags=["hide-input"]
for origin, picks in present.results(run, "selection"):
    audit = picks.groupby(["pool", "selector"], sort=False).apply(summarize)
    audit["p_value"] = audit["p_value"].map(lambda p: "< 0.001" if p < 0.001 else p)
    audit = audit.astype({"trials": int, "best": int, "blind": int})
    origin.table(audit.rename(present.readable, level="selector"), digits=3)

    favourites = picks.query("pool == 'every variant' and selector == 'atc'")
    chosen = favourites["chosen"].map(present.readable).value_counts()
    times = [f"{name} ({n}×)" for name, n in chosen.items()]
    sentence = (
        f"offered every variant, ATC picks {listing(times)}. On average a pick falls "
        f"{favourites['regret'].mean():.2f} of macro-F1 short of the best candidate."
    )
    if hindsight := sum(favourites["oracle"] == "robust"):
        sentence += f" In {hindsight} of the trials, the best is chapter 11's."
    origin.say(sentence)

# %% [markdown]
# ## Is the confidence calibrated?
#
# A calibrated model is right nine times in ten when it says 0.9. A *reliability diagram* (top)
# checks this in ten bins of confidence: a point under the diagonal is overconfident. The histogram
# below it shows the share of flows in each bin. Both show the first seed of the forward direction.

# %%
compared = named(
    "hgb_source", "mlp_im_prior", "hgb_rank_ratio", "mlp_rank_ratio", "mlp_rank"
)
compared = [*compared, *(each for each in variants if each not in VARIANTS)]
split = pair.split("forward", seed=0)
diagrams = {}
for variant in runnable(compared, pair):
    proba = trial(split, variant, settings).target_proba
    bins = metrics.reliability(proba, pair.truth("forward"))
    diagrams[variant.name] = pd.DataFrame(bins)
run.save("reliability", pd.concat(diagrams, names=["variant", "bin"]).reset_index())

# %% tags=["hide-input"]
for origin, diagrams in present.results(run, "reliability"):
    by_variant = diagrams.groupby("variant", sort=False)
    figure, axes = plt.subplots(
        2, len(by_variant), figsize=(9, 4.6), sharex=True, sharey=True
    )
    for (upper, lower), (name, bins) in zip(axes.T, by_variant, strict=True):
        upper.axline((0, 0), slope=1, color="black", linewidth=0.8)
        upper.plot(
            bins["confidence"], bins["accuracy"], "o-", markersize=4, clip_on=False
        )
        upper.set_title(present.readable(name).replace(" ", "\n", 1))
        upper.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1])
        lower.bar((bins["bin"] + 0.5) / 10, bins["share"], width=0.09)
        lower.set_xlabel("confidence")
    axes[0, 0].set_ylabel("accuracy")
    axes[1, 0].set_ylabel("share of flows")
    origin.show(figure, "Reliability diagrams and confidence histograms on the target.")

# %% [markdown]
# The paper also draws the confidence family by family, for the baseline, an adapted network and
# the network on ranks and ratios. We colour each flow by whether its answer is right. A tall red
# bar at the right edge is a family that is missed with certainty, which no monitor above can see.

# %%
truth = pair.truth("forward")
histograms = {}
for variant in runnable(named("hgb_source", "mlp_im_prior", "mlp_rank_ratio"), pair):
    proba = trial(split, variant, settings).target_proba
    flows = pd.DataFrame({"family": np.take(pair.families, truth)})
    flows["up_to"] = np.ceil(proba.max(axis=1) * 10) / 10
    flows["right"] = proba.argmax(axis=1) == truth
    histograms[variant.name] = flows.groupby("family").value_counts(normalize=True)
histograms = pd.concat(histograms, names=["variant"]).sort_index()
run.save("confidences", histograms.reset_index(name="share"))

# %% tags=["hide-input"]
for origin, bins in present.results(run, "confidences"):
    families = list(bins["family"].unique())
    names = list(bins["variant"].unique())
    size = 8.5, 1.6 + 0.55 * len(families)
    shared = {"sharex": True, "sharey": True, "squeeze": False}
    figure, axes = plt.subplots(len(families), len(names), figsize=size, **shared)
    for (family, name), rows in bins.groupby(["family", "variant"]):
        axis = axes[families.index(family), names.index(name)]
        shares = rows.pivot(index="up_to", columns="right", values="share")
        right, wrong = shares.reindex(columns=[True, False]).fillna(0).to_numpy().T
        axis.bar(shares.index - 0.05, right, 0.09, color="C0", label="right")
        axis.bar(shares.index - 0.05, wrong, 0.09, right, color="C1", label="wrong")
        axis.set(xlim=(0, 1), ylim=(0, 1), yticks=[], xticks=[0, 0.5, 1])
    for axis, family in zip(axes[:, 0], families, strict=True):
        axis.set_ylabel(family, rotation=0, ha="right", va="center")
    for top, bottom, name in zip(axes[0], axes[-1], names, strict=True):
        top.set_title(present.readable(name))
        bottom.set_xlabel("confidence")
    present.legend_below(figure)
    origin.show(
        figure, "Histograms of confidence for each true family, right and wrong."
    )

# %% [markdown]
# The expected calibration error (ECE) is the gap to the diagonal, averaged over flows. A model can
# shrink it by being unsure and useless, so we add two scores that also reward being right: Brier's
# squared error, and the negative log-likelihood (NLL). Lower is better for all three.

# %%
headings = {"macro_f1": "macro-F1", "ece": "ECE", "brier": "Brier", "nll": "NLL"}
for origin, scores, diagrams in present.results(run, "variants", "reliability"):
    rows = scores[scores["variant"].isin(diagrams["variant"])]
    summary = present.spread(rows, ["direction", "variant"], headings)
    origin.table(summary.rename(columns=headings))

# %% [markdown]
# ## Beside the paper
#
# Some claims say that a thing happens in every trial. `always` answers yes if there are five trials
# or more and no exception. It answers no if the share is firmly under nine in ten.


# %%
def gains_over_source(variants):
    """A column for each of the other fifteen, and a row per direction and seed."""
    baseline = trials_of(variants, "hgb_source")["macro_f1"]
    f1 = the_sixteen(variants).pivot_table("macro_f1", ["direction", "seed"], "variant")
    return f1.drop(columns="hgb_source").sub(baseline, axis=0)


@claim(
    "No variant beats the source HGB in both directions",
    published="0 of 15",
    rule="none of the other fifteen gains over 0.05 of macro-F1 in both",
)
def none_beats_the_source(variants):
    flows = trials_of(variants, "hgb_source")["flows"]
    beats = []
    for _, gain in gains_over_source(variants).items():
        forward, reverse = each_way(gain, flows)
        beats.append(all_of(forward.above(MATTERS), reverse.above(MATTERS)))
    measured = (
        f"{beats.count(True)} do, {beats.count(False)} do not, {beats.count(None)} may"
    )
    return measured, negated(any_of(*beats))


@claim(
    "Gains reverse in every seed",
    published="every gain, in all three seeds",
    rule="where a variant gains over 0.05 on the source HGB in one direction, it loses in the "
    "other with the same seed",
)
def gains_reverse(variants):
    gains = gains_over_source(variants).stack().unstack("direction")
    reverses = gains[gains.max(axis=1) > MATTERS].min(axis=1) < 0
    if reverses.empty:
        raise Unavailable("no variant gains that much")
    return counted(reverses), always(reverses)


# %%
@claim(
    "The dashboard certifies a blind model",
    published="in 6 of 6 trials, ATC 1.000 against accuracy 0.285 / 0.449",
    rule="in every trial, the MLP on ranks and ratios is blind and has an ATC over 0.95",
)
def certifies_a_blind_model(variants):
    def is_certified(name):
        rows = trials_of(variants, name)
        return rows["blind"] & (rows["atc"] > 0.95)

    certified = is_certified("mlp_rank_ratio")
    measured = counted(certified)
    if "mlp_rank" in set(variants["variant"]):
        measured += f"; our MLP on ranks alone in {counted(is_certified('mlp_rank'))}"
    return measured, always(certified)


@claim(
    "ATC overrates the baseline",
    published="0.963 against an accuracy of 0.488",
    rule=f"averaged over the directions, HGB's ATC exceeds its accuracy by {OVERRATES}",
)
def atc_overrates(variants):
    trees = trials_of(variants, "hgb_source")
    error = over_seeds(trees["atc"] - trees["accuracy"], trees["flows"])
    return f"by {error}", error.above(OVERRATES)


# %%
@claim(
    "Label-free selection fails",
    published="of 12 trials, ATC picks the best 0 and a blind model 6 times; p < 0.001",
    rule="in iterations 2 and 4, ATC picks a blind model more often than chance by a binomial "
    "test, and the best in under half of the trials",
)
def selection_fails(selection):
    picks = selection.query("pool in ['iteration 2', 'iteration 4']")
    picks = picks.query("selector == 'atc'")
    blind = share_of(picks["blind"].sum(), len(picks))
    best = share_of(sum(picks["regret"] == 0), len(picks))
    chance = picks["blind_share"].mean()
    measured = f"of {len(picks)}, blind in {blind:.0%}, where chance gives {chance:.0%}"
    measured += f"; the best in {best:.0%}"
    return measured, all_of(blind.above(chance), best.below(0.5))


@claim(
    "Agreement rises under alignment",
    published="in reverse, to 0.69–0.76, while macro-F1 falls to 0.19–0.26",
    rule="in reverse, alignment raises HGB's agreement and lowers its accuracy",
)
def agreement_rises(variants):
    before = trials_of(variants, "hgb_source").loc["reverse"]
    after = trials_of(variants, "hgb_aligned").loc["reverse"]
    agrees = over_seeds(after["agreement"] - before["agreement"], before["flows"])
    right = over_seeds(after["accuracy"] - before["accuracy"], before["flows"])
    measured = f"agreement changes by {agrees}, and accuracy by {right}"
    return measured, all_of(agrees.above(0), right.below(0))


# %%
@claim(
    "ECE improves while the model gets worse",
    published="0.472 → 0.393, with a far worse NLL",
    rule="forward, a rank-and-ratio learner's ECE is over 0.05 below HGB's, with a lower "
    "macro-F1 and a higher NLL",
)
def ece_misleads(variants):
    baseline = trials_of(variants, "hgb_source").loc["forward"]
    changes, misleads = [], []
    for name in ["hgb_rank_ratio", "mlp_rank_ratio"]:
        rows = trials_of(variants, name).loc["forward"]
        ece, f1, nll = (
            over_seeds(rows[score] - baseline[score], rows["flows"])
            for score in ["ece", "macro_f1", "nll"]
        )
        changes.append(ece)
        misleads.append(all_of(ece.below(-MATTERS), f1.below(0), nll.above(0)))
    measured = "ECE changes by {} for HGB, and {} for the MLP".format(*changes)
    return measured, any_of(*misleads)


claims = [
    none_beats_the_source,
    gains_reverse,
    certifies_a_blind_model,
    atc_overrates,
    selection_fails,
    agreement_rises,
    ece_misleads,
]
present.verdicts(run, "claims_08", claims)

# %% [markdown]
# ## What we learned
#
# A monitor built on confidence measures how far flows lie from the boundary, on either side of it.
# One built on agreement measures whether two models err alike. A model that calls everything
# benign, and is sure of it, gets full marks from the first, and from the second if its partner
# fails alike. So they are poor judges of one model. Among many, confidence favours the very model
# that has failed.
#
# ## Exercises
#
# **1.** Raise ATC without changing one answer. Sharpen the target's probabilities: raise them to
# the power 4, and make each row sum to one again. What is ATC before, and after?

# %% tags=["exercise"]
at_home = np.array([[0.9, 0.1], [0.8, 0.2], [0.6, 0.4], [0.1, 0.9]])
home_y = np.array([0, 0, 1, 1])
unsure = np.array([[0.7, 0.3], [0.65, 0.35], [0.4, 0.6], [0.9, 0.1]])

answer = None  # [before, after]; use `atc`
present.check(answer, "222adb67")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# sharp = unsure**4
# sharp /= sharp.sum(axis=1, keepdims=True)
# answer = [atc(at_home, home_y, unsure), atc(at_home, home_y, sharp)]
# ```
#
# It goes from 0.25 to 1, while the accuracy stays as it was. Any repair that only makes a model
# surer will please this monitor.
#
# </details>

# %% [markdown]
# **2.** The paper's blind MLP is sure that every flow is benign, and has an accuracy of 0.285. What
# is its ECE? Could it be the reported 0.393?

# %% tags=["exercise"]
always_benign = np.tile([0.999, 0.001], (1_000, 1))
thousand_y = np.repeat([0, 1], [285, 715])

answer = None  # use `metrics.ece`
present.check(answer, "c68fa0c5")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = metrics.ece(always_benign, thousand_y)
# ```
#
# It is 0.71, the gap between confidence and accuracy. So the reported 0.393 must belong to another
# model.
#
# </details>
