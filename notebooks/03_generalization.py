# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 3. Would another learner have survived? The generalization grid
#
# *The generalization paper (D'hooge et al., 2023).*
#
# Perhaps the last chapter merely picked the wrong models, or asked too much by naming families.
# Here twelve learners answer only "attack or benign?", on data that we damage on purpose: fewer
# rows, and without the best features. You will learn why F1 needs a stated prevalence, how to check
# whether the winner of a large search could have been picked in advance, and how a scaler can
# change a tree.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"grid.volumes": [1, 6, 50], "grid.ranking": "source"}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
import warnings
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn import config_context, ensemble
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import nids_lib
from nids_lib import present
from nids_lib.cache import cached
from nids_lib.data.times import timestamps
from nids_lib.errors import InputError, Unavailable
from nids_lib.methods.monitors import atc
from nids_lib.parallel import run_all
from nids_lib.present import listing
from nids_lib.studies.claims import claim
from nids_lib.studies.intervals import all_of, over_seeds

# %%
run = nids_lib.start(params, source, target, overrides).under_side_caps()
settings = run.settings
grid = settings.grid
here = present.this_run(run)
counted = present.this_run(run, exact=True)
run

# %% [markdown]
# ## F1 depends on how common attacks are
#
# A detector has a recall $r$ on attacks and a false alarm rate $f$ on benign flows. *Balanced
# accuracy*, $(r + 1 - f)/2$, needs nothing else. *Precision*, the share of alarms that are right,
# and F1 also need the *prevalence* $\pi$, the share of flows that are attacks:
#
# $$\text{precision} = \frac{\pi r}{\pi r + (1-\pi) f} \qquad
# \text{F1} = \frac{2 \pi r}{\pi r + (1-\pi) f + \pi}$$


# %% tags=["method"]
def precision_and_f1(recall, false_alarm_rate, prevalence):
    caught = prevalence * recall
    alarms = caught + (1 - prevalence) * false_alarm_rate
    precision = caught / np.maximum(alarms, 1e-300)  # With no alarm at all, it is 0.
    f1 = 2 * caught / (alarms + prevalence)
    return precision, f1


# %% [markdown]
# A *margin* is a model's score for a flow, and above zero it raises an alarm. `roc_auc` is the
# chance that an attack has a higher margin than a benign flow, a tie counting half.

# %%
METRICS = ["balanced_accuracy", "precision", "recall", "f1", "roc_auc", "accuracy"]


def binary_scores(is_attack, margins):
    attacks = np.sort(margins[is_attack])
    benign = np.sort(margins[~is_attack])
    recall = np.mean(attacks > 0)
    false_alarm_rate = np.mean(benign > 0)
    precision, f1 = precision_and_f1(recall, false_alarm_rate, is_attack.mean())
    below = np.searchsorted(benign, attacks, "left")
    not_above = np.searchsorted(benign, attacks, "right")
    return {
        "balanced_accuracy": (recall + 1 - false_alarm_rate) / 2,
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "roc_auc": np.mean(below + not_above) / (2 * len(benign)),
        "accuracy": np.mean((margins > 0) == is_attack),
    }


# %% [markdown]
# Take ten flows, eight of them attacks, and a detector that always answers "attack".

# %%
ten_flows = np.array([True] * 8 + [False] * 2)
eager = binary_scores(ten_flows, margins=np.ones(10))

print("balanced accuracy:", eager["balanced_accuracy"])
print("F1 on these ten:  ", round(eager["f1"], 3))
_, f1 = precision_and_f1(recall=1, false_alarm_rate=1, prevalence=0.05)
print("F1 at 5% attacks: ", round(f1, 3))

# %% [markdown]
# The same formulas move any score to another prevalence. In this toy, find the share of attacks
# above which that useless detector beats one that catches 70% of them with 5% false alarms.

# %% tags=["hide-input"]
toy = pd.DataFrame({"attacks": np.arange(5, 100, 5)})
toy["always attack"] = precision_and_f1(1, 1, toy["attacks"] / 100)[1]
_, useful = precision_and_f1(0.7, 0.05, toy["attacks"] / 100)
toy["70% recall, 5% false alarms"] = useful
share = present.slider("attacks", "attacks (%)", low=5, high=95, step=5, value=30)
bars = alt.Chart(toy.round(3).melt("attacks"), width=380).mark_bar(color="#0072b2")
bars = bars.encode(alt.X("value", title="F1").scale(domain=[0, 1]))
bars = bars.encode(alt.Y("variable", title=None))
present.chart(
    bars.add_params(share).transform_filter(alt.datum.attacks == share),
    "F1 of a useless and of a useful detector, for a chosen share of attacks.",
)

# %% [markdown]
# ## Five choices
#
# The paper tries every combination of five choices: task, volume, damage, scaling and learner. We
# call one combination a *setup*, and all of them the *grid*.
#
# ### The task
#
# A *task* is benign traffic against all attacks (`global`) or against one class of them. A model
# for one class is tested on each matching *subset* of the other year: the attacks of that class, or
# of some of its tools, together with all benign flows. The paper's subsets are days of capture (its
# Table 1); we rebuild them from the labels.

# %%
CLASSES = {
    "ftp_bruteforce": "bruteforce",
    "ssh_bruteforce": "bruteforce",
    "heartbleed": "dos",
    "global": "global (family)",
}
TOOLS = {
    "dos": {
        "GoldenEye, Slowloris": "goldeneye|slowloris",
        "Hulk, SlowHTTPTest": "hulk|slowhttp",
    },
    "ddos": {
        "LOIC-HTTP": "loic.?http",
        "HOIC, LOIC-UDP": "hoic|loic.?udp",
    },
}


def subsets_by_tool(task, tools, labels, is_attack):
    """For each subset, a mask of its flows."""
    names = np.full(len(labels), task, dtype=object)
    for tool, pattern in tools.items():
        matches = labels.str.contains(pattern, case=False).to_numpy()
        names[matches] = f"{task}: {tool}"
    return {
        name: (names == name) | ~is_attack for name in sorted(set(names[is_attack]))
    }


# %% [markdown]
# Attack flows repeat, so we keep each distinct row once and predict it once. The timestamp tells
# when the attacks were staged and nothing about them. It is a feature only if `grid.timestamp` is
# set.


# %%
@dataclass
class Rows:
    distinct: np.ndarray
    index: np.ndarray  # Flow i is distinct[index[i]].
    is_attack: np.ndarray


@dataclass
class Task:
    columns: list[str]
    source: Rows
    target: Rows
    subsets: dict[str, np.ndarray]
    in_year: np.ndarray  # Which flows of the other year are in `target`.
    weights: np.ndarray  # How many flows of the corpus each of those stands for.


def rows_of(table, is_attack):
    hashes = pd.util.hash_pandas_object(table, index=False)
    _, first, index = np.unique(hashes, return_index=True, return_inverse=True)
    return Rows(table.to_numpy()[first], index, is_attack.to_numpy())


