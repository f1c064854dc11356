# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 12. Which alarm can be trusted? Counting strange flows
#
# *Our own method: count strange flows, and learn how much quiet hours vary.*
#
# An operator needs an alarm that stays quiet on a quiet day, and fires when a few attacks slip past
# the detector. You will build one in three steps, and set it beside four rivals: first on traffic
# in time order, then on shuffled rows.
#
# [The audit's manual](../docs/audit.md#measured) scores it on flows that it was not designed on.

# %% tags=["parameters"]
params = "default"  # a YAML file, or a name in params/
source = None  # a file or folder of flows; None for simulated ones
target = None
overrides = {}  # such as {"alarm.window": 500}

# %% jupyter={"source_hidden": true} tags=["imports", "hide-input"]
from itertools import cycle
from types import SimpleNamespace

import altair as alt
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.spatial.distance import jensenshannon
from scipy.stats import kstwobign, nbinom
from sklearn.ensemble import RandomForestClassifier

import nids_lib
from nids_lib import present
from nids_lib.auditing.alarm import Baseline, time_blocks
from nids_lib.auditing.geometry import logs
from nids_lib.auditing.strangeness import TAILS, cell_bits, cells
from nids_lib.data.pairing import shared_features
from nids_lib.data.simulator import simulated_days, simulated_flows
from nids_lib.errors import Unavailable
from nids_lib.methods import conformal, monitors
from nids_lib.parallel import run_all
from nids_lib.studies.loop import each_split

# %%
run = nids_lib.start(params, source, target, overrides).under_side_caps()
settings = run.settings
effort = settings.alarm.side if run.simulated else settings.alarm.main
here = present.this_run(run)
LEVEL = 0.05
run

# %% [markdown]
# ## Step 1: which flows are strange?
#
# A *grid* picks a few features at random, and cuts the logarithm of each into equal steps. Flows
# in the same *cell* of a grid look alike. We lay 64 grids over the labelled source flows, which we
# call `known`. In each grid, a flow can earn two marks:
#
# - It is **new** if its cell holds no known flow of the family that the detector calls it.
# - It **trespasses** if it is new, and the cell holds another family instead.
#
# To learn how many marks are usual, we mark the known flows too. Each may only see flows from other
# hours, or *blocks*. Otherwise every burst of traffic would vouch for itself.


# %% tags=["method"]
def marks(known, flows):
    """New, and trespassing: (2, grids, flows)."""
    bits = cell_bits(len(known.x))
    shape = 2**bits, known.proba.shape[1]
    block = flows.block[:, None]
    new, occupied = [], []
    grids = zip(cells(known.x, bits), cells(flows.x, bits), strict=True)
    for home, cell in grids:
        # The first and the last block in which a cell holds a family.
        first = np.full(shape, len(known.x), np.int32)
        last = np.full(shape, -1, np.int32)
        np.minimum.at(first, (home, known.y), known.block)
        np.maximum.at(last, (home, known.y), known.block)
        seen = (first[cell] < block) | (last[cell] > block)
        new.append(~seen[np.arange(len(cell)), flows.called])
        occupied.append(seen.any(axis=1))
    new = np.array(new)
    return np.stack([new, new & np.array(occupied)])


# %% [markdown]
# A mark says more in a grid where marks are rare, so we weigh it by $\log(1/\text{its rate})$ and
# add up. So each flow has two sums, one per mark. Its *grade*, from 0 to 6, is how many of six
# thresholds either sum exceeds. These `bars` are set so that 20%, 5%, 1%, 0.2%, 0.04% and none of
# the known flows of its family lie above them.


