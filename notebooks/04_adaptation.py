# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 4. Can the detector adapt without labels? Alignment, BatchNorm, pseudo-labels
#
# *Audit paper, iterations 1 and 2.*
#
# The target's flows are free; only their labels are costly. *Test-time adaptation* tries to repair
# a model with the flows alone. You will learn four such repairs, the assumption behind each, and
# how to tell a repair that removes errors from one that moves them.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
from functools import partial

import altair as alt
import numpy as np
import pandas as pd
import seaborn as sns
import torch

import nids_lib
from nids_lib import present
from nids_lib.methods.adaptation import scales_and_shifts
from nids_lib.methods.metrics import class_shares
from nids_lib.methods.mlp import batches, descend
from nids_lib.present import variant_listing
from nids_lib.studies.claims import MATTERS, both_ways, claim, trials_of
from nids_lib.studies.differences import paired_differences
from nids_lib.studies.intervals import all_of, each_way, over_seeds
from nids_lib.studies.parts import RAW, fine_tune, hgb, mlp, target_sets
from nids_lib.studies.recipe import Variant, View
from nids_lib.studies.scores import score_variants
from nids_lib.studies.trials import trial

# %%
run = nids_lib.start(params, source, target, overrides)
pair, settings = run.pair, run.settings
here = present.this_run(run)
run

# %% [markdown]
# ## Repair 1: move the target onto the source
#
# *Quantile alignment* replaces each target value by the source value of the same rank:
#
# $$\tilde x_j = \hat F_{S,j}^{-1}\big(\hat F_{T,j}(x_j)\big)$$
#
# $\hat F_{S,j}$ and $\hat F_{T,j}$ are the distribution functions of feature $j$ in the source and
# the target. If the target merely measures in other units, this undoes the change.


# %% tags=["method"]
def align(target, source):
    """Both are tables with a row per flow. A missing value stays missing."""
    aligned = np.full(target.shape, np.nan, dtype=np.float32)
    for j in range(target.shape[1]):
        seen = ~np.isnan(target[:, j])
        x = target[seen, j]
        known = np.sort(source[~np.isnan(source[:, j]), j])
        if len(known):
            rank = np.searchsorted(np.sort(x), x, side="right") / len(x)
            place = np.ceil(rank * len(known) - 1e-9).astype(int) - 1
            aligned[seen, j] = known[place]
    return aligned


ALIGNED = View(target=align)  # A view says what is done to each year's features.

# %%
source_sizes = np.array([[1.0], [2], [3], [100]])  # three benign flows and one attack
more_attacks = np.array([[2.0], [100], [101], [102]])
print("other units:  ", align(source_sizes * 10, source_sizes).ravel())
print("more attacks: ", align(more_attacks, source_sizes).ravel())

# %% [markdown]
# In the second line nothing changed but the mixture: three flows of four are attacks. Alignment
# forces the source's mixture back, and turns two of them into benign-looking values. It assumes
# that the mixture stayed put.
#
# ## Repair 2: refresh BatchNorm
#
# A BatchNorm layer of the MLP standardizes its inputs with means and variances remembered from
# training, then applies a learned scale and shift. Re-estimating the means and variances on the
# target (Schneider et al., 2020) is alignment again, inside the network, and carries the same
# assumption.
#
# This repair and the next two are *steps*. A step takes a `state`, which holds its own copy of the
# model and the target's features but no target label, and returns the state after the repair.