# %%
def seconds(flows):
    times = pd.Series(timestamps(flows.details["timestamp"].astype("str")))
    if times.isna().any():
        lacking = f"{times.isna().sum():,} of {len(flows):,} have none that can be read"
        raise InputError(
            f"grid.timestamp needs a timestamp on every row, but {lacking}."
        )
    return (times - pd.Timestamp(0)).dt.total_seconds().to_numpy()


def inputs_of(flows, features, timestamp):
    # Most learners refuse missing values, and trees refuse what float32 cannot hold.
    table = flows.features[list(features)].fillna(0).clip(-1e30, 1e30)
    return table.assign(timestamp=seconds(flows)) if timestamp else table


# %% [markdown]
# The caps make a rare attack as common as a flood. So we weight each flow by how many flows of its
# family the corpus holds, for each one that we kept. For families that the two CIC corpora lack, we
# count the flows in your files.

# %%
ATTACKS_2017 = {
    "botnet": 1_966, "ftp_bruteforce": 7_938, "ssh_bruteforce": 5_897,
    "ddos": 128_027, "dos": 252_661, "web": 2_180,
    "portscan": 158_930, "infiltration": 36, "heartbleed": 11,
}  # fmt: skip
ATTACKS_2018 = {
    "botnet": 286_191, "ftp_bruteforce": 193_360, "ssh_bruteforce": 187_589,
    "ddos": 1_263_933, "dos": 654_300, "web": 928, "infiltration": 161_934,
}  # fmt: skip


def corpus_weights(flows, attacks):
    kept = flows.family.value_counts()
    counts = flows.family_counts
    if set(kept.index) <= {"benign", *attacks}:
        counts = pd.Series(attacks)
    return flows.family.map(counts / kept).fillna(1).to_numpy(float)


# %%
def make_tasks(first, second, features, timestamp=False, forward=True):
    """The global task, then one for each attack class of the `first` year, which trains."""
    x = inputs_of(first, features, timestamp)
    other_x = inputs_of(second, features, timestamp)
    classes = first.family.replace(CLASSES)
    other_classes = second.family.replace(CLASSES)
    weights = corpus_weights(second, ATTACKS_2018 if forward else ATTACKS_2017)
    tasks = {}
    for name in ["global", *sorted(set(classes) - {"benign"})]:
        own = classes.isin([name, "benign"]) | (name == "global")
        other = other_classes.isin([name, "benign"]) | (name == "global")
        is_benign = other_classes[other] == "benign"
        if is_benign.all() or not is_benign.any():  # A test needs both answers.
            other[:] = False
        known = rows_of(x[own], classes[own] != "benign")
        unseen = rows_of(other_x[other], other_classes[other] != "benign")
        labels = second.details["label"][other].astype("str")
        # The paper's Table 1 divides only the second year by tool.
        tools = TOOLS.get(name, {}) if forward else {}
        subsets = subsets_by_tool(name, tools, labels, unseen.is_attack)
        in_year = other.to_numpy()
        tasks[name] = Task(
            list(x.columns), known, unseen, subsets, in_year, weights[in_year]
        )
    return tasks


# %% [markdown]
# A simulated run keeps three tasks, to save time. The stored results have them all.

# %%
features = run.pair.features
tasks = {
    "forward": make_tasks(run.source, run.target, features, grid.timestamp),
    "reverse": make_tasks(
        run.target, run.source, features, grid.timestamp, forward=False
    ),
}
if run.simulated:
    for direction, own in tasks.items():
        tasks[direction] = {name: own[name] for name in ["global", "dos", "web"]}
subsets = {
    name: "; ".join(task.subsets) or "none" for name, task in tasks["forward"].items()
}
counted.table(pd.Series(subsets, name="subsets of the other year"))

# %% [markdown]
# ### The volume
#
# The *volume* is the percentage of each class that a model may see: a third of it trains, and two
# thirds validate. The rest of the year is the test *within* the year, and the other year is the
# test *across*. A larger volume only adds training rows.


# %% tags=["method"]
def split_rows(is_attack, volume, seed):
    """The row numbers for training, for validation and for the test."""
    order = np.random.default_rng(seed).permutation(len(is_attack))
    train, validation, test = [], [], []
    for answer in [False, True]:
        rows = order[is_attack[order] == answer]
        drawn = len(rows) * volume / 100
        train.append(rows[: round(drawn / 3)])
        validation.append(rows[round(drawn / 3) : round(drawn)])
        test.append(rows[round(drawn) :])
    return np.concatenate(train), np.concatenate(validation), np.concatenate(test)


# %% [markdown]
# ### The damage
#
# *Damage* removes the features that the paper's trees split on most often (its Table 2). The first
# on its list is the timestamp, so without it a damage of 5 removes four features, and one of 20
# removes 19. With `grid.ranking` set to `source`, we count a forest's splits on the source instead.

# %%
PAPER_RANKING = [
    "timestamp", "init_fwd_win_byts", "dst_port", "flow_iat_min",
    "fwd_pkts_s", "fwd_pkt_len_std", "fwd_seg_size_avg", "flow_duration",
    "fwd_iat_min", "ece_flag_cnt", "fwd_iat_mean", "init_bwd_win_byts",
    "bwd_pkts_s", "idle_max", "fwd_iat_std", "fin_flag_cnt",
    "fwd_header_len", "syn_flag_cnt", "fwd_pkt_len_max", "flow_pkts_s",
]  # fmt: skip


@cached
def source_ranking(source, columns):
    rows = np.random.default_rng(0).permutation(len(source.index))[:20_000]
    forest = ensemble.RandomForestClassifier(25, random_state=0)
    forest.fit(source.distinct[source.index[rows]], source.is_attack[rows])
    splits = np.concatenate([tree.tree_.feature for tree in forest])
    counts = np.bincount(splits[splits >= 0], minlength=len(columns))
    return [columns[i] for i in np.argsort(-counts, kind="stable")]


def best_features(task, damage, ranking):
    """The features that this much damage takes away. One always stays."""
    if ranking == "source":
        return source_ranking(task.source, task.columns)[:-1][:damage]
    return [name for name in PAPER_RANKING[:damage] if name in task.columns]


# %%
knows_the_papers = len(set(PAPER_RANKING) & set(features)) >= 15
ranking = grid.ranking if knows_the_papers else "source"
if not knows_the_papers:
    counted.say(
        "these flows lack many of the paper's best features, so we rank the source's."
    )

# %% [markdown]
# ### The scaling
#
# The *scaling* leaves each feature alone (`none`), gives it mean 0 and standard deviation 1
# (`standard`), or maps it onto 0 to 1 (`minmax`). The scaler is fitted on the training rows. For a
# later section, a name that ends in "per year" gives each year a scaler of its own.

# %%
SCALERS = {
    "none": FunctionTransformer,
    "standard": StandardScaler,
    "minmax": MinMaxScaler,
}


