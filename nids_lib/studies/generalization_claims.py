"""The generalization paper's yardsticks, and its claims put to the grid."""

import pandas as pd

from nids_lib.methods.binary_metrics import precision_and_f1
from nids_lib.methods.learners import LINEAR_LEARNERS, TREE_LEARNERS
from nids_lib.studies.claims import Claim, verdict
from nids_lib.studies.generalization import Study
from nids_lib.studies.generalization_tasks import GLOBAL
from nids_lib.studies.run import Run

# The share of attacks in the official files that hold each subset. The paper's 2018 corpus has
# 9.3 million rows, which is what remains when 20 February is cut at 1,048,575 like most days.
PREVALENCE_2017 = {
    GLOBAL: 0.197, "bruteforce": 0.031, "dos": 0.365, "web": 0.0128, "infiltration": 0.000125,
    "botnet": 0.0103, "ddos": 0.567, "portscan": 0.555,
}  # fmt: skip
PREVALENCE_2018 = {
    GLOBAL: 0.295, "bruteforce": 0.363, "dos": 0.312, "web": 0.00044, "infiltration": 0.171,
    "botnet": 0.273, "ddos": 0.603, "dos: GoldenEye, Slowloris": 0.050,
    "dos: Hulk, SlowHTTPTest": 0.574, "ddos: LOIC-HTTP": 0.549, "ddos: HOIC, LOIC-UDP": 0.656,
}  # fmt: skip
LOUD, QUIET = ("bruteforce", "dos", "ddos", "botnet"), ("web", "infiltration")
Finding = tuple[str, bool | None]  # What was measured, and whether the claim's rule holds.


def reweighted(table: pd.DataFrame, prevalence: float | None = None) -> pd.DataFrame:
    """Add precision and F1 at one prevalence, or else at each subset's in the corpus."""
    first, second = (
        table["subset"].map(known).fillna(known[GLOBAL])
        for known in (PREVALENCE_2017, PREVALENCE_2018)
    )
    in_first_year = (table["direction"] == "forward") == (table["scope"] == "within")
    share = prevalence or first.where(in_first_year, second)
    false_alarm_rate = (1 + table["recall"] - 2 * table["balanced_accuracy"]).round(12)
    precision, f1 = precision_and_f1(table["recall"], false_alarm_rate, share)
    return table.assign(prevalence=share, corpus_precision=precision, corpus_f1=f1)


def merit(balanced_accuracy: pd.Series, f1: pd.Series, volume: pd.Series) -> pd.Series:
    """The paper's ranking rule: equal weights on two scores and on the share of rows not used."""
    return (balanced_accuracy + f1 + 1 - volume / 100) / 3


def _easy(cells: pd.DataFrame) -> Finding:
    trees = cells[cells["learner"].isin(TREE_LEARNERS)].query(
        "task == @GLOBAL and scope == 'within'"
    )
    trees = trees.query("damage == 0 and 10 <= volume <= 16").query("volume == volume.min()")
    scores = trees.groupby("learner")["balanced_accuracy"].mean()
    size = f"{trees['volume'].min():g}%, which is {trees['train_rows'].min():,} training rows"
    measured = f"{scores.min():.1%} to {scores.max():.1%} with {size}"
    return measured, scores.min() > 0.99 if len(scores) else None


def _loss(cells: pd.DataFrame, by: str) -> pd.Series:
    scores = cells.pivot_table("balanced_accuracy", by, "damage").reindex(columns=[0, 20])
    return 100 * (scores[0] - scores[20]).dropna()


def _resilient(cells: pd.DataFrame) -> Finding:
    within = cells.query("task == @GLOBAL and scope == 'within'").query("volume == volume.max()")
    loss = _loss(within, "learner")
    over = loss > [10 if name in LINEAR_LEARNERS else 5 for name in loss.index]
    measured = f"at most {loss.max():.1f} points; {over.sum()} of {len(loss)} over their limit"
    return measured, not over.any() if len(loss) else None


def _no_transfer(cells: pd.DataFrame) -> Finding:
    f1 = cells.query("task == @GLOBAL and scope == 'across'")["corpus_f1"]
    return f"best F1 {f1.max():.2f}, median {f1.median():.2f}", f1.max() < 0.8 if len(f1) else None


def _forests_fail(cells: pd.DataFrame) -> Finding:
    across = cells.query("task == @GLOBAL and scope == 'across' and scaling == 'standard'")
    f1 = across.groupby("learner")["corpus_f1"].median()
    forest, extra, knn = f1 = f1.reindex(["random_forest", "extra_trees", "knn"])
    measured = f"random forest {forest:.2f}, extra trees {extra:.2f}, kNN {knn:.2f}"
    return measured, max(forest, extra) < 0.2 and knn > 0.6 if f1.notna().all() else None


def _logistic(cells: pd.DataFrame) -> Finding:
    recall, precision = cells.query("scope == 'across'")[["recall", "corpus_precision"]].mean()
    close = abs(recall - 0.903) <= 0.1 and abs(precision - 0.538) <= 0.1
    return f"recall {recall:.1%}, precision {precision:.1%}", None if pd.isna(recall) else close


