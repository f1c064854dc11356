# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 7b. Would a richer network cope? FT-Transformer, TabNet and CKA
#
# *Beyond the audit paper: architectures that it did not run.*
#
# Perhaps the MLP is too plain. We train two networks that were designed for tables, and look inside
# all three. You will learn how to see where in a network a shift does its damage.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
from copy import deepcopy

import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch

import nids_lib
from nids_lib import present
from nids_lib.data.simulator import simulated_flows
from nids_lib.methods.architectures import TabNet, Transformer
from nids_lib.methods.sampling import first_of_each, sample_families
from nids_lib.methods.scaling import nearest_of_own_family
from nids_lib.studies.parts import RAW
from nids_lib.studies.scores import score_variants
from nids_lib.studies.trials import fitted_model
from nids_lib.studies.variants import named

# %%
run = nids_lib.start(params, source, target, overrides).under_side_caps()
pair, settings = run.pair, run.settings
run

# %% [markdown]
# ## Three networks
#
# FT-Transformer (Gorishniy et al., 2021) makes a token of each feature and lets the tokens attend
# to one another. TabNet (Arik and Pfister, 2021) picks a few features at each of several steps.
# Ours come from their packages but are *small*, to fit a laptop: two blocks of width 16, and two
# steps of width 16. So check their same-year scores before judging them on the other year. None is
# adapted.

# %%
variants = [*named("mlp_source", "ft_transformer_source", "tabnet_source")]

# %%
run.save("architectures", score_variants(pair, variants, settings, monitors={}))

for origin, scores in present.results(run, "architectures"):
    summary = present.spread(
        scores, ["direction", "variant"], ["in_domain_macro_f1", "macro_f1"]
    )
    summary.columns = ["macro-F1, same year", "macro-F1, other year"]
    origin.table(summary)

# %% [markdown]
# ## Comparing two descriptions of the same flows
#
# To look inside a network, we compare a layer's outputs before and after a shift. *Centered kernel
# alignment* (CKA; Kornblith et al., 2019) takes two centered matrices $A$ and $B$ that describe the
# *same rows*, and compares how alike each finds every two rows. It is 1 if they give those rows the
# same geometry, and near 0 if they are unrelated:
#
# $$\mathrm{CKA}(A, B) = \frac{\langle AA^\top, BB^\top\rangle}
# {\lVert AA^\top\rVert\,\lVert BB^\top\rVert}$$


# %% tags=["method"]
def linear_cka(a, b):
    a = a - a.mean(axis=0, dtype=np.float64)
    b = b - b.mean(axis=0, dtype=np.float64)
    likeness_a = a @ a.T
    likeness_b = b @ b.T
    scale = np.linalg.norm(likeness_a) * np.linalg.norm(likeness_b)
    return np.sum(likeness_a * likeness_b) / scale if scale else np.nan


# %%
square = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
turned = 3 * square @ [[0, 1], [-1, 0]]
print("turned and enlarged:", round(linear_cka(square, turned), 2))
print("flattened to a line:", round(linear_cka(square, square[:, :1]), 2))

# %% [markdown]
# In the toy, a cloud of a hundred flows stays as it is, but for one flow that moves away. See how
# far it must go before it alone decides the measure.

# %%
cloud = np.random.default_rng(0).normal(size=(100, 2))
toy = []
for distance in range(0, 65, 5):
    moved = cloud.copy()
    moved[0] += distance
    toy.append({"distance": distance, "CKA": linear_cka(cloud, moved)})

# %% tags=["hide-input"]
far = present.slider("far", "one flow moves by", low=0, high=60, step=5, value=10)
base = alt.Chart(pd.DataFrame(toy).round(3), width=420, height=180)
base = base.encode(alt.X("distance"), alt.Y("CKA").scale(domain=[0, 1]))
dot = base.mark_circle(size=120, color="#d55e00")
dot = dot.transform_filter(alt.datum.distance == far)
line = base.mark_line(color="#0072b2")
present.chart(
    (line + dot).add_params(far), "CKA of a cloud with itself, as one flow moves away."
)

# %% [markdown]
# ## Layer by layer
#
# CKA needs each flow twice. Our [simulator](../docs/methods.md) can replay the same conversations
# on another network (*environment*) or with other attack *tools*. The two years have no such pairs,
# so there we *match* target flows with the nearest calibration flow of their own family. That uses
# labels, and favours the inputs, on which the matches are chosen. So compare lines within that
# panel, not across panels.

# %%
simulated = run.simulator().split("forward", seed=0)


def replay(**shift):
    flows = simulated_flows(settings.simulation.flows, seed=2, **shift)
    known = np.flatnonzero(flows.family.isin(simulated.families))
    rows = first_of_each(flows.family.to_numpy(), 60, order=known)
    return flows.features.to_numpy(np.float32)[rows]