def prepared(task, train, scaling, removed):
    """The distinct rows of both years after damage and scaling, the source's first."""
    kept = [i for i, name in enumerate(task.columns) if name not in removed]
    source = task.source.distinct.take(kept, axis=1)
    target = task.target.distinct.take(kept, axis=1)
    scaler = SCALERS[scaling.removesuffix(" per year")]()
    if not scaling.endswith(" per year"):
        scaler.fit(source[task.source.index[train]])
        return scaler.transform(np.vstack([source, target]))
    source = scaler.fit(source[task.source.index]).transform(source)
    if len(target):
        target = scaler.fit(target[task.target.index]).transform(target)
    return np.vstack([source, target])


# %% [markdown]
# ### The learner
#
# Seven of the twelve are built from decision trees. The paper gives no settings, so most are the
# libraries' own. To try another, add a line here and its name to `learners` below.


# %% tags=["method"]
def make_learner(name, trees, seed):
    sized = {"n_estimators": trees, "random_state": seed}
    choices = {
        "decision_tree": DecisionTreeClassifier(random_state=seed),
        "bagging": ensemble.BaggingClassifier(
            n_estimators=min(trees, 10), random_state=seed
        ),
        "adaboost": ensemble.AdaBoostClassifier(**sized),
        "gradient_boosting": ensemble.GradientBoostingClassifier(
            learning_rate=0.3, **sized
        ),
        "xgboost": XGBClassifier(n_jobs=1, **sized),
        "random_forest": ensemble.RandomForestClassifier(**sized),
        "extra_trees": ensemble.ExtraTreesClassifier(**sized),
        "knn": KNeighborsClassifier(algorithm="brute"),
        "nearest_centroid": NearestCentroid(priors="uniform"),
        "linear_svm": LinearSVC(dual=False, max_iter=200),
        "rbf_svm": SVC(),
        "logistic_regression": LogisticRegression(max_iter=200),
    }
    return choices[name]


# %%
learners = list(grid.learners)

TREE_LEARNERS = [
    "decision_tree", "bagging", "adaboost", "gradient_boosting",
    "xgboost", "random_forest", "extra_trees",
]  # fmt: skip
LINEAR_LEARNERS = ["linear_svm", "logistic_regression"]

# %% [markdown]
# Two learners slow down badly with many rows, so above `grid.exact_rows` we approximate them. And
# three kinds of model get their margins by a shortcut, which gives the same answers as `predict`.


# %%
def fit_learner(name, x, y, trees, seed, exact_rows):
    """A fitted model, and whether it is an approximation."""
    model = make_learner(name, trees, seed)
    too_many = len(x) > exact_rows
    if name == "knn" and too_many:
        by_class = np.argsort(y, kind="stable")
        kept = by_class[np.linspace(0, len(x) - 1, exact_rows).astype(int)]
        return model.fit(x[kept], y[kept]), True
    if name == "rbf_svm" and model.gamma == "scale":
        # As a number, which `margins` needs.
        model.gamma = 1 / (x.shape[1] * x.var()) if x.var() else 1.0
    if name == "rbf_svm" and too_many:
        landmarks = min(500, exact_rows)
        kernel = Nystroem(gamma=model.gamma, n_components=landmarks, random_state=seed)
        linear = make_learner("linear_svm", trees, seed)
        return make_pipeline(kernel, linear).fit(x, y), True
    return model.fit(x, y), False


# %%
def is_plain_forest(model):
    """Whether it averages decision trees that are each given every feature."""
    if isinstance(model, ensemble.BaggingClassifier):
        takes_all = model.max_features == 1.0 and not model.bootstrap_features
        return model.estimator is None and takes_all
    forests = ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier
    return isinstance(model, forests)


def margins(model, x):
    """Each row's score: above zero means attack, and further from zero means surer."""
    blocks = [x[start : start + 1_024] for start in range(0, len(x), 1_024)]
    if isinstance(model, NearestCentroid):
        # Its own decision_function rescales the features, and so disagrees with its predict.
        benign, attack = model.centroids_
        towards_attack = attack - benign
        return x @ towards_attack - towards_attack @ (attack + benign) / 2
    is_rbf = isinstance(model, SVC) and model.kernel == "rbf"
    if is_rbf and isinstance(model.gamma, float):
        # As matrix products, its sum is several times faster.
        support = model.support_vectors_
        kernels = (rbf_kernel(block, support, model.gamma) for block in blocks)
        sums = [kernel @ model.dual_coef_[0] for kernel in kernels]
        return np.concatenate(sums) + model.intercept_[0]
    if is_plain_forest(model):
        # Straight to the trees: each would otherwise check and copy the rows for itself.
        rows = x.astype(np.float32, copy=False)
        votes = sum(each.tree_.value[:, 0, 1][each.tree_.apply(rows)] for each in model)
        return votes / len(model) - 0.5
    if hasattr(model, "steps") and hasattr(model, "decision_function"):
        # In blocks, so that its kernel stays small.
        return np.concatenate([model.decision_function(block) for block in blocks])
    if hasattr(model, "decision_function"):
        return model.decision_function(x)
    return model.predict_proba(x)[:, 1].astype(float) - 0.5


# %% [markdown]
# ## One setup, step by step
#
# The scaler and the learner see the training rows only. This setup, standardized logistic
# regression, is one that the paper singles out.

# %%
task = tasks["forward"]["global"]
train, validation, test = split_rows(task.source.is_attack, volume=30, seed=0)
removed = best_features(task, damage=5, ranking=ranking)

print("removed:", ", ".join(removed))
print(f"{len(train)} rows train, {len(validation)} validate and {len(test)} test")

# %%
distinct = prepared(task, train, "standard", removed)
x = distinct[task.source.index]
y = task.source.is_attack
other_x = distinct[len(task.source.distinct) + task.target.index]
other_y = task.target.is_attack

model = LogisticRegression(max_iter=2_000).fit(x[train], y[train])
other_margins = margins(model, other_x)
scores = {
    "within": binary_scores(y[test], margins(model, x[test])),
    "across": binary_scores(other_y, other_margins),
}
here.table(pd.DataFrame(scores).T)

# %% [markdown]
# ## The grid
#
# The same steps now run for every setup. Each gets a row for the test within its year, and one for
# each subset across. We also note two things that need no target label, for later: the scores on
# the validation rows, and *ATC*, an estimate of accuracy from the model's confidence.


# %%
def as_probabilities(margin):
    # ATC needs only the order of confidences. Unlike a sigmoid, this keeps large margins apart.
    lean = margin / (1 + np.abs(margin)) / 2
    return np.stack([0.5 - lean, 0.5 + lean]).T


