# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do newer methods help?
#
# *Beyond the audit paper: methods and architectures that it did not run.*
#
# A sceptic will say that the paper tried the wrong tools. We run eight more test-time adaptation
# methods and two more architectures. You will learn what each method assumes, how to check that it
# did anything at all, why the order of arrival matters, and how to see where in a network a shift
# does its damage.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %%
from dataclasses import replace
from functools import partial

import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch

import nids_lib
from nids_lib import present
from nids_lib.methods import metrics, streaming
from nids_lib.present import listing, say, show, table

run = nids_lib.start(params, source, target, overrides)
run

# %% [markdown]
# ## Learning from one's own confidence
#
# Without labels, a network can still lower the *entropy* of its own prediction $p$, its doubt among
# the $K$ families:
#
# $$H(p) = -\sum_{c=1}^{K} p_c \ln p_c$$
#
# Here are three gradient steps on one flow's *logits*, the scores that softmax turns into $p$.
# Suppose that the flow is an attack, class 1, and that the network leans slightly toward benign,
# class 0.

# %%
logits = torch.tensor([[1.0, 0.5]], requires_grad=True)
optimizer = torch.optim.SGD([logits], lr=2)
for step in range(4):
    print(f"after {step} steps, P(benign) = {logits.softmax(dim=1)[0, 0]:.2f}")
    streaming.descend(optimizer, streaming.entropy(logits).sum())

# %% [markdown]
# Entropy knows nothing of the truth: it deepens whichever answer is ahead. That helps when a shift
# has only blurred right answers, and harms when it has carried flows across a boundary.
#
# Each method below adds a safeguard or takes another route. What we changed for flows is in
# italics.
#
# - **Tent** (Wang et al., 2021) lowers each batch's entropy through BatchNorm's scales and shifts.
# - **EATA** (Niu et al., 2022) does so only on confident rows that are unlike recent ones, and
#   holds important weights in place. *"Unlike" means a cosine under 1.25/√K; exercise 1 shows why
#   the published 0.05 will not do.*
# - **SAR** (Niu et al., 2023) learns from confident rows, seeks flat minima, and starts again when
#   its loss falls below a floor. *Our floor is a fifth of the first loss, since a confident model
#   starts below the published 0.2.*
# - **CoTTA** (Wang et al., 2022) trains all weights toward a slowly moving average of itself, and
#   resets a few at random. *Gaussian noise replaces the image augmentations.*
# - **RoTTA** (Yuan et al., 2023) learns from a class-balanced memory of past rows, not from the
#   batch. *It uses the same noise.*
# - **LAME** (Boudiaf et al., 2022) changes no weight, and makes similar rows' outputs agree.
# - **SHOT** (Liang et al., 2020) freezes the last layer, and trains the rest by information
#   maximization and on pseudo-labels from the nearest class centre. *It starts from the ordinary
#   MLP, and runs a fixed number of updates.*
# - **CORAL** (Sun et al., 2016) matches the inputs' covariances. *We move the target to the source,
#   means included, so nothing is refitted.*
#
# ## One stream, step by step
#
# The first six are *online*: flows arrive in batches of 64, and each batch is judged before the
# method learns from it. Tent is the shortest.

# %%
present.show_source(streaming.entropy, streaming.Tent)

# %% [markdown]
# We stream the shuffled target through it. *Confidence* is a prediction's largest probability. It
# is what Tent works to raise, so see whether macro-F1 follows.

# %%
from nids_lib.studies.trials import fitted_model, trial
from nids_lib.studies.variants import named

pair, classes = run.pair, len(run.pair.families)
split, truth = pair.split("forward", seed=0), pair.truth("forward")
network = fitted_model(split, *named("mlp_source"), run.settings.training)

order = np.random.default_rng(0).permutation(len(truth))
tent = streaming.Tent(network.module, network.inputs(split.calibration_x))
adapted = streaming.run_stream(tent, network.inputs(split.target_x[order]), seed=0)

# %%
probas = {"source": network.predict_proba(split.target_x[order]), "Tent": adapted}
summary = {
    name: [p.max(axis=1).mean(), metrics.macro_f1(truth[order], p.argmax(axis=1), classes)]
    for name, p in probas.items()
}
table(pd.DataFrame(summary, index=["mean confidence", "macro-F1"]).T)

