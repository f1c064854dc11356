# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 5. Did only the mixture change? Label shift, EM and BBSE
#
# *Audit paper, iteration 3.*
#
# If each family looks the same in both years and only their shares differ (*label shift*), Bayes'
# rule corrects the detector for the new shares, or *prior*, and these can be estimated without
# labels. You will learn two such estimators, and how a control tells a broken assumption from a
# broken implementation.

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
import seaborn as sns
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import norm

import nids_lib
from nids_lib import present
from nids_lib.methods.metrics import class_shares, confusion, macro_f1
from nids_lib.studies.claims import claim
from nids_lib.studies.intervals import any_of, over_seeds
from nids_lib.studies.loop import each_split
from nids_lib.studies.trials import trial
from nids_lib.studies.variants import named

# %%
run = nids_lib.start(params, source, target, overrides)
pair, settings = run.pair, run.settings
here = present.this_run(run)
run

# %% [markdown]
# ## Two estimators
#
# *Expectation–maximization* (EM; Saerens et al., 2002) reweights each prediction for a guessed
# prior $\hat\pi$, takes the average as the next guess, and repeats:
#
# $$p_c'(x) \propto p_c(x)\,\frac{\hat\pi_c}{\pi^S_c}, \qquad
# \hat\pi_c \leftarrow \operatorname{mean}_x p_c'(x)$$
#
# Here $p_c(x)$ is the model's probability that flow $x$ is of family $c$, and $\pi^S$ is the
# source's prior. In the code, `proba` has a row per flow and a column per family.


# %% tags=["method"]
def reweight(proba, prior, source_prior):
    weighted = proba * (prior / source_prior)
    weighted += 1e-300  # A flow may lose all its families.
    return weighted / weighted.sum(axis=1, keepdims=True)


def em_prior(proba, source_prior, steps=1_000):
    prior = source_prior
    for _ in range(steps):
        previous = prior
        prior = reweight(proba, prior, source_prior).mean(axis=0)
        if np.abs(prior - previous).max() < 1e-7:
            break
    return prior


# %% [markdown]
# *Black-box shift estimation* (BBSE; Lipton et al., 2018) uses only the predicted family. Let
# $C_{ck}$ be the share of calibration flows that are of family $c$ and are called $k$, and $q_k$
# the share of target flows called $k$. It asks which weights $w$ on the families explain those
# calls:
#
# $$\sum_c w_c\, C_{ck} = q_k, \qquad \hat\pi_c \propto w_c\, \pi^S_c$$


# %% tags=["method"]
def bbse_prior(calibration_proba, calibration_y, target_proba):
    classes = target_proba.shape[1]
    counts = confusion(calibration_y, calibration_proba.argmax(axis=1), classes)
    joint = counts / counts.sum()
    called = class_shares(target_proba.argmax(axis=1), classes)
    # Least squares around "no shift" still answers when the matrix is singular.
    surplus = called - joint.sum(axis=0)
    weights = 1 + np.linalg.lstsq(joint.T, surplus)[0]
    prior = np.maximum(weights, 0) * joint.sum(axis=1)
    return prior / prior.sum()


# %% [markdown]
# A model trained on equal shares is right 80% of the time in each of two classes. On ten target
# flows, it answers "attack" seven times. Counting gives 0.7, but a fifth of each class is
# miscalled, so the share $q$ that explains it solves $0.8q + 0.2(1 - q) = 0.7$, which is $5/6$.

# %%
says_benign = [0.8, 0.2]
says_attack = [0.2, 0.8]
known_flows = np.array([says_benign] * 4 + [says_attack] * 5 + [says_benign])
ten_flows = np.array([says_benign] * 3 + [says_attack] * 7)
equal = np.array([0.5, 0.5])

print("EM:  ", em_prior(ten_flows, source_prior=equal).round(3))
print("BBSE:", bbse_prior(known_flows, np.repeat([0, 1], 5), ten_flows).round(3))

# %% [markdown]
# Both rest on one assumption: an attack still *looks* as it did. In the toy, benign flows sit at 0
# and attacks at 4 on one feature. Each dot is one mixture, and on the dashed line EM has it right.
# Slide the attacks toward the benign flows, and watch it count them as benign.

# %%
noise = norm.ppf(np.arange(0.5, 200) / 200)
mixtures = []
for centre in np.arange(0, 4.5, 0.5):
    for tenths in range(1, 10):
        benign = np.tile(noise, 10 - tenths)
        attacks = np.tile(noise + centre, tenths)
        x = np.concatenate([benign, attacks])
        proba = softmax(norm.logpdf(x[:, None], loc=[0, 4]), axis=1)
        mixtures.append([centre, tenths / 10, em_prior(proba, equal)[1]])
toy = pd.DataFrame(mixtures, columns=["centre", "truth", "EM"])