def score_margins(task, validation, test, distinct_margins):
    """The scores within the year, and then on each subset."""
    y = task.source.is_attack
    at_home = distinct_margins[task.source.index]
    across = distinct_margins[len(task.source.distinct) + task.target.index]
    validated = binary_scores(y[validation], at_home[validation])
    known = as_probabilities(at_home[validation])
    tests = [(y[test], at_home[test], np.ones(len(test)))]
    for mask in task.subsets.values():
        tests.append((task.target.is_attack[mask], across[mask], task.weights[mask]))
    rows = []
    for truth, margin, weights in tests:
        row = binary_scores(truth, margin)
        row["corpus_recall"] = np.average(margin[truth] > 0, weights=weights[truth])
        row["flows"] = len(truth)
        row["validation_balanced_accuracy"] = validated["balanced_accuracy"]
        row["validation_f1"] = validated["f1"]
        row["atc"] = atc(known, y[validation], as_probabilities(margin))
        row["attack_share"] = truth.mean()
        rows.append(row)
    return rows


# %%
class Choices(NamedTuple):
    """A setup but for its learner. All learners share the rows that these choices give."""

    direction: str
    seed: int
    task: str
    volume: float
    scaling: str
    damage: int


def score_learners(task, choices, removed, learners, trees, exact_rows):
    y = task.source.is_attack
    train, validation, test = split_rows(y, choices.volume, choices.seed)
    testable = np.bincount(y[train], minlength=2).min() >= 3
    tests = [("within", choices.task)] + [("across", name) for name in task.subsets]
    if testable:
        x = prepared(task, train, choices.scaling, removed)
        training = x[task.source.index[train]], y[train].astype(int)
        x_for_trees = x.astype(np.float32)  # Each tree would make this copy for itself.
    rows = []
    for learner in learners:
        scores, approximate = [{}] * len(tests), False
        if testable:
            with warnings.catch_warnings(), config_context(assume_finite=True):
                # Unscaled features stall the linear solvers: the grid measures that too.
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.simplefilter("ignore", RuntimeWarning)
                warnings.filterwarnings("ignore", "self.within_class_std_dev_")
                model, approximate = fit_learner(
                    learner, *training, trees, choices.seed, exact_rows
                )
                asked = x_for_trees if learner in TREE_LEARNERS else x
                scores = score_margins(task, validation, test, margins(model, asked))
        for (scope, subset), row in zip(tests, scores, strict=True):
            about = {"learner": learner, "scope": scope, "subset": subset}
            size = {"removed": len(removed), "train_rows": len(train)}
            flags = {"testable": testable, "approximate": approximate}
            rows.append(choices._asdict() | about | size | row | flags)
    return rows


# %%
COLUMNS = [
    "direction", "seed", "task", "learner", "scaling", "removed", "volume",
    "train_rows", "scope", "subset", *METRICS, "validation_balanced_accuracy",
    "validation_f1", "atc", "attack_share", "damage", "testable", "approximate",
    "corpus_recall", "flows",
]  # fmt: skip


def every(direction="forward", seed=0, **fixed):
    """All the grid's choices for one seed and direction. A keyword replaces an axis."""
    axes = {
        "task": list(tasks[direction]),
        "volume": grid.volumes,
        "scaling": grid.scalings,
        "damage": grid.damage,
    }
    points = product(*(axes | fixed).values())
    return [Choices(direction, seed, *point) for point in points]


def score_grid(all_choices, learners, ranking, other_task=None):
    """A row per setup and test. `run_all` caches the work, and spreads it over the cores."""
    removed = {}
    for direction, damage in {(each.direction, each.damage) for each in all_choices}:
        whole = tasks[direction]["global"]
        removed[direction, damage] = best_features(whole, damage, ranking)
    calls = []
    for each in all_choices:
        task = other_task or tasks[each.direction][each.task]
        lost = removed[each.direction, each.damage]
        calls.append((task, each, lost, learners, grid.trees, grid.exact_rows))
    done = run_all(score_learners, calls, group=same_rows, scheduler=settings.scheduler)
    return pd.DataFrame([row for rows in done for row in rows], columns=COLUMNS)


def same_rows(task, choices, *rest):
    return choices._replace(damage=0)


# %% [markdown]
# Our flows need not have the share of attacks that the paper's files had. So before any comparison
# with the paper we *reweight* precision and F1 to the corpus's mix of attacks, and to the
# prevalence of its matching files, or `grid.prevalence` if that is set. [Where these shares come
# from](../docs/generalization.md#tasks-and-subsets).

# %%
PREVALENCE_2017 = {
    "global": 0.197,
    "bruteforce": 0.031,
    "dos": 0.365,
    "web": 0.0128,
    "infiltration": 0.000125,
    "botnet": 0.0103,
    "ddos": 0.567,
    "portscan": 0.555,
}
PREVALENCE_2018 = {
    "global": 0.295,
    "bruteforce": 0.363,
    "dos": 0.312,
    "web": 0.00044,
    "infiltration": 0.171,
    "botnet": 0.273,
    "ddos": 0.603,
    "dos: GoldenEye, Slowloris": 0.050,
    "dos: Hulk, SlowHTTPTest": 0.574,
    "ddos: LOIC-HTTP": 0.549,
    "ddos: HOIC, LOIC-UDP": 0.656,
}


def reweighted(scores, prevalence=None):
    first = scores["subset"].map(PREVALENCE_2017).fillna(PREVALENCE_2017["global"])
    second = scores["subset"].map(PREVALENCE_2018).fillna(PREVALENCE_2018["global"])
    in_first_year = (scores["direction"] == "forward") == (scores["scope"] == "within")
    share = prevalence or first.where(in_first_year, second)
    false_alarm_rate = 1 + scores["recall"] - 2 * scores["balanced_accuracy"]
    false_alarm_rate = false_alarm_rate.round(12)  # So that none is exactly 0.
    precision, f1 = precision_and_f1(scores["corpus_recall"], false_alarm_rate, share)
    return scores.assign(prevalence=share, corpus_precision=precision, corpus_f1=f1)


# %% [markdown]
# The paper ran one seed and one direction, and so do this chapter's figures. But one draw of a few
# hundred training rows can decide a verdict. So the other seeds repeat the setups that the claims
# need: a small and a middle volume, with the least and the most damage. The reverse direction runs
# one slice. With `grid.repeat_all`, everything is repeated.