# %% tags=["method"]
def grades(known, flows):
    """The grades of the known flows, and of the others."""
    right = known.y == known.called
    usual = marks(known, known)
    times_marked = usual[:, :, right].sum(axis=2)
    rate = (times_marked + 1) / (right.sum() + 1)
    weight = np.rint(-100 * np.log(rate)).astype(np.float32)
    usual = np.einsum("mg,mgf->mf", weight, usual)
    scores = np.einsum("mg,mgf->mf", weight, marks(known, flows))

    bars = np.zeros((2, known.proba.shape[1], len(TAILS)))
    below = 1 - np.array(TAILS)
    for code in np.unique(known.y[right]):
        own = usual[:, right & (known.y == code)]
        bars[:, code] = np.quantile(own, below, axis=1, method="higher").T

    def graded(scores, called):
        above = scores[:, :, None] > bars[:, called]
        return above.any(axis=0).sum(axis=1)

    return graded(usual, known.called), graded(scores, flows.called)


# %% [markdown]
# ## Step 2: how many are too many?
#
# A *window* is here a batch of flows that is judged at one time, such as an hour. We count its
# flows of each grade or above, among those called benign and among the flagged ones: twelve counts.
# The library's `Baseline` says how many to expect, $\mu$. It scales each family's known strange
# flows to the window's answers, so a new *mixture* of old families is no news. It also gives the
# variance $d$ of that expectation, since the source is only a sample.
#
# ## Step 3: allow for bursts
#
# Independent flows would give a count the variance $\mu + d$. Real flows come in bursts, which
# multiply it by some $\varphi$. We measure $\varphi$ on the source's own hours $h$, and read the
# chance of the count from a negative binomial with that variance.
#
# $$\varphi = \frac{\sum_h (k_h - \mu_h)^2}{\sum_h \mu_h}
# \qquad \operatorname{Var} k = \varphi\,(\mu + d)$$


# %% tags=["method"]
def burstiness(found, expected):
    """From (hours, tests), a factor per test."""
    squares = (found - expected) ** 2
    burst = squares.sum(axis=0) / expected.sum(axis=0)
    burst = np.maximum(burst, 1).reshape(2, -1)
    # The top grade is too rare to measure, so it borrows.
    burst[:, -1] = burst[:, -2:].max(axis=1)
    return burst.ravel()


def p_value(found, expected, doubt, burst):
    variance = burst * (expected + doubt)
    success = expected / variance
    size = expected * success / (1 - success)
    chances = nbinom.sf(found - 1, size, success)
    # Bonferroni: the best of several tests pays for them all.
    return min(chances.min() * chances.size, 1)


# %% [markdown]
# Suppose that a quiet hour holds 10 strange flows on average. How many does it take to fire? Drag
# the burstiness: an alarm that takes it for 1 fires on counts that bursty quiet hours often reach.

# %%
toy = []
for burst in range(1, 21):
    for found in range(0, 61, 2):
        p = p_value(np.array([found]), 10, 0.1, burst)
        toy.append({"burst": burst, "found": found, "p": p})
toy = pd.DataFrame(toy)

# %% tags=["hide-input"]
factor = present.slider("factor", "burstiness", low=1, high=20, step=1, value=1)
bars = alt.Chart(toy.assign(fires=toy["p"] <= LEVEL).round(3), width=400, height=160)
bars = bars.mark_point(filled=True, size=50).encode(
    alt.X("found", title="strange flows found"),
    alt.Y("p", title="p-value"),
    alt.Color("fires:N"),
)
bars = bars.transform_filter(alt.datum.burst == factor).add_params(factor)
present.chart(bars, "The p-value of each count, for a chosen burstiness.")

# %% [markdown]
# If flows are independent, there is a second sign: an attack tool repeats itself. Suppose that $k$
# flows called benign share a value of some feature, to within 1%, and that a share $s$ of all such
# flows is in the window. The chance that all $k$ are there is $s^k$. In time order any burst would
# pass for a crowd, so we use this only on a source without times.


# %% tags=["method"]
def crowding(known_x, x):
    largest, candidates = 0, 0
    for column in np.rint(logs(np.vstack([known_x, x])) / 0.01).T:
        cell = pd.factorize(column)[0]
        k = np.bincount(cell)
        is_crowd = k >= 8
        candidates += is_crowd.sum()
        is_crowd[cell[: len(known_x)]] = False
        largest = max(largest, k[is_crowd].max(initial=0))
    share = len(x) / (len(known_x) + len(x))
    return min(max(candidates, 1) * share**largest, 1)


