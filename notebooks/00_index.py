# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The dashboard says "perfect"
#
# An intrusion detector is trained on one year's network traffic and deployed on the next. No labels
# arrive, so dashboards estimate its health from its own outputs. Does it still work, would they
# notice, and what can be done? This report repeats the experiments of
# [two papers](guide.md#the-two-papers) on CIC-IDS2017 and CSE-CIC-IDS2018: the *audit paper*, on
# monitoring and adapting without labels, and the *generalization paper*, on how well learners carry
# over. It tests their claims against controls, and ends with an alarm and a repair.

# %% tags=["parameters", "label-free"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"seeds": 1, "caps.benign": 2000}

# %% tags=["remove-input"]
import nids_lib
from nids_lib.present import REFERENCE_NOTE, reference, say, show
from nids_lib.present.reference import REFERENCE_DIRECTIONS

run = nids_lib.start(params, source, target, overrides)
labelled = run.target.family is not None
run

# %% tags=["remove-input"]
if not labelled:
    say(
        "**The target has no labels.** Every chapter that scores a method against the truth is "
        "therefore absent. [Does your detector still work?](14_your_detector.ipynb) gives the "
        "verdict on your flows, and the rows to label next.",
        exact=True,
    )

# %% [markdown]
# ## The finding
#
# Four detectors sort network conversations, or *flows*, into benign traffic and families of attack.
# Among them are boosted trees (HGB) and a neural network (MLP). The top row of the figure shows
# what each loses in the other year, in *macro-F1*: a score from 0 to 1 in which every family counts
# equally. The bottom row sets its true accuracy beside *ATC*, the dashboard's estimate from the
# detector's own confidence.

# %% tags=["remove-input"]
from nids_lib.studies import alarms, attribution, label_budget
from nids_lib.studies.scores import score_variants
from nids_lib.studies.variants import VARIANTS, named

# Simulated or unlabelled flows cannot carry a finding, so the stored real-flow tables do.
if labelled and not run.simulated:
    studied = run.pair, run.settings, run.settings.alarm.main
    detectors = named("hgb_source", "mlp_source")
    tables = {
        "variants": score_variants(run.pair, VARIANTS, run.settings),
        "attribution": attribution.attribution(run.pair, detectors, run.settings)[0],
        "alarms": alarms.alarm_rates(*studied),
        "label_budget": label_budget.learning_curves(*studied, label_budget.POLICIES),
        "accuracy_estimates": label_budget.accuracy_estimates(*studied),
    }
    tables = {name: frame.assign(data="given") for name, frame in tables.items()}
    directions, origin = run.direction_labels, "*Measured in this run.*"
else:
    names = ["variants", "attribution", "alarms", "label_budget", "accuracy_estimates"]
    tables = {name: reference(name) for name in names}
    directions, origin = REFERENCE_DIRECTIONS, f"*Not from this run: {REFERENCE_NOTE}.*"

# %% tags=["remove-input"]
from nids_lib.present.headline import headline_figure, headline_sentences

say(origin)
show(
    headline_figure(tables["variants"], directions),
    "Four detectors in both directions. Above, macro-F1 in their own year and in the other. "
    "Below, the accuracy that the dashboard claims and the true accuracy.",
)
say(f"Each dot is one random seed. {headline_sentences(tables['variants'], directions)}")

# %% tags=["remove-input"]
from nids_lib.present.cause import findings

say(findings(tables["attribution"], tables["variants"], directions))

# %% [markdown]
# The chapters tell this in five parts: the collapse, the failed repairs, the false comfort, the
# cause, and what works. The [guide](guide.md) gives a 90-minute path through them, a glossary and
# the bibliography.
#
# ## Scorecard
#
# Each claim is judged by the rule under it; the chapters explain the terms. Figures a / b are for
# the *forward* direction, which trains on the first year, and the *reverse*, which trains on the
# second. The audit paper's tables and model settings were not available to us, so its sixteen
# detectors, or *variants*, are [reconstructed](methods.md) from its prose: "not reproduced" speaks
# of this reconstruction.

# %% tags=["remove-input"]
from nids_lib.present.scorecard import scorecard
from nids_lib.studies.claims import claims_table
from nids_lib.studies.generalization_claims import generalization_claims
from nids_lib.studies.scorecard import audit_paper_claims

columns = {}
if (stored := reference("claims")) is not None:
    columns["Real flows"] = stored
    say(f"The column “Real flows” is stored with the project: {REFERENCE_NOTE}.", exact=True)
if labelled:
    claims = claims_table([*audit_paper_claims(run), *generalization_claims(run)])
    run.save("claims", claims)
    columns["This run (simulated)" if run.simulated else "This run"] = claims

# %% [markdown]
# ### The audit paper: *The dashboard says "perfect"*

# %% tags=["remove-input"]
scorecard({title: rows[rows["paper"] == "audit"] for title, rows in columns.items()})

# %% [markdown]
# ### The generalization paper: *Data-damaged models*

# %% tags=["remove-input"]
scorecard({title: rows[rows["paper"] == "generalization"] for title, rows in columns.items()})

# %% [markdown]
# ## What a practitioner should do
#
# Our [alarm](12_alarms.ipynb) judges a *window* of new flows at a time. Our
# [queue](13_few_labels.ipynb) lists the flows that an analyst should label first.

# %% tags=["remove-input"]
from nids_lib.present.advice import advice

say(origin)
say(advice(tables["alarms"], tables["label_budget"], tables["accuracy_estimates"]))

# %% [markdown]
# To do this with your own model and flows, start at
# [Does your detector still work?](14_your_detector.ipynb)