# %%
middle = grid.volumes[len(grid.volumes) // 2]
small = max((each for each in grid.volumes if each <= 1), default=grid.volumes[0])
for_claims = {
    "volume": sorted({small, middle}),
    "damage": sorted({grid.damage[0], grid.damage[-1]}),
}
one_slice = {
    "volume": [middle],
    "scaling": ["standard" if "standard" in grid.scalings else grid.scalings[0]],
    "damage": [grid.damage[0]],
}
all_choices = []
for direction, seed in product(tasks, range(settings.seeds)):
    fixed = for_claims if direction == "forward" else one_slice
    if grid.repeat_all or (direction, seed) == ("forward", 0):
        fixed = {}
    all_choices += every(direction, seed, **fixed)

results = score_grid(all_choices, learners, ranking)
run.save("generalization", reweighted(results, grid.prevalence))

FIRST = "direction == 'forward' and seed == 0"
ACROSS = f"{FIRST} and scope == 'across' and testable"

# %% [markdown]
# A percentage of a sample is not the same percentage of the corpus: the paper's smallest volume,
# 0.1%, still trained its global models on some 940 rows. The table counts our training rows. A
# setup needs three attacks and three benign flows among them, or it is not testable.

# %% tags=["hide-input"]
for origin, results in present.results(run, "generalization", exact=True):
    sizes = results.query(FIRST).drop_duplicates(["task", "volume"])
    sizes = sizes.set_index(["task", "volume"])
    rows = sizes["train_rows"].map("{:,}".format)
    rows = rows.where(sizes["testable"], "not testable")
    origin.table(rows.unstack(sort=False).rename(columns="{:g}%".format))
    setups = results.query("scope == 'within'")
    origin.say(
        f"with its repeats, the grid has {len(setups):,} setups. {setups['testable'].sum():,} "
        f"are testable, and {setups['approximate'].sum():,} approximate their learner."
    )

# %% [markdown]
# Read any F1 against the last two columns of the next table. They are what a detector earns by
# always answering "attack".

# %%
for origin, results in present.results(run, "generalization", exact=True):
    shares = results.query(ACROSS).groupby("subset", sort=False)
    shares = shares[["attack_share", "prevalence"]].first()
    shares.columns = ["as sampled", "reweighted"]
    _, f1 = precision_and_f1(1, 1, shares)
    both = {"share of attacks": shares, "F1 of “always attack”": f1}
    origin.table(pd.concat(both, axis=1), digits=4)

# %% [markdown]
# ## Explore it
#
# Choose a setup and compare its curve within the year with its curves across. A learner that
# generalizes keeps them together. A balanced accuracy of 0.5 is chance, and the metrics named
# `corpus_` are the reweighted ones. Try a tree and a linear learner on the same task, then change
# the scaling under each.


# %% tags=["hide-input"]
def explorer(rows):
    metrics = [*METRICS, "corpus_precision", "corpus_f1"]
    controls = ["task", "learner", "scaling", "removed"]
    test = ("across: " + rows["subset"]).where(rows["scope"] == "across", "within")
    rows = rows.assign(test=test)[[*controls, "test", "volume", "train_rows", *metrics]]
    numbers = dict.fromkeys(["removed", "volume", "train_rows", *metrics], "number")
    # A third the size of JSON records.
    as_text = rows.to_csv(index=False, float_format="%.3g")
    data = alt.InlineData(as_text, alt.CsvDataFormat(type="csv", parse=numbers))

    options = {name: rows[name].unique().tolist() for name in controls}
    options["learner"].reverse()
    menus = []
    for name, values in (options | {"metric": metrics}).items():
        menu = alt.binding_select(options=values, name=name)
        menus.append(alt.param(name=f"chosen_{name}", value=values[0], bind=menu))

    is_chosen = " && ".join(f"datum.{name} === chosen_{name}" for name in controls)
    base = alt.Chart(data, width=460, height=260).transform_filter(is_chosen)
    base = base.transform_calculate(
        score="datum[chosen_metric]",
        size="datum.volume + '% (' + datum.train_rows + ')'",
    )
    by_volume = alt.EncodingSortField("volume", "min")
    size = alt.X("size:O", title="volume (training rows)", sort=by_volume)
    base = base.encode(size.axis(labelAngle=-30))
    legend = alt.Legend(
        orient="bottom", direction="vertical", title=None, labelLimit=300
    )
    lines = base.mark_line(point=True).encode(
        alt.Y("score:Q").scale(domain=[0, 1]),
        alt.Color("test:N", sort="descending", legend=legend),
        tooltip=["test:N", "score:Q", "train_rows:Q"],
    )
    gaps = base.transform_filter("datum.test == 'within' && !isValid(datum.score)")
    gaps = gaps.mark_text(text="not testable", angle=270, color="grey", y=130)
    setup = "chosen_learner + ' on ' + chosen_task + ': ' + chosen_metric"
    setup += " + ' (scaling: ' + chosen_scaling + ', ' + chosen_removed + ' removed)'"
    title = alt.Title(alt.ExprRef(f"replace({setup}, regexp('_', 'g'), ' ')"))
    chart = alt.layer(lines, gaps, title=title, autosize={"resize": True})
    return chart.add_params(*menus)


for origin, results in present.results(run, "generalization"):
    chart = explorer(results.query(FIRST))
    origin.chart(
        chart, "The chosen score against training volume, within and across years."
    )

# %% [markdown]
# ## The winners, and whether you could have found them
#
# The paper's Table 3 ranks setups by an equally weighted sum of balanced accuracy, F1 and the share
# of rows left unused. The rule rewards a small volume, so its winner need not have the highest
# scores.


# %% tags=["method"]
def merit(balanced_accuracy, f1, volume):
    unused = 1 - volume / 100
    return (balanced_accuracy + f1 + unused) / 3


# %% [markdown]
# By that rule, here is the best setup for each test, with reweighted F1 and precision.

# %%
shown = {
    "learner": "learner",
    "scaling": "scaling",
    "removed": "removed",
    "volume": "volume",
    "balanced_accuracy": "bal. acc.",
    "corpus_f1": "F1",
    "corpus_precision": "prec.",
}
for origin, results in present.results(run, "generalization"):
    rows = results.query(f"{FIRST} and testable")
    merits = merit(rows["balanced_accuracy"], rows["corpus_f1"], rows["volume"])
    best = merits.groupby([rows["scope"], rows["subset"]]).idxmax()
    winners = rows.loc[best].set_index(["scope", "subset"])
    winners = winners.replace("_", " ", regex=True)
    origin.table(winners[list(shown)].rename(columns=shown))

# %% [markdown]
# The winners across years were picked *with the target's labels*, out of many setups. That is
# *hindsight*: someone about to deploy has no such labels. They could apply the same rule to the
# source's *validation* rows. Or they could use ATC (Garg et al., 2022), which
# [chapter 8](08_monitoring.ipynb) takes apart.
#
# ATC is computed here on each subset, which the labels define, so it has more help than it would in
# deployment. Where several setups tie for first, we average what they would have got. A pick *at
# random* is a tie among all of them.

# %%
across = run.tables["generalization"].query(ACROSS)
volume = across["volume"]
rules = {
    "hindsight": merit(across["balanced_accuracy"], across["corpus_f1"], volume),
    "validation": merit(
        across["validation_balanced_accuracy"], across["validation_f1"], volume
    ),
    "ATC": merit(across["atc"], across["atc"], volume),
    "at random": pd.Series(0, across.index),
}
picks = {}
for rule, rating in rules.items():
    highest = rating.groupby(across["subset"]).transform("max")
    chosen = across[rating == highest].groupby("subset")
    picks[rule] = chosen[["balanced_accuracy", "corpus_f1"]].mean()
run.save("generalization_picks", pd.concat(picks, names=["chosen by"]).reset_index())

# %% [markdown]
# In the figure, the lead of the hindsight mark is what the labels were worth. It can also trail,
# because the rule weighs F1 and volume too. A rule that is no better than a pick at random has
# learned nothing about the other year.

# %% tags=["hide-input"]
for origin, picks in present.results(run, "generalization_picks"):
    figure, axis = plt.subplots(figsize=(7.5, 1.6 + 0.3 * picks["subset"].nunique()))
    marks = {"hue": "chosen by", "style": "chosen by", "s": 80, "alpha": 0.8}
    sns.scatterplot(picks, x="balanced_accuracy", y="subset", ax=axis, **marks)
    axis.axvline(0.5, color="grey", linestyle=":")
    axis.set(xlabel="balanced accuracy across years (dotted: chance)", ylabel="")
    present.legend_below(figure)
    origin.show(
        figure, "For each subset, the score of the setup that each rule would choose."
    )
    got = picks.groupby("chosen by")["balanced_accuracy"].mean()
    origin.say(
        f"averaged over the subsets, hindsight finds a balanced accuracy of "
        f"{got['hindsight']:.2f}. Source validation would have got {got['validation']:.2f}, "
        f"ATC {got['ATC']:.2f}, and a pick at random {got['at random']:.2f}."
    )

# %% [markdown]
# ## Why would a tree care about scaling?
#
# A tree asks whether a feature is above a threshold. Rescale the feature and the threshold moves
# with it, so the answers stay the same, up to rounding. Yet the paper's trees change a great deal
# with the scaling. One explanation: if each year gets a scaler of *its own*, the threshold lands on
# another raw value in the second year. Here are four flows in each year, under min–max scaling.

# %%
old = np.array([1.0, 2, 3, 10])
new = np.array([1.0, 2, 3, 100])
# "Above 2.5", learned after min–max scaling.
threshold = (2.5 - old.min()) / np.ptp(old)

print("source's scaler:", (new - old.min()) / np.ptp(old) > threshold)
print("its own scaler: ", (new - new.min()) / np.ptp(new) > threshold)

# %% [markdown]
# One outlier changed the answer for a flow that did not change. To test this explanation we fit the
# scalers both ways, on every task at the grid's middle volume, and measure the gap between a tree
# learner's best and worst scaling. A mark at zero means that scaling made no difference.

# %%
trees = [name for name in learners if name in TREE_LEARNERS] or ["decision_tree"]
ways = {
    "on the source": ["none", "standard", "minmax"],
    "on each year": ["none", "standard per year", "minmax per year"],
}
gaps = {}
for fitted, scalings in ways.items():
    scores = score_grid(every(**one_slice | {"scaling": scalings}), trees, ranking)
    scores = scores.query(ACROSS).groupby(["learner", "subset"])["balanced_accuracy"]
    gaps[fitted] = scores.max() - scores.min()
gaps = pd.concat(gaps, names=["scaler fitted"])
run.save("generalization_scalers", gaps.reset_index(name="gap"))

# %% tags=["hide-input"]
for origin, gaps in present.results(run, "generalization_scalers"):
    figure, axis = plt.subplots()
    marks = {
        "hue": "scaler fitted",
        "dodge": True,
        "jitter": False,
        "alpha": 0.6,
        "size": 7,
    }
    sns.stripplot(gaps, x="gap", y="learner", ax=axis, **marks)
    axis.set(
        xlabel="balanced accuracy across years, best minus worst scaling", ylabel=""
    )
    axis.set_title("Scaler fitted on the source or on each year; one mark per subset")
    present.legend_below(figure)
    origin.show(
        figure, "How much the scaling changes each tree, by where the scaler is fitted."
    )
    gap = gaps.groupby("scaler fitted")["gap"].mean().reindex(ways).fillna(0)
    origin.say(
        f"with the source's scaler, the scaling moves a tree learner by {gap.iloc[0]:.3f} on "
        f"average; with a scaler per year, by {gap.iloc[1]:.3f}."
    )

# %% [markdown]
# The paper does not say where its scalers were fitted, so this tests a mechanism, not its code.
# Any gap that remains with the source's scaler can come from rounding. scikit-learn's trees work in
# single precision and treat values closer than $10^{-7}$ as equal, which after min–max scaling can
# merge times that are microseconds apart. Among splits that are equally good on the source, a small
# change then picks another.
#
# ## Is any of it stable?
#
# If a score within the year predicted the score across, the points below would climb a line. Each
# is one setup on one subset, and on the dotted line it lost nothing. A column of points at the
# right-hand edge means that models which look equally perfect in their own year differ in the
# other. By default the reverse direction runs only one slice of the grid, and so has fewer points.


# %%
def within_and_across(results):
    """A row per setup and subset, with its balanced accuracy in both years."""
    setup = ["direction", "seed", "task", "learner", "scaling", "damage", "volume"]
    tested = results.query("testable").set_index(setup)
    within = tested.query("scope == 'within'")["balanced_accuracy"]
    paired = tested.query("scope == 'across'").join(within.rename("within"))
    return paired.rename(columns={"balanced_accuracy": "across"}).reset_index()


def rank_correlations(paired):
    by_subset = paired.groupby("subset")[["within", "across"]].corr("spearman")
    return by_subset["across"].xs("within", level=1).dropna()


# %% tags=["hide-input"]
for origin, results in present.results(run, "generalization"):
    paired = within_and_across(results.query("seed == 0 or direction == 'reverse'"))
    is_tree = paired["learner"].isin(TREE_LEARNERS)
    paired["kind"] = np.where(is_tree, "trees", "other learners")
    marks = {
        "hue": "kind",
        "hue_order": paired["kind"].unique(),
        "alpha": 0.5,
        "linewidth": 0,
    }
    figure, axes = present.panels(origin)
    for direction, rows in paired.groupby("direction"):
        axis = axes[direction]
        sns.scatterplot(
            rows, x="within", y="across", s=12, ax=axis, rasterized=True, **marks
        )
        axis.axline((0.5, 0.5), slope=1, color="grey", linestyle=":")
        axis.set(xlabel="balanced accuracy within", ylabel="balanced accuracy across")
    present.legend_below(figure)
    origin.show(figure, "Each setup's score across years against its score within.")
    for direction, rows in paired.groupby("direction"):
        if len(rho := rank_correlations(rows)):
            sentence = f"the rank correlation of the two scores is {rho.median():z.2f}"
            if rho.round(2).nunique() > 1:
                sentence += f" for the median subset, and runs from {rho.min():z.2f}"
                sentence += f" to {rho.max():z.2f}"
            origin.say(f"{sentence}.", direction)

# %% [markdown]
# A seed changes the training rows and the learner's own randomness. These are the global models'
# balanced accuracies over seeds, for the setups that every seed repeats.

# %%
for origin, results in present.results(run, "generalization"):
    paired = within_and_across(results).query("task == 'global'")
    repeated = paired.query("direction == 'reverse'")[["scaling", "damage", "volume"]]
    paired = paired.merge(repeated.drop_duplicates())
    spread = present.spread(paired, ["learner", "direction"], ["within", "across"])
    origin.table(spread.unstack("direction"))

# %% [markdown]
# ## Whose best features?
#
# The paper's list of best features comes from its own trees on all of 2017. On other flows it may
# miss what matters. So we make a second list, by counting a forest's splits on this run's source.
# The table gives the global task's balanced accuracy, averaged over the learners, after a damage of
# 20 by each list.

# %%
lists = {
    "none": (0, "paper"),
    "the paper's": (20, "paper"),
    "the source's": (20, "source"),
}
if not knows_the_papers:
    del lists["the paper's"]
damaged = {}
for name, (damage, whose) in lists.items():
    choices = every(**one_slice | {"task": ["global"], "damage": [damage]})
    scores = score_grid(choices, learners, whose)
    damaged[name] = scores.groupby("scope", sort=False)["balanced_accuracy"].mean()
damaged = pd.DataFrame(damaged).T.rename_axis(index="features removed", columns=None)
run.save("generalization_rankings", damaged.reset_index())

# %%
for origin, damaged in present.results(run, "generalization_rankings"):
    origin.table(damaged)

ours = best_features(task, 20, "source")
here.say(
    f"the source's list begins with {listing(ours[:5])}. "
    f"The paper's list has {len(set(ours) & set(PAPER_RANKING))} of its {len(ours)}."
)

# %% [markdown]
# ## Do specialists carry over better?
#
# The paper hoped that a model for one class of attack would beat the global model, and found that
# it does not. For a fair contest we score both on the same subsets, in the slice that every seed
# repeats. The table gives balanced accuracy across years, averaged over learners and seeds.

# %%
whole = tasks["forward"]["global"]
masks = {}
for own in tasks["forward"].values():
    for name, mask in own.subsets.items():
        masks[name] = own.in_year.copy()
        masks[name][own.in_year] = mask

seeds = range(settings.seeds)
sliced = [each for seed in seeds for each in every("forward", seed, **one_slice)]
is_global = [each for each in sliced if each.task == "global"]
contest = {
    "specialist": score_grid(sliced, learners, ranking),
    "global": score_grid(is_global, learners, ranking, replace(whole, subsets=masks)),
}
contest = pd.concat(contest, names=["model"]).reset_index("model")
contest = contest.query("scope == 'across' and subset != 'global' and testable")
kept = ["model", "seed", "learner", "subset", "balanced_accuracy", "flows"]
run.save("generalization_specialists", contest[kept])

for origin, rows in present.results(run, "generalization_specialists"):
    origin.table(rows.pivot_table("balanced_accuracy", "subset", "model"))

# %% [markdown]
# ## Beside the paper
#
# These verdicts are for the forward direction, on the setups that every seed ran. Each seed draws
# other training rows, and gives one figure. The paper drew its volumes from the whole corpus, so a
# claim that fails on fewer rows may still hold there. F1 and precision are reweighted. One claim is
# about a setup outside our grid, so we score that first.

# %%
published = {
    "task": ["global"],
    "volume": [30.0],
    "scaling": ["standard"],
    "damage": [5],
}
choices = [each for seed in seeds for each in every("forward", seed, **published)]
logistic = score_grid(choices, ["logistic_regression"], ranking)
run.save("generalization_logistic", reweighted(logistic, grid.prevalence))


# %%
def tested(results, condition):
    """The testable rows that meet a condition, among the setups that every seed ran."""
    forward = results.query("direction == 'forward'")
    seeds = forward.groupby(["volume", "damage"])["seed"].transform("nunique")
    return some(forward[seeds == seeds.max()].query(f"testable and {condition}"))


def some(rows):
    if rows.empty:
        raise Unavailable("the grid lacks these setups")
    return rows


def summed_up(rows, column, how):
    """The interval of a score's "mean", "median" or "max" over these setups."""
    by_seed = some(rows).groupby("seed")[column].agg(how)
    return over_seeds(by_seed, rows["flows"], is_share=True)


def loss_to_damage(rows):
    """The balanced accuracy that a damage of 20 costs, on average."""
    if some(rows.query("damage == 20"))["removed"].max() < 15:
        raise Unavailable("these flows have too few features to lose 20")
    scores = rows.pivot_table("balanced_accuracy", "seed", "damage")
    scores = scores.reindex(columns=[0, 20])
    return over_seeds(scores[0] - scores[20], rows["flows"])


WITHIN_YEAR = "task == 'global' and scope == 'within'"
OTHER_YEAR = "task == 'global' and scope == 'across'"


# %%
@claim(
    "Within its year, all is easy",
    published="tree learners above 99% with 10% of 2.8 million rows, of which 94,000 train",
    rule="with half as many training rows or more, every tree learner's balanced accuracy "
    "is above 99% on the global task",
    paper="generalization",
)
def all_is_easy(generalization):
    rows = tested(generalization, f"{WITHIN_YEAR} and damage == 0")
    most = rows["train_rows"].max()
    if most < 47_000:
        raise Unavailable(f"these setups train on at most {most:,} rows")
    rows = rows[rows["learner"].isin(TREE_LEARNERS) & (rows["train_rows"] == most)]
    by_learner = some(rows).groupby("learner")
    scores = [summed_up(own, "balanced_accuracy", "mean") for _, own in by_learner]
    worst = min(scores, key=lambda score: score.value)
    measured = f"at least {worst:.1%} with {most:,} training rows"
    return measured, all_of(*(score.above(0.99) for score in scores))


@claim(
    "Removing the 20 best features hardly matters within the year",
    published="at most 0.05; 0.10 for linear learners",
    rule="no learner loses more balanced accuracy than that, at the larger volume",
    paper="generalization",
)
def damage_is_harmless_within(generalization):
    rows = tested(generalization, WITHIN_YEAR).query("volume == volume.max()")
    losses, answers = [], []
    for learner, own in rows.groupby("learner"):
        losses.append(loss_to_damage(own))
        answers.append(losses[-1].below(0.1 if learner in LINEAR_LEARNERS else 0.05))
    worst = max(losses, key=lambda loss: loss.value)
    return f"the largest loss is {worst}", all_of(*answers)


# %%
@claim(
    "Global two-class models do not transfer",
    published="best F1 0.72",
    rule="the best setup's F1 is under 0.8, at the corpus's prevalence and mix of attacks",
    paper="generalization",
)
def no_transfer(generalization):
    best = summed_up(tested(generalization, OTHER_YEAR), "corpus_f1", "max")
    return f"best F1 {best}", best.below(0.8)


@claim(
    "Forests fail across years, where kNN half succeeds",
    published="F1: random forest under 0.2, extra trees near 0, kNN 0.65–0.70",
    rule="standardized, median F1 is under 0.2 for both forests and over 0.6 for kNN",
    paper="generalization",
)
def forests_fail(generalization):
    rows = tested(generalization, f"{OTHER_YEAR} and scaling == 'standard'")
    forest, extra, knn = (
        summed_up(rows[rows["learner"] == name], "corpus_f1", "median")
        for name in ["random_forest", "extra_trees", "knn"]
    )
    measured = f"random forest {forest}, extra trees {extra}, kNN {knn}"
    return measured, all_of(forest.below(0.2), extra.below(0.2), knn.above(0.6))


@claim(
    "Logistic regression keeps its recall across years",
    published="recall 0.903, precision 0.538",
    rule="recall is above 0.8 and precision above 0.4; standardized, 30% of the rows, "
    "five features removed",
    paper="generalization",
)
def logistic_keeps_its_recall(generalization_logistic):
    rows = tested(generalization_logistic, "scope == 'across'")
    recall = summed_up(rows, "corpus_recall", "mean")
    precision = summed_up(rows, "corpus_precision", "mean")
    measured = f"recall {recall}, precision {precision}"
    return measured, all_of(recall.above(0.8), precision.above(0.4))


# %%
@claim(
    "Less training data transfers better",
    published="more often than not, best at 0.1–1% of the rows",
    rule="up to 1% of the rows beats the larger volume on more than half of the curves "
    "that differ by 0.01",
    paper="generalization",
)
def less_is_more(generalization):
    rows = tested(generalization, "scope == 'across'")
    curve = ["seed", "subset", "learner", "scaling", "damage"]
    little = rows.query("volume <= 1").groupby(curve)["balanced_accuracy"].mean()
    more = rows.query("volume > 1").groupby(curve)["balanced_accuracy"].mean()
    gain = little - more
    is_better = (some(gain[gain.abs() > 0.01]) > 0).groupby("seed")
    share = over_seeds(is_better.mean(), is_better.size(), is_share=True)
    return f"on {share:.0%} of the curves", share.above(0.5)


@claim(
    "Scaling decides the result across years, and no choice is best",
    published="sections 4.2 and 5.2",
    rule="best and worst scaling are 0.05 of balanced accuracy apart; none wins 2 times in 3",
    paper="generalization",
)
def scaling_decides(generalization):
    rows = tested(generalization, "scope == 'across'")
    others = ["seed", "subset", "learner", "damage", "volume"]
    scores = rows.pivot_table("balanced_accuracy", others, "scaling")
    if scores.shape[1] < 2:
        raise Unavailable("the grid has one scaling")
    gaps = scores.max(axis=1) - scores.min(axis=1)
    gap = over_seeds(gaps.groupby("seed").mean(), rows["flows"], is_share=True)
    winners = scores[gaps > 0.01].idxmax(axis=1)
    if winners.empty:
        return f"mean gap {gap}", gap.above(0.05)
    wins = (winners == winners.mode()[0]).groupby("seed")
    share = over_seeds(wins.mean(), wins.size(), is_share=True)
    measured = f"mean gap {gap}; “{winners.mode()[0]}” wins {share:.0%}"
    return measured, all_of(gap.above(0.05), share.below(2 / 3))


# %%
@claim(
    "Removing features hurts across years",
    published="a rapid loss (section 5.2.9)",
    rule="removing the 20 best costs over 0.05 of balanced accuracy on average",
    paper="generalization",
)
def damage_hurts_across(generalization):
    loss = loss_to_damage(tested(generalization, "scope == 'across'"))
    return f"mean loss {loss}", loss.above(0.05)


@claim(
    "Loud attacks transfer in pockets; web and infiltration never do",
    published="best F1 above 0.95, against at most 0.43",
    rule="the best F1 is above 0.95 on the median loud subset, and under 0.5 on every quiet one",
    paper="generalization",
)
def pockets_of_transfer(generalization):
    rows = tested(generalization, "scope == 'across'")
    best = rows.loc[rows.groupby(["seed", "subset"])["corpus_f1"].idxmax()]
    is_loud = best["task"].isin(["bruteforce", "dos", "ddos", "botnet"])
    is_quiet = best["task"].isin(["web", "infiltration"])
    loud = summed_up(best[is_loud], "corpus_f1", "median")
    quiet = summed_up(best[is_quiet], "corpus_f1", "max")
    return f"loud {loud}; quiet {quiet}", all_of(loud.above(0.95), quiet.below(0.5))


@claim(
    "Class-specific models do not beat global ones",
    published="the hypothesis “is proven wrong” (section 5.2.9)",
    rule="on the same subsets, they gain under 0.05 of balanced accuracy on average",
    paper="generalization",
)
def specialists_do_no_better(generalization_specialists):
    rows = generalization_specialists
    setup = ["seed", "subset", "learner"]
    scores = rows.pivot_table("balanced_accuracy", setup, "model")
    scores = scores.reindex(columns=["specialist", "global"])
    gains = some((scores["specialist"] - scores["global"]).dropna())
    gain = over_seeds(gains.groupby("seed").mean(), rows["flows"])
    return f"they gain {gain}", gain.below(0.05)


# %%
CLAIMS = [
    all_is_easy,
    damage_is_harmless_within,
    no_transfer,
    forests_fail,
    logistic_keeps_its_recall,
    less_is_more,
    scaling_decides,
    damage_hurts_across,
    pockets_of_transfer,
    specialists_do_no_better,
]
present.verdicts(run, "claims_03", CLAIMS)

# %% [markdown]
# ## What we learned
#
# An F1 means little without the share of attacks at which it was measured. Among hundreds of
# setups, some will carry over by luck, and only the target's labels can point them out. So judge a
# search by what it would have picked without those labels. And repeat it on other rows: with few
# training rows, the draw can matter more than the learner.
#
# ## Exercises
#
# **1.** A model can rank flows well and still put its threshold in the wrong place. What is the
# balanced accuracy of these margins as they are, and with the best threshold?

# %% tags=["exercise"]
attacked = np.array([False] * 5 + [True] * 5)
shifted = np.array([-9.0, -8, -7, -6, -4, -5, -3, -2, -1, 1])

answer = None  # [as they are, at best]; use `binary_scores`
present.check(answer, "bacbdb24")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# scores = [binary_scores(attacked, shifted - cut) for cut in [0, *shifted]]
# balanced = [each["balanced_accuracy"] for each in scores]
# answer = [balanced[0], max(balanced)]
# ```
#
# It goes from 0.6 to 0.9. But finding that threshold took the target's labels, so it could not
# be used in deployment.
#
# </details>

# %% [markdown]
# **2.** A detector catches 90% of attacks, and flags 1% of benign flows. What share of its alarms
# is right, if one flow in a thousand is an attack?

# %% tags=["exercise"]
recall, false_alarm_rate = 0.9, 0.01

answer = None  # use `precision_and_f1`
present.check(answer, "36819111")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer, _ = precision_and_f1(recall, false_alarm_rate, prevalence=0.001)
# ```
#
# Only 0.08. On a benchmark with half attacks, the same detector has a precision of 0.99.
#
# </details>