# %% [markdown]
# A *signal* learns from the known flows, and returns a function that says whether it fires on some
# rows of the other flows. Here is ours.


# %%
def strange_flows(known, flows):
    usual, grade = grades(known, flows)
    baseline = Baseline(known.y, known.called, usual)
    burst = 1
    if known.timed:
        # A burst of missed attacks is not quiet traffic.
        quiet = (known.y == 0) | (known.called > 0)
        answers = known.called[quiet], usual[quiet]
        at_rest = Baseline(known.y[quiet], *answers)
        found, expected, _ = at_rest.counts(known.block[quiet], *answers)
        burst = burstiness(found, expected)

    def fires(rows):
        window = np.zeros(len(rows), int)
        counts = baseline.counts(window, flows.called[rows], grade[rows])
        p = p_value(*counts, burst)
        if not known.timed:
            passed = flows.x[rows][flows.called[rows] == 0]
            p = 2 * min(p, crowding(known.x[known.called == 0], passed))
        return p <= LEVEL

    return fires


# %% [markdown]
# ## Four rivals
#
# Three of them take a reading on each of the source's own windows, its `chunks`, and fire on a
# reading more than three standard deviations above their mean.
#
# - **ATC** (chapter 8) reads the estimated error.
# - **Conformal abstention** (chapter 9) reads the share of flows without one clear answer.
# - **NannyML's rule** reads, for each feature, the Jensen–Shannon distance between the window's
#   histogram and the source's. Any one feature may set it off.
# - **KS per feature** tests each feature's distribution, as if flows were independent.


# %%
def three_sigma(read, known, flows):
    usual = np.array([read(known, rows) for rows in known.chunks])
    limit = usual.mean(axis=0) + 3 * usual.std(axis=0)
    return lambda rows: np.any(read(flows, rows) > limit + 1e-9)


def atc(known, flows):
    calibration = known.proba[:5_000], known.y[:5_000]

    def read(traffic, rows):
        return 1 - monitors.atc(*calibration, traffic.proba[rows])

    return three_sigma(read, known, flows)


def abstention(known, flows):
    limits = conformal.mondrian_thresholds(known.proba, known.y, alpha=0.1)

    def read(traffic, rows):
        sets = conformal.prediction_sets(traffic.proba[rows], limits)
        return conformal.abstains(sets).mean()

    return three_sigma(read, known, flows)


# %%
def histograms(x, edges):
    """Shares per feature and bin. The last bin is for values outside."""
    shares = np.zeros((len(edges), max(map(len, edges))))
    for row, column, own in zip(shares, x.T, edges, strict=True):
        row[: len(own) - 1] = np.histogram(column, own)[0] / len(x)
    shares[:, -1] = np.maximum(1 - shares.sum(axis=1), 0)
    return shares


def nannyml_rule(known, flows):
    x = known.filled[known.usual]
    edges = [np.histogram_bin_edges(column, "doane") for column in x.T]
    usual = histograms(x, edges)

    def read(traffic, rows):
        now = histograms(traffic.filled[rows], edges)
        return np.nan_to_num(jensenshannon(usual, now, base=2, axis=1))

    return three_sigma(read, known, flows)


