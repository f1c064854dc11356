# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 7. Do newer methods help? Tent, EATA, SAR, CoTTA and others
#
# *Beyond the audit paper: adaptation methods that it did not run.*
#
# A sceptic will say that the paper tried the wrong tools. We run eight more test-time adaptation
# methods. You will learn what each assumes, how to check that it did anything at all, and why the
# order in which flows arrive matters.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
from copy import deepcopy
from functools import partial

import altair as alt
import numpy as np
import pandas as pd
import torch

import nids_lib
from nids_lib import present
from nids_lib.methods.adaptation import scales_and_shifts
from nids_lib.methods.metrics import macro_f1
from nids_lib.methods.mlp import descend
from nids_lib.methods.streaming import Adapter, run_stream
from nids_lib.present import listing, variant_listing
from nids_lib.studies.claims import MATTERS
from nids_lib.studies.loop import each_split
from nids_lib.studies.newer_variants import ONLINE, stream
from nids_lib.studies.parts import mlp
from nids_lib.studies.recipe import Variant
from nids_lib.studies.scores import score_variants
from nids_lib.studies.trials import fitted_model, trial
from nids_lib.studies.variants import EXTRAS, named

# %%
run = nids_lib.start(params, source, target, overrides).under_side_caps()
pair, settings = run.pair, run.settings
here = present.this_run(run)
run

# %% [markdown]
# ## Learning from one's own confidence
#
# Without labels, a network can still lower the *entropy* of its own prediction $p$, its doubt among
# the $K$ families:
#
# $$H(p) = -\sum_{c=1}^{K} p_c \ln p_c$$
#
# *Tent* (Wang et al., 2021) does just that. It is *online*: flows arrive in batches of 64, and each
# batch is judged before the method learns from it. Only BatchNorm's scales and shifts move. A
# network gives *logits*, the scores that softmax turns into $p$.
#
# Every online method has the form below. It gets the network and some `source` flows, which Tent
# does not need, and its `counts` become columns of the scores.


# %% tags=["method"]
def entropy(logits):
    log_p = logits.log_softmax(dim=1)
    return -(log_p.exp() * log_p).sum(dim=1)


class Tent:
    def __init__(self, module, source):
        # BatchNorm now uses each batch's own statistics.
        self.module = deepcopy(module).train()
        movable = scales_and_shifts(self.module)
        self.optimizer = torch.optim.Adam(movable, lr=1e-3, fused=True)
        self.counts = {"rows_updated": 0}

    def __call__(self, batch):
        logits = self.module(batch)
        descend(self.optimizer, entropy(logits).mean())
        self.counts["rows_updated"] += len(batch)
        return logits


# %% [markdown]
# Here are three gradient steps on one flow's logits. Suppose that the flow is an attack, class 1,
# and that the network leans slightly toward benign, class 0.

# %%
logits = torch.tensor([[1.0, 0.5]], requires_grad=True)
optimizer = torch.optim.SGD([logits], lr=2)
for step in range(4):
    print(f"step {step}: P(benign) = {logits.softmax(dim=1)[0, 0]:.2f}")
    descend(optimizer, entropy(logits).sum())

# %% [markdown]
# Entropy knows nothing of the truth: it deepens whichever answer is ahead. That helps when a shift
# has only blurred right answers, and harms when it has carried flows across a boundary.
#
# We stream the shuffled target through Tent. *Confidence* is a prediction's largest probability. It
# is what Tent works to raise, so see whether macro-F1 follows. Tent also replaces BatchNorm's
# statistics, which alone can move both numbers either way.

# %%
classes = len(pair.families)
split = pair.split("forward", seed=0)
network = fitted_model(split, Variant("mlp_source", mlp), settings.training)

order = np.random.default_rng(0).permutation(len(split.target_x))
arriving = split.target_x[order]
answers = pair.truth("forward")[order]
tent = Tent(network.module, network.inputs(split.calibration_x))
probas = {
    "source": network.predict_proba(arriving),
    "Tent": run_stream(tent, network.inputs(arriving), seed=0),
}

# %%
summary = {}
for name, proba in probas.items():
    summary[name] = {
        "mean confidence": proba.max(axis=1).mean(),
        "macro-F1": macro_f1(answers, proba.argmax(axis=1), classes),
    }
here.table(pd.DataFrame(summary).T)