split = pair.split("forward", seed=0)
truth = pair.truth("forward")
rows = sample_families(truth, 60, seed=0)
later = split.target_x[rows]
matches = nearest_of_own_family(
    later, truth[rows], split.calibration_x, split.calibration_y
)

shifts = {
    "simulated environment": (simulated, replay(), replay(environment=True)),
    "simulated tools": (simulated, replay(), replay(tools=True)),
    "this run's years, matched": (split, matches, later),
}

# %% [markdown]
# For each shift and network, we pass both versions of the flows through and compare every layer. A
# variant of your own is included if it is a network on the raw features, with no step.


# %%
def hidden_layers(module):
    if isinstance(module, Transformer):
        return [block["output"] for block in module.net.backbone.blocks]
    if isinstance(module, TabNet):
        return list(module.net.encoder.feat_transformers)
    return [layer for layer in module.modules() if isinstance(layer, torch.nn.ReLU)]


def layer_outputs(network, x):
    """The inputs, the outputs of the first two hidden layers, and the logits."""
    module = deepcopy(network.module).eval()
    seen = {layer: [] for layer in hidden_layers(module)}
    for layer in seen:
        layer.register_forward_hook(lambda layer, _, output: seen[layer].append(output))
    inputs = network.inputs(x)
    with torch.no_grad():
        logits = module(inputs)
    hidden = [torch.cat(outputs).flatten(1) for outputs in seen.values()]
    named_layers = dict(zip(["first", "second"], hidden, strict=False))
    return {"inputs": inputs, **named_layers, "logits": logits}


# %%
rows = []
for shift, (trained_on, before, after) in shifts.items():
    for variant in variants:
        if variant.steps or variant.view != RAW:
            continue
        network = fitted_model(trained_on, variant, settings.training)
        if hasattr(network, "module"):  # Trees have no layers.
            old = layer_outputs(network, before)
            new = layer_outputs(network, after)
            for layer in old:
                cka = linear_cka(old[layer].numpy(), new[layer].numpy())
                rows.append([shift, variant.name, layer, cka])
run.save("cka", pd.DataFrame(rows, columns=["shift", "variant", "layer", "cka"]))

# %% [markdown]
# A network that ignored a shift would reach 1 at the logits, and one whose line falls magnifies the
# shift. A rise that ends far below 1 does not mean that the answers are right. These are the
# forward models of the first seed.

# %% tags=["hide-input"]
for origin, alignment in present.results(run, "cka"):
    years = f"{origin.direction_labels['forward']}, matched"
    alignment = alignment.replace({"this run's years, matched": years})
    alignment = present.with_names(alignment)
    figure, axes = plt.subplots(1, 3, figsize=(9, 3.6), sharey=True)
    by_shift = alignment.groupby("shift", sort=False)
    for axis, (shift, rows) in zip(axes, by_shift, strict=True):
        sns.lineplot(rows, x="layer", y="cka", hue="variant", marker="o", ax=axis)
        axis.set(ylabel="CKA, before and after", xlim=(-0.4, 3.4), ylim=(0, 1.05))
        axis.set_title(shift, size=10)
    present.legend_below(figure)
    origin.show(figure, "CKA at each layer of three networks, under three shifts.")
    cka = alignment[alignment["shift"] == years].groupby("layer")["cka"]
    origin.say(
        f"between the years, CKA is {cka.mean()['inputs']:.2f} at the inputs, and "
        f"{cka.min()['logits']:.2f} to {cka.max()['logits']:.2f} at the logits."
    )

# %% [markdown]
# ## What we learned
#
# A richer network is trained on the same source, and nothing there tells it which features will
# move. CKA shows at which layer a shift changes the geometry of the flows. It needs the same flows
# twice, and it sees shape, not answers, so read it beside a score.
#
# ## Exercises
#
# **1.** Can CKA be high while every answer changes? Compare these logits with their opposites.

# %% tags=["exercise"]
four_logits = np.array([[2.0, 0], [1, 0], [0, 1], [0, 3]])

answer = None  # use `linear_cka`
present.check(answer, "cf9dcf6d")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = linear_cka(four_logits, -four_logits)
# ```
#
# It is 1, although each flow now gets the other class. CKA sees the shape of a cloud, not the
# answers.
#
# </details>

# %% [markdown]
# **2.** CKA needs the *same* flows in the same order. Compare this cloud with itself in reverse
# order.

# %% tags=["exercise"]
points = np.random.default_rng(0).normal(size=(100, 2))

answer = None  # use `linear_cka`
present.check(answer, "773a15ec")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = linear_cka(points, points[::-1])
# ```
#
# It is near zero, for the very same points. That is why we had to replay or match the flows.
#
# </details>