def ks_per_feature(known, flows):
    ordered = np.sort(known.filled[known.usual].T)

    def fires(rows):
        gaps = []
        for usual, now in zip(ordered, np.sort(flows.filled[rows].T), strict=True):
            points = usual[:: len(usual) // 100 + 1]
            before = np.searchsorted(usual, points, "right") / len(usual)
            after = np.searchsorted(now, points, "right") / len(now)
            gaps.append(np.abs(before - after).max())
        size = 1 / (1 / len(known.usual) + 1 / len(rows))
        return len(gaps) * kstwobign.sf(max(gaps) * size**0.5) <= LEVEL

    return fires


# %% [markdown]
# Add a line here, and your own signal joins every table below.

# %%
signals = {
    "strange flows (ours)": strange_flows,
    "NannyML's rule": nannyml_rule,
    "KS per feature": ks_per_feature,
    "ATC": atc,
    "conformal abstention": abstention,
}


def as_traffic(x, y, proba):
    """What a signal may see. Only known flows are given their labels `y`."""
    return SimpleNamespace(
        x=x,
        filled=np.nan_to_num(x.astype(float), nan=-1),
        y=y,
        proba=proba,
        called=proba.argmax(axis=1),
        block=np.full(len(x), -1, np.int32),
    )


def detector(x, y, seed):
    forest = RandomForestClassifier(20, random_state=seed)
    return forest.fit(x, y).predict_proba


# %% [markdown]
# ## Hour by hour
#
# We need three stretches of traffic: one to train a detector, a source, and a later target. They
# come from the setting `timed`, or else from this run's own flows if those have times. Failing
# both, they are simulated. The stored results are from LUFlow, a university network: a detector
# from 8 July, and 16 to 18 December as the source.


# %%
def has_times(flows):
    return time_blocks(flows.details["timestamp"]) is not None


def three_stretches():
    if run.timed:
        days = run.timed
        return "real", days["training"], days["source"], days["target"]
    if not run.simulated and has_times(run.source) and has_times(run.target):
        first, later = map(run.read, run.paths)
        trains = np.random.default_rng(0).random(len(first)) < 0.2
        return "real", first.take(trains), first.take(~trains), later
    size = settings.simulation.flows
    first = simulated_days(simulated_flows(2 * size, seed=2), days=1)
    kept = np.random.default_rng(0).random(len(first)) < 0.03  # Attacks are rare.
    first = first.take((first.family == "benign") | kept)
    later = simulated_flows(2 * size, seed=3, tools=True)
    later = simulated_days(later, days=1, start="2024-03-05", seed=1)
    return "simulated", simulated_flows(size), first, later


traffic, *stretches = three_stretches()

# %% [markdown]
# A *quiet hour* is the benign flows of one hour of the target. No capture here has an onset of
# missed attacks, so we **splice** one: we add attack flows from the target, and overwrite the
# detector's answer on them with a confident "benign". We skip an hour if rounding to whole flows
# would change the share of attacks by over a quarter.

# %%
SHARES = [0, 0.001, 0.005, 0.01, 0.03]


def rows_by(keys):
    return list(pd.Series(keys).groupby(keys).indices.values())


def hour_by_hour(signals, training, first, later, features):
    def arrays(flows):
        is_attack = flows.family.to_numpy() != "benign"
        return flows.features[features].to_numpy(), is_attack.astype(int)

    predict = detector(*arrays(training), seed=0)
    random = np.random.default_rng(0)
    first = first.take(random.permutation(len(first)))
    x, y = arrays(first)
    known = as_traffic(x, y, predict(x))
    known.timed = True
    known.block = time_blocks(first.details["timestamp"]).astype(np.int32)
    # Attacks in the source would blunt the rivals, so they get benign flows.
    known.usual = np.flatnonzero(y == 0)
    known.chunks = [known.usual[rows] for rows in rows_by(known.block[known.usual])]

    x, y = arrays(later)
    proba = predict(x)
    proba[y == 1] = [1, 0]
    flows = as_traffic(x, None, proba)
    attacks = np.flatnonzero(y == 1)
    start = later.details["timestamp"].dt.floor("h").where(y == 0)
    windows = []
    for rows in rows_by(start.to_numpy()):
        for share in SHARES:
            wanted = share * len(rows) / (1 - share)
            added = round(wanted)
            if abs(added - wanted) <= wanted / 4 and added <= len(attacks):
                hidden = random.choice(attacks, added, replace=False)
                windows.append((start.iloc[rows[0]], share, np.append(rows, hidden)))

    table = []
    for name, signal in signals.items():
        fires = signal(known, flows)
        for start, share, rows in windows:
            table.append((name, start, share, len(rows), fires(rows)))
    return pd.DataFrame(table, columns=["signal", "start", "share", "flows", "fires"])


# %%
training, first, later = stretches
if (training.family == "benign").nunique() < 2 or not has_times(first):
    raise Unavailable("This needs attacks to train on, and a source with times.")

features = list(shared_features(first, later))
views = {"all features": features}
if "dst_port" in features:
    views["without the port"] = [name for name in features if name != "dst_port"]

calls = [(signals, *stretches, view) for view in views.values()]
hours = pd.concat(run_all(hour_by_hour, calls), keys=list(views), names=["features"])
hours["day"] = hours["start"].dt.strftime("%Y-%m-%d")
by_day = hours.groupby(["features", "signal", "day", "share"], sort=False)
by_day = by_day["fires"].agg(hours="size", fired="sum").reset_index()
run.save("alarm_hours", by_day.assign(traffic=traffic), traffic == "simulated")

# %% [markdown]
# The figure shows the share of hours on which each signal fires. At 0% it should lie under the
# dotted level. To the right, higher is better, but only for a signal that passed that test.
#
# Our alarm needs many flows. The simulated source has a few thousand, and 3% of a simulated hour is
# a handful, so expect it to miss most of those. Raise `simulation.flows` to see it gain power.

# %% tags=["hide-input"]
for origin, days in present.results(run, "alarm_hours"):
    total = days.groupby(["features", "signal", "share"], sort=False)
    total = total[["fired", "hours"]].sum()
    rates = (total["fired"] / total["hours"]).unstack("share", sort=False)
    rates = rates.sort_index(axis=1)
    rates = rates.rename(columns=lambda share: f"{100 * share:g}%")
    shown = days["features"].unique()
    kind = days["traffic"].iloc[0]
    figure, _ = plt.subplots(1, len(shown), figsize=(8.5, 4), sharey=True)
    for axis, view in zip(figure.axes, shown, strict=True):
        for (name, row), marker in zip(rates.loc[view].iterrows(), cycle("osD^vPX*")):
            axis.plot(row.index, row, marker=marker, label=name, alpha=0.8)
        axis.axhline(LEVEL, color="black", linestyle=":")
        axis.set(title=f"{kind} hours, {view}", xlabel="missed attacks spliced in")
    figure.axes[0].set_ylabel("share of hours that fire")
    present.legend_below(figure, columns=3)
    origin.show(figure, "How often each signal fires, by the share of hidden attacks.")
    origin.table(rates.rename_axis(columns=f"spliced into {kind} hours"))

# %% [markdown]
# ## Shuffled rows
#
# Without times, a window is a random draw, and $\varphi$ is 1. This lets us try what hours cannot:
# a window in which only the mixture of families has moved, which should not fire, and the other
# year, which should. In the last two scenarios, attacks of the other year hide among benign flows,
# and the detector's answers on them stand. A small window holds too few of those to show. NannyML's
# rule can fire here with no shift: its limits are narrow, since they come from the rows that made
# its histograms, and any one feature may pass them.


# %%
def scenarios(y, spare, other, size, random):
    """Windows of rows: `spare` ones from the source, or the `other` year's."""

    def some(rows, n):
        return random.permutation(rows)[:n]

    yield "no shift", some(spare, size)
    codes = np.unique(y[spare])
    counts = random.multinomial(size, random.dirichlet(np.ones(len(codes))))
    parts = [some(spare[y[spare] == c], n) for c, n in zip(codes, counts, strict=True)]
    yield "another mixture", np.concatenate(parts)
    yield "other year", some(other, size)
    for share in [0.01, 0.03]:
        # Whole hundreds, so that the share is exact.
        benign = spare[y[spare] == 0]
        flows = min(size, len(benign)) // 100 * 100
        hidden = some(other[y[other] > 0], round(share * flows))
        if flows and len(hidden) == round(share * flows):
            rows = np.append(some(benign, flows - len(hidden)), hidden)
            yield f"{share:.0%} hidden", rows


def shuffled(split, truth, signals, window, draws):
    random = np.random.default_rng(split.seed)
    x, y = split.source.x, split.source.y
    # A fifth of each family trains, and two fifths each are known and spare.
    order = random.permutation(len(y))
    fifth = pd.Series(y[order]).groupby(y[order]).cumcount() % 5
    train, home = order[fifth == 0], order[fifth.isin([1, 2])]
    spare = order[fifth > 2]
    predict = detector(x[train], y[train], split.seed)

    size = min(window, len(home) // 2)
    known = as_traffic(x[home], y[home], predict(x[home]))
    known.timed = False
    known.block = np.arange(len(home), dtype=np.int32)
    known.usual = np.arange(len(home))
    known.chunks = [random.choice(len(home), size) for _ in range(20)]
    x = np.vstack([x[spare], split.target_x])
    y = np.append(y[spare], truth)
    flows = as_traffic(x, None, predict(x))

    watchers = {name: signal(known, flows) for name, signal in signals.items()}
    sides = np.split(np.arange(len(y)), [len(spare)])
    table = []
    for _ in range(draws):
        for scenario, rows in scenarios(y, *sides, size, random):
            for name, fires in watchers.items():
                table.append((scenario, name, len(rows), fires(rows)))
    table = pd.DataFrame(table, columns=["scenario", "signal", "flows", "fires"])
    return table.groupby(["scenario", "signal"], sort=False).mean().reset_index()


# %%
splits = 1 if run.simulated else 5
extra = signals, settings.alarm.window, max(effort.draws // splits, 1)
# Windows of one split overlap, so it takes several splits to measure a level.
seeded = settings.with_seeds(splits * effort.seeds)
run.save("alarm_windows", each_split(shuffled, run.pair, seeded, extra=extra))

for origin, windows in present.results(run, "alarm_windows"):
    keys = ["direction", "signal"]
    origin.table(windows.pivot_table("fires", keys, "scenario", sort=False))

# %% [markdown]
# ## What we learned
#
# A test of whole distributions asks whether anything moved, and on a live network something always
# has. A monitor of the detector's confidence cannot see an attack that it confidently misses. A
# few attacks barely move a histogram, but they can fill a tail that is nearly empty. So count the
# tail, and let the source's own hours say how much that count varies. The price is that a harmless
# new service is strange too, and an attack that copies benign flows is not. An alarm is a reason to
# [buy labels](13_few_labels.ipynb), and silence is no proof of health.
#
# ## Exercises
#
# **1.** An hour holds 25 strange flows where 10 are expected. From what whole burstiness on does
# the alarm stay quiet on this count?

# %% tags=["exercise"]
counted = np.array([25])

answer = None  # use `p_value(counted, 10, 0.1, burst)` and `LEVEL`
present.check(answer, "017144e2")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = 1
# while p_value(counted, 10, 0.1, answer) <= LEVEL:
#     answer += 1
# ```
#
# From 6 on. The same count is alarming on a steady network and ordinary on a bursty one, so the
# alarm must learn which it is on.
#
# </details>

# %% [markdown]
# **2.** Six quiet hours hold these counts of strange flows, where 10 are expected in each. What is
# their burstiness $\varphi$, by the formula of step 3?

# %% tags=["exercise"]
quiet_hours = np.array([2, 3, 30, 5, 18, 2])

answer = None  # a factor
present.check(answer, "18d43aab")

# %% [markdown] tags=["solution"]
# <details><summary>Solution</summary>
#
# ```python
# answer = np.sum((quiet_hours - 10) ** 2) / (10 * len(quiet_hours))
# ```
#
# It is 11.1. An alarm that took these flows for independent would fire on the third of these quiet
# hours.
#
# </details>