# %% [markdown]
# ## Seven more
#
# Each of these adds a safeguard or takes another route. The first five are online too. What we
# changed for flows is in italics; [Newer methods](../docs/newer-methods.md) has the settings.
#
# - **EATA** (Niu et al., 2022) is Tent on confident rows that are unlike recent ones, and holds
#   important weights in place. *"Unlike" means a cosine under 1.25/√K; exercise 1 shows why the
#   published 0.05 will not do.*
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
# To guard against a broken implementation, each must pass a test in which it undoes a mild,
# purpose-built shift.
#
# Three controls join the source models. One only refreshes BatchNorm's statistics. Most of these
# methods do that too, so they earn credit only for their lead over it. The other two are random
# forests: one sees just the destination port, and one everything else. Last come the library's
# `EXTRAS`. Add to `online` or to `variants`, and your own joins them.

# %%
online = ONLINE | {"tent": Tent}

streaming = []
for name, method in online.items():
    step = partial(stream, method=method)
    streaming.append(Variant(f"mlp_{name}", mlp, steps=(step,)))

CONTROLS = ["mlp_source", "mlp_bn", "hgb_source", "port_only", "no_port"]
variants = [
    *streaming,
    *named("mlp_shot", "mlp_coral"),
    *named(*CONTROLS),
    *EXTRAS,
]

# %%
present.left_out(variants, pair)
run.save("newer_methods", score_variants(pair, variants, settings, monitors={}))

# %% [markdown]
# The same-year score is measured before any adaptation. *Rows used* counts the target rows that a
# method adapted on, which exposes one that silently does nothing.

# %% tags=["hide-input"]
by = ["variant", "direction"]
for origin, scores in present.results(run, "newer_methods"):
    summary = present.spread(scores, by, ["in_domain_macro_f1", "macro_f1"])
    summary.columns = ["macro-F1, same year", "macro-F1, other year"]
    used = scores.groupby(by)["rows_updated"].mean()
    summary["rows used"] = used.map("{:,.0f}".format, na_action="ignore")
    origin.table(summary.unstack("direction").loc[scores["variant"].unique()])

# %% [markdown]
# Part of the noise comes from the split, so we compare each variant with the source MLP of the same
# seed. An interval that crosses zero is no evidence of a change.

# %%
for origin, scores in present.results(run, "newer_methods"):
    figure = present.gain_figure(scores, origin.direction_labels, baseline="mlp_source")
    origin.show(
        figure, "Each method's change in macro-F1 from the source MLP, with intervals."
    )

# %% [markdown]
# Which methods lead a control by over 0.05, on average, in both directions?

# %%
for origin, scores in present.results(run, "newer_methods"):
    f1 = scores.pivot_table("macro_f1", "variant", "direction")
    methods = f1.drop(CONTROLS, errors="ignore")
    for control in f1.index.intersection(["mlp_source", "mlp_bn", "port_only"]):
        is_ahead = (methods - f1.loc[control] > MATTERS).all(axis=1)
        ahead = variant_listing(methods.index[is_ahead], "no method")
        origin.say(f"against *{present.readable(control)}*, {ahead}.")

# %% [markdown]
# ## Attacks come in bursts
#
# A shuffled stream is the easy case. In Tent and its relatives, BatchNorm subtracts the batch's own
# mean, which is harmless only while every batch holds the same mix of families. In the toy, benign
# flows sit at 0 and attacks at 4, and the detector was trained on batches with 20% attacks. Raise
# the share of attacks in a batch, and they slide under the boundary.

# %% tags=["hide-input"]
flows = pd.DataFrame({"rank": np.arange(100)})
flows["noise"] = np.random.default_rng(0).normal(0, 0.5, 100)
toy = flows.merge(pd.DataFrame({"attacks": np.arange(0, 101, 10)}), how="cross")
toy["family"] = np.where(toy["rank"] < toy["attacks"], "attack", "benign")
raw = (toy["noise"] + 4 * (toy["family"] == "attack")).groupby(toy["attacks"])
toy["normalized"] = raw.transform(lambda x: (x - x.mean()) / x.std()).round(2)
share = present.slider(
    "attack_share", "attacks in the batch (%)", 0, 100, step=10, value=20
)
place = alt.X("normalized", title="feature after BatchNorm").scale(domain=[-4, 4])
colour = alt.Color("family", legend=None)
colour = colour.scale(domain=["attack", "benign"], range=["#d55e00", "#8c8c8c"])
dots = (
    alt.Chart(toy, width=420, height=90)
    .mark_tick()
    .encode(place, y="family", color=colour)
)
boundary = (
    alt.Chart(pd.DataFrame({"normalized": [(2 - 0.8) / 1.68]}))
    .mark_rule()
    .encode(place)
)
present.chart(
    dots.add_params(share).transform_filter(alt.datum.attacks == share) + boundary,
    "A batch after normalization, and a fixed decision boundary, for a chosen share of attacks.",
)