def _less_is_more(cells: pd.DataFrame) -> Finding:
    across = cells.query("scope == 'across'")
    curves = ["subset", "learner", "scaling", "damage"]
    sides = across.query("volume <= 1"), across.query("volume > 1")
    little, more = (side.groupby(curves)["balanced_accuracy"].mean() for side in sides)
    gain = (little - more).dropna().loc[lambda values: values.abs() > 0.01]
    measured = (
        f"better on {(gain > 0).sum()} of {len(gain)} curves that differ by over a point, where "
        f"chance gives half; mean gain {100 * gain.mean():+z.1f} points"
    )
    return measured, (gain > 0).mean() > 0.5 if len(gain) else None


def _scaling_decides(cells: pd.DataFrame) -> Finding:
    keys = ["subset", "learner", "damage", "volume"]
    across = cells.query("scope == 'across'")
    scores = across.pivot_table("balanced_accuracy", keys, "scaling")
    if scores.shape[1] < 2:
        return "", None
    gap = scores.max(axis=1) - scores.min(axis=1)
    wins = scores[gap > 0.01].idxmax(axis=1).value_counts(normalize=True)
    lead = (
        f"; scaling “{wins.index[0]}” wins {wins.max():.0%} of gaps over a point"
        if len(wins)
        else ""
    )
    return (
        f"mean gap {100 * gap.mean():.1f} points{lead}",
        gap.mean() >= 0.05 and wins.max() < 2 / 3,
    )


def _damage_hurts(cells: pd.DataFrame) -> Finding:
    loss = _loss(cells.query("scope == 'across'"), "subset")
    measured = f"mean loss {loss.mean():z.1f} points; a loss on {(loss > 0).sum()} of {len(loss)}"
    return f"{measured} subsets", loss.mean() >= 5 if len(loss) else None


def _pockets(cells: pd.DataFrame) -> Finding:
    across = cells.query("scope == 'across'")
    loud, quiet = (
        across[across["task"].isin(tasks)].groupby("subset")["corpus_f1"].max()
        for tasks in (LOUD, QUIET)
    )
    measured = f"{(loud > 0.95).sum()} of {len(loud)} loud subsets; quiet at most {quiet.max():.2f}"
    holds = (loud > 0.95).mean() >= 0.5 and quiet.max() < 0.5
    return measured, holds if len(loud) and len(quiet) else None


# The test, the claim, what was published, and the rule. F1 and precision are reweighted.
CLAIMS = (
    (_easy, "Within its year, all is easy", "tree learners above 99% with 10% of 2.8 million rows",
     "every tree learner's balanced accuracy is above 99% on the global task"),
    (_resilient, "Removing the 20 best features hardly matters within the year",
     "at most 5 points; 10 for linear learners",
     "no learner loses more balanced accuracy than that, at the largest volume"),
    (_no_transfer, "Global two-class models do not transfer", "best F1 0.72",
     "no cell reaches an F1 of 0.8 at the corpus's prevalence"),
    (_forests_fail, "Forests fail across years, where kNN half succeeds",
     "F1: random forest under 0.2, extra trees near 0, kNN 0.65–0.70",
     "standardized, median reweighted F1 is under 0.2 for both forests and over 0.6 for kNN"),
    (_logistic, "Logistic regression keeps its recall across years",
     "recall 90.3%, precision 53.8%",
     "both within 10 points; standardized, 30% of the rows, first block removed"),
    (_less_is_more, "Less training data transfers better", "best at 0.1–1% of the rows",
     "up to 1% of the rows beats larger volumes on most curves, in mean balanced accuracy"),
    (_scaling_decides, "Scaling decides the result across years, and no choice is best",
     "sections 4.2 and 5.2",
     "best and worst scaling are 5 points of balanced accuracy apart; none wins 2 times in 3"),
    (_damage_hurts, "Removing features hurts across years", "section 5.2.9",
     "removing the 20 best costs at least 5 points of balanced accuracy on average"),
    (_pockets, "Loud attacks transfer in pockets; web and infiltration never do",
     "best F1 above 0.95, against at most 0.43",
     "best reweighted F1 is above 0.95 on half the loud subsets, under 0.5 on every quiet one"),
)  # fmt: skip


def judge(cells: pd.DataFrame, logistic_cells: pd.DataFrame) -> list[Claim]:
    """The verdicts on reweighted cells, and on the paper's one setting of logistic regression."""
    claims = []
    for test, claim, published, rule in CLAIMS:
        measured, holds = test((logistic_cells if test is _logistic else cells).query("testable"))
        measured = "the grid lacks these cells" if holds is None else measured
        claims.append(Claim("generalization", claim, published, measured, rule, verdict(holds)))
    return claims


def generalization_claims(run: Run) -> list[Claim]:
    """The scorecard's rows: forward, on each seed that has the whole grid."""
    grid = run.settings.grid
    study = Study(run.source, run.target, grid, run.settings.scheduler)
    seeds = range(run.settings.seeds if grid.repeat_all else 1)
    published = {"task": [GLOBAL], "learner": ["logistic_regression"], "scaling": ["standard"]}
    cells = [cell for seed in seeds for cell in study.cells(seed=seed)]
    logistic = [
        c for s in seeds for c in study.cells("forward", s, **published, damage=[5], volume=[30])
    ]
    return judge(*(reweighted(study.score(part), grid.prevalence) for part in (cells, logistic)))