# %% tags=["hide-input"]
position = present.slider(
    "position", "attacks now sit at", low=0, high=4, step=0.5, value=4
)
base = alt.Chart(toy.round(3), width=420, height=220)
base = base.transform_filter(alt.datum.centre == position)
base = base.encode(alt.X("truth", title="true share of attacks"))
estimate = alt.Y("EM", title="EM's estimate").scale(domain=[0, 1])
diagonal = base.mark_line(color="grey", strokeDash=[4, 4]).encode(y="truth")
points = base.mark_circle(size=70, color="#d55e00", opacity=1).encode(estimate)
present.chart(
    (diagonal + points).add_params(position), "EM's estimate against the true share."
)

# %% [markdown]
# ## One trial
#
# We follow the equation as the paper writes it, with the training set's class shares as $\pi^S$.
# Later chapters call the corrected detectors *HGB + EM* and *MLP + EM*. Here is the estimate from
# one HGB. If only the mixture changed, the last two rows should agree.

# %%
variants = [*named("hgb_source", "mlp_source")]

split = pair.split("forward", seed=0)
proba = trial(split, variants[0], settings).target_proba
shares = {
    "source": split.source_prior,
    "EM's estimate": em_prior(proba, split.source_prior),
    "target's truth": class_shares(pair.truth("forward"), len(pair.families)),
}
here.table(pd.DataFrame(shares, index=pair.families).T)

# %% [markdown]
# ## A control on which they must succeed
#
# A bad estimate could be our fault. Both learners were trained with class weights, so the prior
# built into their probabilities is closer to uniform than to $\pi^S$. We therefore add EM on
# *calibrated* probabilities. One shared slope, and a bias per family, are fitted to the calibration
# rows, so the prior of the result is known to be that of those rows.


# %%
def calibrated(proba, calibration_proba, calibration_y):
    classes = proba.shape[1]
    truth = np.eye(classes)[calibration_y]
    logs = np.log(np.maximum(calibration_proba, 1e-15))

    def loss_and_gradient(theta):
        log_p = log_softmax(theta[0] * logs + theta[1:], axis=1)
        residual = np.exp(log_p) - truth
        gradient = np.append(np.sum(residual * logs), residual.sum(axis=0))
        return -np.sum(truth * log_p) / len(truth), gradient / len(truth)

    start = np.append(1.0, np.zeros(classes))
    bounds = [(0.05, 20)] + [(-20, 20)] * classes
    theta = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    return softmax(theta[0] * np.log(np.maximum(proba, 1e-15)) + theta[1:], axis=1)


# %%
def corrections(known, proba, train_prior):
    """For each estimator: the probabilities that it corrects, its estimate, and their old prior."""
    known_proba, known_y = known
    known_prior = class_shares(known_y, proba.shape[1])
    better = calibrated(proba, known_proba, known_y)
    return {
        "EM": (proba, em_prior(proba, train_prior), train_prior),
        "EM, calibrated": (better, em_prior(better, known_prior), known_prior),
        "BBSE": (better, bbse_prior(known_proba, known_y, proba), known_prior),
    }


# %% [markdown]
# And we add a control with label shift only. Half of the calibration rows calibrate. The other half
# are redrawn, so that the rarest family becomes the commonest.


# %%
def pure_label_shift(proba, y, seed):
    """Two pairs of probabilities and class codes: one to calibrate on, and a target."""
    random = np.random.default_rng(seed)
    by_class = np.lexsort((random.random(len(y)), y))
    kept = by_class[::2]
    spare = by_class[1::2]
    shares = class_shares(y[spare], proba.shape[1])
    rarest_first = shares.argsort(kind="stable")
    inverted = np.empty_like(shares)
    inverted[rarest_first] = shares[rarest_first[::-1]]
    weights = inverted[y[spare]] / shares[y[spare]]
    drawn = random.choice(spare, 5_000, p=weights / weights.sum())
    return (proba[kept], y[kept]), (proba[drawn], y[drawn])