# %% [markdown]
# Our bursty stream cuts each family into runs of about 256 flows and shuffles the runs. Labels
# serve only to arrange the stream; the methods still see none. SHOT and CORAL take the whole target
# at once, so order means nothing to them. *Batch statistics* is Tent with no learning.


# %%
def in_bursts(y, seed, length=256):
    """An order of the flows in which each family comes in runs."""
    random = np.random.default_rng(seed)
    runs = []
    for code in np.unique(y):
        rows = random.permutation(np.flatnonzero(y == code))
        runs += np.array_split(rows, len(rows) // length + 1)
    return np.concatenate([runs[i] for i in random.permutation(len(runs))])


def score_streams(split, truth):
    order = in_bursts(truth, split.seed)
    streams = {
        "shuffled": (split, truth, {}),
        "bursts": (
            split.with_target(split.target_x[order]),
            truth[order],
            {"shuffle": False},
        ),
    }
    rows = []
    for name, method in ({"batch_statistics": Adapter} | online).items():
        for kind, (facing, y, options) in streams.items():
            step = partial(stream, method=method, **options)
            outputs = trial(facing, Variant(name, mlp, steps=(step,)), settings)
            score = macro_f1(y, outputs.target_proba.argmax(axis=1), classes)
            rows.append([name, kind, score, outputs.notes["rows_updated"]])
    return pd.DataFrame(rows, columns=["method", "stream", "macro_f1", "rows_updated"])


few = settings.with_seeds(min(settings.seeds, settings.cause.rerun_seeds))
run.save("streams", each_split(score_streams, pair, few))

# %% [markdown]
# Each online method now meets the same flows twice: shuffled, and in bursts. A mark left of the
# dashed line is worse than not adapting at all.

# %% tags=["hide-input"]
titles = {name: present.readable(f"mlp_{name}") for name in ONLINE}
titles["batch_statistics"] = "MLP + batch statistics"
for origin, streams, scores in present.results(run, "streams", "newer_methods"):
    streams = streams.replace({"method": titles})
    figure = present.dots(origin, streams, x="macro_f1", y="method", hue="stream")
    unadapted = scores.query("variant == 'mlp_source'")
    unadapted = unadapted[unadapted["seed"].isin(streams["seed"])]
    levels = unadapted.groupby("direction")["macro_f1"].mean()
    for axis, level in zip(figure.axes, levels, strict=True):
        axis.axvline(level, color="black", linestyle="--")
        axis.set(xlabel="macro-F1 (dashed: unadapted)", ylabel="", xlim=(-0.03, 1.03))
    origin.show(
        figure, "Macro-F1 of each online method on a shuffled and a bursty stream."
    )
    mean = streams.pivot_table("macro_f1", "method", "stream", sort=False)
    hurt = mean["shuffled"] - mean["bursts"] > MATTERS
    origin.say(
        f"over both directions, bursts cost over {MATTERS} of macro-F1 for "
        f"{listing(hurt.index[hurt], 'no method')}, and not for "
        f"{listing(hurt.index[~hurt], 'any other')}."
    )

# %% [markdown]
# ## What we learned
#
# These methods learn from the model's own confidence, so they deepen whichever answer is ahead.
# Their safeguards prevent some harm, but bring no news about the new attacks. Credit a method only
# with its lead over a plain refresh of BatchNorm, count the rows that it really used, and try it on
# bursts, which is how attacks arrive.
#
# ## Exercises
#
# **1.** EATA keeps a row only if its prediction's cosine to the running mean is under a limit:
# 0.05, for ImageNet's 1,000 classes. With seven classes and a balanced mean, what is the smallest
# cosine that a prediction can have?

# %% tags=["exercise"]
balanced = np.full(7, 1 / 7)

answer = None  # try the surest prediction
present.check(answer, "533a26b6")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# surest = np.eye(7)[0]
# answer = surest @ balanced / np.linalg.norm(balanced)
# ```
#
# It is 1/√7, or 0.38. The published limit would turn every row away, and the method would silently
# do nothing.
#
# </details>

# %% [markdown]
# **2.** A network is almost undecided about an attack, but leans toward benign. Take 30 steps down
# its entropy, as in the example above. What is P(benign) then?

# %% tags=["exercise"]
leaning = torch.tensor([[0.1, 0.0]], requires_grad=True)
stepper = torch.optim.SGD([leaning], lr=2)

answer = None  # use `descend` and `entropy`
present.check(answer, "cf9dcf6d")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# for _ in range(30):
#     descend(stepper, entropy(leaning).sum())
# answer = leaning.softmax(dim=1)[0, 0].item()
# ```
#
# It rounds to 1.00. A doubt that might have warned us has become a sure mistake, which a dashboard
# will read as health.
#
# </details>