# %% [markdown]
# ## Every method, both directions, every seed
#
# Each method is a variant, so chapters 8 and 9 audit it too. To guard against a broken
# implementation, each must pass a test in which it undoes a mild, purpose-built shift. The two
# architectures, described below, are not adapted.
#
# Three controls join the source HGB. `mlp_bn` only refreshes BatchNorm's statistics, which most of
# these methods also do, so a method earns credit only for its lead over `mlp_bn`. `port_only` is a
# random forest that sees just the destination port, and `no_port` one that sees everything else.

# %%
from nids_lib.studies.newer_variants import STREAMING, stream
from nids_lib.studies.scores import score_variants

methods = [f"mlp_{name}" for name in (*STREAMING, "shot", "coral")]
networks = ["mlp_source", "ft_transformer_source", "tabnet_source"]
controls = ["mlp_bn", "hgb_source", "port_only", "no_port"]
results = score_variants(pair, named(*networks, *methods, *controls), run.settings)

# %% [markdown]
# The same-year score is measured before any adaptation. *Rows used* counts the target rows that a
# method adapted on, which exposes one that silently does nothing.

# %% tags=["hide-input"]
by = ["variant", "direction"]
scores = results.groupby(by)[["in_domain_macro_f1", "macro_f1", "rows_updated"]].mean()
scores["macro_f1"] = present.spread(results, by, ["macro_f1"])["macro_f1"]
scores["rows_updated"] = scores["rows_updated"].map("{:,.0f}".format, na_action="ignore")
scores.columns = ["macro-F1, same year", "macro-F1, other year", "rows used"]
table(scores.unstack("direction").loc[[*networks, *methods, *controls]])

# %% [markdown]
# Part of the noise comes from the split, so we compare each variant with the source MLP of the same
# seed. An interval that crosses zero is no evidence of a change.

# %% tags=["hide-input"]
from nids_lib.present.comparisons import gain_figure

figure = gain_figure(results, run.direction_labels, baseline="mlp_source")
show(figure, "Each method's change in macro-F1 from the source MLP, with an interval over seeds.")

# %% tags=["remove-input"]
f1 = results.pivot_table("macro_f1", "variant", "direction")
say("Which newer methods and architectures lead by over 0.05, on average, in both directions?")
for rival in "mlp_source", "mlp_bn", "port_only":
    ahead = (f1.loc[methods + networks[1:]] - f1.loc[rival] > 0.05).all(axis=1)
    say(f"Ahead of `{rival}`: {listing(ahead.index[ahead])}.")

# %% [markdown]
# ## Attacks come in bursts
#
# A shuffled stream is the easy case. In Tent and its relatives, BatchNorm subtracts the batch's own
# mean, which is harmless only while every batch holds the same mix of families. In the toy, benign
# flows sit at 0 and attacks at 4, and the detector was trained on batches with 20% attacks. Raise
# the share of attacks in a batch, and they slide under the boundary.

# %% tags=["hide-input"]
flows = pd.DataFrame(
    {"rank": np.arange(100), "noise": np.random.default_rng(0).normal(0, 0.5, 100)}
)
toy = flows.merge(pd.DataFrame({"attacks": np.arange(0, 101, 10)}), how="cross")
toy["family"] = np.where(toy["rank"] < toy["attacks"], "attack", "benign")
raw = (toy["noise"] + 4 * (toy["family"] == "attack")).groupby(toy["attacks"])
toy["normalized"] = raw.transform(lambda x: (x - x.mean()) / x.std()).round(2)
slider = alt.binding_range(min=0, max=100, step=10, name="attacks in the batch (%)")
share = alt.param(name="attack_share", value=20, bind=slider)
place = alt.X("normalized", title="feature after BatchNorm").scale(domain=[-4, 4])
colour = alt.Color("family", legend=None).scale(
    domain=["attack", "benign"], range=["#d55e00", "#8c8c8c"]
)
dots = alt.Chart(toy, width=420, height=90).mark_tick().encode(place, y="family", color=colour)
boundary = alt.Chart(pd.DataFrame({"normalized": [(2 - 0.8) / 1.68]})).mark_rule().encode(place)
present.chart(
    dots.add_params(share).transform_filter(alt.datum.attacks == share) + boundary,
    "A batch after normalization, and a fixed decision boundary, for a chosen share of attacks.",
)

# %% [markdown]
# Our bursty stream cuts each family into runs of about 256 flows and shuffles the runs. Labels
# serve only to arrange the stream; the methods still see none. SHOT and CORAL take the whole target
# at once, so order means nothing to them. `batch_statistics` is Tent with no learning.