# %%
def estimate_priors(split, truth, variant):
    outputs = trial(split, variant, settings)
    classes = len(split.families)
    calibration = outputs.calibration_proba, split.calibration_y
    scenarios = {
        "other year": (calibration, (outputs.target_proba, truth)),
        "label shift only": pure_label_shift(*calibration, split.seed),
    }
    tables = []
    for scenario, (known, (proba, y)) in scenarios.items():
        by_estimator = corrections(known, proba, split.source_prior)
        for estimator, correction in by_estimator.items():
            _, estimate, _ = correction
            corrected = reweight(*correction)
            columns = {
                "scenario": scenario,
                "estimator": estimator,
                "family": split.families,
                "estimate": estimate,
                "truth": class_shares(y, classes),
                "source": split.source_prior,
                "macro_f1_before": macro_f1(y, proba.argmax(axis=1), classes),
                "macro_f1_after": macro_f1(y, corrected.argmax(axis=1), classes),
                "flows": len(y),
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


# %%
priors = each_split(estimate_priors, pair, settings, variants)
priors["variant"] = priors["variant"].str.removesuffix("_source")
run.save("priors", priors.rename(columns={"variant": "learner"}))

# %% [markdown]
# Each mark is one family's share as estimated in one trial, and on the line it is correct.

# %% tags=["hide-input"]
for origin, priors in present.results(run, "priors"):
    colours = present.family_colours(priors["family"].unique())
    marks = {"hue": "family", "style": "estimator", "palette": colours, "alpha": 0.7}
    figure, axes = plt.subplots(1, 2, figsize=(8.5, 5), sharex=True, sharey=True)
    for axis, (scenario, rows) in zip(axes, priors.groupby("scenario"), strict=True):
        axis.axline((0, 0), slope=1, color="black", linewidth=0.8)
        sns.scatterplot(rows, x="truth", y="estimate", ax=axis, **marks)
        axis.set(
            title=scenario, xlabel="true share of the family", ylabel="estimated share"
        )
    present.legend_below(figure, columns=3)
    origin.show(
        figure,
        "Estimated against true shares, under label shift only and across years.",
    )

# %% [markdown]
# One number sums up an estimate: its *total variation* from the truth, the share of the mixture
# that it gives to the wrong families. Beside it stands what the correction does to macro-F1. The
# table gives the mean ± standard deviation over seeds.


# %%
def per_trial(priors):
    priors["error"] = (priors["estimate"] - priors["truth"]).abs() / 2
    priors["gain"] = priors["macro_f1_after"] - priors["macro_f1_before"]
    trials = priors.groupby(["scenario", "estimator", "direction", "learner", "seed"])
    return trials.agg({"error": "sum", "gain": "first"}).reset_index()


cases = ["scenario", "estimator", "learner", "direction"]
for origin, priors in present.results(run, "priors"):
    summary = present.spread(per_trial(priors), cases, ["error", "gain"])
    summary.columns = ["total variation", "change in macro-F1"]
    origin.table(summary.unstack("direction"))

# %% tags=["remove-input"]
for origin, priors in present.results(run, "priors"):
    error = per_trial(priors).groupby(cases)["error"].mean()
    control = error["label shift only"].max()
    across = error["other year"].min()
    reading = (
        "That contrast is too weak to show that the families themselves have changed."
    )
    if control < 0.1 and across > 2 * control:
        reading = "The estimators work where their assumption holds, so the families have changed."
    origin.say(
        f"for every estimator, learner and direction, the mean total variation is "
        f"at most {control:.2f} on the control, and at least {across:.2f} across years. "
        f"{reading}"
    )

# %% [markdown]
# The paper offers the estimate as a free test of the assumption. It is free only in a benchmark: to
# see whether the estimate is wrong, we had to read the target's labels.
#
# ## Beside the paper


# %%
@claim(
    "EM misestimates the prior",
    published="benign 0.750–0.794 against a true 0.285; costs up to 0.15 of macro-F1",
    rule="forward, averaged over the two learners, the benign share is off by over 0.2",
)
def em_misestimates(priors):
    rows = priors.query("estimator == 'EM' and scenario == 'other year'")
    rows = rows.query("family == 'benign' and direction == 'forward'")
    rows = rows.query("learner in ['hgb', 'mlp']")
    by_seed = (rows["estimate"] - rows["truth"]).groupby(rows["seed"]).mean()
    error = over_seeds(by_seed, rows["flows"])
    return f"off by {error}", any_of(error.above(0.2), error.below(-0.2))


present.verdicts(run, "claims_05", [em_misestimates])

# %% [markdown]
# ## What we learned
#
# EM and BBSE can find a new mixture without labels, as long as each family still looks as it did.
# An attack that has come to look benign is counted as benign, and the correction then deepens the
# error. A control with label shift alone separates the two cases: a method that passes it, and
# fails across years, has met more than label shift.
#
# ## Exercises
#
# **1.** Would a perfect estimate save a detector? One that was trained on equal shares gives a new
# attack a probability of 0.01. You learn that 70% of the target is attacks. What is the corrected
# probability?

# %% tags=["exercise"]
missed_attack = np.array([[0.99, 0.01]])
halves = np.array([0.5, 0.5])

answer = None  # use `reweight`
present.check(answer, "a7e46abf")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = reweight(missed_attack, np.array([0.3, 0.7]), halves)[0, 1]
# ```
#
# It is 0.02. A prior moves close calls. It cannot bring back an attack that now looks benign.
#
# </details>

# %% [markdown]
# **2.** What happens if you correct twice? Correct these flows for EM's prior, and run EM again as
# though the probabilities were new. What share of attacks does it find?

# %% tags=["exercise"]
ten_calls = np.array([[0.8, 0.2]] * 3 + [[0.2, 0.8]] * 7)
halves = np.array([0.5, 0.5])

answer = None  # a share
present.check(answer, "cf9dcf6d")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# once = em_prior(ten_calls, halves)
# corrected = reweight(ten_calls, once, halves)
# answer = em_prior(corrected, halves)[1]
# ```
#
# It finds 1.00, where the first run found 0.83. The same evidence was counted twice. EM must be
# told the prior that is really built into the probabilities.
#
# </details>