# %% tags=["method"]
def refresh_batchnorm(state):
    network = state.model
    x = network.inputs(state.target_x)
    size = 1_024
    count = max(len(x) // size, 1)
    one_pass = batches(len(x), size, count, state.split.seed)
    torch.optim.swa_utils.update_bn([x[rows] for rows in one_pass], network.module)
    return state.with_model(network, rows_updated=len(x))


# %% [markdown]
# ## Repair 3: make the model sure of itself
#
# *Information maximization* (Liang et al., 2020) includes that refresh, and also moves BatchNorm's
# scales and shifts to make each prediction confident. The easiest way is to answer one class
# always, so a second term, the *regularizer*, ties the average prediction $\bar p$ to an *anchor*
# mixture $\pi$:
#
# $$\mathcal L = \operatorname{mean}_x H\big(p(x)\big) + \mu\,\mathrm{KL}(\bar p \,\|\, \pi)$$
#
# The entropy $H(p) = -\sum_c p_c \ln p_c$ is zero for a sure prediction. $\mathrm{KL} = \sum_c \bar
# p_c \ln(\bar p_c / \pi_c)$ measures how far one mixture is from another, and $\mu$ weighs the two.
# We compute with logarithms of probabilities, which cannot round to zero.


# %% tags=["method"]
def information_loss(logits, anchor, mu):
    log_p = logits.log_softmax(dim=1)
    entropy = -(log_p.exp() * log_p).sum(dim=1).mean()
    log_mean = log_p.logsumexp(dim=0) - np.log(len(logits))
    kl = (log_mean.exp() * (log_mean - anchor.log())).sum()
    return entropy + mu * kl


# %% [markdown]
# The paper's iteration 1 anchors to equal shares (*uniform*), and iteration 2 to the source's (its
# *prior*). Below, `scales_and_shifts` freezes all other weights, and `descend` takes one step down
# the loss's gradient.


# %%
def maximize_information(state, anchor, mu):
    classes = len(state.split.families)
    anchors = {
        "uniform": np.full(classes, 1 / classes),
        "source prior": state.split.source_prior,
    }
    shares = torch.tensor(anchors[anchor]).float()
    module = state.model.module.train()
    x = state.model.inputs(state.target_x)
    rate = state.adaptation.learning_rate
    optimizer = torch.optim.Adam(scales_and_shifts(module), rate, fused=True)
    for rows in batches(len(x), 256, state.adaptation.updates, state.split.seed):
        descend(optimizer, information_loss(module(x[rows]), shares, mu))
    module.requires_grad_(True)
    return refresh_batchnorm(state)


mu = settings.adaptation.mu
im_uniform = partial(maximize_information, anchor="uniform", mu=mu)
im_prior = partial(maximize_information, anchor="source prior", mu=mu)

# %% [markdown]
# Suppose the model is fully confident, so only the second term is left. Move the anchor below: the
# best share of "benign" answers follows it, and nothing in the loss says *which* flows should get
# that answer.

# %% tags=["hide-input"]
anchor = present.slider(
    "anchor", "anchor's benign share", 0.05, 0.95, step=0.05, value=0.5
)
toy = alt.Chart(pd.DataFrame({"p": np.arange(1, 100) / 100}), width=420, height=180)
toy = toy.transform_calculate(
    loss="datum.p * log(datum.p / anchor) + (1 - datum.p) * log((1 - datum.p) / (1 - anchor))"
)
curve = toy.mark_line(color="#0072b2").encode(
    alt.X("p", title="share of flows called benign"),
    alt.Y("loss:Q", title="KL term").scale(domain=[0, 3]),
)
present.chart(
    curve.add_params(anchor), "The regularizer against the share called benign."
)

# %% [markdown]
# ## Repair 4: learn from its own answers
#
# *Pseudo-labelling* fine-tunes on the target flows that the model is surest of, taking its answers
# as labels. It assumes that sure answers are right. A flow's [conformal set](09_conformal.ipynb)
# holds the classes whose probability passes a threshold set on the calibration rows. Iteration 1
# admits a flow to the *pool* if its set holds one class. Iteration 2 also asks for high confidence,
# and that HGB agree.


# %% tags=["method"]
def singleton_labels(sets):
    """A label per flow, or -1 for one that is turned away."""
    is_single = sets.sum(axis=1) == 1
    return np.where(is_single, sets.argmax(axis=1), -1)


def agreed_labels(sets, proba, partner_proba, top_share):
    called = proba.argmax(axis=1)
    confidence = proba.max(axis=1)
    admitted = singleton_labels(sets) == called
    admitted &= partner_proba.argmax(axis=1) == called
    for label in np.unique(called):
        own = called == label
        # Flows tied with the cut-off all pass, so a network that is always sure loses few.
        cut_off = np.quantile(confidence[own], 1 - top_share)
        admitted[own] &= confidence[own] >= cut_off
    return np.where(admitted, called, -1)


# %%
def singleton_pl(state):
    labels = singleton_labels(target_sets(state))
    return fine_tune(state, labels)


def agreed_pl(state):
    evidence = target_sets(state), state.target_proba, state.partner_proba()
    labels = agreed_labels(*evidence, state.adaptation.top_share)
    return fine_tune(state, labels)


# %% [markdown]
# ## The variants
#
# A *variant* is a learner, a view and a list of steps. These are iterations 1 and 2 of [the paper's
# sixteen](../docs/methods.md#names). The four with an anchor use information maximization, on
# aligned features. Add a line, and your own variant joins the comparison.

# %%
variants = [
    Variant("hgb_source", hgb, RAW),
    Variant("mlp_source", mlp, RAW),
    Variant("hgb_aligned", hgb, ALIGNED),
    Variant("mlp_aligned", mlp, ALIGNED),
    Variant("mlp_bn", mlp, RAW, (refresh_batchnorm,)),
    Variant("mlp_im_uniform", mlp, ALIGNED, (im_uniform,)),
    Variant("mlp_im_uniform_pl", mlp, ALIGNED, (im_uniform, singleton_pl)),
    Variant("mlp_im_prior", mlp, ALIGNED, (im_prior,)),
    Variant("mlp_im_prior_pl", mlp, ALIGNED, (im_prior, agreed_pl)),
]

# %%
run.save("adaptation", score_variants(pair, variants, settings, monitors={}))

# %% [markdown]
# First a single split. Each row gives the share of target flows that a variant assigns to each
# family. Is it nearer the target's true mixture, or the source's?

# %%
split = pair.split("forward", seed=0)
called = {
    each.name: trial(split, each, settings).target_proba.argmax(axis=1)
    for each in variants
}
called["(source's truth)"] = split.train_y
called["(target's truth)"] = pair.truth("forward")
shares = {
    name: class_shares(labels, len(pair.families)) for name, labels in called.items()
}
here.table(pd.DataFrame(shares, index=pair.families).T.rename_axis("variant"))

# %% [markdown]
# ## Does any of it help?
#
# Each variant is compared with the unadapted HGB *on the same split*, which cancels part of the
# noise. A repair worth deploying lies to the right of zero in both panels, interval and all.
# The plain MLP has no repair, so a repaired one must beat that row too. One seed gives no interval.

# %%
for origin, scores in present.results(run, "adaptation"):
    figure = present.gain_figure(scores, origin.direction_labels, baseline="hgb_source")
    origin.show(
        figure, "Each variant's macro-F1 minus that of the source HGB, with intervals."
    )

# %% tags=["remove-input"]
for origin, scores in present.results(run, "adaptation"):
    differences = paired_differences(scores, "hgb_source")
    for direction, gains in differences.groupby("direction"):
        better = sum(gains["difference"].round(2) > MATTERS)
        sure = variant_listing(gains.query("low > 0")["variant"])
        origin.say(
            f"the mean gain exceeds {MATTERS} for {better} of the {len(gains) - 1} variants. "
            f"The interval lies wholly above zero for {sure}.",
            direction,
        )

# %% [markdown]
# ## Is there a right μ?
#
# If the regularizer only trades one error for another, raising $\mu$ will move benign recall and
# attack recall in opposite directions. Bands span the seeds. The sweep is scored with labels, so it
# must not be used for tuning.


# %%
def attack_recall(scores):
    """The mean recall of the attack families, for each row."""
    return scores.filter(regex="^recall_(?!benign$)").mean(axis=1)


sweep = []
for anchor in ["uniform", "source prior"]:
    for weight in [0.1, 1.0, 10.0]:
        step = partial(maximize_information, anchor=anchor, mu=weight)
        sweep.append(Variant(f"{anchor} {weight:g}", mlp, ALIGNED, (step,)))

swept = score_variants(pair, sweep, settings, monitors={})
swept[["anchor", "μ"]] = swept["variant"].str.rsplit(n=1, expand=True)
swept["benign"] = swept["recall_benign"]
swept["attacks"] = attack_recall(swept)
run.save(
    "mu_sweep",
    swept[["direction", "seed", "anchor", "μ", "benign", "attacks", "macro_f1"]],
)

# %% tags=["hide-input"]
for origin, swept in present.results(run, "mu_sweep"):
    swept = swept.astype({"μ": float})
    recalls = swept.melt(
        ["direction", "anchor", "μ"], ["benign", "attacks"], "recall of", "recall"
    )
    lines = {
        "hue": "recall of",
        "style": "anchor",
        "markers": True,
        "errorbar": ("pi", 100),
    }
    figure, axes = present.panels(origin, height=4)
    for direction, rows in recalls.groupby("direction"):
        sns.lineplot(rows, x="μ", y="recall", ax=axes[direction], **lines)
        axes[direction].set(ylim=(0, 1), xscale="log")
    present.legend_below(figure, columns=2)
    origin.show(figure, "Benign and mean attack recall against μ, for both anchors.")

# %% [markdown]
# ## What is in the pseudo-label pools?
#
# Fine-tuning can only teach the families that the pool contains. The table counts the flows under
# each pseudo-label, averaged over seeds.

# %%
for origin, scores in present.results(run, "adaptation"):
    pools = present.per_family(scores, "pool", ["direction", "variant"])
    counts = pools.pivot_table("pool", "family", ["direction", "variant"], sort=False)
    origin.table(counts, digits=0)

# %% [markdown]
# ## Which step does the work?
#
# The full stack of iteration 2 has three parts: alignment, information maximization (IM) and
# pseudo-labels (PL). An *ablation* adds each to the plain MLP, and removes each from the stack.

# %%
ablation = [
    Variant("plain MLP", mlp, RAW),
    Variant("alignment only", mlp, ALIGNED),
    Variant("IM only", mlp, RAW, (im_prior,)),
    Variant("PL only", mlp, RAW, (agreed_pl,)),
    Variant("all but alignment", mlp, RAW, (im_prior, agreed_pl)),
    Variant("all but IM", mlp, ALIGNED, (agreed_pl,)),
    Variant("all but PL", mlp, ALIGNED, (im_prior,)),
    Variant("full stack", mlp, ALIGNED, (im_prior, agreed_pl)),
]
ablated = score_variants(pair, ablation, settings, monitors={})
run.save(
    "ablation",
    ablated[["direction", "seed", "variant", "in_domain_macro_f1", "macro_f1"]],
)

# %%
for origin, scores in present.results(run, "ablation"):
    figure = present.gain_figure(scores, origin.direction_labels, baseline="plain MLP")
    origin.show(
        figure, "The macro-F1 of each subset of the stack minus that of the plain MLP."
    )

# %% tags=["remove-input"]
for origin, scores in present.results(run, "ablation"):
    for direction, rows in scores.groupby("direction"):
        mean = rows.groupby("variant")["macro_f1"].mean()
        origin.say(
            f"the best is “{present.text(mean.idxmax())}”, at a macro-F1 of {mean.max():.2f}. "
            f"In its own year the plain MLP scores {rows['in_domain_macro_f1'].mean():.2f}.",
            direction,
        )

# %% [markdown]
# ## Beside the paper
#
# The paper's text gives no learning rates or step counts, so ours are a reconstruction.


# %%
@claim(
    "Alignment helps one way and hurts the other",
    published="HGB 0.318 → 0.424 / 0.372 → 0.226",
    rule="HGB gains over 0.05 of macro-F1 forward, and loses as much in reverse",
)
def alignment_cuts_both_ways(adaptation):
    before = trials_of(adaptation, "hgb_source")
    after = trials_of(adaptation, "hgb_aligned")
    gain = after["macro_f1"] - before["macro_f1"]
    forward, reverse = each_way(gain, before["flows"])
    holds = all_of(forward.above(MATTERS), reverse.below(-MATTERS))
    return f"it gains {forward} / {reverse}", holds


# %%
@claim(
    "The marginal regularizer only moves errors",
    published="uniform: botnet recall 0 → 0.479, benign 0.985 → 0.776; "
    "prior anchor: 0.136 and 0.821",
    rule="forward, the uniform anchor raises mean attack recall and lowers benign recall, each "
    "by 0.05, and the prior anchor moves both back",
)
def regularizer_moves_errors(adaptation):
    def change(old, new):
        before = trials_of(adaptation, old).loc["forward"]
        after = trials_of(adaptation, new).loc["forward"]
        attacks = attack_recall(after) - attack_recall(before)
        benign = after["recall_benign"] - before["recall_benign"]
        return over_seeds(attacks, before["flows"]), over_seeds(benign, before["flows"])

    attacks, benign = change("mlp_source", "mlp_im_uniform")
    attacks_back, benign_back = change("mlp_im_uniform", "mlp_im_prior")
    measured = (
        f"uniform: attacks {attacks}, benign {benign}; "
        f"then prior: {attacks_back} and {benign_back}"
    )
    trades = all_of(attacks.above(MATTERS), benign.below(-MATTERS))
    return measured, all_of(trades, attacks_back.below(0), benign_back.above(0))


# %% [markdown]
# The uniform anchor spreads the answers over all families by design. So only the pool that follows
# the prior anchor is a fair test of the next claim.


# %%
@claim(
    "The pseudo-label pool is degenerate",
    published="at least 92% benign; five of seven classes empty",
    rule="after the prior anchor, the pool is over 90% benign in both directions",
)
def pool_is_degenerate(adaptation):
    rows = trials_of(adaptation, "mlp_im_prior_pl")
    admitted = rows.filter(regex="^pool_").sum(axis=1)
    benign = each_way(rows["pool_benign"] / admitted, admitted, is_share=True)
    holds = all_of(*(share.above(0.9) for share in benign))
    return f"{both_ways(benign, '.0%')} benign", holds


claims = [alignment_cuts_both_ways, regularizer_moves_errors, pool_is_degenerate]
present.verdicts(run, "claims_04", claims)

# %% [markdown]
# ## What we learned
#
# Each of these repairs rests on an assumption. Alignment and BatchNorm assume that the mixture
# stayed put, information maximization that its anchor is the true mixture, and pseudo-labels that
# sure answers are right. None learns where a boundary has moved. So check a repair in both
# directions, against the unadapted model, and on benign flows as well as on attacks.
#
# ## Exercises
#
# **1.** Six flows have these conformal sets, with a column for benign and one for attack. How many
# are admitted to the pool of iteration 1, and how many of those get a wrong pseudo-label?

# %% tags=["exercise"]
six_sets = np.array([[1, 0], [1, 0], [1, 0], [1, 1], [0, 0], [1, 0]])
six_truths = np.array([0, 0, 1, 1, 1, 1])

answer = None  # [admitted, wrong]; use `singleton_labels`
present.check(answer, "ee4bfdc8")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# labels = singleton_labels(six_sets)
# admitted = labels >= 0
# answer = [admitted.sum(), np.sum(admitted & (labels != six_truths))]
# ```
#
# Four are admitted, and two are wrong. All four say benign, so fine-tuning would teach the model
# that the attacks it misses are benign.
#
# </details>

# %% [markdown]
# **2.** Alignment promises to remove the drift of each feature. A flag is set in a tenth of the
# source's flows, and in a twentieth of the target's. In what share of the target is it set after
# alignment?

# %% tags=["exercise"]
source_flag = np.float32(np.arange(100) < 10).reshape(-1, 1)
target_flag = np.float32(np.arange(100) < 5).reshape(-1, 1)

answer = None  # guess first, then use `align`
present.check(answer, "cf9dcf6d")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = align(target_flag, source_flag).mean()
# ```
#
# In all of it. The target's zeros tie at rank 0.95, and at that rank the source's flag is set. On a
# feature with many ties, alignment can create far more drift than it removes.
#
# </details>