# %% tags=["hide-input"]
def in_bursts(y, random, length=256):
    families = [random.permutation(np.flatnonzero(y == code)) for code in np.unique(y)]
    runs = [each for rows in families for each in np.array_split(rows, len(rows) // length + 1)]
    return np.concatenate([runs[i] for i in random.permutation(len(runs))])


def online(method, shuffle):
    order = {} if shuffle else {"shuffle": False}  # Shuffled runs are the table's own, and cached.
    step = partial(stream, method=method, **order)
    return replace(*named("mlp_source"), name=f"mlp_{method}", steps=(step,))


# %% tags=["hide-input"]
def score_stream(split, method, bursts):
    y = pair.truth(split.direction)
    if bursts:
        order = in_bursts(y, np.random.default_rng(split.seed))
        split, y = split.with_target(split.target_x[order]), y[order]
    done = trial(split, online(method, shuffle=not bursts), run.settings)
    score = metrics.macro_f1(y, done.target_proba.argmax(axis=1), classes)
    return score, done.notes["rows_updated"]


# %% [markdown]
# Each online method now meets the same flows twice: shuffled, and in bursts. A mark left of the
# dashed line is worse than not adapting at all.

# %%
few_splits = pair.splits(min(run.settings.seeds, run.settings.cause.rerun_seeds))
rows = [
    (each.direction, each.seed, method, kind, *score_stream(each, method, kind == "bursts"))
    for each in few_splits
    for method in ("batch_statistics", *STREAMING)
    for kind in ("shuffled", "bursts")
]
columns = ["direction", "seed", "method", "stream", "macro_f1", "rows_updated"]
streams = pd.DataFrame(rows, columns=columns)
run.save("streams", streams)

# %% tags=["hide-input"]
figure, axes = present.panels(run)
for direction, rows in streams.groupby("direction"):
    axis, same = axes[direction], results.merge(rows[["direction", "seed"]].drop_duplicates())
    marks = {"hue": "stream", "dodge": True, "jitter": False, "size": 7, "ax": axis}
    sns.stripplot(rows, x="macro_f1", y="method", **marks)
    for row in range(0, len(STREAMING) + 1, 2):
        axis.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", zorder=0)
    for name, style in ("mlp_source", "--"), ("port_only", ":"):
        level = same.loc[same["variant"] == name, "macro_f1"].mean()
        axis.axvline(level, color="black", linestyle=style, label=name)
    axis.set(xlabel="macro-F1 on the target", ylabel="", xlim=(-0.03, 1.03))
present.legend_below(figure)
show(figure, "Macro-F1 of each online method on a shuffled and a bursty stream, a mark per seed.")

# %% tags=["remove-input"]
mean = streams.pivot_table("macro_f1", "method", "stream", sort=False)
hurt = mean["shuffled"] - mean["bursts"] > 0.05
say(
    f"Averaged over {len(few_splits)} trials, half in each direction, bursts cost over 0.05 of "
    f"macro-F1 for {listing(hurt.index[hurt], 'no method')}, and not for "
    f"{listing(hurt.index[~hurt], 'any other')}."
)

# %% [markdown]
# ## Would a richer network see through the shift?
#
# FT-Transformer (Gorishniy et al., 2021) makes a token of each feature and lets the tokens attend
# to one another. TabNet (Arik and Pfister, 2021) picks a few features at each of several steps.
# Ours come from their packages but are *small*, to fit a laptop: two blocks of width 16, and two
# steps of width 16. So check their same-year scores in the table above before judging them on the
# other year.
#
# To look inside them, we compare a layer's outputs before and after a shift. *Centered kernel
# alignment* (CKA; Kornblith et al., 2019) takes two centered matrices $A$ and $B$ that describe the
# *same rows*. It is 1 if they give those rows the same geometry, and near 0 if they are unrelated:
#
# $$\mathrm{CKA}(A, B) = \frac{\lVert A^\top B\rVert_F^2}
# {\lVert A^\top A\rVert_F\,\lVert B^\top B\rVert_F}$$

# %%
from nids_lib.methods.architectures import layer_outputs, linear_cka

square = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
print("turned and enlarged:", round(linear_cka(square, 3 * square @ [[0, 1], [-1, 0]]), 2))
print("flattened to a line:", round(linear_cka(square, square[:, :1]), 2))

# %% [markdown]
# CKA needs each flow twice. Our [simulator](methods.md) can replay the same conversations on
# another network (*environment*) or with other attack *tools*. This run's two years have no such
# pairs, so there we *match* target flows with the nearest calibration flow of their own family.
# That uses labels, and favours the inputs, on which the matches are chosen. So compare lines within
# that panel, not across panels. A few extreme rows can also dominate this linear measure.

# %% tags=["hide-input"]
from nids_lib.data.simulator import simulated_flows
from nids_lib.studies.attribution import nearest_donors
from nids_lib.studies.protocol import sample_families

size = run.settings.simulation.flows
simulated = run.simulator().split("forward", seed=0)


def replay(**shift):
    flows = simulated_flows(size, seed=2, **shift)
    known = flows.family.isin(simulated.families)
    return flows.features[known].groupby(flows.family).head(60).to_numpy(np.float32)


# %% tags=["hide-input"]
rows = sample_families(truth, 60, seed=0)
later = split.target_x[rows]
comparisons = {
    "simulated environment": (simulated, replay(), replay(environment=True)),
    "simulated tools": (simulated, replay(), replay(tools=True)),
    "this run's years, matched": (split, nearest_donors(split, later, truth[rows]), later),
}

# %% [markdown]
# For each shift and network, we pass both versions of the rows through and compare every layer.

# %%
rows = []
for shift, (trained_on, before, after) in comparisons.items():
    for variant in named(*networks):
        model = fitted_model(trained_on, variant, run.settings.training)
        old, new = layer_outputs(model, before), layer_outputs(model, after)
        for layer, a, b in zip(["inputs", "first", "second", "logits"], old, new, strict=True):
            rows.append((shift, variant.name, layer, linear_cka(a, b)))
alignment = pd.DataFrame(rows, columns=["shift", "variant", "layer", "cka"])
run.save("cka", alignment)

# %% [markdown]
# A network that ignored a shift would reach 1 at the logits, and one whose line falls magnifies the
# shift. A rise that ends far below 1 does not mean that the answers are right. These are the
# forward models of the first seed.

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 3, figsize=(8.5, 3.4), sharey=True)
for axis, (shift, rows) in zip(axes, alignment.groupby("shift", sort=False), strict=True):
    sns.lineplot(rows, x="layer", y="cka", hue="variant", marker="o", ax=axis)
    axis.set(title=shift, ylabel="CKA, before and after", xlim=(-0.4, 3.4), ylim=(0, 1.05))
present.legend_below(figure)
show(figure, "Centered kernel alignment at each layer of three networks, under three shifts.")

# %% tags=["remove-input"]
for shift, rows in alignment.groupby("shift", sort=False):
    cka = rows.pivot(index="variant", columns="layer", values="cka")
    say(
        f"**{shift.capitalize()}:** CKA is {cka['inputs'].mean():.2f} at the inputs and "
        f"{cka['logits'].min():.2f} to {cka['logits'].max():.2f} at the logits. Networks that lose "
        f"over 0.05 on the way: {listing(cka.index[cka['inputs'] - cka['logits'] > 0.05])}."
    )

# %% [markdown]
# ## Exercises
#
# **1.** EATA keeps a row only if its prediction's cosine to the running mean is small: under 0.05
# for ImageNet's 1,000 classes. What is the smallest cosine that any of our predictions has to a
# balanced mean?

# %% tags=["hide-cell", "solution"]
cosines = adapted.sum(axis=1) / np.linalg.norm(adapted, axis=1) / np.sqrt(classes)
say(f"The smallest is {cosines.min():.3f}. No prediction can go below 1/√K = {classes**-0.5:.3f}.")
assert cosines.min() >= classes**-0.5 - 1e-9

# %% [markdown]
# **2.** Send the start of the stream, up to 6,000 flows, through the same Tent three more times.
# What happens to its confidence, and to its macro-F1? Has the source network changed?

# %% tags=["hide-cell", "solution"]
for _ in range(3):
    again = streaming.run_stream(tent, network.inputs(split.target_x[order][:6000]), seed=0)
for when, p in {"First": adapted[:6000], "Fourth": again}.items():
    score = metrics.macro_f1(truth[order][:6000], p.argmax(axis=1), classes)
    say(f"{when} pass: mean confidence {p.max(axis=1).mean():.2f}, macro-F1 {score:.2f}.")
assert np.allclose(network.predict_proba(split.target_x[order]), probas["source"])
